"""The parts of a report that speak of the map and its total."""

import pandas as pd

from gee_agb.report import charts, zone_pictures
from gee_agb.report.blocks import Block, Headline, Layer, Picture, Section, Table
from gee_agb.text import in_millions, number, percent, unit_text, with_unit
from gee_agb.totals import summary
from gee_agb.totals.result import Outside, Totals


def headlines(totals: Totals) -> list[Headline]:
    lines = [] if totals.total is None else [_total(totals, totals.total)]
    lines += [_mean(totals), _area(totals)]
    if totals.carbon_mg is not None and totals.co2e_mg is not None:
        (carbon, word), co2 = _in_words(totals.carbon_mg), " ".join(_in_words(totals.co2e_mg))
        lines.append(Headline("Carbon", carbon, f"{word} Mg", f"{co2} Mg CO₂e"))
    return lines


def sections(totals: Totals) -> list[Section]:
    found = [Section("How the total is made", _account(totals))]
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
        lower, upper = _rounded(totals.lower / scale), _rounded(totals.upper / scale)
        detail = f"95% confidence interval {lower} to {upper} {word}"
        detail += f" (±{percent(totals.upper / total - 1)})" if total > 0 else ""
    elif totals.precision and totals.precision.standard_error is not None:
        error = number(totals.precision.standard_error / scale, 2)
        detail = f"No confidence interval. The model's precision alone is ±{error} {word} (1 SE)"
    return Headline("Total", _rounded(total / scale), f"{word} {_total_unit(totals)}", detail)


def _mean(totals: Totals) -> Headline:
    bounds = f"{number(totals.mean_lower)} to {number(totals.mean_upper)}"
    detail = f"95% confidence interval {bounds}" if totals.inference else ""
    return Headline("Mean", number(totals.mean), unit_text(totals.unit), detail)


def _area(totals: Totals) -> Headline:
    detail = "All land, forest or not"
    if totals.covers == "forest":
        detail = f"{percent(totals.area_ha / totals.ledger.region_ha)} of the region"
        detail += f", by {totals.mask}" if totals.mask else ""
    return Headline(f"{totals.covers.capitalize()} area", number(totals.area_ha), "ha", detail)


def _total_unit(totals: Totals) -> str:
    return unit_text(totals.total_unit) or "value × ha"


def _in_words(value: float) -> tuple[str, str]:
    scale, word = in_millions(value)
    return _rounded(value / scale), word


def _rounded(value: float) -> str:
    """More than four digits would claim a precision that no survey has."""
    return number(float(f"{value:.4g}"))


def _account(totals: Totals) -> list[Block | None]:
    ledger = pd.DataFrame(summary.ledger_rows(totals).items(), columns=["land", "area_ha"])
    ledger.loc[len(ledger)] = ["Region", totals.ledger.region_ha]
    ledger["share"] = ledger["area_ha"] / totals.ledger.region_ha
    parts = {
        "Pixels with a prediction": totals.mapped_total,
        "Forest with none, at their mean": totals.filled_total or None,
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
        "lower": "95% from",
        "upper": "to",
        "plots": "Plots",
        "carbon_mg": "Carbon (Mg)",
        "no_prediction_ha": "No prediction (ha)",
    }
    return Table("totals", totals.table, headings, caption, is_folded)


def _zones(totals: Totals) -> list[Block]:
    is_cut = len(totals.zones) > charts.MOST_BARS
    caption = f"The {charts.MOST_BARS} largest zones. " if is_cut else ""
    if any(zone.mean_lower is not None for zone in totals.zones):
        caption += "Lines are 95% confidence intervals."
    blocks: list[Block] = [
        Picture("zones", zone_pictures.zone_bars(totals), caption),
        _figures_table(totals, f"The region and its {len(totals.zones):,} zones"),
    ]
    if totals.zone_shapes is None:
        return blocks
    zones = totals.geodataframe
    captions: dict[zone_pictures.Measure, str] = {
        "mean": f"The mean over each zone's {totals.covers}."
    }
    if totals.total is not None:
        captions["total"] = "Each zone's total, which also grows with its size."
    maps = [
        Picture(f"zone-{measure}s", zone_pictures.zone_map(totals, zones, measure), text)
        for measure, text in captions.items()
    ]
    return [*maps, *blocks, Layer("zones", zones, "The zones with their figures, for a GIS")]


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
