"""What is made of the providers' own recorded items. None of their addresses is opened."""

import pytest
import shapely

from gee_agb.features.settings import SourceSettings
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import lattice, utm_crs
from gee_agb.sources.stac.items import Entry, footprint, observations, usable
from gee_agb.sources.stac.search import search_boxes
from gee_agb.web import address
from tests.catalog_standin import recorded

NOWHERE = "http://127.0.0.1:1"
MSI = "coastal blue green red rededge1 rededge2 rededge3 nir nir_narrow water_vapour swir1 swir2"
NUMBERS = "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B11 B12 SCL"


def entries(name):
    reply = recorded(f"{name}.json", NOWHERE)
    return [Entry(item) for item in reply.get("features", [reply])]


def scene_of(entry):
    grid = lattice(utm_crs(footprint(entry.item, 0).bounds), (5e5, 4e6), (20, 20))
    return entry.scene(grid, BandFile(path=""), SourceSettings())


@pytest.mark.parametrize(
    ("name", "offset", "zenith"),
    [
        ("planetary-s2-2019", 0, 37.913),
        ("planetary-s2-2024", -1000, 33.662),
        ("earth-search-s2-c1", -1000, 31.350),
        ("earth-search-s2-landsat", 0, 47.381),  # it states -0.1, and has taken it off
    ],
)
def test_sentinel2(data, name, offset, zenith):
    scene = scene_of(entries(name)[0])
    assert scene.product == "s2-l2a" and list(scene.files) == [*MSI.split(), "scl"]
    for (band, file), number in zip(scene.files.items(), NUMBERS.split(), strict=True):
        assert number in file.path.rpartition("/")[2] and file.path.endswith(".tif")
        assert (file.scale, file.offset, file.nodata) == (1, offset * (band != "scl"), (0,))
    assert scene.values["sun_zenith"] == pytest.approx(zenith, abs=1e-3)
    assert scene.bounds[2] - scene.bounds[0] == pytest.approx(109_800, rel=0.01)


@pytest.mark.parametrize("name", ["planetary-landsat-items", "usgs-landsat9"])
def test_landsat(data, name):
    entry = entries(name)[0]
    scene = scene_of(entry)
    endings = [file.path.rpartition("_T1_")[2] for file in scene.files.values()]
    assert endings == [*(f"SR_B{n}.TIF" for n in range(1, 8)), "QA_PIXEL.TIF", "QA_RADSAT.TIF"]
    assert scene.product == "landsat9" and entry.scaling("nir") == (2.75e-5, -0.2)
    assert {(file.scale, file.offset) for file in scene.files.values()} == {(1, 0)}
    assert 0.5 < scene.filled < 0.8  # the scene lies aslant in its file


def test_tiers_and_charged_files(data):
    for entry in entries("planetary-landsat-items"):
        assert entry.is_tier1 == entry.item["id"].endswith("T1")
    with pytest.raises(Exception, match="files of landsat-c2-l2 at Earth Search are not free"):
        usable(entries("earth-search-s2-landsat"), "Earth Search")


def test_one_pass_in_two_collections_is_read_once(data):
    pages = entries("earth-search-search-page1") + entries("earth-search-search-page2")
    found = [entry for entry in pages if entry.product == "s2-l2a"]
    passes = observations(found)
    assert len(found) > len(passes) == len({entry.about["grid:code"] for entry in found})
    assert {len(parts) for parts in passes} == {1}
    assert {entry.product for entry in pages} == {"s2-l2a", "s2-l1c", ""}  # and Sentinel-1


def test_an_s3_address_in_a_free_bucket(monkeypatch):
    monkeypatch.setenv("GEE_AGB_S3_URL", "http://{bucket}.localhost:1")
    assert address("s3://dem-30m/a b/c.tif") == "http://dem-30m.localhost:1/a%20b/c.tif"


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(179.5, -17, 180.5, -16),
        shapely.box(-180.5, -17, -179.5, -16),
        shapely.Polygon([(179.5, -17), (-179.5, -17), (-179.5, -16), (179.5, -16)]),
        shapely.box(179.5, -17, 180, -16) | shapely.box(-180, -17, -179.5, -16),
    ],
)
def test_an_outline_across_the_antimeridian_however_it_is_written(shape):
    found = footprint({"geometry": shapely.geometry.mapping(shape)}, 179)
    assert found.equals(shapely.box(179.5, -17, 180.5, -16))


def test_boxes_stay_within_180_degrees():
    assert search_boxes((110, 1, 112, 2)) == [(110, 1, 112, 2)]
    assert search_boxes((179, 1, 181, 2)) == [(179, 1, 180, 2), (-180, 1, -179, 2)]
    assert search_boxes((180.5, 1, 181, 2)) == [(-180, 1, -179, 2), (179.99, 1, 180, 2)]
