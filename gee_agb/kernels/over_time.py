"""The spread over dates of each pixel's unmasked values, and the date of its medoid."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel

RUN = 1024  # pixels, whose running sums stay in the processor's nearest cache


def masked_sd(cube: NDArray[np.float32]) -> NDArray[np.float64]:
    """The standard deviation along the first axis, leaving out NaN, as `numpy.nanstd` has it."""
    spreads = np.empty(math.prod(cube.shape[1:]))
    _spreads(np.ascontiguousarray(cube, np.float32).reshape(len(cube), len(spreads)), spreads)
    return spreads.reshape(cube.shape[1:])


def nearest_date(
    cube: NDArray[np.float32], bands: Sequence[int], dates: int, centres: Sequence[np.ndarray]
) -> NDArray[np.int32]:
    """For each pixel of a cube of (layers, dates, ...), the date on which these bands are nearest
    to their centres. It is the first in a tie, and -1 where no date has all the bands."""
    nearest = np.full(math.prod(cube.shape[2:]), -1, np.int32)
    values = np.ascontiguousarray(cube).reshape(*cube.shape[:2], len(nearest))
    middles = np.array(centres, np.float64).reshape(len(bands), len(nearest))
    _nearest(values, np.array(bands, np.intp), dates, middles, nearest)
    return nearest.reshape(cube.shape[2:])


@kernel
def _spreads(values: NDArray[np.float32], spreads: NDArray[np.float64]) -> None:
    counts, sums, squares = np.empty(RUN), np.empty(RUN), np.empty(RUN)
    firsts = np.empty(RUN, np.float32)
    for start in range(0, len(spreads), RUN):
        own = spreads[start : start + RUN]
        counts[:], sums[:], squares[:], firsts[:] = 0.0, 0.0, 0.0, np.nan
        for date in range(len(values)):
            run = values[date, start : start + RUN]
            for n in range(len(run)):
                # Measured from the pixel's first value, the sums do not lose a small spread.
                value, first = run[n], firsts[n]
                first = first if first == first else value
                step = np.float64(value) - np.float64(first) if value == value else 0.0
                firsts[n] = first
                counts[n] += 1.0 if value == value else 0.0
                sums[n] += step
                squares[n] += step * step
        for n in range(len(own)):
            own[n] = np.sqrt(np.abs(squares[n] / counts[n] - (sums[n] / counts[n]) ** 2))


@kernel
def _nearest(
    values: NDArray[np.float32],
    bands: NDArray[np.intp],
    dates: int,
    centres: NDArray[np.float64],
    nearest: NDArray[np.int32],
) -> None:
    distances, least = np.empty(RUN), np.empty(RUN)
    for start in range(0, len(nearest), RUN):
        own = nearest[start : start + RUN]
        least[:] = np.inf
        for date in range(dates):
            distances[:] = 0.0
            for number in range(len(bands)):
                run = values[bands[number], date, start : start + RUN]
                centre = centres[number, start : start + RUN]
                for n in range(len(run)):
                    distances[n] += (run[n] - centre[n]) ** 2
            for n in range(len(own)):
                is_nearer = distances[n] < least[n]  # never so for NaN
                least[n] = distances[n] if is_nearer else least[n]
                own[n] = date if is_nearer else own[n]
