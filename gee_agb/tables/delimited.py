"""Read CSV, TSV and the like. The first rows decide how; pandas then reads them all in one pass."""

import csv
import io
import itertools
import logging
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.tables import cells
from gee_agb.tables.inputs import checked_encoding, text_encoding
from gee_agb.tables.layout import HEAD_ROWS, Layout, find_layout
from gee_agb.tables.settings import TableSettings

log = logging.getLogger(__name__)

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MISSING = sorted({form(text) for text in cells.MISSING for form in (str, str.upper)} | {"NaN"})
_SAMPLE = 40  # the rows, and columns, that tell the separator and the decimal mark
csv.field_size_limit(2**30)  # a polygon is one cell


@dataclass(frozen=True)
class _TextFile:
    path: Path
    data: bytes
    encoding: str

    def open(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(io.BytesIO(self.data), encoding, newline="")


def read_delimited(
    path: Path, settings: TableSettings, mark: str | None, stays_text: Callable[[str], bool]
) -> tuple[pd.DataFrame, list[str], str | None]:
    """The rows under the header, the names of their columns, and the file's decimal mark."""
    data = path.read_bytes()
    if settings.encoding:
        encoding = checked_encoding(settings.encoding)
    elif (encoding := text_encoding(data, path)) not in ("ascii", "utf-8"):
        log.info("Reading %s as %s. If names look garbled, give --encoding.", path.name, encoding)
    if b"\0" in data and not encoding.startswith(("utf-16", "utf-32")):
        raise PlotError(
            f"{path} is damaged, or is not {encoding} text. Check it, or its --encoding."
        )
    try:
        return _read(_TextFile(path, data, encoding), settings, mark, stays_text)
    except UnicodeError:
        raise PlotError(f"{path} is not {encoding} text. Give its right --encoding.") from None


def _read(
    file: _TextFile, settings: TableSettings, mark: str | None, stays_text: Callable[[str], bool]
) -> tuple[pd.DataFrame, list[str], str | None]:
    separator = _separator(file, settings.separator)
    head = _rows(file.open(), separator, HEAD_ROWS + (settings.header_row or 0))
    head = [[cells.cell_text(cell) for cell in row] for row in head]
    layout = find_layout(head, settings.header_row, str(file.path))
    body = head[layout.body :]
    mark = mark or cells.decimal_mark(cell for row in body[:_SAMPLE] for cell in row)

    texts = [
        at
        for at, name in enumerate(layout.names)
        if stays_text(name) or _is_text([row[at] for row in body if at < len(row)])
    ]
    frame = _parse(file, layout, separator, mark, texts)
    if frame.empty:
        return frame, layout.names, mark
    if misread := _misread(frame.drop(columns=texts), file, separator):
        frame[misread] = _parse(file, layout, separator, mark, misread)[misread]

    beyond = frame.iloc[:, len(head[layout.header]) :].notna().any(axis=1)
    if beyond.any():
        raise _too_many_cells(file.path, beyond.idxmax(), separator)
    return frame, layout.names, mark


def _rows(lines: Iterable[str], separator: str, count: int) -> list[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return list(itertools.islice(reader, count))


def _separator(file: _TextFile, declared: str | None) -> str:
    """The separator that sets the most numbers free. In `P1;12,5` a comma frees no more."""
    if declared:
        separator = _SEPARATORS.get(declared.lower(), declared)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise PlotError(f"--separator takes one character, tab or space, not '{declared}'.")
        return separator
    lines = file.open().readlines(2**20)

    def score(separator: str) -> tuple[int, int]:
        """How many cells are numbers, and how many rows are parted at all."""
        rows = [row[:_SAMPLE] for row in _rows(lines, separator, _SAMPLE) if len(row) > 1]
        return sum(cells.is_number(cell.strip()) for row in rows for cell in row), len(rows)

    best = max("\t;|,", key=score)
    numbers, rows = score(best)
    if not numbers:  # Spaces come last, since any text has them.
        spaced_numbers, spaced_rows = score(" ")
        if spaced_numbers >= spaced_rows > rows:
            return " "
    return best if rows else ","


def _is_text(column: list[str]) -> bool:
    first = next((cell for cell in column if not cells.is_missing(cell)), "0")
    return not cells.is_number(first) or any(map(cells.is_code, column))


def _misread(numeric: pd.DataFrame, file: _TextFile, separator: str) -> list[int]:
    """Those of the columns taken for numbers that must be read again, as text."""
    # Text far down a column: pandas has by then converted the rows above it.
    mixed = [at for at, dtype in numeric.dtypes.items() if dtype.kind not in "if"]
    # As an integer, the -0 of 0°15′ south in separate columns loses its sign.
    zeros = [at for at, column in numeric.select_dtypes("integer").items() if not column.all()]
    minus_zero = rf'-0+(?![^\s"{re.escape(separator)}])'
    return mixed + zeros if zeros and re.search(minus_zero, file.open().read()) else mixed


def _parse(
    file: _TextFile, layout: Layout, separator: str, mark: str | None, texts: list[int]
) -> pd.DataFrame:
    positions = range(len(layout.names))
    lines = file.open()
    _rows(lines, separator, layout.body)  # `skiprows` miscounts when a title has a stray quote
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                lines,
                sep=separator,
                header=None,
                names=positions,
                index_col=False,
                dtype=dict.fromkeys(texts, object),
                na_values={at: [""] if at in texts else _MISSING for at in positions},
                keep_default_na=False,
                decimal="," if mark == "," != separator else ".",
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(file.path, layout.body + int(found[1]), separator) from None
        raise PlotError(
            f'{file.path} has a quotation mark (") that never closes, or is cut short: {error}'
        ) from None
    return frame.set_axis(pd.RangeIndex(len(frame)) + layout.body + 1)


def _too_many_cells(path: Path, row: object, separator: str) -> PlotError:
    return PlotError(
        f"{path}, row {row} has more cells than the header has names. Put quotes round any value "
        f"that holds {separator!r}, or give the right --separator or --header-row."
    )
