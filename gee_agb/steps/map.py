"""The `map` step."""

import logging
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gee_agb.engines.access import Access, open_access
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, refuse_overwrite
from gee_agb.mapping.checks import check_source, other_sensors
from gee_agb.mapping.job import RasterJob
from gee_agb.mapping.manifest import Band, Manifest, MapFacts
from gee_agb.mapping.plot_marks import marks_of
from gee_agb.mapping.result import RasterResult
from gee_agb.mapping.settings import MapSettings
from gee_agb.models.feature_checks import check_recipe
from gee_agb.models.model import Model, as_model
from gee_agb.settings import check_keys, read
from gee_agb.sources.resolve import source_of, stack_to_map
from gee_agb.steps.deliver import EXPORT_FLAGS, check_destination, deliver
from gee_agb.steps.own_assets import with_own_assets

log = logging.getLogger(__name__)

GROUPS = (SourceSettings, MapSettings, RasterSettings)
SAME_PIXEL = 0.02  # a projection changes the size of a pixel on the ground by less


def make_map(
    model: Model | PathLike,
    *,
    out: PathLike | None = None,
    stack: Stack | None = None,
    **settings: Any,
) -> RasterResult:
    """Predict every forest pixel, to a file, by an export, or both.

    With no source in the settings, the map is of the source that the model's table came from,
    or else of `stack`.
    """
    settings = with_own_assets(settings)
    check_keys(settings, *GROUPS)
    run, how = read(RasterSettings, settings), read(MapSettings, settings)
    check_destination(out, run)
    if not (out or run.destinations or run.dry_run):
        raise SettingError(f"Say where the map goes, with --out FILE.tif, {EXPORT_FLAGS}.")
    refuse_overwrite(out, read(SourceSettings, settings).grid_like)
    near = Path(model).parent if isinstance(model, str | os.PathLike) else Path()
    model = as_model(model)
    access = open_access(run)
    manifest = map_manifest(model, read(SourceSettings, settings), how, access, near, stack)
    return deliver(RasterJob(manifest, model, access), out, run)


def map_manifest(
    model: Model,
    source: SourceSettings,
    how: MapSettings,
    access: Access,
    near: Path = Path(),
    given: Stack | None = None,
) -> Manifest:
    """Settle the Stack, the route and the mask, having checked that the model fits the source.

    Local files that have moved are sought around the folder `near`.
    """
    if model.labels:
        raise ModelError(
            f"The model's {listing(model.labels)} came from text in the table, and a raster cannot "
            "hold text. Sample it from a raster of class codes, or classify it with --type-column. "
            "Then train again."
        )
    typical = dict(zip(model.features, np.median(model.values, axis=1).tolist(), strict=True))
    if given:
        _check_stack(model, given)
    stack = stack_to_map(given or model.stack, typical, model.classes, source, access, near)
    route = _route(model, stack, how)
    mask = source_of(stack, access).forest_mask(how, stack, _trained_years(model))
    facts = MapFacts(
        model=model.digest(),
        family=model.family,
        target=model.target,
        unit=model.unit,
        route=route,
        mask=mask,
        is_mask_unsaid=not (mask or how.mask_name),
        is_stretched=route != "smile" and model.fitted.matching is not None,
        other_sensors=other_sensors(model.stack, stack),
        plot_marks=marks_of(model),
        has_plots_imagery=bool(model.stack and stack.has_data_of(model.stack)),
        validation=model.validation.model_dump(include={"scheme", "r2", "rmse", "bias"}),
    )
    if facts.other_sensors:
        log.warning("%s", facts.other_sensors)
    bands = _bands(model, how, route)
    if how.check_source:
        check_source(model, stack, access)
    if route == "smile":
        from gee_agb.mapping.routes import with_smile_scores

        facts = with_smile_scores(facts, model, access)
    return Manifest(kind="map", bands=bands, map=facts, stack=stack)


def _trained_years(model: Model) -> list[int]:
    stack = model.stack
    return (stack.matched_years or ([stack.year] if stack.year else [])) if stack else []


def _check_stack(model: Model, stack: Stack) -> None:
    check_recipe(model, stack, "The Stack")
    ours, theirs = ((one or stack).grid.nominal_size_m()[1] for one in (model.stack, stack))
    if abs(theirs / ours - 1) > SAME_PIXEL:
        raise ModelError(
            f"The model was trained on pixels of {ours:.3g} m, and the Stack has {theirs:.3g} m. "
            f"Make the Stack with --scale {ours:.3g}."
        )


def _bands(model: Model, how: MapSettings, route: str) -> tuple[Band, ...]:
    amounts = ["prediction", *(name for name in ("lower", "upper") if name in how.bands)]
    others: list[str] = [name for name in ("status", "applicability") if name in how.bands]
    if "applicability" in how.bands and route != "tiles":
        raise SettingError("The applicability band is computed on this machine. Use --via tiles.")
    if "coefficients" in how.bands:
        if not model.coefficient_names or route != "tiles":
            raise SettingError("Only a gwr model has local coefficients to map.")
        others += [f"coefficient_{name}" for name in model.coefficient_names]
    unit = model.unit or ""
    return (
        *(Band(name=name, unit=unit) for name in amounts),
        *(Band(name=name) for name in others),
    )


def _route(model: Model, stack: Stack, how: MapSettings) -> Literal["trees", "smile", "tiles"]:
    if not stack.is_on_server:
        if how.via in ("trees", "smile"):
            raise SettingError(
                f"--via {how.via} runs on Earth Engine, but this map is made from local files. "
                "Leave out --via."
            )
        return "tiles"
    from gee_agb.mapping.routes import check_runs_on_server

    if how.via == "trees":
        check_runs_on_server(model)
    if how.via != "auto":
        return how.via
    if model.runs_on_server and "applicability" in how.bands:
        log.info("Route: tiles, because the applicability band is computed on this machine.")
        return "tiles"
    if model.runs_on_server:
        log.info("Route: trees, since Earth Engine can run this %s model exactly.", model.family)
        return "trees"
    try:
        check_runs_on_server(model)
        log.info("Route: tiles. --via trees would run it on Earth Engine, at an unknown cost.")
    except ModelError:
        log.info("Route: tiles, since Earth Engine cannot run this %s model.", model.family)
    return "tiles"
