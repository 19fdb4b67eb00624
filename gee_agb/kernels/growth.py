"""Grow one regression tree of a random forest, or of extremely randomised trees.

Training grows tens of thousands of small trees, so no node sorts or allocates. For the best cut,
each row's rank in a column sets one bit, and reading the set bits gives the rows in order.
Random cuts are tried in all columns at once, along each row, which the processor vectorises.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.trees import LEAF, MAX_DEPTH

_CONSTANT, _NO_CUT = -2.0, -1.0  # in place of a gain


class Table(NamedTuple):
    """The columns to split on. Random cuts need no `rank` or `order`."""

    x: np.ndarray  # (rows, columns), float32
    rank: np.ndarray  # (columns, rows), as are the next two
    order: np.ndarray
    ordered: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, sort: bool = True) -> "Table":
        x = np.ascontiguousarray(x, np.float32)
        columns = np.ascontiguousarray(x.T if sort else x.T[:, :0])
        order = np.argsort(columns, axis=1, kind="stable").astype(np.uint32)
        rank = np.argsort(order, axis=1).astype(np.uint32)
        return cls(x, rank, order, np.take_along_axis(columns, order, axis=1))

    def keep(self, columns: np.ndarray) -> "Table":
        x = np.ascontiguousarray(self.x[:, columns])
        return Table(x, self.rank[columns], self.order[columns], self.ordered[columns])


class Grower(NamedTuple):
    """The nodes of the tree that was grown last, and the room to grow one in."""

    column: np.ndarray
    value: np.ndarray  # a threshold, or a leaf's mean
    left: np.ndarray  # the right child is next to it
    spans: np.ndarray  # each node's first and last place in `bag`, and its depth
    bag: np.ndarray
    weighted: np.ndarray
    bits: np.ndarray
    shuffled: np.ndarray
    lanes: np.ndarray  # for each column: least, most, cut, rows below it, and their sum
    streams: np.ndarray  # a random number generator for each column
    state: np.ndarray  # and one for all else

    @classmethod
    def of(cls, table: Table, random: np.random.Generator) -> "Grower":
        count, width = table.x.shape
        return cls(
            column=np.empty(2 * count, np.intp),
            value=np.empty(2 * count),
            left=np.empty(2 * count, np.intp),
            spans=np.empty((2 * count, 3), np.intp),
            bag=np.empty(count, np.uint32),
            weighted=np.empty(count),
            bits=np.zeros(count // 64 + 1, np.uint64),
            shuffled=np.arange(width, dtype=np.uint32),
            lanes=np.empty((5, width), np.float32),
            streams=random.integers(2**32, size=(width,), dtype=np.uint32),
            state=random.integers(2**62, size=1, dtype=np.uint64),
        )


# Without numba's runtime, no time goes to counting references to the arrays.
@kernel(_nrt=False)
def grow_tree(
    table: Table,
    y: np.ndarray,
    weight: np.ndarray,
    tries: int,
    min_leaf: int,
    extra: bool,
    tree: Grower,
) -> int:
    """Grow a tree into `tree`, and give its number of nodes.

    `weight` is how often each row is in the bag. `extra` tries one random threshold a column, as
    extremely randomised trees do; its weights must be 0 or 1.
    """
    x, column, value, spans, bag = table.x, tree.column, tree.value, tree.spans, tree.bag
    weighted, lanes, size = tree.weighted, tree.lanes, 0
    for row in range(len(y)):
        weighted[row] = weight[row] * y[row]
        bag[size] = row
        size += weight[row] > 0

    spans[0, 0], spans[0, 1], spans[0, 2] = 0, size, 0
    node, nodes = 0, 1
    while node < nodes:
        first, last, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        rows = bag[first:last]
        mass = moment = 0.0
        mixed = False
        for row in rows:
            mass += weight[row]
            moment += weighted[row]
            mixed |= y[row] != y[rows[0]]
        column[node], value[node] = LEAF, moment / mass
        if mixed and len(rows) >= 2 * min_leaf and depth < MAX_DEPTH:
            if extra:
                _random_cuts(x, y, rows, moment / mass, lanes, tree.streams)
                j = _best_of_some(lanes, len(rows), tries, min_leaf, tree.streams, tree.state)
                cut = np.float64(lanes[2, j])
            else:
                j, cut = _best_split(table, rows, weight, mass, moment, tries, min_leaf, tree)
            if j != LEAF:
                column[node], value[node] = j, cut
        if column[node] != LEAF:
            below = 0
            for i in range(len(rows)):
                row = rows[i]
                rows[i], rows[below] = rows[below], row
                below += x[row, column[node]] <= value[node]
            tree.left[node] = nodes
            spans[nodes, 0], spans[nodes, 1] = first, first + below
            spans[nodes + 1, 0], spans[nodes + 1, 1] = first + below, last
            spans[nodes, 2] = spans[nodes + 1, 2] = depth + 1
            nodes += 2
        node += 1
    return nodes


@kernel(inline="always")
def uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) of a 64-bit linear congruential generator (Knuth's MMIX)."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@kernel(_nrt=False)
def _best_split(
    table: Table,
    rows: np.ndarray,
    weight: np.ndarray,
    mass: float,
    moment: float,
    tries: int,
    min_leaf: int,
    tree: Grower,
) -> tuple[int, float]:
    """The column and threshold of the best cut in `tries` random columns, or `LEAF`."""
    shuffled, sums = tree.shuffled, (weight, tree.weighted, mass, moment)
    best, column, threshold, tried = _NO_CUT, LEAF, 0.0, 0
    for turn in range(len(shuffled)):
        swap = turn + int(uniform(tree.state) * (len(shuffled) - turn))
        shuffled[turn], shuffled[swap] = shuffled[swap], shuffled[turn]
        gain, cut = _best_cut(table, shuffled[turn], rows, sums, min_leaf, tree.bits, best)
        if gain > best:
            best, column, threshold = gain, shuffled[turn], cut
        tried += gain > _CONSTANT  # a column that is constant here does not use up a try
        if tried == tries:
            break
    return column, threshold


@kernel(inline="always")
def _best_cut(
    table: Table,
    j: int,
    rows: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray, float, float],
    min_leaf: int,
    bits: np.ndarray,
    to_beat: float,
) -> tuple[float, float]:
    """The gain and threshold of a column's best split, if that gain is over `to_beat`."""
    weight, weighted, mass, moment = sums
    rank, order, ordered = table.rank[j], table.order[j], table.ordered[j]
    for row in rows:
        bits[rank[row] >> np.uint32(6)] |= np.uint64(1) << np.uint64(rank[row] & np.uint32(63))
    best, cut = to_beat, 0.0
    least, before = np.float32(np.inf), np.float32(np.inf)
    low_mass = low_moment = 0.0
    low, most = 0, len(rows) - min_leaf
    for word in range(len(bits)):
        pending, bits[word] = bits[word], 0
        while pending:
            place = np.uint64(64 * word) + trailing_zeros(pending)  # type: ignore[call-arg]
            pending &= pending - np.uint64(1)
            row, here = order[place], ordered[place]
            # Few cuts beat the best so far, so this branch is foreseen and the division is rare.
            gap = low_moment * mass - moment * low_mass
            is_better = gap * gap > best * (low_mass * (mass - low_mass))
            if is_better & (here > before) & (min_leaf <= low) & (low <= most):
                gain = _gain(low_mass, low_moment, mass, moment)
                if gain > best:
                    best, cut = gain, (np.float64(before) + np.float64(here)) / 2
            least, before = min(least, here), here
            low += 1
            low_mass += weight[row]
            low_moment += weighted[row]
    return (best if least < before else _CONSTANT), cut


@kernel(_nrt=False)
def _random_cuts(
    x: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    mean: float,
    lanes: np.ndarray,
    streams: np.ndarray,
) -> None:
    """Fill `lanes` for a random cut in every column. The sums are of `y` less its mean."""
    least, most, cut, low, low_sum = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    width, nothing = x.shape[1], np.float32(0)
    for j in range(width):
        least[j] = most[j] = x[rows[0], j]
    # Two rows a pass halve the loads and stores. An odd last row is paired with itself.
    for i in range(1, len(rows), 2):
        one, other = x[rows[i]], x[rows[min(i + 1, len(rows) - 1)]]
        for j in range(width):
            a, b = one[j], other[j]
            lesser, greater = (a if a < b else b), (a if a > b else b)
            least[j] = lesser if lesser < least[j] else least[j]
            most[j] = greater if greater > most[j] else most[j]
    for j in range(width):
        cut[j] = least[j] + _share(streams, j) * (most[j] - least[j])
        low[j] = low_sum[j] = nothing
    for i in range(0, len(rows), 2):
        second = rows[min(i + 1, len(rows) - 1)]
        one, other, counts = x[rows[i]], x[second], np.float32(i + 1 < len(rows))
        of_one, of_other = np.float32(y[rows[i]] - mean), np.float32(y[second] - mean) * counts
        for j in range(width):
            under, other_under = one[j] <= cut[j], other[j] <= cut[j]
            low[j] += (np.float32(1) if under else nothing) + (counts if other_under else nothing)
            low_sum[j] += (of_one if under else nothing) + (of_other if other_under else nothing)


@kernel(_nrt=False)
def _best_of_some(
    lanes: np.ndarray, count: int, tries: int, min_leaf: int, streams: np.ndarray, state: np.ndarray
) -> int:
    """The column with the best random cut among `tries` of those that vary, or `LEAF`.

    The sample is never drawn in full. Each column in order of gain is asked whether it is in it.
    """
    least, most, low, gains = lanes[0], lanes[1], lanes[3], lanes[4]
    whole, fewest, varying = np.float32(count), np.float32(min_leaf), 0
    for j in range(len(gains)):
        varying += least[j] < most[j]
        high, tie_break = whole - low[j], np.float32(1) + np.float32(1e-4) * _share(streams, j)
        gain = gains[j] * gains[j] / (low[j] * high) * tie_break
        gains[j] = gain if (low[j] >= fewest) & (high >= fewest) else np.float32(_NO_CUT)
    while True:
        column, best = LEAF, np.float32(_NO_CUT)
        for j in range(len(gains)):
            if gains[j] > best:
                column, best = j, gains[j]
        if column == LEAF or uniform(state) * varying < tries:
            return column
        gains[column] = _NO_CUT
        varying -= 1


@kernel(_nrt=False, forceinline=True)
def _share(streams: np.ndarray, j: int) -> np.float32:
    """Like `uniform`, in 32 bits, so that many columns can draw at once."""
    state = np.uint32(streams[j] * np.uint32(1664525) + np.uint32(1013904223))
    streams[j] = state
    return np.float32(np.int32(state >> np.uint32(8))) * np.float32(2.0**-24)


@kernel(inline="always")
def _gain(low_mass: float, low_moment: float, mass: float, moment: float) -> float:
    """The fall in squared error, times the node's mass."""
    gap = low_moment * mass - moment * low_mass
    return gap * gap / (low_mass * (mass - low_mass))
