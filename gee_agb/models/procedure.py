"""The one fitting procedure: calibrate, transform, select, tune, fit, correct, and choose.

It sees only the rows that it is given. Validation runs it once for each fold, and the model
that is kept is one more run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from gee_agb.models.arrays import Floats
from gee_agb.models.calibration import calibrated
from gee_agb.models.data import Rows, TrainingData
from gee_agb.models.families.table import FAMILIES, UNPENALISED
from gee_agb.models.families.tuning import Parameters, Tuned
from gee_agb.models.fitted import Column, Fitted, Power, Strata, Stratum, Submodel, matching_curve
from gee_agb.models.predictors import Blend, Single
from gee_agb.models.scores import band_names
from gee_agb.models.selection import select
from gee_agb.models.settings import FamilyName, TrainSettings

# A blend's prior weights are its families' `blend_share`, give or take this much. A few hundred
# plots cannot tell families far apart, and weights fitted freely to so few predict worse.
WEIGHT_SPREAD = 0.16

ROWS_PER_COLUMN = 4  # with fewer, an unpenalised family selects stepwise unless told otherwise


def weigh_blend(rows: Rows, members: Mapping[str, Tuned]) -> Tuned:
    """Non-negative weights that sum to 1: those of least held-out error, shrunk to a prior.

    The shrinkage fades as the plots grow in number. Plots that are held out together count as one.
    """
    held_out, count = np.array([member.held_out for member in members.values()]), len(members)
    errors = (held_out - rows.y)[:, rows.scored].T
    groups = len(np.unique(rows.group_ids[rows.scored]))
    shares = np.array([FAMILIES[name].blend_share for name in members], float)
    shares /= shares.sum()
    errors *= np.sqrt(groups) / (np.linalg.norm(errors @ shares) or 1)
    apart = (np.eye(count) - shares[:, None]) / WEIGHT_SPREAD
    # With a last row that asks for a sum of 1, NNLS finds the constrained weights up to a factor.
    design = np.vstack([errors, apart, np.ones(count)])
    best = nnls(design, np.append(np.zeros(len(design) - 1), 1))[0]
    weights = best / best.sum()
    parameters = {name: member.parameters for name, member in members.items()}
    named = dict(zip(members, weights.tolist(), strict=True))
    return Tuned({"weights": named} | parameters, weights @ held_out)


@dataclass(frozen=True)
class Candidate:
    """One model that training may choose, or score for comparison."""

    label: str
    family: FamilyName
    members: tuple[str, ...] = ()  # of a blend
    eligible: bool = True  # the others are scored only for comparison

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
    families = {name for candidate in candidates for name in candidate.families}
    step = 1 / len(families) / (1 + len(large))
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
        predictor = _assemble(
            fitted.family, submodel.parameters, lambda name, tuned: FAMILIES[name].fit(rows, tuned)
        )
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
        self.tuned = cache(self._tune)
        self.fitted = cache(self._fit)

    def submodel(self, candidate: Candidate) -> tuple[Submodel, Floats]:
        """The submodel, and its held-out predictions on the plots' scale; NaN if not scored."""
        methods = selection_for(candidate.family, self.settings, self.data)
        columns, rows = self.selected(methods)
        trials = {name: self.tuned(methods, name) for name in candidate.families}
        tuned = weigh_blend(rows, trials) if candidate.members else trials[candidate.family]
        predictor = _assemble(
            candidate.family, tuned.parameters, lambda name, _: self.fitted(methods, name)
        )

        raw, back_transform = tuned.held_out[rows.scored], None
        if self.transform:
            y = self.data.y[rows.scored]
            back_transform = self.transform.back_transform(y, raw, self.settings.smearing)
        held_out = np.full(len(rows), np.nan)
        held_out[rows.scored] = back_transform(raw) if back_transform else raw
        describe = (
            None if candidate.members or not self.final else FAMILIES[candidate.family].describe
        )
        submodel = Submodel(
            columns=tuple(columns),
            parameters=tuned.parameters,
            predictor=predictor,
            transform=self.transform,
            back_transform=back_transform,
            plots=len(rows),
            diagnostics=describe(rows, tuned.parameters, predictor) if describe else {},
        )
        return submodel, held_out

    def _select(self, methods: tuple[str, ...]) -> tuple[list[Column], Rows]:
        columns, y = self.data.columns(), self.data.y
        y = self.transform.forward(y) if self.transform else y
        rows = self.data.rows(columns, y, self.settings.seed)
        kept = select(rows, methods, self.settings.selection)
        return [columns[index] for index in kept], rows.keep(kept)

    def _tune(self, methods: tuple[str, ...], name: str) -> Tuned:
        tuned = FAMILIES[name].tune(self.selected(methods)[1], self.settings)
        self.tick()
        return tuned

    def _fit(self, methods: tuple[str, ...], name: str) -> Single:
        return FAMILIES[name].fit(self.selected(methods)[1], self.tuned(methods, name).parameters)


def _assemble(
    name: str, parameters: Parameters, fit: Callable[[str, Parameters], Single]
) -> Single | Blend:
    if name != "blend":
        return fit(name, parameters)
    weights = parameters["weights"]
    members = tuple(fit(member, parameters[member]) for member in weights)
    return Blend(members=members, weights=np.array(list(weights.values())))


def _stratum_name(data: TrainingData, settings: TrainSettings, code: float) -> str:
    if settings.strata_breaks:
        return band_names(sorted(set(settings.strata_breaks)))[int(code)]
    return data.class_name(str(settings.strata), code)
