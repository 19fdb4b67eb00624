"""Band types. Integer types carry a range, which arithmetic widens instead of overflowing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .errors import ServiceError, unimplemented

_INTEGERS = {
    "uint8": "Byte",
    "int8": "SignedByte",
    "int16": "Int16",
    "uint16": "UInt16",
    "int32": "Int32",
    "uint32": "UInt32",
    "int64": "Int64",
}
# The largest magnitude that survives a trip through a double into an int64.
_LIMIT = 2**63 - 1024


@dataclass(frozen=True)
class PixelType:
    precision: str
    low: int | None = None
    high: int | None = None
    # Of the array in each pixel; 0 for a number.
    dimensions: int = 0

    @classmethod
    def integers(cls, *values: int) -> PixelType:
        return cls("int", max(min(values), -_LIMIT), min(max(values), _LIMIT))

    @classmethod
    def of_dtype(cls, dtype) -> PixelType:
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return DOUBLE if dtype.itemsize == 8 else FLOAT
        if dtype.kind == "b":
            return BOOLEAN
        return cls.integers(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    @classmethod
    def of_number(cls, number: float) -> PixelType:
        # JSON does not tell 2.0 from 2, so the service cannot either.
        if float(number).is_integer() and abs(number) <= _LIMIT:
            return cls.integers(int(number))
        return FLOAT if float(np.float32(number)) == number else DOUBLE

    @property
    def is_integer(self) -> bool:
        return self.precision == "int"

    @property
    def scalar(self) -> PixelType:
        return replace(self, dimensions=0)

    @property
    def working_dtype(self) -> type:
        if self.dimensions:
            return object
        return {"int": np.int64, "float": np.float32, "double": np.float64}[self.precision]

    @property
    def stored_dtype(self) -> np.dtype:
        """The narrowest type of file that holds every value."""
        if self.dimensions:
            raise ServiceError("Array-valued bands cannot be written to a file. Flatten them.")
        if not self.is_integer:
            return np.dtype(self.working_dtype)
        return next(
            np.dtype(name)
            for name in _INTEGERS
            if np.iinfo(name).min <= self.low and self.high <= np.iinfo(name).max
        )

    @property
    def stored_name(self) -> str:
        name = self.stored_dtype.name
        return _INTEGERS.get(name, name.capitalize())

    def cast(self, data: np.ndarray) -> np.ndarray:
        """Convert as the service does: integers truncate towards zero, and clamp."""
        if self.is_integer:
            data = np.nan_to_num(data.astype(np.float64)) if data.dtype.kind == "f" else data
            data = np.clip(data, self.low, self.high)
        return data.astype(self.working_dtype, copy=False)

    def __str__(self) -> str:
        return f"Integer<{self.low}, {self.high}>" if self.is_integer else self.precision.title()


FLOAT = PixelType("float")
DOUBLE = PixelType("double")
BOOLEAN = PixelType.integers(0, 1)


def union(*types: PixelType) -> PixelType:
    if any(each.dimensions for each in types):
        raise unimplemented("this operation on bands of arrays")
    if DOUBLE in types:
        return DOUBLE
    if FLOAT in types:
        return FLOAT
    return PixelType.integers(*(end for each in types for end in (each.low, each.high)))


def fractional(kind: PixelType) -> PixelType:
    """The type of a result that need not be whole."""
    return DOUBLE if kind.is_integer else kind
