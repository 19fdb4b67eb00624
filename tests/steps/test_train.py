import numpy as np
import pytest

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.models.model import load_model
from gee_agb.models.summary import summarise
from gee_agb.report.words import model_label
from gee_agb.steps.models import train
from tests import rasters
from tests.models.simulated import FEATURES, plots, quick, sampled, values_for


def test_the_command_trains_on_a_sample_table(cli, tmp_path):
    sampled(plots().assign(basal_area=lambda frame: frame["agb_mg_ha"])).save(tmp_path / "t.csv")
    fixed = ["--set", "rf.trees=17", "--set", "rf.min_leaf=1"]
    out = tmp_path / "model.agb"
    said = cli("train", tmp_path / "t.csv", "--model", "rf", *fixed, "--out", out, "--json").json
    assert (said["model"], said["features"], said["n"]) == ("rf", list(FEATURES), 150)
    model = load_model(out)
    errors = model.training["held_out"] - model.training["agb_mg_ha"]
    assert said["validation"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert said["validation"]["bias"] == pytest.approx(errors.mean())
    assert said["validation"]["scheme"] == "random" and said["validation"]["r2"] > 0.6
    assert (model.parameters["trees"], model.parameters["min_leaf"]) == (17, 1)
    assert len(model.fitted.pooled.predictor.ensemble.roots) == 17
    assert model.stack == sampled().stack and model.unit == "Mg/ha"


def test_a_users_names_are_not_taken_for_ours(here):
    names = ["kind", "year", "latitude", "x", "biomass", "unit"]
    bands = dict(zip(names, np.random.default_rng(0).uniform(1, 9, (6, 5, 5)), strict=True))
    rows, cols = np.mgrid[:5, :5].reshape(2, -1)
    agb = 20 * bands["kind"].ravel() + bands["year"].ravel()
    field = rasters.plots_at(rows + 0.5, cols + 0.5, agb_mg_ha=agb)
    raster = rasters.write("in.tif", bands)
    gee_agb.sample(field.assign(x_in_file="mine"), raster=raster, out="t.csv")
    model = train("t.csv", model="linear", folds=2)
    np.testing.assert_allclose(gee_agb.predict(model, "t.csv")["prediction"], agb, 1e-4)
    assert model.features == tuple(names) and "survey_year" not in model.design.columns()
    for name in ("status", "design_weight", "valid_fraction"):
        with pytest.raises(AgbError, match=f"cannot be called '{name}'"):
            gee_agb.sample(field, raster=f"{name}={rasters.write('one.tif', bands['x'])}")

    own = field.assign(kind=bands["kind"].ravel(), status=bands["year"].ravel())
    model = train(own, target="agb_mg_ha", features="kind,status", model="linear", folds=2)
    np.testing.assert_allclose(gee_agb.predict(model, own)["prediction"], agb, 1e-4)


def test_the_summary_gives_the_equation_and_the_choice(cli, tmp_path):
    sampled().save(tmp_path / "t.csv")
    ran = cli("train", tmp_path / "t.csv", "--model", "knn,linear", "--out", tmp_path / "m.agb")
    assert "Model: linear" in ran.out and "agb_mg_ha = " in ran.out
    assert all(word in ran.out for word in ("knn", "mean only", "vif", "90% interval"))


def test_the_default_for_earth_engine_runs_there_and_names_the_best_of_the_rest():
    model = quick(sampled(engine="earthengine"))
    assert model.family == "blend" and model.runs_on_server
    rest = {one.model: one.scores.rmse for one in model.comparison if not one.runs_on_server}
    assert f"RMSE {min(rest.values()):.4g} against" in summarise(model)
    local = quick(sampled(engine="earthengine"), server=False)
    assert not local.runs_on_server and local.validation.rmse == rest["blend --no-server"]
    assert not [one.model for one in model.comparison if "--" in model_label(one.model)]


def test_a_model_with_no_skill_says_so(caplog):
    assert not quick(model="linear", features="red").validation.has_skill
    assert "no skill" in caplog.text


def test_only_usable_rows_reach_the_model(caplog):
    frame = plots()
    frame.loc[0, ["status", "agb_mg_ha"]] = "outside the imagery", 2000
    frame.loc[[1, 2, 3], "nir"] = np.nan, -9999, np.inf
    model = quick(sampled(frame), model="linear")
    assert model.plot_ids[0] == "p4"
    assert model.left_out == {"outside the imagery": 1, "no value for nir": 3}
    assert "no value for nir: rows 2, 3, 4" in caplog.text


def test_class_codes_are_not_quantities():
    frame = plots()
    recoded = frame.assign(cover=frame["cover"].map({10: 2, 20: 700, 30: -5}))
    named = frame.assign(cover=frame["cover"].map({10: "松", 20: "oak", 30: "=fir"}))
    expected = quick(model="linear").training["held_out"]
    for table, classes in [(recoded, "cover"), (named, None)]:
        model = quick(table, model="linear", features=FEATURES, classes=classes)
        np.testing.assert_allclose(model.training["held_out"], expected)


def test_a_star_never_takes_the_target_the_place_or_the_group():
    frame = plots().rename(columns={"agb_mg_ha": "AGB", "lon": "Longitude", "lat": "Latitude"})
    frame = frame.drop(columns="status").assign(site=np.arange(150) // 3)
    model = quick(frame, target="AGB", unit="t/ha", features="*", group="site", model="linear")
    assert model.features == FEATURES
    assert values_for(model, model.training).shape == (4, 150)


def test_too_many_columns_for_a_regression_are_selected_from():
    frame = plots(40)
    noise = {f"noise_{n}": np.random.default_rng(n).normal(size=40) for n in range(45)}
    model = quick(frame.assign(**noise), features="*", model="linear")
    assert "nir" in model.features and len(model.features) <= 8


@pytest.mark.parametrize("family", ["blend", "rf,xgboost,knn,ann,linear,gwr,cokriging"])
def test_a_dozen_plots_that_are_mostly_bare_still_train(family):
    frame = plots(12).assign(agb_mg_ha=[0.0] * 11 + [80.0], red=0.05)
    model = quick(sampled(frame), model=family, transform="boxcox")
    assert np.isfinite(model.training["held_out"]).all() and not model.validation.has_skill


def test_a_large_grouped_table_is_tuned_on_part_of_its_rows(monkeypatch):
    monkeypatch.setattr("gee_agb.models.data.ENOUGH_TO_TUNE", 20)
    frame = plots(300).assign(
        site=np.arange(300) // 3, agb_mg_ha=lambda one: one["agb_mg_ha"] ** 1.3
    )
    assert quick(sampled(frame), group="site", strata="cover").validation.r2 > 0.6


BARE = plots().drop(columns=["lon", "lat", "status"])


@pytest.mark.parametrize(
    "table, settings, message",
    [
        (BARE, {}, "--features"),
        (BARE, {"features": "nri"}, "Did you mean 'nir'"),
        (BARE, {"features": "swir*"}, "No column matches"),
        (BARE, {"features": "nir,agb_mg_ha"}, "is the target"),
        (BARE, {"features": "nir,plot_id"}, "150 classes"),
        (BARE, {"features": "nir", "strata": "elevation"}, "--strata-breaks"),
        (sampled(), {"strata": "cover", "strata_breaks": 15}, "needs a numeric feature"),
        (sampled(), {"strata": "elevation", "strata_breaks": "500,inf"}, "must be a number"),
        (sampled(plots().assign(lon=110, lat=27)), {"model": "cokriging"}, "locations"),
        (BARE, {"features": "nir", "model": "gwr"}, "locations"),
        (BARE, {"features": "nir", "validation": "spatial"}, "location"),
        (BARE, {"features": "nir", "model": "svr", "server": True}, "cannot run on Earth Engine"),
        (BARE, {"features": "nir", "model": "forest"}, "'model' cannot be"),
        (BARE, {"features": "nir", "rf": {"tres": 5}}, "rf.trees"),
        (BARE[:9], {"features": "nir"}, "Only 9 field plots"),
        (BARE.assign(nir=np.nan), {"features": "nir"}, "150 \\(no value for nir\\)"),
        (BARE.assign(agb_mg_ha=50), {"features": "nir"}, "Every plot's target is 50"),
        (BARE.assign(nir=0.3), {"features": "nir"}, "No feature differs"),
        (BARE.assign(nir=["O.3", *BARE["nir"][1:]]), {"features": "nir"}, "'O.3' \\(row 1\\)"),
        (sampled(plots().assign(seen="pine")), {"strata": "seen"}, "was not sampled"),
        ("absent.csv", {}, "absent.csv"),
    ],
)
def test_mistakes_are_named_and_leave_an_earlier_model(table, settings, message, tmp_path):
    (out := tmp_path / "model.agb").write_text("earlier")
    with pytest.raises(AgbError, match=message):
        train(table, out=out, **settings)
    assert out.read_text() == "earlier"


def test_the_table_is_never_written_over(cli, tmp_path):
    sampled().save(table := tmp_path / "t.csv")
    for out in (table, tmp_path / "t.stack.json"):
        assert "is an input" in cli("train", table, "--out", out, fails=True).err


def test_the_cheap_map_is_scored_and_costed_and_its_advice_works(world, cli):
    wide = "red,nir,elevation,slope,embedding_00,embedding_01"
    gee_agb.sample(world.plots, **world.server, features=wide, out="t.csv")
    flags = ["t.csv", "--folds", "2", "--set", "blend.members=ridge"]
    said = cli("train", *flags, "--json").json
    full, cheap = said["cheap_map"]["full"], said["cheap_map"]["cheap"]
    assert full["rmse"] == said["validation"]["rmse"] and full["features"] == said["features"]
    assert 0 < cheap["eecu_hours"] < full["eecu_hours"]
    text = cli("train", *flags).out
    assert "EECU-hours" in text
    advised = text.partition('--features "')[2].partition('"')[0]
    again = cli("train", *flags, "--features", advised, "--json").json
    assert again["validation"]["rmse"] == pytest.approx(cheap["rmse"]) and "cheap_map" not in again
