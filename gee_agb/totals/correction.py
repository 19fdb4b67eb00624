"""Set a map beside its plots and, if they are a probability sample, correct it by them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtri

from gee_agb.errors import SettingError
from gee_agb.features.stack import Footprint
from gee_agb.geo.grid import Indices
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.model import Model
from gee_agb.text import percent
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.at_plots import map_at_plots
from gee_agb.totals.budget import Budget, Shared, carbon_error, equation_error
from gee_agb.totals.dates import dates_error
from gee_agb.totals.estimator import Assisted, Mean, SurveyDesign
from gee_agb.totals.forest_area import ForestArea
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.plot_sample import PlotSample
from gee_agb.totals.plot_size import PixelExcess, pixel_excess
from gee_agb.totals.residuals import HeldOut, scored_predictions, survey_predictions
from gee_agb.totals.result import Figures, Inference, MapBias, Method
from gee_agb.totals.sums import MapValues, Sums, ZoneSums
from gee_agb.totals.survey import Survey

GIVE_MODEL = "Give that --model in place of --plots."
TOO_GOOD = 0.75  # of the held-out RMSE; a map this near to plots was probably fitted to them


@dataclass(frozen=True, eq=False)
class Pairs:
    """A value from the field and one from the map, in the map's unit, for each row of a survey."""

    observed: Floats
    mapped: Floats  # NaN where there is none
    caveat: str | None = None
    pixels: PixelExcess | None = None  # its excess is a part of `mapped`


def own_pairs(
    model: Model,
    survey: Survey,
    source: MapFile,
    sums: Sums,
    filling: Floats | None,
    threads: int,
    is_of_land: bool = False,
) -> Pairs:
    """Held-out predictions stand in for the map, since its model has seen these plots.

    A probability sample has a `filling`, since its residuals must be from what the total counts.
    """
    found = HeldOut(scored_predictions(model, source.manifest))
    if filling is not None:
        found = survey_predictions(model, source.manifest, survey.cluster, threads)
    mapped = source.unstretch(found.predicted) if source.unstretch else found.predicted
    under, factor = sums.at_points[: len(mapped)], source.quantity.factor
    observed, mapped = survey.observed * factor, mapped * factor
    pixels = pixel_excess(model, source, mapped, under.is_non_forest, is_of_land, threads)
    mapped = np.where(under.is_non_forest, 0, mapped) + (pixels.excess if pixels else 0)
    if filling is not None:
        mapped = np.where(in_gap(under), filling, mapped)
    return Pairs(observed, mapped, found.caveat, pixels)


def in_gap(under: MapValues) -> Flags:
    """Which places are forest with no prediction."""
    return ~under.is_mapped & (under.status == Status.NO_PREDICTION) & under.has_status


def gap_filling(count: int, strata: ZoneSums | None, accounting: Accounting) -> Floats:
    """What the total would count at each row of a survey, if the map had no value there."""
    filling = np.full(count, accounting.region_mean)
    if strata:
        for key, points in strata.points.items():
            own = [point for point in points if point < count]
            filling[own] = accounting.mean_of(strata.sums[key])
    return filling


def check_gaps(sample: PlotSample, sums: Sums, accounting: Accounting) -> bool:
    """Whether the gaps have their share of plots, which then correct them as any other forest.

    Otherwise nothing shows what the gaps hold, and a large share of them allows no interval.
    """
    if not (gap := accounting.gap_ha(sums.region)):
        return False
    sampled = np.average(in_gap(sums.at_points[sample.rows]), weights=sample.design.weights)
    if sampled >= gap / accounting.area_ha(sums.region) / 2:
        return True
    if 100 * (share := gap / accounting.stocked_ha(sums.region)) > accounting.settings.max_gap:
        raise SettingError(
            f"{percent(share)} of the forest has no prediction, as under cloud, and few or no "
            "usable plots lie there. An interval would leave out the error of that forest. Make "
            "the map from more scenes, or without the feature that has the gaps. If that forest "
            f"is like the rest, give --set max_gap={math.ceil(100 * share)}."
        )
    return False


def other_pairs(
    survey: Survey, source: MapFile, filling: Floats, accounting: Accounting, threads: int
) -> Pairs:
    """The map over each plot's ground. In forest with no value it is what the total counts."""
    settings = accounting.settings
    footprint = Footprint(radius_m=settings.plot_radius, side_m=settings.plot_side)
    under = map_at_plots(source, survey.lon, survey.lat, footprint, survey.polygons, threads)
    mapped = under.with_non_forest_as_zero if accounting.counts_non_forest else under.values
    # Plots with no unit are taken to be in that of the map's file.
    observed = survey.observed * (1 if survey.unit else source.quantity.factor)
    return Pairs(observed, np.where(np.isnan(mapped), filling, mapped))


def check_unseen(assisted: Assisted, source: MapFile, advice: str = GIVE_MODEL) -> None:
    """One of our maps fits its own plots too well, which would make its interval too narrow.

    This is the only sign in a map that keeps no marks of its plots, as the first release's do not.
    """
    facts = source.facts
    held_out = facts.validation.get("rmse") if facts and not facts.plot_marks else None
    if not isinstance(held_out, float):
        return
    errors = assisted.residuals[assisted.mapped != 0]
    chance = float(fdtri(max(len(errors), 1), 100, 0.001)) ** 0.5
    if len(errors) and errors.std() < min(TOO_GOOD, chance) * held_out * source.quantity.factor:
        raise SettingError(
            f"{source.path} fits these plots far better than its model fits held-out plots. So "
            f"these plots seem to have trained it. {advice}"
        )


def map_bias(
    design: SurveyDesign, observed: Floats, mapped: Floats, level: float | None
) -> MapBias | None:
    """The bias gets an interval at this `level` of confidence, if there is one."""
    if not len(observed):
        return None
    errors, weights = mapped - observed, design.weights
    bias, size = (float(np.average(one, weights=weights)) for one in (errors, observed))
    rmse = float(np.average(errors**2, weights=weights)) ** 0.5
    found = MapBias(len(errors), bias, bias / abs(size) if size else None, rmse)
    if level is None:
        return found
    half = design.mean(errors).half_width(level)
    return replace(found, lower=bias - half, upper=bias + half)


def budget_of(
    survey: Survey | None,
    rows: Indices,
    weights: Floats,
    area: ForestArea | None,
    imagery: tuple[int, int] | None,
    accounting: Accounting,
) -> Budget:
    """`rows` are those of the survey that the total rests on, and `weights` are theirs."""
    settings = accounting.settings
    equation = dates = Shared(None, "there are no plots on the map")
    if survey and len(rows):
        observed = survey.observed[rows]
        equation = equation_error(observed, survey.equation_errors[:, rows], weights)
        dates = dates_error(survey.years[rows], observed * weights, imagery, settings)
    flags = "--area-points" if accounting.is_masked else "--mask and --area-points"
    of_area = area.error if area else Shared(None, f"give {flags}")
    if settings.population == "land":
        of_area = Shared(0.0, "the plots sample all land, so it is part of the sampling error")
    return Budget(equation, of_area, carbon_error(accounting.quantity.target, settings), dates)


def inferred(
    of_map: Figures,
    assisted: Assisted,
    method: Method,
    survey: Survey,
    left_out: dict[str, int],
    accounting: Accounting,
    means: tuple[Mean, Mean] | None = None,
) -> tuple[Figures, Inference, Mean]:
    """The region's corrected figures, the sample behind them, and their sampling error alone.

    `means` are the estimates with the map and without it, if they are not those of `assisted`.
    """
    assert accounting.budget
    design, of_map = assisted.design, replace(of_map, plots=len(assisted.observed))
    floor = accounting.floor(assisted.observed)
    sampled, alone = means or (assisted.mean(of_map.mean or 0), design.mean(assisted.observed))
    figures = accounting.corrected(of_map, sampled, floor, method)
    no_map = replace(
        of_map, name="Plots alone", mapped_total=None, filled_total=None, area_correction=None
    )
    plots_only = replace(accounting.corrected(no_map, alone, floor, "difference"), correction=None)
    whole, size = accounting.budget.of_total(sampled), abs(figures.mean or 0)
    error = sampled.standard_error
    inference = Inference(
        population=accounting.settings.population,
        clusters=design.clusters(),
        strata=design.strata,
        freedom=whole.freedom,
        left_out=left_out,
        relative_half_width_90=whole.half_width(0.9) / size if size else None,
        plots_only=plots_only,
        efficiency=(alone.standard_error / error) ** 2 if error else None,
        clustered_by=survey.group if design.clusters() < len(design.cluster) else None,
        is_weighted=design.plot_weights is not None and bool(np.ptp(design.plot_weights)),
        intercept=assisted.intercept,
        slope=assisted.slope,
        lone_strata=int((design.clusters_by_stratum == 1).sum()),
    )
    return figures, inference, sampled
