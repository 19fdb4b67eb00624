"""All the tables of a report as one Excel workbook."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from rich.cells import cell_len

from gee_agb.report.style import wrapped
from gee_agb.report.table import Table, is_share

NARROWEST_COLUMN, WIDEST_COLUMN = 16, 70  # characters; longer text wraps
MARGIN = 3  # characters in a column that its text does not fill
LINE_POINTS = 15
A4 = 9  # Excel's code
HEADING_ROW = 2  # under the caption and an empty row
_TEXT = {"align": "left", "indent": 1, "text_wrap": True}  # clear of a number on its left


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
    widths, lines = [], dict[int, int]()

    @cache
    def style(code: str) -> Any:
        """Text has the code "@", which keeps a cell text even after someone has edited it."""
        return book.add_format(
            {"num_format": code, "valign": "top"} | (_TEXT if code == "@" else {})
        )

    for at, (key, column) in enumerate(table.shown.items()):
        heading, is_number = table.columns[at]
        look = (
            _TEXT
            | {"bold": True, "bottom": 1}
            | ({"align": "right", "indent": 0} if is_number else {})
        )
        sheet.write_string(HEADING_ROW, at, heading, book.add_format(look))
        texts = {HEADING_ROW: heading}
        for place, value in enumerate(column.tolist()):
            row = HEADING_ROW + 1 + place
            if pd.isna(value) or (is_number and abs(value) == float("inf")):
                continue
            if is_number:
                sheet.write_number(row, at, value, style(_number_format(table, key, place, value)))
            else:
                # `write` would take text for a formula or a link, and `write_string` never does.
                texts[row] = _text(value)
                sheet.write_string(row, at, texts[row], style("@"))
        longest = 0 if is_number else max(map(cell_len, texts.values()))
        widths.append(min(max(NARROWEST_COLUMN, longest + MARGIN), WIDEST_COLUMN))
        sheet.set_column(at, at, widths[-1])
        for row, text in texts.items():
            if cell_len(text) > widths[-1] - MARGIN:
                lines[row] = max(
                    lines.get(row, 1), wrapped(text, widths[-1] - MARGIN).count("\n") + 1
                )
    # LibreOffice does not make a row taller for its wrapped text.
    for row, count in lines.items():
        sheet.set_row(row, LINE_POINTS * count)
    sheet.set_paper(A4)
    sheet.fit_to_pages(1, 0)  # so that no printed row is cut in two
    sheet.repeat_rows(HEADING_ROW)
    if sum(widths) > WIDEST_COLUMN + NARROWEST_COLUMN:
        sheet.set_landscape()


def _text(value: object) -> str:
    """A file's name may hold bytes that are no characters, which XML cannot store."""
    return str(value).encode(errors="replace").decode()


def _number_format(table: Table, key: str, place: int, value: float) -> str:
    if is_share(key):
        return "0.0%"
    decimals = table.decimals_at(key, place) if isinstance(value, float) else 0
    return "0.00E+00" if decimals is None else f"#,##0.{'0' * decimals}".rstrip(".")
