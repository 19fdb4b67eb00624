"""One of our rasters as an xarray Dataset."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from pyproj import CRS

from gee_agb.errors import OutputError, SettingError
from gee_agb.files import PathLike
from gee_agb.geo.rasters import open_raster

if TYPE_CHECKING:
    import xarray

MOST_BYTES = 2**30  # a larger raster is read lazily
CHUNK = 2048


def to_xarray(path: PathLike, chunks: int | None, more_tags: dict[str, str]) -> "xarray.Dataset":
    """A variable for each band, NaN where there is no data, placed as rioxarray expects."""
    try:
        import xarray
    except ImportError:
        raise OutputError('This needs xarray: pip install "gee-agb[xarray]"') from None

    with open_raster(os.fspath(path)) as file:
        transform, (height, width) = file.transform, file.shape
        if chunks is None and 4 * file.count * height * width > MOST_BYTES:
            chunks = CHUNK
        encoding = {"dtype": file.dtypes[0], "_FillValue": file.nodata}
        # Tags say how a map was made, so a variable that is taken alone keeps them too.
        tags = {k: v for k, v in file.tags().items() if not k.startswith(("TIFFTAG", "AREA_OR"))}
        tags |= more_tags
        variables = {}
        for index, name, unit in zip(file.indexes, file.descriptions, file.units, strict=True):
            band = _Band(file.name, index, file.shape)
            attrs = tags | {"long_name": name} | ({"units": unit} if unit else {})
            values = _lazy(band, chunks) if chunks else band[0:height, 0:width]
            own = encoding | {"grid_mapping": "spatial_ref"}
            variables[name] = xarray.Variable(("y", "x"), values, attrs, own)
        crs = CRS.from_wkt(file.crs.to_wkt())
    about = crs.to_cf() | {"GeoTransform": " ".join(map(str, transform.to_gdal()))}
    coordinates = {
        "y": transform.f + transform.e * (np.arange(height) + 0.5),
        "x": transform.c + transform.a * (np.arange(width) + 0.5),
        "spatial_ref": ((), 0, about | {"spatial_ref": about["crs_wkt"]}),
    }
    return xarray.Dataset(variables, coordinates, tags)


class _Band:
    """Opens the file for each read, so it can be used from any thread or process."""

    dtype, ndim = np.dtype(np.float32), 2

    def __init__(self, path: str, index: int, shape: tuple[int, int]) -> None:
        self._path, self._index, self.shape = Path(path).resolve(), index, shape

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        window = tuple(part.indices(size)[:2] for part, size in zip(key, self.shape, strict=True))
        with rasterio.open(self._path) as file:
            values = file.read(self._index, window=window, masked=True, out_dtype=self.dtype)
        return np.asarray(values.filled(np.nan))


def _lazy(band: _Band, chunks: int) -> Any:
    try:
        import dask.array
    except ImportError:
        raise SettingError('Reading in chunks needs Dask: pip install "gee-agb[xarray]"') from None
    meta = np.empty((0, 0), band.dtype)
    # Dask would move a later selection into the read, and a window can take only plain slices.
    return dask.array.from_array(band, chunks, name=False, meta=meta, getitem=_read)


def _read(band: _Band, key: tuple[slice, slice]) -> np.ndarray:
    return band[key]
