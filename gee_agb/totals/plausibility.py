"""Refuse plots that the declared design could not have given: their interval would be wrong."""

import numpy as np

from gee_agb.errors import SettingError
from gee_agb.models.stored import Indices
from gee_agb.totals.design import Survey
from gee_agb.totals.sums import Sums

# A true probability sample is this far from its population less than once in a million surveys.
IMPLAUSIBLE_ERRORS = 5
SLIGHT_SHIFT = 0.2  # standard deviations, which lost plots alone could explain
FEWEST_PIXELS = 1000  # of the preview, for it to stand for the region


def check_plausible(survey: Survey, plots: Indices, sums: Sums, counts_non_forest: bool) -> None:
    """The survey's `plots`, among the points of `sums`, must average about what the map does."""
    preview, at_plots = sums.preview, sums.at_points[plots]
    population = preview.is_mapped | (preview.is_non_forest & counts_non_forest)
    if population.sum() < FEWEST_PIXELS:
        return
    everywhere = np.nan_to_num(preview.values[population])
    values = np.nan_to_num(at_plots.values, nan=everywhere.mean()).astype(float)
    values[at_plots.is_non_forest] = 0
    if _is_far(survey, values, everywhere):
        raise _refusal(
            f"the map averages {survey.mean(values).value:.4g} at them and "
            f"{everywhere.mean():.4g} overall"
        )
    for of_points, of_preview in zip(sums.points, np.nonzero(population), strict=True):
        if _is_far(survey, of_points[plots], of_preview * sums.preview_step):  # rows, then columns
            raise _refusal("they crowd to one side of the map")


def _is_far(survey: Survey, at_plots: np.ndarray, in_region: np.ndarray) -> bool:
    mean, spread = survey.mean(at_plots.astype(float)), in_region.std(dtype=float)
    error = max(mean.standard_error, spread / survey.clusters() ** 0.5)
    gap = abs(mean.value - in_region.mean(dtype=float))
    return bool(spread and gap > max(IMPLAUSIBLE_ERRORS * error, SLIGHT_SHIFT * spread))


def _refusal(fault: str) -> SettingError:
    return SettingError(
        f"These plots cannot be such a sample of this map: {fault}. Check --design, "
        "--design-strata and --population."
    )
