"""Run the fitting procedure in every fold and once more on all rows, and assemble the `Model`."""

import importlib
import logging
import operator
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gee_agb import __version__
from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices
from gee_agb.models import procedure
from gee_agb.models.arrays import Floats
from gee_agb.models.calibration import footprint_factor
from gee_agb.models.data import TrainingData
from gee_agb.models.design import MANY_PLOTS, PlotDesign
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.fitted import Fitted, Interval
from gee_agb.models.model import BATCH_VALUES, Model
from gee_agb.models.prepare import Prepared, candidates, prepare
from gee_agb.models.procedure import Candidate, selection_for
from gee_agb.models.scheme import FEWEST_TO_TRAIN, IsForest, Scheme, random_folds
from gee_agb.models.scores import Compared, Validation, score, score_groups
from gee_agb.models.selection import METHODS
from gee_agb.models.settings import TrainSettings
from gee_agb.parallel import on_threads, usable_cores
from gee_agb.plots.plots import Plots
from gee_agb.progress import progress

SHUFFLES = 25_000  # rows predicted in each fold for permutation importance, over all features

log = logging.getLogger(__name__)

SUSPICIOUS_R2 = 0.97


class Fold(NamedTuple):
    """What one fold predicted for its held-out plots."""

    test: Indices
    chosen: str
    predicted: dict[str, Floats]  # by candidate
    features: dict[str, set[str]]
    baseline: float
    importance: dict[str, float]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The results of all folds. Held-out arrays are (repeats, rows), NaN where not tested."""

    data: TrainingData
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
        return {name: counts[name] / len(self.folds) for name in self.data.candidates}

    def importance(self, feature: str) -> float:
        return float(np.mean([fold.importance.get(feature, 0) for fold in self.folds]))

    def interval(self, without: Indices | None = None) -> Interval:
        held_out = self.held_out()
        if without is not None:
            held_out[:, without] = np.nan
        tested = np.isfinite(held_out)
        y = np.broadcast_to(self.data.y, held_out.shape)
        floor, repeats = bool(self.data.y.min() >= 0), tested.sum() / tested.any(axis=0).sum()
        return Interval.from_errors(y[tested], held_out[tested], floor, repeats)

    def summary(self, breakdowns: dict[str, dict[str, Indices]]) -> Validation:
        y, held_out, terms = self.data.y, self.held_out(), self.terms()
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
        y = self.data.y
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
            inside.append((lower <= self.data.y[fold.test]) & (self.data.y[fold.test] <= upper))
        return float(np.concatenate(inside).mean())


def validate(
    data: TrainingData,
    scheme: Scheme,
    candidates: Sequence[Candidate],
    settings: TrainSettings,
    advance: Callable[[float], None],
    final: bool = True,
) -> CrossValidation:
    """`advance` gets 1 in all. No result depends on the number of threads."""
    splits, large = scheme.splits(), procedure.large_strata(data, settings)
    stopped, lock = threading.Event(), threading.Lock()

    def tick(amount: float) -> None:
        if stopped.is_set():
            raise CancelledError
        with lock:
            advance(amount / (len(splits) + final))

    def one_fold(repeat: int, number: int) -> Fold:
        held = scheme.folds[repeat] == number
        train = data.take(scheme.train_rows(repeat, number))
        test = np.flatnonzero(held & data.is_plot)
        fits, chosen = procedure.run(train, candidates, settings, large, advance=tick)
        unseen = data.take(test)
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
        runs.insert(0, partial(procedure.run, data, candidates, settings, large, True, tick))
    with threadpool_limits(1), warnings.catch_warnings():
        # Fits are cut short on purpose, and judged by what they predict.
        warnings.filterwarnings("ignore", "lbfgs failed to converge|Solver terminated early")
        try:
            results = on_threads(runs, operator.call, settings.threads or usable_cores())
            kept = results.pop(0) if final else None
            return CrossValidation(data, scheme, results, kept)
        finally:
            stopped.set()  # after an error or Ctrl-C, the other threads stop at their next tick


def _import_libraries(candidates: Sequence[Candidate], settings: TrainSettings) -> None:
    """Load what the fits will import, since `threadpool_limits` reaches only loaded libraries."""
    methods = {*settings.select, *(settings.linear.select or ())} - {"none"}
    libraries = [FAMILIES[name].library for one in candidates for name in one.families]
    for library in filter(None, libraries + [METHODS[name].library for name in methods]):
        importlib.import_module(library)


def _importance(
    fitted: Fitted, unseen: TrainingData, train: TrainingData, seed: int
) -> dict[str, float]:
    """The rise in held-out squared error when a feature takes random training plots' values."""
    random = np.random.default_rng(seed)
    count = int(np.clip(SHUFFLES // len(fitted.features), 40, 500))
    rows = unseen.take(np.resize(random.permutation(len(unseen)), count))
    donors = train.take(random.integers(len(train), size=count))

    def errors(shuffled: Sequence[str | None]) -> Floats:
        """One for each feature, from one prediction of as many copies of the rows."""
        features = {name: np.tile(rows.features[name], (len(shuffled), 1)) for name in names}
        for copy, name in enumerate(shuffled):
            if name is not None:
                features[name][copy] = donors.features[name]
        flat = {name: values.ravel() for name, values in features.items()}
        predicted = fitted.predict(flat, np.tile(rows.place, (len(shuffled), 1)))
        return np.mean((predicted.reshape(-1, count) - rows.y) ** 2, axis=1)

    names = sorted(fitted.features)
    trials, step = [None, *names], max(1, BATCH_VALUES // (count * len(names)))
    found = np.concatenate([errors(trials[at : at + step]) for at in range(0, len(trials), step)])
    return dict(zip(names, (found[1:] - found[0]).tolist(), strict=True))


def train_model(
    plots: Plots,
    stack: Stack | None,
    settings: TrainSettings,
    given: dict[str, Any],
    is_forest: IsForest | None = None,
) -> Model:
    """`given` is the settings as the user gave them, for the record."""
    prepared = prepare(plots, stack, settings, is_forest)
    data, settings, frame = prepared.data, prepared.settings, prepared.frame
    offered = candidates(settings, stack)
    log.info(
        "Training on %s rows and %s features, scored by %s.",
        *(f"{len(data):,}", len(data.candidates), prepared.scheme.description),
    )
    with progress("Training", 100) as advance:
        validated = validate(
            data, prepared.scheme, offered, settings, lambda one: advance(100 * one)
        )
    assert validated.final
    fitted = validated.final.fits[validated.final.chosen]
    used = fitted.features
    features = tuple(name for name in data.features if name in used)
    model = Model(
        target=prepared.target,
        unit=plots.unit,
        features=features,
        classes=tuple(name for name in features if name in data.classes),
        labels={name: labels for name, labels in data.labels.items() if name in used},
        stack=stack,
        fitted=fitted,
        interval=validated.interval(),
        validation=validated.summary(prepared.breakdowns()),
        comparison=tuple(
            Compared(
                model=one.label,
                runs_on_server=one.runs_on_server,
                eligible=one.eligible,
                chosen_share=validated.chosen_share(one.label),
                scores=score(data.y, validated.held_out(one.label), validated.terms(one.label)),
            )
            for one in offered
        ),
        importance={name: validated.importance(name) for name in features},
        selected=validated.selected_share(),
        left_out=prepared.left_out,
        settings=given,
        versions=_versions(),
        plot_ids=tuple(frame["plot_id"]),
        plots={
            "lon": frame["lon"].to_numpy(np.float64),
            "lat": frame["lat"].to_numpy(np.float64),
            "y": data.y,
            "group": prepared.scheme.groups,
            "fold": prepared.scheme.folds[0],
            "held_out": validated.held_out()[0],
            "is_plot": data.is_plot,
        },
        values=np.array([data.features[name] for name in features]),
        design=_with_survey_folds(prepared, offered),
        footprint_factor=None if data.is_plot.all() else footprint_factor(data),
    )
    if not settings.select and selection_for(model.family, settings, data) == ("stepwise",):
        log.info(
            "There are too many variables for %s, so they were chosen by stepwise selection.",
            model.family,
        )
    _warn(model)
    return model


def _with_survey_folds(prepared: Prepared, offered: Sequence[Candidate]) -> PlotDesign:
    """The design, with predictions from random folds of whole clusters if the scheme has none.

    Blocks say how a model does far from its plots. A probability sample has plots everywhere, so
    their residuals would overstate its error, and a hold-out leaves most plots without any.
    """
    data, settings = prepared.data, prepared.settings
    if not settings.survey_folds or data.is_plot.sum() > MANY_PLOTS or np.isnan(data.place).all():
        return prepared.design
    scheme = random_folds(replace(data, groups=prepared.clusters), settings.folds, settings.seed)
    fold = scheme.folds[0]
    fewest = data.is_plot.sum() - np.bincount(fold[data.is_plot]).max()
    is_same = np.array_equal(fold, prepared.scheme.folds[0]) and not prepared.scheme.trains
    if fewest < FEWEST_TO_TRAIN or is_same:
        return prepared.design
    eligible = [one for one in offered if one.eligible]
    with progress("Random folds, for totals", 100) as advance:
        found = validate(data, scheme, eligible, settings, lambda one: advance(100 * one), False)
    return prepared.design.model_copy(update={"fold": fold, "held_out": found.held_out()[0]})


def _warn(model: Model) -> None:
    scores = model.validation
    if not scores.has_skill:
        log.warning(
            "This model has no skill. Its held-out RMSE is %.4g, and using the plots' mean "
            "everywhere gives %.4g. A map from this model would show only noise.",
            *(scores.rmse, scores.baseline.rmse),
        )
    elif (scores.r2 or 0) > SUSPICIOUS_R2:
        log.warning(
            "R² is %.3f, which real imagery seldom reaches. Check that the target and '%s' were "
            "measured independently, and that neither was calculated from the other.",
            *(scores.r2, max(model.importance, key=model.importance.__getitem__)),
        )
    if model.parameters.get("at_limit") == "upper":
        log.warning(
            "GWR's best bandwidth is the widest that was tried. So the relation is almost the same "
            "everywhere."
        )
    if model.parameters.get("at_limit") == "lower":
        log.warning(
            "GWR's best bandwidth is the narrowest that has enough plots to fit its coefficients."
        )
    if fallbacks := model.diagnostics.get("fallbacks"):
        log.info(
            "At %s plots, GWR could not fit every local coefficient, and used global ones.",
            fallbacks,
        )


def _versions() -> dict[str, str]:
    names = ("numpy", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu")
    found = {name: one.version for name in names for one in metadata.distributions(name=name)}
    return {"gee-agb": __version__} | found
