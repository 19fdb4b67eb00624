"""Get a raster to where it was asked for: tile by tile to a file, or by export to a bucket."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gee_agb.engines.access import Access
from gee_agb.engines.base import Engine
from gee_agb.engines.earthengine.storage import Location, upload
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import SettingError
from gee_agb.features.stack import Outline, Stack
from gee_agb.files import PathLike, check_writable, refuse_overwrite
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Pixels, Window
from gee_agb.mapping.manifest import Manifest, manifest_path, sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.writer import check_raster_name, raster_writer
from gee_agb.parallel import run_tasks

log = logging.getLogger(__name__)


def check_destination(out: PathLike | None, settings: RasterSettings) -> None:
    if out is not None:
        check_raster_name(out)
        check_writable(out)
    if settings.bucket:
        Location.parse(settings.bucket)
    if settings.trial and (out or not settings.bucket):
        raise SettingError("--trial exports one block to a bucket: give --bucket, and no --out.")


def tiles_of(stack: Stack, shape: tuple[int, int]) -> list[Window]:
    outline = Outline(stack)
    return [tile for tile in stack.grid.window.tiles(*shape) if outline.touches(tile)]


def by_tiles(
    manifest: Manifest,
    engine: Engine,
    make_tile: Callable[[Window], Pixels],
    out: PathLike | None,
    access: Access,
    settings: RasterSettings,
    beside: Callable[[Path], None] = lambda raster: None,
) -> RasterResult:
    """`beside` writes further files beside the raster. With a bucket, all are then uploaded."""
    stack = manifest.stack
    refuse_overwrite(out, *_input_files(manifest))
    shape = (settings.tile_size,) * 2 if settings.tile_size else engine.tile_shape
    tiles = tiles_of(stack, shape)
    download = 4 * engine.layer_count * sum(t.size for t in tiles) * (stack.engine == "earthengine")
    plan = Plan.of(stack, len(manifest.bands), tiles=len(tiles), download_bytes=download)
    if access.dry_run:
        if stack.engine == "earthengine":
            run_tasks("Planning", tiles, lambda tile: engine.read(tile).shape, threads=1)
        return RasterResult(plan, manifest, requests=access.planned)
    log.info("%s", plan)
    if settings.bucket:
        access.storage.files(Location.parse(settings.bucket) / "gee-agb-check")  # fail early
    # With only a bucket to go to, the file is made under a name that a second run will find again.
    scratch = Path(tempfile.gettempdir(), f"gee-agb-{manifest.digest()}", f"{manifest.kind}.tif")
    path = Path(out or scratch)
    with raster_writer(path, manifest) as writer:
        writer.fill(shape, make_tile, engine.threads)
        manifest = writer.finish(access.cores, companions(beside, settings.picture))
    result = RasterResult(plan, manifest, path, picture_path(path) if settings.picture else None)
    if settings.bucket:
        files = [path, manifest_path(path), sample_path(path), picture_path(path)]
        result = replace(result, url=upload(access.storage, settings.bucket, *files))
        if out is None:
            for file in files:
                file.unlink(missing_ok=True)
            path.parent.rmdir()
            result = replace(result, path=None, picture=None)
    return result


def picture_path(raster: PathLike) -> Path:
    return Path(raster).with_suffix(".png")


def companions(beside: Callable[[Path], None], picture: bool = True) -> Callable[[Path], None]:
    def write(raster: Path) -> None:
        beside(raster)
        if picture:
            from gee_agb.report.raster_picture import draw_raster

            draw_raster(raster, picture_path(raster))

    return write


def _input_files(manifest: Manifest) -> set[str]:
    bands = [*manifest.stack.rasters.values()]
    bands += [
        b for s in manifest.stack.series.values() for c in s.scenes or () for b in c.files.values()
    ]
    bands += [manifest.map.mask.source] if manifest.map and manifest.map.mask else []
    return {band.path for band in bands if isinstance(band, BandFile)}
