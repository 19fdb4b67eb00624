"""Scores of maps at plots that did not train them, with the survey's clusters and weights."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.display import displayed
from gee_agb.errors import PlotError, listing
from gee_agb.features.stack import Footprint
from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.regression import p_value
from gee_agb.models.scores import band_names, round_breaks
from gee_agb.sampling.cover import cover
from gee_agb.text import aligned, counted, number, percent, unit_text
from gee_agb.totals.at_plots import over_plots, read_pixels
from gee_agb.totals.dates import map_year
from gee_agb.totals.estimator import EVERY_PLOT, SurveyDesign
from gee_agb.totals.map_file import MapFile, Oddities
from gee_agb.totals.settings import DesignSettings
from gee_agb.totals.survey import ANOTHER_VISIT, Survey, kept_rows

LEAST_MAPPED = 0.5  # of a plot's ground
FEWEST_CLUSTERS = 5  # for an interval or a test
TRAINED = "trained a map's model"


@dataclass(frozen=True, kw_only=True)
class Score:
    """Bias is the map less the plots. What is undefined, or rests on too few plots, is None."""

    name: str  # of the map, or of a range of values
    n: int
    bias: float
    bias_lower: float | None
    bias_upper: float | None
    rmse: float
    mae: float
    r2: float | None  # 1 less the mean squared error over the plots' variance
    plots_mean: float
    relative_bias: float | None  # as a share of that mean
    relative_rmse: float | None


@dataclass(frozen=True, kw_only=True)
class MapScore(Score):
    path: Path
    by_map_value: tuple[Score, ...]
    by_plot_value: tuple[Score, ...]
    left_out: dict[str, int]  # rows, by reason


@dataclass(frozen=True)
class PairedTest:
    """The first map's RMSE less the second's, at the plots where both have a value."""

    first: str
    second: str
    n: int
    rmse_difference: float
    lower: float | None
    upper: float | None
    p: float | None


@displayed("Maps at the plots")
@dataclass(frozen=True, kw_only=True)
class MapValidation:
    maps: tuple[MapScore, ...]
    pairs: tuple[PairedTest, ...]
    unit: str | None
    confidence: float  # in per cent
    notes: tuple[str, ...]
    observed: Floats = field(repr=False, compare=False)
    mapped: Floats = field(repr=False, compare=False)  # (maps, plots); NaN where not scored
    plot_ids: Sequence[str] = field(repr=False, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each map over all its plots, and one for each range of values."""
        keys = [one.name for one in dataclasses.fields(Score)][1:]
        rows = [
            {"map": one.name, "by": by, "range": "all" if by == "all" else score.name}
            | {key: getattr(score, key) for key in keys}
            for one in self.maps
            for by, scores in (
                ("all", [one]),
                ("map", one.by_map_value),
                ("plot", one.by_plot_value),
            )
            for score in scores
        ]
        return pd.DataFrame(rows).astype(dict.fromkeys(keys[1:], float)).assign(unit=self.unit)

    @property
    def plots(self) -> pd.DataFrame:
        """Each plot's value, and each map's over its ground."""
        of_maps = {one.name: values for one, values in zip(self.maps, self.mapped, strict=True)}
        return pd.DataFrame({"plot_id": self.plot_ids, "observed": self.observed} | of_maps)

    def as_dict(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self) if one.repr}

    def __str__(self) -> str:
        level, unit = f"{self.confidence:g}% interval", unit_text(self.unit)

        def table(title: str, scores: Sequence[Score], is_whole: bool = False) -> str:
            rows = [[title, "plots", "bias", level, "RMSE", "RMSE/mean", "R²"]]
            for one in scores:
                r2 = "-" if one.r2 is None else f"{one.r2:.2f}"
                rows.append([one.name, f"{one.n:,}", f"{one.bias:+.4g}"])
                rows[-1] += [_span(one.bias_lower, one.bias_upper), number(one.rmse)]
                rows[-1] += [percent(one.relative_rmse), r2]
            return "\n".join(aligned([row if is_whole else row[:5] for row in rows]))

        parts = [f"Bias is the map minus the plot{f', in {unit}' * bool(unit)}."]
        parts.append(table("", self.maps, is_whole=True))
        for one in self.maps:
            parts.append(table(f"{one.name}, by its value", one.by_map_value))
            parts.append(table(f"{one.name}, by the plot's", one.by_plot_value))
        parts.append("\n".join(_on_pair(pair, level, self.confidence) for pair in self.pairs))
        return "\n\n".join(filter(None, [*parts, "\n".join(f"Note: {n}" for n in self.notes)]))


def _span(lower: float | None, upper: float | None) -> str:
    return "-" if lower is None else f"{number(lower, 3)} to {number(upper, 3)}"


def _on_pair(pair: PairedTest, level: str, confidence: float) -> str:
    text = (
        f"At {counted(pair.n, 'plot')}, the RMSE of {pair.first} minus that of {pair.second} is "
        f"{pair.rmse_difference:+.3g}"
    )
    if pair.p is None:
        return f"{text}. These are too few for a test."
    better = pair.first if pair.rmse_difference < 0 else pair.second
    verdict = (
        f"{better} is better" if pair.p < 1 - confidence / 100 else "neither is clearly better"
    )
    p = "p < 0.001" if pair.p < 0.001 else f"p = {pair.p:.3f}"
    return f"{text} ({level} {_span(pair.lower, pair.upper)}, {p}), so {verdict}."


def score_of(
    name: str,
    design: SurveyDesign,
    observed: Floats,
    mapped: Floats,
    level: float,
    plots: Indices | slice = EVERY_PLOT,
) -> Score:
    def mean(values: Floats) -> float:
        return float(np.average(values[plots], weights=design.weights[plots]))

    errors, size = mapped - observed, mean(observed)
    bias, squares, spread = mean(errors), mean(errors**2), mean((observed - size) ** 2)
    is_enough = design.clusters(plots) >= FEWEST_CLUSTERS
    half = design.mean(errors, plots).half_width(level) if is_enough else None
    return Score(
        name=name,
        n=len(errors[plots]),
        bias=bias,
        bias_lower=None if half is None else bias - half,
        bias_upper=None if half is None else bias + half,
        rmse=squares**0.5,
        mae=mean(np.abs(errors)),
        r2=1 - squares / spread if np.ptp(observed[plots]) else None,
        plots_mean=size,
        relative_bias=bias / size if size > 0 else None,
        relative_rmse=squares**0.5 / size if size > 0 else None,
    )


def paired_test(
    names: tuple[str, str], design: SurveyDesign, errors: Floats, level: float
) -> PairedTest:
    """A test of the mean difference in squared error. `errors` has a row for each map."""
    first, second = np.sqrt(np.average(errors**2, axis=1, weights=design.weights)).tolist()
    found = *names, errors.shape[1], first - second
    if design.clusters() < FEWEST_CLUSTERS:
        return PairedTest(*found, None, None, None)
    # a - b = (a² - b²) / (a + b)
    gap = design.mean(errors[0] ** 2 - errors[1] ** 2).times(1 / (first + second or 1))
    half, t = gap.half_width(level), gap.value / (gap.standard_error or 1e-100)
    p = float(p_value(t, round(gap.freedom)))
    return PairedTest(*found, gap.value - half, gap.value + half, p)


def read_at_plots(
    source: MapFile, survey: Survey, is_trained: Flags, settings: DesignSettings, threads: int
) -> tuple[Floats, dict[str, int]]:
    """The map over each plot's ground, NaN where the plot cannot score it; and why it cannot."""
    footprint = Footprint(radius_m=settings.plot_radius, side_m=settings.plot_side)
    under = cover(source.grid, survey.lon, survey.lat, footprint, survey.polygons)
    pixels = read_pixels(source, under.row, under.col, threads)
    if pixels.is_mapped.any():
        stored = pixels.stored[pixels.is_mapped]
        source.check_values(stored, [Oddities.of(stored, np.zeros(len(stored)))])
    over = over_plots(under, pixels)
    values, known = over.values, over.mapped_share
    if settings.population == "land" and (source.has_status or source.mask):
        values, known = over.with_non_forest_as_zero, known + over.non_forest_share
    year = map_year(source.manifest.stack.imagery_years) if source.manifest else None
    is_blank = known.round(6) < LEAST_MAPPED
    reasons = survey.outside_sample() | {
        TRAINED: is_trained,
        ANOTHER_VISIT: survey.other_visits(year),
    }
    reasons["outside the map"] = ~over.in_region
    is_masked = source.has_status or bool(source.mask)
    reasons["outside the forest mask"] = is_blank & (over.non_forest_share > 0.5) & is_masked
    rows, left_out = kept_rows(reasons | {"no value on the map": is_blank})
    if TRAINED in left_out and len(rows) < FEWEST_CLUSTERS:
        raise PlotError(
            f"{left_out[TRAINED]:,} of these {len(values):,} plots trained the model of a map, so "
            "they are not independent of it. Give other plots. The model's held-out scores at its "
            "own plots are in its `report`."
        )
    if not len(rows):
        raise PlotError(
            f"No plot can score {source.path}: {counts_text(left_out)}. Check --crs, and that --x "
            "and --y are not swapped."
        )
    mapped = np.full(len(values), np.nan)
    mapped[rows] = values[rows]
    return mapped, dict(survey.dropped or {}) | left_out


def counts_text(left_out: dict[str, int]) -> str:
    return listing(f"{count:,} {reason}" for reason, count in left_out.items())


def score_map(
    name: str, path: Path, survey: Survey, mapped: Floats, left_out: dict[str, int], level: float
) -> MapScore:
    rows = np.flatnonzero(np.isfinite(mapped))
    scored = survey.design(rows), survey.observed[rows], mapped[rows], level

    def by_range(values: Floats) -> tuple[Score, ...]:
        breaks = round_breaks(values)
        ranges = (
            np.flatnonzero(np.digitize(values, breaks) == at) for at in range(len(breaks) + 1)
        )
        named = zip(band_names(breaks), ranges, strict=True)
        return tuple(score_of(label, *scored, plots) for label, plots in named if len(plots))

    return MapScore(
        **vars(score_of(name, *scored)),
        path=path,
        by_map_value=by_range(mapped[rows]),
        by_plot_value=by_range(survey.observed[rows]),
        left_out=left_out,
    )


def paired_tests(
    names: Sequence[str], survey: Survey, mapped: Floats, level: float
) -> tuple[PairedTest, ...]:
    tests = []
    for one, other in combinations(range(len(names)), 2):
        errors = mapped[[one, other]] - survey.observed
        if len(rows := np.flatnonzero(np.isfinite(errors).all(axis=0))):
            pair = names[one], names[other]
            tests.append(paired_test(pair, survey.design(rows), errors[:, rows], level))
    return tuple(tests)
