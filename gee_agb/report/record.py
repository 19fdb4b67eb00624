"""The record of a report: its inputs, settings and versions."""

import dataclasses
import platform
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

import pyproj
import rasterio

from gee_agb import web
from gee_agb.features.stack import Period, Series, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Grid
from gee_agb.models.model import Model
from gee_agb.report.credits import dataset_in
from gee_agb.report.page import Section, Sidecar
from gee_agb.report.table import pairs_table
from gee_agb.report.words import (
    REFITTED,
    capitalised,
    family_of_map,
    joined,
    mask_name,
    model_label,
    sensor_name,
)
from gee_agb.settings import flatten
from gee_agb.text import counted, target_name
from gee_agb.totals.result import Totals

FILE_SETTINGS = ("zones", "design_strata", "second_mask", "area_points", "mask", "region")
LIBRARIES = ("gee-agb", "numpy", "rasterio", "pyproj", "shapely")
LIBRARY_NAMES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "xgboost-cpu": "XGBoost"}
MOST_FILES = 12  # that are named


def record_section(model: Model | None, totals: Totals | None) -> Section:
    stack = stack_of(model, totals)
    about: dict[str, Any] = {}
    facts = totals.manifest.map if totals and totals.manifest else None
    if model:
        about = {"Quantity": target_name(model.target), "Model": model_label(model.family)}
        about["Model's SHA-256"] = model.digest()
    if totals:
        about["Map"] = map_name(totals.map, totals.map_tiles)
        about["Mapped with"] = model_label(REFITTED) if is_refitted(totals) else None
        about["Forest mask"] = mask_name(totals.mask or "none")
        about["Its forest classes"] = facts and facts.mask and _text(facts.mask.values)
    if grid := totals.grid if totals else stack and stack.grid:
        about["Coordinate system"] = system_name(grid)
        about["Grid"] = f"{grid.width:,} × {grid.height:,} pixels of {pixel_size(grid)}"
    if stack:
        for at, series in enumerate(stack.series.values(), 1):
            about["Imagery" + f" {at}" * (len(stack.series) > 1)] = series_text(series)
        about["Year of annual layers"] = stack.year
        about["Years that plots were read from"] = _text(stack.matched_years)
        about["Layers"] = joined(layer_names(stack))

    trained_by = model.versions if model else {}
    versions = {
        f"{LIBRARY_NAMES.get(name, name)}, in training": one for name, one in trained_by.items()
    }
    versions["Mapped by"] = totals.manifest.made_by if totals and totals.manifest else ""
    versions |= {
        name: one.version for name in LIBRARIES for one in metadata.distributions(name=name)
    }
    versions |= {"GDAL": rasterio.__gdal_version__, "Python": platform.python_version()}
    settings = pairs_table("settings", _settings(model, totals, stack), "").frame
    return Section(
        "Record",
        [
            pairs_table("inputs", about, "Inputs"),
            pairs_table("versions", versions, "Software versions"),
            Sidecar("settings.csv", settings, "Every setting and seed, to repeat the work"),
        ],
    )


def _settings(model: Model | None, totals: Totals | None, stack: Stack | None) -> dict[str, Any]:
    """In the program's own terms, so they are not on the page."""
    settings: dict[str, Any] = {}
    if model:
        settings = {"seed": 0, "target": model.target, "family": model.family} | model.settings
        tuned = flatten(model.parameters).items()
        settings |= {
            f"tuned {key}": one for key, one in tuned if isinstance(one, int | float | str)
        }
        if transform := model.fitted.pooled.transform:
            settings |= {"fitted power": transform.power, "fitted shift": transform.shift}
        settings["footprints multiplied by"] = model.footprint_factor
    if stack:
        recipe = stack.recipe.model_dump(exclude={"forest_type"}, exclude_defaults=True)
        settings |= flatten(recipe) | flatten({"plot": stack.footprint.model_dump()})
        settings["engine"] = stack.engine
    if totals:
        settings |= dataclasses.asdict(totals.settings)
        if totals.manifest and totals.manifest.map:
            settings["via"] = totals.manifest.map.route
    for key in FILE_SETTINGS:
        if value := settings.get(key):
            names = value if isinstance(value, list | tuple) else [value]
            settings[key] = [file_name(str(name)) for name in names]
    return {key: _text(value) for key, value in settings.items()}


def stack_of(model: Model | None, totals: Totals | None) -> Stack | None:
    if totals and totals.manifest:
        return totals.manifest.stack
    return model.stack if model else None


def is_refitted(totals: Totals | None) -> bool:
    """Whether the map is that of Earth Engine's own forest, and not of the model."""
    facts = totals.manifest.map if totals and totals.manifest else None
    return bool(facts and family_of_map(facts) == REFITTED)


def series_text(series: Series) -> str:
    scenes = counted(len(series.scenes or ()), "scene")
    return f"{capitalised(sensor_name(series.sensor))}, {scenes}, {periods_text(series.periods)}"


def periods_text(periods: tuple[Period, ...]) -> str:
    spans = [[f"{day.day} {day:%B %Y}" for day in period] for period in periods]
    if len(spans) > 3:
        return f"{len(spans)} periods from {spans[0][0]} to {spans[-1][1]}"
    return joined([" to ".join(dict.fromkeys(span)) for span in spans])


def layer_names(stack: Stack) -> list[str]:
    """The data sets and files beside the scenes."""
    names = [
        known.name
        if (known := dataset_in(stack, name))
        else with_tiles(file_name(band.path), 1 + len(band.more_tiles))
        if isinstance(band, BandFile)
        else file_name(band.asset)
        for name, band in stack.rasters.items()
    ]
    names = list(dict.fromkeys(names))
    more = len(names) - MOST_FILES
    return names[:MOST_FILES] + [f"{more:,} more"] * (more > 0)


def system_name(grid: Grid) -> str:
    name = pyproj.CRS(grid.crs).name
    return f"{name} ({grid.crs})" if grid.crs.startswith("EPSG") else name


def pixel_size(grid: Grid) -> str:
    sides = [f"{side:,.0f}" if side >= 9.5 else f"{side:.2g}" for side in grid.nominal_size_m()]
    return " × ".join(dict.fromkeys(sides)) + " m"


def file_name(path: str) -> str:
    """A path without its folders, which can name people. PureWindowsPath splits at any slash."""
    return PureWindowsPath(web.file_name(path)).name


def with_tiles(name: str, tiles: int) -> str:
    """`name` is that of a raster's folder, or of its first file."""
    if tiles == 1:
        return name
    return f"{name} ({'the first of ' * bool(Path(name).suffix)}{tiles:,} tiles)"


def map_name(path: Path, tiles: int = 1) -> str:
    """For a map at a URL, without the query, which may hold a key."""
    return with_tiles(path.name.partition("?")[0], tiles)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return ", ".join(str(_text(item)) for item in value)
    return None if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
