"""Assign rows to folds. A group is a set of rows that are always held out together."""

from collections.abc import Sequence

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Flags, Floats

FEWEST_TESTED = 3
NEVER_TESTED = -1  # the fold of the rows that a hold-out only trains on


def assign_folds(
    groups: Indices, y: Floats, is_plot: Flags, count: int, random: np.random.Generator
) -> Indices:
    """Each row's fold. Folds get similar numbers of plots, from the target's whole range."""
    size, plots = np.bincount(groups), np.bincount(groups, is_plot)
    level = np.bincount(groups, y) / size
    fold = np.empty(len(size), np.intp)
    load = np.zeros((2, count))  # footprints and plots so far
    tie_break = random.random((len(size), count)) / 2
    for one in np.lexsort((random.random(len(size)), level, -size, -plots)):
        filled = load[int(plots[one] > 0)]
        fold[one] = np.argmin(filled + tie_break[one])
        filled[fold[one]] += plots[one] or size[one]
    return fold[groups]


def hold_out(
    groups: Indices,
    y: Floats,
    is_plot: Flags,
    stratum: Floats,
    share: float,
    random: np.random.Generator,
) -> Flags:
    """The test rows: a share of the plots of each stratum, spread over the target's range."""
    size, plots = np.bincount(groups), np.bincount(groups, is_plot)
    first_row = np.unique(groups, return_index=True)[1]
    order = np.lexsort(
        (random.random(len(size)), np.bincount(groups, y) / size, stratum[first_row])
    )
    order = order[plots[order] > 0]
    wanted = int(np.clip(round(share * len(order)), FEWEST_TESTED, len(order) - 1))
    picked = [random.choice(run) for run in np.array_split(order, wanted)]
    return np.isin(groups, picked)


def label_equal_rows(values: np.ndarray) -> Indices:
    """One label for each distinct row of a matrix. A row with a NaN gets a label of its own."""
    gap = np.isnan(values).any(axis=1)
    labels = np.unique(np.nan_to_num(values) + 0.0, axis=0, return_inverse=True)[1]
    return np.where(gap, len(values) + np.arange(len(values)), labels)


def join_labels(labellings: Sequence[Indices]) -> Indices:
    """Groups, such that rows that share a label in any of the labellings share a group."""
    rows, pairs = np.arange(len(labellings[0])), []
    for labels in labellings:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        pairs.append(np.column_stack([rows, first[inverse]]))
    return components(len(rows), np.concatenate(pairs))


def components(count: int, pairs: Indices) -> Indices:
    """Labels from 0, the same for any two of `count` things that a chain of pairs joins."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return csgraph.connected_components(links, directed=False)[1].astype(np.intp)
