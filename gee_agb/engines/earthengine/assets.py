"""The user's assets: making room for them, keeping text in them, and telling when they change."""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import ee

from gee_agb.engines.earthengine import graph
from gee_agb.engines.earthengine.asset_ids import (
    COMPUTED_IMAGE,
    RECORD,
    expression_path,
    is_own,
    records_folder,
)
from gee_agb.engines.earthengine.faults import NotFound, TooBig
from gee_agb.engines.earthengine.session import Session
from gee_agb.errors import ServiceError, SettingError, SourceError
from gee_agb.features.stack import AssetBand
from gee_agb.files import staged
from gee_agb.geo.grid import WGS84, Grid, Window
from gee_agb.parallel import digest

CELL_CHARACTERS = 90_000  # a table's cell holds 100,000
MOST_ROWS = 200_000  # of a table of plots, zones or mask polygons

# The property by which a collection of blocks names the export that made it.
EXPORT_PROPERTY = "gee_agb_export"


def about(session: Session, asset: str) -> dict[str, Any] | None:
    """None if there is no such asset, and in a dry run."""
    try:
        return session.call(lambda: ee.data.getAsset(asset))
    except NotFound:
        return None


def required(session: Session, asset: str) -> dict[str, Any] | None:
    """None only in a dry run."""
    try:
        return session.call(lambda: ee.data.getAsset(asset))
    except NotFound:
        raise SourceError(
            f"The asset '{asset}' does not exist, or is not shared with you."
        ) from None


def children(session: Session, folder: str) -> list[str]:
    """The names within a folder or collection. There are none if it does not exist."""
    try:
        listed = session.call(lambda: ee.data.listAssets({"parent": folder})) or {}
    except NotFound:
        return []
    return [asset["name"].rpartition("/")[2] for asset in listed.get("assets", [])]


def delete(session: Session, asset: str) -> None:
    try:
        session.call(lambda: ee.data.deleteAsset(asset))
    except NotFound:  # also when the reply to a first try was lost
        return


def root(session: Session) -> str:
    return f"projects/{session.project}/assets"


def make(
    session: Session, asset: str, kind: str = "FOLDER", properties: dict[str, str] | None = None
) -> None:
    """Make a folder or collection, and those above it. A new project lacks even its root."""
    if about(session, asset):
        return
    if not re.fullmatch(r"projects/[^/]+/assets|users/[^/]+", asset):
        make(session, asset.rpartition("/")[0])
    try:
        session.call(lambda: ee.data.createAsset({"type": kind}, asset, properties))
    except ServiceError as error:
        if not about(session, asset):  # else a first try got through, but not its reply
            raise ServiceError(f"Cannot make the asset {asset}. {error}") from None


def text_table(text: str) -> ee.FeatureCollection:
    """Text of any length, in the numbered rows of a table that can be exported."""
    nowhere = ee.Geometry.Point([0, 0])  # an asset's rows must have a geometry
    cells = enumerate(cut(text, CELL_CHARACTERS))
    return ee.FeatureCollection([ee.Feature(nowhere, {"n": n, "text": t}) for n, t in cells])


def cut(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def packed(files: Mapping[str, str]) -> ee.FeatureCollection:
    """Small text files as one table, which is the only way for them into an asset or Drive."""
    return text_table(base64.b64encode(zlib.compress(json.dumps(files).encode())).decode())


def unpacked(rows: Iterable[Mapping[Any, Any]]) -> dict[str, str]:
    text = "".join(row["text"] for row in sorted(rows, key=lambda row: float(row["n"])))
    files: dict[str, str] = json.loads(zlib.decompress(base64.b64decode(text)))
    return files


def record_of(collection: str) -> str:
    """The table that holds an export's record. A collection can hold only images."""
    return f"{collection}_record"


def export_in(collection: dict[str, Any] | None) -> str | None:
    """The id of the export that made an asset, if one did."""
    return collection.get("properties", {}).get(EXPORT_PROPERTY) if collection else None


def read_record(session: Session, collection: str) -> dict[str, str]:
    """The files that an export left beside its collection."""
    table = record_of(collection)
    if not about(session, table):
        raise SourceError(
            f"{collection} cannot be read without the table {table}, which describes it. Ask its "
            "owner to share that table too. Or run `gee-agb tasks --retry` on the machine that "
            "started the export."
        )
    return unpacked(row["properties"] for row in session.rows(ee.FeatureCollection(table)) or [])


def export_record(session: Session, collection: str, export: str) -> str:
    """The record of the export that made a collection: this machine's copy, if it has one."""
    own = records_folder() / export / RECORD
    return own.read_text("utf-8") if own.exists() else read_record(session, collection)[RECORD]


def blocks_in(session: Session, collection: str) -> list[Window]:
    found = (re.fullmatch(r"r(\d+)-c(\d+)-(\d+)x(\d+)", n) for n in children(session, collection))
    return [Window(*map(int, name.groups())) for name in found if name]


def described(session: Session, band: AssetBand, grid: Grid) -> dict[str, Any]:
    """A layer's `collection`, and a `version` that changes whenever its pixels may have."""
    if band.expression:
        named = re.findall(r'"constantValue": "((?:projects|users)/[\w./:-]+)"', band.expression)
        versions = [_version(session, one, about(session, one), grid) for one in sorted(set(named))]
        return {"version": digest(versions)}
    if (found := required(session, band.asset)) is None:
        return {}
    if found["type"] not in ("IMAGE", "IMAGE_COLLECTION"):
        raise SourceError(f"The asset '{band.asset}' is a {found['type'].lower()}, not an image.")
    version = _version(session, band.asset, found, grid) if is_own(band.asset) else ""
    return {"collection": found["type"] != "IMAGE", "version": version}


def has_grid(session: Session, band: AssetBand) -> bool:
    """Whether a computed image has pixels of its own. If not, the service says one a degree."""
    own = session.call(graph.whole_image(band).select([band.band or 0]).projection().getInfo) or {}
    return (own.get("crs"), own.get("transform")) != (WGS84, [1, 0, 0, 0, 1, 0])


def _version(session: Session, asset: str, found: dict[str, Any] | None, grid: Grid) -> str:
    if not found or found["type"] != "IMAGE_COLLECTION":
        return str(found.get("updateTime", "")) if found else ""
    # A collection's own time need not change when one of its images does.
    near = ee.ImageCollection(asset).filterBounds(graph.rectangle(grid.bounds(), grid.crs))
    return digest(sorted(session.call(near.aggregate_array("system:version").getInfo) or []))


def band_names(session: Session, source: AssetBand) -> list[str] | None:
    """Those of an image, or of a collection's first. None in a dry run."""
    image = graph.members(source).first() if source.collection else graph.whole_image(source)
    names: list[str] | None = session.call(ee.Image(image).bandNames().getInfo)
    return names


def is_imagery(value: object) -> bool:
    return isinstance(value, ee.Image | ee.ImageCollection)


def is_shapes(value: object) -> bool:
    return isinstance(value, ee.Geometry | ee.Feature | ee.FeatureCollection)


def drawn_shapes(value: Any) -> list[dict[str, Any]] | None:
    """The GeoJSON geometries of an `ee` object that holds its own coordinates, as a drawn one does.

    None if only the service can tell them.
    """
    if isinstance(value, ee.Geometry):
        return None if value.func else [value.toGeoJSON()]
    arguments = getattr(value, "args", None) or {}
    is_made = isinstance(value, ee.ComputedObject) and value.func is not None
    name = value.func.getSignature()["name"] if is_made else ""
    if name == "Feature":
        return drawn_shapes(arguments.get("geometry"))
    if name == "Collection" and isinstance(arguments["features"], list):
        parts = [drawn_shapes(row) for row in arguments["features"]]
        return None if None in parts else [shape for part in parts for shape in part or ()]
    return None


def image_name(image: object) -> str:
    """What stands for an `ee.Image` in the settings. Its graph is kept under that name."""
    if isinstance(image, str):
        return image
    if not isinstance(image, ee.Image):
        raise SettingError(
            f"An ee.Image is needed here, but this is an ee.{type(image).__name__}. To turn a "
            "collection into an image, use `mosaic` or `median`."
        )
    text = image.serialize()
    name = COMPUTED_IMAGE + digest(text)
    with staged(expression_path(name)) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return name


def table_rows(session: Session, table: Any) -> list[dict[str, Any]] | None:
    """An asset's or an `ee` object's features, as GeoJSON in WGS84. None in a dry run."""
    try:
        rows = session.rows(ee.FeatureCollection(table).limit(MOST_ROWS + 1))
    except TooBig:
        raise SourceError(
            "That table is too large to read from Earth Engine. Export it, and give the file."
        ) from None
    if rows and len(rows) > MOST_ROWS:
        raise SourceError(f"That table has more than {MOST_ROWS:,} rows. Filter it first.")
    return rows
