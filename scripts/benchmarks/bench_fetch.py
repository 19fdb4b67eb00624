"""`fetch` against a script that downloads an export's shards and merges them with rasterio.

The export comes from the tests' stand-in, and the bucket is an emulator in a process of its own,
so this measures the work on this machine and not the network's.
"""

import multiprocessing
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import geopandas
import numpy as np
import rasterio.merge
import shapely
from bench_commands import PLACE, as_cog, program, read, write
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from harness import Row, agree, peer_module, simulated_fields, timed

import gee_agb

SIDE, BUCKET = 16_384, "forest"  # 168,000 km² at 25 m


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), _services() as (standin, url):
        _export(standin)
        client = storage.Client("any", AnonymousCredentials(), client_options={"api_endpoint": url})

        def script() -> None:
            shards = [blob for blob in client.list_blobs(BUCKET) if blob.name.endswith(".tif")]
            for blob in shards:
                blob.download_to_filename(Path(blob.name).name)
            names = [Path(blob.name).name for blob in shards]
            rasterio.merge.merge(names, dst_path="merged.tif", dst_kwds={"compress": None})
            as_cog(Path("merged.tif"))

        ours, _ = timed(partial(program, "fetch", "--threads", 1, "--out", "fetched.tif"), 2)
        theirs, _ = timed(script, 2)
        answers = agree(read(Path("fetched.tif")), read(Path("merged.tif")))
        yield Row(f"`fetch`, {SIDE**2:,} pixels", "rasterio.merge", theirs, ours, 2, answers)


def _export(standin) -> None:
    from tests.standin import Band

    values, place = np.tile(simulated_fields(1, 4096, 4096)[0], (4, 4)), PLACE["transform"]
    standin.add_image("projects/any/assets/a", {"b": Band(values, PLACE["crs"], place[:6])})
    write(Path("grid.tif"), {"any": np.ones((16, 16), "uint8")})
    box = shapely.box(*rasterio.transform.array_bounds(SIDE, SIDE, place))
    region = geopandas.GeoSeries([box], crs=PLACE["crs"])
    source = {"region": region, "grid_like": "grid.tif", "asset": "a=projects/any/assets/a"}
    gee_agb.make_features(**source, bucket=BUCKET, block_size=2048)
    gee_agb.tasks(follow=True)


@contextmanager
def _services() -> Iterator[tuple[object, str]]:
    peer_module("gcp_storage_emulator", 'pip install ".[dev]"')
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.standin import StandIn

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, ready = f"http://127.0.0.1:{port}", multiprocessing.Event()
    bucket = multiprocessing.Process(target=_serve_bucket, args=(port, ready), daemon=True)
    bucket.start()
    ready.wait()
    with StandIn(storage_url=url) as standin:
        hosts = {"EARTHENGINE_EMULATOR_HOST": standin.url, "STORAGE_EMULATOR_HOST": url}
        with mock.patch.dict(os.environ, hosts, GEE_AGB_HOME=str(Path("home").resolve())):
            yield standin, url
    bucket.terminate()


def _serve_bucket(port: int, ready) -> None:
    from gcp_storage_emulator.server import create_server

    server = create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET)
    server.start()
    ready.set()
    threading.Event().wait()  # until it is terminated
