"""What is asked of a source: the settings, and what a model needs to stay as it was."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import shapely

from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features import dates
from gee_agb.features.optical import bands_in, check_mask, usable_masks
from gee_agb.features.sensors import DATASETS, LAND_BANDS, OPTICAL_BANDS, SENSORS
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import OPTICAL, RADAR, AssetBand, Period, Recipe, Series, Stack
from gee_agb.formula import Formula
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import (
    WGS84,
    Bounds,
    Grid,
    in_map_units,
    lattice,
    named_crs,
    overlap,
    same_crs,
    same_pixel_size,
    spanning,
    transform_bounds,
    utm_crs,
)
from gee_agb.geo.rasters import grid_at
from gee_agb.geo.regions import BuiltIn, Region
from gee_agb.sources.reflectance import AS_STORED, LARGEST_REFLECTANCE, TIMES_10000, band_name

MAX_CLOUD = 90.0  # percent; such scenes cost as much as any, and hold almost no clear views
# Stands in for a province that Earth Engine has not yet been asked about.
PLACEHOLDER = 110, 27, 111, 28


@dataclass(frozen=True)
class Request:
    """The fields after `recipe` are empty unless they are inherited from a model."""

    settings: SourceSettings
    features: FeatureSettings
    recipe: Recipe
    trained_grid: Grid | None = None  # whose pixel size must be kept
    trained_region: Region | None = None  # of Earth Engine or a catalogue: a map needs no --region
    periods: dict[str, tuple[Period, ...]] = field(default_factory=dict)  # by season
    year: int | None = None
    classes: tuple[str, ...] = ()
    assets: dict[str, AssetBand] = field(default_factory=dict)
    scene_values: dict[str, dict[str, float]] = field(default_factory=dict)  # by scene id
    stored: str | None = None  # the asset that the model's features were read from
    trained_rasters: dict[str, BandFile] = field(default_factory=dict)
    # From the model's optical bands to reflectance, where it was trained on digital numbers.
    trained_scaling: tuple[float, float] | None = None


def make_request(settings: SourceSettings, features: FeatureSettings) -> Request:
    recipe = Recipe(**_recipe_settings(settings, features))
    return Request(settings, features, recipe)


def inherit(request: Request, trained_on: Stack, typical: Mapping[str, float]) -> Request:
    """The request for more pixels like those that a model was trained on.

    The recipe and the pixel size cannot change. The rest fills in what the settings leave out.
    `typical` has the middle value of each of the model's features.
    """
    settings, recipe = request.settings, trained_on.recipe
    for key, value in _recipe_settings(settings, request.features).items():
        if value != getattr(recipe, key):
            raise SettingError(
                f"The model was trained with {key} = {getattr(recipe, key)}, so its map cannot "
                f"use {value}. To change that, sample and train again."
            )
    region = trained_on.region if trained_on.is_on_server or trained_on.catalog else None
    files = {name: band for name, band in trained_on.rasters.items() if isinstance(band, BandFile)}
    optical = [
        name
        for name, band in files.items()
        if band.optical or band_name(name) or re.fullmatch(r"[Bb]\d\d?", name)
    ]
    sizes = [typical.get(name) or recipe.limits.get(name, (0, 0))[1] for name in optical]
    scaling = recipe.raster_reflectance if recipe.raster_reflectance != AS_STORED else None
    if scaling is None and max(sizes, default=0) > LARGEST_REFLECTANCE:
        known = (band.optical.scaling for band in files.values() if band.optical)
        scaling = next((one for one in known if one and one != AS_STORED), TIMES_10000)
    return replace(
        request,
        recipe=recipe,
        trained_grid=trained_on.grid,
        trained_region=region and region.model_copy(update={"crs": trained_on.grid.crs}),
        periods=_trained_periods(trained_on.series),
        year=None if settings.year or settings.start or settings.end else trained_on.year,
        classes=trained_on.classes,
        stored=trained_on.stored.asset if trained_on.stored else None,
        assets={
            name: band
            for name, band in trained_on.rasters.items()
            # A yearly layer follows the year; any other stays what the model knew.
            if isinstance(band, AssetBand) and not (name in DATASETS and band.period)
        },
        trained_rasters={name: band for name, band in files.items() if not band.is_listed},
        trained_scaling=scaling,
        scene_values={
            scene.id: scene.values
            for series in trained_on.series.values()
            for scene in series.scenes or ()
        },
    )


def _recipe_settings(source: SourceSettings, features: FeatureSettings) -> dict[str, Any]:
    """The parts of a recipe that the user gave."""
    given: dict[str, Any] = {
        "cloud_score": source.cloud_score,
        "topographic": source.topographic,
        "composite": source.composite,
        "indices": features.indices,
        "levels": features.levels,
        "lee_window": features.lee_window,
        "lee_looks": features.lee_looks,
        "formulas": assignments(features.formula, "--formula") or None,
    }
    given = {key: value for key, value in given.items() if value is not None}
    for name, text in given.get("formulas", {}).items():
        Formula(text)
        if name.lower() in OPTICAL_BANDS:
            raise SettingError(
                f"A formula cannot be called '{name}', because that is a band's name. Choose "
                "another name in --formula."
            )
    if given.get("lee_window", 1) % 2 == 0:
        raise SettingError("lee_window must be odd, so that the window has a middle pixel.")
    return given


def recipe_for(request: Request, series: dict[str, Series]) -> Recipe:
    """The request's recipe, with the sensor and the cloud mask that these scenes allow."""
    recipe = request.recipe
    if not series:
        return recipe
    sensor = series[OPTICAL].sensor
    if recipe.sensor and SENSORS[recipe.sensor].level != SENSORS[sensor].level:
        raise SourceError(
            f"The model was trained on {SENSORS[recipe.sensor].level}, but this imagery is "
            f"{SENSORS[sensor].level}. Their values differ. Sample this imagery, and train again."
        )
    bands = set.intersection(*map(bands_in, series.values()))
    usable = usable_masks(sensor, bands)
    known = recipe.sensor and recipe.cloud_mask in (*usable, "none")
    # Brightness alone finds little cloud, so it is never chosen unasked.
    best = next((mask for mask in usable if mask != "thresholds"), None)
    mask = request.settings.cloud_mask or (recipe.cloud_mask if known else best)
    if mask is None:
        raise SourceError(
            "Not every scene has a cloud band (SCL, QA60, QA_PIXEL or Fmask). Add the missing "
            "files. If the scenes are clear or already masked, use --cloud-mask none."
        )
    days = [(scene.day, scene.day) for one in series.values() for scene in one.scenes or ()]
    check_mask(mask, sensor, bands, days or [run for one in series.values() for run in one.periods])
    if recipe.composite == "medoid" and not recipe.medoid_bands:
        land = tuple(band for band in LAND_BANDS if band in bands)
        recipe = recipe.model_copy(update={"medoid_bands": land})
    return recipe.model_copy(update={"sensor": sensor, "cloud_mask": mask})


def cloud_limit(request: Request) -> float | None:
    """The most cloud, in percent, that a scene from a catalogue may have. A model keeps its own."""
    given, trained = request.settings.max_cloud, request.recipe.max_cloud
    if trained is not None and given not in (None, trained):
        raise SettingError(
            f"The model was trained with max_cloud = {trained:g}, so its map cannot use {given:g}. "
            "To change that, sample and train again."
        )
    if given is not None:
        return given
    return trained if request.recipe.sensor else MAX_CLOUD


def class_rasters(request: Request, names: list[str]) -> tuple[str, ...]:
    """Which of these rasters hold class codes."""
    spelling = {name.casefold(): name for name in names}
    for name in request.settings.classes:
        if name.casefold() not in spelling:
            raise SettingError(
                f"--classes names '{name}', which is not a raster or asset "
                f"here.{suggest(name, names)} The rasters and assets are: "
                f"{listing(names) or 'none'}."
            )
    named = [*request.settings.classes, *request.classes]
    return tuple(spelling[name.casefold()] for name in named if name.casefold() in spelling)


def periods_by_season(
    request: Request, study: BuiltIn | None, days: Sequence[date] = ()
) -> dict[str, tuple[Period, ...]]:
    """The dates of the main composite and of each season; none if nothing says what they are.

    `days` are those of local scenes. What the settings leave out comes from the model's own
    Stack, else from the built-in region's study, else from those days.
    """
    source, old = request.settings, request.periods
    start, end = source.start, source.end
    if source.year and not (start or end):
        start = end = str(source.year)
    sees_old = bool(old) and (not days or any(a <= d <= b for d in days for a, b in old[OPTICAL]))
    if sees_old and not (start or end or source.months or source.season):
        return old
    if sees_old:
        days = [day for run in old[OPTICAL] for day in run]
    elif study and not (start or end):
        start, end = study.start, study.end
    if not (start or end or days):
        return {}
    if not days and not (start and end):
        raise SettingError("Give both --start and --end, or --year for one whole year.")
    first = dates.span(start, "--start")[0] if start else min(days)
    last = dates.span(end, "--end")[1] if end else max(days)
    months = dates.months(source.months)
    if not months and all(len(text or "") <= len("2020") for text in (source.start, source.end)):
        # Other years, in the season that the model or the study knows.
        months = _months_of(old[OPTICAL]) if old else dates.months(study.months if study else ())
        if days and not sees_old and not months & {day.month for day in days}:
            months = set()
    seasons = {name: _months_of(runs) for name, runs in old.items()} | {OPTICAL: months}
    return {
        name: dates.periods(first, last, chosen)
        for name, chosen in (seasons | _seasons(source.season)).items()
    }


def _trained_periods(series: dict[str, Series]) -> dict[str, tuple[Period, ...]]:
    """A model that kept only radar or seasonal features has no main composite, so one is made."""
    runs = {run for one in series.values() for run in one.periods}
    own = {name: one.periods for name, one in series.items() if name != RADAR}
    return (
        {OPTICAL: series[RADAR].periods if RADAR in series else tuple(sorted(runs))} | own
        if runs
        else {}
    )


def _seasons(given: Sequence[str]) -> dict[str, set[int]]:
    seasons = {name.lower(): text for name, text in assignments(given, "--season").items()}
    for name in seasons:
        if not re.fullmatch("[a-z][a-z0-9]*", name) or name in (OPTICAL, RADAR, *OPTICAL_BANDS):
            raise SettingError(
                f"A season cannot be called '{name}'. In --season, name it with a word such as "
                "summer."
            )
    return {name: dates.months(text.split(",")) for name, text in seasons.items()}


def _months_of(runs: Sequence[Period]) -> set[int]:
    return {
        number % 12 + 1
        for start, end in runs
        for number in range(start.year * 12 + start.month - 1, end.year * 12 + end.month)
    }


def assignments(items: Sequence[str], flag: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not (name.isidentifier() and value):
            raise SettingError(
                f"{flag} '{item}' must have the form NAME=VALUE, with a name of one word."
            )
        pairs[name] = value
    return pairs


def grid_over(request: Request, region: Region, sensor: str) -> Grid:
    """The grid of a region, for imagery that has none in common."""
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
        check_scale(settings, SENSORS[sensor].pixel_m)
        metres = settings.scale or (study.pixel_m if study else SENSORS[sensor].pixel_m)
        size = pixel_size(request, crs, extent.shape_in(crs).bounds, metres)
        # Landsat's own pixels are centred on multiples of 30 m.
        shift = 15.0 if sensor.startswith("landsat") and size == (30, 30) else 0.0
        pixels = lattice(crs, (shift, shift), size)
    grid = spanning(pixels, extent.shape_in(pixels.crs).bounds)
    check_pixel_size(request, grid)
    return grid


def pixel_size(request: Request, crs: str, bounds: Bounds, metres: float) -> tuple[float, float]:
    """In the units of a CRS: the size that the model was trained on, or else so many metres."""
    if (trained := request.trained_grid) is None:
        return in_map_units(crs, bounds, (metres, metres))
    own = trained.pixel_width, trained.pixel_height
    ground = trained.ground_size_m()
    in_metres = own if abs(own[0] / ground[0] - 1) < 0.01 else ground
    return own if same_crs(crs, trained.crs) else in_map_units(crs, bounds, in_metres)


def check_pixel_size(request: Request, grid: Grid) -> None:
    if (trained := request.trained_grid) is None:
        return
    metres, scale = trained.nominal_size_m()[1], request.settings.scale
    if (scale and abs(scale / metres - 1) > 0.02) or not same_pixel_size(trained, grid):
        raise SettingError(
            f"The model was trained on {metres:.3g} m pixels. Its map must have the same size, "
            "because features change with pixel size. To use another size, sample and train again."
        )


def check_scale(settings: SourceSettings, source_m: float) -> None:
    """Refuse a pixel size that was plainly meant in degrees or kilometres."""
    if settings.scale and settings.scale < source_m / 50:
        raise SettingError(
            f"--scale is in metres, and {settings.scale:g} m is far finer than the source's "
            f"{source_m:.3g} m pixels. Give a size in metres, such as {source_m:.3g}."
        )
