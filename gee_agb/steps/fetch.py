"""The `fetch` step: find an export by any of its names, and join its blocks."""

import logging
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.asset_ids import (
    RECORD,
    is_own,
    recent_records,
    records_folder,
)
from gee_agb.engines.earthengine.cost import cost_path
from gee_agb.engines.earthengine.storage import Location
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import OutputError, ServiceError, listing
from gee_agb.files import PathLike
from gee_agb.mapping.destinations import destination_of
from gee_agb.mapping.export import DRIVE, Export
from gee_agb.mapping.job import RasterJob
from gee_agb.mapping.manifest import sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.shards import drive_files
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer
from gee_agb.settings import read, takes
from gee_agb.steps.deliver import draw, picture_path

log = logging.getLogger(__name__)

SAMPLE = sample_path("map.tif").name


@takes(WorkSettings)
def fetch(
    export: PathLike | None = None, *, out: PathLike, drive: PathLike | None = None, **settings: Any
) -> RasterResult:
    """Bring an export to this machine as one raster.

    It is named by its id, its gs:// folder, its asset, or its Drive folder once that is on this
    machine; else it is the latest. `drive` is that folder, if it holds several exports.
    """
    check_raster_name(out)
    run, on_disk = read(RunSettings, settings), drive_folder(export, drive)
    found = find_export(export, on_disk, Access(run))
    is_own_export = (records_folder() / found.id).exists()
    access = Access(replace(run, project=run.project or found.project) if is_own_export else run)
    log.info("Fetching export %s from %s.", found.id, found.url)
    result = fetch_export(found, out, access, on_disk)
    if is_own_export and not on_disk and not cost_path(found.id).exists():
        with suppress(ServiceError):  # the raster is made, whether or not its cost can be learnt
            _learn_cost(found, access)
    return result


def fetch_export(
    export: Export, out: PathLike, access: Access, on_disk: Path | None = None
) -> RasterResult:
    manifest, destination = export.manifest, destination_of(export, access, on_disk)
    job, own_sample = RasterJob(manifest, None, access), records_folder() / export.id / SAMPLE
    protect_files(out, manifest)

    def sidecars(raster: Path) -> None:
        if own_sample.exists():
            shutil.copyfile(own_sample, sample_path(raster))
        elif manifest.map:
            destination.companion(SAMPLE, sample_path(raster))
        draw(raster)

    with raster_writer(out, manifest) as writer:
        read_pixels, tiles, threads = destination.reader(writer.folder)
        writer.fill(tiles, lambda window: job.clipped(window, read_pixels), threads)
        manifest = writer.finish(access.cores, sidecars)
    plan = Plan.of(manifest.stack, len(manifest.bands))
    return RasterResult(plan, manifest, Path(out), picture_path(out), export.url, export.id)


def drive_folder(name: PathLike | None, drive: PathLike | None) -> Path | None:
    if drive and not Path(drive).expanduser().is_dir():
        raise OutputError(f"{drive} is not a folder on this machine. Download and unzip it first.")
    folder = Path(given).expanduser() if (given := drive or name) else None
    return folder if folder and folder.is_dir() else None


def find_export(name: PathLike | None, on_disk: Path | None, access: Access) -> Export:
    text = "" if name is None or Path(name).expanduser() == on_disk else str(name)
    if on_disk:
        return _in_drive_folder(text, on_disk)
    if text.startswith("gs://"):
        return _in_bucket(Location.parse(text.removesuffix(RECORD)), access)
    if is_own(text):
        return _in_asset(text.rstrip("/"), access)
    known = []
    for path in recent_records():
        export = read_export(path.read_bytes(), path)
        short_name = export.url.removeprefix(DRIVE).split("/assets/")[-1]
        if text in ("", export.id, short_name):
            return export
        known.append(export.id)
    raise OutputError(
        f"This machine has started no export{f' called {text}' if text else ''}."
        + (f" It knows {listing(known)}." if known else "")
        + " Give an export's gs:// folder or its asset. For Google Drive, download and unzip the "
        "folder, and give that."
    )


def _in_bucket(folder: Location, access: Access) -> Export:
    records = [name for name in access.storage.files(folder) if Path(name).name == RECORD]
    if len(records) != 1:
        found = listing(folder / name.removesuffix(RECORD) for name in records)
        raise OutputError(
            f"{folder} holds several exports: {found}."
            if records
            else f"{folder} holds no export from gee-agb."
        )
    with tempfile.TemporaryDirectory() as scratch:
        access.storage.download(folder / records[0], path := Path(scratch, RECORD))
        return read_export(path.read_bytes(), folder / records[0])


def _in_asset(asset: str, access: Access) -> Export:
    from gee_agb.engines.earthengine import assets

    if not (job := assets.export_in(assets.required(access.session, asset))):
        raise OutputError(f"{asset} is not an export from gee-agb.")
    text = assets.export_record(access.session, asset, job)
    return read_export(text, assets.record_of(asset)).model_copy(update={"url": asset})


def _in_drive_folder(job: str, folder: Path) -> Export:
    from gee_agb.mapping.asset_and_drive import drive_record

    exports = drive_files(folder)
    if not job and len(exports) > 1:
        raise OutputError(
            f"{folder} holds several exports: {listing(exports)}. "
            f"Name one, as in `{next(iter(exports))} --drive {folder}`."
        )
    if not (job := job or next(iter(exports), "")):
        raise OutputError(f"{folder} holds no export from gee-agb. Unzip any zip files in it.")
    if (own := records_folder() / job / RECORD).exists():
        return read_export(own.read_bytes(), own)
    if not (text := drive_record(exports.get(job, {})).get(RECORD)):
        raise OutputError(
            f"{folder} lacks gee-agb-{job}-record.csv, which describes the export. "
            "Download it from Drive too."
        )
    return read_export(text, folder)


def read_export(text: str | bytes, place: object) -> Export:
    try:
        return Export.model_validate_json(text)
    except ValidationError:
        raise OutputError(f"{place} is damaged, or from a newer gee-agb.") from None


def _learn_cost(export: Export, access: Access) -> None:
    from gee_agb.mapping.exporter import Exporter

    job, destination = RasterJob(export.manifest, None, access), destination_of(export, access)
    Exporter(access.session, destination, export, lambda: job.graph).status().note_cost()
