"""Where the forest is: by a layer on Earth Engine, or by the user's own raster or polygons."""

import logging
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_agb.engines.local.engine import LocalEngine
from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features.layers import Constant, Filled, Layer, Raster
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.stack import AssetBand, Stack, region_on_map
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import Grid, Indices, Window, transform_bounds
from gee_agb.geo.rasters import frame_at, one_file, peek, stamp
from gee_agb.geo.regions import VECTOR_SUFFIXES
from gee_agb.mapping.manifest import ForestMask
from gee_agb.mapping.settings import MapSettings

log = logging.getLogger(__name__)


def choose_mask(settings: MapSettings, stack: Stack) -> ForestMask | None:
    typed, on_server = (settings.mask or "").strip(), stack.engine == "earthengine"
    if typed.lower() == "none" or not (typed or on_server):
        return None
    if typed and typed.lower() not in FOREST_MAPS:
        return _own_mask(typed, settings.mask_values, stack)
    if not on_server:
        raise SettingError(
            f"--mask {typed} is a layer on Earth Engine, and this map is made from local files. "
            f"If you have downloaded it, use --mask {typed}=FILE."
        )
    mask = forest_layers(stack.year, [typed.lower()] if typed else list(FOREST_MAPS))[0]
    return mask.model_copy(update={"values": settings.mask_values or mask.values})


def forest_layers(year: int | None, names: list[str]) -> list[ForestMask]:
    """Each named layer's edition nearest the year, the nearest of all first."""
    if year is None:
        raise SettingError("Say which year's forest mask to use with --year, or use --mask none.")
    editions = {name: FOREST_MAPS[name].nearest(year) for name in names}
    return [
        ForestMask(
            name=f"{name} {own}", source=edition.for_year(own), values=FOREST_MAPS[name].forest
        )
        for name, (own, edition) in sorted(editions.items(), key=lambda e: abs(e[1][0] - year))
    ]


def with_mask(stack: Stack, mask: ForestMask) -> tuple[Stack, Layer]:
    """The Stack with the mask's raster added, and a layer that is 1 in forest and 0 elsewhere."""
    key = f"mask: {mask.name}"
    forest = Filled(Raster(key, "nearest").is_in(mask.values), Constant(0))
    return stack.changed(rasters=stack.rasters | {key: mask.source}), forest


def is_on_server(mask: ForestMask | None) -> bool:
    return mask is not None and isinstance(mask.source, AssetBand)


class OwnMask:
    """A mask from the user's file, which is always applied on this machine."""

    def __init__(self, mask: ForestMask, stack: Stack) -> None:
        assert isinstance(mask.source, BandFile)
        self._grid = stack.grid
        self._engine = None
        if mask.polygons:
            self._shapes = shapely.STRtree(_polygons(mask.source.path, stack.grid))
        else:
            stack, forest = with_mask(stack, mask)
            self._engine = LocalEngine(stack, [forest])

    def read(self, window: Window) -> NDArray[np.bool_]:
        if self._engine:
            return self._engine.read(window)[0] > 0
        from rasterio import Affine
        from rasterio.features import geometry_mask

        near = self._shapes.geometries[self._shapes.query(shapely.box(*self._grid.bounds(window)))]
        if len(near) == 0:
            return np.zeros(window.shape, dtype=bool)
        place = Affine(*self._grid.part(window).transform)
        return geometry_mask(near, window.shape, place, invert=True)

    def read_pixels(self, rows: Indices, cols: Indices) -> NDArray[np.bool_]:
        forest = np.zeros(len(rows), dtype=bool)
        if self._engine:
            for batch in self._engine.batches(rows, cols):
                forest[batch] = self._engine.read_pixels(rows[batch], cols[batch])[0] > 0
        else:
            centres = shapely.points(*self._grid.xy(rows + 0.5, cols + 0.5))
            forest[self._shapes.query(centres, "intersects")[0]] = True
        return forest


def _own_mask(typed: str, values: tuple[int, ...], stack: Stack) -> ForestMask:
    layer, equals, file = typed.partition("=")
    if equals and layer.lower() in FOREST_MAPS:
        typed, values = file, values or FOREST_MAPS[layer.lower()].forest
    if not Path(typed).suffix and not Path(typed).exists():
        known = [*FOREST_MAPS, "none"]
        raise SettingError(
            f"--mask takes a file or {listing(known)}, not '{typed}'.{suggest(typed, known)}"
        )
    path = one_file(typed)
    source = BandFile(path=str(path), stamp=stamp(str(path)))
    if path.suffix.lower() in VECTOR_SUFFIXES:
        return ForestMask(name=path.name, source=source, polygons=True)
    frame, grid = frame_at(str(path)), stack.grid
    refuse_other_datum(f"The mask {path}", frame.crs, grid.crs, *grid.middle())
    whole = region_on_map(stack)
    extent = shapely.box(*transform_bounds(frame.bounds, frame.crs, grid.crs))
    if (covered := (extent & whole).area / whole.area) == 0:
        raise SourceError(f"The mask {path} lies wholly outside the map.")
    if not values:
        seen = peek(source)
        present = set(np.unique(seen[~np.isnan(seen)]).tolist()) - {0}
        if not (present <= {1} or present == {255}):
            raise SettingError(
                f"The mask {path.name} holds {listing(f'{v:g}' for v in sorted(present))}. "
                "Say which are forest, as in --mask-values 10 for WorldCover."
            )
        values = (255,) if present == {255} else (1,)
    mask = ForestMask(name=path.name, source=source, values=values, reach=round(covered, 2))
    if mask.shortfall:
        log.warning("%s", mask.shortfall)
    return mask


def _polygons(path: str, grid: Grid) -> NDArray[np.object_]:
    from gee_agb.geo.vectors import read_vector

    features = read_vector(path)
    refuse_other_datum(f"The mask {path}", features.crs.to_wkt(), grid.crs, *grid.middle())
    shapes = features.to_crs(grid.crs).geometry.dropna().to_numpy()
    shapes = shapes[shapely.area(shapes) > 0]
    if not shapely.intersects(shapely.envelope(shapes), shapely.box(*grid.bounds())).any():
        raise SourceError(f"The mask {path} has no polygon inside the map.")
    return shapes
