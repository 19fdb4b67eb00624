"""The `map` step."""

import logging
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.base import Engine
from gee_agb.engines.settings import RasterSettings
from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike
from gee_agb.geo.grid import Pixels, Window
from gee_agb.mapping.checks import check_source
from gee_agb.mapping.deliver import by_tiles, check_destination, tiles_of
from gee_agb.mapping.manifest import Band, Manifest, MapFacts
from gee_agb.mapping.map_source import stack_to_map
from gee_agb.mapping.masks import choose_mask, is_on_server, with_mask
from gee_agb.mapping.result import RasterResult
from gee_agb.mapping.settings import MapSettings
from gee_agb.mapping.tiles import Locate, MapSample, Predict, Tiles
from gee_agb.models.applicability import Applicability
from gee_agb.models.model import Model, as_model
from gee_agb.settings import check_keys, read

log = logging.getLogger(__name__)

GROUPS = (SourceSettings, MapSettings, RasterSettings)


def make_map(
    model: Model | PathLike, *, out: PathLike | None = None, **settings: Any
) -> RasterResult:
    """Predict every forest pixel, to a file, a bucket or both.

    With no source in the settings, the map is of the source that the model's table came from.
    """
    check_keys(settings, *GROUPS)
    run, how = read(RasterSettings, settings), read(MapSettings, settings)
    check_destination(out, run)
    if not (out or run.bucket or run.dry_run):
        raise SettingError("Say where the map goes, with --out FILE.tif or --bucket BUCKET.")
    near = Path() if isinstance(model, Model) else Path(model).parent
    model = as_model(model)
    access = Access(run)
    manifest = map_manifest(model, read(SourceSettings, settings), how, access, near)
    assert manifest.map is not None
    sample = MapSample(manifest, access)
    if access.dry_run:
        sample.frame()
    if manifest.map.route != "tiles" and run.bucket:
        from gee_agb.steps.exports import start_export

        return start_export(manifest, out, access, run, model, sample.write_beside)
    if run.trial:
        raise SettingError("--trial is for exports, and --via tiles predicts on this machine.")
    engine, predict = _predictor(model, manifest, access)
    tiles = Tiles(manifest)

    def make_tile(window: Window) -> Pixels:
        return tiles.predicted(window, lambda tile: sample.note(tile, engine.read(tile)), predict)

    return by_tiles(manifest, engine, make_tile, out, access, run, sample.write_beside)


def map_manifest(
    model: Model, source: SourceSettings, how: MapSettings, access: Access, near: Path = Path()
) -> Manifest:
    """Settle the Stack, the route and the mask, having checked that the model fits the source.

    Local files that have moved are sought around the folder `near`.
    """
    if model.labels:
        raise ModelError(
            f"The model's {listing(model.labels)} came from words in the table, which no raster "
            "has. Sample it from a raster of class codes, or classify it with --type-column."
        )
    stack = stack_to_map(model, source, access, near)
    route = _route(model, stack, how)
    facts = MapFacts(
        model=model.digest(),
        family=model.family,
        target=model.target,
        unit=model.unit,
        route=route,
        mask=choose_mask(how, stack),
        is_stretched=route != "smile" and model.fitted.matching is not None,
        validation=model.validation.model_dump(include={"scheme", "r2", "rmse", "bias"}),
    )
    bands = _bands(model, how, route)
    if how.check_source:
        check_source(model, stack, access)
    if route == "smile":
        from gee_agb.mapping.routes import with_smile_scores

        facts = with_smile_scores(facts, model, access)
    return Manifest(kind="map", bands=bands, map=facts, stack=stack)


def _bands(model: Model, how: MapSettings, route: str) -> tuple[Band, ...]:
    amounts = ["prediction", *(name for name in ("lower", "upper") if name in how.bands)]
    others: list[str] = [name for name in ("status", "applicability") if name in how.bands]
    if "applicability" in how.bands and route != "tiles":
        raise SettingError("The applicability band needs the features here: use --via tiles.")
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
    if stack.engine == "local":
        if how.via in ("trees", "smile"):
            raise SettingError(
                f"--via {how.via} runs on Earth Engine, and this map is of local files."
            )
        return "tiles"
    if how.via == "trees" and not model.runs_on_server:
        raise ModelError(f"Earth Engine cannot run this {model.family} model. Use --via tiles.")
    if how.via != "auto":
        return how.via
    if model.runs_on_server and "applicability" in how.bands:
        log.info("Route: tiles, since the applicability band needs the features here.")
        return "tiles"
    if model.runs_on_server:
        log.info("Route: trees, since Earth Engine can run this %s model exactly.", model.family)
        return "trees"
    log.info("Route: tiles, since Earth Engine cannot run this %s model.", model.family)
    return "tiles"


def _predictor(model: Model, manifest: Manifest, access: Access) -> tuple[Engine, Predict]:
    """The engine that gives a tile's inputs, and what turns those into the map's bands."""
    facts, stack, names = manifest.map, manifest.stack, manifest.band_names
    assert facts is not None
    layers = Catalogue(stack).layers(stack.features)
    interval, classifiers = model.interval, None
    if facts.route != "tiles":
        from gee_agb.engines.earthengine.engine import tile_shape
        from gee_agb.mapping.routes import server_model

        requests = len(tiles_of(stack, tile_shape(2, len(model.features))))
        server = server_model(model, manifest, access, requests)
        # Only the prediction is downloaded. Its bounds are a look-up, done here.
        layers = [server.predict(dict(zip(model.features, layers, strict=True)))]
        interval, classifiers = server.interval, server.classifiers
    if facts.mask and is_on_server(facts.mask):
        stack, forest = with_mask(stack, facts.mask)
        layers = [*(layer.only_where(forest) for layer in layers), forest]

    applicability = Applicability(model) if "applicability" in names else None

    def predict(values: Pixels, locate: Locate) -> dict[str, Pixels]:
        place = locate() if model.needs_location else ()
        prediction = model.predict_pixels(values, *place) if facts.route == "tiles" else values[0]
        bands = {"prediction": prediction}
        if "lower" in names or "upper" in names:
            bands["lower"], bands["upper"] = (
                b.astype(np.float32) for b in interval.bounds(prediction)
            )
        if applicability:
            bands["applicability"] = applicability.index(values) / np.float32(
                applicability.threshold
            )
        if local := [name for name in names if name.startswith("coefficient_")]:
            bands |= dict(zip(local, model.coefficients(*locate()), strict=True))
        return bands

    return access.engine(stack, layers, classifiers), predict
