"""The error budget: the errors that a total has beside that of its sample of plots.

Each is shared by every hectare, so it scales a region, a zone or a change alike, and more plots
do not shrink it. They are independent, so they add in squares.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.tables.units import BIOMASS, CARBON, CO2E, VOLUME
from gee_agb.totals.estimator import Mean
from gee_agb.totals.settings import CarbonSettings

CO2_PER_CARBON = 44 / 12

Source = Literal["sampling", "equation", "area", "carbon_factors", "dates"]
SOURCES: dict[Source, str] = {
    "sampling": "Sampling",
    "equation": "Allometric equation",
    "area": "Forest area",
    "carbon_factors": "Carbon factors",
    "dates": "Dates",
}


class Shared(NamedTuple):
    """One error, as a share of the estimate. It is None where there is no input for it."""

    relative: float | None
    note: str
    freedom: float = math.inf


@dataclass(frozen=True)
class BudgetRow:
    source: Source
    included: bool
    relative_error: float | None  # one standard error, as a share of the total
    standard_error: float | None  # that share of the total
    note: str  # where it comes from, or what would give it


@dataclass(frozen=True)
class Budget:
    equation: Shared
    area: Shared
    carbon_factors: Shared
    dates: Shared

    def of_mean(self, sampled: Mean) -> Mean:
        return widened(sampled, self.equation, self.dates)

    def of_total(self, sampled: Mean) -> Mean:
        return widened(sampled, self.equation, self.dates, self.area)

    def of_carbon(self, sampled: Mean) -> Mean:
        return widened(sampled, self.equation, self.dates, self.area, self.carbon_factors)

    def rows(self, sampling: Shared, total: float | None) -> tuple[BudgetRow, ...]:
        def row(source: Source, error: Shared) -> BudgetRow:
            share = error.relative
            amount = None if share is None or total is None else share * abs(total)
            note = f"not included: {error.note}" if share is None else error.note
            return BudgetRow(source, share is not None, share, amount, note)

        errors = {"sampling": sampling} | vars(self)
        return tuple(row(source, errors[source]) for source in SOURCES)


def widened(estimate: Mean, *errors: Shared) -> Mean:
    size = abs(estimate.value)
    more = [Mean(0, one.relative * size, one.freedom) for one in errors if one.relative]
    return estimate.plus(*more) if more else estimate


def equation_error(observed: Floats, errors: Floats, weights: Floats) -> Shared:
    """`errors` are a survey's `equation_errors`, for the same plots as the other two arrays.

    Their means are the gradient of the estimate in the equation's coefficients, times a root of
    those coefficients' covariance (Ståhl et al. 2014).
    """
    is_known = np.isfinite(errors).all(axis=0)
    if not len(errors) or not is_known.all():
        return Shared(None, "give --equation-error")
    size = abs(weights @ observed)
    relative = float(np.linalg.norm(errors @ weights) / size) if size else 0.0
    return Shared(relative, "shared by all plots; the choice of equation is not counted")


def carbon_factor(target: str | None, settings: CarbonSettings) -> float | None:
    """Mg of carbon for each unit of the target, or None if it cannot be turned into carbon."""
    above_ground = {
        BIOMASS: settings.carbon_fraction,
        VOLUME: settings.bcef and settings.bcef * settings.carbon_fraction,
        CARBON: 1.0,
        CO2E: 1 / CO2_PER_CARBON,
    }.get(str(target))
    return above_ground and above_ground * (1 + settings.root_ratio)


def carbon_error(target: str | None, settings: CarbonSettings) -> Shared:
    if carbon_factor(target, settings) is None:
        return Shared(None, "no carbon is given for this map")
    factors = {
        "--carbon-fraction-error": (settings.carbon_fraction_error, settings.carbon_fraction),
        "--root-ratio-error": (settings.root_ratio_error, 1 + settings.root_ratio),
        "--bcef-error": (settings.bcef_error, settings.bcef or 1),
    }
    used = [target in (BIOMASS, VOLUME), bool(settings.root_ratio), target == VOLUME]
    factors = {
        flag: one for (flag, one), is_used in zip(factors.items(), used, strict=True) if is_used
    }
    if not factors:
        return Shared(None, "the plots hold carbon, so no factor is used")
    shares = [error / size for error, size in factors.values() if error is not None]
    missing = " and ".join(flag for flag, (error, _) in factors.items() if error is None)
    if not shares:
        return Shared(None, f"give {missing}")
    note = "in carbon and CO₂e only"
    if missing:
        names = missing.replace("--", "the ").replace("-error", "").replace("-", " ")
        names = names.replace("bcef", "conversion to biomass")
        note += f"; it leaves out the error of {names}. Give {missing}"
    return Shared(math.hypot(*shares), note)
