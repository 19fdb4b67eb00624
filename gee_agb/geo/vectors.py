"""Shapes from a vector file or a GeoDataFrame."""

import geopandas as gpd

from gee_agb.errors import PlotError
from gee_agb.files import PathLike
from gee_agb.tables.parse import checked_path
from gee_agb.tables.vector_files import read_features


def read_vector(source: PathLike | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """The features of a file or frame in its own coordinate system, which it must state."""
    if isinstance(source, gpd.GeoDataFrame):
        frame, label = source, "The GeoDataFrame"
    else:
        frame, label = read_features(checked_path(source), None, None), str(source)
    if frame.active_geometry_name is None or (frame.geometry.isna() | frame.is_empty).all():
        raise PlotError(f"{label} holds no shapes.")
    if frame.crs is None:
        raise PlotError(
            f"{label} does not state its coordinate system. Keep a shapefile's .prj beside it, "
            "or assign the system in a GIS or with `set_crs`."
        )
    if frame.crs.is_geographic and (abs(frame.total_bounds) > [360, 90, 360, 90]).any():
        raise PlotError(
            f"{label} is taken to be in degrees, but its coordinates are not longitudes and "
            "latitudes. Assign its true coordinate system, or save it again in WGS84."
        )
    return frame
