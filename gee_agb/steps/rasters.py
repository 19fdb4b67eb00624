"""The `composite` and `features` steps."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import SettingError
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.names import composite_bands, default_features, meaning, offered, unit_of
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import Outline, Stack
from gee_agb.files import PathLike
from gee_agb.geo.grid import Window
from gee_agb.mapping.deliver import by_tiles, check_destination
from gee_agb.mapping.manifest import Band, Manifest
from gee_agb.mapping.result import Plan, RasterResult
from gee_agb.mapping.tiles import Tiles
from gee_agb.parallel import run_tasks
from gee_agb.settings import check_keys, read
from gee_agb.sources.resolve import Choose, draft, resolve

COMPOSITE_GROUPS = (SourceSettings, RasterSettings)
FEATURE_GROUPS = (SourceSettings, FeatureSettings, RasterSettings)

QUICK_LOOK_SIDE, QUICK_LOOK_TILE = 600, 200


def composite(*, out: PathLike | None = None, **settings: Any) -> RasterResult:
    """A cloud-masked median of each band, and `n_clear`, the number of clear observations.

    With neither `out` nor `bucket`, Earth Engine only draws a quick look.
    """
    check_keys(settings, *COMPOSITE_GROUPS)

    def bands(catalogue: Catalogue) -> list[str]:
        if catalogue.stack.engine == "local" and not catalogue.composites:
            raise SettingError(
                "A composite is made of dated scenes. Give their folder with --scenes."
            )
        return composite_bands(catalogue, "n_clear")

    return _make("composite", bands, out, settings)


def make_features(*, out: PathLike | None = None, **settings: Any) -> RasterResult:
    """A raster with one band for each of the named features."""
    check_keys(settings, *FEATURE_GROUPS)
    return _make("features", default_features, out, settings)


def list_features(**settings: Any) -> dict[str, str]:
    """The features that a source offers, and what each is. It needs no account."""
    check_keys(settings, *FEATURE_GROUPS)
    catalogue = Catalogue(draft(read(SourceSettings, settings), read(FeatureSettings, settings)))
    return {name: meaning(name, catalogue.stack) for name in offered(catalogue)}


def _make(kind: Any, default: Choose, out: PathLike | None, given: dict[str, Any]) -> RasterResult:
    settings, source = read(RasterSettings, given), read(SourceSettings, given)
    check_destination(out, settings)
    is_look_only = not (out or settings.bucket)
    if (
        is_look_only
        and not settings.dry_run
        and (kind != "composite" or source.raster or source.scenes)
    ):
        raise SettingError("Say where the result goes, with --out FILE.tif or --bucket BUCKET.")
    access = Access(settings)
    stack = resolve(source, read(FeatureSettings, given), access, default=default)
    bands = tuple(Band(name=name, unit=unit_of(name, stack)) for name in stack.features)
    manifest = Manifest(kind=kind, bands=bands, stack=stack)
    if stack.engine == "earthengine" and settings.bucket:
        from gee_agb.steps.exports import start_export

        result = start_export(manifest, out, access, settings)
    elif is_look_only:
        requests = access.planned if access.dry_run else None
        result = RasterResult(Plan.of(stack, len(bands)), manifest, requests=requests)
    else:
        engine, tiles = (
            access.engine(stack, Catalogue(stack).layers(stack.features)),
            Tiles(manifest),
        )
        result = by_tiles(
            manifest, engine, lambda w: tiles.copied(w, engine.read), out, access, settings
        )
    if kind == "composite" and stack.engine == "earthengine" and settings.picture and not out:
        result = replace(result, picture=_quick_look(manifest, access))
    return result


def _quick_look(manifest: Manifest, access: Access) -> Path | None:
    """Draw the composite from the server's pyramids, which costs little even for a province."""
    from gee_agb.report.raster_picture import draw_pixels, pictured_bands

    stack = _coarse(manifest.stack)
    names = pictured_bands(manifest)
    engine, whole = access.engine(stack, Catalogue(stack).layers(names)), stack.grid.window
    pixels = np.full((len(names), *whole.shape), np.nan, dtype=np.float32)
    outline = Outline(stack)

    def draw(tile: Window) -> None:
        pixels[:, *tile.within(whole)] = np.where(outline.inside(tile), engine.read(tile), np.nan)

    tiles = [
        tile for tile in whole.tiles(QUICK_LOOK_TILE, QUICK_LOOK_TILE) if outline.touches(tile)
    ]
    run_tasks("Drawing a quick look", tiles, draw, engine.threads)
    if access.dry_run:
        return None
    name = re.sub(r"\W+", "-", stack.region.name.lower()) if stack.region else "region"
    path = Path(f"{name}-composite.png")
    draw_pixels(manifest, dict(zip(names, pixels, strict=True)), path)
    return path


def _coarse(stack: Stack) -> Stack:
    grid = stack.grid
    step = math.ceil(max(grid.window.shape) / QUICK_LOOK_SIDE)
    sizes = {"pixel_width": grid.pixel_width * step, "pixel_height": grid.pixel_height * step}
    counts = {"width": math.ceil(grid.width / step), "height": math.ceil(grid.height / step)}
    return stack.changed(grid=grid.model_copy(update=sizes | counts))
