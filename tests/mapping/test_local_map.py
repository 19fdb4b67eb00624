from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import shapely

import gee_agb
from gee_agb.errors import ModelError, OutputError
from gee_agb.parallel import checkpoint
from tests import rasters

RANDOM = np.random.default_rng(0)
BANDS = {"red": RANDOM.uniform(0.02, 0.1, (60, 70)), "nir": RANDOM.uniform(0.2, 0.4, (60, 70))}


@pytest.fixture
def model(here):
    rasters.write("bands.tif", BANDS)
    rows, cols = np.random.default_rng(1).integers(0, 60, (2, 90))
    plots = rasters.plots_at(rows + 0.5, cols + 0.5, agb_mg_ha=BANDS["nir"][rows, cols] * 500)
    gee_agb.sample(plots, raster="bands.tif", features="red,nir", out="table.csv")
    return gee_agb.train(
        "table.csv", model="rf", rf={"trees": 10, "min_leaf": 2}, folds=2, out="model.agb"
    )


@pytest.mark.parametrize("family", ["rf", "lightgbm", "svr", "gwr"])
def test_a_map_does_not_depend_on_tile_size_or_threads(_world, here, family):
    table = gee_agb.sample(
        _world.plots, **_world.local, scale=20, features="nir,slope,red_glcm_entropy_7,hv_mean_5"
    )
    model = gee_agb.train(table, model=family, folds=2)
    disc = _world.write_region("disc.gpkg", _world.outline.centroid.buffer(480))
    made = set()
    for size, threads in ((None, 1), (17, 1), (23, 3)):
        gee_agb.make_map(
            model,
            **_world.local,
            region=disc,
            tile_size=size,
            threads=threads,
            picture=False,
            out="map.tif",
        )
        made.add(Path("map.tif").read_bytes() + Path("map.sample.csv").read_bytes())
    assert len(made) == 1 and (rasters.read("map.tif")["status"] == 3).sum() > 1500


def test_the_map_is_a_cog_with_names_units_status_and_manifest(model):
    holed = BANDS | {"red": np.where(np.arange(70) < 5, np.nan, BANDS["red"])}
    rasters.write("holed.tif", holed)
    rasters.write(
        "forest.tif", (np.arange(60) < 50)[:, None].repeat(70, 1).astype("uint8"), nodata=0
    )
    made = gee_agb.make_map(
        "model.agb", raster="holed.tif", mask="forest.tif", out="out/地图 1.tif"
    )
    with rasterio.open(made.path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and set(file.dtypes) == {
            "float32"
        }
        assert file.descriptions == ("prediction", "lower", "upper", "status")
        assert (file.units[0], file.nodata) == ("Mg/ha", -9999)
    found = rasters.read(made.path)
    assert made.manifest.pixels == {
        "outside": 0,
        "non_forest": 700,
        "no_prediction": 250,
        "predicted": 3250,
    }
    np.testing.assert_array_equal(np.isfinite(found["prediction"]), found["status"] == 3)
    assert (made.manifest.map.model, made.manifest.map.route) == (model.digest(), "tiles")
    assert {path.suffix for path in Path("out").iterdir()} == {".tif", ".json", ".csv", ".png"}
    sample = pd.read_csv("out/地图 1.sample.csv")
    np.testing.assert_array_equal(
        sample.in_forest, rasters.at_plots(made.path, sample)["status"] > 1
    )


def test_polygons_serve_as_a_mask(model):
    west, north = rasters.CORNER
    stands = [shapely.box(west + x, north - 250, west + x + 100, north) for x in (0, 500)]
    geopandas.GeoSeries(stands, crs=rasters.UTM).to_crs(4326).to_file("stands.geojson")
    made = gee_agb.make_map(model, mask="stands.geojson", bands="prediction", out="map.tif")
    assert made.manifest.pixels == {"predicted": 80} and list(rasters.read("map.tif")) == [
        "prediction"
    ]


def test_bands_are_bound_by_name_not_order(model):
    gee_agb.make_map(model, out="map.tif")
    rasters.write("swapped.tif", dict(reversed(BANDS.items())))
    gee_agb.make_map(model, raster="swapped.tif", out="again.tif")
    rasters.same(rasters.read("again.tif"), rasters.read("map.tif"))


def test_finer_rasters_are_brought_to_the_models_pixel_size(model):
    gee_agb.make_map(model, out="map.tif")
    rasters.write(
        "fine.tif",
        {n: v.repeat(2, 0).repeat(2, 1) for n, v in BANDS.items()},
        rasters.north_up(12.5),
    )
    gee_agb.make_map(model, raster="fine.tif", out="again.tif")
    rasters.same(rasters.read("again.tif"), rasters.read("map.tif"))


def test_gwr_coefficients_can_be_mapped(model):
    gwr = gee_agb.train("table.csv", model="gwr", features="red,nir", folds=2)
    gee_agb.make_map(gwr, bands="coefficients", out="map.tif")
    found = rasters.read("map.tif")
    assert list(found) == [
        "prediction",
        "coefficient_intercept",
        "coefficient_red",
        "coefficient_nir",
    ]
    np.testing.assert_allclose(found["coefficient_nir"], 500, rtol=1e-3)


def test_a_file_changed_since_training_is_checked_like_a_new_source(model):
    rasters.write("bands.tif", {name: values * 1e4 for name, values in BANDS.items()})
    with pytest.raises(gee_agb.AgbError, match="red is near or above 1"):
        gee_agb.make_map(model, out="map.tif")


def test_a_table_from_elsewhere_maps_by_name_but_not_at_another_scale_or_with_textures(model):
    table = pd.read_csv("table.csv")[["agb_mg_ha", "red", "nir"]].assign(
        nir_glcm_mean_3=lambda t: t.nir * 64
    )

    def mapped(rows, features):
        trained = gee_agb.train(
            rows, target="agb_mg_ha", features=features, model="linear", folds=2
        )
        gee_agb.make_map(trained, raster="bands.tif", out="map.tif")
        return rasters.read("map.tif")["prediction"]

    np.testing.assert_allclose(mapped(table, "red,nir"), BANDS["nir"] * 500, rtol=1e-4)
    with pytest.raises(ModelError, match="not on the scale"):
        mapped(table.assign(nir=table.nir * 1e4), "red,nir")
    with pytest.raises(ModelError, match="does not say how they were made"):
        mapped(table, "nir_glcm_mean_3")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["absent.agb"], "absent.agb"),
        (["damaged.agb"], "damaged"),
        (["model.agb", "--raster", "red.tif"], "The model needs 'nir'"),
        (["model.agb", "--raster", "nir,red=bands.tif"], "check the order of the bands"),
        (["model.agb", "--raster", "bands.tif", "--scale", "100"], "trained on 25 m pixels"),
        (
            ["model.agb", "--raster", "bands.tif", "--region", "100,20,101,21"],
            "lies outside the files",
        ),
        (["model.agb", "--raster", "bands.tif", "--region", "hunan"], "a vector file"),
        (["model.agb", "--mask", "bare.tif"], "leaves no forest"),
        (["model.agb", "--mask", "worldcovr"], "Did you mean 'worldcover'"),
        (["model.agb", "--mask", "worldcover"], "--mask worldcover=FILE"),
        (["model.agb", "--via", "trees"], "runs on Earth Engine"),
        (["model.agb", "--out", "bands.tif"], "is an input"),
        (["model.agb", "--out", "model.agb"], "must end in .tif"),
        (["model.agb", "--out", "table.csv/map.tif"], "Cannot write"),
    ],
)
def test_mistakes_are_named_and_leave_the_earlier_map(model, cli, words, said):
    rasters.write("red.tif", BANDS["red"])
    rasters.write("bare.tif", np.zeros((60, 70), "uint8"))
    Path("damaged.agb").write_bytes(Path("model.agb").read_bytes()[:-200])
    Path("map.tif").write_bytes(b"an earlier map")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert said in cli("map", "--out", "map.tif", *words, fails=True).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_two_runs_cannot_make_one_output_at_once(model):
    with checkpoint(Path(".map.tif.parts"), "another job") as folder:
        (folder / "tile").touch()
        with pytest.raises(OutputError, match="Another run"):
            gee_agb.make_map(model, out="map.tif")
        assert (folder / "tile").exists()


def test_a_file_that_a_full_disk_cut_short_is_not_put_in_place(model, monkeypatch):
    Path("map.tif").write_bytes(b"an earlier map")

    def no_space(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match=r"map\.tif: No space"):
        patch.setattr("gee_agb.mapping.cog._with_places", no_space)  # the last write of all
        gee_agb.make_map(model, picture=False, out="map.tif")
    assert Path("map.tif").read_bytes() == b"an earlier map"
    assert gee_agb.make_map(model, out="map.tif").manifest.pixels["predicted"] == 4200


def test_a_map_keeps_the_models_dates_or_in_another_year_its_months(_world, here):
    scenes = _world.local["scenes"]
    table = gee_agb.sample(_world.plots, scenes=scenes, months="5-8", features="nir,red")
    model = gee_agb.train(table, model="linear", folds=2)
    gee_agb.make_map(model, out="own.tif")
    for day, (bands, _) in _world.scenes.items():
        rasters.write(f"both/L2A_{day}.tif", bands)
        for folder in ("both", "later"):
            rasters.write(f"{folder}/L2A_{day.replace(year=2021)}.tif", bands)
    for source in ({"scenes": "both"}, {"scenes": "later"}, {"scenes": "both", "year": 2021}):
        assert gee_agb.make_map(model, **source, picture=False, out="map.tif").plan.scenes == 4
        rasters.same(rasters.read("map.tif"), rasters.read("own.tif"))
    assert gee_agb.composite(scenes="both", year=2021, dry_run=True).plan.scenes == 6


def test_the_sample_beside_a_map_is_whole_where_the_mask_skips_tiles(model):
    rasters.write("forest.tif", (np.indices((60, 70))[1] < 30).astype("uint8"))
    gee_agb.make_map(model, mask="forest.tif", tile_size=20, picture=False, out="map.tif")
    sample = pd.read_csv("map.sample.csv")
    assert 0.3 < sample["in_forest"].mean() < 0.55
    for name, values in rasters.at_plots("bands.tif", sample).items():
        np.testing.assert_allclose(sample[name], values, rtol=1e-6)


def test_a_pixel_that_lacks_a_feature_has_no_prediction(model):
    values = np.array([[0.05, np.nan, 0.05, 0.05], [0.3, 0.3, np.inf, 0.3]])
    assert np.isnan(model.predict_pixels(values)).tolist() == [False, True, True, False]


def test_totals_say_that_a_mask_covers_only_part_and_name_zones_in_words(model):
    rasters.write("west.tif", np.ones((60, 35), "uint8"))
    gee_agb.make_map(model, mask="west.tif", picture=False, out="map.tif")
    west, north = rasters.CORNER
    halves = [shapely.box(west, north - y - 750, west + 1750, north - y) for y in (0, 750)]
    columns = {"县代码": ["430321", "430322"], "县名": ["宁乡县", "Li"]}
    zones = geopandas.GeoDataFrame(columns, geometry=halves, crs=rasters.UTM)
    totals = gee_agb.make_totals("map.tif", zones=zones)
    assert any("west.tif covers 50% of the region" in note for note in totals.notes)
    lines = [line for line in str(totals).splitlines() if line.startswith(("宁乡县", "Li"))]
    assert len(lines) == 2 and len(lines[1]) == len(lines[0]) + 3  # each is two cells wide
