"""Random forests (Breiman 2001) and extremely randomised trees (Geurts et al. 2006).

They are tuned on the out-of-bag error of throw-away forests.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.kernels.growth import Grower, Table, grow_tree
from gee_agb.kernels.out_of_bag import grow_out_of_bag
from gee_agb.kernels.trees import from_grown
from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows
from gee_agb.models.families.tuning import Parameters, Tuned, axis, coordinate_search
from gee_agb.models.predictors import TreeSum
from gee_agb.models.settings import ForestSettings, TrainSettings

EXTRA_TREES_BAG = 0.8  # extra trees are not bagged, so tuning leaves few rows out of the bag

MAX_NODES = 200_000  # about 7 MB of the 10 MB that one Earth Engine request may hold
TREES = 300
TUNING_TREES = 300


class OutOfBag(NamedTuple):
    held_out: Floats
    error: float  # mean squared, out of the bag
    importance: Floats


class OutOfBagForest:
    """Grows throw-away forests, for the errors and importances that steer tuning and selection.

    The rows are sorted once, for any number of forests on any of their columns.
    """

    def __init__(self, rows: Rows, rows_per_tree: int = 2000) -> None:
        self.rows = rows
        self._share = min(1.0, rows_per_tree / len(rows))
        self._table = Table.of(rows.x)
        self._scored = np.isin(np.arange(len(rows)), rows.scored)

    def grow(
        self,
        trees: int,
        columns: Indices | None = None,
        *,
        tries: int | None = None,
        min_leaf: int = 5,
        extra: bool = False,
        permute: bool = False,
        run: int = 0,
    ) -> OutOfBag:
        """The defaults are the usual ones: a third of the columns a split, 5 rows a leaf."""
        rows = self.rows
        table = self._table if columns is None else self._table.keep(columns)
        random = np.random.default_rng([rows.seed, run])
        shape = (trees, rows.group_ids.max() + 1)
        if extra:
            draws = (random.random(shape) < min(self._share, EXTRA_TREES_BAG)).astype(np.int64)
        else:
            draws = random.poisson(self._share, shape)
        draws[~draws.any(axis=1), 0] = 1
        growth = (tries or max(1, table.x.shape[1] // 3), min_leaf, extra, permute)
        total, votes, importance = grow_out_of_bag(
            table, rows.y, rows.group_ids, draws, self._scored, *growth, Grower.of(table, random)
        )
        held_out = np.where(votes > 0, total / np.maximum(votes, 1), rows.y.mean())
        return OutOfBag(held_out, rows.loss(held_out), importance)


def tune_forest(rows: Rows, settings: ForestSettings, extra: bool, alone: bool) -> Tuned:
    """`extra` asks for extra trees. `alone` is false for a forest that is only part of a blend.

    A blend has two forests, so each gets half the trees. Its random forest is the dependable
    member, and keeps the default settings because tuning on few plots adds noise.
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
    forest = OutOfBagForest(rows, settings.rows_per_tree)
    trees = TUNING_TREES if len(rows) <= 2000 else TUNING_TREES // 4

    def trial(chosen: Parameters) -> Tuned:
        leaf, tries = chosen["min_leaf"], chosen["features_per_split"]
        held_out = forest.grow(trees, tries=tries, min_leaf=leaf, extra=extra).held_out
        return Tuned(fixed | chosen, held_out)

    return coordinate_search(rows, axes, trial)


def fit_forest(rows: Rows, parameters: Parameters, extra: bool) -> TreeSum:
    random = np.random.default_rng(rows.seed)
    drawn = min(len(rows), parameters["rows_per_tree"])
    growth = (parameters["features_per_split"], parameters["min_leaf"], extra)
    # A node reads one bit for each row of its table, so a large table is cut down to each bag.
    whole = Table.of(rows.x, sort=not extra) if len(rows) <= 2 * drawn else None
    trees = []
    for _ in range(parameters["trees"]):
        bag = random.choice(len(rows), drawn, replace=not extra)
        weight = np.bincount(bag, minlength=len(rows)).astype(np.float64)
        kept = slice(None) if whole else weight > 0
        table = whole or Table.of(rows.x[kept], sort=not extra)
        tree = Grower.of(table, random)
        count = grow_tree(table, rows.y[kept], weight[kept], *growth, tree)
        trees.append([one[:count].copy() for one in (tree.column, tree.value, tree.left)])
    return TreeSum.of(from_grown(trees, rows.width))


def tune_rf(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_forest(rows, settings.rf, extra=False, alone="rf" in settings.model)


def fit_rf(rows: Rows, parameters: Parameters) -> TreeSum:
    return fit_forest(rows, parameters, extra=False)


def describe_rf(rows: Rows, parameters: Parameters, predictor: TreeSum) -> dict[str, Any]:
    leaf, tries = parameters["min_leaf"], parameters["features_per_split"]
    grown = OutOfBagForest(rows).grow(TUNING_TREES, tries=tries, min_leaf=leaf, permute=True)
    rise = 100 * grown.importance / (grown.error or 1)
    return {
        "out_of_bag_rmse": grown.error**0.5,
        "mse_increase_percent": dict(zip(rows.names, rise.tolist(), strict=True)),
    }


def tune_extratrees(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_forest(rows, settings.extratrees, extra=True, alone="extratrees" in settings.model)


def fit_extratrees(rows: Rows, parameters: Parameters) -> TreeSum:
    return fit_forest(rows, parameters, extra=True)
