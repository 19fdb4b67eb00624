"""Batch tasks that are never started twice.

A task's name and attempt number make both its description and its request id. The service starts
at most one task for an id, and lists tasks with their descriptions, so we need keep no record.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from time import sleep

import ee
import shapely

from gee_agb.engines.earthengine import engine as sizes
from gee_agb.engines.earthengine.faults import AlreadyStarted
from gee_agb.engines.earthengine.graph import Classifiers, lower, with_nodata
from gee_agb.engines.earthengine.session import Session
from gee_agb.engines.earthengine.storage import Location
from gee_agb.features.layers import Layer
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import Window
from gee_agb.parallel import digest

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
    # A job may move to another project when a quota is spent, and must be able to start there.
    request_id = f"gee-agb-{digest(session.project, config['description'])}"
    with suppress(AlreadyStarted):  # an earlier request got through, but not its reply
        return session.call(lambda: send(request_id, dict(config))) is not None
    return True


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


def start_block(
    session: Session,
    stack: Stack,
    layers: Mapping[str, Layer],
    classifiers: Classifiers,
    block: Window,
    *,
    task_id: str,
    to: Location,
    shard_side: int,
    splits: int,
) -> None:
    """`splits` is how many times the block has been halved for being too big."""
    image = clipped(lower(stack, valid_names(layers), block, classifiers), stack, block)
    export = ee.batch.Export.image.toCloudStorage(
        with_nodata(image),
        description=task_id,
        bucket=to.bucket,
        fileNamePrefix=to.path,
        # With `scale` or `region` instead, the service would choose the pixels' edges itself.
        crs=stack.grid.crs,
        crsTransform=list(stack.grid.part(block).transform),
        dimensions=f"{block.width}x{block.height}",
        maxPixels=2 * block.size,
        fileDimensions=shard_side,
        # Memory runs out within a tile, so a smaller block alone would fail the same way.
        shardSize=sizes.server_tile(sizes.widest_image(layers.values())) >> splits,
        formatOptions={"cloudOptimized": True, "noData": NODATA},
    )
    start(session, export)


def valid_names(layers: Mapping[str, Layer]) -> dict[str, Layer]:
    """Band names as the service allows them."""
    return {
        name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) else f"band_{number}": layer
        for number, (name, layer) in enumerate(layers.items(), start=1)
    }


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
