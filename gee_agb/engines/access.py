"""The engines and services that one step uses, each opened when it is first needed."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gee_agb.engines.base import Engine, NoReply
from gee_agb.engines.earthengine.storage import Storage
from gee_agb.engines.local.downloads import WORTH_SAYING, download_bytes, ground_under, to_download
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.engines.settings import RunSettings
from gee_agb.errors import OutputError, SettingError
from gee_agb.features.layers import Layer, outline
from gee_agb.features.stack import Stack
from gee_agb.files import home
from gee_agb.geo.grid import Indices, Pixels, Window
from gee_agb.geo.rasters import gdal_cache
from gee_agb.parallel import checkpoint, checkpointed, digest, run_tasks, usable_cores

if TYPE_CHECKING:
    from gee_agb.engines.cluster import Cluster
    from gee_agb.engines.earthengine.graph import Classifiers
    from gee_agb.engines.earthengine.session import Session

log = logging.getLogger(__name__)


def open_access(settings: RunSettings) -> Access:
    return DryRun(replace(settings, threads=1)) if settings.dry_run else Access(settings)


class Access:
    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.planned_bytes = 0  # in a dry run, what its reads of pixels would take from URLs

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the settings, and opens its own connections."""
        return type(self), (self.settings,)

    @cached_property
    def session(self) -> Session:
        from gee_agb.engines.earthengine.session import Session

        return Session(self.settings.project)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.settings.project)

    @property
    def recorded(self) -> list[dict[str, Any]] | None:
        """In a dry run, the requests so far. Otherwise None."""
        return None

    @property
    def cores(self) -> int:
        # Each thread holds some hundreds of megabytes of tiles.
        return min(self.settings.threads or 8, usable_cores())

    def cluster_for(self, stack: Stack) -> Cluster | None:
        """The user's cluster, if they gave one."""
        if not self.settings.scheduler:
            if self.settings.store:
                raise SettingError("--store is for a cluster. Give its --scheduler too.")
            return None
        if stack.is_on_server:
            raise SettingError("Earth Engine does this work itself, so leave out --scheduler.")
        return self._cluster

    @cached_property
    def _cluster(self) -> Cluster:
        from gee_agb.engines.cluster import Cluster

        return Cluster(str(self.settings.scheduler), self.settings.store)

    def engine(
        self, stack: Stack, layers: Sequence[Layer], classifiers: Classifiers | None = None
    ) -> Engine:
        if not stack.is_on_server:
            return LocalEngine(stack, layers, self.settings.threads or self.cores)
        from gee_agb.engines.earthengine.engine import EarthEngine

        return EarthEngine(self.session, stack, layers, self.settings.threads, classifiers)

    def checkpoint(
        self, stack: Stack, folder: Path | None, job: str
    ) -> AbstractContextManager[Path | None]:
        """A folder for finished work that cost quota or downloads. Local files are read again."""
        is_costly = stack.is_on_server or stack.is_remote
        return checkpoint(folder, job) if folder and is_costly else nullcontext()

    def download_bytes(self, engine: Engine, pixels: tuple[Indices, Indices] | None = None) -> int:
        """Roughly what an engine would take from URLs, for its whole region or for some pixels."""
        if not (isinstance(engine, LocalEngine) and engine.stack.is_remote):
            return 0
        ground = ground_under(*pixels) if pixels else engine.stack.region_mask().in_pixels
        return download_bytes(engine, ground)

    def note_plots_sent(self, stack: Stack, count: int) -> None:
        """The locations of plots are often confidential, so the user is told where they go."""
        if stack.is_on_server:
            log.info(
                "Sending the locations of %s plots to Earth Engine. Their measurements stay here.",
                f"{count:,}",
            )

    def read_windows(self, label: str, engine: Engine, windows: Sequence[Window]) -> list[Pixels]:
        return run_tasks(label, windows, engine.read, engine.threads)

    def read_pixels(
        self,
        label: str,
        stack: Stack,
        layers: Sequence[Layer],
        pixels: tuple[Indices, Indices],
        work_folder: Path | None = None,
    ) -> Pixels:
        """Layers at scattered pixels.

        An interrupted read over the network resumes from `work_folder`, or else from our own.
        """
        rows, cols = pixels
        values = np.full((len(layers), len(rows)), np.nan, dtype=np.float32)
        if len(rows) == 0:
            return values
        engine = self.engine(stack, layers)
        read_batch, threads = lambda pixels: engine.read_pixels(*pixels), engine.threads
        if cluster := self.cluster_for(stack):
            read_batch = cluster.caller(_PixelReader(stack, layers), stack.files())
            threads = cluster.tasks_at_once
        job = ""
        if (size := self.download_bytes(engine, pixels)) > WORTH_SAYING:
            log.info("%s: %s.", label, to_download(size))
        if stack.is_on_server or stack.is_remote:
            job = digest(stack.digest(), outline(layers), rows.tobytes(), cols.tobytes())
        # A batch spans many tiles, so GDAL may keep more than it does for one.
        with gdal_cache(threads=4), ExitStack() as held:
            folder = held.enter_context(self.checkpoint(stack, work_folder, job))
            if work_folder is None:
                with suppress(OutputError):  # another run has the folder, or it cannot be written
                    own = self.checkpoint(stack, home() / "sampling" / job, job)
                    folder = held.enter_context(own)

            def read(batch: Indices) -> None:
                values[:, batch] = checkpointed(
                    folder, batch.tobytes(), lambda: read_batch((rows[batch], cols[batch]))
                )

            run_tasks(label, engine.batches(rows, cols), read, threads)
        return values


@dataclass(frozen=True)
class _PixelReader:
    """A worker's task: some layers at one batch of pixels."""

    stack: Stack
    layers: Sequence[Layer]

    @cached_property
    def _engine(self) -> LocalEngine:
        return LocalEngine(self.stack, self.layers)

    def __call__(self, pixels: tuple[Indices, Indices]) -> Pixels:
        return self._engine.read_pixels(*pixels)


class DryRun(Access):
    """Records the requests that a step would make.

    A read records its requests and then raises `NoReply`, so the caller skips whatever would
    need the values. Local files are not read, and nothing is written.
    """

    @cached_property
    def session(self) -> Session:
        from gee_agb.engines.earthengine.session import RecordingSession

        return RecordingSession(self.settings.project)

    @property
    def recorded(self) -> list[dict[str, Any]]:
        return self.session.requests if "session" in vars(self) else []

    def checkpoint(self, *_: Any, **__: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def note_plots_sent(self, stack: Stack, count: int) -> None:
        """None are."""

    def read_windows(self, label: str, engine: Engine, windows: Sequence[Window]) -> list[Pixels]:
        if engine.stack.is_on_server:
            super().read_windows(label, engine, windows)
        raise NoReply

    def read_pixels(self, label: str, stack: Stack, *what: Any, **how: Any) -> Pixels:
        if stack.is_on_server:
            super().read_pixels(label, stack, *what, **how)
        elif stack.is_remote and len(what[1][0]):
            self.planned_bytes += self.download_bytes(self.engine(stack, what[0]), what[1])
        raise NoReply
