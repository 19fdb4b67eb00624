"""A Stack that an earlier step made, as the source of another step."""

from dataclasses import fields, replace
from pathlib import Path

from gee_agb.engines.access import Access
from gee_agb.errors import SettingError, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import Stack
from gee_agb.sources.calibrate import calibrated
from gee_agb.sources.request import Request
from gee_agb.sources.resolve import Choose, feature_names, narrowed, source_of


def _refuse_other_source(*settings: SourceSettings | FeatureSettings) -> None:
    given = [
        f"--{field.name.replace('_', '-')}"
        for group in settings
        for field in fields(group)
        if getattr(group, field.name) != field.default and field.name != "features"
    ]
    if given:
        raise SettingError(
            f"The Stack already sets the source of the imagery. Leave out {listing(given)}, or "
            "leave out the Stack."
        )


def own_features(catalogue: Catalogue) -> list[str]:
    """Without the count of clear observations, which describes a composite and predicts nothing."""
    names = catalogue.stack.features
    return [name for name in names if name != "n_clear"] or list(names)


def reused(stack: Stack, request: Request, access: Access, default: Choose = own_features) -> Stack:
    """The Stack with the features that are asked for."""
    _refuse_other_source(request.settings, request.features)
    if stack.provisional and access.recorded is None:
        raise SettingError("This Stack is from a dry run, so it has no scenes. Make it again.")
    kept = narrowed(stack, feature_names(stack, request, default))
    kept = source_of(kept, access).refresh(kept, Path())
    return calibrated(kept, replace(request, recipe=kept.recipe), access)
