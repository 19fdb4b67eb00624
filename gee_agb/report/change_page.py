"""What goes on the report of a change."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from gee_agb.models.model import Model
from gee_agb.report import change_pictures, sections
from gee_agb.report.charts import MOST_BARS
from gee_agb.report.contents import record_section
from gee_agb.report.page import Block, Headline, Page, Picture, Section, Table, ZoneLayer
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import styled
from gee_agb.report.totals_sections import budget_table, rounded, rounded_interval
from gee_agb.tables.units import quantity_in
from gee_agb.text import TARGET_NAMES, in_millions, number, unit_text, with_unit
from gee_agb.totals.change import summary
from gee_agb.totals.change.result import Change
from gee_agb.totals.summary import level


def change_page(change: Change, models: Sequence[Model], settings: ReportSettings) -> Page:
    subject = TARGET_NAMES.get(quantity_in(change.unit).target or "")
    model = models[0] if len(models) == 1 else None
    with styled():
        picture = Picture("change", change_pictures.change_figure(change))
        parts = [
            Section("How the change is made", _how_it_is_made(change)),
            Section("Error budget", _budget(change)),
            Section("Zones", _zones(change)) if change.zones else None,
            _plots(change),
            sections.accuracy_section(model, None, False) if model else None,
            record_section(model, replace(change, map=change.path or change.map)),
        ]
    return Page(
        title=settings.title
        or f"Change{f' in {subject}' if subject else ''}{summary.period(change)}",
        remarks=[
            *filter(None, [settings.remark]),
            f"{change.after.map.name} less {change.before.map.name}",
        ],
        picture=picture,
        headlines=_headlines(change),
        verdict=summary.on_uncertainty(change),
        notes=change.notes,
        sections=[section for section in parts if section],
    )


def _headlines(change: Change) -> list[Headline]:
    def headline(label: str, unit: str | None, *figures: float | None) -> Headline | None:
        value, lower, upper = figures
        if value is None:
            return None
        (scale, word), detail = in_millions(value), "By the maps alone, with no interval"
        if lower is not None and upper is not None:
            detail = rounded_interval(change, lower, upper, value)
        shown = "+" * (value > 0) + rounded(value / scale)
        return Headline(label, shown, f"{word} {unit_text(unit)}", detail)

    lines = [
        headline("Net change", change.total_unit, change.total, change.lower, change.upper),
        headline("Mean change", change.unit, change.mean, change.mean_lower, change.mean_upper),
        headline(
            "Change in carbon", "Mg", change.carbon_mg, change.carbon_lower, change.carbon_upper
        ),
    ]
    if (year := change.per_year) and year.co2e_mg is not None:
        lines.append(
            headline("In each year", "Mg CO2e", year.co2e_mg, year.co2e_lower, year.co2e_upper)
        )
    elif year:
        lines.append(
            headline("In each year", change.unit, year.mean, year.mean_lower, year.mean_upper)
        )
    area = f"{change.covers.capitalize()} area"
    return [
        *filter(None, lines),
        Headline(area, number(change.area_ha), "ha", "The same at both dates"),
    ]


def _how_it_is_made(change: Change) -> list[Block | None]:
    rows = [(name, one.area_ha, one.total) for name, one in summary.map_parts(change).items()]
    if gap := change.ledger.no_prediction_ha:
        rows.append(("No value, at the mean of the rest", gap, change.filled_total))
    if change.correction is not None:
        rows.append(("Correction from the plots", float("nan"), change.correction))
    rows.append(("Net change", change.area_ha, change.total))
    frame = pd.DataFrame(rows, columns=["part", "area_ha", "change"])
    headings = {"part": "", "area_ha": "ha", "change": unit_text(change.total_unit) or "value × ha"}
    picture = None
    if change.inference:
        caption = f"Lines are {level(change)} confidence intervals."
        picture = Picture("estimates", change_pictures.estimates_figure(change), caption)
    return [
        "The area is all that is forest in either map, so cleared land counts as a loss. "
        f"{summary.on_stocks(change)}",
        f"{summary.on_carbon(change)} {summary.on_each_year(change)}",
        Table("change-parts", frame, headings, "The parts of the change"),
        picture,
        None if change.zones else _figures(change, "All figures"),
    ]


def _budget(change: Change) -> list[Block]:
    text = (
        "The interval has the errors that are given below, added in squares, and no others. An "
        "error that both dates share, such as the equation's, scales the change and not each stock."
    )
    if not change.inference:
        text = "The sampling error is not known, so these errors do not add up to an interval."
    return [text, budget_table(change)]


def _figures(change: Change, caption: str) -> Table:
    headings = {
        "zone": "",
        "area_ha": "ha",
        "mean": with_unit("Mean", change.unit),
        "total": with_unit("Change", change.total_unit),
        "lower": f"{level(change)} from",
        "upper": "to",
        "total_per_year": "In each year",
        "co2e_mg": "CO₂e (Mg)",
        "plots": "Plots",
    }
    return Table(
        "change",
        change.table,
        headings | ({"method": "Method"} if change.small_areas else {}),
        caption,
    )


def _zones(change: Change) -> list[Block]:
    caption = f"The {MOST_BARS} largest zones. " * (len(change.zones) > MOST_BARS)
    caption += f"Lines are {level(change)} intervals." * bool(change.inference)
    blocks: list[Block] = [
        Picture("zones", change_pictures.zone_changes_figure(change), caption),
        _figures(change, f"The region and its {len(change.zones):,} zones"),
    ]
    if change.zone_shapes is not None:
        blocks.append(ZoneLayer("zones", change.geodataframe, "The zones with their figures"))
    return blocks


def _plots(change: Change) -> Section | None:
    if not (change.bias and change.visits):
        return None
    counts = {
        "Remeasured": change.visits.remeasured,
        "Of the first date alone": change.visits.only_before,
        "Of the second date alone": change.visits.only_after,
    }
    frame = pd.DataFrame(counts.items(), columns=["plots", "count"])
    figure = change_pictures.plot_changes_figure(change)
    return Section(
        "The maps at the plots",
        [
            "At the remeasured plots, the maps' change less the plots' is "
            f"{summary.signed(change.bias.bias, change.unit)} on average.",
            Picture("plot-changes", figure, "Each point is a remeasured plot."),
            Table("plot-counts", frame, {"plots": "", "count": ""}, "Plots"),
        ],
    )
