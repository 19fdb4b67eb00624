"""The live checks that start tasks: exports to each destination, and what assets do."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import assets, tasks
from gee_agb.engines.earthengine.asset_ids import RECORD
from gee_agb.engines.earthengine.storage import Location
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.features import layers as p
from gee_agb.features.stack import AssetBand, Stack
from gee_agb.geo.grid import Pixels
from gee_agb.mapping.destinations import destination_of
from gee_agb.mapping.export import DRIVE, Export
from gee_agb.mapping.exporter import Exporter, ExportStatus
from gee_agb.mapping.job import Graph
from gee_agb.mapping.manifest import Band, Manifest
from gee_agb.steps.known_answers import GRID, STACK, compare, expect, made_up_layers

DRIVE_FOLDER = "gee-agb-check"


def bucket_export(access: Access) -> str:
    """A thin strip: one block of two files, and one of a single file."""
    stack = STACK.changed(grid=GRID.model_copy(update={"width": 8200, "height": 3}))
    layers, bucket = _layers(), str(access.settings.bucket)
    export = Export.of(_manifest(stack, layers), bucket, 8192, access.session.project)
    _run(access, export, layers)
    found, folder = _fetched(access, export), Location.parse(export.url)
    for name in access.storage.files(folder):
        access.storage.delete(folder / name)
    compare(found, _expected(stack, layers), "export")
    return "on the grid, with its mask"


def asset_export(access: Access) -> str:
    """Two blocks and their record. Their pyramid is the mean, as a user's upload has it."""
    session, layers = access.session, _layers()
    with _scratch_asset(access) as asset:
        export = Export.at(_manifest(STACK, layers), asset, GRID.height, session.project)
        status = _run(access, export, layers)
        expected = _expected(STACK, layers)
        compare(_fetched(access, export), expected, "export")
        record = assets.read_record(session, asset)
        expect(record == {RECORD: export.model_dump_json()}, "its record differs")
        expect(status.eecu_hours > 0, "its tasks report no cost")

        # The centres of pixels three times the size are those of every third pixel.
        sizes = {"pixel_width": 3 * GRID.pixel_width, "pixel_height": 3 * GRID.pixel_height}
        coarse = GRID.model_copy(update=sizes | {"width": 5, "height": 4})
        classes = AssetBand(asset=asset, band="classes", collection=True)
        stack = STACK.changed(grid=coarse, rasters={"classes": classes})
        found = access.engine(stack, [p.Raster("classes", "nearest")]).read(coarse.window)
        compare(found[0], expected[-1, 1::3, 1::3], "class layer")

        before = assets.described(session, classes, GRID)["version"]
        first, second = (f"{asset}/{block.name}" for block in status.blocks)
        has_time = assets.described(session, AssetBand(asset=first, band=""), GRID)["version"]
        assets.delete(session, second)
        after = assets.described(session, classes, GRID)["version"]
        expect(has_time and before != after, "a changed asset cannot be told from the old one")
    return "on the grid, with its mask, record, cost and version; classes read below the pyramid"


def drive_export(access: Access) -> str:
    name = f"x_{uuid.uuid4().hex[:10]}"  # a job of its own each time
    layers: dict[str, p.Layer] = {name: p.Position("x")}
    url, project = DRIVE + DRIVE_FOLDER, access.session.project
    export = Export.at(_manifest(STACK, layers), url, GRID.width, project)
    _run(access, export, layers)
    return (
        f"the tasks finished. To check their files, download '{DRIVE_FOLDER}' from Drive and run "
        f"`gee-agb fetch {export.id} --drive FOLDER --out check.tif`; then delete it"
    )


def repeated_start(access: Access) -> str:
    """A request that is sent twice must start one task, which the list must soon show."""
    session, name = access.session, f"gee-agb-check-{uuid.uuid4().hex[:10]}-a1"
    with _scratch_asset(access) as asset:
        assets.make(session, assets.root(session))
        for _ in range(2):
            tasks.start_table(session, assets.text_table("gee-agb"), name, tasks.ToAsset(asset))
        tasks.wait_for(session, "Checking", {name.removesuffix("-a1"): 1})
        count = sum(one["metadata"].get("description") == name for one in session.operations())
    return expect(count == 1, f"two requests started {count} task(s)")


@contextmanager
def _scratch_asset(access: Access) -> Iterator[str]:
    session = access.session
    asset = f"{assets.root(session)}/gee-agb-check-{uuid.uuid4().hex[:10]}"
    try:
        yield asset
    finally:
        is_collection = assets.export_in(assets.about(session, asset))
        for name in assets.children(session, asset) if is_collection else ():
            assets.delete(session, f"{asset}/{name}")
        assets.delete(session, asset)
        assets.delete(session, assets.record_of(asset))


def _layers() -> dict[str, p.Layer]:
    x, y = p.Position("x"), p.Position("y")
    turn = p.apply("floor", x) + p.apply("floor", y) * 2
    classes = p.apply("bitwise_and", turn, 3) * 4 + 1
    return {"x": x, "holed": made_up_layers()["masks"][0], "classes": classes}


def _manifest(stack: Stack, layers: dict[str, p.Layer]) -> Manifest:
    return Manifest(kind="features", bands=tuple(Band(name=name) for name in layers), stack=stack)


def _expected(stack: Stack, layers: dict[str, p.Layer]) -> Pixels:
    return LocalEngine(stack, list(layers.values())).read(stack.grid.window)


def _run(access: Access, export: Export, layers: dict[str, p.Layer]) -> ExportStatus:
    destination, graph = (
        destination_of(export, access),
        Graph(export.manifest.stack, layers, {}, []),
    )
    with tempfile.TemporaryDirectory() as folder:
        (record := Path(folder, RECORD)).write_text(export.model_dump_json(), encoding="utf-8")
        destination.prepare(lambda: [record])
    exporter = Exporter(access.session, destination, export, lambda: graph)
    exporter.start()
    status = exporter.follow()
    if not export.url.startswith("gs://"):
        tasks.wait_for(access.session, "Checking", {export.record_task: 1})
    return status


def _fetched(access: Access, export: Export) -> Pixels:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, rasterio.Env():
        reader = destination_of(export, access).reader(Path(folder))
        return reader.read(export.manifest.stack.grid.window)
