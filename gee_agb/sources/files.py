"""Local files as a source: a folder of scenes, single rasters, or both."""

import logging
import re
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Any

import pyproj
import shapely

from gee_agb.engines.access import Access
from gee_agb.errors import SettingError, SourceError
from gee_agb.features import dates
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.stack import OPTICAL, ForestMask, Series, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import (
    WGS84,
    Bounds,
    Grid,
    lattice,
    named_crs,
    overlap,
    same_pixel_size,
    spanning,
    transform_bounds,
    utm_crs,
)
from gee_agb.geo.rasters import grid_at, stamp
from gee_agb.geo.regions import Region, find_region
from gee_agb.sources.base import has_same_layers
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.masks import own_mask
from gee_agb.sources.rasters import find_rasters
from gee_agb.sources.request import (
    Request,
    check_pixel_size,
    class_rasters,
    periods_by_season,
    pixel_size,
    recipe_for,
)
from gee_agb.sources.scenes import find_scenes, finest_grid

log = logging.getLogger(__name__)


class FileSource:
    def __init__(self, access: Access) -> None:
        self._access = access

    def offer(self, request: Request) -> Stack:
        settings = request.settings
        if settings.asset or settings.elevation_model:
            raise SettingError(
                "Assets are on Earth Engine. With local files, use --raster NAME=FILE."
            )
        rasters, paletted = find_rasters(settings.raster, settings.nodata)
        series = _series(request) if settings.scenes else {}
        extents = {s.id: finest_grid(s) for one in series.values() for s in one.scenes or ()}
        files = {band.path: grid_at(band.path) for band in rasters.values()}
        region = find_region(settings.region) if settings.region else None
        grid = _grid(request, list(extents.values()) or [_finest(list(files.values()))], region)

        def on_grid(own: Grid) -> Bounds:
            return transform_bounds(own.bounds(), own.crs, grid.crs)

        for name, one in series.items():
            placed = (
                s.model_copy(update={"bounds": on_grid(extents[s.id])}) for s in one.scenes or ()
            )
            series[name] = one.model_copy(update={"scenes": tuple(placed)})
        for path, own in files.items():
            refuse_other_datum(path, own.crs, grid.crs, *grid.middle())
            if not overlap(on_grid(own), grid.bounds()):
                raise SourceError(
                    f"{path} lies wholly outside the other rasters, scenes or region."
                )
        return Stack(
            engine="local",
            recipe=recipe_for(request, series),
            features=(),
            classes=(*paletted, *class_rasters(request, list(rasters))),
            grid=grid,
            region=region and region.on(grid),
            year=settings.year or (dates.middle_year(series[OPTICAL].periods) if series else None),
            series=series,
            rasters=dict(rasters),
        )

    def freeze(self, stack: Stack, request: Request) -> Stack:
        return calibrated(stack, request, self._access)

    def refresh(self, stack: Stack, near: Path) -> Stack:
        """A changed file gets a new stamp, and so counts as new data."""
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
            return scene.model_copy(
                update={"files": {n: current(b) for n, b in scene.files.items()}}
            )

        series = {
            name: one.model_copy(update={"scenes": tuple(map(current_scene, one.scenes or ()))})
            for name, one in stack.series.items()
        }
        rasters = {name: current(band) for name, band in stack.rasters.items()}
        if moved:
            log.info("The files have moved: %s is now %s.", *next(iter(moved.items())))
        return stack.changed(series=series, rasters=rasters)

    def forest_mask(
        self, name: str | None, values: tuple[int, ...], stack: Stack
    ) -> ForestMask | None:
        name = (name or "none").strip()
        if name.lower() in FOREST_MAPS:
            raise SettingError(
                f"--mask {name} is a layer on Earth Engine, and this map is made from local files. "
                f"If you have downloaded it, use --mask {name}=FILE."
            )
        return None if name.lower() == "none" else own_mask(name, values, stack)

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        def files(series: Series) -> list[dict[str, BandFile]]:
            return [scene.files for scene in series.scenes or ()]

        return has_same_layers(stack, trained_on) and all(
            files(series) == files(trained_on.series[name]) for name, series in stack.series.items()
        )


def clipped(stack: Stack, name: str) -> Stack:
    """A Stack of files over only a region."""
    region = find_region(name)
    grid = spanning(stack.grid, _within_region(stack.grid.bounds(), stack.grid.crs, region))
    return stack.changed(grid=grid, region=region.on(grid))


def _series(request: Request) -> dict[str, Series]:
    """The scenes of each season. Their bounds are not yet set."""
    sensor, scenes = find_scenes(request.settings)
    span = f"from {scenes[0].day} to {scenes[-1].day}"
    try:
        periods = periods_by_season(request, None, [scene.day for scene in scenes])
    except SettingError as error:
        raise SettingError(f"{error} The scenes are {span}.") from None
    series = {}
    for name, runs in periods.items():
        members = tuple(scene for scene in scenes if any(a <= scene.day <= b for a, b in runs))
        if not members:
            raise SourceError(
                f"No scene in {request.settings.scenes} is from {dates.describe(runs)}. "
                f"They are {span}."
            )
        series[name] = Series(sensor=sensor, periods=runs, scenes=members)
    return series


def _grid(request: Request, files: list[Grid], region: Region | None) -> Grid:
    """The finest pixels of the files' most common CRS, unless the settings or a model differ."""
    settings, trained = request.settings, request.trained_grid
    if settings.grid_like:
        files = [grid_at(settings.grid_like)]
    usual_crs = Counter(own.crs for own in files).most_common(1)[0][0]
    pixels = min(
        (own.north_up() for own in files if own.crs == usual_crs),
        key=lambda own: round(own.pixel_width, 9),
    )
    crs = named_crs(settings.grid_crs) if settings.grid_crs else usual_crs
    if settings.scale and not settings.grid_crs and pyproj.CRS(crs).is_geographic:
        crs = utm_crs(pixels.bounds(), crs)
    boxes = [shapely.box(*transform_bounds(own.bounds(), own.crs, crs)) for own in files]
    bounds: Bounds = tuple(shapely.total_bounds(boxes).tolist())
    if crs != usual_crs or settings.scale or (trained and not same_pixel_size(trained, pixels)):
        metres = settings.scale or round(pixels.ground_size_m()[1], 1)
        corner = (pixels.west, pixels.north) if crs == usual_crs else (0.0, 0.0)
        pixels = lattice(crs, corner, pixel_size(request, crs, bounds, metres))
    grid = spanning(pixels, _within_region(bounds, crs, region) if region else bounds)
    check_pixel_size(request, grid)
    return grid


def _finest(files: list[Grid]) -> Grid:
    """The first of the rasters with the smallest pixels."""
    sizes = [own.north_up().ground_size_m()[1] for own in files]
    return next(own for own, size in zip(files, sizes, strict=True) if size < 1.02 * min(sizes))


def _within_region(bounds: Bounds, crs: str, region: Region) -> Bounds:
    if region.province:
        raise SourceError(
            f"'{region.name}' is outlined by Earth Engine, which this run does not use. "
            "Give --region a vector file of it, or a box."
        )
    outline = region.shape_in(crs) & shapely.box(*bounds)
    if outline.area == 0:
        lonlat = ",".join(f"{value:.4f}" for value in transform_bounds(bounds, crs, WGS84))
        raise SourceError(
            f"The region '{region.name}' lies outside the files, which cover {lonlat}."
        )
    return outline.bounds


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
