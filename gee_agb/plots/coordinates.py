"""Find where each row of a table lies: from its shapes, or from columns of coordinates."""

import logging

import pandas as pd
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.coordinate_columns import coordinate_columns, locate_by_columns
from gee_agb.plots.geometries import are_polygons, locate_by_shapes, parse_shapes
from gee_agb.plots.headers import candidates
from gee_agb.plots.locations import POLYGON_COLUMN, Locations
from gee_agb.plots.projections import parse_crs
from gee_agb.plots.settings import PlotSettings

log = logging.getLogger(__name__)


class NoCoordinatesError(PlotError):
    """A table has no shapes, and no columns that are named as coordinates."""


def locate(
    table: pd.DataFrame, settings: PlotSettings, within: shapely.Geometry | None = None
) -> Locations | None:
    """Each row's place in WGS84, or None if the table has no shapes and names no coordinates."""
    crs = parse_crs(settings.crs) if settings.crs else None
    name = getattr(table, "active_geometry_name", None)
    if name and not (settings.x or settings.y) and table[name].notna().any():
        stated = table.crs
        if crs and stated and not crs.equals(stated, ignore_axis_order=True):
            log.warning("The file states %s; --crs %s is used instead.", stated.name, settings.crs)
        return locate_by_shapes(table[name], crs or stated, settings, within)

    # Polygons written as text go before columns of coordinates, and those go before points.
    # Our own output has both: the centres in its columns, and the polygons beside them.
    pair = coordinate_columns(table, settings, crs)
    name = next((n for n in candidates(table.columns, "geometry") if table[n].notna().any()), None)
    shapes = None
    if name and (name == POLYGON_COLUMN or not settings.x):
        parsed = parse_shapes(table[name])
        if parsed.notna().any() and (pair is None or are_polygons(parsed.to_numpy()).any()):
            shapes = locate_by_shapes(parsed, crs, settings, within)
    if pair is None or (shapes and name != POLYGON_COLUMN):
        return shapes
    points = locate_by_columns(table, *pair, crs, settings, within)
    if shapes is None:
        return points
    columns = points.columns | shapes.columns
    return Locations(points.lon, points.lat, points.status, shapes.polygons, columns)
