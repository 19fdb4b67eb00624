"""Validate, fit and put together a `Model`."""

import logging
from importlib import metadata
from typing import Any

import numpy as np

from gee_agb import __version__
from gee_agb.features.stack import Stack
from gee_agb.models.model import Model
from gee_agb.models.prepare import candidates, prepare
from gee_agb.models.procedure import selection_for
from gee_agb.models.scores import Compared, score
from gee_agb.models.settings import TrainSettings
from gee_agb.models.validation import validate
from gee_agb.plots.plots import Plots
from gee_agb.progress import progress

log = logging.getLogger(__name__)

SUSPICIOUS_R2 = 0.97


def train_model(
    plots: Plots, stack: Stack | None, settings: TrainSettings, given: dict[str, Any]
) -> Model:
    """`given` is the settings as the user gave them, for the record."""
    prepared = prepare(plots, stack, settings)
    sample, settings, frame = prepared.sample, prepared.settings, prepared.frame
    offered = candidates(settings, stack)
    log.info(
        "Training on %s rows and %s features, scored by %s.",
        *(f"{len(sample):,}", len(sample.candidates), prepared.scheme.description),
    )
    with progress("Training", 100) as advance:
        trial = validate(sample, prepared.scheme, offered, settings, lambda one: advance(100 * one))
    assert trial.final
    fitted = trial.final.fits[trial.final.chosen]
    used = fitted.features
    features = tuple(name for name in sample.features if name in used)
    model = Model(
        target=prepared.target,
        unit=plots.unit,
        features=features,
        classes=tuple(name for name in features if name in sample.classes),
        labels={name: labels for name, labels in sample.labels.items() if name in used},
        stack=stack,
        fitted=fitted,
        interval=trial.interval(),
        validation=trial.summary(prepared.breakdowns()),
        comparison=tuple(
            Compared(
                model=one.label,
                runs_on_server=one.runs_on_server,
                eligible=one.eligible,
                chosen_share=trial.chosen_share(one.label),
                scores=score(sample.y, trial.held_out(one.label), trial.terms(one.label)),
            )
            for one in offered
        ),
        importance={name: trial.importance(name) for name in features},
        selected=trial.selected_share(),
        left_out=prepared.left_out,
        settings=given,
        versions=_versions(),
        plot_ids=tuple(frame["plot_id"]),
        plots={
            "lon": frame["lon"].to_numpy(np.float64),
            "lat": frame["lat"].to_numpy(np.float64),
            "y": sample.y,
            "group": sample.unit,
            "fold": prepared.scheme.folds[0],
            "held_out": trial.held_out()[0],
            "is_plot": sample.is_plot,
        },
        values=np.array([sample.features[name] for name in features]),
    )
    if not settings.select and selection_for(model.family, settings, sample) == ("stepwise",):
        log.info("Variables were chosen stepwise; there are too many for %s.", model.family)
    _warn(model)
    return model


def _warn(model: Model) -> None:
    scores = model.validation
    if not scores.has_skill:
        log.warning(
            "This model has no skill: its held-out RMSE, %.4g, is not clearly under the %.4g of "
            "using the plots' mean everywhere. A map of it would show noise.",
            *(scores.rmse, scores.baseline.rmse),
        )
    elif (scores.r2 or 0) > SUSPICIOUS_R2:
        log.warning(
            "R² is %.3f, which real imagery seldom reaches. Check that the target and '%s' were "
            "measured apart, and that neither was worked out from the other.",
            *(scores.r2, max(model.importance, key=model.importance.__getitem__)),
        )
    if model.parameters.get("at_limit") == "upper":
        log.warning("GWR's best bandwidth is the widest tried: the relation is all but global.")
    if model.parameters.get("at_limit") == "lower":
        log.warning("GWR's best bandwidth is the narrowest that can carry its coefficients.")
    if fallbacks := model.diagnostics.get("fallbacks"):
        log.info("At %s plots, GWR kept some or all of the global coefficients.", fallbacks)


def _versions() -> dict[str, str]:
    names = ("numpy", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu")
    found = {name: one.version for name in names for one in metadata.distributions(name=name)}
    return {"gee-agb": __version__} | found
