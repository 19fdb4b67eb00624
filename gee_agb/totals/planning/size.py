"""How many plots a precision needs, and how they are shared among strata, on plain arrays."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri, stdtrit

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.totals.estimator import Assisted

FEWEST_IN_STRATUM = 2  # which a variance needs
USUAL_FREEDOM = 60  # assumed for an error that comes as a bare number
PRIOR_PLOTS = 10  # a stratum's own error is averaged with that of all, as if from so many plots
OUTSIDE_MASK = 0.5  # the error assumed outside the mask, as a share of that in forest


@dataclass(frozen=True, eq=False)
class Pilot:
    """What is known of the forest before the survey. The spreads are those of single plots."""

    mean: float
    error: float  # the standard deviation of plots about the map
    spread: float  # and about their own mean
    freedom: float = USUAL_FREEDOM
    plots: Assisted | None = None

    @classmethod
    def of(cls, plots: Assisted, map_mean: float) -> "Pilot":
        count = plots.design.clusters()
        error, spread = (
            float(np.cov(values, aweights=plots.design.weights)) ** 0.5
            for values in (plots.residuals, plots.observed)
        )
        return cls(plots.mean(map_mean).value, error, spread, count - 1 - plots.is_fitted, plots)

    def errors_by(self, breaks: Floats) -> Floats:
        """The error in each range of the map's value."""
        assert self.plots
        stratum, count = np.digitize(self.plots.mapped, breaks), len(breaks) + 1
        residuals = self.plots.residuals - self.plots.residuals.mean()
        squares = np.bincount(stratum, residuals**2, count) + PRIOR_PLOTS * self.error**2
        return np.sqrt(squares / (np.bincount(stratum, minlength=count) + PRIOR_PLOTS))


def half_width(spread: float, count: int, level: float) -> float:
    """That of the mean of so many plots (Cochran 1977)."""
    return float(stdtrit(count - 1, (1 + level) / 2)) * spread / count**0.5


def plots_needed(
    spread: float,
    wanted: float,
    level: float,
    assurance: float = 0.5,
    freedom: float = USUAL_FREEDOM,
) -> int:
    """The fewest plots whose half-width is within the `wanted`.

    The spread that the survey finds will differ from this one, which has so many degrees of
    `freedom`. An `assurance` of over a half allows for that: their squares' ratio follows F.
    """

    def is_enough(count: int) -> bool:
        ratio = float(fdtri(count - 1, freedom, assurance)) if assurance > 0.5 else 1
        return half_width(spread * ratio**0.5, count, level) <= wanted

    return 2 + bisect_left(range(2, 10**9), True, key=is_enough)


def allocate(count: int, sizes: Floats) -> Indices:
    """Whole numbers that add up to `count`, in proportion to `sizes` as far as a floor allows."""
    is_floored = np.zeros(len(sizes), bool)
    while True:
        rest = (count - FEWEST_IN_STRATUM * is_floored.sum()) / (sizes[~is_floored].sum() or 1)
        shares = np.where(is_floored, FEWEST_IN_STRATUM, sizes * rest)
        if not (is_short := shares < FEWEST_IN_STRATUM).any():
            break
        is_floored |= is_short
    counts = np.floor(shares).astype(int)
    counts[np.argsort(counts - shares, kind="stable")[: count - counts.sum()]] += 1
    return counts
