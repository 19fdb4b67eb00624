"""The one reader of tables, whatever file they come in."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing, suggest
from gee_agb.files import PathLike
from gee_agb.tables import cells
from gee_agb.tables.columns import column_for, names_an_id, plain, split_list, words
from gee_agb.tables.parse import checked_path, read_delimited, read_sheet, unique_names
from gee_agb.tables.settings import TableSettings

Table: TypeAlias = PathLike | pd.DataFrame

_VECTOR_SUFFIXES = {
    *(".geojson", ".json", ".gpkg", ".shp", ".zip", ".fgb", ".dbf"),
    *(".kml", ".kmz", ".gpx"),
}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKS = {"point": ".", "comma": ",", None: None}
IN_FILE = "_in_file"


def read_table(
    source: Table, settings: TableSettings | None = None, *, text: Iterable[str] = ()
) -> pd.DataFrame:
    """A table with tidy names, numbers as numbers, and ids and the `text` columns as text.

    The index is the row number that a spreadsheet shows; features of a vector file and rows of a
    frame count from 1. Empty rows are left out. A source with shapes gives a GeoDataFrame.
    """
    settings = settings or TableSettings()
    mark = _MARKS[settings.decimal]
    asked = {plain(name) for name in text}

    def stays_text(name: str) -> bool:
        return plain(name) in asked or names_an_id(name)

    source = getattr(source, "frame", source)  # what `clean_plots` or `sample` gave
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, mark, stays_text, "The table")
    path = checked_path(source)
    if path.suffix.lower() in _VECTOR_SUFFIXES:
        from gee_agb.tables.vector_files import read_features

        features = read_features(path, settings.sheet, settings.encoding)
        return _from_frame(features, mark, stays_text, str(path))
    if is_hdf5(path):
        raise PlotError(
            f"{path} is HDF5, and not a table. If it is a GEDI L4A granule, give it to `gee-agb "
            "plots` with --gedi, together with your field plots. If not, export it as a table."
        )
    if _is_workbook(path):
        rows, names = read_sheet(path, settings)
    else:
        rows, names, mark = read_delimited(path, settings, mark, stays_text)
    return _tidy(rows, names, mark, stays_text, str(path))


def making_room(frame: pd.DataFrame, ours: Collection[str]) -> pd.DataFrame:
    """The frame, with other names for the user's columns that are called as one of `ours`."""
    taken, names = {*frame, *ours}, {}
    for name in (name for name in frame if name in ours):
        names[name] = name
        while names[name] in taken:
            names[name] += IN_FILE
        taken.add(names[name])
    return frame.rename(columns=names)


def find_column(frame: pd.DataFrame, name: str, flag: str) -> str:
    """The column that a user means by `name`, in any case and with or without its unit."""
    # Nobody means our own column of these names if they brought one themselves.
    theirs = matching_columns(frame, name + IN_FILE) if plain(name) in ("status", "kind") else []
    found = theirs or matching_columns(frame, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise PlotError(f"{flag} '{name}' could be {listing(found)}. Give the name in full.")
    names = [str(column) for column in frame.columns]
    raise PlotError(
        f"There is no column '{name}' for {flag}.{suggest(name.strip(), names)} "
        f"The columns are {listing(names, 20)}."
    )


def find_columns(frame: pd.DataFrame, names: str, flag: str) -> list[str]:
    """One column, or several that are listed with commas."""
    parts = [names] if matching_columns(frame, names) else split_list(names)
    return [find_column(frame, part, flag) for part in parts]


def given_or_found(frame: pd.DataFrame, name: str | None, role: str, flag: str) -> str | None:
    """The column that a flag names or, without the flag, the one whose name tells its role."""
    return find_column(frame, name, flag) if name else column_for(frame.columns, role, flag)


def is_none(frame: pd.DataFrame, name: str | None) -> bool:
    """Whether a flag says that there is no such column, though one may seem to be."""
    return name is not None and plain(name) == "none" and not matching_columns(frame, name)


def matching_columns(frame: pd.DataFrame, name: str) -> list[str]:
    if name in frame.columns:
        return [name]
    names = [str(column) for column in frame.columns]
    return [column for column in names if plain(column) == plain(name)] or [
        column for column in names if words(column) == words(name) and "(" not in plain(name)
    ]


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _WORKBOOK_STARTS


def _from_frame(
    source: pd.DataFrame, mark: str | None, stays_text: Callable[[str], bool], label: str
) -> pd.DataFrame:
    index = source.index
    has_row_numbers = index.name == "row"  # as in a table from `read_table`
    holds_data = not has_row_numbers and any(name and name not in source for name in index.names)
    rows = pd.DataFrame(source).reset_index(drop=not holds_data)
    rows.index = index if has_row_numbers and index.is_unique else pd.RangeIndex(1, len(rows) + 1)
    shapes = getattr(source, "active_geometry_name", None)
    names = [cells.cell_text(name) for name in rows.columns]
    table = _tidy(rows.set_axis(range(len(names)), axis=1), names, mark, stays_text, label)
    if shapes is None:
        return table
    import geopandas as gpd

    return gpd.GeoDataFrame(table, geometry=cells.cell_text(shapes), crs=source.crs)


def _tidy(
    rows: pd.DataFrame,
    names: list[str],
    mark: str | None,
    stays_text: Callable[[str], bool],
    label: str,
) -> pd.DataFrame:
    rows = _without_repeated_header(rows, names)
    if mark is None:
        head = rows.iloc[:40].select_dtypes(["object", "str"]).to_numpy().ravel()
        mark = cells.decimal_mark(cell.strip() for cell in head if isinstance(cell, str))
    columns = {}
    for given, name, (_, column) in zip(names, unique_names(names), rows.items(), strict=True):
        if column.dtype.name == "geometry" or _holds_shapes(column):
            pass
        elif stays_text(given):
            column = cells.as_text(column)
        elif column.dtype.kind not in "iufb":
            column, unit = cells.split_unit(column)
            column = cells.typed(column, mark)
            if unit and not plain(name).rstrip(")]").endswith(plain(unit)):
                name = f"{name} ({unit})"
        elif not isinstance(column.dtype, np.dtype):
            column = column.astype(float)
        if given or column.notna().any():
            columns[name] = column
    table = _without_empty_rows(pd.DataFrame(columns, rows.index, copy=False)).rename_axis("row")
    if table.empty:
        raise PlotError(f"{label} has no rows under its column names.")
    table.attrs = {cells.DECIMAL_MARK: mark} if mark else {}
    return table


def _without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """A row of dashes is as empty as a blank one."""
    empty = table.index
    is_text = table.dtypes.map(lambda dtype: dtype.kind == "O")
    for name in is_text.sort_values(kind="stable").index:  # numbers are quicker to test
        empty = empty[~cells.is_filled(table[name].loc[empty])]
        if empty.empty:
            return table
    return table.drop(empty)


def _holds_shapes(column: pd.Series) -> bool:
    return column.dtype == object and any(hasattr(cell, "wkt") for cell in column.iloc[:1])


def _without_repeated_header(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Tables pasted one under another bring their headers along."""
    named = [at for at, name in enumerate(names) if name]
    if len(named) < 2 or any(rows[at].dtype.kind != "O" for at in named):
        return rows
    repeats = rows[named].eq([names[at] for at in named]).all(axis=1)
    return rows[~repeats]
