"""The names of public data sets, and the credits that their providers ask for."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gee_agb.features.open_data import PROVIDERS, open_layer
from gee_agb.features.sensors import CLOUD_SCORE_ASSET, DATASETS, DEMS, FOREST_MAPS
from gee_agb.features.stack import AssetBand, Stack
from gee_agb.report.words import years_text


class Dataset(NamedTuple):
    name: str
    credit: str


def _worldcover(year: int) -> Dataset:
    return Dataset(
        f"ESA WorldCover {year}",
        f"© ESA WorldCover project {year} / Contains modified Copernicus Sentinel data ({year}) "
        "processed by ESA WorldCover consortium (CC BY 4.0).",
    )


def _open(name: str, makers: str, licence: str = "CC BY 4.0") -> Dataset:
    return Dataset(name, f"{name} by {makers} ({licence}).")


COUNTIES, _COMMUNITY = "FAO/GAUL", "projects/sat-io/open-datasets"
# By how the id of an Earth Engine asset starts.
CREDITS = {
    "NASA/NASADEM": Dataset("NASADEM elevation", "NASADEM courtesy of NASA JPL."),
    "USGS/SRTM": Dataset("SRTM elevation", "SRTM courtesy of NASA JPL and the USGS."),
    "COPERNICUS/DEM": Dataset(
        "Copernicus DEM GLO-30",
        "Produced using Copernicus WorldDEM-30 © DLR e.V. 2010-2014 and © Airbus Defence and Space "
        "GmbH 2014-2018 provided under COPERNICUS by the European Union and ESA; all rights "
        "reserved.",
    ),
    "JAXA/ALOS/PALSAR/YEARLY/SAR": Dataset("ALOS PALSAR yearly mosaic", "PALSAR mosaic © JAXA."),
    "JAXA/ALOS/PALSAR/YEARLY/FNF": Dataset(
        "JAXA forest/non-forest map", "Forest/non-forest map © JAXA."
    ),
    "WORLDCLIM": Dataset("WorldClim 1 climate", "Climate data from WorldClim (CC BY-SA 4.0)."),
    "OpenLandMap": Dataset("OpenLandMap soil texture", "Soil from OpenLandMap (CC BY-SA 4.0)."),
    "GOOGLE/SATELLITE_EMBEDDING": Dataset(
        "AlphaEarth Foundations satellite embeddings",
        "The AlphaEarth Foundations Satellite Embedding dataset is produced by Google and Google "
        "DeepMind (CC BY 4.0).",
    ),
    CLOUD_SCORE_ASSET: Dataset("Cloud Score+", "Cloud Score+ by Google (CC BY 4.0)."),
    "ESA/WorldCover/v100": _worldcover(2020),
    "ESA/WorldCover/v200": _worldcover(2021),
    "COPERNICUS/Landcover": Dataset(
        "Copernicus Global Land Cover",
        "Contains modified Copernicus Global Land Service information.",
    ),
    "MODIS": Dataset("MODIS land cover", "MODIS land cover courtesy of the NASA LP DAAC."),
    "UMD/hansen": _open("Global Forest Change", "Hansen, UMD, Google, USGS and NASA"),
    "users/nlang/ETH": _open("Global Canopy Height 2020", "ETH Zurich"),
    f"{_COMMUNITY}/facebook": _open("High Resolution Canopy Height", "Meta and WRI"),
    f"{_COMMUNITY}/GLAD": _open("Global Forest Canopy Height 2019", "UMD GLAD", "CC BY"),
    f"{_COMMUNITY}/CTREES": _open("Global Aboveground Biomass", "CTrees"),
    "ESA/CCI/Above_Ground": _open("CCI Biomass", "the ESA Climate Change Initiative"),
    "LARSE/GEDI": Dataset("GEDI lidar products", "GEDI products courtesy of NASA."),
    COUNTIES: Dataset(
        "FAO GAUL",
        "Boundaries from FAO GAUL 2025 (CC BY 4.0). They are not official boundaries.",
    ),
}


def dataset_of(asset: str) -> Dataset | None:
    return next((one for start, one in CREDITS.items() if asset.startswith(start)), None)


def dataset_in(stack: Stack, name: str) -> Dataset | None:
    """The public data set that one of a Stack's rasters is, on Earth Engine or in a catalogue."""
    band = stack.rasters[name]
    if isinstance(band, AssetBand):
        return dataset_of(band.asset)
    if not (stack.catalog and band.is_remote and open_layer(name, stack)):
        return None
    editions = [DEMS[stack.catalog.heights]] if name == "elevation" else DATASETS[name]
    of_year = [one for one in editions if stack.year in (one.years or ())]
    return dataset_of((of_year or editions)[0].asset)


def mask_assets(mask: str) -> list[str]:
    """Of the built-in forest maps in a mask's name, such as "worldcover 2021"."""
    named = re.findall(rf"\b({'|'.join(FOREST_MAPS)}) (\d{{4}})\b", mask)
    return [FOREST_MAPS[name].nearest(int(year))[1].asset for name, year in named]


def catalogue_name(stack: Stack) -> str | None:
    """One that is known only by its address is not named, since an address may hold a key."""
    if stack.catalog is None:
        return None
    provider = PROVIDERS.get(stack.catalog.name)
    return f"the {provider.title} catalogue" if provider else "a STAC catalogue"


def credits_of(stacks: Iterable[Stack], assets: Iterable[str]) -> list[str]:
    """For all that the Stacks read, and for other `assets` such as a forest mask."""
    years = [year for stack in stacks for year in stack.each_year()]
    used = [dataset_in(one, name) for one in years for name in one.rasters]
    if any(one.series and one.recipe.cloud_mask == "cloud-score" for one in years):
        used.append(dataset_of(CLOUD_SCORE_ASSET))
    lines = [one.credit for one in [*used, *map(dataset_of, assets)] if one]
    outlines = [one.region.credit for one in years if one.region and one.region.credit]
    lines += [f"The region's outline is from {credit}." for credit in outlines]
    return list(dict.fromkeys([*_of_scenes(years), *lines]))


def _of_scenes(stacks: list[Stack]) -> Iterator[str]:
    series = [one for stack in stacks for one in stack.series.values()]
    sentinels = [one for one in series if one.sensor.startswith(("s2", "sentinel", "hls"))]
    if years := [day.year for one in sentinels for period in one.periods for day in period]:
        yield f"Contains modified Copernicus Sentinel data {years_text(min(years), max(years))}."
    if any(one.sensor.startswith(("landsat", "hls")) for one in series):
        yield "Landsat imagery courtesy of the U.S. Geological Survey."
    if any(one.sensor.startswith("hls") for one in series):
        yield "Harmonized Landsat and Sentinel-2 courtesy of the NASA LP DAAC."
