"""What random forests and extra trees share: scouts tune them, and scikit-learn fits them."""

import math
from typing import Any

import numpy as np
from sklearn import config_context

from gee_agb.kernels.trees import from_sklearn
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import axis, climb
from gee_agb.models.predictors import TreeSum
from gee_agb.models.rows import Rows
from gee_agb.models.scouts import Scouts
from gee_agb.models.settings import ForestSettings

MAX_DEPTH = 50  # the deepest that Earth Engine is known to take
MAX_NODES = 200_000  # about 7 MB of the 10 MB that one Earth Engine request may hold
TREES = 300
SCOUT_TREES = 300


def tune_forest(rows: Rows, settings: ForestSettings, extra: bool, alone: bool) -> Tuned:
    """A forest that is not `alone` is one of a blend's two, and gets half the trees and nodes.

    There the random forest is the member to fall back on, so it is spared the noise of tuning.
    """
    fixed = {
        "trees": settings.trees or (TREES if alone else TREES // 2),
        "rows_per_tree": settings.rows_per_tree,
    }
    drawn = min(len(rows), settings.rows_per_tree)
    least = math.ceil(1.3 * drawn * (settings.trees or TREES) / MAX_NODES)
    leaves = sorted({max(least, leaf) for leaf in (1, 2, 3, 5, 8, 13, 20, 35)})
    tries = sorted({max(1, int(rows.width * share)) for share in (1 / 10, 1 / 6, 1 / 3, 2 / 3, 1)})
    first_leaf = max(least, 3 if extra else 5)
    first_tries = max(1, rows.width * (1 if alone and not extra else 2) // 3)
    if not (alone or extra):
        leaves, tries = [first_leaf], [first_tries]
    fixed_tries = settings.features_per_split and min(settings.features_per_split, rows.width)
    axes = {
        "min_leaf": axis(settings.min_leaf, leaves, first_leaf),
        "features_per_split": axis(fixed_tries, tries, first_tries),
    }
    scouts = Scouts(rows, settings.rows_per_tree)
    trees = SCOUT_TREES if len(rows) <= 2000 else SCOUT_TREES // 4

    def trial(chosen: Parameters) -> Tuned:
        leaf, tries = chosen["min_leaf"], chosen["features_per_split"]
        held_out = scouts.grow(trees, tries=tries, min_leaf=leaf, extra=extra).held_out
        return Tuned(fixed | chosen, held_out)

    return climb(rows, axes, trial)


def fit_forest(rows: Rows, parameters: Parameters, tree_class: Any, bootstrap: bool) -> TreeSum:
    """Trees are fitted one by one: on a few hundred rows, scikit-learn's forest classes spend
    most of their time cloning and checking."""
    x = np.asfortranarray(rows.x, np.float32)
    random = np.random.RandomState(rows.seed)
    drawn = min(len(rows), parameters["rows_per_tree"])
    trees = []
    with config_context(skip_parameter_validation=True):
        for _ in range(parameters["trees"]):
            bag = random.choice(len(rows), drawn, replace=bootstrap)
            tree = tree_class(
                max_features=parameters["features_per_split"],
                min_samples_leaf=parameters["min_leaf"],
                max_depth=MAX_DEPTH,
                random_state=random,
            )
            weights = np.bincount(bag, minlength=len(rows)).astype(np.float64)
            trees.append(tree.fit(x, rows.y, sample_weight=weights, check_input=False))
    return TreeSum.of(from_sklearn(trees))
