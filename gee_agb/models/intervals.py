"""The 90% prediction interval: quantiles of held-out errors among like predictions."""

import numpy as np

from gee_agb.features.layers import Layer, apply
from gee_agb.geo.grid import Frozen
from gee_agb.models.predictors import Lookup
from gee_agb.models.stored import Floats

TAIL = 0.05
KNOTS = 11
LEAST_WINDOW = 50


class Interval(Frozen):
    """How far the bounds lie from each prediction."""

    below: Lookup
    above: Lookup
    floor: bool

    @classmethod
    def from_errors(
        cls, y: Floats, held_out: Floats, floor: bool, repeats: float = 1
    ) -> "Interval":
        """`repeats` is how many times each plot appears."""
        from scipy.optimize import isotonic_regression  # not needed to predict

        order = np.argsort(held_out, kind="stable")
        predicted, errors = held_out[order], (y - held_out)[order]
        size = min(len(y), max(round(LEAST_WINDOW * repeats), len(y) // 6))
        starts = np.unique(np.linspace(0, len(y) - size, KNOTS).round().astype(int))
        windows = starts[:, None] + np.arange(size)
        # Ranks of (size + 1) * level, which a new plot exceeds with just that chance.
        low, high = np.quantile(errors[windows], [TAIL, 1 - TAIL], axis=1, method="weibull")
        centres = predicted[windows].mean(axis=1)
        # Neither bound falls as the prediction rises, which irons out the windows' noise.
        low, high = (isotonic_regression(centres + one).x - centres for one in (low, high))
        return cls(
            below=Lookup.through(centres, np.maximum(-low, 0)),
            above=Lookup.through(centres, np.maximum(high, 0)),
            floor=floor,
        )

    def bounds(self, predicted: np.ndarray) -> tuple[Floats, Floats]:
        lower = predicted - self.below(predicted)
        return np.maximum(lower, 0) if self.floor else lower, predicted + self.above(predicted)

    def as_layers(self, predicted: Layer) -> dict[str, Layer]:
        lower = predicted - self.below.as_layer(predicted)
        return {
            "lower": apply("maximum", lower, 0) if self.floor else lower,
            "upper": predicted + self.above.as_layer(predicted),
        }
