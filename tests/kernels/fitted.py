"""Small models of every library and shape, fitted to simulated plots."""

from dataclasses import dataclass
from functools import cache

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from gee_agb.kernels.trees import TreeEnsemble, from_lightgbm, from_sklearn, from_xgboost

NAMES = ["nir", "B8A", "class_code", "tiny"]


def simulated_plots(count=300):
    """Rounded reflectance, large values of both signs, whole numbers round 0, and tiny values."""
    z = np.random.default_rng(0).normal(size=(count, 4))
    columns = [np.round(0.3 + 0.05 * z[:, 0], 4), 1e7 * z[:, 1], np.round(z[:, 2]), 1e-6 * z[:, 3]]
    return np.column_stack(columns).astype(np.float32), 120 + z @ [30, -20, 25, 10]


@dataclass
class Fitted:
    ensemble: TreeEnsemble
    predict: object  # the library's own, of a table of rows
    tolerance: float


def fit_sklearn(kind=RandomForestRegressor, **settings):
    forest = kind(7, random_state=0, **settings).fit(*simulated_plots())
    return Fitted(from_sklearn(forest), forest.predict, 1e-11)


def train_lightgbm(dataset=None, **settings):
    settings = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 3, **settings}
    return lightgbm.train(settings, dataset or lightgbm.Dataset(*simulated_plots()), 15)


def fit_lightgbm(**settings):
    booster = train_lightgbm(**settings)
    return Fitted(from_lightgbm(booster), lambda rows: booster.predict(rows, num_threads=1), 1e-11)


def train_xgboost(matrix=None, **settings):
    matrix = matrix or xgboost.DMatrix(*simulated_plots(), nthread=1)
    return xgboost.train({"nthread": 1, **settings}, matrix, 15)


def fit_xgboost(**settings):
    booster = train_xgboost(**settings)
    return Fitted(from_xgboost(booster), booster.inplace_predict, 2e-4)  # it adds in float32


MODELS = {
    "forest": fit_sklearn,
    "extra trees": lambda: fit_sklearn(ExtraTreesRegressor),
    "forest, depth-limited": lambda: fit_sklearn(max_depth=3),
    "forest, leaf-limited": lambda: fit_sklearn(max_leaf_nodes=20),
    "forest, single-leaf": lambda: fit_sklearn(min_samples_split=1000),
    "lightgbm, depth-limited": lambda: fit_lightgbm(max_depth=3),
    "lightgbm, leaf-limited": lambda: fit_lightgbm(num_leaves=20),
    "lightgbm, single-leaf": lambda: fit_lightgbm(min_data_in_leaf=1000),
    "lightgbm, median": lambda: fit_lightgbm(objective="l1"),
    "lightgbm, dropout": lambda: fit_lightgbm(boosting="dart", drop_rate=0.5),
    "lightgbm, averaged": lambda: fit_lightgbm(boosting="rf", subsample=0.6, subsample_freq=1),
    "xgboost, depth-limited": lambda: fit_xgboost(max_depth=4),
    "xgboost, leaf-limited": lambda: fit_xgboost(
        max_depth=0, max_leaves=20, grow_policy="lossguide"
    ),
    "xgboost, single-leaf": lambda: fit_xgboost(min_child_weight=1000),
    "xgboost, pruned": lambda: fit_xgboost(tree_method="exact", gamma=3000),
}


@cache
def fitted(name):
    return MODELS[name]()
