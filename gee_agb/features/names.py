"""Which features a list of names and patterns asks for, what each one means, and its unit."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from gee_agb.errors import SettingError
from gee_agb.features.catalogue import (
    OVER_TIME,
    WINDOW_MEAN,
    WINDOWS,
    Catalogue,
    UnknownFeature,
    is_direction,
)
from gee_agb.features.default import DEFAULT, added_layers
from gee_agb.features.indices import DEFAULT_INDICES, INDICES
from gee_agb.features.layers import GLCM_MEASURES
from gee_agb.features.open_data import open_band
from gee_agb.features.published import NO_LOSS_YEARS, PUBLISHED
from gee_agb.features.sensors import ATMOSPHERE_BANDS, DATASETS, OPTICAL_BANDS
from gee_agb.features.stack import OPTICAL, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.web import file_name

MAX_FEATURES = 1000  # Earth Engine sends 1,024 bands at most

_SUFFIXES = [f"_mean_{window}" for window in WINDOWS] + [
    f"_glcm_{measure}_{window}" for window in WINDOWS for measure in GLCM_MEASURES
]

_PERCENTILES = ("p10", "p25", "p50", "p75", "p90")

# name: (meaning, unit)
_TERMS = {
    **dict.fromkeys(OPTICAL_BANDS, ("median of the clear observations", "reflectance")),
    "n_clear": ("clear observations", "count"),
    "years_since_loss": (f"since the forest was lost, or {NO_LOSS_YEARS} if it was not", "years"),
    "elevation": ("height above sea level", "m"),
    "slope": ("steepness", "degrees"),
    "aspect": ("the direction that the slope faces, clockwise from north", "degrees"),
    "northness": ("cosine of aspect", ""),
    "eastness": ("sine of aspect", ""),
    **dict.fromkeys(("hh", "hv"), ("PALSAR backscatter, despeckled", "dB")),
    **dict.fromkeys(("vv", "vh"), ("median Sentinel-1 backscatter", "dB")),
}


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
    if catalogue.stack.stored and catalogue.stack.features:  # those that the asset was made for
        return list(catalogue.stack.features)
    land = _of_land(composite_bands(catalogue, *DEFAULT_INDICES))
    own = [name for name in _own_rasters(catalogue) if name != "n_clear"]
    return list(dict.fromkeys([*land, *own, *catalogue.stack.recipe.formulas]))


def expand(patterns: Iterable[str], catalogue: Catalogue) -> list[str]:
    """Names for a list of names and `*` patterns, in order and once each."""
    names: dict[str, None] = {}
    for pattern in patterns:
        is_many = "*" in pattern or pattern.lower() == DEFAULT
        found = _matching(pattern, catalogue) if is_many else [catalogue.spelling(pattern)]
        if not found and pattern.lower() != DEFAULT:
            raise UnknownFeature(
                f"No feature of this source matches '{pattern}'. "
                "`gee-agb features --list` shows all that it offers."
            )
        names |= dict.fromkeys(found)
    if len(names) > MAX_FEATURES:
        raise SettingError(
            f"You asked for {len(names):,} features, but the limit is {MAX_FEATURES:,}. Choose "
            "fewer with --features."
        )
    return list(names)


def _matching(pattern: str, catalogue: Catalogue) -> list[str]:
    if pattern == "*":
        return default_features(catalogue)
    if pattern.lower() == DEFAULT:
        usual = default_features(catalogue)
        return usual and [*usual, *added_layers(catalogue)]
    for marker in ("_glcm_", "_mean_"):
        base, found, rest = pattern.lower().partition(marker)
        if found:
            bases = _bands(catalogue) if base == "*" else expand([base], catalogue)
            suffixes = [suffix for suffix in _SUFFIXES if fnmatchcase(suffix, marker + rest)]
            return [name + suffix for name in bases for suffix in suffixes]
    plain = [name for name in offered(catalogue) if fnmatchcase(name.lower(), pattern.lower())]
    if not pattern.lower().startswith(("biomass", "canopy_height")):  # `bio*` is the climate
        plain = [name for name in plain if name in catalogue.stack.rasters or name not in PUBLISHED]
    return plain or _over_time(pattern.lower(), catalogue)


def _over_time(pattern: str, catalogue: Catalogue) -> list[str]:
    """Patterns such as `*_sd` and `ndvi_p*`."""
    base, _, rest = pattern.rpartition("_")
    if not (base and re.fullmatch(r"sd|p\d+|p\*", rest)):
        return []
    bases = composite_bands(catalogue) if base == "*" else expand([base], catalogue)
    names = [
        f"{name}_{one}" for name in bases for one in (_PERCENTILES if rest == "p*" else [rest])
    ]
    return [name for name in names if catalogue.has(name)]


def _bands(catalogue: Catalogue) -> list[str]:
    """What a bare `*` before a window stands for: the imagery's bands, or else the rasters."""
    return composite_bands(catalogue) or [
        name
        for name in _own_rasters(catalogue)
        if isinstance(catalogue.stack.rasters[name], BandFile)
        and not (catalogue.is_class(name) or is_direction(name) or name == "n_clear")
    ]


def _own_rasters(catalogue: Catalogue) -> list[str]:
    """The user's rasters, each under the name that they gave it."""
    rasters = catalogue.stack.rasters.items()
    return [
        name for name, band in rasters if not (isinstance(band, BandFile) and band.is_second_name)
    ]


def _of_land(names: list[str]) -> list[str]:
    return [name for name in names if not name.endswith(ATMOSPHERE_BANDS)]


def meaning(name: str, stack: Stack) -> str:
    if source := stack.rasters.get(name) or open_band(name, stack):
        if isinstance(source, BandFile):
            return f"band {source.index} of {file_name(source.path)}"
        return f"{source.asset} {source.band}".strip()
    if stack.stored and name in stack.stored.bands:
        return f"stored in {stack.stored.asset}"
    plain = _without_season(name, stack)
    if formula := stack.recipe.formulas.get(plain) or INDICES.get(plain):
        return formula
    if plain in _TERMS:
        text, unit = _TERMS[plain]
        text = text.replace("median of", f"{stack.recipe.composite} of")
        return f"{text} ({unit})" if unit else text
    return f"{DATASETS[name][-1].asset} {DATASETS[name][-1].band}".strip()


def unit_of(name: str, stack: Stack) -> str:
    if isinstance(band := stack.rasters.get(name), BandFile) and not band.is_listed:
        return ""
    name = WINDOW_MEAN.sub(r"\1", name)
    name = found[1] if (found := OVER_TIME.fullmatch(name)) else name
    return _TERMS.get(_without_season(name, stack), ("", ""))[1]


def _without_season(name: str, stack: Stack) -> str:
    season, _, rest = name.partition("_")
    return rest if season in stack.series and rest else name
