"""Open local rasters and read their own pixels."""

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from gee_agb.errors import SourceError
from gee_agb.files import check_spelling, matching
from gee_agb.geo.bands import FILL_VALUES, HOLES, HUGE, BandFile
from gee_agb.geo.grid import Grid, Window

# Each thread keeps this many files open. macOS allows a whole process only 256.
OPEN_FILES = min(max(os.sysconf("SC_OPEN_MAX") // 16, 8), 500) if hasattr(os, "sysconf") else 500


JOIN_TILES = "If they are tiles of one raster, join them first: rio merge TILE.tif ... whole.tif"

Floats = NDArray[np.floating[Any]]

THREAD_BYTES = 64 << 20  # every band of one tile, for files that store their bands together


# `grid_of` refuses such files itself. A filter around each call would not be safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


def open_raster(path: str) -> Any:
    check_spelling(path)
    try:
        return rasterio.open(path)
    except RasterioError as error:
        if not path.startswith("/vsi") and not Path(path).exists():
            raise SourceError(f"{path} does not exist.") from None
        raise SourceError(f"{path} is damaged or is not a raster: {error}") from None


def grid_of(dataset: Any) -> Grid:
    if not dataset.crs or dataset.transform.is_identity:
        raise SourceError(
            f"{dataset.name} has no coordinate system. Assign it one in your GIS, "
            "or with `rio edit-info --crs`."
        )
    code = dataset.crs.to_epsg(confidence_threshold=90)
    crs = f"EPSG:{code}" if code else dataset.crs.to_wkt()
    return Grid.from_affine(crs, dataset.transform, dataset.height, dataset.width)


def grid_at(path: str) -> Grid:
    with open_raster(path) as dataset:
        return grid_of(dataset)


def existing_files(pattern: str) -> list[Path]:
    if not (found := matching(pattern)):
        raise SourceError(f"{pattern} does not exist.")
    return [path.resolve() for path in found]


def one_file(pattern: str) -> Path:
    first, *others = existing_files(pattern)
    if others:
        raise SourceError(
            f"One file is wanted, and {pattern} matches {1 + len(others)}. {JOIN_TILES}"
        )
    return first


def stamp(path: str) -> str:
    """Changes when the file does. A member of an archive has its archive's."""
    check_spelling(path)
    file = Path(path.removeprefix("/vsizip/").removeprefix("/vsitar/"))
    for candidate in (file, *file.parents) if path.startswith("/vsi") else (file,):
        if candidate.is_file():
            status = candidate.stat()
            return f"{status.st_size}@{status.st_mtime_ns}"
    raise SourceError(f"{path} no longer exists. Say where it is now with --raster or --scenes.")


def read_band(dataset: Any, band: BandFile, window: Window) -> Floats:
    """A window inside the raster, NaN where it has no data. Float32 unless that would round."""
    area = window.ranges
    with reading(dataset):
        stored = dataset.read(band.index, window=area)
        has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[band.index - 1]
        hidden = dataset.read_masks(band.index, window=area) == 0 if has_mask else None
    values: Floats = stored.astype(np.result_type(stored.dtype, np.float32), copy=False)
    low, high = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
    declared = dataset.nodatavals[band.index - 1]
    fills = {*band.nodata, *FILL_VALUES[stored.dtype.kind]} | ({declared} - {None})
    for fill in fills:
        if low <= fill <= high:  # most tiles hold none, and need no pass for it
            values[stored == fill] = np.nan
    for fill in HOLES if band.witnesses else ():
        if low <= fill <= high:
            values[_in_hole(dataset, band, area, stored, fill)] = np.nan
    if low < -HUGE or high > HUGE:
        values[np.abs(values) > HUGE] = np.nan
    if hidden is not None:
        values[hidden] = np.nan
    if band.scale != 1:
        return values.astype(np.float64) * band.scale + band.offset
    return values + band.offset if band.offset else values


def _in_hole(dataset: Any, band: BandFile, area: Any, stored: NDArray[Any], fill: float) -> Any:
    """The pixels that have this value in the band and in all its witnesses."""
    has_fill = stored == fill
    for index in band.witnesses:
        if has_fill.any():
            with reading(dataset):
                has_fill &= dataset.read(index, window=area) == fill
    return has_fill


def peek(band: BandFile) -> Floats:
    """Pixels from nine places across a raster, to judge its values by without reading it all."""
    with open_raster(band.path) as dataset:
        return peek_at(dataset, band)


def peek_at(dataset: Any, band: BandFile, side: int = 128) -> Floats:
    height, width = min(side, dataset.height), min(side, dataset.width)
    corners = {
        (int((dataset.height - height) * down), int((dataset.width - width) * across))
        for down in (0.15, 0.5, 0.85)
        for across in (0.15, 0.5, 0.85)
    }
    parts = [read_band(dataset, band, Window(*at, height, width)) for at in sorted(corners)]
    return np.concatenate(parts, axis=None)


class OpenFiles(threading.local):
    """The files that a thread read last. GDAL's handles cannot be shared between threads."""

    def __init__(self) -> None:
        self._open: OrderedDict[str, Any] = OrderedDict()

    def __getitem__(self, path: str) -> Any:
        if path not in self._open:
            if len(self._open) >= OPEN_FILES:
                self._open.popitem(last=False)[1].close()
            self._open[path] = open_raster(path)
        self._open.move_to_end(path)
        return self._open[path]


@contextmanager
def reading(dataset: Any) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise SourceError(
            f"{dataset.name} is damaged or cut short; copy or download it again. "
            f"GDAL says: {error.__cause__ or error}"
        ) from None


def gdal_cache(threads: int) -> rasterio.Env:
    """Its default is a twentieth of the machine's memory, and filling that is slower than reuse."""
    return rasterio.Env(GDAL_CACHEMAX=THREAD_BYTES * min(threads, 8))
