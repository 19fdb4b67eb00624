"""Rasters from Python, as files. The one reader of files then settles what their values mean.

An xarray object is written as it would be stored: with its type, scale, offset, nodata and unit.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError

from gee_agb.errors import ArgumentError, SourceError, listing
from gee_agb.files import copies_folder, scratch_folder
from gee_agb.geo.grid import WGS84

X_NAMES, Y_NAMES = ("x", "lon", "longitude", "easting"), ("y", "lat", "latitude", "northing")
BLOCK = 512
BLOCK_VALUES = 2**24  # of a band that are loaded at once
# Attributes that are stored as a property of the band, and so not as a tag too.
_PROPERTIES = {"long_name", "units", "crs", "grid_mapping", "coordinates"}


def raster_files(raster: Any, name: str) -> list[Path]:
    """The files of an xarray object or a rasterio dataset that was given as `name`."""
    if not hasattr(raster, "dims"):
        if _is_its_file(raster, name):
            return [Path(raster.name)]
        _copy(raster, (folder := scratch_folder()) / f"{_stem(raster.name, name)}.tif")
    elif name == "scenes":
        _write_scenes(raster, folder := scratch_folder())
        return [_settled(folder)]
    else:
        stem = _stem(raster.encoding.get("source"), name)
        _write_bands(raster, name, (folder := scratch_folder()) / stem)
    return sorted(_settled(folder).iterdir())


def one_file(raster: Any, name: str, number: int = 0) -> Path:
    """For one layer. Messages and reports show a file's name, so that of an array says what it is.

    `number` is its place in a list.
    """
    if not hasattr(raster, "dims"):
        return raster_files(raster, name)[0]
    stem = _stem(raster.encoding.get("source"), name)
    _write_bands(raster, name, (folder := scratch_folder()) / stem)
    first, *others = folder.iterdir()
    if others:
        raise ArgumentError(f'{name}= takes one raster. Choose a variable, as in data["NAME"].')
    first.rename(folder / (label := f"{stem} (array{f' {number}' * bool(number)})"))
    return _settled(folder) / label


def _stem(source: str | None, name: str) -> str:
    """A file's name says much: that of its bands, and often its sensor or its year."""
    return Path(source).stem if source and Path(source).is_file() else name


def _settled(folder: Path) -> Path:
    """The folder under a name made of its contents, so the same array is the same source."""
    hashed = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            hashed.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    kept = copies_folder() / "rasters" / hashed.hexdigest()[:16]
    if kept.exists():
        shutil.rmtree(folder)
    else:
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, kept)
    return kept


def _is_its_file(dataset: Any, name: str) -> bool:
    """Whether opening its name gives the same. A warped or reduced view of a file does not."""
    is_on_disk = type(dataset) is rasterio.DatasetReader and Path(dataset.name).is_file()
    if dataset.closed and not Path(dataset.name).is_file():
        raise SourceError(f"The dataset given as {name}= is closed. Open it again.")
    if dataset.closed or not is_on_disk:
        return bool(dataset.closed)
    with rasterio.open(dataset.name) as plain:
        return bool((plain.shape, plain.transform) == (dataset.shape, dataset.transform))


def _copy(dataset: Any, path: Path) -> None:
    if dataset.mode == "w":
        raise SourceError(f"{dataset.name} is open for writing. Close it, and give its name.")
    rasterio.shutil.copy(dataset, path, driver="GTiff", tiled=True, bigtiff="if_safer")
    if source := getattr(dataset, "src_dataset", None):  # warping drops what the values mean
        with rasterio.open(path, "r+") as copy:
            for key in ("scales", "offsets", "units", "descriptions"):
                own = getattr(source, key)
                setattr(copy, key, (*own, *getattr(copy, key)[len(own) :]))


@dataclass(frozen=True)
class _Band:
    values: Any  # a DataArray of rows and columns
    description: str
    unit: str
    dtype: np.dtype
    nodata: float | None
    scale: float
    offset: float
    # The scale and offset that xarray applied, if it decoded the values and made nodata NaN.
    applied: tuple[float, ...] = ()

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        step = max(1, BLOCK_VALUES // (BLOCK * self.values.shape[1])) * BLOCK
        for row in range(0, self.values.shape[0], step):
            yield row, np.asarray(self.values[row : row + step])

    def stored(self, block: np.ndarray) -> np.ndarray:
        if self.applied:
            block = (block.astype(np.float64) - self.applied[1]) / self.applied[0]
            block = block if self.dtype.kind == "f" else block.round()
            block = block if self.nodata is None else np.where(np.isnan(block), self.nodata, block)
        with np.errstate(invalid="ignore"):
            return block.astype(self.dtype, copy=False)

    def loses_nothing(self) -> bool:
        scale, offset = self.applied
        for _, block in self.blocks():
            stored = self.stored(block)
            back = np.where(stored == self.nodata, np.nan, stored * float(scale) + offset)
            if not np.allclose(back, block, 1e-6, 1e-6 * abs(offset), equal_nan=True):
                return False
        return True


def _write_scenes(data: Any, folder: Path) -> None:
    if "time" not in data.coords or data["time"].dtype.kind != "M":
        raise SourceError("scenes= needs a coordinate `time` of dates. Give one image as raster=.")
    data = data if "time" in data.dims else data.expand_dims("time")
    days = pd.DatetimeIndex(data["time"].to_numpy()).strftime("%Y%m%d")
    if days.has_duplicates:
        raise SourceError(
            f"scenes= has two images of {days[days.duplicated()][0]}. Merge the images of each day "
            "first."
        )
    for at, day in enumerate(days):
        _write_bands(data.isel(time=at), "scenes", folder / f"scene_{day}")


def _write_bands(data: Any, name: str, stem: Path) -> None:
    """One file, unless the bands differ in their type or nodata, which a GeoTIFF cannot hold."""
    x, y = (_axis(data, names, name) for names in (X_NAMES, Y_NAMES))
    arrays = data.data_vars.values() if hasattr(data, "data_vars") else [data]
    arrays = [one for one in arrays if {x, y} <= set(one.dims)]
    if not arrays:
        raise SourceError(f"The Dataset given as {name}= has no variable with both {x} and {y}.")
    files: dict[tuple[str, str], list[_Band]] = {}
    for array in arrays:
        for band in _bands(array, x, y, name):
            files.setdefault((band.dtype.name, str(band.nodata)), []).append(band)
    crs, transform = _place(data, arrays[0], x, y, name)
    given = data.attrs | arrays[0].attrs
    tags = {k: v for k, v in given.items() if isinstance(v, str) and k not in _PROPERTIES}
    for number, bands in enumerate(files.values()):
        height, width = bands[0].values.shape
        with rasterio.open(
            f"{stem}{f'_part{number}' * (len(files) > 1)}.tif",
            "w",
            **{"driver": "GTiff", "tiled": True, "interleave": "band", "bigtiff": "if_safer"},
            **{"height": height, "width": width, "count": len(bands), "crs": crs},
            **{"transform": transform, "dtype": bands[0].dtype, "nodata": bands[0].nodata},
        ) as file:
            file.update_tags(**{key: tags[key] for key in tags if key != "AREA_OR_POINT"})
            for key in ("description", "unit", "scale", "offset"):
                setattr(file, f"{key}s", [getattr(band, key) for band in bands])
            for index, band in enumerate(bands, start=1):
                for row, block in band.blocks():
                    window = (row, row + len(block)), (0, width)
                    file.write(band.stored(block), index, window=window)


def _axis(data: Any, names: tuple[str, ...], name: str) -> str:
    for dimension in data.dims:
        if str(dimension).lower() in names and dimension in data.coords:
            return str(dimension)
    raise SourceError(
        f"The array given as {name}= needs coordinates called x and y, or lon and lat. "
        f"Its dimensions are {listing(data.dims)}."
    )


def _bands(array: Any, x: str, y: str, name: str) -> list[_Band]:
    array = array.squeeze([d for d in array.dims if d not in (x, y) and array.sizes[d] == 1])
    others = [dimension for dimension in array.dims if dimension not in (x, y)]
    if len(others) > 1 or "time" in others:
        raise SourceError(
            f"The array given as {name}= also has the dimensions {listing(others)}. Choose one "
            "image with `.sel()`, or give dated images as scenes=."
        )
    if array.dtype.kind not in "biuf":
        raise SourceError(f"The array given as {name}= holds {array.dtype}, and not real numbers.")
    layers = list(array.transpose(*others, y, x)) if others else [array.transpose(y, x)]
    dimension = others[0] if others else "band"
    return [_band(layer, dimension, len(layers) > 1, name) for layer in layers]


def _band(layer: Any, dimension: str, is_one_of_several: bool, name: str) -> _Band:
    label = layer[dimension].item() if dimension in layer.coords else None

    def fact(source: dict[str, Any], *keys: str) -> Any:
        """rioxarray lists a fact for every band of the file, even after some are selected."""
        value = next((source[key] for key in keys if source.get(key) is not None), None)
        if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
            is_listed = isinstance(label, int) and 1 <= label <= len(value)
            if not is_listed and len(set(value)) > 1 and keys != ("long_name",):
                raise SourceError(f"The array given as {name}= has several '{keys[0]}'. Keep one.")
            if is_listed:
                return value[int(label or 1) - 1]
            return value[0] if len(set(value)) == 1 else None
        return value

    attrs, encoding = layer.attrs, layer.encoding
    own = "" if re.fullmatch(r"None|band_(\d+|data)", str(layer.name)) else str(layer.name)
    long_name = fact(attrs, "long_name") or ""
    if is_one_of_several:
        is_shared = isinstance(attrs.get("long_name"), str)
        numbered = f"{own}_{label}" if own and label is not None else ""
        description = label if isinstance(label, str) else "" if is_shared else long_name
        description = description or numbered
    else:
        description = own or (label if isinstance(label, str) else long_name)
    dtype = np.dtype(
        {"bool": "uint8", "float16": "float32"}.get(layer.dtype.name, layer.dtype.name)
    )
    nodata = fact(attrs, "_FillValue", "nodata", "missing_value", "nodatavals")
    band = _Band(
        layer,
        description,
        str(fact(attrs, "units") or ""),
        dtype,
        None if layer.dtype.kind == "b" else _fill(nodata, dtype),
        float(fact(attrs, "scales", "scale_factor") or 1),
        float(fact(attrs, "offsets", "add_offset") or 0),
    )
    is_scaled = (band.scale, band.offset) != (1, 0)
    was = encoding.get("rasterio_dtype") or encoding.get("dtype")
    if layer.dtype.kind == "b":
        return replace(band, scale=1, offset=0, unit="")
    # xarray keeps attributes through arithmetic, so they may describe the values of before.
    may_be_stale = is_scaled and dtype.kind == "f" and (was is None or np.dtype(was).kind != "f")
    if may_be_stale and any((one[np.isfinite(one)] % 1).any() for _, one in band.blocks()):
        raise SourceError(
            f"The array given as {name}= has decimal values, but also the attributes scale_factor "
            f"{band.scale:g} and add_offset {band.offset:g}. If you have applied those, delete "
            "them from its `.attrs`. If not, open the file with `mask_and_scale=True`."
        )
    if was is None or dtype.kind != "f" or np.dtype(was).kind not in "iuf":
        return band
    # Whole numbers and fractions have different fill values and scales, so go back to the file's.
    dtype, fill = np.dtype(np.dtype(was).name), fact(encoding, "_FillValue", "missing_value")
    packed = replace(
        band,
        dtype=dtype,
        nodata=_fill(nodata if fill is None else fill, dtype),
        applied=(fact(encoding, "scale_factor") or 1, fact(encoding, "add_offset") or 0),
    )
    if not is_scaled:  # else only nodata was decoded, and the attributes still hold
        packed = replace(packed, scale=float(packed.applied[0]), offset=float(packed.applied[1]))
    return packed if packed.loses_nothing() else band


def _fill(value: Any, dtype: np.dtype) -> float | None:
    if value is None or dtype.kind == "f":
        return None if value is None else float(value)
    return float(value) if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None


def _place(data: Any, array: Any, x: str, y: str, name: str) -> tuple[str, Affine]:
    mapping = array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")
    holders = [data[key].attrs for key in (mapping, "spatial_ref", "crs") if _has(data, key)]
    about: dict[str, Any] = next(filter(None, holders), {})
    stated = about.get("crs_wkt") or about.get("spatial_ref")
    stated = stated or array.attrs.get("crs") or data.attrs.get("crs")
    if not (stated or about) and data[x].attrs.get("units") == "degrees_east":
        stated = WGS84  # as for a NetCDF file
    try:
        crs = CRS.from_user_input(stated) if stated else CRS.from_cf(about)
    except CRSError:
        raise SourceError(
            f"The array given as {name}= has no coordinate system. Give it one, as in "
            '`data.attrs["crs"] = "EPSG:32649"`.'
        ) from None
    # The stored transform is stale after a selection, but it has the exact size of a pixel.
    stored = [float(one) for one in str(about.get("GeoTransform", "0 0 0 0 0 0")).split()]
    west, width = _edge_and_step(data[x].to_numpy(), stored[0], stored[1], name)
    north, height = _edge_and_step(data[y].to_numpy(), stored[3], stored[5], name)
    return crs.to_wkt(), Affine(width, 0, west, 0, height, north)


def _has(data: Any, key: str | None) -> bool:
    return key in data.coords or key in getattr(data, "data_vars", ())


def _edge_and_step(centres: np.ndarray, edge: float, step: float, name: str) -> tuple[float, float]:
    count, first = len(centres), float(centres[0]) if len(centres) else 0
    found = (float(centres[-1]) - first) / (count - 1) if count > 1 else step
    slack = 0.01 * abs(found) + 2 * float(np.spacing(np.abs(centres).max(initial=0)))
    if not (count and found) or np.abs(first + found * np.arange(count) - centres).max() > slack:
        raise SourceError(
            f"The coordinates of the array given as {name}= are not evenly spaced, so it is not "
            "a raster. Put it on a regular grid first."
        )
    if step and abs(found - step) * count < 1e-3 * abs(step):
        shift = (first - edge) / step - 0.5
        if abs(shift - round(shift)) < 1e-3:
            return edge + round(shift) * step, step
    return first - found / 2, found
