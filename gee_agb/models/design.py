"""The survey's design, as far as the plots themselves show it, and the record of it in a model.

Nothing here may depend on the folds, the region or the model.
"""

import re
from collections import Counter
from collections.abc import Container

import numpy as np
import pandas as pd

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Array, Flags, Floats
from gee_agb.models.folds import components, join_labels, label_equal_rows
from gee_agb.plots.design import TRAINING_ONLY, WEIGHT, design_columns
from gee_agb.plots.plots import FOOTPRINT
from gee_agb.plots.years import YEAR
from gee_agb.stored import Frozen
from gee_agb.tables.cells import as_text
from gee_agb.tables.columns import words

LONGEST_STEP_M = 1000  # from one plot of a tract to the next
LARGEST_TRACT = 16  # plots, on average
FEWEST_TRACTS = 5
# How many times farther the next tract is than a tract's own next plot. Plots that were placed at
# random give about 1.4, and a grid whose lines are twice as far apart as its plots gives 2.
APART = 2.4

# With more plots than this, the choice of features and tuning owes next to nothing to any one of
# them. So `totals` may refit the model to its own folds, and `train` need not run them.
MANY_PLOTS = 5000

OF_FOOTPRINT = "lidar footprint: "  # starts the reason why one was left out

MOST_COLUMNS = 100
_A_WEIGHT = re.compile(
    r"\b(w|wt|wgt|expns|exp|peso|poids|bobot)\b|weight|gewicht|expan|area|\bha\b|权重|面积"
)


class PlotDesign(Frozen):
    """What a model keeps of its rows for `totals`. Each array has one item for each row."""

    group: str | None  # the column of --group
    # Weights, marks, years and shared errors.
    numbers: dict[str, Array]
    # Columns that could name clusters or strata. Only which rows are alike is kept, and no text.
    labels: dict[str, Array]
    # Random folds of whole clusters, and their predictions, if other folds scored the model.
    fold: Array | None = None
    held_out: Array | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, group: str | None, skipped: Container[str]) -> "PlotDesign":
        """`skipped` are the columns that cannot be a part of the design."""
        ours = [*design_columns(frame), *[YEAR] * (YEAR in frame)]
        others = [name for name in frame if name not in skipped and name not in ours]
        weights = [
            name
            for name in others
            if frame[name].dtype.kind in "if" and _A_WEIGHT.search(words(str(name)))
        ]
        repeating = [name for name in others if frame[name].nunique() < frame[name].count()]
        repeating.sort(key=lambda name: frame[name].dtype.kind == "f")
        named = dict.fromkeys([*filter(None, [group]), *repeating[:MOST_COLUMNS]])
        return cls(
            group=group,
            numbers={
                name: pd.to_numeric(frame[name], errors="coerce").to_numpy(np.float64)
                for name in (*ours, *weights[:MOST_COLUMNS])
            },
            labels={name: codes_of(frame[name]).astype(np.int32) for name in named},
        )

    @property
    def arrays(self) -> list[np.ndarray]:
        own = [array for array in (self.fold, self.held_out) if array is not None]
        return [*self.numbers.values(), *self.labels.values(), *own]

    def columns(self) -> dict[str, np.ndarray]:
        """As a table has them, with NaN for an empty cell."""
        labels = {name: np.where(one < 0, np.nan, one + 1) for name, one in self.labels.items()}
        return labels | self.numbers


def codes_of(column: pd.Series) -> Indices:
    """One code from 0 for each value, whatever its letter case, and -1 for an empty cell."""
    return np.asarray(pd.factorize(as_text(column).str.casefold())[0])


def is_training_only(frame: pd.DataFrame) -> Flags:
    """Plots that are no part of the probability sample: those so marked, or with a weight of 0."""
    nothing = pd.Series(np.nan, frame.index)
    return np.asarray((frame.get(TRAINING_ONLY, nothing) == 1) | (frame.get(WEIGHT, nothing) == 0))


def is_footprint(frame: pd.DataFrame) -> Flags:
    return np.asarray(frame.get("kind", pd.Series("", frame.index)) == FOOTPRINT)


def count_reasons(reasons: pd.Series, frame: pd.DataFrame) -> Counter[str]:
    """Why some rows of `frame` were left out. A rejected footprint is not a lost plot."""
    marks = is_footprint(frame.loc[reasons.index])
    return Counter(
        OF_FOOTPRINT * bool(mark) + why for why, mark in zip(reasons, marks, strict=True)
    )


def clusters_of(frame: pd.DataFrame, place: Floats, group: str | None) -> Indices:
    """Each row's cluster, from 0: its value in the column `group`, or else its tract.

    A row with no group is a cluster of its own. Visits to one plot are always one cluster.
    """
    labels = np.full(len(frame), -1)
    if group:
        labels = codes_of(frame[group])
    else:
        is_drawn = ~is_footprint(frame) & ~is_training_only(frame) & np.isfinite(place).all(axis=1)
        labels[is_drawn] = tracts(place[is_drawn])
    labels = np.where(labels < 0, len(frame) + np.arange(len(frame)), labels)
    return join_labels([labels, pd.factorize(frame["plot_id"])[0]])


def tracts(place: Floats) -> Indices:
    """Labels that join the plots of each tract, if the plots lie in small groups far apart."""
    spot = label_equal_rows(np.round(place))
    if len(place) < 2 or np.bincount(spot).max() > len(place) / 2:  # the site's place, not theirs
        return np.arange(len(place))
    spots = place[np.unique(spot, return_index=True)[1]]
    pairs, lengths = _shortest_links(spots)
    return components(len(spots), pairs[: _links_within_tracts(lengths, len(spots))])[spot]


def _shortest_links(place: Floats) -> tuple[Indices, Floats]:
    """The links of the minimum spanning tree, the shortest first, less any between far groups."""
    from scipy.sparse import csgraph, csr_array
    from scipy.spatial import KDTree

    count, near = len(place), min(len(place) - 1, 2 * LARGEST_TRACT)
    lengths, others = KDTree(place).query(place, list(range(2, near + 2)))
    starts = np.arange(count + 1) * near
    graph = csr_array((lengths.ravel(), others.ravel(), starts), (count, count))
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    order = np.argsort(tree.data, kind="stable")
    return np.column_stack([tree.row, tree.col])[order], tree.data[order]


def _links_within_tracts(lengths: Floats, count: int) -> int:
    """How many of the shortest links lie within tracts. It is 0 if there are no tracts."""
    lengths = np.append(lengths, np.full(count - 1 - len(lengths), np.inf))
    taken = np.arange(1, count - 1)
    step, left = lengths[taken - 1], count - taken
    usual_gap = lengths[(taken + count - 2) // 2]  # the median of the links that are left
    # A few close pairs arise by chance, so the fewer the links, the clearer the gap must be.
    needed = APART * np.maximum(1, 0.45 * count / taken) * np.maximum(1, 3.5 / np.sqrt(taken))
    fits = (usual_gap >= needed * step) & (step <= LONGEST_STEP_M) & (taken >= count / 5)
    fits &= (left >= FEWEST_TRACTS) & (count <= LARGEST_TRACT * left)
    if not fits.any():
        return 0
    return int(taken[fits][np.argmax(lengths[taken[fits]] / step[fits])])
