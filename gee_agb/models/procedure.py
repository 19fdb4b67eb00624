"""The one fitting procedure: transform, select, tune, fit, correct, and choose among families.

It sees only the rows that it is given. Validation runs it once for each fold, and the model
that is kept is one more run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gee_agb.models.families import blend
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.registry import ON_SERVER, UNPENALISED, family
from gee_agb.models.fitted import Column, Fitted, Part, Strata, Stratum
from gee_agb.models.predictors import Blend, Single
from gee_agb.models.rows import Rows
from gee_agb.models.sample import Sample
from gee_agb.models.scores import band_names
from gee_agb.models.selection.registry import select
from gee_agb.models.settings import FamilyName, TrainSettings
from gee_agb.models.stored import Floats
from gee_agb.models.transform import Power, matching_curve

ROWS_PER_COLUMN = 4  # with fewer, an unpenalised family selects stepwise unless told otherwise


@dataclass(frozen=True)
class Candidate:
    label: str
    family: FamilyName
    members: tuple[str, ...] = ()  # of a blend
    eligible: bool = True  # the others are scored only for comparison

    @property
    def families(self) -> tuple[str, ...]:
        return self.members or (self.family,)

    @property
    def runs_on_server(self) -> bool:
        return ON_SERVER.issuperset(self.families)


class Outcome(NamedTuple):
    fits: dict[str, Fitted]  # by label
    chosen: str


def run(
    sample: Sample,
    candidates: Sequence[Candidate],
    settings: TrainSettings,
    thick_codes: Sequence[float],
    final: bool = False,
    advance: Callable[[float], None] = lambda amount: None,
) -> Outcome:
    """Fit every candidate, and choose by inner held-out error. `advance` gets 1 in all.

    The `final` run keeps diagnostics, and skips the candidates that cannot be chosen.
    """
    candidates = [one for one in candidates if one.eligible or not final]
    strata = strata_of(settings)
    codes = strata.of(sample.features) if strata else np.zeros(0)
    members = {code: np.flatnonzero(codes == code) for code in thick_codes}
    thick = {
        code: index
        for code, index in members.items()
        # A fold that is cut by place can take away most of a stratum, or all the others.
        if settings.min_stratum <= 2 * sample.is_plot[index].sum() and len(index) < len(sample)
    }
    families = {name for candidate in candidates for name in candidate.families}
    step = 1 / len(families) / (1 + len(thick))
    pooled = _Workshop(sample, settings, final, lambda: advance(step))
    workshops = {
        code: _Workshop(sample.take(index), settings, final, lambda: advance(step))
        for code, index in thick.items()
    }

    fits, errors = {}, {}
    for candidate in candidates:
        part, held_out = pooled.part(candidate)
        scored, own_parts = np.isfinite(held_out), []
        for code, index in thick.items():
            own, own_held_out = workshops[code].part(candidate)
            held_out[index] = np.where(np.isnan(own_held_out), held_out[index], own_held_out)
            own_parts.append(Stratum(code=code, name=_name(sample, settings, code), part=own))
        y, floor = sample.y[scored], bool(sample.y.min() >= 0)
        held_out = np.maximum(held_out[scored], 0 if floor else -np.inf)
        fits[candidate.label] = Fitted(
            family=candidate.family,
            pooled=part,
            strata=strata,
            own_parts=tuple(own_parts),
            floor=floor,
            matching=matching_curve(y, held_out) if settings.match_distribution else None,
        )
        if candidate.eligible:
            errors[candidate.label] = np.mean((held_out - y) ** 2)
    return Outcome(fits, min(errors, key=errors.__getitem__))


def refit(fitted: Fitted, sample: Sample, seed: int) -> Fitted:
    """The same model on other rows, with its columns, tuning and corrections frozen."""

    def again(part: Part, subset: Sample) -> Part:
        y = part.transform.forward(subset.y) if part.transform else subset.y
        rows = subset.rows(list(part.columns), y, seed)
        predictor = _assemble(
            fitted.family, part.parameters, lambda name, tuned: family(name).fit(rows, tuned)
        )
        return part.model_copy(update={"predictor": predictor, "plots": len(rows)})

    codes = fitted.strata.of(sample.features) if fitted.strata else np.zeros(0)
    own_parts = tuple(
        stratum.model_copy(update={"part": again(stratum.part, sample.take(index))})
        for stratum in fitted.own_parts
        if len(index := np.flatnonzero(codes == stratum.code)) >= 10
    )
    changes = {"pooled": again(fitted.pooled, sample), "own_parts": own_parts}
    return fitted.model_copy(update=changes)


def strata_of(settings: TrainSettings) -> Strata | None:
    if settings.strata is None:
        return None
    return Strata(feature=settings.strata, breaks=tuple(sorted(set(settings.strata_breaks))))


def thick_strata(sample: Sample, settings: TrainSettings) -> list[float]:
    """The codes of those that get a model of their own.

    They are counted on the whole table, so that the folds score the models that the map will use.
    """
    strata = strata_of(settings)
    codes = strata.of(sample.features)[sample.is_plot] if strata else np.zeros(0)
    found, counts = np.unique(codes, return_counts=True)
    return found[counts >= settings.min_stratum].tolist()


def selection_for(name: str, settings: TrainSettings, sample: Sample) -> tuple[str, ...]:
    """The methods that choose a family's columns."""
    asked = settings.linear.select if name == "linear" else None
    methods: tuple[str, ...] = settings.select if asked is None else asked
    if not methods and name in UNPENALISED and _crowded(sample):
        return ("stepwise",)
    return tuple(method for method in methods if method != "none")


def _crowded(sample: Sample) -> bool:
    return len(sample.columns()) * ROWS_PER_COLUMN > len(sample)


class _Workshop:
    """Fits parts to one set of rows. Candidates share any selection, tuning and fit they can."""

    def __init__(
        self, sample: Sample, settings: TrainSettings, final: bool, tick: Callable[[], None]
    ) -> None:
        self.sample, self.settings, self.final, self.tick = sample, settings, final, tick
        self.transform = None
        if settings.transform != "none":
            power = 0.0 if settings.transform == "log" else settings.boxcox.power
            self.transform = Power.suited_to(sample.y, power)
        self.selected = cache(self._select)
        self.tuned = cache(self._tune)
        self.fitted = cache(self._fit)

    def part(self, candidate: Candidate) -> tuple[Part, Floats]:
        """The part, and its held-out predictions on the plots' scale: NaN where not scored."""
        methods = selection_for(candidate.family, self.settings, self.sample)
        columns, rows = self.selected(methods)
        trials = {name: self.tuned(methods, name) for name in candidate.families}
        tuned = blend.weigh(rows, trials) if candidate.members else trials[candidate.family]
        predictor = _assemble(
            candidate.family, tuned.parameters, lambda name, _: self.fitted(methods, name)
        )

        raw, way_back = tuned.held_out[rows.scored], None
        if self.transform:
            y = self.sample.y[rows.scored]
            way_back = self.transform.way_back(y, raw, self.settings.smearing)
        held_out = np.full(len(rows), np.nan)
        held_out[rows.scored] = way_back(raw) if way_back else raw
        describe = getattr(family(candidate.family), "describe", None) if self.final else None
        part = Part(
            columns=tuple(columns),
            parameters=tuned.parameters,
            predictor=predictor,
            transform=self.transform,
            way_back=way_back,
            plots=len(rows),
            diagnostics=describe(rows, tuned.parameters, predictor) if describe else {},
        )
        return part, held_out

    def _select(self, methods: tuple[str, ...]) -> tuple[list[Column], Rows]:
        columns, y = self.sample.columns(), self.sample.y
        y = self.transform.forward(y) if self.transform else y
        rows = self.sample.rows(columns, y, self.settings.seed)
        kept = select(rows, methods, self.settings.selection)
        return [columns[index] for index in kept], rows.keep(kept)

    def _tune(self, methods: tuple[str, ...], name: str) -> Tuned:
        tuned = family(name).tune(self.selected(methods)[1], self.settings)
        self.tick()
        return tuned

    def _fit(self, methods: tuple[str, ...], name: str) -> Single:
        return family(name).fit(self.selected(methods)[1], self.tuned(methods, name).parameters)


def _assemble(
    name: str, parameters: Parameters, fit: Callable[[str, Parameters], Single]
) -> Single | Blend:
    if name != "blend":
        return fit(name, parameters)
    weights = parameters["weights"]
    members = tuple(fit(member, parameters[member]) for member in weights)
    return Blend(members=members, weights=np.array(list(weights.values())))


def _name(sample: Sample, settings: TrainSettings, code: float) -> str:
    if settings.strata_breaks:
        return band_names(sorted(set(settings.strata_breaks)))[int(code)]
    return sample.class_name(str(settings.strata), code)
