"""The year in which each plot or tree was measured."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, fits
from gee_agb.tables.read import find_column, matching_columns
from gee_agb.tables.status import rows_text

log = logging.getLogger(__name__)

YEAR = "survey_year"  # the column of `Plots.frame`
MOST_YEARS_APART = 2

# A year alone, in a date of any order, or at the start of one that is written as 20190630.
_YEAR = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:(?:0[1-9]|1[0-2])[0-3]\d)?(?!\d)")
# A spreadsheet that has lost a date's format shows the days since this one: 1954 to 2064 here.
_DAY_ZERO, _DAY_NUMBERS = np.datetime64("1899-12-30"), (20_000, 60_000)


def survey_years(
    table: pd.DataFrame, settings: PlotSettings
) -> tuple[pd.Series | None, str | None]:
    """Each row's year, NaN where it has none, and the column that says so. None if unknown."""
    given = settings.survey_year
    if given is None:
        return _found(table)
    if matching_columns(table, given):
        name = find_column(table, given, "--survey-year")
        years = _years(table[name])
        if (faulty := years.isna() & cells.is_filled(table[name])).any():
            raise PlotError(
                f"Column '{name}' has '{table[name][faulty].iloc[0]}' in {rows_text(faulty)}. This "
                "is not a year or a date with a four-digit year. Correct those cells, or give one "
                "year for all plots, as in --survey-year 2019."
            )
        return years, name
    if given.strip().lower() == "none":
        return None, None
    if not re.fullmatch(r"(19|20)\d\d", given.strip()):
        raise PlotError(
            f"--survey-year takes a column or a year such as 2019, and '{given}' is neither. "
            f"The columns are {listing(table.columns, 20)}."
        )
    return pd.Series(float(given), table.index), None


def _found(table: pd.DataFrame) -> tuple[pd.Series | None, str | None]:
    """A column that is named as the survey's year or date, and mostly holds such."""
    for role in ("year", "date"):
        for name in candidates(table.columns, role):
            years = _years(table[name])
            if years.count() > cells.is_filled(table[name]).sum() / 2:
                return years, name
            if role == "date" and table[name].notna().any():
                log.warning(
                    "Column '%s' has no years of four digits, so the plots have no date. Write the "
                    "years with four digits, or give --survey-year.",
                    name,
                )
    return None, None


def _years(column: pd.Series) -> pd.Series:
    is_date = fits(str(column.name), "date")

    def year(cell: object) -> float:
        text = cells.cell_text(cell)
        days = re.fullmatch(r"(\d{5})([.,]\d+)?", text) if is_date else None
        if days and _DAY_NUMBERS[0] < int(days[1]) < _DAY_NUMBERS[1]:
            text = str(_DAY_ZERO + int(days[1]))
        found = _YEAR.search(text)
        return float(found[1]) if found else np.nan

    return cells.map_distinct(column, year, float)


def far_from(years: np.ndarray, imagery: tuple[int, int] | None) -> np.ndarray:
    """Which years lie too far from the imagery's first and last for it to show the same forest."""
    first, last = imagery or (np.nan, np.nan)
    return np.asarray((years < first - MOST_YEARS_APART) | (years > last + MOST_YEARS_APART))


def far_plots_text(ids: Sequence[str], imagery: tuple[int, int] | None, named: bool = True) -> str:
    return (
        f"{len(ids):,} of the plots were measured more than {MOST_YEARS_APART} years from the "
        f"imagery of {span_text(*imagery or ())}"
        + (f": {listing(ids, 8)}" if named else "")
        + ". The forest may have grown or been cut between those dates."
    )


def span_text(*years: float | None) -> str:
    return " to ".join(f"{year:g}" for year in dict.fromkeys(years) if year)


def with_years(ids: pd.Series, years: pd.Series | None) -> pd.Series:
    """What tells one measurement of a plot from all others."""
    if years is None or years.nunique() < 2:
        return ids
    return ids + (" in " + cells.as_text(years)).fillna("")
