"""Means of zones that have few plots or none, by the nested-error model, on plain arrays.

A plot is `intercept + slope * map + its zone's effect + its own error` (Battese, Harter and Fuller
1988). The mean squared error is that of Prasad and Rao (1990).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.totals.estimator import Mean

RATIOS = np.log(np.geomspace(1e-6, 1e3, 28))  # of the zones' variance to the plots'


@dataclass(frozen=True, eq=False)
class NestedError:
    observed: Floats
    mapped: Floats
    coefficients: Floats  # the intercept and the slope
    covariance: Floats  # of those
    zone_variance: float
    plot_variance: float
    variance_covariance: Floats  # of the estimates of those two

    def mean(self, map_mean: float, plots: Indices) -> Mean:
        """The best linear unbiased prediction for a zone, with the root of its squared error."""
        between, within, count = self.zone_variance, self.plot_variance, len(plots)
        spread = within + count * between
        shrinkage = count * between / spread if spread else 0.0
        own_x, own_y = (one[plots].sum() / max(count, 1) for one in (self.mapped, self.observed))
        lever = np.array([1, map_mean]) - shrinkage * np.array([1, own_x])
        value = lever @ self.coefficients + shrinkage * own_y
        squared = (1 - shrinkage) * between + lever @ self.covariance @ lever
        if spread:
            gradient = np.array([within, -between])
            squared += 2 * count * (gradient @ self.variance_covariance @ gradient) / spread**3
        return Mean(float(value), max(float(squared), 0) ** 0.5, max(len(self.observed) - 2, 1))


def fit_nested_error(
    observed: Floats, mapped: Floats, zone: Indices, adjusted: bool = True
) -> NestedError:
    """Fit by restricted maximum likelihood. `zone` is each plot's, and there are at least two.

    Plain REML often finds no variance between zones, and then gives intervals that are too narrow.
    The `adjusted` fit multiplies the likelihood by the ratio of the two variances, which keeps it
    above 0 (after Li and Lahiri 2010).
    """
    zone = np.unique(zone, return_inverse=True)[1]
    counts = np.bincount(zone).astype(float)
    centre, scale = mapped.mean(), mapped.std() or 1.0
    columns = np.column_stack([np.ones(len(zone)), (mapped - centre) / scale, observed])
    sums = np.column_stack([np.bincount(zone, column) for column in columns.T])
    products = columns.T @ columns
    products[1, 1] = products[1, 1] or 1e12  # a map that is the same at every plot has no slope
    # With under five zones the full adjustment would outweigh the plots, and have no maximum.
    power = min(1, (len(counts) - 1) / 4) if adjusted else 0

    def solved(ratio: float) -> tuple[Floats, Floats, float]:
        whitened = products - (sums.T * (ratio / (1 + counts * ratio))) @ sums
        coefficients = np.linalg.solve(whitened[:2, :2], whitened[:2, 2])
        squares = whitened[2, 2] - coefficients @ whitened[:2, 2]
        return coefficients, whitened[:2, :2], max(squares, 0) / (len(zone) - 2)

    def deviance(log_ratio: float) -> float:
        _, information, within = solved(ratio := np.exp(log_ratio))
        logs = np.log1p(counts * ratio).sum() + np.linalg.slogdet(information)[1]
        return float((len(zone) - 2) * np.log(within or 1e-300) + logs - 2 * power * log_ratio)

    best = int(np.argmin([deviance(one) for one in RATIOS]))
    bounds = RATIOS[max(best - 1, 0)], RATIOS[min(best + 1, len(RATIOS) - 1)]
    ratio = float(np.exp(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-7}).x))
    coefficients, information, within = solved(ratio)

    shares = 1 / (1 + counts * ratio) ** 2
    both = counts @ shares
    fisher = np.array([[counts**2 @ shares, both], [both, (counts - 1 + shares).sum()]]) / 2
    unscale = np.array([[1, -centre / scale], [0, 1 / scale]])
    return NestedError(
        observed,
        mapped,
        coefficients=unscale @ coefficients,
        covariance=unscale @ np.linalg.inv(information) @ unscale.T * within,
        zone_variance=ratio * within,
        plot_variance=within,
        variance_covariance=np.linalg.pinv(fisher) * within**2,
    )


def add_up_to(total: float, zones: list[Mean], floor: float = -np.inf) -> list[Mean]:
    """Zones' totals that add up to the region's. The least sure take most of the gap.

    None goes under `floor`, and what a zone is moved by counts in its error.
    """
    values, errors, _ = np.array(zones).T
    moved, shares = values.copy(), errors**2 if errors.any() else np.ones(len(zones))
    while shares.any():
        moved += (total - moved.sum()) * shares / shares.sum()
        if not (is_under := moved < floor).any():
            break
        moved, shares = np.maximum(moved, floor), np.where(is_under, 0, shares)
    errors = np.hypot(errors, moved - values)
    return [
        Mean(float(v), float(e), one.freedom)
        for v, e, one in zip(moved, errors, zones, strict=True)
    ]
