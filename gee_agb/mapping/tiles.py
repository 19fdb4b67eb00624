"""Fill one tile of an output raster."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_agb.engines.access import Access
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.stack import Outline
from gee_agb.geo.grid import Pixels, Window
from gee_agb.mapping.manifest import Manifest, Status, sample_path
from gee_agb.mapping.masks import OwnMask, forest_layers, is_on_server, with_mask
from gee_agb.tables.write import write_table

Read = Callable[[Window], Pixels]

# From the features of some pixels, and their rows and columns when asked for, to bands by name.
Locate = Callable[[], tuple[NDArray[np.float64], NDArray[np.float64]]]
Predict = Callable[[Pixels, Locate], dict[str, NDArray[np.float32]]]

PIXELS = 2000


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


class MapSample:
    def __init__(self, manifest: Manifest, access: Access) -> None:
        assert manifest.map is not None
        stack, mask = manifest.stack, manifest.map.mask
        layers = dict(zip(stack.features, Catalogue(stack).layers(stack.features), strict=True))
        if mask and is_on_server(mask):
            stack, layers["in_forest"] = with_mask(stack, mask)
            # A second opinion, from another sensor's map.
            others = ["fnf4", "fnf"] if mask.name.startswith("worldcover") else ["worldcover"]
            second = forest_layers(stack.year, others)[0]
            stack, layers[f"in_forest by {second.name}"] = with_mask(stack, second)
        self._stack, self._mask, self._layers, self._access = stack, mask, layers, access
        self._rows, self._cols = Outline(stack).sample(PIXELS, seed=1)
        self._values = np.full((len(layers), len(self._rows)), np.nan, np.float32)
        self._is_known = np.zeros(len(self._rows), bool)

    def note(self, tile: Window, features: Pixels) -> Pixels:
        """Keep what a tile of local features holds of the sample, and hand the tile on.

        To read scattered pixels afterwards would unpack most of the files a second time.
        """
        if self._stack.engine == "local":
            inside = tile.holds(self._rows, self._cols)
            rows, cols = self._rows[inside] - tile.row, self._cols[inside] - tile.col
            self._values[:, inside] = features[:, rows, cols]
            self._is_known[inside] = True
        return features

    def frame(self) -> pd.DataFrame:
        stack, rows, cols, rest = self._stack, self._rows, self._cols, ~self._is_known
        self._values[:, rest] = self._access.read_pixels(
            "Sampling the region", stack, list(self._layers.values()), (rows[rest], cols[rest])
        )
        lon, lat = stack.grid.lonlat(rows + 0.5, cols + 0.5)
        columns = {"lon": lon, "lat": lat} | dict(zip(self._layers, self._values, strict=True))
        if self._mask and not is_on_server(self._mask):
            columns["in_forest"] = OwnMask(self._mask, stack).read_pixels(rows, cols).astype("f4")
        return pd.DataFrame(columns)

    def write_beside(self, raster: Path) -> None:
        write_table(self.frame(), sample_path(raster))
