"""Predicting with forests and with LightGBM, against daal4py.

Each side gets the pixels in the layout that it prefers, and preparing a model is timed on
neither. daal4py works in float32 and takes another branch on a few pixels, so
we are held to the fitting library on every pixel, and to daal4py on all but those few.
"""

from collections.abc import Iterator
from functools import partial

import lightgbm
import numpy as np
from forests import fitted_forest, simulated_pixels, simulated_plots
from harness import Disagreement, Row, agree, peer_module, timed

from gee_agb.kernels.tree_predict import TreePredictor
from gee_agb.kernels.trees import TreeEnsemble, from_lightgbm, from_sklearn

INSTALL = "pip install scikit-learn-intelex treelite"
SIDE = 384


def run() -> Iterator[Row]:
    daal4py, treelite = peer_module("daal4py", INSTALL), peer_module("treelite", INSTALL)
    daal4py.daalinit(1)
    for plots, features, target in [(321, 8, 5), (3000, 22, 2)]:
        forest = fitted_forest(plots, features)
        peer = daal4py.mb.convert_model(treelite.sklearn.import_model(forest))
        work = f"257-tree forest of {plots:,} plots x {features} features"
        yield _compare(work, forest, peer, from_sklearn(forest), target)

    settings = {"max_depth": 6, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(*simulated_plots(3000, 22)), 200)
    peer = daal4py.mb.convert_model(booster)
    yield _compare("LightGBM, 200 trees of depth 6", booster, peer, from_lightgbm(booster), 3)


def _compare(work: str, fitted, peer, ensemble: TreeEnsemble, target: float) -> Row:
    values = simulated_pixels(ensemble.n_features, SIDE, seed=2)
    table = np.ascontiguousarray(values.T)
    peer_seconds, theirs = timed(partial(peer.predict, table))
    our_seconds, ours = timed(partial(TreePredictor(ensemble).predict, values))
    strays = np.mean(~np.isclose(ours, theirs, rtol=1e-5, atol=1e-3))
    if strays > 0.001:
        raise Disagreement(f"{strays:.2%} of pixels differ from daal4py's")
    exactness = agree(ours, fitted.predict(table), 1e-12)
    agreement = f"fitting library: {exactness}; daal4py strays on {strays:.3%} of pixels"
    return Row(
        f"{work}, {len(ours):,} pixels", "daal4py", peer_seconds, our_seconds, target, agreement
    )
