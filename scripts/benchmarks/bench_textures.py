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


def run() -> Iterator[Row]:
    grey = simulated_grey(SIDE)
    with in_grass(grey) as grass, tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "grey.tif"), Path(scratch, "textures.tif")
        write(source, {"grey": grey}, compress="deflate")
        names = ",".join(f"grey_glcm_{measure}_{WINDOW}" for measure in MEASURES)
        words = "features", "--raster", source, "--features", names, "--range", f"0,{LEVELS}"
        ours, _ = timed(
            partial(program, *words, "--threads", 2, "--out", out), 3, time.perf_counter
        )
        theirs = grass.seconds(WINDOW, repeats=1)
        work = f"`features`, 8 textures of 7x7, {grey.size:,} pixels; wall time on two cores"
        yield Row(work, "GRASS r.texture", theirs, ours, 50, grass.agree(read(out), WINDOW))
