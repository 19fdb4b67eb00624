"""What the algorithms may know about the request that they are serving."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .faults import error_of
from .switches import Switches

if TYPE_CHECKING:
    from .catalog import Catalog

_current: ContextVar[Context] = ContextVar("context")


@dataclass(frozen=True)
class Context:
    catalog: Catalog
    switches: Switches
    algorithms_used: set[str]
    max_pixels: int | None
    size_error: str
    # Told which scene bands were read, once the request or the task is over.
    count_reads: Callable[[set], None]
    scene_bands: set[tuple[str, str]] = field(default_factory=set)

    @contextmanager
    def active(self):
        token = _current.set(self)
        try:
            # Masked pixels hold arbitrary values, and arithmetic runs over them too.
            with np.errstate(all="ignore"):
                yield
        finally:
            _current.reset(token)
            self.count_reads(self.scene_bands)

    def check_memory(self, pixels: int) -> None:
        if self.max_pixels is not None and pixels > self.max_pixels:
            raise error_of(self.size_error, "")


def current() -> Context:
    return _current.get()
