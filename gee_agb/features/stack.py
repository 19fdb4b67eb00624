"""The Stack: plain, frozen data that says what the pixels are.

Its recipe fixes the values. Its extent (grid, region, scenes and rasters) says where they are
and what they are read from. Tables, models and maps all carry their Stack.
"""

import hashlib
from datetime import date
from typing import Any, Literal

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_agb.features.settings import IndicesOf, Topographic
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import WGS84_ELLIPSOID, Bounds, Frozen, Grid, Window

Period = tuple[date, date]  # both days included

OPTICAL = "optical"
RADAR = "sentinel1"


class AssetBand(Frozen):
    """One band of an Earth Engine image, or of a collection's mosaic over a period."""

    asset: str
    band: str  # "" for the first
    scale: float = 1.0
    collection: bool = False
    period: Period | None = None


class Scene(Frozen):
    id: str
    product: str  # a key of `sensors.PRODUCTS`
    day: date
    bounds: Bounds  # in the grid's CRS
    values: dict[str, float] = {}  # sun angles and correction coefficients
    files: dict[str, BandFile] = {}  # for local scenes


class Series(Frozen):
    """The scenes that one composite is made of."""

    sensor: str
    periods: tuple[Period, ...]
    scenes: tuple[Scene, ...] | None = None  # None while Earth Engine has not been asked

    def touching(self, bounds: Bounds) -> list[Scene]:
        west, south, east, north = bounds
        return [
            scene
            for scene in self.scenes or ()
            if scene.bounds[0] < east
            and scene.bounds[2] > west
            and scene.bounds[1] < north
            and scene.bounds[3] > south
        ]


class Region(Frozen):
    name: str
    outline: str  # well-known text, in the grid's CRS


class ClassModel(Frozen):
    """A maximum-likelihood classifier: one normal distribution of `features` for each class."""

    features: tuple[str, ...]
    labels: tuple[str, ...]  # class code 1 is the first
    means: tuple[tuple[float, ...], ...]
    covariances: tuple[tuple[tuple[float, ...], ...], ...]


class Recipe(Frozen):
    """Everything but the data that decides a feature's value. Mapping never changes it."""

    sensor: str | None = None
    cloud_mask: str = "none"
    cloud_score: float = 0.6
    indices: IndicesOf = "composite"
    topographic: Topographic = "none"
    lee_window: int = 3
    lee_looks: float = 4.0
    raster_reflectance: tuple[float, float] = (1.0, 0.0)  # scale and offset, for indices
    formulas: dict[str, str] = {}
    levels: int = 64
    limits: dict[str, tuple[float, float]] = {}  # the range of each texture's grey levels
    forest_type: ClassModel | None = None


class Footprint(Frozen):
    """The ground that a plot's values were averaged over. Neither size means one pixel."""

    radius_m: float | None = None
    side_m: float | None = None
    polygons: bool = False  # some plots had outlines of their own, which a model does not keep


class Stack(Frozen):
    """The features of a study, the grid that they lie on, and the data that they come from."""

    format: Literal[1] = 1
    engine: Literal["earthengine", "local"]
    recipe: Recipe = Recipe()
    features: tuple[str, ...]
    classes: tuple[str, ...] = ()  # features and rasters that hold class codes, not quantities
    footprint: Footprint = Footprint()
    grid: Grid
    region: Region | None = None
    year: int | None = None  # of the annual layers and the forest mask
    series: dict[str, Series] = {}  # OPTICAL, RADAR, and a season by its name
    rasters: dict[str, BandFile | AssetBand] = {}
    provisional: bool = False  # made for a dry run, with placeholders

    def changed(self, **fields: Any) -> "Stack":
        return self.model_copy(update=fields)

    def with_recipe(self, **fields: Any) -> "Stack":
        return self.changed(recipe=self.recipe.model_copy(update=fields))

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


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
