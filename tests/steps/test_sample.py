from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import gee_agb
from gee_agb.features.stack import Footprint
from gee_agb.geo.grid import Grid
from gee_agb.sampling.cover import cover
from tests import rasters
from tests.world import flags

pytestmark = pytest.mark.usefixtures("here")

RAMP = np.arange(100.0).reshape(10, 10)
GRID = Grid(
    crs=rasters.UTM,
    west=560_000,
    north=3_060_000,
    pixel_width=25,
    pixel_height=20,
    width=40,
    height=40,
)


@pytest.mark.parametrize(
    ("crs", "size", "corner"),
    [
        (rasters.UTM, 25, rasters.CORNER),
        ("EPSG:3035", 10, (5_271_980, 2_533_000)),
        ("EPSG:5070", 30, (1_948_245, 2_598_075)),
        ("EPSG:4326", 0.0003, (112.1, 28.3)),
    ],
)
def test_a_point_on_an_edge_belongs_to_the_pixel_east_or_south(crs, size, corner):
    transform = rasters.north_up(size, *corner)
    rasters.write("v.tif", RAMP, transform, crs)
    rows, cols = np.mgrid[:10, :10].reshape(2, -1)
    table = gee_agb.sample(rasters.plots_at(rows, cols, transform, crs), raster="v.tif")
    assert table.frame.v.tolist() == RAMP.ravel().tolist()
    nearly = rasters.plots_at(rows + 0.999, cols + 0.999, transform, crs)
    assert gee_agb.sample(nearly, raster="v.tif").frame.v.tolist() == RAMP.ravel().tolist()


@given(st.floats(8, 32), st.floats(8, 32), st.floats(0.5, 120), st.booleans())
def test_footprint_weights_are_exact_areas(row, col, reach, is_circle):
    lon, lat = GRID.lonlat([row], [col])
    footprint = Footprint(radius_m=reach) if is_circle else Footprint(side_m=2 * reach)
    found = cover(GRID, lon, lat, footprint)
    shape = shapely.Point(col * 25, row * 20).buffer(
        reach, 256, cap_style="round" if is_circle else "square"
    )
    pixels = shapely.box(found.col * 25, found.row * 20, found.col * 25 + 25, found.row * 20 + 20)
    np.testing.assert_allclose(found.weight, shapely.area(pixels & shape) / shape.area, atol=1e-5)
    assert found.weight.sum() == pytest.approx(1, abs=1e-5)


def test_a_radius_is_ground_metres_even_in_web_mercator():
    transform = rasters.north_up(10, 1_150_000, 8_400_000)  # at 60° north, where 10 units are 5 m
    values = np.zeros((41, 41))
    values[20, 20] = 1
    rasters.write("v.tif", values, transform, "EPSG:3857")
    table = gee_agb.sample(
        rasters.plots_at([20.5], [20.5], transform, "EPSG:3857"), raster="v.tif", plot_radius=50
    )
    assert table.frame.v[0] == pytest.approx(25 / (np.pi * 2500), rel=0.005)


def test_polygons_means_modes_and_directions():
    bands = {
        "v": RAMP,
        "kind": np.where(RAMP % 10 < 3, 7.0, 2.0),
        "aspect": np.where(RAMP % 10 < 3, 350.0, 20.0),
    }
    rasters.write("v.tif", bands)
    west, north = rasters.CORNER
    boxes = [shapely.box(west + 50, north - 25, west + x, north) for x in (87.5, 100, 125)]
    plots = geopandas.GeoDataFrame({"agb_mg_ha": [1.0, 2, 3]}, geometry=boxes, crs=rasters.UTM)
    frame = gee_agb.sample(plots, raster="v.tif", classes="kind").frame
    np.testing.assert_allclose(frame.v, [7 / 3, 2.5, 3], rtol=1e-5)
    assert frame.kind[[0, 2]].tolist() == [7, 2] and frame.aspect[1] == pytest.approx(5, abs=1e-3)


def test_every_plot_keeps_its_row_and_says_why_and_nothing_is_zero(cli):
    holed = RAMP + 1
    holed[4:6, 4:8] = np.nan
    rasters.write("v.tif", {"v": holed, "w": RAMP + 1})
    plots = rasters.plots_at(
        [1.5, 4.5, 1.5, 4, 2.5],
        [1.5, 5.5, 30, 4, 2.5],
        agb_mg_ha=[0, 50, 70, 90, -9999],
        site=list("aabbc"),
    )
    plots.to_csv("plots.csv", index=False)
    ran = cli("sample", "plots.csv", "--raster", "v.tif", "--plot-side", 25)
    table = pd.read_csv("table.csv")
    assert list(table) == [
        "plot_id",
        "lon",
        "lat",
        "agb_mg_ha",
        "status",
        "v",
        "w",
        "valid_fraction",
        "site",
    ]
    assert table.status[:4].tolist() == ["ok", "masked in v", "outside the imagery", "ok"]
    assert "fill" in table.status[4]
    np.testing.assert_allclose(table.v, [12, np.nan, np.nan, (34 + 35 + 44) / 3, 23], rtol=1e-6)
    assert table.valid_fraction.tolist() == [1, 0, 0, 0.75, 1] and table.w[1] == 46
    assert ["1", "50", "masked", "in", "v"] in [line.split() for line in ran.out.splitlines()]


def test_earth_engine_drops_no_plot_and_is_sent_no_measurement(world, service):
    plots = rasters.plots_at([20.5, 6.5, 90], [20.5, 7.5, 20], agb_mg_ha=[123.456, 1, 2])
    table = gee_agb.sample(plots, **world.server, features="nir,n_clear").frame
    assert table.status.tolist() == ["ok", "masked in nir", "outside the region"]
    assert table.n_clear[1] == 0 and table.nir[1:].isna().all()
    assert "123.456" not in str([request.body for request in service.requests])


def test_forest_types_are_classified_from_the_plots_on_both_engines(world):
    plots = world.land.survey(200)
    how = {"type_column": "type", "features": "nir"}
    local, server = (
        gee_agb.sample(plots, **source, **how) for source in (world.local, world.server)
    )
    pd.testing.assert_frame_equal(local.frame, server.frame)
    kept = local.frame[local.frame.status == "ok"]
    labels = np.array(local.stack.recipe.forest_type.labels)
    assert (labels[kept.forest_type.astype(int) - 1] == kept.type).mean() > 0.8
    assert local.stack.classes == ("forest_type",)
    model = gee_agb.train(server, model="linear", strata="forest_type", folds=2)
    gee_agb.make_map(model, mask="none", out="map.tif")
    mapped = rasters.at_plots("map.tif", server.frame)["prediction"]
    np.testing.assert_allclose(mapped, gee_agb.predict(model, server).prediction, rtol=1e-6)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["absent.csv", "--raster", "v.tif"], "absent.csv"),
        (["plots.csv", "--raster", "v.tif", "--target", "agb_mg"], "agb_mg"),
        (["plots.csv", "--raster", "far.tif"], "All 2 plots are outside the imagery"),
        (["plots.csv", "--raster", "empty.tif"], "Most are masked in empty"),
        (["plots.csv"], "For Earth Engine, give --region"),
        (["plots.csv", "--raster", "v.tif", "--plot-radius", "-3"], "plot_radius"),
        (["plots.csv", "--raster", "v.tif", "--out", "plots.csv"], "is an input"),
        (
            ["plots.csv", "--raster", "v.tif", "--set", "plot_raduis=3"],
            "Did you mean 'plot_radius'",
        ),
    ],
)
def test_mistakes_are_named_and_leave_the_earlier_table(cli, words, said):
    rasters.write("v.tif", RAMP)
    rasters.write("far.tif", RAMP, rasters.north_up(west=600_000))
    rasters.write("empty.tif", RAMP * np.nan)
    rasters.plots_at([1, 2], [1, 2]).to_csv("plots.csv", index=False)
    cli("sample", "plots.csv", "--raster", "v.tif")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert said in cli("sample", *words, fails=True).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_dry_run_lists_the_requests_and_writes_nothing(world, cli, service, here):
    plan = cli(
        "sample",
        world.folder / "plots.csv",
        *flags(world.server),
        "--features",
        "*",
        "--dry-run",
        "--json",
    ).json
    assert [request["method"] for request in plan["requests"]] == ["table:computeFeatures"] * 2
    assert not service.requests and not list(here.iterdir())
