"""Which pixels of a Stack's grid lie in its region: those whose centres do."""

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_agb.earth import WGS84_ELLIPSOID
from gee_agb.features.grid import Grid, Window
from gee_agb.features.stack import Stack


def region_on_map(stack: Stack) -> shapely.Geometry:
    """The region's outline in the grid's CRS or, where there is none, the grid's own."""
    if stack.region:
        return shapely.from_wkt(stack.region.outline)
    return shapely.box(*stack.grid.bounds())


class Outline:
    def __init__(self, stack: Stack) -> None:
        self.grid = grid = stack.grid
        whole = shapely.box(0, 0, grid.width, grid.height)
        self.in_pixels = whole
        if stack.region:
            origin, step = (grid.west, grid.north), (grid.pixel_width, -grid.pixel_height)
            outline = region_on_map(stack)
            self.in_pixels = shapely.transform(outline, lambda xy: (xy - origin) / step) & whole

    def touches(self, window: Window) -> bool:
        return bool(self.in_pixels.intersects(_box(window, inset=0.5)))

    def part(self, window: Window) -> shapely.Geometry:
        """The region within a window, in columns and rows."""
        return self.in_pixels & _box(window)

    def inside(self, window: Window) -> NDArray[np.bool_]:
        from rasterio import Affine
        from rasterio.features import geometry_mask

        if self.in_pixels.contains(_box(window, inset=0.25)):
            return np.ones(window.shape, dtype=bool)
        if not self.touches(window):
            return np.zeros(window.shape, dtype=bool)
        # Cutting the outline to the window could move a crossing by a rounding error.
        corner = Affine.translation(window.col, window.row)
        polygons = [part for part in shapely.get_parts(self.in_pixels) if part.area > 0]
        return geometry_mask(polygons, window.shape, corner, invert=True)

    def area_ha(self) -> float:
        dense = shapely.segmentize(self.in_pixels, max(self.grid.window.shape) / 100)
        lonlat = shapely.transform(dense, lambda x, y: self.grid.lonlat(y, x), interleaved=False)
        return WGS84_ELLIPSOID.geometry_area_perimeter(shapely.orient_polygons(lonlat))[0] / 1e4

    def sample(
        self, count: int, seed: int = 0, within: Window | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Rows and columns of a simple random sample of the region's pixels; all, if it has few."""
        shape = self.part(within) if within else self.in_pixels
        if shape.area == 0:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        left, top, right, bottom = shape.bounds
        left, top = int(left), int(top)
        height, width = int(np.ceil(bottom)) - top, int(np.ceil(right)) - left
        draws = min(height * width, int(1.2 * count * height * width / shape.area) + 100, 5_000_000)
        drawn = np.random.default_rng(seed).choice(height * width, draws, replace=False)
        rows, cols = top + drawn // width, left + drawn % width
        # A copy, because the test prepares the geometry, which is then unsafe among threads.
        inside = shapely.contains_xy(shapely.from_wkb(shape.wkb), cols + 0.5, rows + 0.5)
        return rows[inside][:count], cols[inside][:count]


def _box(window: Window, inset: float = 0.0) -> shapely.Geometry:
    row, col, height, width = window
    corners = [(col + inset, row + inset), (col + width - inset, row + height - inset)]
    return shapely.multipoints(corners).envelope.convex_hull


def pixel_areas_ha(grid: Grid, window: Window) -> NDArray[np.float64]:
    """Each pixel's true area on the ellipsoid, whatever the CRS."""
    # Area changes so slowly across a map that a few pixels' worth can be interpolated.
    nodes = [np.linspace(0, length - 1, min(length, 17)) for length in window.shape]
    rows, cols = np.meshgrid(window.row + nodes[0], window.col + nodes[1], indexing="ij")
    middles = [grid.lonlat(rows + r, cols + c) for r, c in ((0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5))]
    bearing, _, across = WGS84_ELLIPSOID.inv(*middles[0], *middles[1])
    other_bearing, _, down = WGS84_ELLIPSOID.inv(*middles[2], *middles[3])
    areas = across * down * np.abs(np.sin(np.radians(other_bearing - bearing))) / 1e4
    to_rows, to_cols = (
        np.array([np.interp(np.arange(length), at, one) for one in np.eye(len(at))])
        for length, at in zip(window.shape, nodes, strict=True)
    )
    return np.asarray(to_rows.T @ areas @ to_cols)
