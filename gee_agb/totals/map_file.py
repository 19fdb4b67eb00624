"""A map to sum: one of ours with its manifest, or any GeoTIFF."""

import math
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import ArrayLike
from pyproj.exceptions import ProjError

from gee_agb.errors import OutputError, SettingError, SourceError
from gee_agb.files import PathLike
from gee_agb.geo.bands import FILLS, NODATA, BandFile
from gee_agb.geo.grid import (
    Indices,
    Pixels,
    Window,
    same_crs,
)
from gee_agb.geo.rasters import OpenFiles, grid_of, open_raster, read_band, reading
from gee_agb.kernels.run_sums import blank
from gee_agb.mapping.manifest import Status, manifest_beside, manifest_path
from gee_agb.models.predictors import Lookup
from gee_agb.tables.units import quantity_in
from gee_agb.text import counted
from gee_agb.totals.settings import TotalsSettings

TILE_PIXELS = 1 << 20
WIDEST_TILE_M = 1_000_000  # pixel areas are interpolated across a tile


class MapFile:
    """Gives values, NaN where there are none, and each pixel's `Status`.

    Where the file has no status band, every pixel of the region is given NO_PREDICTION or more:
    its blanks may be non-forest too.
    """

    def __init__(self, path: PathLike, settings: TotalsSettings) -> None:
        self.path = Path(path)
        with open_raster(str(path)) as dataset:
            self.grid = grid_of(dataset)
            self.manifest = manifest = manifest_beside(path)
            names = list(dataset.descriptions)
            self._check_manifest(names)
            # One of our maps is known by its bands, even when copied without its manifest.
            is_ours = names[0] == "prediction" and dataset.nodata == NODATA
            if manifest and not is_ours:
                raise self.stale("its value for no data has changed")
            if is_ours and (settings.map_band or settings.map_nodata):
                raise SettingError("map_band and map_nodata are for maps from elsewhere.")
            self._band = (
                BandFile(path=str(path)) if is_ours else self._value_band(dataset, settings)
            )
            self._block = dataset.block_shapes[self._band.index - 1]
            stated = dataset.units[self._band.index - 1]
        self.facts = manifest.map if manifest else None
        # Earth Engine fitted its own forest, so the pixels are not quite the model's.
        self.is_refitted = bool(self.facts and self.facts.route == "smile")
        self.quantity = quantity_in(stated or settings.map_unit)
        if settings.map_unit and quantity_in(settings.map_unit) != self.quantity:
            raise SettingError(f"{path} is in {stated}, not {settings.map_unit}. Drop --map-unit.")
        self.has_status = is_ours and "status" in names
        self._own_bands = [1] if is_ours else []
        if self.has_status:
            self._own_bands.append(names.index("status") + 1)
        self._outline = manifest.stack.region_mask() if manifest else None
        self._files = OpenFiles()
        self.unstretch: Lookup | None = None  # for values that were matched to the plots' spread

        try:
            self._pixel_m = max(self.grid.ground_size_m())
        except ProjError:
            self._pixel_m = math.nan
        if not 0 < self._pixel_m < math.inf:
            raise SourceError(
                f"The coordinate system of {path} does not place it on the Earth, so its area is "
                "unknown. Assign it the true one in your GIS."
            )

    def tiles(self) -> list[Window]:
        """Whole blocks of the file, so that none is unpacked twice."""
        rows, cols = self._block
        cols *= max(1, min(2048, self.grid.width) // cols)
        rows *= max(1, TILE_PIXELS // (rows * cols))
        rows = min(rows, max(1, 4 * TILE_PIXELS // cols))  # a file may be one huge block
        most = max(1, int(WIDEST_TILE_M / self._pixel_m))
        tiles = self.grid.window.tiles(min(rows, most), min(cols, most))
        return [tile for tile in tiles if not self._outline or self._outline.touches(tile)]

    def read(self, window: Window) -> tuple[Pixels, Pixels]:
        dataset = self._files[str(self.path)]
        if self._own_bands:  # they lie in the same blocks, and hold no fill but ours
            with reading(dataset):
                bands = dataset.read(self._own_bands, window=window.ranges, out_dtype="float32")
            blank(bands[0].reshape(-1), np.float32(NODATA))
        else:
            bands = read_band(dataset, self._band, window).astype(np.float32, copy=False)[None]
        if self.quantity.factor != 1:
            bands[0] *= self.quantity.factor
        if self.has_status:
            status = bands[1]
        elif self._outline:
            status = self._outline.inside(window) * np.float32(Status.NO_PREDICTION)
        else:
            status = np.full(window.shape, Status.NO_PREDICTION, np.float32)
        return bands[0], status

    def pixels_at(self, lon: ArrayLike, lat: ArrayLike) -> tuple[Indices, Indices]:
        """Rows and columns; both are -1 for a point that has no place or is off the grid."""
        with np.errstate(invalid="ignore"):
            rows, cols = self.grid.pixels_under(lon, lat)
        on_grid = np.isfinite(self.grid.locate(lon, lat)).all(axis=0)
        on_grid &= self.grid.window.holds(rows, cols)
        return np.where(on_grid, rows, -1), np.where(on_grid, cols, -1)

    def adopt_nodata_code(self, seen: Pixels) -> bool:
        """Take one whole negative number, among values that are otherwise not, for no data.

        Says whether there was one, in which case the map must be read again.
        """
        band = self._band
        below = np.unique(seen[seen < 0]) / (band.scale * self.quantity.factor)
        if self._own_bands or band.offset or len(below) != 1 or not (seen > 0).any():
            return False
        code = round(below[0])
        if is_code := math.isclose(code, below[0], rel_tol=1e-6):
            self._band = band.model_copy(update={"nodata": (*band.nodata, code)})
        return is_code

    def stale(self, how: str) -> OutputError:
        return OutputError(
            f"{manifest_path(self.path).name} does not describe {self.path}: {how}. Make the map "
            "again or, to sum this raster as it is, move the manifest away."
        )

    def _check_manifest(self, band_names: list[str]) -> None:
        if self.manifest is None:
            return
        if self.manifest.map is None:
            raise SourceError(f"{self.path} holds {self.manifest.kind} bands, and is not a map.")
        grid, own = self.manifest.stack.grid, self.grid
        same_place = np.allclose(own.transform, grid.transform, 0, grid.pixel_width / 1e3)
        if not (own.window == grid.window and same_place and same_crs(own.crs, grid.crs)):
            raise self.stale("their grids differ")
        if band_names != self.manifest.band_names:
            raise self.stale("their bands differ")

    def _value_band(self, dataset: rasterio.DatasetReader, settings: TotalsSettings) -> BandFile:
        is_first = dataset.count == 1 or dataset.descriptions[0] == "prediction"
        index = settings.map_band or (1 if is_first else None)
        if index is None or index > dataset.count:
            raise SourceError(
                f"{self.path} has {counted(dataset.count, 'band')}. "
                "Say which to sum, as in --set map_band=1."
            )
        if np.dtype(dataset.dtypes[index - 1].removesuffix("_int16")).kind == "c":
            raise SourceError(f"{self.path} holds complex numbers, which cannot be summed.")
        return BandFile(
            path=str(self.path),
            index=index,
            scale=dataset.scales[index - 1],
            offset=dataset.offsets[index - 1],
            nodata=(*FILLS, *settings.map_nodata),
        )
