"""The pixels that one run of a program computes: a tile, or small squares around plots."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from gee_agb.features.layers import Array
from gee_agb.geo.grid import Indices, Window
from gee_agb.geo.resample import Wanted

CELL = 256  # scattered pixels within one cell of this side are read together


class View(Protocol):
    extent: Window  # holds every pixel of the view
    shape: tuple[int, int]

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        """The windows of the grid that `gather` reads, and which of their pixels it uses."""

    def gather(
        self, read: Callable[..., Array], clear: Wanted = None, out: Array | None = None
    ) -> Array:
        """Fill the view, or at least its `clear` pixels, by `read(window, wanted=...)`.

        `out` is memory that the result may be put in.
        """

    def positions(self) -> tuple[Array, Array]:
        """The grid row and column of each pixel, as arrays that broadcast to `shape`."""

    def wanted(self, values: Array) -> Array:
        """Drop the halo."""


class TileView:
    """A window and its halo."""

    def __init__(self, window: Window, halo: int) -> None:
        self._window = window
        self.extent = window.padded(halo)
        self.shape = self.extent.shape

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        return [(self.extent, clear)]

    def gather(
        self, read: Callable[..., Array], clear: Wanted = None, out: Array | None = None
    ) -> Array:
        return read(self.extent, wanted=clear, out=out)

    def positions(self) -> tuple[Array, Array]:
        row, col, height, width = self.extent
        return row + np.arange(height)[:, None], col + np.arange(width)[None, :]

    def wanted(self, values: Array) -> Array:
        return values[self._window.within(self.extent)]


class PatchView:
    """A small square around each of some scattered pixels, the squares side by side.

    A window centred on a square's middle never leaves the square, so textures at a thousand
    plots cost a thousand squares and not the scene between them.
    """

    def __init__(self, rows: Indices, cols: Indices, halo: int, cell: tuple[int, int]) -> None:
        self._halo, side = halo, 2 * halo + 1
        self.extent = Window.around(rows, cols).padded(halo)
        self.shape = side, len(rows) * side
        offsets = np.arange(-halo, halo + 1)
        self._rows = rows[None, :, None] + offsets[:, None, None]
        self._cols = cols[None, :, None] + offsets[None, None, :]
        self._cells = []  # each with its window, and where its squares lie in that
        for members in by_cell(rows, cols, cell):
            window = Window.around(rows[members], cols[members]).padded(halo)
            inside = self._rows[:, members] - window.row, self._cols[:, members] - window.col
            self._cells.append((members, window, inside))

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        return [(window, wanted) for _, window, _, wanted in self._clear_cells(clear)]

    def gather(
        self, read: Callable[..., Array], clear: Wanted = None, out: Array | None = None
    ) -> Array:
        return self.gather_all([read], clear)[0]

    def gather_all(self, reads: Sequence[Callable[..., Array]], clear: Wanted = None) -> Array:
        side = self.shape[0]
        patches = np.full((len(reads), side, self.shape[1] // side, side), np.nan)
        for members, window, inside, wanted in self._clear_cells(clear):
            for planes, read in zip(patches, reads, strict=True):
                planes[:, members] = read(window, wanted=wanted)[inside]
        return patches.reshape(len(reads), *self.shape)

    def _clear_cells(self, clear: Wanted) -> Iterator[tuple[Indices, Window, Any, Wanted]]:
        side = self.shape[0]
        for members, window, inside in self._cells:
            if clear is None:
                yield members, window, inside, None
            elif (squares := clear.reshape(side, -1, side)[:, members]).any():
                wanted = np.zeros(window.shape, bool)
                wanted[inside] = squares
                yield members, window, inside, wanted

    def positions(self) -> tuple[Array, Array]:
        rows, cols = np.broadcast_arrays(self._rows, self._cols)
        return rows.reshape(self.shape), cols.reshape(self.shape)

    def wanted(self, values: Array) -> Array:
        return values[self._halo, self._halo :: self.shape[0]]


def by_cell(rows: Indices, cols: Indices, shape: tuple[int, int] = (CELL, CELL)) -> list[Indices]:
    """The indices of the pixels in each cell, with the cells in reading order."""
    cells = (rows // shape[0] << 32) + cols // shape[1]
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
