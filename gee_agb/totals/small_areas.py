"""Means of zones that have few plots or none, by the nested-error model, on plain arrays.

A plot is `intercept + slope * map + its zone's effect + its own error` (Battese, Harter and Fuller
1988). The mean squared error is that of Prasad and Rao (1990).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.totals.estimator import Mean, fit_line

RATIOS = np.log(np.geomspace(1e-6, 1e3, 19))  # of the zones' variance to the plots'
LEAST_SCALE = 0.5  # of the errors at any value of the map, as a share of their average size


class Scale(NamedTuple):
    """How large errors are at each value of the map. At the plots it averages about 1."""

    intercept: float = 1.0
    slope: float = 0.0

    def __call__(self, mapped: Floats | float) -> Floats:
        return np.maximum(self.intercept + self.slope * np.asarray(mapped), LEAST_SCALE)


@dataclass(frozen=True, eq=False)
class NestedError:
    scale: Scale
    scaled: Floats  # for each plot: 1, the map and the observed value, each over the scale
    coefficients: Floats  # the intercept and the slope
    ratio: float  # of the two variances, which decides how much a zone's own plots count
    # The rest are for the errors.
    covariance: Floats  # of the coefficients
    zone_variance: float
    plot_variance: float
    variance_covariance: Floats  # of the estimates of those two

    def mean(self, map_mean: float, plots: Indices) -> Mean:
        """The best linear unbiased prediction for a zone, with the root of its squared error."""
        between, within, count = self.zone_variance, self.plot_variance, len(plots)
        each = self.ratio / (1 + count * self.ratio)  # the weight of each of its own plots
        if count * between > within:
            # They count at least so much that the estimate is no worse than theirs alone.
            each = max(each, (count * between - within) / (count * between + within) / count)
        own, scale = each * self.scaled[plots].sum(axis=0), float(self.scale(map_mean))
        lever = np.array([1, map_mean]) / scale - own[:2]
        squared = (1 - count * each) ** 2 * between + count * each**2 * within
        squared += lever @ self.covariance @ lever
        if spread := within + count * between:
            gradient = np.array([within, -between])
            squared += 2 * count * (gradient @ self.variance_covariance @ gradient) / spread**3
        value, freedom = float(lever @ self.coefficients + own[2]), max(len(self.scaled) - 2, 1)
        return Mean(value, max(float(squared), 0) ** 0.5, freedom).times(scale)


def fit_nested_error(
    observed: Floats, mapped: Floats, zone: Indices, adjusted: bool = True
) -> NestedError:
    """Fit by restricted maximum likelihood. `zone` is each plot's.

    The `adjusted` fit differs from the textbook's in two ways:

    - Errors may grow with the map's value, as those of biomass do. Otherwise the wide scatter of a
      rich zone would pass for a true difference between zones. The line stays that of least
      squares, since a weighted one would miss the rich plots of a map that saturates.
    - REML often finds no variance between zones, and its intervals are then too narrow. So errors
      come from the likelihood times the ratio of the variances, which keeps that ratio above 0
      (after Li and Lahiri 2010). That fit would trust a zone's few plots too much, so the
      estimates do not use it.
    """
    from scipy.optimize import minimize_scalar  # slow to load, and few totals need it

    line = fit_line(mapped, observed)
    sizes = np.abs(observed - line[0] - line[1] * mapped)
    scale = Scale(*fit_line(mapped, sizes / (sizes.mean() or 1)).tolist()) if adjusted else Scale()
    scaled = np.column_stack([np.ones(len(zone)), mapped, observed]) / scale(mapped)[:, None]
    zone = np.unique(zone, return_inverse=True)[1]
    counts = np.bincount(zone).astype(float)
    # The map is standardised for the fit. Where it is the same at every plot, it has no slope.
    standard = np.array([[1, -mapped.mean()], [0, 1]]) / [
        1,
        mapped.std() if np.ptp(mapped) else np.inf,
    ]
    columns = np.column_stack([scaled[:, :2] @ standard, scaled[:, 2]])
    sums = np.column_stack([np.bincount(zone, column) for column in columns.T])
    products = columns.T @ columns
    products[1, 1] = products[1, 1] or 1

    def solved(ratio: float) -> tuple[Floats, Floats, float]:
        whitened = products - (sums.T * (ratio / (1 + counts * ratio))) @ sums
        coefficients = np.linalg.solve(whitened[:2, :2], whitened[:2, 2])
        squares = whitened[2, 2] - coefficients @ whitened[:2, 2]
        return coefficients, whitened[:2, :2], max(squares, 0) / (len(zone) - 2)

    def likeliest(power: float) -> float:
        def deviance(log_ratio: float) -> float:
            _, information, within = solved(ratio := np.exp(log_ratio))
            logs = np.log1p(counts * ratio).sum() + np.linalg.slogdet(information)[1]
            return float((len(zone) - 2) * np.log(within or 1e-300) + logs - 2 * power * log_ratio)

        best = int(np.argmin([deviance(one) for one in RATIOS]))
        bounds = RATIOS[max(best - 1, 0)], RATIOS[min(best + 1, len(RATIOS) - 1)]
        return float(np.exp(minimize_scalar(deviance, bounds=bounds).x))

    plain = likeliest(0)
    # With under five zones the full adjustment would outweigh the plots, and have no maximum.
    ratio = likeliest(min(1, (len(counts) - 1) / 4)) if adjusted else plain
    _, information, within = solved(ratio)
    shares = 1 / (1 + counts * ratio) ** 2
    both = counts @ shares
    fisher = np.array([[counts**2 @ shares, both], [both, (counts - 1 + shares).sum()]]) / 2
    return NestedError(
        scale,
        scaled,
        coefficients=line if adjusted else standard @ solved(plain)[0],
        ratio=plain,
        covariance=standard @ np.linalg.inv(information) @ standard.T * within,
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
