"""Means and their errors from a probability sample, which may be stratified and clustered.

The difference estimator is the map's mean plus the sample's mean held-out residual, so its error
is that of the mean residual. There is no finite-population correction: plots are measured with
error, and are a vanishing share of a region.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gee_agb.models.stored import Floats, Indices

CONFIDENCE = 0.95
EVERY_PLOT = slice(None)


class Mean(NamedTuple):
    value: float
    standard_error: float
    freedom: float  # degrees of freedom

    def half_width(self, confidence: float = CONFIDENCE) -> float:
        return float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.standard_error


@dataclass(frozen=True, eq=False)
class Survey:
    """One item of `stratum` and of `cluster` for each plot.

    Every stratum has at least two clusters. A cluster that lies in two strata counts as two.
    """

    stratum: Indices  # from 0
    cluster: Indices
    stratum_areas: Floats

    @cached_property
    def weights(self) -> Floats:
        """The area that each plot stands for."""
        return (self.stratum_areas / np.bincount(self.stratum))[self.stratum]

    @cached_property
    def _units(self) -> tuple[Indices, Indices]:
        """The stratum of each cluster, and the cluster of each plot, numbered from 0."""
        pairs, unit = np.unique([self.stratum, self.cluster], axis=1, return_inverse=True)
        return pairs[0], unit

    def clusters(self, plots: Indices | slice = EVERY_PLOT) -> int:
        return len(np.unique(self._units[1][plots]))

    def mean(self, values: Floats, plots: Indices | slice = EVERY_PLOT) -> Mean:
        """The population's mean or, given the `plots` that fell in a zone, that zone's."""
        shares = self.weights[plots] / self.weights[plots].sum()
        mean = float(shares @ values[plots])
        influence = np.zeros(len(values))  # each plot's, on the linearised ratio
        influence[plots] = shares * (values[plots] - mean)

        stratum_of_unit, unit = self._units
        own = np.bincount(stratum_of_unit[np.unique(unit[plots])])
        strata = np.flatnonzero(own)
        own, drawn = own[strata], np.bincount(stratum_of_unit)[strata]
        variances = self._variances(influence)[strata]
        # Estimating a zone's mean uses up one of its own few clusters, not one of all those drawn.
        variances *= (1 - 1 / drawn.sum()) / (1 - 1 / own.sum())
        return Mean(mean, float(variances.sum()) ** 0.5, _freedom(variances, own))

    def _variances(self, influence: Floats) -> Floats:
        """What each stratum adds to the variance, from the spread of its clusters' sums."""
        stratum_of_unit, unit = self._units
        # Plots are centred before they are summed. Centring the sums would count the gaps between
        # the strata's means as error wherever clusters differ in size.
        centres = np.bincount(self.stratum, influence) / np.bincount(self.stratum)
        sums = np.bincount(unit, influence - centres[self.stratum])
        drawn = np.bincount(stratum_of_unit)
        return np.asarray(np.bincount(stratum_of_unit, sums**2) * drawn / (drawn - 1))


def _freedom(variances: Floats, clusters: Indices) -> float:
    """Satterthwaite's: plots in a stratum that adds little of the variance do not firm it up."""
    each = np.maximum(clusters - 1, 1)
    most = min(each.sum(), clusters.sum() - 1)
    if not variances.any():
        return float(most)
    shares = variances / variances.sum()
    return float(min(1 / (shares**2 / each).sum(), most))
