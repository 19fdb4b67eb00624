"""Operations on windows, which are counted in pixels of whatever grid is asked for."""

from functools import partial

import numpy as np

from ..context import current
from ..errors import ArgumentError, unimplemented
from ..model import Image, Layer, Values
from ..pixel_types import DOUBLE, PixelType
from ..registry import algorithm
from ..textures import DEFAULT_OFFSETS, MEASURES, Offset, texture


class Kernel:
    """The offsets that have a weight, in reading order."""

    def __init__(self, weights: np.ndarray, x: int, y: int):
        rows, cols = np.nonzero(weights)
        if not len(rows):
            raise ArgumentError("A kernel needs a non-zero weight.")
        self.dx, self.dy, self.weights = cols - x, rows - y, weights[rows, cols]
        self.radius = int(max(np.abs(self.dx).max(), np.abs(self.dy).max()))


@algorithm("Kernel.square")
def square(radius, units, normalize, magnitude):
    if units != "pixels":
        raise unimplemented(f"kernels in {units}")
    if radius < 0:
        raise ArgumentError("The radius must not be negative.")
    side = 2 * int(radius) + 1
    weight = magnitude / side**2 if normalize else magnitude
    return Kernel(np.full((side, side), float(weight)), int(radius), int(radius))


@algorithm("Kernel.fixed")
def fixed(width, height, weights, x, y, normalize):
    if len({len(row) for row in weights}) != 1:
        raise ArgumentError("The rows of weights must all have the same length.")
    weights = np.array(weights, float)
    rows, cols = weights.shape
    if width not in (-1, cols) or height not in (-1, rows):
        raise ArgumentError(f"The weights are {cols}x{rows}, not {width}x{height}.")
    weights = weights / weights.sum() if normalize else weights
    return Kernel(weights, cols // 2 if x == -1 else x, rows // 2 if y == -1 else y)


def _windowed(function, kind: PixelType, layer: Layer, radius: int) -> Layer:
    """A layer that is `function` of the padded input and its index [dy, dx, pixel]."""

    def compute(pixels):
        padded, index = pixels.padded(radius)
        return function(layer.read(padded), index)

    return Layer(kind, layer.projection, compute, [layer])


@algorithm("Image.reduceNeighborhood")
def reduce_neighbourhood(image, reducer, kernel, input_weight, skip_masked, optimization):
    if input_weight not in ("kernel", "mask", "min"):
        raise ArgumentError(f"Invalid inputWeight: '{input_weight}'.")
    if optimization not in (None, "boxcar", "window"):
        raise ArgumentError(f"Invalid optimization: '{optimization}'.")
    r, weights = kernel.radius, kernel.weights[:, None]
    weights = {"kernel": weights, "mask": 1.0, "min": np.minimum(weights, 1)}[input_weight]

    def reduce(part, values: Values, index):
        data, valid = part(values.take(index[r + kernel.dy, r + kernel.dx]), weights)
        return data, valid & values.valid[index[r, r]] if skip_masked else valid

    bands = {
        f"{name}_{part.name}": _windowed(partial(reduce, part), part.kind(layer.kind), layer, r)
        for name, layer in image.bands.items()
        for part in reducer.parts
    }
    return Image(bands, image.footprint)


@algorithm("Image.neighborhoodToBands")
def neighbourhood_to_bands(image, kernel):
    r = kernel.radius

    def shift(dx, dy, values: Values, index):
        return values.take(index[r + dy, r + dx])

    bands = {
        f"{name}_{dx}_{dy}": _windowed(partial(shift, dx, dy), layer.kind, layer, r)
        for name, layer in image.bands.items()
        for dx, dy in zip(kernel.dx, kernel.dy, strict=True)
    }
    return Image(bands, image.footprint)


def _texture_offsets(kernel: Kernel) -> list[Offset]:
    """The off-centre offsets, without those that are the opposite of an earlier one."""
    offsets = []
    for dx, dy in zip(kernel.dx.tolist(), kernel.dy.tolist(), strict=True):
        if (dx or dy) and (-dx, -dy) not in offsets:
            offsets.append((dx, dy))
    if not offsets:
        raise ArgumentError("The kernel needs a non-zero weight away from its centre.")
    return offsets


@algorithm("Image.glcmTexture")
def glcm_texture(image, size, kernel):
    if any(not x.kind.is_integer or x.kind.stored_dtype.itemsize > 4 for x in image.layers):
        raise ArgumentError("Only 32-bit or smaller integer types are currently supported.")
    if size < 1:
        raise ArgumentError("The size must be at least 1.")
    offsets = DEFAULT_OFFSETS if kernel is None else _texture_offsets(kernel)
    switches = current().switches

    def measure(which, values: Values, index):
        return texture(which, values.take(index), offsets, switches)

    bands = {
        f"{name}_{which}": _windowed(partial(measure, which), DOUBLE, layer, size)
        for name, layer in image.bands.items()
        for which in MEASURES
    }
    return Image(bands, image.footprint)
