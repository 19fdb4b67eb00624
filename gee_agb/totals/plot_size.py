"""A model learns from features averaged over each plot, but its map is made from single pixels.

Single pixels vary more. So where the model is curved, the map's mean is not what the model gives
for plots, and held-out predictions alone cannot show that.
"""

import numpy as np

from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.model import Model
from gee_agb.totals.at_plots import map_at_plots
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import without_matching

FEWEST_PLOTS = 10


def pixel_excess(
    model: Model, source: MapFile, residuals: Floats, as_zero: Flags | None, threads: int
) -> float:
    """How much more the map holds over a plot than the model gives for that plot's mean features.

    It is 0 where it cannot be measured. `residuals` are held out, and in the map's unit. If the
    plots sample all land, `as_zero` marks those whose centre is not forest.
    """
    if not (source.facts and source.facts.has_plots_imagery and model.stack) or source.is_refitted:
        return 0.0
    footprint, lon, lat = model.stack.footprint, model.plots["lon"], model.plots["lat"]
    if not (footprint.radius_m or footprint.side_m):
        return 0.0
    under = map_at_plots(source, lon, lat, footprint, threads=threads)
    fitted = without_matching(model).predict_pixels(model.values, lon, lat) * source.quantity.factor
    # In a sample of forest, a plot across the mask's edge holds ground that does not count.
    known, excess = under.mapped_share, under.values - fitted
    if as_zero is not None:
        known = known + under.non_forest_share
        excess = under.with_non_forest_as_zero - np.where(as_zero, 0, fitted)
        residuals = np.where(as_zero, 0, residuals)
    is_used = model.plots["is_plot"] & (known > 0.999) & np.isfinite(residuals)
    if is_used.sum() < FEWEST_PLOTS:
        return 0.0
    # A flexible model is drawn to each plot's own value, more than the pixels there are. That part
    # goes with the plot's residual, so the answer is the excess at a residual of 0.
    terms = np.column_stack([np.ones(is_used.sum()), residuals[is_used]])
    return float(np.linalg.lstsq(terms, excess[is_used])[0][0])
