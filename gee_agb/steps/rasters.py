"""The `composite` and `features` steps."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gee_agb.engines.access import Access, open_access
from gee_agb.engines.base import NoReply
from gee_agb.engines.settings import RasterSettings, RunSettings
from gee_agb.errors import SettingError
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.names import composite_bands, default_features, meaning, offered, unit_of
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, pictures_folder, refuse_overwrite
from gee_agb.mapping.job import RasterJob
from gee_agb.mapping.manifest import Band, Manifest
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.settings import read, takes
from gee_agb.sources.given import own_features, reused
from gee_agb.sources.request import make_request
from gee_agb.sources.resolve import Choose, resolve, source_for
from gee_agb.steps.deliver import EXPORT_FLAGS, check_destination, cost_of, deliver
from gee_agb.steps.own_assets import with_own_assets

COMPOSITE_GROUPS = (SourceSettings, RasterSettings)
FEATURE_GROUPS = (SourceSettings, FeatureSettings, RasterSettings)

QUICK_LOOK_SIDE, QUICK_LOOK_TILE = 600, 200


@takes(*COMPOSITE_GROUPS)
def composite(
    *, out: PathLike | None = None, stack: Stack | None = None, **settings: Any
) -> RasterResult:
    """A cloud-masked median of each band, and `n_clear`, the number of clear observations.

    With no `out` and no export, Earth Engine only draws a quick look.
    """
    settings = with_own_assets(settings)

    def bands(catalogue: Catalogue) -> list[str]:
        if not catalogue.stack.is_on_server and not catalogue.composites:
            raise SettingError(
                "A composite is made of dated scenes. Give "
                + (
                    "--start and --end."
                    if catalogue.stack.catalog
                    else "their folder with --scenes."
                )
            )
        return composite_bands(catalogue, "n_clear")

    return _make("composite", bands, out, settings, stack)


@takes(*FEATURE_GROUPS)
def make_features(
    *, out: PathLike | None = None, stack: Stack | None = None, **settings: Any
) -> RasterResult:
    """A raster with one band for each of the named features."""
    settings = with_own_assets(settings)
    return _make("features", default_features, out, settings, stack)


@takes(*FEATURE_GROUPS)
def list_features(*, stack: Stack | None = None, **settings: Any) -> dict[str, str]:
    """The features that a source offers, and what each is. It needs no account."""
    settings = with_own_assets(settings)
    request = make_request(read(SourceSettings, settings), read(FeatureSettings, settings))
    catalogue = Catalogue(
        stack or source_for(request.settings, Access(read(RunSettings, settings))).offer(request)
    )
    return {name: meaning(name, catalogue.stack) for name in offered(catalogue)}


def _make(
    kind: Any,
    default: Choose,
    out: PathLike | None,
    given: dict[str, Any],
    stack: Stack | None = None,
) -> RasterResult:
    settings, source = read(RasterSettings, given), read(SourceSettings, given)
    check_destination(out, settings)
    refuse_overwrite(out, source.grid_like)
    is_look_only = not (out or settings.destinations)
    if (
        is_look_only
        and not settings.dry_run
        and (kind != "composite" or source.raster or source.scenes or source.has_catalog)
    ):
        raise SettingError(f"Say where the result goes, with --out FILE.tif, {EXPORT_FLAGS}.")
    access = open_access(settings)
    request = make_request(source, read(FeatureSettings, given))
    if stack:
        stack = reused(stack, request, access, default if kind == "composite" else own_features)
    else:
        stack = resolve(request, access, default)
    bands = tuple(Band(name=name, unit=unit_of(name, stack)) for name in stack.features)
    manifest = Manifest(kind=kind, bands=bands, stack=stack)
    if is_look_only and not stack.catalog:
        plan = Plan.of(stack, len(bands), cost=cost_of(manifest, 1))
        result = RasterResult(plan, manifest, requests=access.recorded)
    else:
        result = deliver(RasterJob(manifest, None, access), out, settings)
    if kind == "composite" and stack.is_on_server and settings.picture and not out:
        with suppress(NoReply):
            result = replace(result, picture=_quick_look(manifest, access))
    return result


def _quick_look(manifest: Manifest, access: Access) -> Path:
    """Draw the composite from the server's pyramids, which costs little even for a province."""
    from gee_agb.report.raster_picture import draw_pixels, pictured_bands

    stack = _coarse(manifest.stack)
    names = pictured_bands(manifest)
    engine, whole = access.engine(stack, Catalogue(stack).layers(names)), stack.grid.window
    pixels = np.full((len(names), *whole.shape), np.nan, dtype=np.float32)
    region = stack.region_mask()
    tiles = list(filter(region.touches, whole.tiles(QUICK_LOOK_TILE, QUICK_LOOK_TILE)))
    parts = access.read_windows("Drawing a quick look", engine, tiles)
    for tile, part in zip(tiles, parts, strict=True):
        pixels[:, *tile.within(whole)] = np.where(region.inside(tile), part, np.nan)
    name = re.sub(r"\W+", "-", stack.region.name.lower()) if stack.region else "region"
    path = pictures_folder() / f"{name}-composite.png"
    draw_pixels(manifest, dict(zip(names, pixels, strict=True)), path)
    return path


def _coarse(stack: Stack) -> Stack:
    grid = stack.grid
    step = math.ceil(max(grid.window.shape) / QUICK_LOOK_SIDE)
    sizes = {"pixel_width": grid.pixel_width * step, "pixel_height": grid.pixel_height * step}
    counts = {"width": math.ceil(grid.width / step), "height": math.ceil(grid.height / step)}
    return stack.changed(grid=grid.model_copy(update=sizes | counts))
