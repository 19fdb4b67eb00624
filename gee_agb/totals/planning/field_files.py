"""A plan's plots as files for the field: CSV, GeoPackage or GPX."""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import pandas as pd

from gee_agb.errors import AgbError, OutputError
from gee_agb.files import SIGNATURE, PathLike, check_spelling, check_writable
from gee_agb.geo.grid import WGS84
from gee_agb.tables.write import write_table

COLUMNS = ["plot_id", "lon", "lat", "stratum", "weight"]
LAYER = "planned_plots"


def field_paths(out: PathLike) -> dict[str, Path]:
    """A GPS unit keeps no weights, so a GPX file has a sheet beside it to fill in."""
    out = Path(out)
    paths = {"plots": out, "reserves": out.with_suffix(f".reserves{out.suffix}")}
    return paths | (
        {"sheet": out.with_suffix(".sheet.csv")} if out.suffix.lower() == ".gpx" else {}
    )


def check_field_files(out: PathLike) -> None:
    """Only an earlier plan is replaced, and only while nothing has been entered in it."""
    if Path(out).suffix.lower() not in (".csv", ".gpkg", ".gpx"):
        raise OutputError(
            f"A plan is written as .csv, .gpkg or .gpx, so {out} must have one of these endings."
        )
    check_spelling(out)
    for path in field_paths(out).values():
        check_writable(path)
        if path.exists() and not _is_blank_plan(path):
            raise OutputError(
                f"{path} already exists, and may hold measurements. Choose another --out."
            )


def _is_blank_plan(path: Path) -> bool:
    with suppress(AgbError, RuntimeError):  # pyogrio's errors are of the second kind
        if path.suffix.lower() == ".gpkg":
            import pyogrio

            layers = pyogrio.list_layers(path)[:, 0].tolist()
            return layers == [LAYER] and pyogrio.read_info(path)["fields"].tolist() == COLUMNS
        with path.open("rb") as file:
            if path.suffix.lower() == ".gpx":
                return f'creator="{SIGNATURE}"'.encode() in file.read(500)
            return file.readline().strip() == ",".join(COLUMNS).encode()
    return False


def write_plots(plots: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".gpkg":
        import geopandas as gpd

        points = gpd.points_from_xy(plots["lon"], plots["lat"], crs=WGS84)
        gpd.GeoDataFrame(plots, geometry=points).to_file(path, driver="GPKG", layer=LAYER)
    elif path.suffix.lower() == ".gpx":
        root = Element(
            "gpx", version="1.1", creator=SIGNATURE, xmlns="http://www.topografix.com/GPX/1/1"
        )
        for plot_id, lon, lat, stratum, weight in plots[COLUMNS].to_numpy():
            point = SubElement(root, "wpt", lat=f"{lat:.7f}", lon=f"{lon:.7f}")
            SubElement(point, "name").text = plot_id
            SubElement(point, "desc").text = f"stratum {stratum}, weight {weight:.6g} ha"
        indent(root)
        ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    else:
        write_table(plots, path)
