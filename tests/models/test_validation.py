"""Folds, scores, back-transforms and intervals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb.errors import ModelError, SettingError
from gee_agb.models.fitted import Interval, Power
from gee_agb.models.folds import assign_folds
from gee_agb.models.scores import score
from gee_agb.steps.models import train
from scripts.accuracy import fit, tables
from tests.models.simulated import plots, quick, sampled


def most_folds(model, labels):
    return model.training.groupby(np.asarray(labels))["fold"].nunique().max()


def test_scores():
    scores = score(np.array([10.0, 20, 30, 60]), np.array([[14.0, 18, 30, 50]]), terms=1)
    rmse, r2 = 30**0.5, 1 - 120 / 1400
    expected = [4, r2, 1 - (1 - r2) * 1.5, rmse, 100 * rmse / 30, 2 * rmse, 4, -2]
    assert list(dict(scores).values()) == pytest.approx(expected)


@given(st.lists(st.integers(0, 30), min_size=10, max_size=90), st.integers(2, 6))
def test_folds_keep_groups_whole_and_are_level(labels, count):
    groups = np.unique(labels, return_inverse=True)[1]
    fold = assign_folds(
        groups, np.arange(len(groups)), groups >= 0, count, np.random.default_rng(0)
    )
    assert pd.Series(fold).groupby(groups).nunique().max() == 1
    assert np.ptp(np.bincount(fold, minlength=count)) <= np.bincount(groups).max()


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "rf,svr", "select": "rf-backward", "transform": "boxcox", "strata": "cover"},
        {"model": "blend", "match_distribution": True},
        {"model": "gwr,cokriging"},
    ],
)
def test_a_folds_predictions_ignore_its_own_targets(settings, monkeypatch):
    monkeypatch.setattr(
        "gee_agb.models.scheme.assign_folds", lambda groups, *_: np.arange(len(groups)) % 2
    )
    frame = plots()
    before = quick(sampled(frame), **settings).training["held_out"]
    frame.loc[::2, "agb_mg_ha"] = frame["agb_mg_ha"][::2].to_numpy()[::-1] * 3
    after = quick(sampled(frame), **settings).training["held_out"]
    assert before[::2].equals(after[::2]) and not before[1::2].equals(after[1::2])


@pytest.mark.parametrize("validation", ["auto", "kfold", "holdout"])
def test_repeated_rows_share_a_fold(validation):
    twice = pd.concat([plots(60)] * 2).drop(columns=["plot_id", "lon", "lat"])
    model = quick(twice, features="nir,red", model="linear", validation=validation)
    assert len(model.training) == 120 and most_folds(model, twice["nir"]) == 1


def test_scattered_plots_get_random_folds_and_subplots_stay_together():
    assert quick(model="linear").validation.scheme == "random"
    frame = plots(160)
    site = np.arange(160) // 4
    frame["lon"] = frame["lon"].to_numpy()[site] + np.arange(160) % 4 * 0.0005
    frame["lat"] = frame["lat"].to_numpy()[site]
    model = quick(sampled(frame), model="linear", folds=5)
    assert model.validation.scheme == "clustered" and most_folds(model, site) == 1


def test_one_location_for_the_whole_table_is_ignored():
    assert quick(sampled(plots().assign(lon=110.5, lat=27.5)), model="linear").validation.n == 150


def test_plots_in_a_few_districts_are_held_out_by_district():
    frame, random = plots(240), np.random.default_rng(0)
    district = np.arange(240) % 12
    centres = random.uniform((110.1, 27.1), (110.9, 27.9), (12, 2))
    frame[["lon", "lat"]] = centres[district] + random.normal(0, 0.02, (240, 2))
    model = quick(sampled(frame), model="linear", folds=5)
    folds = model.training.groupby(district)["fold"]
    assert folds.agg(lambda fold: fold.value_counts(normalize=True).max()).mean() > 0.9


def test_oaxacas_sites_are_found_without_being_named(data):
    table = pd.read_csv(data / "oaxaca" / "plots.csv")
    model = train(table, target="agb_plot_ha", features="ndvi*_ts", model="linear")
    sites = table.set_index("plot_id")["site"][model.training["plot_id"]]
    assert len(sites) == len(table) and most_folds(model, sites) == 1


def test_groups_and_spatial_folds():
    frame = plots().assign(county=np.arange(150) % 3)
    model = quick(sampled(frame), model="linear", group="County", folds=5)
    assert model.validation.scheme == "group" and most_folds(model, frame["county"]) == 1
    assert model.training["fold"].nunique() == 3
    spatial = quick(model="linear", validation="spatial", folds=4).training.groupby("fold")
    assert len(spatial) == 4 and spatial[["lon", "lat"]].std().mean().mean() < 0.2
    with pytest.raises(ModelError, match="have the same group"):
        quick(sampled(frame.assign(county=1)), model="linear", group="county")


def test_hold_out_is_stratified_and_repeats_are_pooled():
    model = quick(model="linear", validation="holdout", strata="cover")
    training = model.training
    tested = training["held_out"].notna()
    assert model.validation.n == tested.sum() == 45 and len(training) == 150
    assert tested.groupby(training["cover"]).mean().between(0.2, 0.4).all()
    once, thrice = (quick(model="linear", repeats=count).validation for count in (1, 3))
    assert thrice.n == 150 and once.rmse != thrice.rmse == pytest.approx(once.rmse, rel=0.1)


def test_footprints_train_but_never_score():
    frame = plots(300).assign(kind=np.where(np.arange(300) < 40, "plot", "footprint"))
    model = quick(sampled(frame), model="linear")
    assert model.validation.n == 40 == model.training["held_out"].count()
    assert model.fitted.pooled.plots == 300


def test_scores_by_type_range_and_elevation():
    frame = plots().assign(forest_type=np.resize(["杉木", "pine"], 150))
    model = quick(sampled(frame), model="linear", score_breaks="80,160")
    by = model.validation.by
    assert list(by["agb_mg_ha"]) == ["under 80", "80 to 160", "160 and over"]
    assert set(by) == {"agb_mg_ha", "cover", "forest_type", "elevation"}
    assert all(sum(one.n for one in groups.values()) == 150 for groups in by.values())
    errors = (model.training["held_out"] - frame["agb_mg_ha"])[::2]
    assert by["forest_type"]["杉木"].mae == pytest.approx(errors.abs().mean())


def test_box_cox_finds_the_power_and_smearing_gives_the_mean():
    random = np.random.default_rng(0)
    assert Power.suited_to(random.normal(4, 1, 5000) ** (1 / 0.3), None).power == pytest.approx(
        0.3, abs=0.05
    )
    z = random.uniform(3, 5, 4000)
    y, log = np.exp(z + random.normal(0, 0.5, 4000)), Power(power=0, shift=0)
    assert log.back_transform(y, z, smearing=True)(4.0) == pytest.approx(np.exp(4.125), rel=0.02)
    assert log.back_transform(y, z, smearing=False)(4.0) == pytest.approx(np.exp(4), rel=1e-3)


@pytest.mark.parametrize("name", ["orivesi", "tallylake"])
def test_real_plots_keep_their_mean_and_lie_in_their_intervals(data, name):
    table = tables()[name]
    model = fit(table, model="linear", transform="boxcox")
    assert table["target"].min() == 0 or name == "tallylake"
    assert abs(model.validation.bias) < 0.015 * table["target"].mean()
    assert 0.87 <= model.validation.coverage <= 0.93


def test_the_interval_widens_as_the_errors_do():
    random = np.random.default_rng(0)
    predicted = random.uniform(20, 300, 6000)
    y = predicted * random.gamma(8, 1 / 8, 6000)
    lower, upper = Interval.from_errors(y[:1000], predicted[:1000], True).bounds(predicted)
    inside = pd.Series((lower <= y) & (y <= upper))[1000:]
    assert inside.groupby(pd.qcut(predicted[1000:], 3)).mean().between(0.86, 0.94).all()
    assert lower.min() >= 0 and np.corrcoef(upper - lower, predicted)[0, 1] > 0.95


def test_distribution_matching_restores_the_spread():
    plain = quick(model="rf").training
    spread = plain["agb_mg_ha"].std()
    assert plain["held_out"].std() < 0.88 * spread
    # With two folds, the spread varies by 5% from one seed to the next.
    matched = [quick(model="rf", match_distribution=True, seed=n).training for n in range(6)]
    assert np.mean([one["held_out"].std() for one in matched]) == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize("validation", ["kfold", "holdout"])
def test_a_stratum_just_thick_enough_is_scored_with_its_own_model(validation):
    frame = plots(90).assign(cover=np.resize([10, 20, 30], 90))
    frame["agb_mg_ha"] += np.resize([0, 200, 600], 90)
    how = {"model": "linear", "features": "nir", "strata": "cover", "validation": validation}
    model = quick(sampled(frame), folds=5, **how)
    assert len(model.fitted.by_stratum) == 3 and model.validation.rmse < 50
    assert [text.split(":")[0] for text in model.equations] == [
        "Pooled",
        "For 10",
        "For 20",
        "For 30",
    ]


def test_scores_by_bands_of_ones_own():
    model = quick(model="linear", score_by="Elevation=900/500")
    elevation = plots()["elevation"]
    counts = [(elevation < 500).sum(), elevation.between(500, 900).sum(), (elevation > 900).sum()]
    assert [one.n for one in model.validation.by["elevation"].values()] == counts
    with pytest.raises(SettingError, match="elevation=500/1000"):
        quick(model="linear", score_by="elevation=high")
