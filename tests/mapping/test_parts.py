import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from rio_cogeo import cog_validate

import gee_agb
from gee_agb.geo.grid import Grid
from gee_agb.mapping.cog import CogLayout, read_part
from gee_agb.mapping.job import Tile
from gee_agb.mapping.manifest import Band
from tests import rasters


def numbered(height, width):
    """Two bands, which hold each pixel's row and column."""
    return np.indices((height, width), dtype="float32") + 1


def check_overviews(path, height, width):
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(), numbered(height, width))
        sides, count = [max(file.shape)], len(file.overviews(1))
    for level in range(count):
        with rasterio.open(path, overview_level=level) as overview:
            rows, cols = overview.read() - 1
        sides.append(max(rows.shape))
        centres = (np.indices(rows.shape) + 0.5).T * np.divide((height, width), rows.shape)
        assert np.abs(np.array([rows, cols]).T + 0.5 - centres).max() <= 0.5 + 1e-9
    assert sides[-1] <= 512 and all(side > 512 for side in sides[:-1])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from([(1, 1), (3, 2500), (2100, 1), (513, 700), (1100, 601)]),
    tile=st.tuples(st.integers(150, 1200), st.integers(150, 1200)),
)
def test_each_overview_pixel_is_the_one_at_its_centre(tmp_path_factory, shape, tile):
    size = {"height": shape[0], "width": shape[1], "pixel_width": 25, "pixel_height": 25}
    grid = Grid(crs=rasters.UTM, west=560_000, north=3_060_000, **size)
    folder = tmp_path_factory.mktemp("parts")
    layout, parts = CogLayout(grid, (Band(name="row"), Band(name="col")), (-9999, -9999)), []
    for one in grid.window.tiles(*tile):
        path = folder / one.name
        assert read_part(path) is None
        pixels = numbered(*shape)[:, *one.within(grid.window)]
        path.write_bytes(layout.pack(one, Tile(pixels, {"with_data": one.size})))
        parts.append(read_part(path, verify=True))
        assert parts[-1].counts == {"with_data": one.size}
    layout.join(parts, folder / "whole.tif", 2)
    check_overviews(folder / "whole.tif", *shape)


def test_a_small_raster_of_many_bands_has_several_blocks_and_no_overview(here):
    rasters.write("in.tif", {f"x{at}": numbered(300, 9)[0] + at for at in range(9)})
    gee_agb.make_features(raster="in.tif", picture=False, out="out.tif")
    np.testing.assert_array_equal(rasters.read("out.tif")["x8"], numbered(300, 9)[0] + 8)


@pytest.mark.parametrize(("tile_size", "is_big"), [(333, False), (None, False), (None, True)])
def test_the_finished_file_is_a_cog_with_those_overviews(
    here, monkeypatch, caplog, tile_size, is_big
):
    if is_big:
        monkeypatch.setattr("gee_agb.mapping.cog.LARGEST_CLASSIC_TIFF", 0)
    rasters.write("in.tif", dict(zip(("row", "col"), numbered(1301, 1100), strict=True)))
    gee_agb.make_features(raster="in.tif", tile_size=tile_size, picture=False, out="out.tif")
    check_overviews("out.tif", 1301, 1100)
    with rasterio.open("out.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.overviews(2) == [2, 4] and file.descriptions == ("row", "col")
    assert not [record for record in caplog.records if record.name.startswith("rasterio")]

    assert cog_validate("out.tif", strict=True, quiet=True) == (True, [], [])
    with tifffile.TiffFile("out.tif") as tiff:  # a reader that is not GDAL, with plain zlib
        assert tiff.is_bigtiff == is_big
        np.testing.assert_array_equal(tiff.asarray(), numbered(1301, 1100))
