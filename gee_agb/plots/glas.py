"""GLAS footprints as training plots, by the Qilian study's chain.

The waveform's extent is corrected for slope to a canopy height, and a curve turns that into
biomass. Both are fitted on the footprints in which a field plot lies.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.cells import numbers
from gee_agb.plots.checks import OK, flag
from gee_agb.plots.curves import Curve, best_curve
from gee_agb.plots.footprints import read_footprints
from gee_agb.plots.plots import PLOT, Plots
from gee_agb.plots.reading import Table, given_or_found
from gee_agb.plots.settings import LidarSettings
from gee_agb.plots.waveforms import LONGEST_EXTENT_M, Geolocation, measure_footprints

LIGHT_M_PER_NS = 0.299792458
SURVEYED = "surveyed, so its field plot is used"
_LEAST_PLOTS = 8  # a slope class or elevation band with fewer uses the fit to all of them
_LOWEST_CANOPY_M = 2
_BAND_M = 1000
_EARTH_RADIUS_M = 6_371_000


@dataclass(frozen=True)
class SlopeFit:
    slopes: tuple[float, float]  # degrees
    a: float
    b: float
    plots: int  # in the class
    is_pooled: bool


@dataclass(frozen=True)
class BandCurve:
    elevations: tuple[float, float]
    curve: Curve
    is_pooled: bool

    @property
    def label(self) -> str:
        low, high = self.elevations
        if np.isinf(low):
            return "all elevations" if np.isinf(high) else f"below {high:g} m"
        return f"from {low:g} m" if np.isinf(high) else f"{low:g} to {high:g} m"


@dataclass(frozen=True)
class GlasFit:
    """Errors are of surveyed footprints, each held out from the fit that predicts it."""

    slope_fits: list[SlopeFit]
    curves: list[BandCurve]
    geolocation: Geolocation | None
    extent_rmse_m: float
    height_rmse_m: float
    biomass_rmse: float
    held_at_limit: int  # footprints taller or shorter than any that their curve was fitted on
    surveyed: pd.DataFrame  # extent, slope, elevation, field_height, height, value


def canopy_height(
    extent: np.ndarray, slope: np.ndarray, a: float, b: float, settings: LidarSettings
) -> np.ndarray:
    """The extent, less what the slope and the pulse's own length add to it."""
    ground = settings.glas_diameter * np.tan(np.radians(slope)) / 2
    return extent - (a * (ground + LIGHT_M_PER_NS * settings.glas_pulse / 2) + b)


def glas_plots(
    source: Table, plots: Plots, settings: LidarSettings, within: shapely.Geometry | None = None
) -> tuple[pd.DataFrame, GlasFit]:
    """A row for each footprint, with the plots' target if it is sound and was not surveyed."""
    table, frame = read_footprints(source, "glas", within)
    shots, status, geolocation = measure_footprints(table, frame, settings)
    surveyed = _surveyed(shots[status == OK], plots, settings)
    status = flag(status, status.index.isin(surveyed.index), SURVEYED)

    edges = sorted(settings.elevation_bands) or _default_bands(shots["elevation"][status == OK])
    slope_fits, curves = _fit(surveyed, edges, settings)
    height = _heights(shots, slope_fits, settings)
    status = flag(status, height < _LOWEST_CANOPY_M, "no canopy")
    values, is_held = _values(height, shots["elevation"], curves)

    held_out = _held_out(surveyed, edges, settings)
    errors = (
        surveyed["extent"] - surveyed["field_height"],
        held_out["height"] - surveyed["field_height"],
        held_out["value"] - surveyed["value"],
    )
    extent_rmse, height_rmse, biomass_rmse = (float(np.sqrt((e**2).mean())) for e in errors)
    is_ok = status == OK
    fit = GlasFit(
        *(slope_fits, curves, geolocation, extent_rmse, height_rmse, biomass_rmse),
        held_at_limit=int((is_held & is_ok).sum()),
        surveyed=surveyed.assign(height=height),
    )
    columns = {str(plots.target): values.where(is_ok), "lidar_height_m": height.where(is_ok)}
    return frame.assign(status=status, **columns), fit


def _surveyed(shots: pd.DataFrame, plots: Plots, settings: LidarSettings) -> pd.DataFrame:
    """The footprints that hold a field plot, with its canopy height and value."""
    from scipy.spatial import KDTree

    kept = plots.kept[plots.kept["kind"] == PLOT] if "kind" in plots.frame else plots.kept
    column = given_or_found(kept, settings.canopy_height, "canopy_height", "--canopy-height")
    if column is None:
        raise PlotError("--glas needs the plots' canopy heights. Name them with --canopy-height.")
    heights = numbers(kept[column])
    kept = kept[(heights > 0) & (heights < LONGEST_EXTENT_M) & kept["lon"].notna()]
    metres, nearest = KDTree(_on_sphere(shots)).query(_on_sphere(kept))
    is_inside = metres <= settings.glas_diameter / 2
    measured = pd.DataFrame({"field_height": heights[kept.index], "value": kept[plots.target]})
    # Several plots in one footprint are its subplots.
    measured = measured[is_inside].groupby(shots.index[nearest[is_inside]]).mean()
    if len(measured) < _LEAST_PLOTS:
        raise PlotError(
            f"Only {len(measured)} of {len(shots):,} sound GLAS footprints hold a field plot with "
            f"a canopy height, and the fit needs {_LEAST_PLOTS}. A plot's centre must lie within "
            f"{settings.glas_diameter / 2:g} m of the footprint's."
        )
    return shots.join(measured, how="inner")


def _on_sphere(points: pd.DataFrame) -> np.ndarray:
    lon, lat = np.radians(points["lon"]), np.radians(points["lat"])
    axes = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return _EARTH_RADIUS_M * np.column_stack(axes)


def _default_bands(elevation: pd.Series) -> list[float]:
    """Steps of 1000 m from the lowest footprint, as the study takes them from its lowest ground."""
    if elevation.empty:
        return []
    lowest = np.floor(elevation.min() / 10) * 10
    return np.arange(lowest + _BAND_M, elevation.max(), _BAND_M).tolist()


def _ranges(edges: list[float], lowest: float, highest: float) -> list[tuple[float, float]]:
    return list(zip([lowest, *edges], [*edges, highest], strict=True))


def _between(values: pd.Series, limits: tuple[float, float]) -> pd.Series:
    return values.between(*limits, inclusive="left")


def _fit(
    surveyed: pd.DataFrame, edges: list[float], settings: LidarSettings
) -> tuple[list[SlopeFit], list[BandCurve]]:
    slope_fits = []
    for slopes in _ranges(sorted(settings.slope_classes), 0, 90):
        own = surveyed[_between(surveyed["slope"], slopes)]
        is_pooled = len(own) < _LEAST_PLOTS or np.ptp(own["slope"]) < 1
        a, b = _coefficients(surveyed if is_pooled else own, settings)
        slope_fits.append(SlopeFit(slopes, a, b, len(own), bool(is_pooled)))

    height = _heights(surveyed, slope_fits, settings).clip(lower=0.5)
    curves = []
    for elevations in _ranges(edges, -np.inf, np.inf):
        rows = _between(surveyed["elevation"], elevations)
        is_pooled = rows.sum() < _LEAST_PLOTS
        rows |= is_pooled
        curve = best_curve(height[rows].to_numpy(), surveyed["value"][rows].to_numpy())
        curves.append(BandCurve(elevations, curve, bool(is_pooled)))
    return slope_fits, curves


def _coefficients(surveyed: pd.DataFrame, settings: LidarSettings) -> tuple[float, float]:
    """By Levenberg-Marquardt, on each footprint's own slope: one slope cannot tell a from b."""
    from scipy.optimize import least_squares

    extent, slope, measured = surveyed[["extent", "slope", "field_height"]].to_numpy().T
    if np.ptp(slope) < 1:  # so a keeps its physical value
        return 1.0, float(np.mean(canopy_height(extent, slope, 1, 0, settings) - measured))
    fit = least_squares(
        lambda ab: canopy_height(extent, slope, ab[0], ab[1], settings) - measured,
        [1.0, 0.0],
        method="lm",
    )
    return float(fit.x[0]), float(fit.x[1])


def _heights(shots: pd.DataFrame, fits: list[SlopeFit], settings: LidarSettings) -> pd.Series:
    height = pd.Series(np.nan, index=shots.index)
    for fit in fits:
        corrected = canopy_height(shots["extent"], shots["slope"], fit.a, fit.b, settings)
        height = height.mask(_between(shots["slope"], fit.slopes), corrected)
    return height


def _values(
    height: pd.Series, elevation: pd.Series, curves: list[BandCurve]
) -> tuple[pd.Series, pd.Series]:
    """Each footprint's biomass, and whether its height was held at a limit of its curve."""
    values, is_held = pd.Series(np.nan, index=height.index), pd.Series(False, index=height.index)
    for band in curves:
        rows = _between(elevation, band.elevations)
        values = values.mask(rows, band.curve(height))
        is_held |= rows & ~height.between(band.curve.lowest_m, band.curve.highest_m)
    return values, is_held


def _held_out(surveyed: pd.DataFrame, edges: list[float], settings: LidarSettings) -> pd.DataFrame:
    """Each surveyed footprint's height and biomass, by the chain fitted without its fifth."""
    folds = surveyed["slope"].rank(method="first") % 5
    parts = []
    for _, part in surveyed.groupby(folds):
        slope_fits, curves = _fit(surveyed.drop(part.index), edges, settings)
        height = _heights(part, slope_fits, settings)
        values, _ = _values(height, part["elevation"], curves)
        parts.append(pd.DataFrame({"height": height, "value": values}))
    return pd.concat(parts)
