"""What goes on a report's page, with the answer first."""

import dataclasses
import platform
from importlib import metadata
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pyproj
import rasterio

from gee_agb.errors import listing
from gee_agb.features import dates
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import BandFile
from gee_agb.models.fitted import Interval
from gee_agb.models.model import Model
from gee_agb.models.scores import score
from gee_agb.report import charts, sections
from gee_agb.report.model_pictures import model_pictures
from gee_agb.report.page import Headline, Page, Picture, Section, pairs_table
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import styled
from gee_agb.report.totals_sections import map_against_plots, totals_headlines, totals_sections
from gee_agb.settings import flatten
from gee_agb.tables.units import quantity_in
from gee_agb.text import counted, number, region_name, target_name, unit_text
from gee_agb.totals.notes import NO_SKILL
from gee_agb.totals.result import Totals
from gee_agb.totals.summary import on_applicability, on_uncertainty

FILE_SETTINGS = ("zones", "design_strata", "second_mask", "area_points", "mask", "region")
LIBRARIES = ("gee-agb", "numpy", "rasterio", "pyproj", "shapely")

NOTABLY_OUTSIDE = 0.15  # a few per cent are outside even with a random sample


def page_of(model: Model | None, totals: Totals | None, settings: ReportSettings) -> Page:
    if model is None:
        assert totals
        return _page_of_map(totals, settings)
    record = record_section(model, totals)
    facts = totals.manifest.map if totals and totals.manifest else None
    if refitted := facts.held_out if facts else None:
        model = _scored_by(model, np.array(refitted, float))
    with styled():
        pictures = model_pictures(model)
        scatter = sections.scatter(pictures)
        accuracy = sections.accuracy_headline(model, totals)
        parts = [
            *(totals_sections(totals) if totals else ()),
            sections.plots_section(model, totals, settings.show_plots),
            sections.accuracy_section(model, scatter if totals else None, bool(refitted)),
            sections.errors_section(model),
            sections.features_section(model, pictures),
            sections.diagnostics_section(model, pictures),
            record,
        ]
        if totals:
            picture = Picture("map", charts.map_figure(totals, settings.show_plots))
            headlines = [*totals_headlines(totals), accuracy]
        else:
            picture, headlines = scatter, [accuracy, *_without_a_map(model)]
    return Page(
        title=settings.title or _title(model.target, stack_of(model, totals)),
        remarks=[*filter(None, [settings.remark]), _sources(model, totals)],
        picture=picture,
        headlines=headlines,
        verdict=on_uncertainty(totals) if totals else sections.on_validation(model),
        notes=_notes(model, totals, settings.show_plots),
        sections=[section for section in parts if section],
    )


def _page_of_map(totals: Totals, settings: ReportSettings) -> Page:
    """The page of a map whose model is not known."""
    stack, target = stack_of(None, totals), quantity_in(totals.unit).target
    sources = [totals.map.name, *(imagery(stack).values() if stack else ())]
    sources += [counted(totals.bias.plots, "plot")] if totals.bias else []
    with styled():
        picture = Picture("map", charts.map_figure(totals, settings.show_plots))
        parts = [
            *totals_sections(totals),
            map_against_plots(totals, settings.show_plots),
            record_section(None, totals),
        ]
    return Page(
        title=settings.title or _title(target or totals.map.stem, stack),
        remarks=[*filter(None, [settings.remark]), " · ".join(sources)],
        picture=picture,
        headlines=totals_headlines(totals),
        verdict=on_uncertainty(totals),
        notes=_notes(None, totals, settings.show_plots),
        sections=[section for section in parts if section],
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


def _title(target: str, stack: Stack | None) -> str:
    subject, place = target_name(target), region_name(stack.region if stack else None)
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


def _notes(model: Model | None, totals: Totals | None, show_plots: bool) -> list[str]:
    notes = list(totals.notes) if totals else []
    if totals and totals.outside and totals.outside.area_share > NOTABLY_OUTSIDE:
        notes.append(on_applicability(totals))
    if totals and show_plots and (far := totals.dates.far_plots):
        notes.append(f"Plots that are far in time from the imagery: {listing(far, 40)}.")
    if model and not model.validation.has_skill and not totals:
        notes.append(NO_SKILL)
    return notes


def record_section(model: Model | None, totals: Totals | None) -> Section:
    stack = stack_of(model, totals)
    about: dict[str, Any] = {}
    if model:
        about = {"Target": model.target, "Model": model.family, "Model SHA-256": model.digest()}
    if totals:
        facts = totals.manifest.map if totals.manifest else None
        about |= {"Map": totals.map.name, "Route": facts and facts.route}
        about["Forest mask"] = totals.mask or "none"
        about["Its forest classes"] = facts and facts.mask and listing(facts.mask.values)
    tables = [pairs_table("inputs", about | (_inputs(stack) if stack else {}), "Inputs")]

    settings = _model_settings(model) if model else {}
    if stack:
        recipe = stack.recipe.model_dump(exclude={"forest_type"}, exclude_defaults=True)
        settings |= flatten(recipe) | flatten({"plot": stack.footprint.model_dump()})
    if totals:
        for key, value in dataclasses.asdict(totals.settings).items():
            names = [value] if isinstance(value, str) else value
            settings[key] = [*map(_file_name, names)] if value and key in FILE_SETTINGS else value
    texts = {key: _text(value) for key, value in settings.items()}
    tables.append(pairs_table("settings", texts, "Settings and seeds"))

    trained_by = model.versions if model else {}
    versions = {f"{name}, in training": version for name, version in trained_by.items()}
    versions["Mapped by"] = totals.manifest.made_by if totals and totals.manifest else ""
    versions |= {
        name: one.version for name in LIBRARIES for one in metadata.distributions(name=name)
    }
    versions |= {"GDAL": rasterio.__gdal_version__, "Python": platform.python_version()}
    tables.append(pairs_table("versions", versions, "Versions", is_folded=True))
    return Section("Record", tables)


def _model_settings(model: Model) -> dict[str, Any]:
    settings = {"seed": 0} | model.settings
    settings |= {
        f"tuned {key}": one for key, one in flatten(model.parameters).items() if _is_plain(one)
    }
    if transform := model.fitted.pooled.transform:
        settings |= {"fitted power": transform.power, "fitted shift": transform.shift}
    return settings | {"footprints multiplied by": model.footprint_factor}


def stack_of(model: Model | None, totals: Totals | None) -> Stack | None:
    if totals and totals.manifest:
        return totals.manifest.stack
    return model.stack if model else None


def imagery(stack: Stack) -> dict[str, str]:
    return {
        name: f"{one.sensor}, {len(one.scenes or ()):,} scenes, {dates.describe(one.periods)}"
        for name, one in stack.series.items()
    }


def _inputs(stack: Stack) -> dict[str, Any]:
    grid = stack.grid
    layers = {
        _file_name(band.path) if isinstance(band, BandFile) else band.asset: None
        for band in stack.rasters.values()
    }
    crs = pyproj.CRS(grid.crs)
    return {
        "Engine": "Earth Engine" if stack.is_on_server else "local files",
        "Region": stack.region and stack.region.name,
        "Coordinate system": f"{crs.name} ({grid.crs})"
        if grid.crs.startswith("EPSG")
        else crs.name,
        "Grid": "{:,} × {:,} pixels of {:.4g} × {:.4g} m on the ground".format(
            grid.width, grid.height, *grid.ground_size_m()
        ),
        **{f"Imagery, {name}": text for name, text in imagery(stack).items()},
        "Year of annual layers": stack.year,
        "Years that plots were read from": listing(stack.matched_years, 40) or None,
        "Layers": listing(layers, 40),
    }


def _file_name(path: str) -> str:
    """A path without its folders, which can name people. PureWindowsPath splits at any slash."""
    return PureWindowsPath(path).name


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return ", ".join(str(_text(item)) for item in value)
    return None if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
