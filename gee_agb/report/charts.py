"""The charts that only the report has: histograms, bar charts and plots against a map."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.report.digits import decimals_for, fixed
from gee_agb.report.maps import Measure, scale_and_label
from gee_agb.report.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE_GREEN,
    bar_figure,
    new_figure,
    wrapped,
)
from gee_agb.report.words import feature_words, model_label, with_unit
from gee_agb.text import target_name
from gee_agb.totals.result import Inference, Totals
from gee_agb.totals.summary import NOTABLE_SHIFT

MOST_BARS = 20
MEAN_ONLY = "the plots' mean"


def plots_against_map(
    observed: np.ndarray, mapped: np.ndarray, unit: str | None, line: Inference | None = None
) -> Figure:
    figure, axes = new_figure(size=(4.6, 4.4))
    axes.scatter(
        mapped, observed, 12, GREEN, alpha=0.6, linewidths=0, rasterized=len(mapped) > 2000
    )
    start = float(mapped.mean())
    axes.axline((start, start), slope=1, color=GREY, linewidth=1, label="1:1")
    if line:
        through = start, line.intercept + line.slope * start
        axes.axline(through, slope=line.slope, color=BLUE, label="Fitted line")
    axes.set(xlabel=with_unit("Map", unit), ylabel=with_unit("Plot", unit))
    axes.legend()
    return figure


def histograms(model: Model, totals: Totals | None) -> Figure:
    is_plot = model.plots["is_plot"]
    weights = is_plot * (totals.compared_weights if totals else 1.0)
    weights = weights if weights.any() else 1.0 * is_plot
    observed, weights = model.plots["y"][weights > 0], weights[weights > 0]
    mapped = totals.preview.stored[totals.preview.is_mapped] if totals else np.empty(0)
    ends = [
        observed.min(),
        observed.max(),
        *(np.quantile(mapped, [0.001, 0.999]) if len(mapped) else ()),
    ]
    edges = np.linspace(min(ends), max(ends), int(np.clip(len(observed) ** 0.5 * 1.5, 8, 40)))
    figure, axes = new_figure(size=(5, 3.3))

    def shares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(100 * np.histogram(values, edges, weights=weights)[0] / weights.sum())

    if len(mapped):
        axes.stairs(
            shares(mapped, np.ones(len(mapped))), edges, fill=True, color=PALE_GREEN, label="Map"
        )
    axes.stairs(
        shares(observed, weights),
        edges,
        color="black",
        linewidth=1.2,
        label=f"{len(observed):,} plots",
    )
    axes.set(
        xlabel=with_unit(wrapped(target_name(model.target), 50), model.unit), ylabel="Share (%)"
    )
    axes.legend()
    return figure


def balance(totals: Totals, labels: list[str]) -> Figure:
    rows = totals.balance[:MOST_BARS]
    figure, axes = bar_figure(labels[:MOST_BARS])
    shifts = np.array([row.shift for row in rows])
    axes.axvspan(-NOTABLE_SHIFT, NOTABLE_SHIFT, color=GREY, alpha=0.15, linewidth=0)
    axes.barh(range(len(rows)), shifts, color=np.where(abs(shifts) > NOTABLE_SHIFT, ORANGE, GREEN))
    axes.axvline(0, color="black", linewidth=0.6)
    reach = max(0.6, 1.1 * abs(shifts).max())
    axes.set(xlim=(-reach, reach), xlabel="Plots minus map (standard deviations)")
    return figure


def comparison(model: Model) -> Figure:
    errors = {one.model: one.scores.rmse for one in model.comparison}
    errors[MEAN_ONLY] = model.validation.baseline.rmse
    names = sorted(errors, key=errors.__getitem__)
    figure, axes = bar_figure([model_label(name) for name in names])
    colours = [GREEN if name == model.family else PALE_GREEN for name in names]
    colours[names.index(MEAN_ONLY)] = GREY
    bars = axes.barh(range(len(names)), [errors[name] for name in names], color=colours)
    decimals = decimals_for(model.validation.rmse)
    axes.bar_label(bars, fmt=lambda error: fixed(error, decimals), padding=3)
    axes.set_xlabel(with_unit("Held-out RMSE", model.unit))
    axes.margins(x=0.16)
    return figure


def breakdown_name(model: Model, column: str) -> str:
    """As it is written within a sentence."""
    return (
        "observed value" if column == model.target else feature_words(column, model.stack) or column
    )


def group_errors(model: Model, column: str, groups: Mapping[str, Scores]) -> Figure:
    shown = dict(list(groups.items())[:MOST_BARS])
    labels = [f"{name} ({one.n:,})" for name, one in shown.items()]
    figure, axes = bar_figure(labels, row_inches=0.32)
    at = np.arange(len(shown))
    axes.barh(at, [one.rmse for one in shown.values()], color=PALE_GREEN, label="RMSE")
    axes.barh(at, [one.bias for one in shown.values()], 0.3, color=BLUE, label="Bias")
    axes.axvline(0, color="black", linewidth=0.6)
    title = wrapped(f"By {breakdown_name(model, column)}", 60)
    figure.suptitle(title, x=0.02, horizontalalignment="left", size=10)
    axes.set_xlabel(with_unit("Error", model.unit))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    figure.set_figheight(figure.get_figheight() + 0.45)
    return figure


def zone_bars(totals: Totals, is_change: bool = False) -> Figure:
    """The largest zones, or for a map that is not per hectare those with the highest mean."""
    measure: Measure = "mean" if totals.total is None else "total"
    bounds = ["lower", "upper"] if measure == "total" else ["mean_lower", "mean_upper"]
    rows = totals.table.iloc[1:].dropna(subset=measure)
    rows = rows[rows["area_ha"] > 0].sort_values(measure, key=abs, ascending=False)[:MOST_BARS]
    scale, label = scale_and_label(totals, measure, rows[measure].to_numpy(), is_change)
    value, lower, upper = rows[[measure, *bounds]].to_numpy().T / scale
    figure, axes = bar_figure(rows["zone"].tolist())
    axes.barh(range(len(rows)), value, color=PALE_GREEN if totals.inference else GREEN)
    axes.hlines(range(len(rows)), lower, upper, color="black", linewidth=1.2)
    if is_change:
        axes.axvline(0, color="black", linewidth=0.6)
    axes.set_xlabel(label)
    return figure
