"""What goes on a report's page, with the answer first."""

from dataclasses import replace

import numpy as np

from gee_agb.models.fitted import Interval
from gee_agb.models.model import Model
from gee_agb.models.scores import score
from gee_agb.report import sections, totals_sections
from gee_agb.report.digits import Digits
from gee_agb.report.heading import heading, when, where, whole_name
from gee_agb.report.maps import map_figure
from gee_agb.report.methods import methods_section, plot_years
from gee_agb.report.model_pictures import model_pictures, observed_against_predicted
from gee_agb.report.page import Headline, Page, Picture, Section
from gee_agb.report.record import is_refitted, map_name, record_section, stack_of
from gee_agb.report.reliability import reliability_section
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import styled
from gee_agb.report.words import REFITTED, family_name, is_change_target, sensor_name, years_text
from gee_agb.tables.units import quantity_in
from gee_agb.text import TARGET_NAMES, counted, target_name
from gee_agb.totals.notes import MOST_OUTSIDE, NO_SKILL
from gee_agb.totals.result import Totals

NOTABLY_OUTSIDE = 0.15  # a few per cent are outside even with a random sample


def page_of(model: Model | None, totals: Totals | None, settings: ReportSettings) -> Page:
    record = record_section(model, totals)
    with styled():
        if totals:
            totals = replace(totals, name=whole_name(settings, totals.name))
            return _page_of_map(model, totals, settings, record)
        assert model
        return _page_of_model(model, settings, record)


def _page_of_map(
    model: Model | None,
    totals: Totals,
    settings: ReportSettings,
    record: Section,
) -> Page:
    stack, target = stack_of(model, totals), _target(model, totals)
    is_change, refitted = is_change_target(target), is_refitted(totals)
    scored = scored_as_mapped(model, totals) if model else None
    headlines = totals_sections.totals_headlines(totals, is_change)
    parts = [
        totals_sections.zones_section(totals, is_change),
        totals_sections.total_section(totals, settings.show_plots, is_change),
        totals_sections.budget_section(totals),
        reliability_section(scored, totals),
    ]
    if model and scored:
        pictures = model_pictures(model)
        if refitted:
            pictures["observed-predicted"] = observed_against_predicted(scored, REFITTED)
        headlines.append(sections.accuracy_headline(scored, totals))
        parts += [
            sections.plots_section(scored, totals, settings.show_plots),
            totals_sections.representation_section(totals, model.stack),
            sections.accuracy_section(scored, sections.scatter(pictures), refitted),
            sections.errors_section(model, refitted),
            sections.features_section(model, pictures, refitted),
            None if refitted else sections.diagnostics_section(model, pictures),
        ]
    else:
        parts.append(totals_sections.map_against_plots(totals, settings.show_plots, is_change))
    parts += [methods_section(scored, totals, settings), record]
    caption = _map_caption(totals, settings.show_plots)
    return Page(
        heading=heading(target_name(target), where(settings, totals, stack), when(totals), stack),
        title=settings.title,
        remarks=[*filter(None, [settings.remark]), _sources(model, totals)],
        picture=Picture("map", map_figure(totals, settings.show_plots, is_change), caption),
        headlines=headlines,
        verdict=totals_sections.verdict(totals, is_change),
        notes=_notes(totals),
        sections=[section for section in parts if section],
    )


def _page_of_model(model: Model, settings: ReportSettings, record: Section) -> Page:
    pictures, years = model_pictures(model), plot_years(model, None)
    parts = [
        sections.plots_section(model, None, settings.show_plots),
        sections.accuracy_section(model, None, False),
        sections.errors_section(model),
        sections.features_section(model, pictures),
        sections.diagnostics_section(model, pictures),
        methods_section(model, None, settings),
        record,
    ]
    subject = f"A model of {TARGET_NAMES.get(model.target, model.target)}"
    date = years_text(*years) if years else None
    return Page(
        heading=heading(subject, where(settings, None, model.stack), date, model.stack),
        title=settings.title,
        remarks=[*filter(None, [settings.remark]), _sources(model, None)],
        picture=sections.scatter(pictures),
        headlines=[sections.accuracy_headline(model, None), *_without_a_map(model)],
        verdict=sections.on_validation(model),
        notes=[] if model.validation.has_skill else [NO_SKILL],
        sections=[section for section in parts if section],
    )


def _target(model: Model | None, totals: Totals) -> str:
    """What the map is of. A map from elsewhere may say so only by its unit, or not at all."""
    if model:
        return model.target
    if totals.manifest and totals.manifest.map:
        return totals.manifest.map.target
    if totals.survey and (totals.inference or totals.survey.unit == totals.unit):
        return totals.survey.target
    return quantity_in(totals.unit).target or f"Values of {map_name(totals.map)}"


def _map_caption(totals: Totals, show_plots: bool) -> str:
    said = ["Lines are the borders of the zones."] * (totals.zone_shapes is not None)
    said += ["White dots are the plots."] * bool(show_plots and totals.survey)
    said += ["The pixels are shown without the plots' correction."] * bool(totals.inference)
    return " ".join(said)


def scored_as_mapped(model: Model, totals: Totals) -> Model:
    """With the predictions, scores and interval of the forest, if Earth Engine fitted one."""
    facts = totals.manifest.map if totals.manifest else None
    if not (facts and facts.held_out):
        return model
    held_out = np.array(facts.held_out, float)
    y, known = model.plots["y"], ~np.isnan(held_out)
    scores = dict(score(y, held_out[None], len(model.features))) | {"coverage": None}
    changes = {
        "plots": model.plots | {"held_out": held_out},
        "validation": model.validation.model_copy(update=scores),
        "interval": Interval.from_errors(y[known], held_out[known], model.interval.floor),
    }
    return model.model_copy(update=changes)


def _without_a_map(model: Model) -> list[Headline]:
    mean = model.plots["y"][model.plots["is_plot"]].mean()
    error = Digits.of_mean(model.unit, model.validation.rmse, is_signed=True)
    size = Digits.of_mean(model.unit, mean)
    return [
        Headline(
            "Bias", error.number(model.validation.bias), error.unit, ["Predicted minus observed"]
        ),
        Headline("Mean of the plots", size.number(mean), size.unit),
    ]


def _sources(model: Model | None, totals: Totals | None) -> str:
    parts = []
    if model:
        plots = int(model.plots["is_plot"].sum())
        parts.append(counted(plots, "field plot"))
        if footprints := len(model.plot_ids) - plots:
            parts.append(counted(footprints, "lidar footprint"))
        family = REFITTED if is_refitted(totals) else model.family
        parts.append(f"{family_name(family)}, {counted(len(model.features), 'predictor')}")
    elif totals:
        parts.append(f"From the map {map_name(totals.map, totals.map_tiles)}")
        parts += [counted(totals.bias.plots, "field plot")] if totals.bias else []
    if stack := stack_of(model, totals):
        parts += dict.fromkeys(sensor_name(one.sensor) for one in stack.series.values())
    return " · ".join(parts)


def _notes(totals: Totals) -> list[str]:
    notes = list(totals.notes)
    if totals.outside and NOTABLY_OUTSIDE < totals.outside.area_share <= MOST_OUTSIDE:
        notes.append(totals_sections.on_applicability(totals.outside))
    return notes
