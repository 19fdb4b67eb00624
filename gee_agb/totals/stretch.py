"""Take distribution matching off a map, since stretching its values biases their total."""

import pandas as pd

from gee_agb.models.model import Model
from gee_agb.models.predictors.base import Lookup
from gee_agb.totals.region_sample import FEWEST_PIXELS


def without_stretch(model: Model) -> Model:
    if model.fitted.matching is None:
        return model
    return model.model_copy(update={"fitted": model.fitted.model_copy(update={"matching": None})})


def unstretching(model: Model, pixels: pd.DataFrame | None) -> Lookup | None:
    """From a stretched value back to the model's own, if the model stretches them.

    The stretch is level beyond the plots' range, so only the sample of the region can tell what
    the pixels at either end had been, on average.
    """
    stretch, features = model.fitted.matching, list(model.features)
    if stretch is None:
        return None
    if pixels is not None:
        pixels = pixels[pixels["in_forest"] > 0] if "in_forest" in pixels else pixels
        pixels = pixels.dropna(subset=features)
    if pixels is None or len(pixels) < FEWEST_PIXELS:
        return Lookup.through(stretch.y, stretch.x)
    place = pixels["lon"], pixels["lat"]
    plain = without_stretch(model).predict_pixels(pixels[features].to_numpy().T, *place)
    return Lookup.through(stretch(plain), plain.astype(float))
