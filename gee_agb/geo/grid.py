"""The pixel grid that sampling, tiles and exports share, and how one is laid over an area."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyproj
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from gee_agb.errors import SettingError
from gee_agb.stored import Frozen, added

WGS84_ELLIPSOID = pyproj.Geod(ellps="WGS84")

WGS84 = "EPSG:4326"

Bounds = tuple[float, float, float, float]  # west, south, east, north
Indices = NDArray[np.int64]
Pixels = NDArray[np.float32]  # one layer after another, NaN where masked
Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]

# Pixel edges this near to each other, in pixels, are the same edge.
EDGE_TOLERANCE = 1e-4

MAX_PIXELS = 20_000_000_000  # all of China at 30 m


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

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.row, self.row + self.height), (self.col, self.col + self.width)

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
    """Where pixels lie. Pixel sizes are in the units of the CRS.

    A Stack's grid is north up. A user's file may be south up, which makes `pixel_height` negative,
    or rotated. Then `west` and `north` are only the corner of its first pixel.
    """

    crs: str
    west: float
    north: float
    pixel_width: float
    pixel_height: float
    width: int
    height: int
    rotation: tuple[float, float] = added((0.0, 0.0))  # the change of x a row, and of y a column

    @model_validator(mode="after")
    def _is_on_earth(self) -> Self:
        if not (all(map(math.isfinite, self.transform)) and self.affine.determinant):
            raise ValueError("the pixels have no size")
        if min(self.width, self.height) < 1 or not is_map_crs(self.crs):
            raise ValueError("the grid is empty, or its coordinate system is not that of a map")
        return self

    @classmethod
    def from_affine(cls, crs: str, affine: Affine, height: int, width: int) -> "Grid":
        a, b, c, d, e, f = affine[:6]
        sizes = {"pixel_width": a, "pixel_height": -e, "width": width, "height": height}
        return cls.model_validate({"crs": crs, "west": c, "north": f, "rotation": (b, d)} | sizes)

    @property
    def transform(self) -> tuple[float, float, float, float, float, float]:
        (b, d), a, e = self.rotation, self.pixel_width, -self.pixel_height
        return a, b, self.west, d, e, self.north

    @property
    def affine(self) -> Affine:
        return Affine(*self.transform)

    @property
    def is_north_up(self) -> bool:
        return not any(self.rotation) and self.pixel_width > 0 < self.pixel_height

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    def bounds(self, window: Window | None = None) -> Bounds:
        row, col, height, width = window or self.window
        x, y = self.xy([row, row + height] * 2, [col, col, col + width, col + width])
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def xy(self, rows: ArrayLike, cols: ArrayLike) -> Coordinates:
        """Map coordinates of pixel positions. A pixel's centre is at its index plus 0.5."""
        rows, cols = np.asarray(rows, np.float64), np.asarray(cols, np.float64)
        x, y = self.west + cols * self.pixel_width, self.north - rows * self.pixel_height
        if any(self.rotation):
            return x + rows * self.rotation[0], y + cols * self.rotation[1]
        return x, y

    def rowcol(self, x: Any, y: Any) -> Coordinates:
        """The fractional rows and columns of map coordinates."""
        a, b, c, d, e, f = (~self.affine)[:6]
        return d * x + e * y + f, a * x + b * y + c

    def to_pixels(self, shapes: Any) -> Any:
        """Shapes in the grid's CRS, with columns and rows as their coordinates."""
        import shapely

        return shapely.transform(shapes, lambda x, y: self.rowcol(x, y)[::-1], interleaved=False)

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
        if is_in_degrees(self.crs):
            x = near_longitude(x, self.longitude)
        if any(self.rotation):
            return np.array(self.rowcol(x, y))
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
        west, north = map(float, self.xy(window.row, window.col))
        extent = {"west": west, "north": north, "width": window.width, "height": window.height}
        return self.model_copy(update=extent)

    def window_of(self, other: "Grid") -> Window | None:
        """Where another grid lies in this one, if their pixels line up."""
        if not same_crs(self.crs, other.crs):
            return None
        down, across = np.array([0, 0, other.height]), np.array([0, other.width, 0])
        rows, cols = self.rowcol(*other.xy(down, across))
        row, col = round(rows[0]), round(cols[0])
        error = np.abs([rows - down - row, cols - across - col]).max()
        return Window(row, col, other.height, other.width) if error < 10 * EDGE_TOLERANCE else None

    @property
    def longitude(self) -> float:
        """Of the middle of a grid in degrees. It may be beyond 180."""
        return float(self.xy(self.height / 2, self.width / 2)[0])

    def beside(self, other: "Grid") -> "Grid":
        """This grid, moved by whole turns of the Earth to lie nearest another in degrees."""
        if not (is_in_degrees(self.crs) and is_in_degrees(other.crs)):
            return self
        turn = 360 * round((other.longitude - self.longitude) / 360)
        return self.model_copy(update={"west": self.west + turn}) if turn else self

    def bounds_of(self, other: "Grid") -> Bounds:
        """Another grid's extent in this one's CRS, on this one's side of the antimeridian."""
        box = other.bounds()
        if is_in_degrees(other.crs) and not is_in_degrees(self.crs):
            # A projection cannot hold the whole Earth, so a global raster is first cut down.
            west, south, east, north = bounds_in_degrees(self)
            turn = 360 * round(((west + east) / 2 - other.longitude) / 360)
            if box[2] - box[0] >= 360:
                box = -math.inf, box[1], math.inf, box[3]
            near = np.array([west - turn, south, east - turn, north]) + 30 * np.array(
                [-1, -1, 1, 1]
            )
            box = tuple(np.clip(box, np.tile(near[:2], 2), np.tile(near[2:], 2)).tolist())
        west, south, east, north = transform_bounds(box, other.crs, self.crs)
        if not is_in_degrees(self.crs):
            return west, south, east, north
        turn = 360 * round((self.longitude - (west + east) / 2) / 360)
        spare = 180 if east - west >= 360 else 0  # a global raster has no edge
        return west + turn - spare, south, east + turn + spare, north

    def north_up(self) -> "Grid":
        """A grid with pixels of the same size over the same extent, with north at its top."""
        a, b, _, d, e, _ = self.transform
        west, _, _, north = bounds = self.bounds()
        pixels = lattice(self.crs, (west, north), (math.hypot(a, d), math.hypot(b, e)))
        return pixels.part(pixels.covering(bounds))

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

    def nominal_size_m(self) -> tuple[float, float]:
        """The size to tell the user. A 30 m raster is not said to have pixels of 29.9 m."""
        own, ground = (abs(self.pixel_width), abs(self.pixel_height)), self.ground_size_m()
        return own if np.allclose(own, ground, 0.02, 0) else ground


@cache
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    """A box in degrees that crosses the antimeridian ends east of 180, so that west < east."""
    if source == target:
        return bounds
    west, south, east, north = transformer(source, target).transform_bounds(*bounds, densify_pts=51)
    return west, south, east + 360 if east < west and is_in_degrees(target) else east, north


@lru_cache(maxsize=64)
def bounds_in_degrees(grid: Grid) -> Bounds:
    bounds = grid.bounds()
    return bounds if is_in_degrees(grid.crs) else transform_bounds(bounds, grid.crs, WGS84)


def near_longitude(lon: Any, middle: float) -> Any:
    """The same longitudes, moved by whole turns of the Earth to lie nearest another."""
    with np.errstate(invalid="ignore"):
        return lon - 360 * np.round((lon - middle) / 360)


@cache
def is_in_degrees(crs: str) -> bool:
    return pyproj.CRS(crs).is_geographic


@cache
def is_map_crs(crs: str) -> bool:
    """Whether it gives places on the Earth's surface, unlike a system of heights."""
    try:
        return is_in_degrees(crs) or pyproj.CRS(crs).is_projected
    except pyproj.exceptions.CRSError:
        return False


@cache
def same_crs(one: str, other: str) -> bool:
    return one == other or pyproj.CRS(one).equals(other, ignore_axis_order=True)


def named_crs(text: str) -> str:
    if not is_map_crs(text):
        raise SettingError(
            f"--grid-crs '{text}' is not a map's coordinate system. Give a code such as EPSG:32649."
        )
    crs = pyproj.CRS(text)
    code = crs.to_epsg(min_confidence=90)
    return f"EPSG:{code}" if code else crs.to_wkt("WKT1_GDAL")


def utm_crs(bounds: Bounds, crs: str = WGS84) -> str:
    west, south, east, north = transform_bounds(bounds, crs, WGS84)
    zone = int(((west + east) / 2 + 180) // 6) % 60 + 1
    return f"EPSG:{(32600 if south + north >= 0 else 32700) + zone}"


def in_map_units(crs: str, bounds: Bounds, size_m: tuple[float, float]) -> tuple[float, float]:
    """A pixel's width and height on the ground, in a CRS's units at the middle of a box."""
    west, south, east, north = bounds
    unit = 1e-4 if is_in_degrees(crs) else 1.0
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
        raise SettingError(
            f"The region does not fit in the coordinate system {pixels.crs}. Choose another with "
            "--grid-crs."
        )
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


def pixel_areas_ha(grid: Grid, window: Window) -> NDArray[np.float64]:
    """Each pixel's true area on the ellipsoid, whatever the CRS."""
    # Area changes so slowly across a map that a few pixels' worth can be interpolated.
    nodes = [np.linspace(0, length - 1, min(length, 17)) for length in window.shape]
    rows, cols = np.meshgrid(window.row + nodes[0], window.col + nodes[1], indexing="ij")
    middles = [grid.lonlat(rows + r, cols + c) for r, c in ((0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5))]
    bearing, _, across = WGS84_ELLIPSOID.inv(*middles[0], *middles[1])
    other_bearing, _, down = WGS84_ELLIPSOID.inv(*middles[2], *middles[3])
    areas = across * down * np.abs(np.sin(np.radians(other_bearing - bearing))) / 1e4
    to_rows, to_cols = (
        np.array([np.interp(np.arange(length), at, one) for one in np.eye(len(at))])
        for length, at in zip(window.shape, nodes, strict=True)
    )
    return np.asarray(to_rows.T @ areas @ to_cols)


def overlap(one: Bounds, other: Bounds) -> bool:
    (west, south), (east, north) = map(max, one[:2], other[:2]), map(min, one[2:], other[2:])
    return west < east and south < north


def same_pixel_size(one: Grid, other: Grid) -> bool:
    if same_crs(one.crs, other.crs):
        pairs = [(one.pixel_width, other.pixel_width), (one.pixel_height, other.pixel_height)]
    else:
        pairs = list(zip(one.ground_size_m(), other.ground_size_m(), strict=True))
    return all(abs(a / b - 1) < 0.02 for a, b in pairs)
