import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from gee_agb.errors import ModelError
from gee_agb.kernels.tree_predict import TreePredictor
from gee_agb.kernels.trees import TreeEnsemble, from_lightgbm, from_sklearn, from_xgboost
from tests.kernels.fitted import MODELS, fitted, simulated_plots, train_lightgbm, train_xgboost
from tests.kernels.made_up import on_thresholds, plain_predict

X, Y = simulated_plots()


@pytest.mark.parametrize("name", MODELS)
def test_stored_trees_predict_as_their_library_does(name):
    model = fitted(name)
    stored = TreeEnsemble.from_arrays(model.ensemble.to_arrays())
    values = np.hstack([X.T, on_thresholds(stored)])
    np.testing.assert_allclose(
        TreePredictor(stored).predict(values), model.predict(values.T), rtol=0, atol=model.tolerance
    )
    assert (stored.depth() == 0) == ("single-leaf" in name)


def test_a_list_of_trees_is_averaged():
    trees = [DecisionTreeRegressor(max_depth=depth).fit(X, Y) for depth in (1, 4, 9)]
    expected = np.mean([tree.predict(X) for tree in trees], axis=0)
    np.testing.assert_allclose(plain_predict(from_sklearn(trees), X.T), expected, rtol=1e-14)


def test_lightgbm_stops_at_its_best_iteration():
    booster = train_lightgbm()
    booster.best_iteration = 4
    assert len(from_lightgbm(booster).roots) == 4
    np.testing.assert_array_equal(plain_predict(from_lightgbm(booster), X.T), booster.predict(X))


def test_models_fitted_with_missing_values_are_exact_on_finite_ones():
    gappy = np.where(Y[:, None] > 150, np.float32(np.nan), X)
    forest = RandomForestRegressor(3, random_state=0).fit(gappy, Y)
    booster = train_lightgbm(lightgbm.Dataset(gappy, Y))
    for model, convert in [(forest, from_sklearn), (booster, from_lightgbm)]:
        stored = TreeEnsemble.from_arrays(convert(model).to_arrays())
        np.testing.assert_allclose(plain_predict(stored, X.T), model.predict(X), rtol=1e-14)


@pytest.mark.parametrize(
    ("convert", "train", "settings", "cause"),
    [
        (from_lightgbm, train_lightgbm, {"linear_tree": True}, "linear"),
        (from_lightgbm, train_lightgbm, {"reg_sqrt": True}, "sqrt"),
        (from_lightgbm, train_lightgbm, {"zero_as_missing": True}, "zero"),
        (from_xgboost, train_xgboost, {"booster": "dart", "rate_drop": 0.5}, "dropout"),
        (from_xgboost, train_xgboost, {"booster": "gblinear"}, "linear"),
    ],
)
def test_boosters_that_are_not_plain_sums_are_refused(convert, train, settings, cause):
    with pytest.raises(ModelError, match=cause):
        convert(train(**settings))


def test_a_log_link_is_refused():
    with pytest.raises(ModelError, match="poisson"):
        from_lightgbm(train_lightgbm(lightgbm.Dataset(X, abs(Y)), objective="poisson"))
    with pytest.raises(ModelError, match="poisson"):
        from_xgboost(train_xgboost(xgboost.DMatrix(X, abs(Y)), objective="count:poisson"))


def test_categorical_splits_are_refused():
    classes = abs(X[:, 2:3])
    target = 10 * (classes[:, 0] == 1)
    with pytest.raises(ModelError, match="categorical"):
        from_lightgbm(train_lightgbm(lightgbm.Dataset(classes, target, categorical_feature=[0])))
    matrix = xgboost.DMatrix(classes, target, feature_types=["c"], enable_categorical=True)
    with pytest.raises(ModelError, match="categorical"):
        from_xgboost(train_xgboost(matrix))


def test_several_targets_are_refused():
    targets = np.column_stack([Y, Y])
    with pytest.raises(ModelError, match="several targets"):
        from_sklearn(RandomForestRegressor(1).fit(X, targets))
    with pytest.raises(ModelError, match="several targets"):
        from_xgboost(train_xgboost(xgboost.DMatrix(X, targets)))


def test_the_fitting_libraries_are_not_imported():
    script = "import sys, gee_agb.kernels.trees, gee_agb.kernels.tree_predict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "lightgbm", "xgboost"} & set(loaded)
