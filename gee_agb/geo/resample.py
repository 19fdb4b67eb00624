"""Read a raster onto a grid. A pixel's value never depends on the window."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gee_agb.geo.bands import BandFile, Resampling
from gee_agb.geo.grid import (
    EDGE_TOLERANCE,
    Coordinates,
    Grid,
    Window,
    bounds_in_degrees,
    is_in_degrees,
    join_halves,
    near_longitude,
    same_crs,
    transformer,
)
from gee_agb.geo.mosaic import Mosaic, mosaics
from gee_agb.geo.rasters import Floats, OpenFiles

# Between projections, points this far apart are transformed and the rest interpolated, which is
# right to a few centimetres.
LATTICE_M = 1000

MAX_SOURCE_PIXELS = 1 << 24  # read at once


class GridReader:
    """Reads bands of any files onto one grid. Threads may share it."""

    def __init__(self, grid: Grid) -> None:
        self.files = OpenFiles()
        self._grid = grid
        # By the band's id, since a band of a thousand tiles is slow to hash. The band is kept too,
        # so that no other object gets its id.
        self._sources: dict[int, tuple[BandFile, list[tuple[Mosaic, Window]]]] = {}
        self._resamplers: dict[Grid, Resampler] = {}

    def read(
        self,
        band: BandFile,
        window: Window,
        resampling: Resampling,
        before: Callable[[Floats], Floats] = lambda values: values,
    ) -> Floats:
        """`before` is applied to the band's own pixels, ahead of any resampling."""
        values = None
        for mosaic, reach in self._mosaics(band):
            if reach.overlap(window) and (values is None or np.isnan(values).any()):
                part = self._read(mosaic, window, resampling, before)
                values = part if values is None else np.where(np.isnan(values), part, values)
        return _nothing(window) if values is None else values

    def _read(
        self, mosaic: Mosaic, window: Window, resampling: Resampling, before: Callable[..., Floats]
    ) -> Floats:
        if mosaic.grid not in self._resamplers:
            self._resamplers[mosaic.grid] = Resampler(mosaic.grid, self._grid)
        return self._resamplers[mosaic.grid].read(
            window, resampling, lambda own: before(mosaic.read(self.files, own))
        )

    def _mosaics(self, band: BandFile) -> list[tuple[Mosaic, Window]]:
        """A band's mosaics, each with the part of the grid that it may reach."""
        if id(band) not in self._sources:
            tiles = [(tile, tile.grid or self.files[tile.path].grid) for tile in band.tiles()]
            found = mosaics(tiles, self._grid)
            self._sources[id(band)] = band, [(one, self._reach(one, len(found))) for one in found]
        return self._sources[id(band)][1]

    def _reach(self, mosaic: Mosaic, count: int) -> Window:
        grid = self._grid
        if count > 1 and grid.is_north_up and np.isfinite(box := grid.bounds_of(mosaic.grid)).all():
            return grid.covering(box).padded(2)
        return grid.window.padded(1 << 20)


class Resampler:
    """Brings the pixels of one grid, the source, onto another."""

    def __init__(self, source: Grid, grid: Grid) -> None:
        self._source, self._grid = source, grid
        self._same_crs = same_crs(source.crs, grid.crs)
        west, _, east, _ = bounds_in_degrees(grid) if is_in_degrees(source.crs) else (0,) * 4
        self._longitude = (west + east) / 2
        self._step = 1 if self._same_crs else max(int(LATTICE_M / max(grid.ground_size_m())), 1)
        self._is_same = source == grid
        self._half = self._half_box()
        self._corner = self._shared_corner()

    def read(
        self, window: Window, resampling: Resampling, read_source: Callable[[Window], Floats]
    ) -> Floats:
        """`read_source` gives a window of the raster's own pixels."""
        if self._is_same and self._grid.window.overlap(window) == window:
            return read_source(window)
        if self._corner:
            return self._cut(window, self._corner, read_source)
        rows, cols = self._centres(window)
        half = self._half
        if resampling == "bilinear":
            half = max(half[0], 0.5), max(half[1], 0.5)
        top, left = math.floor(rows.min() - half[0]), math.floor(cols.min() - half[1])
        bottom, right = math.ceil(rows.max() + half[0]), math.ceil(cols.max() + half[1])
        source = self._source.window.overlap(Window(top, left, bottom - top + 1, right - left + 1))
        if source is None:
            return _nothing(window)
        if source.size > MAX_SOURCE_PIXELS and window.size > 1:
            halves = (self.read(part, resampling, read_source) for part in window.halves())
            return join_halves(window, *halves)
        values = read_source(source)
        if resampling == "nearest":
            return _nearest(values, rows - source.row, cols - source.col)
        from gee_agb.kernels.align import box_means

        means: Floats = box_means(values, source.row, source.col, rows.ravel(), cols.ravel(), *half)
        return means.reshape(window.shape)

    def _cut(
        self, window: Window, corner: tuple[int, int], read_source: Callable[[Window], Floats]
    ) -> Floats:
        south_up = self._source.pixel_height < 0
        row = corner[0] - window.row - window.height if south_up else corner[0] + window.row
        wanted = Window(row, corner[1] + window.col, window.height, window.width)
        source = self._source.window.overlap(wanted)
        if source is None:
            return _nothing(window)
        values = read_source(source)
        if source != wanted:
            padded = np.full(window.shape, np.nan, dtype=values.dtype)
            padded[source.within(wanted)] = values
            values = padded
        return values[::-1] if south_up else values

    def _shared_corner(self) -> tuple[int, int] | None:
        """The raster's row and column at the grid's corner, if their pixels coincide."""
        if not self._same_crs or any(self._source.rotation) or not self._grid.is_north_up:
            return None
        height, width = self._grid.window.shape
        rows, cols = self._exactly(np.array([0, height]), np.array([0, width]))
        row, col = round(rows[0]), round(cols[0])
        last_row = row - height if self._source.pixel_height < 0 else row + height
        error = np.abs([*(rows - [row, last_row]), *(cols - [col, col + width])]).max()
        return (row, col) if error < EDGE_TOLERANCE else None

    def _exactly(self, rows: NDArray[np.number], cols: NDArray[np.number]) -> Coordinates:
        """The raster's fractional rows and columns at positions on the grid."""
        x, y = self._grid.xy(*np.broadcast_arrays(rows, cols))
        if not self._same_crs:
            x, y = transformer(self._grid.crs, self._source.crs).transform(x, y)
            if is_in_degrees(self._source.crs):
                x = near_longitude(x, self._longitude)
        # A point that the raster's projection cannot hold is far outside the raster.
        source_rows, source_cols = np.nan_to_num(
            self._source.rowcol(x, y), nan=-1e9, posinf=-1e9, neginf=-1e9
        )
        return source_rows, source_cols

    def _centres(self, window: Window) -> Coordinates:
        rows = window.row + np.arange(window.height)
        cols = window.col + np.arange(window.width)
        if self._step == 1:
            return self._exactly(rows[:, None] + 0.5, cols + 0.5)
        grid, step = self._grid, self._step
        # The lattice is tied to the map, not to the grid's corner, so cropping does not move it.
        nodes_down, i, down = _lattice(rows, round(grid.north / grid.pixel_height) % step, step)
        nodes_across, j, across = _lattice(cols, -round(grid.west / grid.pixel_width) % step, step)

        def spread(at_nodes: NDArray[np.float64]) -> NDArray[np.float64]:
            along = at_nodes[:, j] + (at_nodes[:, j + 1] - at_nodes[:, j]) * across
            return along[i] + np.diff(along, axis=0)[i] * down[:, None]

        node_rows, node_cols = self._exactly(nodes_down[:, None] + 0.5, nodes_across + 0.5)
        return spread(node_rows), spread(node_cols)

    def _half_box(self) -> tuple[float, float]:
        """Half the height and width of a grid pixel, in the raster's pixels."""
        height, width = self._grid.window.shape
        rows, cols = self._exactly(
            height // 2 + np.array([0, 1, 0]), width // 2 + np.array([0, 0, 1])
        )
        half = [round(math.hypot(*(axis[1:] - axis[0])) / 2, 9) for axis in (rows, cols)]
        return max(half[0], 1e-4), max(half[1], 1e-4)


def _lattice(
    positions: NDArray[np.int64], origin: int, step: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """The nodes around some positions; each one's node before it, and how far past that it is."""
    cell, past = np.divmod(positions - origin, step)
    return origin + np.arange(cell[0], cell[-1] + 2) * step, cell - cell[0], past / step


def _nearest(values: Floats, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> Floats:
    framed = np.pad(values, 1, constant_values=np.nan)
    row = np.clip(rows + (1 + EDGE_TOLERANCE), 0, framed.shape[0] - 1).astype(np.intp)
    col = np.clip(cols + (1 + EDGE_TOLERANCE), 0, framed.shape[1] - 1).astype(np.intp)
    return framed[row, col]


def _nothing(window: Window) -> Floats:
    return np.full(window.shape, np.nan, dtype=np.float32)
