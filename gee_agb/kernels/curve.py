"""Linear interpolation in a table, for every pixel's bounds and corrections."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gee_agb.kernels.compile import kernel

BLOCK = 1024
FEWEST_VALUES = 1 << 14  # with fewer, loading the kernel would take longer than NumPy does


def interpolate(values: ArrayLike, x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
    """Exactly `np.interp`, for a finite table of two or more points in rising order of `x`."""
    values, x, y = np.asarray(values), np.array(x, np.float64), np.array(y, np.float64)
    if values.size < FEWEST_VALUES:
        return np.asarray(np.interp(values, x, y))
    found, slopes = np.empty(values.shape), np.append(np.diff(y) / np.diff(x), 0)
    _interpolate(values.ravel(), x, y, slopes, found.ravel())
    return found


@kernel
def _interpolate(
    values: np.ndarray, x: np.ndarray, y: np.ndarray, slopes: np.ndarray, found: np.ndarray
) -> None:
    """The searches of a block run in step. NumPy's would guess wrong at every other branch."""
    last, places = np.uint32(len(x) - 1), np.empty(BLOCK, np.uint32)
    low, high, longest = x[0], x[last], 1
    while 2 * longest <= last:
        longest *= 2
    for start in range(0, len(values), BLOCK):
        given, out = values[start : start + BLOCK], found[start : start + BLOCK]
        places[:] = 0
        step = np.uint32(longest)
        while step:
            for i in range(len(given)):
                ahead = min(np.uint32(places[i] + step), last)
                places[i] = max(places[i], np.uint32(ahead * (x[ahead] <= given[i])))
            step = np.uint32(step >> 1)
        for i in range(len(given)):
            value, place = np.float64(given[i]), places[i]
            value = low if value < low else high if value > high else value  # NaN stays
            out[i] = slopes[place] * (value - x[place]) + y[place]
