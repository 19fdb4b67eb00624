"""From a datum to WGS84: by the user's own shift, or a published one that is fit for the place."""

import logging
import warnings
from functools import cache

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.crs import BoundCRS
from pyproj.crs.coordinate_operation import ToWGS84Transformation
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

from gee_agb.errors import PlotError, SourceError

log = logging.getLogger(__name__)

WGS84 = CRS.from_epsg(4326)
_ROUGHEST_SHIFT_M = 15  # half a Landsat pixel
_MARGIN_DEGREES = 6  # surveys stretch a system somewhat past its official area


def transformer_to_wgs84(crs: CRS, shift: tuple[float, ...]) -> Transformer:
    """With no `shift`, or one of zeros, PROJ takes the best published one at each point, or else
    none at all. It does the same for rasters, so plots and rasters of one datum stay together."""
    if len(shift) not in (0, 3, 7):
        raise PlotError("--datum-shift takes 3 or 7 numbers: DX,DY,DZ[,RX,RY,RZ,PPM].")
    if any(shift):
        if crs.datum == WGS84.datum:
            raise PlotError(
                "--datum-shift needs the datum of your coordinates. Give it with --crs."
            )
        crs = BoundCRS(crs, WGS84, ToWGS84Transformation(crs.geodetic_crs, *shift))
    try:
        return Transformer.from_crs(crs, WGS84, always_xy=True)
    except ProjError:
        raise PlotError(f"'{crs.name}' cannot be converted to WGS84. Give another --crs.") from None


def is_local_datum(crs: CRS) -> bool:
    """Whether it is on an ellipsoid from before satellites, unlike CGCS2000 or MODIS's sphere."""
    if crs.ellipsoid is None or WGS84.ellipsoid is None or not crs.ellipsoid.inverse_flattening:
        return False
    return abs(crs.ellipsoid.semi_major_metre - WGS84.ellipsoid.semi_major_metre) > 0.5


def require_published_shift(crs: CRS, lon: np.ndarray, lat: np.ndarray) -> None:
    """Refuse places in a local datum for which PROJ has no shift, or only a rough one."""
    if (unlinked := _unlinked(crs, lon, lat)).any():
        raise PlotError(
            f"{crs.name} has no published shift to WGS84 that is accurate to {_ROUGHEST_SHIFT_M} m "
            f"near longitude {lon[unlinked][0]:.1f}, latitude {lat[unlinked][0]:.1f}. The plots "
            "could be misplaced by 100 m or more. Give your survey office's parameters with "
            "--datum-shift DX,DY,DZ[,RX,RY,RZ,PPM]. To accept the error, give --datum-shift 0,0,0."
        )


@cache
def unlinked_datum(crs: str, lon: float, lat: float) -> str | None:
    """The name of a system's datum, if no fit shift ties it to WGS84 at this place."""
    system = CRS(crs)
    if is_local_datum(system) and _unlinked(system, np.array([lon]), np.array([lat]))[0]:
        return (system.datum or system).name
    return None


def refuse_other_datum(name: str, crs: str, grid_crs: str, lon: float, lat: float) -> None:
    """Refuse a layer whose pixels could lie far from those of the grid that it is read onto."""
    own, grids = (unlinked_datum(one, lon, lat) for one in (crs, grid_crs))
    if own != grids:
        raise SourceError(
            f"{name} and the map's grid are in different datums, and {own or grids} has no "
            "published shift to the other datum. They could be 100 m or more apart. In your GIS, "
            f"reproject the files that are in {own or grids}. Use your survey office's parameters."
        )


def _unlinked(crs: CRS, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    unlinked = np.isfinite(lon + lat)
    if (area := area_of_use(crs)) and (inside := shapely.intersects_xy(area, lon, lat)).any():
        unlinked &= inside  # the rest are mistyped
    with warnings.catch_warnings(action="ignore"):  # of better shifts, in grids not installed
        shifts = TransformerGroup(crs, WGS84, allow_ballpark=False).transformers
    for shift in sorted(shifts, key=lambda shift: shift.accuracy):
        if shift.accuracy > _ROUGHEST_SHIFT_M:
            break
        covered = unlinked.copy()
        if shift.area_of_use:
            covered &= shapely.intersects_xy(_outline(*shift.area_of_use.bounds), lon, lat)
        if covered.any() and shift.accuracy > 0:
            log.info("The datum's published shift is accurate to %g m here.", shift.accuracy)
        unlinked &= ~covered
    return unlinked


def area_of_use(crs: CRS) -> shapely.Geometry | None:
    """Where a system may be used, in degrees, if that is known."""
    area = crs.area_of_use
    if area is None and (code := crs.to_epsg()):  # a .prj file states none
        area = CRS.from_epsg(code).area_of_use
    return _outline(*area.bounds).buffer(_MARGIN_DEGREES, join_style="mitre") if area else None


def _outline(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    """A box, on both sides of the antimeridian."""
    east += 360 * (east < west)
    return shapely.union_all(
        [shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360)]
    )
