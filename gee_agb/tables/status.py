"""The status of each row: "ok", or the first reason found why it must not reach a model."""

import re
from functools import partial

import numpy as np
import pandas as pd

from gee_agb.errors import listing
from gee_agb.tables.cells import as_text, is_filled, numbers, passes
from gee_agb.tables.columns import fits, is_summary_label, plain, says, vocabulary

OK, NOT_SURVEYED = "ok", "not surveyed"
SUMMARY, FILL, REPEAT = "total or note", "fill value", "repeats an earlier row"

# No measurement of any kind takes a NODATA value. The further `_FILLS` are possible in a feature.
NODATA = (-9999.0, -9999.9, -9999.99, -99999.0, -999999.0, -32768.0, -2147483648.0)
_FILLS = (*NODATA, -999.0, -999.9, 9999.0, 9999.9, 9999.99, 99999.0, 999999.0, 32767.0, 65535.0)
_NOTE = re.compile(r"[:：。]|\S+ \S+ \S+|.{30}|^\W+$")  # which no plot id looks like
HUGE = 1e30  # infinities, and the ends of float32's range


def all_ok(index: pd.Index) -> pd.Series:
    """Statuses are categories, which keeps a million of them quick to compare."""
    return pd.Series(pd.Categorical.from_codes(np.zeros(len(index), "int8"), [OK]), index)


def flag(status: pd.Series, rows: pd.Series | np.ndarray, reason: str) -> pd.Series:
    """Give a reason to those of the rows that have none yet."""
    if not rows.any():
        return status
    if status.dtype == "category" and reason not in status.cat.categories:
        status = status.cat.add_categories(reason)
    return status.mask(rows & (status == OK), reason)


def first_reason(status: pd.Series, later: pd.Series) -> pd.Series:
    for reason in later[later != OK].unique():
        status = flag(status, later == reason, reason)
    return status


def is_fill(values: pd.Series) -> pd.Series:
    sizes = values.abs()
    if not (sizes >= min(map(abs, _FILLS))).any():  # as with most measurements
        return pd.Series(False, index=values.index)
    return values.isin(_FILLS) | (sizes > HUGE)


def measurements(column: pd.Series) -> pd.Series:
    """A column's numbers, with NaN for fill values too."""
    values = numbers(column)
    return values.mask(is_fill(values))


def check_cells(column: pd.Series, values: pd.Series, what: str) -> pd.Series:
    """The status of a column's `values`: missing, not numbers, or fill values."""
    status = flag(all_ok(column.index), ~is_filled(column), f"no {what}")
    status = flag(status, values.isna(), f"unreadable {what}")
    return flag(status, is_fill(values), FILL if what == "value" else f"{FILL} for {what}")


def summary_rows(table: pd.DataFrame) -> pd.Series:
    """Rows of totals or means, told by the label that they start with, and notes at the end."""
    found = pd.Series(False, index=table.index)
    is_start = ~found  # whether all of a row's cells so far were empty
    for _, column in table.iloc[:, :3].items():
        if column.dtype == "str":
            labelled = passes(column, is_summary_label) & is_start
            if labelled.mean() <= 0.5:  # else it is a class, such as a site of average quality
                found |= labelled
        is_start &= column.isna()
        if not is_start.any():
            break
    for row, cells in table.tail(30)[::-1].iterrows():
        filled = cells.dropna()
        if len(filled) == 1 < len(cells) and _NOTE.search(str(filled.iloc[0])):
            found[row] = True
        elif not found[row]:
            break
    return found


def flag_unsurveyed(status: pd.Series, empty_plots: pd.DataFrame) -> pd.Series:
    """A plot with no trees is no zero if any of its cells says that nobody looked."""
    for name, column in empty_plots.items() if len(empty_plots) else ():
        marked = pd.Series(False, column.index)
        if codes := vocabulary()["codes"].get(plain(name), {}).get("not_surveyed"):
            marked |= column.isin(codes)
        if column.dtype == "str":
            marked |= passes(column, partial(says, what="not_surveyed"))
        if fits(name, "surveyed") or says(name, "not_surveyed"):
            answer = "no" if fits(name, "surveyed") else "yes"
            marked |= passes(as_text(column), partial(says, what=answer))
        status = flag(status, marked.reindex(status.index, fill_value=False), NOT_SURVEYED)
    return status


def rows_text(rows: pd.Series | pd.Index) -> str:
    """Row numbers for a message, from an index or a mask."""
    index = rows if isinstance(rows, pd.Index) else rows.index[rows]
    return f"row{'s' * (len(index) > 1)} {listing(index)}"
