"""What the numbers in one band of a raster file mean."""

from typing import Literal

from gee_agb.geo.grid import Frozen

# How a source on another grid is read: the area mean, a smooth surface, or one whole pixel.
Resampling = Literal["mean", "bilinear", "nearest"]
NODATA = -9999.0  # what a masked pixel is in files and on the wire


class BandFile(Frozen):
    """One band of a local raster. `value * scale + offset` is what formulas see."""

    path: str
    index: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    witnesses: tuple[int, ...] = ()  # optical bands of the file, which are all 0 or -1 in a hole
    stamp: str = ""  # size and time of change, so that a changed file makes a changed Stack
