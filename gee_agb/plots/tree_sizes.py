"""Each tree's species, diameter, height and count, in standard units."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots import cells
from gee_agb.plots.checks import is_fill, rows_text
from gee_agb.plots.headers import column_for, plain
from gee_agb.plots.heights import BREAST_HEIGHT_M
from gee_agb.plots.reading import find_columns, given_or_found
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.units import METRES, length_unit_in

log = logging.getLogger(__name__)

NO_SPECIES = "unnamed"

_TALLEST_M = 120
_SLENDEREST = 3  # metres above breast height for each centimetre of diameter; bamboo has 1.5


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
    """Read as cm and m, each is plausible by itself, but together they make no tree."""
    sample = trees.iloc[:: len(trees) // 10_000 + 1]
    sample = sample[(sample["dbh_cm"] > 0) & sample["height_m"].notna()]
    dbh, height = sample["dbh_cm"].median(), sample["height_m"].median()
    if height - BREAST_HEIGHT_M > _SLENDEREST * dbh:
        raise PlotError(
            f"A typical tree is {height:g} m tall but only {dbh:g} cm thick. Give the true units, "
            "as in --dbh-unit in --height-unit ft."
        )


def _is_tally(counts: pd.Series, plots: pd.Series) -> bool:
    """A count that all of a plot's rows repeat is the plot's own, and multiplies no tree."""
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
