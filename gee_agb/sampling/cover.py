"""Which pixels lie under each plot, with what weight; and plot values from pixel values."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_agb.engines.access import Access
from gee_agb.errors import PlotError, listing
from gee_agb.features.catalogue import Catalogue, is_direction
from gee_agb.features.stack import Footprint, Stack
from gee_agb.geo.grid import WGS84_ELLIPSOID, Grid, Indices
from gee_agb.geo.rasters import refuse_changed
from gee_agb.geo.vectors import areas_m2
from gee_agb.sources.checks import Inputs
from gee_agb.tables.status import OK

Floats = NDArray[np.float64]

MAX_PIXELS = 20_000_000
SLIVER = 1e-7  # of a plot's area

OUTSIDE = "outside the imagery"


@dataclass(frozen=True)
class Cover:
    """One entry for each pixel of each plot. A plot's weights sum to 1 if it is all on the grid."""

    plots: int
    plot: Indices
    row: Indices
    col: Indices
    weight: Floats

    def valid_share(self, values: NDArray[np.floating]) -> Floats:
        return self._sum(self.weight * ~np.isnan(values))

    def mean(self, values: NDArray[np.floating]) -> Floats:
        weighted = np.nan_to_num(self.weight * values)
        with np.errstate(invalid="ignore"):
            return self._sum(weighted) / self.valid_share(values)

    def mean_direction(self, degrees: NDArray[np.floating]) -> Floats:
        """350° and 10° average to north, not south."""
        angles = np.radians(degrees.astype(float))
        mean = np.degrees(np.arctan2(self.mean(np.sin(angles)), self.mean(np.cos(angles)))) % 360
        is_one_pixel = np.bincount(self.plot, minlength=self.plots) == 1
        return np.where(is_one_pixel, self.mean(degrees), mean)

    def mode(self, codes: NDArray[np.floating]) -> Floats:
        """The class that covers most of each plot; the lowest code in a tie."""
        known = ~np.isnan(codes)
        pairs, of_entry = np.unique([self.plot[known], codes[known]], axis=1, return_inverse=True)
        areas = np.bincount(of_entry, self.weight[known]).round(9)
        plot, code = pairs[:, np.lexsort((-pairs[1], areas))]
        modes = np.full(self.plots, np.nan)
        modes[plot.astype(int)] = code  # the largest area comes last, and stays
        return modes

    def _sum(self, values: Floats) -> Floats:
        return np.bincount(self.plot, values, minlength=self.plots).astype(float)


def with_polygons(footprint: Footprint, polygons: np.ndarray | None) -> Footprint:
    """A record that some plots have outlines, and of how large those are."""
    if polygons is None or (is_missing := shapely.is_missing(polygons)).all():
        return footprint
    area = round(float(np.median(np.nan_to_num(areas_m2(polygons[~is_missing])))), 1)
    return footprint.model_copy(update={"polygons": True, "polygon_area_m2": area or None})


def cover(
    grid: Grid, lon: Floats, lat: Floats, footprint: Footprint, polygons: np.ndarray | None = None
) -> Cover:
    """Plots with no place, and the parts of plots beyond the grid, have no entries."""
    rows, cols = grid.locate(lon, lat)
    has_polygon = np.zeros(len(lon), bool)
    if polygons is not None and not (footprint.radius_m or footprint.side_m):
        has_polygon = shapely.area(polygons) > 0
    is_near = (np.abs(rows - grid.height / 2) < grid.height / 2 + 1e4) & (
        np.abs(cols - grid.width / 2) < grid.width / 2 + 1e4
    )
    points = np.flatnonzero(is_near & ~has_polygon)
    if footprint.radius_m or footprint.side_m:
        parts = [_shapes(grid, points, rows[points], cols[points], footprint)]
    else:
        parts = [(points, *grid.pixels_under(lon[points], lat[points]), np.ones(len(points)))]
    if polygons is not None and (shaped := np.flatnonzero(is_near & has_polygon)).size:
        parts.append(_polygons(grid, shaped, polygons[shaped]))
    plot, row, col, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
    keep = (weight > SLIVER) & grid.window.holds(row, col)
    return Cover(len(lon), plot[keep], row[keep], col[keep], weight[keep])


def _shapes(
    grid: Grid, plots: Indices, rows: Floats, cols: Floats, footprint: Footprint
) -> tuple[Indices, Indices, Indices, Floats]:
    """Circles, or squares along the grid's axes, by exact areas."""
    reach_m = footprint.radius_m or (footprint.side_m or 0) / 2
    half_height = reach_m / _pixel_m(grid, rows, cols, 1, 0, grid.pixel_height)
    half_width = reach_m / _pixel_m(grid, rows, cols, 0, 1, grid.pixel_width)
    of, row, col = _pixels_in(
        cols - half_width, rows - half_height, cols + half_width, rows + half_height
    )
    # Each pixel's edges, where the footprint reaches from -1 to 1.
    top, bottom = (np.clip((row + k - rows[of]) / half_height[of], -1, 1) for k in (0, 1))
    left, right = (np.clip((col + k - cols[of]) / half_width[of], -1, 1) for k in (0, 1))
    corner = _share_of_disc if footprint.radius_m else lambda x, y: x * y / 4
    weight = corner(right, bottom) - corner(left, bottom) - corner(right, top) + corner(left, top)
    return plots[of], row, col, weight


def _share_of_disc(x: Floats, y: Floats) -> Floats:
    """The share of the unit disc in the rectangle from its centre to (x, y), with x * y's sign."""

    def under_arc(end: Floats) -> Floats:
        return (end * np.sqrt(1 - end**2) + np.arcsin(end)) / 2

    width, height = np.abs(x), np.abs(y)
    full = np.minimum(width, np.sqrt(1 - height**2))  # where the arc comes down to the top edge
    return np.sign(x * y) * (full * height + under_arc(width) - under_arc(full)) / np.pi


def _pixel_m(
    grid: Grid, rows: Floats, cols: Floats, down: int, across: int, nominal: float
) -> Floats:
    metres = WGS84_ELLIPSOID.inv(
        *grid.lonlat(rows, cols), *grid.lonlat(rows + down, cols + across)
    )[2]
    # In UTM a 30 m plot should fit a 30 m pixel, not spill a hair over it.
    return np.where(np.abs(metres / nominal - 1) < 0.01, nominal, metres)


def _polygons(
    grid: Grid, plots: Indices, polygons: np.ndarray
) -> tuple[Indices, Indices, Indices, Floats]:
    shapes = shapely.transform(polygons, lambda x, y: grid.locate(x, y)[::-1], interleaved=False)
    shapes = shapely.make_valid(shapes)
    of, row, col = _pixels_in(*shapely.bounds(shapes).T)
    pixels = shapely.box(col, row, col + 1, row + 1)
    shapely.prepare(shapes)
    area = shapely.contains(shapes[of], pixels).astype(float)
    on_edge = (area == 0) & shapely.intersects(shapes[of], pixels)
    area[on_edge] = shapely.area(shapely.intersection(shapes[of][on_edge], pixels[on_edge]))
    return plots[of], row, col, area / shapely.area(shapes)[of]


def _pixels_in(
    left: Floats, top: Floats, right: Floats, bottom: Floats
) -> tuple[Indices, Indices, Indices]:
    """For every pixel that each box touches: the box's number, the row and the column."""
    first_row, first_col = np.floor(top).astype(np.int64), np.floor(left).astype(np.int64)
    widths = np.ceil(right).astype(np.int64) - first_col
    counts = widths * (np.ceil(bottom).astype(np.int64) - first_row)
    if counts.sum() > MAX_PIXELS:
        raise PlotError(
            f"The plots cover {counts.sum():,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Check their size, or use a coarser --scale."
        )
    of = np.repeat(np.arange(len(counts)), counts)
    down, across = np.divmod(np.arange(len(of)) - (np.cumsum(counts) - counts)[of], widths[of])
    return of, first_row[of] + down, first_col[of] + across


@dataclass(frozen=True)
class PlotValues:
    features: dict[str, np.ndarray]  # float32, NaN where a plot has too little of one
    valid_fraction: Floats  # of the feature that has least
    status: np.ndarray
    # For the features that no plot needs: the share of each plot that lacks them. Their values
    # are the means of the rest.
    gaps: dict[str, Floats] = field(default_factory=dict)


def plot_values(
    stack: Stack,
    lon: Floats,
    lat: Floats,
    access: Access,
    *,
    polygons: np.ndarray | None = None,
    min_valid: float = 0.5,
    work_folder: Path | None = None,
    optional: Collection[str] = (),
) -> PlotValues:
    under = cover(stack.grid, lon, lat, stack.footprint, polygons)
    pixels, of_entry = np.unique(under.row * stack.grid.width + under.col, return_inverse=True)
    catalogue = Catalogue(stack)
    layers, inputs = catalogue.layers(stack.features), Inputs(catalogue, access)
    values = access.read_pixels(
        "Sampling",
        stack,
        [*layers, *inputs.layers],
        np.divmod(pixels, stack.grid.width),
        work_folder,
    )
    refuse_changed(stack.files())
    inputs.check(values[len(layers) :])
    features, shares, gaps = {}, [], {}
    on_grid = under.valid_share(np.zeros(len(under.plot)))
    for name, at_pixels in zip(stack.features, values, strict=False):
        is_class = name in stack.classes
        summary = (
            under.mode if is_class else under.mean_direction if is_direction(name) else under.mean
        )
        share = under.valid_share(at_pixels[of_entry])
        if name in optional:
            gaps[name] = 1 - (share / np.where(on_grid > 0, on_grid, 1)).round(9)
        shares.append(np.ones(len(lon)) if name in optional else share.round(6))
        enough = shares[-1] >= min_valid
        features[name] = np.where(enough, summary(at_pixels[of_entry]), np.nan).astype(np.float32)
    lacking = np.array(shares) < min_valid
    status = np.full(len(lon), OK, dtype=object)
    for plot in np.flatnonzero(lacking.any(axis=0)):
        names = [stack.features[index] for index in np.flatnonzero(lacking[:, plot])]
        status[plot] = f"masked in {listing(names, most=3)}"
    is_inside = (on_grid.round(6) >= min_valid) & _in_scenes(stack, lon, lat)
    status[lacking.any(axis=0) & ~is_inside] = OUTSIDE
    return PlotValues(features, np.min(shares, axis=0), status, gaps)


def _in_scenes(stack: Stack, lon: Floats, lat: Floats) -> np.ndarray:
    boxes = {scene.bounds for series in stack.series.values() for scene in series.scenes or ()}
    if not boxes:
        return np.ones(len(lon), dtype=bool)
    covered = shapely.union_all([shapely.box(*box) for box in boxes])
    return shapely.intersects_xy(covered, *stack.grid.xy(*stack.grid.locate(lon, lat)))
