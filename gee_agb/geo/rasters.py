"""Find and open raster files, on disk or at a URL, and read their own pixels."""

import os
import re
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from gee_agb.errors import SourceError, listing
from gee_agb.files import check_spelling, matching
from gee_agb.geo.bands import HUGE, TERMS, BandFile
from gee_agb.geo.blocks import THREAD_BYTES, DeflatedTiff, Inflated, KeptBlocks, blocks_under
from gee_agb.geo.grid import WGS84, Grid, Window
from gee_agb.geo.remote_files import remote_file
from gee_agb.geo.url_dataset import UrlDataset
from gee_agb.parallel import digest, on_threads
from gee_agb.web import CONNECTIONS, address, is_url

Floats = NDArray[np.floating[Any]]
IsNeeded = Callable[[Window], bool]  # whether anything in a block of a file will be used

# Each thread keeps this many files open. macOS allows a whole process only 256.
OPEN_FILES = min(max(os.sysconf("SC_OPEN_MAX") // 16, 8), 500) if hasattr(os, "sysconf") else 500
OPEN_URLS = 96  # these take no descriptor, but each holds the last block that it read
BANDS_AT_ONCE, SMALL_WINDOW = 32, 300 * 300
SMALLEST_BLOCK = 64  # pixels along a side; it is not worth asking whether a smaller one is needed
RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".jp2", ".hgt", ".asc", ".bil", ".nc", ".vrt")

# A file in an archive, or one variable of a NetCDF file, as GDAL names them.
_IN_ARCHIVE = re.compile(r"(/vsi(?:zip|tar)/)(.+?\.(?:zip|tar|tgz|tar\.gz))(/.*)", re.IGNORECASE)
_VARIABLE = re.compile(r'(?:netcdf:)?"?(.+\.nc4?)"?:([^:\\]+)', re.IGNORECASE)
_MEANING = re.compile(r"<(?:NoDataValue|Scale|Offset|UnitType|Description|GeoTransform|SRS)\b[^<]*")

# `grid_of` refuses such files itself. A filter around each call would not be safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


def raster_paths(typed: str) -> list[str]:
    """The rasters that a file's name, a pattern, a folder or FILE.nc:VARIABLE stands for."""
    if is_url(typed):
        return [address(typed)]
    variable = None if matching(typed) else _VARIABLE.fullmatch(typed)
    if not (found := matching(pattern := variable[1] if variable else typed)):
        raise SourceError(f"{pattern} does not exist.")
    paths = []
    for path in found:
        inside = [one for one in files_below(path) if one.suffix.lower() in RASTER_SUFFIXES]
        # A virtual raster among its own tiles would give each of them twice.
        inside = [one for one in inside if one.suffix.lower() != ".vrt"] or inside
        paths += inside if path.is_dir() else [path]
    if not paths:
        raise SourceError(f"The folder {typed} holds no raster, such as a .tif file.")
    # A pattern such as dem_* also matches the small files that a GIS leaves beside a raster.
    paths = [one for one in paths if one.suffix.lower() in RASTER_SUFFIXES] or paths
    names = [str(path.resolve()) for path in paths]
    return [f'NETCDF:"{name}":{variable[2]}' for name in names] if variable else names


def files_below(folder: Path) -> list[Path]:
    """Every file in a folder and those below it, through links too. Hidden ones are left out."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_repeat = (real := Path(parent).resolve()) in seen  # a link may lead back up
        seen.add(real)
        folders[:] = [] if is_repeat else sorted(name for name in folders if name[0] != ".")
        files += [Path(parent, name) for name in names if name[0] != "." and not is_repeat]
    return sorted(files)


def split_path(path: str) -> tuple[str, str, str]:
    """What comes before the file on disk in a path as GDAL takes it, that file, and the rest."""
    if found := _IN_ARCHIVE.fullmatch(path) or re.fullmatch(r'(NETCDF:")(.+)(":.+)', path):
        return found[1], found[2], found[3]
    return "", path, ""


def files_behind(path: str) -> list[Path]:
    """The files on disk that hold a layer's data: its own, its other parts, and a VRT's sources."""
    files = [] if is_url(path) else [Path(split_path(path)[1])]
    for file in files:  # which grows, since a VRT may name other VRTs
        others = []
        if file.suffix.lower() == ".vrt" and file.is_file():
            with open_raster(str(file)) as dataset:
                others = [Path(split_path(name)[1]).resolve() for name in dataset.files[1:]]
        elif file.suffix.lower() in (".shp", ".img", ".bil", ".asc"):
            parts = (file.with_suffix(ending) for ending in (".dbf", ".prj", ".hdr"))
            others = [part for part in parts if part.exists()]
        known = set(files)
        files += [other for other in dict.fromkeys(others) if other not in known]
    return files


def stamp(path: str) -> str:
    """Changes when any file behind a path does. It starts with the size of the path's own file."""
    if is_url(path):
        return remote_file(path).open().version
    check_spelling(path)
    files = files_behind(path)
    if gone := [file for file in files if not file.is_file()]:
        raise SourceError(
            f"{gone[0]} no longer exists. Give its new location with --raster or --scenes."
        )
    (size, changed), *others = ((s.st_size, s.st_mtime_ns) for s in map(Path.stat, files))
    said = [*others, *_said_beside(files[0])]
    return f"{size}@{changed}" + (f"+{digest(said)}" if said else "")


def _said_beside(file: Path) -> list[str]:
    """What an .aux.xml file says that the numbers mean. A GIS also keeps statistics in it."""
    sidecar = file.with_name(f"{file.name}.aux.xml")
    return _MEANING.findall(sidecar.read_text("latin-1")) if sidecar.is_file() else []


def refuse_changed(bands: Iterable[BandFile]) -> None:
    """At the end of a job, make sure that its result does not mix old and new pixels."""
    # A catalogue's files are checked with every piece that is downloaded.
    stamps = {
        tile.path: tile.stamp for band in bands if not band.is_listed for tile in band.tiles()
    }
    now = on_threads([*stamps], stamp, CONNECTIONS if any(map(is_url, stamps)) else 1)
    if changed := [path for path, new in zip(stamps, now, strict=True) if new != stamps[path]]:
        raise SourceError(
            f"{listing(changed, 3)} changed while it was being read, so nothing was written. "
            "Run the command again."
        )


def open_raster(path: str) -> Any:
    if is_url(path):
        return UrlDataset(remote_file(address(path)))
    check_spelling(path)
    try:
        dataset = rasterio.open(path)
    except RasterioError as error:
        before, file, _ = split_path(path)
        if not Path(file).exists():
            raise SourceError(f"{path} does not exist.") from None
        if before.startswith("NETCDF"):
            open_raster(file).close()  # which names the variables that there are
        raise SourceError(f"{path} is damaged or is not a raster: {error}") from None
    if dataset.count == 0 and (parts := dataset.subdatasets):
        dataset.close()
        names = [part.rpartition(":")[2] for part in parts]
        example = f"{path}:{names[0]}" if dataset.driver == "netCDF" else parts[0]
        raise SourceError(f"{path} holds {listing(names)}. Choose one, as in {example}.")
    return dataset


def grid_of(dataset: Any) -> Grid:
    crs = _crs_name(dataset.crs.to_wkt()) if dataset.crs else None
    if crs is None and "degrees_east" in dataset.tags().values():
        crs = WGS84  # what the CF conventions for NetCDF files mean by longitudes with no datum
    if crs is None or dataset.transform.is_identity:
        raise SourceError(
            f"{dataset.name} has no coordinate system. Assign it one in your GIS, "
            "or with the command `rio edit-info`."
        )
    try:
        return Grid.from_affine(crs, dataset.transform, dataset.height, dataset.width)
    except ValueError:
        raise SourceError(
            f"The coordinate system of {dataset.name} does not place it on the Earth. "
            "Assign the correct coordinate system in your GIS."
        ) from None


@cache
def _crs_name(wkt: str) -> str:
    code = rasterio.CRS.from_wkt(wkt).to_epsg(confidence_threshold=90)
    return f"EPSG:{code}" if code else wkt


def grid_at(path: str) -> Grid:
    with open_raster(path) as dataset:
        return grid_of(dataset)


class OpenRaster:
    """A file that one thread reads. Rasterio would ask every band again for each of these facts."""

    def __init__(
        self, band: BandFile, kept: KeptBlocks | None = None, inflated: Inflated | None = None
    ) -> None:
        """`kept` and `inflated` allow the short cuts of `blocks.py`."""
        self.is_remote = is_url(band.path)
        self.dataset = dataset = (
            UrlDataset(remote_file(band.path, band.stamp, band.token_url), band.overview)
            if self.is_remote
            else open_raster(band.path)
        )
        self.block_shape: tuple[int, int] = dataset.block_shapes[0]
        self._declared: Sequence[float | None] = dataset.nodatavals
        self._last: tuple[Any, Any] = None, None
        self._has_mask = [MaskFlags.per_dataset in flags for flags in dataset.mask_flag_enums]
        self._kept = kept if dataset.driver == "JP2OpenJPEG" else None
        self._deflated = None
        if inflated and (self.is_remote or Path(band.path).is_file()):
            stream = dataset.stream if self.is_remote else partial(open, band.path, "rb")
            self._deflated = DeflatedTiff.of(dataset, band.overview, stream, inflated)

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self.dataset)

    @cached_property
    def has_means(self) -> bool:
        """Whether the file says that its first overview holds means of 2 x 2 pixels with data."""
        dataset = self.dataset
        tags = dataset.tags() | dataset.tags(ns="IMAGE_STRUCTURE")
        method = tags.get("OVR_RESAMPLING_ALG") or tags.get("OVERVIEW_RESAMPLING", "")
        is_even = dataset.height % 2 == dataset.width % 2 == 0
        is_stated = method.upper() == "AVERAGE" and dataset.nodata is not None
        return is_stated and is_even and dataset.overviews(1)[:1] == [2]

    def blocks(self, window: Window, is_needed: IsNeeded | None) -> dict[Window, bool]:
        """Whether each block under a window is needed."""
        asked = is_needed if min(self.block_shape) >= SMALLEST_BLOCK else None
        return {b: not asked or asked(b) for _, _, b in blocks_under(window, self.block_shape)}

    def fetch(self, index: int, parts: Iterable[tuple[Window, IsNeeded | None]]) -> None:
        """Start to download what reading these parts of a band will need."""
        if self.is_remote and index <= len(self._declared):
            blocks = (item for part in parts for item in self.blocks(*part).items())
            places = {(b.row // b.height, b.col // b.width) for b, is_needed in blocks if is_needed}
            with reading(self.dataset):
                self.dataset.fetch(index, places)

    def _stored(self, index: int, window: Window) -> NDArray[Any]:
        """A band's numbers, as they are in the file."""
        if self._kept:
            return self._kept.read(self.dataset, index, window)
        if self._deflated and (stored := self._deflated.read(index, window)) is not None:
            return stored
        # Each call to GDAL takes time for every band of the file, so many are read at once.
        first = (index - 1) // BANDS_AT_ONCE * BANDS_AT_ONCE + 1
        if len(self._declared) <= BANDS_AT_ONCE or window.size > SMALL_WINDOW:
            return self.dataset.read(index, window=window.ranges)
        if self._last[0] != (first, window):
            indexes = list(range(first, min(first + BANDS_AT_ONCE, len(self._declared) + 1)))
            self._last = (first, window), self.dataset.read(indexes, window=window.ranges)
        return self._last[1][index - first].copy()

    def read(
        self,
        band: BandFile,
        window: Window,
        is_needed: IsNeeded | None = None,
        out: Floats | None = None,
    ) -> Floats:
        """A window inside the file, NaN where it has no data. Float32 unless that would round.

        Blocks that are not needed are neither downloaded nor unpacked, and are NaN too. `out` is
        memory of the window's shape, which is filled and returned if the values fit its type.
        """
        self.fetch(band.index, [(window, is_needed)])
        if not is_needed or all((blocks := self.blocks(window, is_needed)).values()):
            return self._read(band, window, out)
        values = np.empty(window.shape, np.float32) if out is None else out
        values.fill(np.nan)
        for part in filter(None, (block.overlap(window) for block in blocks if blocks[block])):
            share = values[part.within(window)]
            if (found := self._read(band, part, share)) is not share:
                values = values.astype(np.result_type(values, found), copy=False)
                values[part.within(window)] = found
        return values

    def _read(self, band: BandFile, window: Window, out: Floats | None) -> Floats:
        dataset = self.dataset
        if band.index > len(self._declared):
            raise SourceError(f"{band.path} no longer has a band {band.index}. Give it again.")
        with reading(dataset):
            stored = self._stored(band.index, window)
            has_mask = self._has_mask[band.index - 1]
            hidden = dataset.read_masks(band.index, window=window.ranges) == 0 if has_mask else None
        kind = np.result_type(stored.dtype, np.float32)
        if out is not None and out.dtype == kind:
            np.copyto(values := out, stored)
        else:
            values = stored.astype(kind, copy=False)
        low, high = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
        for fill in self._nodata(band, stored.dtype.kind):
            if low <= fill <= high:  # most tiles hold none, and need no pass for it
                values[stored == fill] = np.nan
        for fill in TERMS["codes"]["in_every_band"] if band.witnesses else ():
            if low <= fill <= high:
                values[self._in_every_band(band.witnesses, window, stored == fill, fill)] = np.nan
        if low < -HUGE or high > HUGE:
            values[np.abs(values) > HUGE] = np.nan
        if hidden is not None:
            values[hidden] = np.nan
        if band.scale != 1:
            return values.astype(np.float64) * band.scale + band.offset
        return np.add(values, band.offset, out=values) if band.offset else values

    def _nodata(self, band: BandFile, kind: str) -> set[float]:
        if band.nodata_rule == "listed":
            return set(band.nodata)
        usual, declared = TERMS["fill_values"][kind], self._declared[band.index - 1]
        if declared is None:
            return {*band.nodata, *usual}
        is_believed = band.nodata_rule == "declared" and kind == "u"
        return {*band.nodata, declared, *(() if is_believed else usual)}

    def _in_every_band(
        self, indexes: Sequence[int], window: Window, has_fill: Any, fill: float
    ) -> Any:
        for index in indexes:
            if has_fill.any():
                with reading(self.dataset):
                    has_fill &= self._stored(index, window) == fill
        return has_fill


class OpenFiles(threading.local):
    """The files that a thread read last. GDAL's handles cannot be shared between threads."""

    def __init__(self, kept: KeptBlocks | None = None, inflates: bool = False) -> None:
        """`inflates` is for work that uses kernels anyway, since numba is slow to load."""
        self._short_cuts = kept, Inflated() if inflates else None
        self._files, self._urls = (OrderedDict[Any, OpenRaster]() for _ in range(2))
        self._clouds: dict[str, Any] = {}

    def read(
        self,
        band: BandFile,
        window: Window,
        is_needed: IsNeeded | None = None,
        out: Floats | None = None,
    ) -> Floats:
        if not band.path.endswith(".gml"):
            return self[band].read(band, window, is_needed, out)
        if band.path not in self._clouds:
            from gee_agb.geo.cloud_polygons import CloudPolygons

            self._clouds[band.path] = CloudPolygons(*split_path(band.path)[1:])
        return self._clouds[band.path].read(band, window)

    def __getitem__(self, band: BandFile) -> OpenRaster:
        """The file of a band's first tile."""
        kept, most = (self._urls, OPEN_URLS) if is_url(band.path) else (self._files, OPEN_FILES)
        key = band.path, band.overview
        if key not in kept or (kept is self._urls and kept[key].dataset.has_failed):
            if len(kept) >= most:
                kept.popitem(last=False)[1].dataset.close()
            kept[key] = OpenRaster(band, *self._short_cuts)
        kept.move_to_end(key)
        return kept[key]


def open_soon(bands: Iterable[BandFile]) -> None:
    """Start to download the headers of any of these tiles that are at URLs."""
    for band in bands:
        if is_url(band.path):
            remote_file(band.path, band.stamp, band.token_url).open_soon()


def patches(band: BandFile, across: int = 3, side: int = 128) -> Iterator[Floats]:
    """Squares of pixels spread evenly over a band's first file, for a quick look at its values."""
    file = OpenRaster(band)
    if file.is_remote and (levels := len(file.dataset.overviews(1))):
        # Each square would cost a whole block, whereas the last overview is about one.
        file = OpenRaster(band.model_copy(update={"overview": levels}))
        across, side = 1, 2048
    with file.dataset as dataset:
        height, width = min(side, dataset.height), min(side, dataset.width)
        steps = (np.arange(across) + 0.5) / across
        rows = np.unique(((dataset.height - height) * steps).astype(int)).tolist()
        cols = np.unique(((dataset.width - width) * steps).astype(int)).tolist()
        for row in rows:
            for col in cols:
                yield file.read(band, Window(row, col, height, width)).ravel()


@contextmanager
def reading(dataset: Any) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise SourceError(
            f"{dataset.name} is damaged or cut short. Copy or download it again. "
            f"GDAL says: {error.__cause__ or error}"
        ) from None


def gdal_cache(threads: int) -> rasterio.Env:
    """GDAL's default is a twentieth of the memory, and filling that is slower than reuse."""
    return rasterio.Env(GDAL_CACHEMAX=THREAD_BYTES * min(threads, 8))


def one_pass_cache() -> rasterio.Env:
    """For work that reads each block once, where a larger cache only costs page faults."""
    return rasterio.Env(GDAL_CACHEMAX=8 << 20)
