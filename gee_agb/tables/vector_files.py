"""Read GeoJSON, GeoPackage, shapefiles, KML, GPX and other vector files."""

import re
import warnings
import zipfile
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from gee_agb.errors import PlotError, listing
from gee_agb.files import check_spelling
from gee_agb.tables.columns import plain
from gee_agb.tables.parse import checked_encoding, text_encoding

_PLACEMARK_FILES = (".kml", ".kmz", ".gpx")
_KML_STYLE = ["altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"]
_CLOSING_GAP = 0.1  # of its length, at most, between the ends of a line that goes round a plot
_SHP_CODE, _SHP_HEADER = (9994).to_bytes(4, "big"), 28  # bytes, as far as the length


def read_features(path: Path, layer: str | None, encoding: str | None) -> gpd.GeoDataFrame:
    """A file's features, whether or not it states a coordinate system."""
    check_spelling(path)
    parts = _shapefile_parts(path)
    if ".shp" in parts and ".shx" not in parts:
        raise PlotError(f"{path} needs its .shx, .dbf and .prj files beside it. Copy them too.")
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's remarks
            if path.suffix.lower() in _PLACEMARK_FILES:
                return _placemarks(path, layer)
            layer = _layer(path, layer)
            if encoding:
                encoding = checked_encoding(encoding)
            elif ".dbf" in parts and ".cpg" not in parts:
                encoding = text_encoding(_attribute_bytes(path, layer), path)
            frame = pyogrio.read_dataframe(path, layer=layer, encoding=encoding, force_2d=True)
    except UnicodeError:
        raise PlotError(f"Cannot read the text in {path}. Give its --encoding.") from None
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException) as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise PlotError(
            f"Cannot read {path} as a vector file ({cause}). Save or copy it again."
        ) from None
    if path.suffix.lower().endswith("json"):
        _refuse_skipped_features(path, len(frame))
    if path.suffix.lower() == ".shp":
        with path.open("rb") as file:
            _refuse_cut_shapefile(path, file.read(_SHP_HEADER), path.stat().st_size)
    elif ".shp" in parts and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if Path(member.filename).suffix.lower() == ".shp":
                    header = archive.open(member).read(_SHP_HEADER)
                    _refuse_cut_shapefile(path, header, member.file_size)
    return frame


def _placemarks(path: Path, asked: str | None) -> gpd.GeoDataFrame:
    """The placemarks in all folders of a KML file; a GPX file's waypoints, or else its tracks."""
    is_gpx = path.suffix.lower() == ".gpx"
    if asked:
        names = [_layer(path, asked)]
    else:
        names = ["waypoints", "tracks", "routes"] if is_gpx else pyogrio.list_layers(path)[:, 0]
    layers = {name: pyogrio.read_dataframe(path, layer=name, force_2d=True) for name in names}
    layers = {name: frame for name, frame in layers.items() if len(frame)}
    if not layers:
        raise PlotError(f"{path} holds no points or polygons.")
    if is_gpx or len(layers) == 1:
        frame = next(iter(layers.values()))
    else:
        folders = [one.assign(folder=name) for name, one in layers.items()]
        frame = pd.concat(folders, ignore_index=True)
    if not is_gpx:  # a placemark's id is the program's, and its name is the user's
        frame = frame.drop(columns=_KML_STYLE, errors="ignore")
        if "Name" in frame and frame["Name"].notna().any():
            frame = frame.rename(columns={"id": "placemark"})
    frame = frame.set_geometry(frame.geometry.map(_as_plot, na_action="ignore"), crs=frame.crs)
    return frame[[name for name in frame if name == "geometry" or frame[name].notna().any()]]


def _as_plot(shape: shapely.Geometry) -> shapely.Geometry:
    """A polygon without the point that carries its label, and a walk round a plot as its area."""
    parts = shapely.get_parts(shape)
    polygons = [one for one in parts if one.geom_type == "Polygon"]
    if polygons and shape.geom_type == "GeometryCollection":
        return shapely.multipolygons(polygons)
    if len(parts) == 1 and parts[0].geom_type == "LineString" and len(parts[0].coords) > 3:
        first, last = shapely.get_point(parts[0], [0, -1])
        if first.distance(last) <= _CLOSING_GAP * shape.length:
            return shapely.Polygon(parts[0].coords)
    return shape


def _refuse_cut_shapefile(path: Path, header: bytes, size: int) -> None:
    """GDAL gives the lost shapes as empty ones. The header has the length, in pairs of bytes."""
    if header.startswith(_SHP_CODE) and size < 2 * int.from_bytes(header[-4:], "big"):
        raise PlotError(f"{path} is cut short, and has lost shapes. Save or copy it again.")


def _refuse_skipped_features(path: Path, count: int) -> None:
    """GDAL passes over a malformed GeoJSON feature in silence."""
    text = path.read_bytes()
    written = min(len(re.findall(rb'"%b"\s*:' % key, text)) for key in (b"geometry", b"properties"))
    if written > count:
        raise PlotError(
            f'Only {count} of the {written} features in {path} are valid. Each needs "type": '
            '"Feature". Export the file again.'
        )


def _shapefile_parts(path: Path) -> set[str]:
    """The endings of the files that make up a shapefile, zipped or not."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return {Path(name).suffix.lower() for name in archive.namelist()}
    if path.suffix.lower() in (".shp", ".dbf"):
        return {part.suffix.lower() for part in path.parent.iterdir() if part.stem == path.stem}
    return set()


def _layer(path: Path, asked: str | None) -> str:
    layers = pyogrio.list_layers(path)
    if asked is None:
        found = [name for name, shape in layers if shape] or [name for name, _ in layers]
    else:
        found = [name for name, _ in layers if plain(name) == plain(asked)]
    if len(found) != 1:
        raise PlotError(
            f"{path} has the layers {listing((name for name, _ in layers))}. For plots, choose one "
            "with --sheet. For anything else, save the right layer as a separate file."
        )
    return str(found[0])


def _attribute_bytes(path: Path, layer: str) -> bytes:
    """The names and text of a layer as they are stored: Latin-1 maps each byte to itself."""
    table = pyogrio.read_dataframe(path, layer=layer, encoding="latin1", read_geometry=False)
    texts = table.select_dtypes(exclude=["number", "datetime", "bool"])
    return (",".join(table.columns) + "\n" + texts.to_csv(index=False)).encode("latin1", "replace")
