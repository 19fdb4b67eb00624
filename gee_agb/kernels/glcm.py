"""Grey-level co-occurrence textures, as Earth Engine's `glcmTexture` defines them.

In each of four directions, the pairs of neighbours that lie inside the window and are both
unmasked make a symmetric matrix that sums to 1. A measure is the mean of its four values.

No matrix is ever built. Each pair gets a code, and six of the measures follow from window sums
of a term that depends on that code alone. Entropy and the second moment need to know how often
each code occurs: a histogram slides along with the window, and each count that changes adds a
step from a table to one integer, which holds both sums and so never drifts.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.glcm_terms import MAX_LEVELS, MAX_WINDOW, MEASURES
from gee_agb.kernels.windows import Layout, box_sums

# Each of MEASURES has a row of window sums. Correlation needs none, so its row counts pairs.
MEAN, VARIANCE, HOMOGENEITY, CONTRAST, DISSIMILARITY, ENTROPY, ASM, CORRELATION = range(8)
PAIRS = CORRELATION
SPARE = len(MEASURES)  # one more row, for working
_ALSO_NEEDS = {VARIANCE: [MEAN], CORRELATION: [MEAN, VARIANCE, CONTRAST]}

# A histogram bin holds its count plus one of these, and so indexes its own part of the steps.
UNEQUAL, EQUAL, MASKED = 0, 256, 512
# The histogram's sum of c^2 fills the low bits, and its sum of c ln c the rest, in fixed point.
SQUARE_BITS = 17
LOG_UNIT = 2.0**-34


def glcm(
    grey: NDArray[np.int16], levels: int, window: int, measures: Sequence[str]
) -> NDArray[np.float32]:
    """One layer for each measure, from grey levels that are -1 where masked.

    Beyond the array counts as masked. The result is NaN where the centre is masked or a
    direction has no pair. A direction with no variance has correlation 1.
    """
    if not (3 <= window <= MAX_WINDOW and levels <= MAX_LEVELS):
        raise ValueError(f"a window of {window} or {levels} grey levels is out of range")
    if grey.size and not -1 <= grey.min() <= grey.max() < levels:
        raise ValueError(f"grey levels must be from 0 to {levels - 1}, or -1 where masked")
    wanted = [MEASURES.index(name) for name in measures]
    needed = np.zeros(len(MEASURES), np.bool_)
    for measure in wanted:
        needed[[measure, PAIRS, *_ALSO_NEEDS.get(measure, [])]] = True

    layout = Layout(grey.shape, window)
    terms, empty_bins = _pair_tables(levels)
    textures = np.empty((len(wanted), *grey.shape), np.float32)
    _textures(
        layout.line(grey, -1, np.int16),
        (layout.stride, layout.strip, layout.reach, int(window)),
        np.array(wanted, np.int64),
        needed,
        (terms, empty_bins.copy(), *_histogram_tables()),
        (layout.scratch(1, np.uint16)[0], layout.scratch(SPARE + 1), layout.scratch(len(wanted))),
        textures,
    )
    return textures


@cache
def _pair_tables(levels: int) -> tuple[NDArray[np.float64], NDArray[np.uint16]]:
    """By pair code: the terms that are summed over a window, and the empty histogram."""
    i, j = np.array(np.tril_indices(levels + 1)) - 1  # in the order of the codes; j <= i
    terms = np.zeros((len(MEASURES), len(i)))
    terms[MEAN] = (i + j) / 2
    terms[VARIANCE] = (i**2 + j**2) / 2
    terms[HOMOGENEITY] = 1 / (1 + (i - j) ** 2)
    terms[CONTRAST] = (i - j) ** 2
    terms[DISSIMILARITY] = i - j
    terms[PAIRS] = 1
    terms[:, j < 0] = 0
    return terms, np.select([j < 0, i == j], [MASKED, EQUAL], UNEQUAL).astype(np.uint16)


@cache
def _histogram_tables() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """What one more pair in a bin adds to the packed sums, and those sums for a flat window."""
    pairs = np.arange(MAX_WINDOW * (MAX_WINDOW - 1) + 1)

    def packed(cell: NDArray[np.int64]) -> NDArray[np.int64]:
        logs = np.rint(cell * np.log(np.maximum(cell, 1)) / LOG_UNIT).astype(np.int64)
        return (logs << SQUARE_BITS) + cell**2

    # In the symmetric matrix, unequal levels fill two cells and equal ones fill one cell twice.
    flat = packed(2 * pairs)
    steps = np.zeros(MASKED + len(pairs), np.int64)
    steps[UNEQUAL + pairs[:-1]] = np.diff(2 * packed(pairs))
    steps[EQUAL + pairs[:-1]] = np.diff(flat)
    return steps, flat


@kernel
def _textures(
    line: NDArray[np.int16],
    geometry: tuple[int, int, int, int],
    wanted: NDArray[np.int64],
    needed: NDArray[np.bool_],
    tables: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    textures: NDArray[np.float32],
) -> None:
    stride, strip, reach, window = geometry
    terms, bins, steps, flat = tables
    codes, sums, totals = scratch
    spare = sums[SPARE]
    layers, height, width = textures.shape
    for top in range(0, height, strip):
        strip_rows = min(strip, height - top)
        size, part = strip_rows * stride, line[top * stride :]
        # Where a pair's two pixels lie, and the box of such pairs that a window holds.
        for first, second, rows, columns in (
            (0, 1, window, window - 1),
            (0, stride, window - 1, window),
            (0, stride + 1, window - 1, window - 1),
            (1, stride, window - 1, window - 1),
        ):
            _code_pairs(part[first:], part[second:], codes[: size + reach])
            for row in range(len(needed)):
                if needed[row] and row != ENTROPY and row != ASM:
                    for place in range(size + reach):
                        spare[place] = terms[row, codes[place]]
                    box_sums(spare, stride, rows, columns, sums[row, :size])
            if needed[ENTROPY] or needed[ASM]:
                _slide_histogram(codes, stride, rows, columns, size, bins, steps, flat, sums)
            for place in range(size):
                spare[place] = 1 / sums[PAIRS, place]
            for layer in range(layers):
                _add_measure(wanted[layer], sums, spare, totals[layer, :size])

        centres = part[window // 2 * (stride + 1) :]
        for layer in range(layers):
            for row in range(strip_rows):
                for x in range(width):
                    at = np.uint64(row * stride + x)  # unsigned, so numba skips its index check
                    mean = totals[layer, at] / 4
                    textures[layer, top + row, x] = mean if centres[at] >= 0 else np.nan
            for place in range(size):
                totals[layer, place] = 0


@kernel
def _code_pairs(
    first: NDArray[np.int16], second: NDArray[np.int16], codes: NDArray[np.uint16]
) -> None:
    """Number each unordered pair by its place in a triangle of the levels from -1 up."""
    for place in range(len(codes)):
        a, b = first[place], second[place]
        high, low = (a if a > b else b) + 1, (b if a > b else a) + 1
        codes[place] = (high * (high + 1) >> 1) + low


@kernel
def _slide_histogram(
    codes: NDArray[np.uint16],
    stride: int,
    rows: int,
    columns: int,
    size: int,
    bins: NDArray[np.uint16],
    steps: NDArray[np.int64],
    flat: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> None:
    """Fill the ENTROPY and ASM rows of `sums`, and leave `bins` empty again."""
    packed = 0
    for place in range(1 - columns, size + columns - 1):
        if place < size:
            for row in range(rows):
                code = codes[np.uint64(place + columns - 1 + row * stride)]
                packed += steps[bins[code]]
                bins[code] += 1
        if 0 <= place < size:
            # Taken from the flat window's own sum, so that its entropy is exactly 0.
            logs = (flat[np.uint32(sums[PAIRS, place])] - packed) >> SQUARE_BITS
            sums[ENTROPY, place] = logs * (LOG_UNIT / 2)
            sums[ASM, place] = (packed & (1 << SQUARE_BITS) - 1) / 4
        if place >= 0:
            for row in range(rows):
                code = codes[np.uint64(place + row * stride)]
                bins[code] -= 1
                packed -= steps[bins[code]]


@kernel
def _add_measure(
    measure: int,
    sums: NDArray[np.float64],
    weight: NDArray[np.float64],
    totals: NDArray[np.float64],
) -> None:
    """Add one direction's value. `weight` is 1 / pairs, which makes NaN of a window with none."""
    pairs, own = sums[PAIRS], sums[measure]
    if measure in (VARIANCE, CORRELATION):
        for place in range(len(totals)):
            # The variance times pairs squared: an exact multiple of 1/4, so nothing cancels badly.
            spread = pairs[place] * sums[VARIANCE, place] - sums[MEAN, place] * sums[MEAN, place]
            if measure == VARIANCE:
                totals[place] += spread * weight[place] * weight[place]
            else:
                share = pairs[place] * sums[CONTRAST, place] / (2 * spread) if spread else 0.0
                totals[place] += 1 - share if pairs[place] else np.nan
    else:
        for place in range(len(totals)):
            value = own[place] * weight[place]
            totals[place] += value * weight[place] if measure == ASM else value
