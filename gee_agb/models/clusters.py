"""Find the plots that lie so close together that one would give another away.

A held-out plot should be about as far from the training plots as the map's pixels are.
"""

import numpy as np
import shapely
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree

from gee_agb.features.stack import Stack, region_on_map
from gee_agb.geo.grid import WGS84, transformer
from gee_agb.models.folds import components, deal, linked, same
from gee_agb.models.place import place_of
from gee_agb.models.stored import Floats, Indices

MAP_POINTS = 1000
CLOSE = 0.15  # of the usual distance from a pixel to its nearest plot
SITE_M = 100  # subplots this close are one site, unless plots are that dense everywhere
CLUSTERED = 0.25  # the least Kolmogorov-Smirnov distance that counts, however many the plots
MOST_TO_CLUSTER = 2000
LARGEST_SHARE = 0.5


def map_points(lon: Floats, lat: Floats, stack: Stack | None) -> Floats:
    """Places spread over the Stack's region or grid or, with no Stack, among the plots."""
    if stack is None:
        lon = (lon - lon[0] + 180) % 360 - 180 + lon[0]  # in one piece across the antimeridian
        area = shapely.multipoints(np.column_stack([lon, lat])).convex_hull.buffer(1e-5)
    else:
        area = region_on_map(stack)
    west, south, east, north = area.bounds
    x, y = np.random.default_rng(0).uniform((west, south), (east, north), (20 * MAP_POINTS, 2)).T
    inside = np.flatnonzero(shapely.contains_xy(area, x, y))[:MAP_POINTS]
    if len(inside) < 10:  # a sliver, such as one transect
        x, y = shapely.get_coordinates(area.segmentize(area.length / MAP_POINTS)).T
    else:
        x, y = x[inside], y[inside]
    return place_of(*(transformer(stack.grid.crs, WGS84).transform(x, y) if stack else (x, y)))


def sites(place: Floats, pixels: Floats) -> Indices:
    """Labels that join plots which are far closer to each other than pixels are to plots."""
    tree = KDTree(place)
    usual = float(np.median(tree.query(pixels)[0]))
    span = float(np.linalg.norm(np.ptp(place, axis=0)))
    reach = min(max(CLOSE * usual, min(SITE_M, usual / 2)), span / 50)
    # Plots in one small cell are joined first, so that a crowd does not make countless pairs.
    cell = same(np.floor(place / max(reach / 2, 1e-3)))
    first = np.unique(cell, return_index=True)[1]
    pairs = KDTree(place[first]).query_pairs(reach, output_type="ndarray")
    return components(len(first), pairs)[cell]


def matched_blocks(place: Floats, unit: Indices, pixels: Floats, folds: int) -> Indices:
    """Larger units if the plots crowd into part of the map: kNNDM (Linnenbrink et al. 2024)."""
    wanted = np.sort(KDTree(place).query(pixels)[0])
    tree, leaf = _ward(place, unit)
    count = len(tree) + 1

    def gaps(units: Indices) -> Floats | None:
        everyone = np.ones(len(units), bool)
        fold = deal(units, place[:, 0], everyone, folds, np.random.default_rng(0))
        if np.bincount(fold).max() > max(LARGEST_SHARE, 1.2 / folds) * len(fold):
            return None
        found = [KDTree(place[fold != one]).query(place[fold == one])[0] for one in np.unique(fold)]
        return np.quantile(np.concatenate(found), np.linspace(0, 1, len(wanted)))

    present = gaps(unit)
    if present is None or count < 2 * folds:
        return unit
    excess = np.max(np.linspace(0, 1, len(wanted)) - np.searchsorted(wanted, present) / len(wanted))
    if excess < max(CLUSTERED, 1.22 * np.sqrt(1 / count + 1 / len(wanted))):  # one-sided, at 5%
        return unit
    best, least = unit, np.abs(present - wanted).mean()  # the Wasserstein distance
    for blocks in np.unique(np.geomspace(2 * folds, count, 25).astype(int)):
        units = _cut(tree, leaf, blocks)
        if (found := gaps(units)) is not None and np.abs(found - wanted).mean() < least:
            best, least = units, np.abs(found - wanted).mean()
    return best


def compact_blocks(place: Floats, unit: Indices, count: int) -> Indices:
    """`count` compact groups of whole units."""
    return _cut(*_ward(place, unit), count)


def _ward(place: Floats, unit: Indices) -> tuple[Floats, Indices]:
    """Ward's tree of the units' centres, or of a sample of them, and each row's leaf of it."""
    centres = np.column_stack([np.bincount(unit, axis) / np.bincount(unit) for axis in place.T])
    leaves = np.random.default_rng(0).permutation(centres)[:MOST_TO_CLUSTER]
    return linkage(leaves, "ward"), KDTree(leaves).query(centres)[1][unit]


def _cut(tree: Floats, leaf: Indices, count: int) -> Indices:
    return linked([fcluster(tree, count, "maxclust")[leaf]])
