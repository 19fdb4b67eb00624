"""The work of export tasks: shards and CSV files, and image and table assets."""

import csv
import io
import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .algorithms.values import as_text
from .catalog import Asset
from .context import current
from .describe import describe_row
from .destinations import Storage
from .errors import ServiceError, unimplemented
from .graph import evaluate
from .grids import Grid
from .model import INDEX, Collection, Feature, Image, Values
from .pixels import requested_image
from .rasters import encode_geotiff, own_grid, render
from .stored import PYRAMIDING_POLICIES, Band, StoredImage

DEFAULT_MAX_PIXELS = 10**8
MAX_STRING = 100_000
MAX_COLUMNS = 1000


class Outcome(NamedTuple):
    uri: str
    # Pixels or rows, and the ground that they cover, for the bill.
    size: int
    square_km: float = 1.0

    @classmethod
    def of_grid(cls, uri: str, grid: Grid):
        return cls(uri, grid.size, grid.size * grid.projection.nominal_scale**2 / 1e6)


def _asset_destination(body: dict) -> tuple[str, bool]:
    destination = body["assetExportOptions"]["earthEngineDestination"]
    return destination["name"], destination.get("overwrite", False)


def _store(body: dict, asset: Asset) -> str:
    name, overwrite = _asset_destination(body)
    current().catalog.create(name, asset, overwrite)
    return f"https://code.earthengine.google.com/?asset={name}"


def _policies(body: dict) -> tuple[str, dict[str, str]]:
    options = body["assetExportOptions"]
    return options.get("pyramidingPolicy", "MEAN"), options.get("pyramidingPolicyOverrides", {})


def _check_asset_options(method: str, body: dict) -> None:
    default, overrides = _policies(body)
    if unknown := {default, *overrides.values()} - set(PYRAMIDING_POLICIES):
        raise ServiceError(f"Invalid value at 'pyramiding_policy', \"{min(unknown)}\"")
    if current().switches.asset_refusal == "start":
        name, overwrite = _asset_destination(body)
        current().catalog.check_place(name, method.partition(":")[0].upper(), overwrite)


def _tiff_options(body: dict) -> dict:
    return body["fileExportOptions"].get("geoTiffOptions", {})


def check_options(method: str, body: dict) -> None:
    """What is refused before a task exists. Everything else makes the task fail."""
    if "assetExportOptions" in body:
        _check_asset_options(method, body)
        return
    options = body.get("fileExportOptions", {})
    if not options.keys() & {"cloudStorageDestination", "driveDestination"}:
        raise unimplemented("this export destination")
    if options.get("fileFormat") != ("CSV" if method == "table:export" else "GEO_TIFF"):
        raise unimplemented(f"exports as {options.get('fileFormat')}")
    shard = int(_tiff_options(body).get("tileSize", {}).get("value", 256))
    if any(
        side < 1 or side % shard for side in _tiff_options(body).get("tileDimensions", {}).values()
    ):
        raise ServiceError(f"The file dimensions must be a multiple of the shard size ({shard}).")


def _export_grid(image: Image, body: dict) -> Grid:
    grid = own_grid(image)
    if current().switches.region_stray_column and image.footprint[-1].projection != grid.projection:
        grid = replace(grid, width=grid.width + 1)
    allowed = int(body.get("maxPixels", {}).get("value", DEFAULT_MAX_PIXELS))
    if grid.size > allowed:
        raise ServiceError(
            f"Export too large: specified {grid.size} pixels (max: {allowed}). "
            "Specify higher maxPixels value if you intend to export a large area."
        )
    return grid


def _check_types(image: Image, nodata: float | None) -> None:
    names = list(dict.fromkeys(layer.kind.stored_name for layer in image.layers))
    if len(names) > 1:
        raise ServiceError(
            "Exported bands must have compatible data types; "
            f"found inconsistent types: {names[0]} and {names[1]}."
        )
    if nodata is not None and image.first.kind.is_integer:
        limits = np.iinfo(image.first.kind.stored_dtype)
        if nodata % 1 or not limits.min <= nodata <= limits.max:
            raise ServiceError(f"The noData value {nodata} does not fit the type {names[0]}.")


def _export_image_asset(image: Image, body: dict) -> Outcome:
    default, overrides = _policies(body)
    if unknown := overrides.keys() - image.bands.keys():
        raise ServiceError(f"The pyramiding policy names a band that is missing: '{min(unknown)}'.")
    grid = _export_grid(image, body)
    place = grid.projection.crs, grid.transform
    bands = {
        name: Band(np.ma.array(data, mask=~valid), *place, pyramiding=overrides.get(name, default))
        for name, (data, valid) in render(image, grid).items()
    }
    # Only numbers and strings are known to survive, and the asset's name becomes its index.
    kept = image.ordinary_properties().keys() | {"system:time_start", "system:time_end"}
    properties = {
        key: value
        for key, value in image.properties.items()
        if key in kept and isinstance(value, str | int | float)
    }
    properties[INDEX] = _asset_destination(body)[0].rpartition("/")[2]
    return Outcome.of_grid(_store(body, Asset("IMAGE", StoredImage(bands), properties)), grid)


def export_image(body: dict, storage: Storage) -> Outcome:
    image = requested_image(body)
    if "assetExportOptions" in body:
        return _export_image_asset(image, body)
    options, destination = _tiff_options(body), storage.destination(body)
    nodata = float(options["noData"]["floatValue"]) if "noData" in options else None
    _check_types(image, nodata)
    grid = _export_grid(image, body)
    sides = options.get("tileDimensions", dict.fromkeys(("width", "height"), storage.shard_size))
    shards = list(grid.split(sides["width"], sides["height"]))
    for row, col, shard in shards:
        bands = render(image, shard)
        if options.get("skipEmptyFiles") and not any(x.valid.any() for x in bands.values()):
            continue
        if current().switches.export_padding == "zero":
            outside = ~image.inside(shard.pixels()).reshape(shard.height, shard.width)
            bands = {name: Values(x.data, x.valid | outside) for name, x in bands.items()}
        content = encode_geotiff(bands, shard, nodata, options.get("cloudOptimized", False))
        switches = current().switches
        offsets = f"{destination.separator}{row:010d}-{col:010d}"
        suffix = f"{offsets}.tif" if len(shards) > 1 or switches.export_lone_offsets else ".tif"
        destination.upload(suffix, content, "image/tiff")
    return Outcome.of_grid(destination.uri, grid)


def requested_table(body: dict) -> Collection:
    table = evaluate(body.get("expression"))
    if not isinstance(table, Collection):
        raise ServiceError("The expression must evaluate to a collection.")
    return table


def _csv(table: Collection, selectors: list[str] | None) -> bytes:
    rows = [describe_row(feature) for feature in table.elements]
    # Without selectors, the first feature decides the columns.
    columns = selectors or [INDEX, *(rows[0]["properties"] if rows else ()), ".geo"]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        geometry = row.get("geometry") or {"type": "MultiPoint", "coordinates": []}
        geo = json.dumps(geometry, separators=(",", ":"))
        cells = row["properties"] | {INDEX: row.get("id"), ".geo": geo}
        writer.writerow("" if cells.get(key) is None else as_text(cells[key]) for key in columns)
    return file.getvalue().encode()


def _check_storable(feature: Feature) -> None:
    if feature.geometry is None:
        raise ServiceError("Unable to export features with null geometry.")
    if len(feature.ordinary_properties()) > MAX_COLUMNS:
        raise ServiceError(f"Unable to export table: it has more than {MAX_COLUMNS} columns.")
    for name, value in feature.properties.items():
        if isinstance(value, str) and len(value) > MAX_STRING:
            raise ServiceError(
                f"Unable to export table: the string in '{name}' has {len(value)} characters, "
                f"which exceeds the limit of {MAX_STRING}."
            )
        if not isinstance(value, str | int | float | None):
            raise ServiceError(f"Unable to encode value '{name}' of feature '{feature.index}'.")


def export_table(body: dict, storage: Storage) -> Outcome:
    table = requested_table(body)
    if "assetExportOptions" not in body:
        destination = storage.destination(body)
        destination.upload(".csv", _csv(table, body.get("selectors")), "text/csv")
        return Outcome(destination.uri, len(table.elements))

    if not table.elements:
        raise ServiceError("Table is empty.")
    for feature in table.elements:
        _check_storable(feature)
    # An asset keeps neither ids nor order. Reversing shows up any reader that does not sort.
    stored = [x.with_properties({INDEX: f"{i:020x}"}) for i, x in enumerate(table.elements[::-1])]
    return Outcome(_store(body, Asset("TABLE", stored)), len(stored))
