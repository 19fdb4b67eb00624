import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Transformer
from rasterio.transform import Affine

from gee_agb.errors import PlotError
from gee_agb.plots.lidar.glas import Curve, best_curve, canopy_height
from gee_agb.plots.lidar.ground import footprint_terrain, footprint_weights
from gee_agb.plots.settings import LidarSettings

LON, LAT = 99.0, 38.5
LOCAL = f"+proj=aeqd +lon_0={LON} +lat_0={LAT} +ellps=WGS84"


def test_slope_correction_worked_value():
    assert canopy_height(30, 20, 1, 0, LidarSettings()) == pytest.approx(19.0914, abs=5e-5)
    assert canopy_height(0, 0, 1, 0, LidarSettings()) == pytest.approx(-0.89938, abs=5e-6)


@pytest.mark.parametrize(
    ("form", "coefficients", "at_10_m"),
    [
        ("quadratic", (-204.42, 59.52, -2.62), 128.78),
        ("cubic", (6.48, 6.97, 0.46, -0.02), 102.18),
        ("cubic", (-11.22, 23.79, -3.28, 0.19), 88.68),
        ("power", (2.0, 1.5), 63.2456),
        ("linear", (5.0, 9.0), 95),
    ],
)
def test_the_study_s_curves_are_recovered_and_held_in_range(form, coefficients, at_10_m):
    heights = np.linspace(5, 14, 20)
    curve = best_curve(heights, Curve(form, coefficients, 5, 14)(heights))
    assert curve.form == form
    assert curve.coefficients == pytest.approx(coefficients, abs=1e-6)
    assert curve(10) == pytest.approx(at_10_m, abs=1e-4)
    assert (curve(1), curve(20)) == (curve(5), curve(14))


def test_weights_follow_the_ellipse():
    east, north = np.array([0, 30, 0, 0]), np.array([0, 0, 20, 10])
    weights = footprint_weights(east, north, 30, 20, 90)
    np.testing.assert_allclose(weights, np.exp([0, -2, -2, -1]))


def write_dem(path, crs, pixel, ground, rows_down=True):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(LON, LAT)
    step = -pixel if rows_down else pixel
    transform = Affine(pixel, 0, x - 20.5 * pixel, 0, step, y - 20.5 * step)
    centres = transform * np.meshgrid(np.arange(41) + 0.5, np.arange(41) + 0.5)
    values = ground(*Transformer.from_crs(crs, LOCAL, always_xy=True).transform(*centres))
    with rasterio.open(path, "w", "GTiff", 41, 41, 1, crs, transform, "float64") as raster:
        raster.write(values, 1)
    return path


def circles(*places):
    return pd.DataFrame(places, columns=["lon", "lat"]).assign(major=27.5, minor=27.5, azimuth=0)


@pytest.mark.parametrize(
    ("crs", "pixel", "rows_down"),
    [("EPSG:32647", 10, True), ("EPSG:4326", 1 / 3600, True), ("EPSG:3857", 100, False)],
)
def test_a_plane_s_slope_and_height_on_any_grid(tmp_path, crs, pixel, rows_down):
    rise = np.tan(np.radians(20))
    dem = write_dem(
        tmp_path / "dem.tif", crs, pixel, lambda e, n: 3000 + rise * (0.6 * e + 0.8 * n), rows_down
    )
    terrain = footprint_terrain(dem, circles((LON, LAT), (LON + 1, LAT)))
    assert terrain.loc[0].tolist() == pytest.approx([3000, 20], abs=0.01)
    assert terrain.loc[1].isna().all()


def test_elevation_is_weighted_within_the_footprint(tmp_path):
    dem = write_dem(tmp_path / "dem.tif", "EPSG:32647", 20, lambda e, n: np.hypot(e, n))
    rim = 4 * np.exp(-2 * 20 / 27.5)  # the four pixels 20 m away; the diagonal ones lie outside
    elevation = footprint_terrain(dem, circles((LON, LAT)))["elevation"][0]
    assert elevation == pytest.approx(20 * rim / (1 + rim), rel=1e-3)


def test_undeclared_nodata_is_no_ground(tmp_path):
    dem = write_dem(tmp_path / "dem.tif", "EPSG:32647", 30, lambda e, n: 0 * e - 32768)
    with pytest.raises(PlotError, match="has no data at any footprint"):
        footprint_terrain(dem, circles((LON, LAT)))
