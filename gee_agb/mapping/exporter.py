"""Start an export's tasks, and follow them. The same code serves every destination."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic

from gee_agb.engines.earthengine import tasks
from gee_agb.engines.earthengine.cost import Work
from gee_agb.engines.earthengine.faults import (
    TRIES_WHEN_OVERLOADED,
    Overloaded,
    classify,
    is_too_big,
)
from gee_agb.engines.earthengine.session import Session
from gee_agb.engines.earthengine.tasks import Task, start_block
from gee_agb.errors import ServiceError
from gee_agb.geo.grid import Window
from gee_agb.mapping.export import Destination, Export, has_smaller_blocks
from gee_agb.mapping.job import Graph
from gee_agb.parallel import run_tasks
from gee_agb.progress import progress
from gee_agb.text import counted
from gee_agb.throttle import TransientError

log = logging.getLogger(__name__)

STARTS_WHILE_FOLLOWING = 3  # for one block
MOST_SPLITS = 3  # each doubles the tasks that a hopeless job would spend


@dataclass(frozen=True)
class ExportStatus:
    """How an export stands."""

    export: Export
    blocks: dict[Window, Task]

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(task.state for task in self.blocks.values()))

    @property
    def is_done(self) -> bool:
        return self.counts.keys() == {"done"}

    @property
    def eecu_hours(self) -> float:
        return sum(task.eecu_seconds for task in self.blocks.values()) / 3600

    @property
    def eecu_hours_in_all(self) -> float | None:
        """The whole export's cost, if the rest of the region costs what the finished part did."""
        seconds = sum(task.eecu_seconds for task in self._paid.values())
        return seconds / 3600 / self.share_paid if self.share_paid else None

    @cached_property
    def share_paid(self) -> float:
        """The share of the region whose blocks have reported their cost."""
        outline = self.export.manifest.stack.region_mask()
        return float(sum(outline.part(b).area for b in self._paid) / outline.in_pixels.area)

    def note_cost(self) -> None:
        """Remember what the export cost, so that the next estimate is better."""
        if hours := self.eecu_hours_in_all:
            Work(self.export.manifest.stack).remember(self.export.id, hours, self.share_paid)

    @property
    def _paid(self) -> dict[Window, Task]:
        return {b: t for b, t in self.blocks.items() if t.state == "done" and t.eecu_seconds}


class Exporter:
    def __init__(
        self, session: Session, destination: Destination, export: Export, graph: Callable[[], Graph]
    ) -> None:
        """`graph` is called only if a block has to be started."""
        self._session, self._destination = session, destination
        self._export, self._make_graph = export, graph
        self._started: dict[Window, tuple[int, float]] = {}  # the attempt, and when

    def status(
        self, within: Window | None = None, files: Collection[str] | None = None
    ) -> ExportStatus:
        """`files` are the finished ones, where the user knows them and the destination does not."""
        export = self._export
        # Tasks first: a task that is done by now has its files in the listing that follows.
        known = tasks.latest_tasks(self._session)
        files = self._destination.files() if files is None else files

        def was_split(block: Window) -> bool:
            task = known.get(export.task_name(block), Task())
            is_big = _was_too_big(task) and export.splits(block) < MOST_SPLITS
            return is_big or has_smaller_blocks(block, files or ())

        blocks = {}
        for block in export.blocks(was_split):
            task = known.get(export.task_name(block), Task())
            is_there = all(name in (files or ()) for name in export.shards(block, files or ()))
            attempt, started_at = self._started.get(block, (0, 0.0))
            if task.attempt < attempt and monotonic() - started_at < tasks.LISTING_LAG_S:
                task = Task("queued", attempt)
            elif task.state == "done" and files is not None and not is_there:
                task = replace(task, state="lost", error=f"Its file in {export.url} is incomplete.")
            elif is_there and not task.is_active:
                # The service forgets old tasks, and never lists those of other people.
                task = replace(task, state="done", error="")
            if within is None or within.overlap(block):
                blocks[block] = task
        return ExportStatus(export, blocks)

    def start(
        self, within: Window | None = None, files: Collection[str] | None = None
    ) -> ExportStatus:
        """Start every block that is neither done nor under way."""
        status = self.status(within, files)
        idle = {b: t for b, t in status.blocks.items() if not t.is_active and t.state != "done"}
        if len(idle) < len(status.blocks):
            log.info(
                "Already done or under way: %s.", counted(len(status.blocks) - len(idle), "block")
            )
        self._start(idle)
        return ExportStatus(self._export, status.blocks | dict.fromkeys(idle, Task("queued")))

    def follow(self, within: Window | None = None) -> ExportStatus:
        """Wait for the tasks, starting again those that fail in a passing way or were too big."""
        starts = Counter[Window]()
        status = self.status(within)
        # Following never widens a trial: a whole block that nobody has started is left alone.
        unasked = {
            block
            for block in self._export.blocks()
            if status.blocks.get(block) == Task() and block not in self._started
        }
        shown = 0.0
        with progress("Exporting", 100) as advance:
            for poll in tasks.polls():
                status = self.status(within) if poll else status
                blocks = {b: t for b, t in status.blocks.items() if b not in unasked}
                again = {
                    block: task
                    for block, task in blocks.items()
                    if _worth_starting(task) and starts[block] < STARTS_WHILE_FOLLOWING
                }
                starts.update(again.keys())
                self._start(again)
                if not again and not any(task.is_active for task in blocks.values()):
                    break
                done = sum(b.size * (t.state == "done" or t.progress) for b, t in blocks.items())
                percent = 100 * done / sum(block.size for block in blocks)
                advance(percent - shown)
                shown = percent
        for block, task in blocks.items():
            if task.state != "done":
                cause = classify(task.error) if task.state == "failed" else task.error
                raise ServiceError(
                    f"Block {block.name} of export {self._export.id}: {task.state}. {cause} "
                    "The other blocks are kept. To start this one again, run "
                    "`gee-agb tasks --retry`."
                )
        return status

    def cancel(self) -> ExportStatus:
        for task in self.status().blocks.values():
            if task.is_active:
                tasks.cancel(self._session, task)
        return self.status()

    def trial_block(self) -> Window:
        """The block with most of the region in it."""
        outline = self._export.manifest.stack.region_mask()
        return max(self._export.blocks(), key=lambda block: outline.part(block).area)

    @cached_property
    def _graph(self) -> Graph:
        return self._make_graph()

    def _start(self, blocks: Mapping[Window, Task]) -> None:
        if not blocks:
            return
        export, graph = self._export, self._graph

        def start(block: Window) -> None:
            start_block(
                self._session,
                graph.stack,
                graph.bands,
                graph.classifiers,
                block,
                task_id=tasks.next_id(export.task_name(block), blocks[block]),
                to=self._destination.target(block),
                shard_side=export.shard_side,
                splits=export.splits(block),
            )
            self._started[block] = blocks[block].attempt + 1, monotonic()

        run_tasks("Starting tasks", list(blocks), start, threads=1)


def _was_too_big(task: Task) -> bool:
    is_overloaded = isinstance(classify(task.error), Overloaded)
    return is_too_big(task.error) or (is_overloaded and task.attempt >= TRIES_WHEN_OVERLOADED)


def _worth_starting(task: Task) -> bool:
    return task.state in ("not started", "lost") or (
        task.state == "failed" and isinstance(classify(task.error), TransientError)
    )
