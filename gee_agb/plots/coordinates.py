"""Find where each row of a table lies: from its shapes, or from columns of coordinates."""

import logging
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from gee_agb.errors import PlotError, listing
from gee_agb.plots.angles import ask_if_packed, parse_angle, unpacked
from gee_agb.plots.crs import Axes, is_gcj02, looks_like_gauss_kruger, parse_crs, to_wgs84
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.zones import zone_column, zone_systems
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, column_for, mentions, part, plain, vocabulary, words
from gee_agb.tables.read import find_columns
from gee_agb.tables.status import OK, all_ok, check_cells, first_reason, flag

POLYGON_COLUMN = "polygon_wkt"
NO_COORDINATES, IMPOSSIBLE = "no coordinates", "impossible coordinates"
SWAPPED, FILL_COORDINATES = "swapped coordinates", "fill value for coordinates"
OUTSIDE_REGION = "outside the region"

LONGITUDE, LATITUDE = part("longitude"), part("latitude")

log = logging.getLogger(__name__)

_ANGLE_PARTS = (r"\b(d|deg|degrees?)\b|度", r"\b(m|min|minutes?)\b|分", r"\b(s|sec|seconds?)\b|秒")
_NEGATIVE_NAME = (
    r"[(\[]\W*(deg\w* )?([ws]|west|south|ls|bb)[)\]]|°\s*[ws]\b|西经|南纬"
    r"|[ _](w|s|west|south|selatan|ls|sur|sul|oeste)$"
)

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_GEOPOINT = re.compile(rf"(?:-?\d+\.\d+ ){{2}}{_NUMBER} {_NUMBER}")  # then altitude and accuracy
_LAT_LON = re.compile(rf"\(?({_NUMBER})(?:, *| +)({_NUMBER})(?: +{_NUMBER}){{0,2}}\)?")

_POLYGON_TYPES = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


class NoCoordinatesError(PlotError):
    """A table has no shapes, and no columns that are named as coordinates."""


@dataclass(frozen=True)
class Locations:
    lon: pd.Series
    lat: pd.Series
    status: pd.Series
    polygons: np.ndarray | None  # None for each row that is a point
    columns: dict[str, tuple[str, ...]]  # the columns read, under "x", "y", "zone" or "geometry"
    note: str = ""  # the coordinate system, and who said so

    @property
    def column_names(self) -> list[str]:
        return [name for names in self.columns.values() for name in names]


def locate(
    table: pd.DataFrame, settings: PlotSettings, within: shapely.Geometry | None = None
) -> Locations | None:
    """Each row's place in WGS84, or None if the table has no shapes and names no coordinates."""
    crs = parse_crs(settings.crs) if settings.crs else None
    found = _locate(table, crs, settings, within)
    if found and "x" in found.columns and crs is None:
        _ask_about_datum(table)
    if found is None or found.note:
        return found
    stated = getattr(table, "crs", None) if "geometry" in found.columns else None
    if crs:
        note = f"{'GCJ-02' if is_gcj02(settings) else crs.name}, as given"
    else:
        note = f"{stated.name}, by the file" if isinstance(stated, CRS) else "WGS 84, assumed"
    return replace(found, note=note)


def _ask_about_datum(table: pd.DataFrame) -> None:
    """Degrees in an old datum look like any others, and lie 100 m or more off."""
    if {"plot_id", "lon", "lat", "status"} <= set(table.columns):  # ours, and so converted already
        return
    for name in candidates(table.columns, "datum"):
        texts = table[name].dropna().unique() if table[name].dtype == "str" else ()
        if old := [text for text in texts if mentions(text, "other_datum")]:
            raise PlotError(
                f"Column '{name}' says that coordinates are in {listing(old)}. Give that system's "
                "code with --crs, such as EPSG:4267 for NAD27 or EPSG:4230 for ED50. If they are "
                "all in WGS84, give --crs EPSG:4326."
            )


def _locate(
    table: pd.DataFrame, crs: CRS | None, settings: PlotSettings, within: shapely.Geometry | None
) -> Locations | None:
    name = getattr(table, "active_geometry_name", None)
    if name and not (settings.x or settings.y) and table[name].notna().any():
        stated = table.crs
        if crs and stated and not crs.equals(stated, ignore_axis_order=True):
            log.warning(
                "The file states %s, but --crs %s is used instead.", stated.name, settings.crs
            )
        return locate_by_shapes(table[name], crs or stated, settings, within)

    # Polygons written as text go before columns of coordinates, and those go before points.
    # Our own output has both: the centres in its columns, and the polygons beside them.
    pair = coordinate_columns(table, settings, crs)
    name = next((n for n in candidates(table.columns, "geometry") if table[n].notna().any()), None)
    shapes = None
    if name and (name == POLYGON_COLUMN or not settings.x):
        parsed = parse_shapes(table[name])
        if parsed.notna().any() and (pair is None or are_polygons(parsed.to_numpy()).any()):
            shapes = locate_by_shapes(parsed, crs, settings, within)
    if pair is None and shapes is None and (cell := geopoint_column(table, settings)):
        return locate_by_shapes(_geopoints(table[cell]), crs, settings, within)
    if pair is None or (shapes and name != POLYGON_COLUMN):
        return shapes
    points = locate_by_columns(table, *pair, crs, settings, within)
    if shapes is None:
        return points
    columns = points.columns | shapes.columns
    return Locations(points.lon, points.lat, points.status, shapes.polygons, columns)


def nowhere(index: pd.Index) -> Locations:
    unknown = pd.Series(np.nan, index=index)
    status = flag(all_ok(index), unknown.isna(), NO_COORDINATES)
    return Locations(unknown, unknown, status, None, {})


def coordinate_columns(
    table: pd.DataFrame, settings: PlotSettings, crs: CRS | None = None
) -> tuple[list[str], list[str]] | None:
    """The columns of each axis: one, or degrees, minutes and perhaps seconds."""
    if settings.x and settings.y:
        x, y = find_columns(table, settings.x, "--x"), find_columns(table, settings.y, "--y")
        return None if x == y else (x, y)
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
        log.warning("%s are in the wrong order, so they are read swapped.", label)
        x, y = y, x
    status = first_reason(x_status, y_status)
    status = flag(status, (x == 0) & (y == 0), FILL_COORDINATES)
    columns = {"x": tuple(x_names), "y": tuple(y_names)}
    lon, lat = pd.Series(np.nan, index=table.index), pd.Series(np.nan, index=table.index)
    is_plain = (
        len(x_names) == 1 and not (x_letters or y_letters) and table[x_names[0]].dtype.kind in "if"
    )
    if settings.angles in ("dms", "dm"):
        x, y = unpacked(x, settings.angles), unpacked(y, settings.angles)
        status = flag(status, (x + y).isna(), IMPOSSIBLE)
    elif is_plain and not settings.angles:
        ask_if_packed(x[status == OK], y[status == OK], label)
    parts, note = [(status == OK, crs, settings)], ""
    if (
        (usable := status == OK).any()
        and x[usable].abs().median() > 360
        and (settings.crs_zone or not looks_like_gauss_kruger(x[usable], y[usable]))
        and (zone := zone_column(table, crs, settings))
    ):
        columns["zone"] = (zone,)
        parts, note = zone_systems(table[zone].where(usable), x, y, crs, settings)
        status = flag(status, ~np.any([rows for rows, *_ in parts], axis=0), "no zone")
    for usable, its_crs, its_settings in parts:
        if not usable.any():
            continue
        is_bare_x = bool(candidates(x_names, "x")) and "east" not in plain(x_names[0])
        is_order_stated = bool(settings.x) or not is_bare_x
        axes = Axes(x[usable].to_numpy(), y[usable].to_numpy(), label, is_order_stated)
        convert = to_wgs84(axes, its_crs, its_settings, within)
        lon[usable], lat[usable] = convert(axes.x, axes.y)
        if (impossible := usable & ~np.isfinite(lon + lat)).any():
            other_way = np.isfinite(convert(y.to_numpy(), x.to_numpy())[0])
            status = flag(status, impossible & other_way, SWAPPED)
            status = flag(status, impossible, IMPOSSIBLE)
    return Locations(lon.where(status == OK), lat.where(status == OK), status, None, columns, note)


def geopoint_column(table: pd.DataFrame, settings: PlotSettings) -> str | None:
    """The column that holds both axes in one cell: as ODK writes them, or as --x and --y say."""
    if settings.x and settings.y:
        name, *more = find_columns(table, settings.x, "--x")
        if more or not _is_mostly(table[name], _LAT_LON):
            raise PlotError(
                f"--x and --y both name '{name}', but its cells do not hold a latitude and a "
                "longitude. Give one column to --x and another to --y."
            )
        log.info("Column '%s' is read as a latitude and then a longitude.", name)
        return name
    found = [
        name for name in table if table[name].dtype == "str" and _is_mostly(table[name], _GEOPOINT)
    ]
    if len(found) > 1:
        raise PlotError(
            f"Columns {listing(found)} all hold coordinates. Choose one, and give it to both --x "
            "and --y."
        )
    return next(iter(found), None)


def _is_mostly(column: pd.Series, form: re.Pattern[str]) -> bool:
    texts = cells.as_text(column.dropna().iloc[:20]).dropna()
    return sum(bool(form.fullmatch(text.split(";")[0].strip())) for text in texts) > len(texts) / 2


def _geopoints(column: pd.Series) -> pd.Series:
    """Points, or for ODK's geoshapes, which are such points parted by semicolons, polygons."""

    def parse(cell: object) -> shapely.Geometry | None:
        found = [_LAT_LON.fullmatch(one.strip()) for one in str(cell).strip("; ").split(";")]
        corners = [(float(one[2]), float(one[1])) for one in found if one]
        if len(corners) != len(found) or len(corners) == 2:
            return None
        return shapely.Polygon(corners) if corners[1:] else shapely.Point(corners[0])

    return cells.map_distinct(column, parse, object)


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
        [name for name, rest in rests.items() if re.search(form, rest)] for form in _ANGLE_PARTS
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
        angles = {
            text: parse_angle(_with_plain_o(text, names[0])) for text in column[written].unique()
        }
        values = values.fillna(column[written].map(lambda text: angles[text][0]).astype(float))
        letters = {letter for _, letter in angles.values() if letter}
    status = check_cells(column, values, "coordinates")
    if len(names) > 3:
        raise PlotError(
            "An angle has at most three columns: degrees, minutes and seconds. You gave "
            f"{listing(names)}."
        )
    for place, name in enumerate(names[1:], start=1):
        size = cells.numbers(table[name])
        status = first_reason(status, check_cells(table[name], size, "coordinates"))
        status = flag(status, (size < 0) | (size >= 60), IMPOSSIBLE)
        values = values + np.copysign(size / 60**place, values)
    if not letters and re.search(_NEGATIVE_NAME, plain(names[0])) and (values > 0).any():
        log.info(
            "The name of column '%s' says west or south, so its values are read as negative.",
            names[0],
        )
        values = -values.abs()
    return values.mask(_marked_negative(table, names[0]), -values.abs()), status, letters


def _with_plain_o(text: str, name: str) -> str:
    """A lone O is west in Spanish, Portuguese and French, and east in German and Dutch."""
    if not (found := re.search(r"(?i)^\s*o(?=\W*\d|\s*$)|(?<![a-z])o\s*$", text)):
        return text
    is_west, is_east = (re.search(form, words(name)) for form in (r"longitud\b", "lae?nge"))
    if not (is_west or is_east):
        raise PlotError(
            f"The O in '{text}', for column '{name}', may stand for west or for east. Write W or E "
            "in its place."
        )
    return text[: found.start()] + ("W" if is_west else "E") + text[found.end() :]


def _marked_negative(table: pd.DataFrame, name: str) -> pd.Series:
    """The rows that a column of hemisphere letters, right after the axis's own, puts W or S."""
    is_longitude = re.search(LONGITUDE, words(name))
    axis, pair = (LONGITUDE, "ew") if is_longitude else (LATITUDE, "ns")
    letters = "e ?[wo]" if is_longitude else "n ?s"
    form = rf"{axis} ?(hem\w*|dir\w*|ref|{pair})|{letters}"
    side = rf"(?i){pair[1]}.*|{vocabulary()['hemispheres'][pair[1].upper()]}"

    def is_negative(text: str) -> bool:
        return bool(re.fullmatch(side, _with_plain_o(text, name)))

    for other in table:
        if re.fullmatch(form, words(other)) and re.search(axis, words(name)):
            return cells.passes(cells.as_text(table[other]), is_negative)
    return pd.Series(False, index=table.index)


def locate_by_shapes(
    column: pd.Series, crs: CRS | None, settings: PlotSettings, within: shapely.Geometry | None
) -> Locations:
    shapes, index = shapely.force_2d(np.array(column, dtype=object)), column.index
    columns: dict[str, tuple[str, ...]] = {"geometry": (str(column.name),)}
    is_polygon = are_polygons(shapes)
    shapes[is_polygon] = _repaired(shapes[is_polygon])
    is_polygon = are_polygons(shapes)
    status = flag(all_ok(index), shapely.get_num_coordinates(shapes) == 0, NO_COORDINATES)
    is_point = shapely.get_num_coordinates(shapes) == 1
    status = flag(status, ~(is_point | is_polygon), "not a point or polygon")
    usable = (status == OK).to_numpy()
    lon, lat = np.full((2, len(shapes)), np.nan)
    polygons = None
    if usable.any():
        x, y = shapely.get_coordinates(shapely.centroid(shapes[usable])).T
        convert = to_wgs84(Axes(x, y, "The shapes' x and y", True), crs, settings, within)
        lon[usable], lat[usable] = convert(x, y)
        status = flag(status, ~np.isfinite(lon + lat), IMPOSSIBLE)
        status = flag(status, (lon == 0) & (lat == 0), FILL_COORDINATES)
        if (is_polygon := is_polygon & (status == OK).to_numpy()).any():
            polygons = np.full(len(shapes), None, dtype=object)
            polygons[is_polygon] = shapely.transform(shapes[is_polygon], convert, interleaved=False)
    lon, lat = (pd.Series(values, index).where(status == OK) for values in (lon, lat))
    return Locations(lon, lat, status, polygons, columns)


def parse_shapes(column: pd.Series) -> pd.Series:
    """Shapes from WKT, or from the GeoJSON that Earth Engine exports as `.geo`."""

    def parse(cell: object) -> shapely.Geometry | None:
        if not isinstance(cell, str):
            return cell if isinstance(cell, shapely.Geometry) else None
        read = shapely.from_geojson if cell.startswith("{") else shapely.from_wkt
        return read(cell, on_invalid="ignore")

    return cells.map_distinct(column, parse, object)


def are_polygons(shapes: np.ndarray) -> np.ndarray:
    return np.isin(shapely.get_type_id(shapes), _POLYGON_TYPES) & ~shapely.is_empty(shapes)


def _repaired(polygons: np.ndarray) -> np.ndarray:
    """Valid polygons. Four corners that cross, being in the wrong order, become their hull."""
    mended = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    mended = np.where(
        shapely.get_num_coordinates(polygons) == 5, shapely.convex_hull(polygons), mended
    )
    return np.where(shapely.is_valid(polygons), polygons, mended)
