"""Grow a regression forest only to learn its out-of-bag error and variable importance.

A permuted variable matters to a row only if the row's path tests it, so only those paths are
walked again. Rows are drawn by group, so that duplicates of a plot are out of the bag together.
"""

import numpy as np

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.growth import Grower, Table, grow_tree, uniform
from gee_agb.kernels.trees import LEAF


@kernel
def grow_out_of_bag(
    table: Table,
    y: np.ndarray,
    groups: np.ndarray,
    draws: np.ndarray,
    scored: np.ndarray,
    tries: int,
    min_leaf: int,
    extra: bool,
    permute: bool,
    tree: Grower,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row the sum and count of out-of-bag predictions; for each column, importance.

    `draws` is (trees, groups): how often each group is in each bag. Importance is the mean rise in
    a tree's squared error, and is computed if `permute`.
    """
    x, column, value, left = table.x, tree.column, tree.value, tree.left
    count, width = x.shape
    total, votes, importance = np.zeros(count), np.zeros(count), np.zeros(width)
    weight, out = np.empty(count), np.empty(count, np.uint32)
    seen, walk = np.full(width, -1), 0

    for drawn in draws:
        left_out = 0
        for row in range(count):
            weight[row] = drawn[groups[row]]
            out[left_out] = row
            left_out += weight[row] == 0 and scored[row]
        grow_tree(table, y, weight, tries, min_leaf, extra, tree)

        for row in out[:left_out]:
            predicted = _descend(x, column, value, left, 0, row, LEAF, 0.0)
            total[row] += predicted
            votes[row] += 1
            node = 0
            walk += 1
            while permute and column[node] != LEAF:
                j = column[node]
                if seen[j] != walk:
                    seen[j] = walk
                    other = np.float64(x[out[int(uniform(tree.state) * left_out)], j])
                    changed = _descend(x, column, value, left, node, row, j, other)
                    rise = (changed - y[row]) ** 2 - (predicted - y[row]) ** 2
                    importance[j] += rise / (left_out * len(draws))
                node = left[node] + (x[row, j] > value[node])
    return total, votes, importance


@kernel(_nrt=False)
def _descend(
    x: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    left: np.ndarray,
    node: int,
    row: int,
    swapped: int,
    other: float,
) -> float:
    while column[node] != LEAF:
        here = other if column[node] == swapped else x[row, column[node]]
        node = left[node] + (here > value[node])
    return value[node]
