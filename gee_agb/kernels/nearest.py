"""The k nearest plots by brute force, which beats a search tree in the dimensions of imagery.

Counting the distances under a limit vectorises and has no branch to mispredict, so bisecting on
the limit is several times quicker than a selection algorithm. The answer is exact, so it does
not depend on the hint that starts the search.
"""

import numpy as np

from gee_agb.kernels.compile import kernel

FAR = 1e300  # stands for a plot that is left out

_TOUCHING = 1e-18  # squared distance; keeps the weight of an identical plot finite


@kernel(fastmath=True)
def squared_distances(point: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """From one point to each column of `places`, which is (3, plots)."""
    x, y, z = point[0], point[1], point[2]
    for i in range(len(out)):
        dx, dy, dz = places[0, i] - x, places[1, i] - y, places[2, i] - z
        out[i] = dx * dx + dy * dy + dz * dz


@kernel
def leave_out(groups: np.ndarray, group: int, distances: np.ndarray) -> int:
    """Put a group's plots out of reach, and count the plots that remain."""
    remaining = 0
    for i in range(len(distances)):
        distances[i] = FAR if groups[i] == group else distances[i]
        remaining += groups[i] != group
    return remaining


@kernel
def kth_smallest(values: np.ndarray, k: int, hint: float) -> float:
    """The k-th smallest, counting from 1, of values that are not negative.

    `hint` is a guess, such as the answer for the pixel before.
    """
    low, high, under_low = -1.0, np.inf, 0
    limit = hint * 1.01 if 0 < hint < FAR else 1.0
    for _ in range(24):
        under = _count_up_to(values, limit)
        if under == k:
            return _next_down(values, limit)
        if under < k:
            low, under_low = limit, under
            if under == k - 1:
                break
        else:
            high = limit
        # Plots within a circle grow with its squared radius, which gives the next guess.
        limit *= (k + 0.5) / (under + 0.5)
        if not low < limit < high or (low > 0 and high < np.inf):
            limit = (max(low, 0.0) + high) / 2
    for _ in range(k - under_low):  # ties, or one short
        low = _next_up(values, low)
        if _count_up_to(values, low) >= k:
            break
    return low


@kernel
def _count_up_to(values: np.ndarray, limit: float) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] <= limit
    return count


# The bits of numbers that are not negative sort as the numbers do, and integer extremes vectorise.
@kernel
def _next_down(values: np.ndarray, limit: float) -> float:
    bits, best = values.view(np.int64), 0
    for i in range(len(values)):
        best = max(best, bits[i] if values[i] <= limit else 0)
    return np.int64(best).view(np.float64)


@kernel
def _next_up(values: np.ndarray, limit: float) -> float:
    bits = values.view(np.int64)
    best = none = np.float64(FAR).view(np.int64)
    for i in range(len(values)):
        best = min(best, bits[i] if values[i] > limit else none)
    return np.int64(best).view(np.float64)


@kernel
def nearest(values: np.ndarray, k: int, limit: float, out: np.ndarray) -> None:
    """The indices, in order, of the k smallest values, whose largest is `limit`.

    Ties go to the earlier index. `out` has room for one more than the values.
    """
    found = 0
    for i in range(len(values)):
        out[found] = i
        found += values[i] <= limit
    while found > k:
        tied = found - 1
        while tied > 0 and values[out[tied]] < limit:
            tied -= 1
        found -= 1
        for i in range(tied, found):
            out[i] = out[i + 1]


@kernel(fastmath={"contract"})
def nearest_mean(
    values: np.ndarray,
    centre: np.ndarray,
    whitening: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    k: int,
    power: float,
    means: np.ndarray,
) -> None:
    """Inverse-distance means: in the last row of `means` from k plots, before it k - 1, and on."""
    plots = len(targets)
    distances, chosen = np.empty(plots), np.empty(plots + 1, np.intp)
    limit = 1.0
    for pixel in range(values.shape[1]):
        for i in range(plots):
            distances[i] = 0.0
        for axis in range(len(points)):
            z = 0.0
            for j in range(len(centre)):
                z += whitening[axis, j] * (values[j, pixel] - centre[j])
            for i in range(plots):
                gap = points[axis, i] - z
                distances[i] += gap * gap
        limit = kth_smallest(distances, k, limit)
        nearest(distances, k, limit, chosen)

        for end in range(1, k if len(means) > 1 else 0):  # only fewer than k need the order
            moving, slot = chosen[end], end
            while slot > 0 and distances[chosen[slot - 1]] > distances[moving]:
                chosen[slot] = chosen[slot - 1]
                slot -= 1
            chosen[slot] = moving

        total = weights = 0.0
        for rank in range(k):
            inverse = 1 / np.sqrt(max(distances[chosen[rank]], _TOUCHING))
            weight = inverse if power == 1 else inverse**power
            total += weight * targets[chosen[rank]]
            weights += weight
            if rank >= k - len(means):
                means[rank - k + len(means), pixel] = total / weights
