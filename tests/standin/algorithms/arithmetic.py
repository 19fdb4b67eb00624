"""Arithmetic on pixels. Apart from casts and clamp, it drops an image's properties."""

import operator
from functools import partial

import numpy as np

from ..array_pixels import elementwise
from ..context import current
from ..errors import ArgumentError
from ..model import Image, Layer, pointwise
from ..pixel_types import BOOLEAN, DOUBLE, FLOAT, PixelType, fractional, union
from ..registry import algorithm
from .bands import chosen, one_for_each


def _combine(function, kind: PixelType, left: Layer, right: Layer, working=None) -> Layer:
    dtype = (working or kind).working_dtype

    def compute(a, b):
        operands = a.data.astype(dtype, copy=False), b.data.astype(dtype, copy=False)
        return function(*operands), a.valid & b.valid

    return pointwise(compute, kind, left, right)


def _widening(function, left: Layer, right: Layer) -> Layer:
    a, b = left.kind, right.kind
    kind = union(a, b)
    if kind.is_integer:
        ends = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        kind = PixelType.integers(*ends)
    return _combine(function, kind, left, right)


def _choosing(function, left: Layer, right: Layer) -> Layer:
    return _combine(function, union(left.kind, right.kind), left, right)


def _floating(function, left: Layer, right: Layer) -> Layer:
    return _combine(function, union(left.kind, right.kind, FLOAT), left, right, DOUBLE)


def _testing(function, left: Layer, right: Layer) -> Layer:
    return _combine(function, BOOLEAN, left, right, union(left.kind, right.kind))


def _bitwise(function, left: Layer, right: Layer) -> Layer:
    if not (left.kind.is_integer and right.kind.is_integer):
        raise ArgumentError("Bitwise operands must be integer only.")
    return _choosing(function, left, right)


def _divide(left: Layer, right: Layer) -> Layer:
    def quotient(a, b):
        return np.where(b == 0, 0, a / b)

    if union(left.kind, right.kind).is_integer and current().switches.integer_divide == "truncate":
        reach = max(-left.kind.low, left.kind.high)
        return _combine(quotient, PixelType.integers(-reach, reach), left, right)
    return _floating(quotient, left, right)


def pairwise(left: Image, right: Image, *, combine) -> Image:
    if {len(left.bands), len(right.bands)} == {0, 1}:
        raise ArgumentError(
            "If one image has no bands, the other must also have no bands. "
            f"Got {len(left.bands)} and {len(right.bands)}."
        )
    longer = right if len(left.bands) == 1 < len(right.bands) else left
    layers = map(combine, one_for_each(longer, left), one_for_each(longer, right))
    footprint = tuple(dict.fromkeys(left.footprint + right.footprint))
    return Image(dict(zip(longer.bands, layers, strict=True)), footprint)


for _name, _operation in {
    "add": partial(_widening, operator.add),
    "subtract": partial(_widening, operator.sub),
    "multiply": partial(_widening, operator.mul),
    "divide": _divide,
    "pow": partial(_floating, np.power),
    "hypot": partial(_floating, np.hypot),
    # The service takes (x, y), the reverse of C and NumPy.
    "atan2": partial(_floating, lambda x, y: np.arctan2(y, x)),
    "min": partial(_choosing, np.minimum),
    "max": partial(_choosing, np.maximum),
    "bitwiseAnd": partial(_bitwise, np.bitwise_and),
    "bitwiseOr": partial(_bitwise, np.bitwise_or),
    "rightShift": partial(_bitwise, np.right_shift),
    # The remainder has the sign of the dividend.
    "mod": partial(_choosing, lambda a, b: np.where(b == 0, 0, np.fmod(a, b))),
    "lt": partial(_testing, np.less),
    "lte": partial(_testing, np.less_equal),
    "gt": partial(_testing, np.greater),
    "gte": partial(_testing, np.greater_equal),
    "eq": partial(_testing, np.equal),
    "neq": partial(_testing, np.not_equal),
    "and": partial(_testing, np.logical_and),
    "or": partial(_testing, np.logical_or),
}.items():
    algorithm(f"Image.{_name}")(partial(pairwise, combine=partial(elementwise, _operation)))


def _apply(function, kind: PixelType, layer: Layer) -> Layer:
    return pointwise(lambda x: (function(x.data), x.valid), kind, layer)


def _real(function, layer: Layer, outside=None) -> Layer:
    """A function of real numbers, masked where `outside` says that it is not defined."""

    def compute(x):
        return function(x.data.astype(float)), x.valid & ~outside(x.data) if outside else x.valid

    return pointwise(compute, fractional(layer.kind), layer)


def _sqrt(layer: Layer) -> Layer:
    masks = current().switches.negative_sqrt == "masked"
    return _real(np.sqrt, layer, (lambda x: x < 0) if masks else None)


def _logarithm(function, layer: Layer) -> Layer:
    masks = current().switches.nonpositive_log == "masked"
    return _real(function, layer, (lambda x: x <= 0) if masks else None)


def _abs(layer: Layer) -> Layer:
    kind = layer.kind
    if kind.is_integer:
        kind = PixelType.integers(0, abs(kind.low), abs(kind.high))
    return _apply(np.abs, kind, layer)


def _unary(image: Image, *, change) -> Image:
    bands = {name: elementwise(change, layer) for name, layer in image.bands.items()}
    return Image(bands, image.footprint)


for _name, _operation in {
    "abs": _abs,
    "sqrt": _sqrt,
    "log": partial(_logarithm, np.log),
    "log10": partial(_logarithm, np.log10),
    "exp": partial(_real, np.exp),
    "sin": partial(_real, np.sin),
    "cos": partial(_real, np.cos),
    "tan": partial(_real, np.tan),
    "tanh": partial(_real, np.tanh),
    "atan": partial(_real, np.arctan),
    # A float stays a float, so glcmTexture still needs a cast.
    "floor": lambda layer: _apply(np.floor, layer.kind, layer),
    "ceil": lambda layer: _apply(np.ceil, layer.kind, layer),
    "not": partial(_apply, np.logical_not, BOOLEAN),
}.items():
    algorithm(f"Image.{_name}")(partial(_unary, change=_operation))


def _cast(image: Image, *, kind: PixelType) -> Image:
    cast = partial(_apply, kind.cast, kind)
    return image.with_layers(elementwise(cast, layer) for layer in image.layers)


for _dtype, _names in {
    "float32": ("toFloat", "float"),
    "float64": ("toDouble", "double"),
    "uint8": ("toUint8", "uint8", "toByte", "byte"),
    "int16": ("toInt16", "int16"),
    "uint16": ("toUint16", "uint16"),
    "int32": ("toInt32", "int32", "toInt", "int"),
    "int64": ("toInt64", "int64"),
}.items():
    _function = partial(_cast, kind=PixelType.of_dtype(_dtype))
    algorithm(*(f"Image.{name}" for name in _names))(_function)


@algorithm("Image.normalizedDifference")
def normalized_difference(image, names):
    names = chosen(image, [0, 1] if names is None else names)
    if len(names) != 2:
        raise ArgumentError("Exactly two bands are required.")

    def compute(a, b):
        x, y = a.data.astype(float), b.data.astype(float)
        valid = a.valid & b.valid & (x >= 0) & (y >= 0)
        return np.where(x + y == 0, 0, (x - y) / (x + y)), valid

    layer = pointwise(compute, FLOAT, *(image.bands[name] for name in names))
    return Image({"nd": layer}, image.footprint)


@algorithm("Image.unitScale")
def unit_scale(image, low, high):
    if low >= high:
        raise ArgumentError("The low value must be below the high value.")
    return _unary(image, change=partial(_real, lambda x: (x - low) / (high - low)))


@algorithm("Image.clamp")
def clamp(image, low, high):
    if low > high:
        raise ArgumentError("The low value must not be above the high value.")
    limits = union(PixelType.of_number(low), PixelType.of_number(high))

    def clamped(layer):
        if layer.kind.is_integer:
            return _apply(limits.cast if limits.is_integer else clip, limits, layer)
        return _apply(clip, layer.kind, layer)

    def clip(data):
        return np.clip(data, float(low), float(high))

    return image.with_layers(map(clamped, image.layers))


@algorithm("Image.remap")
def remap(image, sources, targets, default, band_name):
    if len(sources) != len(targets) or not sources:
        raise ArgumentError("The 'from' and 'to' lists must have the same, non-zero length.")
    layer = image.first if band_name is None else image.bands[chosen(image, [band_name])[0]]
    kind = union(*map(PixelType.of_number, targets + ([] if default is None else [default])))

    def compute(x):
        hits = x.data == np.array(sources)[:, None]
        found = hits.any(axis=0)
        data = np.where(found, np.array(targets)[hits.argmax(axis=0)], default or 0)
        return data, x.valid & (found | (default is not None))

    bands = {"remapped": pointwise(compute, kind, layer)}
    return Image(bands, image.footprint, properties=image.properties)


@algorithm("Image.interpolate")
def interpolate(image, xs, ys, behavior):
    xs, ys = np.array(xs, float), np.array(ys, float)
    if len(xs) != len(ys) or len(xs) < 2:
        raise ArgumentError("The x and y lists must have the same length, of at least 2.")
    if not (np.diff(xs) > 0).all():
        raise ArgumentError("The x values must be strictly increasing.")
    if behavior not in ("extrapolate", "clamp", "input", "mask"):
        raise ArgumentError(f"Invalid behavior: '{behavior}'.")
    slopes = np.diff(ys) / np.diff(xs)

    def compute(x):
        data = np.interp(x.data, xs, ys)
        beyond = x.data - np.clip(x.data, xs[0], xs[-1])
        if behavior == "extrapolate":
            data += beyond * np.where(beyond < 0, slopes[0], slopes[-1])
        elif behavior == "input":
            data = np.where(beyond == 0, data, x.data)
        return data, x.valid & (beyond == 0) if behavior == "mask" else x.valid

    layer = pointwise(compute, DOUBLE, image.first)
    return Image({next(iter(image.bands)): layer}, image.footprint)
