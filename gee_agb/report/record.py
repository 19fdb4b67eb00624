"""The part of a report from which the study could be repeated: inputs, settings and versions."""

import dataclasses
import platform
from importlib import metadata
from pathlib import PureWindowsPath
from typing import Any

import pyproj
import rasterio

from gee_agb.errors import listing
from gee_agb.features import dates
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import BandFile
from gee_agb.models.model import Model
from gee_agb.report.blocks import Section, pairs_table
from gee_agb.settings import flatten
from gee_agb.totals.result import Totals

FILE_SETTINGS = ("zones", "design_strata", "second_mask")
LIBRARIES = ("gee-agb", "numpy", "rasterio", "pyproj", "shapely")


def record_section(model: Model, digest: str, totals: Totals | None) -> Section:
    stack = stack_of(model, totals)
    about: dict[str, Any] = {"Target": model.target, "Model": model.family, "Model SHA-256": digest}
    if totals:
        facts = totals.manifest.map if totals.manifest else None
        about |= {"Map": totals.map.name, "Route": facts and facts.route}
        about["Forest mask"] = totals.mask or "none"
        about["Its forest classes"] = facts and facts.mask and listing(facts.mask.values)
    tables = [pairs_table("inputs", about | (_inputs(stack) if stack else {}), "Inputs")]

    settings = {"seed": 0} | model.settings
    settings |= {
        f"tuned {key}": one for key, one in flatten(model.parameters).items() if _is_plain(one)
    }
    if transform := model.fitted.pooled.transform:
        settings |= {"fitted power": transform.power, "fitted shift": transform.shift}
    if stack:
        recipe = stack.recipe.model_dump(exclude={"forest_type"}, exclude_defaults=True)
        settings |= flatten(recipe) | flatten({"plot": stack.footprint.model_dump()})
    if totals:
        for key, value in dataclasses.asdict(totals.settings).items():
            settings[key] = _file_name(value) if value and key in FILE_SETTINGS else value
    texts = {key: _text(value) for key, value in settings.items()}
    tables.append(pairs_table("settings", texts, "Settings and seeds"))

    versions = {f"{name}, in training": version for name, version in model.versions.items()}
    versions["Mapped by"] = totals.manifest.made_by if totals and totals.manifest else ""
    versions |= {
        name: one.version for name in LIBRARIES for one in metadata.distributions(name=name)
    }
    versions |= {"GDAL": rasterio.__gdal_version__, "Python": platform.python_version()}
    tables.append(pairs_table("versions", versions, "Versions", is_folded=True))
    return Section("Record", tables)


def stack_of(model: Model, totals: Totals | None) -> Stack | None:
    return totals.manifest.stack if totals and totals.manifest else model.stack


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
        "Engine": "Earth Engine" if stack.engine == "earthengine" else "local files",
        "Region": stack.region and stack.region.name,
        "Coordinate system": f"{crs.name} ({grid.crs})"
        if grid.crs.startswith("EPSG")
        else crs.name,
        "Grid": "{:,} × {:,} pixels of {:.4g} × {:.4g} m on the ground".format(
            grid.width, grid.height, *grid.ground_size_m()
        ),
        **{f"Imagery, {name}": text for name, text in imagery(stack).items()},
        "Year of annual layers": stack.year,
        "Layers": listing(layers, 40),
    }


def _file_name(path: str) -> str:
    """Without its folders, which can name people. This class takes either kind of slash."""
    return PureWindowsPath(path).name


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return ", ".join(str(_text(item)) for item in value)
    return None if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
