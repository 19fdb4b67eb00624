"""Totals in words and plain tables."""

from gee_agb.errors import listing
from gee_agb.plots.years import span_text
from gee_agb.tables.units import CARBON, CO2E, quantity_in
from gee_agb.text import aligned, amount, counted, number, percent, unit_text
from gee_agb.totals.budget import SOURCES, Source
from gee_agb.totals.result import Figures, Totals

SHOWN_ZONES = 40
NOTABLE_SHIFT = 0.25  # standard deviations
DESIGN_NAMES = {
    "random": "simple random",
    "systematic": "systematic",
    "stratified": "stratified random",
}


def summarise(totals: Totals) -> str:
    lines = [f"{totals.covers.capitalize()} area: {amount(totals.area_ha, 'ha')}"]
    lines.append(f"Mean: {amount(totals.mean, totals.unit)}")
    if totals.mean_lower is not None:
        lines[-1] += f", {interval(totals, totals.mean_lower, totals.mean_upper)}"
    if totals.total is not None:
        lines.append(f"Total: {amount(totals.total, totals.total_unit)}")
    if totals.lower is not None:
        lines[-1] += f", {interval(totals, totals.lower, totals.upper)}"
    dates = [on_dates(totals)]
    if far := totals.dates.far_plots:
        dates.append(f"Plots that are far in time from the imagery: {listing(far, 8)}.")
    ledger = [
        {"part": name, "ha": number(area), "share": percent(area / totals.ledger.region_ha)}
        for name, area in ledger_rows(totals).items()
    ]
    sections = [
        "\n".join(filter(None, [*lines, on_bias(totals), on_carbon(totals), *dates])),
        on_uncertainty(totals),
        budget_table(totals),
        _table(ledger),
        "\n".join(filter(None, [on_area(totals), *on_other_masks(totals), on_official(totals)])),
        "\n".join(filter(None, [on_applicability(totals), on_balance(totals)])),
        zones_table(totals),
        "\n".join(f"Note: {note}" for note in totals.notes),
    ]
    return "\n\n".join(filter(None, sections))


def level(totals: Totals) -> str:
    return f"{totals.confidence:g}%"


def interval(totals: Totals, lower: float | None, upper: float | None) -> str:
    return f"{level(totals)} interval {number(lower)} to {number(upper)}"


def on_bias(totals: Totals) -> str:
    if not (bias := totals.bias):
        return ""
    share = "" if bias.relative_bias is None else f" ({bias.relative_bias:+.1%})"
    bounds = "" if bias.lower is None else f", {interval(totals, bias.lower, bias.upper)}"
    return (
        f"{'Held-out bias' if totals.model else 'Bias'} of the map at {counted(bias.plots, 'plot')}"
        f": {'+' * (bias.bias > 0)}{amount(round(bias.bias, 6), totals.unit)}{share}{bounds}."
    )


def on_dates(totals: Totals) -> str:
    dates = totals.dates
    known = []
    if dates.plots_first:
        known.append(f"the plots were measured in {span_text(dates.plots_first, dates.plots_last)}")
    if dates.imagery:
        known.append(f"the map shows {span_text(*dates.imagery)}")
    why = f" ({'; '.join(known)})" if known else ""
    if dates.year:
        return f"Date: {dates.year:g}{why}."
    if totals.model or totals.inference:
        return f"Date: the date of the plots is not known{why}. Give it with --survey-year."
    return "Date: the date of the map is not known. Give it with --map-year."


def on_area(totals: Totals) -> str:
    if not (area := totals.forest_area):
        return ""
    return (
        f"From {area.points:,} reference points, the forest area is {amount(area.area_ha, 'ha')}, "
        f"with a standard error of {number(area.standard_error)} ha. The mask has "
        f"{number(area.mask_ha)} ha."
    )


def budget_names(totals: Totals) -> dict[Source, str]:
    return SOURCES if totals.is_masked else SOURCES | {"area": "Area"}


def budget_table(totals: Totals) -> str:
    names = budget_names(totals)
    rows = [
        [names[row.source], percent(row.relative_error), number(row.standard_error), row.note]
        for row in totals.budget
    ]
    unit = unit_text(totals.total_unit) or "total"
    return "\n".join(aligned([["Error budget", "1 SE", unit, ""], *rows], left=(0, 3)))


def ledger_rows(totals: Totals) -> dict[str, float]:
    ledger = totals.ledger
    if not totals.is_masked:
        return {"With a value": ledger.predicted_ha, "No data": ledger.no_prediction_ha}
    return {
        "Forest with a prediction": ledger.predicted_ha,
        "Forest with no prediction": ledger.no_prediction_ha,
        "Not forest": ledger.non_forest_ha,
    } | ({"No data in the mask": ledger.no_mask_data_ha} if ledger.no_mask_data_ha else {})


def on_carbon(totals: Totals) -> str:
    if totals.carbon_mg is None:
        return ""
    settings = totals.settings
    factors = [f"{settings.bcef:g} Mg of biomass per m³"] if totals.total_unit == "m3" else []
    is_carbon = quantity_in(totals.unit).target in (CARBON, CO2E)
    no_roots = "no roots added" if is_carbon else "no roots"
    factors += [f"roots at {settings.root_ratio:g} of it" if settings.root_ratio else no_roots]
    factors += [] if is_carbon else [f"carbon fraction {settings.carbon_fraction:g}"]
    factors += ["CO₂ at 44/12 of carbon"]
    text = (
        f"Carbon: {amount(totals.carbon_mg, 'Mg')}, or {amount(totals.co2e_mg, 'Mg')} CO₂e "
        f"({', '.join(factors)})."
    )
    if totals.carbon_lower is None:
        return text
    return (
        f"{text} Its {level(totals)} interval is {number(totals.carbon_lower)} to "
        f"{number(totals.carbon_upper)} Mg, or {number(totals.co2e_lower)} to "
        f"{number(totals.co2e_upper)} Mg CO₂e."
    )


def on_uncertainty(totals: Totals) -> str:
    if inference := totals.inference:
        alone, plots = inference.plots_only, totals.plots or 0
        sample = f"a {DESIGN_NAMES[totals.settings.design]} sample of {counted(plots, 'plot')}"
        if inference.clusters < plots:
            sample += f" in {inference.clusters:,} clusters"
        if inference.strata > 1:
            sample += f" over {inference.strata:,} strata"
        if inference.is_weighted:
            sample += ", with unequal weights"
        how = f"its mean held-out error at {sample} (the difference estimator)"
        if totals.method == "regression":
            line = f"{number(inference.intercept)} + {number(inference.slope)} × map"
            how = f"{sample} (the regression estimator: plot = {line.replace('+ -', '- ')})"
        text = (
            f"The map is corrected by {how}. The plots alone give a mean of "
            f"{amount(alone.mean, totals.unit)}, {number(alone.mean_lower)} to "
            f"{number(alone.mean_upper)}"
        )
        if (gain := inference.efficiency or 0) > 1.05:
            return (
                f"{text}. Without the map, this interval would need {gain:.1f} times as many plots."
            )
        return f"{text}. The map does not improve the precision."
    if totals.survey is None:
        return (
            "This is the map's own sum. To estimate its uncertainty, give its --model, or other "
            "--plots."
        )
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
        f"{text} When the model is refitted to resampled plots ({precision.draws:,} times), the "
        f"map's sum typically changes by {error}. That is not the total's error. It shows only the "
        "model's precision. The bias from the choice of plots can be far larger."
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
        "Outside the area of applicability, where the held-out scores may not be valid: "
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
    return (
        f"The plots' features differ from the map's, in standard deviations: {listing(named, 5)}."
    )


def zones_table(totals: Totals) -> str:
    if not totals.zones:
        return ""
    headings = {"area_ha": "ha", "mean": unit_text(totals.unit) or "mean"}
    headings |= {} if totals.total is None else {"total": "total"}
    headings |= {} if totals.lower is None else {"lower": "lower", "upper": "upper"}
    has_both = any(one.method == "small area" and one.design_total for one in totals.zones)
    rows = [
        {"zone": zone.name}
        | {heading: number(getattr(zone, key)) for key, heading in headings.items()}
        | ({"plots": str(zone.plots), "method": zone.method} if totals.inference else {})
        | ({"by own plots": _by_own_plots(zone)} if has_both else {})
        for zone in totals.zones[:SHOWN_ZONES]
    ]
    if more := len(totals.zones) - len(rows):
        return f"{_table(rows)}\nand {more:,} more. To write them all, give --out."
    return _table(rows)


def _by_own_plots(zone: Figures) -> str:
    if zone.design_total is None:
        return "-"
    bounds = f"{number(zone.design_lower)} to {number(zone.design_upper)}"
    return f"{number(zone.design_total)} ({bounds})"


def _table(rows: list[dict[str, str]]) -> str:
    """Rows as text, under their keys. The first column holds names, and has no heading."""
    headings = ["", *list(rows[0])[1:]]
    return "\n".join(aligned([headings, *([*row.values()] for row in rows)]))
