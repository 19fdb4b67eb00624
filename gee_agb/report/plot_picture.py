"""A picture of where the plots are and what they hold."""

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gee_agb.plots.lidar.glas import GlasFit
from gee_agb.plots.plots import FOOTPRINT, Plots
from gee_agb.report.style import BLUE, GREEN, GREY, ORANGE, as_plain_text, new_figure, styled
from gee_agb.tables.status import OK
from gee_agb.text import target_name, with_unit

_MOST_POINTS = 20_000  # more only hide each other


def plot_picture(
    plots: Plots, outline: shapely.Geometry | None = None, glas: GlasFit | None = None
) -> Figure:
    frame, label = plots.frame, with_unit(target_name(plots.target or ""), plots.unit)
    is_footprint = frame.get("kind", pd.Series(index=frame.index)) == FOOTPRINT
    field, footprints = frame[~is_footprint], frame[is_footprint & (frame["status"] == OK)]
    has_map = bool(frame["lon"].notna().any())
    columns = max(1, has_map + bool(plots.target))
    with styled():
        rows = 2 if glas else 1
        figure, grid = new_figure(rows, columns, size=(5.5 * columns, 4.5 * rows), squeeze=False)
        if has_map:
            _map(grid[0, 0], field, footprints, plots.target, label, outline)
        if plots.target:
            kept = field.loc[field["status"] == OK, plots.target]
            _histogram(grid[0, -1], kept, footprints[plots.target], label)
        if glas:
            _slope_correction(grid[1, 0], glas)
            _curves(grid[1, 1], glas, label)
    return as_plain_text(figure)


def _map(
    axes: Axes,
    field: pd.DataFrame,
    footprints: pd.DataFrame,
    target: str | None,
    label: str,
    outline: shapely.Geometry | None,
) -> None:
    if outline is not None:
        for ring in shapely.get_parts(outline.boundary):
            axes.plot(*ring.xy, color=GREY, linewidth=0.8)
    if len(footprints):
        axes.plot(*_places(footprints), ".", color=GREY, markersize=2, label="footprint", zorder=1)
    kept, lost = field[field["status"] == OK], field[(field["status"] != OK) & field["lon"].notna()]
    size = float(np.clip(6000 / max(len(kept), 1), 4, 45))
    colours = {"c": _thinned(kept)[target], "cmap": "viridis"} if target else {"color": GREEN}
    points = axes.scatter(*_places(kept), s=size, linewidths=0, zorder=2, **colours)
    if target:
        axes.figure.colorbar(points, ax=axes, label=label, shrink=0.8)
    if len(lost):
        axes.plot(*_places(lost), "x", color=ORANGE, label="left out", zorder=3)
    if len(lost) or len(footprints):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2)
    latitude = np.clip(pd.concat([field["lat"], footprints["lat"]]).median(), -85, 85)
    axes.set_aspect(1 / np.cos(np.radians(latitude)), adjustable="datalim")
    axes.locator_params(nbins=5)
    axes.set(
        xlabel="Longitude", ylabel="Latitude", title=f"{len(kept):,} of {len(field):,} plots kept"
    )


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:: len(rows) // _MOST_POINTS + 1]


def _places(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return _thinned(rows)["lon"], _thinned(rows)["lat"]


def _histogram(axes: Axes, plots: pd.Series, footprints: pd.Series, label: str) -> None:
    plots = plots.dropna()
    bins = np.histogram_bin_edges(
        pd.concat([plots, footprints]), min(30, 5 + len(plots) // 5)
    ).tolist()
    axes.hist(plots, bins, color=GREEN, edgecolor="white", label="plots")
    if len(footprints):
        weights = np.full(len(footprints), len(plots) / len(footprints))
        about = f"{len(footprints):,} footprints, scaled to the plots"
        axes.hist(footprints, bins, weights=weights, histtype="step", color="black", label=about)
        axes.legend()
    axes.locator_params(axis="y", integer=True)
    axes.set(xlabel=label, ylabel="Plots", title=f"Mean of the plots: {plots.mean():,.1f}")


def _slope_correction(axes: Axes, fit: GlasFit) -> None:
    shots = fit.surveyed
    for column, colour, name in (
        ("extent", GREY, "waveform extent"),
        ("height", BLUE, "corrected"),
    ):
        axes.plot(
            shots["slope"], shots[column] - shots["field_height"], ".", color=colour, label=name
        )
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel="Slope (°)", ylabel="GLAS minus field height (m)", title="Slope correction")
    axes.legend()


def _curves(axes: Axes, fit: GlasFit, label: str) -> None:
    for band in fit.curves:
        shots = fit.surveyed[fit.surveyed["elevation"].between(*band.elevations)]
        heights = np.linspace(band.curve.lowest_m, band.curve.highest_m)
        (line,) = axes.plot(heights, band.curve(heights), label=f"{band.label}: {band.curve.form}")
        axes.plot(shots["height"], shots["value"], ".", color=line.get_color())
    axes.set(xlabel="GLAS canopy height (m)", ylabel=label, title="Curves by elevation")
    axes.legend()
