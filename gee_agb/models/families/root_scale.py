"""Fit a smooth family to the square root of a skewed target.

Biomass errors grow with biomass, and effects on it multiply. On the root they come nearer to
being constant and to adding up, which is what these families assume.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from gee_agb.models.families.base import Family, Parameters, Tuned
from gee_agb.models.predictors import Single, Squared
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings
from gee_agb.models.transform import HEADROOM, SHIFT


@dataclass(frozen=True)
class RootScale:
    plain: Family

    def tune(self, rows: Rows, settings: TrainSettings) -> Tuned:
        y = rows.y
        if settings.transform != "none" or y.min() < 0 or np.mean((y - y.mean()) ** 3) <= 0:
            return self.plain.tune(rows, settings)
        shift = SHIFT * float(y.mean())
        parameters, held_out = self.plain.tune(_rooted(rows, shift), settings)
        # Squaring alone would give too low a mean, so the way back is a parabola that is fitted
        # to the held-out predictions, and can only rise.
        top = float(np.sqrt(HEADROOM * y.max() + shift) - np.sqrt(shift))
        powers = np.vander(held_out.clip(0, top), 3, increasing=True)
        parabola = nnls(powers[rows.scored], y[rows.scored])[0]
        root = {"shift": shift, "top": top, "parabola": parabola.tolist()}
        return Tuned(parameters | {"root": root}, powers @ parabola)

    def fit(self, rows: Rows, parameters: Parameters) -> Single:
        if (root := parameters.get("root")) is None:
            return self.plain.fit(rows, parameters)
        inner = self.plain.fit(_rooted(rows, root["shift"]), parameters)
        return Squared(inner=inner, top=root["top"], parabola=root["parabola"])  # type: ignore[arg-type]


def _rooted(rows: Rows, shift: float) -> Rows:
    return replace(rows, y=np.sqrt(rows.y + shift) - np.sqrt(shift))
