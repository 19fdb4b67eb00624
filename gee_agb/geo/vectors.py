"""Shapes from vector files, and how they are brought onto a grid. Regions, masks and zones all
come through here."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gee_agb.errors import PlotError, SourceError, listing
from gee_agb.files import PathLike, matching
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import WGS84, WGS84_ELLIPSOID, Grid, is_in_degrees, transformer
from gee_agb.geo.rasters import RASTER_SUFFIXES, files_below
from gee_agb.geo.remote_files import local_copy
from gee_agb.web import address, file_name, is_url

if TYPE_CHECKING:
    import geopandas as gpd

VECTOR_SUFFIXES = {".geojson", ".json", ".gpkg", ".shp", ".zip", ".kml", ".kmz", ".fgb", ".gml"}
LONGEST_EDGE_M, LONGEST_EDGE_DEGREES = 2000, 0.02  # which bend by under a metre when projected


def vector_paths(typed: Sequence[str]) -> list[Path]:
    """The vector files that names, patterns or folders stand for; none if they are rasters."""
    typed = [_downloaded(item) for item in typed]
    found = [path for item in typed for path in matching(item) or [Path(item)]]
    files = [file for path in found for file in (files_below(path) if path.is_dir() else [path])]
    kinds = [(file, file.suffix.lower()) for file in files]
    vectors = [file.resolve() for file, kind in kinds if kind in VECTOR_SUFFIXES]
    if not any(kind in RASTER_SUFFIXES for _, kind in kinds):
        return vectors
    if any(path.resolve() in vectors for path in map(Path, typed)):
        raise SourceError(f"{listing(typed)} mix polygons and rasters. Give only one kind.")
    return []


def _downloaded(item: str) -> str:
    """Polygons at a URL are read from a copy. A raster there is not, and keeps only its name."""
    if not is_url(item):
        return item
    url, suffix = address(item), Path(file_name(item)).suffix.lower()
    if suffix == ".shp":
        raise SourceError(f"A shapefile is several files, so give a .zip in place of {url}.")
    return str(local_copy(url)) if suffix in VECTOR_SUFFIXES else f"{url.partition('?')[0]}.tif"


def read_vectors(paths: Sequence[PathLike]) -> gpd.GeoDataFrame:
    """Several files as one layer, in the coordinate system of the first."""
    import pandas as pd

    first, *others = map(read_vector, paths)
    for path, other in zip(paths[1:], others, strict=True):
        crs = other.crs.to_string()
        middle = transformer(crs, WGS84).transform(
            *shapely.box(*other.total_bounds).centroid.coords[0]
        )
        refuse_other_datum(str(path), crs, first.crs.to_string(), *middle)
        shapes = reproject(other.geometry.to_numpy(), crs, first.crs.to_string())
        other.set_geometry(shapes, crs=first.crs, inplace=True)
    return pd.concat([first, *others], ignore_index=True) if others else first


def read_vector(source: PathLike | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """The features of a file or frame in its own coordinate system, which it must state."""
    import geopandas as gpd

    from gee_agb.tables.parse import checked_path
    from gee_agb.tables.vector_files import read_features

    if isinstance(source, gpd.GeoDataFrame):
        frame, label = source, "The GeoDataFrame"
    else:
        frame, label = read_features(checked_path(source), None, None), str(source)
    if frame.active_geometry_name is None or (frame.geometry.isna() | frame.is_empty).all():
        raise PlotError(f"{label} holds no shapes.")
    if frame.crs is None:
        raise PlotError(
            f"{label} does not state its coordinate system. For a shapefile, keep its .prj file in "
            "the same folder. Or assign the system in a GIS, or with `set_crs`."
        )
    if frame.crs.is_geographic and (abs(frame.total_bounds) > [360, 90, 360, 90]).any():
        raise PlotError(
            f"{label} is assumed to be in degrees, but its coordinates are not longitudes and "
            "latitudes. Assign its true coordinate system, or save it again in WGS84."
        )
    return frame


def onto_grid(shapes: Any, crs: str, grid: Grid, label: str) -> Any:
    """Shapes in a grid's CRS. They are refused if their datum could put them far off."""
    refuse_other_datum(label, crs, grid.crs, *grid.middle())
    shapes = reproject(shapes, crs, grid.crs)
    if not is_in_degrees(grid.crs):
        return shapes
    west, _, east, _ = shapely.total_bounds(shapes)
    turn = 360 * np.round((grid.longitude - (west + east) / 2) / 360)
    return shapely.transform(shapes, lambda xy: np.add(xy, [turn, 0])) if abs(turn) > 0 else shapes


def reproject(shapes: Any, source: str, target: str) -> Any:
    """One shape or an array of them. In degrees, those by the antimeridian lie east of 180."""
    shapes = _in_one_piece(shapes) if is_in_degrees(source) else shapes
    if source == target or not np.isfinite(bounds := shapely.total_bounds(shapes)).all():
        return shapes
    # Straight edges curve in another projection. Adding points to a border that crosses itself
    # would silently drop some of what it encloses, so it is repaired first.
    longest = LONGEST_EDGE_DEGREES if is_in_degrees(source) else LONGEST_EDGE_M
    size = (bounds[2:] - bounds[:2]).max()
    dense = shapely.segmentize(
        repaired(shapes), min(size / 100, max(longest, size / 5000)) or longest
    )
    moved = shapely.transform(dense, transformer(source, target).transform, interleaved=False)
    return repaired(_in_one_piece(moved) if is_in_degrees(target) else moved)


def repaired(shapes: Any) -> Any:
    """One shape or an array of them, made valid. A shape with no place on the map becomes None."""
    array = np.array(shapes, dtype=object, ndmin=1)
    array[~np.isfinite(shapely.bounds(array)).all(axis=1) & ~shapely.is_empty(array)] = None
    broken = ~shapely.is_valid(array)
    array[broken] = shapely.make_valid(array[broken], method="structure", keep_collapsed=False)
    return array if isinstance(shapes, np.ndarray) else array[0] or shapely.Polygon()


def _in_one_piece(shapes: Any) -> Any:
    """Shapes that lie on both sides of the antimeridian, with their west moved past 180."""
    west, _, east, _ = shapely.total_bounds(shapes)
    if not east - west > 180 or np.abs(shapely.get_coordinates(shapes)[:, 0]).min() < 90:
        return shapes
    if np.abs(shapely.get_coordinates(shapes)[:, 0]).min() >= 180:
        return shapes  # a band round the whole Earth
    return repaired(shapely.transform(shapes, lambda x, y: (x % 360, y), interleaved=False))


def areas_m2(shapes: np.ndarray) -> np.ndarray:
    """The true area of each shape in WGS84, and NaN where there is none."""
    oriented = shapely.orient_polygons(shapes)  # so that parts add up, and holes count against them
    areas = (WGS84_ELLIPSOID.geometry_area_perimeter(one)[0] if one else np.nan for one in oriented)
    return np.fromiter(areas, float)
