"""The Stack that a model is to map: its own, or one like it from another source."""

import logging
from dataclasses import replace
from pathlib import Path

from gee_agb.engines.access import Access
from gee_agb.errors import ModelError, SettingError
from gee_agb.features.catalogue import Catalogue, UnknownFeature
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import Stack
from gee_agb.mapping.checks import refuse_unknown_textures
from gee_agb.models.model import Model
from gee_agb.sources.draft import clipped, with_current_files
from gee_agb.sources.resolve import draft, narrowed, resolve

log = logging.getLogger(__name__)


def stack_to_map(model: Model, source: SourceSettings, access: Access, near: Path) -> Stack:
    trained = model.stack
    if trained and source == SourceSettings():
        return with_current_files(narrowed(trained, model.features), near)
    wanted = FeatureSettings(features=model.features)
    if trained and trained.engine == "local" and not (source.raster or source.scenes):
        if not source.region:
            raise SettingError(
                "The model was trained on local files: give --scenes or --raster too."
            )
        if not _server_has_features(trained, model, source):
            own = with_current_files(narrowed(trained, model.features), near)
            return clipped(own, source.region)
        log.info("--region alone means Earth Engine. To clip local files, give them too.")
    whole = draft(source, wanted, trained)
    refuse_unknown_textures(model, list(whole.rasters))
    catalogue = Catalogue(whole)
    if absent := [name for name in model.features if not catalogue.has(name)]:
        try:
            catalogue.layer(absent[0])
        except UnknownFeature as error:
            more = f" It also lacks {', '.join(absent[1:])}." if absent[1:] else ""
            raise ModelError(f"The model needs '{absent[0]}'. {error}{more}") from None
    return resolve(
        replace(
            source, classes=(*source.classes, *(c for c in model.classes if c in whole.rasters))
        ),
        wanted,
        access,
        like=trained,
    )


def _server_has_features(trained: Stack, model: Model, source: SourceSettings) -> bool:
    """Whether Earth Engine has features of the model's names."""
    anywhere = SourceSettings(region="hunan", year=2020, asset=source.asset)
    catalogue = Catalogue(draft(anywhere, FeatureSettings(), trained))
    return all(map(catalogue.has, model.features))
