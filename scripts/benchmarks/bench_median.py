"""Statistics of 40 dates, against bottleneck and NumPy. All get the same float32 cube."""

from collections.abc import Iterator

import numpy as np
from harness import Row, agree, peer_module, simulated_fields, timed

from gee_agb.kernels.median import masked_median, masked_percentiles
from gee_agb.kernels.over_time import masked_sd


def run() -> Iterator[Row]:
    bottleneck = peer_module("bottleneck", "pip install bottleneck")
    shape = (40, 1024, 1024)  # 168 MB, so it comes from memory and not from the cache
    cube = np.rint(2000 + 300 * simulated_fields(*shape))
    cube[simulated_fields(*shape, seed=1) < -0.253] = np.nan  # 40% of a normal distribution
    peer_seconds, theirs = timed(lambda: bottleneck.nanmedian(cube, axis=0))
    our_seconds, ours = timed(lambda: masked_median(cube))
    work = "median of 40 dates, 40% masked, 1M pixels"
    yield Row(work, "bottleneck", peer_seconds, our_seconds, 8, agree(ours, theirs))
    peer_seconds, theirs = timed(lambda: bottleneck.nanstd(cube, axis=0))
    our_seconds, ours = timed(lambda: masked_sd(cube))
    same = agree(ours, theirs, 1e-4)  # it sums in single precision
    yield Row("standard deviation of the same", "bottleneck", peer_seconds, our_seconds, 2, same)
    # No peer has fast masked percentiles. Sorting is the least that NumPy's way needs.
    peer_seconds, _ = timed(lambda: np.sort(cube, axis=0))
    our_seconds, ours = timed(lambda: masked_percentiles(cube, [10, 50, 90]))
    same = agree(ours[:, :4], np.nanpercentile(cube[:, :4], [10, 50, 90], axis=0), 1e-6)
    yield Row("three percentiles of the same", "numpy.sort", peer_seconds, our_seconds, 2, same)
