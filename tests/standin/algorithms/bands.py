"""Making images, and choosing and naming their bands."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from ..array_pixels import each_pixel
from ..context import current
from ..errors import ArgumentError
from ..model import Image, Layer, constant
from ..pixel_types import DOUBLE
from ..registry import algorithm
from .elements import matching

_BAND_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")


def named(names: list[str], layers: list[Layer]) -> dict[str, Layer]:
    if len(names) != len(layers):
        raise ArgumentError(
            f"The number of names ({len(names)}) must match the number of bands ({len(layers)})."
        )
    for name, count in Counter(names).items():
        if not _BAND_NAME.fullmatch(name):
            raise ArgumentError(f"Invalid band name: '{name}'.")
        if count > 1:
            raise ArgumentError(f"Duplicate band name: '{name}'.")
    return dict(zip(names, layers, strict=True))


def chosen(image: Image, selectors: list) -> list[str]:
    """The names of the bands that some names, patterns or positions pick."""
    names = []
    for selector in selectors:
        if not isinstance(selector, str):
            if not 0 <= selector < len(image.bands):
                raise ArgumentError(
                    f"Invalid band number ({selector}) specified to select. "
                    f"Input only contains {len(image.bands)} bands."
                )
            names.append(list(image.bands)[int(selector)])
        elif found := matching(selector, image.bands):
            names += found
        elif image.bands:
            raise ArgumentError(
                f"Band pattern '{selector}' did not match any bands. "
                f"Available bands: [{', '.join(image.bands)}]"
            )
        else:
            raise ArgumentError(f"Band pattern '{selector}' was applied to an Image with no bands.")
    return names


def one_for_each(image: Image, other: Image) -> list[Layer]:
    """A layer of `other` for each band of `image`; a single one serves them all."""
    if len(other.bands) not in (1, len(image.bands)):
        raise ArgumentError(
            "Images must contain the same number of bands or only 1 band. "
            f"Got {len(image.bands)} and {len(other.bands)}."
        )
    return other.layers * len(image.bands) if len(other.bands) == 1 else other.layers


@algorithm("Image.load")
def load(asset_id):
    return current().catalog.load(asset_id, "IMAGE", "Image").image(asset_id)


@algorithm("Image.constant")
def constant_image(value):
    if isinstance(value, np.ndarray):
        kind = replace(DOUBLE, dimensions=value.ndim)
        return Image({"constant": each_pixel(lambda _: value, kind, constant(0))})
    numbers = value if isinstance(value, list) else [value]
    if not all(isinstance(number, int | float) for number in numbers):
        raise ArgumentError("Invalid Image.constant type: expected a number or a list of numbers.")
    if len(numbers) == 1:
        return Image({"constant": constant(numbers[0])})
    return Image({f"constant_{i}": constant(number) for i, number in enumerate(numbers)})


@algorithm("Image.select")
def select(image, selectors, new_names=None):
    names = chosen(image, selectors)
    if new_names is None:
        return replace(image, bands={name: image.bands[name] for name in names})
    return replace(image, bands=named(new_names, [image.bands[name] for name in names]))


@algorithm("Image.rename")
def rename(image, names):
    return replace(image, bands=named(names, image.layers))


@algorithm("Image.addBands")
def add_bands(image, source, names, overwrite):
    bands = dict(image.bands)
    for name in source.bands if names is None else chosen(source, names):
        free, suffix = name, 0
        while free in bands and not overwrite:
            suffix += 1
            free = f"{name}_{suffix}"
        bands[free] = source.bands[name]
    return replace(image, bands=bands)


@algorithm("Image.bandNames")
def band_names(image):
    return list(image.bands)


@algorithm("Image.bandTypes")
def band_types(image):
    return {name: layer.kind for name, layer in image.bands.items()}
