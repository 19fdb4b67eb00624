import numpy as np
import pytest
import rasterio
from affine import Affine

from tests.catalog_standin import CatalogStandIn


@pytest.fixture(scope="package")
def _web():
    with CatalogStandIn() as web:
        yield web


@pytest.fixture
def web(_web):
    _web.reset(everything=True)
    return _web


@pytest.fixture
def tiff(tmp_path):
    """Write a simulated band of 16 x 16 pixels."""

    def write(name="band.tif", crs="EPSG:32649", left=600000, top=3100000, size=10):
        grid = {"crs": crs, "transform": Affine(size, 0, left, 0, -size, top)}
        with rasterio.open(
            tmp_path / name, "w", "GTiff", 16, 16, 1, dtype="uint16", **grid
        ) as file:
            file.write(np.arange(256, dtype="uint16").reshape(1, 16, 16))
        return tmp_path / name

    return write
