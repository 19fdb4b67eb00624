"""The table of model families. A new family is a row here, and its name in `settings.Member`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from gee_agb.models.data import Rows
from gee_agb.models.families.boosting import fit_lightgbm, fit_xgboost, tune_lightgbm, tune_xgboost
from gee_agb.models.families.estimator import fit_estimator, tune_estimator
from gee_agb.models.families.forests import (
    describe_rf,
    fit_extratrees,
    fit_rf,
    tune_extratrees,
    tune_rf,
)
from gee_agb.models.families.linear import (
    describe_linear,
    fit_gam,
    fit_linear,
    fit_ridge,
    tune_gam,
    tune_linear,
    tune_ridge,
)
from gee_agb.models.families.nonlinear import (
    fit_ann,
    fit_gp,
    fit_knn,
    fit_svr,
    tune_ann,
    tune_gp,
    tune_knn,
    tune_svr,
)
from gee_agb.models.families.spatial import (
    describe_cokriging,
    describe_gwr,
    fit_cokriging,
    fit_gwr,
    tune_cokriging,
    tune_gwr,
)
from gee_agb.models.families.tuning import Parameters, Tuned
from gee_agb.models.fitted import HEADROOM, SHIFT
from gee_agb.models.predictors import (
    Additive,
    BasisSum,
    Cokriging,
    Gwr,
    Linear,
    Neighbours,
    Predictor,
    Single,
    Squared,
    TreeSum,
    Unconverted,
)
from gee_agb.models.settings import TrainSettings


@dataclass(frozen=True)
class Family:
    """How one family is tuned and fitted, and what else training needs to know of it.

    With `root_scale`, a skewed target is fitted as its square root. Biomass errors grow with
    biomass, and effects on it multiply. On the root they come nearer to being constant and to
    adding up, which is what the smooth families assume.
    """

    tuner: Callable[[Rows, TrainSettings], Tuned]
    fitter: Callable[[Rows, Parameters], Single]
    # What `fitter` gives by default, which says if the family `runs_on_server` or `needs_location`.
    predictor: type[Predictor]
    describe: Callable[[Rows, Parameters, Any], dict[str, Any]] | None = None  # its diagnostics
    library: str | None = None  # what it imports when it runs
    root_scale: bool = False
    unpenalised: bool = False  # so it needs far more rows than columns
    in_blend: bool = False  # by default
    blend_share: float = 1  # its weight in a blend before any plot is seen, relative to others

    def tune(self, rows: Rows, settings: TrainSettings) -> Tuned:
        y = rows.y
        is_skewed = y.min() >= 0 and np.mean((y - y.mean()) ** 3) > 0
        if not (self.root_scale and is_skewed and settings.transform == "none"):
            return self.tuner(rows, settings)
        shift = SHIFT * float(y.mean())
        parameters, held_out = self.tuner(_on_root_scale(rows, shift), settings)
        # Squaring alone would give too low a mean, so the back-transform is a parabola that is
        # fitted to the held-out predictions, and can only rise.
        top = float(np.sqrt(HEADROOM * y.max() + shift) - np.sqrt(shift))
        powers = np.vander(held_out.clip(0, top), 3, increasing=True)
        parabola = nnls(powers[rows.scored], y[rows.scored])[0]
        root = {"shift": shift, "top": top, "parabola": parabola.tolist()}
        return Tuned(parameters | {"root": root}, powers @ parabola)

    def fit(self, rows: Rows, parameters: Parameters) -> Single:
        if (root := parameters.get("root")) is None:
            return self.fitter(rows, parameters)
        inner = self.fitter(_on_root_scale(rows, root["shift"]), parameters)
        return Squared(inner=inner, top=root["top"], parabola=root["parabola"])  # type: ignore[arg-type]


def _on_root_scale(rows: Rows, shift: float) -> Rows:
    return replace(rows, y=np.sqrt(rows.y + shift) - np.sqrt(shift))


FAMILIES = {
    # Where the signal is weak, no other family is as seldom far wrong, so it has a double share.
    "rf": Family(tune_rf, fit_rf, TreeSum, describe_rf, in_blend=True, blend_share=2),
    "extratrees": Family(tune_extratrees, fit_extratrees, TreeSum, in_blend=True),
    "lightgbm": Family(tune_lightgbm, fit_lightgbm, TreeSum, library="lightgbm", in_blend=True),
    "xgboost": Family(tune_xgboost, fit_xgboost, TreeSum, library="xgboost"),
    "linear": Family(tune_linear, fit_linear, Linear, describe_linear, unpenalised=True),
    "ridge": Family(tune_ridge, fit_ridge, Linear, root_scale=True, in_blend=True),
    "gam": Family(tune_gam, fit_gam, Additive, root_scale=True, in_blend=True),
    "gp": Family(tune_gp, fit_gp, BasisSum, root_scale=True, in_blend=True),
    "svr": Family(tune_svr, fit_svr, BasisSum, library="sklearn.svm"),
    "ann": Family(tune_ann, fit_ann, BasisSum, library="sklearn.neural_network"),
    "knn": Family(tune_knn, fit_knn, Neighbours),
    "gwr": Family(tune_gwr, fit_gwr, Gwr, describe_gwr, unpenalised=True),
    "cokriging": Family(
        tune_cokriging, fit_cokriging, Cokriging, describe_cokriging, unpenalised=True
    ),
    # Only a Python caller reaches it, so it has no name among the settings.
    "estimator": Family(tune_estimator, fit_estimator, Unconverted),
}

DEFAULT_BLEND = tuple(name for name, family in FAMILIES.items() if family.in_blend)
UNPENALISED = frozenset(name for name, family in FAMILIES.items() if family.unpenalised)
