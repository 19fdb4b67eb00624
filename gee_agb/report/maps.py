"""The maps of a report: the prediction, its uncertainty, extrapolation, and the zones."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path

from gee_agb.models.design import is_footprint
from gee_agb.report.map_frame import FRAME, draw_frame, frame_shape, in_km, shapes_in_km, size_km
from gee_agb.report.raster_picture import (
    NON_FOREST,
    add_key,
    colour_scale,
    draw_map,
    mark_plots,
    show,
    value_range,
)
from gee_agb.report.style import BLUE, ORANGE, new_figure, wrapped
from gee_agb.report.words import unit_name, with_unit
from gee_agb.text import in_millions
from gee_agb.totals.result import Totals

if TYPE_CHECKING:
    import geopandas as gpd

Measure = Literal["mean", "total"]

MOST_LABELLED = 150
MOST_VERTICES = 10_000  # more are drawn as pixels, to keep the page small
DETAIL = 1 / 1500  # of the map's width: finer bends in a border cannot be seen
NAME_WIDTH = 14  # characters in a line of a zone's name
UNCERTAINTY_COLOURS = "magma_r"
LIKE_PLOTS = "#cfe0ee"


def map_canvas(width: float, height: float, inches: float) -> tuple[Figure, Any]:
    """A figure so wide, for a map of these proportions with its frame and key."""
    across, down = frame_shape(width, height)
    figure, axes = new_figure(
        size=(inches, 0.6 + (inches - 1.15) * np.clip(down / across, 0.4, 1.3))
    )
    # The usual layout misjudges axes of fixed proportions, and can cut off their latitudes.
    figure.set_layout_engine("compressed")
    return figure, axes


def map_figure(totals: Totals, show_plots: bool, is_change: bool = False) -> Figure:
    preview = totals.preview
    bands = {"prediction": preview.stored}
    if preview.has_status:  # without one, a blank pixel is not known to lack a prediction
        bands["status"] = preview.status
    figure, axes = map_canvas(*size_km(totals.grid), inches=6)
    draw_map(axes, totals.grid, bands, totals.unit, totals.is_masked, is_change)
    if not preview.has_status:  # white could be taken for the palest colour of the scale
        add_key(axes, _draw_unmapped(axes, totals))
    draw_outlines(axes, totals)
    if show_plots and totals.survey:
        plots = totals.survey.frame[~is_footprint(totals.survey.frame)]
        mark_plots(axes, totals.grid, plots["lon"].to_numpy(), plots["lat"].to_numpy())
    return figure


def draw_outlines(axes: Any, totals: Totals) -> None:
    """The borders of the region, and of any zones that are polygons."""
    grid, stack = totals.grid, totals.manifest.stack if totals.manifest else None
    shapes = np.array([]) if totals.zone_shapes is None else totals.zone_shapes
    region = shapely.box(0, 0, grid.width, grid.height)
    if stack and stack.region:
        region = stack.region_mask().in_pixels
        shapes = np.append(shapes, region)
    if not len(shapes):
        return
    tolerance = DETAIL * max(grid.width, grid.height)
    region = shapely.buffer(shapely.simplify(region, tolerance), 3 * tolerance)
    lines = shapely.intersection(shapely.boundary(shapely.simplify(shapes, tolerance)), region)
    parts = shapely.get_parts(shapes_in_km(grid, lines))
    paths = [Path(shapely.get_coordinates(part)) for part in parts if not part.is_empty]
    is_intricate = shapely.get_num_coordinates(lines).sum() > MOST_VERTICES
    style: dict[str, Any] = {"facecolor": "none", "rasterized": is_intricate, "zorder": 2}
    thickness = 0.6 if len(shapes) <= MOST_LABELLED else 0.15
    # A dark line on a pale one can be seen on every colour of the map.
    for colour, width, alpha in (("white", 2.5 * thickness, 0.6), ("#222222", thickness, 1)):
        drawn = PathCollection(paths, edgecolor=colour, linewidth=width, alpha=alpha, **style)
        axes.add_collection(drawn, autolim=False)


def uncertainty_map(totals: Totals, width: np.ndarray) -> Figure:
    """`width` is that of the prediction interval, at each pixel of the totals' preview."""
    figure, axes = map_canvas(*size_km(totals.grid), inches=5)
    low, high = value_range(width)
    add_key(axes, _draw_unmapped(axes, totals))
    image = show(axes, totals.grid, width, cmap=UNCERTAINTY_COLOURS, vmin=low, vmax=high)
    label = with_unit("Width of the 90% interval", totals.unit)
    figure.colorbar(image, ax=axes, shrink=0.7, label=label, extend="both")
    draw_outlines(axes, totals)
    return figure


def extrapolation_map(totals: Totals, dissimilarity: np.ndarray | None) -> Figure:
    """From the map's own band of `dissimilarity` or, without one, from its sample of pixels."""
    grid, is_mapped = totals.grid, totals.preview.is_mapped
    figure, axes = map_canvas(*size_km(grid), inches=5)
    # It has no colour bar, and is to be as large as the map beside it, which has one.
    figure.set_layout_engine("compressed", rect=(0, 0, 0.85, 1))
    unmapped = _draw_unmapped(axes, totals)
    colours = ListedColormap([LIKE_PLOTS, ORANGE])
    is_outside = False if dissimilarity is None else dissimilarity > 1
    show(axes, grid, np.where(is_mapped, is_outside, np.nan), cmap=colours, vmin=0, vmax=1)
    labels = "Like the plots", "Unlike any plot"
    keys = [Patch(color=colours(at), label=label) for at, label in enumerate(labels)]
    if dissimilarity is None:
        assert totals.sampled_pixels is not None
        pixels = totals.sampled_pixels
        x, y = in_km(grid, *grid.locate(pixels["lon"], pixels["lat"]))
        is_outside = pixels["is_outside"].to_numpy()
        keys = [
            axes.scatter(x[here], y[here], size, colour, label=label, linewidths=0, rasterized=True)
            for here, size, colour, label in (
                (~is_outside, 2, BLUE, labels[0]),
                (is_outside, 12, ORANGE, labels[1]),
            )
        ]
    draw_outlines(axes, totals)
    add_key(axes, keys + unmapped)
    return figure


def _draw_unmapped(axes: Any, totals: Totals) -> list[Patch]:
    """Returns its key, if there is any such land."""
    preview = totals.preview
    if not (here := (preview.status > 0) & ~preview.is_mapped).any():
        return []
    show(axes, totals.grid, np.where(here, 1.0, np.nan), cmap=ListedColormap([NON_FOREST]))
    return [Patch(color=NON_FOREST, label="Not mapped")]


def zone_map(
    totals: Totals, zones: "gpd.GeoDataFrame", measure: Measure, is_change: bool = False
) -> Figure:
    """A choropleth of `zones`, which is the totals' `geodataframe`."""
    zones = zones.iloc[np.argsort(-shapely.area(zones.geometry))]  # none hides one inside it
    shapes = shapes_in_km(totals.grid, totals.grid.to_pixels(zones.geometry.to_numpy()))
    left, bottom, right, top = shapely.total_bounds(shapes)
    shapes = shapely.simplify(shapes, DETAIL * max(right - left, top - bottom))
    values = zones[measure].where(zones["area_ha"] > 0).to_numpy()
    scale, label = scale_and_label(totals, measure, values, is_change)

    figure, axes = map_canvas(right - left, top - bottom, inches=5)
    palette, norm = colour_scale(values / scale, is_change, clips=False)
    colours = colormaps.get_cmap(palette).with_extremes(bad=NON_FOREST)
    filled = _draw_polygons(axes, shapes, array=values / scale, cmap=colours, norm=norm)
    figure.colorbar(filled, ax=axes, shrink=0.7, label=label)
    keys = []
    if np.isnan(values).any():
        keys.append(Patch(color=NON_FOREST, label="No forest" if totals.is_masked else "No data"))
    is_uncorrected = (zones["method"] == "map").to_numpy() & ~np.isnan(values)
    if totals.inference and is_uncorrected.any():
        hatched: dict[str, Any] = {"hatch": "///", "facecolor": "none"}
        halo = _draw_polygons(axes, shapes[is_uncorrected], **hatched)  # to show on dark zones
        halo.set(edgecolor="white", linewidth=0, hatch_linewidth=1.4)
        _draw_polygons(axes, shapes[is_uncorrected], **hatched).set_hatch_linewidth(0.5)
        keys.append(Patch(label="Too few plots to correct", edgecolor=FRAME, **hatched))
    draw_frame(axes, totals.grid, (left, bottom, right, top))
    add_key(axes, keys)
    if len(zones) <= MOST_LABELLED:
        _name_zones(axes, shapes, dict(zip(zones.index + 1, zones["zone"], strict=True)))
    return figure


def scale_and_label(
    totals: Totals, measure: Measure, values: np.ndarray, is_change: bool = False
) -> tuple[float, str]:
    largest = np.abs(np.nan_to_num(values)).max(initial=0)
    scale, word = (1e3, "thousand") if 1e4 <= largest < 1e6 else in_millions(largest)
    unit = unit_name(totals.total_unit if measure == "total" else totals.unit)
    name = {"mean": "Mean change", "total": "Net change"}[measure] if is_change else measure
    return scale, with_unit(name.capitalize(), f"{word} {unit}".strip())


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
        paths, edgecolor=FRAME, linewidth=thickness, rasterized=is_intricate, **style
    )
    axes.add_collection(drawn)
    return drawn


def _name_zones(axes: Any, shapes: np.ndarray, names: dict[int, str]) -> None:
    """A name that does not fit in its zone gives way to the zone's number in the table."""
    axes.figure.draw_without_rendering()  # lays the figure out, so that names can be measured
    backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
    taken: list[Any] = []
    size = 7 if len(names) <= 40 else 5
    middles = shapely.get_point(shapely.maximum_inscribed_circle(shapes), 0)
    for shape, middle, (number, name) in zip(shapes, middles, names.items(), strict=True):
        if shape.is_empty:
            continue
        text = axes.text(middle.x, middle.y, wrapped(name, NAME_WIDTH), size=size, bbox=backing)
        text.set(horizontalalignment="center", verticalalignment="center", in_layout=False)
        extent = text.get_window_extent()
        covered = shapely.box(*extent.transformed(axes.transData.inverted()).extents)
        is_inside = shapely.clip_by_rect(shape, *covered.bounds).area > 0.9 * covered.area
        if not is_inside or extent.count_overlaps(taken):
            text.set_text(f"#{number}")
            extent = text.get_window_extent()
        if extent.count_overlaps(taken):
            text.remove()
        else:
            taken.append(extent.padded(1))
