"""Earth Engine as a source: its imagery and datasets, and the user's own assets."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.account import EMULATOR_VARIABLE, emulator
from gee_agb.engines.earthengine.asset_ids import COMPUTED_IMAGE, expression_path, is_image_mask
from gee_agb.errors import NoImagery, SettingError, SourceError, listing
from gee_agb.features import dates
from gee_agb.features.layers import Raster
from gee_agb.features.optical import products_in
from gee_agb.features.sensors import (
    CLASS_DATASETS,
    DEMS,
    FOREST_MAPS,
    L2A_IS_GLOBAL_FROM,
    NASADEM_LATITUDES,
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
    same_crs,
    transform_bounds,
)
from gee_agb.geo.regions import Region, find_region
from gee_agb.parallel import digest
from gee_agb.sources.base import has_same_layers
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.changes import (
    only_mask,
    replaced_assets,
    steps_of,
    unversioned,
    what_changed,
    with_versions,
    withdrawn_scenes,
)
from gee_agb.sources.masks import choose_layer, class_codes, forest_layers, own_mask
from gee_agb.sources.request import (
    Request,
    assignments,
    check_pixel_size,
    class_rasters,
    cloud_limit,
    grid_over,
    periods_by_season,
    recipe_for,
)

if TYPE_CHECKING:
    from gee_agb.sources.stored import StoredAsset

log = logging.getLogger(__name__)

# Longer than a task can live, so that running a command again finds the same job.
CACHE_DAYS = 14
MASK_PIXELS = 300


class EarthEngineSource:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._stored: StoredAsset | None = None  # the one that the offered Stack reads
        self._is_named = False  # by the settings, and not only by the model

    def offer(self, request: Request) -> Stack:
        """It needs an account only for an asset that is given whole, to learn its bands."""
        named = [text for text in request.settings.asset if "=" in text]
        rasters = {name: _asset(text) for name, text in assignments(named, "--asset").items()}
        self._stored = None
        for text in (text.strip() for text in request.settings.asset if "=" not in text):
            asset, stored = self._open(text)
            if stored and self._stored:
                raise SettingError("Only one --asset may be an export from gee-agb.")
            bands = {} if stored else self._all_bands(asset)
            if twice := bands.keys() & rasters.keys():
                raise SettingError(
                    f"Two assets have a band called {listing(sorted(twice), 3)}. "
                    "Give one of them with --asset NAME=ID:BAND."
                )
            self._stored, rasters = stored or self._stored, rasters | bands
        self._is_named = self._stored is not None
        if self._stored:
            whole = _whole(self._stored.request_like(request), rasters)
            check_pixel_size(request, whole.grid)
            if misfit := self._stored.misfit(whole):
                raise SourceError(
                    f"{self._stored.features.asset} {misfit}. That is not what was asked "
                    f"for{' or what the model needs' if request.trained_grid else ''}. Leave out "
                    "the settings that differ, or leave out that --asset."
                )
        else:
            whole = _whole(request, rasters)
            stored = self._open_stored(request.stored) if request.stored else None
            self._stored = stored if stored and not stored.misfit(whole) else None
        if not self._stored:
            return whole
        features = self._stored.default_features(whole)
        return whole.changed(stored=self._stored.features, features=features)

    def freeze(self, stack: Stack, request: Request) -> Stack:
        """The answer is kept for some days, so that a second run makes the very same job."""
        if self._stored and self._is_named:
            request = self._stored.request_like(request)
        server, is_dry = emulator(EMULATOR_VARIABLE), self._access.recorded is not None
        key = digest(stack.digest(), request.features.range, request.scene_values, server)
        path = home() / "stacks" / f"{key}.json"
        if not request.settings.refresh and (cached := _cached(path)):
            if is_dry or not (change := what_changed(cached, self._access)):
                return cached
            log.info("%s So this is a new job.", change)
        stack = self._with_stored(self._with_outline(stack, request), request)
        stack = self._with_scenes(self._with_assets(stack))
        stack = calibrated(stack, request, self._access)
        if is_dry:
            return stack.changed(provisional=True)
        with staged(path) as temporary:
            temporary.write_text(stack.model_dump_json(), encoding="utf-8")
        return stack

    def refresh(self, stack: Stack, near: Path) -> Stack:
        if self._access.recorded is not None:
            return stack
        if stack.stored:
            found = self._open_stored(stack.stored.asset)
            if not found or found.features.export != stack.stored.export:
                log.warning(
                    "%s no longer holds the model's features, so they are computed again.",
                    stack.stored.asset,
                )
                stack = stack.changed(stored=None)
        if withdrawn := withdrawn_scenes(stack, self._access):
            raise SourceError(
                f"{withdrawn} The pixels would differ from those that trained the model. Sample "
                "with --set refresh=true, and train again. Or map with --set refresh=true. That "
                "uses the current scenes, and checks them at the plots."
            )
        now = with_versions(stack, self._access)
        if replaced := replaced_assets(stack, now):
            log.warning("%s Its current values are used.", replaced)
        return now

    def forest_mask(
        self, asked: MaskSettings, stack: Stack, trained: Sequence[int] = ()
    ) -> ForestMask | None:
        if (name := asked.mask_name) == "none":
            return None
        if is_image_mask(asked.mask):
            return self._image_mask(asked.mask[0].strip(), class_codes(asked.mask_values), stack)
        if name and name not in FOREST_MAPS:
            return own_mask(asked, stack.grid, stack.outline())
        held = {key: layer.years for key, layer in FOREST_MAPS.items()}
        name, year = choose_layer(asked, held, stack.year, trained)
        mask = forest_layers(year, [name])[0]
        return mask.model_copy(update={"values": class_codes(asked.mask_values) or mask.values})

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        if not trained_on.is_on_server or replaced_assets(trained_on, stack):
            return False
        if same_crs(stack.grid.crs, trained_on.grid.crs):
            region = stack.region_mask()
            for name in stack.series.keys() & trained_on.series.keys():
                now, then = stack.series[name].scenes, trained_on.series[name].scenes or ()
                near = {s.id for s in then if region.touches(stack.grid.covering(s.bounds))}
                if now is not None and near - {scene.id for scene in now}:
                    return False
        # Windows at the region's edge, and rounding, differ between stored and computed features.
        is_read_alike = (stack.stored is None) == (trained_on.stored is None)
        return is_read_alike and has_same_layers(unversioned(stack), unversioned(trained_on))

    def _open(self, text: str) -> tuple[AssetBand, StoredAsset | None]:
        session = self._access.session
        # A plain name is one that --to-asset has put among the project's assets.
        is_short = "/" not in text and not text.startswith(COMPUTED_IMAGE)
        asset = _asset(f"projects/{session.project}/assets/{text}" if is_short else text)
        is_whole = not (asset.expression or asset.band or asset.period)
        return asset, self._open_stored(asset.asset) if is_whole else None

    def _open_stored(self, asset: str) -> StoredAsset | None:
        from gee_agb.sources.stored import open_stored

        return open_stored(self._access.session, asset)

    def _all_bands(self, asset: AssetBand) -> dict[str, AssetBand]:
        from gee_agb.engines.earthengine import assets

        session = self._access.session
        if not (asset.expression or asset.band) and (
            found := assets.required(session, asset.asset)
        ):
            asset = asset.model_copy(update={"collection": found["type"] == "IMAGE_COLLECTION"})
        names = [asset.band] if asset.band else assets.band_names(session, asset)
        if names is None:
            raise SettingError(
                f"A dry run cannot ask which bands {asset.asset} has. "
                "Name each one, with --asset NAME=ID:BAND."
            )
        return {
            re.sub(r"\W|^(?=\d)", "_", name): asset.model_copy(update={"band": name})
            for name in names
        }

    def _image_mask(self, name: str, values: tuple[int, ...], stack: Stack) -> ForestMask:
        stack = self._with_assets(only_mask(stack, _asset(name)))
        mask = ForestMask(name=name, source=stack.rasters["mask"], values=values or (1,))
        pixels, layers = stack.region_mask().sample(MASK_PIXELS), [Raster("mask", "nearest")]
        with suppress(NoReply):
            seen = self._access.read_pixels("Looking at the mask", stack, layers, pixels)
            present = set(np.unique(seen[~np.isnan(seen)]).tolist())
            if not values and present - {0, 1}:
                raise SettingError(
                    f"The mask {name} holds {listing(f'{v:g}' for v in sorted(present))}. "
                    "Say which of these values are forest, as in --mask-values 10 for WorldCover."
                )
            # An image with no class for other land, as from selfMask(), leaves that land blank.
            if present - set(mask.values):
                mask = mask.model_copy(update={"reach": round(1 - np.isnan(seen).mean().item(), 2)})
        if mask.shortfall:
            log.warning("%s", mask.shortfall)
        return mask

    def _with_stored(self, stack: Stack, request: Request) -> Stack:
        if not (stack.stored and self._stored):
            return stack
        # A dry run knows a province only by its box.
        is_guessed = self._access.recorded is not None and bool(request.settings.region)
        if is_guessed or self._stored.covers(stack):
            return self._stored.with_its_scenes(stack)
        if not self._is_named:
            return stack.changed(stored=None)
        raise SourceError(
            f"{stack.stored.asset} does not cover the whole region. "
            "Leave out --region, or leave out that --asset."
        )

    def _with_outline(self, stack: Stack, request: Request) -> Stack:
        from gee_agb.engines.earthengine.catalog import PROVINCES_CREDIT, province_outline

        region = _region(request)
        if not region.province:
            return stack
        if not (outline := province_outline(self._access.session, region.province)):
            return stack
        region = Region.of(
            region.name, outline, credit=PROVINCES_CREDIT, crs=WGS84, study=region.study
        )
        grid = _grid(request, region)
        return stack.changed(grid=grid, region=region.on(grid), provisional=False)

    def _with_assets(self, stack: Stack) -> Stack:
        """Check that every layer is there, and learn what the user's own are."""
        from gee_agb.engines.earthengine import assets, catalog

        stack, session = with_versions(stack, self._access), self._access.session
        rasters, checked = dict(stack.rasters), set()
        for layer in steps_of(stack, Raster):
            band = rasters[layer.name]
            assert isinstance(band, AssetBand)
            if band.expression and layer.resampling != "mean":
                has_grid = assets.has_grid(session, band)
                rasters[layer.name] = band.model_copy(update={"has_grid": has_grid})
            elif (band.asset, band.period) not in checked:
                checked.add((band.asset, band.period))
                catalog.check_layer(session, layer.name, band)
        return stack.changed(rasters=rasters)

    def _with_scenes(self, stack: Stack) -> Stack:
        from gee_agb.engines.earthengine.catalog import list_scenes

        region, series = stack.region_mask(), {}
        for name, one in stack.series.items():
            scenes = one.scenes
            if scenes is None:
                scenes = list_scenes(self._access.session, one, stack.grid, stack.recipe.max_cloud)
            if scenes is not None:
                scenes = tuple(s for s in scenes if region.touches(stack.grid.covering(s.bounds)))
            series[name] = one.model_copy(update={"scenes": scenes})
            _check_not_empty(series[name], stack.recipe.max_cloud if name != RADAR else None)
            is_scored = stack.recipe.cloud_mask == "cloud-score" and name != RADAR
            if scenes and one.scenes is None and is_scored:
                series[name] = self._only_scored(series[name], stack.grid)
        return stack.changed(series=series)

    def _only_scored(self, series: Series, grid: Grid) -> Series:
        """A scene that Cloud Score+ lacks would be masked whole, with no sign of it."""
        from gee_agb.engines.earthengine.catalog import scored_ids

        scenes, scored = series.scenes or (), scored_ids(self._access.session, series.periods, grid)
        if lacking := [scene for scene in scenes if scene.id not in scored]:
            other = "scl" if series.sensor == "s2-l2a" else "qa60"
            said = (
                f"Cloud Score+ lacks {len(lacking):,} of the {len(scenes):,} scenes, from "
                f"{lacking[0].day} to {lacking[-1].day}. To use them, give --cloud-mask {other}"
            )
            if len(lacking) == len(scenes):
                raise SourceError(f"{said}.")
            log.warning("%s. For now, they are left out.", said)
        return series.model_copy(update={"scenes": tuple(s for s in scenes if s.id in scored)})


def _whole(request: Request, given: dict[str, AssetBand]) -> Stack:
    settings, region = request.settings, _region(request)
    periods = periods_by_season(request, region.study)
    sensor = _sensor(request, region)
    if not PRODUCTS[SENSORS[sensor].products[0]].asset:
        raise SettingError(f"{sensor} imagery is not on Earth Engine. Give --catalog or --scenes.")
    series = {name: Series(sensor=sensor, periods=runs) for name, runs in periods.items()}
    recipe = recipe_for(request, series)
    if periods:
        recipe = recipe.model_copy(update={"max_cloud": cloud_limit(request)})
        series[RADAR] = Series(sensor=RADAR, periods=periods[OPTICAL])
    year = dates.middle_year(periods[OPTICAL]) if periods else None
    rasters = request.assets | given
    if settings.elevation_model:
        rasters["elevation"] = DEMS[settings.elevation_model].for_year(None)
    grid = _grid(request, region)
    _, south, _, north = transform_bounds(grid.bounds(), grid.crs, WGS84)
    if (
        "elevation" not in rasters
        and not NASADEM_LATITUDES[0] <= south < north <= NASADEM_LATITUDES[1]
    ):
        rasters["elevation"] = DEMS["glo30"].for_year(None)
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


def _region(request: Request) -> Region:
    if request.settings.region:
        return find_region(request.settings.region)
    if request.trained_region:
        return request.trained_region
    raise SettingError(
        "Choose a source of imagery. For Earth Engine, give --region. For open imagery, give "
        "--region and --catalog planetary. For your own files, give --scenes or --raster."
    )


def _sensor(request: Request, region: Region) -> str:
    periods = periods_by_season(request, region.study)
    first_day = min((run[0] for runs in periods.values() for run in runs), default=date.max)
    study = region.study
    asked = request.settings.sensor or request.recipe.sensor or (study and study.sensor)
    return sensor_name(asked or ("s2" if first_day >= L2A_IS_GLOBAL_FROM else "landsat"), first_day)


def _grid(request: Request, region: Region) -> Grid:
    return grid_over(request, region, _sensor(request, region))


def _asset(text: str) -> AssetBand:
    found = re.fullmatch(r"([^:@]+)(?::([^@]+))?(?:@(\d{4}))?", text)
    if not found:
        raise SettingError(
            f"--asset takes ID, NAME=ID, NAME=ID:BAND or NAME=ID:BAND@YEAR, not '{text}'."
        )
    if found[1].startswith(COMPUTED_IMAGE):
        expression = expression_path(found[1]).read_text(encoding="utf-8")
        return AssetBand(asset=found[1], band=found[2] or "", expression=expression)
    period = dates.span(found[3], "--asset") if found[3] else None
    return AssetBand(asset=found[1], band=found[2] or "", collection=bool(period), period=period)


def _cached(path: Path) -> Stack | None:
    try:
        if time.time() - path.stat().st_mtime < CACHE_DAYS * 86400:
            return Stack.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        log.debug("No usable Stack at %s.", path)
    return None


def _check_not_empty(series: Series, max_cloud: float | None) -> None:
    if series.scenes or (series.scenes is None and products_in(series)):
        return
    products = [PRODUCTS[name] for name in SENSORS[series.sensor].products]
    first, last = min(p.first_day for p in products), max(p.last_day for p in products)
    span = f"It has scenes from {first}" + (f" to {last}." if last.year < 9999 else ".")
    if series.sensor == "s2-l2a" and series.periods[0][0] < L2A_IS_GLOBAL_FROM:
        span = "Outside Europe it begins in December 2018. For earlier dates, use --sensor s2-l1c."
    if max_cloud is not None and max_cloud < 100:
        span += (
            f" Scenes with over {max_cloud:g}% cloud were left out. To keep them, give --max-cloud "
            "100."
        )
    raise NoImagery(
        f"Earth Engine has no {series.sensor} scene of this region from "
        f"{dates.describe(series.periods)}. {span}"
    )
