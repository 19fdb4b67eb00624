"""A network with one hidden layer."""

from functools import partial

from sklearn.neural_network import MLPRegressor

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import across_folds, axis, climb
from gee_agb.models.predictors import BasisSum
from gee_agb.models.rows import Rows, standard, target_scale
from gee_agb.models.settings import TrainSettings

TUNING_ROWS = 3000


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.ann
    axes = {
        "decay": axis(given.decay, (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0), 10.0),
        "activation": axis(given.activation, ("tanh", "logistic", "relu"), "tanh"),
        "neurons": axis(given.neurons, (3, 6, 12, 25, 50), 6),
    }
    return climb(rows, axes, partial(across_folds, rows, fit, most_rows=TUNING_ROWS))


def network(parameters: Parameters, seed: int) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(parameters["neurons"],),
        activation=parameters["activation"],
        alpha=parameters["decay"],
        solver="lbfgs",
        max_iter=100,
        tol=1e-3,
        random_state=seed,
    )


def fit(rows: Rows, parameters: Parameters) -> BasisSum:
    centre, scale = standard(rows.x)
    mean, spread = target_scale(rows.y)
    fitted = network(parameters, rows.seed).fit((rows.x - centre) * scale, (rows.y - mean) / spread)
    directions, offsets = fitted.coefs_[0].T, fitted.intercepts_[0]
    weights, intercept = fitted.coefs_[1][:, 0], fitted.intercepts_[1][0]
    if parameters["activation"] == "logistic":  # which is (1 + tanh(t / 2)) / 2
        directions, offsets, weights = directions / 2, offsets / 2, weights / 2
        intercept += weights.sum()
    return BasisSum(
        basis="relu" if parameters["activation"] == "relu" else "tanh",
        centre=centre,
        scale=scale,
        directions=directions,
        offsets=offsets,
        weights=weights * spread,
        intercept=intercept * spread + mean,
    )
