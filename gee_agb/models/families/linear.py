"""Multiple linear regression."""

from typing import Any

import numpy as np

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import across_folds
from gee_agb.models.predictors import Linear
from gee_agb.models.regression import least_squares
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings

MOST_POINTS = 5000  # kept for the residual plots


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return across_folds(rows, fit, {})


def fit(rows: Rows, parameters: Parameters) -> Linear:
    fitted = least_squares(rows.x, rows.y)
    return Linear(intercept=fitted.estimates[0], slopes=fitted.slopes(rows.width))


def describe(rows: Rows, parameters: Parameters, predictor: Linear) -> dict[str, Any]:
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
