"""The area of each plot: from a flag, a column or its polygon."""

import logging

import numpy as np
import pandas as pd
import shapely

from gee_agb.earth import WGS84_ELLIPSOID
from gee_agb.errors import PlotError
from gee_agb.plots.cells import numbers
from gee_agb.plots.checks import is_fill
from gee_agb.plots.reading import given_or_found, matching_columns
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.units import area_unit_in, hectares, parse_size

log = logging.getLogger(__name__)

_SMALLEST_PLOT_M2 = 20  # a bare number below this is more likely hectares or mu


def stated_areas_ha(table: pd.DataFrame, settings: PlotSettings) -> pd.Series | None:
    """Each row's plot area, NaN where it is unusable, or None if no area is given."""
    given = settings.plot_area
    if given and (size := parse_size(given)) and not matching_columns(table, given):
        number, unit = size
        areas = pd.Series(numbers(pd.Series([number], name="--plot-area"))[0], table.index)
        unit, label = unit or settings.area_unit, f"--plot-area {given}"
        advice = f"Add it, as in {number}ha, {number}mu or {number}m2."
    elif column := given_or_found(table, given, "area", "--plot-area"):
        areas = numbers(table[column])
        unit, label = settings.area_unit or area_unit_in(column), f"Column '{column}'"
        advice = "Give --area-unit ha, mu or m2."
    else:
        return None
    areas = areas.where((areas > 0) & ~is_fill(areas))
    if unit is None:
        if areas.median() < _SMALLEST_PLOT_M2:
            raise PlotError(f"{label} gives an area without its unit. {advice}")
        log.info("%s has no unit, and is read as square metres.", label)
    return areas * hectares(unit or "m2")


def areas_ha(
    table: pd.DataFrame, settings: PlotSettings, polygons: np.ndarray | None
) -> pd.Series | None:
    """The areas that are stated, else those of the polygons."""
    areas = stated_areas_ha(table, settings)
    if areas is not None or polygons is None:
        return areas
    log.info("Plot areas are measured from the polygons.")
    oriented = shapely.orient_polygons(polygons)
    square_metres = [
        WGS84_ELLIPSOID.geometry_area_perimeter(p)[0] if p else np.nan for p in oriented
    ]
    return pd.Series(square_metres, index=table.index) / 1e4
