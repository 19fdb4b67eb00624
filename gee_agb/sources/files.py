"""Local files as a source: a folder of scenes, single rasters, or both."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import shapely
from shapely.affinity import translate

from gee_agb.engines.access import Access
from gee_agb.errors import NoImagery, SettingError, SourceError, listing
from gee_agb.features import dates
from gee_agb.features.optical import lacking_bands
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import MaskSettings, SourceSettings
from gee_agb.features.stack import OPTICAL, ForestMask, Series, Stack
from gee_agb.files import YEAR_MARK, matching
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import (
    WGS84,
    Bounds,
    Grid,
    is_in_degrees,
    lattice,
    named_crs,
    overlap,
    same_pixel_size,
    spanning,
    transform_bounds,
    utm_crs,
)
from gee_agb.geo.headers import read_header, refuse_retagged
from gee_agb.geo.mosaic import mosaics, tile_grids
from gee_agb.geo.provinces import outlined
from gee_agb.geo.rasters import grid_at, split_path, stamp
from gee_agb.geo.regions import Region, find_region
from gee_agb.sources.base import has_same_layers
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.masks import own_mask
from gee_agb.sources.rasters import find_rasters, stated_nodata
from gee_agb.sources.request import (
    Request,
    check_pixel_size,
    check_scale,
    class_rasters,
    periods_by_season,
    pixel_size,
    recipe_for,
)
from gee_agb.sources.scenes import find_scenes, finest_grid
from gee_agb.web import is_url

log = logging.getLogger(__name__)


class FileSource:
    def __init__(self, access: Access) -> None:
        self._access = access

    def offer(self, request: Request) -> Stack:
        request = replace(request, settings=_in_its_year(request.settings))
        settings = request.settings
        if settings.asset or settings.elevation_model:
            raise SettingError(
                "--asset works only on Earth Engine. With local files, use --raster NAME=FILE."
            )
        rasters, paletted = find_rasters(request)
        series = _series(request) if settings.scenes else {}
        extents = {s.id: finest_grid(s) for one in series.values() for s in one.scenes or ()}
        files = _extents(rasters)
        region = outlined(find_region(settings.region)) if settings.region else None
        grid = _grid(request, list(extents.values()) or _finest(list(files.values())), region)

        for name, one in series.items():
            placed = (
                s.model_copy(update={"bounds": grid.bounds_of(extents[s.id])})
                for s in one.scenes or ()
            )
            series[name] = one.model_copy(update={"scenes": tuple(placed)})
        _check_placed(files, grid)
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
        stamp_of = cache(stamp)  # many bands may share a file

        def current_place(tile: BandFile) -> dict[str, Any]:
            if tile.is_listed:  # each is checked as it is read
                return {}
            path = moved.get(tile.path, tile.path)
            if not is_url(path) and not Path(split_path(path)[1]).is_file():
                path = moved[tile.path] = _new_place(tile, near.resolve()) or path
            now = {"path": path, "stamp": stamp_of(path)}
            if now["stamp"] != tile.stamp and tile.is_checked and not path.endswith(".gml"):
                refuse_retagged(tile.model_copy(update=now))
            has_changed = tile.grid and now["stamp"] != tile.stamp and not path.endswith(".gml")
            return now | ({"grid": grid_at(path)} if has_changed else {})

        def current(band: Any) -> Any:
            return band.with_each(current_place) if isinstance(band, BandFile) else band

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
        self, asked: MaskSettings, stack: Stack, trained: Sequence[int] = ()
    ) -> ForestMask | None:
        name = asked.mask_name or "none"
        if name in FOREST_MAPS:
            raise SettingError(
                f"--mask {name} is a layer on Earth Engine, and this map is made from local files. "
                f"If you have downloaded it, use --mask {name}=FILE."
                + " Or add --catalog planetary to `sample`."
                * (name != "fnf" and bool(stack.series))
            )
        return None if name == "none" else own_mask(asked, stack.grid, stack.outline())

    def is_same_data(self, stack: Stack, trained_on: Stack) -> bool:
        def files(series: Series) -> list[dict[str, BandFile]]:
            return [scene.files for scene in series.scenes or ()]

        return has_same_layers(stack, trained_on) and all(
            files(series) == files(trained_on.series[name]) for name, series in stack.series.items()
        )


def own_rasters(request: Request, grid: Grid) -> tuple[dict[str, BandFile], list[str]]:
    """As `find_rasters`, for a grid that another source has set."""
    rasters, paletted = find_rasters(replace(request, settings=_in_its_year(request.settings)))
    _check_placed(_extents(rasters), grid)
    return rasters, paletted


def _check_placed(files: dict[str, list[Grid]], grid: Grid) -> None:
    for path, parts in files.items():
        for crs in {part.crs for part in parts}:
            refuse_other_datum(path, crs, grid.crs, *grid.middle())
        if not any(overlap(grid.bounds_of(part), grid.bounds()) for part in parts):
            raise SourceError(
                f"{path} is completely outside the other rasters, scenes or region. Check its "
                "coordinate system."
            )


def clipped(stack: Stack, name: str) -> Stack:
    """A Stack of files over only a region."""
    region = outlined(find_region(name))
    grid = spanning(stack.grid, _within_region(stack.grid.bounds(), stack.grid.crs, region))
    return stack.changed(grid=grid, region=region.on(grid))


def _in_its_year(settings: SourceSettings) -> SourceSettings:
    """The settings with `--year` written into the names of files that have a place for it."""

    def filled(item: str) -> str:
        if YEAR_MARK not in item:
            return item
        if settings.year is None:
            raise SettingError(f"{item} needs a year. Give --year or --match-years.")
        item = item.replace(YEAR_MARK, str(settings.year))
        path = item.partition("=")[2] or item
        if not (
            is_url(item)
            or is_url(path)
            or matching(item)
            or matching(path)
            or matching(path.rpartition(":")[0])
        ):
            raise NoImagery(f"{path} does not exist.")
        return item

    scenes = settings.scenes and filled(settings.scenes)
    return replace(settings, raster=tuple(map(filled, settings.raster)), scenes=scenes)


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
            raise NoImagery(
                f"No scene in {request.settings.scenes} is from {dates.describe(runs)}. The scenes "
                f"are {span}."
            )
        for band, ids in lacking_bands(members).items():
            log.warning(
                "The band %s is left out, because it is missing in %s.", band, listing(ids, 3)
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
    check_scale(settings, pixels.nominal_size_m()[1])
    if settings.scale and not settings.grid_crs and is_in_degrees(crs):
        crs = utm_crs(pixels.bounds(), crs)
    boxes = [
        shapely.box(*transform_bounds(own.beside(pixels).bounds(), own.crs, crs)) for own in files
    ]
    bounds: Bounds = tuple(shapely.total_bounds(boxes).tolist())
    if crs != usual_crs or settings.scale or (trained and not same_pixel_size(trained, pixels)):
        metres = settings.scale or round(pixels.ground_size_m()[1], 1)
        corner = (pixels.west, pixels.north) if crs == usual_crs else (0.0, 0.0)
        pixels = lattice(crs, corner, pixel_size(request, crs, bounds, metres))
    grid = spanning(pixels, _within_region(bounds, crs, region) if region else bounds)
    check_pixel_size(request, grid)
    return grid


def _extents(rasters: dict[str, BandFile]) -> dict[str, list[Grid]]:
    """The grids that each raster's tiles make up, by the path of its first file."""
    firsts = {band.path: band for band in rasters.values()}
    return {path: [one.grid for one in mosaics(tile_grids(band))] for path, band in firsts.items()}


def _finest(rasters: list[list[Grid]]) -> list[Grid]:
    """The first of the rasters with the smallest pixels."""
    sizes = [parts[0].north_up().ground_size_m()[1] for parts in rasters]
    return next(one for one, size in zip(rasters, sizes, strict=True) if size < 1.02 * min(sizes))


def with_nodata(stack: Stack, items: Sequence[str]) -> Stack:
    """A stored Stack with `--nodata` applied to its rasters."""
    if not items:
        return stack
    files = {
        name: band
        for name, band in stack.rasters.items()
        if isinstance(band, BandFile) and not band.is_listed
    }
    names = {name: (b.optical and b.optical.second_name_of) or name for name, b in files.items()}
    stated, rasters = stated_nodata(items, [*names.values()]), dict(stack.rasters)
    for name, band in files.items():
        said = stated[names[name]]
        said = said._replace(values=tuple(dict.fromkeys((*band.nodata, *said.values))))
        rasters[name] = band.with_each(
            lambda tile, said=said: read_header(tile.path).nodata(tile.index, said)  # type: ignore[misc]
        )
    return stack.changed(rasters=rasters)


def _within_region(bounds: Bounds, crs: str, region: Region) -> Bounds:
    shape = region.shape_in(crs)
    if is_in_degrees(crs):  # to the files' side of the antimeridian
        shape = translate(
            shape, 360 * round((bounds[0] + bounds[2]) / 720 - shape.centroid.x / 360)
        )
    outline = shape & shapely.box(*bounds)
    if outline.area == 0:
        lonlat = ",".join(f"{value:.4f}" for value in transform_bounds(bounds, crs, WGS84))
        raise SourceError(
            f"The region '{region.name}' lies outside the files, which cover {lonlat}."
        )
    return outline.bounds


def _new_place(band: BandFile, near: Path) -> str | None:
    """The file of the same size whose path ends most like the old one."""
    before, old, after = split_path(band.path)
    parts = PureWindowsPath(old).parts[1:]  # it parts at either slash, so at any system's
    for start in range(len(parts)):
        for folder in (near, *near.parents[:2], Path.cwd()):
            path = f"{before}{folder.joinpath(*parts[start:])}{after}"
            try:
                if stamp(path).partition("@")[0] == band.stamp.partition("@")[0]:
                    return path
            except SourceError:
                continue
    return None
