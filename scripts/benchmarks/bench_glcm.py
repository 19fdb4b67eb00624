"""Eight GLCM measures at 64 grey levels, against GRASS `r.texture`.

GRASS's time includes reading and writing its rasters, but not starting up. It has no
dissimilarity, so it computes its difference variance instead. Its sum average and correlation
are defined otherwise, so the answers are compared on the five measures that we share.
"""

import math
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, agree, peer_program, simulated_fields, timed

from gee_agb.kernels.glcm import MEASURES, glcm

LEVELS = 64
METHODS = "sa,var,idm,contrast,dv,entr,asm,corr"
# Our measure: the suffix of GRASS's raster, and the factor that turns its unit into ours.
SHARED = {
    "variance": ("Var", 1),
    "homogeneity": ("IDM", 1),
    "contrast": ("Contr", 1),
    "entropy": ("Entr", math.log(2)),
    "asm": ("ASM", 1),
}


def run() -> Iterator[Row]:
    grey = simulated_grey(512)
    with in_grass(grey) as grass:
        for window, target in [(3, 50), (7, 150), (13, 150)]:
            theirs = grass.seconds(window, repeats=3 if window == 3 else 1)
            ours, textures = timed(partial(glcm, grey, LEVELS, window, MEASURES), 5)
            work = f"8 GLCM measures, {window}x{window}, {grey.size:,} pixels"
            yield Row(work, "GRASS r.texture", theirs, ours, target, grass.agree(textures, window))


def simulated_grey(side: int) -> np.ndarray:
    field = simulated_fields(1, side, side)[0]
    return np.clip((field + 3) / 6 * LEVELS, 0, LEVELS - 1).astype(np.int16)


@contextmanager
def in_grass(grey: np.ndarray) -> Iterator["Grass"]:
    with tempfile.TemporaryDirectory() as folder:
        yield Grass(Path(folder), grey)


class Grass:
    """A GRASS location that holds one square raster of grey levels."""

    def __init__(self, folder: Path, grey: np.ndarray) -> None:
        self._program = peer_program("grass", "apt-get install grass-core")
        self._location, self._file, self._shape = folder / "grass", folder / "raster", grey.shape
        create = [self._program, "-c", "XY", self._location, "-e"]
        subprocess.run(create, check=True, capture_output=True)
        grey.tofile(self._file)
        extent = [f"{key}={len(grey)}" for key in ("north", "east", "rows", "cols")]
        extent += ["south=0", "west=0"]
        self._run("r.in.bin", f"input={self._file}", "output=grey", "bytes=2", *extent)
        self._run("g.region", "raster=grey")

    def seconds(self, window: int, repeats: int) -> float:
        """CPU time. `r.texture` uses one core, so that is also the least wall time it can take."""
        options = "input=grey", "output=t", f"size={window}", f"method={METHODS}", "--overwrite"
        start_up, _ = timed(partial(self._run, "r.texture", "--help"))
        return timed(partial(self._run, "r.texture", *options), repeats)[0] - start_up

    def agree(self, textures: np.ndarray, window: int) -> str:
        """GRASS leaves the edges empty. Each measure is compared on its own scale."""
        inner = np.s_[:, window // 2 : -(window // 2), window // 2 : -(window // 2)]
        theirs = np.array([self._read(name) * unit for name, unit in SHARED.values()])[inner]
        ours = textures[[MEASURES.index(name) for name in SHARED]][inner]
        scale = theirs.max(axis=(1, 2), keepdims=True)
        return f"{agree(ours / scale, theirs / scale, 1e-4)} on the 5 shared measures"

    def _read(self, measure: str) -> np.ndarray:
        files = f"input=t_{measure}", f"output={self._file}"
        self._run("r.out.bin", "-f", *files, "bytes=4", "--overwrite")
        return np.fromfile(self._file, np.float32).reshape(self._shape)

    def _run(self, *command: str) -> None:
        session = [self._program, self._location / "PERMANENT", "--exec"]
        subprocess.run([*session, *command], check=True, capture_output=True)
