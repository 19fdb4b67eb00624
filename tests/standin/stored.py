"""Stored images, and reading their pixels through a pyramid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from .context import current
from .geometry import Geometry, union
from .grids import Pixels, Projection, cell_of
from .model import Image, Layer, Values
from .pixel_types import PixelType

PYRAMIDING_POLICIES = ("MEAN", "SAMPLE", "MIN", "MAX", "MODE")


@dataclass(frozen=True, eq=False)
class Band:
    """A 2-D array on its own grid.

    `transform` is in `affine.Affine` order: x = a*col + b*row + c, y = d*col + e*row + f.
    The array's dtype is the band's type. `pyramiding` is one of `PYRAMIDING_POLICIES`. Without
    it, a `discrete` band is sampled and any other is averaged, even if it holds classes.
    """

    values: np.ndarray
    crs: str
    transform: tuple[float, ...]
    nodata: float | None = None
    discrete: bool = False
    pyramiding: str | None = None


def _quarters(array: np.ndarray) -> np.ndarray:
    """The four pixels under each pixel of the next level, in reading order."""
    even = np.pad(array, [(0, side % 2) for side in array.shape])
    return np.stack([even[::2, ::2], even[::2, 1::2], even[1::2, ::2], even[1::2, 1::2]])


def _pick(finer: Values, policy: str) -> Values:
    data, valid = _quarters(finer.data), _quarters(finer.valid)
    if policy == "MODE":
        score = ((data[:, None] == data) & valid).sum(axis=1)
    else:
        score = data.astype(float) * (1 if policy == "MAX" else -1)
    best = np.where(valid, score, -np.inf).argmax(axis=0)
    return Values(np.take_along_axis(data, best[None], axis=0)[0], valid.any(axis=0))


class Pyramid:
    """A stored band, at its own resolution and at every halving of it."""

    def __init__(self, band: Band):
        data = np.array(np.ma.getdata(band.values))
        if data.ndim != 2:
            raise ValueError(f"A band is a 2-D array, not one of shape {data.shape}")
        valid = ~np.ma.getmaskarray(band.values)
        if band.nodata is not None:
            valid &= ~np.isnan(data) if np.isnan(band.nodata) else data != band.nodata
        self.kind = PixelType.of_dtype(data.dtype)
        self.projection = Projection(str(band.crs), tuple(map(float, tuple(band.transform)[:6])))
        self.height, self.width = data.shape
        self.outline = shapely.box(0, 0, self.width, self.height)
        self.policy = band.pyramiding or ("SAMPLE" if band.discrete else "MEAN")
        if self.policy not in PYRAMIDING_POLICIES:
            raise ValueError(f"pyramiding must be one of {PYRAMIDING_POLICIES}")
        self._levels = {0: Values(data, valid)}

    def _level(self, level: int) -> Values:
        if level not in self._levels:
            self._levels[level] = self._coarsen(level)
        return self._levels[level]

    def _coarsen(self, level: int) -> Values:
        base = self._levels[0]
        if self.policy == "SAMPLE":
            return base.take(np.s_[:: 2**level, :: 2**level])
        if self.policy != "MEAN":
            return _pick(self._level(level - 1), self.policy)
        total, count = np.where(base.valid, base.data, 0).astype(float), base.valid.astype(int)
        for _ in range(level):
            total, count = _quarters(total).sum(axis=0), _quarters(count).sum(axis=0)
        mean = total / np.maximum(count, 1)
        # Every level is stored in the band's own type.
        return Values(np.floor(mean + 0.5) if self.kind.is_integer else mean, count > 0)

    def read(self, pixels: Pixels) -> tuple[Values, bool]:
        """The values, and whether any of the pixels lies on the band."""
        level = self.projection.pyramid_level(pixels.projection)
        stored = self._level(level)
        height, width = stored.data.shape

        def locate():
            cols, rows = (cell_of(axis / 2**level) for axis in pixels.centres(self.projection))
            inside = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
            return np.where(inside, rows * width + cols, 0), inside, bool(inside.any())

        index, inside, touched = pixels.remember((self.projection, width, height), locate)
        return Values(stored.data.take(index), stored.valid.take(index) & inside), touched


class StoredImage:
    def __init__(self, bands: dict[str, Band], is_scene: bool = False):
        self.pyramids = {name: Pyramid(band) for name, band in bands.items()}
        outlines = {(each.outline, each.projection): None for each in self.pyramids.values()}
        self.footprint = union([Geometry(*outline) for outline in outlines])
        self._is_scene = is_scene

    def load(self, properties: dict) -> Image:
        """Fresh layers, so that nothing a request remembers outlives it."""
        bands = {
            name: Layer(x.kind, x.projection, partial(self._read, properties["system:id"], name))
            for name, x in self.pyramids.items()
        }
        return Image(bands, (self.footprint,), properties=properties)

    def _read(self, asset_id: str, name: str, pixels: Pixels) -> Values:
        values, touched = self.pyramids[name].read(pixels)
        if touched and self._is_scene:
            current().scene_bands.add((asset_id, name))
        return values
