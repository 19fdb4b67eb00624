"""Where mapped trees stand in their plots, so that a plot can be cut to a pixel."""

import math

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.geo.grid import WGS84_ELLIPSOID
from gee_agb.plots.settings import TreeSettings
from gee_agb.tables.read import find_column
from gee_agb.tables.status import measurements

_FARTHEST_M = 300  # of a tree from its plot's centre
_BY_CHANCE = 0.01  # that no tree stands in any corner that was surveyed


def position_columns(table: pd.DataFrame, settings: TreeSettings) -> list[str]:
    if len(settings.tree_polar) == 2:
        return [find_column(table, name, "--tree-polar") for name in settings.tree_polar]
    if settings.tree_x and settings.tree_y:
        x, y = settings.tree_x, settings.tree_y
        return [find_column(table, x, "--tree-x"), find_column(table, y, "--tree-y")]
    if settings.clip_square:
        raise PlotError(
            "--clip-square needs each tree's position. Give --tree-x and --tree-y, or "
            "--tree-polar AZIMUTH,DISTANCE."
        )
    return []


def distances_from_centre(
    table: pd.DataFrame, settings: TreeSettings, centres: list[tuple[pd.Series, pd.Series]]
) -> pd.Series:
    """Half the side of the smallest north-up square about the centre that holds each tree.

    Positions are offsets in metres, or are in the same form as one of the pairs of `centres`.
    """
    x, y = (measurements(table[name]) for name in position_columns(table, settings))
    if settings.tree_polar:
        east, north = y * np.sin(np.radians(x)), y * np.cos(np.radians(x))
    elif offsets := _from_centres(x, y, centres):
        east, north = offsets
    else:
        east, north = _local_offsets(x, y, settings)
    radius, side = np.hypot(east, north), settings.clip_square or 0
    if side and not settings.surveyed_radius:
        _ask_about_corners(radius.dropna(), side)
    return np.maximum(east.abs(), north.abs()).round(6)


def _ask_about_corners(radius: pd.Series, side: float) -> None:
    """Corners that lie outside a surveyed circle would count as treeless."""
    if not (farthest := radius.max()) > 0:
        return
    share = square_area_ha(side, farthest) / square_area_ha(side, None)
    if share ** len(radius) < _BY_CHANCE and share < 0.99:
        raise PlotError(
            f"No tree is more than {farthest:.1f} m from its plot's centre, so the corners of the "
            f"square were probably not surveyed. The values would then be {1 - share:.0%} too "
            f"low. Give the radius of your plots, as in --surveyed-radius {math.ceil(farthest)}. "
            f"If the whole square was surveyed, give --surveyed-radius {side:g}."
        )


def square_area_ha(side: float, surveyed_radius: float | None) -> float:
    """The square's area, or that of its part inside the surveyed circle."""
    half, radius = side / 2, surveyed_radius or math.inf
    if radius >= half * math.sqrt(2):
        return side**2 / 1e4
    half = min(half, radius)
    segment = radius**2 * math.acos(half / radius) - half * math.sqrt(radius**2 - half**2)
    return (math.pi * radius**2 - 4 * segment) / 1e4


def _from_centres(
    x: pd.Series, y: pd.Series, centres: list[tuple[pd.Series, pd.Series]]
) -> tuple[pd.Series, pd.Series] | None:
    for centre_x, centre_y in centres:
        for first, second in ((x, y), (y, x)):  # the square is the same either way round
            east, north = first - centre_x, second - centre_y
            if centre_x.abs().median() <= 360:
                azimuth, _, metres = WGS84_ELLIPSOID.inv(centre_x, centre_y, first, second)
                angle = pd.Series(np.radians(azimuth), index=x.index)
                east, north = metres * np.sin(angle), metres * np.cos(angle)
            if np.hypot(east, north).median() < _FARTHEST_M:
                return east, north
    return None


def _local_offsets(
    x: pd.Series, y: pd.Series, settings: TreeSettings
) -> tuple[pd.Series, pd.Series]:
    if not np.hypot(x, y).median() < _FARTHEST_M:
        raise PlotError(
            f"The trees' positions in '{x.name}' and '{y.name}' are not metres from the centre. "
            "They are not near their plots' coordinates either. Check --tree-x and --tree-y, and "
            "--x and --y."
        )
    if len(settings.plot_centre) == 2:
        return x - settings.plot_centre[0], y - settings.plot_centre[1]
    if x.count() >= 10 and x.min() >= 0 and y.min() >= 0:
        raise PlotError(
            f"No position in '{x.name}' and '{y.name}' is negative, so they are not measured from "
            "the plot's centre. Give the centre's position, as in --set plot_centre=15,15."
        )
    return x, y
