"""Settings of `totals`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting

Design = Literal["purposive", "random", "systematic", "stratified"]


@dataclass(frozen=True)
class TotalsSettings:
    zones: str | None = setting(
        None,
        "Also sum by zone: polygons, a raster of classes, a class feature of the model such as "
        "forest_type, or counties, which come from Earth Engine.",
        metavar="FILE|NAME",
        path="file or name",
    )
    zone_column: str | None = setting(
        None, "The column that names the zones. Polygons of one name are one zone.", metavar="COL"
    )
    zone_names: tuple[str, ...] = setting(
        (), "Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer."
    )
    design: Design = setting(
        "purposive", "How the plots were placed. Only a probability sample gives an interval."
    )
    design_strata: str | None = setting(
        None,
        "The strata of a stratified design: polygons or classes.",
        metavar="FILE|NAME",
        path="file or name",
    )
    design_strata_column: str | None = setting(
        None, "The column that names those strata.", metavar="COL"
    )
    population: Literal["forest", "land"] = setting(
        "forest",
        "What the plots are a sample of: the mask's forest, or all land, with treeless plots as 0.",
    )
    min_zone_plots: int = setting(
        10, "A zone with fewer plots, or clusters, gets no interval.", flag=False, ge=3
    )
    bootstrap: int | None = setting(
        None,
        "Refits behind the standard error for purposive plots; 0 for none. "
        "Default: 200, or 50 for a model of over 2,000 rows.",
        ge=0,
        le=10_000,
    )
    official_total: float | None = setting(
        None, "A published total to compare with, in Mg or m3.", gt=0, lt=1e15
    )
    official_area_ha: float | None = setting(None, "The forest area that it is for.", gt=0, lt=2e10)
    second_mask: str | None = setting(
        None,
        "Estimate the total under this forest mask too; as for --mask.",
        metavar="NAME|FILE",
        path="file or name",
    )
    second_mask_values: tuple[int, ...] = setting((), "The classes of that mask that are forest.")
    carbon_fraction: float = setting(0.47, "Carbon in a unit of dry biomass.", gt=0, le=1)
    root_ratio: float = setting(
        0.0, "Root biomass for each unit above ground, if carbon is to include it.", ge=0, le=5
    )
    bcef: float | None = setting(
        None, "Mg of biomass above ground for each m3 of stock, to get carbon.", gt=0, le=20
    )
    map_unit: str | None = setting(
        None, "The unit of a map that states none, such as Mg/ha or m3/ha.", metavar="UNIT"
    )
    map_band: int | None = setting(
        None, "The band to sum, in a map from elsewhere that has several.", flag=False, ge=1
    )
    map_nodata: tuple[float, ...] = setting(
        (), "Values that stand for no data in a map from elsewhere.", flag=False
    )
