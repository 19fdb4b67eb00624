"""Reducers, and their use across the images of a collection and the bands of an image."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..context import current
from ..errors import ArgumentError, ServiceError, unimplemented
from ..grids import WGS84
from ..model import Collection, Image, Layer, Values, pointwise, stack
from ..pixel_types import DOUBLE, PixelType, fractional, union
from ..registry import algorithm
from .bands import named
from .collections import images_of


@dataclass(frozen=True)
class Reducer:
    """Reduces `Values` of [input, pixel], with weights of [input, 1], ignoring masked inputs."""

    name: str
    function: Callable[[Values, np.ndarray], np.ndarray]
    kind: Callable[[PixelType], PixelType] = lambda kind: kind
    valid_when_empty: bool = False

    def __call__(self, values: Values, weights=1.0) -> Values:
        valid = values.valid.any(axis=0) | self.valid_when_empty
        return Values(self.function(values, weights), valid)

    @property
    def parts(self) -> tuple["Reducer", ...]:
        return (self,)


@dataclass(frozen=True)
class Combined:
    """A reducer with one input and several outputs."""

    parts: tuple[Reducer, ...]


@dataclass(frozen=True)
class Extreme:
    """Reducer.min or max of several inputs: all of them, from where the first is most extreme."""

    names: tuple[str, ...]
    sign: int

    @property
    def parts(self):
        raise unimplemented("a reducer of several inputs outside ImageCollection.reduce")


def _row(data: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(data, index[None], axis=0)[0]


def _first(x: Values, _weights=None) -> np.ndarray:
    return _row(x.data, x.valid.argmax(axis=0))


def _sum(x: Values, weights) -> np.ndarray:
    return np.sum(x.data.astype(float) * weights, axis=0, where=x.valid)


def _mean(x: Values, weights) -> np.ndarray:
    return _sum(x, weights) / np.sum(x.valid * weights, axis=0)


def _percentile(x: Values, _weights, *, percent, rule, max_raw, buckets, min_width):
    ordered = np.sort(np.where(x.valid, x.data.astype(float), np.nan), axis=0)
    count = x.valid.sum(axis=0)
    rank = count * percent / 100
    if rule == "averaged_inverted_cdf":
        position = (np.ceil(rank) - 1 + np.floor(rank)) / 2
    else:
        position = rank - (percent / 100 if rule == "linear" else 0.5)
    position = np.clip(position, 0, np.maximum(count - 1, 0))
    lower, upper = (_row(ordered, end(position).astype(int)) for end in (np.floor, np.ceil))
    share = position % 1
    exact = np.where(share == 0, lower, lower * (1 - share) + upper * share)
    if count.max(initial=0) <= max_raw:
        return exact
    # Past maxRaw only a histogram is kept, and the answer is the middle of a bucket.
    spread = _row(ordered, count - 1) - ordered[0]
    width = np.maximum(2 ** np.ceil(np.log2(spread / buckets)), min_width)
    bucket = (np.floor(lower / width) + 0.5) * width
    return np.where((count > max_raw) & (spread > 0), bucket, exact)


def _ranked(name, percent, rule, max_buckets, min_bucket_width, max_raw) -> Reducer:
    function = partial(
        _percentile,
        percent=percent,
        rule=rule,
        max_raw=current().switches.default_max_raw if max_raw is None else max_raw,
        buckets=max_buckets or 256,
        min_width=min_bucket_width or 0,
    )
    return Reducer(name, function, fractional)


@algorithm("Reducer.median")
def median(max_buckets=None, min_bucket_width=None, max_raw=None):
    return _ranked("median", 50, "linear", max_buckets, min_bucket_width, max_raw)


def _combined(parts) -> Combined:
    parts = tuple(parts)
    if len({part.name for part in parts}) < len(parts):
        raise ArgumentError(f"Duplicate output name among {[part.name for part in parts]}.")
    return Combined(parts)


@algorithm("Reducer.percentile")
def percentile(percents, names, max_buckets, min_bucket_width, max_raw):
    if not percents or not all(0 <= percent <= 100 for percent in percents):
        raise ArgumentError("Percentiles must be between 0 and 100.")
    names = names or [f"p{percent:.0f}" for percent in percents]
    if len(names) != len(percents):
        raise ArgumentError("There must be one output name for each percentile.")
    settings = current().switches.percentile_rule, max_buckets, min_bucket_width, max_raw
    return _combined(_ranked(*pair, *settings) for pair in zip(names, percents, strict=True))


def _variance(x: Values, weights, *, lost: int) -> np.ndarray:
    squares = Values((x.data - _mean(x, weights)) ** 2, x.valid)
    return _sum(squares, weights) / (np.sum(x.valid * weights, axis=0) - lost)


def _spread(*, name: str, lost: int) -> Reducer:
    power = 0.5 if name == "stdDev" else 1
    return Reducer(name, lambda x, w: _variance(x, w, lost=lost) ** power, lambda _: DOUBLE)


for _wire, _name, _lost in (
    ("stdDev", "stdDev", 0),
    ("variance", "variance", 0),
    ("sampleStdDev", "stdDev", 1),
    ("sampleVariance", "variance", 1),
):
    algorithm(f"Reducer.{_wire}")(partial(_spread, name=_name, lost=_lost))


def _mode(x: Values, _weights) -> np.ndarray:
    tallies = np.array([((x.data == row) & x.valid).sum(axis=0) for row in x.data])
    return _row(x.data, np.where(x.valid, tallies, 0).argmax(axis=0))


@algorithm("Reducer.mode")
def mode():
    return Reducer("mode", _mode)


@algorithm("Reducer.combine")
def combine(one, other, prefix, shared_inputs):
    if not shared_inputs:
        raise unimplemented("combined reducers that do not share their inputs")
    return _combined([*one.parts, *(replace(x, name=prefix + x.name) for x in other.parts)])


@algorithm("Reducer.unweighted")
def unweighted(reducer):
    def without_weights(part):
        return replace(part, function=lambda x, _: part.function(x, 1.0))

    return _combined(map(without_weights, reducer.parts))


@algorithm("Reducer.setOutputs")
def set_outputs(reducer, names):
    several = isinstance(reducer, Extreme)
    if len(names) != len(reducer.names if several else reducer.parts):
        raise ArgumentError("There must be one name for each output.")
    if several:
        return replace(reducer, names=tuple(names))
    return _combined(replace(x, name=name) for x, name in zip(reducer.parts, names, strict=True))


@algorithm("Reducer.count")
def count():
    zero = current().switches.count_of_nothing == "zero"
    kind = PixelType.of_dtype("uint32")
    return Reducer("count", lambda x, _: x.valid.sum(axis=0), lambda _: kind, zero)


@algorithm("Reducer.mean")
def mean():
    return Reducer("mean", _mean, fractional)


@algorithm("Reducer.sum")
def total():
    return Reducer("sum", _sum, lambda _: DOUBLE)


@algorithm("Reducer.first")
def first():
    return Reducer("first", _first)


def _extreme(name: str, inputs: int, sign: int) -> Extreme:
    return Extreme((name, *(f"{name}{n}" for n in range(1, inputs))), sign)


@algorithm("Reducer.min")
def minimum(inputs=1):
    if inputs > 1:
        return _extreme("min", inputs, -1)
    return Reducer("min", lambda x, _: np.where(x.valid, x.data, _first(x)).min(axis=0))


@algorithm("Reducer.max")
def maximum(inputs=1):
    if inputs > 1:
        return _extreme("max", inputs, 1)
    return Reducer("max", lambda x, _: np.where(x.valid, x.data, _first(x)).max(axis=0))


@algorithm("Reducer.minMax")
def min_max():
    return Combined((minimum(), maximum()))


def homogeneous(collection: Collection) -> dict[str, list[Layer]]:
    """Each band's layers, from images that must agree in names and types."""
    images = images_of(collection)
    problem = "Expected a homogeneous image collection, but an image with "
    for image in images[1:]:
        expected = images[0].bands
        if list(image.bands) != list(expected):
            raise ServiceError(
                f"{problem}incompatible bands was encountered. "
                f"First image type: {len(expected)} bands ([{', '.join(expected)}]). "
                f"Current image type: {len(image.bands)} bands ([{', '.join(image.bands)}]). "
                f"Image ID: {image.index}"
            )
        for name, layer in image.bands.items():
            if layer.kind != expected[name].kind:
                raise ServiceError(
                    f"{problem}an incompatible band was encountered. Mismatched type for band "
                    f"'{name}': Expected type: {expected[name].kind}. Actual type: {layer.kind}. "
                    f"Image ID: {image.index}. This band might require an explicit cast."
                )
    # With no images there are no bands, and no error until one is asked for.
    return {name: [x.bands[name] for x in images] for name in (images[0].bands if images else ())}


def _composite(reducer: Reducer, layers: list[Layer]) -> Layer:
    def compute(pixels):
        return reducer(stack([layer.read(pixels) for layer in layers]))

    return Layer(reducer.kind(union(layers[0].kind)), WGS84, compute, layers)


def _best(scores: list[Layer], sign: int, layers: list[Layer], needed: list[list[Layer]]) -> Layer:
    """`layers` from the image with the highest score, among those that have the `needed` bands."""
    order = np.s_[:: 1 if current().switches.tie_winner == "first" else -1]

    def compute(pixels):
        score, values, *others = (
            stack([x.read(pixels) for x in band]).take(order) for band in (scores, layers, *needed)
        )
        usable = np.all([band.valid for band in (score, *others)], axis=0)
        best = np.where(usable, sign * score.data.astype(float), -np.inf).argmax(axis=0)
        return _row(values.data, best), _row(values.valid & usable, best)

    return Layer(layers[0].kind, WGS84, compute, itertools.chain(scores, layers, *needed))


@algorithm("ImageCollection.reduce")
def reduce_collection(collection, reducer, _parallel_scale):
    bands = homogeneous(collection)
    if isinstance(reducer, Extreme):
        inputs = list(bands.values())
        if len(inputs) != len(reducer.names):
            raise ArgumentError(f"Need {len(reducer.names)} bands, but got {len(inputs)}.")
        layers = [_best(inputs[0], reducer.sign, band, inputs) for band in inputs]
        return Image(named(list(reducer.names), layers))
    pairs = itertools.product(bands, reducer.parts)
    return Image({f"{name}_{part.name}": _composite(part, bands[name]) for name, part in pairs})


def _shortcut(collection, *, make):
    """What `collection.median()` and its like send. These keep the bands' names."""
    return Image({name: _composite(make(), x) for name, x in homogeneous(collection).items()})


for _name, _make in {
    "median": median,
    "mean": mean,
    "min": minimum,
    "max": maximum,
    "sum": total,
    "count": count,
    "mode": mode,
}.items():
    algorithm(f"reduce.{_name}")(partial(_shortcut, make=_make))


@algorithm("ImageCollection.qualityMosaic")
def quality_mosaic(collection, quality):
    bands = homogeneous(collection)
    if bands and quality not in bands:
        raise ArgumentError(f"The quality band '{quality}' is missing.")
    skips = current().switches.quality_masked_band == "next_best"
    return Image({k: _best(bands[quality], 1, x, [x] if skips else []) for k, x in bands.items()})


@algorithm("ImageCollection.toBands")
def to_bands(collection):
    images = images_of(collection)
    names = [f"{image.index}_{name}" for image in images for name in image.bands]
    if len(names) > 5000:
        raise ArgumentError(f"Too many bands: {len(names)}. The maximum is 5000.")
    return Image(named(names, [layer for image in images for layer in image.layers]))


@algorithm("ImageCollection.mosaic")
def mosaic(collection):
    # The last image is on top.
    bands = homogeneous(collection).items()
    return Image({name: _composite(first(), each[::-1]) for name, each in bands})


@algorithm("Image.reduce")
def reduce_bands(image, reducer):
    kind = union(image.first.kind, *(layer.kind for layer in image.layers))

    def reduced(part):
        return pointwise(lambda *bands: part(stack(bands)), part.kind(kind), *image.layers)

    return Image({part.name: reduced(part) for part in reducer.parts}, image.footprint)
