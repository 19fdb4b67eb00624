"""Elevation and slope of the ground in lidar footprints, from the user's DEM."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.files import PathLike
from gee_agb.geo.grid import WGS84_ELLIPSOID, Grid, Window
from gee_agb.geo.headers import single_band
from gee_agb.geo.mosaic import whole_grid
from gee_agb.geo.resample import GridReader
from gee_agb.progress import progress

_TILE = 512
_BATCH_CELLS = 2_000_000
_LAND_M = (-450, 8900)  # anything else is an undeclared nodata value


def footprint_weights(
    east: np.ndarray, north: np.ndarray, major: np.ndarray, minor: np.ndarray, azimuth: np.ndarray
) -> np.ndarray:
    """The laser's weight at offsets in metres, by the Qilian study's equations 1 to 3.

    `major` and `minor` are the semi-axes. The weight falls from 1 to 1/e² at the rim.
    """
    sin, cos = np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))
    along, across = east * sin + north * cos, north * sin - east * cos
    return np.exp(-2 * np.hypot(along / major, across / minor))


def footprint_terrain(dem: PathLike, footprints: pd.DataFrame) -> pd.DataFrame:
    """`elevation` in m and `slope` in degrees; NaN where the DEM has no data.

    `footprints` has `lon`, `lat`, the semi-axes `major` and `minor` in metres, and `azimuth`.
    """
    result = pd.DataFrame(np.nan, index=footprints.index, columns=["elevation", "slope"])
    band = single_band([str(dem)], "--dem")
    grid = whole_grid(band)
    read = partial(GridReader(grid).read, band, resampling="nearest")
    shots = _in_pixels(grid, footprints.dropna(subset=["lon", "lat"]))
    with progress("Reading the DEM", len(shots)) as advance:
        for _, tile in shots.groupby([shots["col"] // _TILE, shots["row"] // _TILE]):
            result.loc[tile.index] = _tile_terrain(read, tile.rename_axis(None))
            advance(len(tile))
    if result["elevation"].isna().all():
        raise PlotError(f"{dem} has no data at any footprint. Check that it covers them.")
    return result


def _in_pixels(grid: Grid, footprints: pd.DataFrame) -> pd.DataFrame:
    """The footprints on the raster, each with the pixels that a metre east and north spans there.

    Measuring that on the ground serves degrees, Web Mercator and south-up rasters alike.
    """
    lon, lat = footprints["lon"].to_numpy(), footprints["lat"].to_numpy()

    def pixel(azimuth: float, metres: float) -> np.ndarray:
        steps = np.full(len(lon), azimuth), np.full(len(lon), metres)
        moved = WGS84_ELLIPSOID.fwd(lon, lat, *steps)[:2]
        return np.array(grid.locate(*moved)[::-1])

    with np.errstate(invalid="ignore"):
        centre = pixel(0, 0)
        (col_e, row_e), (col_n, row_n) = pixel(90, 1) - centre, pixel(0, 1) - centre
    col, row = centre
    shots = footprints.assign(col=col, row=row, col_e=col_e, row_e=row_e, col_n=col_n, row_n=row_n)
    shots = shots.rename_axis(None)
    return shots[grid.window.holds(row, col)]


def _tile_terrain(read: Callable[[Window], np.ndarray], shots: pd.DataFrame) -> np.ndarray:
    per_metre = np.maximum(np.hypot(shots.col_e, shots.col_n), np.hypot(shots.row_e, shots.row_n))
    reach = int(np.ceil((shots["major"] * per_metre).max())) + 1
    left, top = int(shots["col"].min()) - reach, int(shots["row"].min()) - reach
    right, bottom = int(shots["col"].max()) + reach + 1, int(shots["row"].max()) + reach + 1
    ground = read(Window(top, left, bottom - top, right - left)).astype(float)
    ground[(ground < _LAND_M[0]) | (ground > _LAND_M[1])] = np.nan

    shots = shots.assign(col=shots["col"] - left, row=shots["row"] - top)
    step = max(1, _BATCH_CELLS // (2 * reach + 1) ** 2)
    batches = (shots.iloc[start : start + step] for start in range(0, len(shots), step))
    return np.concatenate([_terrain(ground, batch, reach) for batch in batches])


def _terrain(ground: np.ndarray, shots: pd.DataFrame, reach: int) -> np.ndarray:
    shot = {name: column.to_numpy()[:, None] for name, column in shots.items()}
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, 1, -1)
    rows, cols = shot["row"].astype(int) + down, shot["col"].astype(int) + right
    z = ground[rows, cols]
    d_col, d_row = cols + 0.5 - shot["col"], rows + 0.5 - shot["row"]
    determinant = shot["col_e"] * shot["row_n"] - shot["col_n"] * shot["row_e"]
    east = (d_col * shot["row_n"] - d_row * shot["col_n"]) / determinant
    north = (d_row * shot["col_e"] - d_col * shot["row_e"]) / determinant

    weights = footprint_weights(east, north, shot["major"], shot["minor"], shot["azimuth"])
    steps, has_data = np.maximum(abs(down), abs(right)), np.isfinite(z)
    within = weights >= np.exp(-2)
    within |= (steps == 0) & ~within.any(axis=1, keepdims=True)  # a pixel wider than the footprint
    with np.errstate(invalid="ignore", divide="ignore"):
        elevation = _mean(z, weights * (within & has_data))
        # The slope of the plane through the footprint's pixels, and at least the nearest nine.
        used = (within | (steps <= 1)) & has_data
        x, y, z = (values - _mean(values, used)[:, None] for values in (east, north, z))
        xx, xy, yy, xz, yz = (_mean(p, used) for p in (x * x, x * y, y * y, x * z, y * z))
        rise = np.hypot(xz * yy - yz * xy, yz * xx - xz * xy) / (xx * yy - xy**2)
    slope = np.where(used.sum(axis=1) >= 4, np.degrees(np.arctan(rise)), np.nan)
    return np.column_stack([elevation, np.where(np.isnan(elevation), np.nan, slope)])


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.where(weights > 0, values * weights, 0).sum(axis=1) / weights.sum(axis=1)
