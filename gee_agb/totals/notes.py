"""What a reader must know before quoting a total.

A report leaves out each sentence that names a flag, so a fact must not share one with advice.
"""

from collections.abc import Iterator

import numpy as np

from gee_agb.errors import listing
from gee_agb.features.stack import Stack
from gee_agb.models.model import Model
from gee_agb.models.scores import Scores, score
from gee_agb.plots.years import far_plots_text
from gee_agb.text import amount, counted, number, percent
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.dates import rests_on_other_years
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.plot_sample import OUTSIDE_MASK
from gee_agb.totals.residuals import scored_predictions
from gee_agb.totals.result import FEWEST_ON_MAP, Inference, Totals
from gee_agb.totals.survey import Survey
from gee_agb.totals.zones import Zones

LARGE_CORRECTION = 0.05
LITTLE_FREEDOM = 19
MOST_ON_MAP = 0.9  # with this share of the plots on the map, the model's scores are the map's
MOST_OUTSIDE = 0.25  # outside the area of applicability; a random sample leaves a few per cent
MOST_TREELESS = 0.005  # of a total; a smaller doubt about plots at the edge needs no note
NO_SKILL = "The model has no skill. It is not clearly better than the plots' mean."


def notes_on(
    totals: Totals,
    source: MapFile,
    model: Model | None,
    accounting: Accounting,
    zones: Zones | None,
    has_sample: bool,
    checks_gaps: bool,
) -> tuple[str, ...]:
    notes = [*_on_the_level(totals), *_on_the_map(totals, source, accounting, checks_gaps)]
    if totals.inference and totals.survey:
        notes += on_the_sample(totals, totals.inference, totals.survey, model is None)
    if model:
        if totals.inference and rests_on_other_years(totals.dates, source, model):
            notes.append(
                "The map shows other years than its model was trained on. The interval assumes "
                "that the model's errors are the same in those years. These plots cannot check "
                "that."
            )
        notes += _on_plot_size(totals, model)
        if model.footprint_factor is None and not model.plots["is_plot"].all():
            notes.append(
                "This model's footprints were not calibrated to its plots, so they can bias the "
                "map. Train it again, and map with the new --model."
            )
        notes += _on_the_scores(totals, model)
        if not model.validation.has_skill:
            notes.append(NO_SKILL)
        if totals.precision and source.is_refitted:
            notes.append("The bootstrap refits the local model, not Earth Engine's own forest.")
        if totals.outside is None:
            why = "holds too few mapped pixels" if has_sample else "is missing"
            notes.append(
                f"The map's random sample of pixels {why}, so the area of applicability was not "
                "checked."
            )
        elif totals.outside.area_share > MOST_OUTSIDE:
            notes.append(
                f"{percent(totals.outside.area_share)} of the map is unlike any plot, so the "
                "scores may not be valid there."
            )
            if model.stack and model.stack.has_large_plots:
                notes[-1] += (
                    " One cause is that single pixels vary more than the plots, which are larger. "
                    + _to_match_plots(model.stack)
                )
    elif totals.other_masks:
        notes.append(
            "Without the model, land that is forest only in the second mask is given the mean "
            "value of the map."
        )
    return (*notes, *(on_the_zones(totals, zones) if zones else ()))


def _on_the_level(totals: Totals) -> Iterator[str]:
    """What may put the whole map too high or too low."""
    if totals.correction and totals.total and (before := totals.total - totals.correction):
        if abs(share := totals.correction / abs(before)) > LARGE_CORRECTION:
            yield (
                f"The plots correct the map's sum by {share:+.1%}. The total includes this "
                "correction, but the map's pixels do not. No corrected map is written."
            )
    elif (bias := totals.bias) and abs(bias.relative_bias or 0) > LARGE_CORRECTION:
        side = "high" if bias.bias > 0 else "low"
        yield (
            f"The map is {abs(bias.relative_bias or 0):.1%} too {side} at the "
            f"plots.{' The total is not corrected for that.' * (not totals.inference)}"
        )
    if totals.dates.far_plots:
        yield far_plots_text(totals.dates.far_plots, totals.dates.imagery, named=False)


def _on_plot_size(totals: Totals, model: Model) -> Iterator[str]:
    if size := totals.plot_size:
        if totals.mean and (share := size.treeless / abs(totals.mean)) > MOST_TREELESS:
            yield (
                "The value of a plot at the edge of the forest is taken to be per hectare of "
                "forest. If those values include the treeless part of the plot, the total is "
                f"about {share:.1%} too low."
            )
    elif totals.inference and model.stack and model.stack.has_large_plots:
        yield (
            "The plots are larger than a pixel, which can move the total by a few percent. This "
            "could not be measured for this map, so the interval leaves it out. "
            + _to_match_plots(model.stack)
        )


def _to_match_plots(stack: Stack) -> str:
    side = (stack.footprint.area_m2 or 0) ** 0.5
    return f"For pixels as large as the plots, sample again with --scale {side:.0f}."


def _on_the_map(
    totals: Totals, source: MapFile, accounting: Accounting, checks_gaps: bool
) -> Iterator[str]:
    gap = totals.ledger.no_prediction_ha
    if totals.unit is None:
        yield (
            "The map states no unit. The total is its mean times its area in hectares. This is "
            "valid only if its values are per hectare. Give the unit with --map-unit."
        )
    elif totals.total is None:
        yield f"The map is in {totals.unit}, not per hectare, so it has a mean but no total."
    if not accounting.is_masked:
        yield (
            "The map has no forest mask, so these figures are for all the land that it covers, "
            "including non-forest land."
            if source.manifest
            else "The map has no forest mask. These figures are for every pixel that has a value, "
            "whatever its land cover."
        )
    elif gap:
        share = gap / (gap + totals.ledger.predicted_ha)
        about = "" if source.has_status else "An estimated "
        errors = (
            "The plots in that forest correct this, so the interval includes its error."
            if checks_gaps
            else "The errors given here do not include this assumption."
        )
        yield (
            f"{about}{amount(gap, 'ha')} of forest ({percent(share)}) has no prediction. It is "
            f"given the mean of the other forest. {errors}"
        )
    if unknown := totals.ledger.no_mask_data_ha:
        yield (
            f"The mask has no data on {number(unknown)} ha, which is "
            f"{percent(unknown / totals.ledger.region_ha)} of the region. Any forest there "
            "is not in the total."
        )
    if source.mask and source.mask.shortfall:
        yield f"The mask {source.mask.shortfall}"
    if source.facts and source.facts.other_sensors:
        yield source.facts.other_sensors
    yield from source.notes
    values = totals.preview.values[totals.preview.is_mapped]
    if not source.manifest and len(values) and (zeros := float(np.mean(values == 0))) > 0.05:
        yield (
            f"About {zeros:.0%} of the pixels are 0, and count in the area and the mean. If 0 "
            "means no data, use --map-nodata 0, which does not change the total."
        )
    if source.unstretch:
        yield (
            "The map's values were stretched to match the spread of the plots. The stretch was "
            "removed before the map was summed."
        )


def on_the_sample(
    totals: Totals, inference: Inference, survey: Survey, are_other_plots: bool
) -> Iterator[str]:
    if totals.forest_area:
        yield (
            "The forest area comes from the reference points. The total assumes that all this "
            "forest has the same mean as the forest inside the mask."
        )
    elif totals.covers == "forest":
        yield (
            "The interval assumes that the forest mask is correct. It leaves out the error of "
            "the area."
        )
    elif not totals.is_masked and inference.population == "forest":
        yield "The plots are assumed to be a sample of every pixel that has a value."
    if are_other_plots:
        yield "The interval is valid only if these plots were not used to make the map."
    if inference.clusters < 0.9 * (totals.plots or 0) and not inference.clustered_by:
        yield (
            "The plots lie in tracts, and each tract counts as one cluster. If that is wrong, "
            "name the clusters with --group COL, or give --group none."
        )
    if inference.lone_strata:
        yield (
            f"Some strata ({inference.lone_strata:,}) have only one plot or cluster. They are "
            "compared with the mean of all strata, which widens the interval."
        )
    if missed := inference.left_out.get(OUTSIDE_MASK):
        yield (
            f"{counted(missed, 'plot')} outside the mask did not count. If the plots sample all "
            "land, give --population land to include the trees outside the mask."
        )
    if lost := survey.lost:
        noun = "visit" if survey.frame["plot_id"].duplicated().any() else "plot"
        reasons = dict.fromkeys(
            "no data in the imagery, as under cloud" if why.startswith("masked in ") else why
            for why in lost
        )
        yield (
            f"{counted(sum(lost.values()), noun)} could not be used ({listing(reasons, 3)}). The "
            "interval assumes that plots were lost at random."
        )
    if totals.settings.design == "systematic":
        yield "A systematic sample is treated as a random one, which usually widens the interval."
    if inference.freedom < LITTLE_FREEDOM:
        yield (
            f"The interval has only {inference.freedom:.0f} degrees of freedom, so it is only "
            "approximate. There are few plots or clusters, at least in the part of the forest with "
            "the largest errors."
        )


def _on_the_scores(totals: Totals, model: Model) -> Iterator[str]:
    if totals.on_map.sum() < FEWEST_ON_MAP and not np.isnan(model.plots["lon"]).all():
        yield (
            "Few or none of the plots lie on this map, so the model's scores describe another "
            "place."
        )
    elif scores := scores_on_map(totals, model):
        r2 = "" if scores.r2 is None else f" and R² {scores.r2:.2f}"
        yield (
            f"Only {scores.n:,} of the {model.validation.n:,} held-out plots lie on mapped pixels. "
            f"At those plots the RMSE is {amount(scores.rmse, model.unit)}{r2}. These are the "
            "scores that describe this map."
        )


def scores_on_map(totals: Totals, model: Model) -> Scores | None:
    """Where many plots are off the map, the scores of the rest. Treeless plots flatter a model."""
    predicted = scored_predictions(model, totals.manifest)
    tested = np.isfinite(predicted)
    on_map = tested & totals.on_map
    if not FEWEST_ON_MAP <= on_map.sum() < MOST_ON_MAP * tested.sum():
        return None
    return score(model.plots["y"][on_map], predicted[None, on_map], len(model.features))


def on_the_zones(totals: Totals, zones: Zones) -> Iterator[str]:
    rows = totals.zones
    if cut := [row.name for row in rows if (row.share_on_map or 1) < 0.99]:
        yield f"The map covers only part of {listing(cut, 5)}. The figures are for that part."
    rest = 1 - sum(row.area_ha for row in rows) / totals.area_ha
    if zones.overlap and rest < -0.001:
        yield (
            "Zones overlap, and each counts all its own pixels. So their sum counts some land "
            "twice."
        )
    elif rest > 0.001:
        share = f"At least {percent(rest)}" if zones.overlap else percent(rest)
        yield f"{share} of the area lies in no zone."
    if (small := totals.small_areas) and small.ruled_out:
        why = f"The small-area model cannot be used, because {small.ruled_out}. "
        yield (
            f"{why * (totals.settings.small_areas != 'none')}Each zone is corrected by its own "
            "plots, so the zones may not add up to the whole."
        )
        if thin := sum(row.method == "map" and row.area_ha > 0 for row in rows):
            yield (
                f"Some zones ({thin:,}) have fewer than {totals.settings.min_zone_plots} plots or "
                "clusters in forest. They show the map's own sum, and have no interval."
            )
    elif small:
        methods = {row.method for row in rows if row.area_ha}
        if methods - {"small area"}:
            which = "A zone with enough plots" if "small area" in methods else "Each zone"
            yield f"{which} is corrected by its own plots."
        if "small area" in methods:
            yield (
                "The figures of zones with few plots are model-based: a small-area model shares "
                "the plots among zones. Their intervals are right on average over the zones. They "
                "are wrong more often in a zone that is unlike the others."
            )
        if small.adds_up:
            yield "The zones were adjusted to add up to the whole."
    elif totals.filled_total:
        yield (
            "In a zone, forest with no prediction is given that zone's mean. So the zones may not "
            "add up exactly to the whole."
        )
