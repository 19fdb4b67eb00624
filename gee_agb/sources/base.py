"""What every source of pixels offers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from gee_agb.features.settings import MaskSettings
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.sources.request import Request


class Source(Protocol):
    """Files on this machine, or Earth Engine. A source makes a Stack, and an engine reads it."""

    def offer(self, request: Request) -> Stack:
        """A Stack with all the data that the source has. As a rule it needs no account."""

    def freeze(self, stack: Stack, request: Request) -> Stack:
        """Settle all that depends on the data: outline, scenes, corrections and grey levels."""

    def refresh(self, stack: Stack, near: Path) -> Stack:
        """A stored Stack, with its data as they are now. `near` is the folder that it was in."""

    def forest_mask(
        self, asked: MaskSettings, stack: Stack, trained: Sequence[int] = ()
    ) -> ForestMask | None:
        """The mask that `--mask` and `--mask-values` mean, or the source's default.

        `trained` are the years of the imagery that the model was trained on.
        """

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        """Whether a Stack reads the very pixels that a model was trained on."""


def has_same_layers(stack: Stack, trained_on: Stack) -> bool:
    """Whether the rasters, sensors and dates of a Stack are all among those of another."""

    def imagery(one: Stack) -> set[object]:
        return {(name, series.sensor, series.periods) for name, series in one.series.items()}

    return (
        stack.engine == trained_on.engine
        and stack.rasters.items() <= trained_on.rasters.items()
        and imagery(stack) <= imagery(trained_on)
    )
