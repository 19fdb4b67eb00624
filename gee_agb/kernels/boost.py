"""Boost regression trees only to learn their held-out error, round by round.

The trees are those of LightGBM and XGBoost: grown to a depth, on binned columns and squared error.
A bin's count and sum share one integer, so a row costs one addition a column, and a node's
histogram is exactly its parent's less its sibling's. Cuts are scored in all columns at once.
"""

import numpy as np

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.growth import uniform

_HALF = 32  # a bin's sum is in the high bits, and its count in the low ones


def binned(x: np.ndarray, known: np.ndarray, bins: int) -> np.ndarray:
    """The bin of each value of `x`, among bins that hold like numbers of the rows `known`."""
    ordered = np.sort(x[known], axis=0)
    above = np.unique(np.arange(1, bins) * len(known) // bins).clip(1, len(known) - 1)
    limits = (ordered[above - 1] + ordered[above]) / 2
    pairs = zip(limits.T, x.T, strict=True)
    return np.column_stack([one.searchsorted(values) for one, values in pairs]).astype(np.uint8)


@kernel
def boost(
    bins: np.ndarray,
    y: np.ndarray,
    known: np.ndarray,
    unknown: np.ndarray,
    total: np.ndarray,
    rounds: int,
    depth: int,
    min_leaf: int,
    shares: tuple[float, float, float],
    state: np.ndarray,
) -> None:
    """Fit more trees to the rows `known`, and add them to `total` there and at `unknown`.

    `bins` is (rows, columns). `shares` are those of each tree that is added, of the rows for a
    tree, and of the columns for a split. `state` is that of the random number generator.
    """
    rate, row_share, column_share = shares
    width, levels = bins.shape[1], int(bins.max()) + 1
    tries = max(1, int(column_share * width + 0.5))
    histograms = np.empty((depth + 1, levels, width), np.int64)
    running, gains = np.empty(width, np.int64), np.empty(width, np.float32)
    shuffled, packed = np.arange(width), np.empty(len(y), np.int64)
    bag, rest = np.empty(len(y), np.uint32), np.empty(len(y), np.uint32)
    # Nodes that wait: their spans of `bag` and `rest`, and their depth. Each has the histogram of
    # its own place in this stack.
    waiting = np.empty((depth + 1, 5), np.intp)

    for _ in range(rounds):
        drawn = others = 0
        size = 1e-300
        for row in known:
            is_drawn = uniform(state) < row_share or (row == known[-1] and drawn == 0)
            bag[drawn] = rest[others] = row
            drawn += is_drawn
            others += not is_drawn
            size += abs(y[row] - total[row])
        for row in unknown:
            rest[others] = row
            others += 1
        unit = size / 2**30
        for row in bag[:drawn]:
            packed[row] = (int((y[row] - total[row]) / unit) << _HALF) + 1
        _count(bins, bag[:drawn], packed, histograms[0])
        waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = 0, drawn, 0, others
        waiting[0, 4] = top = 0

        while top >= 0:
            node = waiting[top]
            rows, riders, whole = bag[node[0] : node[1]], rest[node[2] : node[3]], 0
            for row in rows:
                whole += int(packed[row])
            column, best = -1, 0.0
            if node[4] < depth and len(rows) >= 2 * min_leaf:
                _best_gains(histograms[top], whole, min_leaf, running, gains)
                for turn in range(tries):
                    swap = turn + int(uniform(state) * (width - turn))
                    shuffled[turn], shuffled[swap] = shuffled[swap], shuffled[turn]
                    if gains[shuffled[turn]] > best:
                        column, best = shuffled[turn], gains[shuffled[turn]]
            if column < 0:
                step = rate * unit * (whole >> _HALF) / len(rows)
                for row in rows:
                    total[row] += step
                for row in riders:
                    total[row] += step
                top -= 1
                continue

            cut = _best_bin(histograms[top], column, whole, min_leaf)
            low, low_riders = _part(bins, rows, column, cut), _part(bins, riders, column, cut)
            # The smaller child is counted. The larger takes its parent's place.
            node[4] += 1
            child, side = waiting[top + 1], int(2 * low <= len(rows))
            for field in range(5):
                child[field] = node[field]
            middle, middle_rider = node[0] + low, node[2] + low_riders
            child[side] = node[1 - side] = middle
            child[2 + side] = node[3 - side] = middle_rider
            if node[4] < depth:
                _count(bins, bag[child[0] : child[1]], packed, histograms[top + 1])
                parent, smaller = histograms[top].ravel(), histograms[top + 1].ravel()
                for cell in range(len(parent)):
                    parent[cell] -= smaller[cell]
            top += 1


@kernel(_nrt=False)
def _count(bins: np.ndarray, rows: np.ndarray, packed: np.ndarray, histogram: np.ndarray) -> None:
    for level in range(histogram.shape[0]):
        for j in range(histogram.shape[1]):
            histogram[level, j] = 0
    for row in rows:
        own, value = bins[row], packed[row]
        for j in range(len(own)):
            histogram[own[j], j] += value


@kernel(forceinline=True)
def _gain(low: int, whole: int, min_leaf: int) -> np.float32:
    """The fall in squared error, times the node's count, or 0 if a side would be too small."""
    count, below = np.float32(np.int32(whole)), np.float32(np.int32(low))
    low_sum, whole_sum = np.float32(np.int32(low >> _HALF)), np.float32(np.int32(whole >> _HALF))
    gap, above, fewest = low_sum * count - whole_sum * below, count - below, np.float32(min_leaf)
    gain = gap * gap / (below * above)
    return gain if (below >= fewest) & (above >= fewest) else np.float32(0)


@kernel(_nrt=False)
def _best_gains(
    histogram: np.ndarray, whole: int, min_leaf: int, running: np.ndarray, gains: np.ndarray
) -> None:
    for j in range(len(gains)):
        running[j], gains[j] = 0, 0
    for level in range(len(histogram) - 1):
        counted = histogram[level]
        for j in range(len(gains)):
            low = running[j] + counted[j]
            gain = _gain(low, whole, min_leaf)
            running[j], gains[j] = low, (gain if gain > gains[j] else gains[j])


@kernel(_nrt=False)
def _best_bin(histogram: np.ndarray, column: int, whole: int, min_leaf: int) -> int:
    low, cut, best = 0, 0, np.float32(0)
    for level in range(len(histogram) - 1):
        low += histogram[level, column]
        gain = _gain(low, whole, min_leaf)
        if gain > best:
            cut, best = level, gain
    return cut


@kernel(_nrt=False)
def _part(bins: np.ndarray, rows: np.ndarray, column: int, cut: int) -> int:
    """Move the rows up to the bin `cut` to the front, and count them."""
    low = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[low] = rows[low], row
        low += bins[row, column] <= cut
    return low
