"""The pixel grid that sampling, tiles and exports share, and how one is laid over an area."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pyproj
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from gee_agb.errors import SettingError

WGS84_ELLIPSOID = pyproj.Geod(ellps="WGS84")

WGS84 = "EPSG:4326"

Bounds = tuple[float, float, float, float]  # west, south, east, north
Indices = NDArray[np.int64]
Pixels = NDArray[np.float32]  # one layer after another, NaN where masked
Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]

# Pixel edges this near to each other, in pixels, are the same edge.
EDGE_TOLERANCE = 1e-4

MAX_PIXELS = 20_000_000_000  # all of China at 30 m


class Frozen(BaseModel):
    """Plain data that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Window(NamedTuple):
    """A rectangle of pixels. It may reach beyond the grid."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    @property
    def name(self) -> str:
        return f"r{self.row}-c{self.col}-{self.height}x{self.width}"

    def padded(self, by: int) -> "Window":
        return Window(self.row - by, self.col - by, self.height + 2 * by, self.width + 2 * by)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        top, left = self.row - outer.row, self.col - outer.col
        return slice(top, top + self.height), slice(left, left + self.width)

    def holds(self, rows: NDArray[np.number], cols: NDArray[np.number]) -> NDArray[np.bool_]:
        down, across = rows - self.row, cols - self.col
        return (down >= 0) & (down < self.height) & (across >= 0) & (across < self.width)

    def overlap(self, other: "Window") -> "Window | None":
        row, col = max(self.row, other.row), max(self.col, other.col)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.col + self.width, other.col + other.width) - col
        return Window(row, col, height, width) if height > 0 and width > 0 else None

    def tiles(self, rows: int, cols: int) -> Iterator["Window"]:
        for top in range(0, self.height, rows):
            for left in range(0, self.width, cols):
                height, width = min(rows, self.height - top), min(cols, self.width - left)
                yield Window(self.row + top, self.col + left, height, width)

    def halves(self) -> tuple["Window", "Window"]:
        row, col, height, width = self
        if height >= width:
            half = height // 2
            return Window(row, col, half, width), Window(row + half, col, height - half, width)
        half = width // 2
        return Window(row, col, height, half), Window(row, col + half, height, width - half)

    @classmethod
    def around(cls, rows: NDArray[np.int64], cols: NDArray[np.int64]) -> Self:
        top, left = int(rows.min()), int(cols.min())
        return cls(top, left, int(rows.max()) - top + 1, int(cols.max()) - left + 1)


class Grid(Frozen):
    """A north-up grid. Pixel sizes are positive, in the units of the CRS."""

    crs: str
    west: float
    north: float
    pixel_width: float
    pixel_height: float
    width: int
    height: int

    @property
    def transform(self) -> tuple[float, float, float, float, float, float]:
        return self.pixel_width, 0.0, self.west, 0.0, -self.pixel_height, self.north

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    def bounds(self, window: Window | None = None) -> Bounds:
        row, col, height, width = window or self.window
        (west, east), (north, south) = self.xy([row, row + height], [col, col + width])
        return float(west), float(south), float(east), float(north)

    def xy(self, rows: ArrayLike, cols: ArrayLike) -> Coordinates:
        """Map coordinates of pixel positions. A pixel's centre is at its index plus 0.5."""
        x = self.west + np.asarray(cols, dtype=np.float64) * self.pixel_width
        return x, self.north - np.asarray(rows, dtype=np.float64) * self.pixel_height

    def lonlat(self, rows: ArrayLike, cols: ArrayLike) -> Coordinates:
        return transformer(self.crs, WGS84).transform(*self.xy(rows, cols))

    def locate(self, lon: ArrayLike, lat: ArrayLike) -> Coordinates:
        """The fractional rows and columns of WGS84 points."""
        # Where an old datum has several shifts, PROJ may take another on the way back than out.
        # The difference is put right, so that a plot surveyed in the grid's datum finds its pixel.
        first = self._placed(lon, lat)
        with np.errstate(invalid="ignore"):
            drift = np.nan_to_num(first - self._placed(*self.lonlat(*first)), posinf=0, neginf=0)
        rows, cols = first + np.where(np.abs(drift) > EDGE_TOLERANCE, drift, 0)
        return rows, cols

    def _placed(self, lon: ArrayLike, lat: ArrayLike) -> NDArray[np.float64]:
        x, y = transformer(WGS84, self.crs).transform(np.asarray(lon), np.asarray(lat))
        return np.array([(self.north - y) / self.pixel_height, (x - self.west) / self.pixel_width])

    def pixels_under(
        self, lon: ArrayLike, lat: ArrayLike
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Rows and columns. A point on an edge belongs to the pixel east or south of it."""
        exact = np.array(self.locate(lon, lat))
        # The points may have been in this CRS before, and each trip through degrees moves them.
        drift = np.abs(self.locate(*self.lonlat(*exact)) - exact)
        rows, cols = np.floor(exact + np.nan_to_num(2 * drift, posinf=0) + 1e-7).astype(np.int64)
        return rows, cols

    def covering(self, bounds: Bounds) -> Window:
        """The least window that covers a box."""
        west, south, east, north = bounds
        col = math.floor((west - self.west) / self.pixel_width + EDGE_TOLERANCE)
        row = math.floor((self.north - north) / self.pixel_height + EDGE_TOLERANCE)
        right = math.ceil((east - self.west) / self.pixel_width - EDGE_TOLERANCE)
        bottom = math.ceil((self.north - south) / self.pixel_height - EDGE_TOLERANCE)
        return Window(row, col, max(bottom - row, 1), max(right - col, 1))

    def part(self, window: Window) -> "Grid":
        """The same lattice of pixels, over another extent."""
        west, _, _, north = self.bounds(window)
        extent = {"west": west, "north": north, "width": window.width, "height": window.height}
        return self.model_copy(update=extent)

    def middle(self) -> tuple[float, float]:
        """In longitude and latitude."""
        lon, lat = self.lonlat([self.height / 2], [self.width / 2])
        return float(lon[0]), float(lat[0])

    def ground_size_m(self) -> tuple[float, float]:
        """The true width and height of the middle pixel."""
        row, col = self.height / 2, self.width / 2
        lon, lat = self.lonlat([row, row, row + 1], [col, col + 1, col])
        _, _, (across, down) = WGS84_ELLIPSOID.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
        return float(across), float(down)


@cache
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    if source == target:
        return bounds
    return transformer(source, target).transform_bounds(*bounds, densify_pts=51)


@cache
def same_crs(one: str, other: str) -> bool:
    return one == other or pyproj.CRS(one).equals(other, ignore_axis_order=True)


def named_crs(text: str) -> str:
    try:
        crs = pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        raise SettingError(f"--grid-crs '{text}' is not a CRS such as EPSG:32649.") from None
    code = crs.to_epsg(min_confidence=90)
    return f"EPSG:{code}" if code else crs.to_wkt("WKT1_GDAL")


def utm_crs(bounds: Bounds, crs: str = WGS84) -> str:
    west, south, east, north = transform_bounds(bounds, crs, WGS84)
    zone = min(int(((west + east) / 2 + 180) // 6) + 1, 60)
    return f"EPSG:{(32600 if south + north >= 0 else 32700) + zone}"


def in_map_units(crs: str, bounds: Bounds, size_m: tuple[float, float]) -> tuple[float, float]:
    """A pixel's width and height on the ground, in a CRS's units at the middle of a box."""
    west, south, east, north = bounds
    unit = 1e-4 if pyproj.CRS(crs).is_geographic else 1.0
    probe = lattice(crs, ((west + east) / 2, (south + north) / 2), (unit, unit))
    across, down = (metres / unit for metres in probe.ground_size_m())
    if abs(across - 1) < 0.01 and abs(down - 1) < 0.01:  # a metre on the map counts as a metre
        return size_m
    return float(f"{size_m[0] / across:.6g}"), float(f"{size_m[1] / down:.6g}")


def lattice(crs: str, corner: tuple[float, float], size: tuple[float, float]) -> Grid:
    """One pixel, which fixes where all the others lie."""
    (west, north), (width, height) = corner, size
    return Grid(
        crs=crs, west=west, north=north, pixel_width=width, pixel_height=height, width=1, height=1
    )


def spanning(pixels: Grid, bounds: Bounds) -> Grid:
    """The part of a lattice that covers a box."""
    if not all(map(math.isfinite, bounds)):
        raise SettingError(f"The region does not fit in {pixels.crs}. Choose a --grid-crs.")
    window = pixels.covering(bounds)
    if window.size > MAX_PIXELS:
        raise SettingError(
            f"The grid would have {window.size:,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Choose a smaller --region or a coarser --scale."
        )
    return pixels.part(window)


def join_halves(window: Window, first: Pixels, second: Pixels) -> Pixels:
    """Put the results for `window.halves()` together."""
    return np.concatenate([first, second], axis=-2 if window.height >= window.width else -1)
