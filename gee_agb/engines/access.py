"""The engines and services that one step uses, each opened when first needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gee_agb.engines.base import Engine
from gee_agb.engines.earthengine.storage import Storage
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.engines.settings import RunSettings
from gee_agb.features.layers import Layer
from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.geo.rasters import gdal_cache
from gee_agb.parallel import checkpoint, checkpointed, digest, run_tasks, usable_cores

if TYPE_CHECKING:
    from gee_agb.engines.earthengine.graph import Classifiers
    from gee_agb.engines.earthengine.session import Session


class Access:
    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.dry_run = settings.dry_run

    @cached_property
    def session(self) -> Session:
        from gee_agb.engines.earthengine.session import Session

        return Session(self.settings.project, dry_run=self.dry_run)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.settings.project)

    @property
    def planned(self) -> list[dict[str, Any]]:
        """In a dry run, the requests so far."""
        return self.session.planned if "session" in vars(self) else []

    @property
    def cores(self) -> int:
        # Each thread holds some hundreds of megabytes of tiles.
        return min(self.settings.threads or 8, usable_cores())

    def engine(
        self, stack: Stack, layers: Sequence[Layer], classifiers: Classifiers | None = None
    ) -> Engine:
        if stack.engine == "local":
            return LocalEngine(stack, layers, self.settings.threads or self.cores)
        from gee_agb.engines.earthengine.engine import EarthEngine

        return EarthEngine(self.session, stack, layers, self.settings.threads, classifiers)

    def read_pixels(
        self,
        label: str,
        stack: Stack,
        layers: Sequence[Layer],
        pixels: tuple[Indices, Indices],
        resume: tuple[Path, str] | None = None,
    ) -> Pixels:
        """Layers at scattered pixels. `resume` is a journal's folder and a name for the layers."""
        rows, cols = pixels
        values = np.full((len(layers), len(rows)), np.nan, dtype=np.float32)
        if len(rows) == 0 or (self.dry_run and stack.engine == "local"):
            return values
        engine = self.engine(stack, layers)
        with ExitStack() as exits:
            exits.enter_context(gdal_cache(threads=4))  # a batch spans many tiles
            folder = None
            if resume and not self.dry_run:
                job = digest(resume[1], rows.tobytes(), cols.tobytes())
                folder = exits.enter_context(checkpoint(resume[0], job))

            def read(batch: Indices) -> None:
                values[:, batch] = checkpointed(
                    folder, batch.tobytes(), lambda: engine.read_pixels(rows[batch], cols[batch])
                )

            run_tasks(label, engine.batches(rows, cols), read, engine.threads)
        return values
