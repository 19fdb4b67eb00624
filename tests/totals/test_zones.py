import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from gee_agb.errors import AgbError, OutputError, SettingError, SourceError
from gee_agb.geo.grid import Window
from gee_agb.steps.totals import make_totals
from gee_agb.totals.zones import PolygonZones
from tests import rasters
from tests.totals.study import box, write_zones

VALUES = np.float32(np.random.default_rng(0).uniform(10, 300, (40, 48)))


@pytest.fixture
def plain(tmp_path, monkeypatch):
    """A map that is read in several tiles."""
    monkeypatch.setattr("gee_agb.totals.map_file.WIDEST_TILE_M", 450)
    return rasters.write(tmp_path / "map.tif", VALUES)


def painted(zones, count, grid):
    image = np.zeros((count, *grid.shape), int)
    for tile in grid.tiles(7, 5):
        keys, runs = zones.runs(tile)
        for zone, row, start, end in runs:
            image[keys[zone], tile.row + row, tile.col + start : tile.col + end] += 1
    return image


@given(st.integers(0, 10_000))
def test_runs_hold_the_pixels_whose_centres_are_in_a_polygon(seed):
    random, grid = np.random.default_rng(seed), Window(0, 0, 20, 17)
    tangles = shapely.polygons(random.uniform(-5, 25, (3, 9, 2)))  # with holes and many parts
    shapes = shapely.make_valid(tangles, method="structure", keep_collapsed=False)
    rows, cols = np.mgrid[:20, :17] + 0.5
    expected = [shapely.contains_xy(shape, cols, rows) for shape in shapes]
    np.testing.assert_array_equal(painted(PolygonZones("", "abc", shapes, grid), 3, grid), expected)


def test_neighbours_whose_borders_pass_through_pixel_centres_share_no_pixel_and_miss_none():
    grid, middle = Window(0, 0, 9, 9), (4.5, 4.5)
    ring = [(0, 0), (4.5, 0), (9, 0), (9, 4.5), (9, 9), (4.5, 9), (0, 9), (0, 4.5)]
    shapes = shapely.polygons([[middle, ring[at - 1], ring[at]] for at in range(8)])
    zones = PolygonZones("", "abcdefgh", shapes, grid)
    assert (painted(zones, 8, grid).sum(axis=0) == 1).all()
    assert not zones.overlap


@pytest.mark.parametrize(("name", "crs"), [("县.gpkg", "EPSG:4326"), ("z.shp", "EPSG:4547")])
def test_zones_add_up_and_their_names_stay_text(plain, tmp_path, name, crs):
    shapes = [box(0, 0, 40, 20), box(0, 20, 40, 96), box(500, 500, 600, 600)]
    names = ["安化县", "=1+1", "far away"]
    zones = write_zones(tmp_path / name, shapes, crs, code=[7, 8, 9], kind=["a"] * 3, NAME=names)
    found = make_totals(plain, zones=zones, out=tmp_path / "totals.csv")
    west, east = found.zones
    assert (west.name, east.name) == ("安化县", "=1+1")
    assert (west.mean, east.mean) == pytest.approx(
        (VALUES[:, :20].mean(), VALUES[:, 20:].mean()), 1e-5
    )
    assert west.total + east.total == pytest.approx(found.total, rel=1e-12)
    assert (west.share_on_map, east.share_on_map) == pytest.approx((1, 28 / 76), 1e-3)
    assert "covers only part of =1+1" in found.notes[-1]
    table = pd.read_csv(tmp_path / "totals.csv")
    assert table["zone"].tolist() == ["Whole map", "安化县", "'=1+1"]
    assert table["total"].tolist() == pytest.approx([found.total, west.total, east.total])


def test_overlapping_zones_each_keep_their_pixels_and_one_name_is_one_zone(plain, tmp_path):
    shapes = [box(0, 0, 40, 48), box(0, 0, 10, 10), box(5, 0, 20, 10), None]
    zones = write_zones(tmp_path / "z.gpkg", shapes, id=[1, 2, 3, 4], kind=["all", "b", "b", "b"])
    found = make_totals(plain, zones=zones, zone_column="Kind")
    assert [zone.mean for zone in found.zones] == pytest.approx(
        [found.mean, VALUES[:20, :10].mean()], 1e-5
    )
    assert "Zones overlap" in found.notes[-1]
    assert [zone.name for zone in make_totals(plain, zones=zones).zones] == ["1", "2", "3"]


@pytest.mark.parametrize("crs", [rasters.UTM, "EPSG:4326"])
def test_a_border_that_crosses_itself_keeps_all_that_it_encloses(plain, tmp_path, crs):
    west, south, east, north = box(0, 0, 40, 48).bounds
    bow_tie = shapely.Polygon([(west, south), (east, north), (east, south), (west, north)])
    found = make_totals(plain, zones=write_zones(tmp_path / "z.gpkg", [bow_tie], crs))
    assert found.zones[0].area_ha == pytest.approx(found.area_ha / 2, 0.02)


def test_zones_come_back_as_polygons_with_their_figures(plain, tmp_path, cli, here):
    shapes = [box(0, 20, 40, 96), box(500, 500, 600, 600), box(0, 0, 10, 20), box(30, 0, 40, 20)]
    names = ["安化县", "far away", "=1+1", "=1+1"]
    zones = write_zones(tmp_path / "z.gpkg", shapes, "EPSG:4326", name=names)
    found = make_totals(plain, zones=zones, zone_column="name")
    for _ in range(2):  # its own earlier output is replaced
        cli("totals", plain, "--zones", zones, "--zone-column", "name", "--out", "县.gpkg")
    for layer in (found.geodataframe, gpd.read_file("县.gpkg")):
        assert layer.crs == rasters.UTM
        assert layer["zone"].tolist() == ["安化县", "=1+1"]
        assert layer["total"].tolist() == [zone.total for zone in found.zones]
        assert layer["lower"].dtype == float
        expected = [box(0, 20, 40, 48), shapes[2] | shapes[3]]
        assert (shapely.hausdorff_distance(layer.geometry, expected) < 0.1).all()


def test_a_geopackage_needs_polygons_and_replaces_no_other_layer(plain, tmp_path):
    classes = rasters.write(tmp_path / "types.tif", np.ones(VALUES.shape, "uint8"))
    for zones in (None, classes):
        with pytest.raises(SettingError, match="polygons"):
            make_totals(plain, zones=zones, out=tmp_path / "totals.gpkg")
    with pytest.raises(SettingError, match="polygons"):
        _ = make_totals(plain, zones=classes).geodataframe
    zones, roads = (
        write_zones(tmp_path / name, [box(0, 0, 9, 9)]) for name in ("z.gpkg", "r.gpkg")
    )
    with pytest.raises(OutputError, match="would delete r"):
        make_totals(plain, zones=zones, out=roads)


def test_a_raster_of_classes_on_another_grid(plain, tmp_path):
    classes = np.uint8([[1, 2], [2, 255]])
    path = rasters.write(tmp_path / "types.tif", classes, rasters.north_up(500), nodata=255)
    found = make_totals(plain, zones=path, zone_names="1=杉木")
    second = np.mean([VALUES[:20, 20:40], VALUES[20:, :20]])
    assert {zone.name: zone.mean for zone in found.zones} == pytest.approx(
        {"杉木": VALUES[:20, :20].mean(), "2": second}, 1e-5
    )
    assert "37.5% of the area lies in no zone." in found.notes


def test_what_cannot_be_zones_is_refused(plain, tmp_path):
    far = write_zones(tmp_path / "far.gpkg", [box(500, 500, 600, 600)])
    points = write_zones(
        tmp_path / "points.gpkg", [box(0, 0, 4, 4).centroid, box(0, 0, 4, 8).centroid]
    )
    wrong = {far: "No zone of far.gpkg", points: "no polygons", plain: "not hold classes"}
    for zones, message in (wrong | {"county": "Did you mean 'counties'"}).items():
        with pytest.raises(AgbError, match=message):
            make_totals(plain, zones=zones)


def test_counties_come_from_earth_engine(plain, service):
    boxes = [box(-9, -9, 50, 10), box(-9, 10, 50, 20), box(-9, 20, 50, 60), box(900, 0, 990, 9)]
    shapes = gpd.GeoSeries(boxes, crs=rasters.UTM).to_crs(4326)
    names = [("Anhua", "Hunan"), ("Linxi", "Hunan"), ("Linxi", "Hubei"), ("Far", "Hunan")]
    about = [{"GAUL2_NAME": a, "GAUL1_NAME": b, "GAUL2_CODE": n} for n, (a, b) in enumerate(names)]
    service.add_table("FAO/GAUL/2025/level2", list(zip(shapes, about, strict=True)))
    means = {zone.name: zone.mean for zone in make_totals(plain, zones="counties").zones}
    expected = {
        "Anhua": VALUES[:, :10],
        "Linxi, Hunan": VALUES[:, 10:20],
        "Linxi, Hubei": VALUES[:, 20:],
    }
    assert means == pytest.approx({name: part.mean() for name, part in expected.items()}, 1e-5)
    service.add_table("FAO/GAUL/2025/level2", [(shapes[3], about[3])])
    with pytest.raises(SourceError, match="no counties"):
        make_totals(plain, zones="counties")


def test_zones_in_a_local_system_on_a_map_of_the_world(tmp_path):
    place = rasterio.Affine(1, 0, -180, 0, -1, 90)
    path = rasters.write(tmp_path / "map.tif", np.ones((180, 360), "uint8"), place, "EPSG:4326")
    square = gpd.GeoSeries([shapely.box(110, 26, 113, 28)], crs=4326).to_crs(rasters.UTM)
    (zone,) = make_totals(path, zones=write_zones(tmp_path / "z.gpkg", square)).zones
    assert zone.area_ha == pytest.approx(square.area[0] / 1e4, 0.002)
