"""Support vector regression, Gaussian processes, neural networks and nearest neighbours."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows, standard, standardised, target_scale
from gee_agb.models.families.linear import best_penalty, ridge_path
from gee_agb.models.families.tuning import (
    Axis,
    Parameters,
    Tuned,
    across_folds,
    axis,
    best_of,
    coordinate_search,
)
from gee_agb.models.predictors import BasisSum, Linear, Neighbours
from gee_agb.models.settings import TrainSettings

SVR_KERNELS = ("rbf", "linear", "polynomial", "sigmoid")
SVR_TUNING_ROWS = 1000  # the cost of a fit grows with their square
SVR_MAX_ITERATIONS = 200_000

GP_LIKELIHOOD_ROWS = 800
GP_MOST_CENTRES = 300  # mapping time is in proportion
# Of the logarithms of the length scales. The more rows a column has, the further they may differ.
GP_PRIOR_SPREADS, GP_ROWS_A_COLUMN = (0.3, 0.6), (4, 14)
GP_JITTER = 1e-8

ANN_TUNING_ROWS = 3000

MOST_NEIGHBOURS = 50
LEAST_VARIANCE = 1e-8  # of the largest axis; anything smaller is an exact sum of other columns


def tune_svr(rows: Rows, settings: TrainSettings) -> Tuned:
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
        return coordinate_search(
            rows, axes, partial(across_folds, rows, fit_svr, most_rows=SVR_TUNING_ROWS), sweeps=2
        )

    kernels = SVR_KERNELS if given.kernel == "search" else [given.kernel]
    return best_of(rows, [with_kernel(kernel) for kernel in kernels])


def svr_estimator(parameters: Parameters) -> Any:
    from sklearn.svm import SVR

    kernel = parameters["kernel"]
    return SVR(
        kernel="poly" if kernel == "polynomial" else kernel,
        degree=3,
        coef0=1.0 if kernel == "polynomial" else 0.0,
        C=parameters["cost"],
        gamma=parameters["gamma"],
        epsilon=parameters["epsilon"],
        max_iter=SVR_MAX_ITERATIONS,
    )


def fit_svr(rows: Rows, parameters: Parameters) -> BasisSum | Linear:
    """Support vector regression, on standardised columns and target as in R's e1071."""
    rows = rows.at_most(parameters["max_rows"])
    centre, scale = standard(rows.x)
    mean, spread = target_scale(rows.y)
    fitted = svr_estimator(parameters).fit((rows.x - centre) * scale, (rows.y - mean) / spread)
    vectors, weights = fitted.support_vectors_, fitted.dual_coef_[0] * spread
    intercept, gamma = fitted.intercept_[0] * spread + mean, parameters["gamma"]

    if fitted.kernel == "linear":
        slopes = weights @ vectors * scale
        return Linear(intercept=intercept - slopes @ centre, slopes=slopes)
    if fitted.kernel == "rbf":
        factor = np.sqrt(2 * gamma)
        return BasisSum.radial(vectors * factor, centre, scale * factor, weights, intercept)
    return BasisSum(
        basis="cubic" if fitted.kernel == "poly" else "tanh",
        centre=centre,
        scale=scale,
        directions=vectors * gamma,
        offsets=np.full(len(vectors), fitted.coef0),
        weights=weights,
        intercept=intercept,
    )


def tune_gp(rows: Rows, settings: TrainSettings) -> Tuned:
    """Gaussian process regression with a length scale for each column.

    The length scales maximise the marginal likelihood, under a prior that draws them together. The
    inner folds then set the noise, since the likelihood mistakes near-duplicate plots for signal.
    """
    relevance, noise = _maximise_likelihood(_distinct_rows(rows).at_most(GP_LIKELIHOOD_ROWS))

    def trial(chosen: Parameters) -> Tuned:
        scaled = relevance * chosen["factor"]
        basis = _gp_basis(rows, scaled)[0]
        tuned = best_penalty(rows, basis, noise * 2.0 ** np.arange(-1, 6))
        return Tuned(tuned.parameters | {"relevance": scaled.tolist()}, tuned.held_out)

    return coordinate_search(rows, {"factor": Axis((0.25, 0.5, 1.0), 1.0)}, trial)


def fit_gp(rows: Rows, parameters: Parameters) -> BasisSum:
    relevance = np.array(parameters["relevance"])
    basis, centres, root = _gp_basis(rows, relevance)
    intercepts, slopes = ridge_path(basis, rows.y, np.array([parameters["penalty"]]))
    weights = solve_triangular(root.T, slopes[0])
    centre, scale = standard(rows.x)
    return BasisSum.radial(centres, centre, scale * relevance, weights, intercepts[0])


def _distinct_rows(rows: Rows) -> Rows:
    """Without repeats of a row, which would say that there is no noise."""
    return rows.take(np.sort(np.unique(rows.x, axis=0, return_index=True)[1]))


def _gp_basis(rows: Rows, relevance: Floats) -> tuple[Floats, Floats, Floats]:
    """Nyström features, on which ridge regression approximates the Gaussian process.

    Also gives their centres, and the Cholesky factor of the kernel among those.
    """
    centre, scale = standard(rows.x)
    centres = (_distinct_rows(rows).at_most(GP_MOST_CENTRES).x - centre) * scale * relevance
    root = cholesky(_rbf(centres, centres) + GP_JITTER * np.eye(len(centres)), lower=True)
    towards = _rbf(centres, (rows.x - centre) * scale * relevance)
    return solve_triangular(root, towards, lower=True).T, centres, root


def _rbf(a: Floats, b: Floats) -> Floats:
    return np.exp(a @ b.T - 0.5 * (a**2).sum(axis=1)[:, None] - 0.5 * (b**2).sum(axis=1))


def _maximise_likelihood(rows: Rows) -> tuple[Floats, float]:
    """The inverse length scales, and the ratio of noise to signal variance."""
    x, count = standardised(rows.x), len(rows)
    mean, spread = target_scale(rows.y)
    y = (rows.y - mean) / spread
    usual = np.log(0.5 / np.sqrt(rows.width))
    freedom = np.interp(count / rows.width, GP_ROWS_A_COLUMN, GP_PRIOR_SPREADS)

    def cost(logs: Floats) -> tuple[float, Floats]:
        noise, z = np.exp(logs[0]), x * np.exp(logs[1:])
        signal = _rbf(z, z)
        root = cholesky(signal + noise * np.eye(count), lower=True, check_finite=False)
        half = lapack.dpotri(root, lower=True)[0]
        inverse = half + np.tril(half, -1).T
        alpha = inverse @ y
        variance = y @ alpha / count + 1e-12  # the signal's, at its own optimum
        slope = inverse - np.outer(alpha, alpha / variance)
        pull = slope * signal
        of_lengths = (z * (pull @ z)).sum(axis=0) - pull.sum(axis=0) @ z**2
        apart, shift = logs[1:] - logs[1:].mean(), logs[1:].mean() - usual
        prior = 0.5 * (apart @ apart / freedom**2 + shift**2)
        of_prior = apart / freedom**2 + shift / rows.width
        value = 0.5 * count * np.log(variance) + np.log(root.diagonal()).sum() + prior
        return value, np.append(0.5 * noise * np.trace(slope), of_lengths + of_prior)

    start = np.append(np.log(0.5), np.full(rows.width, usual))
    limits = [(np.log(1e-3), np.log(100))] + [(usual - 6, usual + 4)] * rows.width
    options = {"maxiter": 25, "ftol": 1e-4}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x
    return np.exp(best[1:]), float(np.exp(best[0]))


def tune_ann(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.ann
    axes = {
        "decay": axis(given.decay, (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0), 10.0),
        "activation": axis(given.activation, ("tanh", "logistic", "relu"), "tanh"),
        "neurons": axis(given.neurons, (3, 6, 12, 25, 50), 6),
    }
    return coordinate_search(
        rows, axes, partial(across_folds, rows, fit_ann, most_rows=ANN_TUNING_ROWS)
    )


def ann_estimator(parameters: Parameters, seed: int) -> Any:
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(
        hidden_layer_sizes=(parameters["neurons"],),
        activation=parameters["activation"],
        alpha=parameters["decay"],
        solver="lbfgs",
        max_iter=100,
        tol=1e-3,
        random_state=seed,
    )


def fit_ann(rows: Rows, parameters: Parameters) -> BasisSum:
    """A network with one hidden layer."""
    centre, scale = standard(rows.x)
    mean, spread = target_scale(rows.y)
    fitted = ann_estimator(parameters, rows.seed).fit(
        (rows.x - centre) * scale, (rows.y - mean) / spread
    )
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


def tune_knn(rows: Rows, settings: TrainSettings) -> Tuned:
    parameters = {"neighbours": settings.knn.neighbours, "power": settings.knn.power}
    if settings.knn.neighbours:
        return across_folds(rows, fit_knn, parameters)
    most = min(MOST_NEIGHBOURS, *(len(train) for train, _ in rows.folds))
    held_out = np.full((most, len(rows)), np.nan)
    for train, test in rows.folds:
        widest = fit_knn(rows.take(train), parameters | {"neighbours": most})
        held_out[:, test] = widest.running_means(rows.take(test).pixels, first=1)
    trials = [Tuned(parameters | {"neighbours": k}, one) for k, one in enumerate(held_out, 1)]
    return best_of(rows, trials)


def fit_knn(rows: Rows, parameters: Parameters) -> Neighbours:
    """k nearest neighbours by Mahalanobis distance, weighted by inverse distance."""
    centre, scale = standard(rows.x)
    _, spreads, axes = np.linalg.svd((rows.x - centre) * scale, full_matrices=False)
    real = spreads**2 > LEAST_VARIANCE * spreads[0] ** 2
    whitening = axes[real] / spreads[real, None] * np.sqrt(len(rows) - 1) * scale
    return Neighbours(
        centre=centre,
        whitening=whitening,
        points=whitening @ (rows.x - centre).T,
        targets=rows.y,
        count=min(parameters["neighbours"], len(rows)),
        power=parameters["power"],
    )
