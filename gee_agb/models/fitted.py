"""A fitted model: from named features to a prediction and its interval, on arrays or as layers.

Each stratum has a `Submodel`, which encodes the features as columns, runs a predictor on them, and
back-transforms the result. `Fitted` picks the submodel for each pixel and makes the last
corrections.
"""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, FiniteFloat, model_validator

from gee_agb.features.layers import Layer, apply, where
from gee_agb.geo.grid import Pixels
from gee_agb.models.arrays import Floats, require
from gee_agb.models.predictors import (
    AnyPredictor,
    Lookup,
    Predictor,
)
from gee_agb.models.settings import FamilyName
from gee_agb.stored import Frozen

BACK_TRANSFORM_KNOTS = 257
SHIFT = 0.05  # of the mean; added where some plots are 0, which has no logarithm
HEADROOM = 1.5  # times the largest plot, beyond which a back-transform is not trusted
MOST_RESIDUALS = 4000

Features = Mapping[str, np.ndarray]  # float32, one value a row or pixel

TAIL = 0.05  # of the plots fall beyond each bound of the interval
INTERVAL_KNOTS = 11
LEAST_WINDOW = 50  # plots behind each knot of the interval


class Power(Frozen):
    """The Box-Cox transform, `((y + shift) ** power - 1) / power`. Power 0 is the logarithm."""

    power: float = Field(ge=0, le=2)
    shift: float = Field(ge=0)

    @classmethod
    def suited_to(cls, y: Floats, power: float | None) -> "Power":
        """With no power given, the one under which `y` is most nearly normal."""
        shift = 0.0 if y.min() > 0 else SHIFT * float(y.mean()) or 1.0
        if power is not None:
            return cls(power=power, shift=shift)
        logs = np.log(y + shift).mean()

        def misfit(trial: Power) -> float:
            return np.log(trial.forward(y).std() + 1e-300) - trial.power * logs

        return min((cls(power=step / 100, shift=shift) for step in range(151)), key=misfit)

    def forward(self, y: Floats) -> Floats:
        logs = np.log(y + self.shift)
        return np.expm1(self.power * logs) / self.power if self.power else logs

    def inverse(self, z: Floats) -> Floats:
        base = np.maximum(1 + self.power * z, 0)
        return np.maximum((base ** (1 / self.power) if self.power else np.exp(z)) - self.shift, 0)

    def back_transform(self, y: Floats, held_out: Floats, smearing: bool) -> Lookup:
        """The mean of the target at each transformed prediction.

        The plain inverse gives a median, which is too low. Smearing (Duan 1983) averages the
        inverse over held-out residuals. Their spread is seldom constant, so those of similar
        predictions count most, and the curve is then scaled to give the plots' own mean.
        """
        low, high = self.forward(np.array([y.min() / 4, HEADROOM * y.max()]))
        knots = np.linspace(low, high, BACK_TRANSFORM_KNOTS)
        if not smearing:
            return Lookup.through(knots, self.inverse(knots))
        order = np.argsort(held_out)[:: -(-len(y) // MOST_RESIDUALS)]
        residuals = (self.forward(y) - held_out)[order]
        apart = np.searchsorted(held_out[order], knots)[:, None] - np.arange(len(order))
        weights = np.exp(-0.5 * (apart / max(30, len(order) / 6)) ** 2)
        outcomes = self.inverse(np.minimum(knots[:, None] + residuals, high))
        means = np.maximum.accumulate(np.average(outcomes, axis=1, weights=weights))
        reached = np.interp(held_out, knots, means).mean()
        return Lookup.through(knots, means * (y.mean() / reached if reached else 1))


def matching_curve(y: Floats, held_out: Floats) -> Lookup:
    """Empirical distribution matching: each quantile of the predictions becomes the plots'."""
    levels = np.linspace(0, 1, min(len(y), 101))
    return Lookup.through(np.quantile(held_out, levels), np.quantile(y, levels))


class _Aliased(Frozen):
    """A record with a field whose key in the model file differs from its name here."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def _stored_as(key: str, default: Any = ...) -> Any:
    return Field(default, alias=key)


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


class Submodel(_Aliased):
    """The model of one stratum, or of all plots."""

    columns: tuple[Column, ...]
    parameters: dict[str, Any]
    predictor: AnyPredictor
    transform: Power | None = None
    back_transform: Lookup | None = _stored_as("way_back", None)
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
        return self.back_transform(raw) if self.back_transform else raw

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        raw = self.predictor.as_layer([column.as_layer(features) for column in self.columns])
        return self.back_transform.as_layer(raw) if self.back_transform else raw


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


class Stratum(_Aliased):
    code: FiniteFloat
    name: str
    submodel: Submodel = _stored_as("part")


class Fitted(_Aliased):
    family: FamilyName | Literal["estimator"]
    pooled: Submodel  # also serves strata with too few plots for their own
    strata: Strata | None = None
    by_stratum: tuple[Stratum, ...] = _stored_as("own_parts", ())
    floor: bool  # whether negative predictions are raised to 0
    matching: Lookup | None = None  # distribution matching, which is applied last

    @property
    def submodels(self) -> list[Submodel]:
        return [self.pooled, *(stratum.submodel for stratum in self.by_stratum)]

    @property
    def features(self) -> set[str]:
        used = {column.feature for submodel in self.submodels for column in submodel.columns}
        return used | {self.strata.feature} if self.strata else used

    @property
    def needs_location(self) -> bool:
        return any(leaf.needs_location for leaf in self._leaves())

    @property
    def runs_on_server(self) -> bool:
        return all(leaf.runs_on_server for leaf in self._leaves())

    def predict(self, features: Features, place: Floats) -> Floats:
        if self.strata is None:
            return self._corrected(self.pooled.predict(features, place))
        codes, needed = self.strata.of(features), self.features
        in_stratum = [codes == stratum.code for stratum in self.by_stratum]
        rest = ~np.isin(codes, [stratum.code for stratum in self.by_stratum])
        predicted = np.empty(len(codes))
        for submodel, members in zip(self.submodels, [rest, *in_stratum], strict=True):
            if members.any():
                subset = {name: features[name][members] for name in needed}
                predicted[members] = submodel.predict(subset, place[members])
        return self._corrected(predicted)

    def _corrected(self, predicted: Floats) -> Floats:
        floored = np.maximum(predicted, 0) if self.floor else predicted
        return self.matching(floored) if self.matching else floored

    def as_layer(self, features: Mapping[str, Layer]) -> Layer:
        layer = self.pooled.as_layer(features)
        if self.strata:
            codes = self.strata.as_layer(features)
            for stratum in self.by_stratum:
                layer = where(
                    codes.equals(stratum.code), stratum.submodel.as_layer(features), layer
                )
        layer = apply("maximum", layer, 0) if self.floor else layer
        return self.matching.as_layer(layer) if self.matching else layer

    def _leaves(self) -> list[Predictor]:
        return [leaf for submodel in self.submodels for leaf in submodel.predictor.leaves]


def _rounds_up_to(limit: float) -> float:
    """The least double that is `limit` or more once both are float32. Layers are doubles."""
    single = np.float32(limit)
    halfway = (float(single) + float(np.nextafter(single, np.float32(-np.inf)))) / 2
    return halfway if np.float32(halfway) == single else float(np.nextafter(halfway, np.inf))


class Interval(Frozen):
    """The 90% prediction interval, as the distance from a prediction to each bound.

    The distances are quantiles of the held-out errors among similar predictions.
    """

    below: Lookup
    above: Lookup
    floor: bool

    @classmethod
    def from_errors(
        cls, y: Floats, held_out: Floats, floor: bool, repeats: float = 1
    ) -> "Interval":
        """`repeats` is how many times each plot appears."""
        from scipy.optimize import isotonic_regression  # not needed to predict

        order = np.argsort(held_out, kind="stable")
        predicted, errors = held_out[order], (y - held_out)[order]
        size = min(len(y), max(round(LEAST_WINDOW * repeats), len(y) // 6))
        starts = np.unique(np.linspace(0, len(y) - size, INTERVAL_KNOTS).round().astype(int))
        windows = starts[:, None] + np.arange(size)
        # Weibull's ranks, (size + 1) * level, give a new plot exactly the stated coverage.
        low, high = np.quantile(errors[windows], [TAIL, 1 - TAIL], axis=1, method="weibull")
        centres = predicted[windows].mean(axis=1)
        # Neither bound falls as the prediction rises, which smooths the windows' noise.
        low, high = (isotonic_regression(centres + one).x - centres for one in (low, high))
        return cls(
            below=Lookup.through(centres, np.maximum(-low, 0)),
            above=Lookup.through(centres, np.maximum(high, 0)),
            floor=floor,
        )

    def bounds(self, predicted: np.ndarray) -> tuple[Floats, Floats]:
        lower = predicted - self.below(predicted)
        return np.maximum(lower, 0) if self.floor else lower, predicted + self.above(predicted)

    def as_layers(self, predicted: Layer) -> dict[str, Layer]:
        lower = predicted - self.below.as_layer(predicted)
        return {
            "lower": apply("maximum", lower, 0) if self.floor else lower,
            "upper": predicted + self.above.as_layer(predicted),
        }
