"""What is known of each sensor and of each Earth Engine dataset. A new one is an entry here."""

import re
from dataclasses import dataclass, field
from datetime import date

from gee_agb.errors import NoLayer, SettingError, listing, suggest
from gee_agb.features.stack import AssetBand

OPTICAL_BANDS = (
    "coastal",
    "blue",
    "green",
    "red",
    "rededge1",
    "rededge2",
    "rededge3",
    "nir",
    "nir_narrow",
    "water_vapour",
    "cirrus",
    "swir1",
    "swir2",
)

# Made to see the atmosphere, so they are predictors only when asked for by name.
ATMOSPHERE_BANDS = ("coastal", "water_vapour", "cirrus")
LAND_BANDS = tuple(band for band in OPTICAL_BANDS if band not in ATMOSPHERE_BANDS)


@dataclass(frozen=True)
class Product:
    """One Earth Engine collection, and the local files of the same data."""

    asset: str  # "" if it is read only from files
    bands: dict[str, str]  # our name: the product's
    first_day: date
    last_day: date = date.max
    has: dict[str, str] = field(default_factory=dict)  # properties that a scene must have
    lists: tuple[tuple[str, str], ...] = ()  # and items that its list properties must hold


@dataclass(frozen=True)
class Sensor:
    """Products whose bands can share a composite. `DN * scale + offset` is reflectance."""

    level: str  # sensors of one level can share a model
    products: tuple[str, ...]
    scale: float
    offset: float
    pixel_m: float
    cloud_masks: tuple[str, ...]  # in order of preference
    sun_azimuth: str = ""
    sun_zenith: str = ""
    sun_elevation: str = ""
    cloud_cover: str = ""  # the property that holds a scene's percentage of cloud


def _numbered(prefix: str, numbers: str, names: str) -> dict[str, str]:
    return {name: prefix + n for name, n in zip(names.split(), numbers.split(), strict=True)}


_MSI = _numbered("B", "1 2 3 4 5 6 7 8 8A 9 10 11 12", " ".join(OPTICAL_BANDS)) | {"qa60": "QA60"}
_MSI_SURFACE = {name: band for name, band in _MSI.items() if name != "cirrus"} | {"scl": "SCL"}
_LANDSAT_QA = {"qa_pixel": "QA_PIXEL", "qa_radsat": "QA_RADSAT"}
_TM = _numbered("SR_B", "1 2 3 4 5 7", "blue green red nir swir1 swir2") | _LANDSAT_QA
_OLI = _numbered("SR_B", "1 2 3 4 5 6 7", "coastal blue green red nir swir1 swir2") | _LANDSAT_QA
_HLS_LANDSAT = _numbered("B", "1 2 3 4 5 6 7 9", "coastal blue green red nir swir1 swir2 cirrus")
_HLS_LANDSAT |= {"fmask": "Fmask"}
# HLS adjusts the narrow near infrared band to match Landsat's, and leaves the broad B8 as it is.
_HLS_SENTINEL = {name: band for name, band in _MSI.items() if name not in ("nir_narrow", "qa60")}
_HLS_SENTINEL |= {"nir": "B8A", "fmask": "Fmask"}

PRODUCTS = {
    "s2-l1c": Product("COPERNICUS/S2_HARMONIZED", _MSI, date(2015, 6, 27)),
    "s2-l2a": Product("COPERNICUS/S2_SR_HARMONIZED", _MSI_SURFACE, date(2017, 3, 28)),
    "landsat5": Product("LANDSAT/LT05/C02/T1_L2", _TM, date(1984, 3, 16), date(2012, 5, 5)),
    "landsat7": Product("LANDSAT/LE07/C02/T1_L2", _TM, date(1999, 5, 28)),
    "landsat8": Product("LANDSAT/LC08/C02/T1_L2", _OLI, date(2013, 3, 18)),
    "landsat9": Product("LANDSAT/LC09/C02/T1_L2", _OLI, date(2021, 10, 31)),
    "hls-l30": Product("", _HLS_LANDSAT, date(2013, 4, 11)),
    "hls-s30": Product("", _HLS_SENTINEL, date(2015, 11, 28)),
    "sentinel1": Product(
        "COPERNICUS/S1_GRD",
        {"vv": "VV", "vh": "VH"},
        date(2014, 10, 3),
        has={"instrumentMode": "IW"},
        lists=(
            ("transmitterReceiverPolarisation", "VV"),
            ("transmitterReceiverPolarisation", "VH"),
        ),
    ),
}

# Shares Sentinel-2's scene ids, and gives each scene a band `cs_cdf`.
CLOUD_SCORE_ASSET = "GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED"
CLOUD_SCORE_BAND = "cs_cdf"

_LANDSATS = ("landsat5", "landsat7", "landsat8", "landsat9")


def _sentinel2(product: str, level: str, *cloud_masks: str) -> Sensor:
    sun = {"sun_azimuth": "MEAN_SOLAR_AZIMUTH_ANGLE", "sun_zenith": "MEAN_SOLAR_ZENITH_ANGLE"}
    about = sun | {"cloud_cover": "CLOUDY_PIXEL_PERCENTAGE"}
    return Sensor(level, (product,), 1e-4, 0.0, 20, ("cloud-score", *cloud_masks), **about)


def _landsat(*products: str) -> Sensor:
    sun = {"sun_azimuth": "SUN_AZIMUTH", "sun_elevation": "SUN_ELEVATION"}
    level, about = "Landsat surface reflectance", sun | {"cloud_cover": "CLOUD_COVER"}
    return Sensor(level, products, 2.75e-5, -0.2, 30, ("qa-pixel",), **about)


SENSORS = {
    "s2-l1c": _sentinel2("s2-l1c", "Sentinel-2 L1C", "qa60", "msk-classi", "thresholds"),
    "s2-l2a": _sentinel2("s2-l2a", "Sentinel-2 L2A", "scl", "qa60"),
    "landsat": _landsat(*_LANDSATS),
    **{name: _landsat(name) for name in _LANDSATS},
    "hls": Sensor("HLS surface reflectance", ("hls-l30", "hls-s30"), 1e-4, 0.0, 30, ("fmask",)),
    "sentinel1": Sensor("Sentinel-1 GRD", ("sentinel1",), 1.0, 0.0, 20, ()),
}

OPTICAL_SENSORS = tuple(name for name in SENSORS if name != "sentinel1")

# ESA began making L2A for the whole world in December 2018.
L2A_IS_GLOBAL_FROM = date(2019, 1, 1)


def sensor_name(typed: str, first_day: date | None) -> str:
    """The sensor that a user means. Plain `sentinel2` is L2A for the dates when that exists."""
    plain = re.sub(r"[^a-z0-9]", "", typed.lower()).replace("sentinel2", "s2")
    plain = re.sub(r"^l(?:[cte]0)?(\d)$", r"landsat\1", plain)
    if plain == "s2":
        return "s2-l1c" if first_day and first_day < L2A_IS_GLOBAL_FROM else "s2-l2a"
    for name in OPTICAL_SENSORS:
        if plain in (name.replace("-", ""), name.removeprefix("s2-")):
            return name
    raise SettingError(
        f"'{typed}' is not a sensor.{suggest(typed, OPTICAL_SENSORS)} "
        f"--sensor takes {listing(OPTICAL_SENSORS)}."
    )


@dataclass(frozen=True)
class Edition:
    asset: str
    band: str
    years: range | None = None  # None if it serves for any year
    kind: str = "image"  # or "tiles" to mosaic, or "yearly" to mosaic one year of
    scale: float = 1.0

    def for_year(self, year: int | None) -> AssetBand:
        period = (date(year, 1, 1), date(year, 12, 31)) if year and self.kind == "yearly" else None
        collection = self.kind != "image"
        return AssetBand(
            asset=self.asset, band=self.band, scale=self.scale, collection=collection, period=period
        )


def _years(first: int, last: int | None = None) -> range:
    """With no last year, editions are still being added. The engine checks that one exists."""
    return range(first, (last or date.today().year) + 1)


def _palsar(band: str) -> list[Edition]:
    return [
        Edition("JAXA/ALOS/PALSAR/YEARLY/SAR", band, _years(2007, 2010), "yearly"),
        Edition("JAXA/ALOS/PALSAR/YEARLY/SAR_EPOCH", band, _years(2015), "yearly"),
    ]


def _bioclim(n: int) -> list[Edition]:
    scale = 0.01 if n == 4 else 0.1 if n in (1, 2, *range(5, 12)) else 1.0
    return [Edition("WORLDCLIM/V1/BIO", f"bio{n:02}", scale=scale)]


def _embedding(n: int) -> list[Edition]:
    return [Edition("GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL", f"A{n:02}", _years(2017), "yearly")]


DEMS = {
    "nasadem": Edition("NASA/NASADEM_HGT/001", "elevation"),
    "glo30": Edition("COPERNICUS/DEM/GLO30_2024_1", "DEM", kind="tiles"),
    "srtm": Edition("USGS/SRTMGL1_003", "elevation"),
}
NASADEM_LATITUDES = (-56, 60)

_WORLDCOVER = [
    Edition("ESA/WorldCover/v100", "Map", _years(2020, 2020), "tiles"),
    Edition("ESA/WorldCover/v200", "Map", _years(2021, 2021), "tiles"),
]
_COMMUNITY, _GEDI_IMPUTED = "projects/sat-io/open-datasets", "LARSE/GEDI/GEDI04_D_002"
_COPERNICUS_COVER = "COPERNICUS/Landcover/100m/Proba-V-C3/Global"

DATASETS: dict[str, list[Edition]] = {
    "elevation": [DEMS["nasadem"]],
    "hh_dn": _palsar("HH"),
    "hv_dn": _palsar("HV"),
    "palsar_qa": _palsar("qa"),
    **{f"bio{n}": _bioclim(n) for n in range(1, 20)},
    "soil_texture": [Edition("OpenLandMap/SOL/SOL_TEXTURE-CLASS_USDA-TT_M/v02", "b0")],
    **{f"embedding_{n:02}": _embedding(n) for n in range(64)},
    "landcover": _WORLDCOVER,
    "forest_type": [Edition(_COPERNICUS_COVER, "forest_type", _years(2015, 2019), "yearly")],
    "forest_type_modis": [Edition("MODIS/061/MCD12Q1", "LC_Type1", _years(2001), "yearly")],
    "lossyear": [
        Edition("UMD/hansen/global_forest_change_2025_v1_13", "lossyear", _years(2001, 2025))
    ],
    # `published.py` has the dates of those below that have only one.
    "canopy_height_eth": [Edition("users/nlang/ETH_GlobalCanopyHeight_2020_10m_v1", "")],
    "canopy_height_meta": [Edition(f"{_COMMUNITY}/facebook/meta-canopy-height", "", kind="tiles")],
    "canopy_height_glad": [Edition(f"{_COMMUNITY}/GLAD/GEDI_V27", "", kind="tiles")],
    "canopy_height_gedi": [Edition(_GEDI_IMPUTED, "rh98", kind="tiles")],
    "biomass_gedi": [Edition(_GEDI_IMPUTED, "agbd", kind="tiles")],
    "biomass_gedi_1km": [Edition("LARSE/GEDI/GEDI04_B_002", "MU")],
    "biomass_cci": [
        Edition("ESA/CCI/Above_Ground_Biomass/V6_0", "agb", _years(*span), "yearly")
        for span in ((2007, 2007), (2010, 2010), (2015, 2022))
    ],
    "biomass_ctrees": [
        Edition(f"{_COMMUNITY}/CTREES-GLOBAL-AGB-100M", "agb", _years(2000), "yearly", 0.1)
    ],
}

CLASS_DATASETS = (
    "palsar_qa",
    "soil_texture",
    "landcover",
    "forest_type",
    "forest_type_modis",
    "lossyear",
)


@dataclass(frozen=True)
class ForestMap:
    editions: list[Edition]
    forest: tuple[int, ...]  # the classes that are forest
    has_one_method: bool = True  # else the difference between two editions is no change of forest

    @property
    def years(self) -> list[int]:
        return [own for edition in self.editions for own in edition.years or ()]

    def nearest(self, year: int) -> tuple[int, Edition]:
        """The edition nearest to a year, and its own year."""
        dated = [(own, edition) for edition in self.editions for own in edition.years or ()]
        return min(dated, key=lambda pair: abs(pair[0] - year))


_FNF = "JAXA/ALOS/PALSAR/YEARLY/FNF"

# Where two are equally near a study's year, the earlier in this table is the default.
FOREST_MAPS = {
    # Tree cover and mangroves. ESA made 2020 with its algorithm v100, and 2021 with v200.
    "worldcover": ForestMap(_WORLDCOVER, (10, 95), has_one_method=False),
    "fnf4": ForestMap([Edition(f"{_FNF}4", "fnf", _years(2017, 2020), "yearly")], (1, 2)),
    "fnf": ForestMap(
        [Edition(_FNF, "fnf", _years(*span), "yearly") for span in ((2007, 2010), (2015, 2017))],
        (1,),
    ),
}


def is_built_in(asset: str) -> bool:
    """Whether it is one of the catalogue's datasets above, and not an asset that a user named."""
    lists = [*DATASETS.values(), DEMS.values(), *(layer.editions for layer in FOREST_MAPS.values())]
    return any(edition.asset == asset for editions in lists for edition in editions)


def dataset_band(name: str, year: int | None) -> AssetBand:
    """Where Earth Engine keeps a dataset for a year."""
    editions = DATASETS[name]
    for edition in editions:
        if edition.years is None or year in edition.years:
            return edition.for_year(year)
    spans = " and ".join(_span(edition.years) for edition in editions if edition.years)
    cause = f"has no data for {year}" if year else "changes from year to year"
    raise NoLayer(
        f"The layer '{name}' {cause}. It has {spans}. Choose one of these years with --year.",
        name,
        year,
    )


def _span(years: range) -> str:
    if years[-1] == date.today().year:
        return f"{years[0]} onwards"
    return f"{years[0]} to {years[-1]}" if len(years) > 1 else str(years[0])
