"""The methods that create, describe, list, change and delete assets."""

import datetime as dt
import operator
import re

import shapely

from .catalog import Asset, Catalog, asset_id_of, is_root, milliseconds
from .context import current
from .errors import ServiceError, unimplemented
from .grids import AFFINE_FIELDS, WGS84
from .stored import Pyramid

_TIMES = {"startTime": "system:time_start", "endTime": "system:time_end"}
_BASIC = ("type", "name", "id", "updateTime")
_TESTS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _timestamp(microseconds: int) -> str:
    when = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(microseconds=microseconds)
    return when.isoformat().replace("+00:00", "Z")


def _band(name: str, band: Pyramid) -> dict:
    # As in any protobuf reply, a field that holds zero is left out.
    def without_zeros(pairs):
        return {key: value for key, value in pairs if value}

    kind, crs = band.kind, band.projection.crs
    data_type = {"precision": kind.precision.upper()}
    if kind.is_integer:
        data_type["range"] = without_zeros([("min", kind.low), ("max", kind.high)])
    affine = zip(AFFINE_FIELDS, band.projection.transform, strict=True)
    grid = {
        "crsWkt" if "[" in crs else "crsCode": crs,
        "dimensions": {"width": band.width, "height": band.height},
        "affineTransform": without_zeros(affine),
    }
    return {"id": name, "dataType": data_type, "grid": grid, "pyramidingPolicy": band.policy}


def _basic(asset_id: str, asset: Asset) -> dict:
    public = "" if asset_id.startswith("projects/") else "projects/earthengine-public/assets/"
    values = asset.type, public + asset_id, asset_id, _timestamp(asset.version)
    return dict(zip(_BASIC, values, strict=True))


def _full(asset_id: str, asset: Asset) -> dict:
    described = _basic(asset_id, asset)
    if ordinary := {k: v for k, v in asset.properties.items() if not k.startswith("system:")}:
        described["properties"] = ordinary
    for field, key in _TIMES.items():
        if key in asset.properties:
            described[field] = _timestamp(asset.properties[key] * 1000)
    if asset.type == "IMAGE":
        bands = asset.content.pyramids
        size = sum(x.width * x.height * x.kind.stored_dtype.itemsize for x in bands.values())
        described["bands"] = [_band(*item) for item in bands.items()]
        described["geometry"] = shapely.geometry.mapping(asset.content.footprint.projected(WGS84))
        described["sizeBytes"] = str(size)
    elif asset.type == "TABLE":
        described["featureCount"] = str(len(asset.content))
    return described


def get(catalog: Catalog, name: str) -> dict:
    asset_id = asset_id_of(name)
    described = _full(asset_id, catalog.get(name))
    if is_root(name):
        count = str(catalog.count_below(name))
        limits = {"maxSizeBytes": str(250 * 2**30), "maxAssets": "10000"}
        described["quota"] = {"assetCount": count} | limits
    return described


def _condition(text: str):
    found = re.fullmatch(r'(startTime|endTime|properties\.\w+) *([<>!]?=|[<>]) *("?)(.*)\3', text)
    if not found:
        raise unimplemented(f"the filter {text}")
    field, sign, quoted, value = found.groups()
    if field in _TIMES:
        value = milliseconds(dt.datetime.fromisoformat(value))
    elif not quoted and re.fullmatch(r"-?[\d.]+", value):
        value = float(value)

    def passes(properties: dict) -> bool:
        own = properties.get(_TIMES.get(field, field.removeprefix("properties.")))
        if own is None and field == "endTime":
            own = properties.get(_TIMES["startTime"])
        comparable = own is not None and isinstance(own, str) == isinstance(value, str)
        return comparable and _TESTS[sign](own, value)

    return passes


def listing(catalog: Catalog, name: str, query: dict) -> list[dict]:
    switches = current().switches
    if is_root(name) and not catalog.has_root and switches.asset_root_listing == "empty":
        return []
    kind = catalog.get(name).type
    if kind not in ("FOLDER", "IMAGE_COLLECTION"):
        raise ServiceError(f"Asset '{name}' is not a folder or an image collection.")
    children = catalog.children(name).items()
    if kind == "FOLDER":
        # The reference says that a folder's listing ignores the filter.
        full = children and switches.folder_listing == "full"
    else:
        tests = [_condition(x.strip()) for x in query.get("filter", "").split(" AND ") if x]
        children = [x for x in children if all(test(x[1].properties) for test in tests)]
        full = True
    return [(_full if full and query.get("view") != "BASIC" else _basic)(*x) for x in children]


def _check_properties(properties: dict) -> dict:
    for key, value in properties.items():
        if key.startswith("system:") or not isinstance(value, str | int | float | None):
            raise unimplemented(f"the asset property '{key}' with a {type(value).__name__}")
    return properties


def create(catalog: Catalog, project: str, query: dict, body: dict) -> dict:
    if body.get("type") not in ("FOLDER", "IMAGE_COLLECTION"):
        raise ServiceError(f"Cannot create an asset of type {body.get('type')}.")
    name = f"{project}/assets/{query.get('assetId', '')}".rstrip("/")
    properties = _check_properties(body.get("properties", {}))
    catalog.create(name, Asset(body["type"], properties=properties))
    return get(catalog, name)


def update(catalog: Catalog, name: str, body: dict) -> dict:
    """A field that the mask names and the new asset lacks is deleted."""
    new, properties = body.get("asset", {}), dict(catalog.get(name).properties)
    given = _check_properties(new.get("properties", {}))
    for path in body.get("updateMask", {}).get("paths") or ("properties", "start_time", "end_time"):
        field = path.replace("_time", "Time")
        if path == "properties":
            properties = {k: v for k, v in properties.items() if k.startswith("system:")} | given
        elif path.startswith("properties."):
            key = path.removeprefix("properties.").strip('"')
            properties[key] = given.get(key)
        elif field in _TIMES:
            text = new.get(field, new.get(path))
            properties[_TIMES[field]] = text and milliseconds(dt.datetime.fromisoformat(text))
        else:
            raise unimplemented(f"updating an asset's {path}")
    catalog.set_properties(name, {k: v for k, v in properties.items() if v is not None})
    return get(catalog, name)
