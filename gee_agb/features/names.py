"""Which features a list of names and patterns asks for."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from gee_agb.errors import SettingError
from gee_agb.features.catalogue import WINDOWS, Catalogue, UnknownFeature, is_direction
from gee_agb.features.indices import DEFAULT_INDICES
from gee_agb.features.primitives import GLCM_MEASURES
from gee_agb.features.sensors import ATMOSPHERE_BANDS
from gee_agb.features.stack import OPTICAL, BandFile

MAX_FEATURES = 1000  # Earth Engine sends 1,024 bands at most

_SUFFIXES = [f"_mean_{window}" for window in WINDOWS] + [
    f"_glcm_{measure}_{window}" for window in WINDOWS for measure in GLCM_MEASURES
]


def offered(catalogue: Catalogue) -> list[str]:
    """The source's features, but for window means, textures and other people's indices."""
    return [name for name in catalogue.plain_names() if catalogue.has(name)]


def composite_bands(catalogue: Catalogue, *extras: str) -> list[str]:
    """The bands of every season, each followed by the `extras` that it can give."""
    names = [
        name if season == OPTICAL else f"{season}_{name}"
        for season, composite in catalogue.composites.items()
        for name in (*composite.bands, *extras)
    ]
    return [name for name in names if catalogue.has(name)]


def land_bands(catalogue: Catalogue) -> list[str]:
    """What forest types are classified from."""
    return _of_land(_bands(catalogue))


def default_features(catalogue: Catalogue) -> list[str]:
    """The land bands and common indices of any imagery, and all that the user brought."""
    land = _of_land(composite_bands(catalogue, *DEFAULT_INDICES))
    own = [name for name in catalogue.stack.rasters if name != "n_clear"]
    return list(dict.fromkeys([*land, *own, *catalogue.stack.recipe.formulas]))


def expand(patterns: Iterable[str], catalogue: Catalogue) -> list[str]:
    """Names for a list of names and `*` patterns, in order and once each."""
    names: dict[str, None] = {}
    for pattern in patterns:
        found = _matching(pattern, catalogue) if "*" in pattern else [catalogue.spelling(pattern)]
        if not found:
            raise UnknownFeature(
                f"No feature of this source matches '{pattern}'. "
                "`gee-agb features --list` shows all that it offers."
            )
        names |= dict.fromkeys(found)
    if len(names) > MAX_FEATURES:
        raise SettingError(
            f"{len(names):,} features were asked for; the limit is {MAX_FEATURES:,}."
        )
    return list(names)


def _matching(pattern: str, catalogue: Catalogue) -> list[str]:
    if pattern == "*":
        return default_features(catalogue)
    for marker in ("_glcm_", "_mean_"):
        base, found, rest = pattern.lower().partition(marker)
        if found:
            bases = _bands(catalogue) if base == "*" else expand([base], catalogue)
            suffixes = [suffix for suffix in _SUFFIXES if fnmatchcase(suffix, marker + rest)]
            return [name + suffix for name in bases for suffix in suffixes]
    return [name for name in offered(catalogue) if fnmatchcase(name.lower(), pattern.lower())]


def _bands(catalogue: Catalogue) -> list[str]:
    """What a bare `*` before a window stands for: the imagery's bands, or else the rasters."""
    return composite_bands(catalogue) or [
        name
        for name, source in catalogue.stack.rasters.items()
        if isinstance(source, BandFile)
        and not (catalogue.is_class(name) or is_direction(name) or name == "n_clear")
    ]


def _of_land(names: list[str]) -> list[str]:
    return [name for name in names if not name.endswith(ATMOSPHERE_BANDS)]
