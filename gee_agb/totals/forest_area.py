"""The forest's area from reference points, stratified by the mask (Olofsson et al. 2014)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Flags
from gee_agb.plots.design import marks
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables.cells import is_filled
from gee_agb.tables.read import find_column, matching_columns, read_table
from gee_agb.tables.status import OK, rows_text
from gee_agb.totals.budget import Shared
from gee_agb.totals.estimator import Mean, SurveyDesign
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues

FEWEST_POINTS = 10  # inside the mask, and outside it


@dataclass(frozen=True)
class ForestArea:
    area_ha: float
    standard_error: float
    freedom: float
    mask_ha: float
    points: int

    @property
    def error(self) -> Shared:
        note = f"from {self.points:,} reference points"
        return Shared(self.standard_error / self.area_ha, note, self.freedom)


def read_points(settings: TotalsSettings) -> pd.DataFrame:
    """`lon`, `lat` and `is_forest` of each reference point."""
    table, rule = read_table(str(settings.area_points)), settings.area_column
    name = rule if matching_columns(table, rule) else rule.partition("=")[0]
    column = find_column(table, name, "--area-column")
    reading = PlotSettings(crs=settings.area_crs, survey_year="none", training_only="none")
    try:
        frame = read_plots(table, reading, need_target=False).frame
    except PlotError as error:
        raise PlotError(f"--area-points: {str(error).replace('--crs', '--area-crs')}") from None
    table = table[frame["status"] == OK]
    if (is_blank := ~is_filled(table[column])).any():
        raise PlotError(
            f"In --area-points, column '{column}' is empty in {rows_text(is_blank)}. Mark every "
            "point as forest or not forest."
        )
    is_forest = marks(table, rule, "--area-column", "points are forest")
    return frame.loc[table.index, ["lon", "lat"]].assign(is_forest=is_forest)


def area_from_points(
    is_forest: Flags, under: MapValues, mask_ha: float, rest_ha: float
) -> ForestArea:
    """`under` is the map at each point. Points may be denser on one side of the mask."""
    inside = under.status > Status.OUTSIDE
    stratum, is_forest = under.is_non_forest[inside].astype(int), is_forest[inside]
    areas = np.array([mask_ha, rest_ha] if rest_ha else [mask_ha])
    counts = np.bincount(stratum, minlength=len(areas))
    if counts.min() < FEWEST_POINTS or not is_forest.any():
        raise PlotError(
            f"--area-points needs {FEWEST_POINTS} points inside the forest mask, and as many "
            f"outside it. Some must be forest. The file has {listing(counts)} points inside and "
            f"outside, and {is_forest.sum():,} are forest."
        )
    design = SurveyDesign(stratum, np.arange(len(stratum)), areas)
    area: Mean = design.mean(is_forest.astype(float)).times(float(areas.sum()))
    return ForestArea(*area, mask_ha, len(stratum))
