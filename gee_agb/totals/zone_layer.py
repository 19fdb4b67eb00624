"""The zones' polygons with their figures, for a GIS."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from gee_agb.errors import OutputError, listing
from gee_agb.files import PathLike, check_spelling, staged
from gee_agb.geo.grid import Grid
from gee_agb.mapping.manifest import Manifest

LAYER = "zone_totals"


def zone_layer(
    table: pd.DataFrame, shapes: np.ndarray, grid: Grid, manifest: Manifest | None
) -> gpd.GeoDataFrame:
    """`shapes` are in columns and rows. Each is cut to the map, since its figures are."""
    whole = shapely.box(0, 0, grid.width, grid.height)
    region = manifest.stack.region_mask().in_pixels if manifest else whole
    shapely.prepare(region)
    shapes, is_cut = shapes.copy(), ~shapely.contains(region, shapes)
    # A buffer of 0 drops the lines and points that are left where two borders touch.
    shapes[is_cut] = shapely.buffer(shapely.intersection(shapes[is_cut], region), 0)
    shapes = shapely.transform(shapes, lambda cols, rows: grid.xy(rows, cols), interleaved=False)
    return gpd.GeoDataFrame(table, geometry=shapes, crs=grid.crs)


def check_geopackage(path: PathLike) -> None:
    """The whole file is replaced, so it must hold nothing of the user's."""
    check_spelling(path)
    if not Path(path).exists():
        return
    try:
        others = [name for name, _ in pyogrio.list_layers(path) if name != LAYER]
    except DataSourceError:
        raise OutputError(
            f"{path} exists, and does not hold totals from gee-agb. Use another --out."
        ) from None
    if others:
        raise OutputError(f"Writing {path} would delete {listing(others)}. Use another --out.")


def write_geopackage(layer: gpd.GeoDataFrame, path: PathLike) -> None:
    with staged(path) as temporary:
        try:
            layer.to_file(temporary, driver="GPKG", layer=LAYER, promote_to_multi=True)
        except (DataSourceError, DataLayerError) as error:
            raise OutputError(f"Cannot write {path}. GDAL says: {error}") from None
