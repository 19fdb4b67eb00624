"""From sums of pixels to the figures of a region or zone."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from gee_agb.kernels.run_sums import BLANK_HA, NO_MASK_HA, NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.models.arrays import Floats
from gee_agb.tables.units import Quantity
from gee_agb.totals.budget import CO2_PER_CARBON, Budget, carbon_factor
from gee_agb.totals.estimator import Mean
from gee_agb.totals.result import Figures, Ledger, Method
from gee_agb.totals.settings import TotalsSettings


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
    area_factor: float = 1.0  # the forest's area by reference points, over the mask's
    budget: Budget | None = None
    is_change: bool = False  # which may be negative even if no plot's is

    @property
    def counts_non_forest(self) -> bool:
        return self.is_masked and self.settings.population == "land"

    def floor(self, observed: Floats) -> float:
        """The least that an estimate from these plots can be."""
        return 0.0 if observed.min() >= 0 and not self.is_change else -math.inf

    def ledger(self, sums: Floats) -> Ledger:
        non_forest, blank, predicted = sums[[NON_FOREST_HA, BLANK_HA, PREDICTED_HA]].tolist()
        gap = blank * self.gap_share
        whole, no_mask = non_forest + blank + predicted, float(sums[NO_MASK_HA])
        return Ledger(whole, predicted, gap, max(non_forest - no_mask, 0.0) + blank - gap, no_mask)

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
        mean = self.mean_of(sums)
        filled = mean * self.gap_ha(sums)
        filled += sum((self.mean_of(one) - mean) * self.gap_ha(one) for one in strata)
        mapped, area = float(sums[TOTAL]), self.area_ha(sums)
        figures = Figures(
            name=name,
            area_ha=area * self.area_factor,
            mean=(mapped + filled) / area if area else None,
            total=None,
            mapped_total=self.total(mapped),
            filled_total=self.total(filled),
            ledger=self.ledger(sums),
        )
        if self.area_factor != 1:
            more = self.total((mapped + filled) * (self.area_factor - 1))
            figures = replace(figures, area_correction=more)
        return self._with_total(figures, (mapped + filled) * self.area_factor)

    def corrected(self, figures: Figures, sampled: Mean, floor: float, method: Method) -> Figures:
        """The figures with this mean, whose error is that of sampling. None goes under `floor`."""
        assert self.budget
        area, level = figures.area_ha, self.settings.confidence / 100
        sampled = sampled._replace(value=max(sampled.value, floor))

        def bounds(mean: Mean, factor: float = 1) -> tuple[float, float]:
            half = mean.half_width(level)
            return max(mean.value - half, floor) * factor, (mean.value + half) * factor

        whole = self.budget.of_total(sampled)
        mean_lower, mean_upper = bounds(self.budget.of_mean(sampled))
        lower, upper = bounds(whole, area)
        figures = replace(
            figures,
            method=method,
            mean=sampled.value,
            mean_lower=mean_lower,
            mean_upper=mean_upper,
            lower=self.total(lower),
            upper=self.total(upper),
            standard_error=self.total(area * whole.standard_error),
            correction=self.total(area * (sampled.value - (figures.mean or 0))),
        )
        if factor := carbon_factor(self.quantity.target, self.settings):
            least, most = bounds(self.budget.of_carbon(sampled), area * factor)
            figures = replace(
                figures,
                carbon_lower=least,
                carbon_upper=most,
                co2e_lower=least * CO2_PER_CARBON,
                co2e_upper=most * CO2_PER_CARBON,
            )
        return self._with_total(figures, area * sampled.value)

    def total(self, amount: float) -> float | None:
        return amount if self.quantity.adds_up else None

    def mean_of(self, sums: Floats) -> float:
        return float(sums[TOTAL] / sums[PREDICTED_HA]) if sums[PREDICTED_HA] else self.region_mean

    def _with_total(self, figures: Figures, amount: float) -> Figures:
        if (factor := carbon_factor(self.quantity.target, self.settings)) is None:
            return replace(figures, total=self.total(amount))
        carbon = amount * factor
        return replace(figures, total=amount, carbon_mg=carbon, co2e_mg=carbon * CO2_PER_CARBON)
