"""Read a raster onto a grid. A pixel's value never depends on the window."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_agb.geo.bands import BandFile, Resampling
from gee_agb.geo.blocks import KeptBlocks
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
from gee_agb.geo.mosaic import Mosaic, mosaics, open_to_next
from gee_agb.geo.rasters import Floats, IsNeeded, OpenFiles, open_soon

# Between projections, points this far apart are transformed and the rest interpolated, which is
# right to a few centimetres.
LATTICE_M = 1000

MAX_SOURCE_PIXELS = 1 << 24  # read at once

# The pixels of a window whose values will be used, or None for all of them.
Wanted = NDArray[np.bool_] | None


class GridReader:
    """Reads bands of any files onto one grid. Threads may share it."""

    def __init__(self, grid: Grid, inflates: bool = False) -> None:
        self.files = OpenFiles(KeptBlocks(), inflates)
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
        wanted: Wanted = None,
        out: Floats | None = None,
    ) -> Floats:
        """`before` is applied to the band's own pixels, ahead of any resampling. Pixels that are
        not `wanted` may get any value. `out` is memory that the result may be put in."""
        values = None
        for mosaic, reach in self._mosaics(band):
            if not reach.overlap(window):
                continue
            if values is None:
                values = self._read(mosaic, window, resampling, before, wanted, out)
            elif (gaps := open_to_next(values, band.offset)).any():
                part = self._read(mosaic, window, resampling, before, wanted)
                values = np.where(gaps & ~np.isnan(part), part, values)
        return _nothing(window) if values is None else values

    def open_soon(self, bands: Iterable[BandFile]) -> None:
        """Start to download the headers that say where these bands lie."""
        open_soon(tile for band in bands for tile in band.tiles() if tile.grid is None)

    def fetch(
        self, band: BandFile, places: Sequence[tuple[Window, Wanted]], resampling: Resampling
    ) -> None:
        """Start to download the blocks that `read` will need for these places."""
        tiles: dict[str, BandFile] = {}
        parts: dict[str, list[tuple[Window, IsNeeded | None]]] = defaultdict(list)
        for mosaic, reach in self._mosaics(band) if band.is_remote else ():
            resampler = self._resampler(mosaic.grid)
            for window, wanted in places:
                if reach.overlap(window) and (source := resampler.under(window, resampling)):
                    is_needed = self._is_needed(mosaic, window, resampling, wanted)
                    for tile, _, own in mosaic.parts(source):
                        tiles[tile.path] = tile
                        parts[tile.path].append((own, is_needed))
        open_soon(tiles.values())
        for path, tile in tiles.items():
            self.files[tile].fetch(tile.index, parts[path])

    def as_read(self, band: BandFile) -> BandFile:
        """The band or, where its first overview gives the same means on this grid, that."""
        if not band.may_use_overview:
            return band
        file = self.files[band]
        own, grid = file.grid, self._grid
        sizes = {"pixel_width": 2 * own.pixel_width, "pixel_height": 2 * own.pixel_height}
        half = own.model_copy(update=sizes | {"width": own.width // 2, "height": own.height // 2})
        if own.is_north_up and _nesting(half, grid) and file.has_means:
            return band.model_copy(update={"overview": 1, "grid": half})
        return band

    def block_edges(self, band: BandFile, axis: int) -> tuple[int, int] | None:
        """A row or column of the grid at which a block of the band begins, and the distance to
        the next. None unless the edges of all its blocks fall between the grid's pixels."""
        file = self.files[self.as_read(band)]
        if not (nesting := _nesting(file.grid, self._grid)):
            return None
        first, size = -(nesting.row, nesting.col)[axis], file.block_shape[axis]
        is_between = first % nesting.times == size % nesting.times == 0
        return (first // nesting.times, size // nesting.times) if is_between else None

    def _read(
        self,
        mosaic: Mosaic,
        window: Window,
        resampling: Resampling,
        before: Callable[..., Floats],
        wanted: Wanted,
        out: Floats | None = None,
    ) -> Floats:
        is_needed = self._is_needed(mosaic, window, resampling, wanted)
        resampler = self._resampler(mosaic.grid)

        def read_source(own: Window) -> Floats:
            is_result = resampler.only_cuts and own.shape == window.shape
            return before(mosaic.read(self.files, own, is_needed, out if is_result else None))

        return resampler.read(window, resampling, read_source, out)

    def _is_needed(
        self, mosaic: Mosaic, window: Window, resampling: Resampling, wanted: Wanted
    ) -> IsNeeded | None:
        if wanted is None or resampling == "bilinear" or len(mosaic.windows) > 1:
            return None
        return partial(self._resampler(mosaic.grid).reaches, window, wanted)

    def _resampler(self, source: Grid) -> "Resampler":
        if source not in self._resamplers:
            self._resamplers[source] = Resampler(source, self._grid)
        return self._resamplers[source]

    def _mosaics(self, band: BandFile) -> list[tuple[Mosaic, Window]]:
        """A band's mosaics, each with the part of the grid that it may reach."""
        if id(band) not in self._sources:
            read = self.as_read(band).tiles()
            tiles = [(tile, tile.grid or self.files[tile].grid) for tile in read]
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
        self.only_cuts = self._is_same or bool(self._corner and source.is_north_up)
        self._finer, self._coarser = _nesting(source, grid), _nesting(grid, source)
        # Every band and date of a scene's tile asks the same.
        self.under, self._over = (lru_cache(4096)(one) for one in (self._under, self._over_block))
        self._last = threading.local()

    def read(
        self,
        window: Window,
        resampling: Resampling,
        read_source: Callable[[Window], Floats],
        out: Floats | None = None,
    ) -> Floats:
        """`read_source` gives a window of the raster's own pixels."""
        if self._is_same and self._grid.window.overlap(window) == window:
            return read_source(window)
        if self._corner:
            return self._cut(window, self._corner, read_source)
        if self._coarser and resampling != "bilinear":
            return self._enlarged(window, read_source, out)
        if getattr(self._last, "asked", None) != (window, resampling):
            rows, cols = self._centres(window)
            self._last.places = rows, cols, self._around(window, rows, cols, resampling)
            self._last.asked = window, resampling
        (rows, cols, source), half = self._last.places, self._half_for(resampling)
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

    def reaches(self, window: Window, wanted: NDArray[np.bool_], block: Window) -> bool:
        """Whether a block of the raster may count in any wanted pixel of a window."""
        part = (self._over(block) or window).overlap(window)
        return part is not None and bool(wanted[part.within(window)].any())

    def _over_block(self, block: Window) -> Window | None:
        """The grid's pixels that a block of the raster may count in, if that can be told."""
        if self._coarser:
            return _finer_window(block, self._coarser)
        if self._finer:
            return _coarser_window(block, self._finer)
        box = self._grid.bounds_of(self._source.part(block))
        is_known = self._grid.is_north_up and np.isfinite(box).all()
        return self._grid.covering(box).padded(2) if is_known else None

    def _under(self, window: Window, resampling: Resampling) -> Window | None:
        """The raster's pixels that `read` asks for."""
        if self._corner:
            return self._source.window.overlap(self._shifted(window, self._corner))
        if self._coarser and resampling != "bilinear":
            return self._source.window.overlap(_coarser_window(window, self._coarser))
        row, col, height, width = window
        edges = [Window(row + n, col, 1, width) for n in {0, height - 1}]
        edges += [Window(row, col + n, height, 1) for n in {0, width - 1} if height > 2]
        rows, cols = np.hstack([np.reshape(self._centres(edge), (2, -1)) for edge in edges])
        return self._around(window, rows, cols, resampling)

    def _around(
        self, window: Window, rows: Floats, cols: Floats, resampling: Resampling
    ) -> Window | None:
        """The raster's pixels around those of a window, whose centres are given."""
        if self._finer and resampling != "bilinear":  # and no margin, which may be another block
            return self._source.window.overlap(_finer_window(window, self._finer))
        half = self._half_for(resampling)
        top, left = math.floor(rows.min() - half[0]), math.floor(cols.min() - half[1])
        bottom, right = math.ceil(rows.max() + half[0]), math.ceil(cols.max() + half[1])
        return self._source.window.overlap(Window(top, left, bottom - top + 1, right - left + 1))

    def _half_for(self, resampling: Resampling) -> tuple[float, float]:
        least = 0.5 if resampling == "bilinear" else 0.0
        return max(self._half[0], least), max(self._half[1], least)

    def _enlarged(
        self, window: Window, read_source: Callable[[Window], Floats], out: Floats | None
    ) -> Floats:
        """Where each of the raster's pixels is a square of the grid's, it is only repeated."""
        assert self._coarser is not None
        source, times = _coarser_window(window, self._coarser), self._coarser.times
        values = self._padded(source, read_source)
        top, left = (one.start for one in window.within(_finer_window(source, self._coarser)))
        if out is None or out.dtype != values.dtype:
            out = np.empty(window.shape, values.dtype)
        wide = np.empty((source.height, source.width, times), values.dtype)
        for copy in range(times):  # much faster than `repeat`
            wide[:, :, copy] = values
        rows = wide.reshape(source.height, -1)[:, left : left + window.width]
        for copy in range(times):
            out[copy::times] = rows[(top + copy) // times :][: len(out[copy::times])]
        return out

    def _cut(
        self, window: Window, corner: tuple[int, int], read_source: Callable[[Window], Floats]
    ) -> Floats:
        values = self._padded(self._shifted(window, corner), read_source)
        return values[::-1] if self._source.pixel_height < 0 else values

    def _shifted(self, window: Window, corner: tuple[int, int]) -> Window:
        south_up = self._source.pixel_height < 0
        row = corner[0] - window.row - window.height if south_up else corner[0] + window.row
        return Window(row, corner[1] + window.col, window.height, window.width)

    def _padded(self, wanted: Window, read_source: Callable[[Window], Floats]) -> Floats:
        source = self._source.window.overlap(wanted)
        if source is None:
            return _nothing(wanted)
        values = read_source(source)
        if source == wanted:
            return values
        padded = np.full(wanted.shape, np.nan, dtype=values.dtype)
        padded[source.within(wanted)] = values
        return padded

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


class Nesting(NamedTuple):
    """How a fine grid divides each pixel of a coarse one into whole pixels."""

    times: int  # along each side
    row: int  # of the fine grid, at the coarse one's corner
    col: int


def _nesting(fine: Grid, coarse: Grid) -> Nesting | None:
    if not (fine.is_north_up and coarse.is_north_up and same_crs(fine.crs, coarse.crs)):
        return None
    times, (height, width) = round(coarse.pixel_width / fine.pixel_width), coarse.window.shape
    rows, cols = fine.rowcol(*coarse.xy([0, height], [0, width]))
    row, col = round(rows[0]), round(cols[0])
    error = np.abs([*(rows - [row, row + times * height]), *(cols - [col, col + times * width])])
    # To repeat a very coarse pixel would take far more memory than the window that needs it.
    return Nesting(times, row, col) if 0 < times <= 16 and error.max() < 1e-7 else None


def _finer_window(coarse: Window, nesting: Nesting) -> Window:
    times, row, col = nesting
    return Window(
        row + times * coarse.row, col + times * coarse.col, *(times * n for n in coarse.shape)
    )


def _coarser_window(fine: Window, nesting: Nesting) -> Window:
    """The least that holds the fine one."""
    times, row, col = nesting.times, fine.row - nesting.row, fine.col - nesting.col
    bottom, right = -(-(row + fine.height) // times), -(-(col + fine.width) // times)
    return Window(row // times, col // times, bottom - row // times, right - col // times)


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
