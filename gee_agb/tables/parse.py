"""Parse text files and workbooks into rows and column names, within limits on their size.

The first rows decide how: the separator, the decimal mark, and which row is the header, with any
titles above it and units below. pandas then reads a text file in one pass.
"""

import codecs
import csv
import io
import itertools
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.files import PathLike
from gee_agb.tables import cells
from gee_agb.tables.cells import is_missing, is_number
from gee_agb.tables.columns import plain
from gee_agb.tables.settings import TableSettings

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


MAX_BYTES = 2**30  # of a file, and of what a workbook or zip file unpacks to
MAX_CELLS = 50_000_000  # of a sheet, from A1 to its last value
MAX_COLUMNS = 20_000

HEAD_ROWS = 120
_YEAR = re.compile(r"(19|20)\d\d")

log = logging.getLogger(__name__)

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MISSING = sorted({form(text) for text in cells.MISSING for form in (str, str.upper)} | {"NaN"})
_SAMPLE = 40  # the rows, and columns, that tell the separator and the decimal mark

_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


csv.field_size_limit(2**30)  # a polygon is one cell


@dataclass(frozen=True)
class Layout:
    names: list[str]  # "" for a column without one
    header: int  # the position of the row of names
    body: int  # the position of the first row below the header


def checked_path(source: PathLike) -> Path:
    """The path of a file that exists, can be read and is within the size limit."""
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            if packed := file.read(4) == b"PK\x03\x04":
                size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    except FileNotFoundError:
        raise PlotError(f"{path} does not exist. Check its name and folder.") from None
    except OSError as error:
        raise PlotError(f"Cannot read {path}: {error.strerror or error}.") from None
    except zipfile.BadZipFile:
        raise PlotError(f"{path} is damaged or cut short. Save or copy it again.") from None
    if size == 0:
        raise PlotError(f"{path} is empty.")
    if size > MAX_BYTES:
        raise PlotError(
            f"{path} {'unpacks to' if packed else 'is'} {size / 2**30:.1f} GB, and the limit is "
            f"{MAX_BYTES / 2**30:.0f} GB. Save only the rows and columns that you need."
        )
    return path


# Two bytes beyond ASCII that are not inside a Latin word, as those of "Ação" are.
_CHINESE_WORD = re.compile(rb"[\x80-\xff]{2}(?:(?<![A-Za-z]..)|(?![A-Za-z]))")


def text_encoding(data: bytes, path: Path) -> str:
    """The encoding of some bytes, among those that foresters' files come in."""
    from charset_normalizer import from_bytes

    # Only once it has ruled out ASCII does the library favour UTF-8 that fits.
    usual = ["ascii", "utf_8", "utf_16", "gb18030", "cp1252"]
    if not _CHINESE_WORD.search(data):  # the library would read a lone "Año" as Chinese
        usual.remove("gb18030")
    fitting = from_bytes(data, cp_isolation=usual, preemptive_behaviour=False, threshold=1)
    # Other text is hardly ever valid as UTF-8, however odd the library finds its one accent.
    best = next((one for one in fitting if one.encoding == "utf_8"), fitting.best())
    if best is None:
        raise PlotError(
            f"{path} is not text in UTF-8, UTF-16, GBK or cp1252. "
            "If it is a table, give its --encoding."
        )
    return codecs.lookup(best.encoding).name


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise PlotError(
            f"'{name}' is not a text encoding. Common encodings are utf-8, gbk and cp1252."
        ) from None
    return codecs.lookup(name).name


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
        log.info(
            "Reading %s as %s. If any letters look wrong, give --encoding.", path.name, encoding
        )
    if b"\0" in data and not encoding.startswith(("utf-16", "utf-32")):
        raise PlotError(
            f"{path} is damaged, or is not {encoding} text. Check the file, or give its --encoding."
        )
    try:
        return _read(_TextFile(path, data, encoding), settings, mark, stays_text)
    except UnicodeError:
        raise PlotError(f"{path} is not {encoding} text. Give the correct --encoding.") from None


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
    """The separator that gives the most numeric cells. In a tie, as in `P1;12,5`, a comma loses."""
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
        f"{path}, row {row} has more cells than the header has names. Put quotes around any value "
        f"that holds {separator!r}, or give the right --separator or --header-row."
    )


def read_sheet(path: Path, settings: TableSettings) -> tuple[pd.DataFrame, list[str]]:
    """The rows under the header, and the names of their columns."""
    from python_calamine import CalamineError, CalamineWorkbook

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


def _choose(book: "CalamineWorkbook", asked: str | None, path: Path) -> tuple[str, list[list[Any]]]:
    from python_calamine import SheetTypeEnum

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
                    "Delete any values far from the table, or save it as CSV. Ctrl+End goes to the "
                    "last value."
                )


def _span(references: list[tuple[bytes, bytes]]) -> int:
    """The number of cells from A1 to the farthest row and column of references like AB12."""
    last = max((letters for letters, _ in references), key=lambda s: (len(s), s), default=b"")
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
    return columns * max((int(row) for _, row in references), default=0)


def find_layout(head: list[list[str]], header_row: int | None, label: str) -> Layout:
    filled = [at for at, row in enumerate(head) if any(row)]
    if not filled:
        raise PlotError(f"{label} holds no table.")
    if (width := max(map(len, head))) > MAX_COLUMNS:
        raise PlotError(f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    rows = [row + [""] * (width - len(row)) for row in head]
    if header_row is not None:
        if header_row - 1 not in filled:
            raise PlotError(f"Row {header_row} of {label} is empty. Check --header-row.")
        return Layout(rows[header_row - 1], header_row - 1, header_row)

    sample = [rows[at] for at in filled[len(filled) // 2 :][-8:]]  # surely below any titles
    used = [at for at in range(width) if any(row[at] for row in sample)]
    numeric = [at for at in used if _mostly_numbers([row[at] for row in sample])]
    header = _header_row({at: rows[at] for at in filled}, used, numeric)
    if header is None:
        raise PlotError(
            f"{label} has no row of column names above its numbers. Add one, or give --header-row."
        )
    names, body = rows[header], header + 1
    below = [at for at in filled if at > header]
    if below and _continues_header(rows[below[0]], used, numeric):
        names, body = list(map(_join, names, rows[below[0]])), below.pop(0) + 1
    if below and _numbers_the_columns(rows[below[0]]):
        body = below[0] + 1
    return Layout(names, header, body)


def unique_names(names: list[str]) -> list[str]:
    """Names on one line. Those that repeat are all numbered, so that none is taken by mistake."""
    names = [" ".join(name.split()) or f"column_{at + 1}" for at, name in enumerate(names)]
    counts = Counter(names)
    return [f"{name} [{at + 1}]" if counts[name] > 1 else name for at, name in enumerate(names)]


def _header_row(rows: dict[int, list[str]], used: list[int], numeric: list[int]) -> int | None:
    """The row with the most words above the first row of data.

    `used` are the columns that the data fill, and `numeric` those of them that hold numbers.
    """
    words: dict[int, int] = {}
    for at, row in rows.items():
        values = [row[column] for column in numeric if is_number(row[column])]
        is_data = len(values) > len(numeric) / 2 and sum(map(bool, row)) > len(used) / 2
        if not is_data:
            words[at] = _count_words(row, used)
            continue
        # Names may be numbers too, such as years or bands, if nothing above is a header.
        is_named = _count_words(row, numeric) or all(map(_YEAR.fullmatch, values))
        if is_named and max(words.values(), default=0) <= len(used) / 2:
            words[at] = len(used)
        break
    if not words:
        return None
    best, first = max(words, key=words.__getitem__), used[0]
    is_lower_half = words.get(best - 1, 0) > 1 and rows[best - 1][first] and not rows[best][first]
    return best - 1 if is_lower_half else best  # merged cells spread names over two rows


def _numbers_the_columns(row: list[str]) -> bool:
    """Whether a row reads (1), (2), (3), as on printed forms. Those are not negative numbers."""
    filled = [plain(cell) for cell in row if cell]
    return len(filled) > 1 and filled == [f"({at + 1})" for at in range(len(filled))]


def _count_words(row: list[str], columns: list[int]) -> int:
    return sum(not is_missing(row[at]) and not is_number(row[at]) for at in columns)


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, filled)) >= max(1, len(filled) / 2)


def _continues_header(row: list[str], used: list[int], numeric: list[int]) -> bool:
    """Whether a row holds units, or the lower half of merged names, and is no plot."""
    notes = [row[at] for at in numeric if not is_missing(row[at])]
    if not notes or any(map(is_number, row)):
        return False
    return is_missing(row[used[0]]) or len(notes) > max(1, len(numeric) / 2)


def _join(upper: str, lower: str) -> str:
    if is_missing(lower):
        return upper
    if not upper or re.fullmatch("[XYxy]", lower):
        return f"{upper} {lower}"
    return f"{upper} ({lower.strip('()[]（）')})"
