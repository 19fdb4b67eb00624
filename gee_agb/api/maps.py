"""One of our maps that comes back as an array. Its manifest must not be lost on the way."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from gee_agb.api.rasters import one_file
from gee_agb.errors import SettingError
from gee_agb.geo.bands import NODATA
from gee_agb.geo.rasters import open_raster
from gee_agb.mapping.manifest import FILE_TAG, STRETCHED_TAG, manifest_beside

ROWS = 512  # that are compared at once


def map_file(raster: Any, name: str, number: int, is_to_look_at: bool) -> Path:
    """The map's own file if the array is unchanged, or else a copy with the map's tags."""
    if not hasattr(raster, "dims"):
        return one_file(raster, name, number)
    origin = Path(raster.attrs.get(FILE_TAG) or raster.encoding.get("source") or "")
    manifest = manifest_beside(origin) if origin.is_file() else None
    facts = manifest.map if manifest else None
    if facts and FILE_TAG not in raster.attrs:  # the user opened the file
        raster = raster.assign_attrs(facts.tags())
    copy = one_file(raster, name, number)
    if facts and _has_same_values(copy, origin):
        return origin
    if raster.attrs.get(STRETCHED_TAG) and not is_to_look_at:
        raise SettingError(
            "This map was stretched to match the spread of its plots. The stretch cannot be "
            "removed from an array that was changed. Give the result of `make_map`, or its file. "
            "To use only a part of it, give --mask or --region."
        )
    return copy


def _has_same_values(copy: Path, origin: Path) -> bool:
    """Whether the copy has the map's grid, and its first band or all of them."""
    with rasterio.open(copy) as ours, open_raster(str(origin)) as theirs:
        about = [(one.shape, one.transform, one.crs, one.units[0]) for one in (ours, theirs)]
        if about[0] != about[1] or ours.count not in (1, theirs.count):
            return False
        for row in range(0, ours.height, ROWS):
            window = (row, min(row + ROWS, ours.height)), (0, ours.width)
            values = np.nan_to_num(ours.read(window=window), nan=NODATA)
            if not np.array_equal(values, theirs.read(ours.indexes, window=window)):
                return False
    return True
