"""Exports in blocks: starting, attaching, following, retrying and fetching."""

import io
import json
import time
from collections import Counter
from datetime import date
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

import gee_agb
from gee_agb.errors import OutputError, ServiceError
from tests import rasters
from tests.standin import Switches
from tests.world import flags


@pytest.fixture
def job(world):
    """Four blocks of two features."""
    return world.server | {"features": "nir,slope", "bucket": "forest", "block_size": 20}


@pytest.fixture
def expected(world):
    gee_agb.make_features(**world.server, features="nir,slope", out="direct.tif")
    return rasters.read("direct.tif")


@pytest.fixture
def finished(job):
    made = gee_agb.make_features(**job)
    gee_agb.tasks(follow=True)
    return made


def descriptions(service):
    return [operation["metadata"]["description"] for operation in service.operations.values()]


def shards(bucket):
    return sorted((b for b in bucket.list_blobs() if b.name.endswith(".tif")), key=lambda b: b.name)


def test_start_follow_and_fetch_from_the_command_line(world, cli, expected):
    source = flags(world.server | {"features": "nir,slope"})
    started = cli("features", *source, "--bucket", "gs://forest/2020", "--set", "block_size=20")
    assert "4 export tasks" in started.err and "40 x 40 pixels of 25 m" in started.err
    assert "gs://forest/2020/features-region-" in started.out and "4 queued" in started.out
    assert "lacks 4 of its 4 files" in cli("fetch", "--out", "early.tif", fails=True).err
    (state,) = cli("tasks", "--follow", "--json").json["exports"]
    assert state["done"] and state["tasks"] == {"done": 4}
    assert "4 done" in cli("tasks").out
    cli("fetch", state["id"], "--out", "joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)
    with rasterio.open("joined.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.units, file.nodata) == (("reflectance", "degrees"), -9999)
        assert file.transform == world.transform


def test_another_machine_can_fetch_by_the_folder(finished, expected, monkeypatch, tmp_path):
    monkeypatch.setenv("GEE_AGB_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(OutputError, match="started no export"):
        gee_agb.fetch(out="joined.tif")
    gee_agb.fetch("gs://forest/gee-agb", out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)


@pytest.mark.parametrize("duplicate", ["raise", "return"])
def test_running_again_attaches_and_a_lost_reply_starts_nothing_twice(job, service, duplicate):
    service.switches, service.hold_tasks = Switches(duplicate_request=duplicate), True
    service.fail_next("lost_reply", times=2, method="image:export")
    first, again = gee_agb.make_features(**job), gee_agb.make_features(**job)
    assert first.export == again.export and len(service.operations) == 4
    assert gee_agb.make_features(**job | {"features": "nir"}).export != first.export


def test_a_scene_ingested_later_changes_nothing(world, job, service, finished, expected):
    world.load_scene(service, date(2020, 10, 1), *next(iter(world.scenes.values())))
    assert gee_agb.make_features(**job, out="joined.tif").export == finished.export
    rasters.same(rasters.read("joined.tif"), expected)
    assert gee_agb.make_features(**job, refresh=True).plan.scenes == finished.plan.scenes + 1


def test_a_trial_block_prices_the_export_and_counts_towards_it(job, service):
    trial = gee_agb.make_features(**job, trial=True)
    assert trial.tasks == {"done": 1}
    assert gee_agb.tasks(follow=True)[0].counts == {"done": 1, "not started": 3}
    gee_agb.make_features(**job)
    (survey,) = gee_agb.tasks(follow=True)
    assert len(service.operations) == 4
    assert trial.eecu_hours == pytest.approx(survey.eecu_hours) and survey.eecu_hours > 0


def test_a_large_export_offers_a_trial_once(job, service, monkeypatch):
    offers = []
    monkeypatch.setattr("gee_agb.steps.exports.confirm", lambda text: not offers.append(text))
    assert gee_agb.make_features(**job | {"block_size": 16}).tasks == {"done": 1}
    assert gee_agb.make_features(**job | {"block_size": 16}).tasks == {"done": 1, "queued": 8}
    assert len(offers) == 1


def test_tasks_of_a_job_may_lie_in_two_projects(job, service, expected):
    gee_agb.make_features(**job, project="first", trial=True)
    service.hold_tasks = True
    gee_agb.make_features(**job, project="first")
    gee_agb.tasks(cancel=True)
    service.hold_tasks = False
    gee_agb.make_features(**job, project="other", out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)
    assert sum("/other/" in name for name in service.operations) == 3


def test_a_failed_block_loses_no_other_and_is_retried_alone(job, service, expected):
    service.fail_task("Unable to write to bucket forest (permission denied).", matching="r20-c0")
    with pytest.raises(ServiceError, match=r"r20-c0-20x20.*Storage Object Admin.*tasks --retry"):
        gee_agb.make_features(**job, out="joined.tif")
    assert gee_agb.tasks()[0].counts == {"done": 3, "failed": 1}
    assert gee_agb.tasks(retry=True, follow=True)[0].is_done
    assert len(service.operations) == 5
    gee_agb.fetch(out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)


def test_a_block_that_runs_out_of_memory_is_split(job, service, expected):
    service.fail_task("User memory limit exceeded.", matching="r0-c20-20x20")
    service.fail_task("Computation timed out.", matching="r10-c20-10x20")
    service.fail_task("Internal error.", matching="r20-c20")
    service.fail_task("Earth Engine memory capacity exceeded.", matching="r20-c0")
    assert gee_agb.make_features(**job, out="joined.tif").tasks == {"done": 6}
    rasters.same(rasters.read("joined.tif"), expected)
    assert sum("r0-c20-20x20" in text for text in descriptions(service)) == 1
    service.operations.clear()  # as the service does after some days
    assert gee_agb.tasks(retry=True)[0].counts == {"done": 6} and not service.operations


def test_a_split_block_has_smaller_tiles_and_a_hopeless_one_is_given_up(job, service):
    said = "Output of image computation is too large (9 bands for 9 pixels = 99 MiB > 80.0 MiB)."
    service.fail_task(said, matching="gee-agb", times=999)
    with pytest.raises(ServiceError, match=r"too large.*fewer features"):
        gee_agb.make_features(**job | {"block_size": 40}, out="joined.tif")
    options = [
        request.body["fileExportOptions"]["geoTiffOptions"]
        for request in service.requests
        if request.method == "image:export"
    ]
    assert Counter(one["tileSize"]["value"] for one in options) == {256: 1, 128: 2, 64: 4, 32: 8}


def test_a_task_that_is_slow_to_be_listed_is_waited_for(job, service, expected, monkeypatch):
    import ee

    listed, polls = ee.data.listOperations, count()
    monkeypatch.setattr(ee.data, "listOperations", lambda: listed() if next(polls) > 9 else [])
    gee_agb.make_features(**job, out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)
    assert sum(request.method == "image:export" for request in service.requests) == 4


def test_a_map_is_retried_from_its_stored_model_which_stays_out_of_the_bucket(
    world, service, bucket
):
    table = gee_agb.sample(world.plots, **world.server, features="nir,red")
    model = gee_agb.train(table, model="linear", folds=2)
    service.hold_tasks = True
    gee_agb.make_map(model, bucket="forest")
    assert gee_agb.tasks(cancel=True)[0].counts == {"cancelled": 1}
    service.hold_tasks = False
    gee_agb.tasks(retry=True, follow=True)
    gee_agb.fetch(out="map.tif")
    mapped = rasters.at_plots("map.tif", table.frame)["prediction"]
    np.testing.assert_allclose(mapped, gee_agb.predict(model, table).prediction, rtol=1e-6)
    assert {blob.name.rpartition(".")[2] for blob in bucket.list_blobs()} == {"tif", "json", "csv"}
    assert Path("map.sample.csv").exists()


def rewritten(content, shift=0.0, rows=None, bands=None, crs=None):
    with rasterio.MemoryFile(content) as memory, memory.open() as file:
        pixels, transform, crs = file.read()[:bands, :rows], file.transform, crs or file.crs
    rasters.write(
        "shard.tif",
        dict(zip("ab", pixels, strict=False)),
        transform * rasterio.Affine.translation(shift, 0),
        crs,
    )
    return Path("shard.tif").read_bytes()


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (None, "lacks 1 of its 4 files"),
        (lambda content: content[: len(content) // 2], "damaged or cut short"),
        (lambda content: content[:40], "damaged or cut short"),
        (lambda content: rewritten(content, shift=0.5), "off the grid"),
        (lambda content: rewritten(content, crs="EPSG:32650"), "off the grid"),
        (lambda content: rewritten(content, rows=19), "20 x 19 pixels"),
        (lambda content: rewritten(content, bands=1), "1 bands"),
    ],
)
def test_a_bad_shard_is_named_and_can_be_made_again(finished, expected, bucket, here, damage, said):
    (here / "joined.tif").write_bytes(b"an earlier result")
    shard = shards(bucket)[2]
    if damage:
        shard.upload_from_string(damage(shard.download_as_bytes()))
    else:
        shard.delete()
    with pytest.raises(OutputError, match=said) as caught:
        gee_agb.fetch(out="joined.tif")
    assert shard.name.rpartition("/")[2] in str(caught.value)
    assert (here / "joined.tif").read_bytes() == b"an earlier result"
    if damage:
        shards(bucket)[2].delete()
    gee_agb.tasks(retry=True, follow=True)
    gee_agb.fetch(out="joined.tif")
    rasters.same(rasters.read("joined.tif"), expected)


@pytest.mark.parametrize("separator", ["", "-"])
def test_the_halves_of_a_block_are_known_by_their_files(job, service, expected, separator):
    service.switches = Switches(export_separator=separator, export_lone_offsets=True)
    service.fail_task("User memory limit exceeded.", matching="r0-c20-20x20")
    assert gee_agb.make_features(**job, out="joined.tif").tasks == {"done": 5}
    rasters.same(rasters.read("joined.tif"), expected)


@pytest.mark.parametrize("separator", ["", "-"])
def test_a_block_in_several_shards_is_joined(world, service, bucket, monkeypatch, separator):
    service.switches = Switches(export_separator=separator)
    monkeypatch.setattr("gee_agb.mapping.export.SHARD_BYTES", 1)
    source = {"region": world.region, "scale": 3, "features": "bio1"}
    gee_agb.make_features(**source, bucket="forest", out="joined.tif")
    gee_agb.make_features(**source, out="direct.tif")
    assert len(service.operations) == 1
    assert [blob.name[-25:] for blob in shards(bucket)][1] == "0000000000-0000000256.tif"
    rasters.same(rasters.read("joined.tif"), rasters.read("direct.tif"))
    shards(bucket)[3].delete()
    with pytest.raises(OutputError, match=r"0000000256-0000000256\.tif"):
        gee_agb.fetch(out="joined.tif")


def test_a_download_with_the_wrong_checksum_is_refused(finished, _servers, bucket):
    shard = shards(bucket)[0]
    store = _servers[1]._storage
    store.objects["forest"][shard.name]["crc32c"] = "AAAAAA=="
    with pytest.raises(ServiceError, match="checksum"):
        gee_agb.fetch(out="joined.tif")


def test_a_missing_bucket_stops_before_any_task(job, service):
    with pytest.raises(ServiceError, match=r"gs://absent.*not found"):
        gee_agb.make_features(**job | {"bucket": "absent"})
    assert not service.operations


def test_tables_go_to_a_bucket_and_train_from_it(world, cli):
    cli(
        "sample",
        world.folder / "plots.csv",
        *flags(world.server),
        "--features",
        "*",
        "--bucket",
        "forest/tables",
    )
    cli("train", "gs://forest/tables/table.csv", "--model", "linear", "--features", "nir,red")
    assert gee_agb.load_model("model.agb").stack.engine == "earthengine"


def test_train_reads_a_table_that_earth_engine_exported(world, bucket, cli):
    import ee

    image = gee_agb.ee_image(**world.server, features="nir,ndvi")
    plots = [
        ee.Feature(ee.Geometry.Point([p.lon, p.lat]), {"agb": p.agb_mg_ha})
        for p in world.plots.itertuples()
    ]
    table = image.sampleRegions(ee.FeatureCollection(plots), geometries=True)
    task = ee.batch.Export.table.toCloudStorage(table, "theirs", "forest", "theirs")
    task.start()
    deadline = time.monotonic() + 20
    while task.active() and time.monotonic() < deadline:
        pass
    columns = list(pd.read_csv(io.BytesIO(bucket.blob("theirs.csv").download_as_bytes())))
    assert (columns[0], columns[-1]) == ("system:index", ".geo")
    cli(
        "train",
        "gs://forest/theirs.csv",
        "--target",
        "agb",
        "--features",
        "nir,ndvi",
        "--model",
        "linear",
    )
    assert (
        "matches the model's table"
        in cli("map", "model.agb", *flags(world.server), "--out", "map.tif").err
    )


def graphs(requests, method):
    return [json.dumps(request["body"]) for request in requests if request["method"] == method]


def test_hunans_composite_is_planned_with_no_account(cli, here, own_home):
    plan = cli("composite", "--region", "hunan", "--bucket", "b", "--dry-run", "--json").json
    assert (plan["crs"], plan["pixel_m"], plan["blocks"], plan["scenes"]) == (
        "EPSG:32649",
        25,
        36,
        None,
    )
    assert (plan["width"], plan["height"]) == pytest.approx((22_200, 24_550), rel=0.005)
    exports = graphs(plan["requests"], "image:export")
    assert len(exports) == 36 and max(map(len, exports)) < 50_000
    for text in (
        "COPERNICUS/S2_HARMONIZED",
        "CLOUD_SCORE_PLUS",
        "2017-05-01",
        "2017-11-01",
        "2018-05-01",
        "2018-11-01",
    ):
        assert text in exports[0]
    assert all(request["provisional"] for request in plan["requests"])
    assert not list(here.iterdir()) and not list(own_home.iterdir())


def test_hunans_map_is_planned_within_the_limits_on_every_route(cli, here, _world):
    table = gee_agb.sample(
        _world.land.survey(321),
        scenes=_world.local["scenes"],
        features="blue,green,red,rededge1,swir2,tcw,tcb,ndvi_rededge1",
    )
    rows = table.frame.dropna()
    rows.attrs = {}  # as a table from elsewhere, with no imagery of its own
    gee_agb.train(
        rows,
        target="agb_mg_ha",
        features=table.stack.features,
        model="rf",
        rf={"trees": 257, "min_leaf": 1},
        folds=2,
        out="model.agb",
    )

    def planned(*more):
        return cli(
            "map", "model.agb", "--region", "hunan", "--bucket", "b", "--dry-run", "--json", *more
        ).json

    trees = planned()
    exports = graphs(trees["requests"], "image:export")
    assert (trees["route"], trees["mask"], len(exports)) == ("trees", "fnf4 2018", 36)
    assert all("decisionTreeEnsemble" in text and len(text) < 10 * 2**20 for text in exports)
    for request in trees["requests"]:
        if request["method"] == "image:export":
            assert len(request["body"]["requestId"]) <= 60
    assert "smileRandomForest" in graphs(planned("--via", "smile")["requests"], "image:export")[0]
    tiles = gee_agb.make_map("model.agb", region="hunan", via="tiles", dry_run=True)
    bodies = [r["body"] for r in tiles.requests if r["method"] == "image:computePixels"]
    assert len(bodies) == tiles.plan.tiles > 2000
    for body in bodies:
        size = body["grid"]["dimensions"]
        assert size["width"] * size["height"] * len(body["bandIds"]) * 5 <= 48 * 2**20


def test_a_dry_run_shows_the_very_requests_of_the_real_one(job, service):
    gee_agb.make_features(**job)
    sent = [request.body for request in service.requests if request.method == "image:export"]
    del service.requests[:]
    planned = gee_agb.make_features(**job, dry_run=True)
    assert not planned.manifest.stack.provisional and not service.requests
    assert [request["body"] for request in planned.requests] == sent


def test_a_dry_run_shows_the_very_tiles_of_the_real_one(world, service):
    settings = world.server | {"features": "nir", "tile_size": 16, "threads": 1, "out": "nir.tif"}
    gee_agb.make_features(**settings)
    sent = [request.body for request in service.requests if request.method == "image:computePixels"]
    planned = gee_agb.make_features(**settings, dry_run=True).requests
    assert [request["body"] for request in planned] == sent and len(sent) == 9
