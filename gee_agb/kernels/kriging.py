"""Ordinary kriging of several independent factors that share one correlation function.

Neighbouring pixels mostly have the same nearest plots, so the factorised system is kept until
that set changes. The set is held in the plots' order, so a kept system is the very one that
would be made afresh. The correlation is read from a table, which lets any model run as fast
as any other.
"""

import numpy as np

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.nearest import kth_smallest, leave_out, nearest, squared_distances


@kernel(fastmath={"contract"})
def krige_factors(
    points: np.ndarray,
    places: np.ndarray,
    factors: np.ndarray,
    nuggets: np.ndarray,
    range_m: float,
    table: np.ndarray,
    neighbours: int,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each factor's mean and variance at each point. A factor's sill, nugget included, is 1.

    If `groups` are given, point i is plot i, and leaves out the plots of its group.
    """
    count, plots = factors.shape
    means, variances = np.empty((count, len(points))), np.empty((count, len(points)))
    distances, chosen = np.empty(plots), np.empty(plots + 1, np.intp)
    held, held_size = np.empty(neighbours, np.intp), 0
    between = np.empty((neighbours, neighbours))
    # For each factor: L^-1, where L L' is the plots' covariance, then L^-1 1 and L^-1 z.
    roots = np.zeros((count, neighbours, neighbours))
    ones, data = np.empty((count, neighbours)), np.empty((count, neighbours))
    information, level = np.empty(count), np.empty(count)
    towards, solved = np.empty(neighbours), np.empty(neighbours)
    limit = range_m * range_m

    for point in range(len(points)):
        squared_distances(points[point], places, distances)
        usable = leave_out(groups, groups[point], distances) if len(groups) else plots
        size = max(1, min(neighbours, usable))
        limit = kth_smallest(distances, size, limit)
        nearest(distances, size, limit, chosen)
        changed = size != held_size
        for i in range(size):
            changed |= chosen[i] != held[i]
            held[i] = chosen[i]
            towards[i] = _correlation(distances[chosen[i]], range_m, table)
        held_size = size

        if changed:
            for i in range(size):
                for j in range(i):
                    squared = 0.0
                    for axis in range(3):
                        squared += (places[axis, held[i]] - places[axis, held[j]]) ** 2
                    between[j, i] = _correlation(squared, range_m, table)
            for f in range(count):
                _inverse_root(between, size, nuggets[f], roots[f])
                for i in range(size):
                    ones[f, i] = data[f, i] = 0.0
                for j in range(size):
                    for i in range(size):
                        ones[f, i] += roots[f, j, i]
                        data[f, i] += roots[f, j, i] * factors[f, held[j]]
                information[f] = _dot(ones[f], ones[f], size)
                level[f] = _dot(ones[f], data[f], size) / information[f]

        for f in range(count):
            _multiply(roots[f], towards, size, solved)
            sill = 1 - nuggets[f]
            shortfall = 1 - sill * _dot(solved, ones[f], size)
            means[f, point] = sill * _dot(solved, data[f], size) + shortfall * level[f]
            explained = sill * sill * _dot(solved, solved, size)
            variances[f, point] = max(1 - explained + shortfall**2 / information[f], nuggets[f])
    return means, variances


@kernel(inline="always")
def _correlation(squared_distance: float, range_m: float, table: np.ndarray) -> float:
    distance = np.sqrt(squared_distance)
    at = (len(table) - 1) * distance / (distance + range_m)
    step = int(at) if at < len(table) - 2 else len(table) - 2
    return table[step] + (at - step) * (table[step + 1] - table[step])


@kernel(fastmath=True)
def _dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@kernel(fastmath={"contract"})
def _multiply(root: np.ndarray, vector: np.ndarray, size: int, out: np.ndarray) -> None:
    """`out = root' vector`, four rows at a time."""
    for i in range(size):
        out[i] = 0.0
    whole = size - size % 4
    for j in range(0, whole, 4):
        a, b, c, d = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        for i in range(size):
            out[i] += a * root[j, i] + b * root[j + 1, i] + c * root[j + 2, i] + d * root[j + 3, i]
    for j in range(whole, size):
        for i in range(size):
            out[i] += vector[j] * root[j, i]


@kernel(fastmath={"contract"})
def _inverse_root(between: np.ndarray, size: int, nugget: float, root: np.ndarray) -> None:
    """Fill `root` with the transpose of L^-1, growing it by one plot at a time."""
    column, solved = np.empty(size), np.empty(size)
    for new in range(size):
        for j in range(new):
            column[j] = (1 - nugget) * between[j, new]
        _multiply(root, column, new, solved)
        # No plot is predicted to better than the nugget, whatever the table's rounding says.
        pivot = 1 / np.sqrt(max(1 - _dot(solved, solved, new), nugget))
        for j in range(new):
            root[j, new] = -pivot * _dot(root[j], solved, new)
        root[new, new] = pivot
