"""What every reader of a user's file needs: limits on its size, and its text encoding."""

import codecs
import zipfile
from pathlib import Path

from gee_agb.errors import PlotError
from gee_agb.files import PathLike

MAX_BYTES = 2**30  # of a file, and of what a workbook or zip file unpacks to
MAX_CELLS = 50_000_000  # of a sheet, from A1 to its last value
MAX_COLUMNS = 20_000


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


def text_encoding(data: bytes, path: Path) -> str:
    """The one that fits, of the encodings that foresters' files come in."""
    from charset_normalizer import from_bytes

    # Only once it has ruled out ASCII does the library favour UTF-8 that fits.
    usual = ["ascii", "utf_8", "utf_16", "gb18030", "cp1252"]
    best = from_bytes(data, cp_isolation=usual, preemptive_behaviour=False).best()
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
            f"'{name}' is not a text encoding. Usual ones are utf-8, gbk and cp1252."
        ) from None
    return codecs.lookup(name).name
