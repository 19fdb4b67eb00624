"""Pictures of the zones' figures: as maps, and as bars with their intervals."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path

from gee_agb.report.charts import MOST_BARS, bar_figure, map_canvas, shortened
from gee_agb.report.raster_picture import NON_FOREST, add_key, add_scale_bar
from gee_agb.report.style import BIOMASS_COLOURS, GREEN, PALE_GREEN
from gee_agb.text import in_millions, unit_text, with_unit
from gee_agb.totals.result import Totals

if TYPE_CHECKING:
    import geopandas as gpd

Measure = Literal["mean", "total"]

MOST_LABELLED = 150
MOST_VERTICES = 10_000  # more are drawn as pixels, to keep the page small
DETAIL = 1 / 1500  # of the map's width: finer bends in a border cannot be seen
BORDER = "#59635d"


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
    """From their south-west corner, and in true proportions even if the map is in degrees."""
    grid, corner = totals.grid, shapely.total_bounds(shapes)[:2]
    km_in_unit = np.divide(grid.ground_size_m(), (grid.pixel_width, grid.pixel_height)) / 1000
    return shapely.transform(shapes, lambda xy: (xy - corner) * km_in_unit)


def _draw_polygons(axes: Any, shapes: np.ndarray, **style: Any) -> PathCollection:
    """GeoPandas could, but only through pyplot, which opens windows."""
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
