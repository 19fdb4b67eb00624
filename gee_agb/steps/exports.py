"""Exports to Cloud Storage: starting one, and the `tasks` and `fetch` steps."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.storage import Location, Missing
from gee_agb.engines.settings import AccountSettings, RasterSettings, RunSettings, WorkSettings
from gee_agb.errors import OutputError, SettingError, listing
from gee_agb.files import PathLike, home, staged
from gee_agb.mapping.export import RECORD, Export, Exporter, ExportStatus, Shards
from gee_agb.mapping.job import Graph, RasterJob
from gee_agb.mapping.manifest import sample_path
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer
from gee_agb.models.model import Model, load_model
from gee_agb.progress import confirm
from gee_agb.settings import check_keys, read
from gee_agb.steps.deliver import draw, picture_path
from gee_agb.tables.write import write_table

log = logging.getLogger(__name__)

LARGE_BLOCKS = 6
FETCH_TILE = 1024, 1024
MODEL, SAMPLE = "model.agb", sample_path("map.tif").name


def start_export(job: RasterJob, out: PathLike | None, settings: RasterSettings) -> RasterResult:
    """Start the blocks that are not yet done or under way. With `out`, wait and fetch them."""
    manifest, model, access = job.manifest, job.model, job.access
    export = Export.of(manifest, str(settings.bucket), settings.block_size, access.session.project)
    blocks = len(export.blocks())
    plan = Plan.of(manifest.stack, len(manifest.bands), blocks=blocks)
    result = RasterResult(plan, manifest, url=export.url, export=export.id)
    exporter = _exporter(export, access, lambda: model)
    folder = _records() / export.id
    if settings.dry_run:
        exporter.start(exporter.trial_block() if settings.trial else None)
        return replace(result, requests=access.recorded)
    log.info("%s", plan)
    is_new = RECORD not in access.storage.files(export.folder)
    offer = "This is a large export. Try one block first, to learn its cost?"
    is_trial = settings.trial or (is_new and not out and blocks >= LARGE_BLOCKS and confirm(offer))
    if model:  # it holds the plots' locations, so it stays on this machine
        model.save(folder / MODEL)
    with staged(folder / RECORD) as temporary:
        temporary.write_text(export.model_dump_json(), encoding="utf-8")
    if is_new:
        if manifest.map:
            write_table(job.sample(), folder / SAMPLE)
            access.storage.upload(folder / SAMPLE, export.folder / SAMPLE)
        access.storage.upload(folder / RECORD, export.folder / RECORD)
    within = exporter.trial_block() if is_trial else None
    status = exporter.start(within)
    if is_trial or out:
        status = exporter.follow(within)
    if out:
        result = _fetch(export, out, access)
    return replace(result, tasks=status.counts, eecu_hours=status.eecu_hours_in_all)


def tasks(
    export: str | None = None,
    *,
    follow: bool = False,
    retry: bool = False,
    cancel: bool = False,
    **settings: Any,
) -> list[ExportStatus]:
    """How exports stand: the one named by id or gs:// folder, else the recent ones.

    `retry` starts every block that is not done or under way, `follow` waits for them, and
    `cancel` stops them. With no export named, those act on the latest.
    """
    check_keys(settings, AccountSettings)
    if cancel and (follow or retry):
        raise SettingError("--cancel cannot go with --follow or --retry.")
    given = Access(read(RunSettings, settings))
    chosen = [_find(export, given)] if export or follow or retry or cancel else _recent()[:10]
    statuses, by_project = [], {}
    for one in chosen:
        project = given.settings.project or one.project
        if project not in by_project:
            by_project = {project: Access(RunSettings(project=project))}  # the client holds one
        exporter = _exporter(one, by_project[project], lambda one=one: _stored_model(one))  # type: ignore[misc]
        status = exporter.cancel() if cancel else exporter.start() if retry else exporter.status()
        statuses.append(exporter.follow() if follow else status)
    return statuses


def fetch(export: str | None = None, *, out: PathLike, **settings: Any) -> RasterResult:
    """Download an export, named by id or gs:// folder or else the latest, as one raster."""
    check_keys(settings, WorkSettings)
    check_raster_name(out)
    access = Access(read(RunSettings, settings))
    found = _find(export, access)
    log.info("Fetching export %s from %s.", found.id, found.url)
    return _fetch(found, out, access)


def _fetch(export: Export, out: PathLike, access: Access) -> RasterResult:
    manifest, shards = export.manifest, Shards(access.storage, export)
    job = RasterJob(manifest, None, access)
    protect_files(out, manifest)

    def sidecars(raster: Path) -> None:
        if manifest.map:
            with suppress(Missing):
                access.storage.download(export.folder / SAMPLE, sample_path(raster))
        draw(raster)

    with raster_writer(out, manifest) as writer:
        shards.download(writer.folder)
        writer.fill(FETCH_TILE, lambda window: job.clipped(window, shards.read), access.cores)
        manifest = writer.finish(access.cores, sidecars)
    plan = Plan.of(manifest.stack, len(manifest.bands))
    return RasterResult(plan, manifest, Path(out), picture_path(out), export.url, export.id)


def _exporter(export: Export, access: Access, model: Callable[[], Model | None]) -> Exporter:
    def graph() -> Graph:
        return RasterJob(export.manifest, model(), access, len(export.blocks())).graph

    storage = None if access.settings.dry_run else access.storage
    return Exporter(access.session, storage, export, graph)


def _stored_model(export: Export) -> Model | None:
    path = _records() / export.id / MODEL
    if export.manifest.map and not path.exists():
        raise OutputError(
            "This export was started on another machine. Run its `map` command again."
        )
    return load_model(path) if export.manifest.map else None


def _records() -> Path:
    return home() / "exports"


def _recent() -> list[Export]:
    paths = sorted(_records().glob(f"*/{RECORD}"), key=lambda path: -path.stat().st_mtime_ns)
    return [_read(path) for path in paths]


def _find(name: str | None, access: Access) -> Export:
    if name and name.startswith("gs://"):
        with tempfile.TemporaryDirectory() as folder:
            return _read(
                _downloaded(Location.parse(name.removesuffix(RECORD)), Path(folder), access)
            )
    recent = _recent()
    for export in recent:
        if not name or export.id == name:
            return export
    known = f" It knows {listing(export.id for export in recent)}." if recent else ""
    raise OutputError(
        f"This machine has started no export{f' called {name}' if name else ''}.{known} "
        "Name one by its gs:// folder."
    )


def _downloaded(folder: Location, to: Path, access: Access) -> Path:
    records = [name for name in access.storage.files(folder) if Path(name).name == RECORD]
    if len(records) != 1:
        found = listing(folder / name.removesuffix(RECORD) for name in records)
        raise OutputError(
            f"{folder} holds several exports: {found}."
            if records
            else f"{folder} holds no export of gee-agb's."
        )
    access.storage.download(folder / records[0], to / RECORD)
    return to / RECORD


def _read(path: Path) -> Export:
    try:
        return Export.model_validate_json(path.read_bytes())
    except ValidationError:
        raise OutputError(f"{path} is damaged, or from a newer gee-agb.") from None
