"""Refuse features that are plainly not what a model was trained on."""

from collections.abc import Mapping

import numpy as np

from gee_agb.errors import ModelError, listing
from gee_agb.features.stack import Stack
from gee_agb.models.model import Model

# Other places differ by less, while other units differ by 100 or 10,000.
GROSS = 20
FEW_ROWS = 10  # so few may all be odd pixels, such as water, and must differ five times as much


def check_scale(model: Model, features: Mapping[str, np.ndarray], source: str) -> None:
    """`features` may have NaN. `source` names them in the message."""
    faults = []
    for name, trained in zip(model.features, model.values, strict=True):
        given = features[name][np.isfinite(features[name])]
        if name in model.classes:
            is_gross = len(given) >= FEW_ROWS and not np.isin(given, trained).any()
            is_gross &= name not in model.labels and len(np.unique(given)) > 1
        else:
            is_gross = given.any() and trained.any() and _gross(np.abs(given), np.abs(trained))
        if is_gross:
            faults.append(
                f"{name} is {given.min():.4g} to {given.max():.4g} where the plots had "
                f"{trained.min():.4g} to {trained.max():.4g}"
            )
    if faults:
        raise ModelError(
            f"{source} is not on the scale that the model was trained on: {listing(faults, 3)}. "
            "Convert the values, or train on values with this scale. Reflectance is often stored "
            "times 10,000."
        )


def check_order(model: Model, bands: Mapping[str, np.ndarray]) -> None:
    """Refuse bands that are each unlike their own at the plots, and just like another's."""
    trained = dict(zip(model.features, model.values, strict=True))
    middles = {
        name: np.nanmedian(given)
        for name, given in bands.items()
        if name not in model.classes and np.isfinite(given).sum() >= FEW_ROWS
    }

    def is_like(name: str, other: str, tail: float) -> bool:
        low, high = np.quantile(trained[other], [tail, 1 - tail])
        return bool(low <= middles[name] <= high)

    odd = [name for name in middles if not is_like(name, name, 0)]
    twins = {name: [other for other in odd if is_like(name, other, 0.1)] for name in odd}
    # Brighter land moves every band one way. Only a wrong order makes them trade places.
    for name in odd:
        for other in twins[name]:
            if name in twins[other]:
                raise ModelError(
                    f"In this source {name} is about {middles[name]:.4g} and {other} about "
                    f"{middles[other]:.4g}. At the plots it was the other way round. Check the "
                    "order of the bands. To name them in the file's order, give --raster "
                    "NAME1,NAME2=FILE."
                )


def check_offset(model: Model, bands: Mapping[str, np.ndarray]) -> None:
    """Refuse bands, whatever their names, that all lie ESA's offset above or below the plots'."""
    trained = dict(zip(model.features, model.values, strict=True))
    for offset in (1000, 0.1, -1000, -0.1):
        shifted = [
            name
            for name, given in bands.items()
            if np.isfinite(given).sum() >= FEW_ROWS
            and abs((np.nanmedian(given) - np.median(trained[name])) / offset - 1) < 0.25
            and abs(offset) > 2 * trained[name].std()
        ]
        if len(shifted) >= max(2, len(bands) / 2):
            raise ModelError(
                f"In this source, {listing(shifted, 4)} all differ from the plots' values by about "
                f"{offset:g}. That is the offset that ESA adds to Sentinel-2 values since 2022. In "
                "your GIS, give both files the same offset. Or name the bands, as in --raster "
                "red,nir=FILE, and give --reflectance-offset. Then sample and train again."
            )


def check_recipe(model: Model, stack: Stack, source: str) -> None:
    """Refuse a sample table whose features have the model's names but were made another way."""
    if model.stack is None:
        return
    # How a ready-made raster was made is not on record.
    computed = [name for name in model.features if name not in stack.rasters | model.stack.rasters]
    ours, theirs = model.stack.recipe, stack.recipe
    both_imaged = computed and ours.sensor and theirs.sensor
    textured = {name.partition("_glcm_")[0] for name in computed if "_glcm_" in name}
    differs = {
        "the sensor": both_imaged and ours.sensor != theirs.sensor,
        "the topographic correction": both_imaged and ours.topographic != theirs.topographic,
        "the composite": both_imaged and ours.composite != theirs.composite,
        "the number of grey levels": textured and ours.levels != theirs.levels,
    }
    differing = [what for what, does in differs.items() if does]
    differing += [
        f"the grey-level range of {name}"
        for name in sorted(textured)
        if ours.limits.get(name) != theirs.limits.get(name)
    ]
    differing += [
        f"the formula of {name}"
        for name in computed
        if ours.formulas.get(name) != theirs.formulas.get(name)
    ]
    if differing:
        raise ModelError(
            f"{source} was sampled differently from the model's plots: {listing(differing)}. "
            "Sample both with the same settings."
        )


def _gross(given: np.ndarray, trained: np.ndarray) -> bool:
    factor = GROSS if len(given) >= FEW_ROWS else 5 * GROSS
    too_large = np.median(given[given > 0]) > factor * np.quantile(trained[trained > 0], 0.95)
    if len(given) < FEW_ROWS:
        return bool(too_large or given.max() * factor < np.quantile(trained, 0.01))
    return bool(too_large or np.quantile(given[given > 0], 0.95) * factor < np.median(trained))
