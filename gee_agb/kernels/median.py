"""The median and other percentiles over dates of each pixel's unmasked values.

A sorting network makes the same comparisons whatever the data, so it sorts many pixels at once
with vector minima and maxima and no branches. Masked values are replaced by -inf and +inf in
turn, which leaves the median at the middle of the sorted column however many are masked. Only
the comparisons that can reach the two middle places are then needed. Other percentiles need the
whole network, with +inf for every masked value.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.vectors import (
    aligned_zeros,
    fill_nan,
    in_order,
    is_number,
    load,
    prefetch,
    store,
    zeros,
)

LANES = 64  # pixels sorted together
LINE = 16  # float32 values in a cache line


def masked_median(cube: NDArray[np.float32]) -> NDArray[np.float64]:
    """The median along the first axis, leaving out NaN; NaN where no value is left."""
    dates, pixels = len(cube), math.prod(cube.shape[1:])
    if dates == 0:
        return np.full(cube.shape[1:], np.nan)
    values = _by_date(cube)
    rows = dates + dates % 2
    medians = np.empty(values.shape[1])
    _medians(values, _network(rows), aligned_zeros((rows + 1, LANES), np.float32), medians)
    return medians[:pixels].reshape(cube.shape[1:])


def masked_percentiles(cube: NDArray[np.float32], percents: Sequence[float]) -> NDArray[np.float64]:
    """Percentiles along the first axis, as `numpy.nanpercentile` has them, from one sort."""
    dates, pixels, shape = len(cube), math.prod(cube.shape[1:]), (len(percents), *cube.shape[1:])
    if dates == 0:
        return np.full(shape, np.nan)
    values = _by_date(cube)
    # For each percentile and each number of unmasked values, its place among them once sorted.
    places = np.outer(np.array(percents) / 100, np.arange(-1, dates).clip(0))
    below, share = places.astype(np.uint32), places % 1
    share[:, 0] = np.nan
    found, block = np.empty((len(percents), values.shape[1])), aligned_zeros((dates, LANES), "f4")
    _percentiles(values, _whole_network(dates), block, below, share, found)
    return found[:, :pixels].reshape(shape)


def _by_date(cube: NDArray[np.float32]) -> NDArray[np.float32]:
    """As (dates, pixels), with at least one block of pixels."""
    pixels = math.prod(cube.shape[1:])
    values = np.ascontiguousarray(cube, np.float32).reshape(len(cube), pixels)
    return np.pad(values, ((0, 0), (0, LANES - pixels))) if pixels < LANES else values


def _rounds(rows: int) -> list[NDArray[np.intp]]:
    """Batcher's merge exchange (Knuth, The Art of Computer Programming, 5.2.2 M): the pairs of
    rows to put in order, in rounds that use no row twice."""
    places = np.arange(rows)
    powers = [1 << bit for bit in reversed(range((rows - 1).bit_length()))]
    rounds = []
    for p in powers:
        for distance, side in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            lower = places[(places & p == side) & (places + distance < rows)]
            rounds.append(np.column_stack([lower, lower + distance]))
    return rounds


@lru_cache(maxsize=256)
def _whole_network(rows: int) -> NDArray[np.uint32]:
    return np.concatenate([np.empty((0, 2), int), *_rounds(rows)]).astype(np.uint32)


@lru_cache(maxsize=256)
def _network(rows: int) -> NDArray[np.uint32]:
    """Only the pairs that the two middle rows need, to end as if all were sorted."""
    needed = np.isin(np.arange(rows), [rows // 2 - 1, rows // 2])
    kept = []
    for pairs in reversed(_rounds(rows)):
        kept.append(pairs[needed[pairs].any(axis=1)])
        needed[kept[-1]] = True
    return np.concatenate(kept[::-1]).astype(np.uint32)


@kernel(inline="always")
def _sort(block: NDArray[np.float32], network: NDArray[np.uint32]) -> None:
    for pair in range(len(network)):
        low, high = network[pair, 0] * LANES, network[pair, 1] * LANES
        lesser, greater = in_order(load(block, low, LANES), load(block, high, LANES))
        store(block, low, lesser)
        store(block, high, greater)


@kernel
def _percentiles(
    values: NDArray[np.float32],
    network: NDArray[np.uint32],
    block: NDArray[np.float32],
    below: NDArray[np.uint32],
    share: NDArray[np.float64],
    found: NDArray[np.float64],
) -> None:
    dates, pixels = values.shape
    lasts, counts = np.full(LANES, np.inf, np.float32), np.empty(LANES, np.float32)
    last = load(lasts, 0, LANES)
    for step in range(0, pixels, LANES):
        start = min(step, pixels - LANES)
        count = zeros(counts, LANES)
        for date in range(dates):
            position = date * pixels + start
            given = load(values, position, LANES)
            store(block, date * LANES, fill_nan(given, last)[0])
            count = count + is_number(given)
            for ahead in range(2 * LANES, 3 * LANES, LINE):
                prefetch(values, position + ahead)
        store(counts, 0, count)
        _sort(block, network)
        for number in range(len(found)):
            for lane in range(LANES):
                known = np.uint32(counts[lane])
                row, part = below[number, known], share[number, known]
                low, high = np.float64(block[row, lane]), block[row + np.uint32(part > 0), lane]
                found[number, np.uint64(start + lane)] = low + (high - low) * part


@kernel
def _medians(
    values: NDArray[np.float32],
    network: NDArray[np.uint32],
    block: NDArray[np.float32],
    medians: NDArray[np.float64],
) -> None:
    dates, pixels = values.shape
    rows = len(block) - 1  # even; the spare row holds each pixel's next filler
    for step in range(0, pixels, LANES):
        start = min(step, pixels - LANES)  # the last block overlaps the one before
        for lane in range(LANES):
            block[rows, lane] = -np.inf
        filler = load(block, rows * LANES, LANES)
        for date in range(dates):
            position = date * pixels + start
            filled, filler = fill_nan(load(values, position, LANES), filler)
            store(block, date * LANES, filled)
            # The processor cannot follow this many streams by itself.
            for ahead in range(2 * LANES, 3 * LANES, LINE):
                prefetch(values, position + ahead)
        # With an odd number of dates, this fills the last row too, as one more masked date.
        store(block, dates * LANES, filler)
        store(block, rows * LANES, filler)

        _sort(block, network)
        for lane in range(LANES):
            below, above = block[rows // 2 - 1, lane], block[rows // 2, lane]
            odd_count = (block[rows, lane] > 0) != (dates < rows)
            # With every date masked this is (-inf + inf) / 2, which is NaN.
            mean = (np.float64(below) + np.float64(above)) / 2
            medians[np.uint64(start + lane)] = above if odd_count else mean
