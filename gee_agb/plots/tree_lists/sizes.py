"""A tree list's columns, and each tree's species and sizes in standard units."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.tree_lists.allometry import BREAST_HEIGHT_M
from gee_agb.plots.tree_lists.inventories import Inventory, species_by_code
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, column_for, fits, mentions, plain, vocabulary, words
from gee_agb.tables.read import find_column, find_columns, is_none
from gee_agb.tables.status import is_fill, rows_text
from gee_agb.tables.units import METRES, length_unit_in

log = logging.getLogger(__name__)

NO_SPECIES = "unnamed"

_MOSTLY = 0.9
_TALLEST_M = 120
_SLENDEREST = 3  # metres above breast height for each centimetre of diameter; bamboo has 1.5
# What a typical tree may measure, in cm or m.
_DIAMETERS, _GIRTHS, _HEIGHTS = (1, 90), (4, 280), (1, 60)


@dataclass(frozen=True)
class TreeColumns:
    diameters: list[str]  # several are readings of one stem, to be averaged
    forks: list[str]  # of further stems of the same tree
    is_girth: bool
    height: str | None
    species: list[str]
    stems: str | None

    @property
    def by_role(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, Sequence[str | None]] = {
            "species": self.species,
            "girth" if self.is_girth else "dbh": self.diameters,
            "forks": self.forks,
            "height": [self.height],
            "stems": [self.stems],
        }
        return {role: tuple(filter(None, names)) for role, names in found.items() if any(names)}


def tree_columns(
    table: pd.DataFrame, plots: pd.Series, options: TreeSettings, inventory: Inventory
) -> TreeColumns:
    def column(role: str, given: str | None) -> str | None:
        if given:
            return find_column(table, given, f"--{role}")
        return inventory.column(role) or column_for(table.columns, role, f"--{role}")

    if options.species:
        species = find_columns(table, options.species, "--species")
    else:
        found = column_for(table.columns, "genus", "--species"), column("species", None)
        # A column `tree` holds species in some lists, and tree numbers in more.
        species = [n for n in found if n and (plain(n) != "tree" or table[n].dtype == "str")]
    diameters, is_girth = _diameter_columns(table, options, inventory)
    forks = _fork_columns(table, diameters, is_girth, options)
    stems = _stems_column(table, plots, options)
    return TreeColumns(diameters, forks, is_girth, column("height", options.height), species, stems)


def _diameter_columns(
    table: pd.DataFrame, options: TreeSettings, inventory: Inventory
) -> tuple[list[str], bool]:
    """The columns of a stem's thickness, and whether they hold girths."""
    if options.dbh and options.girth:
        raise PlotError("Give --dbh for diameters or --girth for girths, but not both.")
    if options.girth:
        return find_columns(table, options.girth, "--girth"), True
    if options.dbh:
        names = find_columns(table, options.dbh, "--dbh")
        if girths := [name for name in names if fits(name, "girth") or mentions(name, "girth")]:
            raise PlotError(
                f"The name of column '{girths[0]}' suggests a girth, which is 3.14 times the "
                f'diameter. Give --girth "{girths[0]}" in place of --dbh. If the column does hold '
                "diameters, rename it."
            )
        return names, False
    for role in ("dbh", "girth"):
        if role in inventory.columns:
            return inventory.columns[role], role == "girth"
    filled = [name for name in table if not fits(name, "dbh") or table[name].notna().any()]
    for role in ("dbh", "girth"):  # beside a diameter, CBH is the height of the crown's base
        if name := column_for(filled, role, f"--{role}"):
            return [name], role == "girth"
    return candidates(table.columns, "dbh")[:1], False


def _fork_columns(
    table: pd.DataFrame, diameters: list[str], is_girth: bool, options: TreeSettings
) -> list[str]:
    """Columns such as DBH2 and DBH3, which only some trees fill, must not be passed over."""
    if options.forks:
        return (
            [] if is_none(table, options.forks) else find_columns(table, options.forks, "--forks")
        )
    if not diameters:
        return []

    def stem(name: str) -> str:
        return re.sub(r"(?<=[a-z]) ?\d(?= |$)", "", words(name))

    def is_sparse(name: str) -> bool:
        own, first = (cells.numbers(table[one]) > 0 for one in (name, diameters[0]))
        return bool(own.any() and own[first].mean() < _MOSTLY and first[own].all())

    is_telling = len(stem(diameters[0])) > 1  # D2 is as often the square of D
    alike = [name for name in table if is_telling and stem(name) == stem(diameters[0])]
    further = [
        n for n in dict.fromkeys(diameters[1:] + alike) if n != diameters[0] and is_sparse(n)
    ]
    if further:
        flag = "--girth" if is_girth else "--dbh"
        raise PlotError(
            f"Only some trees have a size in {listing(further)}, so it may be the size of another "
            f'stem of the same tree. If it is, give {flag} "{diameters[0]}" --forks '
            f'"{",".join(further)}". If it is not, give --forks none.'
        )
    return []


def _stems_column(table: pd.DataFrame, plots: pd.Series, options: TreeSettings) -> str | None:
    """The column of how many trees a row is. A count that all rows repeat may be the plot's."""
    if options.stems:
        return (
            None if is_none(table, options.stems) else find_column(table, options.stems, "--stems")
        )
    named = [name for name in table if fits(name, "stems") or fits(name, "some_count")]
    # A Spanish `Nombre` holds names, and a French one counts.
    numeric = [
        name for name in named if cells.numbers(table[name]).count() > table[name].count() / 2
    ]
    sure = column_for(numeric, "stems", "--stems")
    for name in [sure] if sure else numeric:
        counts = cells.numbers(table[name])
        by_plot = counts.groupby(plots, observed=True)
        kinds, rows = by_plot.nunique(), by_plot.size()
        if sure and (plots.is_unique or kinds.max() > 1):
            return name
        is_of_plots = kinds.max() <= 1 and (by_plot.max() == rows)[kinds == 1].mean() > 0.5
        is_numbering = (
            not sure and kinds.sum() > 0.9 * counts.count() and counts.max() >= rows.max()
        )
        if is_of_plots or is_numbering or (counts.dropna() == 1).all():
            continue
        raise PlotError(
            f"Column '{name}' may be the number of trees in each row. For example, it has "
            f'{counts.max():g} in row {counts.idxmax()}. If it is, give --stems "{name}". If each '
            "row is one tree, give --stems none."
        )
    return None


def measure_trees(
    table: pd.DataFrame,
    plots: pd.Series,
    columns: TreeColumns,
    options: TreeSettings,
    inventory: Inventory,
    imperial: str | None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The trees, and for each role the unit that was taken. `imperial` is from `imperial_sign`."""
    species = _species_of(table, columns.species)
    trees = pd.DataFrame(
        {"plot_id": plots, "species": species, "dbh_cm": np.nan, "height_m": np.nan}
    )
    notes, assumed = {}, {}

    def lengths(
        name: str, role: str, flag: str, usual: str, typical: tuple[int, int] | None
    ) -> pd.Series:
        declared = options.height_unit if role == "height" else options.dbh_unit
        sources = {
            "as given": declared,
            f"as in {inventory.name}": inventory.units.get(name),
            "by its name": length_unit_in(name),
            "assumed": usual,
        }
        source, unit = next((source, unit) for source, unit in sources.items() if unit)
        notes[role] = f"{unit}, {source}"
        if source == "assumed" and table[name].notna().any():
            assumed[flag] = name
        return _lengths(table[name], unit, usual, None if declared else typical, flag)

    if columns.diameters:
        role, typical = ("girth", _GIRTHS) if columns.is_girth else ("dbh", _DIAMETERS)
        first, *more = (lengths(n, role, "--dbh-unit", "cm", typical) for n in columns.diameters)
        if more:
            readings = pd.concat([first, *more], axis=1).apply(lambda one: one.mask(is_fill(one)))
            first = readings.where(readings > 0).mean(axis=1).fillna(first)
        for name in columns.forks:  # a tree gets the diameter that has its stems' basal area
            fork = lengths(name, role, "--dbh-unit", "cm", None)
            first = first.mask(
                (first > 0) & (fork > 0) & ~is_fill(first) & ~is_fill(fork), np.hypot(first, fork)
            )
        # Fill values are left as they are, for `tree_status` to report.
        trees["dbh_cm"] = first.where(is_fill(first), first / np.pi) if columns.is_girth else first
    if columns.height:
        height = lengths(columns.height, "height", "--height-unit", "m", _HEIGHTS)
        trees["height_m"] = _possible_heights(height, table[columns.height])
    trees["stems"] = cells.numbers(table[columns.stems]) if columns.stems else 1.0
    if assumed and imperial:
        feet = {"--dbh-unit": ("in", "cm"), "--height-unit": ("ft", "m")}
        either = (" ".join(f"{flag} {feet[flag][at]}" for flag in assumed) for at in (0, 1))
        raise PlotError(
            f"No unit is stated for {listing(f'{name!r}' for name in assumed.values())}, and "
            f"{imperial} is in acres, feet or inches. Give {', or '.join(either)}."
        )
    if not (options.dbh_unit or options.height_unit) and assumed:
        _refuse_inches_and_feet(trees)
    return trees, notes


def imperial_sign(
    names: Iterable[str], settings: PlotSettings, options: TreeSettings
) -> str | None:
    """A column or flag that shows the survey to be in US units, so that cm cannot be assumed."""
    flags = {
        "--plot-area": settings.plot_area and re.sub(r"(?<=\d)(?=[a-z])", " ", settings.plot_area),
        "--area-unit": settings.area_unit,
        "--dbh-unit": "inch" if options.dbh_unit == "in" else None,
        "--height-unit": options.height_unit,
    }
    for flag, value in flags.items():
        if value and mentions(value, "imperial"):
            return flag
    for name in names:
        if mentions(name, "imperial") or (length_unit_in(name) in ("in", "ft") and _is_size(name)):
            return f"column '{name}'"
    return None


def _is_size(name: str) -> bool:
    return any(fits(name, role) for role in ("dbh", "girth", "height"))


def _refuse_inches_and_feet(trees: pd.DataFrame) -> None:
    """Inches and feet, read as cm and m, give trees too tall for their diameters."""
    sample = trees.iloc[:: len(trees) // 10_000 + 1]
    sample = sample[(sample["dbh_cm"] > 0) & sample["height_m"].notna()]
    dbh, height = sample["dbh_cm"].median(), sample["height_m"].median()
    if height - BREAST_HEIGHT_M > _SLENDEREST * dbh:
        raise PlotError(
            f"A typical tree is {height:g} m tall but only {dbh:g} cm thick. Give the true units, "
            "as in --dbh-unit in --height-unit ft."
        )


def _species_of(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each tree's species, as categories. A genus column goes in front unless it is there."""
    if not columns:
        return pd.Series(NO_SPECIES, index=table.index, dtype="category")
    groups = table.groupby(columns, sort=False, dropna=False).ngroup()
    coding = vocabulary()["codes"].get(plain(columns[0]), {}).get("species")
    latin = species_by_code(coding) if coding else {}
    names = []
    for parts in table.loc[~groups.duplicated(), columns].apply(cells.as_text).to_numpy():
        said = [part for part in parts if isinstance(part, str) and not cells.is_missing(part)]
        name = said[-1] if said and said[-1].startswith(said[0]) else " ".join(said)
        # The code stays in brackets, so that --equation may name it too.
        names.append(f"{known} ({name})" if (known := latin.get(name.lstrip("0"))) else name)
    codes, distinct = pd.factorize(pd.Series(names).replace("", NO_SPECIES))
    return pd.Series(pd.Categorical.from_codes(codes[groups], distinct), index=table.index)


def _possible_heights(height: pd.Series, column: pd.Series) -> pd.Series:
    """NaN for a height that is missing, 0 or impossible."""
    usable = (height > 0) & (height <= _TALLEST_M) & ~height.isin((99, 99.9))
    if (faulty := ~usable & (height != 0) & cells.is_filled(column)).any():
        log.warning("Impossible heights count as not measured: %s.", rows_text(faulty))
    return height.where(usable)


def _lengths(
    column: pd.Series, unit: str, usual: str, typical: tuple[int, int] | None, flag: str
) -> pd.Series:
    values = cells.numbers(column)
    real = ~is_fill(values)
    if unit != usual:
        values = values.mask(real, (values * (METRES[unit] / METRES[usual])).round(9))
    median = values[real & (values > 0)].median()
    if typical and (median < typical[0] or median > typical[1]):
        raise PlotError(
            f"A typical tree in column '{column.name}' measures {median:g} {usual}, which is not "
            f"plausible. Give its unit with {flag}."
            + " If these are girths, name the column with --girth."
            * (typical == _DIAMETERS)
        )
    return values
