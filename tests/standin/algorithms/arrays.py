"""Arrays, and images whose pixels are arrays."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from ..array_pixels import each_pixel
from ..errors import ArgumentError, ServiceError, unimplemented
from ..grids import WGS84
from ..model import Image, Layer, Values, stack
from ..pixel_types import PixelType, union
from ..registry import algorithm
from .arithmetic import pairwise
from .bands import named
from .reducers import homogeneous


@algorithm("Array")
def array(values):
    try:
        return np.array(values, float)
    except (TypeError, ValueError):
        raise ArgumentError("Expected nested lists of numbers, of equal lengths.") from None


def _kind(dimensions: int, *layers: Layer) -> PixelType:
    return replace(union(*(layer.kind.scalar for layer in layers)), dimensions=dimensions)


def _rank(layer: Layer, *axes: int) -> int:
    """The dimensions of a band that must hold arrays with these axes."""
    rank = layer.kind.dimensions
    if not rank or not all(0 <= axis < rank for axis in axes):
        raise ArgumentError(f"Expected arrays with the axes {list(axes)}, not {rank}-D pixels.")
    return rank


def _with_axes(x, rank: int) -> np.ndarray:
    return np.reshape(x, np.shape(x) + (1,) * (rank - np.ndim(x)))


def _joined(layers: list[Layer], axis: int) -> Layer:
    rank = max(layer.kind.dimensions for layer in layers)
    if not 0 <= axis <= rank:
        raise ArgumentError(f"The axis must be between 0 and {rank}.")
    rank = max(rank, axis + 1)

    def join(*parts):
        try:
            return np.concatenate([_with_axes(part, rank) for part in parts], axis)
        except ValueError:
            raise ServiceError(
                "Arrays must have same lengths on all axes but the cat axis."
            ) from None

    numbers = not any(layer.kind.dimensions for layer in layers)
    return each_pixel((lambda *x: x) if numbers else join, _kind(rank, *layers), *layers)


@algorithm("Image.toArray")
def to_array(image, axis):
    return Image({"array": _joined(image.layers or [image.first], axis)}, image.footprint)


@algorithm("Image.arrayCat")
def array_cat(left, right, axis):
    return pairwise(left, right, combine=lambda *pair: _joined(list(pair), axis))


@algorithm("ImageCollection.toArray")
def collection_to_array(collection):
    bands = list(homogeneous(collection).values())
    if not bands:
        raise unimplemented("an array of an empty collection")
    kind = replace(union(*(layers[0].kind for layers in bands)), dimensions=2)

    def compute(pixels):
        data, valid = stack(stack([x.read(pixels) for x in layers]) for layers in bands)
        data, whole = data.T.astype(kind.scalar.working_dtype), valid.all(axis=0).T
        arrays = np.empty(len(pixels), object)
        for pixel in range(len(pixels)):
            arrays[pixel] = data[pixel, whole[pixel]]
        return arrays, whole.any(axis=1)

    return Image({"array": Layer(kind, WGS84, compute, itertools.chain(*bands))})


def _product(rank: int, result_rank: int, left: Layer, right: Layer) -> Layer:
    if {left.kind.dimensions, right.kind.dimensions} != {rank}:
        raise ArgumentError(f"Both inputs must be {rank}-D arrays.")

    def multiply(a, b):
        if a.shape[-1] != b.shape[0]:
            raise ServiceError(f"Cannot multiply arrays of shapes {a.shape} and {b.shape}.")
        return a @ b

    kind = _kind(result_rank, left, right)
    if kind.is_integer:
        kind = replace(PixelType.of_dtype("int64"), dimensions=result_rank)
    return each_pixel(multiply, kind, left, right)


algorithm("Image.matrixMultiply")(partial(pairwise, combine=partial(_product, 2, 2)))
algorithm("Image.arrayDotProduct")(partial(pairwise, combine=partial(_product, 1, 0)))


def _each_band(image: Image, change) -> Image:
    return Image({name: change(layer) for name, layer in image.bands.items()}, image.footprint)


@algorithm("Image.matrixTranspose", "Image.arrayTranspose")
def transpose(image, first, second):
    def transposed(layer):
        rank = max(_rank(layer), first + 1, second + 1)
        return each_pixel(
            lambda x: _with_axes(x, rank).swapaxes(first, second), _kind(rank, layer), layer
        )

    return _each_band(image, transposed)


@algorithm("Image.arrayProject")
def project(image, axes):
    def projected(layer):
        dropped = [axis for axis in range(_rank(layer, *axes)) if axis not in axes]

        def drop(x):
            if any(x.shape[axis] > 1 for axis in dropped):
                raise ServiceError("Image.arrayProject: Dropped axes must be at most length 1.")
            return x.transpose(axes + dropped).reshape([x.shape[axis] for axis in axes])

        return each_pixel(drop, _kind(len(axes), layer), layer)

    return _each_band(image, projected)


@algorithm("Image.arrayRepeat")
def repeat(image, axis, copies):
    def repeated(layer):
        rank = max(layer.kind.dimensions, axis + 1)

        def tile(x, count):
            return np.tile(_with_axes(x, rank), [count if a == axis else 1 for a in range(rank)])

        return each_pixel(tile, _kind(rank, layer), layer, _integers(copies)[0])

    return _each_band(image, repeated)


def _integers(image: Image) -> list[Layer]:
    if not image.bands or any(not x.kind.is_integer or x.kind.dimensions for x in image.layers):
        raise ArgumentError("Positions and counts must be integer bands.")
    return image.layers


@algorithm("Image.arrayGet")
def get(image, position):
    def element(x, *index):
        if not all(0 <= i < length for i, length in zip(index, x.shape, strict=True)):
            raise ServiceError(f"Image.arrayGet: Array index out of bounds for shape {x.shape}.")
        return x[index]

    def picked(layer):
        if _rank(layer) != len(position.bands):
            raise ArgumentError("The position needs one band for each dimension of the array.")
        return each_pixel(element, layer.kind.scalar, layer, *_integers(position))

    return _each_band(image, picked)


@algorithm("Image.arraySlice")
def array_slice(image, axis, start, end, step):
    ends = [_integers(x)[0] for x in (start, end) if x is not None]

    def cut(x, *at):
        span = slice(None if start is None else at[0], None if end is None else at[-1], step)
        return x[(slice(None),) * axis + (span,)]

    return _each_band(image, lambda x: each_pixel(cut, _kind(_rank(x, axis), x), x, *ends))


@algorithm("Image.arrayLength")
def length(image, axis):
    def measured(layer):
        _rank(layer, axis)
        return each_pixel(lambda x: x.shape[axis], PixelType.of_dtype("int32"), layer)

    return _each_band(image, measured)


@algorithm("Image.arraySort")
def sort(image, keys):
    def ordered(x, key):
        axis = int(np.argmax(key.shape))
        if key.size != key.shape[axis] or (key.size > 1 and key.size != x.shape[axis]):
            raise ServiceError("Image.arraySort: The keys must vary along one axis of the array.")
        return x if key.size == 1 else x.take(key.argsort(axis=None, kind="stable"), axis)

    def combine(layer, key):
        if _rank(layer) != _rank(key):
            raise ArgumentError("The keys must have the same dimensions as the array.")
        return each_pixel(ordered, layer.kind, layer, key)

    return pairwise(image, keys or image, combine=combine)


@algorithm("Image.arrayReduce")
def reduce(image, reducer, axes):
    if len(reducer.parts) > 1:
        raise ArgumentError("A reducer with several outputs needs a fieldAxis.")
    (part,) = reducer.parts

    def along(x):
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        if not x.size:
            raise unimplemented("reducing an empty array")
        data = np.moveaxis(x, axes, range(len(axes))).reshape(-1, np.prod(shape))
        return part(Values(data, np.ones(data.shape, bool))).data.reshape(shape)

    def reduced(layer):
        kind = replace(part.kind(layer.kind.scalar), dimensions=_rank(layer, *axes))
        return each_pixel(along, kind, layer)

    return _each_band(image, reduced)


@algorithm("Image.arrayFlatten")
def flatten(image, labels, separator):
    layer, shape = image.first, tuple(map(len, labels))
    if len(image.bands) > 1 or _rank(layer) != len(labels):
        raise ArgumentError("Expected one band, and a list of labels for each of its dimensions.")

    def element(index, x):
        if x.shape != shape:
            raise ServiceError(f"Image.arrayFlatten: Got labels for {shape}, but {x.shape} values.")
        return x[index]

    names = [separator.join(parts) for parts in itertools.product(*labels)]
    layers = [each_pixel(partial(element, i), layer.kind.scalar, layer) for i in np.ndindex(shape)]
    return Image(named(names, layers), image.footprint)
