"""Totals in words and plain tables. The report uses the same sentences."""

import re
from collections.abc import Iterator

import numpy as np

from gee_agb.errors import listing
from gee_agb.models.model import Model
from gee_agb.models.scores import Scores, score
from gee_agb.tables.units import CARBON, CO2E, quantity_in
from gee_agb.text import aligned, amount, counted, number, percent, unit_text
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.result import FEWEST_ON_MAP, Inference, Totals
from gee_agb.totals.survey import OUTSIDE_MASK, held_out
from gee_agb.totals.zones import Zones

SHOWN_ZONES = 40
NOTABLE_SHIFT = 0.25  # standard deviations
_DESIGNS = {
    "random": "simple random",
    "systematic": "systematic",
    "stratified": "stratified random",
}

LITTLE_FREEDOM = 19
MOST_ON_MAP = 0.9  # with this share of the plots on the map, the model's scores are the map's
MOST_OUTSIDE = 0.25  # outside the area of applicability; a random sample leaves a few per cent
NO_SKILL = "The model has no skill: it does not clearly beat the plots' mean."
# Rows of a table that were never plots of the region's sample.
_NOT_LOST = re.compile("outside|repeats|duplicate|total or note")


def summarise(totals: Totals) -> str:
    lines = [f"{totals.covers.capitalize()} area: {amount(totals.area_ha, 'ha')}"]
    lines.append(f"Mean: {amount(totals.mean, totals.unit)}")
    if totals.mean_lower is not None:
        lines[-1] += f", 95% interval {number(totals.mean_lower)} to {number(totals.mean_upper)}"
    if totals.total is not None:
        lines.append(f"Total: {amount(totals.total, totals.total_unit)}")
    if totals.lower is not None:
        lines[-1] += f", 95% interval {number(totals.lower)} to {number(totals.upper)}"
    ledger = [
        {"part": name, "ha": number(area), "share": percent(area / totals.ledger.region_ha)}
        for name, area in ledger_rows(totals).items()
    ]
    sections = [
        "\n".join(filter(None, [*lines, on_carbon(totals)])),
        on_uncertainty(totals),
        _table(ledger),
        "\n".join([*on_other_masks(totals), *filter(None, [on_official(totals)])]),
        "\n".join(filter(None, [on_applicability(totals), on_balance(totals)])),
        _zones(totals),
        "\n".join(f"Note: {note}" for note in totals.notes),
    ]
    return "\n\n".join(filter(None, sections))


def ledger_rows(totals: Totals) -> dict[str, float]:
    ledger = totals.ledger
    if not totals.is_masked:
        return {"With a value": ledger.predicted_ha, "No data": ledger.no_prediction_ha}
    return {
        "Forest with a prediction": ledger.predicted_ha,
        "Forest with no prediction": ledger.no_prediction_ha,
        "Not forest": ledger.non_forest_ha,
    }


def on_carbon(totals: Totals) -> str:
    if totals.carbon_mg is None:
        return ""
    settings = totals.settings
    factors = [f"{settings.bcef:g} Mg of biomass a m³"] if totals.total_unit == "m3" else []
    is_carbon = quantity_in(totals.unit).target in (CARBON, CO2E)
    no_roots = "no roots added" if is_carbon else "no roots"
    factors += [f"roots at {settings.root_ratio:g} of it" if settings.root_ratio else no_roots]
    factors += [] if is_carbon else [f"carbon fraction {settings.carbon_fraction:g}"]
    factors += ["CO₂ at 44/12 of carbon"]
    return (
        f"Carbon: {amount(totals.carbon_mg, 'Mg')}, or {amount(totals.co2e_mg, 'Mg')} CO₂e "
        f"({', '.join(factors)})."
    )


def on_uncertainty(totals: Totals) -> str:
    if inference := totals.inference:
        alone, plots = inference.plots_only, totals.plots or 0
        sample = f"a {_DESIGNS[totals.settings.design]} sample of {counted(plots, 'plot')}"
        if inference.clusters < plots:
            sample += f" in {inference.clusters:,} clusters"
        if inference.strata > 1:
            sample += f" over {inference.strata:,} strata"
        text = (
            f"The map is corrected by its mean held-out error at {sample} (the difference "
            f"estimator). The plots alone give a mean of {amount(alone.mean, totals.unit)}, "
            f"{number(alone.mean_lower)} to {number(alone.mean_upper)}"
        )
        if (gain := inference.efficiency or 0) > 1.05:
            return f"{text}, and would need to be {gain:.1f} times as many to match this interval."
        return f"{text}. The map does not make that more precise."
    if totals.model is None:
        return "This is the map's own sum. Its uncertainty needs the model, given with --model."
    text = (
        "There is no confidence interval, since the plots are not declared a probability sample "
        "(--design)."
    )
    if not (precision := totals.precision):
        return text
    error = amount(precision.standard_error, totals.total_unit)
    if precision.standard_error is None:
        error = amount(precision.mean_standard_error, totals.unit)
    if totals.mean:
        error += f" ({percent(precision.mean_standard_error / abs(totals.mean))})"
    return (
        f"{text} {precision.draws:,} refits to resampled plots give a standard error of {error}. "
        "That is the model's precision only: bias from where the plots were put can be far larger."
    )


def on_other_masks(totals: Totals) -> list[str]:
    return [
        f"With the mask {mask.name}, the forest would be about {amount(mask.area_ha, 'ha')}"
        + (
            f" and the map's uncorrected sum {amount(mask.total, totals.total_unit)} "
            f"({mask.ratio - 1:+.1%}, sampling error {number(mask.standard_error)})."
            if mask.ratio is not None
            else "."
        )
        for mask in totals.other_masks
    ]


def on_official(totals: Totals) -> str:
    if not (official := totals.official):
        return ""
    unit = totals.total_unit
    text = f"The total is {official.ratio:.1%} of the official {amount(official.total, unit)}"
    if official.area_ratio is None:
        return text + "."
    return (
        f"{text}: {official.area_ratio:.1%} of its area, at {official.mean_ratio:.1%} of its mean. "
        f"Of the difference, {amount(official.area_part, unit)} comes from the area and "
        f"{amount(official.mean_part, unit)} from the mean."
    )


def on_applicability(totals: Totals) -> str:
    if not (outside := totals.outside):
        return ""
    share = outside.total_share
    total = "" if share is None else f" and {percent(share)} of the total"
    return (
        f"Outside the area of applicability, where the held-out scores may not hold: "
        f"{percent(outside.area_share)} of the mapped area{total}."
    )


def on_balance(totals: Totals) -> str:
    if not totals.balance:
        return ""
    shifted = sorted(totals.balance, key=lambda one: -abs(one.shift))
    named = [
        f"{one.feature} ({one.shift:+.2f})" for one in shifted if abs(one.shift) > NOTABLE_SHIFT
    ]
    if not named:
        return f"The plots' features are within {NOTABLE_SHIFT} standard deviations of the map's."
    return f"The plots differ from the map, in standard deviations, in {listing(named, 5)}."


def _zones(totals: Totals) -> str:
    if not totals.zones:
        return ""
    headings = {"area_ha": "ha", "mean": unit_text(totals.unit) or "mean"}
    headings |= {} if totals.total is None else {"total": "total"}
    headings |= {} if totals.lower is None else {"lower": "lower", "upper": "upper"}
    rows = [
        {"zone": zone.name}
        | {heading: number(getattr(zone, key)) for key, heading in headings.items()}
        | ({"plots": str(zone.plots)} if totals.inference else {})
        for zone in totals.zones[:SHOWN_ZONES]
    ]
    if more := len(totals.zones) - len(rows):
        return f"{_table(rows)}\nand {more:,} more; --out writes them all."
    return _table(rows)


def _table(rows: list[dict[str, str]]) -> str:
    """Rows as text, under their keys. The first column holds names, and has no heading."""
    headings = ["", *list(rows[0])[1:]]
    return "\n".join(aligned([headings, *([*row.values()] for row in rows)]))


def notes_on(
    totals: Totals,
    source: MapFile,
    model: Model | None,
    accounting: Accounting,
    zones: Zones | None,
    has_sample: bool,
) -> tuple[str, ...]:
    notes = [*_on_the_map(totals, source, accounting)]
    if model:
        if totals.inference:
            notes += _on_the_sample(totals, totals.inference, model)
        notes += _on_the_scores(totals, model)
        if not model.validation.has_skill:
            notes.append(NO_SKILL)
        if totals.precision and source.is_refitted:
            notes.append("The bootstrap refits the local model, not Earth Engine's own forest.")
        if totals.outside is None:
            why = "holds too few mapped pixels" if has_sample else "is not beside the map"
            notes.append(f"The sample of the region {why}, so applicability was not checked.")
        elif totals.outside.area_share > MOST_OUTSIDE:
            notes.append(
                f"{percent(totals.outside.area_share)} of the map is unlike any plot, so the "
                "scores say little of it."
            )
    elif totals.other_masks:
        notes.append("With no model, land that only another mask calls forest counts at the mean.")
    return (*notes, *(_on_the_zones(totals, zones) if zones else ()))


def _on_the_map(totals: Totals, source: MapFile, accounting: Accounting) -> Iterator[str]:
    gap = totals.ledger.no_prediction_ha
    if totals.unit is None:
        yield (
            "The map states no unit. The total is its mean times its hectares, which means "
            "something only if its values are per hectare. Give the unit with --map-unit."
        )
    elif totals.total is None:
        yield f"The map is in {totals.unit}, not per hectare, so it has a mean but no total."
    if not accounting.is_masked:
        yield (
            "The map has no forest mask, so these figures are of all the land that it covers."
            if source.manifest
            else "The map has no manifest. These figures are of every pixel that has a value, "
            "whatever grows there."
        )
    elif gap:
        share = gap / (gap + totals.ledger.predicted_ha)
        about = "" if source.has_status else "An estimated "
        yield (
            f"{about}{amount(gap, 'ha')} of forest ({percent(share)}) has no prediction. It counts "
            "at the mean of the rest, and no error given here allows for its being different."
        )
    if source.facts and source.facts.mask and source.facts.mask.shortfall:
        yield f"The mask {source.facts.mask.shortfall}"
    values = totals.preview.values[totals.preview.is_mapped]
    if not source.manifest and len(values) and (zeros := float(np.mean(values == 0))) > 0.05:
        yield (
            f"About {zeros:.0%} of the pixels are 0, and count in the area and the mean. If 0 "
            "stands for no data, use --set map_nodata=0; the total stays the same."
        )
    if source.unstretch:
        yield "The map's values were stretched to the plots' spread. The totals undo that."


def _on_the_sample(totals: Totals, inference: Inference, model: Model) -> Iterator[str]:
    if totals.covers == "forest":
        yield "The interval takes the forest mask as true. It leaves out the error of the area."
    if missed := inference.left_out.get(OUTSIDE_MASK):
        yield (
            f"{counted(missed, 'plot')} outside the mask took no part. If the plots sample all "
            "land, --population land counts what the mask misses."
        )
    if lost := {why: count for why, count in model.left_out.items() if not _NOT_LOST.match(why)}:
        yield (
            f"{counted(sum(lost.values()), 'row')} of the table never reached the model "
            f"({listing(lost, 3)}). The interval assumes that plots were lost at random."
        )
    if totals.settings.design == "systematic":
        yield "A systematic sample is treated as a random one, which usually widens the interval."
    if inference.freedom < LITTLE_FREEDOM:
        yield (
            f"The interval has only {inference.freedom:.0f} degrees of freedom, so it is rough. "
            "There are few plots or clusters, at least where most of the error lies."
        )


def _on_the_scores(totals: Totals, model: Model) -> Iterator[str]:
    if totals.on_map.sum() < FEWEST_ON_MAP and not np.isnan(model.plots["lon"]).all():
        yield "Few or none of the plots lie on this map, so the scores are of another place."
    elif scores := scores_on_map(totals, model):
        r2 = "" if scores.r2 is None else f" and R² {scores.r2:.2f}"
        yield (
            f"Only {scores.n:,} of the {model.validation.n:,} held-out plots lie on mapped pixels. "
            f"On those the RMSE is {amount(scores.rmse, model.unit)}{r2}, and they are the ones "
            "that speak for this map."
        )


def scores_on_map(totals: Totals, model: Model) -> Scores | None:
    """Where many plots are off the map, the scores of the rest. Treeless plots flatter a model."""
    predicted = held_out(model, totals.manifest)
    tested = np.isfinite(predicted)
    on_map = tested & totals.on_map
    if not FEWEST_ON_MAP <= on_map.sum() < MOST_ON_MAP * tested.sum():
        return None
    return score(model.plots["y"][on_map], predicted[None, on_map], len(model.features))


def _on_the_zones(totals: Totals, zones: Zones) -> Iterator[str]:
    rows = totals.zones
    if cut := [row.name for row in rows if (row.share_on_map or 1) < 0.99]:
        yield f"The map covers only part of {listing(cut, 5)}; the figures are of that part."
    rest = 1 - sum(row.area_ha for row in rows) / totals.area_ha
    if zones.overlap and rest < -0.001:
        yield "Zones overlap, and each counts all its own pixels, so they add up to too much."
    elif rest > 0.001:
        share = f"At least {percent(rest)}" if zones.overlap else percent(rest)
        yield f"{share} of the area lies in no zone."
    if totals.inference:
        yield "Each zone is corrected by its own plots, so zones need not add up to the whole."
        if thin := sum(row.method == "map" and row.area_ha > 0 for row in rows):
            yield (
                f"Zones with under {totals.settings.min_zone_plots} plots or clusters in forest "
                f"({thin:,} here) show the map's own sum, and have no interval."
            )
    elif totals.filled_total:
        yield (
            "In a zone, forest with no prediction counts at that zone's mean, so zones need not "
            "add up exactly to the whole."
        )
