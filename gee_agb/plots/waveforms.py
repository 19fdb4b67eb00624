"""What a GLAS footprint measured, and whether the DEM bears it out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots.checks import OK, first_reason, flag
from gee_agb.plots.quality import field, glas_quality
from gee_agb.plots.settings import LidarSettings

LONGEST_EXTENT_M = 150


@dataclass(frozen=True)
class Geolocation:
    """GLAS against the DEM. The offset is mostly the geoid's, and is not in the RMSE."""

    footprints: int
    offset_m: float
    rmse_m: float
    r2: float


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
        from gee_agb.plots.terrain import footprint_terrain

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
            "The --glas table needs a column extent, the metres from the waveform's start to its "
            "ground peak, or GLA14's d_SigBegOff and d_gpCntRngOff (the ground peak's)."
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
