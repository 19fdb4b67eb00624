"""Each family's arrays against its library, or against a plain reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import LinearConstraint, minimize
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from gee_agb.kernels.basis_sum import exp_negative
from gee_agb.kernels.boost import binned, boost
from gee_agb.kernels.growth import Grower, Table
from gee_agb.kernels.nearest import kth_smallest, nearest
from gee_agb.kernels.out_of_bag import grow_out_of_bag
from gee_agb.models.blending import WEIGHT_SPREAD, weigh_blend
from gee_agb.models.families.boosting import SHARES, lightgbm_booster, xgboost_booster
from gee_agb.models.families.forests import OutOfBagForest, fit_extratrees, fit_rf
from gee_agb.models.families.linear import (
    GAM_KNOTS,
    describe_linear,
    fit_gam,
    fit_linear,
    ridge_path,
    tune_gam,
    tune_ridge,
)
from gee_agb.models.families.nonlinear import (
    SVR_KERNELS,
    ann_estimator,
    fit_ann,
    fit_gp,
    fit_knn,
    fit_svr,
    svr_estimator,
    tune_gp,
    tune_svr,
)
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.families.tuning import Axis, Tuned, coordinate_search
from gee_agb.models.settings import SvrSettings, TrainSettings
from tests.models.simulated import curved_rows, rows_of

ROWS, NEW = curved_rows(), curved_rows(300, seed=1)
MEAN, SPREAD = ROWS.y.mean(), ROWS.y.std()


def ours(predictor):
    return predictor.predict(NEW.pixels, NEW.place)


def scaled(x):
    return (x - ROWS.x.mean(axis=0)) / ROWS.x.std(axis=0)


def theirs(estimator):
    return estimator.fit(scaled(ROWS.x), (ROWS.y - MEAN) / SPREAD).predict(scaled(NEW.x))


@pytest.mark.parametrize("kernel", SVR_KERNELS)
def test_svr_equals_scikit_learn(kernel):
    parameters = {"kernel": kernel, "cost": 2, "gamma": 0.07, "epsilon": 0.1, "max_rows": 999}
    expected = MEAN + SPREAD * theirs(svr_estimator(parameters))
    np.testing.assert_allclose(ours(fit_svr(ROWS, parameters)), expected, atol=1e-6)


def test_svr_searches_kernels():
    straight = rows_of(ROWS.x, ROWS.x @ np.arange(5.0))
    tuned = tune_svr(straight, TrainSettings(svr=SvrSettings("search", cost=1, epsilon=0.01)))
    assert tuned.parameters["kernel"] == "linear"


def test_svr_with_no_support_vectors_predicts_a_constant():
    parameters = {"kernel": "rbf", "cost": 1, "gamma": 1, "epsilon": 50, "max_rows": 999}
    assert np.ptp(ours(fit_svr(ROWS, parameters))) == 0


@pytest.mark.filterwarnings("ignore:lbfgs")
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
def test_network_equals_scikit_learn(activation, monkeypatch):
    parameters = {"neurons": 5, "activation": activation, "decay": 1.0}
    network = ann_estimator(parameters, 0)
    monkeypatch.setattr("gee_agb.models.families.nonlinear.ann_estimator", lambda *_: network)
    predicted = ours(fit_ann(ROWS, parameters))
    np.testing.assert_allclose(predicted, MEAN + SPREAD * network.predict(scaled(NEW.x)), atol=1e-6)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_boosting_equals_its_library(name):
    parameters = {"trees": 30, "depth": 3, "learning_rate": 0.1, "min_leaf": 5} | SHARES
    booster = (lightgbm_booster if name == "lightgbm" else xgboost_booster)(ROWS, parameters)
    expected = booster.predict(NEW.x) if name == "lightgbm" else booster.inplace_predict(NEW.x)
    np.testing.assert_allclose(ours(FAMILIES[name].fit(ROWS, parameters)), expected, rtol=2e-6)


def test_knn_equals_scikit_learn_even_with_a_redundant_column():
    metric = {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(ROWS.x.T))}}
    reference = KNeighborsRegressor(7, weights="distance", algorithm="brute", **metric)
    expected = reference.fit(ROWS.x, ROWS.y).predict(NEW.x)
    doubled = fit_knn(rows_of(ROWS.x[:, [0, 0, 1, 2, 3, 4]], ROWS.y), {"neighbours": 7, "power": 1})
    np.testing.assert_allclose(doubled.predict(NEW.pixels[[0, 0, 1, 2, 3, 4]], None), expected)
    widest = fit_knn(ROWS, {"neighbours": 20, "power": 1})
    np.testing.assert_allclose(widest.running_means(NEW.pixels, first=1)[6], expected)
    np.testing.assert_allclose(widest.predict(ROWS.pixels, None), ROWS.y, rtol=1e-6)


@pytest.mark.parametrize("count", [120, 4])
def test_ridge_equals_scikit_learn(count):
    expected = Ridge(3.0).fit(ROWS.x[:count], ROWS.y[:count])
    intercepts, slopes = ridge_path(ROWS.x[:count], ROWS.y[:count], np.array([3.0]))
    np.testing.assert_allclose([*intercepts, *slopes[0]], [expected.intercept_, *expected.coef_])


def test_gp_equals_kriging_in_feature_space_and_finds_the_relevant_columns():
    tuned = tune_gp(ROWS, TrainSettings()).parameters
    relevance = np.array(tuned["relevance"])
    assert relevance[:2].min() > relevance[2:].max()
    kernel = RBF(1 / relevance)
    inverse = np.linalg.inv(kernel(scaled(ROWS.x)) + tuned["penalty"] * np.eye(len(ROWS)))
    level = (inverse @ ROWS.y).sum() / inverse.sum()
    expected = level + kernel(scaled(NEW.x), scaled(ROWS.x)) @ inverse @ (ROWS.y - level)
    np.testing.assert_allclose(ours(fit_gp(ROWS, tuned)), expected, atol=0.02)


def test_the_additive_model_finds_the_curve_and_levels_off_beyond_the_plots():
    model = fit_gam(ROWS, tune_gam(ROWS, TrainSettings()).parameters)
    line = fit_linear(ROWS, {})
    assert NEW.loss(ours(model)) < 0.8 * NEW.loss(ours(line))
    knots = np.linspace(model.lows, model.highs, GAM_KNOTS, axis=1)
    curves = [np.interp(*one) for one in zip(NEW.x.T, knots, model.heights, strict=True)]
    np.testing.assert_allclose(ours(model), model.intercept + sum(curves))
    assert np.abs(model.predict(NEW.pixels * 1000, None) - MEAN).max() < 5 * SPREAD


def test_the_root_scale_suits_a_skewed_target_and_keeps_its_mean():
    rows = rows_of(ROWS.x, ROWS.y.clip(0) ** 2)
    rooted, plain = (tune(rows, TrainSettings()) for tune in (FAMILIES["ridge"].tune, tune_ridge))
    assert rows.loss(rooted.held_out) < rows.loss(plain.held_out)
    predicted = FAMILIES["ridge"].fit(rows, rooted.parameters).predict(rows.pixels, None)
    assert predicted.mean() == pytest.approx(rows.y.mean(), rel=0.01)


def test_linear_diagnostics_are_the_textbook_ones():
    rows = rows_of(np.column_stack([ROWS.x[:, :3], ROWS.x[:, 0] - ROWS.x[:, 1]]), ROWS.y)
    about = describe_linear(rows, {}, fit_linear(rows, {}))
    design = np.column_stack([np.ones(len(rows)), rows.x[:, :3]])
    inverse = np.linalg.inv(design.T @ design)
    estimates = inverse @ design.T @ rows.y
    residuals = rows.y - design @ estimates
    errors = np.sqrt(inverse.diagonal() * (residuals @ residuals) / (len(rows) - 4))

    def column(key):
        return [term[key] for term in about["terms"]]

    np.testing.assert_allclose(column("estimate"), estimates)
    np.testing.assert_allclose(column("error"), errors)
    np.testing.assert_allclose(column("p"), 2 * stats.t.sf(abs(estimates / errors), len(rows) - 4))
    np.testing.assert_allclose(
        column("vif")[1:], np.linalg.inv(np.corrcoef(design.T[1:])).diagonal()
    )
    np.testing.assert_allclose(
        about["residuals"]["leverage"], (design @ inverse @ design.T).diagonal()
    )
    assert about["aliased"] == ["x3"]
    assert about["equation"].startswith(f"{estimates[0]:.7g} + {estimates[1]:.7g} * x0")


def test_forest_is_as_good_as_scikit_learns_and_out_of_bag_error_agrees():
    parameters = {"trees": 600, "min_leaf": 3, "features_per_split": 2, "rows_per_tree": 5000}
    reference = RandomForestRegressor(
        600, min_samples_leaf=3, max_features=2, oob_score=True, random_state=0
    ).fit(ROWS.x, ROWS.y)
    gap = ours(fit_rf(ROWS, parameters)) - reference.predict(NEW.x)
    assert gap.std() < 0.05 * SPREAD
    grown = OutOfBagForest(ROWS).grow(600, tries=2, min_leaf=3, permute=True)
    assert grown.error == pytest.approx(ROWS.loss(reference.oob_prediction_), rel=0.12)
    assert grown.importance[:2].min() > 10 * grown.importance[2:].max()


def test_an_out_of_bag_tree_is_scikit_learns_tree():
    table, random = Table.of(ROWS.x), np.random.default_rng(0)
    draws = random.poisson(1, (1, len(ROWS)))
    growth = (5, 6, False, False, Grower.of(table, random))
    total, votes, _ = grow_out_of_bag(table, ROWS.y, ROWS.group_ids, draws, ROWS.is_plot, *growth)
    tree = DecisionTreeRegressor(min_samples_leaf=6).fit(ROWS.x, ROWS.y, sample_weight=draws[0])
    np.testing.assert_array_equal(votes, draws[0] == 0)
    np.testing.assert_allclose(total[votes > 0], tree.predict(ROWS.x[votes > 0]))


@pytest.mark.parametrize(("tries", "min_leaf"), [(1, 1), (3, 4), (20, 2)])
def test_extra_trees_are_grown_as_scikit_learn_grows_them(tries, min_leaf):
    rows, new = curved_rows(width=40), curved_rows(width=40, seed=1)
    rows.x[:, 20:] = 1  # here a constant column does not use up a try, so the peer gets none
    parameters = {"trees": 500, "min_leaf": min_leaf, "features_per_split": tries}
    fitted = fit_extratrees(rows, parameters | {"rows_per_tree": 5000})
    peer = ExtraTreesRegressor(500, min_samples_leaf=min_leaf, max_features=tries, random_state=0)
    theirs = np.concatenate([one.tree_.feature for one in peer.fit(rows.x[:, :20], rows.y)])
    splits = fitted.ensemble.feature
    assert len(splits) == pytest.approx(len(theirs), rel=0.03)
    assert np.mean(splits == 0) == pytest.approx(np.mean(theirs == 0), rel=0.15)
    gap = fitted.predict(new.pixels, None) - peer.predict(new.x[:, :20])
    assert gap.std() < 0.08 * SPREAD


def test_a_forest_of_a_large_table_draws_other_rows_for_each_tree():
    parameters = {"trees": 40, "min_leaf": 1, "features_per_split": 3, "rows_per_tree": 100}
    fitted = fit_rf(curved_rows(900, seed=2), parameters)
    assert fitted.ensemble.leaf_counts().max() <= 100
    assert NEW.loss(ours(fitted)) < 0.1 * NEW.y.var()


@pytest.mark.parametrize("depth", [1, 3])
def test_the_boosting_that_tunes_equals_scikit_learns_on_the_same_bins(depth):
    known, unknown = np.arange(100), np.arange(100, 120)
    bins = binned(ROWS.x, known, 4)
    assert np.bincount(bins[known, 0]).tolist() == [25] * 4
    total, state = np.full(120, ROWS.y[known].mean()), np.ones(1, np.uint64)
    boost(bins, ROWS.y, known, unknown, total, 10, depth, 8, (0.2, 1.0, 1.0), state)
    peer = GradientBoostingRegressor(
        n_estimators=10, max_depth=depth, min_samples_leaf=8, learning_rate=0.2, random_state=0
    )
    np.testing.assert_allclose(total, peer.fit(bins[known], ROWS.y[known]).predict(bins), atol=1e-3)


def test_a_plot_and_its_duplicate_are_out_of_the_bag_together():
    noise = np.random.default_rng(0).normal(size=len(ROWS))
    twice = rows_of(np.tile(ROWS.x, (2, 1)), np.tile(noise, 2), groups=np.tile(ROWS.groups, 2))
    assert OutOfBagForest(twice).grow(100, min_leaf=1).error > noise.var()


def blend_weights(rows, spreads):
    errors = np.random.default_rng(0).normal(size=(len(spreads), len(rows))) * np.c_[spreads]
    names = ["ridge", "gam", "gp", "knn", "svr"]  # families of equal prior share
    members = {name: Tuned({}, rows.y + error) for name, error in zip(names, errors, strict=False)}
    return np.array(list(weigh_blend(rows, members).parameters["weights"].values())), errors


@pytest.mark.parametrize("spreads", [[5, 5, 50], [5, 6, 7, 8], [0, 0]])
def test_blend_weights_are_the_likeliest_given_the_errors_and_the_prior(spreads):
    weights, errors = blend_weights(ROWS, spreads)
    equal = np.full(len(spreads), 1 / len(spreads))

    def cost(trial):
        misfit = np.sum((trial @ errors) ** 2) / (np.mean((equal @ errors) ** 2) or 1)
        return misfit + np.sum((trial - equal) ** 2) / WEIGHT_SPREAD**2

    limits = {"bounds": [(0, 1)] * len(equal), "constraints": LinearConstraint(equal * 0 + 1, 1, 1)}
    np.testing.assert_allclose(weights, minimize(cost, equal, **limits).x, atol=1e-3)
    assert weights.sum() == pytest.approx(1)


def test_blend_weights_leave_equal_shares_as_independent_plots_are_added():
    many = curved_rows(1500)
    in_ten_sites = replace(many, groups=np.arange(1500) % 10)
    # Independent errors are best weighted by their inverse variances.
    assert blend_weights(many, [5, 10])[0] == pytest.approx([0.8, 0.2], abs=0.04)
    assert blend_weights(in_ten_sites, [5, 10])[0] == pytest.approx([0.6, 0.4], abs=0.04)


def test_coordinate_search_reaches_the_best_setting_on_either_side():
    def trial(chosen):
        miss = abs(chosen["a"] - 1) + abs(chosen["b"] - 6) + (chosen["word"] != "z")
        return Tuned(chosen, ROWS.y + miss)

    axes = {"a": Axis(range(8), 4), "b": Axis(range(8), 4), "word": Axis(["x", "y", "z"], "x")}
    assert coordinate_search(ROWS, axes, trial).parameters == {"a": 1, "b": 6, "word": "z"}


@given(
    st.lists(st.sampled_from([0.0, 1.0, 2.5]) | st.floats(0, 1e14), min_size=1, max_size=40),
    st.integers(0, 100),
    st.floats(0, 1e15),
)
def test_nearest_equals_a_stable_sort(values, rank, hint):
    values = np.array(values)
    k, chosen = 1 + rank % len(values), np.empty(len(values) + 1, np.intp)
    limit = kth_smallest(values, k, hint)
    nearest(values, k, limit, chosen)
    assert limit == np.sort(values)[k - 1]
    assert chosen[:k].tolist() == sorted(np.argsort(values, kind="stable")[:k])


@given(st.floats(-1e300, 0) | st.floats(-30, 0))
def test_exp_negative(x):
    assert exp_negative(x) == pytest.approx(np.exp(x), abs=1e-12)


def test_members_that_the_plots_cannot_tell_apart_keep_their_shares():
    same = Tuned({}, ROWS.y + 1)
    weights = weigh_blend(ROWS, dict.fromkeys(["rf", "gam", "gp"], same)).parameters["weights"]
    assert weights == pytest.approx({"rf": 0.5, "gam": 0.25, "gp": 0.25})
