"""The section of a report that maps the uncertainty, and where the model extrapolates."""

import numpy as np

from gee_agb.models.fitted import LEAST_WINDOW, Interval
from gee_agb.models.model import Model
from gee_agb.report import maps
from gee_agb.report.digits import Digits
from gee_agb.report.page import Picture, Section
from gee_agb.report.raster_picture import overview
from gee_agb.report.totals_sections import on_applicability
from gee_agb.totals.result import Totals
from gee_agb.totals.sums import PREVIEW_SIDE


def reliability_section(model: Model | None, totals: Totals) -> Section | None:
    texts, pictures = [], []
    if (width := interval_width(model, totals)) is not None:
        typical = float(np.nanmedian(width))
        promise = "A plot is expected to lie within its pixel's prediction interval 9 times in 10."
        if model and model.stack and model.stack.has_large_plots:
            promise = (
                "The 90% prediction interval was measured on whole plots, which are larger than "
                "a pixel. So it is too narrow for a single pixel."
            )
        texts.append(
            f"A single pixel is far less certain than the mean of a large area. {promise} That "
            f"interval is typically {Digits.of_mean(totals.unit, typical).amount(typical)} wide."
        )
        caption = "Uncertainty of each pixel, from the errors at plots with similar map values."
        pictures.append(Picture("uncertainty", maps.uncertainty_map(totals, width), caption))
    dissimilarity = _own_band(totals, "applicability")
    if totals.outside:
        texts.append(on_applicability(totals.outside))
    if dissimilarity is not None or totals.outside:
        caption = "Where the model extrapolates: orange is outside its area of applicability."
        if dissimilarity is None and totals.outside:
            caption += f" The dots are {totals.outside.pixels:,} random pixels, and are not plots."
        figure = maps.extrapolation_map(totals, dissimilarity)
        pictures.append(Picture("extrapolation", figure, caption))
    return Section("Where the map is less certain", [*texts, *pictures]) if pictures else None


def interval_width(model: Model | None, totals: Totals) -> np.ndarray | None:
    """Of the 90% prediction interval at each pixel of the preview, if anything gives one."""
    values, is_mapped = totals.preview.stored, totals.preview.is_mapped
    if not is_mapped.any():
        return None
    interval = model.interval if model else _from_other_plots(totals)
    if interval is None:
        lower, upper = (_own_band(totals, name) for name in ("lower", "upper"))
        return None if lower is None or upper is None else upper - lower
    lower, upper = interval.bounds(np.nan_to_num(values))
    return np.where(is_mapped, upper - lower, np.nan)


def _from_other_plots(totals: Totals) -> Interval | None:
    """The errors at plots that did not train a map serve as a model's held-out errors do."""
    used, survey = np.isfinite(totals.at_plots), totals.survey
    if survey is None or survey.unit != totals.unit or used.sum() < LEAST_WINDOW:
        return None
    observed = survey.observed[used]
    return Interval.from_errors(observed, totals.at_plots[used], bool(observed.min() >= 0))


def _own_band(totals: Totals, name: str) -> np.ndarray | None:
    """A band of one of our maps, at the pixels of the preview."""
    if not (totals.manifest and name in totals.manifest.band_names and totals.map.is_file()):
        return None
    values = overview(totals.map, [name], PREVIEW_SIDE)[name]
    return np.where(totals.preview.is_mapped, values, np.nan)
