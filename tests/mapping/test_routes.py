"""The three routes to a map on Earth Engine."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.ensemble import RandomForestRegressor

import gee_agb
from gee_agb.api.results import as_made
from gee_agb.errors import ServiceError
from gee_agb.kernels.trees import from_sklearn
from gee_agb.models.predictors import TreeSum
from gee_agb.models.screening import Screening, Verdict
from tests import rasters
from tests.standin import switch_variants

ROUNDING = {"rtol": 5e-7, "atol": 2e-5}  # of float32, which the server's trees give
MAGNIFIED = {"rtol": 1e-4, "atol": 1e-4}  # that rounding, after a steep look-up curve
SWITCHES = switch_variants("tree", "root", "unset", "classify", "geotiff", "export", "region")
FEATURES = "red,nir,ndvi,n_clear,landcover"


@pytest.fixture
def table(world):
    return gee_agb.sample(world.plots, **world.server, features=FEATURES)


def forest(table, **settings):
    return gee_agb.train(table, model="rf", folds=2, rf={"trees": 12, "min_leaf": 1}, **settings)


def same_map(name, expected, has_curves=False):
    found = rasters.read(name)
    rasters.same(found, expected, **MAGNIFIED)
    if not has_curves:
        np.testing.assert_allclose(found["prediction"], expected["prediction"], **ROUNDING)


def by_both_routes(model):
    gee_agb.make_map(model, via="tiles", out="tiles.tif")
    gee_agb.make_map(model, via="trees", out="trees.tif")
    gee_agb.make_map(model, via="trees", bucket="forest", out="exported.tif")
    tiles = rasters.read("tiles.tif")
    assert set(np.unique(tiles["status"])) == {1, 2, 3}
    for name in ("trees.tif", "exported.tif"):
        same_map(name, tiles, has_curves="transform" in model.settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "rf", "rf.trees": 15, "rf.min_leaf": 1},
        {"model": "xgboost", "xgboost.trees": 15, "xgboost.depth": 2},
        {"model": "rf", "rf.trees": 5, "rf.min_leaf": 100},  # single leaves
        {"model": "lightgbm", "lightgbm.trees": 30, "lightgbm.depth": 3},
        {"model": "xgboost", "xgboost.trees": 30},
        {"model": "extratrees", "extratrees.trees": 9},
        {"model": "linear", "transform": "boxcox"},
        {"model": "rf", "rf.trees": 9, "transform": "log", "match_distribution": True},
        {"model": "rf", "rf.trees": 9, "strata": "nir", "strata_breaks": 0.25, "min_stratum": 10},
        {},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())) or "default",
)
def test_trees_and_tiles_give_the_same_map(table, settings):
    by_both_routes(gee_agb.train(table, folds=2, **settings))


def test_a_narrow_and_a_wide_model_run_on_the_server_without_the_dropped_group(world, monkeypatch):
    table = gee_agb.sample(world.plots, **world.server, features="elevation,hv,red,nir")
    verdicts = [Verdict(one, 0.1, one != "radar") for one in ("optical", "terrain", "radar")]
    monkeypatch.setattr("gee_agb.models.procedure.screen", lambda *_: Screening(verdicts, 0.4))
    monkeypatch.setattr("gee_agb.models.procedure.narrow_share", lambda *_: 0.4)
    model = gee_agb.train(table, folds=2, rf={"trees": 8}, extratrees={"trees": 8})
    assert model.runs_on_server and model.parameters["narrow"]["columns"] == [1, 2]
    by_both_routes(model)
    plan = json.dumps(gee_agb.make_map(model, dry_run=True).requests, default=str)
    assert "NASADEM" in plan and "PALSAR" not in plan


@pytest.mark.parametrize("switches", SWITCHES.values(), ids=SWITCHES)
def test_no_uncertain_behaviour_changes_the_map(table, service, switches):
    service.switches = switches
    by_both_routes(forest(table))


def test_leaf_limited_trees_whose_nodes_are_stored_out_of_order(table):
    model = forest(table)
    part = model.fitted.pooled
    columns = part.values(dict(zip(model.features, model.values, strict=True))).T
    limited = RandomForestRegressor(12, max_leaf_nodes=9, random_state=0).fit(
        columns, model.plots["y"]
    )
    part = part.model_copy(update={"predictor": TreeSum.of(from_sklearn(limited))})
    fitted = model.fitted.model_copy(update={"pooled": part})
    model = as_made(model).model_copy(update={"fitted": fitted})
    np.testing.assert_allclose(model.predict_pixels(model.values), limited.predict(columns), 1e-6)
    by_both_routes(model)


def test_pixels_that_lie_exactly_on_thresholds_go_the_same_way(world):
    table = gee_agb.sample(world.plots, **world.server, features="n_clear,landcover")
    frame = table.frame[table.frame.n_clear % 2 == 0]  # so splits fall on the odd counts
    frame = frame.assign(agb_mg_ha=frame.n_clear * 30)
    model = forest(gee_agb.SampleTable(frame, table.stack))
    gee_agb.make_features(**world.server, features="n_clear", out="count.tif")
    assert (rasters.read("count.tif")["n_clear"] % 2 == 1).sum() > 100
    for via in ("tiles", "trees"):
        gee_agb.make_map(model, via=via, out=f"{via}.tif")
    same_map("trees.tif", rasters.read("tiles.tif"))


def test_a_14_mb_forest_goes_up_once_as_assets(world, service):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.uniform(0, 0.4, 3400) for name in ("red", "nir", "swir1")})
    rows["agb_mg_ha"] = (300 * rows.nir + random.normal(60, 15, len(rows))).clip(0)
    fixed = {"trees": 100, "min_leaf": 1, "features_per_split": 1}
    model = gee_agb.train(
        rows, target="agb_mg_ha", features="red,nir,swir1", model="rf", rf=fixed, folds=2
    )
    gee_agb.make_map(model, **world.server, via="tiles", out="tiles.tif")
    gee_agb.make_map(model, **world.server, via="trees", out="trees.tif")
    gee_agb.make_map(model, **world.server, bucket="forest", out="exported.tif")
    uploads = [request.size for request in service.requests if request.method == "table:export"]
    assert len(uploads) == 3 and sum(uploads) > 14e6
    assert max(r.size for r in service.requests if r.method != "table:export") < 2e6
    for name in ("trees.tif", "exported.tif"):
        same_map(name, rasters.read("tiles.tif"))


def test_trees_are_stored_in_each_project_and_a_lost_task_is_not_waited_for(table, monkeypatch):
    import ee

    monkeypatch.setattr("gee_agb.engines.earthengine.classifiers.REPEATED_TEXT_BYTES", 0)
    model = forest(table)
    for project in ("first-one", "second-one"):
        gee_agb.make_map(model, project=project, out=f"{project}.tif")
    same_map("second-one.tif", rasters.read("first-one.tif"))
    monkeypatch.setattr("gee_agb.engines.earthengine.tasks.LISTING_LAG_S", 0.05)
    monkeypatch.setattr(ee.data, "listOperations", list)
    with pytest.raises(ServiceError, match="could not be stored"):
        gee_agb.make_map(model, project="third-one", out="third.tif")


def test_no_export_starts_if_the_server_disagrees(table, service, monkeypatch):
    from gee_agb.engines.earthengine import classifiers as forests

    exact = forests.tree_texts
    monkeypatch.setattr(forests, "tree_texts", lambda trees, names: exact(trees, names[::-1]))
    with pytest.raises(ServiceError, match=r"disagrees with the model.*--via tiles"):
        gee_agb.make_map(forest(table), bucket="forest")
    assert not service.operations


def test_smile_is_another_model_with_its_own_scores(table, service, cli, here):
    model = forest(table, out="model.agb")
    made = cli(
        "map", "model.agb", "--via", "smile", "--bucket", "forest", "--out", "smile.tif", "--json"
    ).json
    facts = json.loads((here / "smile.manifest.json").read_text())["map"]
    errors = np.array(facts["held_out"]) - model.plots["y"]
    assert made["validation"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert made["validation"]["rmse"] != model.validation.rmse
    assert made["validation"]["rmse"] == pytest.approx(model.validation.rmse, rel=0.3)
    sent = json.dumps([r.body for r in service.requests if r.method == "image:export"])
    assert '"numberOfTrees": {"constantValue": 12}' in sent and "decisionTreeEnsemble" not in sent
    gee_agb.make_map(model, via="smile", out="direct.tif")
    gee_agb.make_map(model, out="trees.tif")
    smile, trees = rasters.read("smile.tif"), rasters.read("trees.tif")
    same_map("direct.tif", smile)
    mapped = smile["status"] == 3
    assert 0.7 < np.corrcoef(smile["prediction"][mapped], trees["prediction"][mapped])[0, 1] < 0.999


def test_auto_says_why_and_tiles_fetches_only_what_it_needs(world, table, service, cli, bucket):
    gee_agb.train(table, model="svr", features="nir,red", folds=2, out="model.agb")
    west, south, east, north = world.outline.bounds
    corner = shapely.Polygon([(west, north), (east, north), (west, south)])
    source = ("--region", world.write_region("corner.gpkg", corner), "--set", "tile_size=10")
    del service.requests[:]
    ran = cli("map", "model.agb", *source, "--bucket", "forest/maps")
    assert "Route: tiles. --via trees would run it on Earth Engine" in ran.err
    assert "10 requests, 12 kB to download" in ran.err
    tiles = [
        request.body for request in service.requests if request.method == "image:computePixels"
    ]
    assert len(tiles) == 10 and {len(body["bandIds"]) for body in tiles} == {3}  # and the mask
    names = {"maps/map.tif", "maps/map.manifest.json", "maps/map.sample.csv", "maps/map.png"}
    assert {blob.name for blob in bucket.list_blobs()} == names
    gee_agb.train(table, model="knn", features="nir,red", folds=2, out="knn.agb")
    assert (
        "--via tiles" in cli("map", "knn.agb", "--via", "trees", "--out", "m.tif", fails=True).err
    )


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "worldcover 2020"), ({"mask": "FNF"}, "fnf 2017"), ({"mask": "fnf4"}, "fnf4 2020")],
)
def test_each_forest_layer_masks_its_own_classes(world, table, settings, name):
    made = gee_agb.make_map(forest(table), out="map.tif", **settings)
    assert made.manifest.map.mask.name == name
    np.testing.assert_array_equal(rasters.read("map.tif")["status"] > 1, world.land.forest_type > 0)
    sample = pd.read_csv("map.sample.csv")
    np.testing.assert_array_equal(
        sample.in_forest, rasters.at_plots("map.tif", sample)["status"] > 1
    )
    assert sample.columns[-1].startswith("in_forest by")


def test_own_mask_and_outline_are_applied_exactly_on_every_route(world, table):
    own = np.zeros((40, 40), "uint8")
    own[:, 10:] = 1
    disc = world.outline.centroid.buffer(430)
    settings = {
        "mask": rasters.write("own.tif", own),
        "region": world.write_region("disc.gpkg", disc),
    }
    model = forest(table)
    gee_agb.make_map(model, **settings, via="tiles", out="tiles.tif")
    gee_agb.make_map(model, **settings, bucket="forest", out="exported.tif", block_size=16)
    same_map("exported.tif", rasters.read("tiles.tif"))
    rows, cols = np.mgrid[2:38, 2:38]
    inside = np.hypot(rows - 19.5, cols - 19.5) * 25 < 429.5
    np.testing.assert_array_equal(
        rasters.read("tiles.tif")["status"].clip(0, 2), inside * (1 + own[2:38, 2:38])
    )


def test_a_locally_trained_model_is_checked_and_then_run_on_the_server(world, cli):
    table = gee_agb.sample(world.plots, **world.local, features="nir,ndvi,slope")
    forest(table, out="model.agb")
    cli("map", "model.agb", "--out", "local.tif")
    ran = cli("map", "model.agb", "--region", world.region, "--mask", "none", "--out", "server.tif")
    assert "matches the model's table" in ran.err and "Route: trees" in ran.err
    same_map("server.tif", rasters.read("local.tif"))
    l1c = ("--region", world.region, "--sensor", "s2-l1c", "--out", "other.tif")
    assert "trained on Sentinel-2 L2A" in cli("map", "model.agb", *l1c, fails=True).err


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "svr", "svr": {"kernel": kernel, "cost": 4, "gamma": 0.05, "epsilon": 0.01}}
        for kernel in ("rbf", "polynomial", "sigmoid")
    ]
    + [
        {"model": "ann", "ann": {"activation": activation, "neurons": 5, "decay": 1}}
        for activation in ("logistic", "relu")
    ],
    ids=["rbf", "polynomial", "sigmoid", "logistic", "relu"],
)
def test_kernels_and_networks_run_on_the_server_when_asked(table, settings):
    model = gee_agb.train(table, folds=2, **settings)
    assert gee_agb.make_map(model, out="tiles.tif").manifest.map.route == "tiles"
    gee_agb.make_map(model, via="trees", to_asset="map", out="trees.tif")
    same_map("trees.tif", rasters.read("tiles.tif"))


def test_an_svr_of_the_largest_studys_size_needs_under_a_megabyte(here):
    """With 34 features, as in Qilian, and 800 plots that are nearly all support vectors."""
    names = ["blue", "green", "red", "nir", "swir1", "swir2", "ndvi", "rvi", "savi", "evi", "tcw"]
    names += ["tcb", "elevation", "slope", "northness", *(f"bio{n}" for n in range(1, 20))]
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 99, (800, 35)), columns=[*names, "agb"])
    fixed = {"cost": 1, "gamma": 0.03, "epsilon": 0.01}
    model = gee_agb.train(rows, target="agb", features=names, model="svr", svr=fixed, folds=2)
    assert len(model.fitted.pooled.predictor.weights) > 750
    plan = gee_agb.make_map(
        model, region="qilian", via="trees", to_asset="map", trial=True, dry_run=True
    )
    (export,) = [one["body"] for one in plan.requests if one["method"] == "image:export"]
    assert 400_000 < len(json.dumps(export)) < 1_000_000
