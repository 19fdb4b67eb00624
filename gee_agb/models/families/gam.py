"""An additive model: a line and a few gentle steps for each column, fitted by ridge regression."""

import numpy as np

from gee_agb.models.families import ridge
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import best_of
from gee_agb.models.predictors import Additive
from gee_agb.models.rows import Rows, standard
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats

STEPS = 5  # for each column, or fewer where there would be more than MOST_TERMS
MOST_TERMS = 1200
KNOTS = 33
TRIMMED = 0.005  # of each tail; a curve is level beyond, so that an odd pixel cannot run away


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    trials = []
    for bend in (0.3, 1.0):
        terms = _terms(rows, rows.x, bend).reshape(len(rows), -1)
        tuned = ridge.best_penalty(rows, terms, ridge.PENALTIES)
        trials.append(Tuned(tuned.parameters | {"bend": bend}, tuned.held_out))
    return best_of(rows, trials)


def fit(rows: Rows, parameters: Parameters) -> Additive:
    terms = _terms(rows, rows.x, parameters["bend"])
    penalty = np.array([parameters["penalty"]])
    intercepts, slopes = ridge.path(terms.reshape(len(rows), -1), rows.y, penalty)
    lows, highs = _ends(rows)
    at_knots = _terms(rows, np.linspace(lows, highs, KNOTS), parameters["bend"])
    heights = (at_knots * slopes.reshape(terms.shape[1:])).sum(axis=2)
    return Additive(intercept=intercepts[0], lows=lows, highs=highs, heights=heights.T)


def _ends(rows: Rows) -> tuple[Floats, Floats]:
    lows, highs = np.quantile(rows.x, [TRIMMED, 1 - TRIMMED], axis=0)
    return lows, np.where(highs > lows, highs, lows + np.abs(lows) + 1)


def _terms(rows: Rows, x: Floats, bend: float) -> Floats:
    """(points, columns, terms). A small `bend` penalises the steps more than the line."""
    centre, scale = standard(rows.x)
    z = ((np.clip(x, *_ends(rows)) - centre) * scale)[:, :, None]
    count = int(np.clip(MOST_TERMS // rows.width - 1, 0, STEPS))
    levels = (np.arange(count) + 0.5) / max(count, 1)
    middles = np.quantile((rows.x - centre) * scale, levels, axis=0)
    return np.concatenate([z, bend * np.tanh(1.5 * (z - middles.T))], axis=2)
