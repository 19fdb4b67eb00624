"""Exports with no bucket: to an asset and to Drive, in a new project that refuses some starts."""

import shutil
from pathlib import Path

import ee
import pytest

import gee_agb
from gee_agb.errors import AgbError, OutputError, ServiceError
from tests import rasters
from tests.standin import Switches, switch_variants
from tests.world import flags

ASSETS = "projects/demo-project/assets"
PLACES = {"asset": {"to_asset": "maps/nir"}, "drive": {"drive": "exports"}}
SWITCHES = switch_variants("asset_", "folder_", "drive_", "duplicate", "export_")


@pytest.fixture
def job(world, service):
    """Four blocks of two features, in a project that has no asset root and no billing."""
    service.has_asset_root = service.billing = False
    return world.server | {"features": "nir,landcover", "block_size": 20}


@pytest.fixture
def expected(job):
    return rasters.read(gee_agb.make_features(**job, out="direct.tif").path)


def fetched(service, place):
    folder = service.drive / "exports" if place == "drive" else None
    return rasters.read(gee_agb.fetch(folder, out="joined.tif").path)


def blocks(service):
    named = (one["metadata"]["description"] for one in service.operations.values())
    return [name for name in named if "record" not in name]


def test_plots_go_to_the_same_map_by_bucket_asset_and_drive(world, service, cli, monkeypatch):
    cli("sample", world.folder / "plots.csv", *flags(world.server), "--features", "nir,red,slope")
    cli("train", "table.csv", "--model", "rf", "--set", "rf.trees=9", "--folds", "2")
    mapping = "map", "model.agb", "--set", "block_size=20"
    cli(*mapping, "--bucket", "forest", "--out", "bucket.tif")

    service.has_asset_root = service.billing = False
    service.switches = Switches(refused_start_uses_id=True)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", service.url)
    assert "--to-asset or --drive" in cli(*mapping, "--bucket", "forest/b", fails=True).err
    monkeypatch.setattr("gee_agb.engines.earthengine.classifiers.REPEATED_TEXT_BYTES", 0)
    for where in (("--to-asset", "agb"), ("--drive", "agb maps")):
        for kind in ("queue_full", "rate_limit", "queue_full"):
            service.fail_next(kind, method="image:export")
            service.fail_next(kind, method="table:export")
        assert "4 queued" in cli(*mapping, *where).out
        assert "4 done" in cli("tasks", "--follow").out
    assert "download and unzip" in cli("fetch", "--out", "early.tif", fails=True).err
    assert len([name for name in blocks(service) if "trees" not in name]) == 12

    monkeypatch.setenv("GEE_AGB_HOME", "another machine")
    shutil.copytree(service.drive / "agb maps", "Downloads/part 1/agb maps")
    cli("fetch", f"{ASSETS}/agb", "--out", "asset.tif")
    cli("fetch", "Downloads", "--out", "drive.tif")
    for name in ("asset", "drive"):
        for ending in (".tif", ".manifest.json", ".sample.csv"):
            assert Path(name + ending).read_bytes() == Path("bucket" + ending).read_bytes()
    assert "Deleted 1 asset" in cli("tasks", "--delete-trees").out
    left = ee.data.listAssets(ASSETS)["assets"]
    assert [one["name"].rpartition("/")[2] for one in left] == ["agb", "agb_record"]


@pytest.mark.parametrize("place", PLACES)
def test_a_trial_a_failure_and_a_split_work_as_for_a_bucket(job, service, expected, place):
    job |= PLACES[place]
    assert gee_agb.make_features(**job, trial=True).tasks == {"done": 1}
    service.fail_task("User memory limit exceeded.", matching="r20-c20-20x20")
    service.fail_task("Something else.", matching="r20-c0")
    assert gee_agb.make_features(**job).tasks == {"done": 1, "queued": 3}
    with pytest.raises(ServiceError, match="r20-c0"):
        gee_agb.tasks(follow=True)
    with pytest.raises(OutputError, match="lacks 1 of its 5"):
        fetched(service, place)
    assert gee_agb.tasks(retry=True, follow=True)[0].counts == {"done": 5}
    assert gee_agb.make_features(**job).tasks == {"done": 5}
    assert len(blocks(service)) == len(service.operations) - 1 == 7
    rasters.same(fetched(service, place), expected)


@pytest.mark.parametrize("switches", SWITCHES.values(), ids=SWITCHES)
def test_no_uncertain_behaviour_changes_the_raster(job, service, expected, switches):
    service.switches = switches
    for place, where in PLACES.items():
        gee_agb.make_features(**job | {"block_size": 40}, **where)
        gee_agb.tasks(follow=True)
        rasters.same(fetched(service, place), expected)


@pytest.mark.parametrize("uses_id", [False, True])
def test_a_full_queue_is_waited_out(job, service, expected, uses_id):
    service.switches, service.max_queued = Switches(refused_start_uses_id=uses_id), 2
    gee_agb.make_features(**job, to_asset="nir", out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)
    assert len(blocks(service)) == 4


def test_ids_that_an_earlier_run_used_up_are_passed_over(job, service, expected, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.tasks.IDLE_POLLS", 2)
    monkeypatch.setattr("gee_agb.engines.earthengine.tasks.LISTING_LAG_S", 0.2)
    service.switches = Switches(refused_start_uses_id=True)
    gee_agb.make_features(**job, to_asset="nir", trial=True)
    service.max_queued = 0
    with pytest.raises(ServiceError, match="Too many tasks"):
        gee_agb.tasks(retry=True)
    service.max_queued = 3000
    assert gee_agb.tasks(retry=True, follow=True)[0].is_done and len(blocks(service)) == 4
    rasters.same(fetched(service, "asset"), expected)


def test_a_colleague_sees_finished_blocks_without_their_tasks(job, service):
    gee_agb.make_features(**job, to_asset="nir", out="joined.tif")
    service.caller = "colleague"
    assert gee_agb.tasks(f"{ASSETS}/nir", retry=True)[0].is_done and len(service.operations) == 5


def test_an_asset_is_never_overwritten_and_may_be_made_again_once_deleted(job, service, expected):
    gee_agb.make_features(**job, to_asset="nir", out="joined.tif")
    other = job | {"features": "red"}
    with pytest.raises(OutputError, match="holds something other"):
        gee_agb.make_features(**other, to_asset="nir")
    for block in ee.data.listAssets(f"{ASSETS}/nir")["assets"]:
        ee.data.deleteAsset(block["name"])
    ee.data.deleteAsset(f"{ASSETS}/nir")
    gee_agb.make_features(**other, to_asset="nir", out="red.tif")
    shutil.rmtree(gee_agb.files.home() / "exports")
    assert list(rasters.read(gee_agb.fetch(f"{ASSETS}/nir", out="again.tif").path)) == ["red"]

    service.add_table(f"{ASSETS}/plots_record", [(None, {"plot": 1})])
    with pytest.raises(OutputError, match="plots_record, which is already in use"):
        gee_agb.make_features(**job, to_asset="plots")


def test_a_file_lost_from_drive_is_made_again_as_the_error_says(job, service, expected, cli):
    first = gee_agb.make_features(**job, drive="exports")
    gee_agb.make_features(**job | {"features": "red"}, drive="exports")
    gee_agb.tasks(follow=True)
    folder = service.drive / "exports"
    assert "several exports" in cli("fetch", folder, "--out", "joined.tif", fails=True).err
    shards = sorted(folder.glob(f"*{first.export}*.tif"))
    shards[0].rename(shards[0].with_stem(f"{shards[0].stem}(1)"))
    shards[1].unlink()
    named = first.export, "--drive", folder
    error = cli("fetch", *named, "--out", "joined.tif", fails=True).err
    assert f"`gee-agb tasks {first.export} --drive {folder} --retry`" in error
    cli("tasks", *named, "--retry", "--follow")
    cli("fetch", *named, "--out", "joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)
    assert len(blocks(service)) == 9


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ({"to_asset": "湖南"}, "only English letters"),
        ({"to_asset": "a", "drive": "b"}, "only one of --to-asset and --drive"),
        ({"drive": "maps/2020"}, "not a path"),
        ({"drive": "maps", "out": "map.tif"}, "cannot download from Google Drive"),
    ],
)
def test_a_wrong_destination_is_refused_before_any_request(job, service, where, said):
    with pytest.raises(AgbError, match=said):
        gee_agb.make_features(**job, **where)
    assert not service.requests


def test_local_files_cannot_be_exported(world):
    with pytest.raises(AgbError, match="computed on your machine"):
        gee_agb.make_features(**world.local, features="nir", to_asset="nir")


@pytest.mark.parametrize("place", PLACES)
def test_a_dry_run_shows_the_exports_and_sends_nothing(job, service, place, own_home):
    planned = gee_agb.make_features(**job, **PLACES[place], dry_run=True).requests
    assert sum(request["method"] == "image:export" for request in planned) == 4
    assert not service.requests and not list(own_home.iterdir())
