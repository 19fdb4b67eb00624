"""Tree ensembles in one flat form: made from fitted trees, and written as Earth Engine's text.

Every finite float32 input takes the branch that it takes in the library that fitted the trees. The
libraries themselves are not imported.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gee_agb.errors import ModelError, listing

LEAF = -1

# Fully grown trees on tens of thousands of plots stay under 100.
MAX_STORED_DEPTH = 1000

# The type and number of dimensions of each stored array.
_STORED: dict[str, tuple[type, int]] = {
    "roots": (np.int32, 1),
    "feature": (np.int32, 1),
    "threshold": (np.float32, 1),
    "left": (np.int32, 1),
    "right": (np.int32, 1),
    "value": (np.float64, 1),
    "intercept": (np.float64, 0),
    "n_features": (np.int32, 0),
}

# The objectives whose prediction is the plain sum of the leaves.
_LIGHTGBM_SUMS = {"regression", "regression_l1", "huber", "fair", "quantile", "mape"}
_XGBOOST_SUMS = {
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
}

# LightGBM reads any input of at most this size as 0.
_LIGHTGBM_ZERO = np.float32(1e-35)

# The deepest tree that Earth Engine is known to read. Its node numbers double at each level.
MAX_DEPTH = 50


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Predicts `intercept` plus the sum of one leaf value from each tree.

    The arrays have one entry a node, all trees end to end. A float32 input goes left where
    `value <= threshold`. A forest's leaves are stored already divided by its number of trees,
    so ensembles of any make can be scaled and joined.
    """

    roots: NDArray[np.int32]
    feature: NDArray[np.int32]  # LEAF on leaves
    threshold: NDArray[np.float32]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    value: NDArray[np.float64]
    intercept: float
    n_features: int

    def scaled(self, factor: float) -> "TreeEnsemble":
        """The ensemble that predicts `factor` times as much."""
        return replace(self, value=self.value * factor, intercept=self.intercept * factor)

    def reading(self, features: Sequence[int], n_features: int) -> "TreeEnsemble":
        """The same trees, for an input of `n_features` in which theirs lie at these places."""
        places = np.array([*features, LEAF], np.int32)  # the last keeps LEAF as it is
        return replace(self, feature=places[self.feature], n_features=n_features)

    def levels(self) -> Iterator[NDArray[np.int32]]:
        """The nodes of all trees at each depth, starting with the roots."""
        nodes = self.roots
        while len(nodes):
            yield nodes
            splits = nodes[self.feature[nodes] != LEAF]
            nodes = np.concatenate([self.left[splits], self.right[splits]])

    def depth(self) -> int:
        """The most splits on any path from a root to a leaf."""
        return sum(1 for _ in self.levels()) - 1

    def leaf_counts(self) -> NDArray[np.int32]:
        """For each node, how many leaves lie at or below it."""
        counts = np.ones(len(self.feature), np.int32)
        for nodes in reversed(list(self.levels())):
            splits = nodes[self.feature[nodes] != LEAF]
            counts[splits] = counts[self.left[splits]] + counts[self.right[splits]]
        return counts

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays to store, which `from_arrays` reads back."""
        return {name: np.asarray(getattr(self, name), kind) for name, (kind, _) in _STORED.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TreeEnsemble":
        """Rebuild stored trees, checking all that the kernels take on trust."""
        fields: dict[str, Any] = {}
        for name, (kind, dimensions) in _STORED.items():
            _require(name in arrays, f"'{name}' is missing")
            array = np.asarray(arrays[name])
            _require(
                array.dtype == kind and array.ndim == dimensions,
                f"'{name}' has the wrong type or shape",
            )
            _require(np.isfinite(array).all(), f"'{name}' holds a number that is not finite")
            fields[name] = array.copy() if dimensions else array.item()
        ensemble = cls(**fields)
        _check_nodes(ensemble)
        return ensemble


def join(ensembles: Sequence[TreeEnsemble]) -> TreeEnsemble:
    """The ensemble that predicts the sum of these, which must read the same features."""
    if len({part.n_features for part in ensembles}) != 1:
        raise ModelError("Trees can be joined only if they were fitted on the same features.")
    sizes = [len(part.feature) for part in ensembles]
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    shift = np.repeat(starts, sizes)

    def gather(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in ensembles])

    feature = gather("feature")
    return TreeEnsemble(
        roots=gather("roots") + np.repeat(starts, [len(part.roots) for part in ensembles]),
        feature=feature,
        threshold=gather("threshold"),
        left=np.where(feature == LEAF, LEAF, gather("left") + shift),
        right=np.where(feature == LEAF, LEAF, gather("right") + shift),
        value=gather("value"),
        intercept=sum(part.intercept for part in ensembles),
        n_features=ensembles[0].n_features,
    )


def _check_nodes(trees: TreeEnsemble) -> None:
    count = len(trees.feature)
    per_node = (trees.threshold, trees.left, trees.right, trees.value)
    _require(all(len(array) == count for array in per_node), "the arrays differ in length")
    _require(len(trees.roots) > 0, "there are none")
    _require(
        trees.n_features > 0
        and np.all((trees.feature >= LEAF) & (trees.feature < trees.n_features)),
        "a split reads a feature that does not exist",
    )
    splits = trees.feature != LEAF
    links = np.concatenate([trees.roots, trees.left[splits], trees.right[splits]])
    _require(np.all((links >= 0) & (links < count)), "a branch leads to a node that does not exist")
    _require(np.all(np.bincount(links, minlength=count) == 1), "a node is shared or left over")

    # Each node has one way in, so this walk ends, and whatever it misses lies on a loop.
    reached = 0
    for depth, nodes in enumerate(trees.levels()):
        _require(depth <= MAX_STORED_DEPTH, f"one is over {MAX_STORED_DEPTH:,} splits deep")
        reached += len(nodes)
    _require(reached == count, "some branches form a loop")
    largest = float(np.abs(trees.value).max()) * len(trees.roots) + abs(trees.intercept)
    _require(np.isfinite(largest), "the leaves are too large to add up")


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ModelError(
            f"The model's trees are damaged: {fault}. Copy the file again, or train the model "
            "again."
        )


def from_grown(trees: Sequence[Sequence[np.ndarray]], n_features: int) -> TreeEnsemble:
    """The mean of trees from `growth.grow_tree`, each given as its `column`, `value` and `left`."""
    feature, value, left = map(np.concatenate, zip(*trees, strict=True))
    left = np.where(feature == LEAF, LEAF, left)
    return _assemble(
        sizes=[len(tree[0]) for tree in trees],
        feature=feature,
        threshold=_round_down(np.where(feature == LEAF, 0, value)),
        left=left,
        right=left + 1,
        value=value / len(trees),
        n_features=n_features,
    )


def from_sklearn(forest: Any) -> TreeEnsemble:
    """The mean of a random forest, of extra trees, or of a list of regression trees."""
    trees = [estimator.tree_ for estimator in forest]
    values = [tree.value for tree in trees]
    if values[0].shape[1:] != (1, 1):
        raise _unsupported("scikit-learn", "classes or several targets")
    return _assemble(
        sizes=[tree.node_count for tree in trees],
        feature=np.concatenate([tree.feature for tree in trees]),
        threshold=_round_down(np.concatenate([tree.threshold for tree in trees])),
        left=np.concatenate([tree.children_left for tree in trees]),
        right=np.concatenate([tree.children_right for tree in trees]),
        value=np.concatenate(values).ravel() / len(trees),
        n_features=trees[0].n_features,
    )


def from_histogram_boosting(boosted: Any) -> TreeEnsemble:
    """The trees of scikit-learn's `HistGradientBoostingRegressor`, which has no public view."""
    trees = [predictor.nodes for (predictor,) in boosted._predictors]
    nodes = np.concatenate(trees)
    if nodes["is_categorical"].any() or boosted.loss in ("gamma", "poisson"):
        raise _unsupported("scikit-learn", "categorical splits, or a logarithmic link")
    is_leaf = nodes["is_leaf"].astype(bool)
    ensemble = _assemble(
        sizes=[len(tree) for tree in trees],
        feature=nodes["feature_idx"],
        threshold=_round_down(nodes["num_threshold"]),
        left=np.where(is_leaf, LEAF, nodes["left"].astype(np.int32)),
        right=np.where(is_leaf, LEAF, nodes["right"].astype(np.int32)),
        value=nodes["value"],
        n_features=boosted.n_features_in_,
    )
    return replace(ensemble, intercept=float(boosted._baseline_prediction.item()))


def from_lightgbm(booster: Any) -> TreeEnsemble:
    """The trees of a `lightgbm.Booster`, up to its best iteration if it stopped early."""
    # The text form holds every double in full, and is much quicker to get than `dump_model`.
    text = booster.model_to_string().partition("\nend of trees")[0]

    def lines(key: str) -> list[str]:
        return re.findall(f"\n{key}=(.*)", text)

    def numbers(key: str, kind: type = np.int32) -> np.ndarray:
        return np.array(" ".join(lines(key)).split(), kind)

    objective = "".join(lines("objective")) or "custom"
    if objective not in _LIGHTGBM_SUMS:
        raise _unsupported("LightGBM", f"the objective '{objective}'")
    if numbers("is_linear").any():
        raise _unsupported("LightGBM", "linear leaves")
    decision = numbers("decision_type")  # bit 0: categorical; bit 2: zero means missing
    if (decision & 0b101).any():
        raise _unsupported("LightGBM", "categorical splits, or zero as a missing value")

    threshold = _round_down(numbers("threshold", np.float64))
    threshold[(threshold >= 0) & (threshold < _LIGHTGBM_ZERO)] = _LIGHTGBM_ZERO
    threshold[(threshold < 0) & (threshold >= -_LIGHTGBM_ZERO)] = _just_below(-_LIGHTGBM_ZERO)

    # LightGBM numbers splits and leaves apart, leaf k as ~k. Here the leaves follow the splits.
    leaves = numbers("num_leaves")
    splits = leaves - 1
    kinds = np.tile([True, False], len(leaves))
    is_split = np.repeat(kinds, np.column_stack([splits, leaves]).ravel())

    def nodes(at_splits: ArrayLike, at_leaves: ArrayLike = LEAF) -> np.ndarray:
        merged = np.empty(len(is_split), np.result_type(at_splits, at_leaves))
        merged[is_split], merged[~is_split] = at_splits, at_leaves
        return merged

    def children(key: str) -> np.ndarray:
        child = numbers(key)
        return nodes(np.where(child < 0, np.repeat(splits, splits) + ~child, child))

    averaged = "\naverage_output\n" in text
    return _assemble(
        sizes=splits + leaves,
        feature=nodes(numbers("split_feature")),
        threshold=nodes(threshold),
        left=children("left_child"),
        right=children("right_child"),
        value=nodes(0, numbers("leaf_value", np.float64) / (len(leaves) if averaged else 1)),
        n_features=booster.num_feature(),
    )


def from_xgboost(booster: Any) -> TreeEnsemble:
    """All the trees of an `xgboost.Booster`, as its own `predict` uses them."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, model = learner["objective"]["name"], learner["gradient_booster"]
    base_score = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    if objective not in _XGBOOST_SUMS:
        raise _unsupported("XGBoost", f"the objective '{objective}'")
    if model["name"] != "gbtree" or "weight_drop" in {*model, *model["model"]}:
        raise _unsupported("XGBoost", "dropout or a linear booster")
    if len(base_score) > 1:
        raise _unsupported("XGBoost", "several targets")
    trees = model["model"]["trees"]

    def numbers(key: str, kind: type = np.int32) -> np.ndarray:
        return np.array([number for tree in trees for number in tree[key]], kind)

    if numbers("split_type").any():
        raise _unsupported("XGBoost", "categorical splits")
    condition = numbers("split_conditions", np.float32)  # on a leaf, its value
    ensemble = _assemble(
        sizes=[len(tree["left_children"]) for tree in trees],
        feature=numbers("split_indices"),
        threshold=_just_below(condition),  # XGBoost goes left on a strict `<`
        left=numbers("left_children"),
        right=numbers("right_children"),
        value=condition,
        n_features=booster.num_features(),
    )
    return replace(_without_pruned(ensemble), intercept=float(np.float32(base_score[0])))


def _assemble(
    sizes: ArrayLike,
    feature: np.ndarray,
    threshold: NDArray[np.float32],
    left: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
    n_features: int,
) -> TreeEnsemble:
    """From trees laid end to end, whose children count from their root and are -1 on leaves."""
    sizes = np.asarray(sizes)
    roots = np.cumsum(sizes) - sizes
    shift = np.repeat(roots, sizes)
    leaf = left < 0
    return TreeEnsemble(
        roots=roots.astype(np.int32),
        feature=np.where(leaf, LEAF, feature).astype(np.int32),
        threshold=np.where(leaf, 0, threshold),
        left=np.where(leaf, LEAF, left + shift).astype(np.int32),
        right=np.where(leaf, LEAF, right + shift).astype(np.int32),
        value=np.where(leaf, value, 0).astype(np.float64),
        intercept=0.0,
        n_features=int(n_features),
    )


def _without_pruned(trees: TreeEnsemble) -> TreeEnsemble:
    """Drop the nodes that XGBoost's pruning cuts off but leaves in its arrays."""
    kept = np.sort(np.concatenate(list(trees.levels())))
    renumbered = np.full(len(trees.feature) + 1, LEAF, np.int32)  # the last keeps LEAF as it is
    renumbered[kept] = np.arange(len(kept))
    return replace(
        trees,
        roots=renumbered[trees.roots],
        feature=trees.feature[kept],
        threshold=trees.threshold[kept],
        left=renumbered[trees.left[kept]],
        right=renumbered[trees.right[kept]],
        value=trees.value[kept],
    )


def _round_down(threshold: NDArray[np.float64]) -> NDArray[np.float32]:
    """The largest float32 not above each threshold, which parts float32 inputs the same way."""
    # A split that only sets missing values apart has an infinite threshold.
    nearest = np.minimum(threshold, np.finfo(np.float32).max).astype(np.float32)
    return np.where(nearest > threshold, _just_below(nearest), nearest)


def _just_below(number: ArrayLike) -> NDArray[np.float32]:
    return np.nextafter(number, np.float32(-np.inf))


def _unsupported(library: str, what: str) -> ModelError:
    return ModelError(
        f"This {library} model has {what}, so it is not a plain sum of trees. "
        "Fit a regression of one target on numeric features."
    )


def tree_texts(ensemble: TreeEnsemble, names: Sequence[str]) -> list[str]:
    """One string a tree for Earth Engine, with the leaves as stored and without the intercept.

    Earth Engine returns the mean of the trees: multiply by their number and add the intercept.
    Inputs must be cast to float32 first.

    A line is a node: its number, its condition, a count, a loss and a value, then `*` on a leaf.
    The children of node k are 2k and 2k + 1, listed depth first. Only conditions and leaf values
    affect a prediction, so the rest is 0, and the optional header and indentation are left out:

        1) root 0 0 0
        2) nir<=0.25 0 0 61.5 *
        3) nir>0.25 0 0 140 *
    """
    _check_names(names, ensemble.n_features)
    if (depth := ensemble.depth()) > MAX_DEPTH:
        raise ModelError(
            f"A tree is {depth} splits deep, and Earth Engine is known to read only {MAX_DEPTH}. "
            "Map with --via tiles, or train with larger leaves or a limit on depth."
        )
    is_leaf = ensemble.feature == LEAF
    numbers = _decimals(np.where(is_leaf, ensemble.value, _short_thresholds(ensemble.threshold)))
    feature, left, right = (
        array.tolist() for array in (ensemble.feature, ensemble.left, ensemble.right)
    )

    def write(lines: list[str], node: int, number: int, condition: str) -> None:
        if feature[node] == LEAF:
            lines.append(f"{number}) {condition} 0 0 {numbers[node]} *\n")
            return
        lines.append(f"{number}) {condition} 0 0 0\n")
        name = names[feature[node]]
        write(lines, left[node], 2 * number, f"{name}<={numbers[node]}")
        write(lines, right[node], 2 * number + 1, f"{name}>{numbers[node]}")

    def text(root: int) -> str:
        lines: list[str] = []
        if is_leaf[root]:  # a bare root is not known to be read, so both sides of a split hold it
            lines.append("1) root 0 0 0\n")
            write(lines, root, 2, f"{names[0]}<=0")
            write(lines, root, 3, f"{names[0]}>0")
        else:
            write(lines, root, 1, "root")
        return "".join(lines)

    return [text(root) for root in ensemble.roots.tolist()]


def _check_names(names: Sequence[str], count: int) -> None:
    if not len(names) == len(set(names)) == count:
        raise ModelError(f"The trees need {count} different feature names, not: {listing(names)}.")
    bad = [
        name for name in names if name == "root" or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)
    ]
    if bad:
        raise ModelError(
            f"Earth Engine's trees cannot read features named {listing(map(repr, bad))}. A name "
            "starts with a letter, holds only A-Z, a-z, 0-9 and _, and is not 'root'. "
            "Rename them, or map with --via tiles."
        )


def _short_thresholds(threshold: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each threshold, the shortest decimal from it up to halfway to the next float32.

    As a double that lies below the next input, and as a float32 it is the threshold itself,
    so it does not matter in which precision Earth Engine compares.
    """
    low = threshold.astype(np.float64)
    high = (low + np.nextafter(threshold, np.finfo(np.float32).max)) / 2
    magnitude = np.floor(np.log10(np.where(low == 0, 1, np.abs(low))))
    shortest = low
    for digits in range(10, 0, -1):
        scale = 10 ** np.maximum(digits - 1 - magnitude, 0)
        rounded = np.ceil(low * scale) / scale
        shortest = np.where((low <= rounded) & (rounded < high), rounded, shortest)
    return shortest


def _decimals(numbers: NDArray[np.float64]) -> list[str]:
    """Digits that read back as the same double, with no exponent, which may not be understood."""
    distinct, which = np.unique(numbers + 0.0, return_inverse=True)  # adding 0 turns -0 into 0
    texts = [np.format_float_positional(number, trim="-") for number in distinct]
    return [texts[index] for index in which.tolist()]
