"""Computed values as the JSON that the service answers with."""

import math

import numpy as np
import shapely

from .algorithms.dates import Date, DateRange
from .errors import ServiceError, unimplemented
from .geometry import Geometry
from .grids import WGS84, Projection
from .model import INDEX, Collection, Feature, Image
from .pixel_types import PixelType

MAX_ELEMENTS = 5000


def describe(value):
    match value:
        case float() if not math.isfinite(value):
            # JSON has no such numbers, so they travel as text.
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return [describe(item) for item in value]
        case np.ndarray():
            return describe(value.tolist())
        case dict():
            return {key: describe(value[key]) for key in sorted(value)}
        case Feature():
            return _feature(value)
        case Collection():
            return _collection(value)
        case Image():
            return _image(value)
        case Geometry():
            return _geometry(value)
        case Projection():
            key = "wkt" if "[" in value.crs else "crs"
            return {"type": "Projection", key: value.crs, "transform": list(value.transform)}
        case PixelType():
            limits = {"min": value.low, "max": value.high} if value.is_integer else {}
            return {"type": "PixelType", "precision": value.precision} | limits
        case Date():
            return {"type": "Date", "value": value.millis}
        case DateRange():
            return {"type": "DateRange", "dates": [value.start, value.end]}
    raise unimplemented(f"returning a {type(value).__name__}")


def _geometry(geometry: Geometry) -> dict:
    shape, base = geometry.shape, Projection(geometry.projection.crs)
    if geometry.projection != base:
        shape = geometry.with_vertices_in(base).shape
    described = describe(shapely.geometry.mapping(shape))
    if base != WGS84:
        described["crs"] = {"type": "name", "properties": {"name": base.crs}}
    if shape.length and not geometry.geodesic:
        described["geodesic"] = False
    return described


def _feature(feature: Feature) -> dict:
    properties = {key: value for key, value in feature.properties.items() if key != INDEX}
    described = {"type": "Feature", "geometry": feature.geometry, "properties": properties}
    return describe(described | ({} if feature.index is None else {"id": feature.index}))


def describe_row(element) -> dict:
    """An element as a row of a table, whose geometries are in longitude and latitude."""
    if not isinstance(element, Feature):
        return describe(element)
    geometry = element.geometry
    if geometry is not None and geometry.projection != WGS84:
        geometry = geometry.with_vertices_in(WGS84)
    return _feature(Feature(geometry, properties=element.properties))


def _collection(collection: Collection) -> dict:
    elements = collection.elements
    if len(elements) > MAX_ELEMENTS:
        raise ServiceError(
            f"Collection query aborted after accumulating over {MAX_ELEMENTS} elements."
        )
    images = bool(elements) and isinstance(elements[0], Image)
    return {
        "type": "ImageCollection" if images else "FeatureCollection",
        "features": describe(elements),
    } | describe(_with_identity(collection.properties))


def _with_identity(properties: dict) -> dict:
    """An asset's id and version stand beside its properties."""
    rest = dict(properties)
    named = {key: rest.pop(f"system:{key}") for key in ("id", "version") if f"system:{key}" in rest}
    return named | {"properties": rest}


def _image(image: Image) -> dict:
    bands = [
        {
            "id": name,
            "data_type": layer.kind,
            "crs": layer.projection.crs,
            "crs_transform": layer.projection.transform,
        }
        for name, layer in image.bands.items()
    ]
    return describe({"type": "Image", "bands": bands} | _with_identity(image.properties))
