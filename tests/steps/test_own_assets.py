"""What users of Earth Engine bring: images and tables, as assets or as `ee` objects."""

from datetime import date

import ee
import numpy as np
import pandas as pd
import pytest
import shapely

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.geo.regions import reproject
from tests import rasters
from tests.standin import Band, Switches
from tests.world import flags

ASSETS = "projects/their-project/assets"


@pytest.fixture
def stand(world, service):
    """An image of two bands, whose values this gives."""
    values = {"height": world.land.agb_mg_ha / 8, "cover": world.land.forest_type}
    service.add_image(f"{ASSETS}/stand", {name: band(world, one) for name, one in values.items()})
    return values


@pytest.fixture
def where(world):
    return {"region": world.region, "grid_like": world.grid_file}


@pytest.fixture
def tables(world, service):
    outline = reproject(world.outline, rasters.UTM, "EPSG:4326")
    west, south, east, north = outline.buffer(0.001).bounds
    middle = (west + east) / 2
    halves = {"west": (west, south, middle, north), "east": (middle, south, east, north)}
    service.add_table(f"{ASSETS}/region", [(outline, {})])
    service.add_table(
        f"{ASSETS}/zones", [(shapely.box(*b), {"name": n}) for n, b in halves.items()]
    )
    plots = [
        (shapely.Point(p.lon, p.lat), {"plot_id": str(p.plot_id), "agb_mg_ha": p.agb_mg_ha})
        for p in world.plots.itertuples()
    ]
    service.add_table(f"{ASSETS}/plots", plots)


def band(world, values):
    return Band(values, rasters.UTM, tuple(world.transform)[:6])


def test_an_ee_image_gives_predictors_and_the_mask(world, stand, where, own_session, monkeypatch):
    image = ee.Image(f"{ASSETS}/stand")
    squared = image.expression("h * h", {"h": image.select("height")}).rename("h2")
    mosaic = ee.ImageCollection([image]).map(lambda one: one.select("cover")).mosaic()
    table = gee_agb.sample(world.plots, **where, asset=squared.addBands(mosaic), classes="cover")
    at = world.land.grid.pixels_under(table.frame.lon.to_numpy(), table.frame.lat.to_numpy())
    np.testing.assert_allclose(table.frame.h2, stand["height"][at] ** 2, rtol=1e-6)
    np.testing.assert_array_equal(table.frame.cover, stand["cover"][at])
    named = gee_agb.sample(world.plots, **where, asset={"tall": squared})
    assert named.frame.tall.equals(table.frame.h2)

    gee_agb.train(table, model="linear", folds=2, out="model.agb")
    monkeypatch.setenv("GEE_AGB_HOME", "another machine")  # the model holds the image's graph
    tall = image.select("height").gt(12)
    gee_agb.make_map("model.agb", mask=tall.updateMask(tall), to_asset="map", out="map.tif")
    np.testing.assert_array_equal(rasters.read("map.tif")["status"] == 3, stand["height"] > 12)
    assert gee_agb.make_totals("map.tif", model="model.agb").total > 0
    with pytest.raises(AgbError, match="mosaic"):
        gee_agb.sample(world.plots, **where, asset=ee.ImageCollection([image]))


def test_an_asset_gives_all_its_bands_and_a_mask_of_classes(world, service, stand, where, cli):
    cli("sample", world.folder / "plots.csv", *flags(where), "--asset", f"{ASSETS}/stand")
    assert {"height", "cover"} < set(pd.read_csv("table.csv"))
    cli("train", "table.csv", "--model", "linear", "--folds", "2")
    mapping = "map", "model.agb", "--mask", f"{ASSETS}/stand:cover", "--out", "map.tif"
    assert "--mask-values" in cli(*mapping, fails=True).err
    cli(*mapping, "--mask-values", "2")
    np.testing.assert_array_equal(rasters.read("map.tif")["status"] == 3, stand["cover"] == 2)

    # This mask has classes for other land, so its blank pixels are not known to be non-forest.
    cover = np.ma.masked_array(stand["cover"], np.indices(stand["cover"].shape)[0] < 10)
    service.add_image(f"{ASSETS}/part", {"cover": band(world, cover)})
    gee_agb.make_map("model.agb", mask=f"{ASSETS}/part", mask_values=[2], out="map.tif")
    expected = np.where(cover.mask, 4, np.where(cover.data == 2, 3, 1))
    np.testing.assert_array_equal(rasters.read("map.tif")["status"], expected)


@pytest.mark.parametrize("as_object", [False, True])
def test_tables_serve_as_plots_region_mask_and_zones(world, tables, own_session, as_object):
    def table(name):
        return ee.FeatureCollection(f"{ASSETS}/{name}") if as_object else f"{ASSETS}/{name}"

    source = world.server | {"features": "nir,red"}
    sampled = gee_agb.sample(table("plots"), **source | {"region": table("region")})
    expected = gee_agb.sample(world.plots, **source).frame
    for name in ("nir", "agb_mg_ha", "lon"):
        np.testing.assert_allclose(sampled.frame[name], expected[name])
    assert sampled.frame.plot_id.tolist() == expected.plot_id.astype(str).tolist()
    model = gee_agb.train(sampled, model="linear", folds=2)
    gee_agb.make_map(model, mask=table("zones"), out="map.tif")
    totals = gee_agb.make_totals("map.tif", zones=table("zones"), zone_column="name")
    assert {"west", "east"} <= set(totals.table.iloc[:, 0])


def test_a_study_file_may_name_assets(world, tables, stand, here):
    lines = [f'plots = "{ASSETS}/plots"', f'region = "{ASSETS}/region"', "year = 2020"]
    lines += ['features = "nir"', 'model = "linear"', "folds = 2", 'to_asset = "study"']
    lines += [f'mask = "{ASSETS}/stand:cover"', "mask_values = [1, 2]"]
    (here / "study.toml").write_text("\n".join(lines))
    assert gee_agb.run("study.toml").totals["total"] > 0
    assert not gee_agb.run("study.toml").ran


def test_a_dry_run_does_not_ask_for_the_users_tables(world, service, tables, own_session):
    del service.requests[:]
    region = ee.FeatureCollection(f"{ASSETS}/region")
    assert gee_agb.composite(region=region, year=2020, dry_run=True).manifest.stack.provisional
    with pytest.raises(AgbError, match="dry run cannot read the plots"):
        gee_agb.sample(f"{ASSETS}/plots", **world.server, dry_run=True)
    assert not service.requests


@pytest.mark.parametrize("kind", ["image", "collection", "object"])
def test_classes_are_not_read_from_a_pyramid_of_means(world, service, own_session, kind):
    classes = np.random.default_rng(0).choice([1, 5, 9], (120, 120)).astype("uint8")
    transform = rasters.north_up(25 / 3, *world.transform * (0, 0))
    fine = {"b1": Band(classes, rasters.UTM, tuple(transform)[:6])}
    service.add_image(f"{ASSETS}/image", fine)
    service.add_scene(f"{ASSETS}/collection", "tile", date(2020, 1, 1), fine)
    given = ee.Image(f"{ASSETS}/image").add(0) if kind == "object" else f"{ASSETS}/{kind}"
    source = {"region": world.region, "grid_like": world.grid_file, "asset": {"cover": given}}
    gee_agb.make_features(**source, classes="cover", out="cover.tif")
    np.testing.assert_array_equal(rasters.read("cover.tif")["cover"], classes[1::3, 1::3])


@pytest.mark.parametrize("kind", ["image", "collection", "object"])
def test_a_replaced_asset_makes_a_new_export(world, service, where, own_session, kind):
    def exported(value):
        if value:
            bands = {"b1": band(world, np.full((40, 40), value, "float32"))}
            service.add_image(f"{ASSETS}/image", bands)
            service.add_scene(f"{ASSETS}/collection", "tile", date(2020, 1, 1), bands)
        given = ee.Image(f"{ASSETS}/image").add(0) if kind == "object" else f"{ASSETS}/{kind}"
        made = gee_agb.make_features(**where, asset={"age": given}, bucket="forest", out="age.tif")
        return made.export, rasters.read("age.tif")["age"].mean()

    first, same, second = exported(1), exported(None), exported(2)
    assert first == same and (first[1], second[1]) == (1, 2)


def test_a_model_is_checked_against_its_replaced_asset(world, service, stand, where):
    table = gee_agb.sample(world.plots, **where, asset=f"height={ASSETS}/stand:height")
    model = gee_agb.train(table, model="linear", folds=2)
    service.add_image(f"{ASSETS}/stand", {"height": band(world, stand["height"] * 100)})
    with pytest.raises(AgbError, match="height"):
        gee_agb.make_map(model, mask="none", out="map.tif")


def test_withdrawn_scenes_stop_a_map_and_the_advice_works(world, service, caplog):
    source = world.server | {"features": "nir,red"}
    model = gee_agb.train(gee_agb.sample(world.plots, **source), model="linear", folds=2)
    gee_agb.make_map(model, bucket="forest", block_size=20, trial=True)
    service.withdraw("COPERNICUS/S2_SR_HARMONIZED/20200515_T49REL")
    with pytest.raises(AgbError, match=r"withdrawn 1 of the 6 .*20200515.*refresh=true"):
        gee_agb.make_map(model, out="map.tif")
    with pytest.raises(AgbError, match="would not match the finished"):
        gee_agb.tasks(retry=True)
    assert gee_agb.make_map(model, refresh=True, out="map.tif").plan.scenes == 5
    assert len(gee_agb.sample(world.plots, **source).stack.series["optical"].scenes) == 5


def test_scenes_that_cloud_score_lacks_are_named(world, service, caplog):
    source = world.server | {"cloud_mask": "cloud-score", "features": "nir"}
    service.withdraw("GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED/20200515_T49REL")
    assert gee_agb.make_features(**source, out="nir.tif").plan.scenes == 5
    assert "lacks 1 of the 6 scenes, from 2020-05-15" in caplog.text
    with pytest.raises(AgbError, match="--cloud-mask scl"):
        gee_agb.make_features(**source, months="5", out="may.tif")


@pytest.mark.parametrize(("level", "units"), [("prefectures", 1), ("counties", 2)])
def test_counties_say_what_level_they_are(world, service, cli, level, units):
    service.switches = Switches(gaul_level2=level)
    west, south, east, north = reproject(world.outline, rasters.UTM, "EPSG:4326").bounds
    middle = (west + east) / 2
    halves = shapely.box(west, south, middle, north), shapely.box(middle, south, east, north)
    names = zip(halves, ("Ningxiang", "Liuyang"), strict=True)
    service.add_gaul([(half, "China", "Hunan", "Changsha", name) for half, name in names])
    rasters.write("map.tif", world.land.agb_mg_ha, world.transform)
    said = cli("totals", "map.tif", "--map-unit", "Mg/ha", "--zones", "counties").err
    assert (
        f"level 2 of FAO GAUL, which is the level below provinces. This map has {units} of" in said
    )
    assert "may be prefectures" in said
