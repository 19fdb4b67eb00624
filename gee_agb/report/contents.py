"""What goes on a report's page, with the answer first."""

import numpy as np

from gee_agb.models.intervals import Interval
from gee_agb.models.model import Model
from gee_agb.models.scores import score
from gee_agb.report import charts, model_sections, totals_sections
from gee_agb.report.blocks import Headline, Picture
from gee_agb.report.model_pictures import model_pictures
from gee_agb.report.page import Page
from gee_agb.report.record import imagery, record_section, stack_of
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import styled
from gee_agb.text import counted, number, region_name, target_name, unit_text
from gee_agb.totals.result import Totals
from gee_agb.totals.summary import NO_SKILL, on_applicability, on_uncertainty

NOTABLY_OUTSIDE = 0.15  # a few per cent are outside even with a random sample


def page_of(model: Model, totals: Totals | None, settings: ReportSettings) -> Page:
    record = record_section(model, model.digest(), totals)
    facts = totals.manifest.map if totals and totals.manifest else None
    if refitted := facts.held_out if facts else None:
        model = _scored_by(model, np.array(refitted, float))
    with styled():
        pictures = model_pictures(model)
        scatter = model_sections.scatter(pictures)
        accuracy = model_sections.accuracy_headline(model, totals)
        sections = [
            *(totals_sections.sections(totals) if totals else ()),
            model_sections.plots_section(model, totals, settings.show_plots),
            model_sections.accuracy_section(model, scatter if totals else None, bool(refitted)),
            model_sections.errors_section(model),
            model_sections.features_section(model, pictures),
            model_sections.diagnostics_section(model, pictures),
            record,
        ]
        if totals:
            picture = Picture("map", charts.map_figure(totals, model, settings.show_plots))
            headlines = [*totals_sections.headlines(totals), accuracy]
        else:
            picture, headlines = scatter, [accuracy, *_without_a_map(model)]
    return Page(
        title=settings.title or _title(model, totals),
        remarks=[*filter(None, [settings.remark]), _sources(model, totals)],
        picture=picture,
        headlines=headlines,
        verdict=on_uncertainty(totals) if totals else model_sections.on_validation(model),
        notes=_notes(model, totals),
        sections=[section for section in sections if section],
    )


def _scored_by(model: Model, held_out: np.ndarray) -> Model:
    """The model with the predictions, scores and interval of a forest that Earth Engine fitted."""
    y, known = model.plots["y"], ~np.isnan(held_out)
    scores = dict(score(y, held_out[None], len(model.features))) | {"coverage": None}
    changes = {
        "plots": model.plots | {"held_out": held_out},
        "validation": model.validation.model_copy(update=scores),
        "interval": Interval.from_errors(y[known], held_out[known], model.interval.floor),
    }
    return model.model_copy(update=changes)


def _without_a_map(model: Model) -> list[Headline]:
    unit, mean = unit_text(model.unit), model.plots["y"][model.plots["is_plot"]].mean()
    return [
        Headline("Bias", number(model.validation.bias, 2), unit, "Predicted less observed"),
        Headline("Mean of the plots", number(mean), unit),
    ]


def _title(model: Model, totals: Totals | None) -> str:
    subject, place = target_name(model.target), region_name(stack_of(model, totals))
    return f"{subject}, {place[:1].upper()}{place[1:]}" if place else subject


def _sources(model: Model, totals: Totals | None) -> str:
    stack, plots = stack_of(model, totals), int(model.plots["is_plot"].sum())
    parts = [
        counted(plots, "plot"),
        f"{model.family} model of {counted(len(model.features), 'feature')}",
    ]
    if footprints := len(model.plot_ids) - plots:
        parts.insert(1, counted(footprints, "lidar footprint"))
    return " · ".join([*parts, *(imagery(stack).values() if stack else ())])


def _notes(model: Model, totals: Totals | None) -> list[str]:
    notes = list(totals.notes) if totals else []
    if totals and totals.outside and totals.outside.area_share > NOTABLY_OUTSIDE:
        notes.append(on_applicability(totals))
    if not model.validation.has_skill and not totals:
        notes.append(NO_SKILL)
    return notes
