import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gee_agb.errors import ModelError
from gee_agb.kernels.tree_predict import TreePredictor
from gee_agb.kernels.trees import TreeEnsemble, join
from tests.kernels.made_up import made_up, on_thresholds, plain_predict


def stored(**changes):
    """A split whose left child splits again, as stored arrays with some replaced."""
    arrays = {
        "roots": np.int32([0]),
        "feature": np.int32([0, 1, -1, -1, -1]),
        "threshold": np.float32([0.5, 0.25, 0, 0, 0]),
        "left": np.int32([1, 3, -1, -1, -1]),
        "right": np.int32([2, 4, -1, -1, -1]),
        "value": np.float64([0, 0, 10, 20, 30]),
        "intercept": np.float64(1),
        "n_features": np.int32(2),
    }
    return {name: array for name, array in (arrays | changes).items() if array is not None}


def test_a_small_tree_by_hand():
    trees = TreeEnsemble.from_arrays(stored())
    values = np.float32([[0.5, 0.5, 0.6], [0.25, 0.3, 0]])
    assert TreePredictor(trees).predict(values).tolist() == [21, 31, 11]
    assert trees.depth() == 2
    assert trees.leaf_counts().tolist() == [3, 2, 1, 1, 1]


def test_scaled_and_joined_trees_predict_the_weighted_sum_after_storing(tmp_path):
    a, b = made_up([5, 1, 30]), made_up([1, 12], seed=1)
    np.savez(tmp_path / "trees.npz", **join([a.scaled(0.25), b.scaled(2)]).to_arrays())
    with np.load(tmp_path / "trees.npz") as arrays:
        blend = TreeEnsemble.from_arrays(arrays)
    values = on_thresholds(blend)
    expected = 0.25 * plain_predict(a, values) + 2 * plain_predict(b, values)
    np.testing.assert_allclose(plain_predict(blend, values), expected, rtol=1e-14)


def test_trees_on_different_features_are_not_joined():
    with pytest.raises(ModelError, match="same features"):
        join([made_up([2], n_features=3), made_up([2], n_features=4)])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"left": None}, "'left' is missing"),
        ({"left": np.int64([1, 3, -1, -1, -1])}, "wrong type"),
        ({"value": np.array(list("abcde"))}, "wrong type"),
        ({"roots": np.int32([[0]])}, "shape"),
        ({"intercept": np.float64([1, 2])}, "shape"),
        ({"value": np.float64([0, 0, 10, 20])}, "length"),
        ({"threshold": np.float32([np.nan, 0, 0, 0, 0])}, "not finite"),
        ({"intercept": np.float64(np.inf)}, "not finite"),
        ({"value": np.full(5, 1e308), "intercept": np.float64(1e308)}, "too large"),
        ({"roots": np.int32([])}, "there are none"),
        ({"n_features": np.int32(1)}, "feature that does not exist"),
        ({"feature": np.int32([0, -2, -1, -1, -1])}, "feature that does not exist"),
        ({"roots": np.int32([5])}, "node that does not exist"),
        ({"right": np.int32([2, -1, -1, -1, -1])}, "node that does not exist"),
        ({"right": np.int32([2, 3, -1, -1, -1])}, "shared"),
        ({"right": np.int32([2, 0, -1, -1, -1])}, "shared"),
        ({"left": np.int32([3, 1, -1, -1, -1])}, "loop"),
    ],
)
def test_damage_is_named(changes, fault):
    with pytest.raises(ModelError, match=fault):
        TreeEnsemble.from_arrays(stored(**changes))


def test_an_absurdly_deep_tree_is_refused():
    assert TreeEnsemble.from_arrays(made_up([1001], chain=True).to_arrays()).depth() == 1000
    with pytest.raises(ModelError, match="1,000 splits deep"):
        TreeEnsemble.from_arrays(made_up([1002], chain=True).to_arrays())


@settings(max_examples=200)
@given(
    st.sampled_from(["roots", "feature", "left", "right"]),
    st.integers(0, 100),
    st.integers(-3, 30) | st.sampled_from([-(2**31), 2**31 - 1]),
)
def test_any_changed_link_is_refused_or_predicts_soundly(name, place, number):
    arrays = made_up([6, 1, 7]).to_arrays()
    arrays[name][place % len(arrays[name])] = number
    try:
        trees = TreeEnsemble.from_arrays(arrays)
    except ModelError:
        return
    values = on_thresholds(trees, 100)
    np.testing.assert_array_equal(
        TreePredictor(trees).predict(values), plain_predict(trees, values)
    )
