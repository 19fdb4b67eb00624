"""The few kinds of predictor that every family of models is reduced to."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from gee_agb.errors import ModelError
from gee_agb.features.layers import Curve, Layer, Terms, Trees
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.kernels.basis_sum import BASES, basis_sum, curve_sum
from gee_agb.kernels.curve import interpolate
from gee_agb.kernels.kriging import krige_factors
from gee_agb.kernels.local_regression import local_regression
from gee_agb.kernels.nearest import nearest_mean
from gee_agb.kernels.tree_predict import TreePredictor
from gee_agb.kernels.trees import TreeEnsemble, join
from gee_agb.models.arrays import Array, Floats, Matrix, Vector, require
from gee_agb.stored import Frozen, added

Basis = Literal["gaussian", "cubic", "tanh", "relu"]

TABLE_STEPS = 16_384  # in cokriging's table of correlation by distance
NO_GROUPS = np.empty(0, np.intp)


class Predictor(Frozen):
    """A function of some columns. A pixel's result never depends on the others in its batch.

    That rules out BLAS, whose order of summation changes with the shape of a product.
    """

    # Whether Earth Engine runs it unasked. Some others define `as_layer` too, for `--via trees`.
    runs_on_server: ClassVar[bool] = False
    needs_location: ClassVar[bool] = False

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
        return interpolate(values, self.x, self.y)

    def as_layer(self, layer: Layer) -> Layer:
        return Curve(layer, tuple(self.x.tolist()), tuple(self.y.tolist()))


class TreeSum(Predictor):
    """A forest or boosted trees, stored as the arrays of a `TreeEnsemble`."""

    runs_on_server: ClassVar[bool] = True

    kind: Literal["trees"] = "trees"
    arrays: dict[str, Array]

    @classmethod
    def of(cls, ensemble: TreeEnsemble) -> "TreeSum":
        return cls(arrays=ensemble.to_arrays())

    @model_validator(mode="after")
    def _reads_columns(self) -> Self:
        require(self.width, "the trees read nothing")
        return self

    @cached_property
    def ensemble(self) -> TreeEnsemble:
        return TreeEnsemble.from_arrays(self.arrays)

    @cached_property
    def _tree_predictor(self) -> TreePredictor:
        return TreePredictor(self.ensemble)

    @property
    def width(self) -> int:
        return self.ensemble.n_features

    def predict(self, values: Pixels, place: Floats) -> Floats:
        return self._tree_predictor.predict(values)

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        return Trees(self.ensemble, tuple(columns))


class Linear(Predictor):
    runs_on_server: ClassVar[bool] = True

    kind: Literal["linear"] = "linear"
    intercept: FiniteFloat
    slopes: Vector

    @property
    def width(self) -> int:
        return len(self.slopes)

    def predict(self, values: Pixels, place: Floats) -> Floats:
        total = np.full(values.shape[1], self.intercept)
        for slope, column in zip(self.slopes, values, strict=True):
            total += slope * column  # a NumPy float64 slope makes the product double
        return total

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        terms = [x * float(slope) for slope, x in zip(self.slopes, columns, strict=True)]
        return add_up(terms) + self.intercept


class Additive(Predictor):
    """The sum of one curve for each column."""

    runs_on_server: ClassVar[bool] = True

    kind: Literal["additive"] = "additive"
    intercept: FiniteFloat
    lows: Vector
    highs: Vector
    heights: Matrix  # (columns, knots), evenly spaced from low to high

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        require(
            len(self.heights) == len(self.highs) == self.width
            and self.heights.shape[1] >= 2
            and (self.lows < self.highs).all(),
            "the curves do not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return len(self.lows)

    def predict(self, values: Pixels, place: Floats) -> Floats:
        return curve_sum(values, self.lows, self.highs, self.heights) + self.intercept

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        knots = np.linspace(self.lows, self.highs, self.heights.shape[1], axis=1)
        curves = zip(knots, self.heights, columns, strict=True)
        return add_up([Lookup(x=x, y=y).as_layer(one) for x, y, one in curves]) + self.intercept


def add_up(terms: Sequence[Layer]) -> Layer:
    """A sum by halves, which keeps the graph shallow however many terms there are."""
    half = len(terms) // 2
    return add_up(terms[:half]) + add_up(terms[half:]) if half else terms[0]


class BasisSum(Predictor):
    """`intercept + Σ weight * basis(direction · z + offset)`, with `z` the scaled columns.

    This is a network's hidden layer, and also a sum of kernels about support vectors.
    """

    kind: Literal["basis-sum"] = "basis-sum"
    basis: Basis  # gaussian is exp(t - |z|²/2)
    centre: Vector
    scale: Vector
    directions: Matrix  # (terms, columns)
    offsets: Vector
    weights: Vector
    intercept: FiniteFloat

    @classmethod
    def radial(
        cls, points: Floats, centre: Floats, scale: Floats, weights: Floats, intercept: float
    ) -> "BasisSum":
        """`intercept + Σ weight * exp(-|z - point|²/2)`, for `points` that are scaled as `z` is."""
        return cls(
            basis="gaussian",
            centre=centre,
            scale=scale,
            directions=points,
            offsets=-0.5 * (points**2).sum(axis=1),
            weights=weights,
            intercept=intercept,
        )

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        require(
            self.directions.shape == (len(self.weights), self.width)
            and len(self.offsets) == len(self.weights)
            and len(self.scale) == self.width,
            "the weights do not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return len(self.centre)

    def predict(self, values: Pixels, place: Floats) -> Floats:
        terms = (self.directions, self.offsets, self.weights, BASES.index(self.basis))
        return basis_sum(values, self.centre, self.scale, *terms) + self.intercept

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        terms = (self.directions, self.offsets, self.weights, self.basis)
        return Terms(tuple(columns), self.centre, self.scale, *terms) + self.intercept


class Neighbours(Predictor):
    """The inverse-distance mean of the nearest plots, by Mahalanobis distance."""

    kind: Literal["neighbours"] = "neighbours"
    centre: Vector
    whitening: Matrix  # (axes, columns)
    points: Matrix  # (axes, plots)
    targets: Vector
    count: int = Field(ge=1)
    power: float = Field(ge=0, le=8)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        require(
            self.whitening.shape == (len(self.points), self.width)
            and self.points.shape[1] == len(self.targets) >= self.count,
            "the neighbours do not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return len(self.centre)

    def predict(self, values: Pixels, place: Floats) -> Floats:
        return self.running_means(values)[-1]

    def running_means(self, values: Pixels, first: int | None = None) -> Floats:
        """One row for each number of neighbours from `first` to `count`."""
        means = np.empty((self.count - (first or self.count) + 1, values.shape[1]))
        plots = (self.centre, self.whitening, self.points, self.targets)
        nearest_mean(values, *plots, self.count, self.power, means)
        return means


class LocalFits(NamedTuple):
    coefficients: Floats  # (1 + columns, points), on scaled columns
    leverage: Floats  # only where the points are the plots themselves
    fell_back: np.ndarray  # to the global fit, for some or all of the coefficients


class Gwr(Predictor):
    """Geographically weighted regression, stored as the global fit and the plots' residuals."""

    needs_location: ClassVar[bool] = True

    kind: Literal["gwr"] = "gwr"
    centre: Vector
    scale: Vector
    overall: Vector  # intercept first
    design: Matrix  # (plots, 1 + columns)
    residuals: Vector
    places: Matrix  # (3, plots)
    gaussian: bool
    adaptive: bool
    bandwidth: float = Field(ge=2, allow_inf_nan=False)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        plots = len(self.residuals)
        require(
            self.design.shape == (plots, self.width + 1)
            and self.places.shape == (3, plots)
            and len(self.overall) - 1 == len(self.scale) == self.width
            and (self.bandwidth <= plots or not self.adaptive),
            "the local regression does not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return len(self.centre)

    def fit_at(self, place: Floats, own: bool = False, groups: Indices = NO_GROUPS) -> LocalFits:
        """With `own` the points are the plots, and with `groups` each ignores its own group."""
        weighting = (self.gaussian, self.adaptive, self.bandwidth)
        plots = (self.places, self.design, self.residuals)
        change, leverage, fell_back = local_regression(place, *plots, *weighting, own, groups)
        return LocalFits(change + self.overall[:, None], leverage, fell_back)

    def coefficients(self, place: Floats) -> Floats:
        """The intercept and slopes at each point, in the columns' own units."""
        local = self.fit_at(place).coefficients
        local[1:] *= self.scale[:, None]
        for slopes, centre in zip(local[1:], self.centre, strict=True):
            local[0] -= slopes * centre
        return local

    def predict(self, values: Pixels, place: Floats) -> Floats:
        total, *slopes = self.coefficients(place)
        for slope, column in zip(slopes, values, strict=True):
            total += slope * column
        return total


class Cokriging(Predictor):
    """Ordinary cokriging from the target and columns at the plots, and the columns at the pixel.

    Under a linear model of coregionalisation with a nugget and one structure, the variables
    are mixtures of independent factors of unit sill. Each factor is kriged on its own.
    """

    needs_location: ClassVar[bool] = True

    kind: Literal["cokriging"] = "cokriging"
    centre: Vector  # of the target, then each column
    unmixing: Matrix  # (factors, 1 + columns)
    nuggets: Vector
    factors: Matrix  # (factors, plots)
    places: Matrix  # (3, plots)
    range_m: float = Field(gt=0, allow_inf_nan=False)
    correlation: Vector  # at even steps of distance / (distance + range), from 0 to 1
    neighbours: int = Field(ge=1, le=1000)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        count, plots = self.factors.shape
        require(
            self.unmixing.shape == (count, len(self.centre))
            and len(self.nuggets) == count > 0
            and (self.nuggets > 0).all()
            and self.places.shape == (3, plots)
            and self.neighbours <= plots
            and len(self.correlation) == TABLE_STEPS + 1,
            "the cokriging does not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return len(self.centre) - 1

    def krige(self, place: Floats, groups: Indices = NO_GROUPS) -> tuple[Floats, Floats]:
        """Each factor's mean and variance. With `groups` each plot ignores its own group."""
        structure = (self.nuggets, self.range_m, self.correlation)
        return krige_factors(place, self.places, self.factors, *structure, self.neighbours, groups)

    def predict(self, values: Pixels, place: Floats, groups: Indices = NO_GROUPS) -> Floats:
        # The most likely target, given the pixel's columns: weighted least squares over factors.
        centred = values - self.centre[1:, None]
        evidence, precision = np.zeros((2, values.shape[1]))
        for weights, mean, variance in zip(self.unmixing, *self.krige(place, groups), strict=True):
            for weight, column in zip(weights[1:], centred, strict=True):
                mean -= weight * column
            evidence += weights[0] * mean / variance
            precision += weights[0] ** 2 / variance
        return self.centre[0] + evidence / precision


class Squared(Predictor):
    """A predictor of the target's square root, back-transformed by a fitted parabola."""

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


class Unconverted(Predictor):
    """The user's own estimator, which only a pickle could store. It lives in memory alone."""

    kind: Literal["unconverted"] = "unconverted"
    name: str
    columns: tuple[str, ...]
    fingerprint: str = ""  # of its predictions, so that two fits give two digests
    estimator: Any = Field(exclude=True)

    @model_validator(mode="after")
    def _is_at_hand(self) -> Self:
        require(hasattr(self.estimator, "predict"), "its estimator is missing")
        return self

    @property
    def width(self) -> int:
        return len(self.columns)

    def predict(self, values: Pixels, place: Floats) -> Floats:
        import pandas as pd

        if not values.shape[1]:
            return np.empty(0)
        frame = pd.DataFrame(values.T.astype(np.float64), columns=list(self.columns))
        try:
            with in_turn(self.estimator):
                given = self.estimator.predict(frame)
            predicted = np.asarray(given, np.float64).reshape(len(frame))
        except Exception as error:
            raise ModelError(f"Your {self.name} could not predict: {error}") from error
        if not np.isfinite(predicted).all():
            raise ModelError(f"Your {self.name} predicted a value that is not a finite number.")
        return predicted


_JOBLIB = threading.Lock()


def in_turn(estimator: Any) -> AbstractContextManager[Any]:
    """scikit-learn's parallel loops swap the warning filters, which is not safe among threads."""
    has_loops = any(key.endswith("n_jobs") for key in estimator.get_params(deep=True))
    return _JOBLIB if has_loops else nullcontext()


def cannot_save(name: str) -> ModelError:
    return ModelError(
        f"A model of your {name} cannot be saved. It could be stored only as a pickle, which is "
        "not safe to open. Use the model in this session. To save a model, use a tree ensemble "
        "such as RandomForestRegressor."
    )


Single = (
    TreeSum | Linear | Additive | BasisSum | Neighbours | Gwr | Cokriging | Squared | Unconverted
)
Places = tuple[int, ...] | None  # of some columns among others


class Blend(Predictor):
    """A weighted sum of other predictors."""

    kind: Literal["blend"] = "blend"
    members: tuple[Annotated[Single, Field(discriminator="kind")], ...]
    weights: Vector
    # For each member, the columns that it reads, or None for all. The first reads all.
    reads: tuple[Places, ...] = added(())

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        require(
            0 < len(self.members) == len(self.weights) == len(self._reads)
            and self._reads[0] is None
            and all(
                member.width == (self.width if own is None else len(own))
                and all(0 <= column < self.width for column in own or ())
                for member, own in zip(self.members, self._reads, strict=True)
            ),
            "the blend does not fit together",
        )
        return self

    @property
    def width(self) -> int:
        return self.members[0].width

    @property
    def leaves(self) -> list[Predictor]:
        return [leaf for member in self.members for leaf in member.leaves]

    @property
    def _reads(self) -> tuple[Places, ...]:
        return self.reads or (None,) * len(self.members)

    @cached_property
    def _terms(self) -> list[tuple[float, Single, Places]]:
        """Weights, members and their columns. The trees are one ensemble, which runs quicker."""
        terms = zip(self.weights.tolist(), self.members, self._reads, strict=True)
        trees, others = [], list[tuple[float, Single, Places]]()
        for weight, member, own in terms:
            if weight and isinstance(member, TreeSum):
                scaled = member.ensemble.scaled(weight)
                trees.append(scaled.reading(own, self.width) if own else scaled)
            elif weight:
                others.append((weight, member, own))
        return [(1.0, TreeSum.of(join(trees)), None), *others] if trees else others

    def predict(self, values: Pixels, place: Floats) -> Floats:
        total = np.zeros(values.shape[1])
        for weight, member, own in self._terms:
            total += weight * member.predict(values[list(own)] if own else values, place)
        return total

    def as_layer(self, columns: Sequence[Layer]) -> Layer:
        return add_up(
            [
                member.as_layer([columns[at] for at in own] if own else columns) * weight
                for weight, member, own in self._terms
            ]
        )


AnyPredictor = Annotated[Single | Blend, Field(discriminator="kind")]
