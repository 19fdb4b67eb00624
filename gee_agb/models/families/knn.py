"""k nearest neighbours by Mahalanobis distance, weighted by inverse distance."""

import numpy as np

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import across_folds, best_of
from gee_agb.models.predictors import Neighbours
from gee_agb.models.rows import Rows, standard
from gee_agb.models.settings import TrainSettings

MOST_NEIGHBOURS = 50
LEAST_VARIANCE = 1e-8  # of the largest axis; anything smaller is an exact sum of other columns


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    parameters = {"neighbours": settings.knn.neighbours, "power": settings.knn.power}
    if settings.knn.neighbours:
        return across_folds(rows, fit, parameters)
    most = min(MOST_NEIGHBOURS, *(len(train) for train, _ in rows.folds))
    held_out = np.full((most, len(rows)), np.nan)
    for train, test in rows.folds:
        widest = fit(rows.take(train), parameters | {"neighbours": most})
        held_out[:, test] = widest.running_means(rows.take(test).pixels, first=1)
    trials = [Tuned(parameters | {"neighbours": k}, one) for k, one in enumerate(held_out, 1)]
    return best_of(rows, trials)


def fit(rows: Rows, parameters: Parameters) -> Neighbours:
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
