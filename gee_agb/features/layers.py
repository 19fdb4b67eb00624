"""The few operations that features are written in, and that each engine implements.

A `Layer` is a one-band image not yet computed: a node of a graph whose leaves name data in a
Stack. Values are double precision, and a pixel may be masked. An operation is masked where any
input is, and where its result is undefined (x/0, the logarithm of 0). Layers take Python's
operators and the NumPy functions named in `OPERATIONS`, so a formula reads as it is printed.
Layers compare by identity: reuse an object, and engines compute it once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gee_agb.geo.bands import Resampling
from gee_agb.kernels import glcm_terms
from gee_agb.kernels.trees import TreeEnsemble

# Pixel-by-pixel operations, named after the NumPy function that defines each.
OPERATIONS = frozenset(
    """add subtract multiply divide power minimum maximum absolute sqrt exp log log10 sin cos
    arctan arctan2 floor less less_equal greater greater_equal equal not_equal logical_and
    logical_or bitwise_and float32""".split()  # noqa: SIM905
)

GLCM_MEASURES = glcm_terms.MEASURES


Array = NDArray[Any]

_MAY_BE_INFINITE = {"divide", "power", "exp", "log", "log10"}


@dataclass(frozen=True, eq=False)
class Layer:
    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Operand) -> Layer:
        return apply(function.__name__, *inputs)

    def __add__(self, other: Operand) -> Layer:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Layer:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Layer:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Layer:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Layer:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Layer:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Layer:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Layer:
        return apply("divide", other, self)

    def __pow__(self, other: Operand) -> Layer:
        if not isinstance(other, Layer) and other in (0.5, 2, 3):
            # Earth Engine's `pow` is only single precision.
            return {0.5: apply("sqrt", self), 2: self * self, 3: self * self * self}[other]
        return apply("power", self, other)

    def __neg__(self) -> Layer:
        return self * -1

    def __lt__(self, other: Operand) -> Layer:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Layer:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Layer:
        return apply("greater", self, other)

    def __ge__(self, other: Operand) -> Layer:
        return apply("greater_equal", self, other)

    def __and__(self, other: Layer) -> Layer:
        return apply("logical_and", self, other)

    def __or__(self, other: Layer) -> Layer:
        return apply("logical_or", self, other)

    def equals(self, other: Operand) -> Layer:
        return apply("equal", self, other)

    def is_in(self, values: Iterable[float]) -> Layer:
        return reduce(Layer.__or__, map(self.equals, values))

    def clip(self, low: float, high: float) -> Layer:
        return apply("minimum", apply("maximum", self, low), high)

    def only_where(self, test: Layer) -> Layer:
        return Masked(self, test)

    def has_data(self) -> Layer:
        """1 where this layer is unmasked and 0 elsewhere; never masked itself."""
        return Filled(self.equals(self), Constant(0.0))

    def inputs(self) -> Iterator[Layer]:
        for field in fields(self):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple) else [value]:
                if isinstance(item, Layer):
                    yield item


Operand = Layer | float


@dataclass(frozen=True, eq=False)
class Constant(Layer):
    value: float


@dataclass(frozen=True, eq=False)
class Raster(Layer):
    """One of the Stack's single-date rasters, as stored."""

    name: str
    resampling: Resampling = "mean"


@dataclass(frozen=True, eq=False)
class Stored(Layer):
    """One of the Stack's stored features."""

    name: str


@dataclass(frozen=True, eq=False)
class Position(Layer):
    """The pixel centre's column (`x`) or row (`y`) on the Stack's grid."""

    axis: Literal["x", "y"]


@dataclass(frozen=True, eq=False)
class Operation(Layer):
    name: str
    operands: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Masked(Layer):
    """`layer`, masked where `keep` is 0 or masked."""

    layer: Layer
    keep: Layer


@dataclass(frozen=True, eq=False)
class Filled(Layer):
    """`layer`, with `fallback` where it is masked."""

    layer: Layer
    fallback: Layer


@dataclass(frozen=True, eq=False)
class SceneBand(Layer):
    """A band of the scene at hand, in its product's digital numbers. Only inside `OverScenes`."""

    name: str
    resampling: Resampling = "mean"


@dataclass(frozen=True, eq=False)
class SceneValue(Layer):
    """A number that the Stack holds for the scene at hand. Only inside `OverScenes`."""

    name: str


@dataclass(frozen=True, eq=False)
class Passes(Layer):
    """A test on one `SceneBand`, made on the band's own pixels before any resampling."""

    test: Layer


@dataclass(frozen=True, eq=False)
class OverScenes(Layer):
    """A statistic of `layer`'s unmasked float32 values over a series of scenes.

    `sd` divides by their number, so it is 0 for one value. The last two have classes of their own.
    """

    statistic: Literal["median", "count", "sd", "percentile", "medoid"]
    series: str
    layer: Layer


@dataclass(frozen=True, eq=False)
class Percentile(OverScenes):
    """By NumPy's usual rule: in a straight line between the two nearest of the sorted values."""

    percent: float


@dataclass(frozen=True, eq=False)
class Medoid(OverScenes):
    """`layer` in the scene whose `bands` are nearest, by squared distance, to their own medians.

    That scene must have all of `bands`. In a tie it is the earliest.
    """

    bands: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class FocalMean(Layer):
    """The mean of the unmasked pixels in a square window; masked where the centre is."""

    layer: Layer
    window: int


@dataclass(frozen=True, eq=False)
class Glcm(Layer):
    """A texture measure of whole-numbered grey levels, as `ee.Image.glcmTexture` defines it.

    Masked where the centre is, or where one of the four directions has no pair of pixels.
    """

    grey: Layer
    levels: int
    window: int
    measure: str


@dataclass(frozen=True, eq=False)
class Gradient(Layer):
    """The central difference a pixel, towards higher columns (`x`) or rows (`y`).

    Masked where the centre or either neighbour is.
    """

    layer: Layer
    axis: Literal["x", "y"]


@dataclass(frozen=True, eq=False)
class Trees(Layer):
    """A tree ensemble's prediction from its features, rounded to float32 first."""

    ensemble: TreeEnsemble
    features: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Terms(Layer):
    """`Σ weight * basis(direction · z + offset)`, where `z` is the features, centred and scaled.

    It is a network's hidden layer, or a sum of kernels. `kernels/basis_sum.py` defines the bases.
    """

    features: tuple[Layer, ...]
    centre: Array
    scale: Array
    directions: Array  # (terms, features)
    offsets: Array
    weights: Array
    basis: str


@dataclass(frozen=True, eq=False)
class Curve(Layer):
    """Linear interpolation in a table with rising `x`, held level beyond its ends."""

    layer: Layer
    x: tuple[float, ...]
    y: tuple[float, ...]


def as_layer(value: Operand) -> Layer:
    return value if isinstance(value, Layer) else Constant(float(value))


def apply(name: str, *operands: Operand) -> Layer:
    if name not in OPERATIONS:
        raise TypeError(f"Layers have no operation '{name}'.")
    return Operation(name, tuple(map(as_layer, operands)))


def where(test: Layer, yes: Operand, no: Operand) -> Layer:
    """`yes` where the test holds, `no` where it fails. The branch not taken may be masked."""
    return Filled(as_layer(yes).only_where(test), as_layer(no).only_where(test.equals(0)))


def walk(
    layers: Iterable[Layer], stop_at: Callable[[Layer], bool] = lambda layer: False
) -> list[Layer]:
    """Every layer that these depend on, themselves included: once each, inputs first."""
    seen: dict[Layer, None] = {}

    def visit(layer: Layer) -> None:
        if layer not in seen:
            for source in () if stop_at(layer) else layer.inputs():
                visit(source)
            seen[layer] = None

    for layer in layers:
        visit(layer)
    return list(seen)


def outline(layers: Sequence[Layer]) -> list[object]:
    """A graph of features as plain values. Two graphs that compute the same have equal outlines."""
    numbers = {layer: number for number, layer in enumerate(walk(layers))}

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return numbers[value] if isinstance(value, Layer) else value

    steps = [
        (type(step).__name__, *(plain(getattr(step, field.name)) for field in fields(step)))
        for step in numbers
    ]
    return [*steps, plain(tuple(layers))]


def halo(layers: Iterable[Layer]) -> int:
    """How many pixels beyond a tile must be read for these layers to be right at its edge."""
    reach: dict[Layer, int] = {}
    for layer in walk(layers):
        own = layer.window // 2 if isinstance(layer, FocalMean | Glcm) else 0
        own += isinstance(layer, Gradient)
        reach[layer] = own + max((reach[source] for source in layer.inputs()), default=0)
    return max(reach.values(), default=0)


def varying_by_scene(layers: Iterable[Layer]) -> set[Layer]:
    """The layers, of these and their inputs, that need a scene at hand."""
    varying: set[Layer] = set()
    for layer in walk(layers):
        inherits = not isinstance(layer, OverScenes) and not varying.isdisjoint(layer.inputs())
        if inherits or isinstance(layer, SceneBand | SceneValue):
            varying.add(layer)
    return varying


def pixelwise(layer: Layer, inputs: Sequence[Array]) -> Array:
    """One step whose result at a pixel depends on that pixel alone."""
    match layer:
        case Constant():
            return np.asarray(layer.value, dtype=np.float64)
        case Operation():
            return _operate(layer.name, inputs)
        case Masked():
            values, keep = inputs
            return np.where(np.abs(keep) > 0, values, np.nan)
        case Filled():
            values, fallback = inputs
            return np.where(np.isnan(values), fallback, values)
        case Curve():
            from gee_agb.kernels.curve import interpolate

            return interpolate(inputs[0], layer.x, layer.y)
        case Trees() | Terms():
            return _predict(layer, inputs)
    raise TypeError(f"{type(layer).__name__} needs an engine.")


class Program:
    """The steps that compute some layers, in order. It can be run on many tiles at once."""

    def __init__(self, layers: Sequence[Layer], is_given: Callable[[Layer], bool]) -> None:
        """`is_given` picks the layers whose inputs need not be computed first."""
        self.outputs = layers
        self.steps = walk(layers, stop_at=is_given)
        self._inputs = {step: [] if is_given(step) else list(step.inputs()) for step in self.steps}
        self._last_use: dict[Layer, Layer | None] = {
            source: step for step in self.steps for source in self._inputs[step]
        }
        self._last_use |= dict.fromkeys(layers)

    def run(self, compute: Callable[[Layer, list[Array]], Array]) -> list[Array]:
        values: dict[Layer, Array] = {}
        with np.errstate(all="ignore"):
            for step in self.steps:
                sources = self._inputs[step]
                values[step] = compute(step, [values[source] for source in sources])
                for source in sources:
                    if self._last_use[source] is step:  # hundreds of features must not pile up
                        values.pop(source, None)
        return [values[layer] for layer in self.outputs]


def evaluate(layers: Sequence[Layer], known: Mapping[Layer, Array]) -> list[Array]:
    """Pixel-by-pixel layers, from the values of the layers that they are made of."""
    return Program(layers, known.__contains__).run(
        lambda layer, inputs: known[layer] if layer in known else pixelwise(layer, inputs)
    )


def _operate(name: str, inputs: Sequence[Array]) -> Array:
    if name.startswith("logical") and all(values.dtype == bool for values in inputs):
        return getattr(np, name)(*inputs)  # cloud tests, which are never masked
    inputs = [np.asarray(values, dtype=np.float64) for values in inputs]
    if name == "bitwise_and":
        result = inputs[0].astype(np.int32) & inputs[1].astype(np.int32)
    else:
        result = getattr(np, name)(*inputs)
    if result.dtype.kind != "f" or name == "power":  # these would lose a NaN
        result = np.where(reduce(np.logical_or, map(np.isnan, inputs)), np.nan, result)
    if name in _MAY_BE_INFINITE:
        result = np.where(np.isinf(result), np.nan, result)
    return result


def _predict(layer: Trees | Terms, inputs: Sequence[Array]) -> Array:
    from gee_agb.kernels.basis_sum import BASES, basis_sum
    from gee_agb.kernels.tree_predict import TreePredictor

    values = np.array(np.broadcast_arrays(*inputs), dtype=np.float32)
    valid = np.isfinite(values).all(axis=0)
    result = np.full(valid.shape, np.nan)
    whole = np.ascontiguousarray(values[:, valid])
    if isinstance(layer, Trees):
        result[valid] = TreePredictor(layer.ensemble).predict(whole)
    else:
        terms = layer.directions, layer.offsets, layer.weights, BASES.index(layer.basis)
        result[valid] = basis_sum(whole, layer.centre, layer.scale, *terms)
    return result
