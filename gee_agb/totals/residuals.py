"""What a map's own model predicts at each plot without having seen that plot's cluster."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gee_agb.errors import ModelError
from gee_agb.geo.grid import Indices
from gee_agb.mapping.manifest import Manifest
from gee_agb.models.arrays import Floats
from gee_agb.models.design import MANY_PLOTS
from gee_agb.models.model import Model
from gee_agb.parallel import run_tasks

FOLDS = 5
# Folds of groups that are fewer than this share of the clusters are blocks, and not random.
BLOCKS = 0.8


class HeldOut(NamedTuple):
    predicted: Floats  # for each of the model's rows
    caveat: str | None = None


def scored_predictions(model: Model, manifest: Manifest | None) -> Floats:
    """Held-out predictions by the model that made the map, which Earth Engine may have fitted."""
    own = manifest.map.held_out if manifest and manifest.map else None
    return np.array(own, float) if own else model.plots["held_out"]


def has_random_folds(model: Model, cluster: Indices) -> bool:
    is_plot = model.plots["is_plot"]
    groups, clusters = (len(np.unique(one[is_plot])) for one in (model.plots["group"], cluster))
    return groups >= BLOCKS * clusters


def survey_predictions(
    model: Model, manifest: Manifest | None, cluster: Indices, threads: int = 1
) -> HeldOut:
    """Predictions from random folds of whole clusters, whatever scheme scored the model."""
    is_plot, design = model.plots["is_plot"], model.design
    scored, own = scored_predictions(model, manifest), cluster[is_plot]

    def keeps_whole(fold: Indices) -> bool:
        return np.unique([own, fold[is_plot]], axis=1).shape[1] == len(np.unique(own))

    is_usable = np.isfinite(scored[is_plot]).all() and keeps_whole(model.plots["fold"])
    is_random = has_random_folds(model, cluster)
    has_own_folds = bool(design and design.fold is not None and keeps_whole(design.fold))
    if (facts := manifest.map if manifest else None) and facts.held_out:
        if has_own_folds and facts.survey_held_out:
            return HeldOut(np.array(facts.survey_held_out, float))
        if not is_usable:
            raise ModelError(
                "Earth Engine's own forest was not validated with each cluster of this survey held "
                "out. Train again with --validation auto, and with --group if you have clusters. "
                "Or map with --via trees."
            )
        caveat = (
            "Earth Engine's own forest was validated on spatial blocks of plots, which widens the "
            "interval."
        )
        return HeldOut(scored, None if is_random else caveat)
    if design and design.held_out is not None and has_own_folds:
        return HeldOut(design.held_out)
    if is_usable and is_random:
        return HeldOut(scored)
    caveat = (
        "The model's own folds do not suit this survey, so it was refitted to random folds of "
        "whole clusters. Its features and tuning were kept, which can make the interval a little "
        "too narrow. To avoid that, train again with this survey's --group."
    )
    is_large = is_plot.sum() > MANY_PLOTS
    return HeldOut(_refitted(model, cluster, threads), None if is_large else caveat)


def _refitted(model: Model, cluster: Indices, threads: int) -> Floats:
    from gee_agb.models.scheme import random_folds

    data, seed = replace(model.training_data(), groups=cluster), int(model.settings.get("seed", 0))
    fold, predicted = random_folds(data, FOLDS, seed).folds[0], np.full(len(data), np.nan)
    if np.ptp(fold[data.is_plot]) == 0:
        raise ModelError(
            "All the plots are in one cluster, so there is no interval. Check --group."
        )

    def predict(number: int) -> None:
        unseen, fitted = fold == number, model.refit(np.flatnonzero(fold != number), seed)
        place = model.plots["lon"][unseen], model.plots["lat"][unseen]
        predicted[unseen] = fitted.predict_pixels(model.values[:, unseen], *place)

    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.filterwarnings("ignore", "lbfgs failed to converge|Solver terminated early")
        run_tasks("Refitting to random folds", np.unique(fold).tolist(), predict, threads)
    return predicted
