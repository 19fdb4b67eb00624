"""The mean of a square window round each pixel, as a ratio of two window sums."""

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel
from gee_agb.kernels.windows import Layout, box_sums


def focal_mean(values: NDArray[np.floating], window: int) -> NDArray[np.float64]:
    """The mean of the window's pixels that are not NaN; NaN where the centre is."""
    layout = Layout(values.shape, window)
    line = layout.line(values, np.nan, np.float64)
    means = np.empty(values.shape)
    _means(line, layout.stride, layout.strip, layout.reach, int(window), layout.scratch(4), means)
    return means


@kernel
def _means(
    line: NDArray[np.float64],
    stride: int,
    strip: int,
    reach: int,
    window: int,
    scratch: NDArray[np.float64],
    means: NDArray[np.float64],
) -> None:
    height, width = means.shape
    known, present, sums, counts = scratch[0], scratch[1], scratch[2], scratch[3]
    for top in range(0, height, strip):
        rows = min(strip, height - top)
        size, part = rows * stride, line[top * stride :]
        for place in range(size + reach):
            masked = np.isnan(part[place])
            known[place] = 0.0 if masked else part[place]
            present[place] = 0.0 if masked else 1.0
        box_sums(known, stride, window, window, sums[:size])
        box_sums(present, stride, window, window, counts[:size])

        centres = part[window // 2 * (stride + 1) :]
        for row in range(rows):
            for x in range(width):
                at = np.uint64(
                    row * stride + x
                )  # unsigned, so numba skips its negative-index check
                mean = sums[at] / counts[at]
                means[top + row, x] = np.nan if np.isnan(centres[at]) else mean
