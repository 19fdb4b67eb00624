"""Gradient boosting with LightGBM and XGBoost.

To tune the number of trees, all inner folds boost in step until the held-out error stops falling.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from gee_agb.kernels.trees import from_lightgbm, from_xgboost
from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows
from gee_agb.models.families.tuning import WORTHWHILE, Parameters, Tuned, axis, coordinate_search
from gee_agb.models.predictors import TreeSum
from gee_agb.models.settings import BoostingSettings, TrainSettings

MOST_ROUNDS = 1000
PATIENCE = 2  # steps without a gain
SHARES = {"row_share": 0.7, "column_share": 0.5}  # rows per tree, and columns per split

# `stages(rows, x, parameters, step)` boosts on `rows`, and predicts `x` after every `step` rounds.
Stages = Callable[[Rows, Floats, Parameters, int], Iterator[Floats]]


def tune_boosting(rows: Rows, settings: BoostingSettings, stages: Stages) -> Tuned:
    step = settings.trees or int(np.clip(0.8 / settings.learning_rate, 1, MOST_ROUNDS))
    fixed = {"learning_rate": settings.learning_rate, "min_leaf": settings.min_leaf} | SHARES

    def trial(chosen: Parameters) -> Tuned:
        parameters = fixed | chosen
        runs = [stages(rows.take(fit), rows.x[test], parameters, step) for fit, test in rows.folds]
        kept: list[Tuned] = []
        for rounds in range(step, (settings.trees or MOST_ROUNDS) + 1, step):
            held_out = np.full(len(rows), np.nan)
            for run, (_, test) in zip(runs, rows.folds, strict=True):
                held_out[test] = next(run)
            if not kept or rows.loss(held_out) < WORTHWHILE * rows.loss(kept[-1].held_out):
                kept.append(Tuned(parameters | {"trees": rounds}, held_out))
            elif rounds >= kept[-1].parameters["trees"] + PATIENCE * step:
                break
        return kept[-1]

    depth = axis(settings.depth, (1, 2, 3, 4, 6, 8), 3 if len(rows) <= 2000 else 6)
    return coordinate_search(rows, {"depth": depth}, trial)


def _bins(rows: Rows) -> int:
    """Fewer bins are quicker, and lose nothing on a small table."""
    return 63 if len(rows) <= 2000 else 255


def _min_leaf(rows: Rows, parameters: Parameters) -> int:
    """The setting, or less where it would leave a small table unsplit."""
    return max(1, min(parameters["min_leaf"], len(rows) // 6))


def tune_lightgbm(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_boosting(rows, settings.lightgbm, _lightgbm_stages)


def fit_lightgbm(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_lightgbm(lightgbm_booster(rows, parameters)))


def lightgbm_booster(rows: Rows, parameters: Parameters) -> Any:
    booster = _new_lightgbm(rows, parameters)
    for _ in range(parameters["trees"]):
        booster.update()
    return booster


def _lightgbm_stages(rows: Rows, x: Floats, parameters: Parameters, step: int) -> Iterator[Floats]:
    booster = _new_lightgbm(rows, parameters)
    total = np.zeros(len(x))
    while True:
        done = booster.current_iteration()
        for _ in range(step):
            booster.update()
        if booster.current_iteration() > done:  # a round that finds no split adds no tree
            total = total + booster.predict(x, start_iteration=done, num_threads=1)
        yield total


def _new_lightgbm(rows: Rows, parameters: Parameters) -> Any:
    import lightgbm

    options = {
        "objective": "regression",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "num_leaves": min(2 ** parameters["depth"], 256),
        "min_data_in_leaf": _min_leaf(rows, parameters),
        "bagging_fraction": parameters["row_share"],
        "bagging_freq": 1,
        "feature_fraction_bynode": parameters["column_share"],
        "max_bin": _bins(rows),
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": rows.seed,
        "verbosity": -1,
    }
    return lightgbm.Booster(options, lightgbm.Dataset(rows.x, rows.y, params=options))


def tune_xgboost(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_boosting(rows, settings.xgboost, _xgboost_stages)


def fit_xgboost(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_xgboost(xgboost_booster(rows, parameters)))


def xgboost_booster(rows: Rows, parameters: Parameters) -> Any:
    return next(_xgboost_rounds(rows, parameters, parameters["trees"]))


def _xgboost_stages(rows: Rows, x: Floats, parameters: Parameters, step: int) -> Iterator[Floats]:
    for booster in _xgboost_rounds(rows, parameters, step):
        yield booster.inplace_predict(x).astype(np.float64)


def _xgboost_rounds(rows: Rows, parameters: Parameters, step: int) -> Iterator[Any]:
    """One booster, after every `step` rounds."""
    import xgboost

    options = {
        "objective": "reg:squarederror",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "min_child_weight": _min_leaf(rows, parameters),
        "subsample": parameters["row_share"],
        "colsample_bynode": parameters["column_share"],
        "max_bin": _bins(rows),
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
