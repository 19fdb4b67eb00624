"""Zones as runs of a map's pixels. A pixel belongs to the zones that hold its centre."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
import shapely

from gee_agb.errors import SourceError
from gee_agb.features.grid import Window
from gee_agb.models.stored import Indices

MAX_CLASSES = 1000


class Zones(Protocol):
    label: str  # where they came from
    overlap: bool
    shapes: np.ndarray | None  # polygons in columns and rows, by key; classes have none

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        """The keys of the zones in a window, and their runs in its own rows and columns.

        A run is (its zone's place among those keys, row, first column, column after its last).
        """

    def name(self, key: int) -> str: ...

    def share_of(self, key: int, pixels: float) -> float | None:
        """How much of the zone so many pixels are, if its whole size is known."""


class PolygonZones:
    def __init__(self, label: str, names: Sequence[str], shapes: np.ndarray, grid: Window) -> None:
        """`shapes` are valid, and in columns and rows."""
        self.label, self._names = label, names
        self.shapes: np.ndarray | None = shapes
        box = shapely.box(0, 0, grid.width, grid.height)
        self._shares = np.ones(len(shapes))
        cut = ~shapely.contains(box, shapely.envelope(shapes))
        self._shares[cut] = shapely.area(shapely.intersection(shapes[cut], box))
        self._shares[cut] /= shapely.area(shapes[cut])
        self._runs = runs = _scan(shapes, grid)
        self._pixels = np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2])
        self._rows = np.ascontiguousarray(runs[:, 1])
        self.overlap = bool(((runs[1:, 1] == runs[:-1, 1]) & (runs[1:, 2] < runs[:-1, 3])).any())

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        first, last = np.searchsorted(self._rows, [window.row, window.row + window.height])
        runs = self._runs[first:last]
        runs = runs[(runs[:, 3] > window.col) & (runs[:, 2] < window.col + window.width)]
        runs -= (0, window.row, window.col, window.col)
        np.clip(runs[:, 2:], 0, window.width, out=runs[:, 2:])
        keys, runs[:, 0] = np.unique(runs[:, 0], return_inverse=True)
        return keys, runs

    def name(self, key: int) -> str:
        return self._names[key]

    def share_of(self, key: int, pixels: float) -> float | None:
        return float(self._shares[key] * pixels / self._pixels[key])


class ClassZones:
    overlap = False
    shapes: np.ndarray | None = None

    def __init__(
        self, label: str, read: Callable[[Window], np.ndarray], names: Mapping[int, str]
    ) -> None:
        """`read` gives class codes on the map's grid, NaN where there are none."""
        self.label, self._read, self._names = label, read, names

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        codes = self._read(window)
        codes = np.where(np.isnan(codes), np.inf, codes)  # which equals itself
        begins = np.ones(codes.shape, bool)
        np.not_equal(codes[:, 1:], codes[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        lengths = np.diff(starts, append=codes.size)
        found = codes.ravel()[starts]
        known = np.isfinite(found)
        keys = np.unique(found[known])
        if len(keys) > MAX_CLASSES or (keys % 1).any():
            raise SourceError(
                f"{self.label} does not hold classes: zones need whole numbers, and at most "
                f"{MAX_CLASSES:,} of them. Reclassify it, or give polygons."
            )
        rows, cols = np.divmod(starts[known], window.width)
        zone = np.searchsorted(keys, found[known])
        return keys.astype(int), np.column_stack([zone, rows, cols, cols + lengths[known]])

    def name(self, key: int) -> str:
        return self._names.get(key, str(key))

    def share_of(self, key: int, pixels: float) -> float | None:
        return None


def _scan(shapes: np.ndarray, grid: Window) -> Indices:
    """Every shape's runs, by row and then column: what lies between its edges' crossings of a row.

    An edge is always followed downwards, so two zones that share it get the very same crossings,
    and no pixel is lost or counted twice between them.
    """
    polygons, zone_of_polygon = shapely.get_parts(shapes, return_index=True)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    # An edge crosses the middle of each row from its top's `row_after` to before its bottom's.
    row_after = np.clip(np.ceil(points[:, 1] - 0.5), 0, grid.height).astype(int)
    edge = np.flatnonzero((ring[:-1] == ring[1:]) & (row_after[:-1] != row_after[1:]))
    rises = row_after[edge] > row_after[edge + 1]
    top, bottom = edge + rises, edge + 1 - rises
    counts = row_after[bottom] - row_after[top]
    rows = np.arange(counts.sum()) + np.repeat(row_after[top] - counts.cumsum() + counts, counts)
    across, down = (points[bottom] - points[top]).T
    x, y = (np.repeat(points[top, axis], counts) for axis in (0, 1))
    x += (rows + 0.5 - y) * np.repeat(across / down, counts)
    cols = np.clip(np.ceil(x - 0.5), 0, grid.width).astype(int)

    zones = np.repeat(zone_of_polygon[polygon_of_ring[ring[edge]]], counts)
    # Sorted by zone, row and column, crossings pair up: each run's start and its end.
    crossings = np.sort((zones * grid.height + rows) * (grid.width + 1) + cols)
    line, starts = np.divmod(crossings[::2], grid.width + 1)
    ends = starts + crossings[1::2] - crossings[::2]
    runs = np.column_stack([*np.divmod(line, grid.height), starts, ends])[ends > starts]
    return runs[np.argsort(runs[:, 1] * (grid.width + 1) + runs[:, 2])]
