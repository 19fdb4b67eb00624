"""Bring the maps of two dates onto one area, on which land that is no longer forest counts as 0."""

import numpy as np

from gee_agb.kernels.compile import kernel

# What a pixel with no value is, in a map whose status does not call it non-forest.
BLANK_UNKNOWN, BLANK_FOREST, BLANK_ZERO = range(3)

# The rows of the sums. Each has hectares, and then their change.
GAIN, LOSS, LEFT, ENTERED, BLANK_BEFORE, BLANK_AFTER = range(6)
ROWS = 6


@kernel
def onto_one_area(
    before: np.ndarray,
    after: np.ndarray,
    before_status: np.ndarray,
    after_status: np.ndarray,
    areas: np.ndarray,
    blanks: tuple[int, int],
    is_masked: bool,
    status: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Leave `before` and `after` with values at the same pixels, and fill in their one `status`.

    The arrays are flat, and statuses are as `run_sums` takes them.
    """
    for i in range(len(before)):
        old, new, old_state, new_state = before[i], after[i], before_status[i], after_status[i]
        had, has, area = old == old, new == new, areas[i]
        if not (old_state >= 1 and new_state >= 1):
            status[i], before[i], after[i] = 0, np.nan, np.nan
            continue
        if not (had or has):
            is_gap = old_state == 2 and blanks[0] == BLANK_FOREST
            is_gap |= new_state == 2 and blanks[1] == BLANK_FOREST
            lacks_mask = old_state == 4 or new_state == 4
            status[i] = 0 if not is_masked else 2 if is_gap else 4 if lacks_mask else 1
            continue
        if not (had and has):
            state, blank = (new_state, blanks[1]) if had else (old_state, blanks[0])
            if not (state == 1 or (state == 2 and blank == BLANK_ZERO)):
                status[i], before[i], after[i] = 2, np.nan, np.nan
                sums[BLANK_AFTER if had else BLANK_BEFORE, 0] += area if state == 2 else 0.0
                continue
            old, new = (old, np.float32(0)) if had else (np.float32(0), new)
            before[i], after[i] = old, new
            sums[LEFT if had else ENTERED, 0] += area
            sums[LEFT if had else ENTERED, 1] += area * (new - old)
        status[i] = 3
        side = GAIN + (new < old)
        sums[side, 0] += area * (new != old)
        sums[side, 1] += area * (new - old)
