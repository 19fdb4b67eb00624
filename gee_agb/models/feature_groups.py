"""Sort features into groups by their names. The names are in `feature_groups.toml`."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources

from gee_agb.features.indices import INDICES, awesome_indices
from gee_agb.tables.columns import words

OPTICAL, EMBEDDINGS, TERRAIN, OTHER = "optical", "embeddings", "terrain", "other"
CHEAP_BLEND = "blend of embeddings and terrain"  # its label among the models compared

SHORTEST_SERIES = 4
MOST_SERIES = 6  # each group costs training time


def feature_groups(names: Iterable[str]) -> dict[str, str]:
    """Each feature's group.

    Unknown names that differ only in their numbers, or share a first word, form a group such as
    `pc*`. The rest are `other`.
    """
    known = {name: _known_group(words(name)) for name in names}
    stems = {name: _stem(name) for name, group in known.items() if group is None}
    largest = Counter(stems.values()).most_common(MOST_SERIES)
    series = {stem: f"{stem}*" for stem, size in largest if size >= SHORTEST_SERIES}
    return {name: group or series.get(stems[name], OTHER) for name, group in known.items()}


def in_groups(groups: Mapping[str, str], *wanted: str) -> tuple[str, ...]:
    return tuple(name for name, group in groups.items() if group in wanted)


def cheap_features(groups: Mapping[str, str]) -> tuple[str, ...]:
    """Embeddings and terrain, which need no composite; none unless there are others besides."""
    cheap = in_groups(groups, EMBEDDINGS, TERRAIN)
    return cheap if in_groups(groups, EMBEDDINGS) and len(cheap) < len(groups) else ()


def _stem(name: str) -> str:
    return re.split(r"[\d ]", words(name))[0]


def _known_group(name: str) -> str | None:
    return next((group for group, pattern in _patterns().items() if pattern.search(name)), None)


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    text = (resources.files(__package__) / "feature_groups.toml").read_text("utf-8")
    groups: dict[str, list[str]] = tomllib.loads(text)["groups"]
    indices = {words(name) for name in (*INDICES, *awesome_indices(""))}
    groups[OPTICAL] += map(re.escape, sorted(indices))
    optical = f"(?:{'|'.join(groups[OPTICAL])})"
    return {
        group: re.compile(rf"\b(?:{'|'.join(patterns).replace('{optical}', optical)})\b")
        for group, patterns in groups.items()
    }
