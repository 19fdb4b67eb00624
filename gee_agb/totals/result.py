"""What `totals` gives. Areas are in hectares, means in `unit`, and totals in `total_unit`."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from gee_agb.display import displayed
from gee_agb.errors import SettingError
from gee_agb.geo.grid import Grid
from gee_agb.mapping.manifest import Manifest
from gee_agb.models.arrays import Flags, Floats
from gee_agb.totals.budget import BudgetRow
from gee_agb.totals.dates import Dates
from gee_agb.totals.forest_area import ForestArea
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues
from gee_agb.totals.survey import Survey

if TYPE_CHECKING:
    import geopandas as gpd

Method = Literal["map", "difference", "regression", "small area"]

FEWEST_ON_MAP = 10  # with fewer plots on it, a map is taken to be of another place
NO_POLYGONS = (
    "Only zones that are polygons can be written as a layer. Give a vector file with --zones, or "
    "give --zones counties."
)


@dataclass(frozen=True)
class Ledger:
    """The area of a region or zone, and the parts that add up to it."""

    region_ha: float
    predicted_ha: float
    no_prediction_ha: float  # forest, if the map has a mask; else land or water with no data
    non_forest_ha: float
    no_mask_data_ha: float = 0.0  # the mask does not say whether it is forest, so it is left out

    @property
    def outside_mask_ha(self) -> float:
        return self.non_forest_ha + self.no_mask_data_ha


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Of the region or of one zone. Totals are None for a map that is not per hectare."""

    name: str
    area_ha: float  # what the mean and total are of
    mean: float | None
    total: float | None
    lower: float | None = None  # of the total's confidence interval
    upper: float | None = None
    standard_error: float | None = None  # of the total, from all that the budget includes
    mean_lower: float | None = None
    mean_upper: float | None = None
    method: Method = "map"
    plots: int | None = None  # of a probability sample
    mapped_total: float | None  # the sum of the pixels that have a prediction
    filled_total: float | None  # for forest with none, at the mean of the rest
    correction: float | None = None  # from the plots' residuals
    carbon_mg: float | None = None
    co2e_mg: float | None = None
    share_on_map: float | None = None  # of a zone's polygon
    ledger: Ledger
    area_correction: float | None = None  # what reference points of the forest's area add
    carbon_lower: float | None = None
    carbon_upper: float | None = None
    co2e_lower: float | None = None
    co2e_upper: float | None = None
    # A zone's figures from its own plots alone, if it has enough.
    design_mean: float | None = None
    design_total: float | None = None
    design_lower: float | None = None
    design_upper: float | None = None
    design_standard_error: float | None = None
    # The small-area model's own figures, before the zones were made to add up.
    model_mean: float | None = None
    model_mean_error: float | None = None

    def cells(self) -> dict[str, Any]:
        """The figures as one row of a table."""
        row: dict[str, Any] = {}
        for one in dataclasses.fields(Figures):
            value = getattr(self, one.name)
            row |= vars(value) if isinstance(value, Ledger) else {one.name: value}
        return row


@dataclass(frozen=True)
class Inference:
    """The probability sample behind an interval."""

    population: Literal["forest", "land"]
    clusters: int
    strata: int
    freedom: float  # degrees of freedom
    left_out: dict[str, int]  # rows, by reason
    relative_half_width_90: float | None
    plots_only: Figures
    efficiency: float | None  # the plots-only sampling variance over that with the map
    clustered_by: str | None  # a column; None for tracts that were found, or for no clusters
    is_weighted: bool
    intercept: float  # of the plots on the map; 0 and 1 for the difference estimator
    slope: float
    lone_strata: int  # those with one cluster


@dataclass(frozen=True)
class PlotSize:
    """Means over the plots of a probability sample, if the plots have a size."""

    excess: float  # of the map's pixels, above the model's value for the plot's mean features
    treeless: float  # how much too low the plots are, if they include ground outside the mask


@dataclass(frozen=True)
class MapBias:
    """The map less the plots. Where its model was fitted to those plots, they were held out."""

    plots: int
    bias: float
    relative_bias: float | None  # as a share of the plots' mean
    rmse: float
    lower: float | None = None  # of the bias, for a probability sample
    upper: float | None = None


@dataclass(frozen=True)
class SmallAreas:
    """The nested-error model of the zones, or why there is none."""

    ruled_out: str | None
    intercept: float | None = None
    slope: float | None = None
    zone_variance: float | None = None
    plot_variance: float | None = None
    adds_up: bool = False  # the zones part the region, and were made to add up to it


@dataclass(frozen=True)
class Precision:
    """How much the total moves when the model is fitted to resampled plots. It leaves out bias."""

    draws: int
    mean_standard_error: float
    standard_error: float | None


@dataclass(frozen=True)
class OtherMask:
    """Estimated from the sample of the region; the errors are those of that sampling alone."""

    name: str
    area_ha: float
    area_standard_error: float
    total: float | None
    standard_error: float | None
    ratio: float | None  # to the map's own total, before any correction


@dataclass(frozen=True)
class Outside:
    """What lies outside the area of applicability."""

    threshold: float
    pixels: int  # in the sample
    area_share: float
    total_share: float | None


@dataclass(frozen=True)
class FeatureBalance:
    feature: str
    plots_mean: float  # for a class, its share
    region_mean: float
    shift: float  # plots less region, in the region's standard deviations
    beyond_plots: float  # the share of the region outside the plots' range


@dataclass(frozen=True)
class Official:
    """`area_part` and `mean_part` add up to the difference; the two ratios multiply to `ratio`."""

    total: float
    ratio: float
    difference: float
    area_ha: float | None = None
    mean: float | None = None
    area_ratio: float | None = None
    mean_ratio: float | None = None
    area_part: float | None = None
    mean_part: float | None = None


@displayed("Totals")
@dataclass(frozen=True, kw_only=True)
class Totals(Figures):
    unit: str | None
    total_unit: str | None
    covers: Literal["forest", "land"]
    mask: str | None
    confidence: float  # in per cent
    budget: tuple[BudgetRow, ...]
    dates: Dates
    inference: Inference | None = None
    bias: MapBias | None = None
    plot_size: PlotSize | None = None
    forest_area: ForestArea | None = None
    small_areas: SmallAreas | None = None
    precision: Precision | None = None
    official: Official | None = None
    other_masks: tuple[OtherMask, ...] = ()
    outside: Outside | None = None
    balance: tuple[FeatureBalance, ...] = ()
    zones: tuple[Figures, ...] = ()
    notes: tuple[str, ...] = ()  # what a reader must know to use the figures
    settings: TotalsSettings
    map: Path
    model: str | None  # its digest
    # The rest is for pictures and layers, and is left out of `as_dict`.
    manifest: Manifest | None = field(repr=False)
    preview: MapValues = field(repr=False, compare=False)  # north up
    grid: Grid = field(repr=False)
    on_map: Flags = field(repr=False, compare=False)  # for each of the survey's rows
    survey: Survey | None = field(repr=False, compare=False)
    # The map at those rows, where they were compared; else NaN.
    at_plots: Floats = field(repr=False, compare=False)
    zone_shapes: np.ndarray | None = field(repr=False, compare=False)  # in columns and rows
    # Each of those rows' weight in a probability sample, or 0.
    sample_weights: Floats | None = field(default=None, repr=False, compare=False)
    # `lon`, `lat` and `is_outside` of the random pixels that `outside` was found from.
    sampled_pixels: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    map_tiles: int = field(default=1, repr=False)

    @property
    def is_masked(self) -> bool:
        """A map that has lost its manifest has no `mask`, but still shows what is not forest."""
        return bool(self.mask or self.ledger.non_forest_ha or self.ledger.no_mask_data_ha)

    @property
    def compared_weights(self) -> Floats:
        """The weight of each of the model's rows when they are compared with the map.

        Only rows on the map count, unless too few are. A sample has the weights of its design.
        """
        weights = self.on_map * (1.0 if self.sample_weights is None else self.sample_weights)
        return np.where(np.count_nonzero(weights) >= FEWEST_ON_MAP, weights, 1.0)

    @property
    def table(self) -> pd.DataFrame:
        """The region's row, then each zone's."""
        rows = [row.cells() for row in (self, *self.zones)]
        frame = pd.DataFrame(rows).rename(columns={"name": "zone"})
        # A column with no figure at all would otherwise not be one of numbers.
        kinds = dict.fromkeys(frame.columns.drop(["zone", "method"]), "float64")
        frame = frame.astype(kinds | {"plots": "Int64"})
        frame.insert(3, "unit", self.unit)
        frame.insert(5, "total_unit", self.total_unit)
        return frame.assign(confidence=self.confidence, year=np.float64(self.dates.year or np.nan))

    @property
    def geodataframe(self) -> "gpd.GeoDataFrame":
        """Each zone's row of `table`, with its polygon cut to the map, in the map's CRS."""
        from gee_agb.totals.zone_layer import zone_layer

        if self.zone_shapes is None:
            raise SettingError(NO_POLYGONS)
        rows = self.table.iloc[1:].reset_index(drop=True)
        return zone_layer(rows, self.zone_shapes, self.grid, self.manifest)

    def as_dict(self) -> dict[str, Any]:
        """The figures, for JSON."""
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self) if one.repr}

    def __str__(self) -> str:
        from gee_agb.totals.summary import summarise

        return summarise(self)
