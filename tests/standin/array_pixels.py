"""Bands whose pixels are arrays. Each pixel is a NumPy array, so their lengths may differ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .errors import ServiceError
from .model import Layer, Values, pointwise
from .pixel_types import PixelType


def _boxed(items, valid: np.ndarray, kind: PixelType) -> Values:
    """Values that hold `items`, in order, at the valid pixels."""
    data = np.zeros(len(valid), kind.working_dtype)
    for position, item in zip(np.flatnonzero(valid), items, strict=True):
        data[position] = item
    return Values(data, valid)


def each_pixel(function: Callable, kind: PixelType, *inputs: Layer) -> Layer:
    """A layer that is `function` of its inputs at each pixel where all of them are valid."""
    dtype = kind.scalar.working_dtype

    def compute(*bands):
        valid = np.all([band.valid for band in bands], axis=0)
        rows = zip(*(band.data[valid] for band in bands), strict=True)
        return _boxed((np.asarray(function(*row), dtype) for row in rows), valid, kind)

    return pointwise(compute, kind, *inputs)


class _Elements:
    """Takes the place of pixels: the elements of every array, end to end, for each input."""

    def __init__(self, columns: list[np.ndarray]):
        self.columns = columns


def elementwise(operation: Callable[..., Layer], *inputs: Layer) -> Layer:
    """An operation on layers of numbers, applied to the elements where an input holds arrays."""
    ranks = {layer.kind.dimensions for layer in inputs} - {0}
    if not ranks:
        return operation(*inputs)
    if len(ranks) > 1:
        raise ServiceError(f"Incompatible type dimensions: found {min(ranks)} and {max(ranks)}.")

    def column(position: int, layer: Layer) -> Layer:
        def compute(elements):
            data = elements.columns[position]
            return data, np.ones(len(data), bool)

        return Layer(layer.kind.scalar, layer.projection, compute)

    scalar = operation(*(column(*item) for item in enumerate(inputs)))
    kind = replace(scalar.kind, dimensions=ranks.pop())

    def compute(*bands):
        valid = np.all([band.valid for band in bands], axis=0)
        if not valid.any():
            return _boxed([], valid, kind)
        kept = [band.data[valid] for band in bands]
        # A number goes with any array, but arrays are never broadcast against each other.
        shapes, *others = ([x.shape for x in data] for data in kept if data.dtype == object)
        if any(other != shapes for other in others):
            raise ServiceError("Arrays must have same lengths on all axes.")
        sizes = np.prod(shapes, axis=1)
        columns = [
            np.concatenate(data, axis=None) if data.dtype == object else data.repeat(sizes)
            for data in kept
        ]
        data, defined = scalar.read(_Elements(columns))
        # An element has no mask of its own.
        parts = np.split(data if defined.all() else np.where(defined, data, np.nan), sizes.cumsum())
        return _boxed(map(np.reshape, parts, shapes), valid, kind)

    return pointwise(compute, kind, *inputs)
