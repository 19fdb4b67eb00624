"""A first Stack from the settings, with all that its source offers and nothing yet computed."""

import logging
import re
from collections import Counter
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import Any

import pyproj
import shapely

from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features import dates
from gee_agb.features.optical import bands_in, check_mask, usable_masks
from gee_agb.features.sensors import (
    CLASS_DATASETS,
    DATASETS,
    DEMS,
    L2A_IS_GLOBAL_FROM,
    SENSORS,
    sensor_name,
)
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import OPTICAL, RADAR, AssetBand, Recipe, Region, Series, Stack
from gee_agb.geo import grid as grids
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import WGS84, Bounds, Grid, same_crs, transform_bounds
from gee_agb.geo.rasters import Frame, frame_at, stamp
from gee_agb.geo.regions import Area, find_area
from gee_agb.sources.rasters import find_rasters
from gee_agb.sources.recipe import assignments, make_recipe, periods_by_season
from gee_agb.sources.scenes import find_scenes, finest_frame

# Stands in for a province that Earth Engine has not yet been asked about.
PLACEHOLDER = shapely.box(110, 27, 111, 28)

log = logging.getLogger(__name__)


def server_grid(source: SourceSettings, like: Stack | None, area: Area, sensor: str) -> Grid:
    study = area.built_in
    # A built-in grid spans its box, so it is the same before and after the outline is known.
    extent = (
        Area("", shapely.box(*study.box))
        if study
        else area
        if area.outline
        else Area("", PLACEHOLDER)
    )
    lonlat = extent.outline_in(WGS84).bounds
    crs = study.crs if study else grids.utm_crs(lonlat)
    if source.grid_like:
        pixels = _own_lattice(frame_at(source.grid_like))
    elif (
        like
        and like.engine == "earthengine"
        and _is_near(like.grid, lonlat)
        and not source.grid_crs
    ):
        pixels = like.grid
    else:
        crs = grids.named_crs(source.grid_crs) if source.grid_crs else crs
        metres = source.scale or (study.pixel_m if study else SENSORS[sensor].pixel_m)
        size = _pixel_size(crs, extent.outline_in(crs).bounds, like, metres)
        # Landsat's own pixels are centred on multiples of 30 m.
        shift = 15.0 if sensor.startswith("landsat") and size == (30, 30) else 0.0
        pixels = grids.lattice(crs, (shift, shift), size)
    return _checked(grids.spanning(pixels, extent.outline_in(pixels.crs).bounds), source, like)


def local_grid(
    source: SourceSettings, like: Stack | None, frames: list[Frame], area: Area | None
) -> Grid:
    if source.grid_like:
        frames = [frame_at(source.grid_like)]
    usual_crs = Counter(frame.crs for frame in frames).most_common(1)[0][0]
    pixels = min(
        (_own_lattice(frame) for frame in frames if frame.crs == usual_crs),
        key=lambda lattice: round(lattice.pixel_width, 9),
    )
    crs = grids.named_crs(source.grid_crs) if source.grid_crs else usual_crs
    if source.scale and not source.grid_crs and pyproj.CRS(crs).is_geographic:
        crs = grids.utm_crs(pixels.bounds(), crs)
    boxes = [shapely.box(*transform_bounds(frame.bounds, frame.crs, crs)) for frame in frames]
    bounds: Bounds = tuple(shapely.total_bounds(boxes).tolist())
    if crs != usual_crs or source.scale or (like and not _same_size(like.grid, pixels)):
        size = _pixel_size(crs, bounds, like, source.scale or round(pixels.ground_size_m()[1], 1))
        corner = (pixels.west, pixels.north) if crs == usual_crs else (0.0, 0.0)
        pixels = grids.lattice(crs, corner, size)
    bounds = within_region(bounds, crs, area) if area else bounds
    return _checked(grids.spanning(pixels, bounds), source, like)


def within_region(bounds: Bounds, crs: str, area: Area) -> Bounds:
    if area.province:
        raise SourceError(
            f"'{area.name}' is outlined by Earth Engine, which this run does not use. "
            "Give --region a vector file of it, or a box."
        )
    outline = area.outline_in(crs) & shapely.box(*bounds)
    if outline.area == 0:
        lonlat = ",".join(f"{value:.4f}" for value in transform_bounds(bounds, crs, WGS84))
        raise SourceError(f"The region '{area.name}' lies outside the files, which cover {lonlat}.")
    return outline.bounds


def _pixel_size(crs: str, bounds: Bounds, like: Stack | None, metres: float) -> tuple[float, float]:
    if like is None:
        return grids.in_map_units(crs, bounds, (metres, metres))
    own = like.grid.pixel_width, like.grid.pixel_height
    ground = like.grid.ground_size_m()
    in_metres = own if abs(own[0] / ground[0] - 1) < 0.01 else ground
    return own if same_crs(crs, like.grid.crs) else grids.in_map_units(crs, bounds, in_metres)


def _checked(grid: Grid, source: SourceSettings, like: Stack | None) -> Grid:
    if like:
        trained = like.grid.ground_size_m()[1]
        if (source.scale and abs(source.scale / trained - 1) > 0.02) or not _same_size(
            like.grid, grid
        ):
            raise SettingError(
                f"The model was trained on {trained:.3g} m pixels, and its map must have the same, "
                "since features change with pixel size. To change it, sample and train again."
            )
    return grid


def _same_size(one: Grid, other: Grid) -> bool:
    if same_crs(one.crs, other.crs):
        pairs = [(one.pixel_width, other.pixel_width), (one.pixel_height, other.pixel_height)]
    else:
        pairs = list(zip(one.ground_size_m(), other.ground_size_m(), strict=True))
    return all(abs(a / b - 1) < 0.02 for a, b in pairs)


def _is_near(grid: Grid, lonlat: Bounds) -> bool:
    return overlap(transform_bounds(grid.bounds(), grid.crs, WGS84), lonlat)


def overlap(one: Bounds, other: Bounds) -> bool:
    return bool((shapely.box(*one) & shapely.box(*other)).area > 0)


def _own_lattice(frame: Frame) -> Grid:
    """A raster's own pixels, north up."""
    a, b, _, d, e, _ = frame.transform[:6]
    west, _, _, north = frame.bounds
    pixels = grids.lattice(frame.crs, (west, north), (abs(complex(a, d)), abs(complex(b, e))))
    return pixels.part(pixels.covering(frame.bounds))


def finest_raster(rasters: dict[str, BandFile]) -> Frame:
    """The first of the rasters with the smallest pixels."""
    frames = [frame_at(path) for path in dict.fromkeys(band.path for band in rasters.values())]
    sizes = [_own_lattice(frame).ground_size_m()[1] for frame in frames]
    return next(
        frame for frame, size in zip(frames, sizes, strict=True) if size < 1.02 * min(sizes)
    )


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


def with_current_files(stack: Stack, near: Path) -> Stack:
    """A changed file gets a new stamp, and so counts as a new source.

    A missing one is sought around `near`, the folder of the model or map that holds the Stack.
    """
    if stack.engine != "local":
        return stack
    moved: dict[str, str] = {}

    def current(band: Any) -> Any:
        if not isinstance(band, BandFile):
            return band
        try:
            return band.model_copy(update={"stamp": stamp(band.path)})
        except SourceError:
            if not (path := moved.get(band.path) or _new_place(band, near.resolve())):
                raise
        moved[band.path] = path
        return band.model_copy(update={"path": path, "stamp": stamp(path)})

    def current_scene(scene: Any) -> Any:
        return scene.model_copy(update={"files": {n: current(b) for n, b in scene.files.items()}})

    series = {
        name: one.model_copy(update={"scenes": tuple(map(current_scene, one.scenes or ()))})
        for name, one in stack.series.items()
    }
    rasters = {name: current(band) for name, band in stack.rasters.items()}
    if moved:
        log.info("The files have moved: %s is now %s.", *next(iter(moved.items())))
    return stack.changed(series=series, rasters=rasters)


def _new_place(band: BandFile, near: Path) -> str | None:
    """The file of the same size whose path ends most like the old one."""
    archive, old = re.split(r"(?<=^/vsi(?:zip|tar)/)|^(?!/vsi)", band.path, maxsplit=1)
    parts = PureWindowsPath(old).parts[1:]  # it parts at either slash, so at any system's
    for start in range(len(parts)):
        for folder in (near, *near.parents[:2], Path.cwd()):
            path = f"{archive}{folder.joinpath(*parts[start:])}"
            try:
                if stamp(path).partition("@")[0] == band.stamp.partition("@")[0]:
                    return path
            except SourceError:
                continue
    return None
