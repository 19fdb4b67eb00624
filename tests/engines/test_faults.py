"""A poor connection, a busy service and a killed process."""

import math
import os
import random
import select
import signal
import socket
import socketserver
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import ee
import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.engines.earthengine.engine import EarthEngine
from gee_agb.errors import ServiceError
from tests import processes, rasters
from tests.standin import TRANSIENT_KINDS, Switches
from tests.world import flags

FEATURES = "nir,ndvi,nir_mean_3"


def sent(service, method):
    return [request for request in service.requests if request.method == method]


@contextmanager
def interrupting(monkeypatch, method, after):
    """Press Ctrl-C once the engine has answered so many calls."""
    original, calls = getattr(EarthEngine, method), count()

    def stopping(*arguments):
        if next(calls) == after:
            raise KeyboardInterrupt
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EarthEngine, method, stopping)
        yield


@pytest.fixture
def features(world):
    return lambda out, **more: rasters.read(
        gee_agb.make_features(**world.server, features=FEATURES, out=out, **more).path
    )


@pytest.mark.parametrize("kind", TRANSIENT_KINDS)
def test_passing_faults_are_ridden_out(features, service, kind):
    clean = features("clean.tif")
    del service.requests[:]
    service.fail_next(kind, times=7, method="image:computePixels")
    rasters.same(features("rough.tif"), clean)
    assert [r.fault for r in sent(service, "image:computePixels")] == [kind] * 7 + [None]


def test_a_request_that_is_too_big_is_split_and_never_repeated(world, features, service):
    clean, table = features("clean.tif"), gee_agb.sample(world.plots, **world.server, features="*")
    del service.requests[:]
    service.max_pixels = 450
    rasters.same(features("split.tif"), clean)
    assert [r.status for r in sent(service, "image:computePixels")] == [
        400,
        400,
        200,
        200,
        400,
        200,
        200,
    ]
    service.max_pixels = 30
    service.fail_next("timeout", method="table:computeFeatures")
    pd.testing.assert_frame_equal(
        gee_agb.sample(world.plots, **world.server, features="*").frame, table.frame
    )
    with pytest.raises(ServiceError, match=r"memory limit.*fewer features"):
        features("hopeless.tif")


def test_a_tile_size_that_keeps_failing_is_given_up(features, service):
    service.max_pixels = 300
    features("split.tif", tile_size=20, threads=1)
    assert Counter(r.status for r in sent(service, "image:computePixels")) == {400: 3, 200: 8}


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        ("not_registered", "/register"),
        ("not_signed_up", "/register"),
        ("api_disabled", "Enable the"),
        ("permission", "Service Usage Consumer"),
    ],
)
def test_permanent_errors_stop_at_once_with_the_remedy(world, service, cli, kind, remedy):
    service.fail_next(kind, times=99)
    assert remedy in cli("composite", *flags(world.server), fails=True).err
    assert sum(request.fault == kind for request in service.requests) == 1


def test_retries_are_bounded(features, service):
    service.fail_next("rate_limit", times=999, method="image:computePixels")
    with pytest.raises(ServiceError, match="Finished work is kept"):
        features("never.tif")
    assert len(sent(service, "image:computePixels")) == 12


@pytest.mark.parametrize("method", ["discovery", "algorithms", "image:computePixels"])
def test_a_stalled_request_is_given_up_and_sent_again(features, service, monkeypatch, method):
    clean = features("clean.tif")
    limit = "reply_timeout_s" if ":" in method else "start_up_timeout_s"
    monkeypatch.setattr(f"gee_agb.engines.earthengine.client.Transport.{limit}", 1.5)
    if ":" not in method:
        ee.Reset()
    del service.requests[:]
    service.stall_seconds = 60
    service.fail_next("stall", method=method)
    started = time.monotonic()
    rasters.same(features("late.tif"), clean)
    # The stand-in hangs up in the end, which would free even a client with no time limit.
    assert time.monotonic() - started < service.stall_seconds
    stalled, *_, answered = sent(service, method)
    assert (stalled.fault, answered.status) == ("stall", 200)


def test_with_no_credentials_the_next_step_is_given(cli, here):
    error = cli("composite", "--region", "hunan", fails=True).err
    assert "not signed in" in error and "gee-agb auth --project" in error


def test_https_proxy_is_used_and_its_password_stays_out_of_messages(cli, here, monkeypatch):
    seen = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def refuse():
            for _ in range(3):
                connection, _ = proxy.accept()
                with connection:
                    seen.append(connection.recv(4096).split(b"\r\n")[0])
                    connection.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

        threading.Thread(target=refuse, daemon=True).start()
        port = proxy.getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("EARTHENGINE_EMULATOR_HOST", f"https://localhost:{port}")
        monkeypatch.setattr("gee_agb.throttle.FIRST_WAIT_S", 0.001)
        error = cli("composite", "--region", "hunan", fails=True).err
    assert seen[0].startswith(f"CONNECT localhost:{port}".encode())
    assert "Cannot reach Earth Engine" in error and "hunter2" not in error


def test_an_interrupted_map_resumes_but_not_with_another_model(world, service, monkeypatch):
    table = gee_agb.sample(world.plots, **world.server, features="nir,red")
    one, other = (gee_agb.train(table, model="linear", features=f, folds=2) for f in ("nir", "red"))
    how = {"via": "tiles", "tile_size": 10, "threads": 1}

    def interrupted(model):
        with interrupting(monkeypatch, "read", after=5):
            gee_agb.make_map(model, **how, out="map.tif")
        assert not Path("map.tif").exists()
        del service.requests[:]

    gee_agb.make_map(one, **how, out="clean.tif")
    interrupted(one)
    gee_agb.make_map(one, **how, out="map.tif")
    assert len(sent(service, "image:computePixels")) == 11
    assert Path("map.tif").read_bytes() == Path("clean.tif").read_bytes()
    assert Path("map.manifest.json").read_bytes() == Path("clean.manifest.json").read_bytes()
    Path("map.tif").unlink()
    interrupted(other)
    gee_agb.make_map(one, **how, out="map.tif")
    assert len(sent(service, "image:computePixels")) == 16
    assert not list(Path().glob(".*"))


def test_50_000_plots_are_sampled_in_resumable_chunks(world, service, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.session.PAGE_ROWS", 600)
    rows, cols = np.random.default_rng(0).uniform(0, 40, (2, 50_000))
    plots = rasters.plots_at(rows, cols)
    source = {"region": world.region, "scale": 10, "features": "bio1,soil_texture", "threads": 1}
    with interrupting(monkeypatch, "read_pixels", after=6):
        gee_agb.sample(plots, **source, out="table.csv")
    table = gee_agb.sample(plots, **source, out="table.csv").frame
    assert len(sent(service, "table:computeFeatures")) == 20  # ten chunks of two pages, once each
    gee_agb.make_features(**source, out="features.tif")
    rasters.same(dict(table[["bio1", "soil_texture"]]), rasters.at_plots("features.tif", table))


@pytest.mark.parametrize("via", ["trees", "tiles"])
def test_failing_requests_and_twenty_kills_give_the_clean_map(world, service, cli, via):
    table = gee_agb.sample(world.plots, **world.server, features="nir,red")
    gee_agb.train(table, model="rf", rf={"trees": 9, "min_leaf": 2}, folds=2, out="model.agb")

    def command(name):
        size = (
            ("block_size=16", "--bucket", f"forest/{name}") if via == "trees" else ("tile_size=8",)
        )
        return [
            "map",
            "model.agb",
            "--via",
            via,
            "--threads",
            "2",
            "--out",
            f"{name}.tif",
            "--set",
            *size,
        ]

    cli(*command("clean"))
    service.fail_randomly(0.2, seed=1, kinds=(*TRANSIENT_KINDS, "queue_full", "memory", "timeout"))
    chance, kills, jobs = random.Random(0), 0, 0
    while kills < 20:
        jobs += 1
        while not Path(f"map{jobs}.tif").exists():
            # A moment is so many requests and then some milliseconds into a run.
            moment = len(service.requests) + chance.randint(2, 16) if kills < 20 else math.inf
            run = processes.start(command(f"map{jobs}"))
            while len(service.requests) < moment and run.is_alive():
                time.sleep(0.002)
            run.join(chance.uniform(0, 0.05))
            if run.is_alive():
                os.kill(run.pid, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
                kills += 1
            run.join(30)
            assert not run.is_alive()
        assert Path(f"map{jobs}.tif").read_bytes() == Path("clean.tif").read_bytes()
    started = Counter(
        op["metadata"]["description"].rpartition("-a")[0] for op in service.operations.values()
    )
    assert list(started.values()) == [1] * (9 * (jobs + 1) if via == "trees" else 0)
    assert sum(request.fault is not None for request in service.requests) > 20


def test_fitted_corrections_survive_an_interruption(world, service, monkeypatch):
    source = world.server | {"features": "nir", "topographic": "c", "threads": 1}
    gee_agb.make_features(**source, out="clean.tif")
    requests = len(sent(service, "table:computeFeatures"))
    del service.requests[:]
    with interrupting(monkeypatch, "read_pixels", after=8):
        gee_agb.make_features(**source, refresh=True, out="resumed.tif")
    gee_agb.make_features(**source, refresh=True, out="resumed.tif")
    assert len(sent(service, "table:computeFeatures")) == requests + 1  # the scene list, again
    rasters.same(rasters.read("resumed.tif"), rasters.read("clean.tif"))


@pytest.mark.parametrize("counted", ["computing", "all"])
def test_a_project_in_restricted_mode_finishes_and_is_told_so(world, service, caplog, counted):
    source = {"region": world.region, "scale": 10, "features": "bio1"}
    plots = rasters.plots_at(*np.random.default_rng(0).uniform(0, 40, (2, 5000)))

    def job(name):
        table = gee_agb.sample(plots, **source).frame
        return table, gee_agb.make_features(**source, tile_size=12, out=name).path.read_bytes()

    table, raster = job("free.tif")
    service.switches, service.restricted = Switches(throttled_requests=counted), True
    service.latency = 0.02
    again = job("restricted.tif")
    pd.testing.assert_frame_equal(again[0], table)
    assert again[1] == raster and 0 < service.refusals < 30
    assert caplog.text.count("restricted mode") == 2  # once for each step


@pytest.mark.parametrize(("error", "tries"), [("memory_capacity", 2), ("object_too_large", 1)])
def test_the_other_size_errors_halve_a_request(world, features, service, error, tries):
    clean, table = (
        features("clean.tif"),
        gee_agb.sample(world.plots, **world.server, features="*").frame,
    )
    del service.requests[:]
    service.max_pixels, service.size_error = 1000, error
    rasters.same(features("split.tif"), clean)
    assert [r.status == 200 for r in sent(service, "image:computePixels")] == [0] * tries + [1, 1]
    service.max_pixels = 50
    pd.testing.assert_frame_equal(
        gee_agb.sample(world.plots, **world.server, features="*").frame, table
    )


def test_a_batch_size_that_keeps_failing_is_given_up(world, service, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.engine.BATCH_PIXELS", 10)
    plots = rasters.plots_at(*np.divmod(np.arange(0, 1600, 20) + 0.5, 40) + np.array([[0.5], [0]]))
    service.max_pixels = 5
    gee_agb.sample(plots, region=world.region, scale=25, features="bio1", threads=1)
    assert Counter(r.status for r in sent(service, "table:computeFeatures")) == {400: 3, 200: 16}


def test_the_samples_for_grey_levels_and_for_a_map_resume(world, service, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.engine.BATCH_PIXELS", 400)
    source = world.server | {"features": "elevation_glcm_contrast_3", "threads": 1}
    with interrupting(monkeypatch, "read_pixels", after=3):
        gee_agb.sample(world.plots, **source)
    table = gee_agb.sample(world.plots, **source)
    assert len(sent(service, "table:computeFeatures")) == 4 + 1
    model = gee_agb.train(table, model="linear", folds=2)
    how = {"mask": "none", "check_source": False, "threads": 1, "out": "map.tif"}
    with interrupting(monkeypatch, "read_pixels", after=3):
        gee_agb.make_map(model, **how)
    gee_agb.make_map(model, **how)
    assert len(sent(service, "table:computeFeatures")) == 4 + 1 + 4


def test_a_socks_proxy_is_used(world, service, monkeypatch):
    port, asked = int(service.url.rpartition(":")[2]), []

    class Socks5(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            asked.append(self.rfile.read(10))
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {server: self.request, self.request: server}
                while data := (ready := select.select([*other], [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("http_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        made = gee_agb.make_features(**world.server, features="nir", out="nir.tif")
        proxy.shutdown()
    assert made.path.exists() and asked[0][4:] == bytes([127, 0, 0, 1]) + port.to_bytes(2)
