"""Regions, dates and layers on Earth Engine."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.geo.regions import find_region
from gee_agb.geo.vectors import reproject
from gee_agb.steps.plots import fetch_gedi
from tests import rasters
from tests.standin import Band
from tests.world import flags


@pytest.fixture
def provinces(world, service):
    ours = reproject(world.outline, rasters.UTM, "EPSG:4326")
    names = [("Hunan Province", "China"), ("Shanxi Sheng", "China"), ("Shaanxi Sheng", "China")]
    names += [
        ("Amazonas", "Brazil"),
        ("Amazonas", "Peru"),
        ("Pará", "Brazil"),
        ("Paraná", "Brazil"),
    ]
    rows = [(ours, {"GAUL1_NAME": name, "GAUL0_NAME": country}) for name, country in names]
    service.add_table("FAO/GAUL/2025/level1", rows)


@pytest.mark.usefixtures("pictures")
def test_hunan_with_no_other_flag_is_the_studys_imagery(world, provinces, service, cli):
    world.load_scene(service, date(2017, 4, 30), *world.scenes[date(2020, 5, 15)])
    for day in (date(2017, 5, 1), date(2017, 10, 31), date(2018, 7, 1), date(2018, 11, 1)):
        world.load_scene(service, day, *world.scenes[date(2020, 6, 15)])
    ran = cli("composite", "--region", "hunan")
    assert "s2-l1c, 2017-05-01 to 2017-10-31 and 2018-05-01 to 2018-10-31; 3 scenes" in ran.out
    assert "of 25 m in EPSG:32649" in ran.out and "hunan, 1.0 km²" in ran.out
    assert (
        Path("hunan-composite.png").read_bytes().startswith(b"\x89PNG") and not service.operations
    )
    service.hold_tasks = True
    assert "1 queued" in cli("composite", "--region", "湖南省", "--bucket", "forest").out


@pytest.mark.parametrize(
    ("name", "crs", "size", "sensor"),
    [
        ("Zhejiang", "EPSG:32650", 30, "landsat5"),
        ("qilian", "EPSG:32647", 30, "landsat8"),
        ("Mount Tai", "EPSG:32650", 30, "landsat8"),
    ],
)
def test_built_in_regions_have_their_grids(here, name, crs, size, sensor):
    stack = gee_agb.composite(region=name, dry_run=True).manifest.stack
    assert (stack.grid.crs, stack.grid.pixel_width, stack.recipe.sensor) == (crs, size, sensor)
    assert stack.grid.west % 30 == stack.grid.north % 30 == 15  # Landsat's own pixels


@pytest.mark.parametrize("name", ["shanxi", "山西", "Amazonas, Peru", "para", "PARANÁ"])
def test_any_province_by_name(provinces, name):
    plan = gee_agb.composite(region=name, year=2020, out="composite.tif", picture=False).plan
    assert (plan.area_ha, plan.crs, plan.scenes) == (pytest.approx(100, rel=0.01), "EPSG:32649", 6)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"region": "Amazonas"}, "'Amazonas, Brazil', 'Amazonas, Peru'"),
        ({"region": "Shanksi"}, "Did you mean 'Shanxi'"),
        ({"region": "absent.gpkg"}, "absent.gpkg"),
        ({"region": "27,111,28,112"}, "west, south, east, north"),
        ({"region": "111,27,112"}, "four numbers"),
        ({"region": "-170,-50,170,60", "scale": 10, "grid_like": None}, "limit is|does not fit"),
        ({"year": None}, "--start and --end"),
        ({"year": None, "start": "2020"}, "both --start and --end"),
        ({"start": "2020-06", "end": "2020-05"}, "date range is empty"),
        ({"start": "2020-01-01", "end": "2020-01-31"}, "no s2-l2a scene of this region"),
        ({"year": 2017}, "use --sensor s2-l1c"),
        ({"sensor": "landsat5", "cloud_mask": None}, "scenes from 1984-03-16 to 2012-05-05"),
        ({"sensor": "sentinal2"}, "not a sensor"),
        ({"cloud_mask": "qa60", "year": 2023}, "QA60 is empty.*--cloud-mask cloud-score"),
        (
            {"features": "hv", "year": 2013},
            "no data for 2013. It has 2007 to 2010 and 2015 onwards",
        ),
        ({"features": "hv", "year": 2019}, "no data for 2019. It has 2018, 2020"),
        ({"features": "cirrus"}, "no feature 'cirrus'"),
        ({"asset": "mine=users/me/absent", "features": "mine"}, "does not exist"),
    ],
)
def test_mistakes_say_what_is_wrong(world, provinces, settings, said):
    with pytest.raises(AgbError, match=said):
        gee_agb.make_features(**world.server | settings, out="out.tif")


def test_any_asset_is_a_feature_and_may_be_a_class(world, service):
    def band(values):
        return Band(values, rasters.UTM, tuple(world.transform)[:6])

    service.add_image(
        "projects/p/assets/age",
        {"b1": band(world.land.agb_mg_ha), "b2": band(world.land.forest_type)},
    )
    for year in (2019, 2021):
        service.add_scene(
            "projects/p/assets/rain",
            str(year),
            date(year, 1, 1),
            {"mm": band(np.full((40, 40), year))},
        )
    assets = [
        "林龄=projects/p/assets/age",
        "kind=projects/p/assets/age:b2",
        "rain=projects/p/assets/rain@2019",
    ]
    source = {
        "region": world.region,
        "grid_like": world.grid_file,
        "asset": assets,
        "classes": "kind",
    }
    made = gee_agb.make_features(**source, bucket="forest", out="out.tif")
    expected = {"林龄": world.land.agb_mg_ha, "kind": world.land.forest_type, "rain": 2019}
    rasters.same(rasters.read("out.tif"), expected, rtol=1e-6)
    assert made.manifest.stack.classes == ("kind",)


def test_a_map_of_another_year_keeps_the_recipe_and_the_season(world, service):
    source = world.server | {"months": "5-8", "features": "nir,nir_glcm_mean_3,slope"}
    model = gee_agb.train(gee_agb.sample(world.plots, **source), model="linear", folds=2)
    for day, scene in world.scenes.items():
        world.load_scene(service, day.replace(year=2021), *scene)
    stack = gee_agb.make_map(model, year=2021, out="map.tif").manifest.stack
    assert stack.series["optical"].periods == ((date(2021, 5, 1), date(2021, 8, 31)),)
    assert (stack.recipe, stack.grid) == (model.stack.recipe, model.stack.grid)
    with pytest.raises(AgbError, match="trained with topographic = none"):
        gee_agb.make_map(model, topographic="c", out="map.tif")


def test_features_are_listed_with_no_account(cli):
    listed = cli("features", *flags({"region": "qilian"}), "--list").out
    assert "(nir - red) / (nir + red)" in listed and "bio19" in listed and "rededge1" not in listed


def test_gedi_footprints_come_from_earth_engine(world, service, cli):
    rows, cols = np.mgrid[1:40:4, 1:40:5].reshape(2, -1) + np.array([[0.1], [0.85]])
    shots = pd.DataFrame(dict(zip(("lon", "lat"), world.land.grid.lonlat(rows, cols), strict=True)))
    shots["agbd"] = np.arange(80) + 20.0
    quality = {"agbd_se": 3.0, "l4_quality_flag": 1, "degrade_flag": 0, "sensitivity": 0.99}
    for crs in (rasters.UTM, "EPSG:32650"):  # the images of two zones overlap
        month = "LARSE/GEDI/GEDI04_A_002_MONTHLY", f"202007_{crs[-2:]}", date(2020, 7, 1)
        service.add_gedi(*month, shots.assign(**quality).to_dict("records"), crs)
    found = fetch_gedi(str(world.region), "2020", "2020", limit=999, seed=0, project=None)
    np.testing.assert_allclose(found.sort_values("agbd")[["lon", "lat", "agbd"]], shots, rtol=1e-9)
    where = ("--region", world.region, "--gedi", "earthengine", "--set", "gedi_limit=30")
    cli("plots", world.folder / "plots.csv", *where, "--out", "plots.csv")
    assert Path("plots.csv").read_text().count("footprint") == 30


def test_a_box_may_be_typed_loosely():
    for text in ("111,27,112,28", "111，27，112，28", "[111, 27, 112, 28]", "111 27 112 28"):
        assert find_region(text).shape_in("EPSG:4326") == shapely.box(111, 27, 112, 28)


@pytest.mark.parametrize("features", ["summer_nir", "vh", "bio1"])
def test_a_model_with_no_main_composite_maps_another_region(world, features):
    table = gee_agb.sample(world.plots, **world.server, season="summer=6-8", features=features)
    model = gee_agb.train(table, model="linear", folds=2)
    gee_agb.make_map(model, out="whole.tif")
    part = world.write_region("part.gpkg", world.outline.buffer(-250, join_style="mitre"))
    gee_agb.make_map(model, region=part, out="part.tif")
    whole = {name: band[10:30, 10:30] for name, band in rasters.read("whole.tif").items()}
    rasters.same(rasters.read("part.tif"), whole)
