"""What open catalogues hold. A new provider, collection or layer is an entry here."""

from dataclasses import dataclass
from datetime import date

from gee_agb.errors import NoLayer
from gee_agb.features.stack import AssetBand, Stack


@dataclass(frozen=True)
class Provider:
    title: str
    variable: str  # of its address, in `web.ENDPOINTS`
    collections: tuple[str, ...]  # those that need no account
    token_variable: str = ""


@dataclass(frozen=True)
class OpenLayer:
    collection: str
    asset: str
    years: range | None = None  # None if it serves for any year

    def for_year(self, year: int | None) -> AssetBand:
        """It stands for the layer's files until the catalogue has been searched for them."""
        period = (date(year, 1, 1), date(year, 12, 31)) if year and self.years else None
        return AssetBand(asset=self.collection, band=self.asset, collection=True, period=period)


# The products in each collection of scenes. Of two equal copies of a scene, the one in the
# earlier collection is read.
IMAGERY = {
    "sentinel-2-c1-l2a": ("s2-l2a",),
    "sentinel-2-l2a": ("s2-l2a",),
    "sentinel-2-pre-c1-l2a": ("s2-l2a",),
    "landsat-c2-l2": ("landsat5", "landsat7", "landsat8", "landsat9"),
    "hls2-l30": ("hls-l30",),
    "hls2-s30": ("hls-s30",),
}

# By the names of `sensors.DEMS`, the default first.
OPEN_DEMS = {
    "nasadem": OpenLayer("nasadem", "elevation"),
    "glo30": OpenLayer("cop-dem-glo-30", "data"),
}

_WORLDCOVER = OpenLayer("esa-worldcover", "map", range(2020, 2022))

# By the names of `sensors.DATASETS`.
OPEN_LAYERS = {
    "landcover": _WORLDCOVER,
    **{
        name: OpenLayer("alos-palsar-mosaic", asset, range(2015, 2022))
        for name, asset in (("hh_dn", "HH"), ("hv_dn", "HV"), ("palsar_qa", "mask"))
    },
}

# By the names of `sensors.FOREST_MAPS`, and in their order. The collection begins in 2015, but
# JAXA's maps before 2017 had other classes, in which 2 is not forest.
OPEN_FOREST_MAPS = {
    "worldcover": _WORLDCOVER,
    "fnf4": OpenLayer("alos-fnf-mosaic", "C", range(2017, 2021)),
}

LAYER_COLLECTIONS = tuple(
    dict.fromkeys(
        layer.collection
        for table in (OPEN_DEMS, OPEN_LAYERS, OPEN_FOREST_MAPS)
        for layer in table.values()
    )
)

PROVIDERS = {
    "planetary": Provider(
        "Planetary Computer",
        "GEE_AGB_PLANETARY_URL",
        ("sentinel-2-l2a", "landsat-c2-l2", "hls2-l30", "hls2-s30", *LAYER_COLLECTIONS),
        "GEE_AGB_PLANETARY_TOKEN_URL",
    ),
    # Its Landsat and L1C files are charged to the reader's AWS account.
    "earth-search": Provider(
        "Earth Search",
        "GEE_AGB_EARTH_SEARCH_URL",
        ("sentinel-2-c1-l2a", "sentinel-2-l2a", "sentinel-2-pre-c1-l2a", "cop-dem-glo-30"),
    ),
}


def title_of(catalog: str) -> str:
    return PROVIDERS[catalog].title if catalog in PROVIDERS else f"The catalogue at {catalog}"


def open_layer(name: str, stack: Stack) -> OpenLayer | None:
    """The dataset of this name, if the Stack has a catalogue that holds it."""
    if (catalog := stack.catalog) is None:
        return None
    layer = OPEN_DEMS.get(catalog.heights) if name == "elevation" else OPEN_LAYERS.get(name)
    return layer if layer and layer.collection in catalog.layers else None


def open_band(name: str, stack: Stack) -> AssetBand | None:
    """That dataset in the Stack's year."""
    if (layer := open_layer(name, stack)) is None:
        return None
    if layer.years and stack.year not in layer.years:
        cause = f"has no data for {stack.year}" if stack.year else "changes from year to year"
        raise NoLayer(
            f"In this catalogue the layer '{name}' {cause}. It has {layer.years[0]} to "
            f"{layer.years[-1]}. Choose one of these years with --year.",
            name,
            stack.year,
        )
    return layer.for_year(stack.year)


def lacking_layer(name: str, catalog: str) -> str:
    """Where else to get a dataset that a catalogue does not have."""
    is_open = name in ("elevation", "hh", "hv", *OPEN_LAYERS) and catalog != "planetary"
    where = "--catalog planetary" if is_open else "Earth Engine"
    return f"{title_of(catalog)} does not have it, but {where} does. Or give --raster {name}=FILE."
