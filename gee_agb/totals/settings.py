"""Settings of `totals`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.features.settings import MaskSettings
from gee_agb.settings import setting

Design = Literal["purposive", "random", "systematic", "stratified"]


@dataclass(frozen=True)
class FootprintSettings:
    plot_radius: float | None = setting(
        None,
        "Average the map over a circle of this radius around each plot.",
        metavar="METRES",
        gt=0,
        le=1000,
    )
    plot_side: float | None = setting(
        None,
        "Average the map over a square of this side around each plot.",
        metavar="METRES",
        gt=0,
        le=2000,
    )


@dataclass(frozen=True)
class DesignSettings(FootprintSettings):
    """How the plots were drawn. Their --weight is among the `PlotSettings`."""

    design: Design = setting(
        "purposive", "How the plots were placed. Only a probability sample gives an interval."
    )
    design_strata: str | None = setting(
        None,
        "The strata of a stratified design: polygons, a raster of classes, or a column of the "
        "plots. A column needs --weight.",
        metavar="FILE|NAME|COL",
        path="file or name",
    )
    design_strata_column: str | None = setting(
        None, "The column that names the polygons of --design-strata.", metavar="COL"
    )
    population: Literal["forest", "land"] = setting(
        "forest",
        "What the plots are a sample of: the forest inside the mask, or all land. On all land, "
        "treeless plots count as 0.",
    )
    group: str | None = setting(
        None,
        "The column of the survey's clusters, or none. Default: the model's --group, or else "
        "tracts that are detected from the distances between plots.",
        metavar="COL",
    )
    confidence: float = setting(
        95.0, "The confidence level of the intervals.", metavar="PERCENT", ge=50, lt=100
    )


@dataclass(frozen=True)
class CarbonSettings:
    carbon_fraction: float = setting(0.47, "The share of carbon in dry biomass.", gt=0, le=1)
    root_ratio: float = setting(
        0.0, "The root-to-shoot ratio, to include roots in the carbon.", ge=0, le=5
    )
    bcef: float | None = setting(
        None, "Mg of aboveground biomass per m3 of stock volume, to get carbon.", gt=0, le=20
    )
    carbon_fraction_error: float | None = setting(
        None, "The standard error of the carbon fraction, such as 0.02.", ge=0, le=0.25
    )
    root_ratio_error: float | None = setting(
        None, "The standard error of --root-ratio.", ge=0, le=2
    )
    bcef_error: float | None = setting(None, "The standard error of --bcef.", ge=0, le=10)


@dataclass(frozen=True)
class ZoneSettings:
    zones: tuple[str, ...] = setting(
        (),
        "Also sum by zone. Give polygons, a raster of classes, or a class feature of the model "
        "such as forest_type. The word counties takes them from Earth Engine. Files may be in "
        "tiles.",
        repeat=True,
        metavar="FILE|NAME",
        path="file or name",
    )
    zone_column: str | None = setting(
        None,
        "The column that names the zones. Polygons with the same name are one zone.",
        metavar="COL",
    )
    zone_names: tuple[str, ...] = setting(
        (), "Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer."
    )
    min_zone_plots: int = setting(
        10,
        "The number of plots or clusters that a zone needs for a design-based estimate.",
        flag=False,
        ge=3,
    )
    small_areas: Literal["adjusted", "reml", "none"] = setting(
        "adjusted", "How the zones' small-area model is fitted.", flag=False
    )


@dataclass(frozen=True)
class MapFileSettings:
    map_unit: str | None = setting(
        None, "The unit of a map that states none, such as Mg/ha or m3/ha.", metavar="UNIT"
    )
    map_band: int | None = setting(
        None, "The band to sum, in a map from elsewhere that has several.", flag=False, ge=1
    )
    map_nodata: tuple[str, ...] = setting(
        (), "The values that mark no data in a map from elsewhere, or none.", metavar="N,..."
    )


@dataclass(frozen=True)
class GapSettings:
    max_gap: float = setting(
        10.0,
        "The most forest with no prediction and no plots, in per cent, that a total with an "
        "interval may count at the mean.",
        flag=False,
        ge=0,
        le=100,
    )


@dataclass(frozen=True)
class TotalsSettings(GapSettings, MapFileSettings, ZoneSettings, CarbonSettings, DesignSettings):
    bootstrap: int | None = setting(
        None,
        "For purposive plots: the number of refits that show how stable the model is. 0 skips "
        "them. Default: 200, or 50 for a model of over 2,000 rows.",
        ge=0,
        le=10_000,
    )
    official_total: float | None = setting(
        None, "A published total to compare with, in Mg or m3.", gt=0, lt=1e15
    )
    official_area_ha: float | None = setting(
        None, "The forest area of --official-total.", gt=0, lt=2e10
    )
    second_mask: str | None = setting(
        None,
        "Also estimate the total with this forest mask. Give it like --mask.",
        metavar="NAME|FILE",
        path="file or name",
    )
    second_mask_values: tuple[int, ...] = setting((), "The forest classes of --second-mask.")
    area_points: str | None = setting(
        None,
        "Random reference points that were checked as forest or non-forest. They correct the "
        "forest area, and give its error.",
        metavar="FILE",
        path="file",
    )
    area_column: str = setting(
        "forest",
        "The reference points' column of yes and no, or a column and its value for forest.",
        metavar="COL[=VALUE]",
    )
    area_crs: str | None = setting(
        None, "The reference points' coordinate system, if their file has none.", metavar="CRS"
    )
    map_year: int | None = setting(
        None, "The year that the map shows. Default: the year of its imagery.", ge=1900, le=2100
    )
    growth: float | None = setting(
        None,
        "The net growth of the stock per year, to update the plots to the map's year.",
        metavar="PERCENT",
        least_percent=0.1,
        gt=-50,
        lt=50,
    )
    growth_error: float | None = setting(
        None,
        "The standard error of --growth, in percentage points.",
        metavar="PERCENT",
        ge=0,
        lt=50,
    )


@dataclass(frozen=True)
class ClipSettings(MaskSettings):
    """The part of a finished map to sum. In a study these keys belong to the map itself."""

    region: str | None = setting(
        None,
        "Sum only this region: a vector file, a box, or a province's name.",
        metavar="NAME|FILE|W,S,E,N",
        path="file or name",
    )
