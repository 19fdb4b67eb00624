"""Find the table in the first rows of a sheet or text file: titles above, units below."""

import re
from collections import Counter
from dataclasses import dataclass

from gee_agb.errors import PlotError
from gee_agb.tables.cells import is_missing, is_number
from gee_agb.tables.columns import plain
from gee_agb.tables.inputs import MAX_COLUMNS

HEAD_ROWS = 120
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    names: list[str]  # "" for a column without one
    header: int  # the position of the row of names
    body: int  # the position of the first row below the header


def find_layout(head: list[list[str]], header_row: int | None, label: str) -> Layout:
    filled = [at for at, row in enumerate(head) if any(row)]
    if not filled:
        raise PlotError(f"{label} holds no table.")
    if (width := max(map(len, head))) > MAX_COLUMNS:
        raise PlotError(f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    rows = [row + [""] * (width - len(row)) for row in head]
    if header_row is not None:
        if header_row - 1 not in filled:
            raise PlotError(f"Row {header_row} of {label} is empty. Check --header-row.")
        return Layout(rows[header_row - 1], header_row - 1, header_row)

    sample = [rows[at] for at in filled[len(filled) // 2 :][-8:]]  # surely below any titles
    used = [at for at in range(width) if any(row[at] for row in sample)]
    numeric = [at for at in used if _mostly_numbers([row[at] for row in sample])]
    header = _header_row({at: rows[at] for at in filled}, used, numeric)
    if header is None:
        raise PlotError(
            f"{label} has no row of column names above its numbers. Add one, or give --header-row."
        )
    names, body = rows[header], header + 1
    below = [at for at in filled if at > header]
    if below and _continues_header(rows[below[0]], used, numeric):
        names, body = list(map(_join, names, rows[below[0]])), below.pop(0) + 1
    if below and _numbers_the_columns(rows[below[0]]):
        body = below[0] + 1
    return Layout(names, header, body)


def unique_names(names: list[str]) -> list[str]:
    """Names on one line. Those that repeat are all numbered, so that none is taken by mistake."""
    names = [" ".join(name.split()) or f"column_{at + 1}" for at, name in enumerate(names)]
    counts = Counter(names)
    return [f"{name} [{at + 1}]" if counts[name] > 1 else name for at, name in enumerate(names)]


def _header_row(rows: dict[int, list[str]], used: list[int], numeric: list[int]) -> int | None:
    """The row with the most words above the first row of data.

    `used` are the columns that the data fill, and `numeric` those of them that hold numbers.
    """
    words: dict[int, int] = {}
    for at, row in rows.items():
        values = [row[column] for column in numeric if is_number(row[column])]
        is_data = len(values) > len(numeric) / 2 and sum(map(bool, row)) > len(used) / 2
        if not is_data:
            words[at] = _count_words(row, used)
            continue
        # Names may be numbers too, such as years or bands, if nothing above is a header.
        is_named = _count_words(row, numeric) or all(map(_YEAR.fullmatch, values))
        if is_named and max(words.values(), default=0) <= len(used) / 2:
            words[at] = len(used)
        break
    if not words:
        return None
    best, first = max(words, key=words.__getitem__), used[0]
    is_lower_half = words.get(best - 1, 0) > 1 and rows[best - 1][first] and not rows[best][first]
    return best - 1 if is_lower_half else best  # of names in merged cells


def _numbers_the_columns(row: list[str]) -> bool:
    """Whether a row reads (1), (2), (3), as on printed forms. Those are not negative numbers."""
    filled = [plain(cell) for cell in row if cell]
    return len(filled) > 1 and filled == [f"({at + 1})" for at in range(len(filled))]


def _count_words(row: list[str], columns: list[int]) -> int:
    return sum(not is_missing(row[at]) and not is_number(row[at]) for at in columns)


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, filled)) >= max(1, len(filled) / 2)


def _continues_header(row: list[str], used: list[int], numeric: list[int]) -> bool:
    """Whether a row holds units, or the lower half of merged names, and is no plot."""
    notes = [row[at] for at in numeric if not is_missing(row[at])]
    if not notes or any(map(is_number, row)):
        return False
    return is_missing(row[used[0]]) or len(notes) > max(1, len(numeric) / 2)


def _join(upper: str, lower: str) -> str:
    if is_missing(lower):
        return upper
    if not upper or re.fullmatch("[XYxy]", lower):
        return f"{upper} {lower}"
    return f"{upper} ({lower.strip('()[]（）')})"
