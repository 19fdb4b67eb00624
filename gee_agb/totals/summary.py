"""Totals in words and plain tables. The report uses the same sentences."""

from gee_agb.errors import listing
from gee_agb.text_table import aligned
from gee_agb.totals.result import Totals
from gee_agb.totals.wording import amount, counted, number, percent, unit_text

SHOWN_ZONES = 40
NOTABLE_SHIFT = 0.25  # standard deviations
_DESIGNS = {
    "random": "simple random",
    "systematic": "systematic",
    "stratified": "stratified random",
}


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
        _aligned(ledger),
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
    factors += [f"roots at {settings.root_ratio:g} of it" if settings.root_ratio else "no roots"]
    factors += [f"carbon fraction {settings.carbon_fraction:g}", "CO₂ at 44/12 of carbon"]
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
        return f"{_aligned(rows)}\nand {more:,} more; --out writes them all."
    return _aligned(rows)


def _aligned(rows: list[dict[str, str]]) -> str:
    """The first column is of names, and the rest are of numbers."""
    headings = ["", *list(rows[0])[1:]]
    return "\n".join(aligned([headings, *([*row.values()] for row in rows)]))
