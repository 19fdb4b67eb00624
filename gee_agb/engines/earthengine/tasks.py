"""Batch tasks that are never started twice.

A task's name and attempt number make both its description and its request id. The service starts
at most one task for an id, and lists tasks with their descriptions, so we need keep no record.
A start that is refused may use up its id with no task, so each attempt has a row of ids to try.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from time import monotonic, sleep
from typing import Any, NamedTuple

import ee
import shapely

from gee_agb.engines.earthengine import engine as sizes
from gee_agb.engines.earthengine.faults import AlreadyStarted, QueueFull, classify
from gee_agb.engines.earthengine.graph import Classifiers, lower, with_nodata
from gee_agb.engines.earthengine.session import Session, translated
from gee_agb.engines.earthengine.storage import Location
from gee_agb.errors import ServiceError
from gee_agb.features.layers import Layer
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import Window
from gee_agb.parallel import digest
from gee_agb.progress import progress
from gee_agb.throttle import TooManyRequests, TransientError

log = logging.getLogger(__name__)

MOST_IDS = 5000  # for one attempt
IDLE_POLLS = 30  # about ten minutes
FIRST_POLL_S, LONGEST_POLL_S = 1.0, 30.0
LONGEST_WAIT_S = 11 * 24 * 3600  # the service ends any task after ten days
LISTING_LAG_S = 120  # allowed for a new task to show in the list

_STATES = {
    "PENDING": "queued",
    "RUNNING": "running",
    "SUCCEEDED": "done",
    "FAILED": "failed",
    "CANCELLING": "cancelled",
    "CANCELLED": "cancelled",
}

MAX_VERTICES = 5000  # of the outline that one request carries


class ToAsset(NamedTuple):
    asset: str
    classes: tuple[str, ...] = ()  # the bands whose pyramid must not hold means


class ToDrive(NamedTuple):
    folder: str
    prefix: str


Target = Location | ToAsset | ToDrive


@dataclass(frozen=True)
class Task:
    """The latest attempt at a named task."""

    state: str = "not started"
    attempt: int = 0
    operation: str = ""
    error: str = ""
    progress: float = 0.0
    eecu_seconds: float = 0.0

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


def latest_tasks(session: Session) -> dict[str, Task]:
    """The project's tasks that we started, by name."""
    tasks: dict[str, Task] = {}
    for operation in session.operations():
        about = operation.get("metadata", {})
        found = re.fullmatch(r"(gee-agb-.+)-a(\d+)", about.get("description", ""))
        if found and int(found[2]) > tasks.get(found[1], Task()).attempt:
            tasks[found[1]] = Task(
                state=_STATES.get(about.get("state", ""), "queued"),
                attempt=int(found[2]),
                operation=operation["name"],
                error=operation.get("error", {}).get("message", ""),
                progress=about.get("progress", 0.0),
                eecu_seconds=float(about.get("batchEecuUsageSeconds", 0.0)),
            )
    return tasks


def next_id(name: str, last: Task) -> str:
    return f"{name}-a{last.attempt + 1}"


def start(session: Session, export: ee.batch.Task) -> bool:
    """Start an export whose description is its `next_id`. False in a dry run."""
    config = export.config
    assert config is not None
    is_image = export.task_type == ee.batch.Task.Type.EXPORT_IMAGE
    send = ee.data.exportImage if is_image else ee.data.exportTable
    description = config["description"]
    # Until when a task may yet show in the list, if a request started it and we never heard so.
    doubt_until = session.opened_at + LISTING_LAG_S  # an earlier run's request, to begin with
    has_lost_a_reply, used_ids = False, 0

    def request() -> Any:
        nonlocal doubt_until, has_lost_a_reply
        parts = (description, used_ids) if used_ids else (description,)
        try:
            return translated(
                lambda: send(f"gee-agb-{digest(session.project, *parts)}", dict(config))
            )
        except (QueueFull, TooManyRequests):
            doubt_until = doubt_until if has_lost_a_reply else 0  # a refusal starts nothing
            raise
        except TransientError:
            doubt_until, has_lost_a_reply = monotonic() + LISTING_LAG_S, True
            raise

    waits = _waits_for_room(session)
    while used_ids < MOST_IDS:
        try:
            return session.call(request) is not None
        except AlreadyStarted:
            if _shows_up(session, description, doubt_until):
                return True
            used_ids += 1
        except QueueFull:
            if next(waits, None) is None:
                raise
    raise ServiceError(
        f"Earth Engine has refused to start {description} {MOST_IDS} times. To start it as a new "
        "job, choose another block size, as in --set block_size=2048."
    )


def _waits_for_room(session: Session) -> Iterator[int]:
    """Yield after each wait at a full queue, for as long as tasks are leaving it."""
    log.info("The project's queue of tasks is full. Waiting for some tasks to finish.")
    unfinished, idle = -1, 0
    for poll in polls():
        before, unfinished = unfinished, sum(not one.get("done") for one in session.operations())
        idle = idle + 1 if unfinished == before else 0
        if idle >= IDLE_POLLS:
            return
        yield poll


def _shows_up(session: Session, description: str, until: float) -> bool:
    for poll in polls():
        listed = (one.get("metadata", {}).get("description") for one in session.operations())
        if description in listed:
            return True
        if monotonic() >= until:
            break
        if poll == 1:
            log.info("Checking whether an earlier request has already started %s.", description)
    return False


def start_table(
    session: Session, table: ee.FeatureCollection, task_id: str, to: ToAsset | ToDrive
) -> bool:
    """Export a table of text. False in a dry run."""
    if isinstance(to, ToAsset):
        return start(session, ee.batch.Export.table.toAsset(table, task_id, to.asset))
    return start(session, ee.batch.Export.table.toDrive(table, task_id, *to, "CSV", ["n", "text"]))


def cancel(session: Session, task: Task) -> None:
    session.call(lambda: ee.data.cancelOperation(task.operation))


def polls() -> Iterator[int]:
    """Yield at once, then after ever longer waits, for as long as a task can live."""
    waited = 0.0
    for number in count():
        yield number
        pause = min(FIRST_POLL_S * 1.5 ** min(number, 30), LONGEST_POLL_S)
        if (waited := waited + pause) > LONGEST_WAIT_S:
            return
        sleep(pause)


def wait_for(session: Session, label: str, attempts: Mapping[str, int]) -> None:
    """Wait until these attempts at the named tasks are done. One that fails raises its error."""
    waiting, listed_by = dict(attempts), monotonic() + LISTING_LAG_S
    with progress(label, len(waiting)) as advance:
        for _ in polls():
            known = latest_tasks(session)
            for name, attempt in list(waiting.items()):
                task = known.get(name, Task())
                if task.attempt < attempt:
                    task = Task("queued" if monotonic() < listed_by else "not started")
                if task.state == "done":
                    del waiting[name]
                    advance(1)
                elif not task.is_active:
                    raise classify(task.error or task.state)
            if not waiting:
                return
    raise ServiceError("Earth Engine never finished the task.")


def start_block(
    session: Session,
    stack: Stack,
    layers: Mapping[str, Layer],
    classifiers: Classifiers,
    block: Window,
    *,
    task_id: str,
    to: Target,
    shard_side: int,
    splits: int,
) -> None:
    """`splits` is how many times the block has been halved for being too big."""
    image = clipped(lower(stack, named_for_server(layers), block, classifiers), stack, block)
    where: dict[str, Any] = {
        "description": task_id,
        # With `scale` or `region` instead, the service would choose the pixels' edges itself.
        "crs": stack.grid.crs,
        "crsTransform": list(stack.grid.part(block).transform),
        "dimensions": f"{block.width}x{block.height}",
        "maxPixels": 2 * block.size,
        # Memory runs out within a tile, so a smaller block alone would fail the same way.
        "shardSize": sizes.server_tile(sizes.widest_image(layers.values())) >> splits,
    }
    options = {"cloudOptimized": True, "noData": NODATA}
    files: dict[str, Any] = where | {"fileDimensions": shard_side, "formatOptions": options}
    exports = ee.batch.Export.image
    if isinstance(to, ToAsset):
        policy = {".default": "mean"} | dict.fromkeys(to.classes, "sample")
        export = exports.toAsset(image, assetId=to.asset, pyramidingPolicy=policy, **where)
    elif isinstance(to, ToDrive):
        export = exports.toDrive(
            with_nodata(image), folder=to.folder, fileNamePrefix=to.prefix, **files
        )
    else:
        export = exports.toCloudStorage(
            with_nodata(image), bucket=to.bucket, fileNamePrefix=to.path, **files
        )
    start(session, export)


def valid_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, that of its band as the service allows it."""
    return {
        name: name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) else f"band_{number}"
        for number, name in enumerate(names, start=1)
    }


def named_for_server(layers: Mapping[str, Layer]) -> dict[str, Layer]:
    return {band: layers[name] for name, band in valid_names(layers).items()}


def clipped(image: ee.Image, stack: Stack, block: Window) -> ee.Image:
    """Spare the server the land outside the region. The exact outline is applied here, later."""
    grid = stack.grid
    part = stack.region_mask().part(block)
    if part.area > 0.999 * block.size:
        return image
    slack = 1.0  # pixels; more than simplifying takes away, so no pixel of the region is lost
    while shapely.get_num_coordinates(rough := _roughly(part, slack)) > MAX_VERTICES:
        slack *= 2
    on_map = shapely.transform(rough, lambda x, y: grid.xy(y, x), interleaved=False)
    rings = [shapely.geometry.mapping(p)["coordinates"] for p in shapely.get_parts(on_map)]
    return image.clip(ee.Geometry.MultiPolygon(rings, ee.Projection(grid.crs), False, None, True))


def _roughly(shape: shapely.Geometry, slack: float) -> shapely.Geometry:
    return shape.simplify(slack / 2).buffer(slack, join_style="mitre", mitre_limit=2)
