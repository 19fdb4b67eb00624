"""The area of applicability: the pixels that resemble the plots as much as held-out plots did.

Features are standardised and weighted by their importance. The dissimilarity index is the distance
to the nearest training row over the mean distance between rows (Meyer and Pebesma 2021, with the
threshold of CAST 1.1).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from gee_agb.errors import ModelError
from gee_agb.geo.grid import Pixels
from gee_agb.kernels.nearest_distance import Leaves
from gee_agb.models.folds import NEVER_TESTED
from gee_agb.models.model import Model

MOST_PAIRED = 2000  # rows whose distances to each other are averaged
MOST_TESTED = 20_000  # rows whose own index sets the threshold
BATCH = 16_384
FARTHEST = 1e15  # standard deviations; squares of this still fit in float32


class Applicability:
    """A pixel is inside if its `index` is at most `threshold`."""

    def __init__(self, model: Model) -> None:
        self._count = len(model.features)
        values = np.asarray(model.values, np.float32)
        weights = np.array([max(model.importance.get(name, 0), 0) for name in model.features])
        varies = np.ptp(values, axis=1) > 0
        weights = weights * varies if (weights * varies).any() else varies * 1.0
        self._classes = {
            row: np.unique(values[row])
            for row, name in enumerate(model.features)
            if name in model.classes and weights[row] > 0
        }
        self._quantities = [row for row in np.flatnonzero(weights) if row not in self._classes]
        rows = [*self._quantities, *(row for row, codes in self._classes.items() for _ in codes)]
        columns = self._columns(values).astype(np.float64)
        self._centre = columns.mean(axis=1, keepdims=True)
        self._scale = (weights[rows] / weights.max() / columns.std(axis=1, ddof=1))[:, None]

        order = np.random.default_rng(0).permutation(values.shape[1])
        points, folds = self._weighted(values).T[order], model.plots["fold"][order]
        self._mean_distance = np.float32(pdist(points[:MOST_PAIRED]).mean() or 1)
        self._leaves = Leaves.of(points)
        tested = np.arange(len(points)) < MOST_TESTED
        own = [
            Leaves.of(points[folds != fold]).distances(points[tested & (folds == fold)].T)
            for fold in np.unique(folds[folds != NEVER_TESTED])
        ]
        indices = np.concatenate(own) / self._mean_distance
        lower, upper = np.quantile(indices, [0.25, 0.75])
        # Never 0, as it would be if every plot had a duplicate, since the map divides by it.
        self.threshold = max(float(min(upper + 1.5 * (upper - lower), indices.max())), 1e-6)

    def index(self, values: ArrayLike) -> Pixels:
        """For each column of finite `values`, shaped (features, pixels). Threads may share this."""
        values = np.asarray(values, np.float32)
        if values.ndim != 2 or len(values) != self._count:
            raise ModelError(f"Expected {self._count} rows of features, not {values.shape}.")
        index = np.empty(values.shape[1], np.float32)
        for at in range(0, len(index), BATCH):
            weighted = self._weighted(values[:, at : at + BATCH])
            index[at : at + BATCH] = self._leaves.distances(weighted) / self._mean_distance
        for row, codes in self._classes.items():
            # A class that no plot had is outside, however near its other features bring it.
            np.maximum(index, 2 * self.threshold, out=index, where=~np.isin(values[row], codes))
        return index

    def _columns(self, values: Pixels) -> Pixels:
        flags = [values[row] == codes[:, None] for row, codes in self._classes.items()]
        return np.concatenate([values[self._quantities], *flags])

    def _weighted(self, values: Pixels) -> Pixels:
        """The columns, standardised and weighted by importance."""
        weighted = self._columns(values) - self._centre
        weighted *= self._scale
        return np.clip(weighted, -FARTHEST, FARTHEST, out=weighted).astype(np.float32)
