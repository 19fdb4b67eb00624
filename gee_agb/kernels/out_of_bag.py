"""Grow a regression forest only to learn its out-of-bag error and variable importance.

Tuning and selection grow tens of thousands of small trees and keep none. Here no node sorts:
each row's rank in a column sets one bit, and reading the set bits gives the rows in order.
A permuted variable matters to a row only if the row's path tests it, so only those paths are
walked again. Rows are drawn by group, so that duplicates of a plot are out of the bag together.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gee_agb.kernels.compile import kernel

_LEAF = -1


@kernel
def grow_out_of_bag(
    x: np.ndarray,
    rank: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray,
    draws: np.ndarray,
    scored: np.ndarray,
    tries: int,
    min_leaf: int,
    extra: bool,
    permute: bool,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row the sum and count of out-of-bag predictions; for each column, importance.

    `x`, `rank` and `order` are (columns, rows). `draws` is (trees, groups): how often each group
    is in each bag. `extra` tries one random threshold a column, as extremely randomised trees
    do. Importance is the mean rise in a tree's squared error, and is computed if `permute`.
    """
    width, count = x.shape
    state = np.full(1, seed, np.uint64)
    total, votes, importance = np.zeros(count), np.zeros(count), np.zeros(width)
    weight, weighted = np.empty(count), np.empty(count)
    bag, out = np.empty(count, np.uint32), np.empty(count, np.uint32)
    column, value = np.empty(2 * count, np.intp), np.empty(2 * count)  # a threshold or a mean
    left = np.empty(2 * count, np.intp)  # the right child is next to it
    first, last = np.empty(2 * count, np.intp), np.empty(2 * count, np.intp)
    bits = np.zeros(count // 64 + 1, np.uint64)
    columns, seen = np.arange(width), np.full(width, -1)
    walk = 0

    for tree in range(len(draws)):
        size = left_out = 0
        for row in range(count):
            weight[row] = draws[tree, groups[row]]
            weighted[row] = weight[row] * y[row]
            bag[size] = out[left_out] = row
            size += weight[row] > 0
            left_out += weight[row] == 0 and scored[row]

        first[0], last[0], node, nodes = 0, size, 0, 1
        while node < nodes:
            rows = bag[first[node] : last[node]]
            mass = moment = 0.0
            mixed = False
            for row in rows:
                mass += weight[row]
                moment += weighted[row]
                mixed |= y[row] != y[rows[0]]
            column[node], value[node] = _LEAF, moment / mass
            best, tried = -1.0, 0
            for turn in range(width if mixed and len(rows) >= 2 * min_leaf else 0):
                swap = turn + int(_uniform(state) * (width - turn))
                columns[turn], columns[swap] = columns[swap], columns[turn]
                j = columns[turn]
                sums = (weight, weighted, mass, moment)
                if extra:
                    gain, cut = _random_cut(x[j], rows, sums, min_leaf, _uniform(state))
                else:
                    gain, cut = _best_cut(x[j], rank[j], order[j], rows, sums, min_leaf, bits)
                if gain > best:
                    best, column[node], value[node] = gain, j, cut
                tried += gain > -2  # a column that is constant here does not use up a try
                if tried == tries:
                    break
            if column[node] != _LEAF:
                low = 0
                for i in range(len(rows)):
                    row = rows[i]
                    rows[i], rows[low] = rows[low], row
                    low += x[column[node], row] <= value[node]
                left[node], middle = nodes, first[node] + low
                first[nodes], last[nodes] = first[node], middle
                first[nodes + 1], last[nodes + 1] = middle, last[node]
                nodes += 2
            node += 1

        for row in out[:left_out]:
            predicted = _descend(x, column, value, left, 0, row, _LEAF, 0.0)
            total[row] += predicted
            votes[row] += 1
            node = 0
            walk += 1
            while permute and column[node] != _LEAF:
                j = column[node]
                if seen[j] != walk:
                    seen[j] = walk
                    other = x[j, out[int(_uniform(state) * left_out)]]
                    changed = _descend(x, column, value, left, node, row, j, other)
                    rise = (changed - y[row]) ** 2 - (predicted - y[row]) ** 2
                    importance[j] += rise / (left_out * len(draws))
                node = left[node] + (x[j, row] > value[node])
    return total, votes, importance


@kernel(inline="always")
def _uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) of a 64-bit linear congruential generator (Knuth's MMIX)."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@kernel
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
    while column[node] != _LEAF:
        here = other if column[node] == swapped else x[column[node], row]
        node = left[node] + (here > value[node])
    return value[node]


@kernel
def _best_cut(
    x: np.ndarray,
    rank: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray, float, float],
    min_leaf: int,
    bits: np.ndarray,
) -> tuple[float, float]:
    """The gain and threshold of the best split. The gain is -1 if none, -2 if x is constant."""
    weight, weighted, mass, moment = sums
    for row in rows:
        bits[rank[row] >> np.uint32(6)] |= np.uint64(1) << np.uint64(rank[row] & np.uint32(63))
    best, cut, before = -2.0, 0.0, np.inf
    low_mass = low_moment = 0.0
    low, most = 0, len(rows) - min_leaf
    for word in range(len(bits)):
        pending, bits[word] = bits[word], 0
        while pending:
            row = order[np.uint64(64 * word) + trailing_zeros(pending)]  # type: ignore[call-arg]
            pending &= pending - np.uint64(1)
            if x[row] > before:
                gain = _gain(low_mass, low_moment, mass, moment) if min_leaf <= low <= most else -1
                cut = (before + x[row]) / 2 if gain > best else cut
                best = max(best, gain)
            before = x[row]
            low += 1
            low_mass += weight[row]
            low_moment += weighted[row]
    return best, cut


@kernel
def _random_cut(
    x: np.ndarray,
    rows: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray, float, float],
    min_leaf: int,
    uniform: float,
) -> tuple[float, float]:
    weight, weighted, mass, moment = sums
    least = most = x[rows[0]]
    for row in rows:
        least, most = min(least, x[row]), max(most, x[row])
    if least == most:
        return -2.0, 0.0
    cut = least + uniform * (most - least)
    low, low_mass, low_moment = 0, 0.0, 0.0
    for row in rows:
        under = x[row] <= cut
        low += under
        low_mass += under * weight[row]
        low_moment += under * weighted[row]
    fits = min_leaf <= low <= len(rows) - min_leaf
    return (_gain(low_mass, low_moment, mass, moment) if fits else -1.0), cut


@kernel(inline="always")
def _gain(low_mass: float, low_moment: float, mass: float, moment: float) -> float:
    """The fall in squared error, times the node's mass."""
    gap = low_moment * mass - moment * low_mass
    return gap * gap / (low_mass * (mass - low_mass))
