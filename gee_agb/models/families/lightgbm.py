"""Gradient boosting with LightGBM."""

from collections.abc import Iterator

import lightgbm
import numpy as np

from gee_agb.kernels.trees import from_lightgbm
from gee_agb.models.families import boosting
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.predictors import TreeSum
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return boosting.tune_boosting(rows, settings.lightgbm, _stages)


def fit(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_lightgbm(boosted(rows, parameters)))


def boosted(rows: Rows, parameters: Parameters) -> lightgbm.Booster:
    booster = _start(rows, parameters)
    for _ in range(parameters["trees"]):
        booster.update()
    return booster


def _stages(rows: Rows, x: Floats, parameters: Parameters, step: int) -> Iterator[Floats]:
    booster = _start(rows, parameters)
    total = np.zeros(len(x))
    while True:
        done = booster.current_iteration()
        for _ in range(step):
            booster.update()
        if booster.current_iteration() > done:  # a round that finds no split adds no tree
            total = total + booster.predict(x, start_iteration=done, num_threads=1)
        yield total


def _start(rows: Rows, parameters: Parameters) -> lightgbm.Booster:
    options = {
        "objective": "regression",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "num_leaves": min(2 ** parameters["depth"], 256),
        "min_data_in_leaf": boosting.min_leaf(rows, parameters),
        "bagging_fraction": parameters["row_share"],
        "bagging_freq": 1,
        "feature_fraction_bynode": parameters["column_share"],
        "max_bin": boosting.bins(rows),
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": rows.seed,
        "verbosity": -1,
    }
    return lightgbm.Booster(options, lightgbm.Dataset(rows.x, rows.y, params=options))
