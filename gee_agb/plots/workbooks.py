"""Read one sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells
from gee_agb.plots.headers import plain
from gee_agb.plots.inputs import MAX_CELLS
from gee_agb.plots.layout import HEAD_ROWS, find_layout
from gee_agb.plots.settings import TableSettings

_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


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
