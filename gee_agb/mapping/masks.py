"""Apply a forest mask: as a layer of the graph, or from the user's file to each tile."""

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_agb.engines.local.engine import LocalEngine
from gee_agb.errors import SourceError
from gee_agb.features.layers import Constant, Filled, Layer, Raster
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import Grid, Indices, Window


def with_mask(stack: Stack, mask: ForestMask) -> tuple[Stack, Layer]:
    """The Stack with the mask's raster added, and a layer that is 1 in forest and 0 elsewhere."""
    key = f"mask: {mask.name}"
    forest = Filled(Raster(key, "nearest").is_in(mask.values), Constant(0))
    return stack.changed(rasters=stack.rasters | {key: mask.source}), forest


class OwnMask:
    """A mask from the user's file, which is always applied on this machine."""

    def __init__(self, mask: ForestMask, stack: Stack) -> None:
        assert isinstance(mask.source, BandFile)
        self._grid = stack.grid
        self._engine = None
        if mask.polygons:
            self._shapes = shapely.STRtree(_polygons(mask.source.path, stack.grid))
        else:
            stack, forest = with_mask(stack, mask)
            self._engine = LocalEngine(stack, [forest])

    def read(self, window: Window) -> NDArray[np.bool_]:
        if self._engine:
            return self._engine.read(window)[0] > 0
        from rasterio.features import geometry_mask

        near = self._shapes.geometries[self._shapes.query(shapely.box(*self._grid.bounds(window)))]
        if len(near) == 0:
            return np.zeros(window.shape, dtype=bool)
        place = self._grid.part(window).affine
        return geometry_mask(near, window.shape, place, invert=True)

    def read_pixels(self, rows: Indices, cols: Indices) -> NDArray[np.bool_]:
        forest = np.zeros(len(rows), dtype=bool)
        if self._engine:
            for batch in self._engine.batches(rows, cols):
                forest[batch] = self._engine.read_pixels(rows[batch], cols[batch])[0] > 0
        else:
            centres = shapely.points(*self._grid.xy(rows + 0.5, cols + 0.5))
            forest[self._shapes.query(centres, "intersects")[0]] = True
        return forest


def _polygons(path: str, grid: Grid) -> NDArray[np.object_]:
    from gee_agb.geo.vectors import read_vector

    features = read_vector(path)
    refuse_other_datum(f"The mask {path}", features.crs.to_wkt(), grid.crs, *grid.middle())
    shapes = features.to_crs(grid.crs).geometry.dropna().to_numpy()
    shapes = shapes[shapely.area(shapes) > 0]
    if not shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds())).any():
        raise SourceError(f"The mask {path} has no polygon inside the map.")
    return shapes
