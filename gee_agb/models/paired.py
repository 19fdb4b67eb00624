"""Whether models that predicted the same held-out plots really differ in RMSE."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gee_agb.models.regression import p_value
from gee_agb.models.stored import Floats, Indices

FEWEST_UNITS = 5


@dataclass(frozen=True)
class Differences:
    """Square matrices: the RMSE of the row's model less that of the column's.

    With too few units nothing is tested, and all but `gap` are NaN.
    """

    gap: Floats
    error: Floats  # standard error
    freedom: int

    @classmethod
    def between(cls, misses: Floats, unit: Indices) -> "Differences":
        """`misses` are (models, repeats, rows), with NaN where a row was not tested.

        The jackknife leaves out one unit at a time, from every model and repeat at once. So
        neither the plots of a cluster nor the repeats of a plot count as separate evidence.
        """
        tests = np.isfinite(misses[0]).sum(axis=0)
        tested = tests > 0
        unit = np.unique(unit[tested], return_inverse=True)[1]
        counts = np.bincount(unit, tests[tested])
        squares = np.array([np.bincount(unit, np.nansum(one**2, axis=0)[tested]) for one in misses])
        rmse, freedom = np.sqrt(squares.sum(axis=1) / counts.sum()), len(counts) - 1
        gap = rmse[:, None] - rmse
        if len(counts) < FEWEST_UNITS:
            return cls(gap, gap * np.nan, freedom)
        without = np.sqrt((squares.sum(axis=1, keepdims=True) - squares) / (counts.sum() - counts))
        return cls(
            gap, np.sqrt([freedom * (one - without).var(axis=1) for one in without]), freedom
        )

    @property
    def margin(self) -> Floats:
        """Half the width of the gap's 95% confidence interval."""
        return stdtrit(self.freedom, 0.975) * self.error

    @property
    def p(self) -> Floats:
        """Two-sided, for a pair that was chosen before its scores were seen."""
        return p_value(self.gap / np.maximum(self.error, 1e-100), self.freedom)

    @property
    def p_best(self) -> Floats:
        """For each model, the p that no other is truly better.

        It is tested against its strongest rival, with Bonferroni's allowance for having had all
        the others to pick that from.
        """
        one_sided = np.where(self.gap > 0, self.p / 2, 1 - self.p / 2).min(axis=1)
        return np.minimum(one_sided * (len(self.gap) - 1), 1)
