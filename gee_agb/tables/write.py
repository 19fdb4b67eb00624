"""Write a table as a CSV file that Excel, pandas and `read_table` all read alike."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from gee_agb.errors import OutputError
from gee_agb.files import PathLike, staged
from gee_agb.progress import progress

# A spreadsheet runs a cell that starts like this. An apostrophe in front keeps it text, and text
# that has one there already gets another, so that `unguard` can always take one away.
_FORMULA_START = re.compile(r"'*[=+\-@＝＋－＠\t\r]")
_CHUNK_CELLS = 200_000


def guard(text: str) -> str:
    return "'" + text if _FORMULA_START.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text


def check_table_name(path: PathLike) -> None:
    """Refuse a name under which other programs would take a CSV file for something else."""
    if Path(path).suffix.lower() not in (".csv", ".txt"):
        raise OutputError(f"Tables are written as CSV, so {path} must end in .csv.")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write the columns, without the index. Floats take the shortest form that reads back."""
    check_table_name(path)
    header = ",".join(_cell(str(name)) for name in frame.columns)
    parts, is_ascii = [], header.isascii()  # blocks of floats, and single columns of cells
    columns = (column for _, column in frame.items())
    for kind, run in itertools.groupby(columns, lambda column: column.dtype.name):
        if kind in ("float32", "float64"):
            parts.append(np.column_stack(list(run)))
            continue
        for column in run:
            codes, distinct = pd.factorize(column)
            texts = [*map(_cell, distinct), ""]
            is_ascii &= "".join(texts).isascii()
            parts.append(np.array(texts, dtype=object)[codes])

    # Excel needs the byte-order mark to see UTF-8; other programs are better off without.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    step = max(1, _CHUNK_CELLS // max(1, frame.shape[1]))
    with (
        staged(path) as temporary,
        temporary.open("w", encoding=encoding, newline="") as file,
        progress(f"Writing {Path(path).name}", len(frame)) as advance,
    ):
        file.write(header + "\n")
        for start in range(0, len(frame), step):
            chunks = (part[start : start + step] for part in parts)
            cells = [chunk if chunk.ndim == 1 else _float_rows(chunk) for chunk in chunks]
            file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")
            advance(len(cells[0]))


def _cell(value: object) -> str:
    text = guard(value) if isinstance(value, str) else str(value)
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"\t\r\n]', text) else text


def _float_rows(block: np.ndarray) -> list[str]:
    """Each row's cells. The JSON writer prints shortest floats ten times as fast as `to_csv`."""
    values = _shortest_decimals(block) if block.dtype == np.float32 else block
    text = to_json(values.tolist(), inf_nan_mode="constants").decode()
    return text[2:-2].replace("NaN", "").replace("Infinity", "inf").split("],[")


def _shortest_decimals(singles: np.ndarray) -> np.ndarray:
    """The doubles with the fewest digits that round to these singles: 0.1, not 0.10000000149."""
    flat = singles.ravel()
    doubles = flat.astype(float)
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(abs(doubles)))
    left = np.flatnonzero((exponent >= -13) & (exponent <= 5))  # where the scaling below is exact
    powers = 10.0 ** np.arange(22)
    for digits in range(6, 10):  # fewer than six come out as six that end in zeros
        scale = powers[digits - 1 - exponent[left].astype(int)]
        rounded = np.rint(doubles[left] * scale) / scale
        fits = rounded.astype(np.float32) == flat[left]
        doubles[left[fits]] = rounded[fits]
        left = left[~fits]
    rare = np.isfinite(exponent) & ((exponent < -13) | (exponent > 5))
    doubles[rare] = flat[rare].astype(str).astype(float)
    return doubles.reshape(singles.shape)
