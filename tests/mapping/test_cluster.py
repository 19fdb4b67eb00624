"""Tiles and plots on a real Dask cluster, on loopback."""

import os
import pickle
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import gee_agb
from gee_agb import AgbError, throttle, web
from gee_agb.engines.access import Access
from gee_agb.engines.cluster import Cluster, Store
from gee_agb.engines.settings import RunSettings
from gee_agb.mapping.job import RasterJob
from gee_agb.mapping.writer import RasterWriter
from tests import rasters
from tests.manual import commands_in
from tests.sources import open_imagery
from tests.sources.landscape import PLOTS, stored

SMALL = {"tile_size": 16, "picture": False}


@pytest.fixture(scope="module")
def s3():
    """An S3 emulator with the bucket "tiles", and the variables that send a client to it."""
    import requests
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    requests.put(f"{url}/tiles", timeout=10).raise_for_status()
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (keys | {"AWS_ENDPOINT": url, "AWS_ALLOW_HTTP": "true"}).items():
            patch.setenv(name, value)
        yield
    server.stop()


@pytest.fixture(scope="module")
def client(s3):
    where = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class OwnCache(WorkerPlugin):
    def __init__(self, folder):
        self.folder = folder

    def setup(self, worker):
        os.environ["GEE_AGB_CACHE"] = self.folder
        throttle.FIRST_WAIT_S, throttle.LONGEST_WAIT_S = 0.001, 0.01


@pytest.fixture
def clean(here):
    """A model, and the bytes of its map as one machine makes it."""
    table = gee_agb.sample(
        PLOTS, raster=rasters.write("in.tif", stored()), features="ndvi,red_mean_3"
    )
    gee_agb.train(table, model="linear", folds=2, out="model.agb")
    return Path(gee_agb.make_map("model.agb", out="clean.tif", picture=False)).read_bytes()


def test_everything_on_a_cluster(client, clean, cli, monkeypatch):
    """One test, since a cluster takes some seconds to start."""
    address = client.scheduler.address
    source = {"raster": "in.tif", "features": "ndvi,red_mean_3", "plot_radius": 30}
    assert gee_agb.sample(PLOTS, scheduler=client, **source).frame.equals(
        gee_agb.sample(PLOTS, **source).frame
    )

    cli("map", "model.agb", "--out", "a.tif", "--scheduler", address, "--store", "shared")
    assert Path("a.tif").read_bytes() == clean and not list(Path("shared").iterdir())
    assert Path("a.sample.csv").read_bytes() == Path("clean.sample.csv").read_bytes()

    # The client stops after three tiles, and another machine's run resumes from the bucket.
    there, keep, taken = (
        {"scheduler": client, "store": "s3://tiles/maps"} | SMALL,
        RasterWriter._keep,
        [],
    )

    def stop(writer, tile, content):
        taken.append(tile)
        if len(taken) >= 3:
            raise ZeroDivisionError
        return keep(writer, tile, content)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RasterWriter, "_keep", stop)
        gee_agb.make_map("model.agb", out="b.tif", **there)
    left = [name for name in Store("s3://tiles/maps").names() if name.endswith(".tile")]
    assert 3 <= len(left) < 9
    Store("s3://tiles/maps").put(left[0], b"damaged on the way")

    # A worker is killed as soon as that run has its first tile.
    doomed = list(client.run(os.getpid).values())[:1]

    def kill(writer, tile, content):
        if doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        return keep(writer, tile, content)

    monkeypatch.setattr(RasterWriter, "_keep", kill)
    (documented,) = commands_in("docs/cluster.md")
    words = [address if word.startswith("tcp:") else word for word in documented]
    assert "Resuming" in cli(*words, "--set", "tile_size=16").err
    assert Path("map.tif").read_bytes() == clean and not Store("s3://tiles/maps").names()

    client.wait_for_workers(2)
    cluster, band = Cluster(address, None), rasters.offered(raster="in.tif").files()[0]
    with pytest.raises(AgbError, match="needs --store"):
        cluster.store("job")
    with pytest.raises(AgbError, match=r"A worker does not have .*in\.tif"):
        cluster.caller(abs, [band.model_copy(update={"stamp": "1@1"})])
    signed = web.address("http://127.0.0.1:1/in.tif?sig=secret")
    with pytest.raises(AgbError, match=r"in\.tif needs its signature"):
        cluster.caller(abs, [band.model_copy(update={"path": signed})])
    with pytest.raises(AgbError, match="store s3://absent"):
        Cluster(address, "s3://absent").store("job")
    monkeypatch.setattr("gee_agb.engines.cluster.__version__", "0.0.1")
    with pytest.raises(AgbError, match=r"not 0\.0\.1"):
        cluster.caller(abs, [])


def test_a_failing_catalogue_and_a_killed_worker_give_the_clean_map(
    client, open_web, here, monkeypatch
):
    source = open_imagery.add_season(open_web) | {"features": "ndvi,swir1"}
    table = gee_agb.sample(open_imagery.plots(), **source)
    model = gee_agb.train(table, model="linear", folds=2)
    how = {"mask": "none", "tile_size": 32, "picture": False}
    clean = Path(gee_agb.make_map(model, out="clean.tif", **how)).read_bytes()

    # Each worker, and one that takes a dead one's place, starts with an empty cache.
    client.wait_for_workers(2)
    client.register_plugin(OwnCache(str(here / "cache")))
    doomed, keep = list(client.run(os.getpid).values())[:1], RasterWriter._keep

    def kill(writer, tile, content):
        if doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        return keep(writer, tile, content)

    monkeypatch.setattr(RasterWriter, "_keep", kill)
    open_web.set(fault_rate=0.2, token_uses=12), open_web.clear_log()
    made = gee_agb.make_map(model, out="map.tif", scheduler=client, store="shared", **how)
    assert Path(made).read_bytes() == clean and not doomed
    assert any(seen.fault for seen in open_web.log())
    assert any(seen.status == 403 for seen in open_web.log())
    client.wait_for_workers(2)


@pytest.mark.parametrize("bands", ["prediction", "prediction,applicability"])
def test_workers_get_the_predictor_and_not_the_plots(clean, bands):
    model = gee_agb.load_model("model.agb")
    manifest = gee_agb.make_map(model, bands=bands, out="map.tif", picture=False).manifest
    job = RasterJob(manifest, model, Access(RunSettings()))
    sent = pickle.dumps(job.for_workers())
    secrets = [model.plots[key][5].tobytes() for key in ("lon", "lat", "y")] + [b"p17"]
    assert all(one in pickle.dumps(job) and one not in sent for one in secrets)
    window = manifest.stack.grid.window
    np.testing.assert_array_equal(pickle.loads(sent)(window).pixels, job(window).pixels)


def test_a_scheduler_that_is_not_there_is_named(clean, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.cluster.CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unused.getsockname())
        with pytest.raises(AgbError, match="No Dask scheduler"):
            gee_agb.make_map("model.agb", out="map.tif", scheduler=address, store="shared")
