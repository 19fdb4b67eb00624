"""Several files as the tiles of one raster."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Grid, Window, bounds_in_degrees, is_in_degrees, spanning
from gee_agb.geo.rasters import Floats, IsNeeded, OpenFiles, grid_at

# Files that share more of their area than this lie on each other, and not side by side.
MOST_OVERLAP = 0.5


class Mosaic:
    """Tiles whose pixels line up, read as one raster. A window opens only those it touches."""

    def __init__(self, tiles: Sequence[tuple[BandFile, Window]], lattice: Grid) -> None:
        """Each tile comes with the window of `lattice` that it fills."""
        self._bands = [band for band, _ in tiles]
        places = np.array([window for _, window in tiles])
        first, last = places[:, :2].min(axis=0), (places[:, :2] + places[:, 2:]).max(axis=0)
        self.grid = lattice.part(Window(*first.tolist(), *(last - first).tolist()))
        self.windows = [
            Window(*(place[:2] - first).tolist(), *place[2:].tolist()) for place in places
        ]
        self._starts, self._ends = places[:, :2] - first, places[:, :2] - first + places[:, 2:]

    def read(
        self,
        files: OpenFiles,
        window: Window,
        is_needed: IsNeeded | None = None,
        out: Floats | None = None,
    ) -> Floats:
        if len(self._bands) == 1:
            return files.read(self._bands[0], window, is_needed, out)
        values, zero = np.full(window.shape, np.nan), self._bands[0].offset
        for band, part, own in self.parts(window):
            so_far = values[part.within(window)]
            if (gaps := open_to_next(so_far, zero)).any():
                found = files.read(band, own)
                np.copyto(so_far, found, where=gaps & ~np.isnan(found))
        return values

    def parts(self, window: Window) -> Iterator[tuple[BandFile, Window, Window]]:
        """Each tile under a window, with what they share in the mosaic's pixels and in its own."""
        ends = window.row + window.height, window.col + window.width
        touched = ((self._starts < ends) & (self._ends > window[:2])).all(axis=1)
        for number in np.flatnonzero(touched):
            band, place = self._bands[number], self.windows[number]
            part = place.overlap(window)
            assert part is not None
            yield band, part, part._replace(row=part.row - place.row, col=part.col - place.col)


def open_to_next(values: Floats, zero: float) -> NDArray[np.bool_]:
    """Where a later tile may give the value. A tile that was clipped or reprojected has a collar of
    0 over its neighbours' pixels. `zero` is what a stored 0 is read as."""
    return np.isnan(values) | (values == zero)


def mosaics(tiles: Sequence[tuple[BandFile, Grid]], near: Grid | None = None) -> list[Mosaic]:
    """The tiles, in as few mosaics as their grids allow.

    Longitudes repeat every 360 degrees, so a tile in degrees is put wherever it meets `near`, or
    else on the same side of the antimeridian as the first tile.
    """
    groups: list[tuple[Grid, list[tuple[BandFile, Window]]]] = []
    for band, own in tiles:
        for grid in _turns(own, near) if near else [own.beside(tiles[0][1])]:
            for lattice, members in groups:
                if window := lattice.window_of(grid):
                    members.append((band, window))
                    break
            else:
                groups.append((grid, [(band, grid.window)]))
    return [Mosaic(members, lattice) for lattice, members in groups]


def _turns(own: Grid, near: Grid) -> list[Grid]:
    if not is_in_degrees(own.crs):
        return [own]
    west, _, east, _ = bounds_in_degrees(near)
    own_west, _, own_east, _ = own.bounds()
    turns = [n for n in (0, -360, 360) if own_west + n < east + 1 and own_east + n > west - 1]
    return [own.model_copy(update={"west": own.west + turn}) for turn in turns or [0]]


def tile_grids(band: BandFile) -> list[tuple[BandFile, Grid]]:
    return [(tile, tile.grid or grid_at(tile.path)) for tile in band.tiles()]


def are_stacked(grids: Sequence[Grid]) -> NDArray[np.bool_]:
    """For each pair of rasters, whether they cover mostly the same ground."""
    boxes = np.array([grids[0].bounds_of(grid) for grid in grids])
    low, high = boxes[:, :2], boxes[:, 2:]
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(axis=2)
    areas = (high - low).prod(axis=1)
    return shared > MOST_OVERLAP * np.minimum(areas[:, None], areas)


def whole_grid(band: BandFile) -> Grid:
    """The grid of all a band's tiles. If they lie on several, the finest covers them all."""
    grids = [mosaic.grid for mosaic in mosaics(tile_grids(band))]
    if len(grids) == 1:
        return grids[0]
    finest = min(
        (grid.north_up() for grid in grids), key=lambda grid: math.prod(grid.ground_size_m())
    )
    boxes = np.array([finest.bounds_of(grid) for grid in grids])
    return spanning(finest, (*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)))
