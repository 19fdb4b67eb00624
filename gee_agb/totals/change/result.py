"""What `change` gives: the figures of `totals`, for the later date less the earlier, and more."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from gee_agb.display import displayed
from gee_agb.totals.result import Figures, Totals

YEARLY_COLUMNS = ("mean", "total", "lower", "upper", "carbon_mg", "co2e_mg")


@dataclass(frozen=True)
class MappedStock:
    """One map's own figures over the fixed area, with no correction."""

    map: Path
    mean: float | None
    total: float | None


@dataclass(frozen=True)
class Part:
    """Some of the pixels, and their change by the maps alone."""

    area_ha: float
    total: float | None


@dataclass(frozen=True)
class PlotCounts:
    remeasured: int
    only_before: int
    only_after: int


@displayed("Change")
@dataclass(frozen=True, kw_only=True)
class Change(Totals):
    years: tuple[float, float] | None  # of the plots if they correct it, or else of the maps
    per_year: Figures | None
    zones_per_year: tuple[Figures, ...]
    before: MappedStock
    after: MappedStock
    gain: Part
    loss: Part
    left_forest: Part  # a part of the loss
    became_forest: Part  # a part of the gain
    mask_years: tuple[int, int] | None  # of built-in masks, which those two parts compare
    visits: PlotCounts | None
    path: Path | None = None  # of the raster
    picture: Path | None = None
    report: Path | None = None
    # For pictures: each remeasured plot's change, and the maps' there.
    plot_changes: np.ndarray = field(repr=False, compare=False)
    # The survey's rows that count at each date.
    visit_rows: tuple[np.ndarray, ...] = field(default=(), repr=False, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """The region's row, then each zone's."""
        table = super().table.drop(columns="year")
        table["year_before"], table["year_after"] = self.years or (np.nan, np.nan)
        rows = (self.per_year, *self.zones_per_year) if self.per_year else [None] * len(table)
        for name in YEARLY_COLUMNS:
            table[f"{name}_per_year"] = np.array([getattr(row, name, None) for row in rows], float)
        return table

    def __str__(self) -> str:
        from gee_agb.totals.change.summary import summarise

        return summarise(self)

    def _repr_png_(self) -> bytes | None:
        return self.picture.read_bytes() if self.picture and self.picture.exists() else None
