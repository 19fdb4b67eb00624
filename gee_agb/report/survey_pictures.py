"""Pictures of maps that are scored at plots, and of a survey's plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gee_agb.report.map_frame import in_km, size_km
from gee_agb.report.maps import map_canvas
from gee_agb.report.raster_picture import draw_map
from gee_agb.report.style import BLUE, GREEN, GREY, PALE_GREEN, new_figure, wrapped
from gee_agb.report.words import with_unit
from gee_agb.text import counted, number
from gee_agb.totals.planning.plan import SurveyPlan
from gee_agb.totals.validation import MapValidation, Score


def validation_figure(found: MapValidation) -> Figure:
    """A row for each map: the plots against it, then its errors by its own value and by theirs."""
    count = len(found.maps)
    figure, rows = new_figure(count, 3, size=(12, 3.7 * count), squeeze=False)
    is_scored = np.isfinite(found.mapped)
    values = np.r_[found.mapped[is_scored], found.observed[is_scored.any(axis=0)]]
    limits = np.array([values.min(), values.max()]) + np.array([-1, 1]) * (np.ptp(values) / 25 or 1)
    for (scatter, *ranges), one, mapped in zip(rows, found.maps, found.mapped, strict=True):
        scatter.axline((0, 0), slope=1, color=GREY, linewidth=1)
        scatter.scatter(mapped, found.observed, 12, GREEN, alpha=0.6, linewidths=0)
        r2 = "" if one.r2 is None else f", R² {one.r2:.2f}"
        scatter.set_title(f"{wrapped(one.name, 40)}\nRMSE {number(one.rmse, 3)}{r2}")
        scatter.set(xlabel=with_unit("Map", found.unit), ylabel=with_unit("Plot", found.unit))
        scatter.set(xlim=limits, ylim=limits, aspect="equal")
        _draw_errors(ranges[0], one.by_map_value, "By the map's value", found)
        _draw_errors(ranges[1], one.by_plot_value, "By the plot's value", found)
    panels = list(rows[:, 1:].flat)
    ends = [end for axes in panels for end in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(ends), max(ends))
    handles = rows[0, 1].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper right", ncols=2)
    return figure


def _draw_errors(axes: Any, scores: Sequence[Score], title: str, found: MapValidation) -> None:
    at = np.arange(len(scores))
    axes.bar(at, [one.rmse for one in scores], 0.6, color=PALE_GREEN, label="RMSE")
    lower, upper = np.array([(one.bias_lower, one.bias_upper) for one in scores], float).T
    axes.vlines(at, lower, upper, BLUE)
    label = f"bias, with its {found.confidence:g}% interval"
    axes.plot(at, [one.bias for one in scores], "o", color=BLUE, label=label)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_xticks(at, [f"{one.name}\n{counted(one.n, 'plot')}" for one in scores], size=8)
    axes.set(title=title, ylabel=with_unit("Map minus plot", found.unit))


def plan_figure(plan: SurveyPlan) -> Figure:
    preview, grid, (width, height) = plan.preview, plan.grid, size_km(plan.grid)
    bands = {"prediction": preview.stored} | (
        {"status": preview.status} if preview.has_status else {}
    )
    figure, axes = map_canvas(width, height, inches=7)
    draw_map(axes, grid, bands, plan.unit, is_masked=preview.has_status)
    size, points = float(np.clip(6000 / plan.count, 3, 26)), []
    for table, name, style in (
        (plan.plots, "plot", {"c": "white", "edgecolors": "black", "linewidths": 0.8, "zorder": 3}),
        (
            plan.reserves,
            "reserve",
            {"c": BLUE, "marker": "^", "edgecolors": "white", "linewidths": 0.5, "zorder": 3},
        ),
    ):
        places = in_km(grid, *grid.locate(table["lon"], table["lat"]))
        label = counted(len(table), name)
        points.append(axes.scatter(*places, size * (1 + (name == "reserve")), label=label, **style))
    figure.legend(handles=points, loc="outside upper right", ncols=2)
    axes.set_title(f"Stratified random plots, seed {plan.settings.seed}", loc="left")
    return figure
