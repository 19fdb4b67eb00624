import numpy as np
import pytest
import rasterio

import gee_agb
from tests import rasters


@pytest.mark.parametrize("name", ["prediction", "change"])
def test_no_data_in_one_band_stays_out_of_the_picture_and_its_scale(here, name):
    values = np.float32(np.indices((20, 20))[0] + 100)
    values[:, :8] = -9999
    rasters.write("map.tif", {name: values, "status": np.ones_like(values)})
    with rasterio.open("map.tif", "r+") as file:
        file.nodata = -9999
    legend = next(
        one for one in gee_agb.explore("map.tif")._children.values() if hasattr(one, "vmin")
    )
    assert (legend.vmin, legend.vmax) == (-119 if name == "change" else 100, 119)
