"""The user's `ee` objects and table assets, as the names and files that every step reads."""

from collections.abc import Mapping
from typing import Any

import shapely

from gee_agb.engines.access import open_access
from gee_agb.engines.earthengine.asset_ids import is_asset_id
from gee_agb.engines.settings import RunSettings
from gee_agb.errors import SettingError
from gee_agb.geo.grid import WGS84
from gee_agb.settings import read
from gee_agb.shapes import shapes_file

# Settings that take shapes. Of these, only `mask` may be an image on Earth Engine.
_SHAPES = ("plots", "region", "mask", "zones", "design_strata")
# In a dry run, a region that has not been looked up. Any name but a file's or a study's does.
_UNREAD_REGION = "shapes on Earth Engine"


def with_own_assets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with a name for each `ee.Image`, and a file for each table on Earth Engine."""
    named = {key: readable(settings[key], key, settings) for key in _SHAPES if key in settings}
    if (images := settings.get("asset")) is not None:
        if isinstance(images, Mapping):
            named["asset"] = {name: _image_name(one) for name, one in images.items()}
        else:
            listed = images if isinstance(images, list | tuple) else [images]
            named["asset"] = [_image_name(one) for one in listed]
    return {**settings, **named}


def readable(value: Any, key: str, settings: Mapping[str, Any]) -> Any:
    """A setting's value as it is, unless it lies on Earth Engine."""
    if key in ("mask", "plots") and isinstance(value, list | tuple):  # these may be several
        return [readable(one, key, settings) for one in value]
    if not (_is_ee_object(value) or is_asset_id(value)):
        return value
    import geopandas as gpd

    from gee_agb.engines.earthengine import assets

    project = settings.get("project") or settings.get("gedi_project")
    run = read(RunSettings, {"project": project, "dry_run": settings.get("dry_run")})
    session = open_access(run).session
    if isinstance(value, str):
        found = assets.required(session, value)
        is_image = found["type"] != "TABLE" if found else key == "mask"
    else:
        is_image = assets.is_imagery(value)
    if is_image and key == "mask":
        return _image_name(value)
    if is_image or not (isinstance(value, str) or assets.is_shapes(value)):
        raise SettingError(f"The value of {key} is not a shape or an Earth Engine table.")
    if session.is_dry and key != "plots" and (drawn := assets.drawn_shapes(value)):
        crs = drawn[0].get("crs", {}).get("properties", {}).get("name", WGS84)
        return shapes_file(
            gpd.GeoSeries([shapely.geometry.shape(one) for one in drawn], crs=crs), key
        )
    rows = assets.table_rows(session, value)
    if rows is None and key == "region":
        return _UNREAD_REGION
    if rows is None:
        raise SettingError(f"A dry run cannot read the {key} from Earth Engine. Give a file.")
    if not rows:
        raise SettingError(f"The table given as {key} has no rows.")
    return shapes_file({"type": "FeatureCollection", "features": rows}, key)


def _image_name(value: Any) -> Any:
    if not _is_ee_object(value):
        return value
    from gee_agb.engines.earthengine.assets import image_name

    return image_name(value)


def _is_ee_object(value: object) -> bool:
    return hasattr(type(value), "getInfo")
