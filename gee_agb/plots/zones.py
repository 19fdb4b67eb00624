"""Tables whose rows lie in several zones of a projection, with a column that says which."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion

from gee_agb.errors import PlotError, listing
from gee_agb.geo.datums import WGS84
from gee_agb.plots.crs import NoSystemError, is_gauss_kruger, parse_crs, zone_meridian
from gee_agb.plots.reading import few_values
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables import cells
from gee_agb.tables.columns import fits, plain
from gee_agb.tables.read import find_column, is_none

Part = tuple[pd.Series, CRS | None, PlotSettings]  # some rows, and how they are to be read

_ZONE = re.compile(r"(?:(?:utm|zon[ea]|epsg)[ :_-]*)*0?(\d{1,5}) ?([c-hj-np-x]?)(?:orth|outh|带)?")
_BAND_S_M = (3.54e6, 4.44e6)  # S is also the band of latitude from 32° to 40° north
_LAST_ZONE = 60
_NEAR = 3  # zones: a survey spans few


def zone_column(table: pd.DataFrame, crs: CRS | None, settings: PlotSettings) -> str | None:
    """The column that --crs-zone names. Without it, one that seems to hold zones is a question.

    It is not obeyed unasked, since many tables keep it after all rows are put in one zone.
    """
    if given := settings.crs_zone:
        return None if is_none(table, given) else find_column(table, given, "--crs-zone")
    own = int(crs.utm_zone[:-1]) if crs and crs.utm_zone else None
    for name, column in table.items():
        if column.dtype.name in ("geometry", "object"):
            continue
        is_named = fits(name, "zone")
        if not (is_named or fits(name, "some_zone") or column.dtype == "str"):
            continue
        texts = [text for text in few_values(column, 120) or () if not cells.is_missing(text)]
        found = [_zone(text) for text in texts]
        zones = {one[0] for one in found if one}
        if not zones or (not is_named and not all(found)):
            continue
        if crs is None:
            if is_named:
                raise NoSystemError(
                    f"The coordinates are not degrees, and column '{name}' has the zones "
                    f'{listing(texts)}. Give --crs-zone "{name}". If the datum is not WGS84, also '
                    "give --crs with the EPSG code of any one zone."
                )
            continue
        has_letters = all(one and one[1] for one in found)
        is_likely = is_named or (
            own is not None
            and (has_letters or fits(name, "some_zone"))
            and all(abs(zone - own) <= _NEAR for zone in zones)
        )
        is_other = own is not None and bool(zones - {own, crs.to_epsg()})
        is_one_meridian = is_gauss_kruger(crs) and (settings.meridian or crs.is_projected)
        needs_zones = own is not None or is_one_meridian or min(zones) > _LAST_ZONE
        if is_likely and needs_zones and (len(zones) > 1 or is_other):
            raise PlotError(
                f"Column '{name}' has the zones {listing(texts)}, but all coordinates would be "
                f"read in one zone, {crs.name}. If each row is in its own zone, give --crs-zone "
                f'"{name}". If all are in that one zone, give --crs-zone none.'
            )
    return None


def _zone(text: str) -> tuple[int, str] | None:
    """The number, which may be an EPSG code, and any letter after it."""
    found = _ZONE.fullmatch(plain(text))
    return (int(found[1]), found[2]) if found else None


def zone_systems(
    column: pd.Series, x: pd.Series, y: pd.Series, crs: CRS | None, settings: PlotSettings
) -> tuple[list[Part], str]:
    """The rows of each zone with their system, and a note of it. `crs` gives the datum."""
    texts = cells.as_text(column).where(cells.is_filled(column))
    parts: list[Part] = []
    for text in texts.dropna().unique():
        rows = texts == text
        where = f"'{text}' in row {rows.idxmax()} of column '{column.name}'"
        number, letter = _zone(text) or (0, "")
        meridian = float(zone_meridian(np.array([number * 1e6]))[0])
        if number > 1000:
            parts.append((rows, parse_crs(str(number)), settings))
        elif crs is not None and is_gauss_kruger(crs) and not letter and meridian == meridian:
            parts.append((rows, crs, replace(settings, meridian=meridian)))
        elif not 1 <= number <= _LAST_ZONE:
            raise PlotError(
                f"{where} is not a zone such as 49N, or an EPSG code. Check --crs-zone."
            )
        elif crs is not None and crs.is_projected and not crs.utm_zone:
            raise PlotError(
                f"{where} is read as a UTM zone, but {crs.name} is not UTM. Check --crs."
            )
        else:
            side = _hemisphere(letter, float(np.fmax(x, y)[rows].median()), crs, where)
            datum = (crs or WGS84).geodetic_crs
            system = ProjectedCRS(
                UTMConversion(str(number), side), f"UTM zone {number}{side}", geodetic_crs=datum
            )
            parts.append((rows, system, settings))
    if not parts:
        raise PlotError(f"Column '{column.name}' has no zones. Check --crs-zone.")
    systems = listing(sorted({str(system and system.name) for _, system, _ in parts}), 6)
    return parts, systems + ("" if crs else ", in WGS 84 unless a code says otherwise")


def _hemisphere(letter: str, northing: float, crs: CRS | None, where: str) -> str:
    if letter and letter != "s":
        return "N" if letter >= "n" else "S"
    if letter and not _BAND_S_M[0] < northing < _BAND_S_M[1]:
        return "S"
    if crs is not None and crs.utm_zone:
        return str(crs.utm_zone[-1])
    raise PlotError(
        f"{where} could be north or south of the equator. Give --crs with the code of any one "
        "zone, such as EPSG:32649 in the north or EPSG:32749 in the south."
    )
