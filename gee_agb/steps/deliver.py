"""Get a raster to where it was asked for: tile by tile to a file, or by an export."""

import logging
import math
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.asset_ids import asset_to_make
from gee_agb.engines.earthengine.cost import PLACE_SIDE, Cost, Work
from gee_agb.engines.earthengine.storage import Location, upload
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import SettingError, SourceError
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, check_writable, work_folder
from gee_agb.geo.grid import Window
from gee_agb.mapping.job import SAMPLE_PIXELS, RasterJob
from gee_agb.mapping.manifest import Manifest, manifest_path, sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer

log = logging.getLogger(__name__)

EXPORT_FLAGS = "--to-asset ID, --drive FOLDER or --bucket BUCKET"


def check_destination(out: PathLike | None, settings: RasterSettings) -> None:
    if out is not None:
        check_raster_name(out)
        check_writable(out)
    if settings.bucket:
        Location.parse(settings.bucket)
    if settings.to_asset:
        asset_to_make(settings.to_asset, "any")
    if len(settings.destinations) > 1:
        raise SettingError(f"Give only one of {' and '.join(settings.destinations)}.")
    if settings.drive and ({"/", "\\"} & set(settings.drive) or not settings.drive.strip()):
        raise SettingError("--drive takes the name of one folder in Google Drive, and not a path.")
    if settings.drive and out:
        raise SettingError(
            "gee-agb cannot download from Google Drive. Leave out --out, download the folder "
            "yourself, and give it to `fetch`. Or use --to-asset with --out."
        )
    if settings.trial and (out or not settings.destinations):
        raise SettingError(
            f"--trial exports only one block. Give {EXPORT_FLAGS}, and leave out --out."
        )


def cost_of(manifest: Manifest, requests: int, export: str | None = None) -> Cost | None:
    """For so many tiles, or blocks of an export."""
    if not (stack := manifest.stack).is_on_server:
        return None
    # A map also reads a sample of pixels. Those in one tile of the server's share its cost.
    places = min(SAMPLE_PIXELS, math.ceil(stack.region_mask().in_pixels.area / PLACE_SIDE**2))
    return Work(stack).of_raster(requests, places if manifest.map else 0, export)


def deliver(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    if (settings.to_asset or settings.drive) and not job.manifest.runs_on_server:
        can_move = job.manifest.stack.is_on_server
        raise SettingError(
            f"{settings.destinations[0]} works only for results that Earth Engine computes. This "
            f"{job.manifest.kind} is computed on your machine. Use --out instead"
            + (", or add --via trees or --via smile." if can_move else ".")
        )
    if out is not None:
        protect_files(out, job.manifest, settings.picture)
    if job.manifest.map and settings.dry_run:
        with suppress(NoReply):
            job.sample()
    if not job.manifest.stack.is_on_server:
        return _by_tiles(job, out, settings)
    if settings.destinations and job.manifest.runs_on_server:
        from gee_agb.steps.exports import start_export

        return start_export(job, out, settings)
    from gee_agb.engines.earthengine.engine import tile_shape

    stack = job.manifest.stack
    tiles = _in_region(stack, stack.grid.window.tiles(*tile_shape(2, len(stack.features))))
    return _by_tiles(replace(job, requests=len(tiles)), out, settings)


def _by_tiles(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    """Compute the raster here. With a bucket, it is then uploaded with its sidecars."""
    if settings.trial and job.manifest.map:
        raise SettingError(
            "--trial works only for exports. --via tiles predicts on this machine, and exports "
            "nothing."
        )
    manifest, access, engine = job.manifest, job.access, job.engine
    whole, side = manifest.stack.grid.window, settings.tile_size
    tiles = _in_region(manifest.stack, whole.tiles(side, side) if side else engine.tiles())
    download = 4 * engine.layer_count * sum(t.size for t in tiles) * manifest.stack.is_on_server
    download = download or access.download_bytes(engine)
    work = {"tiles": len(tiles), "download_bytes": download, "cost": cost_of(manifest, len(tiles))}
    plan = Plan.of(manifest.stack, len(manifest.bands), **work)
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
    if plan.cost and not settings.yes and not (work_folder(path) / manifest.digest()).exists():
        plan.cost.ask_first()
    with raster_writer(path, manifest) as writer:
        cluster = access.cluster_for(manifest.stack)
        shares = writer.fill(tiles, job.for_workers() if cluster else job, engine.threads, cluster)
        try:
            job.check(shares)
        except SourceError:
            writer.discard()
            raise

        def sidecars(raster: Path) -> None:
            if manifest.map:
                from gee_agb.tables.write import write_table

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


def _in_region(stack: Stack, tiles: Iterable[Window]) -> list[Window]:
    return list(filter(stack.region_mask().touches, tiles))
