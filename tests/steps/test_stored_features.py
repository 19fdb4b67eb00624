"""Compute once: features in an asset, which `sample` and `map` then read."""

import ee
import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.errors import AgbError
from tests import rasters

STORED = "projects/demo-project/assets/stored"
ROUNDING = {"rtol": 1e-5, "atol": 1e-4}  # an asset holds float32


@pytest.fixture
def composite(world, service):
    gee_agb.composite(**world.server, to_asset="stored", block_size=24, picture=False)
    gee_agb.tasks(follow=True)
    service.scene_band_reads.clear()
    return STORED


def linear(table):
    return gee_agb.train(table, model="linear", folds=2)


def mapped(model, **settings):
    return rasters.read(gee_agb.make_map(model, mask="none", out="map.tif", **settings).path)


def test_a_stored_composite_serves_two_models_with_no_second_pass(world, service, composite):
    table = gee_agb.sample(world.plots, asset=composite)
    models = [gee_agb.train(table, model="linear", features=f, folds=2) for f in ("ndvi", "red")]
    maps = [mapped(model) for model in models]
    assert not service.scene_band_reads
    direct = gee_agb.sample(world.plots, **world.server, features="*")
    pd.testing.assert_frame_equal(table.frame, direct.frame, **ROUNDING)
    assert table.stack.changed(stored=None) == direct.stack
    assert table.cost.hours < direct.cost.hours / 10

    model = gee_agb.train(direct, model="linear", features="ndvi", folds=2)
    rasters.same(maps[0], mapped(model), **ROUNDING)
    service.scene_band_reads.clear()
    rasters.same(mapped(model, asset="stored"), maps[0], **ROUNDING)
    assert not service.scene_band_reads


def test_stored_features_keep_their_recipe_on_another_machine(world, service, monkeypatch):
    recipe = {"features": "nd,nir_glcm_contrast_3,slope,landcover", "formula": "nd=nir/red"}
    source = world.server | recipe | {"levels": 16, "topographic": "c"}
    gee_agb.make_features(**source, to_asset="stored", out="stored.tif")
    direct = gee_agb.sample(world.plots, **source)
    monkeypatch.setenv("GEE_AGB_HOME", "another machine")
    service.scene_band_reads.clear()
    table = gee_agb.sample(world.plots, asset=STORED)
    pd.testing.assert_frame_equal(table.frame, direct.frame)
    assert table.stack.changed(stored=None) == direct.stack and not service.scene_band_reads
    more = gee_agb.sample(world.plots, asset=STORED, features="nd,bio1,swir1").frame
    assert more.nd.equals(table.frame.nd) and more.swir1.notna().any()
    assert {band for _, band in service.scene_band_reads} == {"B11", "SCL"}


def test_a_part_of_the_region_is_read_and_another_year_is_computed(world, service, composite):
    model = linear(gee_agb.sample(world.plots, asset=composite, features="nir,red"))
    whole = mapped(model)["prediction"]
    part = world.write_region("part.gpkg", world.outline.buffer(-250, join_style="mitre"))
    np.testing.assert_array_equal(mapped(model, region=part)["prediction"], whole[10:30, 10:30])
    assert not service.scene_band_reads
    for day, scene in list(world.scenes.items())[:3]:
        world.load_scene(service, day.replace(year=2021), *scene)
    assert not np.array_equal(mapped(model, year=2021)["prediction"], whole, equal_nan=True)
    assert all("/2021" in scene for scene, _ in service.scene_band_reads)


def test_settings_that_the_asset_does_not_have_are_refused(world, composite):
    wider = world.write_region("wider.gpkg", world.outline.buffer(100))
    for settings, said in [
        ({"year": 2021}, "imagery of 2020"),
        ({"cloud_mask": "none"}, "made with other settings"),
        ({"topographic": "cosine"}, "made with other settings"),
        ({"max_cloud": 20}, "--max-cloud 90"),
        ({"grid_crs": "EPSG:32650"}, "grid of 25 m"),
        ({"region": wider}, "does not cover"),
    ]:
        with pytest.raises(AgbError, match=said):
            gee_agb.sample(world.plots, asset=composite, **settings)
    table = gee_agb.sample(world.plots, **world.server | {"cloud_mask": "none"}, features="nir")
    with pytest.raises(AgbError, match="what the model needs"):
        mapped(linear(table), asset=composite)
    assert gee_agb.sample(world.plots, **world.server, asset=composite).stack.stored


def test_a_lost_block_is_refused_and_a_deleted_asset_is_computed_again(world, composite, caplog):
    model = linear(gee_agb.sample(world.plots, asset=composite, features="nir,red"))
    before = mapped(model)
    ee.data.deleteAsset(f"{STORED}/r24-c24-16x16")
    with pytest.raises(AgbError, match=f"gee-agb tasks {STORED} --retry --follow"):
        mapped(model)
    gee_agb.tasks(STORED, retry=True, follow=True)
    rasters.same(mapped(model), before)
    for block in ee.data.listAssets(STORED)["assets"]:
        ee.data.deleteAsset(block["name"])
    ee.data.deleteAsset(STORED)
    rasters.same(mapped(model), before, **ROUNDING)
    assert "computed again" in caplog.text


def test_a_dry_run_plans_from_this_machines_record(world, service, composite):
    del service.requests[:]
    planned = gee_agb.make_features(asset=composite, features="ndvi", dry_run=True, out="a.tif")
    assert not service.requests and "COPERNICUS" not in str(planned.requests)
    assert "ready-made layers" in planned.plan.cost.basis
