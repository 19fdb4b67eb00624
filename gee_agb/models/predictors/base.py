"""What every predictor offers."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from gee_agb.errors import ModelError
from gee_agb.features.grid import Frozen
from gee_agb.features.primitives import Curve, Layer
from gee_agb.models.stored import Floats, Pixels, Vector, require


class Predictor(Frozen):
    """A function of some columns. A pixel's result never depends on the others in its batch.

    That rules out BLAS, whose order of summation changes with the shape of a product.
    """

    @property
    @abstractmethod
    def width(self) -> int:
        """How many columns it reads."""

    @property
    def leaves(self) -> "list[Predictor]":
        """The predictors that it is made of, which for most is just itself."""
        return [self]

    @abstractmethod
    def predict(self, values: Pixels, place: Floats) -> Floats:
        """`values` is C-ordered. `place` is (pixels, 3), and read only by spatial families."""

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        raise ModelError("This model cannot run on Earth Engine. Map it with --via tiles.")


class Lookup(Frozen):
    """Linear interpolation in a table, held level beyond its ends."""

    x: Vector
    y: Vector

    @model_validator(mode="after")
    def _rises(self) -> Self:
        require(len(self.x) == len(self.y) >= 2, "a curve is cut short")
        require((np.diff(self.x) > 0).all(), "a curve is out of order")
        return self

    @classmethod
    def through(cls, x: Floats, y: Floats) -> "Lookup":
        """The curve through these points. Those that all but share an `x` are averaged."""
        _, first, tie = np.unique(x.astype(np.float32), return_index=True, return_inverse=True)
        knots, values = x[first], np.bincount(tie, y) / np.bincount(tie)
        if len(knots) == 1:
            knots, values = np.append(knots, knots + abs(knots) + 1), np.tile(values, 2)
        return cls(x=knots, y=values)

    def __call__(self, values: np.ndarray) -> Floats:
        return np.interp(values, self.x, self.y)

    def as_layer(self, layer: Layer) -> Layer:
        return Curve(layer, tuple(self.x.tolist()), tuple(self.y.tolist()))
