"""The survey estimator, on plain arrays: a population's mean from its plots, with a map or without.

There is no finite-population correction: plots are measured with error, and are a vanishing share
of a region.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats

EVERY_PLOT = slice(None)


class Mean(NamedTuple):
    value: float
    standard_error: float
    freedom: float  # degrees of freedom

    def half_width(self, confidence: float = 0.95) -> float:
        return float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.standard_error

    def plus(self, *others: "Mean") -> "Mean":
        """The sum of independent estimates, with Satterthwaite's degrees of freedom."""
        values, errors, freedoms = np.array([self, *others]).T
        variance = float(errors @ errors)
        spread = float(((errors**2 / variance) ** 2 / freedoms).sum()) if variance else 0.0
        return Mean(float(values.sum()), variance**0.5, 1 / spread if spread else self.freedom)

    def times(self, factor: float) -> "Mean":
        return Mean(self.value * factor, self.standard_error * abs(factor), self.freedom)


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """One item of `stratum`, `cluster` and `plot_weights` for each plot.

    With `stratum_areas`, the weights in each stratum are scaled to add up to its area. Without,
    the weights alone say how large the strata are. A cluster in two strata counts as two.
    """

    stratum: Indices  # from 0, and none is empty
    cluster: Indices
    stratum_areas: Floats | None = None
    plot_weights: Floats | None = None  # in proportion to 1 / the chance of being drawn

    @cached_property
    def weights(self) -> Floats:
        """The area that each plot stands for, or numbers in proportion to that."""
        given = np.ones(len(self.stratum)) if self.plot_weights is None else self.plot_weights
        if self.stratum_areas is None:
            return given
        return given * (self.stratum_areas / np.bincount(self.stratum, given))[self.stratum]

    @property
    def strata(self) -> int:
        return int(self.stratum.max()) + 1

    @cached_property
    def _numbered_clusters(self) -> tuple[Indices, Indices]:
        """The stratum of each cluster, and the cluster of each plot, numbered from 0."""
        pairs, cluster = np.unique([self.stratum, self.cluster], axis=1, return_inverse=True)
        return pairs[0], cluster

    @property
    def clusters_by_stratum(self) -> Indices:
        return np.bincount(self._numbered_clusters[0])

    def clusters(self, plots: Indices | slice = EVERY_PLOT) -> int:
        return len(np.unique(self._numbered_clusters[1][plots]))

    def mean(self, values: Floats, plots: Indices | slice = EVERY_PLOT) -> Mean:
        """The population's mean or, given the `plots` that fell in a zone, that zone's."""
        shares = self.weights[plots] / self.weights[plots].sum()
        mean = float(shares @ values[plots])
        influence = np.zeros(len(values))  # each plot's, on the linearised ratio
        influence[plots] = shares * (values[plots] - mean)

        stratum_of_cluster, cluster = self._numbered_clusters
        own = np.bincount(stratum_of_cluster[np.unique(cluster[plots])])
        strata = np.flatnonzero(own)
        own, drawn = own[strata], self.clusters_by_stratum[strata]
        variances = self.variances(influence)[strata]
        # Estimating a zone's mean uses up one of its own few clusters, not one of all those drawn.
        variances *= (1 - 1 / drawn.sum()) / (1 - 1 / own.sum())
        return Mean(mean, float(variances.sum()) ** 0.5, _freedom(variances, own))

    def variances(self, influence: Floats) -> Floats:
        """What each stratum adds to the variance of an estimate, from each plot's share in it."""
        stratum_of_cluster, cluster = self._numbered_clusters
        drawn = self.clusters_by_stratum
        if self.stratum_areas is not None:
            # The areas are known, so gaps between the strata's means are no error, even where
            # clusters differ in size.
            level = np.bincount(self.stratum, influence) / self.stratum_areas
            influence = influence - level[self.stratum] * self.weights
        sums = np.bincount(cluster, influence)
        # A stratum's only cluster is compared with the mean of all strata, which errs on the
        # wide side.
        centres = np.where(drawn > 1, np.bincount(stratum_of_cluster, sums) / drawn, 0)
        squares = np.bincount(stratum_of_cluster, (sums - centres[stratum_of_cluster]) ** 2)
        return np.asarray(squares * drawn / np.maximum(drawn - 1, 1))


@dataclass(frozen=True, eq=False)
class Assisted:
    """A map's mean, corrected by the plots: `intercept + slope * map + the mean residual`."""

    design: SurveyDesign
    observed: Floats
    mapped: Floats  # the map at each plot, by a model that did not see that plot
    intercept: float = 0.0
    slope: float = 1.0
    is_fitted: bool = False  # the slope came from these plots, which costs a degree of freedom

    @property
    def residuals(self) -> Floats:
        return self.observed - self.intercept - self.slope * self.mapped

    def mean(self, map_mean: float, plots: Indices | slice = EVERY_PLOT) -> Mean:
        """The corrected mean of the region or, given its `plots` and its map's mean, of a zone."""
        value, error, freedom = self.design.mean(self.residuals, plots)
        value += self.intercept + self.slope * map_mean
        return Mean(value, error, max(freedom - self.is_fitted, 1))


def difference(design: SurveyDesign, observed: Floats, held_out: Floats) -> Assisted:
    """The difference estimator, for a map whose model was fitted to these plots."""
    return Assisted(design, observed, held_out)


def regression(design: SurveyDesign, observed: Floats, mapped: Floats) -> Assisted:
    """The regression estimator, which also corrects the scale of a map from elsewhere.

    The slope is fitted within strata of known area, since the gaps between those are no error.
    """
    weights = design.weights
    stratum = design.stratum * (design.stratum_areas is not None)

    def centred(values: Floats) -> Floats:
        means = np.bincount(stratum, weights * values) / np.bincount(stratum, weights)
        return np.asarray(values - means[stratum])

    x, y = centred(mapped), centred(observed)
    varies = bool(np.abs(x).max() > 1e-6 * np.abs(mapped).max())
    slope = float(weights @ (x * y) / (weights @ x**2)) if varies else 0.0
    intercept = float(np.average(observed - slope * mapped, weights=weights))
    return Assisted(design, observed, mapped, intercept, slope, varies)


def fit_line(x: Floats, y: Floats) -> Floats:
    """The intercept and slope of least squares."""
    slope = np.cov(x, y)[0, 1] / x.var(ddof=1) if np.ptp(x) else 0.0
    return np.array([y.mean() - slope * x.mean(), slope])


def _freedom(variances: Floats, clusters: Indices) -> float:
    """Satterthwaite's: plots in a stratum that adds little of the variance do not firm it up."""
    each = np.maximum(clusters - 1, 1)
    most = min(each.sum(), clusters.sum() - 1)
    if not variances.any():
        return float(most)
    shares = variances / variances.sum()
    return float(min(1 / (shares**2 / each).sum(), most))
