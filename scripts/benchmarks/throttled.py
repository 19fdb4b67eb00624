"""Time a map and a sample in a project that is allowed two requests at once.

The service is the tests' stand-in, which takes a fixed time over each request. Each job runs with
two threads and no limit, and then with the usual eight in restricted mode.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[2]))

import gee_agb
from tests.standin import Band, StandIn

CRS, WEST, NORTH, PIXEL_M = "EPSG:32649", 500_000, 3_000_000, 25
ASSET = "projects/any/assets/height"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.25, help="seconds a request")
    latency = parser.parse_args().latency
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), StandIn() as service:
        os.environ.update(EARTHENGINE_EMULATOR_HOST=service.url, GEE_AGB_HOME=scratch)
        random = np.random.default_rng(0)
        heights = random.uniform(5, 30, (400, 400)).astype("float32")
        service.add_image(ASSET, {"h": Band(heights, CRS, (250, 0, WEST, 0, -250, NORTH))})
        plots = pd.DataFrame({"x": random.uniform(0, 1e5, 5000), "y": random.uniform(0, 1e5, 5000)})
        plots = plots.assign(x=plots.x + WEST, y=NORTH - plots.y, agb_mg_ha=plots.x / 500 + 20)
        source = {"asset": f"h={ASSET}", "grid_crs": CRS, "scale": PIXEL_M / 10}

        def sample(**how: int) -> gee_agb.SampleTable:
            return gee_agb.sample(plots, crs=CRS, region=_box(1e5, 1e5), **source, **how)

        def make_map(**how: int) -> bytes:
            small = {"region": _box(800, 600), "tile_size": 16, "mask": "none", "picture": False}
            gee_agb.make_map(model, **small, via="tiles", check_source=False, out="map.tif", **how)
            return Path("map.tif").read_bytes()

        model = gee_agb.train(sample(), model="linear", folds=2)
        make_map()  # so that the libraries are loaded
        service.latency = latency
        jobs = {"map": make_map, "sample": lambda **how: sample(**how).frame.to_csv()}
        print("| Job | Requests | Two threads, s | Restricted, s | Ratio | Refused | Identical |")
        for name, job in jobs.items():
            seconds, results, refused = [], [], service.refusals
            for service.restricted, threads in ((False, 2), (True, 8)):
                del service.requests[:]
                started = time.monotonic()
                results.append(job(threads=threads))
                seconds.append(time.monotonic() - started)
            answered = sum(r.status == 200 and ":compute" in r.method for r in service.requests)
            print(
                f"| {name} | {answered} | {seconds[0]:.1f} | {seconds[1]:.1f} "
                f"| {seconds[1] / seconds[0]:.2f} | {service.refusals - refused} "
                f"| {results[0] == results[1]} |"
            )


def _box(width_m: float, height_m: float) -> object:
    import geopandas
    import shapely

    return geopandas.GeoSeries(
        [shapely.box(WEST, NORTH - height_m, WEST + width_m, NORTH)], crs=CRS
    )


if __name__ == "__main__":
    main()
