"""Cells as people type them: numbers in any locale, marks for "missing", codes that stay text."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.tables.write import unguard

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "none", "nd", "n.d.", "nodata", "no data", "missing"}
    | {"<na>", "<null>", "-", "--", "–", "—", "——", "/", ".", "?", "无", "缺", "缺失", "未测"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"\x1a"}  # the last line of a file from DOS
)

DECIMAL_MARK = "decimal_mark"  # the key in a table's `attrs` of its file's decimal mark

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number it would lose its zeros or its last digits
_WITH_UNIT = re.compile(
    r"([\d.,]+)\s?([cm]?m|m[2²3³]|ha|kg|t|厘米|米|亩|(?:Mg|t|kg|m[3³])/(?:ha|hm[2²]|亩))"
)
_THOUSANDS = {".": ",", ",": "."}  # for each decimal mark, the mark that may part thousands
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)",
        re.ASCII,
    )
    for mark, other in _THOUSANDS.items()
}


def cell_text(value: Any) -> str:
    """A cell's text without padding. Whole numbers, which a workbook holds as floats, lose `.0`."""
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value.translate(_INVISIBLE))
        return unguard(value.strip())
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


def is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text))


def readings(text: str) -> dict[str, float]:
    """The number that a text is under each decimal mark that fits it: 1,234 fits both."""
    text = _plain_number(text)
    return {
        mark: float(re.sub(f"[{thousands} ']", "", text).replace(",", "."))
        for mark, thousands in _THOUSANDS.items()
        if _NUMBER[mark].fullmatch(text)
    }


def is_number(text: str) -> bool:
    text = _plain_number(text)
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that some cell cannot be read without, unless others need the other one."""
    spellings = set(map(_plain_number, texts))
    proven = [
        mark
        for mark, other in _THOUSANDS.items()
        if not all(map(_NUMBER[other].fullmatch, filter(_NUMBER[mark].fullmatch, spellings)))
    ]
    return proven[0] if len(proven) == 1 else None


def split_unit(column: pd.Series) -> tuple[pd.Series, str]:
    """The column without a unit that every cell ends in, as in `12.5 cm`, and that unit."""
    if not any(_WITH_UNIT.fullmatch(str(cell).strip()) for cell in column.iloc[:20]):
        return column, ""
    texts = as_text(column).where(is_filled(column))
    parts = texts.str.extract(f"^{_WITH_UNIT.pattern}$")
    units = parts[1][texts.notna()].unique()
    return (parts[0], units[0]) if len(units) == 1 else (column, "")


def map_distinct(column: pd.Series, convert: Callable[[Any], Any], dtype: Any) -> pd.Series:
    """Convert each distinct value once, which is what keeps long tables quick."""
    codes, distinct = pd.factorize(column)
    converted = pd.array([*map(convert, distinct.tolist()), None], dtype=dtype)
    return pd.Series(converted.take(codes), index=column.index, name=column.name, dtype=dtype)


def passes(column: pd.Series, test: Callable[[Any], Any]) -> pd.Series:
    """Whether each cell passes a test, which an empty one never does."""
    return map_distinct(column, lambda value: bool(test(value)), float) == 1


def as_text(column: pd.Series) -> pd.Series:
    return map_distinct(column, lambda value: cell_text(value) or None, "str")


def typed(column: pd.Series, mark: str | None) -> pd.Series:
    """Numbers if every cell is surely a number or missing, else text. `mark` is the file's."""
    column = map_distinct(column, _unmistakable_text, "str")
    filled = (text for text in column.unique() if pd.notna(text) and not is_missing(text))
    if not all(is_number(text) and not is_code(text) for text in filled):
        return column
    values, ambiguous = _parse(column, mark)
    return column if ambiguous.any() else _whole_if_possible(values)


def _whole_if_possible(values: pd.Series) -> pd.Series:
    """Integers where nothing is lost, so that a year is 2016 however the file stores it."""
    is_minus_zero = (values == 0) & np.signbit(values)  # the degrees of 0°15′ south
    is_whole = (values % 1 == 0) & (values.abs() < 2**53) & ~is_minus_zero
    return values.astype("int64") if is_whole.all() else values


def numbers(column: pd.Series) -> pd.Series:
    """A column that must hold numbers, with NaN for each cell that is not one."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    values, ambiguous = _parse(as_text(column), column.attrs.get(DECIMAL_MARK))
    if ambiguous.any():
        row = ambiguous.idxmax()
        either = " or ".join(f"{value:g}" for value in readings(column[row]).values())
        raise PlotError(
            f"Row {row}, column '{column.name}': {column[row]} could be {either}. "
            "Give --decimal point or --decimal comma."
        )
    return values


def is_filled(column: pd.Series) -> pd.Series:
    """Whether each cell holds something other than a mark for "missing"."""
    if pd.api.types.is_numeric_dtype(column):
        return column.notna()
    return passes(column, lambda value: not is_missing(cell_text(value)))


def _plain_number(text: str) -> str:
    """ASCII digits and signs, no apostrophe from a spreadsheet, and -5 for (5) and 5-."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = text.removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    return "-" + text[:-1] if text.endswith("-") else text


def _unmistakable_text(value: Any) -> str | None:
    """A cell as text. The float 1.234 becomes 1.2340, whose point cannot mark thousands."""
    text = cell_text(value)
    if isinstance(value, float) and len(set(readings(text).values())) > 1:
        return text + "0"
    return text or None


def _parse(column: pd.Series, mark: str | None) -> tuple[pd.Series, pd.Series]:
    """The numbers in a column of text, and which cells could be two different numbers."""
    fits = {text: readings(text) for text in column.dropna().unique()}
    mark = decimal_mark(fits) or mark  # a column's own evidence goes before the file's
    if mark is None and not any("," in text for text, fit in fits.items() if fit):
        mark = "."

    def value(text: str) -> float:
        distinct = set(fits[text].values())
        return distinct.pop() if len(distinct) == 1 else fits[text].get(mark or "", np.nan)

    values = map_distinct(column, value, float)
    return values, values.isna() & column.isin([text for text, fit in fits.items() if fit])
