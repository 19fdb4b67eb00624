"""The area of a study, from its name, a box or a vector file."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pydantic import Field

from gee_agb.errors import SettingError, SourceError
from gee_agb.geo.grid import WGS84, WGS84_ELLIPSOID, Bounds, Grid, Window
from gee_agb.geo.vectors import VECTOR_SUFFIXES, onto_grid, read_vector, reproject
from gee_agb.stored import Frozen, added


@dataclass(frozen=True)
class BuiltIn:
    """The area, grid and imagery of a published study."""

    box: Bounds
    crs: str
    pixel_m: float
    sensor: str
    start: str
    end: str
    months: tuple[str, ...] = ()
    province: str | None = None  # whose outline is looked up; else the box is the region


BUILT_IN = {
    "hunan": BuiltIn(
        (108.78, 24.63, 114.26, 30.13),
        "EPSG:32649",
        25,
        "s2-l1c",
        "2017",
        "2018",
        ("5-10",),
        "Hunan, China",
    ),
    "zhejiang": BuiltIn(
        (118.02, 27.01, 123.00, 31.18),
        "EPSG:32650",
        30,
        "landsat5",
        "2010-04",
        "2010-10",
        province="Zhejiang, China",
    ),
    "qilian": BuiltIn(
        (94.8, 36.7, 103.0, 39.8), "EPSG:32647", 30, "landsat8", "2018-07", "2018-08"
    ),
    "mount-tai": BuiltIn(
        (116.83, 36.18, 117.20, 36.52), "EPSG:32650", 30, "landsat8", "2013-05", "2013-09"
    ),
}

CHINESE_NAMES = dict(
    pair.split("=")
    for pair in """北京=Beijing 天津=Tianjin 河北=Hebei 山西=Shanxi 内蒙古=Nei 辽宁=Liaoning
    吉林=Jilin 黑龙江=Heilongjiang 上海=Shanghai 江苏=Jiangsu 浙江=Zhejiang 安徽=Anhui 福建=Fujian
    江西=Jiangxi 山东=Shandong 河南=Henan 湖北=Hubei 湖南=Hunan 广东=Guangdong 广西=Guangxi
    海南=Hainan 重庆=Chongqing 四川=Sichuan 贵州=Guizhou 云南=Yunnan 西藏=Xizang 陕西=Shaanxi
    甘肃=Gansu 青海=Qinghai 宁夏=Ningxia 新疆=Xinjiang 祁连山=Qilian 泰山=Mount-Tai""".split()  # noqa: SIM905
)
# Only these endings leave a province's name meaning the province: 湖南省宁乡县 and 吉林市 do not.
_PROVINCE_ENDING = r"省$|(壮族|回族|维吾尔)?自治区$|(?<=北京|天津|上海|重庆)市$"


class Region(Frozen):
    """The area of a study. A Stack stores its name, and its outline in the CRS of the grid."""

    name: str
    outline: str  # well-known text; "" for a province that has not been looked up
    credit: str = added("")  # whose outline it is, where that must be said
    crs: str | None = Field(default=None, exclude=True)  # None for the grid's
    province: str | None = Field(
        default=None, exclude=True
    )  # the name to look its true outline up by
    study: BuiltIn | None = Field(default=None, exclude=True, repr=False)

    @classmethod
    def of(cls, name: str, shape: shapely.Geometry, **about: Any) -> "Region":
        return cls(name=name, outline=shapely.to_wkt(shape, rounding_precision=-1), **about)

    def shape_in(self, crs: str) -> shapely.Geometry:
        shape = shapely.from_wkt(self.outline)
        return reproject(shape, self.crs, crs) if self.crs else shape

    def on(self, grid: Grid) -> "Region":
        """As a Stack stores it. With no outline yet, the region is the whole grid."""
        shape = shapely.from_wkt(self.outline) if self.outline else shapely.box(*grid.bounds())
        if self.outline:
            shape = onto_grid(shape, self.crs or grid.crs, grid, f"The region '{self.name}'")
        return Region.of(self.name, shape, credit=self.credit)


def find_region(region: str) -> Region:
    text = unicodedata.normalize("NFKC", region).strip()
    if re.fullmatch(r"[-+\d.,; ()\[\]eE]+", text) and re.search(r"\d", text):
        return Region.of("box", shapely.box(*_box(text)), crs=WGS84)
    path = Path(region).expanduser()
    if path.is_file() or path.suffix.lower() in VECTOR_SUFFIXES or "/" in text or "\\" in text:
        return _from_file(path)
    text = CHINESE_NAMES.get(re.sub(_PROVINCE_ENDING, "", text), text)
    key = re.sub(r"[ _]+", "-", re.sub(r" (province|sheng)$", "", text.lower()))
    if study := BUILT_IN.get(key):
        return Region.of(
            key, shapely.box(*study.box), crs=WGS84, province=study.province, study=study
        )
    return Region(name=text, outline="", crs=WGS84, province=text)


def _box(text: str) -> Bounds:
    try:
        west, south, east, north = map(float, re.findall(r"[^,; ()\[\]]+", text))
    except ValueError:
        raise SettingError(
            f"--region '{text}' is not a box. A box has four numbers: W,S,E,N."
        ) from None
    east += 360 if east < -90 and west > 90 else 0  # a box across the antimeridian
    if not (-180 <= west < min(east, 180) and east <= 270 and -90 <= south < north <= 90):
        raise SettingError(
            f"--region '{text}' is not a box in degrees. Give west, south, east, north, "
            "such as 116.83,36.18,117.20,36.52."
        )
    return west, south, east, north


def _from_file(path: Path) -> Region:
    shapes = read_vector(path)
    crs = shapes.crs.to_string()
    shapes = shapes.set_geometry(reproject(shapes.geometry.to_numpy(), crs, crs), crs=crs)
    valid = shapes.geometry.make_valid(method="structure", keep_collapsed=False)
    outline = shapely.force_2d(valid[valid.geom_type.str.contains("Polygon", na=False)].union_all())
    if outline.is_empty:
        raise SourceError(f"{path} has no polygons, so it cannot outline a region.")
    return Region.of(path.stem, outline, crs=crs)


class RegionMask:
    """Which pixels of a grid lie in a region: those whose centres do."""

    def __init__(self, grid: Grid, region: Region | None) -> None:
        self.grid = grid
        whole = shapely.box(0, 0, grid.width, grid.height)
        self.in_pixels = whole
        if region:
            self.in_pixels = _in_pixels(region.shape_in(grid.crs), grid) & whole

    def touches(self, window: Window) -> bool:
        return bool(self.in_pixels.intersects(_window_box(window, inset=0.5)))

    def part(self, window: Window) -> shapely.Geometry:
        """The region within a window, in columns and rows."""
        return self.in_pixels & _window_box(window)

    def inside(self, window: Window) -> NDArray[np.bool_]:
        from rasterio.features import geometry_mask

        if self.in_pixels.contains(_window_box(window, inset=0.25)):
            return np.ones(window.shape, dtype=bool)
        if not self.touches(window):
            return np.zeros(window.shape, dtype=bool)
        # Cutting the outline to the window could move a crossing by a rounding error.
        corner = Affine.translation(window.col, window.row)
        polygons = [part for part in shapely.get_parts(self.in_pixels) if part.area > 0]
        return geometry_mask(polygons, window.shape, corner, invert=True)

    def area_ha(self) -> float:
        dense = shapely.segmentize(self.in_pixels, max(self.grid.window.shape) / 100)
        dense = shapely.orient_polygons(dense)  # so that holes count against the rest
        lonlat = shapely.transform(dense, lambda x, y: self.grid.lonlat(y, x), interleaved=False)
        return abs(WGS84_ELLIPSOID.geometry_area_perimeter(lonlat)[0]) / 1e4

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


def _window_box(window: Window, inset: float = 0.0) -> shapely.Geometry:
    row, col, height, width = window
    corners = [(col + inset, row + inset), (col + width - inset, row + height - inset)]
    return shapely.multipoints(corners).envelope.convex_hull


def _in_pixels(shape: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    if any(grid.rotation):
        return grid.to_pixels(shape)
    origin, step = (grid.west, grid.north), (grid.pixel_width, -grid.pixel_height)
    return shapely.transform(shape, lambda xy: (xy - origin) / step)
