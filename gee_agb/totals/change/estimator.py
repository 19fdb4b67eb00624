"""The survey estimator applied to change, on plain arrays."""

from dataclasses import replace

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.totals.estimator import (
    EVERY_PLOT,
    Assisted,
    Mean,
    SurveyDesign,
    difference,
    regression,
)

MOST_NOISE = 1.25  # the variance with the maps' change as it is, over that with it scaled


def remeasured(
    design: SurveyDesign, observed: Floats, mapped: Floats, map_variance: float
) -> Assisted:
    """For each plot's own change, and the maps' there. `map_variance` is over the whole area.

    This is the difference estimator (McRoberts et al. 2015), unless the maps' change is so noisy
    that it is better scaled down.
    """
    as_mapped, fitted = difference(design, observed, mapped), regression(design, observed, mapped)
    # Clearings are rare, so plots may miss them, and a slope that is fitted to the rest would
    # erase them. The part of the maps' variance that the plots did not meet keeps a slope of 1.
    met = float(np.cov(mapped, aweights=design.weights, ddof=0))
    share = min(met / map_variance, 1) if map_variance else 1
    slope = share * fitted.slope + 1 - share
    intercept = float(np.average(observed - slope * mapped, weights=design.weights))
    scaled = replace(fitted, intercept=intercept, slope=slope)
    errors = [one.mean(0).standard_error for one in (as_mapped, scaled)]
    is_noisy = slope < 1 and errors[0] ** 2 > MOST_NOISE * errors[1] ** 2
    return scaled if is_noisy else as_mapped


def both_surveys(before: SurveyDesign, after: SurveyDesign) -> SurveyDesign:
    """The visits of the first date, then those of the second. Clusters are numbered alike."""
    stratum, cluster = np.r_[before.stratum, after.stratum], np.r_[before.cluster, after.cluster]
    weights = np.concatenate([one.weights / one.weights.mean() for one in (before, after)])
    return SurveyDesign(stratum, cluster, None, weights)


def between(
    before: Assisted,
    after: Assisted,
    map_means: tuple[float, float],
    plots: tuple[Indices | slice, Indices | slice] = (EVERY_PLOT, EVERY_PLOT),
) -> Mean:
    """The change between two surveys, which may share some clusters or none.

    Given the `plots` of each that fell in a zone, and the maps' means there, it is that zone's.
    """
    first, second = before.mean(map_means[0], plots[0]), after.mean(map_means[1], plots[1])
    change = second.plus(first.times(-1))
    if not np.isin(before.design.cluster, after.design.cluster).any():
        return change
    joint = both_surveys(before.design, after.design)
    old, new = _influence(before, plots[0]), _influence(after, plots[1])
    of_old, of_new, of_sum = (
        float(joint.variances(np.concatenate(parts)).sum())
        for parts in ((old, 0 * new), (0 * old, new), (old, new))
    )
    correlation = (of_sum - of_old - of_new) / (2 * (of_old * of_new) ** 0.5 or 1)
    shared = 2 * correlation * first.standard_error * second.standard_error
    error = max(change.standard_error**2 - shared, 0) ** 0.5
    return Mean(change.value, error, min(first.freedom, second.freedom))


def _influence(assisted: Assisted, plots: Indices | slice) -> Floats:
    """Each plot's on the mean residual. It sums to 0 in every stratum."""
    stratum, weights = assisted.design.stratum, assisted.design.weights
    residuals, shares = assisted.residuals[plots], weights[plots] / weights[plots].sum()
    influence = np.zeros(len(weights))
    influence[plots] = shares * (residuals - shares @ residuals)
    level = np.bincount(stratum, influence) / np.bincount(stratum, weights)
    return np.asarray(influence - level[stratum] * weights)
