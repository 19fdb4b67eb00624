"""The reader's words for what the program calls by a code. The reader has never run it."""

import re

from gee_agb.features.catalogue import OVER_TIME, TEXTURE, WINDOW_MEAN
from gee_agb.features.indices import INDICES
from gee_agb.features.stack import Stack
from gee_agb.geo.regions import BUILT_IN
from gee_agb.mapping.manifest import MapFacts
from gee_agb.tables.units import OWN_COLUMNS
from gee_agb.text import unit_text

REFITTED = "smile"  # Earth Engine fits its own forest on this route, in place of the model

# As they are written within a sentence.
FAMILY_NAMES = {
    REFITTED: "Earth Engine's random forest",
    "estimator": "scikit-learn regressor",
    "blend": "blend of models",
    "blend --no-server": "blend with Gaussian process regression",
    "rf": "random forest",
    "extratrees": "extremely randomised trees",
    "lightgbm": "gradient boosting (LightGBM)",
    "xgboost": "gradient boosting (XGBoost)",
    "linear": "linear regression",
    "ridge": "ridge regression",
    "gam": "generalised additive model",
    "gp": "Gaussian process regression",
    "svr": "support vector regression",
    "ann": "neural network",
    "knn": "nearest-neighbour regression",
    "gwr": "geographically weighted regression",
    "cokriging": "co-kriging",
}
SELECTION_NAMES = {
    "correlation": "correlation screening",
    "stepwise": "stepwise regression",
    "redundancy": "redundancy analysis",
    "vsurf": "the VSURF procedure",
    "rf-backward": "backward elimination with random forests",
    "rf-permutation": "their permutation importance in a random forest",
    "xgb-frequency": "how often boosted trees split on them",
    "svm-rfe": "recursive elimination with support vector machines",
}
SENSOR_NAMES = {
    "s2-l1c": "Sentinel-2 Level-1C",
    "s2-l2a": "Sentinel-2 Level-2A",
    "sentinel1": "Sentinel-1",
    "landsat": "Landsat",
    **{f"landsat{number}": f"Landsat {number}" for number in (4, 5, 7, 8, 9)},
    "hls": "Harmonized Landsat and Sentinel-2",
    "hls-l30": "Harmonized Landsat (L30)",
    "hls-s30": "Harmonized Sentinel-2 (S30)",
}
FOREST_MAP_NAMES = {
    "worldcover": "ESA WorldCover",
    "fnf": "the JAXA forest/non-forest map",
    "fnf4": "the JAXA four-class forest/non-forest map",
}
ESTIMATOR_NAMES = {
    "map": "Map alone",
    "difference": "Difference estimator",
    "regression": "Regression estimator",
    "small area": "Small-area model",
}
_FEATURES = {
    "coastal": "coastal blue",
    **{name: name for name in ("blue", "green", "red", "cirrus", "intercept")},
    **{name: name for name in ("elevation", "slope", "aspect", "northness", "eastness")},
    **{f"rededge{number}": f"red edge {number}" for number in (1, 2, 3)},
    "nir": "near infrared",
    "nir_narrow": "narrow near infrared",
    "water_vapour": "water vapour",
    **{f"swir{number}": f"shortwave infrared {number}" for number in (1, 2)},
    "n_clear": "clear observations",
    **{name: name.upper() for name in INDICES},
    **{f"ndvi_rededge{number}": f"NDVI of red edge {number}" for number in (1, 2, 3)},
    "ndvi_narrow": "NDVI of narrow near infrared",
    "msi_inverse": "inverse MSI",
    "tcb": "tasseled cap brightness",
    "tcg": "tasseled cap greenness",
    "tcw": "tasseled cap wetness",
    **{name: f"{name.upper()} backscatter" for name in ("hh", "hv", "vv", "vh")},
    **{f"bio{number}": f"climate variable BIO{number}" for number in range(1, 20)},
    **{f"embedding_{number:02}": f"satellite embedding {number}" for number in range(64)},
    "lossyear": "year of forest loss",
    "years_since_loss": "years since forest loss",
    **{
        f"canopy_height_{maker.lower()}": f"canopy height by {maker}"
        for maker in ("ETH", "Meta", "GLAD", "GEDI")
    },
    **{f"biomass_{maker.lower()}": f"biomass by {maker}" for maker in ("GEDI", "CCI", "CTrees")},
    "biomass_gedi_1km": "biomass by GEDI at 1 km",
    "soil_texture": "soil texture",
    "landcover": "land cover",
    "forest_type": "forest type",
    "forest_type_modis": "MODIS land cover",
}
# A region is named after its file, and these names of files say nothing of the place.
_NO_PLACE = re.compile(
    r"((the|my|study|project|forest) ?)?(whole map|aoi|roi|area|region|site|boundary|boundaries"
    r"|border|outline|extent|polygons?|shape|mask|clip|研究区|边界|范围)? ?\d*",
    re.IGNORECASE,
)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(names: list[str]) -> str:
    """Names as a sentence lists them."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def family_name(family: str) -> str:
    return FAMILY_NAMES.get(family, family)


def family_of_map(facts: MapFacts) -> str:
    return REFITTED if facts.route == REFITTED else facts.family


def model_label(family: str) -> str:
    return capitalised(family_name(family))


def variogram_name(name: str) -> str:
    return capitalised(name.replace("-", " ").replace(" bessel", "-Bessel"))


def sensor_name(sensor: str) -> str:
    return SENSOR_NAMES.get(sensor, sensor)


def mask_name(mask: str) -> str:
    """A built-in mask is stored as its code and its year. Any other is the name of a file."""
    codes = "|".join(FOREST_MAP_NAMES)
    return re.sub(rf"\b({codes})(?= \d{{4}}\b)", lambda found: FOREST_MAP_NAMES[found[1]], mask)


def feature_label(name: str, stack: Stack | None = None) -> str:
    """One of our features in words, or its class as in `forest_type=2`. Users' names are kept."""
    feature, _, which = name.partition("=")
    words = feature_words(feature, stack)
    return name if words is None else capitalised(words) + (f": {which}" if which else "")


def feature_words(name: str, stack: Stack | None) -> str | None:
    if name in _FEATURES or stack is None or name in stack.rasters or name in stack.recipe.formulas:
        return _FEATURES.get(name)

    def of(base: str) -> str:
        return feature_words(base, stack) or base

    if found := TEXTURE.fullmatch(name):
        return f"texture of {of(found[1])} ({found[2]}, {found[3]} × {found[3]})"
    if found := WINDOW_MEAN.fullmatch(name):
        return f"mean of {of(found[1])} ({found[2]} × {found[2]})"
    if found := OVER_TIME.fullmatch(name):
        statistic = "spread" if found[2] == "sd" else f"percentile {found[2][1:]}"
        return f"{of(found[1])} ({statistic} over time)"
    season, _, rest = name.partition("_")
    return f"{of(rest)} ({season})" if rest and season in stack.series else None


def is_change_target(target: str) -> bool:
    return target in OWN_COLUMNS and OWN_COLUMNS[target][1]


def unit_name(unit: str | None) -> str:
    """A megagram is a tonne, and far more people know the tonne."""
    return unit_text(re.sub(r"^Mg\b", "t", unit or ""))


def with_unit(label: str, unit: str | None) -> str:
    """A heading or an axis label."""
    return f"{label} ({unit_name(unit)})" if unit else label


def place_name(name: str | None) -> str | None:
    """A region's name as a title has it, or None if it does not name a place."""
    text = (name or "").replace("_", " ")
    if _NO_PLACE.fullmatch(text):
        return None
    return text.replace("-", " ").title() if name in BUILT_IN else capitalised(text)


def years_text(first: float, last: float) -> str:
    return " to ".join(dict.fromkeys(f"{round(year, 1):g}" for year in (first, last)))
