"""The validation scheme: which rows are held out together, and in which fold.

Plots that lie very close together would leak into each other's predictions, so they share a group.
The aim is that a held-out plot is about as far from the training plots as the map's pixels are.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree

from gee_agb.errors import ModelError
from gee_agb.features.stack import Stack
from gee_agb.geo.grid import WGS84, Indices, transformer
from gee_agb.models.arrays import Flags, Floats, place_of
from gee_agb.models.data import TrainingData
from gee_agb.models.folds import (
    NEVER_TESTED,
    assign_folds,
    components,
    hold_out,
    join_labels,
    label_equal_rows,
)
from gee_agb.models.procedure import strata_of
from gee_agb.models.settings import TrainSettings

MAP_POINTS = 1000
CLOSE = 0.15  # of the usual distance from a pixel to its nearest plot
SITE_M = 100  # subplots this close are one site, unless plots are that dense everywhere
CLUSTERED = 0.25  # the least Kolmogorov-Smirnov distance that counts, however many the plots
MOST_TO_CLUSTER = 2000
LARGEST_SHARE = 0.5

FEWEST_TO_TRAIN = 5
NEARLY_ALL = 0.9  # folds whose groups are this share of the clusters count as random

IsForest = Callable[[Floats, Floats], Flags]  # of points in the CRS of the Stack's grid


def map_points(
    lon: Floats, lat: Floats, stack: Stack | None, is_forest: IsForest | None = None
) -> Floats:
    """Places spread over the forest of the Stack's region or grid, or else among the plots."""
    if stack is None:
        lon = (lon - lon[0] + 180) % 360 - 180 + lon[0]  # in one piece across the antimeridian
        area = shapely.multipoints(np.column_stack([lon, lat])).convex_hull.buffer(1e-5)
    else:
        area = stack.outline()
    west, south, east, north = area.bounds
    x, y = np.random.default_rng(0).uniform((west, south), (east, north), (20 * MAP_POINTS, 2)).T
    inside = np.flatnonzero(shapely.contains_xy(area, x, y))
    if is_forest and len(forest := inside[is_forest(x[inside], y[inside])]) >= 10:
        inside = forest
    inside = inside[:MAP_POINTS]
    if len(inside) < 10:  # a sliver, such as one transect
        x, y = shapely.get_coordinates(area.segmentize(area.length / MAP_POINTS)).T
    else:
        x, y = x[inside], y[inside]
    return place_of(*(transformer(stack.grid.crs, WGS84).transform(x, y) if stack else (x, y)))


def site_labels(place: Floats, pixels: Floats) -> Indices:
    """Labels that join plots which are far closer to each other than pixels are to plots."""
    tree = KDTree(place)
    usual = float(np.median(tree.query(pixels)[0]))
    span = float(np.linalg.norm(np.ptp(place, axis=0)))
    reach = min(max(CLOSE * usual, min(SITE_M, usual / 2)), span / 50)
    # Plots in one small cell are joined first, so that a crowd does not make countless pairs.
    cell = label_equal_rows(np.floor(place / max(reach / 2, 1e-3)))
    first = np.unique(cell, return_index=True)[1]
    pairs = KDTree(place[first]).query_pairs(reach, output_type="ndarray")
    return components(len(first), pairs)[cell]


def matched_blocks(place: Floats, groups: Indices, pixels: Floats, folds: int) -> Indices:
    """Larger groups if the plots crowd into part of the map: kNNDM (Linnenbrink et al. 2024)."""
    wanted = np.sort(KDTree(place).query(pixels)[0])
    tree, leaf = _ward(place, groups)
    count = len(tree) + 1

    def distances_to_training(trial: Indices) -> Floats | None:
        everyone = np.ones(len(trial), bool)
        fold = assign_folds(trial, place[:, 0], everyone, folds, np.random.default_rng(0))
        if np.bincount(fold).max() > max(LARGEST_SHARE, 1.2 / folds) * len(fold):
            return None
        found = [KDTree(place[fold != one]).query(place[fold == one])[0] for one in np.unique(fold)]
        return np.quantile(np.concatenate(found), np.linspace(0, 1, len(wanted)))

    present = distances_to_training(groups)
    if present is None or count < 2 * folds:
        return groups
    excess = np.max(np.linspace(0, 1, len(wanted)) - np.searchsorted(wanted, present) / len(wanted))
    if excess < max(CLUSTERED, 1.22 * np.sqrt(1 / count + 1 / len(wanted))):  # one-sided, at 5%
        return groups
    best, least = groups, np.abs(present - wanted).mean()  # the Wasserstein distance
    for blocks in np.unique(np.geomspace(2 * folds, count, 25).astype(int)):
        trial = _cut(tree, leaf, blocks)
        if (found := distances_to_training(trial)) is not None and np.abs(
            found - wanted
        ).mean() < least:
            best, least = trial, np.abs(found - wanted).mean()
    return best


def compact_blocks(place: Floats, groups: Indices, count: int) -> Indices:
    """`count` compact blocks of whole groups."""
    return _cut(*_ward(place, groups), count)


def _ward(place: Floats, groups: Indices) -> tuple[Floats, Indices]:
    """Ward's tree of the groups' centres, or of a sample of them, and each row's leaf of it."""
    centres = np.column_stack([np.bincount(groups, axis) / np.bincount(groups) for axis in place.T])
    leaves = np.random.default_rng(0).permutation(centres)[:MOST_TO_CLUSTER]
    return linkage(leaves, "ward"), KDTree(leaves).query(centres)[1][groups]


def _cut(tree: Floats, leaf: Indices, count: int) -> Indices:
    return join_labels([fcluster(tree, count, "maxclust")[leaf]])


class Scheme(NamedTuple):
    name: str
    description: str  # for the user
    groups: Indices
    folds: Indices  # (repeats, rows)
    # A user's splitter may train on fewer than all the other rows. By repeat and fold number.
    trains: dict[tuple[int, int], Indices] | None = None

    def train_rows(self, repeat: int, number: int) -> Indices:
        others = np.flatnonzero(self.folds[repeat] != number)
        return self.trains[repeat, number] if self.trains else others

    def splits(self) -> list[tuple[int, int]]:
        """The repeat and the fold number of each train/test split."""
        pairs = [(repeat, np.unique(fold)) for repeat, fold in enumerate(self.folds)]
        return [(repeat, fold) for repeat, all_ in pairs for fold in all_ if fold != NEVER_TESTED]


def held_together(
    data: TrainingData, pixels: Floats | None, settings: TrainSettings
) -> tuple[Indices, str, str]:
    """The groups that no fold may split, the scheme's name, and what the groups are called."""
    clusters = len(np.unique(data.groups))
    if settings.validation == "kfold" and not settings.group:  # which ignores how close plots are
        visits = np.arange(len(data)) if data.plot is None else data.plot
        data, clusters = replace(data, groups=visits), len(data)
    groups = whole_clusters(data)
    name, together = "random", "repeated plot" if groups.max() + 1 < len(groups) else ""
    if settings.group:
        name, together = "group", f"'{settings.group}'"
    elif clusters < NEARLY_ALL * len(data):
        name, together = "clustered", f"cluster ({groups.max() + 1:,} of them)"
    if settings.validation == "spatial" and pixels is None:
        raise ModelError("Spatial folds need every plot's location. Give --x, --y and --crs.")
    by_place = settings.validation == "spatial" or (
        settings.validation == "auto" and not settings.group
    )
    if pixels is None or not by_place:
        return groups, name, together
    located = np.flatnonzero(np.isfinite(data.place).all(axis=1))
    return _by_place(data, located, groups, pixels, settings, (name, together))


def whole_clusters(data: TrainingData) -> Indices:
    """The clusters in `data.groups`, joined wherever they share a repeated row."""
    return join_labels([data.groups, *_duplicates(data)])


def random_folds(data: TrainingData, count: int, seed: int) -> Scheme:
    """Random folds of the whole clusters in `data.groups`, which a total's residuals come from."""
    groups = whole_clusters(data)
    count = min(count, len(np.unique(groups[data.is_plot])))
    folds = assign_folds(groups, data.y, data.is_plot, count, np.random.default_rng(seed))
    return Scheme("random", f"{count} random folds of whole clusters", groups, folds[None])


def plan_folds(data: TrainingData, pixels: Floats | None, settings: TrainSettings) -> Scheme:
    """`data.groups` are the survey's clusters. `pixels` are places on the map, if it is known."""
    groups, name, together = held_together(data, pixels, settings)
    count = len(np.unique(groups[data.is_plot]))
    if count < 2:
        raise ModelError(
            "All the plots have the same group, the same location or the same features. So none "
            "can be held out. Check --group and the coordinates."
        )
    random, repeats = np.random.default_rng(settings.seed), range(settings.repeats)
    plots = (groups, data.y, data.is_plot)
    if settings.validation == "holdout":
        strata = strata_of(settings)
        stratum = strata.of(data.features) if strata else np.zeros(len(data))
        tests = [hold_out(*plots, stratum, settings.test_share, random) for _ in repeats]
        folds, name = np.where(tests, 0, NEVER_TESTED), "holdout"
        text = f"a stratified hold-out of {settings.test_share:.0%}"
    else:
        count = min(count, settings.folds)
        folds = np.array([assign_folds(*plots, count, random) for _ in repeats])
        text = f"{count}-fold cross-validation"
    text += f", {settings.repeats} times over" if settings.repeats > 1 else ""
    text += f", holding out by {together}" if together else ""
    scheme = Scheme(name, text, groups, folds)
    for repeat, fold in scheme.splits():
        if (left := np.count_nonzero(data.is_plot & (folds[repeat] != fold))) < FEWEST_TO_TRAIN:
            raise ModelError(
                f"With {text}, one fold has only {left} plots left to train on. "
                "Use smaller groups, more --folds, or --validation kfold."
            )
    return scheme


def _duplicates(data: TrainingData) -> list[Indices]:
    """Labels shared by rows that are one plot twice, or plots of one pixel."""
    values = np.column_stack(list(data.features.values()))
    alike = label_equal_rows(values)
    if len(np.unique(alike)) < len(alike) / 10:  # classes or coarse layers: alike by chance
        alike = label_equal_rows(np.column_stack([values, data.y]))
    at_one_place = label_equal_rows(np.round(data.place, 1))
    # One location for the whole table is the site's, not the plots'.
    return [alike, at_one_place] if at_one_place.any() else [alike]


def _by_place(
    data: TrainingData,
    located: Indices,
    groups: Indices,
    pixels: Floats,
    settings: TrainSettings,
    otherwise: tuple[str, str],
) -> tuple[Indices, str, str]:
    """Groups that also keep close plots together, the scheme's name, and what they are called."""
    place = data.place[located]

    def joined(labels: Indices) -> Indices:
        whole = len(data) + np.arange(len(data))
        whole[located] = labels
        return join_labels([groups, whole])

    def among_located(labels: Indices) -> Indices:
        return np.unique(labels[located], return_inverse=True)[1]

    def usable(labels: Indices) -> bool:
        sizes = np.bincount(labels[data.is_plot])
        return sizes.max() <= LARGEST_SHARE * sizes.sum()

    sites = joined(site_labels(place, pixels))
    sites = sites if usable(sites) else groups
    if among_located(sites).max() == 0:
        return groups, *otherwise
    if settings.validation == "spatial":
        blocks = compact_blocks(place, among_located(sites), settings.folds)
        return joined(blocks), "spatial", "block of neighbouring plots"
    blocks = joined(matched_blocks(place, among_located(sites), pixels, settings.folds))
    blocks = blocks if usable(blocks) else sites
    if blocks.max() < NEARLY_ALL * groups.max():
        return blocks, "clustered", f"cluster ({blocks.max() + 1:,} of them)"
    return groups, *otherwise
