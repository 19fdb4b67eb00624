"""Families that are linear in their terms: least squares, ridge regression and an additive model.

Ridge regression penalises the squared slopes of standardised columns. The additive model (`gam`)
gives each column a line and a few smooth steps, and fits those by ridge regression.
"""

from typing import Any

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows, standard, standardised
from gee_agb.models.families.tuning import Parameters, Tuned, across_folds, best_of
from gee_agb.models.predictors import Additive, Linear
from gee_agb.models.regression import least_squares
from gee_agb.models.settings import TrainSettings

MOST_POINTS = 5000  # kept for the residual plots

PENALTIES = np.geomspace(1e-2, 1e5, 22)

GAM_STEPS = 5  # for each column, or fewer where there would be more than MOST_TERMS
MOST_TERMS = 1200
GAM_KNOTS = 33
TRIMMED = 0.005  # of each tail; a curve is level beyond, so that outlying pixels do not extrapolate


def tune_linear(rows: Rows, settings: TrainSettings) -> Tuned:
    return across_folds(rows, fit_linear, {})


def fit_linear(rows: Rows, parameters: Parameters) -> Linear:
    fitted = least_squares(rows.x, rows.y)
    return Linear(intercept=fitted.estimates[0], slopes=fitted.slopes(rows.width))


def describe_linear(rows: Rows, parameters: Parameters, predictor: Linear) -> dict[str, Any]:
    fitted = least_squares(rows.x, rows.y)
    names = [rows.names[column] for column in fitted.used]
    table = {
        "term": ["intercept", *names],
        "estimate": fitted.estimates.tolist(),
        "error": fitted.errors.tolist(),
        "t": fitted.t_values.tolist(),
        "p": fitted.p_values.tolist(),
        "vif": [None, *fitted.vif.tolist()],
    }
    terms = [
        f" {'-' if slope < 0 else '+'} {abs(slope):.7g} * {name}"
        for slope, name in zip(fitted.estimates[1:], names, strict=True)
    ]
    variance = (fitted.residuals**2).sum() / fitted.freedom
    spread = np.sqrt(np.maximum(variance * (1 - fitted.leverage), 1e-300))
    shown = slice(None, None, -(-len(rows) // MOST_POINTS))
    return {
        "equation": f"{fitted.estimates[0]:.7g}{''.join(terms)}",
        "terms": [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)],
        "aliased": [name for name in rows.names if name not in names],
        "residuals": {
            "fitted": (rows.y - fitted.residuals)[shown].tolist(),
            "residual": fitted.residuals[shown].tolist(),
            "standardised": (fitted.residuals / spread)[shown].tolist(),
            "leverage": fitted.leverage[shown].tolist(),
        },
    }


def tune_ridge(rows: Rows, settings: TrainSettings) -> Tuned:
    return best_penalty(rows, standardised(rows.x), PENALTIES)


def fit_ridge(rows: Rows, parameters: Parameters) -> Linear:
    centre, scale = standard(rows.x)
    intercepts, slopes = ridge_path(
        (rows.x - centre) * scale, rows.y, np.array([parameters["penalty"]])
    )
    return Linear(intercept=intercepts[0] - slopes[0] @ (scale * centre), slopes=slopes[0] * scale)


def best_penalty(rows: Rows, x: Floats, penalties: Floats) -> Tuned:
    held_out = np.full((len(penalties), len(rows)), np.nan)
    for train, test in rows.folds:
        intercepts, slopes = ridge_path(x[train], rows.y[train], penalties)
        held_out[:, test] = intercepts[:, None] + slopes @ x[test].T
    pairs = zip(penalties.tolist(), held_out, strict=True)
    return best_of(rows, [Tuned({"penalty": penalty}, one) for penalty, one in pairs])


def ridge_path(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """The intercept and the slopes for each penalty, from one decomposition."""
    centre = x.mean(axis=0)
    x = x - centre
    wide = x.shape[1] > len(x)
    variances, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    moments = (y - y.mean()) if wide else (y - y.mean()) @ x
    solved = (moments @ axes / (variances + penalties[:, None])) @ axes.T
    slopes = solved @ x if wide else solved
    return y.mean() - slopes @ centre, slopes


def tune_gam(rows: Rows, settings: TrainSettings) -> Tuned:
    trials = []
    for bend in (0.3, 1.0):
        terms = _gam_terms(rows, rows.x, bend).reshape(len(rows), -1)
        tuned = best_penalty(rows, terms, PENALTIES)
        trials.append(Tuned(tuned.parameters | {"bend": bend}, tuned.held_out))
    return best_of(rows, trials)


def fit_gam(rows: Rows, parameters: Parameters) -> Additive:
    terms = _gam_terms(rows, rows.x, parameters["bend"])
    penalty = np.array([parameters["penalty"]])
    intercepts, slopes = ridge_path(terms.reshape(len(rows), -1), rows.y, penalty)
    lows, highs = _gam_ends(rows)
    at_knots = _gam_terms(rows, np.linspace(lows, highs, GAM_KNOTS), parameters["bend"])
    heights = (at_knots * slopes.reshape(terms.shape[1:])).sum(axis=2)
    return Additive(intercept=intercepts[0], lows=lows, highs=highs, heights=heights.T)


def _gam_ends(rows: Rows) -> tuple[Floats, Floats]:
    lows, highs = np.quantile(rows.x, [TRIMMED, 1 - TRIMMED], axis=0)
    return lows, np.where(highs > lows, highs, lows + np.abs(lows) + 1)


def _gam_terms(rows: Rows, x: Floats, bend: float) -> Floats:
    """(points, columns, terms). A small `bend` penalises the steps more than the line."""
    centre, scale = standard(rows.x)
    z = ((np.clip(x, *_gam_ends(rows)) - centre) * scale)[:, :, None]
    count = int(np.clip(MOST_TERMS // rows.width - 1, 0, GAM_STEPS))
    levels = (np.arange(count) + 0.5) / max(count, 1)
    middles = np.quantile((rows.x - centre) * scale, levels, axis=0)
    return np.concatenate([z, bend * np.tanh(1.5 * (z - middles.T))], axis=2)
