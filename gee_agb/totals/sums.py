"""One pass over a map: its sums by zone, its values at some points, and a small copy to look at."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gee_agb.errors import SourceError
from gee_agb.geo.grid import Grid, Indices, Pixels, Window, pixel_areas_ha
from gee_agb.geo.rasters import one_pass_cache
from gee_agb.kernels.run_sums import COLUMNS, IN_REGION, PREDICTED, TOTAL, run_sums
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Flags, Floats
from gee_agb.parallel import run_tasks
from gee_agb.totals.map_file import MapFile, Oddities
from gee_agb.totals.zones import Zones

PREVIEW_SIDE = 900


@dataclass(frozen=True, eq=False)
class MapValues:
    """What the map holds at some pixels. Values are NaN where it has none."""

    values: Pixels  # as summed
    stored: Pixels  # as in the file, after any distribution matching
    status: Pixels
    has_status: bool  # else the status tells only which pixels are in the region

    @classmethod
    def empty(cls, shape: tuple[int, ...], has_status: bool) -> "MapValues":
        values, stored = np.full((2, *shape), np.nan, np.float32)
        return cls(values, stored, np.full(shape, Status.OUTSIDE, np.float32), has_status)

    @property
    def is_mapped(self) -> Flags:
        return ~np.isnan(self.values)

    @property
    def is_non_forest(self) -> Flags:
        """With no status band, every blank pixel in the region counts as non-forest.

        That is right at plots: they have all their features, so only the mask can blank them.
        """
        if self.has_status:
            return (self.status == Status.NON_FOREST) | (self.status == Status.NO_MASK_DATA)
        return ~self.is_mapped & (self.status > Status.OUTSIDE)

    def __getitem__(self, where: Any) -> "MapValues":
        parts = self.values[where], self.stored[where], self.status[where]
        return MapValues(*parts, self.has_status)

    def __setitem__(self, where: Any, other: "MapValues") -> None:
        self.values[where], self.stored[where] = other.values, other.stored
        self.status[where] = other.status


@dataclass(frozen=True, eq=False)
class ZoneSums:
    zones: Zones
    sums: dict[int, Floats] = field(default_factory=dict)  # by key; the columns of `run_sums`
    points: dict[int, list[int]] = field(default_factory=dict)  # those that lie in each zone


@dataclass(frozen=True, eq=False)
class Sums:
    region: Floats
    by_zone: list[ZoneSums]
    points: tuple[Indices, Indices]  # rows and columns
    at_points: MapValues
    point_areas_ha: Floats
    preview: MapValues
    preview_step: int  # it has one row and column in so many


class Tally:
    """Gathers the `Sums` of a map from its tiles, which threads may add in any order."""

    def __init__(
        self,
        grid: Grid,
        has_status: bool,
        zonings: Sequence[Zones],
        points: tuple[Indices, Indices],
    ) -> None:
        self.step = math.ceil(max(grid.window.shape) / PREVIEW_SIDE)
        small = tuple(math.ceil(length / self.step) for length in grid.window.shape)
        self._preview = MapValues.empty(small, has_status)
        self._points, self._point_areas = points, np.zeros(len(points[0]))
        self._at_points = MapValues.empty(points[0].shape, has_status)
        self._by_zone, self._lock = [ZoneSums(zones) for zones in zonings], threading.Lock()
        self._tiles: dict[Window, tuple[Floats, list[tuple[Indices, Floats]]]] = {}

    def add(
        self,
        tile: Window,
        pixels: MapValues,
        areas: Floats,
        zone_runs: Sequence[tuple[Indices, Indices]],
    ) -> None:
        """`zone_runs` are the `runs` of each zoning in this tile."""
        _add_to_preview(self._preview, self.step, tile, pixels)
        here = np.flatnonzero(tile.holds(*self._points))
        rows, cols = self._points[0][here] - tile.row, self._points[1][here] - tile.col
        self._at_points[here], self._point_areas[here] = pixels[rows, cols], areas[rows, cols]

        def summed(count: int, runs: Indices) -> Floats:
            sums = np.zeros((count, COLUMNS))
            run_sums(pixels.values, pixels.status, areas, runs, sums)
            return sums

        parts = []
        for one, (keys, runs) in zip(self._by_zone, zone_runs, strict=True):
            parts.append((keys, summed(len(keys), runs)))
            with self._lock:
                for point, zone in _points_in(runs, rows, cols):
                    one.points.setdefault(int(keys[zone]), []).append(int(here[point]))
        every_row = np.tile([0, 0, 0, tile.width], (tile.height, 1))  # as the runs of one zone
        every_row[:, 1] = np.arange(tile.height)
        self._tiles[tile] = summed(1, every_row)[0], parts

    def finish(self) -> Sums:
        """No result depends on the order in which the tiles came."""
        region = np.zeros(COLUMNS)
        for tile in sorted(self._tiles):
            whole, parts = self._tiles[tile]
            region += whole
            for one, (keys, sums) in zip(self._by_zone, parts, strict=True):
                for key, row in zip(keys.tolist(), sums, strict=True):
                    one.sums[key] = one.sums.get(key, 0) + row
        at_points = self._points, self._at_points, self._point_areas
        return Sums(region, self._by_zone, *at_points, self._preview, self.step)


def sum_map(
    source: MapFile, zonings: Sequence[Zones], points: tuple[Indices, Indices], threads: int
) -> Sums:
    tally = Tally(source.grid, source.has_status, zonings, points)

    def sum_tile(tile: Window) -> Oddities:
        stored, status = source.read(tile)
        values = source.unstretch(stored).astype(np.float32) if source.unstretch else stored
        areas, runs = pixel_areas_ha(source.grid, tile), [zones.runs(tile) for zones in zonings]
        tally.add(tile, MapValues(values, stored, status, source.has_status), areas, runs)
        return Oddities.of(stored, areas)

    with one_pass_cache():
        oddities = run_tasks(f"Summing {source.path.name}", source.tiles(), sum_tile, threads)
    sums = tally.finish()
    _check(source, sums.region)
    source.check_values(sums.preview.stored, oddities, sums.region[TOTAL])
    return sums


def _add_to_preview(preview: MapValues, step: int, tile: Window, pixels: MapValues) -> None:
    """The preview has the rows and columns of the map that are multiples of `step`."""
    picked = pixels[-tile.row % step :: step, -tile.col % step :: step]
    top, left = math.ceil(tile.row / step), math.ceil(tile.col / step)
    height, width = picked.values.shape
    preview[top : top + height, left : left + width] = picked


def _points_in(runs: Indices, rows: Indices, cols: Indices) -> list[tuple[int, int]]:
    """Pairs of a point and a zone that holds it. The runs are in order of row."""
    run_rows = np.ascontiguousarray(runs[:, 1])
    firsts, lasts = np.searchsorted(run_rows, rows), np.searchsorted(run_rows, rows, "right")
    counts = lasts - firsts
    point = np.repeat(np.arange(len(rows)), counts)
    near = runs[np.arange(len(point)) + np.repeat(lasts - counts.cumsum(), counts)]
    holds = (near[:, 2] <= cols[point]) & (cols[point] < near[:, 3])
    return list(zip(point[holds].tolist(), near[holds, 0].tolist(), strict=True))


def _check(source: MapFile, region: Floats) -> None:
    counts = dict(source.manifest.pixels) if source.manifest and not source.is_clipped else {}
    counts.pop("outside", None)
    if counts and (
        counts["predicted"] != region[PREDICTED]
        or (source.has_status and sum(counts.values()) != region[IN_REGION])
    ):
        raise source.stale("pixels have been added or removed")
    if not region[PREDICTED] and source.mask and source.is_clipped:
        raise SourceError(
            f"{source.path} has no pixel with a value inside the mask {source.mask.name}. Check "
            "--mask and --mask-values."
        )
    if not region[PREDICTED]:
        raise SourceError(f"{source.path} has no pixel with a value.")
    if not np.isfinite(region).all():
        raise SourceError(
            f"Part of {source.path} is outside the valid area of its coordinate system. "
            "Crop it, or check that the coordinate system is correct."
        )
