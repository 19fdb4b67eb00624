"""Places from columns of coordinates: decimal, projected, or degrees, minutes and seconds."""

import logging
import re

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells
from gee_agb.plots.checks import OK, check_cells, first_reason, flag
from gee_agb.plots.degrees import parse_angle
from gee_agb.plots.headers import LATITUDE, LONGITUDE, candidates, column_for, plain, words
from gee_agb.plots.locations import FILL_COORDINATES, IMPOSSIBLE, SWAPPED, Locations
from gee_agb.plots.projections import Axes, to_wgs84
from gee_agb.plots.reading import find_columns
from gee_agb.plots.settings import PlotSettings

log = logging.getLogger(__name__)

_ANGLE_PARTS = (r"\b(d|deg|degrees?)\b|度", r"\b(m|min|minutes?)\b|分", r"\b(s|sec|seconds?)\b|秒")
_NEGATIVE_NAME = (
    r"[(\[]\W*(deg\w* )?([ws]|west|south)[)\]]|°\s*[ws]\b|[ _](w|s|west|south)$|西经|南纬"
)


def coordinate_columns(
    table: pd.DataFrame, settings: PlotSettings, crs: CRS | None = None
) -> tuple[list[str], list[str]] | None:
    """The columns of each axis: one, or degrees, minutes and perhaps seconds."""
    if settings.x and settings.y:
        x, y = find_columns(table, settings.x, "--x"), find_columns(table, settings.y, "--y")
        if x == y:
            raise PlotError(f"--x and --y both name '{x[0]}'. Give each its own column.")
        return x, y
    if settings.x or settings.y:
        raise PlotError("Give --x and --y together.")
    x, y = _split_angle(table, LONGITUDE), _split_angle(table, LATITUDE)
    if x and y:
        return x, y
    pairs = [("lon", "lat"), ("x", "y")]
    for roles in pairs[::-1] if crs is not None and crs.is_projected else pairs:
        if all(candidates(table.columns, role) for role in roles):
            x, y = ([str(column_for(table.columns, role, "--x and --y"))] for role in roles)
            if table[x + y].notna().any(axis=None):
                return x, y
    return None


def locate_by_columns(
    table: pd.DataFrame,
    x_names: list[str],
    y_names: list[str],
    crs: CRS | None,
    settings: PlotSettings,
    within: shapely.Geometry | None,
) -> Locations:
    x, x_status, x_letters = _read_axis(table, x_names)
    y, y_status, y_letters = _read_axis(table, y_names)
    label = f"Columns '{x_names[0]}' and '{y_names[0]}'"
    if x_letters and y_letters and x_letters <= set("NS") and y_letters <= set("EW"):
        log.warning("%s are the wrong way round, and are read swapped.", label)
        x, y = y, x
    status = first_reason(x_status, y_status)
    status = flag(status, (x == 0) & (y == 0), FILL_COORDINATES)
    columns = {"x": tuple(x_names), "y": tuple(y_names)}
    lon, lat = pd.Series(np.nan, index=table.index), pd.Series(np.nan, index=table.index)
    if (usable := status == OK).any():
        is_bare_x = bool(candidates(x_names, "x")) and "east" not in plain(x_names[0])
        is_order_stated = bool(settings.x) or not is_bare_x
        axes = Axes(x[usable].to_numpy(), y[usable].to_numpy(), label, is_order_stated)
        convert = to_wgs84(axes, crs, settings, within)
        lon[usable], lat[usable] = convert(axes.x, axes.y)
        if (impossible := usable & ~np.isfinite(lon + lat)).any():
            other_way = np.isfinite(convert(y.to_numpy(), x.to_numpy())[0])
            status = flag(status, impossible & other_way, SWAPPED)
            status = flag(status, impossible, IMPOSSIBLE)
    return Locations(lon.where(status == OK), lat.where(status == OK), status, None, columns)


def _split_angle(table: pd.DataFrame, axis: str) -> list[str]:
    """The columns of an angle's degrees, minutes and seconds, if it has at least the first two."""
    rests = {
        name: re.sub(
            axis, " ", " ".join(re.findall(r"[^\W_]+", f"{words(name)} {_in_brackets(name)}"))
        )
        for name in table
        if re.search(rf"(?<![a-z]){axis}(?![a-z])", words(name))
    }
    degrees, minutes, seconds = (
        [name for name, rest in rests.items() if re.search(part, rest)] for part in _ANGLE_PARTS
    )
    degrees = degrees or [name for name, rest in rests.items() if not rest.strip()]
    if len(degrees) != 1 or len(minutes) != 1 or degrees == minutes:
        return []
    is_whole = (cells.numbers(table[degrees[0]]).dropna() % 1 == 0).mean() > 0.5
    return degrees + minutes + seconds[:1] if is_whole else []


def _in_brackets(name: str) -> str:
    """What a name has in brackets, unless it is a hemisphere."""
    return " ".join(re.findall(r"\((?![nsew]\))(.*?)\)", plain(name)))


def _read_axis(table: pd.DataFrame, names: list[str]) -> tuple[pd.Series, pd.Series, set[str]]:
    """One axis as numbers, their status, and the hemisphere letters met."""
    column = table[names[0]]
    values, letters = cells.numbers(column), set()
    if (written := values.isna() & column.notna()).any():
        angles = {text: parse_angle(text) for text in column[written].unique()}
        values = values.fillna(column[written].map(lambda text: angles[text][0]).astype(float))
        letters = {letter for _, letter in angles.values() if letter}
    status = check_cells(column, values, "coordinates")
    if len(names) > 3:
        raise PlotError(f"An angle has degrees, minutes and seconds, but got {listing(names)}.")
    for place, name in enumerate(names[1:], start=1):
        part = cells.numbers(table[name])
        status = first_reason(status, check_cells(table[name], part, "coordinates"))
        status = flag(status, (part < 0) | (part >= 60), IMPOSSIBLE)
        values = values + np.copysign(part / 60**place, values)
    if not letters and re.search(_NEGATIVE_NAME, plain(names[0])) and (values > 0).any():
        log.info("Column '%s' is west or south by its name, and is read as negative.", names[0])
        values = -values.abs()
    return values.mask(_marked_negative(table, names[0]), -values.abs()), status, letters


def _marked_negative(table: pd.DataFrame, name: str) -> pd.Series:
    """The rows that a column of hemisphere letters, right after the axis's own, puts W or S."""
    is_longitude = re.search(LONGITUDE, words(name))
    axis, pair = (LONGITUDE, "ew") if is_longitude else (LATITUDE, "ns")
    form = rf"{axis} ?(hem\w*|dir\w*|ref|{pair})|{pair[0]} ?{pair[1]}"
    for other in table:
        if re.fullmatch(form, words(other)) and re.search(axis, words(name)):
            return cells.as_text(table[other]).str.lower().str.startswith(pair[1])
    return pd.Series(False, index=table.index)
