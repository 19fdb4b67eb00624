"""Models as Earth Engine runs them: pushed as they are, or refitted there."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.classifiers import SmileForest, push_trees
from gee_agb.engines.earthengine.graph import Classifiers
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.errors import ModelError, ServiceError
from gee_agb.features.layers import Curve, Layer, Position, Terms, Trees, apply, walk
from gee_agb.geo.grid import Window
from gee_agb.mapping.manifest import Manifest, MapFacts
from gee_agb.models.fitted import Interval
from gee_agb.models.model import Model
from gee_agb.models.scores import score

log = logging.getLogger(__name__)

CHECKED_VALUES = 40_000  # plots times features, which keeps the check's request near 1 MB
MOST_WEIGHTS = 150_000  # of kernels and networks, which take about 20 bytes each

# As shares of the largest value. Trees may differ by the rounding of the server's float32 output
# and no more, but a steep back-transform magnifies that rounding.
TREE_TOLERANCE, CURVE_TOLERANCE = 2e-6, 1e-3


class ServerModel(NamedTuple):
    """A model as a formula of its features, ready to be sent."""

    predict: Callable[[Mapping[str, Layer]], Layer]
    interval: Interval
    classifiers: Classifiers


def check_runs_on_server(model: Model) -> None:
    """Refuse a model that has no formula, or one too long for a request."""
    try:
        formula = model.as_layers(dict.fromkeys(model.features, Position("x")))["prediction"]
    except ModelError:
        raise ModelError(
            f"Earth Engine cannot run this {model.family} model. Use --via tiles."
        ) from None
    numbers = sum(step.directions.size for step in walk([formula]) if isinstance(step, Terms))
    if numbers > MOST_WEIGHTS:
        raise ModelError(
            f"This {model.family} model has {numbers:,} weights, but a request to Earth Engine can "
            f"hold only {MOST_WEIGHTS:,}. Use --via tiles."
        )


def server_model(model: Model, manifest: Manifest, access: Access, requests: int) -> ServerModel:
    """For the `trees` route, the server is first made to agree with the model on its plots."""
    facts = manifest.map
    assert facts is not None
    if facts.route == "smile":
        return ServerModel(_smile(model, access).predict, smile_interval(model, facts), {})

    def predict(features: Mapping[str, Layer]) -> Layer:
        as_sampled = {name: apply("float32", layer) for name, layer in features.items()}
        return model.as_layers(as_sampled)["prediction"]

    values = model.values[:, :: math.ceil(model.values.size / CHECKED_VALUES)]
    at_plots = predict(dict(zip(model.features, map(_as_row, values), strict=True)))
    forests = [step for step in walk([at_plots]) if isinstance(step, Trees)]
    classifiers = push_trees(access.session, [one.ensemble for one in forests], requests + 1)
    row, layers = Window(0, 0, 1, values.shape[1]), [at_plots, *forests]
    with suppress(NoReply):
        engine = access.engine(manifest.stack, layers, classifiers)
        found = access.read_windows("Checking the model", engine, [row])[0][:, 0]
        _check_agreement(found[0], model.predict_pixels(values), CURVE_TOLERANCE)
        here = LocalEngine(manifest.stack, layers).read(row)[:, 0]
        for on_server, expected in zip(found[1:], here[1:], strict=True):
            _check_agreement(on_server, expected, TREE_TOLERANCE)
        log.info("Earth Engine agrees with the model at all %d plots checked.", row.width)
    return ServerModel(predict, model.interval, classifiers)


def with_smile_scores(facts: MapFacts, model: Model, access: Access) -> MapFacts:
    """The refitted forest is another model, so it is validated itself, on the model's folds."""
    is_scored = np.isfinite(model.plots["held_out"])
    folds = np.where(is_scored, model.plots["fold"], -1)
    held_out = _smile(model, access).held_out(folds)
    if np.isnan(held_out).all():  # a dry run
        return facts.model_copy(update={"validation": {}})
    scores = score(model.plots["y"], held_out[None], len(model.features))
    validation = {"scheme": model.validation.scheme} | scores.model_dump(
        include={"r2", "rmse", "bias"}
    )
    log.info(
        "Earth Engine's own forest has a held-out RMSE of %.4g. Your model has %.4g.",
        scores.rmse,
        model.validation.rmse,
    )
    found = {"held_out": held_out}
    if model.design and model.design.fold is not None:
        folds = np.where(model.plots["is_plot"], model.design.fold, -1)
        found["survey_held_out"] = _smile(model, access).held_out(folds)
    listed = {
        key: tuple(None if np.isnan(value) else value for value in values.tolist())
        for key, values in found.items()
    }
    return facts.model_copy(update={"validation": validation} | listed)


def smile_interval(model: Model, facts: MapFacts) -> Interval:
    if facts.held_out is None:  # a dry run
        return model.interval
    held_out = np.array(facts.held_out, dtype=float)
    known = ~np.isnan(held_out)
    return Interval.from_errors(model.plots["y"][known], held_out[known], model.interval.floor)


def _smile(model: Model, access: Access) -> SmileForest:
    tuned = model.parameters if model.family == "rf" else {}
    return SmileForest(
        access.session,
        dict(zip(model.features, model.values, strict=True)),
        model.fitted_values,
        model.classes,
        trees=tuned.get("trees", 300),
        min_leaf=tuned.get("min_leaf", 5),
        features_per_split=tuned.get("features_per_split"),
    )


def _as_row(values: np.ndarray) -> Layer:
    """An image whose column n holds value n, so that plots take the very path that pixels do."""
    steps = tuple(n + side for n in range(len(values)) for side in (0.25, 0.75))
    return Curve(Position("x"), steps, tuple(np.repeat(values, 2).tolist()))


def _check_agreement(on_server: np.ndarray, here: np.ndarray, tolerance: float) -> None:
    gap = np.nan_to_num(np.abs(on_server - here), nan=np.inf)
    if differing := np.count_nonzero(gap > tolerance * max(np.abs(here).max(), 1e-9)):
        raise ServiceError(
            f"Earth Engine disagrees with the model at {differing} of {len(here)} plots, by up to "
            f"{gap.max():.4g}. So the job was not started. Use --via tiles, and please report what "
            "`gee-agb doctor --live` prints."
        )
