"""Weighted sums of basis functions: SVR, Gaussian processes, networks and additive models.

`basis_sum` takes pixels in blocks of one size, so each meets the same instructions whatever its
batch. The loops run across a block, four terms at a time, so that each column is loaded once for
four multiplications and their sums stay in registers. `math.exp` would not vectorise:
`exp_negative` is a short polynomial, squared repeatedly.
"""

import numpy as np

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.vectors import add_times, load, store

BASES = ("gaussian", "cubic", "tanh", "relu")
_GAUSSIAN, _CUBIC, _TANH, _RELU = range(4)
_BLOCK = 128
_TOGETHER, _LANES = 4, 8


@kernel(fastmath={"contract"}, inline="always")
def exp_negative(x: float) -> float:
    """exp(x) for x <= 0, to within 1e-12."""
    t = (x if x > -200.0 else -200.0) * (1 / 256)
    e = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return e * e


@kernel(fastmath={"contract"})
def basis_sum(
    values: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    directions: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    basis: int,
) -> np.ndarray:
    width, pixels = values.shape
    last = len(weights) - 1
    result = np.empty(pixels)
    z = np.zeros((width, _BLOCK))
    forms = np.empty((_TOGETHER, _BLOCK))
    base, total = np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, pixels, _BLOCK):
        count = min(_BLOCK, pixels - start)
        for i in range(_BLOCK):
            base[i] = total[i] = 0.0
        for j in range(width):
            for i in range(count):
                z[j, i] = (values[j, start + i] - centre[j]) * scale[j]
            if basis == _GAUSSIAN:
                for i in range(_BLOCK):
                    base[i] -= 0.5 * z[j, i] * z[j, i]

        for first in range(0, last + 1, _TOGETHER):
            a, b = directions[first], directions[min(first + 1, last)]
            c, d = directions[min(first + 2, last)], directions[min(first + 3, last)]
            for row in range(_TOGETHER):
                offset = offsets[min(first + row, last)]
                for i in range(_BLOCK):
                    forms[row, i] = base[i] + offset
            for i in range(0, _BLOCK, _LANES):
                fa, fb = load(forms, i, _LANES), load(forms, i + _BLOCK, _LANES)
                fc, fd = load(forms, i + 2 * _BLOCK, _LANES), load(forms, i + 3 * _BLOCK, _LANES)
                for j in range(width):
                    column = load(z, j * _BLOCK + i, _LANES)
                    fa, fb = add_times(fa, a[j], column), add_times(fb, b[j], column)
                    fc, fd = add_times(fc, c[j], column), add_times(fd, d[j], column)
                store(forms, i, fa)
                store(forms, i + _BLOCK, fb)
                store(forms, i + 2 * _BLOCK, fc)
                store(forms, i + 3 * _BLOCK, fd)

            for row in range(min(_TOGETHER, last + 1 - first)):
                weight = weights[first + row]
                if basis == _GAUSSIAN:
                    for i in range(_BLOCK):
                        total[i] += weight * exp_negative(forms[row, i])
                elif basis == _TANH:
                    for i in range(_BLOCK):
                        e = exp_negative(-2 * abs(forms[row, i]))
                        total[i] += weight * np.copysign((1 - e) / (1 + e), forms[row, i])
                elif basis == _CUBIC:
                    for i in range(_BLOCK):
                        total[i] += weight * forms[row, i] * forms[row, i] * forms[row, i]
                else:
                    for i in range(_BLOCK):
                        total[i] += weight * max(forms[row, i], 0.0)
        for i in range(count):
            result[start + i] = total[i]
    return result


@kernel
def curve_sum(
    values: np.ndarray, lows: np.ndarray, highs: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """The sum of one piecewise-linear curve for each column, held level beyond its ends.

    `heights` is (columns, knots). Knots are evenly spaced, so no value is searched for.
    """
    total, last = np.zeros(values.shape[1]), heights.shape[1] - 1
    for j in range(len(values)):
        low, per_step, curve = lows[j], last / (highs[j] - lows[j]), heights[j]
        for i in range(len(total)):
            at = (values[j, i] - low) * per_step
            at = min(at, last) if at > 0 else 0.0
            step = np.uintp(min(int(at), last - 1))
            total[i] += curve[step] + (at - step) * (curve[step + np.uintp(1)] - curve[step])
    return total
