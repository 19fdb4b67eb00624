"""Write a table as a CSV file that Excel, pandas and `read_table` all read alike."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd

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
        raise OutputError(f"Tables are written as CSV, so name {path} with .csv at its end.")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write the columns, without the index. Floats take the shortest form that reads back."""
    check_table_name(path)
    frame = pd.DataFrame(frame).rename(columns=lambda name: guard(str(name)))
    texts = list(frame.columns)
    for at in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]):
        column = frame.iloc[:, at].map(_cell, na_action="ignore")
        frame.isetitem(at, column)
        texts += map(str, column.unique())
    all_text = "".join(texts)
    # Excel needs the byte-order mark to see UTF-8; other programs are better off without.
    encoding = "utf-8" if all_text.isascii() else "utf-8-sig"
    # `to_csv` quotes only commas, but a reader may split at these too.
    quoting = csv.QUOTE_ALL if re.search("[;\t\r]", all_text) else csv.QUOTE_MINIMAL
    step = max(1, _CHUNK_CELLS // max(1, frame.shape[1]))
    with (
        staged(path) as temporary,
        temporary.open("w", encoding=encoding, newline="") as file,
        progress(f"Writing {Path(path).name}", len(frame)) as advance,
    ):
        for start in range(0, max(len(frame), 1), step):
            rows = frame.iloc[start : start + step]
            rows.to_csv(file, header=not start, index=False, quoting=quoting, lineterminator="\n")
            advance(len(rows))


def _cell(value: object) -> str:
    return guard(value) if isinstance(value, str) else str(value)
