"""Apply a forest mask: as a layer of the graph, or from the user's file to each tile."""

from functools import reduce

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import geometry_mask

from gee_agb.engines.local.views import by_cell
from gee_agb.errors import SourceError
from gee_agb.features.layers import Constant, Filled, Layer, Raster
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Grid, Indices, Window
from gee_agb.geo.rasters import gdal_cache
from gee_agb.geo.resample import GridReader
from gee_agb.geo.vectors import onto_grid, read_vectors, repaired
from gee_agb.sources.masks import class_labels


def with_mask(stack: Stack, mask: ForestMask) -> tuple[Stack, Layer]:
    """The Stack with the mask's raster added, and a layer that is 1 in forest and 0 elsewhere."""
    classes = mask_classes(mask)
    forest = Filled(classes.is_in(mask.values), Constant(0))
    return stack.changed(rasters=stack.rasters | {classes.name: mask.source}), forest


def mask_classes(mask: ForestMask) -> Raster:
    """The mask's own values, in the Stack that `with_mask` gives."""
    return Raster(f"mask: {mask.name}", "nearest")


class OwnMask:
    """A mask from the user's files, which is always applied on this machine."""

    def __init__(self, mask: ForestMask, grid: Grid) -> None:
        assert isinstance(mask.source, BandFile)
        self.source, self._values, self._grid = mask.source, mask.values, grid
        self._shapes = shapely.STRtree(_forest_polygons(mask, grid)) if mask.polygons else None
        self._reader = GridReader(grid)

    def read(self, window: Window) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which pixels are forest, and at which the mask has no data."""
        none = np.zeros(window.shape, dtype=bool)
        if self._shapes is None:
            classes = self._reader.read(self.source, window, "nearest")
            is_forest = reduce(np.logical_or, (classes == value for value in self._values))
            return is_forest, np.isnan(classes) if self.source.is_checked else none
        near = self._shapes.geometries[self._shapes.query(shapely.box(*self._grid.bounds(window)))]
        if len(near) == 0:
            return none, none
        return geometry_mask(near, window.shape, self._grid.part(window).affine, invert=True), none

    def read_pixels(self, rows: Indices, cols: Indices) -> NDArray[np.bool_]:
        """Which of these pixels are forest."""
        forest = np.zeros(len(rows), dtype=bool)
        if self._shapes is not None:
            centres = shapely.points(*self._grid.xy(rows + 0.5, cols + 0.5))
            forest[self._shapes.query(centres, "intersects")[0]] = True
            return forest
        with gdal_cache(1):
            for near in by_cell(rows, cols) if len(rows) else ():
                window = Window.around(rows[near], cols[near])
                inside = rows[near] - window.row, cols[near] - window.col
                forest[near] = self.read(window)[0][inside]
        return forest


def _forest_polygons(mask: ForestMask, grid: Grid) -> NDArray[np.object_]:
    assert isinstance(mask.source, BandFile)
    table = read_vectors([tile.path for tile in mask.source.tiles()])
    if mask.column:
        table = table[class_labels(table[mask.column]).isin(mask.labels)]
    label = f"The mask {mask.source.path}"
    shapes = repaired(onto_grid(table.geometry.to_numpy(), table.crs.to_string(), grid, label))
    shapes = shapes[shapely.area(shapes) > 0]
    if not shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds())).any():
        raise SourceError(f"{label} has no polygon of forest inside the map.")
    return shapes
