"""The one reader of tables, whatever file they come in."""

import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from gee_agb.errors import PlotError, listing, suggest
from gee_agb.files import PathLike
from gee_agb.tables import cells
from gee_agb.tables.columns import column_for, names_an_id, plain, split_list, words
from gee_agb.tables.delimited import read_delimited
from gee_agb.tables.inputs import MAX_CELLS, checked_path
from gee_agb.tables.layout import HEAD_ROWS, find_layout, unique_names
from gee_agb.tables.settings import TableSettings

Table: TypeAlias = PathLike | pd.DataFrame

_VECTOR_SUFFIXES = {".geojson", ".json", ".gpkg", ".shp", ".zip", ".kml", ".fgb", ".dbf"}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKS = {"point": ".", "comma": ",", None: None}

_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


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

    if isinstance(source, pd.DataFrame):
        return _from_frame(source, mark, stays_text, "The table")
    path = checked_path(source)
    if path.suffix.lower() in _VECTOR_SUFFIXES:
        from gee_agb.tables.vector_files import read_features

        features = read_features(path, settings.sheet, settings.encoding)
        return _from_frame(features, mark, stays_text, str(path))
    if _is_workbook(path):
        rows, names = read_sheet(path, settings)
    else:
        rows, names, mark = read_delimited(path, settings, mark, stays_text)
    return _tidy(rows, names, mark, stays_text, str(path))


def find_column(frame: pd.DataFrame, name: str, flag: str) -> str:
    """The column that a user means by `name`, in any case and with or without its unit."""
    found = matching_columns(frame, name)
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


def matching_columns(frame: pd.DataFrame, name: str) -> list[str]:
    if name in frame.columns:
        return [name]
    names = [str(column) for column in frame.columns]
    return [column for column in names if plain(column) == plain(name)] or [
        column for column in names if words(column) == words(name) and "(" not in plain(name)
    ]


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _WORKBOOK_STARTS


def _from_frame(
    source: pd.DataFrame, mark: str | None, stays_text: Callable[[str], bool], label: str
) -> pd.DataFrame:
    index = source.index
    is_ours = index.name == "row"  # from `read_table`, and so the row numbers of a file
    holds_data = not is_ours and any(name and name not in source for name in index.names)
    rows = pd.DataFrame(source).reset_index(drop=not holds_data)
    rows.index = index if is_ours and index.is_unique else pd.RangeIndex(1, len(rows) + 1)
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


def read_sheet(path: Path, settings: TableSettings) -> tuple[pd.DataFrame, list[str]]:
    """The rows under the header, and the names of their columns."""
    try:
        _refuse_vast_sheets(path)
        with path.open("rb") as file:  # by content, since the name's ending may be wrong
            name, rows = _choose(CalamineWorkbook.from_filelike(file), settings.sheet, path)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PlotError(
            f"Cannot read the workbook {path} ({error}). Save it again, without a password."
        ) from None
    head = _as_text(rows[: HEAD_ROWS + (settings.header_row or 0)])
    layout = find_layout(head, settings.header_row, f"Sheet '{name}' of {path}")
    index = range(layout.body + 1, len(rows) + 1)
    frame = pd.DataFrame(rows[layout.body :], index, range(len(layout.names)), dtype=object)
    return frame.mask(frame == "").infer_objects(), layout.names


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[cells.cell_text(cell) for cell in row] for row in rows]


def _choose(book: CalamineWorkbook, asked: str | None, path: Path) -> tuple[str, list[list[Any]]]:
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]

    def rows(name: str, count: int | None = None) -> list[list[Any]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False, nrows=count)

    if asked is not None:
        chosen = [name for name in names if plain(name) == plain(asked)]
        if not chosen and asked.isdecimal() and int(asked) > 0:
            chosen = names[int(asked) - 1 : int(asked)]
        if not chosen:
            raise PlotError(f"{path} has no sheet '{asked}'. Its sheets are {_quoted(names)}.")
    elif len(names) == 1:
        chosen = names
    else:
        chosen = [name for name in names if _holds_table(_as_text(rows(name, HEAD_ROWS)))]
        if len(chosen) != 1:
            raise PlotError(
                f"{path} has the sheets {_quoted(chosen or names)}. Choose one with --sheet."
            )
    return chosen[0], rows(chosen[0])


def _holds_table(head: list[list[str]]) -> bool:
    wide = [row for row in head if sum(map(bool, row)) > 1]
    return len(wide) > 1 and any(cells.is_number(cell) for row in wide for cell in row)


def _quoted(names: list[str]) -> str:
    return listing(f"'{name}'" for name in names)


def _refuse_vast_sheets(path: Path) -> None:
    """One stray value in a far corner would have the reader allocate every cell up to it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                continue
            with archive.open(member) as sheet:
                stated = _DIMENSION.findall(start := sheet.read(4096))
                if stated and _span(stated) <= MAX_CELLS:
                    continue
                # The stated size also counts cells that are merely formatted.
                span = _span(_FILLED_CELL.findall(start + sheet.read()))
            if span > MAX_CELLS:
                raise PlotError(
                    f"A sheet of {path} spans {span:,} cells, and the limit is {MAX_CELLS:,}. "
                    "Delete stray values far from the table (Ctrl+End finds them), or save as CSV."
                )


def _span(references: list[tuple[bytes, bytes]]) -> int:
    """The number of cells from A1 to the farthest row and column of references like AB12."""
    last = max((letters for letters, _ in references), key=lambda s: (len(s), s), default=b"")
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
    return columns * max((int(row) for _, row in references), default=0)
