"""Pictures of a change: its map, its estimates side by side, its plots and its zones."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gee_agb.geo.grid import Grid
from gee_agb.mapping.manifest import Status, manifest_beside
from gee_agb.report.charts import MOST_BARS
from gee_agb.report.map_frame import size_km
from gee_agb.report.maps import draw_outlines, map_canvas
from gee_agb.report.raster_picture import (
    CHANGE_GAP,
    add_key,
    colour_scale,
    draw_map,
    overview,
    show,
)
from gee_agb.report.style import GREEN, GREY, bar_figure, new_figure, save_figure
from gee_agb.report.words import with_unit
from gee_agb.totals.change.result import Change
from gee_agb.totals.change.summary import period

NOT_FOREST = "#d4d4d4"


def change_figure(change: Change) -> Figure:
    figure, axes = map_canvas(*size_km(change.grid), inches=6.5)
    axes.set_title(f"Mapped change{period(change)}")
    preview, keys = change.preview, []
    others = {"Not forest": (NOT_FOREST, preview.is_non_forest)}
    others["No value"] = CHANGE_GAP, preview.status == Status.NO_PREDICTION
    for label, (colour, here) in others.items():
        if here.any():
            show(axes, change.grid, np.where(here, 1.0, np.nan), cmap=ListedColormap([colour]))
            keys.append(Patch(color=colour, label=label))
    _draw_change(axes, change.grid, preview.values, change.unit, preview.values)
    draw_outlines(axes, change)
    add_key(axes, keys)
    return figure


def _draw_change(
    axes: Any, grid: Grid, values: np.ndarray, unit: str | None, scaled_as: np.ndarray
) -> None:
    colours, norm = colour_scale(scaled_as, is_change=True)
    image = show(axes, grid, values, cmap=colours, norm=norm)
    label = with_unit("Loss and gain", unit)
    axes.figure.colorbar(image, ax=axes, shrink=0.7, label=label, extend="both")


def draw_demo_of_change(
    folder: Path, years: tuple[int, int], truth: np.ndarray, picture: Path
) -> None:
    """The study's two maps, their change, and the true change."""
    manifest = manifest_beside(folder / "change.tif")
    assert manifest is not None
    grid, unit = manifest.stack.grid, manifest.bands[0].unit
    figure, panels = new_figure(1, 4, size=(15, 4))
    for axes, year in zip(panels, years, strict=False):
        bands = overview(folder / f"map_{year}.tif", ["prediction", "status"])
        draw_map(axes, grid, bands, unit, is_masked=True)
        axes.set_title(f"Mapped biomass, {year}")
    panels[0].images[-1].set_clim(panels[1].images[-1].get_clim())
    changes = {"Mapped change": overview(folder / "change.tif", ["change"])["change"]}
    for axes, (title, values) in zip(
        panels[2:], (changes | {"True change": truth}).items(), strict=True
    ):
        axes.set_title(title)
        show(axes, grid, np.zeros((1, 1)), cmap=ListedColormap([NOT_FOREST]))
        _draw_change(axes, grid, values, unit, truth)
    figure.suptitle("Simulated landscape: not real data", fontweight="bold")
    save_figure(figure, picture, dpi=110)


def estimates_figure(change: Change) -> Figure:
    """For a corrected change: the mean by the maps alone, by the plots alone and by both."""
    assert change.inference
    alone = change.inference.plots_only
    figure, axes = bar_figure(["Maps alone", "Plots alone", "Maps and plots"], row_inches=0.4)
    axes.plot((change.after.mean or 0) - (change.before.mean or 0), 0, "o", color=GREY)
    for row, (one, colour) in enumerate([(alone, GREY), (change, GREEN)], start=1):
        axes.plot([one.mean_lower, one.mean_upper], [row, row], color=colour, linewidth=2)
        axes.plot(one.mean, row, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_xlabel(with_unit("Mean change", change.unit))
    return figure


def plot_changes_figure(change: Change) -> Figure:
    observed, mapped = change.plot_changes
    figure, axes = new_figure(size=(4.6, 4.2))
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1, label="1:1")
    axes.scatter(
        mapped, observed, 12, GREEN, alpha=0.6, linewidths=0, rasterized=len(mapped) > 2000
    )
    axes.set_xlabel(with_unit("Change in the maps", change.unit))
    axes.set_ylabel(with_unit("Change in the plot", change.unit))
    axes.legend()
    return figure


def zone_changes_figure(change: Change) -> Figure:
    """The mean change of the largest zones, from the greatest gain to the greatest loss."""
    rows = change.table.iloc[1:].dropna(subset="mean").nlargest(MOST_BARS, "area_ha")
    rows = rows.sort_values("mean", ascending=False)
    figure, axes = bar_figure(rows["zone"].tolist(), row_inches=0.28)
    colours = np.where(rows["mean"] < 0, "#d8a85a", "#5ab4ac")
    axes.barh(range(len(rows)), rows["mean"], color=colours)
    axes.hlines(range(len(rows)), rows["mean_lower"], rows["mean_upper"], "black", linewidth=1.2)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_xlabel(with_unit("Mean change", change.unit))
    return figure
