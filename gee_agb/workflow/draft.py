"""A first Stack from the settings, with all that its source offers and nothing yet computed."""

import re
from datetime import date

import shapely

from gee_agb.engines.local.files import frame_at
from gee_agb.engines.local.rasters import find_rasters
from gee_agb.engines.local.scenes import find_scenes, finest_frame
from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features import dates
from gee_agb.features.clouds import check_mask, usable_masks
from gee_agb.features.datasets import CLASS_DATASETS, DATASETS, DEMS
from gee_agb.features.grid import Grid, transform_bounds
from gee_agb.features.optical import bands_in
from gee_agb.features.sensors import L2A_IS_GLOBAL_FROM, SENSORS, sensor_name
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import (
    OPTICAL,
    RADAR,
    AssetBand,
    BandFile,
    Recipe,
    Region,
    Series,
    Stack,
)
from gee_agb.plots.datums import refuse_other_datum
from gee_agb.study import grids
from gee_agb.study.regions import Area, find_area
from gee_agb.workflow.extent import finest_raster, local_grid, overlap, server_grid, within_region
from gee_agb.workflow.recipe import assignments, make_recipe, periods_by_season


def server_draft(
    source: SourceSettings, features: FeatureSettings, like: Stack | None, area: Area
) -> Stack:
    periods = periods_by_season(source, like, area.built_in)
    first_day = min((run[0] for runs in periods.values() for run in runs), default=date.max)
    sensor = (
        source.sensor or (like and like.recipe.sensor) or (area.built_in and area.built_in.sensor)
    )
    sensor = sensor_name(
        sensor or ("s2" if first_day >= L2A_IS_GLOBAL_FROM else "landsat"), first_day
    )
    series = {name: Series(sensor=sensor, periods=runs) for name, runs in periods.items()}
    recipe = _with_sensor(make_recipe(source, features, like), series, source, like)
    if periods:
        series[RADAR] = Series(sensor=RADAR, periods=periods[OPTICAL])
    year = source.year or (dates.middle_year(periods[OPTICAL]) if periods else None)
    if like and not (source.year or source.start or source.end):
        year = like.year or year
    rasters: dict[str, BandFile | AssetBand] = {
        name: band
        for name, band in (like.rasters if like else {}).items()
        # A yearly layer follows the year; any other stays what the model knew.
        if isinstance(band, AssetBand) and not (name in DATASETS and band.period)
    }
    rasters |= {name: _asset(text) for name, text in assignments(source.asset, "--asset").items()}
    if source.elevation_model:
        rasters["elevation"] = DEMS[source.elevation_model].for_year(None)
    grid = server_grid(source, like, area, sensor)
    return Stack(
        engine="earthengine",
        recipe=recipe,
        features=(),
        classes=_classes(source, like, [*rasters, *CLASS_DATASETS]),
        grid=grid,
        region=_region(area, grid),
        year=year,
        series=series,
        rasters=rasters,
        provisional=area.outline is None,
    )


def local_draft(source: SourceSettings, features: FeatureSettings, like: Stack | None) -> Stack:
    if source.asset or source.elevation_model:
        raise SettingError("Assets are on Earth Engine. With local files, use --raster NAME=FILE.")
    rasters, paletted = find_rasters(source.raster, source.nodata)
    sensor, scenes = find_scenes(source) if source.scenes else ("", [])
    days = [scene.day for scene in scenes]
    try:
        periods = periods_by_season(source, like, None, days) if days else {}
    except SettingError as error:
        raise SettingError(
            f"{error} The scenes are from {scenes[0].day} to {scenes[-1].day}."
        ) from None
    chosen = {
        name: [scene for scene in scenes if any(a <= scene.day <= b for a, b in runs)]
        for name, runs in periods.items()
    }
    for name, members in chosen.items():
        if not members:
            raise SourceError(
                f"No scene in {source.scenes} is from {dates.describe(periods[name])}. "
                f"They are from {scenes[0].day} to {scenes[-1].day}."
            )
    frames = {scene.id: finest_frame(scene) for members in chosen.values() for scene in members}
    area = find_area(source.region) if source.region else None
    grid = local_grid(source, like, list(frames.values()) or [finest_raster(rasters)], area)
    series = {}
    for name, members in chosen.items():
        bounds = (
            transform_bounds(frames[s.id].bounds, frames[s.id].crs, grid.crs) for s in members
        )
        placed = [s.model_copy(update={"bounds": b}) for s, b in zip(members, bounds, strict=True)]
        series[name] = Series(sensor=sensor, periods=periods[name], scenes=tuple(placed))
    for path in {band.path for band in rasters.values()}:
        frame = frame_at(path)
        refuse_other_datum(path, frame.crs, grid.crs, *grid.middle())
        if not overlap(transform_bounds(frame.bounds, frame.crs, grid.crs), grid.bounds()):
            raise SourceError(f"{path} lies wholly outside the other rasters, scenes or region.")
    return Stack(
        engine="local",
        recipe=_with_sensor(make_recipe(source, features, like), series, source, like),
        features=(),
        classes=(*paletted, *_classes(source, like, list(rasters))),
        grid=grid,
        region=_region(area, grid) if area else None,
        year=source.year or (dates.middle_year(periods[OPTICAL]) if periods else None),
        series=series,
        rasters=dict(rasters),
    )


def clipped(stack: Stack, region: str) -> Stack:
    """A local Stack over only a region."""
    area = find_area(region)
    grid = grids.spanning(stack.grid, within_region(stack.grid.bounds(), stack.grid.crs, area))
    return stack.changed(grid=grid, region=_region(area, grid))


def _with_sensor(
    recipe: Recipe, series: dict[str, Series], source: SourceSettings, like: Stack | None
) -> Recipe:
    if not series:
        return recipe
    sensor = series[OPTICAL].sensor
    if recipe.sensor and SENSORS[recipe.sensor].level != SENSORS[sensor].level:
        raise SourceError(
            f"The model was trained on {SENSORS[recipe.sensor].level}, and this is "
            f"{SENSORS[sensor].level}, whose values differ. Sample and train on this imagery."
        )
    bands = set.intersection(*map(bands_in, series.values()))
    usable = usable_masks(sensor, bands)
    known = like and like.recipe.sensor and recipe.cloud_mask in (*usable, "none")
    # Brightness alone finds little cloud, so it is never chosen unasked.
    best = next((mask for mask in usable if mask != "thresholds"), None)
    mask = source.cloud_mask or (recipe.cloud_mask if known else best)
    if mask is None:
        raise SourceError(
            "Not every scene has a cloud band (SCL, QA60 or QA_PIXEL). Add the missing files, or "
            "use --cloud-mask none if the scenes are clear or already masked."
        )
    days = [(scene.day, scene.day) for one in series.values() for scene in one.scenes or ()]
    check_mask(mask, sensor, bands, days or [run for one in series.values() for run in one.periods])
    return recipe.model_copy(update={"sensor": sensor, "cloud_mask": mask})


def _asset(text: str) -> AssetBand:
    found = re.fullmatch(r"([^:@]+)(?::([^@]+))?(?:@(\d{4}))?", text)
    if not found:
        raise SettingError(
            f"--asset takes NAME=ID, NAME=ID:BAND or NAME=ID:BAND@YEAR, not '{text}'."
        )
    period = dates.span(found[3], "--asset") if found[3] else None
    return AssetBand(asset=found[1], band=found[2] or "", collection=bool(period), period=period)


def _classes(source: SourceSettings, like: Stack | None, names: list[str]) -> tuple[str, ...]:
    spelling = {name.casefold(): name for name in names}
    for name in source.classes:
        if name.casefold() not in spelling:
            raise SettingError(
                f"--classes names '{name}', which is not a raster or asset here."
                f"{suggest(name, names)} They are {listing(names) or 'none'}."
            )
    named = [*source.classes, *(like.classes if like else ())]
    return tuple(spelling[name.casefold()] for name in named if name.casefold() in spelling)


def _region(area: Area, grid: Grid) -> Region:
    outline = area.outline_in(grid.crs) if area.outline else shapely.box(*grid.bounds())
    return Region(name=area.name, outline=shapely.to_wkt(outline, rounding_precision=-1))
