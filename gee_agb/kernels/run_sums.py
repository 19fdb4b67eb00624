"""Areas and sums of a map over runs of pixels.

A zone is a list of runs along rows, so no raster of zones is ever drawn, zones may overlap, and
the loop over a run has no branch and vectorises.
"""

import numpy as np

from gee_agb.kernels.compile import kernel

# The columns of the sums. IN_REGION and PREDICTED count pixels. NO_MASK_HA is the part of
# NON_FOREST_HA that is left out only because the mask has no data there.
NON_FOREST_HA, BLANK_HA, PREDICTED_HA, TOTAL, IN_REGION, PREDICTED, NO_MASK_HA = range(7)
COLUMNS = 7


@kernel(fastmath={"reassoc", "contract", "nsz"})
def run_sums(
    values: np.ndarray, status: np.ndarray, areas: np.ndarray, runs: np.ndarray, sums: np.ndarray
) -> None:
    """Add each run, (zone, row, first column, column after its last), to its zone's row of `sums`.

    `status` is 1 for non-forest, 4 where the mask has no data, and 2 or 3 for forest, where a
    value of NaN is a blank.
    """
    for run in range(len(runs)):
        zone, row, start, end = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        value, state, area = values[row, start:end], status[row, start:end], areas[row, start:end]
        non_forest = no_mask = blank = predicted = total = 0.0
        in_region = with_value = 0
        for i in range(len(value)):
            is_forest, is_known = (state[i] > 1) & (state[i] < 4), value[i] == value[i]
            non_forest += area[i] if (state[i] == 1) | (state[i] == 4) else 0.0
            no_mask += area[i] if state[i] == 4 else 0.0
            blank += area[i] if is_forest & ~is_known else 0.0
            predicted += area[i] if is_forest & is_known else 0.0
            total += area[i] * value[i] if is_forest & is_known else 0.0
            in_region += state[i] >= 1
            with_value += is_forest & is_known
        sums[zone, NON_FOREST_HA] += non_forest
        sums[zone, NO_MASK_HA] += no_mask
        sums[zone, BLANK_HA] += blank
        sums[zone, PREDICTED_HA] += predicted
        sums[zone, TOTAL] += total
        sums[zone, IN_REGION] += in_region
        sums[zone, PREDICTED] += with_value


@kernel
def blank(values: np.ndarray, nodata: float) -> None:
    """Put NaN for no data in a flat array. NumPy would branch at every edge of the forest."""
    for i in range(len(values)):
        is_value = (values[i] != nodata) & (abs(values[i]) < np.inf)
        values[i] = values[i] if is_value else np.float32(np.nan)
