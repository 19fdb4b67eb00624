"""Exports from Earth Engine: starting one, and the `tasks` step."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.asset_ids import (
    RECORD,
    asset_to_make,
    recent_records,
    records_folder,
)
from gee_agb.engines.earthengine.classifiers import delete_tree_assets
from gee_agb.engines.settings import AccountSettings, RasterSettings, RunSettings
from gee_agb.errors import OutputError, SettingError
from gee_agb.files import PathLike, staged
from gee_agb.mapping.destinations import destination_of
from gee_agb.mapping.export import DRIVE, Export
from gee_agb.mapping.exporter import Exporter, ExportStatus
from gee_agb.mapping.job import Graph, RasterJob
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.shards import drive_files
from gee_agb.models.model import Model, load_model
from gee_agb.progress import confirm
from gee_agb.settings import read, takes
from gee_agb.sources.changes import check_unchanged
from gee_agb.steps.deliver import cost_of
from gee_agb.steps.fetch import SAMPLE, drive_folder, fetch_export, find_export, read_export
from gee_agb.tables.write import write_table

log = logging.getLogger(__name__)

LARGE_BLOCKS = 6
MODEL = "model.agb"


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
    status.note_cost()
    if out:
        result = fetch_export(export, out, access)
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
        raise SettingError("--cancel cannot be used with --follow or --retry.")
    given, on_disk = Access(read(RunSettings, settings)), drive_folder(export, drive)
    if export or on_disk or follow or retry or cancel:
        chosen = [find_export(export, on_disk, given)]
    else:
        chosen = [read_export(path.read_bytes(), path) for path in recent_records()[:10]]
    statuses = []
    for one in chosen:
        access = Access(RunSettings(project=given.settings.project or one.project))
        exporter = _stored_exporter(one, access)
        status = _retry(one, exporter, access, on_disk) if retry else None
        status = exporter.cancel() if cancel else exporter.follow() if follow else status
        statuses.append(status or exporter.status())
        statuses[-1].note_cost()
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
