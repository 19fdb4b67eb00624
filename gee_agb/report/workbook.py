"""All the tables of a report as one Excel workbook."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from rich.cells import cell_len

from gee_agb.report.table import Table, is_share

WIDEST_COLUMN = 70  # characters; longer text wraps
HEADING_ROW = 2  # under the caption and an empty row


def write_workbook(tables: Sequence[Table], title: str, path: Path) -> None:
    """A sheet for each table. Numbers keep all their digits, and are shown as on the page."""
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        # With a fixed date, the same report gives the same file.
        book.set_properties({"title": _text(title), "created": datetime(2000, 1, 1)})
        for table in tables:
            _add_sheet(book, table)


def _add_sheet(book: Any, table: Table) -> None:
    sheet = book.add_worksheet(table.name.replace("-", " ").capitalize())
    sheet.write_string(0, 0, _text(table.caption), book.add_format({"bold": True, "font_size": 13}))
    sheet.freeze_panes(HEADING_ROW + 1, 0)
    for at, (key, column) in enumerate(table.shown.items()):
        heading, is_number = table.columns[at]
        side = {"align": "right" if is_number else "left", "valign": "top"}
        look = side | {"bold": True, "bottom": 1, "text_wrap": True}
        sheet.write_string(HEADING_ROW, at, heading, book.add_format(look))
        own = {"num_format": _number_format(table, key, column)} if is_number else _TEXT
        style = book.add_format(side | own)
        # `write` would take text for a formula or a link, and `write_string` never does.
        write = sheet.write_number if is_number else sheet.write_string
        for row, value in enumerate(column.tolist(), HEADING_ROW + 1):
            if not pd.isna(value) and not (is_number and abs(value) == float("inf")):
                write(row, at, value if is_number else _text(value), style)
        texts = [] if is_number else column.dropna().astype(str).unique()
        sheet.set_column(at, at, min(max([14, *map(cell_len, texts)]) + 2, WIDEST_COLUMN))


# "@" keeps a cell text even after someone has edited it.
_TEXT = {"num_format": "@", "text_wrap": True}


def _text(value: object) -> str:
    """A file's name may hold bytes that are no characters, which XML cannot store."""
    return str(value).encode(errors="replace").decode()


def _number_format(table: Table, key: str, column: pd.Series) -> str:
    if is_share(key):
        return "0.0%"
    decimals = table.decimals.get(key, 0 if column.dtype.kind in "iu" else None)
    return "General" if decimals is None else f"#,##0.{'0' * decimals}".rstrip(".")
