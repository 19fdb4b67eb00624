"""The weighted least squares of geographically weighted regression, at many points.

Each plot's products of columns are made once. A point's normal equations are then a weighted
sum of those rows, over the plots that have any weight, and one small Cholesky solve.

What is fitted is the residual of the global regression. A column that does not vary near a
point is passed over, and so keeps its global coefficient; a point with too few plots in reach
keeps them all.
"""

import numpy as np

from gee_agb.kernels.basis_sum import exp_negative
from gee_agb.kernels.compile import kernel
from gee_agb.kernels.nearest import kth_smallest, leave_out, squared_distances

_LEAST_WEIGHT = 1e-11
_LEAST_TOTAL_WEIGHT = 1e-4
_LEAST_VARIANCE = 1e-4  # left in a standardised column once the earlier ones are regressed out


@kernel(fastmath={"contract"})
def local_regression(
    points: np.ndarray,
    places: np.ndarray,
    design: np.ndarray,
    residuals: np.ndarray,
    gaussian: bool,
    adaptive: bool,
    bandwidth: float,
    own: bool,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The change to each coefficient, the leverage and whether it fell back, at each point.

    With `own`, point i is plot i. If `groups` are given it leaves out the plots of its group.
    """
    plots, size = design.shape
    products = _products(design, residuals)
    change, leverage = np.zeros((size, len(points))), np.zeros(len(points))
    fell_back = np.zeros(len(points), np.bool_)
    distances, weights = np.empty(plots), np.empty(plots)
    near, near_weights = np.zeros(plots + 4, np.intp), np.zeros(plots + 4)
    sums, solution = np.empty(products.shape[1]), np.empty(size)
    lower, inverse = np.zeros((size + 1, size)), np.empty(size)
    reach = bandwidth * bandwidth

    for point in range(len(points)):
        squared_distances(points[point], places, distances)
        usable = leave_out(groups, groups[point], distances) if len(groups) else plots
        if adaptive:
            reach = kth_smallest(distances, max(1, min(int(bandwidth), usable)), reach)
        per_reach = 1 / max(reach, 1e-12)  # all the neighbours may lie on the point
        if gaussian:
            for i in range(plots):
                weights[i] = exp_negative(-0.5 * per_reach * distances[i])
        else:
            for i in range(plots):
                inside = max(1 - distances[i] * per_reach, 0.0)
                weights[i] = inside * inside

        count = 0
        for i in range(plots):
            near[count], near_weights[count] = i, weights[i]
            count += weights[i] > _LEAST_WEIGHT
        for i in range(count, count + 4):
            near[i], near_weights[i] = 0, 0.0
        squares = _weighted_sum(products, near, near_weights, count, sums)
        if sums[0] < _LEAST_TOTAL_WEIGHT or sums[0] * sums[0] < size * squares:
            fell_back[point] = True
            continue

        fell_back[point] = _factorise(sums, lower, inverse)
        for j in range(size - 1, -1, -1):
            value = lower[size, j]
            for k in range(j + 1, size):
                value -= lower[k, j] * solution[k]
            change[j, point] = solution[j] = value * inverse[j]
        if own:
            for j in range(size):
                value = design[point, j]
                for k in range(j):
                    value -= lower[j, k] * solution[k]
                solution[j] = value * inverse[j]
                leverage[point] += solution[j] * solution[j] * weights[point]
    return change, leverage, fell_back


@kernel
def _products(design: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each plot, the lower triangle of x x' row by row, then x times its residual."""
    plots, size = design.shape
    length = size * (size + 3) // 2
    products = np.zeros((plots, length + -length % 4))
    for i in range(plots):
        at = 0
        for j in range(size + 1):
            for k in range(min(j + 1, size)):
                products[i, at] = (design[i, j] if j < size else residuals[i]) * design[i, k]
                at += 1
    return products


@kernel(fastmath={"contract"})
def _weighted_sum(
    products: np.ndarray, near: np.ndarray, weights: np.ndarray, count: int, sums: np.ndarray
) -> float:
    """Fill `sums`, four plots at a time, and return the sum of the squared weights."""
    for j in range(len(sums)):
        sums[j] = 0.0
    squares = 0.0
    for i in range(0, count, 4):
        a, b = np.uintp(near[i]), np.uintp(near[i + 1])
        c, d = np.uintp(near[i + 2]), np.uintp(near[i + 3])
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        squares += wa * wa + wb * wb + wc * wc + wd * wd
        for j in range(len(sums)):
            sums[j] += (
                wa * products[a, j]
                + wb * products[b, j]
                + wc * products[c, j]
                + wd * products[d, j]
            )
    return squares


@kernel(fastmath={"contract"})
def _factorise(sums: np.ndarray, lower: np.ndarray, inverse: np.ndarray) -> bool:
    """Cholesky, with the right-hand side as a last row. Says whether a column was passed over."""
    size, at, passed_over = len(inverse), 0, False
    for j in range(size + 1):
        for k in range(min(j + 1, size)):
            value = sums[at]
            at += 1
            for m in range(k):
                value -= lower[j, m] * lower[k, m]
            if k < j:
                lower[j, k] = value * inverse[k]
            elif value > _LEAST_VARIANCE * sums[0]:
                inverse[j] = 1 / np.sqrt(value)
            else:
                inverse[j], passed_over = 0.0, True
    return passed_over
