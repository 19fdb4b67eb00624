"""Linear regression with a penalty on the squared slopes of standardised columns."""

import numpy as np

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import best_of
from gee_agb.models.predictors import Linear
from gee_agb.models.rows import Rows, standard, standardised
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats

PENALTIES = np.geomspace(1e-2, 1e5, 22)


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return best_penalty(rows, standardised(rows.x), PENALTIES)


def fit(rows: Rows, parameters: Parameters) -> Linear:
    centre, scale = standard(rows.x)
    intercepts, slopes = path((rows.x - centre) * scale, rows.y, np.array([parameters["penalty"]]))
    return Linear(intercept=intercepts[0] - slopes[0] @ (scale * centre), slopes=slopes[0] * scale)


def best_penalty(rows: Rows, x: Floats, penalties: Floats) -> Tuned:
    held_out = np.full((len(penalties), len(rows)), np.nan)
    for train, test in rows.folds:
        intercepts, slopes = path(x[train], rows.y[train], penalties)
        held_out[:, test] = intercepts[:, None] + slopes @ x[test].T
    pairs = zip(penalties.tolist(), held_out, strict=True)
    return best_of(rows, [Tuned({"penalty": penalty}, one) for penalty, one in pairs])


def path(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """The intercept and the slopes for each penalty, from one decomposition."""
    centre = x.mean(axis=0)
    x = x - centre
    wide = x.shape[1] > len(x)
    variances, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    moments = (y - y.mean()) if wide else (y - y.mean()) @ x
    solved = (moments @ axes / (variances + penalties[:, None])) @ axes.T
    slopes = solved @ x if wide else solved
    return y.mean() - slopes @ centre, slopes
