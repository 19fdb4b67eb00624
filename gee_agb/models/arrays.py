"""The arrays in a model: their types, how a model's records store them, and plots' locations.

A model is made of frozen records whose fields are JSON values and NumPy arrays. In JSON an array is
its number in a list, which the caller passes as pydantic's `context`. Kernels do not check shapes,
so every record checks its own when it is made or read.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_EQUATOR_M = 6_378_137.0  # WGS84
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _fetch(value: Any, info: ValidationInfo) -> np.ndarray:
    if info.context is None:
        return np.asarray(value)
    require(type(value) is int and 0 <= value < len(info.context), "an array is missing")
    return info.context[value]


def _put(array: np.ndarray, info: SerializationInfo) -> int:
    assert isinstance(info.context, list)
    # pydantic may serialise a member of a union more than once.
    for number, known in enumerate(info.context):
        if known is array:
            return number
    info.context.append(array)
    return len(info.context) - 1


def _numbers(dimensions: int) -> PlainValidator:
    def read(value: Any, info: ValidationInfo) -> Floats:
        array = np.array(_fetch(value, info), np.float64, order="C")
        require(array.ndim == dimensions, "an array has the wrong shape")
        require(np.isfinite(array).all(), "an array holds a number that is not finite")
        return array

    return PlainValidator(read)


Array = Annotated[np.ndarray, PlainValidator(_fetch), PlainSerializer(_put)]
Vector = Annotated[np.ndarray, _numbers(1), PlainSerializer(_put)]
Matrix = Annotated[np.ndarray, _numbers(2), PlainSerializer(_put)]


def place_of(lon: ArrayLike, lat: ArrayLike) -> Floats:
    """Each point as a row of x, y and z, in metres from the Earth's centre.

    The straight line between two such points is their distance on the ground to 0.03% at 500 km,
    anywhere on Earth, so no model depends on a projection.
    """
    east, north = (np.radians(np.ravel(degrees), dtype=np.float64) for degrees in (lon, lat))
    sine = np.sin(north)
    normal = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine * sine)
    across = normal * np.cos(north)
    up = normal * (1 - _ECCENTRICITY_SQUARED) * sine
    return np.column_stack([across * np.cos(east), across * np.sin(east), up])
