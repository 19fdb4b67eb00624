"""Earth Engine as a source: its imagery and datasets, and the user's own assets."""

import logging
import re
import time
from datetime import date
from pathlib import Path

import shapely
from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.account import EMULATOR_VARIABLE, emulator
from gee_agb.errors import NoImagery, SettingError
from gee_agb.features import dates
from gee_agb.features.optical import products_in
from gee_agb.features.sensors import (
    CLASS_DATASETS,
    DATASETS,
    DEMS,
    FOREST_MAPS,
    L2A_IS_GLOBAL_FROM,
    PRODUCTS,
    SENSORS,
    sensor_name,
)
from gee_agb.features.settings import MaskSettings
from gee_agb.features.stack import OPTICAL, RADAR, AssetBand, ForestMask, Series, Stack
from gee_agb.files import home, staged
from gee_agb.geo.grid import (
    WGS84,
    Grid,
    lattice,
    named_crs,
    overlap,
    spanning,
    transform_bounds,
    utm_crs,
)
from gee_agb.geo.rasters import grid_at
from gee_agb.geo.regions import Region, find_region
from gee_agb.parallel import digest
from gee_agb.sources.base import has_same_layers
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.masks import class_codes, forest_layers, own_mask
from gee_agb.sources.request import (
    Request,
    assignments,
    check_pixel_size,
    check_scale,
    class_rasters,
    cloud_limit,
    periods_by_season,
    pixel_size,
    recipe_for,
)

log = logging.getLogger(__name__)

# Longer than a task can live, so that running a command again finds the same job.
CACHE_DAYS = 14
# Stands in for a province that Earth Engine has not yet been asked about.
PLACEHOLDER = 110, 27, 111, 28


class EarthEngineSource:
    def __init__(self, access: Access) -> None:
        self._access = access

    def offer(self, request: Request) -> Stack:
        settings, region = request.settings, _region(request)
        periods = periods_by_season(request, region.study)
        sensor = _sensor(request, region)
        if not PRODUCTS[SENSORS[sensor].products[0]].asset:
            raise SettingError(f"{sensor} imagery is read from files. Give them with --scenes.")
        series = {name: Series(sensor=sensor, periods=runs) for name, runs in periods.items()}
        recipe = recipe_for(request, series)
        if periods:
            recipe = recipe.model_copy(update={"max_cloud": cloud_limit(request)})
            series[RADAR] = Series(sensor=RADAR, periods=periods[OPTICAL])
        year = dates.middle_year(periods[OPTICAL]) if periods else None
        given = assignments(settings.asset, "--asset")
        rasters = request.assets | {name: _asset(text) for name, text in given.items()}
        if settings.elevation_model:
            rasters["elevation"] = DEMS[settings.elevation_model].for_year(None)
        grid = _grid(request, region)
        return Stack(
            engine="earthengine",
            recipe=recipe,
            features=(),
            classes=class_rasters(request, [*rasters, *CLASS_DATASETS]),
            grid=grid,
            region=region.on(grid),
            year=settings.year or request.year or year,
            series=series,
            rasters=dict(rasters),
            provisional=not region.outline,
        )

    def freeze(self, stack: Stack, request: Request) -> Stack:
        """The answer is kept for some days, so that a second run makes the very same job."""
        server = emulator(EMULATOR_VARIABLE)
        key = digest(stack.digest(), request.features.range, request.scene_values, server)
        path = home() / "stacks" / f"{key}.json"
        if not request.settings.refresh and (cached := _cached(path)):
            return cached
        stack = self._with_scenes(self._with_assets(self._with_outline(stack, request)))
        stack = calibrated(stack, request, self._access)
        if self._access.recorded is not None:
            return stack.changed(provisional=True)
        with staged(path) as temporary:
            temporary.write_text(stack.model_dump_json(), encoding="utf-8")
        return stack

    def refresh(self, stack: Stack, near: Path) -> Stack:
        return stack

    def forest_mask(self, asked: MaskSettings, stack: Stack) -> ForestMask | None:
        if (name := asked.mask_name) == "none":
            return None
        if name and name not in FOREST_MAPS:
            return own_mask(asked, stack.grid, stack.outline())
        mask = forest_layers(stack.year, [name] if name else list(FOREST_MAPS))[0]
        return mask.model_copy(update={"values": class_codes(asked.mask_values) or mask.values})

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        return has_same_layers(stack, trained_on)

    def _with_outline(self, stack: Stack, request: Request) -> Stack:
        from gee_agb.engines.earthengine.catalog import province_outline

        region = _region(request)
        if not region.province:
            return stack
        if not (outline := province_outline(self._access.session, region.province)):
            return stack
        region = Region.of(region.name, outline, crs=WGS84, study=region.study)
        grid = _grid(request, region)
        return stack.changed(grid=grid, region=region.on(grid), provisional=False)

    def _with_assets(self, stack: Stack) -> Stack:
        """Check that every layer is there, and learn which of the user's are collections."""
        from gee_agb.engines.earthengine import catalog

        rasters, checked = dict(stack.rasters), set()
        for name, band in stack.rasters.items():
            assert isinstance(band, AssetBand)
            if name not in DATASETS and not band.collection:
                is_collection = catalog.is_collection(self._access.session, band.asset)
                rasters[name] = band.model_copy(update={"collection": is_collection})
            elif (band.asset, band.period) not in checked:
                checked.add((band.asset, band.period))
                catalog.check_year(self._access.session, name, band)
        return stack.changed(rasters=rasters)

    def _with_scenes(self, stack: Stack) -> Stack:
        from gee_agb.engines.earthengine.catalog import list_scenes

        region, series = stack.region_mask(), {}
        for name, one in stack.series.items():
            scenes = list_scenes(self._access.session, one, stack.grid, stack.recipe.max_cloud)
            if scenes is not None:
                scenes = tuple(s for s in scenes if region.touches(stack.grid.covering(s.bounds)))
            series[name] = one.model_copy(update={"scenes": scenes})
            _check_not_empty(series[name])
        return stack.changed(series=series)


def _region(request: Request) -> Region:
    if request.settings.region:
        return find_region(request.settings.region)
    if request.trained_region:
        return request.trained_region
    raise SettingError(
        "Say where the pixels come from: --region for Earth Engine, "
        "or --scenes or --raster for your own files."
    )


def _sensor(request: Request, region: Region) -> str:
    periods = periods_by_season(request, region.study)
    first_day = min((run[0] for runs in periods.values() for run in runs), default=date.max)
    study = region.study
    asked = request.settings.sensor or request.recipe.sensor or (study and study.sensor)
    return sensor_name(asked or ("s2" if first_day >= L2A_IS_GLOBAL_FROM else "landsat"), first_day)


def _grid(request: Request, region: Region) -> Grid:
    settings, study, trained = request.settings, region.study, request.trained_grid
    if study or not region.outline:
        # A built-in grid spans its box, so it is the same before and after the outline is known.
        extent = Region.of("", shapely.box(*(study.box if study else PLACEHOLDER)), crs=WGS84)
    else:
        extent = region
    lonlat = extent.shape_in(WGS84).bounds
    if settings.grid_like:
        pixels = grid_at(settings.grid_like).north_up()
    elif (
        trained
        and request.trained_region
        and not settings.grid_crs
        and overlap(transform_bounds(trained.bounds(), trained.crs, WGS84), lonlat)
    ):
        pixels = trained
    else:
        crs = study.crs if study else utm_crs(lonlat)
        crs = named_crs(settings.grid_crs) if settings.grid_crs else crs
        sensor = _sensor(request, region)
        check_scale(settings, SENSORS[sensor].pixel_m)
        metres = settings.scale or (study.pixel_m if study else SENSORS[sensor].pixel_m)
        size = pixel_size(request, crs, extent.shape_in(crs).bounds, metres)
        # Landsat's own pixels are centred on multiples of 30 m.
        shift = 15.0 if sensor.startswith("landsat") and size == (30, 30) else 0.0
        pixels = lattice(crs, (shift, shift), size)
    grid = spanning(pixels, extent.shape_in(pixels.crs).bounds)
    check_pixel_size(request, grid)
    return grid


def _asset(text: str) -> AssetBand:
    found = re.fullmatch(r"([^:@]+)(?::([^@]+))?(?:@(\d{4}))?", text)
    if not found:
        raise SettingError(
            f"--asset takes NAME=ID, NAME=ID:BAND or NAME=ID:BAND@YEAR, not '{text}'."
        )
    period = dates.span(found[3], "--asset") if found[3] else None
    return AssetBand(asset=found[1], band=found[2] or "", collection=bool(period), period=period)


def _cached(path: Path) -> Stack | None:
    try:
        if time.time() - path.stat().st_mtime < CACHE_DAYS * 86400:
            return Stack.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        log.debug("No usable Stack at %s.", path)
    return None


def _check_not_empty(series: Series) -> None:
    if series.scenes or (series.scenes is None and products_in(series)):
        return
    products = [PRODUCTS[name] for name in SENSORS[series.sensor].products]
    first, last = min(p.first_day for p in products), max(p.last_day for p in products)
    span = f"It has scenes from {first}" + (f" to {last}." if last.year < 9999 else ".")
    if series.sensor == "s2-l2a" and series.periods[0][0] < L2A_IS_GLOBAL_FROM:
        span = "Outside Europe it begins in December 2018: before that, use --sensor s2-l1c."
    raise NoImagery(
        f"Earth Engine has no {series.sensor} scene of this region from "
        f"{dates.describe(series.periods)}. {span}"
    )
