"""Log and Box-Cox targets, and the curves that bring predictions back to the plots' scale."""

import numpy as np
from pydantic import Field

from gee_agb.geo.grid import Frozen
from gee_agb.models.predictors import Lookup
from gee_agb.models.stored import Floats

KNOTS = 257
SHIFT = 0.05  # of the mean; added where some plots are 0, which has no logarithm
HEADROOM = 1.5  # times the largest plot, beyond which a back-transform is not trusted
MOST_RESIDUALS = 4000


class Power(Frozen):
    """`((y + shift) ** power - 1) / power`, which at power 0 is the logarithm."""

    power: float = Field(ge=0, le=2)
    shift: float = Field(ge=0)

    @classmethod
    def suited_to(cls, y: Floats, power: float | None) -> "Power":
        """With no power given, the one under which `y` is most nearly normal."""
        shift = 0.0 if y.min() > 0 else SHIFT * float(y.mean()) or 1.0
        if power is not None:
            return cls(power=power, shift=shift)
        logs = np.log(y + shift).mean()

        def misfit(trial: Power) -> float:
            return np.log(trial.forward(y).std() + 1e-300) - trial.power * logs

        return min((cls(power=step / 100, shift=shift) for step in range(151)), key=misfit)

    def forward(self, y: Floats) -> Floats:
        logs = np.log(y + self.shift)
        return np.expm1(self.power * logs) / self.power if self.power else logs

    def inverse(self, z: Floats) -> Floats:
        base = np.maximum(1 + self.power * z, 0)
        return np.maximum((base ** (1 / self.power) if self.power else np.exp(z)) - self.shift, 0)

    def way_back(self, y: Floats, held_out: Floats, smearing: bool) -> Lookup:
        """The mean of the target at each transformed prediction.

        The plain inverse gives a median, which is too low. Smearing (Duan 1983) averages the
        inverse over held-out residuals. Their spread is seldom constant, so those of like
        predictions count most, and the curve is then scaled to give the plots' own mean.
        """
        low, high = self.forward(np.array([y.min() / 4, HEADROOM * y.max()]))
        knots = np.linspace(low, high, KNOTS)
        if not smearing:
            return Lookup.through(knots, self.inverse(knots))
        order = np.argsort(held_out)[:: -(-len(y) // MOST_RESIDUALS)]
        residuals = (self.forward(y) - held_out)[order]
        apart = np.searchsorted(held_out[order], knots)[:, None] - np.arange(len(order))
        weights = np.exp(-0.5 * (apart / max(30, len(order) / 6)) ** 2)
        outcomes = self.inverse(np.minimum(knots[:, None] + residuals, high))
        means = np.maximum.accumulate(np.average(outcomes, axis=1, weights=weights))
        reached = np.interp(held_out, knots, means).mean()
        return Lookup.through(knots, means * (y.mean() / reached if reached else 1))


def matching_curve(y: Floats, held_out: Floats) -> Lookup:
    """Empirical distribution matching: each quantile of the predictions becomes the plots'."""
    levels = np.linspace(0, 1, min(len(y), 101))
    return Lookup.through(np.quantile(held_out, levels), np.quantile(y, levels))
