import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

import gee_agb
from gee_agb.geo.grid import Grid
from gee_agb.mapping.manifest import Band
from gee_agb.mapping.writer import Parts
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
    parts = Parts(tmp_path_factory.mktemp("parts"), grid, [Band(name="row"), Band(name="col")])
    tiles = list(grid.window.tiles(*tile))
    for one in tiles:
        assert parts.counts(one) is None
        parts.store(one, numbered(*shape)[:, *one.within(grid.window)], {"with_data": one.size})
        assert parts.counts(one) == {"with_data": one.size}
    check_overviews(parts.mosaic(tiles), *shape)


@pytest.mark.parametrize("tile_size", [333, None])
def test_the_finished_file_is_a_cog_with_those_overviews(here, tile_size):
    rasters.write("in.tif", dict(zip(("row", "col"), numbered(1301, 1100), strict=True)))
    gee_agb.make_features(raster="in.tif", tile_size=tile_size, picture=False, out="out.tif")
    check_overviews("out.tif", 1301, 1100)
    with rasterio.open("out.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.overviews(2) == [2, 4]
