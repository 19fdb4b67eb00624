"""Where the forest is: by a land cover layer, or by the user's own raster or polygons."""

import logging
from pathlib import Path

import numpy as np
import shapely

from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import transform_bounds
from gee_agb.geo.rasters import grid_at, one_file, peek, stamp
from gee_agb.geo.regions import VECTOR_SUFFIXES

log = logging.getLogger(__name__)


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


def own_mask(typed: str, values: tuple[int, ...], stack: Stack) -> ForestMask:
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
    own, grid = grid_at(str(path)), stack.grid
    refuse_other_datum(f"The mask {path}", own.crs, grid.crs, *grid.middle())
    whole = stack.outline()
    extent = shapely.box(*transform_bounds(own.bounds(), own.crs, grid.crs))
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
