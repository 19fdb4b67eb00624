"""An xarray object or an open dataset gives what its file gives."""

import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray
from rasterio.vrt import WarpedVRT

import gee_agb
from tests import rasters

FEATURES = "ndvi,evi,red,elevation"


def features(raster, names=FEATURES, **settings):
    return gee_agb.make_features(raster=raster, features=names, picture=False, **settings)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Reflectance with a scale, an offset and nodata, and heights in tenths of a foot."""
    folder, random = tmp_path_factory.mktemp("arrays"), np.random.default_rng(0)
    bands = {
        name: random.integers(low, low + 300, (12, 16)).astype("uint16")
        for name, low in (("blue", 1100), ("red", 1200), ("nir", 4000))
    }
    heights = random.integers(9000, 9900, (12, 16)).astype("int16")
    bands["red"][3, 4], heights[5, 6] = 0, -1
    optical = rasters.write(folder / "optical.tif", bands, nodata=0)
    dem = rasters.write(folder / "dem.tif", {"elevation": heights}, nodata=-1)
    with rasterio.open(optical, "r+") as first, rasterio.open(dem, "r+") as second:
        first.scales, first.offsets = [1e-4] * 3, [-0.1] * 3
        second.scales, second.units = [0.1], ["ft"]
    expected = rasters.read(features([optical, dem]))
    assert expected["elevation"][0, 0] == pytest.approx(heights[0, 0] * 0.03048)
    assert np.isnan(expected["ndvi"][3, 4]) and np.isnan(expected["elevation"][5, 6])
    return [optical, dem], expected


@pytest.mark.parametrize(
    "opened",
    [
        rioxarray.open_rasterio,
        lambda path: rioxarray.open_rasterio(path, masked=True),
        lambda path: rioxarray.open_rasterio(path, mask_and_scale=True, chunks=5),
        lambda path: rioxarray.open_rasterio(path, band_as_variable=True),
        lambda path: xarray.open_dataset(path, engine="rasterio"),
        lambda path: rioxarray.open_rasterio(path).sortby("y").transpose("x", "band", "y"),
        rasterio.open,
        lambda path: WarpedVRT(rasterio.open(path)),
    ],
)
def test_scale_nodata_and_units_are_those_of_the_file(files, opened):
    paths, expected = files
    rasters.same(rasters.read(features([opened(path) for path in paths])), expected, rtol=1e-5)


def test_a_selection_keeps_its_own_place_and_name(files):
    paths, expected = files
    red = rioxarray.open_rasterio(paths[0]).sel(band=2)[2:9, 3:]
    found = features(red, "red").to_xarray()
    np.testing.assert_allclose(found["red"], expected["red"][2:9, 3:], rtol=1e-6)
    assert found.rio.transform() == red.rio.transform() and found.rio.crs == red.rio.crs


def test_an_array_that_could_be_misread_is_refused(files):
    dem = rioxarray.open_rasterio(files[0][1], masked=True)
    bare = xarray.DataArray(np.ones((2, 2)), {"y": [1, 0], "x": [0, 1]})
    for array, said in (
        ((dem * 0.1).assign_attrs(dem.attrs), "If you have applied those"),
        (dem.isel(x=[0, 1, 5]), "not evenly spaced"),
        (dem.expand_dims(time=2), "Choose one image"),
        (bare, "no coordinate system"),
    ):
        with pytest.raises(gee_agb.SourceError, match=said):
            features({"elevation": array}, "elevation")


def test_dated_images_are_scenes(files):
    image = rioxarray.open_rasterio(files[0][0])
    cube = image.expand_dims(time=pd.to_datetime(["2020-06-01", "2020-07-01"]))
    made = gee_agb.composite(scenes=cube, sensor="s2-l2a", cloud_mask="none").to_xarray()
    assert made["n_clear"].max() == 2
    np.testing.assert_allclose(made["red"], files[1]["red"], rtol=1e-5)


def test_a_map_comes_back_with_its_units_and_sums_the_same(world):
    table = gee_agb.sample(world.plots, raster=world.folder / "layers/hh_dn.tif", features="hh_dn")
    forest = rioxarray.open_rasterio(world.folder / "layers/landcover.tif") == 10
    made = gee_agb.make_map(model := gee_agb.train(table, model="linear", folds=2), mask=forest)
    data = made.to_xarray()
    rasters.same({name: one.to_numpy() for name, one in data.items()}, rasters.read(made))
    xarray.testing.assert_identical(
        made.to_xarray(chunks=16)["lower"][3, ::2], data["lower"][3, ::2]
    )
    total, opened = gee_agb.make_totals(made), rioxarray.open_rasterio(made.path, masked=True)
    for given in (data, data["prediction"], opened):
        assert gee_agb.make_totals(given).as_dict() == total.as_dict()

    # An array that was changed is another map, but it still knows the plots that trained it.
    halved = data["prediction"] / 2
    found = gee_agb.make_totals(halved)
    assert found.mapped_total == pytest.approx(total.mapped_total / 2)
    assert found.map.name == "map (array)"
    for given in (data["prediction"], halved, opened[0, 1:]):
        with pytest.raises(gee_agb.SettingError, match="seem to have trained it"):
            gee_agb.make_totals(given, plots=world.plots, design="random")
    # Its blanks may be anything, so the advice is to give the map itself with a mask.
    blanked = data["prediction"].where(np.indices(halved.shape)[1] % 4 > 0)
    with pytest.raises(gee_agb.SettingError, match=r"original map instead, .* with mask="):
        gee_agb.make_totals(blanked, model=model, design="random")
    land = gee_agb.make_totals(blanked, model=model, design="random", population="land")
    assert land.area_ha == pytest.approx(0.75 * total.area_ha, rel=0.05)
    stripes = forest & (xarray.DataArray(np.arange(forest.sizes["x"]), dims="x") % 4 > 0)
    part = gee_agb.make_totals(made, model=model, design="random", mask=stripes)
    assert part.lower < part.total and part.area_ha == pytest.approx(0.75 * total.area_ha, rel=0.05)
    with pytest.raises(gee_agb.SettingError, match=r"independent of maps \(array 1\)\."):
        gee_agb.validate([halved], world.plots)

    page = gee_agb.explore(
        made, plots=world.plots.assign(plot_id="`</script>" + pd.Series(range(80)).astype(str))
    )
    (west, south), (east, north) = (corner[::-1] for corner in page.get_bounds())
    edges = rasterio.warp.transform_bounds(data.rio.crs, 4326, *data.rio.bounds())
    assert (west, south, east, north) == pytest.approx(edges, abs=3e-4)
    html = page.get_root().render()
    assert html.count("L.circleMarker") == 80 and "`</script>" not in html


def test_a_stretched_map_is_not_summed_as_a_changed_array_or_a_copy(_world, tmp_path):
    table = gee_agb.sample(_world.plots, raster=_world.folder / "layers/hh_dn.tif")
    model = gee_agb.train(table, model="linear", folds=2, match_distribution=True)
    stretched = (made := gee_agb.make_map(model)).to_xarray()["prediction"]
    for one in (stretched, copy := shutil.copy(made, tmp_path / "copy.tif")):
        with pytest.raises(gee_agb.ModelError, match="stretched"):
            gee_agb.make_totals(one)
    # The copy has no sample of pixels, so the ends of the curve are undone less exactly.
    lone, whole = (gee_agb.make_totals(one, model=model) for one in (copy, made))
    assert lone.total == pytest.approx(whole.total, rel=1e-3)
    assert any("stretch" in note for note in lone.notes)
    with pytest.raises(gee_agb.SettingError, match="stretched"):
        gee_agb.make_totals(stretched[1:], model=model)
