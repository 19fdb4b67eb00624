"""A fitted model: from named features to a prediction, on arrays or as layers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import FiniteFloat, model_validator

from gee_agb.features.layers import Layer, apply, where
from gee_agb.geo.grid import Frozen
from gee_agb.models.predictors import (
    Additive,
    AnyPredictor,
    Cokriging,
    Gwr,
    Linear,
    Lookup,
    Predictor,
    TreeSum,
)
from gee_agb.models.settings import FamilyName
from gee_agb.models.stored import Floats, Pixels, require
from gee_agb.models.transform import Power

Features = Mapping[str, np.ndarray]  # float32, one value a row or pixel


class Column(Frozen):
    """What a predictor reads: a feature or, for a class feature, whether it has one code."""

    name: str
    feature: str
    code: FiniteFloat | None = None

    def of(self, features: Features) -> np.ndarray:
        values = features[self.feature]
        return values if self.code is None else values == self.code

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        layer = features[self.feature]
        return layer if self.code is None else layer.equals(self.code)


class Part(Frozen):
    """The model of one stratum, or of all plots."""

    columns: tuple[Column, ...]
    parameters: dict[str, Any]
    predictor: AnyPredictor
    transform: Power | None = None
    way_back: Lookup | None = None
    plots: int
    diagnostics: dict[str, Any] = {}

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        require(len(self.columns) == self.predictor.width > 0, "a predictor lacks its columns")
        return self

    def values(self, features: Features) -> Pixels:
        return np.array([column.of(features) for column in self.columns], np.float32)

    def predict(self, features: Features, place: Floats) -> Floats:
        raw = self.predictor.predict(self.values(features), place)
        return self.way_back(raw) if self.way_back else raw

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        raw = self.predictor.as_layer([column.as_layer(features) for column in self.columns])
        return self.way_back.as_layer(raw) if self.way_back else raw


class Strata(Frozen):
    """A class feature's codes or, with `breaks`, a quantity's bands numbered from 0."""

    feature: str
    breaks: tuple[FiniteFloat, ...] = ()

    def of(self, features: Features) -> Floats:
        values = features[self.feature].astype(np.float64)
        if not self.breaks:
            return values
        return np.digitize(values, np.array(self.breaks, np.float32)).astype(np.float64)

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        layer = features[self.feature]
        passed = [layer >= _rounds_up_to(limit) for limit in self.breaks]
        return sum(passed[1:], passed[0]) if passed else layer


class Stratum(Frozen):
    code: FiniteFloat
    name: str
    part: Part


class Fitted(Frozen):
    family: FamilyName
    pooled: Part  # also serves thin strata, and those that no plot fell in
    strata: Strata | None = None
    own_parts: tuple[Stratum, ...] = ()
    floor: bool  # at zero
    matching: Lookup | None = None

    @property
    def parts(self) -> list[Part]:
        return [self.pooled, *(stratum.part for stratum in self.own_parts)]

    @property
    def features(self) -> set[str]:
        used = {column.feature for part in self.parts for column in part.columns}
        return used | {self.strata.feature} if self.strata else used

    @property
    def needs_location(self) -> bool:
        return any(isinstance(leaf, Gwr | Cokriging) for leaf in self._leaves())

    @property
    def runs_on_server(self) -> bool:
        return all(isinstance(leaf, TreeSum | Linear | Additive) for leaf in self._leaves())

    def predict(self, features: Features, place: Floats) -> Floats:
        if self.strata is None:
            return self.finish(self.pooled.predict(features, place))
        codes, needed = self.strata.of(features), self.features
        shares = [codes == stratum.code for stratum in self.own_parts]
        rest = ~np.isin(codes, [stratum.code for stratum in self.own_parts])
        predicted = np.empty(len(codes))
        for part, share in zip(self.parts, [rest, *shares], strict=True):
            if share.any():
                subset = {name: features[name][share] for name in needed}
                predicted[share] = part.predict(subset, place[share])
        return self.finish(predicted)

    def finish(self, predicted: Floats) -> Floats:
        floored = np.maximum(predicted, 0) if self.floor else predicted
        return self.matching(floored) if self.matching else floored

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        layer = self.pooled.as_layer(features)
        if self.strata:
            codes = self.strata.as_layer(features)
            for stratum in self.own_parts:
                layer = where(codes.equals(stratum.code), stratum.part.as_layer(features), layer)
        layer = apply("maximum", layer, 0) if self.floor else layer
        return self.matching.as_layer(layer) if self.matching else layer

    def _leaves(self) -> list[Predictor]:
        return [leaf for part in self.parts for leaf in part.predictor.leaves]


def _rounds_up_to(limit: float) -> float:
    """The least double that is `limit` or more once both are float32. Layers are doubles."""
    single = np.float32(limit)
    halfway = (float(single) + float(np.nextafter(single, np.float32(-np.inf)))) / 2
    return halfway if np.float32(halfway) == single else float(np.nextafter(halfway, np.inf))
