"""A map to sum: one of ours with its manifest, or any raster, which may be in tiles."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj.exceptions import ProjError

from gee_agb.errors import OutputError, SettingError, SourceError, listing
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import MaskSettings
from gee_agb.files import PathLike
from gee_agb.geo.bands import NODATA, TERMS, BandFile, is_named
from gee_agb.geo.grid import EDGE_TOLERANCE, Bounds, Indices, Pixels, Window, same_crs, spanning
from gee_agb.geo.headers import Header, Stated, joined, read_headers
from gee_agb.geo.mosaic import mosaics, tile_grids, whole_grid
from gee_agb.geo.nodata import as_stored, at_risk_from_none, suspect_values
from gee_agb.geo.rasters import raster_paths, reading, refuse_changed
from gee_agb.geo.regions import Region, RegionMask
from gee_agb.geo.resample import GridReader
from gee_agb.geo.vectors import reproject
from gee_agb.kernels.run_sums import blank
from gee_agb.mapping.manifest import (
    MARKS_TAG,
    STRETCHED_TAG,
    Status,
    manifest_beside,
    manifest_path,
)
from gee_agb.mapping.masks import OwnMask
from gee_agb.models.predictors import Lookup
from gee_agb.plots.targets import quantity_in_name
from gee_agb.sources.masks import own_mask
from gee_agb.tables.columns import mentions
from gee_agb.tables.units import (
    BIOMASS,
    CARBON,
    CO2E,
    UNITS,
    Quantity,
    quantity_in,
    unit_in_name,
    unit_spelling,
)
from gee_agb.text import amount, counted, number
from gee_agb.totals.settings import TotalsSettings
from gee_agb.web import UrlPath, is_url

TILE_PIXELS = 1 << 20
WIDEST_TILE_M = 1_000_000  # pixel areas are interpolated across a tile
MOST_A_HECTARE = 2500  # Mg or m³; no forest has more over a whole pixel
FEW_CODES = 8  # more different impossible values than this are measurements, and not codes
MOST_IMPOSSIBLE = 0.005  # the share of a total that may come from impossible values, unasked
_DOUBLINGS = 128  # reach beyond any float32


class Oddities(NamedTuple):
    """The values in a part of a map that an amount cannot have: below 0, or above any forest's."""

    negative_ha: float = 0.0
    negative_total: float = 0.0
    values: frozenset[float] = frozenset()  # a few more than FEW_CODES at most
    # What values of 1 to 2 times MOST_A_HECTARE add up to, whatever their sign; then those of 2 to
    # 4 times, and so on.
    large: np.ndarray = np.zeros(_DOUBLINGS)

    @classmethod
    def of(cls, values: Pixels, areas: np.ndarray) -> "Oddities":
        if 0 <= np.fmin.reduce(values, None) <= np.fmax.reduce(values, None) <= MOST_A_HECTARE:
            return cls()
        is_negative = values < 0
        low, high = (
            np.unique(values[odd])[-FEW_CODES - 1 :]
            for odd in (is_negative, values > MOST_A_HECTARE)
        )
        area = areas[is_negative]
        sizes = np.abs(values[is_large := np.abs(values) > MOST_A_HECTARE])
        doublings = np.log2(sizes / MOST_A_HECTARE).astype(int)
        large = np.bincount(doublings, areas[is_large] * sizes, _DOUBLINGS)
        odd = frozenset([*low.tolist(), *high.tolist()])
        return cls(area.sum(), area @ values[is_negative], odd, large)


class MapFile:
    """Gives values, NaN where there are none, and each pixel's `Status`.

    Where the file has no status band, every pixel of the region is given NO_PREDICTION or more:
    its blanks may be non-forest too.
    """

    def __init__(self, map: PathLike | Sequence[PathLike], settings: TotalsSettings) -> None:
        typed = [
            os.fspath(one)
            for one in (map if isinstance(map, Sequence) and not isinstance(map, str) else [map])
        ]
        headers = read_headers([path for one in typed for path in raster_paths(one)])
        first, is_one_file = headers[0], len(headers) == 1
        self.path: Path = (
            UrlPath(first.path)
            if is_url(first.path)
            else Path(typed[0] if Path(typed[0]).exists() else first.path)
        )
        self.manifest = manifest = (
            manifest_beside(self.path if self.path.is_file() else first.path)
            if is_one_file
            else None
        )
        is_change = bool(manifest and manifest.change)
        if is_change:  # a raster of change is read as any other raster is
            self.manifest = manifest = None
        self.facts = manifest.map if manifest else None
        # A copy, an array or a map in tiles has no manifest as a whole.
        tags = (
            [self.facts.tags()]
            if self.facts
            else [_tags(one, reads_manifest=not is_one_file) for one in headers]
        )
        # Of each model that made the map, or the maps that it was made from.
        self.plot_marks = {
            marks for own in tags for key, marks in own.items() if key.startswith(MARKS_TAG)
        }
        self.is_stretched = any(STRETCHED_TAG in own for own in tags)
        self.grid = first.grid
        self._check_manifest(first.descriptions)
        # One of our maps is known by its bands, even when copied without its manifest.
        is_ours = (
            is_one_file and first.descriptions[0] == "prediction" and first.declared[0] == NODATA
        )
        if manifest and not is_ours:
            raise self.stale("its value for no data has changed")
        if is_ours and (settings.map_band or settings.map_nodata):
            raise SettingError(
                "map_band and map_nodata are only for maps from elsewhere, and gee-agb made this "
                "map. Leave them out."
            )
        if not is_one_file:
            _refuse_stretched_tiles(headers, tags)
        index = _value_index(first, settings.map_band)
        self.quantity = _quantity(headers, index, settings.map_unit)
        self._may_be_negative = is_change or _may_be_negative(first, index, self.quantity)
        _refuse_mixed_layers(headers, index)
        self._stated = Stated.parse(settings.map_nodata, "--map-nodata")
        tiles = [(self._tile(header, index), header.grid) for header in headers]
        self.band = joined(tiles, "the map")
        self.grid = whole_grid(self.band)
        # Earth Engine fitted its own forest, so the pixels are not quite the model's.
        self.is_refitted = bool(self.facts and self.facts.route == "smile")
        self.has_status = is_ours and "status" in first.descriptions
        self._own_bands = [1] if is_ours else []
        if self.has_status:
            self._own_bands.append(first.descriptions.index("status") + 1)
        self.mask = self.facts.mask if self.facts else None
        # Whether a pixel with no value is known to be forest, or known not to be.
        self.knows_blanks = self.has_status or bool(self.facts and not self.mask)
        self.region = manifest.stack.region if manifest else None
        self.is_all_forest = False  # as the user says with --mask none
        self.is_clipped = False  # by --region or --mask, after the map was made
        self.notes: list[str] = []  # on its values, for the reader of the total
        self.unstretch: Lookup | None = None  # for values that were matched to the plots' spread
        self._own_mask: OwnMask | None = None
        self._pixel_m = self._ground_size()
        self._area = None if is_one_file else self._extent_of_tiles()
        self._area = shapely.from_wkt(self.region.outline) if self.region else self._area
        self._settle_grid()

    def clip(self, region: Region | None, asked: MaskSettings) -> None:
        """Leave out the land outside a region, and that which a mask does not call forest."""
        whole = shapely.box(*self.grid.bounds())
        if region:
            self.region = region.on(self.grid)
            if region.credit:
                self.notes.append(f"The outline of '{region.name}' is from {region.credit}.")
            self._area = self.region.shape_in(self.grid.crs) & (self._area or whole)
            if self._area.area == 0:
                raise SourceError(f"The region '{region.name}' lies outside {self.path}.")
            if (share := self._area.area / self.region.shape_in(self.grid.crs).area) < 0.99:
                self.notes.append(f"The map covers only {share:.0%} of the region '{region.name}'.")
            if self.grid.is_north_up and not self._own_bands:  # a global map is mostly not needed
                self.grid = spanning(self.grid, self._area.bounds)
        if asked.mask_name in FOREST_MAPS:
            raise SettingError(
                f"--mask {asked.mask_name} is a layer on Earth Engine, but totals are computed on "
                f"this machine. Download it, and give --mask {asked.mask_name}=FILE."
            )
        if asked.mask_name not in ("", "none"):
            if self.mask and not self.has_status:
                raise SettingError(
                    f"{self.path} has a mask but no status band, so it cannot take a second "
                    "mask. Make the map again with the status band."
                )
            self.mask = own_mask(asked, self.grid, self._area or whole)
            self._own_mask, self.has_status = OwnMask(self.mask, self.grid), True
        self.is_all_forest = asked.mask_name == "none"
        self.is_clipped = bool(region or self._own_mask)
        self._settle_grid()

    def crop(self, bounds: Bounds) -> None:
        """Read no more of a map from elsewhere than lies in a box that overlaps it."""
        if self.grid.is_north_up and not self._own_bands:
            box = shapely.clip_by_rect(shapely.box(*self.grid.bounds()), *bounds)
            self.grid = spanning(self.grid, box.bounds)
            self._settle_grid()

    def files(self) -> list[BandFile]:
        return [self.band, *([self._own_mask.source] if self._own_mask else [])]

    def tiles(self) -> list[Window]:
        """Whole blocks of the file, so that none is unpacked twice."""
        rows, cols = self._reader.files[self.band].dataset.block_shapes[self.band.index - 1]
        cols *= max(1, min(2048, self.grid.width) // cols)
        rows *= max(1, TILE_PIXELS // (rows * cols))
        rows = min(rows, max(1, 4 * TILE_PIXELS // cols))  # a file may be one huge block
        most = max(1, int(WIDEST_TILE_M / self._pixel_m))
        tiles = self.grid.window.tiles(min(rows, most), min(cols, most))
        return [tile for tile in tiles if not self._inside or self._inside.touches(tile)]

    def read(self, window: Window) -> tuple[Pixels, Pixels]:
        if self._own_bands:  # they lie in the same blocks, and hold no fill but ours
            file = self._reader.files[self.band]
            file.fetch(1, [(window, None)])
            with reading(dataset := file.dataset):
                bands = dataset.read(self._own_bands, window=window.ranges, out_dtype="float32")
            blank(bands[0].reshape(-1), np.float32(NODATA))
        else:
            bands = self._reader.read(self.band, window, "nearest").astype(np.float32)[None]
        values = bands[0]
        if self.quantity.factor != 1:
            values *= self.quantity.factor
        if len(bands) == 2 and not self.is_clipped:
            return values, bands[1]
        status = (
            bands[1] if len(bands) == 2 else np.full(window.shape, Status.NO_PREDICTION, np.float32)
        )
        if self._own_mask:
            is_forest, has_no_data = self._own_mask.read(window)
            was_forest = (status == Status.NO_PREDICTION) | (status == Status.PREDICTED)
            status[was_forest & ~np.isnan(values)] = Status.PREDICTED
            status[was_forest & ~is_forest] = Status.NON_FOREST
            status[was_forest & has_no_data] = Status.NO_MASK_DATA
            values[~is_forest] = np.nan
        if self._inside and not (inside := self._inside.inside(window)).all():
            status[~inside], values[~inside] = Status.OUTSIDE, np.nan
        return values, status

    def check_values(self, spread: Pixels, oddities: Sequence[Oddities], total: float = 0) -> None:
        """Ask about values that may stand for no data, and note any that are truly negative.

        `spread` has pixels from all over the map, and `oddities` cover every pixel. `total` is the
        map's sum, if it is known.
        """
        refuse_changed(self.files())
        odd = np.array(sorted(frozenset().union(*(one.values for one in oddities))))
        if not self._own_bands and self.band.nodata_rule != "listed":
            stored = partial(as_stored, self.band)
            low, high = (stored(one / self.quantity.factor) for one in (odd[odd < 0], odd[odd > 0]))
            if not self.quantity.target:  # in another unit, a high value is odd only as a code
                high = high[np.isin(high, TERMS["codes"]["doubtful"]) & (len(high) <= FEW_CODES)]
            codes = [one for one in (low, high) if len(one) <= FEW_CODES and not (one % 1).any()]
            far = suspect_values(stored(spread.ravel() / self.quantity.factor), zero_is_true=True)
            if suspects := sorted({*far, *np.concatenate([[], *codes]).tolist()}):
                raise self._question(suspects)
            self._refuse_outliers(spread, oddities, odd, total)
            self._refuse_negative_stock(oddities, total)
        middle = np.nanmedian(spread) if self.quantity.target and not np.isnan(spread).all() else 0
        if middle > MOST_A_HECTARE:
            raise SourceError(
                f"Most of {self.path} is about {middle:,.0f} {self.quantity.unit}, which no forest "
                "has. Check its unit and its scale."
            )
        if area := sum(one.negative_ha for one in oddities):
            total = sum(one.negative_total for one in oddities)
            self.notes.append(
                f"The map is negative on {number(area)} ha. Those values are included in the sum, "
                f"and change the total by {amount(total, self.quantity.total_unit)}."
            )

    def _refuse_outliers(
        self, spread: Pixels, oddities: Sequence[Oddities], odd: np.ndarray, total: float
    ) -> None:
        """A few pixels that no forest could have, in any unit, must not make the total."""
        sizes = np.abs(spread[np.abs(spread) > 0])
        usual = np.quantile(sizes, 0.9) if len(sizes) else 0
        first = math.ceil(math.log2(max(10 * usual / MOST_A_HECTARE, 1)))
        if sum(one.large[first:].sum() for one in oddities) <= MOST_IMPOSSIBLE * abs(total):
            return
        far = odd[np.abs(odd) >= MOST_A_HECTARE * 2.0**first]
        stored = as_stored(self.band, far / self.quantity.factor)
        if 0 < len(far) <= FEW_CODES and len(odd) <= FEW_CODES:
            raise self._question(stored.tolist())
        raise SourceError(
            f"{self.path} has values such as {odd[np.abs(odd).argmax()]:g}, although 90% of its "
            f"values are under {usual:g}. Such values appear when a map is resampled before its "
            "nodata value is declared. Declare that value in the original file, and resample it "
            f"again. If they are true values, give {self._flag_to_keep()}."
        )

    def _refuse_negative_stock(self, oddities: Sequence[Oddities], total: float) -> None:
        """A regression leaves a little noise below 0, which belongs in an unbiased sum. More than
        that is a code, a wrong offset or a change, and only the user knows which."""
        negative = -sum(one.negative_total for one in oddities)
        if self._may_be_negative or negative <= MOST_IMPOSSIBLE * (total + negative):
            return
        area = sum(one.negative_ha for one in oddities)
        raise SourceError(
            f"{self.path} is negative on {number(area)} ha, but a stock cannot be negative. Check "
            "the file's nodata value and its offset. If the negative values are true, as in a "
            f"map of change, give {self._flag_to_keep()} to sum them."
        )

    def _question(self, suspects: list[float]) -> SourceError:
        return SourceError(
            f"{self.path} has pixels of {listing(f'{value:g}' for value in suspects)}, which are "
            f"unlike all its other values. Give {_flag(*self._stated.values, *suspects)} if they "
            f"mean no data, or {self._flag_to_keep()} if they are true values."
        )

    def _flag_to_keep(self) -> str:
        return _flag(*self._stated.values, *at_risk_from_none(self.band), "none")

    def _tile(self, header: Header, index: int) -> BandFile:
        band = header.band(index, self._stated)
        if self._stated.is_all:
            return band
        unit = band.scale * self.quantity.factor
        codes = TERMS["codes"]["impossible_amounts"]
        impossible = [code for code in codes if code * unit < -900 or code * unit > MOST_A_HECTARE]
        return band.model_copy(update={"nodata": (*band.nodata, *impossible)})

    def _extent_of_tiles(self) -> shapely.Geometry:
        parts = [one.grid.part(w) for one in mosaics(tile_grids(self.band)) for w in one.windows]
        boxes = (reproject(shapely.box(*part.bounds()), part.crs, self.grid.crs) for part in parts)
        # As in the reader, a pixel whose centre is on an edge belongs to the tile after that edge.
        shift = np.subtract(self.grid.xy(-EDGE_TOLERANCE, -EDGE_TOLERANCE), self.grid.xy(0, 0))
        return shapely.transform(shapely.union_all(list(boxes)), lambda points: points + shift)

    def _settle_grid(self) -> None:
        self._reader = GridReader(self.grid)
        area = Region.of("", self._area) if self._area else None
        self._inside = RegionMask(self.grid, area) if area or self.manifest else None

    def _ground_size(self) -> float:
        with suppress(ProjError):
            if 0 < (metres := max(self.grid.ground_size_m())) < math.inf:
                return metres
        raise SourceError(
            f"The coordinate system of {self.path} does not place it on the Earth, so its area is "
            "unknown. Assign the correct coordinate system in your GIS."
        )

    def pixels_at(self, lon: ArrayLike, lat: ArrayLike) -> tuple[Indices, Indices]:
        """Rows and columns; both are -1 for a point that has no place or is off the grid."""
        with np.errstate(invalid="ignore"):
            rows, cols = self.grid.pixels_under(lon, lat)
        on_grid = np.isfinite(self.grid.locate(lon, lat)).all(axis=0)
        on_grid &= self.grid.window.holds(rows, cols)
        return np.where(on_grid, rows, -1), np.where(on_grid, cols, -1)

    def stale(self, how: str) -> OutputError:
        return OutputError(
            f"{manifest_path(self.path).name} does not describe {self.path}: {how}. Make the map "
            "again. To sum this raster as it is, move the manifest to another folder."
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


def _flag(*items: float | str) -> str:
    words = (one if isinstance(one, str) else f"{one:.10g}" for one in items)
    return f"--map-nodata {','.join(words)}"


def _value_index(header: Header, asked: int | None) -> int:
    count = len(header.indexes)
    index = asked or (1 if count == 1 or header.descriptions[0] == "prediction" else None)
    if index is None or index > count:
        raise SourceError(
            f"{header.path} has {counted(count, 'band')}. Say which to sum, as in --set map_band=1."
        )
    return index


def _quantity(headers: Sequence[Header], index: int, asked: str | None) -> Quantity:
    if lacking := [header.path for header in headers if len(header.units) < index]:
        raise SourceError(f"{lacking[0]} has no band {index}, unlike {headers[0].path}.")
    name = headers[0].descriptions[index - 1]
    in_name = unit_spelling(name) if (one := unit_in_name(name)) and one.per_area else ""
    units = (header.units[index - 1] or in_name for header in headers)
    stated = {_of_what(name, unit): unit for unit in units if unit}
    if len(stated) > 1:
        raise SourceError(f"The map's tiles are in different units: {listing(stated.values())}.")
    if asked and not any(one.total_unit or one.unit in TERMS["lengths"] for one in stated):
        return _of_what(name, asked)  # the file's words for its unit are not known here
    if asked and _of_what(name, asked) not in stated:
        raise SettingError(
            f"{headers[0].path} is in {listing(stated.values())}, not {asked}. Leave out "
            "--map-unit."
        )
    return next(iter(stated), quantity_in(None))


def _may_be_negative(header: Header, index: int, quantity: Quantity) -> bool:
    """Whether its unit or its name says that the map is not of a stock."""
    if quantity.unit and not quantity.target:
        return True
    return any(mentions(name, "change") for name in (header.stem, header.descriptions[index - 1]))


def _of_what(name: str, unit: str) -> Quantity:
    """A mass is of carbon or CO₂e if the band's name says so, as it is in a column of plots."""
    quantity, named = quantity_in(unit), quantity_in_name(name)
    if quantity.target == BIOMASS and named in (CARBON, CO2E):
        return replace(quantity_in(UNITS[named]), factor=quantity.factor)
    return quantity


def _refuse_mixed_layers(headers: Sequence[Header], index: int) -> None:
    """Published maps keep the tiles of their uncertainty in the same folder."""
    kinds = {
        is_named(f"{header.stem} {header.descriptions[index - 1]}", "uncertainty"): header.path
        for header in headers
    }
    if len(kinds) > 1:
        raise SourceError(
            f"The name of {kinds[True]} suggests a layer of uncertainty, but the name of "
            f"{kinds[False]} does not. Give a pattern that matches only the map's tiles. If the "
            "first file is a tile of the map, rename it."
        )


def _tags(header: Header, reads_manifest: bool) -> dict[str, str]:
    manifest = manifest_beside(header.path) if reads_manifest else None
    in_file = {key.lower(): value for key, value in header.tags.items()}
    return in_file | (manifest.map.tags() if manifest and manifest.map else {})


def _refuse_stretched_tiles(headers: Sequence[Header], tags: list[dict[str, str]]) -> None:
    for header, own in zip(headers, tags, strict=True):
        if STRETCHED_TAG in own:
            raise SourceError(
                f"{header.path} was stretched to match the spread of its plots. Only its model can "
                "remove the stretch. Sum this file alone, and give its --model."
            )
