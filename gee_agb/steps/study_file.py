"""The study file: every setting of a job in one TOML file."""

import glob
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from gee_agb.errors import SettingError, listing, suggest
from gee_agb.files import matching
from gee_agb.settings import fields, flatten, read

PRESETS = ("hunan", "zhejiang", "qilian", "bamboo", "mount-tai", "default")
_PATHS = re.compile("FILE|DIR|CRS")  # in the metavar of a setting that may be one


def preset_text(name: str) -> str:
    key = re.sub(r"[ _]", "-", name.strip().lower())
    if key not in PRESETS:
        raise SettingError(
            f"There is no preset '{name}'.{suggest(key, PRESETS)} They are {listing(PRESETS)}."
        )
    return (resources.files("gee_agb.steps") / "presets" / f"{key}.toml").read_text("utf-8")


def read_study(path: Path, groups: Sequence[type]) -> dict[str, Any]:
    """The file's settings, checked, with its paths made to start from its own folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        given = flatten(tomllib.loads(text), *groups)
    except OSError as error:
        raise SettingError(
            f"Cannot read {path}: {error.strerror}. `gee-agb init` writes one."
        ) from None
    except UnicodeDecodeError:
        raise SettingError(
            f"{path} is not UTF-8, as TOML must be. Save it again as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(
            f"{path}: {error}. Text goes in quotes, and a path with backslashes in single quotes."
        ) from None
    known = {key: field for group in groups for key, field in fields(group)}
    for key, value in given.items():
        try:
            if key not in known:
                last = key.rpartition(".")[2]
                advice = (
                    f" Move '{last}' above the first [table]."
                    if last in known
                    else suggest(key, known)
                )
                raise SettingError(f"'{key}' is not a setting.{advice}")
            for group in groups:
                read(group, {key: value})
        except SettingError as error:
            raise SettingError(f"{path}, line {_line_of(key, text)}: {error}") from None
    return {
        key: _from_folder(value, known[key].metadata["metavar"] or "", path.parent)
        for key, value in given.items()
    }


def files_named(given: Mapping[str, Any], groups: Sequence[type]) -> list[Path]:
    """The files that some settings name. The * of a list of features names none."""
    metavars = {key: field.metadata["metavar"] for group in groups for key, field in fields(group)}
    return [
        path
        for key, value in given.items()
        if _PATHS.search(metavar := metavars[key] or "")
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, str | Path)
        for found in _matches(str(item), metavar) or _matches(str(item).partition("=")[2], metavar)
        for path in _contents(found)
    ]


def _matches(pattern: str, metavar: str) -> list[Path]:
    """Where a word will do as well as a file, a folder called `hunan` is not what is meant."""
    return [one for one in matching(pattern) if one.suffix or one.is_file() or "|" not in metavar]


def _contents(path: Path) -> list[Path]:
    if path.suffix == ".shp":  # which is several files of one name
        return sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return sorted(one for one in path.rglob("*") if one.is_file()) if path.is_dir() else [path]


def _from_folder(value: Any, metavar: str, folder: Path) -> Any:
    """Words such as `hunan` or `worldcover` stay as they are. A missing file does not, or it
    would be sought in the current folder, where another study's may lie."""
    if isinstance(value, list):
        return [_from_folder(item, metavar, folder) for item in value]
    if not (isinstance(value, str) and value and _PATHS.search(metavar)):
        return value
    is_labelled = "=" in value and not matching(str(folder / value))
    path = value.partition("=")[2] if is_labelled else value
    there = folder / Path(path).expanduser()
    # Coordinate systems and addresses can have a path's marks too.
    has_marks = re.search(r"[*/\\]|\.[A-Za-z]\w\w+$", path) and not re.search(r'^\+|://|"', value)
    if "DIR" in metavar or has_marks or (path and _matches(str(there), metavar)):
        return f"{value.removesuffix(path)}{there.resolve()}"
    return value


def _line_of(key: str, text: str) -> int:
    """Where a key is set. The TOML parser does not keep positions."""
    table = ""
    for number, line in enumerate(text.replace('"', "").splitlines(), start=1):
        if header := re.fullmatch(r"\s*\[([\w. -]+)\]\s*(#.*)?", line):
            table = f"{header[1].strip()}."
        elif "=" in line:
            name = (table + line.partition("=")[0]).replace(" ", "").replace("-", "_")
            if f"{key}.".startswith(f"{name}."):
                return number
    return 1
