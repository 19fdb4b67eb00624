"""Look up the codes of a quality band in a table, in one pass."""

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel


@kernel
def look_up(
    table: NDArray[np.float32], codes: NDArray[np.floating], found: NDArray[np.float32]
) -> bool:
    """Fill `found`, with NaN for NaN. False if some other code is not a place in the table."""
    misses, last = 0, np.float32(len(table) - 1)
    for pixel in range(len(codes)):
        code = codes[pixel]
        place = np.int32(min(code, last) if code > 0 else 0)
        misses += (code == code) & (place != code)
        found[pixel] = table[np.uint32(place)] if code == code else np.nan
    return misses == 0
