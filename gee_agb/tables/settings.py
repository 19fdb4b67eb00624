"""Settings that say how a table is kept in its file."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting


@dataclass(frozen=True)
class TableSettings:
    sheet: str | None = setting(None, "The sheet of a workbook, or the layer of a GeoPackage.")
    encoding: str | None = setting(None, "The file's text encoding, such as gbk or cp1252.")
    separator: str | None = setting(
        None, "The column separator: one character, tab or space.", metavar="CHAR"
    )
    decimal: Literal["point", "comma"] | None = setting(None, "The decimal mark.")
    header_row: int | None = setting(None, "The row that holds the column names.", ge=1)
