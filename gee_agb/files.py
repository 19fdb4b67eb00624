"""Where outputs go, and how they appear whole or not at all."""

import glob
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from gee_agb.errors import OutputError, SettingError, name_fault

PathLike = str | os.PathLike[str]

SIGNATURE = "gee-agb"  # in the metadata of our pictures
STAGING = ".gee-agb-"
YEAR_MARK = "{year}"  # in the name of an input that has a file for each year

_CALL = ContextVar("call", default="command")


@contextmanager
def staged(path: PathLike, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it into place if the block succeeds.

    Files written beside the temporary path move with it, ahead of it, so that an output and its
    companions (a table and its Stack, a map and its manifest) change together.
    They wait in `scratch`, a folder on the same disk, or else beside the output.
    """
    path = Path(path)
    try:
        check_writable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = scratch or path.parent
        with tempfile.TemporaryDirectory(
            "", STAGING, scratch, ignore_cleanup_errors=True
        ) as folder:
            yield scratch / Path(folder).name / path.name  # relative, if the output is
            for made in Path(folder).iterdir():
                if (
                    made.suffix in (".png", ".svg")
                    and made.stem == path.stem
                    and made.name != path.name
                ):
                    refuse_others_picture(path.with_name(made.name), path)
            for made in sorted(Path(folder).iterdir(), key=lambda made: made.name == path.name):
                made.replace(path.with_name(made.name))
    except OSError as error:
        raise OutputError(f"Cannot write {_known_as(path)}: {error.strerror or error}.") from error


def _known_as(path: Path) -> Path:
    """The output that a temporary file or a finished piece is on its way to."""
    for folder in path.parents:
        if found := re.fullmatch(r"\.(.+)\.parts", folder.name):
            return folder.with_name(found[1])
    return Path(*(part for part in path.parts if not part.startswith(STAGING)))


def check_writable(out: PathLike | None) -> None:
    """Before any long work, refuse an output that could not be written at its end."""
    if out is None:
        return
    if os.access(out, os.F_OK) and Path(out).is_dir():
        raise OutputError(f"{out} is a folder. Give the name of a file to write.")
    folder = next(one for one in Path(out).absolute().parents if os.access(one, os.F_OK))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        fault = "is read-only" if folder.is_dir() else "is not a folder"
        raise OutputError(f"Cannot write {out}: {folder} {fault}.")


def check_spelling(path: PathLike) -> None:
    """GDAL is handed every name as UTF-8, whatever the locale."""
    with suppress(UnicodeEncodeError):
        if os.fsencode(path) == os.fspath(path).encode():
            return
    raise SettingError(name_fault(os.fspath(path)))


def matching(pattern: str) -> list[Path]:
    """The file of this name or, since Windows leaves patterns to the program, those it matches."""
    path = os.path.expanduser(pattern)  # noqa: PTH111
    # Brackets are more often part of a folder's name than of a pattern.
    spellings = glob.escape(path), path.replace("[", "[[]"), path
    return sorted(map(Path, next(filter(None, map(glob.glob, spellings)), [])))


def work_folder(out: PathLike) -> Path:
    """For an output's finished pieces: beside it, on the disk that the user chose for it."""
    return Path(out).with_name(f".{Path(out).name}.parts")


def stack_path(table: PathLike) -> Path:
    return Path(table).with_suffix(".stack.json")


def comparison_tables(scores: PathLike) -> dict[str, Path]:
    """Those that `compare` writes beside its scores."""
    return {name: Path(scores).with_suffix(f".{name}.csv") for name in ("pairs", "correlations")}


def refuse_overwrite(out: PathLike | None, *inputs: object) -> None:
    """Stop a step from writing its result over one of its own input files."""
    if out is None or not Path(out).exists():
        return
    for given in inputs:
        if (
            isinstance(given, str | os.PathLike)
            and Path(given).exists()
            and Path(given).samefile(out)
        ):
            raise OutputError(f"{out} is an input of this step. Choose another name for --out.")


def as_json(data: dict[str, Any]) -> str:
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(data, inf_nan_mode="null", fallback=lambda value: value.tolist())
    return json.dumps(plain, indent=2)


def home() -> Path:
    return Path(os.environ.get("GEE_AGB_HOME") or Path.home() / ".config" / "gee-agb")


@contextmanager
def library_call(lasts: bool) -> Iterator[None]:
    """Keep files that nobody asked for out of the user's folders, unless the work `lasts`."""
    token = _CALL.set("lasting" if lasts else "passing")
    try:
        yield
    finally:
        _CALL.reset(token)


def pictures_folder() -> Path:
    """For a picture that has no output to lie beside."""
    return Path() if _CALL.get() == "command" else scratch_folder()


def copies_folder() -> Path:
    """For the files that stand for a caller's shapes and arrays."""
    return Path(_scratch().name) if _CALL.get() == "passing" else home()


def scratch_folder() -> Path:
    """A new folder, which is deleted when Python ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gee-agb-", ignore_cleanup_errors=True)


def refuse_others_picture(picture: Path, out: PathLike) -> None:
    """A picture is named after its output, so a user's own may happen to have the same name."""
    if picture.is_file():
        with picture.open("rb") as file:
            head = file.read(2048)
        # The first release did not sign its pictures.
        if head and not (
            SIGNATURE.encode() in head or (b"Matplotlib" in head and Path(out).exists())
        ):
            raise not_ours(picture)


def not_ours(path: PathLike) -> OutputError:
    return OutputError(
        f"{path} already exists, and gee-agb did not write it. Move it, or choose another --out."
    )
