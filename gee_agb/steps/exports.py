"""Exports from Earth Engine: starting one, and the `tasks` and `fetch` steps."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import assets
from gee_agb.engines.earthengine.asset_ids import (
    RECORD,
    asset_to_make,
    is_own,
    recent_records,
    records_folder,
)
from gee_agb.engines.earthengine.classifiers import delete_tree_assets
from gee_agb.engines.earthengine.cost import Work, cost_path
from gee_agb.engines.earthengine.storage import Location
from gee_agb.engines.settings import AccountSettings, RasterSettings, RunSettings, WorkSettings
from gee_agb.errors import OutputError, ServiceError, SettingError, listing
from gee_agb.files import PathLike, staged
from gee_agb.mapping.destinations import destination_of, drive_files, drive_record
from gee_agb.mapping.export import DRIVE, Export, Exporter, ExportStatus
from gee_agb.mapping.job import Graph, RasterJob
from gee_agb.mapping.manifest import sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer
from gee_agb.models.model import Model, load_model
from gee_agb.progress import confirm
from gee_agb.settings import read, takes
from gee_agb.sources.changes import check_unchanged
from gee_agb.steps.deliver import cost_of, draw, picture_path
from gee_agb.tables.write import write_table

log = logging.getLogger(__name__)

LARGE_BLOCKS = 6
MODEL, SAMPLE = "model.agb", sample_path("map.tif").name


def start_export(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    """Start the blocks that are not yet done or under way. With `out`, wait and fetch them."""
    manifest, model, access = job.manifest, job.model, job.access
    export = _export(job, settings)
    destination, plan = destination_of(export, access), _plan(export)
    result = RasterResult(plan, manifest, url=export.url, export=export.id)
    exporter = Exporter(
        access.session, destination, export, lambda: replace(job, requests=plan.blocks).graph
    )
    if settings.dry_run:
        exporter.start(exporter.trial_block() if settings.trial else None)
        return replace(result, requests=access.recorded)
    log.info("%s", plan)
    is_new = destination.is_new()
    is_trial = settings.trial or (not settings.yes and _asks(plan, exporter, is_new, bool(out)))
    folder = records_folder() / export.id
    if model:  # it holds the plots' locations, so it stays on this machine
        model.save(folder / MODEL)
    with staged(folder / RECORD) as temporary:
        temporary.write_text(export.model_dump_json(), encoding="utf-8")
    destination.prepare(lambda: _record(export, access, lambda: model))
    within = exporter.trial_block() if is_trial else None
    status = exporter.start(within)
    if is_trial or out:
        status = exporter.follow(within)
    _note_cost(status)
    if out:
        result = _fetch(export, out, access)
    return replace(result, plan=_plan(export), tasks=status.counts)


def _export(job: RasterJob, settings: RasterSettings) -> Export:
    project = job.access.session.project
    if settings.bucket:
        return Export.of(job.manifest, settings.bucket, settings.block_size, project)
    if settings.to_asset:
        url = asset_to_make(settings.to_asset, project)
    else:
        url = DRIVE + str(settings.drive).strip()
    return Export.at(job.manifest, url, settings.block_size, project)


def _plan(export: Export) -> Plan:
    manifest, blocks = export.manifest, len(export.blocks())
    cost = cost_of(manifest, blocks, export.id)
    return Plan.of(manifest.stack, len(manifest.bands), blocks=blocks, cost=cost)


def _asks(plan: Plan, exporter: Exporter, is_new: bool, has_out: bool) -> bool:
    """Ask at a terminal before a large export. True if the user wants one block first."""
    assert plan.cost is not None
    is_large = plan.blocks >= LARGE_BLOCKS or (plan.blocks > 1 and plan.cost.is_large)
    offer = "This is a large export. Try one block first, to learn its cost?"
    if is_new and is_large and not has_out and confirm(offer):
        return True
    if plan.cost.is_large and (is_new or "not started" in exporter.status().counts):
        plan.cost.ask_first()
    return False


def _record(export: Export, access: Access, model: Callable[[], Model | None]) -> list[Path]:
    """The files that go beside the blocks. The record is last, since it marks them as there."""
    folder = records_folder() / export.id
    if not export.manifest.map:
        return [folder / RECORD]
    if not (folder / SAMPLE).exists():
        write_table(RasterJob(export.manifest, model(), access).sample(), folder / SAMPLE)
    return [folder / SAMPLE, folder / RECORD]


def _note_cost(status: ExportStatus) -> None:
    if hours := status.eecu_hours_in_all:
        Work(status.export.manifest.stack).remember(status.export.id, hours, status.share_paid)


@takes(AccountSettings)
def tasks(
    export: PathLike | None = None,
    *,
    follow: bool = False,
    retry: bool = False,
    cancel: bool = False,
    drive: PathLike | None = None,
    **settings: Any,
) -> list[ExportStatus]:
    """How exports stand: the one named as for `fetch`, else the recent ones.

    `retry` starts every block that is not done or under way, `follow` waits for them, and
    `cancel` stops them. With no export named, those act on the latest.
    With a Drive folder on this machine, `retry` also starts the blocks that the folder lacks.
    """
    if cancel and (follow or retry):
        raise SettingError("--cancel cannot go with --follow or --retry.")
    given, on_disk = Access(read(RunSettings, settings)), _drive_folder(export, drive)
    if export or on_disk or follow or retry or cancel:
        chosen = [_find(export, on_disk, given)]
    else:
        chosen = [_read(path.read_bytes(), path) for path in recent_records()[:10]]
    statuses = []
    for one in chosen:
        access = Access(RunSettings(project=given.settings.project or one.project))
        exporter = _stored_exporter(one, access)
        status = _retry(one, exporter, access, on_disk) if retry else None
        status = exporter.cancel() if cancel else exporter.follow() if follow else status
        statuses.append(status or exporter.status())
        _note_cost(statuses[-1])
    return statuses


def _retry(
    export: Export, exporter: Exporter, access: Access, on_disk: Path | None
) -> ExportStatus:
    if (records_folder() / export.id / RECORD).exists():
        destination = destination_of(export, access)
        destination.prepare(lambda: _record(export, access, lambda: _stored_model(export)))
    return exporter.start(files=drive_files(on_disk).get(export.id, {}) if on_disk else None)


@takes(AccountSettings)
def delete_trees(**settings: Any) -> list[str]:
    """Delete the assets in which large models were sent to Earth Engine, and give their ids."""
    return delete_tree_assets(Access(read(RunSettings, settings)).session)


@takes(WorkSettings)
def fetch(
    export: PathLike | None = None, *, out: PathLike, drive: PathLike | None = None, **settings: Any
) -> RasterResult:
    """Bring an export to this machine as one raster.

    It is named by its id, its gs:// folder, its asset, or its Drive folder once that is on this
    machine; else it is the latest. `drive` is that folder, if it holds several exports.
    """
    check_raster_name(out)
    run, on_disk = read(RunSettings, settings), _drive_folder(export, drive)
    found = _find(export, on_disk, Access(run))
    is_own_export = (records_folder() / found.id).exists()
    access = Access(replace(run, project=run.project or found.project) if is_own_export else run)
    log.info("Fetching export %s from %s.", found.id, found.url)
    result = _fetch(found, out, access, on_disk)
    if is_own_export and not on_disk and not cost_path(found.id).exists():
        with suppress(ServiceError):  # the raster is made, whether or not its cost can be learnt
            _note_cost(_stored_exporter(found, access).status())
    return result


def _fetch(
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


def _stored_exporter(export: Export, access: Access) -> Exporter:
    def graph() -> Graph:
        facts = export.manifest.map
        check_unchanged(export.manifest.stack, facts.mask if facts else None, access)
        return RasterJob(export.manifest, _stored_model(export), access, len(export.blocks())).graph

    return Exporter(access.session, destination_of(export, access), export, graph)


def _stored_model(export: Export) -> Model | None:
    path = records_folder() / export.id / MODEL
    if export.manifest.map and not path.exists():
        raise OutputError(
            "This export was started on another machine. Run its `map` command again."
        )
    return load_model(path) if export.manifest.map else None


def _drive_folder(name: PathLike | None, drive: PathLike | None) -> Path | None:
    if drive and not Path(drive).expanduser().is_dir():
        raise OutputError(f"{drive} is not a folder on this machine. Download and unzip it first.")
    folder = Path(given).expanduser() if (given := drive or name) else None
    return folder if folder and folder.is_dir() else None


def _find(name: PathLike | None, on_disk: Path | None, access: Access) -> Export:
    text = "" if name is None or Path(name).expanduser() == on_disk else str(name)
    if on_disk:
        return _in_drive_folder(text, on_disk)
    if text.startswith("gs://"):
        return _in_bucket(Location.parse(text.removesuffix(RECORD)), access)
    if is_own(text):
        return _in_asset(text.rstrip("/"), access)
    known = []
    for path in recent_records():
        export = _read(path.read_bytes(), path)
        short_name = export.url.removeprefix(DRIVE).split("/assets/")[-1]
        if text in ("", export.id, short_name):
            return export
        known.append(export.id)
    raise OutputError(
        f"This machine has started no export{f' called {text}' if text else ''}."
        + (f" It knows {listing(known)}." if known else "")
        + " Name one by its gs:// folder, its asset, or its Drive folder once you have unzipped it."
    )


def _in_bucket(folder: Location, access: Access) -> Export:
    records = [name for name in access.storage.files(folder) if Path(name).name == RECORD]
    if len(records) != 1:
        found = listing(folder / name.removesuffix(RECORD) for name in records)
        raise OutputError(
            f"{folder} holds several exports: {found}."
            if records
            else f"{folder} holds no export of gee-agb's."
        )
    with tempfile.TemporaryDirectory() as scratch:
        access.storage.download(folder / records[0], path := Path(scratch, RECORD))
        return _read(path.read_bytes(), folder / records[0])


def _in_asset(asset: str, access: Access) -> Export:
    if not (job := assets.export_in(assets.required(access.session, asset))):
        raise OutputError(f"{asset} is no export of gee-agb's.")
    text = assets.export_record(access.session, asset, job)
    return _read(text, assets.record_of(asset)).model_copy(update={"url": asset})


def _in_drive_folder(job: str, folder: Path) -> Export:
    exports = drive_files(folder)
    if not job and len(exports) > 1:
        raise OutputError(
            f"{folder} holds several exports: {listing(exports)}. "
            f"Name one, as in `{next(iter(exports))} --drive {folder}`."
        )
    if not (job := job or next(iter(exports), "")):
        raise OutputError(f"{folder} holds no export of gee-agb's. Unzip any zip files in it.")
    if (own := records_folder() / job / RECORD).exists():
        return _read(own.read_bytes(), own)
    if not (text := drive_record(exports.get(job, {})).get(RECORD)):
        raise OutputError(
            f"{folder} lacks gee-agb-{job}-record.csv, which says what the export is. "
            "Download it from Drive too."
        )
    return _read(text, folder)


def _read(text: str | bytes, place: object) -> Export:
    try:
        return Export.model_validate_json(text)
    except ValidationError:
        raise OutputError(f"{place} is damaged, or from a newer gee-agb.") from None
