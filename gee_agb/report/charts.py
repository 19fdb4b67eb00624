"""The figures that only the report has: the map, histograms, bar charts and maps of the zones."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path

from gee_agb.models.design import is_footprint
from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.report.raster_picture import (
    NON_FOREST,
    add_key,
    add_scale_bar,
    draw_map,
    mark_plots,
    size_km,
)
from gee_agb.report.style import BIOMASS_COLOURS, BLUE, GREEN, GREY, ORANGE, PALE_GREEN, new_figure
from gee_agb.text import in_millions, unit_text, with_unit
from gee_agb.totals.result import Totals
from gee_agb.totals.summary import NOTABLE_SHIFT

if TYPE_CHECKING:
    import geopandas as gpd


MOST_BARS = 20
LONGEST_LABEL = 22

Measure = Literal["mean", "total"]

MOST_LABELLED = 150
MOST_VERTICES = 10_000  # more are drawn as pixels, to keep the page small
DETAIL = 1 / 1500  # of the map's width: finer bends in a border cannot be seen
BORDER = "#59635d"


def map_figure(totals: Totals, show_plots: bool) -> Figure:
    preview = totals.preview
    bands = {"prediction": preview.stored}
    if preview.has_status:  # without one, a blank pixel is not known to lack a prediction
        bands["status"] = preview.status
    figure, axes = map_canvas(*size_km(totals.grid), inches=6)
    draw_map(axes, totals.grid, bands, totals.unit, is_masked=totals.is_masked)
    affine = totals.grid.affine
    if show_plots and totals.survey and affine.a > 0 > affine.e:  # else the preview was turned over
        plots = totals.survey.frame[~is_footprint(totals.survey.frame)]
        mark_plots(axes, totals.grid, plots["lon"].to_numpy(), plots["lat"].to_numpy())
    return figure


def plots_against_map(observed: np.ndarray, mapped: np.ndarray, totals: Totals) -> Figure:
    figure, axes = new_figure(size=(4.6, 4.4))
    axes.scatter(
        mapped, observed, 12, GREEN, alpha=0.6, linewidths=0, rasterized=len(mapped) > 2000
    )
    start = float(mapped.mean())
    axes.axline((start, start), slope=1, color=GREY, linewidth=1, label="1:1")
    if line := totals.inference:
        through = start, line.intercept + line.slope * start
        axes.axline(through, slope=line.slope, color=BLUE, label="regression")
    axes.set(xlabel=with_unit("Map", totals.unit), ylabel=with_unit("Plot", totals.unit))
    axes.legend()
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


def zone_bars(totals: Totals) -> Figure:
    """The largest zones, or for a map that is not per hectare those with the highest mean."""
    measure: Measure = "mean" if totals.total is None else "total"
    bounds = ["lower", "upper"] if measure == "total" else ["mean_lower", "mean_upper"]
    rows = totals.table.iloc[1:].dropna(subset=measure).nlargest(MOST_BARS, measure)
    scale, label = _scale_and_label(totals, measure, rows[measure].to_numpy())
    value, lower, upper = rows[[measure, *bounds]].to_numpy().T / scale
    figure, axes = bar_figure([shortened(name) for name in rows["zone"]])
    axes.barh(range(len(rows)), value, color=PALE_GREEN if totals.inference else GREEN)
    axes.hlines(range(len(rows)), lower, upper, color="black", linewidth=1.2)
    axes.set_xlabel(label)
    return figure


def zone_map(totals: Totals, zones: "gpd.GeoDataFrame", measure: Measure) -> Figure:
    """A choropleth of `zones`, which is the totals' `geodataframe`."""
    zones = zones.iloc[np.argsort(-shapely.area(zones.geometry))]  # none hides one inside it
    shapes = _in_kilometres(zones.geometry.to_numpy(), totals)
    _, _, width, height = shapely.total_bounds(shapes)
    shapes = shapely.simplify(shapes, DETAIL * max(width, height))
    values = zones[measure].where(zones["area_ha"] > 0).to_numpy()
    scale, label = _scale_and_label(totals, measure, values)

    figure, axes = map_canvas(width, height, inches=5)
    colours = colormaps[BIOMASS_COLOURS].with_extremes(bad=NON_FOREST)
    filled = _draw_polygons(axes, shapes, array=values / scale, cmap=colours)
    figure.colorbar(filled, ax=axes, shrink=0.7, label=label)
    keys = []
    if np.isnan(values).any():
        keys.append(Patch(color=NON_FOREST, label="No forest" if totals.is_masked else "No data"))
    is_uncorrected = (zones["method"] == "map").to_numpy() & ~np.isnan(values)
    if totals.inference and is_uncorrected.any():
        hatched: dict[str, Any] = {"hatch": "///", "facecolor": "none"}
        _draw_polygons(axes, shapes[is_uncorrected], **hatched).set_hatch_linewidth(0.3)
        keys.append(Patch(label="Too few plots to correct", edgecolor=BORDER, **hatched))
    axes.set(xlim=(0, width), ylim=(0, height), aspect="equal")
    add_scale_bar(axes, width)
    add_key(axes, keys)
    if len(zones) <= MOST_LABELLED:
        _name_zones(axes, shapes, zones["zone"].tolist())
    return figure


def _scale_and_label(totals: Totals, measure: Measure, values: np.ndarray) -> tuple[float, str]:
    largest = np.abs(np.nan_to_num(values)).max(initial=0)
    scale, word = (1e3, "thousand") if 1e4 <= largest < 1e6 else in_millions(largest)
    unit = unit_text(totals.total_unit if measure == "total" else totals.unit)
    return scale, with_unit(measure.capitalize(), f"{word} {unit}".strip())


def _in_kilometres(shapes: np.ndarray, totals: Totals) -> np.ndarray:
    """Shapes in km from their south-west corner, even if the map is in degrees."""
    grid, corner = totals.grid, shapely.total_bounds(shapes)[:2]
    km_in_unit = np.divide(grid.ground_size_m(), (grid.pixel_width, grid.pixel_height)) / 1000
    return shapely.transform(shapes, lambda xy: (xy - corner) * km_in_unit)


def _draw_polygons(axes: Any, shapes: np.ndarray, **style: Any) -> PathCollection:
    """Draw polygons with their holes. GeoPandas does so through pyplot, which opens windows."""
    paths = [
        Path.make_compound_path(
            *(Path(shapely.get_coordinates(ring), closed=True) for ring in shapely.get_rings(parts))
        )
        # Holes stay empty only if they wind against their polygon.
        for parts in map(shapely.get_parts, shapely.orient_polygons(shapes))
    ]
    is_intricate = shapely.get_num_coordinates(shapes).sum() > MOST_VERTICES
    thickness = 0.5 if len(shapes) <= MOST_LABELLED else 0.1
    drawn = PathCollection(
        paths,
        edgecolor=BORDER,
        linewidth=thickness,
        rasterized=is_intricate,
        clip_on=False,
        **style,
    )
    axes.add_collection(drawn)
    return drawn


def _name_zones(axes: Any, shapes: np.ndarray, names: list[str]) -> None:
    """The largest come first. A name is left out where it would run into another."""
    axes.figure.draw_without_rendering()  # lays the figure out, so that names can be measured
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.8}
    taken = [axes.figure.axes[-1].get_window_extent()]  # the colour bar
    middles = shapely.get_point(shapely.maximum_inscribed_circle(shapes), 0)
    for middle, name in zip(shapely.get_coordinates(middles), names, strict=True):
        text = axes.text(*middle, shortened(name), ha="center", va="center", size=7, bbox=backing)
        text.set_in_layout(False)
        extent = text.get_window_extent().padded(2)
        if extent.count_overlaps(taken):
            text.remove()
        else:
            taken.append(extent)
