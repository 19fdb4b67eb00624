"""Interactive maps for notebooks."""

from collections.abc import Sequence
from typing import Any

import ee

from gee_agb.engines.earthengine.session import Session
from gee_agb.geo.grid import Bounds


def new_map(lonlat: Bounds) -> Any:
    import geemap

    west, south, east, north = lonlat
    # Left to itself, geemap would sign in again with other settings.
    view = geemap.Map(ee_initialize=False, center=((south + north) / 2, (west + east) / 2))
    view.fit_bounds([[south, west], [north, east]])
    return view


def add_image(
    view: Any,
    session: Session,
    image: ee.Image,
    name: str,
    stretch: tuple[float, float],
    palette: Sequence[str] | None,
) -> None:
    """Three bands with no palette are shown as colour; one band gets a legend."""
    style: dict[str, Any] = {"min": stretch[0], "max": stretch[1]}
    style |= {"palette": list(palette)} if palette else {"gamma": 1.3}
    session.call(lambda: view.add_layer(image, style, name))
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
