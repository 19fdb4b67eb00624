"""Features against values worked by hand from their published formulas."""

import math

import numpy as np
import pytest
import rasterio
from pyproj import Geod, Transformer

import gee_agb
from gee_agb.errors import SettingError, SourceError
from gee_agb.features.indices import INDICES
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")

PIXEL = {"blue": 0.03, "green": 0.05, "red": 0.04, "nir": 0.30, "swir1": 0.15, "swir2": 0.07}
PIXEL |= {"rededge1": 0.09, "rededge2": 0.21, "rededge3": 0.28, "nir_narrow": 0.32}
WORKED = {
    "ndvi": 0.764706,
    "ndvi_rededge1": 5 / 13,
    "ndvi_rededge2": 17 / 25,
    "ndvi_rededge3": 0.75,
    "ndvi_narrow": 7 / 9,
    "savi": 0.464286,
    "evi": 0.494297,
    "evi2": 0.465616,
    "rvi": 7.5,
    "dvi": 0.26,
    "msi": 0.5,
    "msi_inverse": 2,
    "ndwi": -0.714286,
    "ndmi": 0.333333,
    "tvi": 1.124591,
    "arvi": 0.714286,
    "sarvi": 0.441176,
    "pvi": 0.183848,
    "afri1600": 0.503759,
    "afri2100": 0.791045,
    "tcb": 0.298869,
    "tcg": 0.174827,
    "tcw": -0.008996,
    "tm754": 0.525,
    "tm563": 0.9,
    "tm457": 0.171429,
    "tm432": 0.066667,
    "tm543": 0.24,
}


def computed(features, bands, transform=None, crs=rasters.UTM, **settings):
    rasters.write("in.tif", bands, transform, crs)
    gee_agb.make_features(
        raster="in.tif", features=features, out="out.tif", picture=False, **settings
    )
    return rasters.read("out.tif")


def at_pixel(features, scale=1, **settings):
    bands = {name: np.full((2, 2), value * scale) for name, value in PIXEL.items()}
    return {name: band[0, 0] for name, band in computed(features, bands, **settings).items()}


def test_every_index_has_its_worked_value():
    assert WORKED.keys() == INDICES.keys()
    assert at_pixel(list(WORKED)) == pytest.approx(WORKED, abs=1e-6)


def test_awesome_indices_by_name_with_savis_soil_factor():
    expected = {"nbr": 0.23 / 0.37, "ndmi": 1 / 3, "gsavi": 1.5 * 0.25 / 0.85}
    assert at_pixel("NBR,ndmi,gsavi") == pytest.approx(expected)


def test_the_hunan_regression_as_a_users_formula():
    formulas = [
        "y = 5.6320995 - 0.005478*rededge1*10000 + 1.9034603*MSI_inverse",
        "volume=y^(1/0.3030303)",
    ]
    assert at_pixel("y,volume", formula=formulas) == pytest.approx(
        {"y": 4.50882, "volume": 144.01}, rel=1e-4
    )


def test_indices_that_need_reflectance_refuse_rasters_scaled_by_10000():
    assert at_pixel("ndvi,tvi,dvi", 1e4) == pytest.approx(
        {"ndvi": 0.764706, "tvi": 1.124591, "dvi": 2600}
    )
    with pytest.raises(
        SourceError, match=r"'evi' needs it from 0 to 1.*--reflectance-scale 0\.0001"
    ):
        at_pixel("evi", 1e4)
    assert at_pixel("evi,red", 1e4, reflectance_scale=1e-4) == pytest.approx(
        {"evi": 0.494297, "red": 0.04}
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"features": "nvdi"}, "Did you mean 'ndvi'"),
        ({"features": "nir_glcm_contrats_3"}, "Did you mean 'contrast'"),
        ({"features": "nir_mean_4"}, "not 4"),
        ({"features": "aspect_mean_3"}, "northness and eastness"),
        ({"features": "aspect_glcm_contrast_3"}, "northness and eastness"),
        ({"features": "nir_glcm_mean_3_glcm_mean_3"}, "texture of a texture"),
        ({"features": "slope"}, "--raster elevation=FILE"),
        ({"features": "bio1"}, "--raster bio1=FILE"),
        ({"features": "zz*"}, "matches 'zz"),
        ({"features": "a", "formula": ["a=b+1", "b=a"]}, "depends on itself"),
        ({"features": "a", "formula": "a=nir/redd"}, "'a' needs 'redd'.*Did you mean 'red'"),
        ({"features": "a", "formula": "a=__import__('os').getcwd()"}, "not arithmetic"),
        ({"features": "nir_mean_3", "classes": "nir"}, "class codes"),
        ({"features": "nir_glcm_mean_3", "range": "3,1"}, "a low and a high"),
    ],
)
def test_mistakes_in_names_say_what_is_wrong(settings, said):
    with pytest.raises((SourceError, SettingError), match=said):
        at_pixel(**settings)


def test_undefined_results_are_masked_not_zero():
    bands = {"nir": np.array([[0.0, 0.3]]), "red": np.array([[0.0, 0.0]])}
    found = computed("ndvi,rvi,odd", bands, formula="odd=log(red)+1")
    rasters.same(found, {"ndvi": [[np.nan, 1]], "rvi": [[np.nan] * 2], "odd": [[np.nan] * 2]})


def test_grey_levels_follow_the_stated_rule_and_are_stored():
    values = np.array([[-5.0, 0, 0.2499, 0.25, 0.999, 1, 7]]).repeat(3, axis=0).repeat(3, axis=1)
    found = computed("v_glcm_mean_3,v_glcm_correlation_3", {"v": values}, levels=4, range="0,1")
    assert found["v_glcm_mean_3"][1, 1::3].tolist() == [0, 0, 0, 1, 3, 3, 3]
    assert (found["v_glcm_correlation_3"][1, 1::3] == 1).all()
    rasters.write("in.tif", {"v": np.arange(10_000.0).reshape(100, 100)})
    made = gee_agb.make_features(raster="in.tif", features="v_glcm_asm_3", out="out.tif")
    assert made.manifest.stack.recipe.limits["v"] == pytest.approx((100, 9900), abs=60)


def test_palsar_is_calibrated_masked_and_despeckled():
    dn, quality = np.full((5, 9), 5000, "uint16"), np.full((5, 9), 255, "uint16")
    dn[2, 1], dn[2, 4], dn[2, 7], quality[0, 0] = 5400, 9000, 40_000, 100
    found = computed("hv", {"hv_dn": dn, "palsar_qa": quality})["hv"]

    def lee(centre):
        power = np.array([5000.0] * 8 + [centre]) ** 2
        variation = power.std() / power.mean()
        weight = math.exp(-(variation - 0.5) / (math.sqrt(1.5) - variation))
        return power.mean(), power.mean() * weight + centre**2 * (1 - weight), centre**2

    expected = 10 * np.log10([lee(5400)[0], lee(9000)[1], 40_000**2]) - 83
    np.testing.assert_allclose(found[2, 1::3], expected, rtol=1e-6)
    assert np.isnan(found[0, 0]) and found[4, 4] == pytest.approx(-9.0206, abs=1e-4)
    assert computed("hv", {"hv_dn": dn}, lee_window=1)["hv"][2, 1] == pytest.approx(
        20 * math.log10(5400) - 83
    )


@pytest.mark.parametrize(
    ("crs", "size"),
    [
        ("EPSG:32632", 30),
        ("EPSG:32630", 30),
        ("EPSG:3857", 100),
        ("EPSG:4326", 0.0005),
        ("EPSG:3035", 30),
    ],
)
@pytest.mark.parametrize("aspect", [20, 110, 200, 290])
def test_slope_and_aspect_are_true_in_any_crs(crs, size, aspect):
    west, north = Transformer.from_crs(4326, crs, always_xy=True).transform(5.5, 58.0)
    transform = rasters.north_up(size, west, north)
    x, y = rasterio.transform.xy(transform, *np.mgrid[:9, :9].reshape(2, -1))
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    bearing, _, metres = Geod(ellps="WGS84").inv(
        np.full(81, lon[40]), np.full(81, lat[40]), lon, lat
    )
    heights = 900 - metres * np.cos(np.radians(bearing - aspect)) * math.tan(math.radians(25))
    found = computed(
        "slope,aspect,northness,eastness", {"DEM": heights.reshape(9, 9)}, transform, crs
    )
    radians = math.radians(aspect)
    expected = {
        "slope": 25,
        "aspect": aspect,
        "northness": math.cos(radians),
        "eastness": math.sin(radians),
    }
    assert {name: band[4, 4] for name, band in found.items()} == pytest.approx(expected, abs=1e-3)
    assert np.isnan(found["slope"][0]).all()


def test_flat_ground_faces_nowhere():
    found = computed("slope,aspect,northness", {"elevation": np.full((3, 3), 7.0)})
    assert [band[1, 1] for band in found.values()] == [0, 0, 0]


def test_a_coarser_dem_is_smoothed_so_that_slope_has_no_stripes():
    rasters.write("dem.tif", np.arange(20.0)[None].repeat(20, axis=0) * 3, rasters.north_up(30))
    gee_agb.make_features(raster="dem.tif", scale=25, features="slope", out="out.tif")
    np.testing.assert_allclose(
        rasters.read("out.tif")["slope"][3:-3, 3:-3], math.degrees(math.atan(0.1)), atol=0.01
    )


def test_cosine_correction_flattens_a_lambertian_hill():
    rows, cols = np.mgrid[:30, :30]
    heights = 60 * np.sin(rows / 5) * np.cos(cols / 6)
    south, east = np.gradient(heights, 25)
    zenith, azimuth = np.radians([40, 150])
    light = np.cos(zenith) - np.sin(zenith) * (east * np.sin(azimuth) - south * np.cos(azimuth))
    seen = 0.3 * light / np.sqrt(1 + east**2 + south**2) / np.cos(zenith)
    on_meridian = rasters.north_up(west=499_625)
    rasters.write("dem.tif", heights, on_meridian)
    rasters.write(
        "scenes/L2A_20200601.tif",
        {"B8": seen},
        on_meridian,
        tags={"SUN_ELEVATION": 50, "SUN_AZIMUTH": 150},
    )
    source = {"scenes": "scenes", "raster": "dem.tif", "cloud_mask": "none"}
    for method in ("cosine", "c"):
        gee_agb.composite(**source, topographic=method, out="out.tif")
        np.testing.assert_allclose(rasters.read("out.tif")["nir"][1:-1, 1:-1], 0.3, atol=2e-4)
