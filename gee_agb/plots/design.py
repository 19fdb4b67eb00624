"""What a plot stands for in its survey, and the error that it shares with all other plots.

These are columns with fixed names, so they travel with the plots through every table.
"""

import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables import cells
from gee_agb.tables.columns import fits, plain, says, split_list
from gee_agb.tables.read import find_column, matching_columns
from gee_agb.tables.status import measurements, rows_text

WEIGHT = "design_weight"
TRAINING_ONLY = "training_only"  # 1 or 0
# Columns that start so hold one standard error each, in the target's unit. Each is shared by all
# plots, and independent of the others.
EQUATION_ERROR = "equation_error"
ALLOMETRY = "allometry"  # the equations that a tree list was summed with, in words
PLOT_ERROR = "plot_error"  # the whole standard error of a plot's value, for the user alone


def is_none(typed: str | None) -> bool:
    return typed is not None and plain(typed) == "none"


def equation_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if str(name).rstrip("_0123456789") == EQUATION_ERROR]


def allometry_of(frame: pd.DataFrame) -> str | None:
    """The equations that the plots' values came from, if the table says."""
    return "; ".join(map(str, frame[ALLOMETRY].dropna().unique())) if ALLOMETRY in frame else None


def design_columns(frame: pd.DataFrame) -> list[str]:
    return [one for one in (WEIGHT, TRAINING_ONLY, PLOT_ERROR) if one in frame] + equation_columns(
        frame
    )


def with_design(frame: pd.DataFrame, target: str | None, settings: PlotSettings) -> pd.DataFrame:
    """The frame with the columns that --weight, --training-only and --equation-error give."""
    if settings.weight:
        frame = frame.assign(**{WEIGHT: _weights(frame, settings.weight)})
    if rule := settings.training_only or next(iter(matching_columns(frame, TRAINING_ONLY)), None):
        is_marked = marks(frame, rule, "--training-only", "plots only train the model")
        frame = frame.assign(**{TRAINING_ONLY: is_marked.astype(int)})
    if settings.equation_error is not None and target:
        shared = frame[target] * settings.equation_error / 100
        frame = frame.drop(columns=equation_columns(frame)).assign(**{EQUATION_ERROR: shared})
    return frame


def _weights(frame: pd.DataFrame, typed: str) -> pd.Series:
    if is_none(typed):
        return pd.Series(1.0, frame.index)
    is_inverse = typed.startswith("1/") and not matching_columns(frame, typed)
    name = find_column(frame, typed[2:] if is_inverse else typed, "--weight")
    column = frame[name]
    weights = measurements(column)
    if (faulty := cells.is_filled(column) & ~(weights >= 0)).any():
        raise PlotError(
            f"Column '{column.name}' has '{column[faulty].iloc[0]}' in {rows_text(faulty)}. A "
            "weight is the area that a plot represents, so it must be a number of 0 or more."
        )
    if is_inverse:
        return (1 / weights).mask(weights == 0, 0)  # a plot that had no chance only trains
    if weights.nunique() > 1 and fits(name, "probability"):
        raise PlotError(
            f"The name of column '{name}' suggests a probability. A weight is the inverse of that, "
            f'so give --weight "1/{name}". If the column does hold weights, rename it.'
        )
    if weights.nunique() > 1 and fits(name, "stratum_area"):
        raise PlotError(
            f"The name of column '{name}' suggests a stratum's area. But a weight is the area that "
            "one plot represents. Divide each area by the number of plots in its stratum, and put "
            "the result in a column named weight."
        )
    return weights


def marks(frame: pd.DataFrame, rule: str, flag: str, meaning: str) -> pd.Series:
    """The rows that say yes in the column `rule` or, for COL=VALUE, that have such a value."""
    if is_none(rule):
        return pd.Series(False, frame.index)
    name, equals, values = (rule, "", "") if matching_columns(frame, rule) else rule.partition("=")
    column = frame[find_column(frame, name, flag)]
    words = cells.as_text(column).map(plain, na_action="ignore").where(cells.is_filled(column))
    seen = listing(cells.as_text(column).dropna().unique())
    yes = [word for word in words.dropna().unique() if says(word, "yes")]
    if not equals and not all(word in yes or says(word, "no") for word in words.dropna().unique()):
        raise PlotError(
            f"Column '{column.name}' holds {seen}, and not yes or no. Say which {meaning}, "
            f'as in {flag} "{column.name}=VALUE".'
        )
    marks = words.isin([plain(value) for value in split_list(values)] if equals else yes)
    if equals and not marks.any():
        raise PlotError(f"{flag} {rule} matches no row. That column holds {seen}.")
    return marks
