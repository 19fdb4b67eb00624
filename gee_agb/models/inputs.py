"""Turn the columns of a table into the float32 features that a model reads."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.tables.cells import as_text
from gee_agb.tables.read import find_column
from gee_agb.tables.status import HUGE, NODATA, rows_text

MAX_CLASSES = 64
UNSEEN = 0  # the code of a label that no plot had


def named_columns(
    frame: pd.DataFrame, patterns: Iterable[str], flag: str, offered: Sequence[str]
) -> list[str]:
    """The columns that a list names. A `*` matches only among those `offered`."""
    found: list[str] = []
    for pattern in patterns:
        if pattern in offered:
            found.append(pattern)
            continue
        if "*" not in pattern or pattern in frame:
            found.append(find_column(frame, pattern, flag))
            continue
        shape = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
        matches = [name for name in offered if shape.fullmatch(name)]
        if not matches:
            raise PlotError(
                f"No column matches '{pattern}' in {flag}. The columns are {listing(offered)}."
            )
        found += matches
    return list(dict.fromkeys(found))


def is_text(column: pd.Series) -> bool:
    """Whether a column holds labels. Numbers with a few typing errors are not labels."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return bool(pd.to_numeric(column, errors="coerce").count() < column.count() / 2)


def numbers(column: pd.Series) -> np.ndarray:
    """Float32, with NaN for gaps and fill values."""
    values = pd.to_numeric(column, errors="coerce")
    if (typos := values.isna() & column.notna()).any():
        raise PlotError(
            f"Column '{column.name}' should hold numbers, but has {column[typos].iloc[0]!r} "
            f"({rows_text(column.index[typos])}). Correct or empty those cells. If the column "
            "holds classes, name it in --classes when you train."
        )
    plain = values.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isin(plain, NODATA) | (np.abs(plain) > HUGE), np.nan, plain).astype("f4")


def labels_in(column: pd.Series) -> tuple[str, ...]:
    return tuple(sorted(as_text(column).dropna().unique()))


def codes(column: pd.Series, labels: Sequence[str]) -> np.ndarray:
    """Each label's number, from 1."""
    text = as_text(column)
    known = text.map({label: code for code, label in enumerate(labels, 1)}).astype(float)
    return known.fillna(UNSEEN).mask(text.isna()).to_numpy(np.float32)


def why_missing(features: dict[str, np.ndarray]) -> list[str | None]:
    """For each row, a phrase that names the features it lacks, or None."""
    names, gaps = np.array(list(features)), np.isnan(np.column_stack(list(features.values())))
    reasons: list[str | None] = [None] * len(gaps)
    for row in np.flatnonzero(gaps.any(axis=1)):
        reasons[row] = f"no value for {listing(names[gaps[row]], 3)}"
    return reasons
