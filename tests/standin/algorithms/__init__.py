"""The algorithms, a module for each family. Importing a module registers its functions."""

from ..registry import IMPLEMENTATIONS
from . import (  # noqa: F401
    arithmetic,
    arrays,
    bands,
    classifiers,
    collections,
    dates,
    elements,
    expressions,
    filters,
    geometries,
    masks,
    neighbourhoods,
    reducers,
    sampling,
    spatial,
    values,
    visualize,
)

ALGORITHMS = frozenset(IMPLEMENTATIONS)
