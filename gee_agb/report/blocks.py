"""What a report is made of: sections of text, tables and pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from gee_agb.text import number, percent

if TYPE_CHECKING:
    import geopandas as gpd

SHOWN_ROWS = 150
FOLDED_ROWS = 16  # a longer table starts closed


@dataclass(frozen=True, eq=False)
class Picture:
    name: str  # of its files
    figure: Figure
    caption: str = ""
    is_tall: bool = False  # two blocks fit beside it


@dataclass(frozen=True, eq=False)
class Table:
    """All of `frame` goes to the CSV file. The page shows the columns that have a heading."""

    name: str
    frame: pd.DataFrame
    headings: Mapping[str, str]
    caption: str = ""
    is_folded: bool = False

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each heading, and whether its column holds numbers."""
        is_number = pd.api.types.is_numeric_dtype
        return [(self.headings[key], is_number(column)) for key, column in self._shown.items()]

    @property
    def rows(self) -> list[list[str]]:
        cells = [[_cell(str(key), one) for one in column] for key, column in self._shown.items()]
        return [list(row) for row in zip(*cells, strict=True)]

    @property
    def rows_not_shown(self) -> int:
        return max(len(self.frame) - SHOWN_ROWS, 0)

    @property
    def starts_closed(self) -> bool:
        return self.is_folded or len(self.frame) > FOLDED_ROWS

    @property
    def _shown(self) -> pd.DataFrame:
        shown = self.frame[[key for key in self.headings if key in self.frame]].head(SHOWN_ROWS)
        return shown.dropna(axis=1, how="all")


@dataclass(frozen=True, eq=False)
class Layer:
    """Polygons for a GeoPackage beside the page, which only says that it is there."""

    name: str
    frame: "gpd.GeoDataFrame"
    caption: str


Block = str | Picture | Table | Layer


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]  # None and "" are passed over


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    unit: str = ""
    detail: str = ""


def pairs_table(
    name: str, pairs: Mapping[str, Any], caption: str, is_folded: bool = False
) -> Table:
    known = [(key, str(value)) for key, value in pairs.items() if value not in (None, "", ())]
    frame = pd.DataFrame(known, columns=["item", "value"])
    return Table(name, frame, {"item": "", "value": ""}, caption, is_folded)


def _cell(key: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, str):
        return value
    if "share" in key:
        return percent(value)
    if not isinstance(value, float):
        return f"{value:,}"
    if key in ("r2", "shift"):
        return f"{round(value, 2) + 0.0:.2f}"
    if key in ("relative_rmse", "error_rise"):
        return f"{round(value, 1) + 0.0:.1f}"
    if key in ("lon", "lat"):
        return f"{value:.5f}"
    if key == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if key == "bias":
        value = round(value, 4) + 0.0  # that of the plots' mean is all but 0
    return number(value, 3 if key in ("bias", "rmse", "mae") else 4)
