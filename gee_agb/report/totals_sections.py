"""The parts of a report on the map and its total."""

import numpy as np
import pandas as pd

from gee_agb.report import charts
from gee_agb.report.page import Block, Headline, Picture, Section, Table, ZoneLayer
from gee_agb.text import amount, counted, in_millions, number, percent, unit_text, with_unit
from gee_agb.totals import summary
from gee_agb.totals.result import Outside, Totals


def totals_headlines(totals: Totals) -> list[Headline]:
    lines = [] if totals.total is None else [_total(totals, totals.total)]
    lines += [_mean(totals), _area(totals)]
    if totals.carbon_mg is not None and totals.co2e_mg is not None:
        (carbon, word), co2 = _in_words(totals.carbon_mg), " ".join(_in_words(totals.co2e_mg))
        detail = f"{co2} Mg CO₂e"
        if totals.carbon_lower is not None and totals.carbon_upper is not None:
            bounds = rounded_interval(
                totals, totals.carbon_lower, totals.carbon_upper, totals.carbon_mg
            )
            detail = f"{bounds.strip()}; {detail}"
        lines.append(Headline("Carbon", carbon, f"{word} Mg", detail))
    if (bias := totals.bias) and bias.relative_bias is not None and not totals.inference:
        label = "Held-out bias" if totals.model else "Bias"
        detail = f"The map less {counted(bias.plots, 'plot')}. The total is not corrected for it"
        lines.insert(1, Headline(label, f"{bias.relative_bias:+.1%}", "", detail))
    return lines


def totals_sections(totals: Totals) -> list[Section]:
    found = [Section("How the total is made", _how_the_total_is_made(totals))]
    found.append(Section("Error budget", _budget(totals)))
    if totals.zones:
        found.append(Section("Zones", _zones(totals)))
    if totals.outside:
        found.append(
            Section("Do the plots represent the map?", _representation(totals, totals.outside))
        )
    return found


def _total(totals: Totals, total: float) -> Headline:
    (scale, word), detail = in_millions(total), "The map's own sum, with no confidence interval"
    if totals.lower is not None and totals.upper is not None:
        detail = rounded_interval(totals, totals.lower, totals.upper, total)
        detail += f" (±{percent(totals.upper / total - 1)})" if total > 0 else ""
    if totals.dates.year:
        detail += f". For {totals.dates.year:g}"
    return Headline("Total", rounded(total / scale), f"{word} {_total_unit(totals)}", detail)


def rounded_interval(totals: Totals, lower: float, upper: float, size: float) -> str:
    """An interval, in the millions or billions that suit `size`."""
    scale, word = in_millions(size)
    bounds = f"{rounded(lower / scale)} to {rounded(upper / scale)} {word}"
    return f"{summary.level(totals)} confidence interval {bounds.strip()}"


def budget_table(totals: Totals) -> Table:
    frame = pd.DataFrame(totals.budget).rename(columns={"relative_error": "share_of_total"})
    frame = frame.astype({"share_of_total": float, "standard_error": float})
    frame["source"] = frame["source"].map(summary.budget_names(totals))
    headings = {"source": "", "share_of_total": "Share of the total"}
    headings |= {"standard_error": _total_unit(totals), "note": "Basis"}
    return Table("error-budget", frame, headings, "One standard error from each source")


def _budget(totals: Totals) -> list[Block]:
    text = "The interval has the errors that are given below, added in squares, and no others."
    if not totals.inference:
        text = "The sampling error is not known, so these errors do not add up to an interval."
    return [f"{summary.on_dates(totals)} {text}", budget_table(totals)]


def _mean(totals: Totals) -> Headline:
    bounds = f"{number(totals.mean_lower)} to {number(totals.mean_upper)}"
    detail = f"{summary.level(totals)} confidence interval {bounds}" if totals.inference else ""
    return Headline("Mean", number(totals.mean), unit_text(totals.unit), detail)


def _area(totals: Totals) -> Headline:
    detail = "All land, forest or not"
    if totals.covers == "forest":
        detail = f"{percent(totals.area_ha / totals.ledger.region_ha)} of the region"
        by = "reference points" if totals.forest_area else totals.mask
        detail += f", by {by}" if by else ""
    return Headline(f"{totals.covers.capitalize()} area", number(totals.area_ha), "ha", detail)


def _total_unit(totals: Totals) -> str:
    return unit_text(totals.total_unit) or "value × ha"


def _in_words(value: float) -> tuple[str, str]:
    scale, word = in_millions(value)
    return rounded(value / scale), word


def rounded(value: float) -> str:
    """More than four digits would claim a precision that no survey has."""
    return number(float(f"{value:.4g}"))


def _how_the_total_is_made(totals: Totals) -> list[Block | None]:
    ledger = pd.DataFrame(summary.ledger_rows(totals).items(), columns=["land", "area_ha"])
    ledger.loc[len(ledger)] = ["Region", totals.ledger.region_ha]
    ledger["share"] = ledger["area_ha"] / totals.ledger.region_ha
    parts = {
        "Pixels with a prediction": totals.mapped_total,
        "Forest with none, at their mean": totals.filled_total or None,
        "Correction of the forest's area": totals.area_correction,
        "Correction from the plots": totals.correction,
        "Total": totals.total,
    }
    sums = pd.DataFrame(parts.items(), columns=["part", "amount"]).dropna()
    headings = {"part": "", "amount": _total_unit(totals)}
    text = f"Each pixel counts by its true area on the ground. {summary.on_carbon(totals)}"
    if totals.inference and (half_width := totals.inference.relative_half_width_90) is not None:
        text += f" The 90% confidence interval is ±{percent(half_width)}."
    return [
        text,
        Table("area-ledger", ledger, {"land": "", "area_ha": "ha", "share": "Share"}, "Area"),
        Table("total-parts", sums, headings, "Total") if len(sums) > 2 else None,
        summary.on_bias(totals),
        summary.on_area(totals),
        *summary.on_other_masks(totals),
        summary.on_official(totals),
        None if totals.zones else _figures_table(totals, "All figures", is_folded=True),
    ]


def _figures_table(totals: Totals, caption: str, is_folded: bool = False) -> Table:
    headings = {
        "zone": "",
        "area_ha": f"{totals.covers.capitalize()} (ha)",
        "mean": with_unit("Mean", totals.unit),
        "total": with_unit("Total", totals.total_unit),
        "lower": f"{summary.level(totals)} from",
        "upper": "to",
        "plots": "Plots",
        "carbon_mg": "Carbon (Mg)",
        "no_prediction_ha": "No prediction (ha)",
    }
    if totals.small_areas:
        headings["method"] = "Method"
    if totals.small_areas and not totals.small_areas.ruled_out:
        headings |= {"design_total": "By own plots", "design_lower": "from", "design_upper": "to"}
    return Table("totals", totals.table, headings, caption, is_folded)


def _zones(totals: Totals) -> list[Block]:
    is_cut = len(totals.zones) > charts.MOST_BARS
    caption = f"The {charts.MOST_BARS} largest zones. " if is_cut else ""
    if any(zone.mean_lower is not None for zone in totals.zones):
        is_modelled = any(zone.method == "small area" for zone in totals.zones)
        kind = "intervals from a small-area model" if is_modelled else "confidence intervals"
        caption += f"Lines are {summary.level(totals)} {kind}."
    blocks: list[Block] = [
        Picture("zones", charts.zone_bars(totals), caption),
        _figures_table(totals, f"The region and its {len(totals.zones):,} zones"),
    ]
    if totals.zone_shapes is None:
        return blocks
    zones = totals.geodataframe
    captions: dict[charts.Measure, str] = {"mean": f"The mean over each zone's {totals.covers}."}
    if totals.total is not None:
        captions["total"] = "Each zone's total, which also grows with its size."
    maps = [
        Picture(f"zone-{measure}s", charts.zone_map(totals, zones, measure), text)
        for measure, text in captions.items()
    ]
    return [*maps, *blocks, ZoneLayer("zones", zones, "The zones with their figures, for a GIS")]


def _representation(totals: Totals, outside: Outside) -> list[Block]:
    frame = pd.DataFrame(totals.balance).rename(columns={"beyond_plots": "share_beyond_plots"})
    headings = {"feature": "", "plots_mean": "Plots", "region_mean": "Map", "shift": "Shift"}
    headings["share_beyond_plots"] = "Beyond plots"
    return [
        f"{summary.on_applicability(totals)} {summary.on_balance(totals)}",
        Picture(
            "balance",
            charts.balance(totals),
            f"From {outside.pixels:,} random pixels of the map. A pixel is outside the area "
            "of applicability if its dissimilarity to the nearest plot is over "
            f"{number(outside.threshold)}: the held-out plots' upper quartile plus 1.5 "
            "interquartile ranges, or their largest if that is less.",
        ),
        Table("balance", frame, headings, "Mean of each feature, the most important first"),
    ]


def map_against_plots(totals: Totals, show_plots: bool) -> Section | None:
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
        frame["observed"].to_numpy(), frame["map"].to_numpy(), totals
    )
    return Section(
        "The map at the plots",
        [
            f"{summary.on_bias(totals)} Its RMSE there is {amount(bias.rmse, totals.unit)}.",
            Picture("plots-against-map", picture, "Each point is a plot.", is_tall=True),
            Table("plot-account", rows, {"rows": "", "count": ""}, "What became of each row"),
            Table("plots", frame, headings, "Each plot", is_folded=True),
        ],
    )
