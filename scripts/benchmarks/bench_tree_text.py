"""Writing a 257-tree forest as Earth Engine text, against `geemap.ml.rf_to_strings`.

geemap takes minutes, so it writes a few trees, and its time and size are scaled up by the
number of nodes. Its work is done in a child process, whose CPU time is counted.
"""

import copy
import re
from collections.abc import Iterator

import numpy as np
from forests import fitted_forest
from harness import Disagreement, Row, peer_module, timed

from gee_agb.kernels.trees import from_sklearn, tree_texts

NAMES = ["B2", "B3", "B4", "B5", "B8", "B11", "B12", "ndvi"]
PEER_TREES = 8
PEER_ROUNDING = 1e-6  # geemap prints six decimals


def run() -> Iterator[Row]:
    ml = peer_module("geemap.ml", "pip install geemap")
    forest = fitted_forest(321, len(NAMES))
    few = copy.copy(forest)
    few.estimators_ = forest.estimators_[:PEER_TREES]
    nodes = [tree.tree_.node_count for tree in forest]
    scale = sum(nodes) / sum(nodes[:PEER_TREES])

    peer_seconds, theirs = timed(
        lambda: ml.rf_to_strings(few, NAMES, processes=1, output_mode="REGRESSION"), repeats=1
    )
    our_seconds, ours = timed(lambda: tree_texts(from_sklearn(forest), NAMES))

    for our_text, their_text in zip(ours, theirs, strict=False):
        our_labels, our_numbers = _nodes(our_text, leaf_factor=len(forest))
        their_labels, their_numbers = _nodes(their_text, leaf_factor=1)
        if our_labels != their_labels or np.abs(our_numbers - their_numbers).max() > PEER_ROUNDING:
            raise Disagreement("the two texts describe different trees")
    our_size, peer_size = sum(map(len, ours)), sum(map(len, theirs)) * scale
    yield Row(
        "Earth Engine text of a 257-tree forest",
        f"geemap, scaled from {PEER_TREES} trees",
        peer_seconds * scale,
        our_seconds,
        100,
        f"same to geemap's 6 decimals; {our_size / 1e6:.2f} MB against {peer_size / 1e6:.2f} MB, "
        f"{1 - our_size / peer_size:.0%} smaller (target 35%)",
    )


def _nodes(text: str, leaf_factor: float) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """Each node's number, feature and comparison; and its threshold and leaf value."""
    lines = re.findall(r"(\d+)\) (\w+) ?(<=|>) ?(\S+) \S+ \S+ (\S+)( \*)?", text)
    numbers = [(float(line[3]), float(line[4]) * leaf_factor if line[5] else 0) for line in lines]
    return [line[:3] for line in lines], np.array(numbers)
