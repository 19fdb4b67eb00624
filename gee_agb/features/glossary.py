"""What each feature is, in a few words, and its unit."""

from pathlib import Path

from gee_agb.features.catalogue import WINDOW_MEAN
from gee_agb.features.datasets import DATASETS
from gee_agb.features.indices import INDICES
from gee_agb.features.sensors import OPTICAL_BANDS
from gee_agb.features.stack import BandFile, Stack

# name: (meaning, unit)
_TERMS = {
    **dict.fromkeys(OPTICAL_BANDS, ("median of the clear observations", "reflectance")),
    "n_clear": ("clear observations", "count"),
    "elevation": ("height above sea level", "m"),
    "slope": ("steepness", "degrees"),
    "aspect": ("the way downhill, clockwise from north", "degrees"),
    "northness": ("cosine of aspect", ""),
    "eastness": ("sine of aspect", ""),
    **dict.fromkeys(("hh", "hv"), ("PALSAR backscatter, despeckled", "dB")),
    **dict.fromkeys(("vv", "vh"), ("median Sentinel-1 backscatter", "dB")),
}


def meaning(name: str, stack: Stack) -> str:
    if source := stack.rasters.get(name):
        if isinstance(source, BandFile):
            return f"band {source.index} of {Path(source.path).name}"
        return f"{source.asset} {source.band}".strip()
    plain = _without_season(name, stack)
    if formula := stack.recipe.formulas.get(plain) or INDICES.get(plain):
        return formula
    if plain in _TERMS:
        text, unit = _TERMS[plain]
        return f"{text} ({unit})" if unit else text
    return f"{DATASETS[name][-1].asset} {DATASETS[name][-1].band}"


def unit_of(name: str, stack: Stack) -> str:
    if isinstance(stack.rasters.get(name), BandFile):
        return ""
    return _TERMS.get(_without_season(WINDOW_MEAN.sub(r"\1", name), stack), ("", ""))[1]


def _without_season(name: str, stack: Stack) -> str:
    season, _, rest = name.partition("_")
    return rest if season in stack.series and rest else name
