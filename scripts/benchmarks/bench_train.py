"""The whole default `train` command against the first release's, on one simulated table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from bench_models import simulated_plots
from harness import Disagreement, MissingPeer, Row, timed

from gee_agb.features.layers import GLCM_MEASURES

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
OPTICAL = (*BANDS, "ndvi", "evi", "savi", "rvi", "dvi", "msi")
TERRAIN = ("elevation", "slope", "northness", "eastness")
OVER_TIME = [f"{name}_{part}" for name in ("ndvi", "nir") for part in ("p10", "p25", "p90", "sd")]
TEXTURES = [
    f"{name}_glcm_{one}_{size}"
    for name in OPTICAL
    for one in GLCM_MEASURES
    for size in (3, 5, 7, 9)
]
# Real names, so that the groups are screened, and both a narrow and a wide model may be fitted.
NAMES = [*OPTICAL, *TERRAIN, *OVER_TIME, *TEXTURES]

MOST_RMSE = 1.05  # over the release's


def run() -> Iterator[Row]:
    if not (release := os.environ.get("GEE_AGB_RELEASE")):
        raise MissingPeer("Install commit 7865ee6 apart, and set GEE_AGB_RELEASE to its gee-agb.")
    ours, theirs = [sys.executable, "-m", "gee_agb"], [release]
    with tempfile.TemporaryDirectory() as scratch:
        for program in (ours, theirs):
            train(program, write_table(Path(scratch), 30, 14))  # compiles
        for width, target in ((400, 3), (24, 1), (12, 1)):
            table = write_table(Path(scratch), 320, width)
            our_seconds, our_rmse = timed(lambda table=table: train(ours, table), 1)
            peer_seconds, peer_rmse = timed(lambda table=table: train(theirs, table), 1)
            scores = f"RMSE {our_rmse:.1f}, the release's {peer_rmse:.1f}"
            if our_rmse > MOST_RMSE * peer_rmse:
                raise Disagreement(scores)
            work = f"default `train`, 320 plots x {width}"
            yield Row(work, "the first release", peer_seconds, our_seconds, target, scores)


def write_table(folder: Path, count: int, width: int) -> Path:
    x, y = simulated_plots(count, width)
    table = pd.DataFrame(np.round(x.to_numpy(), 5), columns=NAMES[:width]).assign(volume=y)
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def train(program: list[str], table: Path) -> float:
    """The held-out RMSE."""
    flags = ["--target", "volume", "--features", "*", "--threads", "1", "--json"]
    command = [*program, "train", str(table), *flags, "--out", str(table.with_suffix(".agb"))]
    done = subprocess.run(command, check=True, capture_output=True)
    return json.loads(done.stdout)["validation"]["rmse"]
