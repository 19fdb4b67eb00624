"""Users' rasters: their names, their gaps, and how they are brought onto one grid."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer

import gee_agb
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.errors import SourceError
from gee_agb.features.catalogue import Catalogue
from gee_agb.geo.grid import Window
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")

RAMP = np.arange(36.0).reshape(6, 6)


def stacked(*files, **settings):
    gee_agb.make_features(raster=files, out="out.tif", picture=False, **settings)
    return rasters.read("out.tif")


def test_a_band_is_named_by_the_flag_then_its_description_then_its_file():
    rasters.write("海拔 m.tif", RAMP)
    rasters.write("one.tif", {"height": RAMP})
    rasters.write("a=b.tif", {"x": RAMP, "": RAMP})
    given = ["海拔 m.tif", "one.tif", "mine=one.tif", "a=b.tif", "p,q=a=b.tif", "wet=a=b.tif"]
    assert list(rasters.offered(raster=given).rasters) == [
        "海拔 m",
        "height",
        "mine",
        "x",
        "a=b_2",
        "p",
        "q",
        "wet_x",
        "wet_2",
    ]
    assert list(stacked("海拔 m.tif", "o*.tif")) == ["海拔 m", "height"]
    rasters.write("two.tif", {"Height": RAMP + 9})
    with pytest.raises(SourceError, match=r"both given for the band 'height'.*NAME=FILE"):
        stacked("one.tif", "two.tif")


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [
        ("int16", -9999, None),
        ("int16", -32768, None),
        ("uint16", 65535, None),
        ("float32", -3.4028235e38, None),
        ("float32", np.inf, None),
        ("float64", np.nan, None),
        ("uint8", 255, 255),
        ("float32", -999.9, -999.9),
    ],
)
def test_fill_values_are_gaps_declared_or_not_and_zero_is_data(dtype, fill, declared):
    rasters.write("v.tif", np.array([[0, fill, 7]], dtype), nodata=declared)
    rasters.same(stacked("v.tif"), {"v": [[0, np.nan, 7]]})


def test_finer_rasters_are_area_means_and_classes_are_never_averaged():
    rasters.write("fine.tif", np.arange(25.0).reshape(5, 5), rasters.north_up(10))
    rasters.write("kind.tif", np.array([[1, 9] * 2 + [1]] * 5, "uint8"), rasters.north_up(10))
    found = stacked("fine.tif", "kind.tif", scale=25, classes="kind")
    weights = np.array([[0.4, 0.4, 0.2, 0, 0], [0, 0, 0.2, 0.4, 0.4]])
    np.testing.assert_allclose(found["fine"], weights @ np.arange(25.0).reshape(5, 5) @ weights.T)
    assert found["kind"].tolist() == [[9, 9], [9, 9]]


def test_the_finest_raster_sets_the_grid_whatever_the_order():
    rasters.write("fine.tif", RAMP)
    rasters.write("coarse.tif", np.array([[1.0, 2], [3, 4]]), rasters.north_up(75))
    found = stacked("coarse.tif", "fine.tif")
    rasters.same(
        found, {"coarse": np.array([[1, 2], [3, 4]]).repeat(3, 0).repeat(3, 1), "fine": RAMP}
    )


def eastings(path, crs, size, side, south_up=False, turn=0):
    """A raster whose every pixel holds its own UTM easting, less that of the test corner."""
    west, north = Transformer.from_crs(rasters.UTM, crs, always_xy=True).transform(
        559_000, 3_061_000
    )
    transform = rasters.north_up(size, west, north) * rasterio.Affine.rotation(turn)
    if south_up:
        transform *= rasterio.Affine(1, 0, 0, 0, -1, side)
    x, y = rasterio.transform.xy(transform, *np.mgrid[:side, :side].reshape(2, -1))
    east, _ = Transformer.from_crs(crs, rasters.UTM, always_xy=True).transform(x, y)
    return rasters.write(path, {"elevation": east.reshape(side, side) - 560_000}, transform, crs)


@pytest.mark.parametrize(
    "other",
    [
        ("EPSG:4326", 0.0003, 150),
        ("EPSG:32650", 40, 130),
        ("EPSG:3857", 70, 80, True),
        (rasters.UTM, 33, 160, False, 8),
    ],
)
def test_other_projections_land_in_the_right_place(other):
    rasters.write("base.tif", np.zeros((70, 90)))
    found = stacked("base.tif", eastings("other.tif", *other))["elevation"]
    np.testing.assert_allclose(found, np.tile(np.arange(90) * 25 + 12.5, (70, 1)), atol=0.05)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasters")
    noise = np.random.default_rng(0).random((300, 300))
    files = (
        rasters.write(folder / "v.tif", np.where(noise < 0.05, np.nan, noise)),
        eastings(folder / "other.tif", "EPSG:4326", 0.0004, 150),
    )
    stack = rasters.offered(raster=files)
    names = ["v", "elevation", "aspect", "v_mean_5_glcm_entropy_7", "slope_mean_3"]
    engine = LocalEngine(stack, Catalogue(stack).layers(names))
    return engine, engine.read(stack.grid.window)


@settings(max_examples=25)
@given(st.integers(0, 280), st.integers(0, 280), st.integers(1, 20), st.integers(1, 20))
def test_a_pixel_is_the_same_in_any_window(engine, row, col, height, width):
    engine, whole = engine
    window = Window(row, col, height, width)
    np.testing.assert_array_equal(
        engine.read(window), whole[:, *window.within(engine.stack.grid.window)]
    )


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 299), st.integers(0, 299)), min_size=1, max_size=9))
def test_scattered_pixels_equal_the_tiles(engine, pixels):
    engine, whole = engine
    rows, cols = np.array(pixels).T
    np.testing.assert_array_equal(engine.read_pixels(rows, cols), whole[:, rows, cols])


def test_files_stored_in_rows_are_read_in_rows():
    values = np.random.default_rng(0).random((70, 1100), "float32")
    rasters.write("v.tif", values, compress="lzw")
    stack = rasters.offered(raster="v.tif")
    assert LocalEngine(stack, Catalogue(stack).layers(["v"])).tile_shape[1] == 1100
    rasters.same(stacked("v.tif"), {"v": values})


def test_unusable_rasters_are_named():
    rasters.write("v.tif", np.random.default_rng(0).random((300, 300)))
    rasters.write("far.tif", {"far": RAMP}, rasters.north_up(30, west=700_000))
    rasters.write("nowhere.tif", RAMP, crs=None)
    rasterio.shutil.copy("v.tif", "cog.tif", driver="COG")  # whose header comes first
    Path("cut.tif").write_bytes(Path("cog.tif").read_bytes()[:300_000])
    Path("text.tif").write_text("not a raster")
    for files, said in [
        (["absent.tif"], "absent.tif does not exist"),
        (["text.tif"], "text.tif is damaged or is not a raster"),
        (["cut.tif"], "cut.tif is damaged or cut short"),
        (["nowhere.tif"], "has no coordinate system"),
        (["v.tif", "far.tif"], "far.tif is completely outside"),
    ]:
        with pytest.raises(SourceError, match=said):
            stacked(*files)
    assert not Path("out.tif").exists()
