"""The whole `features` command, from file to file, against GRASS `r.texture` on its own rasters."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench_commands import program, read, write
from bench_glcm import LEVELS, in_grass, simulated_grey
from harness import Row, timed

from gee_agb.kernels.glcm import MEASURES

SIDE, WINDOW = 3000, 7
PART = 1000  # GRASS takes the same time for every pixel, so it gets a corner and is scaled up


def run() -> Iterator[Row]:
    grey = simulated_grey(SIDE)
    with in_grass(grey[:PART, :PART].copy()) as grass, tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "grey.tif"), Path(scratch, "textures.tif")
        write(source, {"grey": grey}, compress="deflate")
        names = ",".join(f"grey_glcm_{measure}_{WINDOW}" for measure in MEASURES)
        words = "features", "--raster", source, "--features", names, "--range", f"0,{LEVELS}"
        ours, _ = timed(
            partial(program, *words, "--threads", 2, "--out", out), 3, time.perf_counter
        )
        theirs = grass.seconds(WINDOW, repeats=1) * (SIDE / PART) ** 2
        work = f"`features`, 8 textures of 7x7, {grey.size:,} pixels; wall time on two cores"
        answers = grass.agree(read(out)[:, :PART, :PART], WINDOW)
        yield Row(work, "GRASS r.texture, scaled", theirs, ours, 50, answers)
