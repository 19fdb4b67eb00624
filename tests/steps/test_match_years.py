"""Plots of several years, each read from its own year. All data here are simulated."""

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.features.settings import SourceSettings
from gee_agb.sources.years import in_year
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")

SIDE = 30
GAIN = {2015: 0, 2018: 600, 2020: 1500}  # of near infrared, as the forest grows
QUICK = {"model": "linear", "folds": 2}


def nir(year):
    return np.random.default_rng(0).integers(2000, 3000, (SIDE, SIDE)) + GAIN[year]


@pytest.fixture
def visits():
    """Forty plots that were measured twice, with a little error in each position."""
    rows, cols = np.divmod(np.random.default_rng(1).permutation(SIDE * SIDE)[:40], SIDE)
    noise = np.random.default_rng(2).normal(0, 2, 40)
    frames = [
        rasters.plots_at(rows + at, cols + at, agb_mg_ha=nir(year)[rows, cols] / 20 + noise).assign(
            year=year, seen=nir(year)[rows, cols]
        )
        for year, at in ((2015, 0.3), (2020, 0.7))
    ]
    return pd.concat(frames, ignore_index=True)


@pytest.fixture
def scenes():
    for year in GAIN:
        for month, shift in ((1, -900), (7, 0)):
            bands = {"B4": nir(2015) // 8, "B8": nir(year) + shift, "SCL": np.full((SIDE, SIDE), 4)}
            bands = {name: band.astype("uint16") for name, band in bands.items()}
            rasters.write(f"scenes/S2_L2A_{year}-{month:02}-10.tif", bands)
    return {"scenes": "scenes", "months": "6-8", "match_years": True}


@pytest.fixture
def yearly_rasters():
    for year in GAIN:
        rasters.write(f"green_{year}.tif", nir(year).astype("float32"))
    return {"raster": "leaf=green_{year}.tif", "match_years": True}


def test_each_plot_has_its_own_year_and_all_share_grey_levels(visits, scenes):
    table = gee_agb.sample(visits, features="nir,nir_glcm_mean_3", **scenes)
    np.testing.assert_allclose(table.frame.nir, visits.seen / 1e4, rtol=1e-6)
    low, high = table.stack.recipe.limits["nir"]
    alone = {"features": "nir_glcm_mean_3", "range": f"{low},{high}", "year": 2015}
    early = gee_agb.sample(visits[:40], scenes="scenes", months="6-8", **alone)
    assert table.frame.nir_glcm_mean_3[:40].tolist() == early.frame.nir_glcm_mean_3.tolist()
    assert (table.stack.year, table.stack.matched_years) == (2020, [2015, 2020])


@pytest.mark.parametrize(("source", "feature"), [("scenes", "nir"), ("yearly_rasters", "leaf")])
def test_one_model_maps_any_year(visits, source, feature, request, here, monkeypatch, caplog):
    gee_agb.sample(visits, out="table.csv", features=feature, **request.getfixturevalue(source))
    assert "more than 2 years" not in caplog.text
    gee_agb.train("table.csv", out="model.agb", **QUICK)
    (here / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for year in (None, 2015, 2018):
        gee_agb.make_map("../model.agb", out=f"{year}.tif", year=year)
        mapped = rasters.read(f"{year}.tif")["prediction"]
        np.testing.assert_allclose(mapped, nir(year or 2020) / 20, atol=2)


@pytest.mark.parametrize("validation", ["auto", "kfold", "holdout", "spatial"])
def test_a_plots_years_stay_in_one_fold(visits, yearly_rasters, validation):
    model = gee_agb.train(gee_agb.sample(visits, **yearly_rasters), validation=validation, **QUICK)
    assert len(model.training) == 80
    assert model.training.groupby("plot_id").fold.nunique().max() == 1


def test_a_total_belongs_to_the_maps_year(visits, yearly_rasters):
    model = gee_agb.train(gee_agb.sample(visits, **yearly_rasters), **QUICK)
    design = {"model": model, "design": "random", "population": "land", "bootstrap": 0}
    for year in (2015, 2018):
        gee_agb.make_map(model, out=f"{year}.tif", year=year)
        totals = gee_agb.make_totals(f"{year}.tif", **design)
        assert (totals.dates.year, totals.dates.far_plots) == (year, ())
        assert totals.mean == pytest.approx(nir(year).mean() / 20, abs=1.5)
        assert any("errors are the same" in note for note in totals.notes) == (year == 2018)
    with pytest.raises(AgbError, match="Leave --growth out"):
        gee_agb.make_totals("2015.tif", growth=2, **design)


def test_the_source_check_compares_the_plots_of_the_maps_year(visits, yearly_rasters):
    model = gee_agb.train(gee_agb.sample(visits, **yearly_rasters), **QUICK)
    rasters.write("copy.tif", nir(2015).astype("float32"))
    gee_agb.make_map(model, out="early.tif", raster="leaf=copy.tif", year=2015)
    with pytest.raises(AgbError, match="differs from the data that trained the model"):
        gee_agb.make_map(model, out="late.tif", raster="leaf=copy.tif", year=2020)


def test_plots_with_no_year_or_no_imagery_keep_their_rows(visits, scenes):
    visits["year"] = [np.nan, 2016, 2023, *visits.year[3:]]
    table = gee_agb.sample(visits, features="nir", **scenes)
    lost = ["no survey year", "no imagery of 2016", "no imagery of 2023"]
    assert table.frame.status[:4].tolist() == [*lost, "ok"]
    assert table.stack.year == 2020


def test_what_cannot_be_matched_is_refused(visits, yearly_rasters):
    def refused(match, plots=visits, **settings):
        with pytest.raises(AgbError, match=match):
            gee_agb.sample(plots, **yearly_rasters | settings)

    refused("--survey-year", visits[:40].drop(columns="year"))
    refused("changes from year to year", raster="green_2015.tif")
    refused("same name in all years", raster="green_{year}.tif")
    refused("--year or --match-years", match_years=False)
    refused("Give the season", start="2015-06", end="2020-08")
    rasters.write("green_2015.tif", nir(2015) / 1e4)
    refused("same unit and scale")


def test_a_season_across_new_year_moves_by_whole_years():
    moved = in_year(SourceSettings(start="2019-11-15", end="2020-02"), 2015)
    assert (moved.start, moved.end, moved.year) == ("2014-11-15", "2015-02-28", 2015)


def test_earth_engine_reads_each_years_scenes_and_layers(world, service):
    day, (bands, sun) = list(world.scenes.items())[2]
    world.load_scene(service, day.replace(year=2018), bands, sun)
    plots = world.plots.assign(year=np.resize([2018, 2020], len(world.plots)))
    where = {key: world.server[key] for key in ("region", "grid_like")} | {"features": "nir,hv"}
    table = gee_agb.sample(plots, match_years=True, **where)
    assert table.stack.recipe.sensor == "landsat"
    for year in (2018, 2020):
        alone, own = gee_agb.sample(plots, year=year, sensor="landsat", **where), plots.year == year
        assert table.frame.nir[own].equals(alone.frame.nir[own])
        assert table.stack.in_year(year).rasters["hv_dn"].period[0].year == year
    model = gee_agb.train(table, **QUICK)
    made = gee_agb.make_map(model, out="map.tif", year=2018, mask="none")
    assert made.manifest.stack.imagery_years == (2018, 2018)
    assert made.manifest.stack.matched is None
