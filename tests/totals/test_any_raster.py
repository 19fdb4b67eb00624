"""Totals of GeoTIFFs from elsewhere."""

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer

from gee_agb.errors import OutputError, SettingError, SourceError
from gee_agb.steps.totals import make_totals
from tests import rasters

PIXEL_HA = 0.0625 / 0.9996**2 / (1 + (60 / 6371) ** 2)  # UTM's scale, 60 km off its meridian
WEST, SOUTH, EAST, NORTH = 110.0, 52.0, 112.0, 54.0


def true_area_ha(outline):
    return abs(Geod(ellps="WGS84").geometry_area_perimeter(outline.segmentize(0.01))[0]) / 1e4


@pytest.mark.parametrize("crs", ["EPSG:32649", "EPSG:4326", "EPSG:3857"])
def test_a_constant_map_has_one_total_in_every_coordinate_system(tmp_path, crs):
    bounds = Transformer.from_crs(4326, crs, always_xy=True).transform_bounds(
        WEST, SOUTH, EAST, NORTH
    )
    place = rasterio.transform.from_bounds(*bounds, 700, 700)
    x, y = place * np.meshgrid(np.arange(700) + 0.5, np.arange(700) + 0.5)
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    inside = (lon > WEST) & (lon < EAST) & (lat > SOUTH) & (lat < NORTH)
    path = rasters.write(
        tmp_path / "map.tif", np.float32(np.where(inside, 100, np.nan)), place, crs
    )
    found = make_totals(path)
    expected = 100 * true_area_ha(shapely.box(WEST, SOUTH, EAST, NORTH))
    assert found.total == pytest.approx(expected, rel=1e-3)  # its edge is drawn in whole pixels
    assert found.mean == pytest.approx(100)
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    edge = shapely.box(*bounds).segmentize((bounds[2] - bounds[0]) / 200)
    whole = true_area_ha(shapely.transform(edge, to_degrees, interleaved=False))
    assert found.ledger.region_ha == pytest.approx(whole, rel=1e-5)


def test_the_whole_earth_has_its_area(tmp_path):
    place = rasterio.Affine(2, 0, -180, 0, -2, 90)
    path = rasters.write(tmp_path / "map.tif", np.ones((90, 180), "uint8"), place, "EPSG:4326")
    assert make_totals(path).area_ha == pytest.approx(51_006_562_172, rel=1e-3)


@pytest.mark.parametrize("turn", ["south-up", "rotated"])
def test_a_turned_raster_gives_what_the_upright_one_does(tmp_path, turn):
    values = np.float32(np.random.default_rng(0).uniform(0, 300, (40, 30)))
    upright = rasterio.Affine(0.05, 0, 110, 0, -0.05, 60)
    turned, place = {
        "south-up": (values[::-1], rasterio.Affine(0.05, 0, 110, 0, 0.05, 58)),
        "rotated": (values.T, rasterio.Affine(0, 0.05, 110, -0.05, 0, 60)),
    }[turn]
    one = make_totals(rasters.write(tmp_path / "a.tif", values, upright, "EPSG:4326"))
    other = make_totals(rasters.write(tmp_path / "b.tif", turned, place, "EPSG:4326"))
    assert other.total == pytest.approx(one.total, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "fill", "declared"),
    [
        ("float32", np.nan, None),
        ("float32", -9999, None),
        ("float32", -3.4e38, None),
        ("float64", np.inf, None),
        ("int16", -32768, None),
        ("int16", 32767, None),
        ("uint16", 65535, None),
        ("uint8", 255, 255),
        ("float32", 0, 0),
    ],
)
def test_no_data_is_neither_area_nor_zero(tmp_path, kind, fill, declared):
    values = np.full((10, 10), 80, kind)
    values[:3] = fill
    found = make_totals(rasters.write(tmp_path / "map.tif", values, nodata=declared))
    assert (found.mean, found.area_ha) == pytest.approx((80, 70 * PIXEL_HA), rel=1e-4)
    assert found.ledger.no_prediction_ha == pytest.approx(30 * PIXEL_HA, rel=1e-4)


def test_zero_is_a_value_unless_the_user_says_otherwise(tmp_path):
    path = rasters.write(tmp_path / "map.tif", np.float32([[0, 0], [60, 100]]))
    assert make_totals(path).mean == pytest.approx(40, rel=1e-5)
    assert "--map-nodata 0" in make_totals(path).notes[-1]
    assert make_totals(path, map_nodata=0).mean == pytest.approx(80)


def test_json_has_the_fixed_fields_and_nothing_is_called_forest(tmp_path, cli):
    path = rasters.write(tmp_path / "map.tif", np.full((4, 4), 50, "float32"))
    found = cli("totals", path, "--json").json
    assert found["total"] == pytest.approx(found["mean"] * found["area_ha"])
    assert [found[key] for key in ("lower", "upper", "unit", "carbon_mg")] == [None] * 4
    assert found["covers"] == "land"
    text = cli("totals", path).out
    assert "forest" not in text.lower().replace("no forest mask", "")
    assert "only if its values are per hectare" in text


@pytest.mark.parametrize(
    ("unit", "mean", "total_unit", "carbon_each"),
    [
        ("t/ha", 5, "Mg", 0.47),
        ("kg/m2", 50, "Mg", 0.47),
        ("m3/mu", 75, "m3", None),
        ("m2/ha", 5, "m2", None),
    ],
)
def test_units(tmp_path, unit, mean, total_unit, carbon_each):
    found = make_totals(
        rasters.write(tmp_path / "map.tif", np.full((4, 4), 5, "int16")), map_unit=unit
    )
    assert (found.mean, found.total_unit) == (pytest.approx(mean), total_unit)
    assert found.carbon_mg == (carbon_each and pytest.approx(found.total * carbon_each))


def test_heights_have_a_mean_but_no_total_and_scales_are_applied(tmp_path):
    path = rasters.write(tmp_path / "map.tif", np.full((4, 4), 215, "int16"))
    with rasterio.open(path, "r+") as file:
        file.units, file.scales = ["m"], [0.1]
    found = make_totals(path)
    assert (found.mean, found.total) == (pytest.approx(21.5), None)
    with pytest.raises(SettingError, match="is in m, not Mg/ha"):
        make_totals(path, map_unit="Mg/ha")


def test_carbon_from_volume_states_its_factors(tmp_path):
    path = rasters.write(tmp_path / "map.tif", np.full((4, 4), 100, "int16"))
    found = make_totals(path, map_unit="m3/ha", bcef=0.8, root_ratio=0.25, carbon_fraction=0.5)
    assert found.co2e_mg == pytest.approx(found.total * 0.5 * 44 / 12)
    assert "0.8 Mg of biomass per m³, roots at 0.25 of it, carbon fraction 0.5" in str(found)


def test_the_gap_to_an_official_figure_is_split_with_nothing_left_over(tmp_path):
    path = rasters.write(tmp_path / "map.tif", np.full((4, 4), 93, "int16"))
    area = make_totals(path).area_ha / 0.69
    official = make_totals(path, official_total=100 * area, official_area_ha=area).official
    assert (official.area_ratio, official.mean_ratio) == pytest.approx((0.69, 0.93))
    assert official.ratio == pytest.approx(0.69 * 0.93)
    assert official.area_part + official.mean_part == pytest.approx(official.difference)


def test_rasters_that_cannot_be_summed_say_why(tmp_path):
    ones = np.ones((4, 4), "float32")
    with pytest.raises(SourceError, match="no pixel with a value"):
        make_totals(rasters.write(tmp_path / "empty.tif", ones * np.nan))
    with pytest.raises(SourceError, match="does not place it on the Earth"):
        make_totals(rasters.write(tmp_path / "metres.tif", ones, crs="EPSG:4326"))
    two = rasters.write(tmp_path / "two.tif", {"error": ones, "agb": 7 * ones})
    with pytest.raises(SourceError, match="map_band=1"):
        make_totals(two)
    assert make_totals(two, map_band=2).mean == pytest.approx(7)
    with pytest.raises(OutputError, match="CSV"):
        make_totals(two, map_band=2, out=two)
    whole = rasters.write(tmp_path / "cut.tif", np.ones((300, 300), "float32"))
    whole.write_bytes(whole.read_bytes()[:200_000])
    with pytest.raises(SourceError, match="damaged"):
        make_totals(whole)


@pytest.mark.parametrize(("across", "down"), [(10.5, 0), (-10.5, 0), (0, 10.5), (10.5, 0.5)])
def test_tiles_that_lie_half_a_pixel_apart_lose_no_pixel(tmp_path, across, down):
    moved = rasters.north_up() * rasterio.Affine.translation(across, down)
    first = rasters.write(tmp_path / "a.tif", np.full((10, 10), 100.0))
    second = rasters.write(tmp_path / "b.tif", np.full((10, 10), 200.0), moved)
    apart = make_totals(first).total + make_totals(second).total
    assert make_totals([first, second]).total == pytest.approx(apart, 1e-4)
