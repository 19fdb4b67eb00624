"""GLAS footprints as training plots, by the Qilian study's chain.

The waveform's extent is corrected for slope to a canopy height, and a curve turns that into
biomass. Both are fitted on the footprints in which a field plot lies.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.polynomial.polynomial import polyfit, polyval

from gee_agb.errors import PlotError
from gee_agb.plots.lidar.footprints import read_footprints
from gee_agb.plots.lidar.quality import field, glas_quality
from gee_agb.plots.plots import PLOT, Plots
from gee_agb.plots.settings import LidarSettings
from gee_agb.tables.cells import numbers
from gee_agb.tables.read import Table, given_or_found
from gee_agb.tables.status import OK, first_reason, flag

LONGEST_EXTENT_M = 150

_DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
_PLOTS_PER_COEFFICIENT = 3

LIGHT_M_PER_NS = 0.299792458
SURVEYED = "surveyed, so its field plot is used"
_LEAST_PLOTS = 8  # a slope class or elevation band with fewer uses the fit to all of them
_LOWEST_CANOPY_M = 2
_BAND_M = 1000
_EARTH_RADIUS_M = 6_371_000


@dataclass(frozen=True)
class Geolocation:
    """GLAS against the DEM. The offset is mostly the geoid's, and is not in the RMSE."""

    footprints: int
    offset_m: float
    rmse_m: float
    r2: float


@dataclass(frozen=True)
class Curve:
    form: str  # linear, quadratic, cubic, logarithmic, power or exponential
    coefficients: tuple[float, ...]  # the constant, or the factor, first
    lowest_m: float
    highest_m: float
    plots: int = 0
    adjusted_r2: float = float("nan")

    def __call__(self, height: np.ndarray) -> np.ndarray:
        held = np.clip(height, self.lowest_m, self.highest_m)
        return np.maximum(_value(self.form, np.array(self.coefficients), held), 0)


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


def measure_footprints(
    table: pd.DataFrame, frame: pd.DataFrame, settings: LidarSettings
) -> tuple[pd.DataFrame, pd.Series, Geolocation | None]:
    """Each footprint's extent, slope and elevation, and whether they can be trusted."""
    extent = _extent(table)
    status = first_reason(frame["status"], glas_quality(table))
    status = flag(status, ~extent.between(0, LONGEST_EXTENT_M), "no waveform extent")
    slope = field(table, "slope", "slope_deg", "坡度")
    elevation = field(table, "d_elev", "elevation", "elevation_m", "glas_z", "海拔", "高程")
    geolocation = None
    if settings.dem:
        from gee_agb.plots.lidar.ground import footprint_terrain

        ground = footprint_terrain(settings.dem, _ellipses(table, frame, settings))
        status = flag(status, ground["slope"].isna(), "outside the DEM")
        if elevation is not None and (status == OK).sum() > 2:
            gap = elevation - ground["elevation"]
            gap -= (offset := gap[status == OK].median())
            status = flag(status, ~(gap.abs() <= settings.glas_dem_gap), "far from the DEM")
            kept = status == OK
            r2 = elevation[kept].corr(ground["elevation"][kept]) ** 2
            geolocation = Geolocation(int(kept.sum()), offset, np.sqrt((gap[kept] ** 2).mean()), r2)
        slope = ground["slope"] if slope is None else slope.fillna(ground["slope"])
        elevation = ground["elevation"]
    if slope is None or elevation is None:
        raise PlotError("--glas needs --dem, or columns named slope (in degrees) and elevation.")
    status = flag(status, ~slope.between(0, 75) | elevation.isna(), "no slope or elevation")
    shots = frame[["lon", "lat"]].assign(extent=extent, slope=slope, elevation=elevation)
    return shots, status, geolocation


def _extent(table: pd.DataFrame) -> pd.Series:
    if (extent := field(table, "extent", "extent_m", "waveform_extent")) is not None:
        return extent
    top, ground = field(table, "d_SigBegOff"), field(table, "d_gpCntRngOff")
    if top is None or ground is None:
        raise PlotError(
            "The --glas table needs a column extent: the distance in metres from the start of the "
            "waveform to its ground peak. Or give GLA14's columns d_SigBegOff and d_gpCntRngOff, "
            "for the ground peak."
        )
    extent = top - ground
    return extent if extent.median() > 0 else -extent  # ranges run downwards, elevations upwards


def _ellipses(table: pd.DataFrame, frame: pd.DataFrame, settings: LidarSettings) -> pd.DataFrame:
    """Footprints are circles, unless the table gives their axes and azimuth."""
    ellipses = frame[["lon", "lat"]].assign(major=np.nan, minor=np.nan, azimuth=np.nan)
    for column, name in (("major", "semi_major"), ("minor", "semi_minor"), ("azimuth", "azimuth")):
        if (values := field(table, name)) is not None:
            ellipses[column] = (
                values if column == "azimuth" else values.where(values.between(1, 250))
            )
    radius = settings.glas_diameter / 2
    return ellipses.fillna({"major": radius, "minor": radius, "azimuth": 0})


def canopy_height(
    extent: np.ndarray, slope: np.ndarray, a: float, b: float, settings: LidarSettings
) -> np.ndarray:
    """The extent, less what the slope and the pulse's own length add to it."""
    ground = settings.glas_diameter * np.tan(np.radians(slope)) / 2
    return extent - (a * (ground + LIGHT_M_PER_NS * settings.glas_pulse / 2) + b)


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
            f"Only {len(measured)} of {len(shots):,} valid GLAS footprints contain a field plot "
            f"with a canopy height. The fit needs {_LEAST_PLOTS}. A plot's centre must be within "
            f"{settings.glas_diameter / 2:g} m of the footprint's centre."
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
    if np.ptp(slope) < 1:  # too little range to fit `a`, which keeps its physical value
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
    """Each surveyed footprint's height and biomass, from five-fold cross-validation."""
    folds = surveyed["slope"].rank(method="first") % 5
    parts = []
    for _, part in surveyed.groupby(folds):
        slope_fits, curves = _fit(surveyed.drop(part.index), edges, settings)
        height = _heights(part, slope_fits, settings)
        values, _ = _values(height, part["elevation"], curves)
        parts.append(pd.DataFrame({"height": height, "value": values}))
    return pd.concat(parts)


def best_curve(height: np.ndarray, biomass: np.ndarray) -> Curve:
    """The form with the highest adjusted R², all judged on biomass itself. Heights are positive."""
    count, curves = len(height), []
    for form in (*_DEGREES, "logarithmic", "power", "exponential"):
        size = _DEGREES.get(form, 1) + 1
        if size > 2 and len(np.unique(height)) < _PLOTS_PER_COEFFICIENT * size:
            continue
        coefficients = _fit_curve(form, height, biomass)
        errors = biomass - _value(form, coefficients, height)
        unexplained = (errors @ errors) / (count - size) / max(biomass.var(ddof=1), 1e-12)
        limits = float(height.min()), float(height.max())
        curves.append(Curve(form, tuple(coefficients.tolist()), *limits, count, 1 - unexplained))
    # Rounded, so that an exact fit goes to the simplest form that gives it.
    return max(curves, key=lambda curve: (round(curve.adjusted_r2, 9), -len(curve.coefficients)))


def _value(form: str, coefficients: np.ndarray, height: np.ndarray) -> np.ndarray:
    if form == "power":
        return coefficients[0] * height ** coefficients[1]
    if form == "exponential":
        return coefficients[0] * np.exp(coefficients[1] * height)
    return polyval(np.log(height) if form == "logarithmic" else height, coefficients)


def _fit_curve(form: str, height: np.ndarray, biomass: np.ndarray) -> np.ndarray:
    from scipy.optimize import least_squares

    x = np.log(height) if form in ("logarithmic", "power") else height
    if form not in ("power", "exponential"):
        return polyfit(x, biomass, _DEGREES.get(form, 1))
    intercept, slope = polyfit(x, np.log(np.maximum(biomass, 1)), 1)
    start = [np.exp(intercept), slope]
    return least_squares(lambda c: _value(form, c, height) - biomass, start, method="lm").x
