"""Forest types by maximum-likelihood classification, trained on the plots."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gee_agb.errors import PlotError, listing
from gee_agb.features.layers import Layer, apply, as_layer
from gee_agb.features.stack import ClassModel

MAX_CLASSES = 30


def fit_classes(
    values: NDArray[np.floating], labels: Sequence[str], features: Sequence[str]
) -> ClassModel:
    """Fit from one row of `values` a plot."""
    names, of_row = np.unique(np.array(labels, dtype=str), return_inverse=True)
    if not 2 <= len(names) <= MAX_CLASSES:
        raise PlotError(
            f"To classify forest types, the sampled plots need 2 to {MAX_CLASSES} types. They have "
            f"{len(names)}: {listing(names)}. Check --type-column."
        )
    values = values.astype(np.float64)
    means = np.array([values[of_row == k].mean(axis=0) for k in range(len(names))])
    spread = values - means[of_row]
    pooled = spread.T @ spread / max(len(values) - len(names), 1)
    pooled += np.diag(1e-6 * values.var(axis=0) + 1e-12)
    covariances = []
    for k in range(len(names)):
        own = spread[of_row == k]
        # A type with fewer plots than bands has no covariance of its own, so each borrows as
        # many plots' worth from the pooled one as there are bands.
        covariances.append((own.T @ own + len(features) * pooled) / (len(own) - 1 + len(features)))
    return ClassModel(
        features=tuple(features),
        labels=names.tolist(),
        means=means.tolist(),
        covariances=np.array(covariances).tolist(),
    )


def classify(model: ClassModel, features: Sequence[Layer]) -> Layer:
    """The code of the likeliest class, counted from 1, with equal priors."""
    costs = [
        _cost(features, *normal) for normal in zip(model.means, model.covariances, strict=True)
    ]
    best, lowest = as_layer(1), costs[0]
    for code, cost in enumerate(costs[1:], start=2):
        best = apply("maximum", best, (cost < lowest) * code)
        lowest = apply("minimum", lowest, cost)
    return best


def _cost(
    features: Sequence[Layer], mean: Sequence[float], covariance: Sequence[Sequence[float]]
) -> Layer:
    """Minus twice the log-likelihood, but for a constant."""
    centred = [feature - centre for feature, centre in zip(features, mean, strict=True)]
    cost = as_layer(float(np.linalg.slogdet(covariance)[1]))
    for i, weights in enumerate(np.linalg.inv(np.linalg.cholesky(covariance)).tolist()):
        terms = [centred[j] * weights[j] for j in range(i + 1)]
        cost = cost + sum(terms[1:], terms[0]) ** 2
    return cost
