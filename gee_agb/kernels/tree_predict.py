"""Predict with a tree ensemble, by `BitSlices` or `Traversal`, whichever should be quicker.

Both add a pixel's leaves to the intercept in the order of the trees, so the result is the same to
the last bit whichever runs, and whatever else is in the batch.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.trees import LEAF, TreeEnsemble
from gee_agb.kernels.vectors import (
    aligned_zeros,
    count_bits,
    load,
    prefetch,
    shift_in,
    store,
    zeros,
)

BLOCK = 512
WORD = 32  # pixels in one word of a mask
WORDS = BLOCK // WORD
PAGE = 32  # slots

LEAF_BITS = 16
MAX_LEAVES = 2**LEAF_BITS - 1
GROUP = 4  # trees whose leaves are added in one pass over the totals
RUN = 256  # leaves whose masks fit the fastest cache together
LOOK_AHEAD = 128  # splits; those of a large forest do not stay in the cache

_SPLIT = np.dtype(
    [("slot", np.uint32), ("first", np.uint16), ("middle", np.uint16), ("end", np.uint16)],
    align=True,
)

WALK_BLOCK = 4096  # enough pixels to repay bringing a large tree into the cache

# A step reads one of these, and so one cache line. A link to leaf k is stored as ~k.
_NODE = np.dtype([("feature", np.uint32), ("threshold", np.float32), ("links", np.int32, 2)])

# Measured costs in nanoseconds. Only their ratios matter, and only roughly.
WALK_LEVEL = 2.4  # for a pixel and a tree, each time the tree's leaves double
SLICE_SPLIT = 2.5  # for a block of pixels and a split
SLICE_LEAF = 0.55  # for a pixel and a tree
SLICE_FEATURE = 6  # for a pixel and a feature
PREPARE_SPLIT = 300  # once
PREPARE_FIXED = 500_000  # once


class Slots(NamedTuple):
    """The thresholds of an ensemble, arranged to find the pixels that go right at each.

    A feature's distinct thresholds are sorted into slots, after a first slot of -inf, and a pixel's
    rank is the last slot that it is above. The mask of a slot is then the pixels ranked there or
    higher: a running OR from the top.

    A forest can have far more slots than a block has pixels. Slots with no pixel between them share
    one mask, which keeps the masks in the cache, and a directory finds it. Each page of the
    directory covers 32 slots: its low half has a bit for each slot where a pixel is ranked, and its
    high half is the row of the mask that lies just above the page.
    """

    features: NDArray[np.int32]  # those that some split reads
    starts: NDArray[np.int64]  # where each one's thresholds start, and where the last end
    pages: NDArray[np.int64]  # the same for its pages of the directory
    thresholds: NDArray[np.float32]


def assign_slots(
    feature: NDArray[np.int32], threshold: NDArray[np.float32]
) -> tuple[Slots, NDArray[np.int64]]:
    """The slots for these splits, and the place of each split's slot in the directory."""
    used = np.unique(feature)
    feature = np.concatenate([used, feature])
    threshold = np.concatenate([np.full(len(used), -np.inf, np.float32), threshold])
    # One integer that sorts as the pair does: the bits of a negative float run backwards.
    bits = threshold.view(np.int32).astype(np.int64)
    keys = (feature.astype(np.int64) << 32) + np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    distinct, index = np.unique(keys, return_inverse=True)
    thresholds = np.empty(len(distinct), np.float32)
    thresholds[index] = threshold

    starts = np.append(index[: len(used)], len(distinct))
    pages = np.concatenate([[0], np.cumsum((np.diff(starts) + PAGE - 1) // PAGE)])
    padding = np.repeat(pages[:-1] * PAGE - starts[:-1], np.diff(starts))
    return Slots(used, starts, pages, thresholds), (index + padding[index])[len(used) :]


def empty_masks(slots: Slots) -> tuple[NDArray[np.uint64], NDArray[np.uint32], NDArray[np.uint32]]:
    """The directory, masks and ranks that `build_masks` fills."""
    rows = int((np.minimum(np.diff(slots.starts), BLOCK) + 1).sum())
    directory = np.empty(slots.pages[-1], np.uint64)
    return directory, aligned_zeros((rows, WORDS), np.uint32), np.empty(BLOCK, np.uint32)


@kernel(inline="always")
def mask_row(directory: NDArray[np.uint64], slot: np.uint32) -> np.int64:
    """Which row of the masks belongs to a slot. The casts keep numba to 32-bit arithmetic."""
    page = directory[slot // np.uint32(PAGE)]
    return np.int64(page >> PAGE) + count_bits(np.uint32(np.uint32(page) >> (slot & PAGE - 1)))


@kernel
def build_masks(
    slots: Slots,
    values: NDArray[np.float32],
    start: int,
    size: int,
    directory: NDArray[np.uint64],
    masks: NDArray[np.uint32],
    ranks: NDArray[np.uint32],
) -> None:
    """Fill `directory` and `masks` for the `size` pixels from `start` on."""
    first = 0
    for index in range(len(slots.features)):
        thresholds = slots.thresholds[slots.starts[index] : slots.starts[index + 1]]
        _rank(values[slots.features[index], start:], thresholds, ranks[:size])

        pages = directory[slots.pages[index] : slots.pages[index + 1]]
        for page in range(len(pages)):
            pages[page] = 0
        for pixel in range(size):
            pages[ranks[pixel] // np.uint32(PAGE)] |= np.uint64(1 << (ranks[pixel] & PAGE - 1))
        last = first  # a feature's first row is the empty mask, of slots above every pixel
        for page in range(len(pages) - 1, -1, -1):
            ranked = count_bits(np.uint32(pages[page]))
            pages[page] |= np.uint64(last << PAGE)
            last += ranked

        mask = zeros(masks, WORDS)
        for row in range(first, last + 1):
            store(masks, row * WORDS, mask)
        for pixel in range(size):
            masks[mask_row(pages, ranks[pixel]), pixel // WORD] |= 1 << pixel % WORD
        for row in range(first, last + 1):
            mask = mask | load(masks, row * WORDS, WORDS)
            store(masks, row * WORDS, mask)
        first = last + 1


@kernel
def _rank(
    values: NDArray[np.float32], thresholds: NDArray[np.float32], ranks: NDArray[np.uint32]
) -> None:
    """The last threshold that each value is above, by binary searches that run in step.

    The first comparison leaves a power of two to search, so the others can shift their outcome
    into place. If they chose or multiplied, LLVM would make branches of them for Intel's chips.
    """
    bits = 0
    while 2 << bits < len(thresholds):
        bits += 1
    upper = len(thresholds) - (1 << bits)
    pivot = thresholds[upper]
    for pixel in range(len(ranks)):
        ranks[pixel] = upper if values[pixel] > pivot else 0
    for bit in range(bits - 1, -1, -1):
        ahead = thresholds[1 << bit :]
        for pixel in range(len(ranks)):
            ranks[pixel] += np.uint32(values[pixel] > ahead[ranks[pixel]]) << bit


class BitSlices:
    """Evaluates each split for 512 pixels at once. No tree may have over `MAX_LEAVES` leaves.

    A set of pixels is a mask of 512 bits. For each block of pixels:

    1. Find the mask of the pixels that go right at each threshold (see `Slots`).
    2. Number a tree's leaves from left to right, and let `beyond[k]` be the pixels that end in leaf
       k or later. A split over leaves `first` to `end - 1`, whose right starts at `middle`, has
       `beyond[middle] = goes_right & beyond[first] | beyond[end]`. Parents come first, so a split
       costs two operations for the whole block.
    3. Bit b of a pixel's leaf number is the XOR of `beyond[k]` over the multiples k of 2^b. Turn
       those bit planes into one number a pixel, and look up the leaves' values.

    Every split is visited, so the cost follows the trees' size and not their depth.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        count = trees.leaf_counts()
        nodes, tree, first = _number_leaves(trees, count)
        end = first + count
        # A tree's splits go level by level, so that neighbours do not wait for each other. Those
        # that lie within one run of leaves go together, after all that span several.
        run = np.where(first // RUN == (end - 1) // RUN, first // RUN, -1)
        nodes = nodes[np.lexsort((run[nodes], tree[nodes]))]

        self._slots, slot = assign_slots(trees.feature[nodes], trees.threshold[nodes])
        splits = np.empty(len(nodes), _SPLIT)
        splits["slot"], splits["middle"] = slot, first[trees.right[nodes]]
        splits["first"], splits["end"] = first[nodes], end[nodes]

        leaf_starts = np.concatenate([[0], np.cumsum(count[trees.roots])])
        leaves = np.flatnonzero(trees.feature == LEAF)
        leaf_values = np.empty(len(leaves))
        leaf_values[leaf_starts[tree[leaves]] + first[leaves]] = trees.value[leaves]
        self._tables = (splits, leaf_starts, leaf_values)
        self._most_leaves = int(count.max())

    def add_leaves(self, values: NDArray[np.float32], totals: NDArray[np.float64]) -> None:
        """Add each pixel's leaves to its total, in the order of the trees."""
        scratch = (
            *empty_masks(self._slots),
            aligned_zeros((self._most_leaves + 1, WORDS), np.uint32),
            aligned_zeros((LEAF_BITS, WORDS), np.uint32),
            aligned_zeros((GROUP, BLOCK), np.uint16),
        )
        _predict(self._slots, self._tables, values, totals, scratch)


def _number_leaves(trees: TreeEnsemble, count: NDArray[np.int32]) -> tuple[NDArray[np.int32], ...]:
    """The splits level by level; and for each node, its tree and its leftmost leaf's number."""
    tree, first = np.zeros_like(count), np.zeros_like(count)
    tree[trees.roots] = np.arange(len(trees.roots))
    levels = [nodes[trees.feature[nodes] != LEAF] for nodes in trees.levels()]
    for splits in levels:
        left, right = trees.left[splits], trees.right[splits]
        tree[left] = tree[right] = tree[splits]
        first[left] = first[splits]
        first[right] = first[splits] + count[left]
    return np.concatenate(levels), tree, first


@kernel
def _predict(
    slots: Slots,
    tables: tuple[np.ndarray, ...],
    values: NDArray[np.float32],
    totals: NDArray[np.float64],
    scratch: tuple[np.ndarray, ...],
) -> None:
    splits, leaf_starts, leaf_values = tables
    directory, masks, ranks, beyond, planes, numbers = scratch
    trees = len(leaf_starts) - 1
    for start in range(0, len(totals), BLOCK):
        block = totals[start : start + BLOCK]
        build_masks(slots, values, start, len(block), directory, masks, ranks)
        for group in range(0, trees, GROUP):
            members = min(GROUP, trees - group)
            for tree in range(group, group + members):
                low, high = leaf_starts[tree], leaf_starts[tree + 1]
                # Each tree before this one has one split fewer than it has leaves.
                _split_masks(splits[low - tree :], leaf_values[low:high], directory, masks, beyond)
                _leaf_numbers(beyond, high - low, planes, numbers[tree - group])

            if members == GROUP:
                a, b = leaf_values[leaf_starts[group] :], leaf_values[leaf_starts[group + 1] :]
                c, d = leaf_values[leaf_starts[group + 2] :], leaf_values[leaf_starts[group + 3] :]
                for pixel in range(len(block)):
                    total = block[pixel] + a[numbers[0, pixel]] + b[numbers[1, pixel]]
                    block[pixel] = total + c[numbers[2, pixel]] + d[numbers[3, pixel]]
            else:
                for member in range(members):
                    a = leaf_values[leaf_starts[group + member] :]
                    for pixel in range(len(block)):
                        block[pixel] += a[numbers[member, pixel]]


@kernel
def _split_masks(
    splits: np.ndarray,
    leaf_values: NDArray[np.float64],
    directory: NDArray[np.uint64],
    masks: NDArray[np.uint32],
    beyond: NDArray[np.uint32],
) -> None:
    """Fill `beyond` for one tree, and meanwhile fetch its leaves' values into the cache."""
    leaves = len(leaf_values)
    for word in range(WORDS):
        beyond[0, word] = 0xFFFFFFFF
        beyond[leaves, word] = 0
    for index in range(leaves - 1):
        prefetch(splits, index + LOOK_AHEAD)
        prefetch(leaf_values, index)
        split = splits[index]
        goes_right = load(masks, mask_row(directory, split.slot) * WORDS, WORDS)
        first = load(beyond, split.first * WORDS, WORDS)
        end = load(beyond, split.end * WORDS, WORDS)
        store(beyond, split.middle * WORDS, goes_right & first | end)


@kernel
def _leaf_numbers(
    beyond: NDArray[np.uint32], leaves: int, planes: NDArray[np.uint32], numbers: NDArray[np.uint16]
) -> None:
    """Write the number of each pixel's leaf."""
    bits = 0
    while 1 << bits < leaves:
        bits += 1
    plane = load(beyond, leaves * WORDS, WORDS)  # empty
    for index in range(bits):  # from the top bit down, each plane building on the one before
        leaf = step = 1 << bits - 1 - index
        while leaf < leaves:
            plane = plane ^ load(beyond, leaf * WORDS, WORDS)
            leaf += 2 * step
        store(planes, index * WORDS, plane)

    for word in range(WORDS):
        number = zeros(numbers, WORD)
        for index in range(bits):
            number = shift_in(number, planes[index, word])
        store(numbers, word * WORD, number)


class Traversal:
    """Walks each pixel down each tree. It needs little preparation, and its cost follows depth.

    Which way a pixel turns cannot be foreseen, so a loop that branches on it stalls at every other
    node. Here the comparison is an index into the node's two children, and all the pixels of a
    block take one step before any takes the next, so the processor overlaps their steps. Pixels
    that have reached a leaf drop out of the list, again without a branch.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        link = np.arange(len(trees.feature), dtype=np.int32)
        link = np.where(trees.feature == LEAF, ~link, link)
        nodes = np.empty(len(link), _NODE)
        nodes["feature"], nodes["threshold"] = trees.feature, trees.threshold
        for side, children in enumerate([trees.left, trees.right]):
            nodes["links"][:, side] = link.take(children, mode="clip")  # a leaf's are never read
        self._tables = (link[trees.roots], nodes, trees.value)

    def add_leaves(self, values: NDArray[np.float32], totals: NDArray[np.float64]) -> None:
        """Add each pixel's leaves to its total, in the order of the trees."""
        _walk(
            *self._tables,
            values,
            totals,
            np.empty(WALK_BLOCK, np.int32),
            np.empty(WALK_BLOCK, np.uint32),
        )


@kernel
def _walk(
    roots: NDArray[np.int32],
    nodes: np.ndarray,
    leaf_values: NDArray[np.float64],
    values: NDArray[np.float32],
    totals: NDArray[np.float64],
    reached: NDArray[np.int32],
    walking: NDArray[np.uint32],
) -> None:
    # Indices are cast to unsigned types, which spares numba's test for negative ones.
    for start in range(0, len(totals), WALK_BLOCK):
        block = totals[start : start + WALK_BLOCK]
        for root in roots:
            for pixel in range(len(block)):
                reached[pixel] = root
                walking[pixel] = pixel
            count = len(block) if root >= 0 else 0
            while count:
                kept = 0
                for place in range(count):
                    pixel = walking[place]
                    node = nodes[np.uint32(reached[pixel])]
                    goes_right = values[node.feature, np.uint64(start + pixel)] > node.threshold
                    link = node.links[np.uint32(goes_right)]
                    reached[pixel] = link
                    walking[np.uint32(kept)] = pixel
                    kept += link >= 0
                count = kept
            for pixel in range(len(block)):
                block[pixel] += leaf_values[np.uint32(~reached[pixel])]


class TreePredictor:
    """Runs an ensemble on batches of pixels. Threads may share one."""

    def __init__(self, ensemble: TreeEnsemble) -> None:
        self.ensemble = ensemble
        self._trees = len(ensemble.roots)
        self._splits = (len(ensemble.feature) - self._trees) // 2
        # Bit-slicing is prepared only once it would have saved as much as that costs.
        self._still_to_save: float = PREPARE_FIXED + PREPARE_SPLIT * self._splits

    def predict(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """One prediction for each column of finite `values`, shaped (features, pixels)."""
        values = np.ascontiguousarray(values, np.float32)
        if values.ndim != 2 or len(values) != self.ensemble.n_features:
            raise ValueError(f"expected {self.ensemble.n_features} rows, got shape {values.shape}")
        totals = np.full(values.shape[1], self.ensemble.intercept, np.float64)
        self._choose(len(totals)).add_leaves(values, totals)
        return totals

    def _choose(self, pixels: int) -> BitSlices | Traversal:
        trees, splits = self._trees, self._splits
        walking = WALK_LEVEL * pixels * trees * math.log2(splits / trees + 1)
        slicing = SLICE_SPLIT * splits * math.ceil(pixels / BLOCK) + pixels * (
            SLICE_LEAF * trees + SLICE_FEATURE * min(self.ensemble.n_features, splits)
        )
        if slicing < walking:
            self._still_to_save -= walking - slicing
            if self._still_to_save < 0 and self._bit_slices is not None:
                return self._bit_slices
        return self._traversal

    @cached_property
    def _traversal(self) -> Traversal:
        return Traversal(self.ensemble)

    @cached_property
    def _bit_slices(self) -> BitSlices | None:
        fits = self.ensemble.leaf_counts().max() <= MAX_LEAVES
        return BitSlices(self.ensemble) if fits else None
