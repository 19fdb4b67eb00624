"""The container of a model: a zip of `model.json` and the `.npy` arrays that it numbers."""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from gee_agb.errors import OutputError
from gee_agb.files import PathLike, staged
from gee_agb.models.arrays import require

RECORD = "model.json"
MAX_BYTES = 2**30  # unpacked; a forest of 10,000 trees on 5,000 plots is under this
MAX_RECORD_BYTES = 2**27
MAX_MEMBERS = 20_000


Contents = tuple[bytes, list[np.ndarray]]  # the JSON, and the arrays that it numbers


def dump(record: BaseModel) -> Contents:
    arrays: list[np.ndarray] = []
    return record.model_dump_json(context=arrays).encode(), arrays


def members(contents: Contents) -> Iterator[tuple[str, bytes]]:
    yield RECORD, contents[0]
    for number, array in enumerate(contents[1]):
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
        yield _name(number), buffer.getvalue()


def check_model_name(path: PathLike) -> None:
    """Insist on .agb, so that a mistyped --out cannot overwrite the plots with a model."""
    if Path(path).suffix.lower() != ".agb":
        raise OutputError(
            f"A model file must have the ending .agb, and {path} does not. Choose another name."
        )


def write(contents: Contents, path: PathLike) -> None:
    check_model_name(path)
    with staged(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in members(contents):
            # A bare ZipInfo has a fixed date, so the same model is the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def read(path: Path) -> Contents:
    """The record and the arrays. Sizes are checked before anything is unpacked."""
    with zipfile.ZipFile(path) as archive:
        listed = archive.infolist()
        require(
            len(listed) <= MAX_MEMBERS
            and sum(member.file_size for member in listed) <= MAX_BYTES
            and archive.getinfo(RECORD).file_size <= MAX_RECORD_BYTES,
            f"it is larger than the limit of {MAX_BYTES // 2**20:,} MB when unpacked",
        )

        def unpack(name: str) -> bytes:
            with archive.open(name) as member:
                return member.read(archive.getinfo(name).file_size)

        return unpack(RECORD), [_array(unpack(_name(at))) for at in range(len(listed) - 1)]


def _name(number: int) -> str:
    return f"arrays/{number}.npy"


def _array(content: bytes) -> np.ndarray:
    """`np.load` would first set aside all the memory that the header asks for."""
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, by_columns, kind = np.lib.format.read_array_header_1_0(buffer)
    require(kind.kind in "fiub" and not by_columns, "an array does not hold plain numbers")
    require(math.prod(shape) * kind.itemsize == len(content) - buffer.tell(), "an array is cut")
    return np.frombuffer(content, kind, offset=buffer.tell()).reshape(shape).copy()
