"""The area of a study, from its name, a box or a vector file."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from gee_agb.errors import SettingError, SourceError
from gee_agb.geo.grid import WGS84, Bounds, transformer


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
    province: str | None = None  # whose outline Earth Engine has; else the box is the region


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

_CHINESE_NAMES = dict(
    pair.split("=")
    for pair in """北京=Beijing 天津=Tianjin 河北=Hebei 山西=Shanxi 内蒙古=Nei 辽宁=Liaoning
    吉林=Jilin 黑龙江=Heilongjiang 上海=Shanghai 江苏=Jiangsu 浙江=Zhejiang 安徽=Anhui 福建=Fujian
    江西=Jiangxi 山东=Shandong 河南=Henan 湖北=Hubei 湖南=Hunan 广东=Guangdong 广西=Guangxi
    海南=Hainan 重庆=Chongqing 四川=Sichuan 贵州=Guizhou 云南=Yunnan 西藏=Xizang 陕西=Shaanxi
    甘肃=Gansu 青海=Qinghai 宁夏=Ningxia 新疆=Xinjiang 祁连山=Qilian 泰山=Mount-Tai""".split()  # noqa: SIM905
)
# Only these endings leave a province's name meaning the province: 湖南省宁乡县 and 吉林市 do not.
_PROVINCE_ENDING = r"省$|(壮族|回族|维吾尔)?自治区$|(?<=北京|天津|上海|重庆)市$"
VECTOR_SUFFIXES = {".geojson", ".json", ".gpkg", ".shp", ".zip", ".kml", ".kmz", ".fgb", ".gml"}


@dataclass(frozen=True)
class Area:
    """A region as far as it is known without Earth Engine."""

    name: str
    outline: shapely.Geometry | None = None  # for a built-in province, only its box
    crs: str = WGS84
    province: str | None = None  # the name to look its true outline up by
    built_in: BuiltIn | None = field(default=None, repr=False)

    def outline_in(self, crs: str) -> shapely.Geometry:
        return reproject(self.outline, self.crs, crs)


def find_area(region: str) -> Area:
    text = unicodedata.normalize("NFKC", region).strip()
    if re.fullmatch(r"[-+\d.,; ()\[\]eE]+", text) and re.search(r"\d", text):
        return Area("box", shapely.box(*_box(text)))
    path = Path(region).expanduser()
    if path.is_file() or path.suffix.lower() in VECTOR_SUFFIXES or "/" in text or "\\" in text:
        return _from_file(path)
    text = _CHINESE_NAMES.get(re.sub(_PROVINCE_ENDING, "", text), text)
    key = re.sub(r"[ _]+", "-", re.sub(r" (province|sheng)$", "", text.lower()))
    if study := BUILT_IN.get(key):
        return Area(key, shapely.box(*study.box), province=study.province, built_in=study)
    return Area(text, province=text)


def region_outline(region: str) -> shapely.Geometry:
    """A region's outline in WGS84, for uses that must work with no account."""
    area = find_area(region)
    if area.outline is None:
        raise SourceError(
            f"Only Earth Engine knows where '{region}' is. Give --region a vector file or a box."
        )
    return area.outline_in(WGS84)


def reproject(outline: shapely.Geometry, source: str, target: str) -> shapely.Geometry:
    if source == target:
        return outline
    west, south, east, north = outline.bounds
    # Straight edges curve in another projection.
    dense = shapely.segmentize(outline, max(east - west, north - south) / 100)
    moved = shapely.transform(dense, transformer(source, target).transform, interleaved=False)
    return shapely.make_valid(moved, method="structure", keep_collapsed=False)


def _box(text: str) -> Bounds:
    try:
        west, south, east, north = map(float, re.findall(r"[^,; ()\[\]]+", text))
    except ValueError:
        raise SettingError(f"--region '{text}': a box is four numbers, W,S,E,N.") from None
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise SettingError(
            f"--region '{text}' is not a box in degrees. Give west, south, east, north, "
            "such as 116.83,36.18,117.20,36.52."
        )
    return west, south, east, north


def _from_file(path: Path) -> Area:
    from gee_agb.geo.vectors import read_vector

    shapes = read_vector(path)
    valid = shapes.geometry.make_valid(method="structure", keep_collapsed=False)
    outline = shapely.force_2d(valid[valid.geom_type.str.contains("Polygon", na=False)].union_all())
    if outline.is_empty:
        raise SourceError(f"{path} has no polygons, so it cannot outline a region.")
    return Area(path.stem, outline, shapes.crs.to_string())
