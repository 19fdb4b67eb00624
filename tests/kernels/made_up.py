"""Made-up trees, awkward inputs, and a plain predictor to hold the others against."""

import numpy as np

from gee_agb.kernels.trees import LEAF, TreeEnsemble


def made_up(leaves, n_features=3, seed=0, chain=False):
    """Trees with these numbers of leaves and random shapes, their nodes in no order."""
    random = np.random.default_rng(seed)
    size = sum(2 * count - 1 for count in leaves)
    free = random.permutation(size).tolist()
    feature, left, right = np.full((3, size), LEAF, np.int32)
    roots = [free.pop() for _ in leaves]
    pending = list(zip(roots, leaves, strict=True))
    while pending:
        node, count = pending.pop()
        if count > 1:
            on_left = 1 if chain else int(random.integers(1, count))
            feature[node], left[node], right[node] = (
                random.integers(n_features),
                free.pop(),
                free.pop(),
            )
            pending += [(left[node], on_left), (right[node], count - on_left)]
    threshold = random.normal(size=size).round(seed % 4).astype(np.float32)  # ties, 0 and -0
    value = random.lognormal(0, 5, size)  # so unequal that the order of adding shows
    roots = np.array(roots, np.int32)
    return TreeEnsemble(roots, feature, threshold, left, right, value, 0.1, n_features)


def on_thresholds(trees, count=1500):
    """Values shaped (features, count) that lie on thresholds, one float32 away, or round 0."""
    random = np.random.default_rng(1)
    rows = []
    for feature in range(trees.n_features):
        on = np.append(trees.threshold[trees.feature == feature], np.float32([0, 1e-35, -1e-35]))
        near = [np.nextafter(on, np.float32(side)) for side in (-np.inf, np.inf)]
        rows.append(random.choice(np.concatenate([on, *near]), count))
    return np.array(rows)


def plain_predict(trees, values):
    totals = np.full(values.shape[1], trees.intercept)
    for root in trees.roots:
        node = np.full(len(totals), root)
        while (walking := np.flatnonzero(trees.feature[node] != LEAF)).size:
            at = node[walking]
            goes_left = values[trees.feature[at], walking] <= trees.threshold[at]
            node[walking] = np.where(goes_left, trees.left[at], trees.right[at])
        totals += trees.value[node]
    return totals
