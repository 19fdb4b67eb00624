"""Where the forest is: by a land cover layer, or by the user's own raster or polygons."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gee_agb.errors import SettingError, SourceError, listing, suggest
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import MaskSettings
from gee_agb.features.stack import ForestMask
from gee_agb.files import matching
from gee_agb.geo.bands import TERMS, BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import Grid, spanning
from gee_agb.geo.headers import band_of_classes, read_header
from gee_agb.geo.mosaic import mosaics, tile_grids
from gee_agb.geo.rasters import OpenFiles, gdal_cache, stamp
from gee_agb.geo.vectors import read_vectors, vector_paths
from gee_agb.progress import progress
from gee_agb.web import address, file_name, is_url

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def mask_year(asked: MaskSettings) -> int | None:
    """The year in `worldcover@2020`."""
    if (name := asked.mask_name) not in FOREST_MAPS or "@" not in (typed := "".join(asked.mask)):
        return None
    year, years = typed.partition("@")[2].strip(), FOREST_MAPS[name].years
    if year not in map(str, years):
        raise SettingError(
            f"The mask {name} has no year '{year}'. Its years are {listing(years)}. Give one, as "
            f"in --mask {name}@{years[-1]}."
        )
    return int(year)


def choose_layer(
    asked: MaskSettings, held: Mapping[str, Sequence[int]], year: int | None, trained: Sequence[int]
) -> tuple[str, int]:
    """The name and year of a built-in mask, among those `held` with their years.

    The product goes by the years that the model was `trained` on, and not by the map's `year`. So
    two maps from one model never differ by the method of their masks.
    """
    if fixed := mask_year(asked):
        return asked.mask_name, fixed
    if year is None:
        raise SettingError("The forest mask needs a year. Give --year, or use --mask none.")
    trained = trained or [year]

    def edition(name: str, wanted: int) -> int:
        # Of the years of a change, the first is best: it still has the land that was cleared.
        wanted = wanted if FOREST_MAPS[name].has_one_method else min(trained)
        return min(held[name], key=lambda own: abs(own - wanted))

    name = asked.mask_name or min(
        held, key=lambda name: sum(abs(edition(name, one) - one) for one in trained)
    )
    own = edition(name, year)
    gap, nearest = min((abs(one - year), f"{key}@{one}") for key in held for one in held[key])
    if abs(own - year) > gap + 1 and not asked.mask_name:
        log.warning(
            "The mask is %s %d, so that all years of this model can be compared. For a total of "
            "%d alone, --mask %s is nearer in time.",
            *(name, own, year, nearest),
        )
    return name, own


def forest_layers(year: int | None, names: list[str]) -> list[ForestMask]:
    """Each named layer's edition nearest the year, the nearest of all first."""
    if year is None:
        raise SettingError("The forest mask needs a year. Give --year, or use --mask none.")
    editions = {name: FOREST_MAPS[name].nearest(year) for name in names}
    return [
        ForestMask(
            name=f"{name} {own}", source=edition.for_year(own), values=FOREST_MAPS[name].forest
        )
        for name, (own, edition) in sorted(editions.items(), key=lambda e: abs(e[1][0] - year))
    ]


def own_mask(asked: MaskSettings, grid: Grid, outline: shapely.Geometry) -> ForestMask:
    """A mask from rasters or polygons. `outline` is the region, in the grid's CRS."""
    typed, values = [], asked.mask_values
    for item in asked.mask:
        layer, equals, file = item.strip().partition("=")
        if equals and layer.lower() in FOREST_MAPS:
            item, values = file, values or tuple(map(str, FOREST_MAPS[layer.lower()].forest))
        if is_url(item):
            item = address(item)
        elif not (Path(item).suffix or matching(item)):
            known = [*FOREST_MAPS, "none"]
            raise SettingError(
                f"--mask takes files or {listing(known)}, not '{item}'.{suggest(item, known)}"
            )
        typed.append(item)
    name = listing(map(file_name, typed), 2)
    if paths := vector_paths(typed):
        return _polygon_mask(name, paths, values, asked.mask_column)
    source = band_of_classes(typed, "--mask")
    parts = [mosaic.grid.part(w) for mosaic in mosaics(tile_grids(source)) for w in mosaic.windows]
    for crs in {part.crs for part in parts}:
        refuse_other_datum(f"The mask {name}", crs, grid.crs, *grid.middle())
    extent = shapely.union_all([shapely.box(*grid.bounds_of(part)) for part in parts])
    if (covered := (extent & outline).area / outline.area) == 0:
        raise SourceError(
            f"The mask {name} is completely outside the map. Check its coordinate system."
        )
    if not values and (count := len(read_header(source.path).indexes)) > 1:
        raise SettingError(
            f"The mask {name} has {count} bands. If its first band is 1 in forest, give "
            "--mask-values 1. Otherwise save the right band as a separate file."
        )
    forest = class_codes(values) or _only_class(
        name, source, spanning(grid.north_up(), outline.bounds)
    )
    if not values:  # in a mask of 0 and 1, 0 is "not forest" even where it is declared as no data
        source = source.with_each(_keeping_zero)
    mask = ForestMask(name=name, source=source, values=forest, reach=round(covered, 2))
    if mask.shortfall:
        log.warning("%s", mask.shortfall)
    return mask


def _keeping_zero(tile: BandFile) -> dict[str, Any]:
    return {"nodata_rule": "listed"} if read_header(tile.path).declared[0] == 0 else {}


def class_codes(values: Sequence[str]) -> tuple[int, ...]:
    """Whole numbers, and ranges of them such as 30-100 for a map of tree cover."""

    def codes(text: str) -> range:
        ends = re.fullmatch(r"\s*(\d{1,4}) ?- ?(\d{1,4})\s*", text)
        first, last = sorted(map(int, ends.groups() if ends else (text, text)))
        return range(first, last + 1)

    try:
        return tuple(code for text in values for code in codes(text))
    except ValueError:
        raise SettingError(
            f"--mask-values cannot be {listing(values)}. A raster's classes are whole numbers, or "
            "ranges such as 30-100."
        ) from None


def class_labels(column: "pd.Series") -> "pd.Series":
    """Classes as --mask-values gives them: as text, in lower case."""
    from gee_agb.tables.cells import as_text

    return as_text(column).str.strip().str.casefold()


def _only_class(name: str, source: BandFile, region: Grid) -> tuple[int, ...]:
    """The forest's class in a mask of 0 and 1, or of 0 and 255. Every pixel is looked at."""
    files = OpenFiles()
    present: set[float] = set()
    for mosaic in mosaics(tile_grids(source), region):
        own = mosaic.grid
        within = own.covering(own.bounds_of(region)).padded(1) if own.is_north_up else own.window
        area = own.window.overlap(within)
        windows = list(area.tiles(1024, 4096)) if area else []
        with progress("Reading the mask", len(windows)) as advance, gdal_cache(1):
            for window in windows:
                classes = mosaic.read(files, window)
                is_new = (classes != 0) & (classes != max(present, default=0)) & ~np.isnan(classes)
                present |= set(np.unique(classes[is_new]).tolist())
                if not (present <= {1} or present == {255}):
                    raise SettingError(
                        f"The mask {name} holds {listing(f'{v:g}' for v in sorted(present))}. "
                        "Say which of these values are forest, as in --mask-values 10 for "
                        "WorldCover."
                    )
                advance(1)
    return (255,) if present == {255} else (1,)


def _polygon_mask(
    name: str, paths: list[Path], values: Sequence[str], column: str | None
) -> ForestMask:
    table = read_vectors(paths)
    first, *others = (BandFile(path=str(path), stamp=stamp(str(path))) for path in paths)
    source = first.model_copy(update={"more_tiles": tuple(others)})
    mask = ForestMask(name=name, source=source, polygons=True)
    labels = tuple(value.strip().casefold() for value in values)
    if labels == ("all",):
        return mask
    attributes = table.drop(columns=table.active_geometry_name)
    from gee_agb.tables.read import find_column

    chosen = [find_column(attributes, column, "--mask-column")] if column else list(attributes)
    classes = {str(key): set(class_labels(attributes[key]).dropna()) for key in chosen}
    if not labels:
        if doubted := [
            key for key, found in classes.items() if column or _is_land_cover(key, found)
        ]:
            raise SettingError(
                f"The column '{doubted[0]}' of the mask {name} holds "
                f"{listing(sorted(classes[doubted[0]]))}. Say which are forest with --mask-values. "
                "If every polygon is forest, give --mask-values all."
            )
        return mask
    holding = [key for key, found in classes.items() if not found.isdisjoint(labels)]
    holding = [key for key in holding if _is_land_cover(key, classes[key])] or holding
    if len(holding) > 1:
        raise SettingError(
            f"In the mask {name}, the columns {listing(holding)} could each hold the classes. "
            f"Choose one, as in --mask-column {holding[0]}."
        )
    # A raster's class may be absent from a region, but a word that is absent is a misspelling.
    absent = [
        one for one in labels if not (holding and (one.isdigit() or one in classes[holding[0]]))
    ]
    if absent:
        has = "; ".join(f"{key}: {listing(sorted(found), 8)}" for key, found in classes.items())
        raise SettingError(
            f"No polygon of the mask {name} has the class {listing(absent)}. Its columns are: "
            f"{has or 'none'}. Give --mask-values all if every polygon is forest."
        )
    return mask.model_copy(update={"column": holding[0], "labels": labels})


def _is_land_cover(column: str, classes: set[str]) -> bool:
    """Whether a column suggests that some polygons are not forest."""
    words = TERMS["land_cover"]
    is_named_so = re.sub(r"[\W_]", "", column.casefold()) in words["columns"]
    return len(classes) > 1 and (is_named_so or not classes.isdisjoint(words["not_forest"]))
