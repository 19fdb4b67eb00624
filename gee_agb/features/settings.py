"""Settings that say where the pixels come from and how features are made of them."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from gee_agb.kernels.glcm_terms import MAX_LEVELS, MAX_WINDOW
from gee_agb.settings import setting

CloudMask = Literal[
    "cloud-score", "qa60", "scl", "qa-pixel", "fmask", "msk-classi", "thresholds", "none"
]
Topographic = Literal["none", "cosine", "c", "scs+c"]
CompositeOf = Literal["median", "medoid"]
IndicesOf = Literal["composite", "scene"]


def _many(help: str, metavar: str) -> Any:
    return setting((), f"{help} May be repeated.", metavar=metavar, repeat=True)


@dataclass(frozen=True)
class SourceSettings:
    region: str | None = setting(
        None,
        "The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, "
        "an asset or a box. With no other source, the imagery comes from Earth Engine. Local files "
        "are clipped to it.",
        metavar="NAME|FILE|W,S,E,N",
        path="file or name",
    )
    catalog: str | None = setting(
        None,
        "Read the region from an open STAC catalogue, with no account: planetary, earth-search "
        "or its address.",
        metavar="NAME|URL",
    )
    collection: tuple[str, ...] = setting(
        (),
        "The catalogue's collections to read scenes from. Default: those of the sensor.",
        metavar="ID",
    )
    max_scenes: int | None = setting(
        None,
        "From a catalogue, read only this many scenes of each tile. The clearest are chosen.",
        ge=1,
    )
    overviews: bool | None = setting(
        None,
        "Read a catalogue's overviews if they hold the means of the pixels. This downloads less "
        "(true).",
        flag=False,
    )
    raster: tuple[str, ...] = setting(
        (),
        "A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} "
        "in its name is replaced by the year. May be repeated.",
        metavar="[NAME=]FILE",
        path="file",
        repeat=True,
    )
    scenes: str | None = setting(
        None,
        "A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.",
        metavar="DIR",
        path="folder",
    )
    sensor: str | None = setting(
        None,
        "s2-l1c, s2-l2a, landsat, "
        "one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).",
    )
    start: str | None = setting(None, "First year, month or day of imagery.", metavar="DATE")
    end: str | None = setting(None, "Last year, month or day to include.", metavar="DATE")
    months: tuple[str, ...] = setting((), "Keep only these months of each year, such as 5-10.")
    season: tuple[str, ...] = _many(
        "A separate composite of these months. Its features start with NAME_.", "NAME=MONTHS"
    )
    year: int | None = setting(
        None,
        "The year of the annual layers and the forest mask. Default: the year of the imagery.",
        ge=1970,
        le=2100,
    )
    scale: float | None = setting(None, "Pixel size in metres.", metavar="METRES", gt=0)
    grid_crs: str | None = setting(
        None, "The coordinate system of the output grid.", metavar="CRS", path="file or name"
    )
    grid_like: str | None = setting(
        None, "Use the same pixel grid as this raster.", metavar="FILE", path="file"
    )
    cloud_mask: CloudMask | None = setting(
        None, "The cloud mask. Default: the best for the sensor."
    )
    cloud_score: float | None = setting(
        None, "Minimum Cloud Score+ of a clear pixel (0.6).", flag=False, ge=0, le=1
    )
    max_cloud: float | None = setting(
        None,
        "Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always "
        "read.",
        metavar="PERCENT",
        ge=0,
        le=100,
    )
    composite: CompositeOf | None = setting(
        None, "Take each band's median (the default), or all bands from the most typical date."
    )
    topographic: Topographic | None = setting(
        None, "Remove the shading of slopes from each scene (topographic correction)."
    )
    elevation_model: Literal["nasadem", "glo30", "srtm"] | None = setting(
        None, "The elevation model on Earth Engine or in a catalogue (nasadem).", flag=False
    )
    asset: tuple[str, ...] = _many(
        "Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can "
        "also be an asset stored with --to-asset.",
        "[NAME=]ID[:BAND][@YEAR]",
    )
    classes: tuple[str, ...] = setting((), "Rasters or assets that hold class codes.")
    nodata: tuple[str, ...] = setting(
        (),
        "The values that mark no data in a --raster, or none. Give them by band, or for all bands.",
        metavar="[NAME=]N,...",
    )
    reflectance_scale: float | None = setting(
        None, "The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.", gt=0
    )
    reflectance_offset: float | None = setting(
        None, "The offset to add after scaling, such as -0.1.", ge=-1, le=1
    )
    raster_unit: tuple[str, ...] = setting(
        (),
        "The unit of length of a --raster that states none, such as dem=ft.",
        metavar="NAME=UNIT",
    )
    refresh: bool = setting(
        False, "Get a new list of scenes from Earth Engine or the catalogue.", flag=False
    )

    @property
    def has_catalog(self) -> bool:
        """`--catalog none` takes back the one that a model or a study file names."""
        return (self.catalog or "none").strip().lower() != "none"


@dataclass(frozen=True)
class FeatureSettings:
    features: tuple[str, ...] = setting(
        (),
        "The features, by name or by a pattern with *. A * alone means the bands, common indices "
        "and your own layers. By default, `sample` also takes terrain and other layers.",
    )
    formula: tuple[str, ...] = _many("A feature of your own, such as nd=nir/red.", "NAME=FORMULA")
    indices: IndicesOf | None = setting(
        None, "Compute indices from the composite (default), or for each scene before the median."
    )
    levels: int | None = setting(None, "Grey levels of textures (64).", ge=2, le=MAX_LEVELS)
    range: tuple[str, ...] = _many(
        "The range of values for the textures' grey levels. Default: the range in a sample of "
        "pixels.",
        "[NAME=]LO,HI",
    )
    lee_window: int | None = setting(
        None, "Window of PALSAR's speckle filter (3); 1 for none.", flag=False, ge=1, le=MAX_WINDOW
    )
    lee_looks: float | None = setting(None, "PALSAR's number of looks (4).", flag=False, gt=0)


@dataclass(frozen=True)
class SampleSettings:
    plot_radius: float | None = setting(
        None,
        "Average the pixels over a circle of this radius around each plot.",
        metavar="METRES",
        gt=0,
        le=1000,
    )
    plot_side: float | None = setting(
        None,
        "Average the pixels over a square of this side around each plot.",
        metavar="METRES",
        gt=0,
        le=2000,
    )
    min_valid: float = setting(
        0.5, "Minimum share of a plot's area that must have data.", flag=False, gt=0, le=1
    )
    match_years: bool = setting(
        False, "Read each plot from the imagery and layers of the year in which it was measured."
    )
    type_column: str | None = setting(
        None,
        "The plots' column of forest types. A classifier is trained on it, and gives the feature "
        "forest_type. Give auto to detect the column by its name.",
        metavar="COL",
    )


@dataclass(frozen=True)
class MaskSettings:
    mask: tuple[str, ...] = setting(
        (),
        "The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. "
        "Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the "
        "default is the layer nearest to the years that the model was trained on.",
        metavar="NAME|FILE",
        repeat=True,
        path="file or name",
    )
    mask_values: tuple[str, ...] = setting((), "The classes of the mask that are forest.")
    mask_column: str | None = setting(
        None, "For a mask of polygons: the column that holds the classes.", metavar="COL"
    )

    @property
    def mask_name(self) -> str:
        """What was given, in lower case, to compare with the names of layers."""
        words = [item.strip().lower() for item in self.mask if item.strip()]
        if len(words) != 1:
            return "files" if words else ""
        return re.sub(r"^(\w+)@\w*$", r"\1", words[0])  # without the year of worldcover@2020
