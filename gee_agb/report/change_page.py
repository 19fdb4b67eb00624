"""What goes on the report of a change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gee_agb.geo.bands import BandFile
from gee_agb.mapping.manifest import manifest_beside
from gee_agb.models.model import Model
from gee_agb.report import change_pictures, methods, sections, totals_sections
from gee_agb.report.charts import MOST_BARS, plots_against_map
from gee_agb.report.digits import Digits
from gee_agb.report.heading import heading, where, whole_name
from gee_agb.report.page import Block, Headline, Page, Picture, Section
from gee_agb.report.record import map_name, record_section
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import styled
from gee_agb.report.table import Table
from gee_agb.report.totals_sections import estimate_headline, mean_digits, total_unit
from gee_agb.report.words import family_of_map, joined, mask_name, years_text
from gee_agb.tables.units import quantity_in
from gee_agb.text import TARGET_NAMES, counted
from gee_agb.totals.change import summary
from gee_agb.totals.change.result import Change
from gee_agb.totals.summary import level

DATES = ("first", "second")
SHARED_ERRORS = (
    "An error that both dates share, such as that of the equations, is a share of the change and "
    "not of each stock."
)


def change_page(change: Change, models: Sequence[Model], settings: ReportSettings) -> Page:
    change = replace(change, name=whole_name(settings, change.name))
    subject = TARGET_NAMES.get(quantity_in(change.unit).target or "", "the maps' values")
    model = models[0] if len(models) == 1 else None
    maps = [one.map for one in (change.before, change.after)]
    manifests = [one for path in maps if path.is_file() and (one := manifest_beside(path))]
    stacks = [one.stack for one in manifests]
    families = [family_of_map(one.map) for one in manifests if one.map]
    families *= len(families) == len(maps)  # one map's method is not that of both
    plots = None if model else field_plots(change)
    with styled():
        picture = Picture("change", change_pictures.change_figure(change), _map_caption(change))
        parts = [
            Section("Zones", _zones(change)) if change.zones else None,
            Section("How the change is made", _how_it_is_made(change)),
            totals_sections.budget_section(change, SHARED_ERRORS),
            _plots(change),
            _accuracy(model) if model else None,
            methods.methods_section(
                model, change, settings, _estimator(change), stacks, families, plots
            ),
            record_section(model, replace(change, map=change.path or change.map)),
        ]
    date = years_text(*change.years) if change.years else None
    return Page(
        heading=heading(f"Change in {subject}", where(settings, change, None), date),
        title=settings.title,
        remarks=[*filter(None, [settings.remark]), " minus ".join(map(map_name, maps[::-1]))],
        picture=picture,
        headlines=_headlines(change),
        verdict=_verdict(change),
        notes=change.notes,
        sections=[section for section in parts if section],
    )


def _map_caption(change: Change) -> str:
    said = ["Lines are the borders of the zones."] * (change.zone_shapes is not None)
    said += ["The pixels are shown without the plots' correction."] * bool(change.inference)
    return " ".join(said)


def _headlines(change: Change) -> list[Headline]:
    # The bias of the maps' change has its own section.
    lines = totals_sections.totals_headlines(replace(change, bias=None), is_change=True)
    if year := change.per_year:
        digits = mean_digits(change, year, is_change=True)
        figures = year.mean, year.mean_lower, year.mean_upper
        yearly = estimate_headline("Mean change in a year", change, digits, *figures)
        lines.insert(1 + (change.total is not None), yearly)
    return lines


def _visits(change: Change) -> str:
    visits = change.visits
    assert visits
    counts = {
        "at both dates": visits.remeasured,
        "only at the first date": visits.only_before,
        "only at the second date": visits.only_after,
    }
    return joined([f"{counted(n, 'plot')} measured {when}" for when, n in counts.items() if n])


def _verdict(change: Change) -> str:
    if change.visits is None:
        return (
            "No field plots were used, so there is no confidence interval. Imagery sees clearing "
            "well and growth poorly, so even the sign of the change may be wrong."
        )
    if change.inference is None:
        return (
            "The change is not corrected and has no confidence interval, since the plots are not "
            "known to be a probability sample."
        )
    mapped = (change.after.mean or 0) - (change.before.mean or 0)
    return (
        f"The figures above combine the two maps with {_visits(change)}. The maps alone give a "
        f"mean of {mean_digits(change, None, True).amount(mapped)}. "
        + totals_sections.on_plots_alone(change, change.inference.plots_only, is_change=True)
    )


def _estimator(change: Change) -> Iterator[str]:
    assert change.manifest
    bands = [one for one in change.manifest.stack.rasters.values() if isinstance(one, BandFile)]
    before, after = (
        map_name(stock.map, 1 + len(band.more_tiles))
        for stock, band in zip((change.before, change.after), bands, strict=True)
    )
    yield f"The first map ({before}) was subtracted from the second ({after})."
    yield "Each pixel was weighted by its area on the WGS84 ellipsoid."
    if change.mask:
        yield f"Forest was defined by {mask_name(change.mask)}."
    yield "The same area was used at both dates, so that cleared land counts as a loss."
    if change.ledger.no_prediction_ha:
        yield "A pixel that lacked a value in a map was counted at the mean change of the rest."
    if not (change.inference and change.visits):
        yield "The result is that of the maps alone, with no correction and no confidence interval."
        return
    estimator = f"the model-assisted {change.method} estimator"
    if change.visits.only_before or change.visits.only_after:
        yield f"Each date was corrected with {estimator}, from the plots of that date."
        if change.visits.remeasured:
            yield "The variance allows for the covariance of the two dates at remeasured plots."
        else:
            yield "The two surveys were treated as independent, so their variances were added."
    else:
        yield f"The mapped change was corrected with {estimator}, from {_visits(change)}."
        if change.method == "regression":
            yield f"The slope of the plots' change on the maps' was {change.inference.slope:.2f}."
    yield from methods.interval(change)


def _how_it_is_made(change: Change) -> list[Block | None]:
    rows = [(name, one.area_ha, one.total) for name, one in summary.map_parts(change).items()]
    if gap := change.ledger.no_prediction_ha:
        rows.append(("No value, at the mean of the rest", gap, change.filled_total))
    if change.correction is not None:
        rows.append(("Correction from the plots", float("nan"), change.correction))
    rows.append(("Net change", change.area_ha, change.total))
    frame = pd.DataFrame(rows, columns=["part", "area_ha", "change"])
    headings = {"part": "", "area_ha": "ha", "change": total_unit(change)}
    picture = None
    if change.inference:
        caption = f"Lines are {level(change)} confidence intervals."
        picture = Picture("estimates", change_pictures.estimates_figure(change), caption)
    stock = Digits.of_mean(change.unit, change.before.mean, change.after.mean)
    return [
        "The area is the same at both dates, so cleared land counts as a loss. The maps' own means "
        f"over this area are {stock.amount(change.before.mean)} and then "
        f"{stock.amount(change.after.mean)}. Gains and losses both include the maps' noise.",
        _on_each_year(change),
        Table("change-parts", frame, headings, "The parts of the change"),
        picture,
        None if change.zones else _figures(change, "All figures"),
    ]


def _on_each_year(change: Change) -> str:
    if not (year := change.per_year) or year.total is None:
        return ""

    def amount(unit: str, value: float, lower: float | None, upper: float | None) -> str:
        digits = Digits.of_total(unit, value, lower, upper, is_signed=True)
        bounds = f" ({digits.number(lower)} to {digits.number(upper)})" * (lower is not None)
        return digits.amount(value) + bounds

    net = amount(total_unit(change), year.total, year.lower, year.upper)
    text = f"In a year, the net change is {net}."
    if year.co2e_mg is None:
        return text
    return f"{text} That is {amount('t CO₂e', year.co2e_mg, year.co2e_lower, year.co2e_upper)}."


def _figures(change: Change, caption: str) -> Table:
    headings = totals_sections.change_headings(change)
    return totals_sections.figures_table(change, caption, False, "change", **headings)


def _zones(change: Change) -> list[Block | None]:
    caption = f"The {MOST_BARS} largest zones. " * (len(change.zones) > MOST_BARS)
    caption += totals_sections.on_zone_intervals(change)
    return [
        *totals_sections.zone_maps(change, is_change=True),
        _figures(change, f"The region and its {counted(len(change.zones), 'zone')}"),
        Picture("zones", change_pictures.zone_changes_figure(change), caption),
        totals_sections.zone_layer(change),
    ]


def _plots(change: Change) -> Section | None:
    if not ((visits := change.visits) and change.survey):
        return None
    blocks: list[Block] = []
    if change.bias:
        figure = change_pictures.plot_changes_figure(change)
        digits = Digits.of_mean(change.unit, change.bias.rmse, is_signed=True)
        bias = digits.amount(change.bias.bias)
        blocks += [
            f"At the remeasured plots, the maps' change minus the plots' is {bias} on average.",
            Picture("plot-changes", figure, "Each point is a remeasured plot."),
        ]
    else:
        blocks.append("No plot was remeasured, so each map is compared with the plots of its date.")
        for which, rows in zip(DATES, change.visit_rows, strict=True):
            if len(rows):
                pairs = change.survey.observed[rows], change.at_plots[rows]
                figure = plots_against_map(*pairs, change.unit)
                caption = f"Each point is a plot of the {which} date."
                blocks.append(Picture(f"{which}-date", figure, caption))
    counts = {
        "Remeasured": visits.remeasured,
        "Measured only at the first date": visits.only_before,
        "Measured only at the second date": visits.only_after,
    }
    frame = pd.DataFrame(counts.items(), columns=["plots", "count"])
    blocks.append(Table("plot-counts", frame, {"plots": "", "count": ""}, "Plots"))
    return Section("The maps at the plots", blocks)


def field_plots(change: Change) -> Iterator[str]:
    """Plots are not counted by their ids, since two surveys may each number theirs from 1."""
    if not ((survey := change.survey) and (visits := _visits(change))):
        return
    yield f"The study used {visits}."
    quantity = TARGET_NAMES.get(survey.target, survey.target)
    if not survey.observed[change.visit_rows[0]].any() and change.plot_changes.size:
        # A column of changes is read as a first visit of 0 and a second visit of that value.
        yield f"Their change {methods.ranged(change.plot_changes[0], survey.unit)}."
    else:
        for which, rows in zip(DATES, change.visit_rows, strict=True):
            if len(rows):
                years, values = survey.years[rows], survey.observed[rows]
                dated = f" ({years_text(years.min(), years.max())})" * bool(
                    np.isfinite(years).all()
                )
                spread = methods.ranged(values, survey.unit)
                yield f"At the {which} date{dated}, their {quantity} {spread}."
    if change.inference:
        yield f"They were treated as {methods.sample_text(change)}."
    else:
        yield "They were not treated as a probability sample."


def _accuracy(model: Model) -> Section:
    about = f"These scores are of the stock, not of its change. {sections.on_validation(model)}"
    return Section("Accuracy", [about, *sections.accuracy_section(model, None, False).blocks])
