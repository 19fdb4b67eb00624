"""Support vector regression, on standardised columns and target as R's e1071 has it."""

from functools import partial

import numpy as np
from sklearn.svm import SVR

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import across_folds, axis, best_of, climb
from gee_agb.models.predictors import BasisSum, Linear
from gee_agb.models.rows import Rows, standard, target_scale
from gee_agb.models.settings import TrainSettings

KERNELS = ("rbf", "linear", "polynomial", "sigmoid")
TUNING_ROWS = 1000  # the cost of a fit grows with their square
MOST_STEPS = 200_000


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.svr
    gammas = [2.0**power / rows.width for power in range(-6, 4)]

    def with_kernel(kernel: str) -> Tuned:
        axes = {
            "gamma": axis(1.0 if kernel == "linear" else given.gamma, gammas, 0.25 / rows.width),
            "cost": axis(given.cost, [2.0**power for power in range(-5, 10)], 1.0),
            "epsilon": axis(given.epsilon, (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 1.0), 0.3),
            "kernel": axis(kernel, (), None),
            "max_rows": axis(given.max_rows, (), None),
        }
        return climb(rows, axes, partial(across_folds, rows, fit, most_rows=TUNING_ROWS), sweeps=2)

    kernels = KERNELS if given.kernel == "search" else [given.kernel]
    return best_of(rows, [with_kernel(kernel) for kernel in kernels])


def machine(parameters: Parameters) -> SVR:
    kernel = parameters["kernel"]
    return SVR(
        kernel="poly" if kernel == "polynomial" else kernel,
        degree=3,
        coef0=1.0 if kernel == "polynomial" else 0.0,
        C=parameters["cost"],
        gamma=parameters["gamma"],
        epsilon=parameters["epsilon"],
        max_iter=MOST_STEPS,
    )


def fit(rows: Rows, parameters: Parameters) -> BasisSum | Linear:
    rows = rows.at_most(parameters["max_rows"])
    centre, scale = standard(rows.x)
    mean, spread = target_scale(rows.y)
    fitted = machine(parameters).fit((rows.x - centre) * scale, (rows.y - mean) / spread)
    vectors, weights = fitted.support_vectors_, fitted.dual_coef_[0] * spread
    intercept, gamma = fitted.intercept_[0] * spread + mean, parameters["gamma"]

    if fitted.kernel == "linear":
        slopes = weights @ vectors * scale
        return Linear(intercept=intercept - slopes @ centre, slopes=slopes)
    if fitted.kernel == "rbf":
        stretch = np.sqrt(2 * gamma)
        return BasisSum.radial(vectors * stretch, centre, scale * stretch, weights, intercept)
    return BasisSum(
        basis="cubic" if fitted.kernel == "poly" else "tanh",
        centre=centre,
        scale=scale,
        directions=vectors * gamma,
        offsets=np.full(len(vectors), fitted.coef0),
        weights=weights,
        intercept=intercept,
    )
