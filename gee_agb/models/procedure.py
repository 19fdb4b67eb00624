"""The one fitting procedure: calibrate, transform, select, tune, fit, correct, and choose.

It sees only the rows that it is given. Validation runs it once for each fold, and the model
that is kept is one more run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.models.blending import assemble_blend, narrow_share, weigh_blend, with_narrow
from gee_agb.models.calibration import calibrated
from gee_agb.models.data import Rows, TrainingData
from gee_agb.models.families.table import FAMILIES, UNPENALISED
from gee_agb.models.families.tuning import Parameters, Tuned
from gee_agb.models.feature_groups import feature_groups, in_groups
from gee_agb.models.fitted import Column, Fitted, Power, Strata, Stratum, Submodel, matching_curve
from gee_agb.models.predictors import Blend, Single
from gee_agb.models.scores import band_names
from gee_agb.models.screening import Screening, Verdict, screen
from gee_agb.models.selection import select
from gee_agb.models.settings import FamilyName, TrainSettings

ROWS_PER_COLUMN = 4  # with fewer, an unpenalised family selects stepwise unless told otherwise


@dataclass(frozen=True)
class Candidate:
    """One model that training may choose, or score for comparison."""

    label: str
    family: FamilyName
    members: tuple[str, ...] = ()  # of a blend
    eligible: bool = True  # the others are scored only for comparison
    features: tuple[str, ...] = ()  # that it may use, if not all
    screens: bool = False  # whether it drops the groups of features that earn nothing

    @property
    def families(self) -> tuple[str, ...]:
        return self.members or (self.family,)

    @property
    def runs_on_server(self) -> bool:
        return all(FAMILIES[name].predictor.runs_on_server for name in self.families)


class Outcome(NamedTuple):
    fits: dict[str, Fitted]  # by label
    chosen: str


def run(
    data: TrainingData,
    candidates: Sequence[Candidate],
    settings: TrainSettings,
    large_codes: Sequence[float],
    final: bool = False,
    advance: Callable[[float], None] = lambda amount: None,
) -> Outcome:
    """Fit every candidate, and choose by inner held-out error. `advance` gets 1 in all.

    The `final` run keeps diagnostics, and skips the candidates that cannot be chosen.
    """
    data = calibrated(data)
    candidates = [one for one in candidates if one.eligible or not final]
    strata = strata_of(settings)
    codes = strata.of(data.features) if strata else np.zeros(0)
    members = {code: np.flatnonzero(codes == code) for code in large_codes}
    large = {
        code: index
        for code, index in members.items()
        # A spatial fold can remove most of a stratum, or leave nothing but that stratum.
        if settings.min_stratum <= 2 * data.is_plot[index].sum() and len(index) < len(data)
    }
    step = 1 / sum(len(candidate.families) for candidate in candidates) / (1 + len(large))
    pooled = _FitCache(data, settings, final, lambda: advance(step))
    caches = {
        code: _FitCache(data.take(index), settings, final, lambda: advance(step))
        for code, index in large.items()
    }

    fits, errors = {}, {}
    for candidate in candidates:
        submodel, held_out = pooled.submodel(candidate)
        scored, by_stratum = np.isfinite(held_out), []
        for code, index in large.items():
            own, own_held_out = caches[code].submodel(candidate)
            held_out[index] = np.where(np.isnan(own_held_out), held_out[index], own_held_out)
            by_stratum.append(
                Stratum(code=code, name=_stratum_name(data, settings, code), submodel=own)
            )
        y, floor = data.y[scored], bool(data.y.min() >= 0)
        held_out = np.maximum(held_out[scored], 0 if floor else -np.inf)
        fits[candidate.label] = Fitted(
            family=candidate.family,
            pooled=submodel,
            strata=strata,
            by_stratum=tuple(by_stratum),
            floor=floor,
            matching=matching_curve(y, held_out) if settings.match_distribution else None,
        )
        if candidate.eligible:
            errors[candidate.label] = np.mean((held_out - y) ** 2)
    return Outcome(fits, min(errors, key=errors.__getitem__))


def refit(fitted: Fitted, data: TrainingData, seed: int) -> Fitted:
    """The same model on other rows, with its columns, tuning and corrections frozen."""

    def refitted(submodel: Submodel, subset: TrainingData) -> Submodel:
        y = submodel.transform.forward(subset.y) if submodel.transform else subset.y
        rows = subset.rows(list(submodel.columns), y, seed)
        predictor = _refitted(fitted.family, submodel.parameters, rows)
        return submodel.model_copy(update={"predictor": predictor, "plots": len(rows)})

    codes = fitted.strata.of(data.features) if fitted.strata else np.zeros(0)
    by_stratum = tuple(
        stratum.model_copy(update={"submodel": refitted(stratum.submodel, data.take(index))})
        for stratum in fitted.by_stratum
        if len(index := np.flatnonzero(codes == stratum.code)) >= 10
    )
    changes = {"pooled": refitted(fitted.pooled, data), "by_stratum": by_stratum}
    return fitted.model_copy(update=changes)


def strata_of(settings: TrainSettings) -> Strata | None:
    if settings.strata is None:
        return None
    return Strata(feature=settings.strata, breaks=tuple(sorted(set(settings.strata_breaks))))


def large_strata(data: TrainingData, settings: TrainSettings) -> list[float]:
    """The codes of the strata that have enough plots for a model of their own.

    They are counted on the whole table, so that the folds score the models that the map will use.
    """
    strata = strata_of(settings)
    codes = strata.of(data.features)[data.is_plot] if strata else np.zeros(0)
    found, counts = np.unique(codes, return_counts=True)
    return found[counts >= settings.min_stratum].tolist()


def selection_for(name: str, settings: TrainSettings, data: TrainingData) -> tuple[str, ...]:
    """The methods that choose a family's columns."""
    asked = settings.linear.select if name == "linear" else None
    methods: tuple[str, ...] = settings.select if asked is None else asked
    if not methods and name in UNPENALISED and _has_too_many_columns(data):
        return ("stepwise",)
    return tuple(method for method in methods if method != "none")


def _has_too_many_columns(data: TrainingData) -> bool:
    return len(data.columns()) * ROWS_PER_COLUMN > len(data)


class _View(NamedTuple):
    """Which columns a model gets: those that some selection methods keep of some features."""

    features: tuple[str, ...]
    methods: tuple[str, ...] = ()


class _FitCache:
    """Fits submodels to one set of rows. Candidates share any selection, tuning and fit."""

    def __init__(
        self, data: TrainingData, settings: TrainSettings, final: bool, tick: Callable[[], None]
    ) -> None:
        self.data, self.settings, self.final, self.tick = data, settings, final, tick
        self.transform = None
        if settings.transform != "none":
            power = 0.0 if settings.transform == "log" else settings.boxcox.power
            self.transform = Power.suited_to(data.y, power)
        self.selected = cache(self._select)
        self.screened = cache(self._screen)
        self.tuned = cache(self._tune)
        self.fitted = cache(self._fit)

    def submodel(self, candidate: Candidate) -> tuple[Submodel, Floats]:
        """The submodel, and its held-out predictions on the plots' scale; NaN if not scored."""
        methods = selection_for(candidate.family, self.settings, self.data)
        view = narrow = _View(candidate.features or self.data.candidates, methods)
        screened = self.screened(view) if candidate.screens and not methods else None
        if screened:
            groups, (verdicts, share) = screened
            kept = [one.group for one in verdicts if one.kept]
            view = _View(in_groups(groups, *kept))
            # Where the other groups gain much, a narrow model would only take time.
            narrow = _View(in_groups(groups, kept[0])) if share else view

        predictor: Single | Blend
        if candidate.members:
            view, tuned, predictor = self._blend(candidate.members, view, narrow)
        else:
            tuned = self.tuned(view, candidate.family)
            predictor = self.fitted(view, candidate.family, tuned.parameters.get("trees"))
            self.tick()
        columns, rows = self.selected(view)

        raw, back_transform = tuned.held_out[rows.scored], None
        if self.transform:
            y = self.data.y[rows.scored]
            back_transform = self.transform.back_transform(y, raw, self.settings.smearing)
        held_out = np.full(len(rows), np.nan)
        held_out[rows.scored] = back_transform(raw) if back_transform else raw
        diagnostics = {}
        if self.final and screened:
            diagnostics = {"groups": _described(verdicts, groups, view.features)}
        elif self.final and not candidate.members:
            describe = FAMILIES[candidate.family].describe
            diagnostics = describe(rows, tuned.parameters, predictor) if describe else {}
        submodel = Submodel(
            columns=tuple(columns),
            parameters=tuned.parameters,
            predictor=predictor,
            transform=self.transform,
            back_transform=back_transform,
            plots=len(rows),
            diagnostics=diagnostics,
        )
        return submodel, held_out

    def _blend(
        self, members: Sequence[str], wide: _View, narrow: _View
    ) -> tuple[_View, Tuned, Blend]:
        """The wide model, the narrow one or both, and the columns that this needs."""
        trials: dict[_View, dict[str, Tuned]] = {wide: {}, narrow: {}}
        for name in members:
            for view, own in trials.items():
                own[name] = self.tuned(view, name)
            self.tick()
        columns, rows = self.selected(wide)
        tuned = weigh_blend(rows, trials[wide])
        if narrow != wide:
            alone = weigh_blend(rows, trials[narrow])
            share = narrow_share(rows, alone.held_out, tuned.held_out)
            if share == 1:
                wide, tuned = narrow, alone
            elif share > 0:
                places = [columns.index(column) for column in self.selected(narrow)[0]]
                tuned = with_narrow(tuned, alone, share, places)

        def fit(name: str, parameters: Parameters, is_narrow: bool) -> Single:
            return self.fitted(narrow if is_narrow else wide, name, parameters.get("trees"))

        return wide, tuned, assemble_blend(tuned.parameters, fit)

    def _select(self, view: _View) -> tuple[list[Column], Rows]:
        columns, y = replace(self.data, candidates=view.features).columns(), self.data.y
        y = self.transform.forward(y) if self.transform else y
        rows = self.data.rows(columns, y, self.settings.seed)
        kept = select(rows, view.methods, self.settings.selection)
        return [columns[index] for index in kept], rows.keep(kept)

    def _screen(self, view: _View) -> tuple[dict[str, str], Screening] | None:
        """Each feature's group and how the groups did, if there are several."""
        groups, (columns, rows) = feature_groups(view.features), self.selected(view)
        of_columns = [groups[column.feature] for column in columns]
        if len(set(of_columns)) == 1:
            return None
        return groups, screen(rows, of_columns, self.settings)

    def _tune(self, view: _View, name: str) -> Tuned:
        return FAMILIES[name].tune(self.selected(view)[1], self.settings)

    def _fit(self, view: _View, name: str, trees: int | None) -> Single:
        """`trees` is the one parameter that a blend may change after tuning."""
        parameters = self.tuned(view, name).parameters | ({"trees": trees} if trees else {})
        return FAMILIES[name].fit(self.selected(view)[1], parameters)


def _described(
    verdicts: Sequence[Verdict], groups: dict[str, str], used: Sequence[str]
) -> list[dict[str, Any]]:
    return [
        {
            "group": one.group,
            "features": list(features := in_groups(groups, one.group)),
            "gain_percent": 100 * one.gain,
            "kept": features[0] in used,
        }
        for one in verdicts
    ]


def _refitted(family: str, parameters: Parameters, rows: Rows) -> Single | Blend:
    def fit(name: str, own: Parameters, is_narrow: bool) -> Single:
        return FAMILIES[name].fit(
            rows.keep(parameters["narrow"]["columns"]) if is_narrow else rows, own
        )

    return assemble_blend(parameters, fit) if family == "blend" else fit(family, parameters, False)


def _stratum_name(data: TrainingData, settings: TrainSettings, code: float) -> str:
    if settings.strata_breaks:
        return band_names(sorted(set(settings.strata_breaks)))[int(code)]
    return data.class_name(str(settings.strata), code)
