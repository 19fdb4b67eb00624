"""What surrounds every map: longitude and latitude, a scale bar and a north arrow.

Maps are drawn in true proportions, in kilometres from the bottom left corner of their grid.
"""

import math
from typing import Any

import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gee_agb.geo.grid import Bounds, Grid, near_longitude

MARGIN = 0.02  # of the map's longer side
STRIP = 0.1  # of the same; it lies under the map, and holds the scale bar and the arrow
LOW_FRAME = 0.5  # height over width; below it, latitudes turned on their side would collide
LINE_POINTS = 60
FRAME = "#59635d"


def size_km(grid: Grid) -> tuple[float, float]:
    across, down = grid.ground_size_m()
    return grid.width * across / 1000, grid.height * down / 1000


def in_km(grid: Grid, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Where pixel positions are drawn. A grid that runs south up or east to west is turned over."""
    width, height = size_km(grid)
    across, down = np.divide(cols, grid.width), np.divide(rows, grid.height)
    return (
        width * (across if grid.affine.a >= 0 else 1 - across),
        height * (down if grid.affine.e > 0 else 1 - down),
    )


def shapes_in_km(grid: Grid, shapes: Any) -> Any:
    """`shapes` are in columns and rows."""
    return shapely.transform(shapes, lambda cols, rows: in_km(grid, rows, cols), interleaved=False)


def frame_shape(width: float, height: float) -> tuple[float, float]:
    """The size of the frame around a map. It is never so narrow that its labels would collide."""
    side = max(width, height)
    return max(width, 0.6 * side) + 2 * MARGIN * side, height + (MARGIN + STRIP) * side


def draw_frame(axes: Any, grid: Grid, bounds: Bounds | None = None) -> None:
    """Frame the whole grid, or the `bounds` in kilometres."""
    left, bottom, right, top = bounds or (0, 0, *size_km(grid))
    side, (width, height) = max(right - left, top - bottom), frame_shape(right - left, top - bottom)
    left, bottom = (left + right - width) / 2, bottom - STRIP * side
    axes.set(xlim=(left, left + width), ylim=(bottom, bottom + height), aspect="equal")
    axes.autoscale(False)
    axes.spines[:].set(visible=True, color=FRAME, linewidth=0.6)
    axes.tick_params(labelsize=8, length=3, color=FRAME)
    _draw_graticule(axes, grid)
    _draw_scale_bar(axes, left + 0.04 * width, bottom + 0.25 * STRIP * side, width)
    _draw_north_arrow(axes, grid, left + 0.94 * width, bottom + STRIP * side / 2, STRIP * side)


def _lonlat(grid: Grid, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Of places in kilometres. NaN off the Earth, and in one piece across the antimeridian."""
    (x0, x1), (y0, y1) = in_km(grid, [0, 1], [0, 1])
    rows, cols = np.subtract(y, y0) / (y1 - y0), np.subtract(x, x0) / (x1 - x0)
    lon, lat = np.array(grid.lonlat(rows, cols))
    middle = float(grid.lonlat(grid.height / 2, grid.width / 2)[0])
    is_on_earth = np.isfinite(lon) & (np.abs(lat) <= 90)
    lon, lat = np.where(is_on_earth, [lon, lat], np.nan)
    return near_longitude(lon, middle), lat


def _draw_graticule(axes: Any, grid: Grid) -> None:
    """Faint meridians and parallels, each labelled where it meets the frame.

    On many projections they run at a slant, so that ticks alone would mislead.
    """
    x, y = (np.linspace(a, b, LINE_POINTS) for a, b in (axes.get_xlim(), axes.get_ylim()))
    lon, lat = _lonlat(grid, *np.meshgrid(x, y))
    if np.isnan(lon).all():
        axes.set(xticks=[], yticks=[])
        return
    lines = []
    for axis, degrees, edge, along, letters in (
        (axes.xaxis, lon, lon[0], x, "EW"),
        (axes.yaxis, lat, lat[:, 0], y, "NS"),
    ):
        # A low frame has room for fewer labels.
        count = max(2, round(4 * np.ptp(along) / max(np.ptp(x), np.ptp(y))))
        ends = np.nanmin(degrees), np.nanmax(degrees)
        values = MaxNLocator(count + 1, steps=[1, 2, 5, 10]).tick_values(*ends)
        decimals = max(0, -math.floor(math.log10(values[1] - values[0]) + 1e-9))
        crossings = [(place, one) for one in values for place in _crossings(along, edge, one)]
        labels = [degrees_text(one, letters, decimals) for _, one in crossings]
        axis.set_ticks([place for place, _ in crossings], labels)
        lines += _contours(x, y, degrees, values)
    if np.ptp(y) > LOW_FRAME * np.ptp(x):
        for label in axes.get_yticklabels():
            label.set(rotation=90, verticalalignment="center")
    style: dict[str, Any] = {"color": FRAME, "linewidth": 0.4, "alpha": 0.3, "zorder": 1.5}
    axes.add_collection(LineCollection(lines, **style), autolim=False)


def _crossings(along: np.ndarray, degrees: np.ndarray, value: float) -> list[float]:
    """The places along one edge of the frame that have this longitude or latitude."""
    gap = degrees - value
    at = np.flatnonzero((gap[:-1] * gap[1:] <= 0) & (gap[1:] != 0) & (np.abs(np.diff(gap)) < 90))
    return list(along[at] + np.diff(along)[at] * gap[at] / (gap[at] - gap[at + 1]))


def _contours(x: np.ndarray, y: np.ndarray, degrees: np.ndarray, values: Any) -> list[Any]:
    from contourpy import contour_generator

    # Where longitude jumps by a full turn, every meridian would be drawn.
    jumps = np.abs(np.diff(degrees, append=degrees[:, -1:])) > 90
    generator = contour_generator(x, y, np.ma.masked_invalid(np.where(jumps, np.nan, degrees)))
    return [line for value in values for line in generator.lines(value)]


def degrees_text(value: float, letters: str, decimals: int) -> str:
    """`letters` are "EW" for a longitude and "NS" for a latitude."""
    value = round((value + 180) % 360 - 180, decimals)
    letter = "" if abs(value) in (0, 180) else letters[int(value < 0)]
    return f"{abs(value):.{decimals}f}°{letter}"


def _draw_scale_bar(axes: Any, x: float, y: float, width_km: float) -> None:
    power = 10 ** math.floor(math.log10(width_km / 4))
    bar = max(step * power for step in (1, 2, 5) if step * power <= width_km / 4 * 1.001)
    axes.plot([x, x + bar], [y, y], color="black", linewidth=2, solid_capstyle="butt")
    text = f"{bar:,g} km" if bar >= 1 else f"{1000 * bar:g} m"
    label = axes.annotate(text, (x + bar / 2, y), (0, 3), textcoords="offset points", size=8)
    label.set(horizontalalignment="center", in_layout=False)


def _draw_north_arrow(axes: Any, grid: Grid, x: float, y: float, room: float) -> None:
    """It points to true north at the middle of the map."""
    middle = np.mean([axes.get_xlim(), axes.get_ylim()], axis=1)
    lon, lat = (float(one) for one in _lonlat(grid, *middle))
    if not abs(lat) < 89.9:
        return
    north = np.diff(in_km(grid, *grid.locate([lon, lon], [lat, lat + 0.01])))[:, 0]
    up = 0.38 * room * north / np.hypot(*north)
    across = 0.45 * np.array([up[1], -up[0]])
    corners = np.array([up, across - up, -0.5 * up, -across - up]) + np.array([x, y])
    axes.fill(*corners.T, color="black", linewidth=0, gid="north")
    place = x - 0.3 * room, y
    axes.text(*place, "N", ha="right", va="center", size=8, weight="bold", in_layout=False)
