"""Gaussian process regression with a length scale for each column.

The length scales maximise the marginal likelihood, under a prior that draws them together.
The inner folds then set the noise, since the likelihood takes a plot's twin for signal.
"""

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from gee_agb.models.families import ridge
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import Axis, climb
from gee_agb.models.predictors import BasisSum
from gee_agb.models.rows import Rows, standard, standardised, target_scale
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats

LIKELIHOOD_ROWS = 800
MOST_CENTRES = 300  # mapping time is in proportion
PRIOR_SPREAD = 0.3  # of the logarithms of the length scales
JITTER = 1e-8


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    relevance, noise = _most_likely(_one_row_a_place(rows).at_most(LIKELIHOOD_ROWS))

    def trial(chosen: Parameters) -> Tuned:
        stretched = relevance * chosen["stretch"]
        basis = _basis(rows, stretched)[0]
        tuned = ridge.best_penalty(rows, basis, noise * 2.0 ** np.arange(-1, 6))
        return Tuned(tuned.parameters | {"relevance": stretched.tolist()}, tuned.held_out)

    return climb(rows, {"stretch": Axis((0.25, 0.5, 1.0), 1.0)}, trial)


def fit(rows: Rows, parameters: Parameters) -> BasisSum:
    relevance = np.array(parameters["relevance"])
    basis, centres, root = _basis(rows, relevance)
    intercepts, slopes = ridge.path(basis, rows.y, np.array([parameters["penalty"]]))
    weights = solve_triangular(root.T, slopes[0])
    centre, scale = standard(rows.x)
    return BasisSum.radial(centres, centre, scale * relevance, weights, intercepts[0])


def _one_row_a_place(rows: Rows) -> Rows:
    """Without repeats of a row, which would say that there is no noise."""
    return rows.take(np.sort(np.unique(rows.x, axis=0, return_index=True)[1]))


def _basis(rows: Rows, relevance: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns on which ridge regression is the process, given its values at some centres."""
    centre, scale = standard(rows.x)
    centres = (_one_row_a_place(rows).at_most(MOST_CENTRES).x - centre) * scale * relevance
    root = cholesky(_kernel(centres, centres) + JITTER * np.eye(len(centres)), lower=True)
    towards = _kernel(centres, (rows.x - centre) * scale * relevance)
    return solve_triangular(root, towards, lower=True).T, centres, root


def _kernel(a: Floats, b: Floats) -> Floats:
    return np.exp(a @ b.T - 0.5 * (a**2).sum(axis=1)[:, None] - 0.5 * (b**2).sum(axis=1))


def _most_likely(rows: Rows) -> tuple[Floats, float]:
    """The inverse length scales, and the ratio of noise to signal variance."""
    x, count = standardised(rows.x), len(rows)
    mean, spread = target_scale(rows.y)
    y = (rows.y - mean) / spread
    usual = np.log(0.5 / np.sqrt(rows.width))

    def cost(logs: Floats) -> tuple[float, Floats]:
        noise, z = np.exp(logs[0]), x * np.exp(logs[1:])
        signal = _kernel(z, z)
        root = cholesky(signal + noise * np.eye(count), lower=True, check_finite=False)
        half = lapack.dpotri(root, lower=True)[0]
        inverse = half + np.tril(half, -1).T
        alpha = inverse @ y
        variance = y @ alpha / count + 1e-12  # the signal's, at its own optimum
        slope = inverse - np.outer(alpha, alpha / variance)
        pull = slope * signal
        of_lengths = (z * (pull @ z)).sum(axis=0) - pull.sum(axis=0) @ z**2
        apart, shift = logs[1:] - logs[1:].mean(), logs[1:].mean() - usual
        prior = 0.5 * (apart @ apart / PRIOR_SPREAD**2 + shift**2)
        of_prior = apart / PRIOR_SPREAD**2 + shift / rows.width
        value = 0.5 * count * np.log(variance) + np.log(root.diagonal()).sum() + prior
        return value, np.append(0.5 * noise * np.trace(slope), of_lengths + of_prior)

    start = np.append(np.log(0.5), np.full(rows.width, usual))
    limits = [(np.log(1e-3), np.log(100))] + [(usual - 6, usual + 4)] * rows.width
    options = {"maxiter": 25, "ftol": 1e-4}
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x
    return np.exp(best[1:]), float(np.exp(best[0]))
