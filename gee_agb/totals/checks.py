"""Refuse settings that do not go together, and a model that is not the map's."""

import numpy as np

from gee_agb.errors import ModelError, SettingError
from gee_agb.models.model import Model
from gee_agb.models.stored import Pixels
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.region_sample import RegionSample
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues

AGREEMENT = 0.02  # how far a map may be from its model, on average, and still be its map
FEWEST_REFITS = 10


def check_request(source: MapFile, model: Model | None, settings: TotalsSettings) -> None:
    """What can be refused before any long work."""
    if model and source.facts and model.digest() != source.facts.model:
        raise ModelError(
            f"{source.path} was not made with this model. Give the model that made it, or map "
            "this one."
        )
    if model is None and source.facts and source.facts.is_stretched:
        raise ModelError(
            f"{source.path} was stretched to the spread of the plots, which would bias its total. "
            "Give its --model, to undo that."
        )
    _check_design(model, settings)
    if settings.official_area_ha and not settings.official_total:
        raise SettingError("--official-area-ha needs the --official-total that it goes with.")
    if settings.official_total and not source.quantity.adds_up:
        raise SettingError("This map is not per hectare, so it has no total to compare.")
    if settings.bootstrap and settings.bootstrap < FEWEST_REFITS:
        raise SettingError(f"--bootstrap needs at least {FEWEST_REFITS} refits, or 0 for none.")


def check_values(
    source: MapFile, model: Model, region: RegionSample | None, at_plots: MapValues
) -> None:
    """That the pixels are what the model gives: at the sample or, with no manifest, at plots."""

    def agrees(stored: Pixels, predicted: Pixels) -> bool:
        predicted = predicted * source.quantity.factor
        return bool(np.abs(stored - predicted).sum() <= AGREEMENT * np.abs(predicted).sum())

    if region:
        if not agrees(region.pixels.stored[region.usable], region.predict(model, region.usable)):
            raise source.stale("its values are no longer the model's")
    elif source.manifest is None:
        on_map = at_plots.is_mapped
        place = model.plots["lon"][on_map], model.plots["lat"][on_map]
        predicted = model.predict_pixels(model.values[:, on_map], *place)
        if not (on_map.any() and agrees(at_plots.stored[on_map], predicted)):
            raise ModelError(
                f"{source.path} has no manifest, and its values at the plots are not this "
                "model's. Put the .manifest.json that `map` wrote back beside it, or drop --model."
            )


def _check_design(model: Model | None, settings: TotalsSettings) -> None:
    if (settings.design == "stratified") != bool(settings.design_strata):
        raise SettingError("--design stratified and --design-strata go together.")
    if settings.design == "purposive":
        if settings.population == "land":
            raise SettingError("--population land is for a probability sample. Give its --design.")
    elif model is None:
        raise SettingError("An interval needs the plots, so give the map's model with --model.")
    elif model.validation.scheme == "holdout":
        # The map's model was fitted to the test plots too, so their mean would count twice.
        raise ModelError(
            "An interval needs a held-out residual at every plot, and this model was validated on "
            "one hold-out. Train it with --validation auto, and map it again."
        )
