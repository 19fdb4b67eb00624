"""The asset root, image assets, Drive, and the catalogue's datasets as they change."""

import datetime as dt

import ee
import numpy as np
import pytest
import rasterio
import shapely

from tests.standin import Switches

from .helpers import CRS, MASKED, band, points, properties, refused, row, transform, upload
from .test_exports import ASSETS, VALUES, failure, finish

DAY = dt.date(2020, 1, 1)


def to_asset(image, name, size="5x3", **options):
    place = {"crs": CRS, "crsTransform": transform(), "dimensions": size}
    return ee.batch.Export.image.toAsset(image, "task", f"{ASSETS}/{name}", **place | options)


def to_drive(image, **options):
    place = {"crs": CRS, "crsTransform": transform(), "dimensions": "5x3"}
    return ee.batch.Export.image.toDrive(image, "task", **place | options)


def test_nothing_is_stored_until_the_root_is_created(service):
    service.has_asset_root = False
    missing = f"Asset '{ASSETS}' does not exist"
    for call in (ee.data.getAsset, ee.data.listAssets, lambda x: ee.data.createFolder(f"{x}/a")):
        with refused(missing):
            call(ASSETS)
    assert missing in failure(to_asset(ee.Image(1), "a"))
    service.switches = Switches(asset_root_listing="empty", asset_refusal="start")
    assert ee.data.listAssets(ASSETS) == {"assets": []}
    with refused(missing):
        to_asset(ee.Image(1), "a").start()

    ee.data.createFolder(f"{ASSETS}/")
    assert "error" not in finish(to_asset(ee.Image(1), "a"))
    assert ee.data.getAssetRootQuota(ASSETS)["asset_count"] == {"usage": 1, "limit": 10_000}
    with refused("Cannot overwrite"):
        ee.data.createFolder(ASSETS)


def test_an_image_asset_keeps_bands_masks_and_plain_properties(service):
    image = upload(service, [1.5, MASKED]).addBands(ee.Image(7).toByte().rename("class"))
    finish(to_asset(image.set({"note": "x", "list": [1], "system:time_start": 1000}), "a"))
    stored, asset = ee.Image(f"{ASSETS}/a"), ee.data.getAsset(f"{ASSETS}/a")
    assert row(stored, 2) == [1.5, MASKED]
    assert row(stored.select("class"), 6) == [7] * 5 + [MASKED]
    assert (asset["properties"], asset["startTime"]) == ({"note": "x"}, "1970-01-01T00:00:01Z")
    assert asset["bands"][1]["dataType"] == {"precision": "INT", "range": {"max": 255}}
    assert asset["bands"][0]["grid"]["dimensions"] == {"width": 5, "height": 3}
    assert stored.projection().getInfo()["transform"] == transform()


@pytest.mark.parametrize(
    ("policy", "value"), [(None, 4), ("sample", 5), ("mode", 1), ("min", 1), ("max", 9)]
)
def test_classes_are_averaged_unless_the_policy_says_otherwise(service, policy, value):
    classes = upload(service, [[5, 1], [1, 9]], "uint8")
    finish(to_asset(classes, "a", "2x2", pyramidingPolicy=policy and {"b": policy}))
    assert row(ee.Image(f"{ASSETS}/a"), scale=20) == [value]


def test_policies_are_checked():
    with refused("pyramiding_policy"):
        to_asset(ee.Image(1), "a", pyramidingPolicy={".default": "nearest"}).start()
    assert "missing" in failure(to_asset(ee.Image(1), "a", pyramidingPolicy={"x": "mode"}))


def test_overwriting_must_be_asked_for_and_moves_the_version():
    def stamps():
        version = ee.Image(f"{ASSETS}/a").get("system:version").getInfo()
        return version, ee.data.getAsset(f"{ASSETS}/a")["updateTime"]

    finish(to_asset(ee.Image(1), "a"))
    before = stamps()
    assert "Cannot overwrite" in failure(to_asset(ee.Image(2), "a"))
    assert stamps() == before
    finish(to_asset(ee.Image(2), "a", overwrite=True))
    assert row(ee.Image(f"{ASSETS}/a")) == [2]
    assert not set(stamps()) & set(before)
    ee.data.createFolder(f"{ASSETS}/f")
    assert "Cannot overwrite" in failure(to_asset(ee.Image(2), "f", overwrite=True))


def test_a_collection_holds_images_and_a_folder_is_not_one(service):
    name = f"{ASSETS}/c"
    ee.data.createAsset({"type": "ImageCollection"}, name, {"stack": "{}"})
    for n in (1, 2):
        finish(to_asset(ee.Image(n).set("n", n), f"c/block{n}"))
    blocks = ee.ImageCollection(name)
    assert blocks.aggregate_array("system:index").getInfo() == ["block1", "block2"]
    assert (row(blocks.mosaic()), blocks.get("stack").getInfo()) == ([2], "{}")
    (listed,) = ee.data.listImages({"parent": name, "properties": ["n>=2"]})["images"]
    assert (listed["id"], listed["properties"]) == (f"{name}/block2", {"n": 2})
    with refused("cannot hold"):
        ee.data.createFolder(f"{name}/inner")
    ee.data.createFolder(f"{ASSETS}/f")
    with refused("is not an ImageCollection"):
        ee.ImageCollection(f"{ASSETS}/f").size().getInfo()
    assert "properties" not in ee.data.listAssets(ASSETS)["assets"][0]
    service.switches = Switches(folder_listing="full")
    assert "properties" in ee.data.listAssets(ASSETS)["assets"][0]


def test_an_update_changes_only_what_its_mask_names():
    name = f"{ASSETS}/a"
    finish(to_asset(ee.Image(1).set({"kept": 1, "gone": 2}), "a"))
    new = {"properties": {"new": "x", "ignored": 3}}
    ee.data.updateAsset(name, new, ["properties.new", "properties.gone"])
    assert ee.Image(name).toDictionary().getInfo() == {"kept": 1, "new": "x"}
    ee.data.updateAsset(name, new, ["properties"])
    assert ee.data.getAsset(name)["properties"] == new["properties"]


def test_drive_gets_shards_with_a_dash_and_needs_no_billing(service):
    service.shard_size, service.billing = 4, False
    finish(to_drive(upload(service, VALUES), folder="maps/2020", fileNamePrefix="agb"))
    paths = sorted((service.drive / "maps_2020").iterdir())
    assert [x.name for x in paths] == [f"agb-0000000000-000000000{col}.tif" for col in (0, 4)]
    with rasterio.open(paths[1]) as file:
        np.testing.assert_array_equal(file.read(1), VALUES[:, 4:])
    finish(ee.batch.Export.table.toDrive(points([(0, 0)]), "plots", selectors=["n"]))
    assert (service.drive / "plots.csv").read_text() == "n\n0\n"


@pytest.mark.parametrize(("setting", "copies"), [("both", ["task (1).tif"]), ("replaced", [])])
def test_drive_can_hold_two_files_of_one_name(service, setting, copies):
    service.switches = Switches(drive_same_name=setting)
    for _ in range(2):
        finish(to_drive(ee.Image(1)))
    assert sorted(x.name for x in service.drive.iterdir()) == [*copies, "task.tif"]


@pytest.mark.parametrize("setting", ["fixed", "follows"])
def test_a_withdrawn_scene_is_silently_missing_from_its_collection(service, setting):
    service.switches = Switches(collection_version=setting)
    for index in "ab":
        service.add_scene("scenes", index, DAY, {"b": band([1])})
    before = ee.data.getAsset("scenes")["updateTime"]
    service.withdraw("scenes/b")
    wanted = ee.ImageCollection("scenes").filter(ee.Filter.inList("system:index", ["a", "b"]))
    assert wanted.size().getInfo() == 1
    with refused("not found"):
        ee.Image("scenes/b").getInfo()
    assert (ee.data.getAsset("scenes")["updateTime"] == before) == (setting == "fixed")


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("COPERNICUS/S2_SR_HARMONIZED", "CLOUDY_PIXEL_PERCENTAGE"),
        ("LANDSAT/LC08/C02/T1_L2", "CLOUD_COVER"),
    ],
)
def test_scenes_are_filtered_by_cloud(service, name, key):
    def kept(test):
        found = ee.ImageCollection(name).filter(test(key, 90))
        return found.aggregate_array("system:index").getInfo()

    bands = {"b": band([1])}
    service.add_scene(name, "clear", DAY, bands)
    service.add_scene(name, "edge", DAY, bands, cloud=90)
    service.add_scene(name, "overcast", DAY, bands, cloud=99)
    service.add_scene(name, "unknown", DAY, bands, {key: None})
    assert kept(ee.Filter.lt) == ["clear"]
    assert kept(ee.Filter.lte) == ["clear", "edge", "unknown"]
    service.switches = Switches(negated_missing="fails")
    assert kept(ee.Filter.lte) == ["clear", "edge"]


def test_gedi_shots_lie_off_the_centres_of_their_pixels(service):
    name, shot = "LARSE/GEDI/GEDI04_A_002_MONTHLY", {"lon": 111.0001, "lat": 27.0, "agbd": 80.5}
    service.add_gedi(name, "month", DAY, [shot, shot | {"lon": 111.001}], CRS)
    image = ee.ImageCollection(name).first().addBands(ee.Image.pixelLonLat())
    first, _ = properties(image.sample())
    assert (first["lon_lowestmode"], first["lat_lowestmode"], first["agbd"]) == (111.0001, 27, 80.5)
    assert 1e-6 < abs(first["longitude"] - 111.0001) < 1.3e-4


@pytest.mark.parametrize(("setting", "names"), [("prefectures", "P"), ("counties", "AB")])
def test_the_second_level_of_gaul(service, setting, names):
    service.switches = Switches(gaul_level2=setting)
    service.add_gaul(
        (shapely.box(n, 0, n + 1, 1), "China", "Hunan", "P", name) for n, name in enumerate("AB")
    )
    units = ee.FeatureCollection("FAO/GAUL/2025/level2")
    assert units.aggregate_array("GAUL2_NAME").getInfo() == list(names)
    assert properties(ee.FeatureCollection("FAO/GAUL/2015/level1")) == [
        {"ADM0_NAME": "China", "ADM1_NAME": "Hunan", "ADM1_CODE": 1}
    ]
