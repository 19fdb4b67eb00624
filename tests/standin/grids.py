"""Projections, sets of pixels in them, and rectangular grids."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyproj

from .errors import ServiceError

METRES_PER_DEGREE = 111319.49079327357
# Rounding must not move a point that lies on a pixel's edge into the previous pixel.
EDGE_TOLERANCE = 1e-7
AFFINE_FIELDS = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
_FAR = 2**29
_ROW = 2**32


@cache
def parse_crs(crs: str) -> pyproj.CRS:
    # PROJ strings and bare names, which pyproj would take, are neither a code nor WKT.
    if "[" in crs or crs.startswith("EPSG:"):
        try:
            return pyproj.CRS(crs)
        except pyproj.exceptions.CRSError:
            pass
    raise ServiceError(f"Projection: The CRS of a map projection could not be parsed: {crs}")


@cache
def same_crs(first: str, second: str) -> bool:
    return first == second or parse_crs(first).equals(parse_crs(second), ignore_axis_order=True)


@cache
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


@cache
def _metres_per_unit(crs: str) -> float:
    parsed = parse_crs(crs)
    return METRES_PER_DEGREE if parsed.is_geographic else parsed.axis_info[0].unit_conversion_factor


def change_crs(x, y, source: str, target: str):
    if same_crs(source, target):
        return x, y
    # Lists, because pyproj takes an array of one element for a scalar.
    x, y = _transformer(source, target).transform(x.tolist(), y.tolist())
    return np.array(x), np.array(y)


@dataclass(frozen=True)
class Projection:
    """A CRS, and the affine transform from pixel coordinates to it."""

    crs: str
    transform: tuple[float, ...] = (1, 0, 0, 0, 1, 0)

    def __post_init__(self):
        parse_crs(self.crs)
        if len(self.transform) != 6 or not self._determinant:
            raise ServiceError("Projection: The transform must be 6 numbers, and invertible.")

    @property
    def _determinant(self) -> float:
        a, b, _, d, e, _ = self.transform
        return a * e - b * d

    @property
    def nominal_scale(self) -> float:
        return math.sqrt(abs(self._determinant)) * _metres_per_unit(self.crs)

    def to_crs(self, col, row):
        a, b, c, d, e, f = self.transform
        return a * col + b * row + c, d * col + e * row + f

    def from_crs(self, x, y):
        a, b, c, d, e, f = self.transform
        x, y = x - c, y - f
        return (e * x - b * y) / self._determinant, (a * y - d * x) / self._determinant

    def convert(self, col, row, target: Projection):
        """Express coordinates of this projection in another."""
        if target == self:
            return col, row
        return target.from_crs(*change_crs(*self.to_crs(col, row), self.crs, target.crs))

    def scaled(self, x: float, y: float) -> Projection:
        a, b, c, d, e, f = self.transform
        return Projection(self.crs, (a * x, b * y, c, d * x, e * y, f))

    def translated(self, col: float, row: float) -> Projection:
        a, b, _, d, e, _ = self.transform
        c, f = self.to_crs(col, row)
        return Projection(self.crs, (a, b, c, d, e, f))

    def at_scale(self, metres: float) -> Projection:
        factor = metres / self.nominal_scale
        return self.scaled(factor, factor)

    def pyramid_level(self, request: Projection) -> int:
        """The coarsest halving of this projection that is not coarser than the request."""
        return max(0, math.floor(math.log2(request.nominal_scale / self.nominal_scale) + 1e-9))


# Also the default projection of constants and composites: pixels of one degree.
WGS84 = Projection("EPSG:4326")


def cell_of(coordinate) -> np.ndarray:
    """The index of the pixel that holds a coordinate."""
    finite = np.nan_to_num(coordinate, nan=_FAR).clip(-_FAR, _FAR)
    return np.floor(finite + EDGE_TOLERANCE).astype(np.int64)


def _keys(cols, rows):
    """One integer for each pixel, in reading order."""
    return rows * _ROW + cols + _ROW // 2


class Pixels:
    """Any set of pixels of one projection: what an image is asked for.

    A tile and a scatter of points are the same thing here, so they cannot disagree. Derived
    sets are kept, so that every band asks for the same object and can share answers.
    """

    def __init__(self, projection: Projection, cols: np.ndarray, rows: np.ndarray):
        self.projection, self.cols, self.rows = projection, cols, rows
        self._derived: dict = {}

    def __len__(self) -> int:
        return len(self.cols)

    @classmethod
    def distinct(cls, projection: Projection, cols, rows) -> tuple[Pixels, np.ndarray]:
        """The pixels without repeats, and where each of those given is among them."""
        keys, index = np.unique(_keys(cols, rows), return_inverse=True)
        return cls._from_keys(projection, keys), index.reshape(cols.shape)

    @classmethod
    def _from_keys(cls, projection: Projection, keys: np.ndarray) -> Pixels:
        return cls(projection, keys % _ROW - _ROW // 2, keys // _ROW)

    def remember(self, key, make):
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def centres(self, projection: Projection):
        """The pixels' centres, in the coordinates of any projection."""
        return self.remember(
            ("centres", projection),
            lambda: self.projection.convert(self.cols + 0.5, self.rows + 0.5, projection),
        )

    def nearest(self, projection: Projection) -> tuple[Pixels, np.ndarray]:
        """The pixels of another projection under the centres, and which is under each."""
        return self.remember(
            ("nearest", projection),
            lambda: Pixels.distinct(projection, *map(cell_of, self.centres(projection))),
        )

    def padded(self, radius: int) -> tuple[Pixels, np.ndarray]:
        """These pixels with a margin, and an index [dy, dx, pixel] of each one's window."""
        return self.remember(("padded", radius), lambda: self._pad(radius))

    def _pad(self, radius: int):
        steps = np.arange(-radius, radius + 1)[:, None]
        columns = _keys(self.cols, self.rows) + steps * _ROW
        keys = np.unique(np.unique(columns) + steps)
        # The keys are sorted, so the pixels of one row of a window are adjacent.
        index = np.searchsorted(keys, columns)[:, None, :] + steps
        return Pixels._from_keys(self.projection, keys), index


@dataclass(frozen=True)
class Grid:
    """A rectangle of a projection's pixels."""

    projection: Projection
    width: int
    height: int
    col: int = 0
    row: int = 0

    @classmethod
    def covering(cls, projection: Projection, bounds) -> Grid:
        """The smallest grid round bounds that are given in pixel coordinates."""
        if not np.isfinite(bounds).all():
            raise ServiceError("The geometry is empty, or cannot be put in the projection.")
        left, top = (math.floor(edge + 1e-6) for edge in bounds[:2])
        right, bottom = (math.ceil(edge - 1e-6) for edge in bounds[2:])
        return cls(projection, max(right - left, 1), max(bottom - top, 1), left, top)

    @property
    def size(self) -> int:
        return self.width * self.height

    @property
    def transform(self) -> tuple[float, ...]:
        return self.projection.translated(self.col, self.row).transform

    def pixels(self) -> Pixels:
        rows, cols = np.divmod(np.arange(self.size), self.width)
        return Pixels(self.projection, cols + self.col, rows + self.row)

    def split(self, width: int, height: int) -> Iterator[tuple[int, int, Grid]]:
        """Yield the row offset, column offset and grid of each piece."""
        for row in range(0, self.height, height):
            for col in range(0, self.width, width):
                size = min(width, self.width - col), min(height, self.height - row)
                yield row, col, Grid(self.projection, *size, self.col + col, self.row + row)
