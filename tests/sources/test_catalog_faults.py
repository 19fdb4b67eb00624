"""Failing requests, expiring tokens, killed runs, changed files and a small cache."""

import logging
import os
import pickle
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gee_agb
from gee_agb import AgbError
from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings
from gee_agb.geo import remote_files
from gee_agb.geo.grid import Window
from gee_agb.mapping.job import RasterJob
from tests import processes, rasters
from tests.sources import open_imagery as imagery

SMALL = {"tile_size": 32, "picture": False}


@pytest.fixture
def study(open_web, here):
    """Settings for `sample`, and a function that runs the study and gives its map's bytes."""
    settings = imagery.add_season(open_web) | {"features": "ndvi,swir1,slope"}
    imagery.add_layers(open_web)

    def run():
        gee_agb.sample(imagery.plots(), out="table.csv", **settings)
        gee_agb.train("table.csv", model="linear", folds=2, out="model.agb")
        return Path(gee_agb.make_map("model.agb", out="map.tif", **SMALL)).read_bytes()

    return run


@pytest.fixture
def fresh(monkeypatch, tmp_path_factory):
    """Call it to go on as a new process with an empty cache would."""

    def start_again():
        monkeypatch.setenv("GEE_AGB_CACHE", str(tmp_path_factory.mktemp("cache")))
        remote_files.forget()

    return start_again


def test_faults_and_expiring_tokens_change_nothing_and_no_token_is_kept(
    study, open_web, fresh, caplog, capfd
):
    clean = study()
    fresh(), open_web.clear_log()
    open_web.set(fault_rate=0.2, token_uses=12, page_size=2)
    with caplog.at_level(logging.DEBUG, "urllib3"), caplog.at_level(logging.DEBUG, "gee_agb"):
        assert study() == clean
    log = open_web.log()
    assert {seen.fault for seen in log} >= {"500", "503", "429", "drop", "cut"}
    assert any(seen.status == 403 for seen in log) and "/blob/" in caplog.text

    folders = Path(), Path(os.environ["GEE_AGB_CACHE"]), Path(os.environ["GEE_AGB_HOME"])
    kept = [path.read_bytes() for one in folders for path in one.rglob("*") if path.is_file()]
    with zipfile.ZipFile("model.agb") as model:
        kept += [*map(model.read, model.namelist()), f"{caplog.text}{capfd.readouterr()}".encode()]
    assert not [one for one in open_web.secrets() if one.encode() in b"".join(kept)]


def test_a_later_search_gives_the_same_file(study, fresh):
    first, model = study(), gee_agb.load_model("model.agb").digest()
    fresh(), time.sleep(1)
    assert study() == first
    assert gee_agb.load_model("model.agb").digest() != model  # which holds the time of its search


def test_a_token_is_renewed_before_it_expires(open_web, here):
    settings = imagery.add_season(open_web)
    open_web.set(token_life=2)
    gee_agb.make_features(features="red", out="a.tif", picture=False, **settings)
    time.sleep(3)
    open_web.set(token_life=60), open_web.clear_log()
    gee_agb.make_features(features="nir", out="a.tif", picture=False, **settings)
    assert [seen.status for seen in open_web.log("token")] == [200]
    assert 403 not in {seen.status for seen in open_web.log()}


def test_a_server_that_limits_requests_is_obeyed(study, open_web, fresh):
    clean = study()
    fresh(), open_web.set(most_at_once=3, latency=0.005), open_web.clear_log()
    assert study() == clean
    assert 0 < np.mean([seen.status in (429, 503) for seen in open_web.log()]) < 0.3


def test_a_killed_client_resumes(study, open_web, fresh, caplog):
    clean = study()
    fresh()
    # The last rows of one band never come, so the first tiles are made and the rest wait.
    command = ["map", "model.agb", "--out", "b.tif", "--threads", "1", "--set", "tile_size=32"]
    open_web.set(fault_rate=0.2, token_uses=12)
    open_web.fail("stall", times=None, after=24, on="_B08_")
    process = processes.start([*command, "--set", "check_source=false"])
    deadline = time.monotonic() + 120
    while not list(Path().glob(".b.tif.parts/*/*.tile")):
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.05)
    process.kill(), process.join()
    assert not Path("b.tif").exists()
    open_web.heal(), open_web.set(fault_rate=0.2)
    with caplog.at_level(logging.INFO, "gee_agb"):
        assert Path(gee_agb.make_map("model.agb", out="b.tif", **SMALL)).read_bytes() == clean
    assert "Resuming" in caplog.text


def test_a_worker_needs_only_the_pickled_job(study, open_web, tmp_path):
    study()
    made, model = gee_agb.make_map("model.agb", out="map.tif"), gee_agb.load_model("model.agb")
    job = RasterJob(made.manifest, model, Access(RunSettings())).for_workers()
    Path("job").write_bytes(pickle.dumps((job, Window(0, 0, 128, 128))))
    code = "import pickle, numpy; job, tile = pickle.load(open('job', 'rb'))"
    code += "; numpy.save('tile', job(tile).pixels[0])"
    # It is not told where the catalogue or its tokens are, and has a cache of its own.
    nowhere = {name: "http://127.0.0.1:1" for name in os.environ if name.endswith("_URL")}
    environment = os.environ | nowhere | {"GEE_AGB_CACHE": str(tmp_path / "worker")}
    open_web.clear_log()
    ran = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    np.testing.assert_array_equal(np.load("tile.npy"), rasters.read(made)["prediction"])
    assert open_web.log("token") and not open_web.log("search")


def test_a_file_that_has_gone_or_changed_is_named(study, open_web):
    study()
    band = gee_agb.load_model("model.agb").stack.series["optical"].scenes[1].files["nir"]
    path = Path(f"downloads/S2_L2A_{imagery.DAYS[1]}_B08.tif")

    def refused():
        remote_files.forget()
        with pytest.raises(AgbError) as error:
            gee_agb.make_map("model.agb", out="b.tif", **SMALL)
        assert band.path in str(error.value) and not Path("b.tif").exists()
        return str(error.value)

    time.sleep(1.1)  # a file's time is known to the second
    imagery.cog(path, imagery.pixels(1)["B08"] + 1)
    assert "has changed since it was listed" in refused() and "refresh=True" in refused()
    new = gee_agb.make_map("model.agb", out="c.tif", refresh=True, **SMALL)
    assert new.path.read_bytes() != Path("map.tif").read_bytes()
    open_web.remove(band.path)
    assert "no longer exists" in refused()


def test_a_file_that_changes_during_a_run_is_not_mixed(open_web, here):
    url = open_web.serve(imagery.cog(here / "a.tif", imagery.pixels(0)["B08"]))
    open_web.replace(url, imagery.cog(here / "b.tif", imagery.pixels(1)["B08"]), after=4)
    with pytest.raises(AgbError, match=r"a\.tif changed while it was being read"):
        gee_agb.make_features(raster=url, out="out.tif", threads=1, **SMALL)
    assert not Path("out.tif").exists()


def test_an_outage_ends_the_run_plainly_and_the_next_finishes(study, open_web, fresh):
    clean = study()
    fresh(), open_web.fail("503", times=None, after=45, on="file")
    with pytest.raises(AgbError, match=r"answered 503 .* again later"):
        gee_agb.make_map("model.agb", out="b.tif", **SMALL)
    open_web.heal()
    assert Path(gee_agb.make_map("model.agb", out="b.tif", **SMALL)).read_bytes() == clean


@pytest.mark.parametrize("limit", [0, 100_000])
def test_the_cache_keeps_to_its_limit(open_web, here, fresh, monkeypatch, limit):
    settings = imagery.add_season(open_web)

    def study():
        return Path(gee_agb.composite(out="a.tif", picture=False, **settings)).read_bytes()

    clean = study()
    monkeypatch.setenv("GEE_AGB_CACHE_GB", str(limit / 1e9))
    fresh()
    assert study() == clean
    pieces = Path(os.environ["GEE_AGB_CACHE"]).glob("pieces/*/*")
    assert limit / 4 <= sum(path.stat().st_size for path in pieces) <= 1.5 * limit
