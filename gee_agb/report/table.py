"""A table of a report, as the page and the workbook show it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from gee_agb.report.digits import decimals_for, fixed
from gee_agb.text import number, percent

SHOWN_ROWS = 150
FOLDED_ROWS = 16  # a longer table starts closed
FOLDED_WIDE_ROWS = 50  # the same, for one that has no picture beside it
HALF_PAGE = 46  # digits that fit across half of a printed page
TEXT_COLUMN, PADDING = 13, 1.5  # the least width of each, in digits

_DECIMALS = {"r2": 2, "shift": 2, "relative_rmse": 1, "error_rise": 1, "lon": 5, "lat": 5}
_DECIMALS |= {"t": 2, "p": 3, "vif": 1, "structural_ratio": 2, "RMSE fell by %": 1}
# A column that is compared with another takes its decimals.
_ROUNDED_LIKE = {
    **dict.fromkeys(("mae", "bias"), "rmse"),
    **dict.fromkeys(("lower", "upper", "design_total", "design_lower", "design_upper"), "total"),
    **dict.fromkeys(("carbon_mg", "co2e_mg", "total_per_year"), "total"),
    **dict.fromkeys(("held_out", "map"), "observed"),
    "no_prediction_ha": "area_ha",
}


@dataclass(frozen=True, eq=False)
class Table:
    """All of `frame` goes to the CSV file, for programs. Readers see the columns with a heading."""

    name: str
    frame: pd.DataFrame
    headings: Mapping[str, str]
    caption: str = ""
    is_folded: bool = False  # it is for reference, so it starts closed and is not printed
    # For a column of codes, what turns each into the reader's words.
    words: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    has_mixed_units: bool = False  # each row has its own, and so its own decimals
    is_wide: bool = False
    rmse: float | None = None  # that the text quotes, so the table must round as the text does

    @cached_property
    def shown(self) -> pd.DataFrame:
        keys = [key for key in self.headings if key in self.frame]
        shown = self.frame[keys].dropna(axis=1, how="all")
        worded = {key: shown[key].map(say) for key, say in self.words.items() if key in shown}
        return shown.assign(**worded)

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each heading, and whether its column holds numbers."""
        is_number = pd.api.types.is_numeric_dtype
        return [(self.headings[key], is_number(column)) for key, column in self.shown.items()]

    @property
    def page_columns(self) -> list[tuple[str, bool]]:
        """The same, but no line breaks within a unit such as (t C/ha)."""
        return [
            (re.sub(r"\(.*\)", lambda unit: unit[0].replace(" ", "\xa0"), heading), is_number)
            for heading, is_number in self.columns
        ]

    @cached_property
    def decimals(self) -> dict[str, int]:
        """For each column of measurements that are all in one unit."""
        floats = self.frame.select_dtypes("float")

        def of(key: str) -> int:
            if self.rmse and _ROUNDED_LIKE.get(key, key) == "rmse":
                return decimals_for(self.rmse)
            sizes = floats.get(_ROUNDED_LIKE.get(key), floats[key]).abs()
            # A typical value gets three digits, unless the largest would then get over four.
            return decimals_for(max(sizes[sizes > 0].median(), sizes.max() / 10))

        return {
            key: _DECIMALS[key] if key in _DECIMALS else of(key)
            for key in floats
            if key in self.shown and not is_share(key)
            if key in _DECIMALS or not self.has_mixed_units
        }

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        return list(self.shown.to_dict("records"))

    def decimals_at(self, key: str, place: int) -> int | None:
        """Of a measurement in the row at `place`. None if it is too small to write in full."""
        if key in self.decimals:
            return self.decimals[key]
        largest = max(
            abs(one)
            for name, one in self._records[place].items()
            if isinstance(one, float) and one == one and not (is_share(name) or name in _DECIMALS)
        )
        return None if 0 < largest < 1e-6 else decimals_for(largest)

    @property
    def rows(self) -> list[list[str]]:
        records = self.shown.head(SHOWN_ROWS).to_dict("records")
        return [
            [self._cell(key, one, at) for key, one in row.items()] for at, row in enumerate(records)
        ]

    @property
    def rows_not_shown(self) -> int:
        return max(len(self.frame) - SHOWN_ROWS, 0)

    @property
    def is_long(self) -> bool:
        return len(self.frame) > FOLDED_ROWS

    @property
    def starts_closed(self) -> bool:
        most = FOLDED_WIDE_ROWS if self.takes_whole_width else FOLDED_ROWS
        return self.is_folded or len(self.frame) > most

    @cached_property
    def takes_whole_width(self) -> bool:
        """Numbers cannot wrap, and on paper a table cannot scroll."""
        rows = self.rows
        widths = [
            max(map(len, [*heading.split(" "), *(row[at] for row in rows)]))
            if is_number
            else TEXT_COLUMN
            for at, (heading, is_number) in enumerate(self.page_columns)
        ]
        return self.is_wide or sum(widths) + PADDING * len(widths) > HALF_PAGE

    def _cell(self, key: str, value: Any, place: int) -> str:
        if pd.isna(value):
            return "–"
        if isinstance(value, str):
            return value
        if is_share(key):
            return percent(value)
        if not isinstance(value, float):
            return f"{value:,}"
        if key == "p" and value < 0.001:
            return "<0.001"
        decimals = self.decimals_at(key, place)
        return number(value, 3) if decimals is None else fixed(value, decimals)


def is_share(key: str) -> bool:
    return "share" in key


def pairs_table(
    name: str, pairs: Mapping[str, Any], caption: str, is_folded: bool = False
) -> Table:
    known = [(key, str(value)) for key, value in pairs.items() if value not in (None, "", ())]
    frame = pd.DataFrame(known, columns=["item", "value"])
    return Table(name, frame, {"item": "", "value": ""}, caption, is_folded)
