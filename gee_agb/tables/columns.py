"""Tell from a column's name what it holds, by the names and codes in `vocabulary.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from gee_agb.errors import PlotError, listing


@cache
def vocabulary() -> dict[str, Any]:
    return tomllib.loads(files("gee_agb.tables").joinpath("vocabulary.toml").read_text("utf-8"))


def part(name: str) -> str:
    """One of the vocabulary's parts, as a regular expression."""
    return _expression(vocabulary()["parts"][name])


def _expression(entry: str | list[str] | dict[str, Any]) -> str:
    """One expression for an entry's alternatives, in all of its languages."""
    if isinstance(entry, str):
        return "(?:" + re.sub(r"<(\w+)>", lambda found: part(found[1]), entry) + ")"
    alternatives = entry.values() if isinstance(entry, dict) else entry
    return "(?:" + "|".join(map(_expression, alternatives)) + ")"


@cache
def _tiers(role: str) -> list[re.Pattern[str]]:
    return [re.compile(_expression(tier)) for tier in vocabulary()["columns"][role]]


@cache
def _pattern(section: str, key: str) -> re.Pattern[str]:
    return re.compile(_expression(vocabulary()[section][key]))


def says(text: str, what: str) -> bool:
    """Whether a whole cell says one of the things under the vocabulary's [cells]."""
    return bool(_pattern("cells", what).fullmatch(words(text)))


def mentions(text: str, what: str) -> bool:
    """Whether a name or a cell, brackets and all, has one of the vocabulary's [words]."""
    return bool(_pattern("words", what).search(words(re.sub(r"[()（）\[\]【】/]", " ", text))))


def without(text: str, what: str) -> str:
    """A cell's words, less those under one of the vocabulary's [words]."""
    return _pattern("words", what).sub(" ", words(re.sub(r"[()（）\[\]【】/]", " ", text)))


def plain(text: str) -> str:
    """Text without case, accents, full-width forms or repeated spaces, for comparing names."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


def split_list(text: str) -> list[str]:
    """The items of a flag's value, which may be typed with Chinese commas."""
    return re.split("[,，、]", text)


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A name as plain words, less what is in brackets: `PlotArea_(m²)` is `plot area`."""
    spaced = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    bare = re.sub(r"[(\[【].*?[)\]】]|(?<=[\u4e00-\u9fff])/.*", " ", spaced)
    return " ".join(re.findall(r"[^\W_]+", bare))


def candidates(names: Iterable[str], role: str) -> list[str]:
    """The names that best fit a role."""
    names = list(names)
    for pattern in _tiers(role):
        if found := [name for name in names if pattern.fullmatch(words(name))]:
            return found
    return []


def fits(name: str, role: str) -> bool:
    return bool(candidates([name], role))


def column_for(names: Iterable[str], role: str, flag: str) -> str | None:
    """The column that has a role, or None. If two fit equally well, the user must choose."""
    found = candidates(names, role)
    if len(found) > 1:
        raise PlotError(
            f"Columns {listing(found)} could each be the right one. Choose one with {flag}."
        )
    return found[0] if found else None


def names_an_id(name: str) -> bool:
    return fits(name, "id") or bool(re.search(r"(^| )id$|编号$", words(name)))


def is_summary_label(text: str) -> bool:
    is_likely = _pattern("cells", "summary").search(plain(text).replace("-", " "))  # a quick test
    return bool(is_likely) and says(text, "summary")
