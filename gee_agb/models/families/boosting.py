"""Gradient boosting with LightGBM and XGBoost.

To tune the number of trees, all inner folds boost in step until the held-out error stops falling.
Those trials run in a kernel of our own, and the trees that are kept are the library's.
"""

from typing import Any

import numpy as np

from gee_agb.kernels.boost import binned, boost
from gee_agb.kernels.trees import from_lightgbm, from_xgboost
from gee_agb.models.data import Rows
from gee_agb.models.families.tuning import WORTHWHILE, Parameters, Tuned, axis, coordinate_search
from gee_agb.models.predictors import TreeSum
from gee_agb.models.settings import BoostingSettings, TrainSettings

MOST_ROUNDS = 1000
PATIENCE = 2  # steps without a gain
SHARES = {"row_share": 0.7, "column_share": 0.5}  # rows per tree, and columns per split


def tune_boosting(rows: Rows, settings: BoostingSettings) -> Tuned:
    step = settings.trees or int(np.clip(0.8 / settings.learning_rate, 1, MOST_ROUNDS))
    fixed = {"learning_rate": settings.learning_rate, "min_leaf": settings.min_leaf} | SHARES
    shares = (float(settings.learning_rate), SHARES["row_share"], SHARES["column_share"])
    bins = [binned(rows.x, fit, _bins(len(fit)) // 2 + 1) for fit, _ in rows.folds]

    def trial(chosen: Parameters) -> Tuned:
        parameters = fixed | chosen
        totals = [np.full(len(rows), rows.y[fit].mean()) for fit, _ in rows.folds]
        state = np.random.default_rng(rows.seed).integers(2**62, size=1, dtype=np.uint64)
        kept: list[Tuned] = []
        for rounds in range(step, (settings.trees or MOST_ROUNDS) + 1, step):
            held_out = np.full(len(rows), np.nan)
            for own, total, (fit, test) in zip(bins, totals, rows.folds, strict=True):
                growth = (step, chosen["depth"], _min_leaf(len(fit), parameters), shares)
                boost(own, rows.y, fit, test, total, *growth, state)
                held_out[test] = total[test]
            if not kept or rows.loss(held_out) < WORTHWHILE * rows.loss(kept[-1].held_out):
                kept.append(Tuned(parameters | {"trees": rounds}, held_out))
            elif rounds >= kept[-1].parameters["trees"] + PATIENCE * step:
                break
        return kept[-1]

    depth = axis(settings.depth, (1, 2, 3, 4, 6, 8), 3 if len(rows) <= 2000 else 6)
    return coordinate_search(rows, {"depth": depth}, trial)


def _bins(count: int) -> int:
    """Fewer bins are quicker, and lose nothing on a small table."""
    return 63 if count <= 2000 else 255


def _min_leaf(count: int, parameters: Parameters) -> int:
    """The setting, or less where it would leave a small table unsplit."""
    return max(1, min(parameters["min_leaf"], count // 6))


def tune_lightgbm(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_boosting(rows, settings.lightgbm)


def fit_lightgbm(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_lightgbm(lightgbm_booster(rows, parameters)))


def lightgbm_booster(rows: Rows, parameters: Parameters) -> Any:
    import lightgbm

    options = {
        "objective": "regression",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "num_leaves": min(2 ** parameters["depth"], 256),
        "min_data_in_leaf": _min_leaf(len(rows), parameters),
        "bagging_fraction": parameters["row_share"],
        "bagging_freq": 1,
        "feature_fraction_bynode": parameters["column_share"],
        "max_bin": _bins(len(rows)),
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": rows.seed,
        "verbosity": -1,
    }
    booster = lightgbm.Booster(options, lightgbm.Dataset(rows.x, rows.y, params=options))
    for _ in range(parameters["trees"]):
        booster.update()
    return booster


def tune_xgboost(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_boosting(rows, settings.xgboost)


def fit_xgboost(rows: Rows, parameters: Parameters) -> TreeSum:
    return TreeSum.of(from_xgboost(xgboost_booster(rows, parameters)))


def xgboost_booster(rows: Rows, parameters: Parameters) -> Any:
    import xgboost

    options = {
        "objective": "reg:squarederror",
        "learning_rate": parameters["learning_rate"],
        "max_depth": parameters["depth"],
        "min_child_weight": _min_leaf(len(rows), parameters),
        "subsample": parameters["row_share"],
        "colsample_bynode": parameters["column_share"],
        "max_bin": _bins(len(rows)),
        "nthread": 1,
        "seed": rows.seed,
        "seed_per_iteration": True,  # boosters on one thread share a generator
        "verbosity": 0,
    }
    table = xgboost.DMatrix(rows.x, rows.y, nthread=1)
    booster = xgboost.Booster(options, [table])
    for done in range(parameters["trees"]):
        booster.update(table, done)
    return booster
