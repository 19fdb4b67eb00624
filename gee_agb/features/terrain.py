"""Slope, aspect and topographic correction, in true metres and from true north on any grid."""

import math
from functools import cached_property

import numpy as np

from gee_agb.features.layers import (
    Filled,
    Gradient,
    Layer,
    Position,
    SceneValue,
    apply,
    as_layer,
    where,
)
from gee_agb.geo.grid import WGS84_ELLIPSOID, Grid

TERRAIN_FEATURES = ("slope", "aspect", "northness", "eastness")

# With this C every correction factor is 1: for bands that the sun's angle does not brighten.
NO_CORRECTION = 1e9

# Below this the divisor is so small that a correction would only amplify noise.
MIN_DIVISOR = 0.05

_DEGREE = 4  # of the polynomials in `_pixels_per_metre`


class Terrain:
    def __init__(self, elevation: Layer, grid: Grid) -> None:
        by_col, by_row = Gradient(elevation, "x"), Gradient(elevation, "y")
        col_east, row_east, col_north, row_north = _pixels_per_metre(grid)
        self._rise_east = by_col * col_east + by_row * row_east
        self._rise_north = by_col * col_north + by_row * row_north
        self._tan_slope = (self._rise_east**2 + self._rise_north**2) ** 0.5
        self.cos_slope = 1 / (1 + self._tan_slope**2) ** 0.5

    @cached_property
    def slope(self) -> Layer:
        """Degrees."""
        return apply("arctan", self._tan_slope) * (180 / math.pi)

    @cached_property
    def aspect(self) -> Layer:
        """The way downhill, in degrees clockwise from north; 0 on flat ground."""
        degrees = apply("arctan2", self.eastness, self.northness) * (180 / math.pi)
        return where(self._tan_slope > 0, degrees + 360 * (degrees < 0), 0)

    @cached_property
    def northness(self) -> Layer:
        """The cosine of aspect; 0 on flat ground."""
        return self._downhill(self._rise_north)

    @cached_property
    def eastness(self) -> Layer:
        return self._downhill(self._rise_east)

    @cached_property
    def illumination(self) -> Layer:
        """The cosine of the angle between the scene's sun and the ground's normal."""
        zenith, azimuth = self._sun("sun_zenith"), self._sun("sun_azimuth")
        rise = self._rise_east * apply("sin", azimuth) + self._rise_north * apply("cos", azimuth)
        return (apply("cos", zenith) - apply("sin", zenith) * rise) * self.cos_slope

    def corrected(self, reflectance: Layer, band: str, method: str) -> Layer:
        """A scene's band as flat ground would show it."""
        on_flat = apply("cos", self._sun("sun_zenith"))
        if method == "scs+c":
            on_flat = on_flat * self.cos_slope  # trees grow upright, whatever the slope
        c = as_layer(0) if method == "cosine" else SceneValue(f"c_{band}")
        divisor = self.illumination + c
        return (reflectance * (on_flat + c) / divisor).only_where(divisor > MIN_DIVISOR)

    def _downhill(self, rise: Layer) -> Layer:
        return Filled(-rise / self._tan_slope, self._tan_slope * 0)

    @staticmethod
    def _sun(angle: str) -> Layer:
        return SceneValue(angle) * (math.pi / 180)


def _pixels_per_metre(grid: Grid) -> list[Layer]:
    """Columns and rows crossed by a metre due east, then by a metre due north.

    These vary slowly across a grid. As polynomials of position they need no map projection on
    the server, and are the same numbers on both engines.
    """
    span = max(grid.width, grid.height)
    v, u = (axis.ravel() for axis in np.mgrid[-1:1:9j, -1:1:9j])
    lon, lat = grid.lonlat(grid.height / 2 + v * span / 2, grid.width / 2 + u * span / 2)
    rates = []
    for azimuth in (90.0, 0.0):
        ahead, behind = (
            grid.locate(
                *WGS84_ELLIPSOID.fwd(lon, lat, np.full_like(u, azimuth), np.full_like(u, m))[:2]
            )
            for m in (50.0, -50.0)
        )
        rates += [(ahead[1] - behind[1]) / 100, (ahead[0] - behind[0]) / 100]
    powers = [(i, j) for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)]
    terms = np.column_stack([u**i * v**j for i, j in powers])
    across = (Position("x") - grid.width / 2) * (2 / span)
    down = (Position("y") - grid.height / 2) * (2 / span)
    layers = []
    for fitted in np.linalg.lstsq(terms, np.column_stack(rates))[0].T:
        weights = dict(zip(powers, fitted.tolist(), strict=True))
        by_power_of_across = [
            _horner([as_layer(weights[i, j]) for j in range(_DEGREE + 1 - i)], down)
            for i in range(_DEGREE + 1)
        ]
        layers.append(_horner(by_power_of_across, across))
    return layers


def _horner(coefficients: list[Layer], x: Layer) -> Layer:
    *lower, total = coefficients
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total
