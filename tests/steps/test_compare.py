import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gee_agb.errors import OutputError, SettingError
from gee_agb.models.comparison import Differences
from gee_agb.steps.models import compare
from tests.models.simulated import QUICK, plots, quick, sampled


def test_sources_families_and_strata_are_crossed_on_the_same_folds(cli, tmp_path):
    sampled().save(tmp_path / "t.csv")
    sources = ["--source", "optical=nir,red", "--source", "terrain=elev*"]
    flags = ["--model", "linear,knn", "--strata", "cover", "--folds", 2]
    ran = cli("compare", tmp_path / "t.csv", *sources, *flags, "--out", tmp_path / "scores.csv")
    assert "best first" in ran.out
    scores = pd.read_csv(tmp_path / "scores.csv")
    overall = scores[scores["by"] == "all"]
    assert len(overall) == 3 * 2 * 2 + 1 and overall["rmse"].is_monotonic_increasing
    assert len(scores[scores["by"] == "cover"]) == 3 * len(overall)
    rmse = overall.set_index(["source", "model", "stratified"])["rmse"]
    alone = quick(model="linear", features="nir,red", strata="cover").validation
    assert rmse["optical", "linear", True] == pytest.approx(alone.rmse)
    assert rmse["none", "mean", False] == pytest.approx(alone.baseline.rmse)
    assert rmse["all", "linear", False] < rmse["optical", "linear", False]

    p_best = overall.set_index(["source", "model", "stratified"])["p_best"]
    assert p_best.iloc[0] == 1 and p_best["terrain"].max() < 0.001
    pairs = pd.read_csv(tmp_path / "scores.pairs.csv")
    assert len(pairs) == 13 * 12 / 2
    assert ((pairs["lower"] > 0) == (pairs["p"] < 0.05)).all()
    better, worse = (
        rmse[pd.MultiIndex.from_frame(pairs[[f"{side}_{key}" for key in rmse.index.names]])].values
        for side in ("better", "worse")
    )
    np.testing.assert_allclose(pairs["rmse_gap"], worse - better, atol=1e-9)


def test_selection_methods_are_scored_in_turn_alone_and_not_at_all():
    how = {"select": "stepwise,svm-rfe", "linear": {"select": "redundancy"}}
    scores = compare(sampled(), model="svr,linear", **QUICK, **how).query("by == 'all'")
    rmse = scores.set_index(["model", "selection"])["rmse"].sort_index()
    assert list(rmse["svr"].index) == ["none", "stepwise", "stepwise,svm-rfe", "svm-rfe"]
    assert list(rmse["linear"].index) == ["redundancy"]
    for methods, error in rmse["svr"].items():
        assert error == pytest.approx(quick(model="svr", select=methods).validation.rmse)
    unpenalised = compare(sampled(), model="linear", select="correlation")
    assert set(unpenalised.query("model == 'linear'")["selection"]) == {"correlation"}
    several = compare(sampled(), model="knn", select="correlation", source=["a=nir,red", "b=e*"])
    assert set(several.query("model == 'knn'")["selection"]) == {"correlation"}


def test_each_stratum_has_its_own_equation_fit_and_correlations(tmp_path):
    how = {"model": "linear", "features": "nir", "strata": "cover"}
    scores = compare(sampled(), out=tmp_path / "s.csv", **how).query("stratified")
    stratum = plots().query("cover == 20")
    line = stats.linregress(stratum["nir"], stratum["agb_mg_ha"])
    row = scores.query("by == 'cover' and group == '20'").iloc[0]
    intercept, slope = row["equation"].removeprefix("y = ").removesuffix(" * nir").split(" + ")
    assert (float(intercept), float(slope)) == pytest.approx((line.intercept, line.slope), 1e-4)
    r2, count = line.rvalue**2, len(stratum)
    assert row["fit_r2"] == pytest.approx(r2, 1e-5) and row["r2"] < r2
    assert row["fit_adjusted_r2"] == pytest.approx(1 - (1 - r2) * (count - 1) / (count - 2), 1e-5)
    assert scores.query("by == 'all'")["equation"].isna().all()

    found = pd.read_csv(tmp_path / "s.correlations.csv").set_index("group").loc["20"]
    assert (found["n"], found["r"]) == pytest.approx((count, line.rvalue), 1e-5)
    assert np.log(found["p"]) == pytest.approx(np.log(line.pvalue), 1e-4)


def test_relative_errors_and_tuned_parameters_are_those_of_train():
    frame = plots()
    frame.loc[0, "agb_mg_ha"] = 0  # which has no relative error
    how = {"model": "knn", "transform": "boxcox", "validation": "holdout"}
    row, model = compare(sampled(frame), **how).iloc[0], quick(sampled(frame), **how)
    relative = 100 * (model.training["held_out"] / frame["agb_mg_ha"] - 1).abs()[1:]
    assert row["mean_relative_error"] == pytest.approx(relative.mean())
    assert row["max_relative_error"] == pytest.approx(relative.max())
    transform = dict(model.fitted.pooled.transform)
    assert json.loads(row["parameters"]) == model.parameters | {"transform": transform}


def test_a_side_table_never_replaces_the_input(tmp_path):
    sampled().save(tmp_path / "s.pairs.csv")
    with pytest.raises(OutputError, match="is an input"):
        compare(tmp_path / "s.pairs.csv", out=tmp_path / "s.csv")


def test_a_differences_error_is_the_jackknifes_over_units():
    random = np.random.default_rng(0)
    misses, unit = random.normal(size=(2, 3, 40)), random.integers(0, 8, 40)
    misses[:, random.random((3, 40)) < 0.5] = np.nan

    def gap(rows):
        return np.subtract(*np.sqrt(np.nanmean(misses[:, :, rows] ** 2, axis=(1, 2))))

    error = np.sqrt(7 * np.var([gap(unit != one) for one in range(8)]))
    found = Differences.between(misses, unit)
    assert (found.gap[0, 1], found.error[0, 1]) == pytest.approx((gap(unit >= 0), error))
    assert found.p[0, 1] == pytest.approx(2 * stats.t.sf(abs(gap(unit >= 0)) / error, 7))
    assert (Differences.between(misses[[0, 0]], unit).p == 1).all()
    assert np.isnan(Differences.between(misses, unit % 4).p_best).all()


def test_equal_models_are_seldom_told_apart_though_clusters_share_their_errors():
    random, unit = np.random.default_rng(0), np.repeat(np.arange(12), 15)
    alarms = []
    for _ in range(400):
        misses = random.normal(size=(10, 1, 12))[:, :, unit] + random.normal(size=180)
        found, blind = (Differences.between(misses, one) for one in (unit, np.arange(180)))
        alarms.append(np.array([found.p[0, 1], found.p_best[0], blind.p[0, 1]]) < 0.05)
    pair, best, ignoring_clusters = np.mean(alarms, axis=0)
    assert 0.02 < pair < 0.08 and best < 0.08 and ignoring_clusters > 0.3


@pytest.mark.parametrize("source", [["nir,red"], ["a=nir", "a=red"]])
def test_sources_need_names_of_their_own(source):
    with pytest.raises(SettingError, match="--source"):
        compare(sampled(), source=source)
