"""Rasters in tiles, masks, regions and zones."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer

import gee_agb
from gee_agb import AgbError
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import MaskSettings
from gee_agb.geo.grid import Window
from gee_agb.sources.masks import choose_layer
from tests import rasters
from tests.sources.landscape import (
    COLS,
    NOISE,
    PIXEL_HA,
    PLOTS,
    ROWS,
    advice,
    sampled,
    stored,
    write_tiles,
)

pytestmark = pytest.mark.usefixtures("here")
DEM = 300 + 90 * NOISE[0]
WEST, NORTH = rasters.CORNER


def features(*files, **settings):
    gee_agb.make_features(raster=files, out="out.tif", picture=False, **settings)
    return rasters.read("out.tif")


@pytest.fixture
def model():
    table = gee_agb.sample(PLOTS, raster=rasters.write("image.tif", stored()), features="ndvi")
    gee_agb.train(table, model="linear", folds=2, out="model.agb")
    return "model.agb"


def strips(*columns, **attributes):
    shapes = [shapely.box(WEST + 25 * a, NORTH - 1200, WEST + 25 * b, NORTH) for a, b in columns]
    return gpd.GeoDataFrame(attributes, geometry=shapes, crs=rasters.UTM)


@pytest.mark.parametrize("overlap", [0, 4])
@pytest.mark.parametrize("settings", [{}, {"scale": 35}])
def test_windows_and_resampling_cross_the_seams(overlap, settings):
    settings = settings | {"features": "dem,slope,dem_glcm_contrast_5", "range": "300,390"}
    whole = features(rasters.write("dem.tif", DEM), **settings)
    paths = write_tiles("tiles/dem_{}_{}.tif", DEM, 17, overlap)
    for given in (["tiles/dem_*"], ["tiles"], paths):
        rasters.same(features(*given, **settings), whole)


def test_plots_cross_the_seams_and_tiles_keep_their_band_names():
    write_tiles("tiles/{}-{}.tif", stored(), 13)
    found, expected = (
        gee_agb.sample(PLOTS, raster=path, plot_radius=40).frame
        for path in ("tiles", rasters.write("whole.tif", stored()))
    )
    assert found.equals(expected) and "nir" in found


def test_a_folder_of_several_layers_in_tiles():
    write_tiles("in/dem_{}_{}.tif", DEM, 24)
    write_tiles("in/rain_{}_{}.tif", DEM + 700, 24)
    rasters.write("in/soil.tif", DEM / 9)
    rasters.same(features("in"), {"dem": DEM, "rain": DEM + 700, "soil": DEM / 9}, 1e-6)


def test_tiles_in_two_utm_zones_are_one_raster():
    rasters.write("in/dem_a.tif", np.full((48, 24), 100.0))
    corner = Transformer.from_crs(32649, 32650, always_xy=True).transform(WEST + 500, NORTH + 99)
    rasters.write("in/dem_b.tif", np.full((60, 40), 200.0), rasters.north_up(25, *corner), 32650)
    found = gee_agb.sample(PLOTS, raster="in").frame["dem"].to_numpy().reshape(10, 10)
    assert (found[:, :5] == 100).all() and np.allclose(found[:, 5:], 200)


def test_a_window_opens_only_the_tiles_that_it_touches():
    paths = write_tiles("tiles/dem_{}_{}.tif", DEM, 4)
    stack = rasters.offered(raster="tiles")
    engine = LocalEngine(stack, Catalogue(stack).layers(["dem"]))
    for path in set(paths) - {"tiles/dem_20_20.tif", "tiles/dem_20_24.tif"}:
        shutil.move(path, "away.tif")
    np.testing.assert_allclose(engine.read(Window(21, 22, 2, 4))[0], DEM[21:23, 22:26], 1e-6)


def test_a_map_its_mask_and_its_zones_in_tiles(cli, model):
    forest, zone = (NOISE[1] > 0.3).astype("uint8"), (1 + ROWS // 16).astype("uint8")
    masks, zones = write_tiles("m/{}_{}.tif", forest, 30), write_tiles("z/{}_{}.tif", zone, 30)
    repeated = [part for path in masks for part in ("--mask", path)]
    for flags in (repeated, ["--mask", "m"], ["--mask", "m/*.tif"]):
        cli("map", model, "--out", "map.tif", *flags)
        np.testing.assert_array_equal(rasters.read("map.tif")["status"], 1 + 2 * forest)
    maps = write_tiles("agb/{}_{}.tif", DEM, 20, 5)[:-1]  # the last corner is missing
    is_mapped = (ROWS < 45) | (COLS < 45)
    flags = [part for path in zones for part in ("--zones", path)]
    for given in (maps, ["agb/[02]*", "agb/40_[02]*"]):
        found = cli("totals", *given, "--mask", "m", *flags, "--json").json
        expected = [DEM[(zone == n) & (forest > 0) & is_mapped].sum() * PIXEL_HA for n in (1, 2, 3)]
        assert [one["total"] for one in found["zones"]] == pytest.approx(expected, 1e-4)
        assert found["ledger"]["region_ha"] == pytest.approx(is_mapped.sum() * PIXEL_HA, 1e-4)


def test_totals_of_a_region_of_any_map(cli, model):
    strips((10, 30)).to_file("part.gpkg")
    cli("map", model, "--out", "map.tif")
    for path, values in (
        ("map.tif", rasters.read("map.tif")["prediction"]),
        (rasters.write("agb.tif", DEM), DEM),
    ):
        found = cli("totals", path, "--region", "part.gpkg", "--json").json
        assert found["total"] == pytest.approx(values[:, 10:30].sum() * PIXEL_HA, 1e-4)
        assert (found["name"], found["area_ha"]) == ("part", pytest.approx(960 * PIXEL_HA, 1e-4))


@pytest.mark.parametrize(
    ("column", "classes", "forest"),
    [("class", [1, 2, 3], "1"), ("use", ["Forest", "water", "crop"], "forest")],
)
def test_polygons_with_classes(cli, model, column, classes, forest):
    strips((0, 10), (10, 30), (30, 48), **{column: classes, "id": [3, 1, 2]}).to_file("cover.gpkg")
    command = "map", model, "--mask", "cover.gpkg", "--out", "map.tif", "--json"
    assert cli(*command, "--mask-values", forest).json["status"]["predicted"] == 480
    assert "--mask-values all" in cli(*command, fails=True).err
    assert cli(*command, "--mask-values", "all").json["status"]["predicted"] == 48 * 48
    assert "No polygon" in cli(*command, "--mask-values", "frest", fails=True).err


def test_polygons_whose_class_column_is_in_doubt(cli, model):
    strips((0, 10), (10, 48), a=[1, 2], b=[2, 1]).to_file("cover.gpkg")
    command = "map", model, "--mask", "cover.gpkg", "--mask-values", 1, "--out", "map.tif", "--json"
    found = cli(*command, *advice(cli(*command, fails=True).err)[0]).json
    assert found["status"]["predicted"] == 480


def test_land_where_the_mask_has_no_data_is_not_called_non_forest(cli, model):
    rasters.write("mask.tif", np.where(COLS < 24, 255, ROWS < 12).astype("uint8"), nodata=255)
    cli("map", model, "--mask", "mask.tif", "--out", "map.tif")
    for flags in (["map.tif"], [rasters.write("agb.tif", DEM), "--mask", "mask.tif"]):
        ledger = cli("totals", *flags, "--json").json["ledger"]
        found = [ledger[f"{key}_ha"] for key in ("predicted", "non_forest", "no_mask_data")]
        assert found == pytest.approx(np.array([288, 864, 1152]) * PIXEL_HA, 1e-4)
        assert "The mask has no data on" in cli("totals", *flags).out


def test_every_pixel_of_a_mask_shows_whether_it_has_classes(model):
    classes = np.ones((1200, 1200), "uint8")
    classes[3, 3:9], classes[1190, 5] = 2, 3
    with pytest.raises(AgbError, match=r"holds 1, 2.*--mask-values"):
        gee_agb.make_map(
            model, mask=rasters.write("m.tif", classes, rasters.north_up(1)), out="map.tif"
        )


def test_a_long_edge_in_degrees_is_the_same_as_mask_region_and_zone():
    south = Transformer.from_crs(32649, 4326, always_xy=True).transform(WEST, NORTH - 600)[1]
    shape = gpd.GeoSeries([shapely.box(110.6, south, 112.6, 29)], crs=4326)
    path = rasters.write("agb.tif", DEM)
    as_mask, as_region = (gee_agb.make_totals(path, **{key: shape}) for key in ("mask", "region"))
    as_zone = gee_agb.make_totals(path, zones=shape).zones[0]
    areas = [one.area_ha for one in (as_mask, as_region, as_zone)]
    assert areas == pytest.approx([24 * 48 * PIXEL_HA] * 3, 1e-3)


def test_zones_and_regions_in_an_old_datum_are_refused():
    path = rasters.write("agb.tif", DEM)
    strips((0, 20)).set_crs(2382, allow_override=True).to_file("old.gpkg")
    rasters.write("old.tif", np.ones((48, 48), "uint8"), crs="EPSG:2382")
    for settings in ({"zones": "old.gpkg"}, {"zones": "old.tif"}, {"region": "old.gpkg"}):
        with pytest.raises(AgbError, match="different datums"):
            gee_agb.make_totals(path, **settings)


SPLIT = shapely.MultiPolygon(
    [shapely.box(179.9, -17, 180, -16.9), shapely.box(-180, -17, -179.9, -16.9)]
)
FIJI_HA = abs(Geod(ellps="WGS84").geometry_area_perimeter(SPLIT)[0]) / 1e4


def fiji(path, west, width, values=1.0):
    values = np.broadcast_to(values, (40, width)).astype("float32")
    return rasters.write(path, values, rasterio.Affine(0.005, 0, west, 0, -0.005, -16.85), 4326)


@pytest.mark.parametrize("region", ["179.9,-17,-179.9,-16.9", gpd.GeoSeries([SPLIT], crs=4326)])
def test_a_region_across_the_antimeridian(region):
    plan = gee_agb.make_features(region=region, features="slope", dry_run=True).plan
    assert plan.crs in ("EPSG:32760", "EPSG:32701") and plan.width < 1200
    assert plan.area_ha == pytest.approx(FIJI_HA, 1e-3)


@pytest.mark.parametrize("files", [[(179.8, 80)], [(-180.2, 80)], [(179.8, 40), (-180, 40)]])
def test_rasters_masks_and_zones_across_the_antimeridian(files):
    paths = [fiji(f"in/v_{n}.tif", *place) for n, place in enumerate(files)]
    corner = Transformer.from_crs(4326, 32760, always_xy=True).transform(179.85, -16.87)
    utm = rasters.write(
        "utm.tif", {"u": np.full((170, 330), 9.0)}, rasters.north_up(100, *corner), 32760
    )
    assert (features(utm, *paths)["v" if files[1:] else "v_0"] == 1).all()
    assert gee_agb.make_totals(utm, mask=paths).area_ha == gee_agb.make_totals(utm).area_ha
    shape = gpd.GeoSeries([SPLIT], crs=4326)
    for source in (utm, paths):
        assert gee_agb.make_totals(source, zones=shape).zones[0].area_ha == pytest.approx(
            FIJI_HA, 5e-3
        )
        assert gee_agb.make_totals(source, region=shape).area_ha == pytest.approx(FIJI_HA, 5e-3)
    plots = PLOTS[:2].assign(lon=[179.95, -179.95], lat=-16.95)
    assert (gee_agb.sample(plots, raster=paths).frame["status"] == "ok").all()


def test_a_folder_with_no_raster_says_so(cli):
    Path("empty").mkdir()
    assert "holds no raster" in sampled(cli, "--raster", "empty", fails=True)


def test_all_years_of_a_model_have_one_mask_product():
    held = {name: layer.years for name, layer in FOREST_MAPS.items()}

    def chosen(trained, *mask):
        return [choose_layer(MaskSettings(mask), held, year, trained) for year in (2019, 2023)]

    assert chosen([2019, 2023]) == [("fnf4", 2019), ("fnf4", 2020)]
    assert chosen([2021]) == [("worldcover", 2021)] * 2
    assert chosen([2019, 2023], "worldcover") == [("worldcover", 2020)] * 2
    assert chosen([2021], "FNF4@2018") == [("fnf4", 2018)] * 2
    with pytest.raises(gee_agb.SettingError, match="worldcover@2021"):
        chosen([2021], "worldcover@2019")
