"""Sum a map, and estimate the total's uncertainty from its plots and its sample of pixels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee_agb.errors import ModelError, SettingError, SourceError
from gee_agb.geo.grid import Pixels
from gee_agb.kernels.run_sums import IN_REGION, NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.models.model import Model
from gee_agb.text import region_name
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import (
    FEWEST_PIXELS,
    PixelSample,
    inverse_matching,
    mean_standard_error,
    usual_draws,
    without_matching,
)
from gee_agb.totals.result import Figures, Inference, Official, Precision, Totals
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.summary import notes_on
from gee_agb.totals.sums import MapValues, Sums, ZoneSums, sum_map
from gee_agb.totals.survey import PlotSample, plot_sample
from gee_agb.totals.zones import Zones

AGREEMENT = 0.02  # how far a map may be from its model, on average, and still be its map
FEWEST_REFITS = 10


def estimate(
    source: MapFile,
    model: Model | None,
    pixels: pd.DataFrame | None,
    zones: Zones | None,
    strata: Zones | None,
    settings: TotalsSettings,
    threads: int,
) -> Totals:
    """`pixels` is the map's sample of pixels, from its `.sample.csv` sidecar."""
    if model and not source.is_refitted:
        source.unstretch = inverse_matching(model, pixels)
    plain_model = without_matching(model) if model else None

    sums = _sum_with_points(source, model, pixels, [one for one in (zones, strata) if one], threads)
    by_zone, by_stratum = sums.by_zone[0] if zones else None, sums.by_zone[-1] if strata else None
    plot_count = len(model.plot_ids) if model else 0
    at_plots, region = sums.at_points[:plot_count], None
    if pixels is not None:
        areas = sums.point_areas_ha[plot_count:]
        region = PixelSample(pixels, sums.at_points[plot_count:], areas, plain_model)
    if model and not source.is_refitted:
        check_values(source, model, region, at_plots)

    accounting = _accounting(source, sums, region, settings)
    name = region_name(source.manifest.stack if source.manifest else None) or "Whole map"
    of_map = accounting.of_map(name, sums.region, by_stratum.sums.values() if by_stratum else ())
    figures, sample, inference = of_map, None, None
    if model and settings.design != "purposive":
        sample = plot_sample(model, source, sums, by_stratum, accounting)
        figures, inference = _inferred(of_map, sample, accounting)
    of_zones = _zone_figures(by_zone, sample, accounting) if by_zone else {}
    totals = Totals(
        **vars(figures),
        unit=source.quantity.unit,
        total_unit=source.quantity.total_unit,
        covers="forest" if accounting.is_masked and settings.population == "forest" else "land",
        mask=source.facts.mask.name if source.facts and source.facts.mask else None,
        inference=inference,
        official=against_official(figures.total, accounting.stocked_ha(sums.region), settings),
        other_masks=region.other_masks(sums.region, of_map, accounting) if region else (),
        zones=tuple(of_zones.values()),
        settings=settings,
        map=source.path,
        model=model.digest() if model else None,
        manifest=source.manifest,
        preview=_north_up(sums.preview, source),
        grid=source.grid,
        on_map=at_plots.is_mapped,
        zone_shapes=None if zones is None or zones.shapes is None else zones.shapes[[*of_zones]],
    )
    if plain_model and region and region.usable.sum() >= FEWEST_PIXELS:
        totals = replace(
            totals,
            outside=region.outside(plain_model, source.quantity.adds_up),
            balance=region.balance(plain_model, totals.compared_rows),
        )
        if sample is None:
            precision = _precision(plain_model, region, of_map.area_ha, accounting, threads)
            totals = replace(totals, precision=precision)
    return replace(totals, notes=notes_on(totals, source, model, accounting, zones, bool(region)))


def check_request(source: MapFile, model: Model | None, settings: TotalsSettings) -> None:
    """Refuse, before any long work, a model or settings that do not suit the map."""
    if model and source.facts and model.digest() != source.facts.model:
        raise ModelError(
            f"{source.path} was not made with this model. Give the model that made it, or map "
            "this one."
        )
    if model is None and source.facts and source.facts.is_stretched:
        raise ModelError(
            f"{source.path} was stretched to the spread of the plots, which would bias its total. "
            "Give its --model, to undo that."
        )
    _check_design(model, settings)
    if settings.official_area_ha and not settings.official_total:
        raise SettingError("--official-area-ha needs the --official-total that it goes with.")
    if settings.official_total and not source.quantity.adds_up:
        raise SettingError("This map is not per hectare, so it has no total to compare.")
    if settings.bootstrap and settings.bootstrap < FEWEST_REFITS:
        raise SettingError(f"--bootstrap needs at least {FEWEST_REFITS} refits, or 0 for none.")


def _check_design(model: Model | None, settings: TotalsSettings) -> None:
    if (settings.design == "stratified") != bool(settings.design_strata):
        raise SettingError("--design stratified and --design-strata go together.")
    if settings.design == "purposive":
        if settings.population == "land":
            raise SettingError("--population land is for a probability sample. Give its --design.")
    elif model is None:
        raise SettingError("An interval needs the plots, so give the map's model with --model.")
    elif model.validation.scheme == "holdout":
        # The map's model was fitted to the test plots too, so their mean would count twice.
        raise ModelError(
            "An interval needs a held-out residual at every plot, and this model was validated on "
            "one hold-out. Train it with --validation auto, and map it again."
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
                f"{source.path} has no manifest, and its values at the plots are not this "
                "model's. Put the .manifest.json that `map` wrote back beside it, or drop --model."
            )


def _sum_with_points(
    source: MapFile,
    model: Model | None,
    pixels: pd.DataFrame | None,
    zonings: list[Zones],
    threads: int,
) -> Sums:
    """The points are the model's rows, then the sample's pixels."""
    places = [np.empty((2, 0))]
    if model:
        places.append(np.array([model.plots["lon"], model.plots["lat"]]))
    if pixels is not None:
        places.append(pixels[["lon", "lat"]].to_numpy().T)
    points = source.pixels_at(*np.hstack(places))
    sums = sum_map(source, zonings, points, threads)
    if source.adopt_nodata_code(sums.preview.stored):
        return sum_map(source, zonings, points, threads)
    return sums


def _accounting(
    source: MapFile, sums: Sums, region: PixelSample | None, settings: TotalsSettings
) -> Accounting:
    # One of our maps that has lost its manifest still shows its mask in the status band.
    is_masked = bool(source.facts.mask if source.facts else sums.region[NON_FOREST_HA])
    gap_share = 1.0
    if is_masked and not source.has_status:
        if region is None:
            raise SourceError(
                f"{source.path} has no status band, and its .sample.csv is gone, so non-forest "
                "cannot be told from forest with no prediction. Put that file back beside it."
            )
        gap_share = region.gap_share()
    mean = float(sums.region[TOTAL] / sums.region[PREDICTED_HA])
    return Accounting(source.quantity, settings, is_masked, gap_share, mean)


def _inferred(
    of_map: Figures, sample: PlotSample, accounting: Accounting
) -> tuple[Figures, Inference]:
    survey, of_map = sample.survey, replace(of_map, plots=len(sample.rows))
    residual, observed = survey.mean(sample.residuals), survey.mean(sample.observed)
    figures = accounting.corrected(of_map, residual, sample.floor)
    # The plots alone are the difference estimate of a map that is 0 everywhere.
    no_map = replace(of_map, name="Plots alone", mean=0.0, mapped_total=None, filled_total=None)
    plots_only = replace(accounting.corrected(no_map, observed, sample.floor), correction=None)
    error, size = residual.standard_error, abs(figures.mean or 0)
    return figures, Inference(
        population=accounting.settings.population,
        clusters=survey.clusters(),
        strata=len(survey.stratum_areas),
        freedom=residual.freedom,
        left_out=sample.left_out,
        relative_half_width_90=residual.half_width(0.9) / size if size else None,
        plots_only=plots_only,
        efficiency=(observed.standard_error / error) ** 2 if error else None,
    )


def _zone_figures(
    by_zone: ZoneSums, sample: PlotSample | None, accounting: Accounting
) -> dict[int, Figures]:
    """Each zone's figures, by its key."""
    zones, found = by_zone.zones, {}
    place_in_sample = {row: at for at, row in enumerate(sample.rows.tolist())} if sample else {}
    for key, sums in sorted(by_zone.sums.items()):
        # A class with no forest, such as a type raster's background, is no zone worth a row.
        if not sums[IN_REGION] or (zones.shapes is None and not accounting.area_ha(sums)):
            continue
        figures = accounting.of_map(zones.name(key), sums)
        figures = replace(figures, share_on_map=zones.share_of(key, sums[IN_REGION]))
        if sample:
            points = sorted(place_in_sample.keys() & by_zone.points.get(key, []))
            plots = np.array([place_in_sample[point] for point in points], int)
            figures = replace(figures, plots=len(plots))
            clusters = sample.survey.clusters(plots[~sample.is_treeless[plots]])
            if clusters >= accounting.settings.min_zone_plots:
                residual = sample.survey.mean(sample.residuals, plots)
                figures = accounting.corrected(figures, residual, sample.floor)
        found[key] = figures
    if not found:
        raise SourceError(f"No zone of {zones.label} holds a pixel of the map.")
    return found


def _precision(
    model: Model, region: PixelSample, area_ha: float, accounting: Accounting, threads: int
) -> Precision | None:
    asked = accounting.settings.bootstrap
    if not (draws := usual_draws(model) if asked is None else asked):
        return None
    error = mean_standard_error(model, region, draws, threads)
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


def _north_up(preview: MapValues, source: MapFile) -> MapValues:
    affine = source.grid.affine
    down, across = -1 if affine.e > 0 else 1, -1 if affine.a < 0 else 1
    return preview[::down, ::across]
