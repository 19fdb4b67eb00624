"""Where the rows of a table lie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.plots.checks import all_ok, flag

POLYGON_COLUMN = "polygon_wkt"
NO_COORDINATES, IMPOSSIBLE = "no coordinates", "impossible coordinates"
SWAPPED, FILL_COORDINATES = "swapped coordinates", "fill value for coordinates"
OUTSIDE_REGION = "outside the region"


@dataclass(frozen=True)
class Locations:
    lon: pd.Series
    lat: pd.Series
    status: pd.Series
    polygons: np.ndarray | None  # None for each row that is a point
    columns: dict[str, tuple[str, ...]]  # the columns read, under "x", "y" or "geometry"

    @property
    def column_names(self) -> list[str]:
        return [name for names in self.columns.values() for name in names]


def nowhere(index: pd.Index) -> Locations:
    unknown = pd.Series(np.nan, index=index)
    status = flag(all_ok(index), unknown.isna(), NO_COORDINATES)
    return Locations(unknown, unknown, status, None, {})
