"""Run the whole procedure in every fold, and once more for the model that is kept."""

import operator
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gee_agb.models import procedure
from gee_agb.models.families.registry import family
from gee_agb.models.fitted import Fitted
from gee_agb.models.intervals import Interval
from gee_agb.models.procedure import Candidate
from gee_agb.models.sample import Sample
from gee_agb.models.scheme import Scheme
from gee_agb.models.scores import Validation, score, score_groups
from gee_agb.models.selection.registry import method
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats, Indices
from gee_agb.parallel import on_threads, usable_cores

SHUFFLES = 25_000  # in each fold, shared among the features


class Fold(NamedTuple):
    test: Indices
    chosen: str
    predicted: dict[str, Floats]  # by candidate
    features: dict[str, set[str]]
    baseline: float
    importance: dict[str, float]


@dataclass(frozen=True, eq=False)
class Trial:
    """Held-out arrays are (repeats, rows), with NaN where a row was not tested."""

    sample: Sample
    scheme: Scheme
    folds: list[Fold]
    final: procedure.Outcome | None

    def held_out(self, label: str | None = None) -> Floats:
        """Of one candidate or, by default, of whichever each fold chose."""
        return self._gather([fold.predicted[label or fold.chosen] for fold in self.folds])

    def baseline(self) -> Floats:
        return self._gather([np.float64(fold.baseline) for fold in self.folds])

    def terms(self, label: str | None = None) -> int:
        """How many features the folds kept, on average."""
        return round(np.mean([len(fold.features[label or fold.chosen]) for fold in self.folds]))

    def chosen_share(self, label: str) -> float:
        return float(np.mean([fold.chosen == label for fold in self.folds]))

    def selected_share(self) -> dict[str, float]:
        counts = Counter(name for fold in self.folds for name in fold.features[fold.chosen])
        return {name: counts[name] / len(self.folds) for name in self.sample.candidates}

    def importance(self, feature: str) -> float:
        return float(np.mean([fold.importance.get(feature, 0) for fold in self.folds]))

    def interval(self, without: Indices | None = None) -> Interval:
        held_out = self.held_out()
        if without is not None:
            held_out[:, without] = np.nan
        tested = np.isfinite(held_out)
        y = np.broadcast_to(self.sample.y, held_out.shape)
        floor, repeats = bool(self.sample.y.min() >= 0), tested.sum() / tested.any(axis=0).sum()
        return Interval.from_errors(y[tested], held_out[tested], floor, repeats)

    def summary(self, breakdowns: dict[str, dict[str, Indices]]) -> Validation:
        y, held_out, terms = self.sample.y, self.held_out(), self.terms()
        return Validation(
            **dict(score(y, held_out, terms)),
            scheme=self.scheme.name,
            description=self.scheme.description,
            baseline=score(y, self.baseline(), 0),
            has_skill=self._beats_the_mean(),
            coverage=self._coverage(),
            by=score_groups(y, held_out, terms, breakdowns),
        )

    def _gather(self, values: Sequence[Floats | np.float64]) -> Floats:
        gathered = np.full(self.scheme.folds.shape, np.nan)
        for (repeat, _), fold, value in zip(self.scheme.splits(), self.folds, values, strict=True):
            gathered[repeat, fold.test] = value
        return gathered

    def _beats_the_mean(self) -> bool:
        """Whether R² is positive, and squared errors under the baseline's: one-sided, at 5%."""
        y = self.sample.y
        gains = (self.baseline() - y) ** 2 - (self.held_out() - y) ** 2
        gains = np.nanmean(gains[:, np.isfinite(gains).any(axis=0)], axis=0)
        is_clear = gains.mean() > 1.645 * gains.std() / np.sqrt(len(gains))
        return bool(is_clear and (score(y, self.held_out(), 0).r2 or 0) > 0)

    def _coverage(self) -> float | None:
        if len(self.folds) == len(self.scheme.folds):  # a hold-out has no other folds
            return None
        inside = []
        for fold in self.folds:
            lower, upper = self.interval(fold.test).bounds(fold.predicted[fold.chosen])
            inside.append((lower <= self.sample.y[fold.test]) & (self.sample.y[fold.test] <= upper))
        return float(np.concatenate(inside).mean())


def validate(
    sample: Sample,
    scheme: Scheme,
    candidates: Sequence[Candidate],
    settings: TrainSettings,
    advance: Callable[[float], None],
    final: bool = True,
) -> Trial:
    """`advance` gets 1 in all. No result depends on the number of threads."""
    splits, thick = scheme.splits(), procedure.thick_strata(sample, settings)
    stopped, lock = threading.Event(), threading.Lock()

    def tick(amount: float) -> None:
        if stopped.is_set():
            raise CancelledError
        with lock:
            advance(amount / (len(splits) + final))

    def one_fold(repeat: int, number: int) -> Fold:
        held = scheme.folds[repeat] == number
        train, test = sample.take(np.flatnonzero(~held)), np.flatnonzero(held & sample.is_plot)
        fits, chosen = procedure.run(train, candidates, settings, thick, advance=tick)
        unseen = sample.take(test)
        return Fold(
            test=test,
            chosen=chosen,
            predicted={
                key: fit.predict(unseen.features, unseen.place) for key, fit in fits.items()
            },
            features={key: fit.features for key, fit in fits.items()},
            baseline=float(train.y[train.is_plot].mean()),
            importance=_importance(fits[chosen], unseen, train, settings.seed) if final else {},
        )

    _import_libraries(candidates, settings)
    runs: list[Callable[[], Any]] = [partial(one_fold, *split) for split in splits]
    if final:  # first, as it is the longest
        runs.insert(0, partial(procedure.run, sample, candidates, settings, thick, True, tick))
    with threadpool_limits(1), warnings.catch_warnings():
        # Fits are cut short on purpose, and judged by what they predict.
        warnings.filterwarnings("ignore", "lbfgs failed to converge|Solver terminated early")
        try:
            results = on_threads(runs, operator.call, settings.threads or usable_cores())
            kept = results.pop(0) if final else None
            return Trial(sample, scheme, results, kept)
        finally:
            stopped.set()  # after an error or Ctrl-C, the other threads stop at their next tick


def _import_libraries(candidates: Sequence[Candidate], settings: TrainSettings) -> None:
    """Before any thread starts, and before the libraries' own thread pools are limited."""
    for candidate in candidates:
        for name in candidate.families:
            family(name)
    for name in {*settings.select, *(settings.linear.select or ())} - {"none"}:
        method(name)


def _importance(fitted: Fitted, unseen: Sample, train: Sample, seed: int) -> dict[str, float]:
    """The rise in held-out squared error when a feature takes random training plots' values."""
    random = np.random.default_rng(seed)
    count = int(np.clip(SHUFFLES // len(fitted.features), 40, 500))
    rows = unseen.take(np.resize(random.permutation(len(unseen)), count))
    donors = train.take(random.integers(len(train), size=count))

    def error(changes: dict[str, np.ndarray]) -> float:
        return float(np.mean((fitted.predict(rows.features | changes, rows.place) - rows.y) ** 2))

    plain = error({})
    return {name: error({name: donors.features[name]}) - plain for name in fitted.features}
