"""The report's own figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.report.raster_picture import draw_map, mark_plots, size_km
from gee_agb.report.style import BLUE, GREEN, GREY, ORANGE, PALE_GREEN, new_figure
from gee_agb.text import unit_text, with_unit
from gee_agb.totals.result import Totals
from gee_agb.totals.summary import NOTABLE_SHIFT

MOST_BARS = 20
LONGEST_LABEL = 22


def map_figure(totals: Totals, model: Model, show_plots: bool) -> Figure:
    preview = totals.preview
    bands = {"prediction": preview.stored}
    if preview.has_status:  # without one, a blank pixel is not known to lack a prediction
        bands["status"] = preview.status
    figure, axes = map_canvas(*size_km(totals.grid), inches=6)
    draw_map(axes, totals.grid, bands, totals.unit, is_masked=totals.is_masked)
    if show_plots and totals.manifest:  # a map without one may have been turned
        is_plot = model.plots["is_plot"]
        mark_plots(axes, totals.grid, model.plots["lon"][is_plot], model.plots["lat"][is_plot])
    return figure


def map_canvas(width: float, height: float, inches: float) -> tuple[Figure, Any]:
    """A figure so wide, for a map of these proportions with its colour bar and scale."""
    return new_figure(size=(inches, 0.5 + (inches - 1) * np.clip(height / width, 0.45, 1.15)))


def histograms(model: Model, totals: Totals | None) -> Figure:
    is_plot = model.plots["is_plot"]
    on_map = is_plot & totals.compared_rows if totals else is_plot
    observed = model.plots["y"][on_map if on_map.any() else is_plot]
    mapped = totals.preview.stored[totals.preview.is_mapped] if totals else np.empty(0)
    ends = [
        observed.min(),
        observed.max(),
        *(np.quantile(mapped, [0.001, 0.999]) if len(mapped) else ()),
    ]
    edges = np.linspace(min(ends), max(ends), int(np.clip(len(observed) ** 0.5 * 1.5, 8, 40)))
    figure, axes = new_figure(size=(5, 3.3))

    def shares(values: np.ndarray) -> np.ndarray:
        return 100 * np.histogram(values, edges)[0] / len(values)

    if len(mapped):
        axes.stairs(shares(mapped), edges, fill=True, color=PALE_GREEN, label="map")
    axes.stairs(
        shares(observed), edges, color="black", linewidth=1.2, label=f"{len(observed):,} plots"
    )
    axes.set(xlabel=unit_text(model.unit) or model.target, ylabel="Share (%)")
    axes.legend()
    return figure


def balance(totals: Totals) -> Figure:
    rows = totals.balance[:MOST_BARS]
    figure, axes = bar_figure([shortened(row.feature) for row in rows])
    shifts = np.array([row.shift for row in rows])
    axes.axvspan(-NOTABLE_SHIFT, NOTABLE_SHIFT, color=GREY, alpha=0.15, linewidth=0)
    axes.barh(range(len(rows)), shifts, color=np.where(abs(shifts) > NOTABLE_SHIFT, ORANGE, GREEN))
    axes.axvline(0, color="black", linewidth=0.6)
    reach = max(0.6, 1.1 * abs(shifts).max())
    axes.set(xlim=(-reach, reach), xlabel="Plots less map, in standard deviations")
    return figure


def comparison(model: Model) -> Figure:
    errors = {one.model: one.scores.rmse for one in model.comparison}
    errors["the plots' mean"] = model.validation.baseline.rmse
    names = sorted(errors, key=errors.__getitem__)
    figure, axes = bar_figure(names)
    colours = [GREEN if name == model.family else PALE_GREEN for name in names]
    colours[names.index("the plots' mean")] = GREY
    bars = axes.barh(range(len(names)), [errors[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="{:.3g}", padding=3)
    axes.set_xlabel(with_unit("Held-out RMSE", model.unit))
    axes.margins(x=0.1)
    return figure


def group_errors(model: Model, column: str, groups: Mapping[str, Scores]) -> Figure:
    shown = dict(list(groups.items())[:MOST_BARS])
    labels = [f"{shortened(name)} ({one.n:,})" for name, one in shown.items()]
    figure, axes = bar_figure(labels, row_inches=0.32)
    at = np.arange(len(shown))
    axes.barh(at, [one.rmse for one in shown.values()], color=PALE_GREEN, label="RMSE")
    axes.barh(at, [one.bias for one in shown.values()], 0.3, color=BLUE, label="bias")
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_title(
        f"By {'observed value' if column == model.target else shortened(column)}", loc="left"
    )
    axes.set_xlabel(with_unit("Error", model.unit))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    figure.set_figheight(figure.get_figheight() + 0.3)
    return figure


def bar_figure(labels: Sequence[str], row_inches: float = 0.22) -> tuple[Figure, Any]:
    """Empty axes for a horizontal bar beside each label, from the top down."""
    figure, axes = new_figure(size=(5, 0.75 + row_inches * max(len(labels), 3)))
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def shortened(label: str) -> str:
    label = " ".join(label.split())
    most = LONGEST_LABEL if label.isascii() else LONGEST_LABEL * 2 // 3  # Chinese is wider
    return label if len(label) <= most else label[: most - 1] + "…"
