import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gee_agb.errors import ModelError
from gee_agb.kernels.trees import LEAF, tree_texts
from tests.kernels.fitted import MODELS, NAMES, fitted
from tests.kernels.made_up import made_up, on_thresholds, plain_predict

NUMBER = r"-?\d+(?:\.\d+)?"
LINE = re.compile(rf"(\d+)\) (\w+)(<=|>)({NUMBER}) 0 0 ({NUMBER})( \*)?\n")


def evaluate(text, columns, precision):
    """Read one tree strictly, comparing in `precision`, and give each pixel's leaf."""
    root, *rest = text.splitlines(keepends=True)
    assert root == "1) root 0 0 0\n"
    lines = iter(rest)

    def children(parent):
        leaves = 0.0
        for side, sign in enumerate(["<=", ">"]):
            number, name, operator, threshold, value, leaf = LINE.fullmatch(next(lines)).groups()
            assert (int(number), operator) == (2 * parent + side, sign)
            above = columns[name].astype(precision) > precision(threshold)
            leaves += np.where(above == side, float(value) if leaf else children(int(number)), 0)
        return leaves

    leaves = children(1)
    assert next(lines, None) is None
    return leaves


def assert_text_is_exact(trees, names, values):
    texts, columns = tree_texts(trees, names), dict(zip(names, values, strict=True))
    assert len(texts) == len(trees.roots)
    for precision in (np.float32, np.float64):
        totals = sum((evaluate(text, columns, precision) for text in texts), trees.intercept)
        np.testing.assert_array_equal(totals, plain_predict(trees, values))


def stump(threshold, value):
    trees = made_up([2], n_features=1)
    values = np.select([trees.feature != LEAF, trees.left.max() == np.arange(3)], [0, value], 140)
    return replace(trees, threshold=np.full(3, threshold, np.float32), value=values)


@pytest.mark.parametrize("name", MODELS)
def test_the_text_read_back_is_the_model(name):
    trees = fitted(name).ensemble
    assert_text_is_exact(trees, NAMES, on_thresholds(trees))


def test_numbers_are_short_and_have_no_exponent():
    assert tree_texts(stump(0.25, -1e-7), ["nir"]) == [
        "1) root 0 0 0\n2) nir<=0.25 0 0 -0.0000001 *\n3) nir>0.25 0 0 140 *\n"
    ]
    # The float32 nearest 0.7 is just below it, so 0.7 serves; that nearest 0.1 is just above.
    assert "nir<=0.7 " in tree_texts(stump(0.7, 1.0), ["nir"])[0]
    assert "nir<=0.100000002 " in tree_texts(stump(0.1, 1.0), ["nir"])[0]


@settings(max_examples=300)
@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.floats(-1e300, 1e300))
def test_any_threshold_and_leaf_are_exact(threshold, value):
    trees, largest = stump(threshold, value), np.finfo(np.float32).max
    values = np.nextafter(np.float32(threshold), np.float32([[-largest, threshold, largest]]))
    assert_text_is_exact(trees, ["x"], values)


def test_depth_50_is_written_and_51_refused():
    trees = made_up([51], chain=True)
    assert_text_is_exact(trees, ["a", "b", "c"], np.abs(on_thresholds(trees)) * 9)
    with pytest.raises(ModelError, match="51 splits deep"):
        tree_texts(made_up([52], chain=True), ["a", "b", "c"])


@pytest.mark.parametrize("name", ["root", "b.1", "b 1", "1b", "_b", "b\n", "b<=0", "", "坡度"])
def test_a_name_that_the_service_could_misread_is_refused(name):
    with pytest.raises(ModelError, match=re.escape(repr(name))):
        tree_texts(made_up([9]), ["a", name, "c"])


@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "a"]])
def test_each_feature_needs_its_own_name(names):
    with pytest.raises(ModelError, match="3 different"):
        tree_texts(made_up([9]), names)
