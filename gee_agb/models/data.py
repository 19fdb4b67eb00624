"""The training data as arrays: by named feature, and as the matrix that one family is fitted to."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gee_agb.geo.grid import Indices, Pixels
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.fitted import Column
from gee_agb.models.folds import assign_folds

INNER_FOLDS = 5
ENOUGH_TO_TUNE = 1500  # held-out plots; a large table needs only some of its folds


@dataclass(frozen=True, eq=False)
class Rows:
    """The design matrix and target that one family is tuned and fitted on."""

    x: Floats  # (rows, columns), every value a float32
    y: Floats  # on the scale that is fitted
    names: tuple[str, ...]
    place: Floats  # (rows, 3), from `place_of`
    groups: Indices  # rows of one group are held out together
    is_plot: Flags  # the others are lidar footprints, which train but never score
    seed: int

    def __len__(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def pixels(self) -> Pixels:
        """`x` as a predictor takes it: (columns, rows)."""
        return np.ascontiguousarray(self.x.T, np.float32)

    def take(self, index: Indices) -> "Rows":
        return replace(
            self,
            x=self.x[index],
            y=self.y[index],
            place=self.place[index],
            groups=self.groups[index],
            is_plot=self.is_plot[index],
        )

    def keep(self, columns: Indices) -> "Rows":
        return replace(self, x=self.x[:, columns], names=tuple(self.names[i] for i in columns))

    def at_most(self, count: int) -> "Rows":
        """A seeded random subset, which drops lidar footprints before it drops field plots."""
        if len(self) <= count:
            return self
        draw = np.random.default_rng(self.seed).random(len(self))
        return self.take(np.sort(np.argsort(draw - self.is_plot)[:count]))

    @cached_property
    def group_ids(self) -> Indices:
        """The groups, numbered from 0. If all rows share one group, each becomes its own."""
        numbered = np.unique(self.groups, return_inverse=True)[1]
        return numbered if numbered.any() else np.arange(len(self))

    @cached_property
    def folds(self) -> list[tuple[Indices, Indices]]:
        """The rows to train on and to test in each inner fold, whatever the columns or target."""
        level, random = np.zeros(len(self)), np.random.default_rng(self.seed)
        fold = assign_folds(self.group_ids, level, self.is_plot, INNER_FOLDS, random)
        pairs, plots_tested = [], 0
        for number in np.unique(fold):
            if plots_tested < ENOUGH_TO_TUNE:
                pairs.append((np.flatnonzero(fold != number), np.flatnonzero(fold == number)))
                plots_tested += self.is_plot[fold == number].sum()
        return pairs

    @cached_property
    def scored(self) -> Indices:
        """The plots that tuning is scored on. Every family gives held-out predictions for them."""
        tested = np.sort(np.concatenate([test for _, test in self.folds]))
        return tested[self.is_plot[tested]]

    def loss(self, held_out: Floats) -> float:
        """The mean squared error over the `scored` rows."""
        return float(np.mean((held_out[self.scored] - self.y[self.scored]) ** 2))


def standard(values: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and what to multiply by for unit spread: 0 for a constant column."""
    varies = np.ptp(values, axis=0) > 0
    return values.mean(axis=0), varies / np.where(varies, values.std(axis=0), 1)


def standardised(values: Floats) -> Floats:
    centre, scale = standard(values)
    return (values - centre) * scale


def target_scale(y: Floats) -> tuple[float, float]:
    """The mean and spread that standardise a target, even a constant one."""
    return float(y.mean()), float(y.std()) or 1.0


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The usable rows of a table, by feature, before classes are encoded or columns selected."""

    features: dict[str, np.ndarray]  # float32: the candidates, and the strata feature
    candidates: tuple[str, ...]  # the features that a model may predict from
    y: Floats
    place: Floats  # NaN where a plot has no location
    groups: Indices
    is_plot: Flags
    classes: frozenset[str] = frozenset()
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # code 1 is the first
    forest_types: tuple[str, ...] = ()  # likewise, for the `forest_type` feature of a Stack
    plot: Indices | None = None  # the same for the visits to one plot

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Indices) -> "TrainingData":
        arrays = {name: getattr(self, name)[index] for name in ("y", "place", "groups", "is_plot")}
        features = {name: values[index] for name, values in self.features.items()}
        plot = None if self.plot is None else self.plot[index]
        return replace(self, features=features, plot=plot, **arrays)

    def class_name(self, feature: str, code: float) -> str:
        labels = self.labels.get(feature, self.forest_types if feature == "forest_type" else ())
        return labels[int(code) - 1] if 1 <= code <= len(labels) else f"{code:.10g}"

    def columns(self) -> list[Column]:
        """One for each quantity and each class, less those that are the same in every row."""
        columns = []
        for name in self.candidates:
            if name not in self.classes:
                columns.append(Column(name=name, feature=name))
                continue
            for code in np.unique(self.features[name]).tolist():
                label = f"{name}={self.class_name(name, code)}"
                columns.append(Column(name=label, feature=name, code=code))
        values = [column.of(self.features) for column in columns]
        pairs = zip(columns, values, strict=True)
        return [column for column, one in pairs if (one != one[0]).any()] or columns[:1]

    def rows(self, columns: list[Column], y: Floats, seed: int) -> Rows:
        x = np.column_stack([column.of(self.features) for column in columns]).astype(np.float64)
        names = tuple(column.name for column in columns)
        return Rows(x, y, names, self.place, self.groups, self.is_plot, seed)
