"""What a job is said to cost, and how little it reads."""

from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import gee_agb
from gee_agb.errors import AgbError
from tests import rasters
from tests.world import flags

HUNAN_KM2 = 211_800


def bands_read(service):
    """How often each band of the optical scenes has been read since the last call."""
    reads = Counter()
    for (scene, band), count in service.scene_band_reads.items():
        reads[band] += count * ("S2" in scene)
    service.scene_band_reads.clear()
    return +reads


def test_a_pass_over_hunan_is_priced_as_the_profile_has_it(cli, here):
    """The profile gives 180 to 330 EECU-hours."""
    command = "composite", "--region", "hunan", "--to-asset", "hunan", "--dry-run"
    plan = cli(*command, "--json").json
    assert 180 < plan["eecu_hours"] * HUNAN_KM2 / (plan["area_ha"] / 100) < 330
    low, high = plan["eecu_hours_range"]
    assert low < plan["eecu_hours"] < high and plan["free_eecu_hours"] == 150
    assert "one user's" in plan["eecu_hours_basis"] and "box" in plan["eecu_hours_basis"]
    assert "the free tier has 150 a month" in cli(*command).out

    def hours(**settings):
        return gee_agb.composite(region="hunan", dry_run=True, **settings).eecu_hours

    assert hours(sensor="landsat8") < hours(max_cloud=30) < hours() < hours(max_cloud=100)
    ready = gee_agb.make_features(region="hunan", features="embedding_0*", dry_run=True)
    assert 0 < ready.eecu_hours < hours() / 20


def test_a_samples_plan_has_a_cost_and_a_local_job_has_none(world, cli):
    sampling = "sample", world.folder / "plots.csv", *flags(world.server), "--dry-run"
    assert cli(*sampling, "--json").json["eecu_hours"] > 0 and "EECU-hours" in cli(*sampling).out
    assert gee_agb.make_features(**world.local, features="nir", dry_run=True).eecu_hours is None


def test_the_users_own_exports_set_the_rate(world, service):
    job = world.server | {"features": "nir,red", "bucket": "forest"}
    made = gee_agb.make_features(**job, out="made.tif")
    (task,) = service.operations.values()
    assert made.eecu_hours == pytest.approx(task["metadata"]["batchEecuUsageSeconds"] / 3600)
    half = world.write_region("half.gpkg", world.outline.buffer(-250, join_style="mitre"))
    planned = gee_agb.make_features(**job | {"region": half}, dry_run=True).plan.cost
    assert planned.hours == pytest.approx(made.eecu_hours / 4, rel=0.01)
    assert "your earlier exports of s2-l2a" in planned.basis
    other = job | {"sensor": "landsat8", "cloud_mask": None}
    assert "one user's" in gee_agb.make_features(**other, dry_run=True).plan.cost.basis


@pytest.mark.parametrize("where", [{"out": "nir.tif"}, {"to_asset": "nir", "out": "nir.tif"}])
def test_a_large_job_asks_first(world, service, monkeypatch, where):
    asked = []
    monkeypatch.setattr("gee_agb.engines.earthengine.cost.LARGE_HOURS", 0)
    monkeypatch.setattr(
        "gee_agb.engines.earthengine.cost.confirm", lambda text, unattended: asked.append(text)
    )
    with pytest.raises(AgbError, match="not started"):
        gee_agb.make_features(**world.server, features="nir", **where)
    with pytest.raises(AgbError, match="not started"):
        gee_agb.sample(world.plots, **world.server, features="*")
    assert "EECU-hours" in asked[0] and not (service.scene_band_reads or service.operations)
    gee_agb.make_features(**world.server, features="nir", **where, yes=True)
    assert len(asked) == 2


def test_with_nobody_at_a_terminal_a_large_job_starts(world, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.cost.LARGE_HOURS", 0)
    assert gee_agb.make_features(**world.server, features="nir", out="nir.tif").path.exists()


@pytest.mark.parametrize("sensor", ["s2-l2a", "landsat8"])
def test_scenes_that_are_almost_all_cloud_are_not_read(world, service, sensor):
    scene = world.scenes[date(2020, 6, 15)]
    for day, cloud in enumerate((90, 90.5, None), start=1):
        world.load_scene(service, date(2020, 10, day), *scene, cloud=cloud)
    source = world.server | {"sensor": sensor, "cloud_mask": None, "features": "nir"}
    table = gee_agb.sample(world.plots, **source)
    assert len(table.stack.series["optical"].scenes) == 8 and table.stack.recipe.max_cloud == 90
    assert not any("20201002" in scene for scene, _ in service.scene_band_reads)
    assert gee_agb.make_features(**source, max_cloud=100, out="all.tif").plan.scenes == 9
    with pytest.raises(AgbError, match="To keep them, give --max-cloud 100"):
        gee_agb.make_features(**source, start="2020-10-02", end="2020-10-02", out="none.tif")


def test_a_model_keeps_its_limit_on_cloud(world, service):
    table = gee_agb.sample(world.plots, **world.server, features="nir", max_cloud=40)
    model = gee_agb.train(table, model="linear", folds=2)
    assert gee_agb.make_map(model, year=2021, dry_run=True).manifest.stack.recipe.max_cloud == 40
    with pytest.raises(AgbError, match="trained with max_cloud = 40"):
        gee_agb.make_map(model, max_cloud=90, dry_run=True)


def test_a_job_reads_only_the_bands_that_it_needs_and_each_once(world, service):
    gee_agb.make_features(**world.server, features="ndvi,nir_mean_3,n_clear", out="some.tif")
    assert bands_read(service) == dict.fromkeys(["B4", "B8", "SCL"], 6)
    table = gee_agb.sample(world.plots, **world.server, features="*")
    model = gee_agb.train(table, model="linear", features="swir1", folds=2)
    bands_read(service)
    # The tiles bring the map's sample of pixels with them. With trees, it is read by itself.
    for via, passes in (("tiles", 1), ("trees", 3)):
        gee_agb.make_map(model, via=via, check_source=False, out=f"{via}.tif")
        assert bands_read(service) == dict.fromkeys(["B11", "SCL"], 6 * passes)
    assert Path("tiles.sample.csv").read_text() == Path("trees.sample.csv").read_text()
    status = [rasters.read(f"{via}.tif")["status"] for via in ("tiles", "trees")]
    np.testing.assert_array_equal(*status)


def test_a_composite_takes_its_medians_and_count_in_one_pass(world):
    (request,) = gee_agb.composite(**world.server, dry_run=True, out="a.tif").requests[-1:]
    assert str(request["body"]).count("'ImageCollection.reduce'") == 1
