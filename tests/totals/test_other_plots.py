"""A map that is corrected by plots which it has not seen, and the budget of its errors."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gee_agb import make_report, make_totals, sample
from gee_agb.errors import AgbError, SettingError
from tests import rasters
from tests.totals.study import SIDE, box, write_zones


@pytest.fixture
def foreign(study, here):
    """A map of the forest alone, which saturates and is too low."""
    noise = np.random.default_rng(0).normal(0, 8, study.agb.shape)
    values = np.where(study.types > 0, 30 + 150 * (1 - np.exp(-study.agb / 200)) + noise, np.nan)
    return rasters.write(here / "cci.tif", {"agb": np.float32(values)})


@pytest.fixture
def plots(study):
    return study.land.survey(120, seed=5)


def budget(found):
    return {row.source: row.relative_error for row in found.budget}


def test_a_biased_map_is_corrected_by_regression(study, foreign, plots, cli):
    plots.to_csv("plots.csv", sep=";", decimal=",")
    flags = ["--plots", "plots.csv", "--design", "random", "--confidence", 90, "--json"]
    found, own = cli("totals", foreign, *flags).json, make_totals(foreign)
    x, y = rasters.at_plots(foreign, plots)["agb"].astype(float), plots["agb_mg_ha"]
    line = stats.linregress(x, y)
    assert found["mean"] == pytest.approx(line.intercept + line.slope * own.mean)
    half = stats.t.ppf(0.95, 118) * stats.sem(y - line.slope * x)
    assert found["upper"] - found["total"] == pytest.approx(half * own.area_ha)
    assert own.total < found["lower"] < study.land.total_mg < found["upper"]
    assert found["bias"]["bias"] == pytest.approx((x - y).mean())
    assert "The plots correct the map's sum by +" in found["notes"][0]
    assert [row["included"] for row in found["budget"]] == [True, False, False, False, False]
    assert all(row["note"].startswith("not included") for row in found["budget"][1:])


def test_purposive_plots_give_a_bias_and_no_interval(foreign, plots):
    found = make_totals(foreign, plots=plots, map_unit="Mg/ha")
    assert (found.total, found.lower) == (make_totals(foreign).total, None)
    assert "too low at the plots" in found.notes[0] and found.bias.lower is None


def test_the_map_is_averaged_over_each_plot(foreign, plots):
    found = make_totals(foreign, plots=plots, plot_radius=30)
    expected = sample(plots, raster=foreign, plot_radius=30, min_valid=0.01).frame["agb"]
    np.testing.assert_allclose(found.at_plots, expected, rtol=1e-5)


def test_a_planned_survey_needs_no_flag_but_its_design(study, foreign):
    rich, forest = rasters.read(foreign)["agb"] > 100, study.types > 0
    plots = pd.concat(
        study.plots_in(pixels, count).assign(stratum=name, weight=study.areas[pixels].sum() / count)
        for name, pixels, count in ((1, forest & ~rich, 20), (2, rich, 60))
    )
    found = make_totals(foreign, plots=plots, design="stratified")
    assert (found.inference.strata, found.inference.is_weighted) == (2, True)
    assert found.lower < study.land.total_mg < found.upper


def test_plots_of_forest_cannot_vouch_for_a_map_of_all_land(study, plots, here):
    path = rasters.write("all.tif", np.float32(study.agb))
    with pytest.raises(SettingError, match="--mask"):
        make_totals(path, plots=plots, design="random")
    north = write_zones("north.gpkg", [box(0, 0, 40, SIDE)])
    cut = {"mask": study.mask, "mask_values": "1,2,3", "region": north}
    found = make_totals(path, plots=plots, design="random", **cut)
    assert found.covers == "forest" and found.inference.left_out.keys() == {"outside the region"}
    assert found.lower < (study.agb * study.areas)[:40].sum() < found.upper


def test_plots_that_trained_the_map_are_not_taken_as_unseen(study, tmp_path):
    plots = study.land.survey(80)
    path = study.map_of(study.train(plots, model="knn"), tmp_path / "map.tif")
    for one in (path, shutil.copy(path, tmp_path / "without-manifest.tif")):
        with pytest.raises(SettingError, match="seem to have trained it"):
            make_totals(one, plots=plots, design="random")
    assert make_totals(path, plots=study.land.survey(80, seed=9), design="random").lower


def test_shared_errors_add_in_squares_and_carbon_has_its_own(foreign, plots):
    how = {"plots": plots, "design": "random", "root_ratio": 0.25}
    plain = make_totals(foreign, **how)
    errors = {"equation_error": 4, "carbon_fraction_error": 0.0235, "root_ratio_error": 0.05}
    found = make_totals(foreign, **how, **errors)
    assert found.total == plain.total
    assert found.standard_error == pytest.approx(np.hypot(plain.standard_error, 0.04 * plain.total))
    assert budget(found)["carbon_factors"] == pytest.approx(np.hypot(0.05, 0.04))
    share = np.linalg.norm([found.standard_error / found.total, 0.05, 0.04])
    assert found.carbon_upper == pytest.approx(found.carbon_mg * (1 + 1.96 * share), rel=1e-3)
    assert plain.co2e_lower == pytest.approx(plain.lower * 0.47 * 1.25 * 44 / 12)


def test_reference_points_correct_the_area_and_give_its_error(study, here):
    forest = study.types > 0
    points = pd.concat([study.plots_in(forest, 100), study.plots_in(~forest, 50)])
    cover = np.repeat(["Forest", "crop", "forest", "crop"], [90, 10, 2, 48])
    points[["lon", "lat"]].assign(cover=cover).to_csv("points.csv", index=False)
    how = {"model": study.model, "design": "random"}
    plain = make_totals(study.map, **how)
    found = make_totals(study.map, **how, area_points="points.csv", area_column="cover=forest")
    areas, shares = np.array([plain.area_ha, plain.ledger.non_forest_ha]), np.array([0.9, 0.04])
    error = np.sqrt(areas**2 @ (shares * (1 - shares) / [99, 49]))
    assert (found.area_ha, found.forest_area.standard_error) == pytest.approx(
        (areas @ shares, error)
    )
    assert (found.mean, found.total) == pytest.approx((plain.mean, plain.mean * found.area_ha))
    sampling = plain.standard_error / plain.area_ha * found.area_ha
    assert found.standard_error == pytest.approx(np.hypot(sampling, plain.mean * error))
    parts = found.mapped_total + found.filled_total + found.area_correction + found.correction
    assert parts == pytest.approx(found.total)


def test_a_total_has_its_plots_date_until_growth_moves_it(foreign, plots):
    how = {"plots": plots.assign(year=[2014] * 119 + [2018]), "design": "random", "map_year": 2019}
    found = make_totals(foreign, **how)
    assert (found.dates.year, found.dates.far_plots) == (2014, tuple(plots["plot_id"][:119]))
    assert "Date: 2014" in str(found) and plots["plot_id"][0] in str(found)
    assert plots["plot_id"][0] not in " ".join(found.notes)  # which the report shows
    grown = make_totals(foreign, **how, growth=3, growth_error=1)
    assert (grown.dates.year, grown.total) == pytest.approx((2019, found.total * 1.03**5), 2e-3)
    assert budget(grown)["dates"] == pytest.approx(5 / 103, 0.02)


def test_a_remeasured_plot_counts_once_in_the_year_nearest_the_map(foreign, plots):
    earlier = plots.assign(year=2010, agb_mg_ha=plots["agb_mg_ha"] / 2)
    both = pd.concat([earlier, plots.assign(year=2020)])
    now, then = (
        make_totals(foreign, plots=both, design="random", map_year=y) for y in (2019, 2011)
    )
    assert (now.plots, now.dates.year, now.total) == pytest.approx((120, 2020, 2 * then.total))


def test_old_plots_are_named_when_they_are_sampled(world, caplog):
    sample(world.plots, features="red", survey_year=2005, **world.server)
    assert "more than 2 years from the imagery of 2020" in caplog.text


def test_zones_with_no_plots_and_zones_that_overlap_get_intervals(study, foreign, plots):
    row, col = np.argwhere(study.types > 0)[0]
    shapes = [box(0, 0, 40, SIDE), box(20, 0, SIDE, SIDE), box(row, col, row + 1, col + 1)]
    found = make_totals(foreign, plots=plots, design="random", zones=write_zones("z.gpkg", shapes))
    assert [zone.lower < zone.total < zone.upper for zone in found.zones] == [True] * 3
    assert (found.zones[2].plots, found.small_areas.adds_up) == (0, False)


def test_a_report_needs_no_model(foreign, plots):
    made = make_report(foreign, plots=plots, design="random", confidence=90)
    page = made.path.read_text(encoding="utf-8")
    assert all(words in page for words in ("Error budget", "90% confidence", "Not included"))
    assert not any(plots["plot_id"][0].encode() in path.read_bytes() for path in made.files)
    assert len(pd.read_csv("report_files/plots.csv")) == 120
    assert make_report(foreign, out="bare.html").totals.lower is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map_unit": "m3/ha"}, "the plots are in Mg/ha"),
        ({"growth": 2}, "--survey-year"),
        ({"growth_error": 1}, "--growth"),
        ({"confidence": 0.95}, "confidence"),
        ({"plots": None, "design": "purposive", "target": "agb"}, "--plots"),
    ],
)
def test_requests_that_cannot_be_met(foreign, plots, settings, message):
    with pytest.raises(AgbError, match=message):
        make_totals(foreign, **{"plots": plots, "design": "random"} | settings)


@pytest.mark.parametrize(
    ("name", "power", "answer"), [("sampling_weight", 1, ""), ("inclusion_prob", -1, "1/")]
)
def test_weights_under_other_names_are_not_passed_over(foreign, plots, name, power, answer):
    weights = 10.0 + 5 * (np.arange(len(plots)) % 2)
    right = make_totals(foreign, plots=plots.assign(w=weights), design="random", weight="w")
    plots = plots.assign(**{name: weights**power})
    with pytest.raises(AgbError, match=f"--weight {answer}{name}"):
        make_totals(foreign, plots=plots, design="random")
    found = make_totals(foreign, plots=plots, design="random", weight=answer + name)
    assert (found.total, found.lower) == pytest.approx((right.total, right.lower))


@pytest.mark.parametrize(("name", "advice"), [("prob", "1/prob"), ("stratum_area_ha", "Divide")])
def test_what_is_no_weight_is_refused_as_one(foreign, plots, name, advice):
    plots = plots.assign(**{name: 0.1 + 0.1 * (np.arange(len(plots)) % 2)})
    with pytest.raises(AgbError, match=advice):
        make_totals(foreign, plots=plots, design="random", weight=name)


def test_a_column_of_clusters_is_not_passed_over(foreign, plots):
    plots = plots.assign(cluster=np.arange(len(plots)) // 4)
    with pytest.raises(AgbError, match='--group "cluster"'):
        make_totals(foreign, plots=plots, design="random")
    assert make_totals(foreign, plots=plots, design="random", group="cluster").lower


def test_wide_gaps_allow_an_interval_only_if_plots_lie_in_them(study, foreign):
    values = rasters.read(foreign)["agb"]
    is_clear = np.indices(values.shape).sum(axis=0) % 4 > 0
    cloudy = rasters.write("cloudy.tif", {"agb": np.where(is_clear, values, np.nan)})
    how = {"mask": study.mask, "mask_values": [1, 2, 3], "design": "random"}
    everywhere = study.plots_in(study.types > 0, 120)
    found, mean = make_totals(cloudy, plots=everywhere, **how), make_totals(cloudy).mean
    x = np.nan_to_num(rasters.at_plots(cloudy, everywhere)["agb"].astype(float), nan=mean)
    line = stats.linregress(x, everywhere["agb_mg_ha"])
    assert found.mean == pytest.approx(line.intercept + line.slope * mean)
    assert any("plots in that forest correct this" in note for note in found.notes)
    how["plots"] = study.plots_in((study.types > 0) & is_clear, 120)
    with pytest.raises(SettingError, match=r"max_gap=2[56]\."):
        make_totals(cloudy, **how)
    assert make_totals(cloudy, max_gap=26, **how).lower > 0
