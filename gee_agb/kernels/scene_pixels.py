"""The passes over every pixel of every scene: out of a TIFF block, and through the cloud mask."""

import numpy as np
from numpy.typing import NDArray

from gee_agb.kernels.compile import kernel

Codes = NDArray[np.unsignedinteger]
Place = tuple[int, int, int, int]  # the first row and column in a block, then in the output


@kernel
def copy_samples(
    block: Codes,
    sample: int,
    is_differenced: bool,
    place: Place,
    shape: tuple[int, int],
    out: Codes,
) -> None:
    """Copy part of one band from a block of (rows, columns, bands).

    With TIFF's predictor 2, each number is the difference from its left neighbour.
    """
    step = np.uint64(block.shape[2])
    for row in range(shape[0]):
        given = block[place[0] + row].ravel()[sample:]
        found = out[place[2] + row, place[3] : place[3] + shape[1]]
        first, total = np.uint64(place[1]), np.uint64(0)
        if is_differenced:
            for col in range(first):
                total += given[np.uint64(col) * step]
            for col in range(len(found)):
                total += given[(first + np.uint64(col)) * step]
                found[col] = total  # which wraps around, as the differences did
        elif step == 1:  # which the compiler can then copy many at a time
            for col in range(len(found)):
                found[col] = given[first + np.uint64(col)]
        else:
            for col in range(len(found)):
                found[col] = given[(first + np.uint64(col)) * step]


@kernel
def copy_bits(block: Codes, bits: int, place: Place, shape: tuple[int, int], out: Codes) -> None:
    """The same for a block of (rows, bytes) whose numbers have 9 to 15 bits, the highest first."""
    last, keep = np.uint64(block.shape[1] - 1), np.uint64((1 << bits) - 1)
    for row in range(shape[0]):
        given = block[place[0] + row]
        found = out[place[2] + row, place[3] : place[3] + shape[1]]
        for col in range(len(found)):
            start = np.uint64((place[1] + col) * bits)
            byte = start >> np.uint64(3)
            word = np.uint64(given[byte]) << np.uint64(16)
            word |= np.uint64(given[byte + np.uint64(1)]) << np.uint64(8)
            word |= np.uint64(given[min(byte + np.uint64(2), last)])
            found[col] = word >> (np.uint64(24 - bits) - (start & np.uint64(7))) & keep


@kernel
def keep_only(values: NDArray[np.floating], keep: NDArray[np.bool_]) -> None:
    """Put NaN in the rest of a flat array. NumPy would branch at every edge of a cloud."""
    for pixel in range(len(values)):
        values[pixel] = values[pixel] if keep[pixel] else np.float32(np.nan)


@kernel
def look_up(
    table: NDArray[np.float32], codes: NDArray[np.floating], found: NDArray[np.float32]
) -> bool:
    """Fill `found`, with NaN for NaN. False if some other code is not a place in the table."""
    misses, last, masked = 0, np.float32(len(table) - 1), np.float32(np.nan)
    before, result = np.float64(masked), masked
    for pixel in range(len(codes)):
        code = codes[pixel]
        if code != before:  # clouds and clear land both come in long runs
            place = np.int32(min(code, last) if code > 0 else 0)
            misses += (code == code) & (place != code)
            result = table[np.uint32(place)] if code == code else masked
            before = np.float64(code)
        found[pixel] = result
    return misses == 0
