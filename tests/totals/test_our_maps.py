"""Totals of maps that come with a manifest, a sample and a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import stats

from gee_agb.errors import AgbError, ModelError, OutputError, SettingError
from gee_agb.mapping.manifest import manifest_beside, manifest_path, sample_path
from gee_agb.steps.map import make_map
from gee_agb.steps.models import train
from gee_agb.steps.sample import sample
from gee_agb.steps.totals import make_totals
from tests import rasters
from tests.report.pages import codes_in
from tests.totals.study import CLOUD, SIDE, box, write_zones


def residuals(model):
    own = model.design.held_out  # of random folds, if blocks scored the model
    return model.plots["y"] - (model.plots["held_out"] if own is None else own)


def test_forest_with_no_prediction_counts_at_the_mean_of_the_rest(study):
    found, mapped = make_totals(study.map), rasters.read(study.map)["prediction"]
    forest, clouded = study.types > 0, (study.areas * (study.types > 0))[CLOUD].sum()
    assert found.ledger.no_prediction_ha == pytest.approx(clouded) != 0
    assert found.ledger.non_forest_ha == pytest.approx(study.areas[~forest].sum())
    assert found.area_ha == pytest.approx(study.areas[forest].sum())
    assert found.mapped_total == pytest.approx(np.nansum(mapped * study.areas))
    assert found.total == pytest.approx(np.nanmean(mapped) * found.area_ha, 1e-5)
    assert (found.covers, found.unit, found.lower) == ("forest", "Mg/ha", None)


def test_a_map_with_no_status_band_estimates_its_gaps_from_the_sample(study, tmp_path):
    whole = make_totals(study.map, model=study.model, design="random")
    path = study.map_of(study.model, tmp_path / "map.tif", bands="prediction")
    bare = make_totals(path, model=study.model, design="random")
    assert bare.ledger.no_prediction_ha == pytest.approx(whole.ledger.no_prediction_ha, 0.3)
    assert (bare.total, bare.lower) == pytest.approx((whole.total, whole.lower), 0.005)


def test_a_map_with_no_mask_is_of_land_and_forest_plots_cannot_vouch_for_it(study, tmp_path):
    path = study.map_of(study.model, tmp_path / "map.tif", mask="none")
    found = make_totals(path)
    assert found.covers == "land"
    assert str(found).startswith("Land area")
    assert found.area_ha == pytest.approx(study.areas.sum() - study.areas[CLOUD].sum())
    with pytest.raises(SettingError, match="no forest mask"):
        make_totals(path, model=study.model, design="random")


def test_the_difference_estimate_is_the_map_plus_the_mean_residual(study, cli):
    own, errors, groups = make_totals(study.map), residuals(study.model), study.model.plots["group"]
    flags = ["--model", study.folder / "model.agb", "--design", "random", "--json"]
    found = cli("totals", study.map, *flags).json
    assert found["total"] == pytest.approx(own.total + own.area_ha * errors.mean())
    count, sums = len(set(groups)), np.bincount(groups, errors - errors.mean())
    error = np.sqrt(count / (count - 1) * (sums**2).sum()) / len(errors)
    half_width = own.area_ha * stats.t.ppf(0.975, count - 1) * error
    assert (found["lower"], found["upper"]) == pytest.approx(
        found["total"] + half_width * np.array([-1, 1])
    )
    assert found["lower"] < study.land.total_mg < found["upper"]
    assert found["inference"]["plots_only"]["mean"] == pytest.approx(study.model.plots["y"].mean())
    assert found["inference"]["efficiency"] > 2


def test_every_zone_gets_an_interval_and_those_with_enough_plots_keep_their_own(study):
    how = {"model": study.model, "design": "random", "zones": "forest_type", "min_zone_plots": 25}
    found, plain = (make_totals(study.map, **how, small_areas=one) for one in ("adjusted", "none"))
    kinds = study.model.training["forest_type"].to_numpy()
    assert sum(zone.total for zone in found.zones) == pytest.approx(found.total)
    assert {zone.method for zone in plain.zones} == {"difference", "map"}
    for zone, own in zip(found.zones, plain.zones, strict=True):
        errors = residuals(study.model)[kinds == int(zone.name)]
        assert zone.plots == len(errors)
        assert zone.method == ("small area" if own.method == "map" else "difference")
        assert (
            zone.lower < (study.agb * study.areas)[study.types == int(zone.name)].sum() < zone.upper
        )
        if own.method == "map":
            assert (own.lower, own.correction, zone.design_total) == (None, None, None)
        else:
            assert own.correction == pytest.approx(zone.area_ha * errors.mean())
            assert (zone.design_total, zone.design_lower) == (own.total, own.lower)
    assert "model-based" in str(found)


def test_unequal_strata_are_weighted_and_cannot_pass_for_a_simple_sample(study, tmp_path):
    west = np.broadcast_to(np.arange(SIDE) < 16, (SIDE, SIDE))
    forest = study.types > 0
    model = study.train(study.plots_in(forest & west, 90), study.plots_in(forest & ~west, 30))
    path = study.map_of(model, tmp_path / "map.tif")
    halves = [box(0, 0, SIDE, 16), box(0, 16, SIDE, SIDE)]
    strata = write_zones(tmp_path / "strata.gpkg", halves, name=["west", "east"])
    found = make_totals(path, model=model, design="stratified", design_strata=strata)
    is_west = study.land.grid.locate(model.plots["lon"], model.plots["lat"])[1] < 16
    expected = study.areas[forest & west].sum() * residuals(model)[is_west].mean()
    expected += study.areas[forest & ~west].sum() * residuals(model)[~is_west].mean()
    assert found.correction == pytest.approx(expected)
    first = found.balance[0]
    means = model.training[first.feature].groupby(is_west).mean()
    areas = [study.areas[forest & side].sum() for side in (~west, west)]
    assert first.plots_mean == pytest.approx(np.average(means, weights=areas))
    assert found.inference.clusters == found.plots > len(set(model.plots["group"]))

    with pytest.raises(SettingError, match="mostly on one side"):
        make_totals(path, model=model, design="random")
    half = write_zones(tmp_path / "half.gpkg", halves[:1])
    with pytest.raises(SettingError, match="must cover it all"):
        make_totals(path, model=model, design="stratified", design_strata=half)
    row, col = np.argwhere(forest)[-1]
    speck = box(row, col, row + 1, col + 1)
    thin = write_zones(
        tmp_path / "thin.gpkg", [box(0, 0, SIDE, SIDE) - speck, speck], name=["a", "b"]
    )
    with pytest.raises(ModelError, match="'b' has 0 plots"):
        make_totals(path, model=model, design="stratified", design_strata=thin)


def test_a_stratums_gaps_count_at_its_own_mean(study, tmp_path):
    cloudy = np.zeros((SIDE, SIDE), bool)
    cloudy[14:32, 24:46] = True
    forest, mapped = study.types > 0, rasters.read(study.map)["prediction"]
    shapes = [box(14, 24, 32, 46), box(0, 0, SIDE, SIDE) - box(14, 24, 32, 46)]
    strata = write_zones(tmp_path / "strata.gpkg", shapes, name=["cloudy", "clear"])
    found = make_totals(
        study.map, model=study.model, design="stratified", design_strata=strata, zones=strata
    )
    gap_ha = (study.areas * forest)[CLOUD].sum()
    assert found.filled_total == pytest.approx(gap_ha * np.nanmean(mapped[cloudy]), 1e-5)
    assert found.filled_total != pytest.approx(gap_ha * np.nanmean(mapped), 0.02)


def test_treeless_plots_do_not_earn_a_zone_a_figure_of_its_own(study, tmp_path):
    model = study.train(study.plots_in(np.ones((SIDE, SIDE)), 300), validation="kfold")
    farms = (study.types == 0) | (np.arange(SIDE * SIDE).reshape(SIDE, SIDE) % 50 == 0)
    zones = rasters.write(tmp_path / "zones.tif", np.uint8(farms))
    path = study.map_of(model, tmp_path / "map.tif")
    found = make_totals(path, model=model, design="random", population="land", zones=zones)
    woods, farmland = found.zones
    assert farmland.plots > 30 and farmland.design_total is None
    assert farmland.lower < (study.agb * study.areas)[farms].sum() < farmland.upper
    assert woods.design_lower < woods.design_total < woods.design_upper


def test_plots_of_all_land_recover_what_a_poor_mask_misses(study, tmp_path):
    model = study.train(study.plots_in(np.ones((SIDE, SIDE)), 400), validation="kfold")
    path = study.map_of(model, tmp_path / "map.tif", mask_values="1,3")
    forest = make_totals(path, model=model, design="random")
    land = make_totals(path, model=model, design="random", population="land")
    assert forest.lower < (study.agb * study.areas)[study.types != 2].sum() < forest.upper
    assert forest.upper < 0.8 * study.land.total_mg
    assert forest.plots + forest.inference.left_out["outside the forest mask"] == land.plots
    assert f"Only {forest.plots} of the {land.plots} held-out plots" in str(forest)
    assert land.lower < study.land.total_mg < land.upper
    assert (land.covers, land.area_ha) == ("land", pytest.approx(study.areas.sum()))


def test_footprints_and_plots_beyond_the_region_take_no_part(study, tmp_path):
    plots = study.plots_in(study.types > 0, 120).assign(kind="plot")
    shots = study.plots_in(study.types > 0, 50, seed=1).assign(kind="footprint")
    shots.loc[shots.index[:3], "agb_mg_ha"] = np.nan
    model = study.train(plots, shots)
    region = write_zones(tmp_path / "north.geojson", [box(0, 0, 40, SIDE)])
    found = make_totals(
        study.map_of(model, tmp_path / "map.tif", region=region), model=model, design="random"
    )
    rows = study.land.grid.locate(model.plots["lon"], model.plots["lat"])[0]
    used = model.plots["is_plot"] & (rows < 40)
    assert found.plots == used.sum()
    assert found.inference.left_out.keys() == {"lidar footprint", "outside the region"}
    assert found.correction == pytest.approx(found.area_ha * residuals(model)[used].mean())
    lost = len(plots) - model.plots["is_plot"].sum()  # under the cloud
    assert sum(model.left_out.values()) > lost == sum(found.survey.lost.values())
    assert any("could not be used" in note for note in found.notes)
    first = found.balance[0]
    assert first.plots_mean == pytest.approx(
        model.training[first.feature][used & found.on_map].mean()
    )


def test_zones_shapes_are_cut_to_the_region(study, tmp_path):
    region = write_zones(tmp_path / "north.gpkg", [box(0, 0, 20, SIDE) | box(0, 0, 40, 30)])
    zones = write_zones(tmp_path / "z.gpkg", [box(0, 0, SIDE, 30), box(0, 30, SIDE, SIDE)])
    path = study.map_of(study.model, tmp_path / "map.tif", region=region)
    shapes = make_totals(path, zones=zones).geodataframe.geometry
    assert set(shapes.geom_type) <= {"Polygon", "MultiPolygon"}
    for shape, expected in zip(shapes, [box(0, 0, 40, 30), box(0, 30, 20, SIDE)], strict=True):
        assert (shape ^ expected).area < 1e-4 * expected.area


def test_distribution_matching_stays_out_of_totals(study, tmp_path):
    plots = study.plots_in((study.types > 0) & (study.agb > 90), 150)
    found = {}
    for matched in (False, True):
        model = study.train(plots, features="noise,elevation,signal", match_distribution=matched)
        path = study.map_of(model, tmp_path / f"{matched}.tif")
        found[matched] = make_totals(path, model=model, bootstrap=0).total
    assert found[True] == pytest.approx(found[False], 0.005)


def test_purposive_plots_get_a_standard_error_and_no_interval(study):
    found = make_totals(study.map, model=study.model, bootstrap=60)
    designed = make_totals(study.map, model=study.model, design="random")
    assert (found.lower, found.upper, found.standard_error) == (None, None, None)
    assert found.precision.standard_error == pytest.approx(designed.standard_error, 0.35)
    assert "not the total's error" in str(found)
    assert found.bias.bias == pytest.approx(-residuals(study.model).mean())
    assert "Held-out bias" in str(found).split("\n\n")[0]
    assert found.outside.area_share < 0.15


@pytest.mark.parametrize("family", ["rf", "blend"])
def test_plots_from_the_valleys_are_seen_not_to_represent_the_map(study, tmp_path, family):
    low = (study.types > 0) & (study.land.elevation < np.median(study.land.elevation))
    plots = study.plots_in(low, 60)
    plots["agb_mg_ha"] = 3 * rasters.at_plots(study.features, plots)["elevation"] - 1500
    model = study.train(
        plots,
        model=family,
        blend={"members": "ridge,extratrees"},
        folds=2,
        rf={"trees": 20},
        extratrees={"trees": 20},
    )
    found = make_totals(study.map_of(model, tmp_path / "map.tif"), model=model, bootstrap=10)
    assert found.balance[0].feature == "elevation"
    assert found.balance[0].shift < -0.7
    assert 0.4 < found.outside.area_share < found.outside.total_share
    assert found.precision.standard_error > 0


def test_a_second_mask_is_estimated_from_the_sample(study, tmp_path):
    path = study.map_of(study.model, tmp_path / "map.tif", mask_values="1,3")
    found = make_totals(
        path, model=study.model, bootstrap=0, second_mask=study.mask, second_mask_values="1,2,3"
    )
    (other,), whole = found.other_masks, make_totals(study.map)
    assert abs(other.area_ha - whole.area_ha) < 3 * other.area_standard_error < 0.1 * whole.area_ha
    assert abs(other.total - whole.total) < 3 * other.standard_error < 0.1 * whole.total
    with pytest.raises(SettingError, match="--second-mask-values"):
        make_totals(path, second_mask=study.mask)


def test_a_map_from_earth_engines_own_forest_uses_its_residuals_and_both_masks(world, cli):
    table = sample(world.plots, features="red,nir,swir1", **world.server)
    how = {"rf": {"trees": 10, "min_leaf": 3}, "transform": "log"}
    model = train(table, model="rf", folds=2, validation="spatial", **how)
    make_map(model, via="smile", out="map.tif")
    found = make_totals("map.tif", model=model, design="random", second_mask="fnf")
    facts = manifest_beside("map.tif").map
    errors, at_random = model.plots["y"] - np.array([facts.held_out, facts.survey_held_out], float)
    assert found.correction == pytest.approx(found.area_ha * at_random.mean())
    assert [mask.area_ha for mask in found.other_masks] == pytest.approx([found.area_ha] * 2)
    model.save("model.agb")
    cli("report", "map.tif", "--model", "model.agb", "--design", "random")
    assert not codes_in(Path("report.html"))
    scores = pd.read_csv("report_files/comparison.csv").iloc[0]
    assert (scores["model"], scores["rmse"]) == (
        "smile",
        pytest.approx(np.sqrt(np.mean(errors**2))),
    )
    said = Path("report_files/methods.txt").read_text("utf-8")
    assert "was a random forest, fitted by Google Earth Engine." in said
    assert "log scale" not in said  # only the local model has it
    rises = pd.read_csv("report_files/importance.csv", index_col="feature")["error_rise"]
    assert rises["red"] == pytest.approx(100 * model.importance["red"] / model.validation.rmse**2)


def test_only_the_maps_own_model_is_accepted_even_with_no_manifest(study, tmp_path):
    other = study.train(
        study.land.survey(40, seed=2), features="elevation,noise", validation="holdout"
    )
    path = study.copy_map(tmp_path)
    with pytest.raises(ModelError, match="not made with this model"):
        make_totals(path, model=other)
    manifest_path(path).unlink()
    with pytest.raises(ModelError, match="not this model's"):
        make_totals(path, model=other)
    lone, whole = (
        make_totals(one, model=study.model, design="random") for one in (path, study.map)
    )
    assert (lone.total, lone.lower, lone.covers) == (whole.total, whole.lower, "forest")


@pytest.mark.parametrize("change", ["values", "pixels", "grid", "sample"])
def test_a_map_that_has_changed_under_its_manifest_is_refused(study, tmp_path, change):
    path = study.copy_map(tmp_path)
    with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        values = file.read(1, masked=True)
        if change == "values":
            file.write((values * 0.47).filled(file.nodata), 1)
        if change == "pixels":
            file.write(np.where(values.filled(0) > 200, file.nodata, values.data), 1)
        if change == "grid":
            file.transform = rasters.north_up(30)
    if change == "sample":
        sample_path(path).write_text("lon,lat\n1,x\n")
    with pytest.raises(OutputError, match=r"does not describe|is damaged"):
        make_totals(path, model=study.model, bootstrap=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"design": "random"}, "--model"),
        ({"design": "stratified"}, "--design-strata"),
        ({"population": "land"}, "--design"),
        ({"official_area_ha": 5}, "--official-total"),
        ({"zone": "x"}, "Did you mean 'zones'"),
    ],
)
def test_settings_that_lack_their_partner(study, settings, message):
    with pytest.raises(AgbError, match=message):
        make_totals(study.map, **settings)


def test_forest_plots_are_not_spread_over_other_land_unasked(study, here):
    bare = np.where(study.types > 0, np.sqrt(study.agb), 20 + study.land.elevation / 100)
    layer = rasters.write("signal.tif", {"signal": np.float32(bare)})
    model = train(sample(study.plots_in(study.types > 0, 60), raster=layer), model="linear")
    make_map(model, out="map.tif", picture=False)
    with pytest.raises(SettingError, match=r"no forest mask, and .* unlike any plot"):
        make_totals("map.tif")
    masked = make_totals("map.tif", mask=study.mask, mask_values=[1, 2, 3]).total
    assert masked == pytest.approx(study.land.total_mg, 0.05)
    assert make_totals("map.tif", mask="none").total > 1.3 * masked
