"""A catalogue's layers that are not scenes: heights, land cover, radar mosaics and forest masks."""

import logging
from collections.abc import Sequence

import shapely

from gee_agb.errors import NoLayer, SettingError, listing
from gee_agb.features.open_data import OPEN_FOREST_MAPS
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import MaskSettings
from gee_agb.features.stack import AssetBand, ForestMask, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import WGS84, overlap
from gee_agb.geo.mosaic import tile_grids
from gee_agb.geo.rasters import OpenRaster, open_soon
from gee_agb.geo.vectors import reproject
from gee_agb.sources.masks import choose_layer
from gee_agb.sources.stac.items import item_time
from gee_agb.sources.stac.search import Api

log = logging.getLogger(__name__)

MARGIN_PIXELS = 64  # around the region, for windows and slopes at its edge


def search_area(stack: Stack) -> shapely.Geometry:
    """The region and a margin, in degrees."""
    margin = MARGIN_PIXELS * stack.grid.pixel_width
    outline = stack.outline().simplify(margin / 4).buffer(margin, quad_segs=2)
    return reproject(outline, stack.grid.crs, WGS84)


def layer_files(api: Api, name: str, layer: AssetBand, stack: Stack) -> BandFile:
    """The tiles of a layer around a Stack's region."""
    items, stamp = api.search([layer.asset], search_area(stack), [layer.period])
    year = layer.period[0].year if layer.period else None
    tiles = [
        BandFile(
            path=item["assets"][layer.band]["href"],
            stamp=stamp,
            token_url=api.token_url(layer.asset),
            nodata=() if name == "elevation" else (0.0,),
        )
        for item in items
        # The item of the year before may end on this one's first day.
        if layer.band in item["assets"] and year in (None, item_time(item).year)
    ]
    open_soon(tiles)
    grid, near = stack.grid, []
    for tile in tiles:
        with (file := OpenRaster(tile)).dataset:
            if overlap(grid.bounds_of(file.grid), grid.bounds(grid.window.padded(MARGIN_PIXELS))):
                near.append(tile.model_copy(update={"grid": file.grid}))
    if not near:
        advice = {"nasadem": " It covers only 56°S to 60°N. Add --set elevation_model=glo30."}
        raise NoLayer(
            f"{api.title} has no tile of {layer.asset} for this region"
            f"{f' in {year}' if year else ''}.{advice.get(layer.asset, '')}",
            name,
        )
    return near[0].model_copy(update={"more_tiles": tuple(near[1:])})


def open_mask(api: Api, settings: MaskSettings, stack: Stack, trained: Sequence[int]) -> ForestMask:
    """The named forest map or, with no name, the one that is nearest the `trained` years."""
    asked = settings.mask_name
    assert stack.catalog is not None
    held = {n: one for n, one in OPEN_FOREST_MAPS.items() if one.collection in stack.catalog.layers}
    if not (asked or held):
        raise SettingError(
            f"{api.title} has no forest mask. Without one, farmland and towns would be mapped as "
            "forest. Give your own mask with --mask FILE. To map all land, give --mask none."
        )
    if asked and asked not in held:
        elsewhere = "--catalog planetary" if asked in OPEN_FOREST_MAPS else "Earth Engine"
        nearest = "fnf4" if asked == "fnf" and "fnf4" in held else listing(held) or "FILE"
        raise SettingError(
            f"{api.title} does not have the mask {asked}, but {elsewhere} does. The nearest "
            f"choice here is --mask {nearest}."
        )
    years = {name: layer.years or () for name, layer in held.items()}
    name, own = choose_layer(settings, years, stack.year, trained)
    try:
        source = layer_files(api, name, held[name].for_year(own), stack)
    except NoLayer as error:
        raise SettingError(f"{error} Give another --mask, or --mask none.") from None
    boxes = [shapely.box(*stack.grid.bounds_of(grid)) for _, grid in tile_grids(source)]
    reach = (shapely.union_all(boxes) & (outline := stack.outline())).area / outline.area
    values = FOREST_MAPS[name].forest
    mask = ForestMask(name=f"{name} {own}", source=source, values=values, reach=round(reach, 2))
    if mask.shortfall:
        log.warning("%s", mask.shortfall)
    return mask
