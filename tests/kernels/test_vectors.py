import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from gee_agb.kernels.focal import focal_mean
from gee_agb.kernels.glcm import MEASURES, glcm
from gee_agb.kernels.median import masked_median
from gee_agb.kernels.tree_predict import BitSlices
from gee_agb.kernels.vectors import aligned_zeros
from tests.kernels.made_up import made_up, on_thresholds


def every_vector_kernel():
    grey = np.random.default_rng(0).integers(-1, 9, (41, 100), np.int16)
    values = np.where(grey < 0, np.nan, grey / 7).astype(np.float32)
    trees, totals = made_up([1, 2, 40, 300, 700], seed=3), np.zeros(1500)
    BitSlices(trees).add_leaves(on_thresholds(trees, len(totals)), totals)
    results = [masked_median(values), focal_mean(values, 5), glcm(grey, 9, 5, MEASURES), totals]
    return np.concatenate([result.ravel() for result in results])


def test_code_for_the_oldest_processors_gives_the_same_bits(tmp_path):
    file = tmp_path / "results.npy"
    script = f"from {__name__} import *; np.save(sys.argv[1], every_vector_kernel())"
    subprocess.run(
        [sys.executable, "-c", script, file],
        env={**os.environ, "NUMBA_CPU_NAME": "generic"},
        cwd=Path(__file__).parents[2],
        check=True,
    )
    np.testing.assert_array_equal(np.load(file), every_vector_kernel())


def test_aligned_zeros_start_on_a_cache_line():
    for array in [aligned_zeros((rows, 3), np.uint16) for rows in range(1, 9)]:
        assert array.ctypes.data % 64 == 0
        assert not array.any()
