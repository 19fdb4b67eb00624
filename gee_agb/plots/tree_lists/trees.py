"""The trees of a tree list: their species and sizes in standard units, and which of them count."""

import logging
import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.geo.grid import WGS84_ELLIPSOID
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.tree_lists.allometry import BREAST_HEIGHT_M
from gee_agb.plots.tree_lists.plot_table import Sites, for_trees
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, column_for, plain, split_list
from gee_agb.tables.read import find_column, find_columns, given_or_found
from gee_agb.tables.status import (
    OK,
    all_ok,
    check_cells,
    first_reason,
    flag,
    is_fill,
    measurements,
    rows_text,
)
from gee_agb.tables.units import METRES, length_unit_in

log = logging.getLogger(__name__)

NO_SPECIES = "unnamed"

_TALLEST_M = 120
_SLENDEREST = 3  # metres above breast height for each centimetre of diameter; bamboo has 1.5

_FARTHEST_M = 300  # of a tree from its plot's centre

# Rows with these statuses add nothing to their plot. Any other fault leaves it without a value.
NO_TREE, DEAD, EXCLUDED = "no tree", "dead", "excluded"
THIN, OUTSIDE = "below the minimum diameter", "outside the square"
NOT_COUNTED = (NO_TREE, DEAD, EXCLUDED, THIN, OUTSIDE)

_DEAD = re.compile(
    r"(standing )?dead( standing| tree)?|snag|stump|muerto|(枯[立死倒]?|死亡?|倒|采伐)[木树]?|伐桩"
)
_LIVE = re.compile(
    r"a?live( standing| tree)?|living|healthy|[la]|viv[oa]|vivant|"
    r"(活立?|保留|进界|漏测)[木树]?|存活|正常|健康"
)
_TREELESS = re.compile(r"no trees?|treeless|empty|无立木|无林木|无树木?")


@dataclass(frozen=True)
class TreeColumns:
    dbh: str | None
    height: str | None
    species: list[str]
    stems: str | None


def tree_columns(table: pd.DataFrame, plots: pd.Series, settings: TreeSettings) -> TreeColumns:
    if settings.species:
        species = find_columns(table, settings.species, "--species")
    else:
        found = (column_for(table.columns, role, "--species") for role in ("genus", "species"))
        # A column `tree` holds species in some lists, and tree numbers in more.
        species = [n for n in found if n and (plain(n) != "tree" or table[n].dtype == "str")]
    stems = given_or_found(table, settings.stems, "stems", "--stems")
    return TreeColumns(
        given_or_found(table, settings.dbh, "dbh", "--dbh"),
        given_or_found(table, settings.height, "height", "--height"),
        species,
        stems if stems and (settings.stems or _is_tally(table[stems], plots)) else None,
    )


def measure_trees(
    table: pd.DataFrame, plots: pd.Series, columns: TreeColumns, settings: TreeSettings
) -> pd.DataFrame:
    trees = pd.DataFrame({"plot_id": plots, "species": _species_of(table, columns.species)})
    trees["dbh_cm"] = _diameters_cm(table[columns.dbh], settings) if columns.dbh else np.nan
    trees["height_m"] = _heights_m(table[columns.height], settings) if columns.height else np.nan
    trees["stems"] = cells.numbers(table[columns.stems]) if columns.stems else 1.0
    if not (settings.dbh_unit or settings.height_unit):
        _refuse_inches_and_feet(trees)
    return trees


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


def _is_tally(counts: pd.Series, plots: pd.Series) -> bool:
    """Whether each row stands for so many stems. A count that all rows repeat is the plot's."""
    is_tally = plots.is_unique or counts.groupby(plots, observed=True).nunique().max() > 1
    if is_tally:
        log.info("Each row counts as the number of trees in '%s'.", counts.name)
    else:
        log.info("Each row is one tree, as '%s' never varies in a plot. See --stems.", counts.name)
    return is_tally


def _species_of(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each tree's species, as categories. A genus column goes in front unless it is there."""
    if not columns:
        return pd.Series(NO_SPECIES, index=table.index, dtype="category")
    groups = table.groupby(columns, sort=False, dropna=False).ngroup()
    names = []
    for parts in table.loc[~groups.duplicated(), columns].apply(cells.as_text).to_numpy():
        said = [part for part in parts if isinstance(part, str) and not cells.is_missing(part)]
        names.append(said[-1] if said and said[-1].startswith(said[0]) else " ".join(said))
    codes, distinct = pd.factorize(pd.Series(names).replace("", NO_SPECIES))
    return pd.Series(pd.Categorical.from_codes(codes[groups], distinct), index=table.index)


def _diameters_cm(column: pd.Series, settings: TreeSettings) -> pd.Series:
    """Fill values are left as they are, for the caller to report."""
    return _lengths(column, settings.dbh_unit, "cm", (1, 90), "--dbh-unit")


def _heights_m(column: pd.Series, settings: TreeSettings) -> pd.Series:
    """NaN for a height that is missing, 0 or impossible."""
    height = _lengths(column, settings.height_unit, "m", (1, 60), "--height-unit")
    usable = (height > 0) & (height <= _TALLEST_M) & ~height.isin((99, 99.9))
    if (faulty := ~usable & (height != 0) & cells.is_filled(column)).any():
        log.warning("Impossible heights count as not measured: %s.", rows_text(faulty))
    return height.where(usable)


def _lengths(
    column: pd.Series, declared: str | None, usual: str, typical: tuple[float, float], flag: str
) -> pd.Series:
    values = cells.numbers(column)
    unit = declared or length_unit_in(str(column.name))
    real = ~is_fill(values)
    if unit and unit != usual:
        values = values.mask(real, (values * (METRES[unit] / METRES[usual])).round(9))
    median = values[real & (values > 0)].median()
    if not declared and (median < typical[0] or median > typical[1]):
        raise PlotError(
            f"A typical tree in column '{column.name}' measures {median:g} {usual}, which is not "
            f"plausible. Give its unit with {flag}."
        )
    return values


def position_columns(table: pd.DataFrame, settings: TreeSettings) -> list[str]:
    if len(settings.tree_polar) == 2:
        return [find_column(table, name, "--tree-polar") for name in settings.tree_polar]
    if settings.tree_x and settings.tree_y:
        x, y = settings.tree_x, settings.tree_y
        return [find_column(table, x, "--tree-x"), find_column(table, y, "--tree-y")]
    if settings.clip_square:
        raise PlotError(
            "--clip-square needs each tree's position. Give --tree-x and --tree-y, or "
            "--tree-polar AZIMUTH,DISTANCE."
        )
    return []


def distances_from_centre(
    table: pd.DataFrame, settings: TreeSettings, centres: list[tuple[pd.Series, pd.Series]]
) -> pd.Series:
    """Half the side of the smallest north-up square about the centre that holds each tree.

    Positions are offsets in metres, or are in the same form as one of the pairs of `centres`.
    """
    x, y = (measurements(table[name]) for name in position_columns(table, settings))
    if settings.tree_polar:
        east, north = y * np.sin(np.radians(x)), y * np.cos(np.radians(x))
    elif offsets := _from_centres(x, y, centres):
        east, north = offsets
    else:
        east, north = _local_offsets(x, y, settings)
    radius, side = np.hypot(east, north), settings.clip_square or 0
    if radius.count() > 200 and radius.max() < 0.65 * side and not settings.surveyed_radius:
        log.warning(
            "No tree lies over %.1f m from its centre, so the square's corners were not surveyed "
            "and values come out low. --surveyed-radius divides by the surveyed part.",
            radius.max(),
        )
    return np.maximum(east.abs(), north.abs()).round(6)


def square_area_ha(side: float, surveyed_radius: float | None) -> float:
    """The square's area, or that of its part inside the surveyed circle."""
    half, radius = side / 2, surveyed_radius or math.inf
    if radius >= half * math.sqrt(2):
        return side**2 / 1e4
    half = min(half, radius)
    segment = radius**2 * math.acos(half / radius) - half * math.sqrt(radius**2 - half**2)
    return (math.pi * radius**2 - 4 * segment) / 1e4


def _from_centres(
    x: pd.Series, y: pd.Series, centres: list[tuple[pd.Series, pd.Series]]
) -> tuple[pd.Series, pd.Series] | None:
    for centre_x, centre_y in centres:
        for first, second in ((x, y), (y, x)):  # the square is the same either way round
            east, north = first - centre_x, second - centre_y
            if centre_x.abs().median() <= 360:
                azimuth, _, metres = WGS84_ELLIPSOID.inv(centre_x, centre_y, first, second)
                angle = pd.Series(np.radians(azimuth), index=x.index)
                east, north = metres * np.sin(angle), metres * np.cos(angle)
            if np.hypot(east, north).median() < _FARTHEST_M:
                return east, north
    return None


def _local_offsets(
    x: pd.Series, y: pd.Series, settings: TreeSettings
) -> tuple[pd.Series, pd.Series]:
    if not np.hypot(x, y).median() < _FARTHEST_M:
        raise PlotError(
            f"The trees' positions in '{x.name}' and '{y.name}' are neither metres from the centre "
            "nor near their plots' coordinates. Check --tree-x and --tree-y, and --x and --y."
        )
    if len(settings.plot_centre) == 2:
        return x - settings.plot_centre[0], y - settings.plot_centre[1]
    if x.count() >= 10 and x.min() >= 0 and y.min() >= 0:
        raise PlotError(
            f"No tree in '{x.name}' and '{y.name}' lies west or south of 0, so they are not "
            "measured from the centre. Give the centre's position, as in --set plot_centre=15,15."
        )
    return x, y


def tree_status(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    sites: Sites,
    options: TreeSettings,
) -> pd.Series:
    """First why a row does not count, since such a row's faults do no harm; then its faults."""
    status = flag(
        all_ok(table.index), _is_placeholder(table, trees, columns, given, options), NO_TREE
    )
    conditions = candidates(table.columns, "condition")
    for name in conditions:
        status = flag(status, _matches(table[name], _DEAD), DEAD)
    rules = [_exclusion(table, rule) for rule in options.exclude]
    for _, excluded in rules:
        status = flag(status, excluded, EXCLUDED)

    dbh = trees["dbh_cm"]
    status = flag(status, (dbh > 0) & (dbh < options.min_dbh), THIN)
    if options.clip_square:
        pairs = [*sites.as_written, (sites.places.lon, sites.places.lat)]
        centres = [(for_trees(x, trees), for_trees(y, trees)) for x, y in pairs]
        distances = distances_from_centre(table, options, centres)
        status = flag(status, distances > options.clip_square / 2, OUTSIDE)
        status = flag(status, distances.isna(), "no position")
    if columns.dbh and (not given or options.min_dbh):
        status = first_reason(status, check_cells(table[columns.dbh], dbh, "diameter"))
        status = flag(status, (dbh <= 0) | (dbh > options.max_dbh), "implausible diameter")
    status = flag(status, ~(trees["stems"] >= 0) | is_fill(trees["stems"]), "no number of stems")
    _check_counted_once(table, trees, status == OK, options)
    for name in conditions:
        if name not in dict(rules):
            _refuse_unknown_conditions(table[name][status == OK])
    return status


def _exclusion(table: pd.DataFrame, rule: str) -> tuple[str, pd.Series]:
    """The column that a rule of --exclude names, and the trees that it leaves out."""
    name, equals, values = rule.partition("=")
    if not equals:
        raise PlotError(f"--exclude takes COLUMN=VALUE, such as status=dead, not '{rule}'.")
    column = find_column(table, name, "--exclude")
    pattern = "|".join(re.escape(plain(value)) for value in split_list(values))
    excluded = _matches(table[column], re.compile(pattern))
    if values and not excluded.any():
        log.warning("--exclude %s matches no tree.", rule)
    return column, excluded


def _refuse_unknown_conditions(column: pd.Series) -> None:
    """A code that marks only some trees, such as D or 2, may mean dead. Only the user knows."""
    marks = cells.as_text(column.drop_duplicates())
    marks = marks.where(cells.is_filled(marks)).drop_duplicates()
    unknown = marks[marks.notna() & ~_matches(marks, _LIVE)]
    if len(marks) > 1 and len(unknown):
        raise PlotError(
            f"Some trees are marked {listing(unknown)} in '{column.name}', as in row "
            f'{unknown.index[0]}. Name the marks of dead ones with --exclude "{column.name}=MARK", '
            f'or count all with --exclude "{column.name}=".'
        )


def _check_counted_once(
    table: pd.DataFrame, trees: pd.DataFrame, counts: pd.Series, options: TreeSettings
) -> None:
    """Look for trees that were measured in two surveys, or entered twice."""
    plots = trees["plot_id"][counts]
    for name in candidates(table.columns, "survey"):
        if (surveys := table[name][counts].groupby(plots, observed=True).nunique()).max() > 1:
            raise PlotError(
                f"Plot {surveys.idxmax()} has trees of {surveys.max()} surveys in '{name}', which "
                f"must not be added up. Keep them apart with --id PLOT,{name}, or leave the others "
                f"out with --exclude {name}=VALUE."
            )
    for name in candidates(table.columns, "tree_number")[:1]:
        keys = pd.concat([trees["plot_id"], *subplots_of(table, options), table[name]], axis=1)
        if (repeats := keys[counts].duplicated() & cells.is_filled(table[name][counts])).any():
            log.warning(
                "Tree numbers in '%s' repeat within a plot, and count as further stems: %s.",
                *(name, rows_text(repeats)),
            )


def _is_placeholder(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    options: TreeSettings,
) -> pd.Series:
    """The one row of a treeless plot or subplot. A tree that lacks its size is no such row."""
    sizes = [table[name] for name in (columns.dbh, given) if name]
    is_zero = np.any([cells.numbers(size) == 0 for size in sizes], axis=0)
    is_blank = ~np.any([cells.is_filled(size) for size in sizes], axis=0)
    if not (is_zero | is_blank).any():
        return pd.Series(False, index=table.index)
    keys = [trees["plot_id"], *subplots_of(table, options)]
    is_alone = trees.groupby(keys, observed=True, dropna=False)["stems"].transform("size") == 1
    is_unnamed = (trees["species"] == NO_SPECIES) & bool(columns.species or columns.height)
    says_so = _matches(trees["species"], _TREELESS) | (trees["stems"] == 0)
    has_no_size = ~(trees["dbh_cm"] > 0) & trees["height_m"].isna()
    return has_no_size & ((is_zero & is_alone) | (is_blank & (says_so | (is_unnamed & is_alone))))


def subplots_of(table: pd.DataFrame, options: TreeSettings) -> list[pd.Series]:
    return [table[find_column(table, options.subplot, "--subplot")]] if options.subplot else []


def _matches(column: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    return cells.passes(column, lambda cell: pattern.fullmatch(plain(cells.cell_text(cell))))
