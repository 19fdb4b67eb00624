"""Predictors that are made of others."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from gee_agb.features.primitives import Layer
from gee_agb.models.predictors.base import Predictor
from gee_agb.models.predictors.formulas import Additive, Linear, TreeSum, add_up
from gee_agb.models.predictors.smooth import BasisSum, Neighbours
from gee_agb.models.predictors.spatial import Cokriging, Gwr
from gee_agb.models.stored import Floats, Pixels, Vector, require
from gee_agb.trees.ensemble import join


class Squared(Predictor):
    """A parabola of a predictor that was fitted to the square root of the target."""

    kind: Literal["squared"] = "squared"
    inner: Annotated[Linear | Additive | BasisSum, Field(discriminator="kind")]
    top: FiniteFloat
    parabola: tuple[FiniteFloat, FiniteFloat, FiniteFloat]  # the constant first

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def leaves(self) -> list[Predictor]:
        return [self.inner]

    def predict(self, values: Pixels, place: Floats) -> Floats:
        return self._square(self.inner.predict(values, place))

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        return self._square(self.inner.as_layer(columns))

    def _square(self, root: Any) -> Any:
        root, (constant, linear, square) = root.clip(0, self.top), self.parabola
        return (root * square + linear) * root + constant


Single = TreeSum | Linear | Additive | BasisSum | Neighbours | Gwr | Cokriging | Squared


class Blend(Predictor):
    kind: Literal["blend"] = "blend"
    members: tuple[Annotated[Single, Field(discriminator="kind")], ...]
    weights: Vector

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        require(
            len(self.members) == len(self.weights)
            and len({member.width for member in self.members}) == 1,
            "the blend does not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return self.members[0].width

    @property
    def leaves(self) -> list[Predictor]:
        return [leaf for member in self.members for leaf in member.leaves]

    @cached_property
    def _terms(self) -> list[tuple[float, Single]]:
        """Weights and members, with all the trees as one ensemble, which is quicker to run."""
        pairs = [pair for pair in zip(self.weights.tolist(), self.members, strict=True) if pair[0]]
        trees = [one.ensemble.scaled(weight) for weight, one in pairs if isinstance(one, TreeSum)]
        others = [pair for pair in pairs if not isinstance(pair[1], TreeSum)]
        return [(1.0, TreeSum.of(join(trees))), *others] if trees else others

    def predict(self, values: Pixels, place: Floats) -> Floats:
        total = np.zeros(values.shape[1])
        for weight, member in self._terms:
            total += weight * member.predict(values, place)
        return total

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        return add_up([member.as_layer(columns) * weight for weight, member in self._terms])


AnyPredictor = Annotated[Single | Blend, Field(discriminator="kind")]
