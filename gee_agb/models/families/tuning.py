"""What the families share for tuning: its result, a search, and trials on the inner folds."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows
from gee_agb.models.predictors import Predictor

Parameters = dict[str, Any]

WORTHWHILE = 0.998  # a smaller fall in the loss is taken for noise


class Tuned(NamedTuple):
    parameters: Parameters  # plain data: all that fitting needs
    held_out: Floats  # for each of `rows.scored` at least, a prediction made without its group


class Axis(NamedTuple):
    """The values to try for one parameter. Numbers must be in order."""

    values: Sequence[Any]
    start: Any


def axis(fixed: Any, values: Sequence[Any], start: Any) -> Axis:
    """The values to search, or only `fixed` if the user has set it."""
    return Axis(values, start) if fixed is None else Axis([fixed], fixed)


def coordinate_search(
    rows: Rows, axes: Mapping[str, Axis], trial: Callable[[Parameters], Tuned], sweeps: int = 1
) -> Tuned:
    """Improve one parameter at a time, which takes a few trials where a grid takes hundreds.

    A number moves along its axis for as long as the loss falls. Of words, every one is tried.
    """

    @cache
    def tried(*values: Any) -> Tuned:
        return trial(dict(zip(axes, values, strict=True)))

    best = {name: start for name, (_, start) in axes.items()}

    def move(name: str, value: Any) -> bool:
        old, new = tried(*best.values()), tried(*(best | {name: value}).values())
        if better := rows.loss(new.held_out) < WORTHWHILE * rows.loss(old.held_out):
            best[name] = value
        return better

    for name, (values, _) in [*axes.items()] * sweeps:
        if isinstance(values[0], str):
            for value in values:
                move(name, value)
            continue
        at = values.index(best[name])
        for onward in (values[at + 1 :], values[:at][::-1]):
            for value in onward:
                if not move(name, value):
                    break
            if best[name] != values[at]:
                break
    return tried(*best.values())


def across_folds(
    rows: Rows,
    fit: Callable[[Rows, Parameters], Predictor],
    parameters: Parameters,
    most_rows: int | None = None,
) -> Tuned:
    """Try one set of parameters on the inner folds."""
    held_out = np.full(len(rows), np.nan)
    for train, test in rows.folds:
        known, unknown = rows.take(train).at_most(most_rows or len(rows)), rows.take(test)
        held_out[test] = fit(known, parameters).predict(unknown.pixels, unknown.place)
    return Tuned(parameters, held_out)


def best_of(rows: Rows, trials: Sequence[Tuned]) -> Tuned:
    return min(trials, key=lambda trial: rows.loss(trial.held_out))
