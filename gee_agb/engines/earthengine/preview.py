"""Interactive maps for notebooks."""

import math
from collections.abc import Sequence
from typing import Any

import ee

from gee_agb.engines.earthengine.session import Session
from gee_agb.geo.grid import Bounds

VIEW_PIXELS = 560  # a map is 600 high
CLOSEST_ZOOM = 17


def new_map(lonlat: Bounds) -> Any:
    import geemap

    west, south, east, north = lonlat
    east += 360 * (east < west)  # across the antimeridian
    # `fit_bounds` waits for the browser's reply at each step of zoom, and may never get it.
    # Web Mercator shows 360° in 256 pixels at zoom 0, and stretches the latitudes.
    top, bottom = (math.asinh(math.tan(math.radians(one))) for one in (north, south))
    degrees = max(east - west, math.degrees(top - bottom), 1e-9)
    zoom = min(max(math.floor(math.log2(360 / degrees * VIEW_PIXELS / 256)), 1), CLOSEST_ZOOM)
    centre = math.degrees(math.atan(math.sinh((top + bottom) / 2))), (west + east) / 2
    # Left to itself, geemap would sign in again with other settings.
    return geemap.Map(ee_initialize=False, center=centre, zoom=zoom)


def add_image(
    view: Any,
    session: Session,
    image: ee.Image,
    name: str,
    stretch: tuple[float, float],
    palette: Sequence[str] | None,
    is_shown: bool = True,
) -> None:
    """Three bands with no palette are shown as colour; one band gets a legend."""
    style: dict[str, Any] = {"min": stretch[0], "max": stretch[1]}
    style |= {"palette": list(palette)} if palette else {"gamma": 1.3}
    session.call(lambda: view.add_layer(image, style, name, shown=is_shown))
    if palette:
        view.add_colorbar(style, label=name)


def add_points(view: Any, points: Sequence[tuple[float, float, str]]) -> None:
    """Points as (lon, lat, colour). They are drawn in the browser, and not sent to the server."""
    from ipyleaflet import GeoJSON

    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [lon, lat]},
            "properties": {"style": {"fillColor": colour}},
        }
        for lon, lat, colour in points
    ]
    dot = {"radius": 5, "color": "#333333", "weight": 1, "fillOpacity": 0.9}
    data = {"type": "FeatureCollection", "features": features}
    view.add(GeoJSON(data=data, point_style=dot, name="Plots"))
