"""Spectral indices, as formulas over reflectance from 0 to 1."""

import json
import re
from functools import cache
from importlib import resources
from typing import Any

INDICES = {
    "ndvi": "(nir - red) / (nir + red)",
    # The Hunan study's forms, with another band in the place of the near infrared.
    "ndvi_rededge1": "(rededge1 - red) / (rededge1 + red)",
    "ndvi_rededge2": "(rededge2 - red) / (rededge2 + red)",
    "ndvi_rededge3": "(rededge3 - red) / (rededge3 + red)",
    "ndvi_narrow": "(nir_narrow - red) / (nir_narrow + red)",
    "savi": "1.5 * (nir - red) / (nir + red + 0.5)",
    "evi": "2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)",
    "evi2": "2.5 * (nir - red) / (nir + 2.4 * red + 1)",
    "rvi": "nir / red",
    "dvi": "nir - red",
    "msi": "swir1 / nir",
    "msi_inverse": "nir / swir1",  # what the Hunan study calls MSI
    "ndwi": "(green - nir) / (green + nir)",
    "ndmi": "(nir - swir1) / (nir + swir1)",
    "tvi": "sqrt(ndvi + 0.5)",
    "arvi": "(nir - (2 * red - blue)) / (nir + (2 * red - blue))",
    "sarvi": "1.5 * (nir - (2 * red - blue)) / (nir + (2 * red - blue) + 0.5)",
    "pvi": "(nir - red) / sqrt(2)",  # for the soil line nir = red
    "afri1600": "(nir - 0.66 * swir1) / (nir + 0.66 * swir1)",
    "afri2100": "(nir - 0.5 * swir2) / (nir + 0.5 * swir2)",
    # Tasseled cap brightness, greenness and wetness (Crist and Cicone 1984).
    "tcb": ".3037*blue + .2793*green + .4743*red + .5585*nir + .5082*swir1 + .1863*swir2",
    "tcg": "-.2848*blue - .2435*green - .5436*red + .7243*nir + .0840*swir1 - .1800*swir2",
    "tcw": ".1509*blue + .1973*green + .3279*red + .3406*nir - .7112*swir1 - .4572*swir2",
    # The bamboo study's combinations, named for Landsat 8's band numbers.
    "tm754": "swir2 * nir / red",
    "tm563": "nir * swir1 / green",
    "tm457": "red * nir / swir2",
    "tm432": "red * green / blue",
    "tm543": "nir * red / green",
}

DEFAULT_INDICES = ("ndvi", "evi", "savi")

# Awesome Spectral Indices' symbols. Its radar indices take power, and ours are decibels.
_SYMBOLS = {
    "A": "coastal",
    "B": "blue",
    "G": "green",
    "R": "red",
    "RE1": "rededge1",
    "RE2": "rededge2",
    "RE3": "rededge3",
    "N": "nir",
    "N2": "nir_narrow",
    "S1": "swir1",
    "S2": "swir2",
    **{name: f"(10 ** ({name.lower()} / 10))" for name in ("HH", "HV", "VV", "VH")},
}
_PLATFORMS = {"Sentinel-2": "sentinel2a", "Landsat": "landsat8"}


@cache
def awesome_indices(level: str) -> dict[str, str]:
    """Every Awesome Spectral Index that our bands can give, by its name in lower case."""
    numbers = {name: entry["default"] for name, entry in _table("constants.json").items()}
    platform = _PLATFORMS.get(level.partition(" ")[0])
    for symbol, band in _table("bands.json").items():
        numbers[f"lambda{symbol}"] = band["platforms"].get(platform, {}).get("wavelength")
    terms = _SYMBOLS | {name: str(value) for name, value in numbers.items() if value is not None}
    # The table's L of 1 is EVI's. Every other index that has one means SAVI's soil factor.
    terms["L"] = "0.5"
    formulas: dict[str, str] = {}
    for name, index in _table("spectral-indices-dict.json")["SpectralIndices"].items():
        if name.lower() in INDICES or not terms.keys() >= set(index["bands"]):
            continue
        text = re.sub(r"\b[A-Za-z]\w*", lambda word: terms.get(word[0], word[0]), index["formula"])
        # A few names differ only in case. The later one keeps its capitals.
        formulas[name if name.lower() in formulas else name.lower()] = text
    return formulas


def _table(name: str) -> Any:
    return json.loads(resources.files("spyndex.data").joinpath(name).read_bytes())
