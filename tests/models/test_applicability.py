from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from gee_agb.kernels.nearest_distance import Leaves
from gee_agb.models.applicability import Applicability
from gee_agb.steps.models import train


def trained(features="a,b,c", **settings):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal([0, 500, 0], [1, 100, 1], (200, 3)), columns=list("abc"))
    table["soil"] = random.integers(1, 4, 200)
    signal = 20 * table.a + 0.1 * table.b + 3 * table.soil
    table["agb_mg_ha"] = 100 + signal + random.normal(0, 3, 200)
    return train(table, features=features, model="ridge", threads=1, **settings)


@given(st.integers(1, 400), st.integers(1, 12), st.integers(0, 99))
def test_the_search_finds_the_nearest_point(count, axes, seed):
    random = np.random.default_rng(seed)
    points, places = (random.normal(size=(n, axes)).round(1).astype("f4") for n in (count, 50))
    found = Leaves.of(points).distances(places.T)
    np.testing.assert_allclose(found, cdist(places, points).min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("validation", ["kfold", "holdout"])
def test_the_index_and_threshold_follow_their_definitions(validation):
    model = trained(validation=validation)
    rows, folds = model.values.T.astype(float), model.plots["fold"]
    weights = np.maximum([model.importance[name] for name in model.features], 0)
    pixels = np.random.default_rng(1).normal([0, 500, 0], [2, 200, 2], (300, 3)).astype("f4")
    plots, placed = ((x - rows.mean(0)) / rows.std(0, ddof=1) * weights for x in (rows, pixels))
    usual = pdist(plots).mean()
    own = (
        np.where(folds[:, None] == folds, np.inf, cdist(plots, plots)).min(axis=1)[folds >= 0]
        / usual
    )
    low, high = np.percentile(own, [25, 75])

    area = Applicability(model)
    assert area.threshold == pytest.approx(min(high + 1.5 * (high - low), own.max()), 1e-4)
    np.testing.assert_allclose(area.index(pixels.T), cdist(placed, plots).min(axis=1) / usual, 1e-3)


def test_an_index_does_not_depend_on_its_batch_or_thread():
    area = Applicability(trained())
    pixels = np.random.default_rng(2).normal([0, 500, 0], [1, 100, 1], (40_000, 3)).astype("f4").T
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(area.index, np.split(pixels, [0, 1, 8, 999, 20_001], axis=1)))
    whole = area.index(pixels)
    assert whole.dtype == np.float32
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_a_class_that_no_plot_had_and_a_wild_value_are_outside():
    model = trained("a,b,soil", classes="soil")
    area, pixels = Applicability(model), np.repeat(model.values[:, :1], 3, axis=1)
    pixels[model.features.index("soil"), 1], pixels[0, 2] = 9, 3e38
    own, unseen, wild = area.index(pixels)
    assert own == 0
    assert area.threshold < unseen < wild < np.inf
