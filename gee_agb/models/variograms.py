"""Variogram models, and their fit to the plots."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import nnls
from scipy.spatial.distance import pdist

from gee_agb.models.arrays import Floats
from gee_agb.models.predictors import TABLE_STEPS

LAGS = 15


def _spherical(h: Floats) -> Floats:
    inside = np.minimum(h, 1)
    return 1 - 1.5 * inside + 0.5 * inside**3


# Correlation at h ranges. All but the spherical only tend to 0, and are scaled as ArcGIS scales
# the first three: the correlation has fallen to about 0.05, or first reaches 0, at the range.
MODELS: dict[str, Callable[[Floats], Floats]] = {
    "spherical": _spherical,
    "exponential": lambda h: np.exp(-3 * h),
    "gaussian": lambda h: np.exp(-3 * h**2),
    "rational-quadratic": lambda h: 1 / (1 + 19 * h**2),
    "hole-effect": lambda h: np.sinc(h),
    "k-bessel": lambda h: 4 * h * special.k1(4 * h),
    "j-bessel": lambda h: 2 * special.j1(3.8317 * h) / (3.8317 * h),
}


def correlation(model: str, h: Floats) -> Floats:
    return MODELS[model](np.maximum(h, 1e-12))


def table(model: str) -> Floats:
    """The correlation at even steps of h / (h + 1), as the kriging kernel reads it."""
    steps = np.arange(TABLE_STEPS) / TABLE_STEPS
    return np.append(correlation(model, steps / (1 - steps)), 0)


class Empirical(NamedTuple):
    distance: Floats  # the mean of each lag, in metres
    pairs: Floats
    semivariance: Floats  # (lags, variables, variables), with the cross-variograms

    @property
    def weights(self) -> Floats:
        """Near lags matter most to kriging, but plots of one cluster must not decide the fit."""
        return self.pairs / (self.distance + self.distance.max() / LAGS) ** 2


class VariogramFit(NamedTuple):
    nugget: float
    sill: float  # the nugget included
    range_m: float


def empirical(place: Floats, values: Floats) -> Empirical:
    """Lags reach a third of the plots' extent, as in gstat, and cover at least 20% of the pairs."""
    distance = pdist(place)
    cutoff = max(np.linalg.norm(np.ptp(place, axis=0)) / 3, np.quantile(distance, 0.2), 1.0)
    lag = (distance * (LAGS / (cutoff * (1 + 1e-9)))).astype(np.intp)
    first, second = np.triu_indices(len(place), 1)
    means, pairs, halves = [], [], []
    for number in range(LAGS):
        if len(within := np.flatnonzero(lag == number)):
            within = within[:: -(-len(within) // 50_000)]
            gaps = values[first[within]] - values[second[within]]
            means.append(max(distance[within].mean(), 1e-3))
            pairs.append(np.count_nonzero(lag == number))
            halves.append(gaps.T @ gaps / (2 * len(within)))
    return Empirical(np.array(means), np.array(pairs, np.float64), np.array(halves))


def fit_variogram(model: str, lags: Empirical) -> VariogramFit:
    """Weighted least squares, for the first variable."""
    root = np.sqrt(lags.weights / lags.weights.sum())
    trials = []
    for range_m in lags.distance.max() * np.geomspace(1 / LAGS, 3, 60):
        rise = 1 - correlation(model, lags.distance / range_m)
        design = np.column_stack([root, root * rise])
        (nugget, partial), misfit = nnls(design, root * lags.semivariance[:, 0, 0])
        trials.append(
            (misfit, VariogramFit(float(nugget), float(nugget + partial), float(range_m)))
        )
    return min(trials)[1]
