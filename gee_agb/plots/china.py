"""China's coordinates: Gauss-Krüger zones, and the GCJ-02 offsets of its web maps."""

import numpy as np
from pyproj import CRS, Proj

from gee_agb.errors import PlotError

_BOX = (72.004, 0.8293, 137.8347, 55.8271)  # where GCJ-02 applies its offsets

_FALSE_EASTING = 500_000


def looks_like_gauss_kruger(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether most of the larger numbers are eastings that start with a Chinese zone."""
    return bool(np.mean(~np.isnan(_zone_meridian(np.fmax(first, second)))) > 0.5)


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
    meridians = _zone_meridian(easting)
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


def _zone_meridian(easting: np.ndarray) -> np.ndarray:
    """Zones 13 to 23 are six degrees wide and 25 to 45 are three, so the number tells which."""
    zone = np.floor(easting / 1e6)
    wide, narrow = (zone >= 13) & (zone <= 23), (zone >= 25) & (zone <= 45)
    return np.select([wide, narrow], [6 * zone - 3, 3 * zone], np.nan)
