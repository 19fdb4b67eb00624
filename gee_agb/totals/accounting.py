"""From sums of pixels to the figures of a region or zone."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gee_agb.kernels.run_sums import BLANK_HA, NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.models.arrays import Floats
from gee_agb.tables.units import BIOMASS, CARBON, CO2E, VOLUME, Quantity
from gee_agb.totals.result import Figures, Ledger
from gee_agb.totals.settings import TotalsSettings

if TYPE_CHECKING:
    from gee_agb.totals.survey import Mean

CO2_PER_CARBON = 44 / 12


@dataclass(frozen=True)
class Accounting:
    """The rules that the region and all its zones share. `sums` are a row of `run_sums`.

    A gap is forest with no prediction. Only a map with a mask is known to have any.
    """

    quantity: Quantity
    settings: TotalsSettings
    is_masked: bool
    gap_share: float  # of the blank pixels; the rest are non-forest
    region_mean: float  # of the pixels with a prediction

    @property
    def counts_non_forest(self) -> bool:
        return self.is_masked and self.settings.population == "land"

    def ledger(self, sums: Floats) -> Ledger:
        non_forest, blank, predicted = sums[[NON_FOREST_HA, BLANK_HA, PREDICTED_HA]].tolist()
        gap = blank * self.gap_share
        return Ledger(non_forest + blank + predicted, predicted, gap, non_forest + blank - gap)

    def gap_ha(self, sums: Floats) -> float:
        return self.ledger(sums).no_prediction_ha if self.is_masked else 0.0

    def stocked_ha(self, sums: Floats) -> float:
        """The forest or, in a map with no mask, the land that has a value."""
        return float(sums[PREDICTED_HA]) + self.gap_ha(sums)

    def area_ha(self, sums: Floats) -> float:
        """The area that the mean and the total refer to."""
        return self.ledger(sums).region_ha if self.counts_non_forest else self.stocked_ha(sums)

    def of_map(self, name: str, sums: Floats, strata: Collection[Floats] = ()) -> Figures:
        """The map's own figures. Gaps count at the mean of the rest of their stratum, if any."""
        mean = self._mean(sums)
        filled = mean * self.gap_ha(sums)
        filled += sum((self._mean(one) - mean) * self.gap_ha(one) for one in strata)
        mapped, area = float(sums[TOTAL]), self.area_ha(sums)
        figures = Figures(
            name=name,
            area_ha=area,
            mean=(mapped + filled) / area if area else None,
            total=None,
            mapped_total=self.total(mapped),
            filled_total=self.total(filled),
            ledger=self.ledger(sums),
        )
        return self._with_total(figures, mapped + filled)

    def corrected(self, figures: Figures, residual: "Mean", floor: float) -> Figures:
        """The difference estimate. No bound goes under `floor`."""
        area, map_mean = figures.area_ha, figures.mean or 0
        mean = max(map_mean + residual.value, floor)
        lower, upper = max(mean - residual.half_width(), floor), mean + residual.half_width()
        figures = replace(
            figures,
            method="difference",
            mean=mean,
            mean_lower=lower,
            mean_upper=upper,
            lower=self.total(area * lower),
            upper=self.total(area * upper),
            standard_error=self.total(area * residual.standard_error),
            correction=self.total(area * (mean - map_mean)),
        )
        return self._with_total(figures, area * mean)

    def total(self, amount: float) -> float | None:
        return amount if self.quantity.adds_up else None

    def _mean(self, sums: Floats) -> float:
        return float(sums[TOTAL] / sums[PREDICTED_HA]) if sums[PREDICTED_HA] else self.region_mean

    def _with_total(self, figures: Figures, amount: float) -> Figures:
        settings = self.settings
        to_carbon = {
            BIOMASS: settings.carbon_fraction,
            VOLUME: settings.bcef and settings.bcef * settings.carbon_fraction,
            CARBON: 1.0,
            CO2E: 1 / CO2_PER_CARBON,
        }.get(str(self.quantity.target))
        if to_carbon is None:
            return replace(figures, total=self.total(amount))
        carbon = amount * to_carbon * (1 + settings.root_ratio)
        return replace(figures, total=amount, carbon_mg=carbon, co2e_mg=carbon * CO2_PER_CARBON)
