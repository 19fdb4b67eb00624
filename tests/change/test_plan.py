"""A survey that is planned, measured and summed."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from gee_agb import make_totals, plan_survey
from gee_agb.errors import AgbError
from gee_agb.totals.planning.size import allocate
from tests import rasters
from tests.totals.test_known_answers import norway  # noqa: F401


def measured(plots, truth):
    return plots.assign(
        agb_mg_ha=rasters.at_plots(rasters.write("truth.tif", {"y": truth}), plots)["y"]
    )


def test_norway_needs_54_plots_with_its_map_and_166_without(norway, cli):  # noqa: F811
    how = "--plots", "plots.csv", "--precision", 10, "--confidence", 90
    found = cli("plan", "heights.tif", *how, "--json").json
    assert (found["plots_with_map"], found["plots_without_map"]) == (54, 166)
    assert (found["map_error"], found["plot_spread"]) == pytest.approx((50.58, 89.71), abs=0.01)
    assert 54 < found["count"] == len(pd.read_csv("plan.csv")) < 70
    assert cli("plan", "heights.tif", *how, "--assurance", 50, "--json").json["count"] == 54


@pytest.mark.parametrize("population", ["forest", "land"])
def test_plan_measure_total(study, here, cli, population):
    how = "--population", population
    assert "without it" in cli("plan", study.map, "--precision", 5, *how).out
    plots, reserves = pd.read_csv("plan.csv"), pd.read_csv("plan.reserves.csv")
    assert list(plots) == list(reserves) == ["plot_id", "lon", "lat", "stratum", "weight"]
    assert not pd.concat([plots, reserves]).duplicated(["lon", "lat"]).any()
    measured(plots, study.agb).to_csv("plan.csv", index=False)
    found = cli(
        "totals", study.map, "--plots", "plan.csv", "--design", "stratified", *how, "--json"
    )
    found = found.json
    assert plots["weight"].sum() == pytest.approx(found["area_ha"])
    assert found["plots"] == len(plots) and found["inference"]["strata"] == 4 + (
        population == "land"
    )
    assert found["total"] == pytest.approx(study.land.total_mg, rel=0.08)
    assert "may hold measurements" in cli("plan", study.map, "--count", 20, fails=True).err


def test_strata_follow_the_map_and_the_seed_fixes_the_draw(two, monkeypatch):
    monkeypatch.setattr("gee_agb.totals.map_file.TILE_PIXELS", 1000)
    plan = plan_survey(two.maps[0], count=60, breaks="80,140", threads=1)
    values = rasters.at_plots(two.maps[0], plan.plots)["agb"]
    assert (np.digitize(values, [80, 140]) + 1 == plan.plots["stratum"]).all()
    assert plan.strata[0].area_ha == pytest.approx(two.areas[two.mapped[0] < 80].sum())
    assert plan.plots.equals(plan_survey(two.maps[0], count=60, breaks="80,140", threads=3).plots)
    assert not plan.plots.equals(plan_survey(two.maps[0], count=60, breaks="80,140", seed=1).plots)


def test_every_hectare_has_the_same_chance(here):
    """Near the equator a pixel in degrees is larger than one far to the north."""
    degrees = rasterio.Affine(0.1, 0, 10, 0, -0.1, 80)
    rasters.write("map.tif", np.full((800, 100), 50, "float32"), degrees, "EPSG:4326")
    plots = plan_survey("map.tif", count=2000).plots
    share = np.sin(np.radians(40)) / np.sin(np.radians(80))
    assert (plots["lat"] < 40).mean() == pytest.approx(share, abs=0.035)


def test_optimal_allocation_favours_the_strata_that_err_most(two):
    how = {"plots": two.visit(0, two.pixels(300)), "count": 200}
    even, optimal = (
        plan_survey(two.maps[0], allocation=one, **how) for one in ("proportional", "optimal")
    )
    assert [one.plots for one in even.strata] == [50] * 4 and even.plots_without_map > 200
    assert optimal.strata[-1].plots > 60


def test_the_model_gives_the_error(study):
    plan = plan_survey(study.map, model=study.model, precision=5)
    assert plan.map_error == pytest.approx(study.model.validation.rmse, rel=0.05)


def test_files_for_the_field(two, here, pictures):
    plan = plan_survey(two.maps[0], count=40, out="plan.gpx")
    points = gpd.read_file("plan.gpx", layer="waypoints")
    assert points["name"].tolist() == plan.plots["plot_id"].tolist()
    assert points.geometry.y.tolist() == pd.read_csv("plan.sheet.csv")["lat"].tolist()
    for _ in range(2):
        plan_survey(two.maps[0], count=40, out="plan.gpkg")
    measured(gpd.read_file("plan.gpkg"), two.truth[0]).to_file("done.gpkg")
    assert make_totals(two.maps[0], plots="done.gpkg", design="stratified").inference.strata == 4
    assert len(gpd.read_file("plan.reserves.gpkg")) == 8 and (here / "plan.png").stat().st_size


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({}, "--precision.*--count"),
        ({"precision": 10}, "--rmse"),
        ({"precision": 0.01, "rmse": 40}, "in per cent"),
        ({"count": 50_000}, "only .* pixels"),
        ({"count": 3, "breaks": "100,120"}, "at least 6"),
        ({"count": 20, "out": "plan.xlsx"}, "gpx"),
    ],
)
def test_what_is_refused(two, here, how, message):
    with pytest.raises(AgbError, match=message):
        plan_survey(two.maps[0], **how)


@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=8), st.integers(0, 500))
def test_an_allocation_adds_up_and_keeps_its_floor(sizes, more):
    counts = allocate(2 * len(sizes) + more, np.array(sizes))
    assert counts.sum() == 2 * len(sizes) + more and counts.min() >= 2
