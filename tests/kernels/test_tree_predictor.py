from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb.kernels.tree_predict import MAX_LEAVES, BitSlices, Traversal, TreePredictor
from tests.kernels.made_up import made_up, on_thresholds, plain_predict


def assert_both_kernels_exact(trees, values):
    expected = plain_predict(trees, values)
    for method in (Traversal, BitSlices):
        totals = np.full(values.shape[1], trees.intercept)
        method(trees).add_leaves(values, totals)
        np.testing.assert_array_equal(totals, expected, err_msg=method.__name__)


@given(
    st.lists(st.sampled_from([1, 2, 3, 4, 5, 31, 32, 33, 256, 257, 700]), min_size=1, max_size=9),
    st.integers(1, 6),
    st.sampled_from([0, 1, 31, 511, 512, 513, 1100, 4097]),
    st.integers(0, 1000),
)
def test_both_kernels_give_the_plain_predictors_bits(leaves, n_features, pixels, seed):
    trees = made_up(leaves, n_features, seed)
    assert_both_kernels_exact(trees, on_thresholds(trees, pixels))


def test_deep_trees_and_extreme_values():
    trees = made_up([300, 2], chain=True, seed=3)
    largest = np.finfo(np.float32).max
    trees.threshold[::7], trees.threshold[1::7] = -largest, 1e-45
    extremes = np.float32([-largest, -1e-45, -0.0, 0, 1e-45, 3e-45, 9, largest])
    assert_both_kernels_exact(trees, np.random.default_rng(0).choice(extremes, (3, 2000)))


def test_the_largest_tree_that_is_bit_sliced_and_one_too_large():
    trees = made_up([MAX_LEAVES], n_features=20, seed=3)
    assert_both_kernels_exact(trees, on_thresholds(trees))

    trees = made_up([MAX_LEAVES + 1, *[8] * 300], n_features=20, seed=3)
    predictor, values = TreePredictor(trees), on_thresholds(trees)
    assert isinstance(predictor._choose(10**8), Traversal)
    np.testing.assert_array_equal(predictor.predict(values), plain_predict(trees, values))


def test_bit_slicing_is_prepared_only_once_it_pays():
    trees = made_up([200] * 50)
    assert isinstance(TreePredictor(trees)._choose(50), Traversal)
    assert isinstance(TreePredictor(trees)._choose(100_000), BitSlices)
    predictor = TreePredictor(trees)
    chosen = [type(predictor._choose(500)) for _ in range(50)]
    assert (chosen[0], chosen[-1]) == (Traversal, BitSlices)
    assert isinstance(predictor._choose(1), Traversal)


def test_batches_of_any_size_on_threads_give_the_same_bits():
    trees = made_up([150] * 30, seed=3)
    values = on_thresholds(trees, 40_000)
    batches = np.split(values, [0, 1, 50, 700, 10_000, 20_001, 30_000], axis=1)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(TreePredictor(trees).predict, batches))
    np.testing.assert_array_equal(np.concatenate(parts), plain_predict(trees, values))


@pytest.mark.parametrize("shape", [(2, 10), (10, 3), (3,)])
def test_values_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match="expected 3 rows"):
        TreePredictor(made_up([4])).predict(np.zeros(shape, np.float32))
