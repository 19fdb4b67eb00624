"""Put the user's polygons, or raster of classes, on a map's grid."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
from rasterio.vrt import WarpedVRT

from gee_agb.engines.local.files import Frame, apply_affine, frame_at, open_raster, read_band
from gee_agb.errors import SettingError, SourceError
from gee_agb.features.grid import WGS84, Bounds, Window, same_crs, transform_bounds, transformer
from gee_agb.features.stack import BandFile
from gee_agb.plots.cells import as_text
from gee_agb.plots.reading import find_column
from gee_agb.totals.zones import ClassZones, PolygonZones

if TYPE_CHECKING:
    import geopandas as gpd

MAX_POLYGONS = 1_000_000
UNNAMED = "(no name)"
_A_NAME = re.compile(r"name|名|county|district|zone|县|乡|镇", re.IGNORECASE)


def polygon_zones(
    table: "gpd.GeoDataFrame", label: str, column: str | None, flag: str, frame: Frame
) -> PolygonZones:
    """`flag` is the one that gives `column`."""
    if len(table) > MAX_POLYGONS:
        raise SourceError(f"{label} has {len(table):,} shapes; {MAX_POLYGONS:,} is the most.")
    attributes = pd.DataFrame(table.drop(columns=table.active_geometry_name))
    names = _names(attributes, column, flag).to_numpy()
    shapes, crs = table.geometry.to_numpy(), table.crs.to_string()
    if not (shapely.area(shapely.convex_hull(shapes)) > 0).any():
        raise SourceError(f"{label} has no polygons, so it cannot outline zones.")
    west, south, east, north = _common_bounds(table, frame)
    is_near = shapely.intersects(shapely.envelope(shapes), shapely.box(west, south, east, north))
    # A zone's far parts are needed only to say how much of it the map covers.
    wanted = pd.Series(names).isin(names[is_near]).to_numpy() & ~shapely.is_missing(shapes)
    shapes, names = shapes[wanted], names[wanted]
    if not same_crs(crs, frame.crs):
        # Straight edges curve in another projection. Adding points to a border that crosses
        # itself would silently drop some of what it encloses.
        dense = shapely.segmentize(_repaired(shapes), max(east - west, north - south) / 100)
        shapes = shapely.transform(dense, transformer(crs, frame.crs).transform, interleaved=False)
    inverse = ~frame.transform
    shapes = shapely.transform(shapes, lambda x, y: apply_affine(inverse, x, y), interleaved=False)
    placed = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    shapes, names = _repaired(shapes[placed]), names[placed]
    has_area = shapely.area(shapes) > 0
    zone, distinct = pd.factorize(names[has_area])
    return PolygonZones(label, list(distinct), _joined(shapes[has_area], zone), frame.window)


def _repaired(shapes: np.ndarray) -> np.ndarray:
    shapes, broken = shapes.copy(), ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def _common_bounds(table: "gpd.GeoDataFrame", frame: Frame) -> Bounds:
    """Where the two meet, in the table's system, which may not reach all of the map."""
    crs, own = table.crs.to_string(), tuple(table.total_bounds)
    if same_crs(crs, frame.crs):
        return frame.bounds
    boxes = np.array(
        [transform_bounds(own, crs, WGS84), transform_bounds(frame.bounds, frame.crs, WGS84)]
    )
    (west, south), (east, north) = boxes[:, :2].max(axis=0), boxes[:, 2:].min(axis=0)
    is_box = west < east and south < north  # it is not across the antimeridian
    return transform_bounds((west, south, east, north), WGS84, crs) if is_box else own


def raster_zones(path: Path, names: Mapping[int, str], frame: Frame) -> ClassZones:
    band, own = BandFile(path=str(path)), frame_at(str(path))
    opened = threading.local()

    def read(window: Window) -> np.ndarray:
        if not hasattr(opened, "classes"):
            opened.classes = source = open_raster(band.path)
            if own != frame:
                grid = frame._asdict() | {"dtype": "float64", "nodata": np.nan}
                opened.classes = WarpedVRT(source, tolerance=0.01, **grid)
        return read_band(opened.classes, band, window)

    return ClassZones(path.name, read, names)


def class_names(pairs: tuple[str, ...]) -> dict[int, str]:
    matches = [re.fullmatch(r"\s*(-?\d+)\s*[=＝]\s*(.+)", pair) for pair in pairs]
    if not all(matches):
        raise SettingError("--zone-names takes CODE=NAME, as in 1=Broadleaf,2=Conifer.")
    return {int(match[1]): match[2] for match in matches if match}


def _names(attributes: pd.DataFrame, column: str | None, flag: str) -> pd.Series:
    """Unless told, a column that tells every shape apart; a name is better than a code."""
    if column:
        return as_text(attributes[find_column(attributes, column, flag)]).fillna(UNNAMED)
    texts = {name: as_text(values) for name, values in attributes.items()}
    words = [name for name in texts if pd.api.types.is_string_dtype(attributes[name].dropna())]
    words.sort(key=lambda name: bool(texts[name].str.isdigit().all()))  # codes kept as text
    named = [name for name in words if _A_NAME.search(str(name))]
    whole = [name for name in texts if pd.api.types.is_integer_dtype(attributes[name])]
    for name in (*named, *words, *whole):
        if texts[name].nunique() == len(attributes):
            return texts[name]
    if len(texts) == 1 and (words or whole):  # such as a forest type
        return texts[(words or whole)[0]].fillna(UNNAMED)
    return pd.Series(np.arange(1, len(attributes) + 1)).astype(str)


def _joined(shapes: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """One polygon or multipolygon for each zone."""
    joined = np.empty(zone.max(initial=-1) + 1, object)
    joined[zone] = shapes
    is_mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    several = np.flatnonzero((np.bincount(zone)[zone] > 1) | is_mixed)
    for key, members in pd.Series(several).groupby(zone[several]):
        parts = shapely.get_parts(shapes[members.to_numpy()])
        joined[key] = shapely.union_all(parts[shapely.area(parts) > 0])
    return joined
