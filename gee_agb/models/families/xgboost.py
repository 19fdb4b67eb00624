"""Gradient boosting with XGBoost."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import xgboost

from gee_agb.kernels.trees import from_xgboost
from gee_agb.models.families import boosting
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.predictors import TreeSum
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return boosting.tune_boosting(rows, settings.xgboost, _stages)


def fit(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_xgboost(boosted(rows, parameters)))


def boosted(rows: Rows, parameters: Parameters) -> xgboost.Booster:
    return next(_boosters(rows, parameters, parameters["trees"]))


def _stages(rows: Rows, x: Floats, parameters: Parameters, step: int) -> Iterator[Floats]:
    for booster in _boosters(rows, parameters, step):
        yield booster.inplace_predict(x).astype(np.float64)


def _boosters(rows: Rows, parameters: Parameters, step: int) -> Iterator[xgboost.Booster]:
    """One booster, after every `step` rounds."""
    options = {
        "objective": "reg:squarederror",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "min_child_weight": boosting.min_leaf(rows, parameters),
        "subsample": parameters["row_share"],
        "colsample_bynode": parameters["column_share"],
        "max_bin": boosting.bins(rows),
        "nthread": 1,
        "seed": rows.seed,
        "seed_per_iteration": True,  # boosters on one thread share a generator
        "verbosity": 0,
    }
    table = xgboost.DMatrix(rows.x, rows.y, nthread=1)
    booster = xgboost.Booster(options, [table])
    for done in count(1):
        booster.update(table, done - 1)
        if done % step == 0:
            yield booster
