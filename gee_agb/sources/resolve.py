"""From settings to a frozen Stack: choose the source, and keep what the features need of it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gee_agb.engines.access import Access
from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.features.catalogue import TEXTURE, Catalogue, UnknownFeature
from gee_agb.features.layers import OverScenes, walk
from gee_agb.features.names import default_features, expand
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import Stack, YearData
from gee_agb.sources.base import Source
from gee_agb.sources.default import needing_default_layers
from gee_agb.sources.earthengine import EarthEngineSource
from gee_agb.sources.files import FileSource, clipped, with_nodata
from gee_agb.sources.request import Request, inherit, make_request
from gee_agb.sources.stac.source import CatalogSource, with_catalog_of
from gee_agb.sources.years import for_map

log = logging.getLogger(__name__)

Choose = Callable[[Catalogue], list[str]]


def source_for(settings: SourceSettings, access: Access) -> Source:
    """The source that the settings name."""
    if settings.has_catalog:
        return CatalogSource(access)
    if settings.collection or settings.max_scenes:
        raise SettingError(
            "--collection and --max-scenes work only with a catalogue. Give its --catalog."
        )
    return FileSource(access) if settings.raster or settings.scenes else EarthEngineSource(access)


def source_of(stack: Stack, access: Access) -> Source:
    """The source that made a Stack."""
    if stack.catalog:
        return CatalogSource(access)
    return EarthEngineSource(access) if stack.is_on_server else FileSource(access)


def resolve(request: Request, access: Access, default: Choose = default_features) -> Stack:
    source = source_for(request.settings, access)
    whole = source.offer(request)
    return source.freeze(narrowed(whole, feature_names(whole, request, default)), request)


def feature_names(whole: Stack, request: Request, default: Choose = default_features) -> list[str]:
    """Those that are asked for. Of several years, a pattern takes what all of them have."""
    patterns = request.features.features
    first, *others = (
        expand(patterns, catalogue) if patterns else default(catalogue)
        for catalogue in map(Catalogue, whole.each_year())
    )
    if not (names := [name for name in first if all(name in other for other in others)]):
        raise SettingError("Give the imagery's dates with --start and --end, or name --features.")
    return names


def stack_to_map(
    trained_on: Stack | None,
    typical: Mapping[str, float],
    classes: tuple[str, ...],
    settings: SourceSettings,
    access: Access,
    near: Path,
) -> Stack:
    """The Stack of a model's features: the one it was trained on, or one like it from the source
    in the settings. Local files that have moved are looked for around the folder `near`.
    `typical` has the middle value of each feature at the plots."""
    features = tuple(typical)
    if trained_on:
        trained_on, settings = for_map(trained_on, settings)
    request = make_request(settings, FeatureSettings(features=features))
    if trained_on and _is_own_source(trained_on, request, access):
        own = source_of(trained_on, access).refresh(narrowed(trained_on, features), near)
        own = with_nodata(own, settings.nodata)
        return clipped(own, settings.region) if settings.region else own
    if trained_on:
        request = inherit(with_catalog_of(trained_on, request), trained_on, typical)
    source = source_for(request.settings, access)
    whole = source.offer(request)
    if trained_on is None:
        _refuse_unknown_textures(features, whole)
    whole = whole.changed(classes=(*whole.classes, *(c for c in classes if c in whole.rasters)))
    with needing_default_layers(whole, features):
        _require(features, Catalogue(whole))
        return source.freeze(narrowed(whole, features), request)


def _is_own_source(trained_on: Stack, request: Request, access: Access) -> bool:
    """Whether the settings name no other data than the model's. A region may clip its files."""
    settings = request.settings
    if settings == SourceSettings(nodata=settings.nodata):
        return True
    if trained_on.is_on_server or settings.raster or settings.scenes:
        return False
    if trained_on.catalog or settings.has_catalog:
        return False
    if any("=" not in asset for asset in settings.asset):  # a whole asset is a source in itself
        return False
    if not settings.region:
        raise SettingError("The model was trained on local files. Give --scenes or --raster too.")
    anywhere = SourceSettings(region="hunan", year=2020, asset=settings.asset)
    offered = EarthEngineSource(access).offer(
        inherit(replace(request, settings=anywhere), trained_on, {})
    )
    if not all(map(Catalogue(offered).has, request.features.features)):
        return True
    log.info(
        "With only --region, the imagery comes from Earth Engine. To clip local files, give the "
        "files too."
    )
    return False


def _require(features: Sequence[str], catalogue: Catalogue) -> None:
    if absent := [name for name in features if not catalogue.has(name)]:
        try:
            catalogue.layer(absent[0])
        except UnknownFeature as error:
            more = f" It also lacks {', '.join(absent[1:])}." if absent[1:] else ""
            raise ModelError(f"The model needs '{absent[0]}'. {error}{more}") from None


def _refuse_unknown_textures(features: Sequence[str], whole: Stack) -> None:
    """A texture's values depend on its grey levels, which a table from elsewhere does not give."""
    given = {name.casefold() for name in whole.rasters}
    textures = [n for n in features if TEXTURE.fullmatch(n) and n.casefold() not in given]
    if textures:
        raise ModelError(
            f"The model uses {listing(textures, 3)}, but its table does not say how they were "
            "made. Give them with --raster, or make the table with `gee-agb sample`."
        )


def narrowed(stack: Stack, names: Sequence[str]) -> Stack:
    """The Stack with only these features, and only the data that they need."""
    catalogue = Catalogue(stack.changed(stored=None))  # keep what stored features were made of
    layers = walk(catalogue.layers(names))
    series = {step.series for step in layers if isinstance(step, OverScenes)}
    features = tuple(map(catalogue.spelling, names))
    if stack.matched:
        years = {y: YearData.of(narrowed(stack.in_year(y), names)) for y in stack.matched_years}
        stack = stack.changed(matched=stack.matched.model_copy(update={"years": years}))
    return stack.changed(
        features=features,
        classes=tuple(
            n for n in dict.fromkeys([*features, *catalogue.rasters]) if catalogue.is_class(n)
        ),
        series={name: one for name, one in stack.series.items() if name in series},
        rasters=catalogue.rasters,
    ).with_recipe(formulas=stack.recipe.formulas | catalogue.formulas)
