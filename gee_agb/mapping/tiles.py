"""Fill one tile of an output raster."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gee_agb.engines.engine import Pixels
from gee_agb.features.grid import Window
from gee_agb.features.outline import Outline
from gee_agb.mapping.manifest import Manifest, Status
from gee_agb.mapping.masks import OwnMask, is_on_server

Read = Callable[[Window], Pixels]

# From the features of some pixels, and their rows and columns when asked for, to bands by name.
Locate = Callable[[], tuple[NDArray[np.float64], NDArray[np.float64]]]
Predict = Callable[[Pixels, Locate], dict[str, NDArray[np.float32]]]


class Tiles:
    """Makes tiles from those of a source, clipped to the region and the user's own mask."""

    def __init__(self, manifest: Manifest) -> None:
        self._names, self._grid = manifest.band_names, manifest.stack.grid
        self._status = manifest.status_index
        self._outline = Outline(manifest.stack)
        mask = manifest.map.mask if manifest.map else None
        self._server_mask = is_on_server(mask)
        self._own_mask = OwnMask(mask, manifest.stack) if mask and not self._server_mask else None

    def copied(self, window: Window, read: Read) -> Pixels:
        """From a source that gives the finished bands."""
        tile, wanted = self._blank(window)
        if wanted.any():
            np.copyto(tile, read(window), where=wanted)
        return tile

    def predicted(self, window: Window, read: Read, predict: Predict) -> Pixels:
        """From a source that gives the features, and after them any mask of the server's."""
        tile, forest = self._blank(window)
        if not forest.any():
            return tile
        features = read(window)
        if self._server_mask:
            features, forest = features[:-1], forest & (features[-1] > 0)
        complete = forest & ~np.isnan(features).any(axis=0)
        chosen = np.flatnonzero(complete)
        features = features.reshape(len(features), -1)

        def locate() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
            rows, cols = np.divmod(chosen, window.width)
            return self._grid.lonlat(window.row + rows + 0.5, window.col + cols + 0.5)

        if len(chosen):
            where = slice(None) if len(chosen) == window.size else chosen
            bands = predict(np.ascontiguousarray(features[:, where]), locate)
            for name, plane in zip(self._names, tile, strict=True):
                if name in bands:
                    plane.reshape(-1)[where] = bands[name]
        if self._status is not None:
            # Each status is one more than the last, and adding does not branch.
            tile[self._status] += forest
            tile[self._status] += complete
        return tile

    def _blank(self, window: Window) -> tuple[Pixels, NDArray[np.bool_]]:
        """A tile with no values yet, and which of its pixels may get one."""
        tile = np.full((len(self._names), *window.shape), np.nan, dtype=np.float32)
        wanted = self._outline.inside(window)
        if self._status is not None:
            tile[self._status] = np.where(wanted, Status.NON_FOREST, Status.OUTSIDE)
        if self._own_mask and wanted.any():
            wanted &= self._own_mask.read(window)
        return tile, wanted
