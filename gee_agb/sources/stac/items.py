"""From STAC items to scenes: their bands, scaling, place and pass, and which to keep."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache, cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine
from shapely.affinity import translate

from gee_agb.errors import SourceError, listing
from gee_agb.features.open_data import IMAGERY
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS, SENSORS
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import BandFile, Optical
from gee_agb.geo.grid import WGS84, Bounds, Grid, near_longitude, transformer
from gee_agb.sources.downloads import FIRST_BASELINE_WITH_OFFSET
from gee_agb.sources.reflectance import ESA_OFFSET, band_name
from gee_agb.sources.stac.search import Item

log = logging.getLogger(__name__)

SAME_STRIP_S = 10  # two processings of a datastrip may start a few seconds apart
OUTLINE_DEGREES = 0.03  # by which an item's simplified outline may miss its pixels

_band_name = cache(band_name)


@dataclass(frozen=True, eq=False)
class Entry:
    """An item of optical imagery."""

    item: Item

    @property
    def about(self) -> dict[str, Any]:
        properties: dict[str, Any] = self.item["properties"]
        return properties

    @cached_property
    def time(self) -> datetime:
        return item_time(self.item)

    @cached_property
    def product(self) -> str:
        """A key of `sensors.PRODUCTS`, or "" for any other kind of item."""
        if len(known := IMAGERY.get(self.item["collection"], ())) == 1:
            return known[0]
        names = f"{self.about.get('platform')} {self.about.get('constellation')} {self.item['id']}"
        assets = {name.lower() for name in self.item["assets"]}
        is_sentinel = re.search(r"sentinel[-_ ]?2|\bS2[A-D_]|\.S30\.", names, re.IGNORECASE)
        if "fmask" in assets:
            return "hls-s30" if is_sentinel else "hls-l30"
        if is_sentinel:
            is_l1c = re.search("1C", f"{self.about.get('s2:product_type')} {self.item['id'][-4:]}")
            return "s2-l1c" if is_l1c or "MSIL1C" in names else "s2-l2a"
        number = re.search(r"landsat[-_ ]?(\d)|\bL[CTE]0(\d)", names, re.IGNORECASE)
        product = f"landsat{number[1] or number[2]}" if number else ""
        is_level2 = self.about.get("landsat:correction", "L2").startswith("L2")
        return product if product in PRODUCTS and is_level2 else ""

    @cached_property
    def bands(self) -> dict[str, tuple[dict[str, Any], int]]:
        """By our name: the asset, and the band's index in its file."""
        found, assets = {}, self.item["assets"]
        for key, asset in assets.items():
            listed = asset.get("eo:bands") or asset.get("bands") or ()
            is_picture = {key, *asset.get("roles", ())} & {"visual", "overview", "thumbnail"}
            for index, band in enumerate(listed if len(listed) > 1 and not is_picture else (), 1):
                labels = (band.get(one) or "" for one in ("name", "common_name", "eo:common_name"))
                if name := next(filter(None, (_band_name(x, self.product) for x in labels)), None):
                    found[name] = asset, index
        found |= {
            name: (asset, 1)
            for key, asset in assets.items()
            if (name := _band_name(key, self.product))
        }
        return {name: found[name] for name in PRODUCTS[self.product].bands if name in found}

    @property
    def cloud(self) -> float:
        return max(float(self.about.get("eo:cloud_cover") or 0), 0)

    @property
    def is_tier1(self) -> bool:
        """As in Earth Engine's collections. Landsat's other tiers may lie many pixels off."""
        return bool(self.about.get("landsat:collection_category", "T1") == "T1")

    @property
    def is_charged(self) -> bool:
        paid = (one.get("storage:requester_pays") for one, _ in self.bands.values())
        return bool(self.about.get("storage:requester_pays") or any(paid))

    @cached_property
    def place(self) -> str:
        """The tile and orbit, or the path and row: scenes of one place cover the same ground."""
        about = self.about
        if "landsat:wrs_path" in about:
            return f"{about['landsat:wrs_path']}/{about.get('landsat:wrs_row')}"
        name = f"{about.get('s2:product_uri')}_{self.item['id']}"
        in_name = re.search(r"[_.]T?(\d\d[A-Z]{3})[_.]", name)
        tile = about.get("s2:mgrs_tile") or (in_name[1] if in_name else about.get("grid:code"))
        if not tile:
            return str(np.round(footprint(self.item, 0).bounds, 1))
        orbit = re.search(r"_R(\d{3})_", name)
        return f"{tile}/{int(orbit[1]) if orbit else about.get('sat:relative_orbit')}"

    @cached_property
    def observation(self) -> tuple[str, ...]:
        """The same for every copy and every part of one pass over one tile."""
        names = f"{self.about.get('s2:datatake_id')} {self.about.get('s2:product_uri')}"
        if take := re.search(r"\d{8}T\d{6}", names):
            return self.product, self.place, take[0]
        is_known = "landsat:wrs_path" in self.about
        return self.product, self.place, str(self.time.date()) if is_known else self.item["id"]

    @property
    def strip_start(self) -> float:
        """In seconds. It tells the halves of a split pass apart, and is NaN if it is unknown."""
        if found := re.search(r"_S(\d{8}T\d{6})", str(self.about.get("s2:datastrip_id"))):
            return datetime.fromisoformat(found[1]).replace(tzinfo=UTC).timestamp()
        return np.nan if self.product.startswith("s2") else 0.0

    @property
    def baseline(self) -> int | None:
        """ESA's processing baseline: 400 for 04.00."""
        stated = self.about.get("s2:processing_baseline") or self.about.get("processing:version")
        found = re.fullmatch(r"(\d\d?)\.(\d\d?)", str(stated))
        found = found or re.search(r"_N(\d\d)(\d\d)_", f"{self.about.get('s2:product_uri')}")
        return int(found[1]) * 100 + int(found[2].ljust(2, "0")) if found else None

    @property
    def newness(self) -> tuple[Any, ...]:
        about, order = self.about, [*IMAGERY, self.item["collection"]]
        keys = ("s2:generation_time", "landsat:product_generated", "created")
        made = next((str(about[key])[:19] for key in keys if about.get(key)), "")
        return self.baseline or 0, made, -order.index(self.item["collection"]), self.item["id"]

    def scaling(self, name: str) -> tuple[float, float | None]:
        """From stored values to reflectance. The offset is None if only the pixels can tell."""
        asset, index = self.bands[name]
        listed = asset.get("raster:bands") or asset.get("bands") or [{}]
        stated = {
            key.removeprefix("raster:"): value
            for key, value in (asset | listed[min(index, len(listed)) - 1]).items()
        }
        sensor = SENSORS["hls" if self.product.startswith("hls") else self.product]
        scale = stated.get("scale") or sensor.scale
        if not self.product.startswith("s2"):
            return scale, stated.get("offset", 0.0 if "scale" in stated else sensor.offset)
        # Earth Search states the offset even where it has taken it off, and its flag that says
        # that it has not is wrong for some scenes.
        is_removed = self.about.get("earthsearch:boa_offset_applied")
        is_shifted = (self.baseline or 0) >= FIRST_BASELINE_WITH_OFFSET
        if is_removed is not None:
            return scale, None if is_shifted and not is_removed else 0.0
        if "offset" in stated:
            return scale, stated["offset"]
        return scale, None if self.baseline is None else ESA_OFFSET * is_shifted

    def scene(self, grid: Grid, file: BandFile, settings: SourceSettings) -> Scene:
        """`file` has what all its files share. An unknown offset is for now the likelier one."""
        sensor = SENSORS["hls" if self.product.startswith("hls") else self.product]
        files = {}
        for name, (asset, index) in self.bands.items():
            own: dict[str, Any] = {"path": asset["href"], "index": index}
            if name in OPTICAL_BANDS:
                scale, offset = self.scaling(name)
                if settings.reflectance_offset is not None:
                    offset = settings.reflectance_offset
                elif offset is None:
                    offset = 0.0 if self.baseline is None else ESA_OFFSET
                own["scale"] = round((settings.reflectance_scale or scale) / sensor.scale, 9)
                own["offset"] = round((offset - sensor.offset) / sensor.scale, 6)
                own["nodata"] = () if self.product.startswith("hls") else (0.0,)
                if name in ("red", "nir"):  # by which the scaling is checked
                    own["optical"] = Optical(band=name, is_offset_known=True)
            else:
                own |= {"may_use_overview": False, "nodata": _CODE_FOR_NO_DATA.get(name, ())}
            files[name] = file.model_copy(update=own)
        bounds, filled = self._extent(grid)
        return Scene(
            id=self.item["id"],
            product=self.product,
            day=self.time.date(),
            bounds=bounds,
            values=self._sun(),
            files=files,
            filled=filled,
        )

    def _sun(self) -> dict[str, float]:
        about = {key: value for key, value in self.about.items() if value is not None}
        azimuth = about.get("view:sun_azimuth", about.get("s2:mean_solar_azimuth"))
        zenith = about.get("s2:mean_solar_zenith", 90 - about.get("view:sun_elevation", np.nan))
        if azimuth is None or np.isnan(zenith):
            return {}
        return {"sun_azimuth": azimuth, "sun_zenith": zenith}

    def _extent(self, grid: Grid) -> tuple[Bounds, float]:
        """A box in the grid's CRS that holds every pixel, and the share of it that has data."""
        outline = footprint(self.item, _longitude(grid))
        stated = self.about | next(iter(self.bands.values()))[0]
        code = stated.get("proj:code") or f"EPSG:{stated.get('proj:epsg')}"
        transform, shape = (
            tuple(stated.get(f"proj:{key}") or ()) for key in ("transform", "shape")
        )
        whole = _file_box(grid, code, transform[:6], shape)
        padded = outline if whole else outline.buffer(OUTLINE_DEGREES, quad_segs=1)
        move = transformer(WGS84, grid.crs).transform
        ground = shapely.transform(shapely.segmentize(padded, 0.2), move, interleaved=False)
        box = shapely.box(*shapely.total_bounds([ground, whole]))
        west, south, east, north = box.bounds
        return (west, south, east, north), round(max(ground.area / box.area, 0.01), 2)


_CODE_FOR_NO_DATA = {"scl": (0.0,), "fmask": (255.0,)}


@cache
def _longitude(grid: Grid) -> float:
    return grid.middle()[0]


@cache
def _file_box(
    grid: Grid, crs: str, transform: tuple[float, ...], shape: tuple[int, ...]
) -> shapely.Geometry | None:
    try:
        return shapely.box(*grid.bounds_of(Grid.from_affine(crs, Affine(*transform), *shape)))
    except (TypeError, ValueError):  # the item does not say
        return None


def item_time(item: Item) -> datetime:
    about = item["properties"]
    time = datetime.fromisoformat(about.get("datetime") or about["start_datetime"])
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def footprint(item: Item, longitude: float) -> shapely.Geometry:
    """An item's outline in degrees, in one piece near a longitude, however it crosses 180."""
    if not item["geometry"]:
        return shapely.Polygon()

    def unwrapped(points: np.ndarray) -> np.ndarray:
        return np.column_stack([near_longitude(points[:, 0], points[0, 0]), points[:, 1]])

    parts = shapely.get_parts(shapely.geometry.shape(item["geometry"]))
    parts = [shapely.transform(part, unwrapped) for part in parts]
    turns = [near_longitude(part.bounds[0], longitude) - part.bounds[0] for part in parts]
    return shapely.union_all(shapely.make_valid([*map(translate, parts, turns)]))


def usable(entries: Sequence[Entry], title: str) -> list[Entry]:
    """Leave out the odd item that lacks some of its files, so that it costs no band."""
    if charged := [entry for entry in entries if entry.is_charged]:
        raise SourceError(
            f"The files of {charged[0].item['collection']} at {title} are not free. They are "
            "charged to the reader's AWS account. For free Sentinel-2 L2A, Landsat and HLS, use "
            "--catalog planetary."
        )
    scenes = Counter(entry.product for entry in entries)
    counts = Counter((entry.product, name) for entry in entries for name in entry.bands)
    usual = {pair for pair, count in counts.items() if count > scenes[pair[0]] / 2}
    lacking = {
        entry
        for entry in entries
        if entry.bands.keys().isdisjoint(OPTICAL_BANDS)
        or any(product == entry.product and name not in entry.bands for product, name in usual)
    }
    if ids := sorted(entry.item["id"] for entry in lacking):
        log.warning(
            "These scenes are left out, because they lack some of their bands: %s.", listing(ids, 3)
        )
    return [entry for entry in entries if entry not in lacking]


def observations(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The newest processing of each part of each pass over a tile, in order of time."""
    passes: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.newness, reverse=True):
        parts = passes[entry.observation]
        if not any(abs(entry.strip_start - part.strip_start) <= SAME_STRIP_S for part in parts):
            parts.append(entry)
    return sorted(passes.values(), key=lambda parts: (parts[0].time, parts[0].item["id"]))


def clearest(passes: list[list[Entry]], most: int | None) -> list[list[Entry]]:
    """For each tile and orbit, so many of the passes that show most clear ground."""
    if most is None:
        return passes

    def clear_area(parts: list[Entry]) -> float:
        return sum(footprint(one.item, 0).area * (100 - one.cloud) for one in parts)

    taken, chosen = Counter[str](), set()
    for parts in sorted(passes, key=clear_area, reverse=True):
        taken[parts[0].place] += 1
        if taken[parts[0].place] <= most:
            chosen.add(parts[0])
    return [parts for parts in passes if parts[0] in chosen]


def months_in(periods: Iterable[tuple[date, date]]) -> Iterator[str]:
    for start, end in periods:
        for number in range(start.year * 12 + start.month - 1, end.year * 12 + end.month):
            yield f"{number // 12}-{number % 12 + 1:02}"
