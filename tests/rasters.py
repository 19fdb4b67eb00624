"""Write and read small rasters."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import rasterio.warp
from pyproj import Transformer

from gee_agb import settings as declared
from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.sources.request import make_request
from gee_agb.sources.resolve import source_for

UTM = "EPSG:32649"
CORNER = (560_000, 3_060_000)


def north_up(size=25, west=CORNER[0], north=CORNER[1]):
    return rasterio.Affine(size, 0, west, 0, -size, north)


def write(path, bands, transform=None, crs=UTM, nodata=None, tags=None, **options):
    """`bands` is one array, or arrays by description."""
    named = bands if isinstance(bands, dict) else {None: bands}
    pixels = np.array(list(named.values()))
    count, height, width = pixels.shape
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options = {"driver": "GTiff", "width": width, "height": height, "count": count} | options
    place = {"crs": crs, "transform": transform or north_up(), "nodata": nodata}
    with rasterio.open(path, "w", dtype=pixels.dtype, **place, **options) as file:
        file.write(pixels)
        if isinstance(bands, dict):
            file.descriptions = tuple(bands)
        file.update_tags(**(tags or {}))
    return path


def read(path):
    """Bands by description, NaN where there is no data."""
    with rasterio.open(path) as file:
        values = file.read(masked=True).astype("float32").filled(np.nan)
        return dict(zip(file.descriptions, values, strict=True))


def at_plots(path, table):
    """Each band's pixel under each plot, found with rasterio alone."""
    with rasterio.open(path) as file:
        x, y = Transformer.from_crs(4326, file.crs, always_xy=True).transform(table.lon, table.lat)
        rows, cols = rasterio.transform.rowcol(file.transform, x, y)
    return {name: band[rows, cols] for name, band in read(path).items()}


def plots_at(rows, cols, transform=None, crs=UTM, **columns):
    """A plot table from fractional pixel positions."""
    x, y = rasterio.transform.xy(transform or north_up(), rows, cols, offset="ul")
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    columns.setdefault("agb_mg_ha", 100.0 + np.arange(len(lon)) % 50)
    return pd.DataFrame(
        {"plot_id": [f"p{n}" for n in range(len(lon))], "lon": lon, "lat": lat} | columns
    )


def box_of(path, inset=0.0):
    """A raster's extent as --region takes it."""
    with rasterio.open(path) as file:
        west, south, east, north = rasterio.warp.transform_bounds(file.crs, 4326, *file.bounds)
    across, up = (east - west) * inset, (north - south) * inset
    return f"{west + across},{south + up},{east - across},{north - up}"


def same(one, other, rtol=0.0, atol=0.0):
    """Two rasters' bands agree, masks included."""
    assert list(one) == list(other)
    for name in one:
        np.testing.assert_allclose(one[name], other[name], rtol, atol, err_msg=name)


def offered(**settings):
    """The Stack of all that a source has."""
    request = make_request(
        declared.read(SourceSettings, settings), declared.read(FeatureSettings, settings)
    )
    return source_for(request.settings, Access(RunSettings())).offer(request)
