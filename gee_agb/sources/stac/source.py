"""A STAC catalogue as a source: its scenes and layers, and any files of the user's beside them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import shapely

from gee_agb.engines.access import Access
from gee_agb.errors import NoImagery, SettingError, SourceError, listing, suggest
from gee_agb.features import dates
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import SceneBand, walk
from gee_agb.features.open_data import IMAGERY, LAYER_COLLECTIONS, OPEN_DEMS, PROVIDERS
from gee_agb.features.optical import MASKS
from gee_agb.features.sensors import FOREST_MAPS, L2A_IS_GLOBAL_FROM, SENSORS, sensor_name
from gee_agb.features.settings import MaskSettings
from gee_agb.features.stack import (
    OPTICAL,
    AssetBand,
    Catalog,
    ForestMask,
    Period,
    Scene,
    Series,
    Stack,
)
from gee_agb.geo.bands import BandFile, is_named
from gee_agb.geo.provinces import outlined
from gee_agb.geo.regions import Region, find_region
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.files import FileSource, own_rasters
from gee_agb.sources.masks import class_codes
from gee_agb.sources.reflectance import ESA_OFFSET, with_esa_offset
from gee_agb.sources.request import (
    Request,
    class_rasters,
    cloud_limit,
    grid_over,
    periods_by_season,
    recipe_for,
)
from gee_agb.sources.stac.items import Entry, clearest, footprint, months_in, observations, usable
from gee_agb.sources.stac.layers import layer_files, open_mask, search_area
from gee_agb.sources.stac.search import Api, catalog_name

log = logging.getLogger(__name__)


class CatalogSource:
    def __init__(self, access: Access) -> None:
        self._access, self._files = access, FileSource(access)
        self._has_refreshed = False
        self._doubted: dict[str, float | None] = {}  # by scene: what is said of ESA's offset

    def offer(self, request: Request) -> Stack:
        """It searches for the scenes, since only they tell which bands there are."""
        settings = request.settings
        if settings.asset:
            raise SettingError(
                "--asset works only on Earth Engine. With --catalog, use --raster NAME=FILE."
            )
        api = Api(catalog_name(str(settings.catalog)))
        if settings.refresh and not self._has_refreshed:
            api.forget_searches()
            self._has_refreshed = True
        if settings.scenes:  # the user's own, with the catalogue's layers and mask
            plain = replace(settings, elevation_model=None, catalog=None)
            stack = self._files.offer(replace(request, settings=plain))
        else:
            stack = self._offer_imagery(api, request)
        has_heights = any(is_named(name, "elevation") for name in stack.rasters)
        catalog = Catalog(
            name=api.name,
            collections=settings.collection,
            layers=tuple(name for name in LAYER_COLLECTIONS if name in api.collections),
            heights="" if has_heights else _heights(api, settings.elevation_model),
            max_scenes=settings.max_scenes,
            overviews=settings.overviews is not False,
        )
        return stack.changed(catalog=catalog)

    def freeze(self, stack: Stack, request: Request) -> Stack:
        rasters = {
            name: layer_files(_api(stack), name, band, stack)
            for name, band in stack.rasters.items()
            if isinstance(band, AssetBand)
        }
        stack = stack.changed(rasters=stack.rasters | rasters)
        if not request.settings.scenes:
            stack = _with_only_used_bands(self._with_offsets(stack))
        return calibrated(stack, request, self._access)

    def refresh(self, stack: Stack, near: Path) -> Stack:
        return self._files.refresh(stack, near)

    def forest_mask(
        self, asked: MaskSettings, stack: Stack, trained: Sequence[int] = ()
    ) -> ForestMask | None:
        if asked.mask_name and asked.mask_name not in FOREST_MAPS:
            return self._files.forest_mask(asked, stack)
        mask = open_mask(_api(stack), asked, stack, trained)
        values = class_codes(asked.mask_values)
        return mask.model_copy(update={"values": values}) if values else mask

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        return self._files.is_same_data(stack, trained_on)

    def _offer_imagery(self, api: Api, request: Request) -> Stack:
        settings, region = request.settings, _region(request)
        periods = periods_by_season(request, region.study)
        runs = _merged([run for one in periods.values() for run in one])
        sensor = _sensor(api, request, region, runs[0][0] if runs else date.max)
        collections = _collections(api, settings.collection, sensor) if runs else ()
        grid = grid_over(request, region, sensor or "s2-l2a")
        stack = Stack(engine="local", features=(), grid=grid, region=region.on(grid))
        series, recipe = {}, request.recipe
        if runs:
            area = search_area(stack)
            items, stamp = api.search(collections, area, runs)
            shapely.prepare(area)
            entries = [
                entry
                for entry in map(Entry, items)
                if entry.product and area.intersects(footprint(entry.item, area.centroid.x))
            ]
            if not sensor:  # of a collection that is not in our table
                sensor = _sensor_of(entries, api, collections, runs)
                grid = grid_over(request, region, sensor)
                stack = stack.changed(grid=grid, region=region.on(grid))
            entries = [e for e in entries if e.product in SENSORS[sensor].products and e.is_tier1]
            passes = observations(usable(entries, api.title))
            for name, own in periods.items():
                scenes = self._scenes(api, stamp, passes, own, stack, request)
                series[name] = Series(sensor=sensor, periods=own, scenes=scenes)
                _check_dates(api, series[name], request, is_main=name == OPTICAL)
            recipe = recipe_for(request, series)
            recipe = recipe.model_copy(update={"max_cloud": cloud_limit(request)})
        rasters, paletted = own_rasters(request, grid)
        year = dates.middle_year(periods[OPTICAL]) if periods else None
        return stack.changed(
            recipe=recipe,
            classes=(*paletted, *class_rasters(request, [*rasters, "landcover", "palsar_qa"])),
            year=settings.year or request.year or year,
            series=series,
            rasters=rasters,
        )

    def _scenes(
        self,
        api: Api,
        stamp: str,
        passes: list[list[Entry]],
        periods: Sequence[Period],
        stack: Stack,
        request: Request,
    ) -> tuple[Scene, ...]:
        settings, limit = request.settings, cloud_limit(request)
        clear = [
            [part for part in parts if limit is None or part.cloud <= limit]
            for parts in passes
            if any(start <= parts[0].time.date() <= end for start, end in periods)
        ]
        scenes, region = [], stack.region_mask()
        for parts in clearest([parts for parts in clear if parts], settings.max_scenes):
            for part in parts:
                file = BandFile(
                    path="",
                    stamp=stamp,
                    token_url=api.token_url(part.item["collection"]),
                    # QA60's tests for haze look at each of the blue band's own pixels.
                    may_use_overview=settings.overviews is not False
                    and part.product == "s2-l2a"
                    and "qa60" not in part.bands,
                )
                scene = part.scene(stack.grid, file, settings)
                if part is not parts[0]:
                    first = parts[0].item["id"]
                    own = f"{scene.id} in {part.item['collection']}" if scene.id == first else ""
                    scene = scene.model_copy(update={"part_of": first, "id": own or scene.id})
                if region.touches(stack.grid.covering(scene.bounds).padded(1)):
                    scenes.append(scene)
                self._note_doubt(part, scene, settings.reflectance_offset)
        return tuple(scenes)

    def _note_doubt(self, entry: Entry, scene: Scene, stated: float | None) -> None:
        if entry.product.startswith("s2") and "red" in entry.bands:
            if stated == ESA_OFFSET:
                self._doubted[scene.id] = stated
            elif stated is None and entry.scaling("red")[1] is None:
                self._doubted[scene.id] = ESA_OFFSET if entry.baseline else None

    def _with_offsets(self, stack: Stack) -> Stack:
        """Where an item does not settle ESA's offset, the scene's pixels do."""
        scenes = {s.id: s for one in stack.series.values() for s in one.scenes or ()}
        for stated in () if self._access.settings.dry_run else (ESA_OFFSET, None):
            ids = [name for name in scenes if self._doubted.get(name, 0.0) == stated]
            if doubted := [scenes[name] for name in ids]:
                scenes |= {scene.id: scene for scene in with_esa_offset(doubted, stated)}
        return _with_each_scene(stack, scenes)


def with_catalog_of(trained_on: Stack, request: Request) -> Request:
    """A model from a catalogue asks it again for another region or year, and in the same way."""
    settings, catalog = request.settings, trained_on.catalog
    if catalog is None:
        return request
    if settings.catalog is None:
        parts = {"scenes": trained_on.changed(rasters={}), "raster": trained_on.changed(series={})}
        own = {key for key, part in parts.items() if not all(b.is_listed for b in part.files())}
        given = {key for key in parts if getattr(settings, key)}
        if given and not own:  # files in its place, such as a composite that was made earlier
            return request
        if own - given:
            raise SettingError(
                f"The model also uses your own files. Give them with --{min(own - given)}."
            )
    name = settings.catalog or catalog.name
    if name.lower() == "none":
        return request
    is_same = catalog_name(name) == catalog.name
    settings = replace(
        settings,
        catalog=name,
        collection=settings.collection or (catalog.collections if is_same else ()),
        max_scenes=settings.max_scenes or catalog.max_scenes,
        overviews=catalog.overviews if settings.overviews is None else settings.overviews,
        elevation_model=settings.elevation_model or (is_same and catalog.heights) or None,  # type: ignore[arg-type]
    )
    return replace(request, settings=settings)


def _api(stack: Stack) -> Api:
    assert stack.catalog is not None
    return Api(stack.catalog.name)


def _region(request: Request) -> Region:
    if request.settings.region:
        return outlined(find_region(request.settings.region))
    if request.trained_region:
        return request.trained_region
    raise SettingError("--catalog needs a --region: a province, a vector file or a box.")


def _merged(runs: list[Period]) -> list[Period]:
    """Seasons overlap, and each day is searched only once."""
    merged: list[Period] = []
    for start, end in sorted(runs):
        if merged and start <= merged[-1][1] + timedelta(days=1):
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _products(collections: Sequence[str]) -> set[str]:
    return {product for name in collections for product in IMAGERY.get(name, ())}


def _sensor(api: Api, request: Request, region: Region, first_day: date) -> str:
    """The sensor that was asked for, or the best that there is. "" if only the items can tell."""
    settings, study = request.settings, region.study
    held = _products(settings.collection or api.collections)
    if asked := settings.sensor or request.recipe.sensor:
        return sensor_name(asked, None)
    has_own_dates = settings.start or settings.end or settings.year
    if study and (not has_own_dates or held.issuperset(SENSORS[study.sensor].products)):
        return study.sensor
    usual = ["s2-l2a", "landsat"] if first_day >= L2A_IS_GLOBAL_FROM else ["landsat", "s2-l2a"]
    return next((name for name in (*usual, "hls") if held & set(SENSORS[name].products)), "")


def _sensor_of(entries: list[Entry], api: Api, ids: Sequence[str], runs: list[Period]) -> str:
    if not (kinds := {entry.product for entry in entries}):
        raise NoImagery(
            f"{api.title} has no Sentinel-2, Landsat or HLS scene of this region from "
            f"{dates.describe(runs)} in {listing(ids)}."
        )
    for name in ("s2-l2a", "s2-l1c", "landsat", "hls"):
        if kinds <= set(SENSORS[name].products):
            return name
    raise SourceError(
        f"{listing(ids)} mixes {listing(sorted(kinds))}, which cannot share a composite. "
        "Choose one with --sensor."
    )


def _collections(api: Api, asked: Sequence[str], sensor: str) -> Sequence[str]:
    held, is_provider = api.collections, api.name in PROVIDERS
    # A provider has more than is in our table, so it is asked about any other name.
    known = api.ask_collections() if is_provider and not set(asked) <= set(held) else held
    if unknown := [name for name in asked if name not in known]:
        raise SettingError(
            f"{api.title} has no collection '{unknown[0]}'.{suggest(unknown[0], known)} "
            f"It has {listing(held)}."
        )
    products = set(SENSORS[sensor].products) if sensor else set()
    if found := asked or [name for name in held if products & set(IMAGERY.get(name, ()))]:
        return found
    others = [name for name in held if name not in (*IMAGERY, *LAYER_COLLECTIONS)]
    if len(others) == 1 and not _products(held):
        return others
    advice = f"Say which collection to read, with --collection. It has {listing(held) or 'none'}."
    if sensor == "s2-l1c" and "s2-l2a" in _products(held):
        advice = (
            "The nearest choice is --sensor s2-l2a --cloud-mask scl. It has no cirrus band. "
            "Outside Europe it is complete only from December 2018, so give later dates with "
            "--start and --end. For earlier years, use --catalog planetary --sensor landsat."
        )
    elif sensor and (is_provider or not others):
        advice = "Use --catalog planetary, which has Sentinel-2 L2A, Landsat and HLS."
    lacks = (
        f"no {SENSORS[sensor].level} that is free to read"
        if sensor
        else "no imagery that gee-agb can read"
    )
    raise SourceError(f"{api.title} has {lacks}. {advice}")


def _heights(api: Api, asked: str | None) -> str:
    held = [name for name, layer in OPEN_DEMS.items() if layer.collection in api.collections]
    if asked and asked not in held:
        advice = (
            f"Use --set elevation_model={held[0]}." if held else "Give --raster elevation=FILE."
        )
        raise SettingError(f"{api.title} does not have the elevation model {asked}. {advice}")
    return asked or next(iter(held), "")


def _check_dates(api: Api, series: Series, request: Request, is_main: bool) -> None:
    """Catalogues have gaps, so the user is shown how the scenes fall."""
    if not series.scenes:
        advice = f"Scenes with over {cloud_limit(request) or 100:g}% cloud are left out."
        if series.sensor == "s2-l2a" and series.periods[0][0] < L2A_IS_GLOBAL_FROM:
            advice += " Outside Europe L2A begins in December 2018: try --sensor landsat."
        elif series.sensor == "hls" and series.periods[0][0].year < 2020:
            advice += " Its HLS begins in 2020: try --sensor landsat."
        raise NoImagery(
            f"{api.title} has no {series.sensor} scene of this region from "
            f"{dates.describe(series.periods)}. {advice}"
        )
    if is_main:
        counts = Counter(f"{scene.day:%Y-%m}" for scene in series.scenes)
        months = dict.fromkeys(months_in(series.periods))
        log.info("Scenes by month: %s.", listing((f"{m} ({counts[m]})" for m in months), 36))


def _with_each_scene(stack: Stack, by_id: dict[str, Scene]) -> Stack:
    series = {
        name: one.model_copy(update={"scenes": tuple(by_id[s.id] for s in one.scenes or ())})
        for name, one in stack.series.items()
    }
    return stack.changed(series=series)


def _with_only_used_bands(stack: Stack) -> Stack:
    """A province has thousands of scenes, and every address is stored with the table and model."""
    layers = walk(Catalogue(stack).layers(stack.features))
    used = {step.name for step in layers if isinstance(step, SceneBand)}
    used |= MASKS[stack.recipe.cloud_mask].keys()
    scenes = {
        s.id: s.model_copy(update={"files": {n: b for n, b in s.files.items() if n in used}})
        for one in stack.series.values()
        for s in one.scenes or ()
    }
    return _with_each_scene(stack, scenes)
