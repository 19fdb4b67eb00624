"""Zones as runs of a map's pixels. A pixel belongs to the zones that hold its centre."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import SettingError, SourceError
from gee_agb.geo.bands import BandFile
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import (
    WGS84,
    Grid,
    Indices,
    Window,
    bounds_in_degrees,
    is_in_degrees,
    same_crs,
    transform_bounds,
)
from gee_agb.geo.mosaic import tile_grids
from gee_agb.geo.resample import GridReader
from gee_agb.geo.vectors import onto_grid, repaired
from gee_agb.tables.cells import as_text
from gee_agb.tables.read import find_column
from gee_agb.text import printable

if TYPE_CHECKING:
    import geopandas as gpd


MAX_CLASSES = 1000

MAX_POLYGONS = 1_000_000
UNNAMED = "(no name)"
_A_NAME = re.compile(r"name|名|county|district|zone|县|乡|镇", re.IGNORECASE)


class Zones(Protocol):
    label: str  # where they came from
    overlap: bool
    shapes: np.ndarray | None  # polygons in columns and rows, by key; classes have none

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        """The keys of the zones in a window, and their runs in its own rows and columns.

        A run is (its zone's place among those keys, row, first column, column after its last).
        """

    def name(self, key: int) -> str: ...

    def share_of(self, key: int, pixels: float) -> float | None:
        """How much of the zone so many pixels are, if its whole size is known."""


class PolygonZones:
    def __init__(self, label: str, names: Sequence[str], shapes: np.ndarray, grid: Window) -> None:
        """`shapes` are valid, and in columns and rows."""
        self.label, self._names = label, names
        self.shapes: np.ndarray | None = shapes
        box = shapely.box(0, 0, grid.width, grid.height)
        self._shares = np.ones(len(shapes))
        cut = ~shapely.contains(box, shapely.envelope(shapes))
        self._shares[cut] = shapely.area(shapely.intersection(shapes[cut], box))
        self._shares[cut] /= shapely.area(shapes[cut])
        self._runs = runs = _scan(shapes, grid)
        self._pixels = np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2])
        self._rows = np.ascontiguousarray(runs[:, 1])
        self.overlap = bool(((runs[1:, 1] == runs[:-1, 1]) & (runs[1:, 2] < runs[:-1, 3])).any())

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        first, last = np.searchsorted(self._rows, [window.row, window.row + window.height])
        runs = self._runs[first:last]
        runs = runs[(runs[:, 3] > window.col) & (runs[:, 2] < window.col + window.width)]
        runs -= (0, window.row, window.col, window.col)
        np.clip(runs[:, 2:], 0, window.width, out=runs[:, 2:])
        keys, runs[:, 0] = np.unique(runs[:, 0], return_inverse=True)
        return keys, runs

    def name(self, key: int) -> str:
        return self._names[key]

    def share_of(self, key: int, pixels: float) -> float | None:
        return float(self._shares[key] * pixels / self._pixels[key])


class ClassZones:
    overlap = False
    shapes: np.ndarray | None = None

    def __init__(
        self, label: str, read: Callable[[Window], np.ndarray], names: Mapping[int, str]
    ) -> None:
        """`read` gives class codes on the map's grid, NaN where there are none."""
        self.label, self._read, self._names = label, read, names

    def runs(self, window: Window) -> tuple[Indices, Indices]:
        codes = self._read(window)
        codes = np.where(np.isnan(codes), np.inf, codes)  # which equals itself
        begins = np.ones(codes.shape, bool)
        np.not_equal(codes[:, 1:], codes[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        lengths = np.diff(starts, append=codes.size)
        found = codes.ravel()[starts]
        known = np.isfinite(found)
        keys = np.unique(found[known])
        if len(keys) > MAX_CLASSES or (keys % 1).any():
            raise SourceError(
                f"{self.label} does not hold classes: zones need whole numbers, and at most "
                f"{MAX_CLASSES:,} of them. Reclassify it, or give polygons."
            )
        rows, cols = np.divmod(starts[known], window.width)
        zone = np.searchsorted(keys, found[known])
        return keys.astype(int), np.column_stack([zone, rows, cols, cols + lengths[known]])

    def name(self, key: int) -> str:
        return self._names.get(key, str(key))

    def share_of(self, key: int, pixels: float) -> float | None:
        return None


def _scan(shapes: np.ndarray, grid: Window) -> Indices:
    """Every shape's runs, by row and then column: what lies between its edges' crossings of a row.

    An edge is always followed downwards, so two zones that share it get the very same crossings,
    and no pixel is lost or counted twice between them.
    """
    polygons, zone_of_polygon = shapely.get_parts(shapes, return_index=True)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    # An edge crosses the middle of each row from its top's `row_after` to before its bottom's.
    row_after = np.clip(np.ceil(points[:, 1] - 0.5), 0, grid.height).astype(int)
    edge = np.flatnonzero((ring[:-1] == ring[1:]) & (row_after[:-1] != row_after[1:]))
    rises = row_after[edge] > row_after[edge + 1]
    top, bottom = edge + rises, edge + 1 - rises
    counts = row_after[bottom] - row_after[top]
    rows = np.arange(counts.sum()) + np.repeat(row_after[top] - counts.cumsum() + counts, counts)
    across, down = (points[bottom] - points[top]).T
    x, y = (np.repeat(points[top, axis], counts) for axis in (0, 1))
    x += (rows + 0.5 - y) * np.repeat(across / down, counts)
    cols = np.clip(np.ceil(x - 0.5), 0, grid.width).astype(int)

    zones = np.repeat(zone_of_polygon[polygon_of_ring[ring[edge]]], counts)
    # Sorted by zone, row and column, crossings pair up: each run's start and its end.
    crossings = np.sort((zones * grid.height + rows) * (grid.width + 1) + cols)
    line, starts = np.divmod(crossings[::2], grid.width + 1)
    ends = starts + crossings[1::2] - crossings[::2]
    runs = np.column_stack([*np.divmod(line, grid.height), starts, ends])[ends > starts]
    return runs[np.argsort(runs[:, 1] * (grid.width + 1) + runs[:, 2])]


def polygon_zones(
    table: "gpd.GeoDataFrame", label: str, column: str | None, flag: str, grid: Grid
) -> PolygonZones:
    """`flag` is the one that gives `column`."""
    if len(table) > MAX_POLYGONS:
        raise SourceError(f"{label} has {len(table):,} shapes; {MAX_POLYGONS:,} is the most.")
    attributes = pd.DataFrame(table.drop(columns=table.active_geometry_name))
    names = _names(attributes, column, flag).map(printable).to_numpy()
    shapes, crs = table.geometry.to_numpy(), table.crs.to_string()
    if not (shapely.area(shapely.convex_hull(shapes)) > 0).any():
        raise SourceError(f"{label} has no polygons, so it cannot outline zones.")
    is_near = shapely.intersects(shapely.envelope(shapes), _surroundings(grid, crs))
    # A zone's far parts are needed only to say how much of it the map covers.
    wanted = pd.Series(names).isin(names[is_near]).to_numpy() & ~shapely.is_missing(shapes)
    shapes, names = shapes[wanted], names[wanted]
    shapes = grid.to_pixels(onto_grid(shapes, crs, grid, label))
    placed = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    shapes, names = repaired(shapes[placed]), names[placed]
    has_area = shapely.area(shapes) > 0
    zone, distinct = pd.factorize(names[has_area])
    return PolygonZones(label, list(distinct), _joined(shapes[has_area], zone), grid.window)


def _surroundings(grid: Grid, crs: str) -> shapely.Geometry:
    """A map's extent in another system. In degrees, it lies on both sides of the antimeridian."""
    box = (
        grid.bounds()
        if same_crs(crs, grid.crs)
        else transform_bounds(bounds_in_degrees(grid), WGS84, crs)
    )
    if not np.isfinite(box).all() or np.ptp(bounds_in_degrees(grid)[::2]) > 60:
        return shapely.box(-1e20, -1e20, 1e20, 1e20)  # too much of the Earth for one projection
    turns = (-360, 0, 360) if is_in_degrees(crs) else (0,)
    return shapely.union_all([shapely.box(box[0] + n, box[1], box[2] + n, box[3]) for n in turns])


def raster_zones(band: BandFile, label: str, names: Mapping[int, str], grid: Grid) -> ClassZones:
    for crs in {own.crs for _, own in tile_grids(band)}:
        refuse_other_datum(label, crs, grid.crs, *grid.middle())
    reader = GridReader(grid)
    return ClassZones(label, lambda window: reader.read(band, window, "nearest"), names)


def class_names(pairs: tuple[str, ...]) -> dict[int, str]:
    matches = [re.fullmatch(r"\s*(-?\d+)\s*[=＝]\s*(.+)", pair) for pair in pairs]
    if not all(matches):
        raise SettingError("--zone-names takes CODE=NAME, as in 1=Broadleaf,2=Conifer.")
    return {int(match[1]): printable(match[2]) for match in matches if match}


def _names(attributes: pd.DataFrame, column: str | None, flag: str) -> pd.Series:
    """Unless told, a column that tells every shape apart; a name is better than a code."""
    if column:
        return as_text(attributes[find_column(attributes, column, flag)]).fillna(UNNAMED)
    texts = {name: as_text(values) for name, values in attributes.items()}
    words = [name for name in texts if pd.api.types.is_string_dtype(attributes[name].dropna())]
    words.sort(key=lambda name: bool(texts[name].str.isdigit().all()))  # codes kept as text
    named = [name for name in words if _A_NAME.search(str(name))]
    whole = [name for name in texts if pd.api.types.is_integer_dtype(attributes[name])]
    for name in (*named, *words, *whole):
        if texts[name].nunique() == len(attributes):
            return texts[name]
    if len(texts) == 1 and (words or whole):  # such as a forest type
        return texts[(words or whole)[0]].fillna(UNNAMED)
    return pd.Series(np.arange(1, len(attributes) + 1)).astype(str)


def _joined(shapes: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """One polygon or multipolygon for each zone."""
    joined = np.empty(zone.max(initial=-1) + 1, object)
    joined[zone] = shapes
    is_mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    several = np.flatnonzero((np.bincount(zone)[zone] > 1) | is_mixed)
    for key, members in pd.Series(several).groupby(zone[several]):
        parts = shapely.get_parts(shapes[members.to_numpy()])
        joined[key] = shapely.union_all(parts[shapely.area(parts) > 0])
    return joined
