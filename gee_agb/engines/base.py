"""What the rest of the package needs of an engine: pixel values on the Stack's grid."""

from typing import Protocol

from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices, Pixels, Window


class Engine(Protocol):
    """Computes a fixed list of layers. Both reads may be called from many threads."""

    stack: Stack
    layer_count: int
    threads: int

    def tiles(self) -> list[Window]:
        """The windows that cover the grid and are cheapest to read, in the best order."""

    def read(self, window: Window) -> Pixels:
        """Shape (layers, height, width)."""

    def batches(self, rows: Indices, cols: Indices) -> list[Indices]:
        """Split scattered pixels into the groups that are cheapest to read, as indices."""

    def read_pixels(self, rows: Indices, cols: Indices) -> Pixels:
        """Shape (layers, pixels). Each value equals that pixel's in `read`."""


class NoReply(Exception):
    """In a dry run, ends the work that would need the reply to a request."""
