"""A model learns from features averaged over each plot, but its map is made from single pixels.

Single pixels vary more. So where the model is curved, the map's mean is not what the model gives
for plots, and held-out predictions alone cannot show that.
"""

import math
from typing import NamedTuple

import numpy as np

from gee_agb.features.stack import Footprint
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.model import Model
from gee_agb.totals.at_plots import map_at_plots
from gee_agb.totals.estimator import fit_line
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import without_matching

FEWEST_PLOTS = 10


class PixelExcess(NamedTuple):
    """One item for each of the model's rows, in the map's unit."""

    excess: Floats  # of the map over the plot, above what the model gives for its mean features
    # How much too low the plot's value is, if it includes treeless ground outside the mask.
    treeless: Floats


def pixel_excess(
    model: Model,
    source: MapFile,
    held_out: Floats,
    is_non_forest: Flags,
    is_of_land: bool,
    threads: int,
) -> PixelExcess | None:
    """None if the plots have no size, or if the map is not from the imagery that they were.

    `held_out` is in the map's unit. `is_non_forest` is the mask at each plot's centre.
    """
    if not (source.facts and source.facts.has_plots_imagery and model.stack):
        return None
    if not (area_m2 := (footprint := model.stack.footprint).area_m2):
        return None
    if not (footprint.radius_m or footprint.side_m):  # a model does not keep the plots' outlines
        footprint = Footprint(radius_m=math.sqrt(area_m2 / math.pi))
    lon, lat, factor = model.plots["lon"], model.plots["lat"], source.quantity.factor
    under = map_at_plots(source, lon, lat, footprint, threads=threads)
    fitted: np.ndarray = held_out  # Earth Engine's forest has no other predictions for the plots
    if not source.is_refitted:
        fitted = without_matching(model).predict_pixels(model.values, lon, lat) * factor
    # As for a map from elsewhere, a plot of a sample of forest stands for its forest alone.
    on_map = under.with_non_forest_as_zero if is_of_land else under.values
    excess = on_map - np.where(is_non_forest, 0, fitted)
    observed = model.plots["y"] * factor
    residuals = np.where(is_non_forest, 0, observed - held_out)
    is_used = model.plots["is_plot"] & np.isfinite(excess + residuals)
    is_used &= is_of_land | ~is_non_forest
    if is_used.sum() < FEWEST_PLOTS:
        return None
    # A flexible model is drawn to each plot's own value, and that part of the excess is taken out.
    # The pixels there are drawn less than `fitted` is. Any slope beyond these limits has a true
    # cause, such as plots at the forest's edge.
    drawn = np.where(is_non_forest, 0, fitted - held_out)
    pull, slope = (fit_line(residuals[is_used], one[is_used])[1] for one in (drawn, excess))
    most = 1 if source.is_refitted else max(pull, 0)
    excess -= np.clip(slope, -pull, most - pull) * residuals
    treeless = np.zeros(len(excess))
    if not is_of_land:
        np.divide(observed * under.non_forest_share, under.mapped_share, treeless, where=is_used)
    return PixelExcess(np.where(is_used, excess, excess[is_used].mean()), treeless)
