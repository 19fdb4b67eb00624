"""Score sources, selections, families and strata against each other, on the same folds."""

import json
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.models.data import TrainingData
from gee_agb.models.families.table import UNPENALISED
from gee_agb.models.fitted import Fitted, Submodel
from gee_agb.models.inputs import named_columns
from gee_agb.models.prepare import Prepared, candidates, prepare
from gee_agb.models.procedure import Candidate, selection_for
from gee_agb.models.regression import p_value
from gee_agb.models.scheme import IsForest
from gee_agb.models.scores import score
from gee_agb.models.selection import correlation_tests
from gee_agb.models.settings import Method, TrainSettings
from gee_agb.models.training import validate
from gee_agb.plots.plots import Plots
from gee_agb.progress import progress

FEWEST_GROUPS = 5

EVERY = "all"  # the name for all features as a source, and for all plots as a group


@dataclass(frozen=True)
class Differences:
    """Paired tests of whether models that predicted the same held-out plots differ in RMSE.

    Each field is a square matrix, for the RMSE of the row's model less that of the column's.
    With too few groups nothing is tested, and all but `gap` are NaN.
    """

    gap: Floats
    error: Floats  # standard error
    freedom: int

    @classmethod
    def between(cls, errors: Floats, groups: Indices) -> "Differences":
        """`errors` are (models, repeats, rows), with NaN where a row was not tested.

        The jackknife leaves out one group at a time, from every model and repeat at once. So
        neither the plots of a cluster nor the repeats of a plot count as separate evidence.
        """
        tests = np.isfinite(errors[0]).sum(axis=0)
        tested = tests > 0
        groups = np.unique(groups[tested], return_inverse=True)[1]
        counts = np.bincount(groups, tests[tested])
        squares = np.array(
            [np.bincount(groups, np.nansum(one**2, axis=0)[tested]) for one in errors]
        )
        rmse, freedom = np.sqrt(squares.sum(axis=1) / counts.sum()), len(counts) - 1
        gap = rmse[:, None] - rmse
        if len(counts) < FEWEST_GROUPS:
            return cls(gap, gap * np.nan, freedom)
        without = np.sqrt((squares.sum(axis=1, keepdims=True) - squares) / (counts.sum() - counts))
        return cls(
            gap, np.sqrt([freedom * (one - without).var(axis=1) for one in without]), freedom
        )

    @property
    def margin(self) -> Floats:
        """Half the width of the gap's 95% confidence interval."""
        return stdtrit(self.freedom, 0.975) * self.error

    @property
    def p(self) -> Floats:
        """Two-sided, for a pair that was chosen before its scores were seen."""
        return p_value(self.gap / np.maximum(self.error, 1e-100), self.freedom)

    @property
    def p_best(self) -> Floats:
        """For each model, the p that no other is truly better.

        It is tested against its strongest rival, with Bonferroni's allowance for having had all
        the others to pick that from.
        """
        one_sided = np.where(self.gap > 0, self.p / 2, 1 - self.p / 2).min(axis=1)
        return np.minimum(one_sided * (len(self.gap) - 1), 1)


class Scenario(NamedTuple):
    source: str
    model: str
    selection: str
    stratified: bool


MEAN_ONLY = Scenario("none", "mean", "none", False)


class Comparison(NamedTuple):
    scores: pd.DataFrame  # each scenario over all plots, best first, then in each class and band
    pairs: pd.DataFrame  # the difference between every two scenarios
    correlations: pd.DataFrame  # of each feature with the target


class _Result(NamedTuple):
    held_out: Floats  # (repeats, rows)
    terms: int
    fitted: Fitted | None  # to all rows


def compare_scenarios(
    plots: Plots,
    stack: Stack | None,
    sources: dict[str, tuple[str, ...]],
    settings: TrainSettings,
    is_forest: IsForest | None = None,
) -> Comparison:
    """`sources` are named lists of feature patterns. A plot that any of them lacks is left out."""
    patterns = [pattern for listed in sources.values() for pattern in listed]
    settings = replace(settings, features=(*settings.features, *patterns))
    prepared = prepare(plots, stack, settings, is_forest)
    data = prepared.data
    features = {
        name: tuple(named_columns(prepared.frame, listed, "--source", data.candidates))
        for name, listed in sources.items()
    }
    if len(features) != 1:
        features.setdefault(EVERY, data.candidates)
    offered = [one for one in candidates(prepared.settings, stack) if one.eligible]
    results = _run(prepared, features, offered)

    errors = np.array([result.held_out - data.y for result in results.values()])
    breakdowns = {EVERY: {EVERY: np.arange(len(data))}} | prepared.breakdowns()
    groups = {
        (by, name): rows[data.is_plot[rows]]
        for by, named in breakdowns.items()
        for name, rows in named.items()
    }
    scores = [
        scenario._asdict() | {"by": by, "group": name} | _scores(result, data, rows, p_best)
        for (by, name), rows in groups.items()
        if np.isfinite(errors[:, :, rows]).any()
        for (scenario, result), p_best in zip(
            results.items(),
            Differences.between(errors[:, :, rows], prepared.scheme.groups[rows]).p_best,
            strict=True,
        )
    ]
    return Comparison(
        scores=pd.DataFrame(scores),
        pairs=_pairs(list(results), Differences.between(errors, prepared.scheme.groups)),
        correlations=_correlations(data, groups, {EVERY, prepared.settings.strata}),
    )


def _run(
    prepared: Prepared, features: dict[str, tuple[str, ...]], offered: list[Candidate]
) -> dict[Scenario, _Result]:
    """Every scenario's result, best first."""
    settings = prepared.settings
    by_source = {name: replace(prepared.data, candidates=one) for name, one in features.items()}
    # Crossing the selections with several sources would make a long run far longer.
    selections = _selections(settings) if len(by_source) == 1 else [settings.select]
    runs = list(product(by_source, selections, dict.fromkeys([None, settings.strata])))
    results: dict[Scenario, _Result] = {}
    with progress("Comparing", len(runs)) as advance:
        for source, select, strata in runs:
            data, asked = by_source[source], replace(settings, select=select, strata=strata)
            wanted = {}
            for one in offered:
                methods = ",".join(selection_for(one.family, asked, data)) or "none"
                scenario = Scenario(source, one.label, methods, strata is not None)
                # With no selection asked for, these families may select stepwise by themselves.
                needs_selection = one.family in UNPENALISED and settings.select and not select
                if scenario not in results and not needs_selection:
                    wanted[scenario] = one
            if not wanted:
                advance(1)
                continue
            validated = validate(data, prepared.scheme, list(wanted.values()), asked, advance)
            assert validated.final
            for scenario in wanted:
                label = scenario.model
                fitted = validated.final.fits[label]
                results[scenario] = _Result(
                    validated.held_out(label), validated.terms(label), fitted
                )
    results[MEAN_ONLY] = _Result(validated.baseline(), 0, None)
    return dict(sorted(results.items(), key=lambda one: score(data.y, one[1].held_out, 0).rmse))


def _selections(settings: TrainSettings) -> list[tuple[Method, ...]]:
    """The methods in turn, each of them alone, and none."""
    return list(dict.fromkeys([settings.select, *zip(settings.select), ()]))


def _scores(result: _Result, data: TrainingData, rows: Indices, p_best: float) -> dict[str, Any]:
    y, held_out = data.y[rows], result.held_out[:, rows]
    scores = dict(score(y, held_out, result.terms)) | {"p_best": p_best}
    relative = pd.Series(100 * np.abs(held_out[:, y > 0] / y[y > 0] - 1).ravel())
    scores |= {"mean_relative_error": relative.mean(), "max_relative_error": relative.max()}
    return scores | (_fit_statistics(result.fitted, data.take(rows)) if result.fitted else {})


def _fit_statistics(fitted: Fitted, plots: TrainingData) -> dict[str, Any]:
    """The in-sample scores on these training plots, and the submodel that predicts them."""
    own = {stratum.code: stratum.submodel for stratum in fitted.by_stratum}
    codes = np.unique(fitted.strata.of(plots.features)) if fitted.strata else [np.nan]
    submodels = [own.get(code, fitted.pooled) for code in codes]
    names = dict.fromkeys(column.name for submodel in submodels for column in submodel.columns)
    fit = score(plots.y, fitted.predict(plots.features, plots.place)[None], len(names))
    about = {f"fit_{key}": getattr(fit, key) for key in ("r2", "adjusted_r2", "rmse")}
    about["features"] = ",".join(names)
    is_one_submodel = all(submodel is submodels[0] for submodel in submodels)
    return about | (_parameters(submodels[0]) if is_one_submodel else {})


def _parameters(submodel: Submodel) -> dict[str, str | None]:
    tuned = {key: one for key, one in submodel.parameters.items() if not isinstance(one, list)}
    if submodel.transform:
        tuned["transform"] = dict(submodel.transform)
    target, equation = (
        "transformed y" if submodel.transform else "y",
        submodel.diagnostics.get("equation"),
    )
    return {"parameters": json.dumps(tuned), "equation": equation and f"{target} = {equation}"}


def _pairs(scenarios: list[Scenario], differences: Differences) -> pd.DataFrame:
    better, worse = np.array(list(combinations(range(len(scenarios)), 2))).T
    gap, margin, p = (
        one[worse, better] for one in (differences.gap, differences.margin, differences.p)
    )
    names = pd.DataFrame(scenarios)
    sides = [names.iloc[better].add_prefix("better_"), names.iloc[worse].add_prefix("worse_")]
    pairs = pd.concat([side.reset_index(drop=True) for side in sides], axis=1)
    return pairs.assign(rmse_gap=gap, lower=gap - margin, upper=gap + margin, p=p)


def _correlations(
    data: TrainingData, groups: dict[tuple[str, str], Indices], wanted: set[str | None]
) -> pd.DataFrame:
    tables = []
    for (by, name), index in groups.items():
        if by in wanted and len(index) > 2:
            plots = data.take(index)
            rows = plots.rows(plots.columns(), plots.y, seed=0)
            r, p = correlation_tests(rows)
            table = {"by": by, "group": name, "feature": rows.names, "n": len(rows), "r": r, "p": p}
            tables.append(pd.DataFrame(table).sort_values("p", kind="stable"))
    return pd.concat(tables, ignore_index=True)
