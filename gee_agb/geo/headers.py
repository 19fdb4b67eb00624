"""From a raster file's header and the user's flags to the meaning of its bands.

Rasters, scenes, masks, zones and maps to sum are all opened here. The user's flag comes first,
then the file's own metadata, then the usual fill values. No pixel is looked at.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import ColorInterp

from gee_agb.errors import SettingError, SourceError
from gee_agb.geo.bands import TERMS, BandFile
from gee_agb.geo.grid import Grid
from gee_agb.geo.mosaic import are_stacked
from gee_agb.geo.rasters import grid_of, open_raster, raster_paths, stamp
from gee_agb.geo.resample import GridReader
from gee_agb.parallel import run_tasks
from gee_agb.web import CONNECTIONS, file_name, is_url

AS_CODES = {"scale": 1.0, "offset": 0.0}


class Stated(NamedTuple):
    """What the user said stands for no data in a band."""

    values: tuple[float, ...] = ()
    is_all: bool = False  # they said "none": nothing else does

    @classmethod
    def parse(cls, items: Sequence[str], flag: str) -> "Stated":
        words = [item.strip().casefold() for item in items]
        try:
            return cls(tuple(float(word) for word in words if word != "none"), "none" in words)
        except ValueError:
            raise SettingError(
                f"{flag} takes numbers or the word none, not '{','.join(items)}'."
            ) from None


@dataclass(frozen=True)
class Header:
    """Of one file. The lists have an item for each band, the first band first."""

    path: str
    grid: Grid
    stamp: str
    dtype: str
    tags: dict[str, str]  # with names in capitals
    descriptions: list[str]
    declared: list[float | None]  # as no data
    scales: list[float]
    offsets: list[float]
    units: list[str]
    colours: list[ColorInterp]
    fills: list[tuple[float, ...]]  # no data by the CF conventions, where none is declared

    @property
    def stem(self) -> str:
        """The name of the file, or of its NetCDF variable."""
        variable = self.tags.get("NETCDF_VARNAME") if self.path.startswith("NETCDF") else None
        return variable or Path(file_name(self.path)).stem

    @property
    def indexes(self) -> list[int]:
        """Of the bands that hold data."""
        return [n for n, kind in enumerate(self.colours, start=1) if kind != ColorInterp.alpha]

    def band(self, index: int = 1, stated: Stated | None = None) -> BandFile:
        """A band with the file's own scale and offset."""
        band = BandFile(
            path=self.path,
            index=index,
            scale=self.scales[index - 1],
            offset=self.offsets[index - 1],
            stamp=self.stamp,
            nodata_rule="declared",
            tags=(self.scales[index - 1], self.offsets[index - 1], self.units[index - 1]),
        )
        return band.model_copy(update=self.nodata(index, stated or Stated()))

    def nodata(self, index: int, stated: Stated) -> dict[str, Any]:
        """The fields of a `BandFile` that say what is no data."""
        if not stated.is_all:
            return {"nodata": (*stated.values, *self.fills[index - 1])}
        # "none" can take back a declared 0 or 255, but not a declared -9999, which is never data.
        declared = self.declared[index - 1]
        kept = (declared,) if declared is not None and is_usual_fill(declared) else ()
        return {"nodata": (*stated.values, *kept), "nodata_rule": "listed", "witnesses": ()}


def is_usual_fill(value: float) -> bool:
    return value == 32767 or any(value in fills for fills in TERMS["fill_values"].values())


def read_header(path: str) -> Header:
    with open_raster(path) as dataset:
        grid = grid_of(dataset)
        if dataset.dtypes[0].startswith("complex"):
            raise SourceError(f"{path} holds complex numbers, which cannot be used.")
        tags = dataset.tags() | dataset.tags(1)
        scales, offsets, units, fills = zip(*_meanings(dataset), strict=True)
        return Header(
            path=path,
            grid=grid,
            stamp=dataset.file.version if is_url(path) else stamp(path),
            dtype=dataset.dtypes[0],
            tags={key.upper(): value for key, value in tags.items()},
            descriptions=[(text or "").strip() for text in dataset.descriptions],
            declared=list(dataset.nodatavals),
            scales=list(scales),
            offsets=list(offsets),
            units=list(units),
            colours=list(dataset.colorinterp),
            fills=list(fills),
        )


def _meanings(dataset: Any) -> Iterator[tuple[float, float, str, tuple[float, ...]]]:
    """Each band's scale, offset, unit and fill values. A GeoTIFF that was made from NetCDF or HDF
    often has them only as text, under the names of the CF conventions."""
    # The tags of a whole file may be left from any one of the files that were stacked into it.
    shared = dataset.tags() if dataset.count == 1 else {}
    is_float = dataset.dtypes[0].startswith("float")
    own = zip(dataset.scales, dataset.offsets, dataset.units, dataset.nodatavals, strict=True)
    for index, (scale, offset, unit, declared) in enumerate(own, start=1):
        tags = shared | dataset.tags(index)
        scale, factor = scale or 1.0, _number(tags, "scale_factor") or 1.0
        # Unpacking to floats leaves these tags behind, and MODIS divides by a factor above 1.
        if (scale, offset) == (1, 0) and not is_float and 0 < factor < 1:
            scale, offset = factor, _number(tags, "add_offset") or 0.0
        fills = {_number(tags, key) for key in ("_FillValue", "missing_value") if declared is None}
        text = unit or tags.get("units") or tags.get("unit") or ""
        yield scale, offset, text.strip(), tuple(sorted(one for one in fills if one is not None))


def _number(tags: dict[str, str], key: str) -> float | None:
    try:
        return value if math.isfinite(value := float(tags.get(key, ""))) else None
    except ValueError:
        return None


def read_headers(paths: Sequence[str]) -> list[Header]:
    threads = CONNECTIONS if any(map(is_url, paths)) else 1
    return run_tasks("Opening the files", list(dict.fromkeys(paths)), read_header, threads)


def in_metres(band: BandFile, unit: str, is_elevation: bool) -> BandFile:
    """The band in metres if its unit is one of length, and otherwise as it is."""
    lengths = TERMS["lengths"] | (TERMS["other_lengths"] if is_elevation else {})
    plain = re.sub("[^a-z]", "", unit.lower())
    if not (factor := lengths.get(plain) or lengths.get(plain.removesuffix("s"))):
        return band
    scaling = {"scale": band.scale * factor, "offset": band.offset * factor}
    return band.model_copy(update=scaling | {"unit": "m"})


def single_band(typed: Sequence[str], what: str) -> BandFile:
    """The first band of a raster that is given as files, patterns or folders of tiles."""
    headers = read_headers([path for item in typed for path in raster_paths(item)])
    return joined([(in_metres(h.band(), h.units[0], False), h.grid) for h in headers], what)


def band_of_classes(typed: Sequence[str], what: str) -> BandFile:
    """Codes are never scaled. Such tags are left from the imagery that was classified."""
    return single_band(typed, what).with_each(lambda _: AS_CODES)


def refuse_retagged(tile: BandFile) -> None:
    """A file that was saved again with another scale or unit no longer means what was stored."""
    header = read_header(tile.path)
    if tile.index <= len(header.units) and header.band(tile.index).tags != tile.tags:
        raise SourceError(
            f"{tile.path} now has another scale, offset or unit than when it was sampled. Give all "
            "the files again with --raster or --scenes, so that gee-agb reads them again."
        )


def joined(tiles: Sequence[tuple[BandFile, Grid]], what: str) -> BandFile:
    """One band from its tiles. `what` names it in the message about files that are not tiles."""
    if len(tiles) == 1:
        return tiles[0][0]
    for one, other in np.argwhere(np.triu(are_stacked([grid for _, grid in tiles]), 1)):
        if _differ(tiles[one], tiles[other]):
            raise NotTiles(
                f"{tiles[one][0].path} and {tiles[other][0].path} are both given for {what}. They "
                "have different values in the same place, so they are not tiles of one raster."
            )
    first, *others = (band.model_copy(update={"grid": grid}) for band, grid in tiles)
    return first.model_copy(update={"more_tiles": tuple(others)})


class NotTiles(SourceError):
    """Files that were to be one raster hold different layers or dates."""


def _differ(one: tuple[BandFile, Grid], other: tuple[BandFile, Grid]) -> bool:
    """Whether most pixels that both have are unlike, in squares spread over their common ground."""
    grid = one[1].north_up()
    common = grid.window.overlap(grid.covering(grid.bounds_of(other[1]))) or grid.window
    reader, side = GridReader(grid), 256
    squares = list(common.tiles(side, side))
    for square in squares[:: math.ceil(len(squares) / 16)]:
        first, second = (reader.read(band, square, "nearest") for band, _ in (one, other))
        both = ~np.isnan(first + second)
        if both.any() and np.isclose(first[both], second[both], rtol=1e-3).mean() < 0.9:
            return True
    return False
