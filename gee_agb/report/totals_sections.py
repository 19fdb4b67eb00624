"""The parts of a report on the map and its total."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gee_agb.errors import listing
from gee_agb.features.stack import Stack
from gee_agb.models.design import is_footprint
from gee_agb.report import charts, maps
from gee_agb.report.digits import Digits, area_digits, fixed, hectares, signed_percent
from gee_agb.report.heading import during
from gee_agb.report.methods import sample_text
from gee_agb.report.notes import for_reader, is_advice
from gee_agb.report.page import Headline, Picture, Section, Sidecar
from gee_agb.report.table import Table
from gee_agb.report.words import (
    ESTIMATOR_NAMES,
    capitalised,
    feature_label,
    joined,
    mask_name,
    unit_name,
    with_unit,
    years_text,
)
from gee_agb.tables.units import CARBON, CO2E, quantity_in
from gee_agb.text import counted, percent
from gee_agb.totals import summary
from gee_agb.totals.budget import BudgetRow
from gee_agb.totals.dates import map_year
from gee_agb.totals.result import Figures, Outside, Totals

# Why a source is not in the error budget, where the totals say only what flag would give it.
NOT_GIVEN = {
    "equation": "No error of the equations was given",
    "area": "The area is taken as true",
    "carbon_factors": "No error of the factors was given",
    "dates": "No growth was added between the dates of the plots and the map",
}


def mean_digits(totals: Totals, of: Figures | None = None, is_change: bool = False) -> Digits:
    of = of or totals
    return Digits.of_mean(totals.unit, of.mean, of.mean_lower, of.mean_upper, is_signed=is_change)


def total_digits(totals: Totals, is_change: bool = False) -> Digits:
    ends = (totals.lower, totals.upper) if is_change else ()
    return Digits.of_total(total_unit(totals), totals.total, *ends, is_signed=is_change)


def total_unit(totals: Totals) -> str:
    return unit_name(totals.total_unit) or "value × ha"


def estimate_headline(
    label: str, totals: Totals, digits: Digits, value: float | None, *bounds: float | None
) -> Headline:
    details = []
    if None not in bounds:
        lower, upper = map(digits.number, bounds)
        details.append(f"{summary.level(totals)} confidence interval: {lower} to {upper}")
    return Headline(label, digits.number(value), digits.unit, details)


def totals_headlines(totals: Totals, is_change: bool = False) -> list[Headline]:
    mean = totals.mean, totals.mean_lower, totals.mean_upper
    label = "Mean change" if is_change else "Mean"
    lines = [estimate_headline(label, totals, mean_digits(totals, None, is_change), *mean)]
    if totals.total is not None:
        lines.insert(0, _total(totals, totals.total, is_change))
    if (bias := totals.bias) and bias.relative_bias is not None and not totals.inference:
        details = [f"Map minus plot, at {counted(bias.plots, 'plot')}"]
        details.append("No figure is corrected for it")
        shown = signed_percent(bias.relative_bias), ""
        if is_change:  # a share of a change near 0 would say nothing
            digits = Digits.of_mean(totals.unit, bias.rmse, is_signed=True)
            shown = digits.number(bias.bias), digits.unit
        lines.append(Headline("Held-out bias" if totals.model else "Bias", *shown, details))
    return [*lines, _area(totals), *_carbon(totals, is_change)]


def _total(totals: Totals, total: float, is_change: bool) -> Headline:
    label, digits = "Net change" if is_change else "Total", total_digits(totals, is_change)
    label += ", without roots" * bool(totals.settings.root_ratio)
    line = estimate_headline(label, totals, digits, total, totals.lower, totals.upper)
    details = [*line.details] or ["From the map alone, with no confidence interval"]
    if totals.upper is not None and total > 0 and not is_change:
        details[0] += f" (±{percent(totals.upper / total - 1)})"
    return Headline(label, line.value, line.unit, details)


def _area(totals: Totals) -> Headline:
    detail = "All land that the map covers, forest or not"
    if totals.covers == "forest":
        detail = f"{percent(totals.area_ha / totals.ledger.region_ha)} of the region"
        detail += ", by reference points" * bool(totals.forest_area)
    label, digits = f"{totals.covers.capitalize()} area", area_digits(totals.area_ha)
    return Headline(label, digits.number(totals.area_ha), digits.unit, [detail])


def _carbon(totals: Totals, is_change: bool) -> Iterator[Headline]:
    """Carbon and CO₂e, but not the one that the map itself is of."""
    if totals.carbon_mg is None:
        return
    target, has_roots = quantity_in(totals.unit).target, bool(totals.settings.root_ratio)
    both = {
        CARBON: ("carbon", "t C", totals.carbon_mg, totals.carbon_lower, totals.carbon_upper),
        CO2E: ("CO₂ equivalent", "t CO₂e", totals.co2e_mg, totals.co2e_lower, totals.co2e_upper),
    }
    for key, (name, unit, *figures) in both.items():
        if key != target or has_roots:
            label = f"{'Change in ' * is_change}{name}{', with roots' * has_roots}"
            digits = Digits.of_total(unit, *figures[: 3 if is_change else 1], is_signed=is_change)
            line = estimate_headline(capitalised(label), totals, digits, *figures)
            # Greenhouse gas inventories use the other sign.
            sign = ["A plus means that the trees store more"] * (is_change and key == CO2E)
            yield replace(line, details=[*line.details, *sign])


def verdict(totals: Totals, is_change: bool) -> str:
    """How far the total can be trusted."""
    if inference := totals.inference:
        return (
            f"The figures above combine the map with {counted(totals.plots or 0, 'field plot')}, "
            f"which are {sample_text(totals)}. "
            + on_plots_alone(totals, inference.plots_only, is_change)
        )
    if totals.survey is None:
        return "No field plots were used to check this map, so its error is not known."
    text = (
        "There is no confidence interval, since the plots are not known to be a probability sample."
    )
    if not ((precision := totals.precision) and totals.mean):
        return text
    return (
        f"{text} When the model is refitted to resampled plots ({precision.draws:,} times), the "
        f"map's mean typically moves by {percent(precision.mean_standard_error / abs(totals.mean))}"
        ". That shows only how stable the model is. The bias from where the plots were placed can "
        "be far larger."
    )


def on_plots_alone(totals: Totals, alone: Figures, is_change: bool) -> str:
    assert totals.inference
    digits = mean_digits(totals, None, is_change)
    text = (
        f"The plots alone give a mean of {digits.amount(alone.mean)} "
        f"({digits.number(alone.mean_lower)} to {digits.number(alone.mean_upper)})."
    )
    if (gain := totals.inference.efficiency or 0) > 1.05:
        return (
            f"{text} With no map, the same sampling error would need {gain:.1f} times as many "
            "plots."
        )
    return f"{text} Mapping does not make that more precise."


def total_section(totals: Totals, show_plots: bool, is_change: bool = False) -> Section:
    name = "Net change" if is_change else "Total"
    ledger = pd.DataFrame(summary.ledger_rows(totals).items(), columns=["land", "area_ha"])
    ledger.loc[len(ledger)] = ["Region", totals.ledger.region_ha]
    ledger["share"] = ledger["area_ha"] / totals.ledger.region_ha
    parts = {
        "Pixels with a prediction": totals.mapped_total,
        "Forest with no prediction, at the mean of the rest": totals.filled_total or None,
        "Correction of the forest's area": totals.area_correction,
        "Correction from the plots": totals.correction,
        name: totals.total,
    }
    sums = pd.DataFrame(parts.items(), columns=["part", "amount"]).dropna()
    headings = {"part": "", "amount": total_unit(totals)}
    more = change_headings(totals) if is_change else {}
    far = listing(totals.dates.far_plots, 40) if show_plots else ""
    return Section(
        f"How the {'mean' if totals.total is None else name.lower()} is made",
        [
            f"Each pixel counts by its true area on the ground. {_on_dates(totals)}"
            + " The period that the change covers is not recorded." * is_change,
            Table("area-ledger", ledger, {"land": "", "area_ha": "ha", "share": "Share"}, "Area"),
            Table("total-parts", sums, headings, name) if len(sums) > 2 else None,
            _on_bias(totals, is_change) if totals.model else None,
            *_comparisons(totals),
            far and f"Plots that are far in time from the imagery: {far}.",
            None if totals.zones else figures_table(totals, "All figures", True, "totals", **more),
        ],
    )


def _on_dates(totals: Totals) -> str:
    dates, said = totals.dates, []
    if dates.plots_first and dates.plots_last:
        said.append(f"The plots were measured {during(dates.plots_first, dates.plots_last)}.")
    if dates.imagery:
        said.append(f"The map shows {years_text(*dates.imagery)}.")
    if dates.year:
        is_mean = dates.plots_first != dates.plots_last and dates.year != map_year(dates.imagery)
        which = ", the mean date of the plots" * is_mean
        return " ".join([*said, f"The figures are for {dates.year:g}{which}."])
    whose = "plots" if totals.model or totals.inference else "map"
    return " ".join([*said, f"The figures are for the date of the {whose}, which is not recorded."])


def _on_bias(totals: Totals, is_change: bool) -> str:
    if not (bias := totals.bias):
        return ""
    digits = Digits.of_mean(totals.unit, bias.rmse, is_signed=True)
    relative = None if is_change else bias.relative_bias
    share = "" if relative is None else f" ({signed_percent(relative)})"
    plots = counted(bias.plots, "held-out plot" if totals.model else "plot")
    text = f"At {plots}, the map's bias (map minus plot) is {digits.amount(bias.bias)}{share}."
    if bias.lower is None:
        return text
    return f"{text} Its {summary.level(totals)} interval is {digits.span(bias.lower, bias.upper)}."


def _comparisons(totals: Totals) -> Iterator[str]:
    """With reference points, with other masks and with an official figure."""
    digits = total_digits(totals)
    if area := totals.forest_area:
        yield (
            f"By {area.points:,} reference points, the forest is {hectares(area.area_ha)}, with "
            f"a standard error of {percent(area.standard_error / area.area_ha)}. The forest mask "
            f"covers {hectares(area.mask_ha)}."
        )
    for mask in totals.other_masks:
        how = "no forest mask" if mask.name == "none" else f"{mask_name(mask.name)} as the mask"
        text = f"With {how}, the forest would cover about {hectares(mask.area_ha)}."
        if mask.ratio is not None:
            text += (
                f" The map's uncorrected sum would then be {digits.amount(mask.total)} "
                f"({signed_percent(mask.ratio - 1)}), with a sampling error of "
                f"{digits.amount(mask.standard_error)}."
            )
        yield text
    if official := totals.official:
        text = f"The total is {official.ratio:.1%} of the official {digits.amount(official.total)}."
        if official.area_ratio is not None:
            text += (
                f" The area is {official.area_ratio:.1%} of the official area, and the mean is "
                f"{official.mean_ratio:.1%} of the official mean. Of the difference, "
                f"{digits.amount(official.area_part)} comes from the area and "
                f"{digits.amount(official.mean_part)} from the mean."
            )
        yield text


def budget_section(totals: Totals, more: str = "") -> Section:
    frame = pd.DataFrame(totals.budget).rename(columns={"relative_error": "share_of_total"})
    frame = frame.astype({"share_of_total": float, "standard_error": float})
    # That of the carbon factors is no error of the total, which they do not enter.
    frame.loc[frame["source"] == "carbon_factors", "standard_error"] = np.nan
    frame["source"] = frame["source"].map(summary.budget_names(totals))
    frame["note"] = [_basis(row, totals) for row in totals.budget]
    headings = {"source": "Source", "share_of_total": "Relative error"}
    headings |= {"standard_error": f"Error ({total_unit(totals)})", "note": "Basis"}
    text = "The sampling error is not known, so there is no confidence interval."
    if inference := totals.inference:
        text = f"The confidence intervals include the errors that have a figure below. {more}"
        if (half := inference.relative_half_width_90) and not more and totals.confidence != 90:
            text += f"At 90% confidence, the estimate is within ±{percent(half)}."
    has_figures = any(row.included for row in totals.budget)
    caption = "One standard error from each source" if has_figures else "Sources of error"
    return Section(
        "Error budget", [text, Table("error-budget", frame, headings, caption, is_wide=True)]
    )


def _basis(row: BudgetRow, totals: Totals) -> str:
    note = for_reader(row.note.removeprefix("not included: "))
    if is_advice(note):
        note = NOT_GIVEN.get(row.source, "")
        if row.source == "dates" and totals.settings.growth is not None:
            note = "Growth was added to the plots, but its error was not given"
    return f"{'' if row.included else 'Not included. '}{capitalised(note).rstrip('.')}."


def figures_table(
    totals: Totals, caption: str, is_folded: bool = False, name: str = "totals", **more: str
) -> Table:
    """`more` are headings to add or to change."""
    table, level = totals.table, summary.level(totals)
    headings = {"zone": "Zone" if totals.zones else ""}
    if totals.zone_shapes is not None and len(totals.zones) <= maps.MOST_LABELLED:
        table["zone_number"] = pd.array([None, *range(1, len(table))], "Int64")
        headings = {"zone": "Zone", "zone_number": "#"}
    headings |= {
        "area_ha": f"{totals.covers.capitalize()} (ha)",
        "mean": with_unit("Mean", totals.unit),
        "total": with_unit("Total", totals.total_unit),
        "lower": f"Lower {level} limit",
        "upper": f"Upper {level} limit",
    }
    if totals.total is None:
        headings |= {"mean_lower": headings["lower"], "mean_upper": headings["upper"]}
    if quantity_in(totals.unit).target != CARBON and not more:
        headings["carbon_mg"] = f"Carbon{' with roots' * bool(totals.settings.root_ratio)} (t)"
    headings |= more | {"plots": "Plots"}
    if totals.covers == "forest" and totals.ledger.no_prediction_ha and not more:
        headings["no_prediction_ha"] = "No prediction (ha)"
    if len({zone.method for zone in totals.zones if zone.area_ha}) > 1:
        headings["method"] = "Method"
    words = {"method": ESTIMATOR_NAMES.__getitem__}
    return Table(name, table, headings, caption, is_folded, words, is_wide=True)


def change_headings(totals: Totals) -> dict[str, str]:
    return {
        "mean": with_unit("Mean change", totals.unit),
        "total": with_unit("Net change", totals.total_unit),
        "total_per_year": with_unit("In a year", totals.total_unit),
        "co2e_mg": "Change in CO₂e (t)",
    }


def zones_section(totals: Totals, is_change: bool = False) -> Section | None:
    if not totals.zones:
        return None
    caption = f"The {charts.MOST_BARS} largest values. " * (len(totals.zones) > charts.MOST_BARS)
    headings = change_headings(totals) if is_change else {}
    title = f"The region and its {counted(len(totals.zones), 'zone')}"
    return Section(
        "Zones",
        [
            *zone_maps(totals, is_change),
            figures_table(totals, title, False, "totals", **headings),
            Picture(
                "zones", charts.zone_bars(totals, is_change), caption + on_zone_intervals(totals)
            ),
            _by_own_plots(totals),
            zone_layer(totals),
        ],
    )


def on_zone_intervals(totals: Totals) -> str:
    if all(zone.mean_lower is None for zone in totals.zones):
        return ""
    is_modelled = any(zone.method == "small area" for zone in totals.zones)
    kind = "intervals from a small-area model" if is_modelled else "confidence intervals"
    if is_modelled and any(zone.method == totals.method for zone in totals.zones):
        kind += ", or from the zone's own plots where it has enough"
    is_uncorrected = any(zone.method == "map" and zone.area_ha for zone in totals.zones)
    rest = " A bar with no line is from the map alone." * is_uncorrected
    return f"Lines are {summary.level(totals)} {kind}.{rest}"


def zone_maps(totals: Totals, is_change: bool) -> list[Picture]:
    if totals.zone_shapes is None:
        return []
    zones, change = totals.geodataframe, " change" * is_change
    captions: dict[maps.Measure, str] = {
        "mean": f"The mean{change} of each zone's {totals.covers}."
    }
    if len(zones) <= maps.MOST_LABELLED:
        captions["mean"] += " Where a name does not fit, the zone has its number in the table."
    if totals.total is not None:
        captions["total"] = f"Each zone's total{change}, which also depends on its size."
    return [
        Picture(f"zone-{measure}s", maps.zone_map(totals, zones, measure, is_change), text)
        for measure, text in captions.items()
    ]


def zone_layer(totals: Totals) -> Sidecar | None:
    if totals.zone_shapes is None:
        return None
    return Sidecar("zones.gpkg", totals.geodataframe, "The zones with their figures, for a GIS")


def _by_own_plots(totals: Totals) -> Table | None:
    """A check on the small-area model, for the zones that have enough plots."""
    zones = totals.table.iloc[1:].query("method == 'small area'").dropna(subset="design_total")
    headings = {"zone": "Zone", "design_total": with_unit("Total", totals.total_unit)}
    headings |= {"design_lower": "Lower limit", "design_upper": "Upper limit"}
    caption = "As a check: zones corrected by their own plots alone"
    return Table("zones-own-plots", zones[[*headings]], headings, caption) if len(zones) else None


def on_applicability(outside: Outside) -> str:
    share = outside.total_share
    total = "" if share is None else f" It holds {percent(share)} of the total."
    return (
        f"About {percent(outside.area_share)} of the mapped area is unlike any plot.{total} The "
        "model extrapolates there, and its errors may be larger than those that were measured."
    )


def representation_section(totals: Totals, stack: Stack | None) -> Section | None:
    if not totals.balance:
        return None
    frame = pd.DataFrame(totals.balance).rename(columns={"beyond_plots": "share_beyond_plots"})
    headings = {"feature": "Predictor", "plots_mean": "Plots", "region_mean": "Map"}
    headings |= {"shift": "Shift", "share_beyond_plots": "Map beyond the plots' range"}
    label, limit = partial(feature_label, stack=stack), summary.NOTABLE_SHIFT
    shifted = [
        f"{label(one.feature)} ({fixed(one.shift, 2, is_signed=True)})"
        for one in sorted(totals.balance, key=lambda one: -abs(one.shift))
        if abs(one.shift) > limit
    ]
    text = (
        f"For every predictor, the plots' mean is within {limit} standard deviations of the map's."
    )
    if shifted:
        text = (
            f"The plots differ most from the map, in standard deviations, in {joined(shifted[:5])}."
        )
    if totals.inference and totals.inference.is_weighted:
        text += " Each plot counts by its weight in the survey."
    if totals.survey and totals.compared_weights[is_footprint(totals.survey.frame)].any():
        text += " The lidar footprints count as plots here."
    picture = charts.balance(totals, [label(one.feature) for one in totals.balance])
    caption = "Mean of each predictor, the most important first"
    some = f"The {charts.MOST_BARS} most important predictors. " * (len(frame) > charts.MOST_BARS)
    return Section(
        "Do the plots represent the map?",
        [
            text,
            Picture("balance", picture, f"{some}Bars within the grey band are small differences."),
            Table("balance", frame, headings, caption, bool(some), {"feature": label}, True),
        ],
    )


def map_against_plots(totals: Totals, show_plots: bool, is_change: bool) -> Section | None:
    """For plots that did not train the map."""
    survey, bias = totals.survey, totals.bias
    if survey is None or bias is None:
        return None
    used = np.isfinite(totals.at_plots)
    account = {"Rows in the file": len(used) + sum((survey.dropped or {}).values())}
    left_out = totals.inference.left_out if totals.inference else {"not on the map": (~used).sum()}
    for reason, count in {**(survey.dropped or {}), **left_out}.items():
        account |= {f"Left out: {reason}": int(count)} if count else {}
    account["Plots that are compared with the map"] = bias.plots
    rows = pd.DataFrame(account.items(), columns=["rows", "count"])

    frame = survey.frame[["plot_id", "lon", "lat"] if show_plots else []]
    frame = frame.assign(observed=survey.observed, map=totals.at_plots)[used]
    # In the file's own order, rows could be matched to a list of the plots' places.
    frame = frame if show_plots else frame.sort_values(["observed", "map"], ascending=False)
    headings = {"plot_id": "Plot", "lon": "Longitude", "lat": "Latitude"}
    headings |= {"observed": "Observed", "map": "Map"}
    picture = charts.plots_against_map(
        frame["observed"].to_numpy(), frame["map"].to_numpy(), totals.unit, totals.inference
    )
    rmse = Digits.of_mean(totals.unit, bias.rmse).amount(bias.rmse)
    text = f"{_on_bias(totals, is_change)} The root mean square error (RMSE) is {rmse}."
    if line := totals.inference:
        start, sign = mean_digits(totals).number(line.intercept), "−" if line.slope < 0 else "+"
        text += f" The fitted line is: plot = {start} {sign} {abs(line.slope):.3g} × map."
    return Section(
        "The map at the plots",
        [
            text,
            Picture("plots-against-map", picture, "Each point is a plot.", is_tall=True),
            Table("plot-account", rows, {"rows": "", "count": ""}, "What became of each row"),
            Table("plots", frame, headings, with_unit("Each plot", totals.unit), is_folded=True),
        ],
    )
