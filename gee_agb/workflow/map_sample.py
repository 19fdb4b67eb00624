"""Features and masks at random pixels of a map's region, which totals and applicability need."""

from pathlib import Path

import numpy as np
import pandas as pd

from gee_agb.engines.engine import Pixels
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.grid import Window
from gee_agb.features.outline import Outline
from gee_agb.mapping.manifest import Manifest, sample_path
from gee_agb.mapping.masks import OwnMask, forest_layers, is_on_server, with_mask
from gee_agb.plots.writing import write_table
from gee_agb.workflow.access import Access

PIXELS = 2000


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
