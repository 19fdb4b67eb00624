"""What the numbers in one band of a raster file mean."""

from typing import Literal

from gee_agb.stored import Frozen

# How a source on another grid is read: the area mean, a smooth surface, or one whole pixel.
Resampling = Literal["mean", "bilinear", "nearest"]
NODATA = -9999.0  # what a masked pixel is in files and on the wire


# Values that stand for "no data" in so many files, declared or not, that none is taken for data.
FILL_VALUES = {
    "i": (-9999, -32767, -32768, -(2**31)),
    "u": (65535, 2**32 - 1),
    "f": (-9999, -32768),
}
HUGE = 1e30  # and so is any float beyond this
HOLES = (0, -1)  # in an image
CODES = (-99, -999, -99999, -999999, 9999, 32767)  # that no quantity keeps over a whole corner
FILLS = (-999.0, 9999.0, 32767.0, 99999.0)  # no data, on top of those that `read_band` knows


class BandFile(Frozen):
    """One band of a local raster. `value * scale + offset` is what formulas see."""

    path: str
    index: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    witnesses: tuple[int, ...] = ()  # optical bands of the file, which are all 0 or -1 in a hole
    stamp: str = ""  # size and time of change, so that a changed file makes a changed Stack
