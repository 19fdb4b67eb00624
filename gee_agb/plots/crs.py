"""From a file's coordinate system to WGS84, with the axes in the order that is possible."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS, Proj
from pyproj.exceptions import CRSError

from gee_agb.errors import PlotError
from gee_agb.geo import datums
from gee_agb.geo.datums import WGS84
from gee_agb.plots.settings import PlotSettings

_BOX = (72.004, 0.8293, 137.8347, 55.8271)  # where GCJ-02 applies its offsets

_FALSE_EASTING = 500_000

log = logging.getLogger(__name__)

Pair = tuple[np.ndarray, np.ndarray]
Conversion = Callable[[np.ndarray, np.ndarray], Pair]

_EPSG_CODES = {
    **dict.fromkeys(["cgcs2000", "国家2000"], 4490),
    **dict.fromkeys(["xian80", "xian1980", "西安80"], 4610),
    **dict.fromkeys(["beijing54", "beijing1954", "bj54", "北京54"], 4214),
    **dict.fromkeys(["wgs84", "gcj02"], 4326),
}


class NoSystemError(PlotError):
    """Projected coordinates came without their coordinate system."""


@dataclass(frozen=True)
class Axes:
    """Two columns of numbers, and how a message refers to them."""

    x: np.ndarray
    y: np.ndarray
    label: str
    is_order_stated: bool  # by their names or by the user


def to_wgs84(
    axes: Axes, crs: CRS | None, settings: PlotSettings, within: shapely.Geometry | None
) -> Conversion:
    """The conversion that these coordinates need. It gives NaN for an impossible point."""
    convert = _choose_conversion(axes, crs, settings, within)
    if crs is not None and datums.is_local_datum(crs) and not settings.datum_shift:
        # A zone's own area would hide the plots in the next zone from this check.
        system = crs.geodetic_crs if _zone_width(crs) and not is_gauss_kruger(crs) else crs
        datums.require_published_shift(system or crs, *convert(axes.x, axes.y))
    return convert


def parse_crs(text: str) -> CRS:
    if code := _EPSG_CODES.get(_name(text)):
        return CRS.from_epsg(code)
    try:
        if text.lower().endswith(".prj"):
            text = Path(text).read_text(encoding="utf-8-sig", errors="replace")
        crs = CRS.from_user_input(re.sub(r"(?i)^\s*(epsg)?[ :：_]*(?=\d+\s*$)", "EPSG:", text))
    except (CRSError, OSError):
        raise PlotError(
            f"--crs '{text[:80]}' is not a coordinate system. Give a code such as EPSG:32649, "
            "a .prj file, gcj02, cgcs2000, xian80 or beijing54."
        ) from None
    if not (crs.is_geographic or crs.is_projected):
        raise PlotError(
            f"--crs '{crs.name}' is not a geographic or projected coordinate system. Check the "
            "code."
        )
    return crs


def is_gcj02(settings: PlotSettings) -> bool:
    return _name(settings.crs or "") == "gcj02"


def _choose_conversion(
    axes: Axes, crs: CRS | None, settings: PlotSettings, within: shapely.Geometry | None
) -> Conversion:
    in_degrees = np.mean((abs(axes.x) <= 360) & (abs(axes.y) <= 360)) >= 0.5
    example = f"{axes.label} hold values such as {axes.x[0]:.10g}, {axes.y[0]:.10g}"
    if crs is not None and not in_degrees and is_gauss_kruger(crs):
        return _gauss_kruger(axes, crs, settings, example)
    if not in_degrees and (crs is None or crs.is_geographic):
        if looks_like_gauss_kruger(axes.x, axes.y):
            raise NoSystemError(
                f"{example}. These are Gauss-Krüger coordinates, but their datum is unknown. Give "
                "--crs cgcs2000, --crs xian80 or --crs beijing54."
            )
        raise NoSystemError(
            f"{example}, which are not degrees. Give their coordinate system with --crs, such as "
            "EPSG:32649 or a .prj file. For Gauss-Krüger coordinates, give --crs cgcs2000 and "
            "--meridian."
        )
    if in_degrees and crs is not None and crs.is_projected:
        raise PlotError(
            f"{example}, which look like degrees, but {crs.name} is projected. "
            "Leave --crs out, or choose the projected columns with --x and --y."
        )
    convert = _converter(crs or WGS84, settings)
    if crs is not None and _zone_width(crs):
        convert = _across_zones(convert, crs, settings)
    if _is_swapped(axes, convert, within, example, crs):
        log.warning("%s are in the wrong order, so they are read swapped.", axes.label)
        return lambda x, y: convert(y, x)
    return convert


def _name(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _gauss_kruger(axes: Axes, crs: CRS, settings: PlotSettings, example: str) -> Conversion:
    lon, lat, northing_first = from_gauss_kruger(axes.x, axes.y, crs, settings.meridian)
    if not np.isfinite(lon + lat).any():
        raise PlotError(
            f"{example}. But a Gauss-Krüger northing has 7 digits. An easting has 6 digits, or 8 "
            "with its zone. Check --crs."
        )
    if northing_first:
        log.info(
            "%s are read as northing and easting, which is the usual order in Gauss-Krüger tables.",
            axes.label,
        )
    shift = _converter(crs.geodetic_crs or crs, settings)
    return lambda x, y: shift(*from_gauss_kruger(x, y, crs, settings.meridian)[:2])


def _converter(crs: CRS, settings: PlotSettings) -> Conversion:
    area = datums.area_of_use(crs) if crs.is_projected else None
    transformer = datums.transformer_to_wgs84(crs, settings.datum_shift)

    def convert(x: np.ndarray, y: np.ndarray) -> Pair:
        lon, lat = transformer.transform(x, y)
        lon = np.where((lon > 180) & (lon <= 360), lon - 360, lon)
        possible = (abs(lon) <= 180) & (abs(lat) <= 90)
        if area is not None:
            possible &= shapely.intersects_xy(area, lon, lat)
        lon, lat = np.where(possible, lon, np.nan), np.where(possible, lat, np.nan)
        return from_gcj02(lon, lat) if is_gcj02(settings) else (lon, lat)

    return convert


def _zone_width(crs: CRS) -> int | None:
    """In degrees, if eastings start with their zone, as in Germany and the former Soviet Union."""
    given = _parameters(crs) if crs.is_projected else {}
    zone, rest = divmod(given.get("8806", 0), 1e6)
    if zone < 1 or rest != _FALSE_EASTING:
        return None
    return {3 * zone: 3, 6 * zone - 3: 6}.get(given.get("8802", np.nan))


def _across_zones(in_own_zone: Conversion, crs: CRS, settings: PlotSettings) -> Conversion:
    """Read each easting in the zone that its first digits name."""
    own, width = _parameters(crs)["8806"] // 1e6, _zone_width(crs) or 0
    datum = crs.geodetic_crs or crs
    grid, shift, area = Proj(crs), _converter(datum, settings), datums.area_of_use(datum)

    def convert(x: np.ndarray, y: np.ndarray) -> Pair:
        steps = np.floor(x / 1e6) - own
        lon, lat = grid(x - steps * 1e6, y, inverse=True)
        lon, lat = shift(lon + steps * width, lat)
        possible = (steps > -own) & (area is None or shapely.intersects_xy(area, lon, lat))
        usual = in_own_zone(x, y)
        is_other = (steps != 0) & possible
        return np.where(is_other, lon, usual[0]), np.where(is_other, lat, usual[1])

    return convert


def _is_swapped(
    axes: Axes,
    convert: Conversion,
    within: shapely.Geometry | None,
    example: str,
    crs: CRS | None,
) -> bool:
    step = max(1, len(axes.x) // 2000)
    x, y = axes.x[::step], axes.y[::step]
    orders = convert(x, y), convert(y, x)
    straight, swapped = (np.isfinite(lon).mean() for lon, _ in orders)
    if straight == swapped == 0:
        raise PlotError(
            f"{example}. These are outside the area of {(crs or WGS84).name}, even if x and y are "
            "swapped. Check --crs, --x and --y."
        )
    if within is not None:
        inside, inside_swapped = (shapely.intersects_xy(within, *pair).mean() for pair in orders)
        if min(inside, inside_swapped) > 0.5 and not axes.is_order_stated:
            raise PlotError(
                f"{axes.label} fall in the region in either order. Give the column of eastings or "
                "longitudes with --x, and the other with --y."
            )
        if max(inside, inside_swapped) > 0:
            return bool(inside_swapped > 2 * inside)
    return bool(straight < 0.5 < swapped)


def looks_like_gauss_kruger(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether most of the larger numbers are eastings that start with a Chinese zone."""
    return bool(np.mean(~np.isnan(zone_meridian(np.fmax(first, second)))) > 0.5)


def is_gauss_kruger(crs: CRS) -> bool:
    """Whether projected numbers in this system follow the national grid."""
    name = crs.datum.name.lower().replace("_", " ") if crs.datum else ""
    if not any(datum in name for datum in ("china 2000", "xian 1980", "beijing")):
        return False
    if crs.is_geographic:
        return True
    given = _parameters(crs)
    return (
        given.get("8805") == 1  # scale factor
        and given.get("8806", 0) % 1e6 == _FALSE_EASTING
        and given.get("8807") == given.get("8801") == 0  # false northing, latitude of origin
    )


def from_gauss_kruger(
    first: np.ndarray, second: np.ndarray, crs: CRS, meridian: float | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Degrees on the system's own datum, and whether `first` held the northings.

    Northings have seven digits, and eastings six, or eight with their zone. That settles the
    order of the axes, and lets one table span zones.
    """
    northing_first = np.sum(_is_northing(first)) > np.sum(_is_northing(second))
    easting, northing = (second, first) if northing_first else (first, second)
    meridians = zone_meridian(easting)
    if meridian is None and crs.is_projected:
        meridian = _parameters(crs)["8802"]
    without_zone = (easting > 1e5) & (easting < 1e6)
    if meridian is not None:
        meridians[without_zone] = meridian
    elif without_zone.sum() > np.isfinite(meridians).sum():
        raise PlotError(
            f"Eastings such as {easting[without_zone][0]:.0f} have no zone number in front. "
            "Give their central meridian, as in --meridian 111, or the zone's EPSG code as --crs."
        )
    assert crs.ellipsoid is not None
    radius, flattening = crs.ellipsoid.semi_major_metre, crs.ellipsoid.inverse_flattening
    grid = Proj(proj="tmerc", x_0=_FALSE_EASTING, a=radius, rf=flattening)
    northing = np.where(_is_northing(northing), northing, np.nan)
    from_meridian, lat = grid(easting % 1e6, northing, inverse=True)
    return meridians + from_meridian, lat, bool(northing_first)


def to_gcj02(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The widely used public reconstruction of the offsets; the official one is not published."""
    x, y = lon - 105, lat - 35

    def waves(along: np.ndarray, *terms: tuple[float, float]) -> np.ndarray:
        return 2 / 3 * np.sum([size * np.sin(np.pi * along * rate) for size, rate in terms], axis=0)

    shared = waves(x, (20, 6), (20, 2)) + 0.1 * x * y
    north_m = -100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * np.sqrt(abs(x)) + shared
    north_m += waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east_m = 300 + x + 2 * y + 0.1 * x**2 + 0.1 * np.sqrt(abs(x)) + shared
    east_m += waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))

    radius, eccentricity2 = 6378245.0, 0.00669342162296594323  # Krassovsky's ellipsoid
    w = np.sqrt(1 - eccentricity2 * np.sin(np.radians(lat)) ** 2)
    east = np.degrees(east_m * w / (radius * np.cos(np.radians(lat))))
    north = np.degrees(north_m * w**3 / (radius * (1 - eccentricity2)))
    return lon + east * in_china(lon, lat), lat + north * in_china(lon, lat)


def from_gcj02(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    true_lon, true_lat = lon, lat
    for _ in range(5):  # each round leaves about a hundredth of the error
        shifted_lon, shifted_lat = to_gcj02(true_lon, true_lat)
        true_lon, true_lat = true_lon + lon - shifted_lon, true_lat + lat - shifted_lat
    return true_lon, true_lat


def in_china(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    west, south, east, north = _BOX
    return (lon >= west) & (lon <= east) & (lat >= south) & (lat <= north)


def _parameters(crs: CRS) -> dict[str, float]:
    """A projection's parameters by their EPSG codes."""
    operation = crs.coordinate_operation
    return {given.code: float(given.value) for given in operation.params} if operation else {}


def _is_northing(values: np.ndarray) -> np.ndarray:
    return (values > 1.5e6) & (values < 6.2e6)


def zone_meridian(easting: np.ndarray) -> np.ndarray:
    """Zones 13 to 23 are six degrees wide and 25 to 45 are three, so the number tells which."""
    zone = np.floor(easting / 1e6)
    wide, narrow = (zone >= 13) & (zone <= 23), (zone >= 25) & (zone <= 45)
    return np.select([wide, narrow], [6 * zone - 3, 3 * zone], np.nan)
