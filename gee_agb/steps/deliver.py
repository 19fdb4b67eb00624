"""Get a raster to where it was asked for: tile by tile to a file, or by export to a bucket."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.storage import Location, upload
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import SettingError, SourceError
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, check_writable
from gee_agb.geo.grid import Window
from gee_agb.mapping.job import RasterJob
from gee_agb.mapping.manifest import manifest_path, sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer
from gee_agb.tables.write import write_table

log = logging.getLogger(__name__)


def check_destination(out: PathLike | None, settings: RasterSettings) -> None:
    if out is not None:
        check_raster_name(out)
        check_writable(out)
    if settings.bucket:
        Location.parse(settings.bucket)
    if settings.trial and (out or not settings.bucket):
        raise SettingError("--trial exports one block to a bucket: give --bucket, and no --out.")


def deliver(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    if out is not None:
        protect_files(out, job.manifest, settings.picture)
    if job.manifest.map and settings.dry_run:
        with suppress(NoReply):
            job.sample()
    if not job.manifest.stack.is_on_server:
        return _by_tiles(job, out, settings)
    if settings.bucket and job.manifest.runs_on_server:
        from gee_agb.steps.exports import start_export

        return start_export(job, out, settings)
    from gee_agb.engines.earthengine.engine import tile_shape

    shape = tile_shape(2, len(job.manifest.stack.features))
    return _by_tiles(replace(job, requests=len(_tiles(job.manifest.stack, shape))), out, settings)


def _by_tiles(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    """Compute the raster here. With a bucket, it is then uploaded with its sidecars."""
    if settings.trial and job.manifest.map:
        raise SettingError("--trial is for exports, and --via tiles predicts on this machine.")
    manifest, access, engine = job.manifest, job.access, job.engine
    shape = (settings.tile_size,) * 2 if settings.tile_size else engine.tile_shape
    tiles = _tiles(manifest.stack, shape)
    download = 4 * engine.layer_count * sum(t.size for t in tiles) * manifest.stack.is_on_server
    plan = Plan.of(manifest.stack, len(manifest.bands), tiles=len(tiles), download_bytes=download)
    if settings.dry_run:
        with suppress(NoReply):
            access.read_windows("Planning", engine, tiles)
        return RasterResult(plan, manifest, requests=access.recorded)
    log.info("%s", plan)
    if settings.bucket:
        access.storage.files(Location.parse(settings.bucket) / "gee-agb-check")  # fail early
    # With only a bucket to go to, the file is made under a name that a second run will find again.
    scratch = Path(tempfile.gettempdir(), f"gee-agb-{manifest.digest()}", f"{manifest.kind}.tif")
    path = Path(out or scratch)
    with raster_writer(path, manifest) as writer:
        cluster = access.cluster_for(manifest.stack)
        shares = writer.fill(shape, job.for_workers() if cluster else job, engine.threads, cluster)
        try:
            job.check(shares)
        except SourceError:
            writer.discard()
            raise

        def sidecars(raster: Path) -> None:
            if manifest.map:
                write_table(job.sample(shares), sample_path(raster))
            if settings.picture:
                draw(raster)

        finished = writer.finish(access.cores, sidecars)
    result = RasterResult(plan, finished, path, picture_path(path) if settings.picture else None)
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


def draw(raster: Path) -> None:
    from gee_agb.report.raster_picture import draw_raster

    draw_raster(raster, picture_path(raster))


def _tiles(stack: Stack, shape: tuple[int, int]) -> list[Window]:
    return list(filter(stack.region_mask().touches, stack.grid.window.tiles(*shape)))
