"""Places from points and polygons."""

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from gee_agb.plots import cells
from gee_agb.plots.checks import OK, all_ok, flag
from gee_agb.plots.locations import FILL_COORDINATES, IMPOSSIBLE, NO_COORDINATES, Locations
from gee_agb.plots.projections import Axes, to_wgs84
from gee_agb.plots.settings import PlotSettings

_POLYGON_TYPES = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def locate_by_shapes(
    column: pd.Series, crs: CRS | None, settings: PlotSettings, within: shapely.Geometry | None
) -> Locations:
    shapes, index = shapely.force_2d(np.array(column, dtype=object)), column.index
    columns: dict[str, tuple[str, ...]] = {"geometry": (str(column.name),)}
    is_polygon = are_polygons(shapes)
    shapes[is_polygon] = _repaired(shapes[is_polygon])
    is_polygon = are_polygons(shapes)
    status = flag(all_ok(index), shapely.get_num_coordinates(shapes) == 0, NO_COORDINATES)
    is_point = shapely.get_num_coordinates(shapes) == 1
    status = flag(status, ~(is_point | is_polygon), "not a point or polygon")
    usable = (status == OK).to_numpy()
    lon, lat = np.full((2, len(shapes)), np.nan)
    polygons = None
    if usable.any():
        x, y = shapely.get_coordinates(shapely.centroid(shapes[usable])).T
        convert = to_wgs84(Axes(x, y, "The shapes' x and y", True), crs, settings, within)
        lon[usable], lat[usable] = convert(x, y)
        status = flag(status, ~np.isfinite(lon + lat), IMPOSSIBLE)
        status = flag(status, (lon == 0) & (lat == 0), FILL_COORDINATES)
        if (is_polygon := is_polygon & (status == OK).to_numpy()).any():
            polygons = np.full(len(shapes), None, dtype=object)
            polygons[is_polygon] = shapely.transform(shapes[is_polygon], convert, interleaved=False)
    lon, lat = (pd.Series(values, index).where(status == OK) for values in (lon, lat))
    return Locations(lon, lat, status, polygons, columns)


def parse_shapes(column: pd.Series) -> pd.Series:
    """Shapes from WKT, or from the GeoJSON that Earth Engine exports as `.geo`."""

    def parse(cell: object) -> shapely.Geometry | None:
        if not isinstance(cell, str):
            return cell if isinstance(cell, shapely.Geometry) else None
        read = shapely.from_geojson if cell.startswith("{") else shapely.from_wkt
        return read(cell, on_invalid="ignore")

    return cells.map_distinct(column, parse, object)


def are_polygons(shapes: np.ndarray) -> np.ndarray:
    return np.isin(shapely.get_type_id(shapes), _POLYGON_TYPES) & ~shapely.is_empty(shapes)


def _repaired(polygons: np.ndarray) -> np.ndarray:
    """Four corners walked in the wrong order make a bow tie, whose plot is their hull."""
    mended = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    mended = np.where(
        shapely.get_num_coordinates(polygons) == 5, shapely.convex_hull(polygons), mended
    )
    return np.where(shapely.is_valid(polygons), polygons, mended)
