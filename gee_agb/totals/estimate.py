"""Sum a map, and estimate the total's uncertainty from its plots and its sample of pixels."""

import logging
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from gee_agb.errors import ModelError, PlotError, SettingError, SourceError
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.kernels.run_sums import NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.models.arrays import Floats
from gee_agb.models.model import Model
from gee_agb.tables.units import quantity_in
from gee_agb.text import WHOLE_MAP, region_name
from gee_agb.totals import correction
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.budget import Shared
from gee_agb.totals.dates import dates_of, growth_factors, is_matched, is_of_other_years, map_year
from gee_agb.totals.estimator import SurveyDesign, difference, regression
from gee_agb.totals.forest_area import ForestArea, area_from_points
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import (
    FEWEST_PIXELS,
    PixelSample,
    inverse_matching,
    mean_standard_error,
    usual_draws,
    without_matching,
)
from gee_agb.totals.notes import notes_on
from gee_agb.totals.plot_sample import PlotSample, plot_sample
from gee_agb.totals.result import Official, PlotSize, Precision, Totals
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues, Sums, ZoneSums, sum_map
from gee_agb.totals.survey import Survey
from gee_agb.totals.zone_figures import Corrected, corrected_zones, map_figures
from gee_agb.totals.zones import Zones

log = logging.getLogger(__name__)

AGREEMENT = 0.02  # how far a map may be from its model, on average, and still be its map
FEWEST_REFITS = 10


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that is known of a map, beside its pixels."""

    survey: Survey | None = None  # the model's rows, or else plots that the map has not seen
    model: Model | None = None
    pixels: pd.DataFrame | None = None  # its sample of pixels, from its `.sample.csv` sidecar
    area_points: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class _Comparison:
    """The rows of a survey that a total rests on, and the values there."""

    rows: Indices
    design: SurveyDesign
    observed: Floats
    mapped: Floats
    sample: PlotSample | None = None  # None unless they are a probability sample
    caveat: str | None = None
    plot_size: PlotSize | None = None


def estimate(
    source: MapFile,
    evidence: Evidence,
    zones: Zones | None,
    strata: Zones | None,
    settings: TotalsSettings,
    threads: int,
) -> Totals:
    survey, model, pixels = evidence.survey, evidence.model, evidence.pixels
    if model and not source.is_refitted:
        source.unstretch = inverse_matching(model, pixels)
    plain_model = without_matching(model) if model else None

    zonings = [one for one in (zones, strata) if one]
    sums, (of_plots, of_pixels, of_area) = _sum_with_points(source, evidence, zonings, threads)
    by_zone, by_stratum = sums.by_zone[0] if zones else None, sums.by_zone[-1] if strata else None
    at_plots, region = sums.at_points[of_plots], None
    if pixels is not None:
        areas = sums.point_areas_ha[of_pixels]
        region = PixelSample(pixels, sums.at_points[of_pixels], areas, plain_model)
    if model and not source.is_refitted:
        check_values(source, model, region, at_plots)
    if region and settings.design == "purposive" and not (source.mask or source.is_all_forest):
        region.refuse_unmasked()  # a probability sample is asked about its population instead

    accounting, imagery = _accounting(source, sums, region, settings), _imagery(source, settings)
    area = _forest_area(evidence.area_points, sums.at_points[of_area], sums, accounting)
    compared = _compare(source, evidence, sums, by_stratum, accounting, threads)
    rows, weights = compared.rows, compared.design.weights
    budget = correction.budget_of(survey, rows, weights, area, imagery, accounting)
    factor = area.area_ha / area.mask_ha if area else 1.0
    accounting = replace(accounting, area_factor=factor, budget=budget)

    name = region_name(source.region) or WHOLE_MAP
    of_map = accounting.of_map(name, sums.region, by_stratum.sums.values() if by_stratum else ())
    of_zones = map_figures(by_zone, accounting) if by_zone else {}
    figures, zone_rows, inference, small_areas = of_map, list(of_zones.values()), None, None
    sampling = Shared(None, "it needs plots that are a probability sample (--design)")
    checks_gaps = False
    if survey and (sample := compared.sample):
        checks_gaps = correction.check_gaps(sample, sums, accounting)
        pairs = compared.design, compared.observed, compared.mapped
        assisted = difference(*pairs) if model else regression(*pairs)
        if not model:
            correction.check_unseen(assisted, source)
        figures, inference, sampled = correction.inferred(
            of_map,
            assisted,
            "difference" if model else "regression",
            survey,
            sample.left_out,
            accounting,
        )
        share = sampled.standard_error / abs(figures.mean) if figures.mean else 0.0
        sampling = Shared(share, "it includes the map's error and random errors of measurement")
        if by_zone:
            members = [sample.in_zone(by_zone, key) for key in of_zones]
            whole = Corrected(figures, sample, assisted)
            zone_rows, small_areas = corrected_zones(zone_rows, members, whole, accounting)

    level = settings.confidence / 100 if inference else None
    is_of_map = settings.growth is not None or is_of_other_years(source, model)
    mapped = np.full(len(at_plots.values), np.nan)
    mapped[rows] = compared.mapped
    row_weights = np.zeros(len(mapped))
    row_weights[rows] = weights
    stocked_ha = accounting.stocked_ha(sums.region) * factor
    totals = Totals(
        **vars(figures),
        unit=source.quantity.unit,
        total_unit=source.quantity.total_unit,
        covers="forest" if accounting.is_masked and settings.population == "forest" else "land",
        mask=source.mask.name if source.mask else None,
        confidence=settings.confidence,
        budget=budget.rows(sampling, figures.total),
        dates=dates_of(
            survey, rows, weights, imagery, is_of_map or not (model or inference), is_matched(model)
        ),
        inference=inference,
        bias=correction.map_bias(compared.design, compared.observed, compared.mapped, level),
        plot_size=compared.plot_size,
        forest_area=area,
        small_areas=small_areas,
        official=against_official(figures.total, stocked_ha, settings),
        other_masks=region.other_masks(sums.region, of_map, accounting) if region else (),
        zones=tuple(zone_rows),
        settings=settings,
        map=source.path,
        map_tiles=1 + len(source.band.more_tiles),
        model=model.digest() if model else None,
        manifest=source.manifest,
        preview=north_up(sums.preview, source),
        grid=source.grid,
        on_map=at_plots.is_mapped,
        survey=survey,
        at_plots=mapped,
        sample_weights=row_weights if inference else None,
        zone_shapes=None if zones is None or zones.shapes is None else zones.shapes[[*of_zones]],
    )
    if survey and plain_model and region and region.usable.sum() >= FEWEST_PIXELS:
        outside, sampled_pixels = region.outside(plain_model, source.quantity.adds_up)
        totals = replace(
            totals,
            outside=outside,
            sampled_pixels=sampled_pixels,
            balance=region.balance(plain_model, totals.compared_weights),
        )
        if inference is None:
            precision = _precision(plain_model, survey, region, of_map.area_ha, accounting, threads)
            totals = replace(totals, precision=precision)
    notes = notes_on(totals, source, model, accounting, zones, bool(region), checks_gaps)
    return replace(totals, notes=(*notes, *filter(None, [compared.caveat])))


def _compare(
    source: MapFile,
    evidence: Evidence,
    sums: Sums,
    strata: ZoneSums | None,
    accounting: Accounting,
    threads: int,
) -> _Comparison:
    survey, model, settings = evidence.survey, evidence.model, accounting.settings
    if survey is None:
        nobody, nothing = np.empty(0, int), np.empty(0)
        return _Comparison(nobody, SurveyDesign(nobody, nobody), nothing, nothing)
    imagery, sample = _imagery(source, settings), None
    if settings.design != "purposive":
        if (model or source.manifest) and not (
            accounting.is_masked or settings.population == "land"
        ):
            if not source.manifest:  # with a mask, each blank inside it would count as a gap
                raise SettingError(
                    f"{source.path} is a copy or a changed array, and has no forest mask. It does "
                    "not say whether its blank pixels are forest, or lie outside the region. Sum "
                    "the original map instead, and choose the forest with --mask. If the plots "
                    "sample every pixel that has a value, give --population land."
                )
            raise SettingError(
                "This map has no forest mask, so it includes non-forest land. If the plots are "
                "only in forest, give a --mask. If they sample all the land, give --population "
                "land."
            )
        sample = plot_sample(survey, sums, strata, accounting, map_year(imagery))
    filling = correction.gap_filling(len(survey.observed), strata, accounting)
    if model:
        own_filling, is_of_land = filling if sample else None, settings.population == "land"
        pairs = correction.own_pairs(model, survey, source, sums, own_filling, threads, is_of_land)
    else:
        pairs = correction.other_pairs(survey, source, filling, accounting, threads)
    if sample:
        rows = sample.rows
        observed = pairs.observed[rows] * growth_factors(survey.years[rows], imagery, settings)
        size = pairs.pixels and PlotSize(
            *(float(np.average(one[rows], weights=sample.design.weights)) for one in pairs.pixels)
        )
        mapped = pairs.mapped[rows]
        return _Comparison(rows, sample.design, observed, mapped, sample, pairs.caveat, size)
    is_compared = sums.at_points[: len(survey.observed)].is_mapped & np.isfinite(pairs.mapped)
    rows = np.flatnonzero(is_compared & ~survey.outside_sample()["lidar footprint"])
    if not (model or len(rows)):
        raise PlotError(
            f"No plot lies on a pixel of {source.path} that has a value. Check --crs, and that "
            "--x and --y are not swapped."
        )
    alike = SurveyDesign(np.zeros(len(rows), int), survey.cluster[rows])
    return _Comparison(rows, alike, pairs.observed[rows], pairs.mapped[rows])


def _imagery(source: MapFile, settings: TotalsSettings) -> tuple[int, int] | None:
    if settings.map_year:
        return settings.map_year, settings.map_year
    return source.manifest.stack.imagery_years if source.manifest else None


def _forest_area(
    points: pd.DataFrame | None, under: MapValues, sums: Sums, accounting: Accounting
) -> ForestArea | None:
    if points is None:
        return None
    if not accounting.is_masked:
        raise SettingError(
            "--area-points corrects a forest mask, but this map has none. Give a mask with --mask."
        )
    areas = accounting.stocked_ha(sums.region), accounting.ledger(sums.region).outside_mask_ha
    return area_from_points(points["is_forest"].to_numpy(bool), under, *areas)


def match_units(source: MapFile, survey: Survey, settings: TotalsSettings) -> None:
    """A corrected total is in the plots' unit, so a map that states none takes theirs."""
    theirs = quantity_in(survey.unit)
    if source.quantity.unit is None and settings.design != "purposive":
        if theirs.unit:
            log.info("%s states no unit. Its total is in the unit of the plots.", source.path.name)
        source.quantity = theirs
    elif None not in (theirs.unit, source.quantity.unit) and theirs.unit != source.quantity.unit:
        raise SettingError(
            f"{source.path} is in {source.quantity.unit} and the plots are in {theirs.unit}. "
            "Choose a column of the map's quantity with --target, or correct --unit."
        )


def check_request(
    source: MapFile, model: Model | None, has_plots: bool, settings: TotalsSettings
) -> None:
    """Refuse, before any long work, a model or settings that do not suit the map."""
    if model and source.facts and model.digest() != source.facts.model:
        raise ModelError(
            f"{source.path} was not made with this model. Give the model that made it, or make a "
            "new map with this model."
        )
    if model is None and source.is_stretched:
        raise ModelError(
            f"{source.path} was stretched to match the spread of the plots, which would bias its "
            "total. Give its --model, so that the stretch can be removed."
        )
    _check_design(bool(model or has_plots), settings)
    if settings.growth is not None and is_matched(model):
        raise SettingError(
            "This model read each plot from its own year, so the total is already for the map's "
            "year. Leave --growth out."
        )
    if settings.growth is not None and is_of_other_years(source, model):
        raise SettingError(
            "This map shows other years than its model was trained on. So it already includes the "
            "growth that the imagery can detect. Leave --growth out."
        )
    if settings.official_area_ha and not settings.official_total:
        raise SettingError("--official-area-ha also needs --official-total.")
    if settings.official_total and not source.quantity.adds_up:
        raise SettingError("This map is not per hectare, so it has no total to compare.")
    if settings.bootstrap and settings.bootstrap < FEWEST_REFITS:
        raise SettingError(f"--bootstrap needs at least {FEWEST_REFITS} refits, or 0 for none.")


def _check_design(has_plots: bool, settings: TotalsSettings) -> None:
    if settings.design_strata and settings.design != "stratified":
        raise SettingError(
            "--design stratified and --design-strata go together. Give both, or neither."
        )
    if settings.plot_radius and settings.plot_side:
        raise SettingError("Give --plot-radius or --plot-side, not both.")
    if settings.growth_error is not None and settings.growth is None:
        raise SettingError("--growth-error also needs --growth, which may be 0.")
    if settings.area_points and settings.population == "land":
        raise SettingError(
            "With --population land, the plots already include the mask's error. Leave out "
            "--area-points."
        )
    if settings.design == "purposive":
        if settings.population == "land":
            raise SettingError(
                "--population land is for a probability sample. Also give the sample's --design."
            )
        if settings.growth is not None:
            raise SettingError(
                "--growth is for a probability sample. Also give the sample's --design."
            )
    elif not has_plots:
        strata = settings.design == "stratified" and not settings.design_strata
        raise SettingError(
            "An interval needs plots. Give the map's model with --model, or plots that did not "
            f"train it with --plots.{' Give their --design-strata too.' * strata}"
        )


def check_values(
    source: MapFile, model: Model, region: PixelSample | None, at_plots: MapValues
) -> None:
    """Check that the model gives the map's values at the sampled pixels, or else at the plots."""

    def agrees(stored: Pixels, predicted: Pixels) -> bool:
        predicted = predicted * source.quantity.factor
        return bool(np.abs(stored - predicted).sum() <= AGREEMENT * np.abs(predicted).sum())

    if region:
        if not agrees(region.pixels.stored[region.usable], region.predict(model, region.usable)):
            raise source.stale("its values are no longer the model's")
    elif source.manifest is None:
        on_map = at_plots.is_mapped
        place = model.plots["lon"][on_map], model.plots["lat"][on_map]
        predicted = model.predict_pixels(model.values[:, on_map], *place)
        if not (on_map.any() and agrees(at_plots.stored[on_map], predicted)):
            raise ModelError(
                f"{source.path} has no manifest, and its values at the plots are not this model's "
                "predictions. Put the map's .manifest.json file back in the same folder, or leave "
                "out --model."
            )


def _sum_with_points(
    source: MapFile, evidence: Evidence, zonings: list[Zones], threads: int
) -> tuple[Sums, list[slice]]:
    """The points are the survey's rows, the sample's pixels and the area's points, in turn."""
    plots = evidence.survey.frame if evidence.survey else None
    frames = plots, evidence.pixels, evidence.area_points
    places = [
        np.empty((2, 0)) if frame is None else frame[["lon", "lat"]].to_numpy(float).T
        for frame in frames
    ]
    ends = np.cumsum([0, *(place.shape[1] for place in places)]).tolist()
    points = source.pixels_at(*np.hstack(places))
    sums = sum_map(source, zonings, points, threads)
    return sums, [slice(*pair) for pair in pairwise(ends)]


def _accounting(
    source: MapFile, sums: Sums, region: PixelSample | None, settings: TotalsSettings
) -> Accounting:
    # One of our maps that has lost its manifest still shows its mask in the status band.
    is_masked = bool(source.mask or (not source.facts and sums.region[NON_FOREST_HA]))
    gap_share = 1.0
    if is_masked and not source.has_status:
        if region is None:
            raise SourceError(
                f"{source.path} has no status band, and its .sample.csv file is missing. So "
                "gee-agb cannot separate non-forest land from forest with no prediction. Put that "
                "file back in the same folder."
            )
        gap_share = region.gap_share()
    mean = float(sums.region[TOTAL] / sums.region[PREDICTED_HA])
    return Accounting(source.quantity, settings, is_masked, gap_share, mean)


def _precision(
    model: Model,
    survey: Survey,
    region: PixelSample,
    area_ha: float,
    accounting: Accounting,
    threads: int,
) -> Precision | None:
    asked = accounting.settings.bootstrap
    if not (draws := usual_draws(model) if asked is None else asked):
        return None
    error = mean_standard_error(model, survey.cluster, region, draws, threads)
    error *= accounting.quantity.factor
    return Precision(draws, error, accounting.total(error * area_ha))


def against_official(
    total: float | None, area_ha: float, settings: TotalsSettings
) -> Official | None:
    """Split the difference from an official total into the parts due to area and to the mean.

    Each part is one factor's difference times the average of the other, so the two add up.
    """
    theirs, their_area = settings.official_total, settings.official_area_ha
    if theirs is None or total is None:
        return None
    whole = Official(theirs, total / theirs, total - theirs)
    if their_area is None:
        return whole
    mean, their_mean = total / area_ha, theirs / their_area
    return replace(
        whole,
        area_ha=their_area,
        mean=their_mean,
        area_ratio=area_ha / their_area,
        mean_ratio=mean / their_mean,
        area_part=(area_ha - their_area) * (mean + their_mean) / 2,
        mean_part=(mean - their_mean) * (area_ha + their_area) / 2,
    )


def north_up(preview: MapValues, source: MapFile) -> MapValues:
    affine = source.grid.affine
    down, across = -1 if affine.e > 0 else 1, -1 if affine.a < 0 else 1
    return preview[::down, ::across]
