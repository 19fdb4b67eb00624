"""The user's own scikit-learn regressor, as a family.

Trees are converted to our arrays where that gives the same predictions, so they can be saved and
sent to Earth Engine. Any other estimator is kept as it is, in memory only.
"""

import hashlib
import math
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.errors import ModelError
from gee_agb.kernels import trees
from gee_agb.models.data import Rows
from gee_agb.models.families.tuning import Parameters, Tuned, across_folds
from gee_agb.models.predictors import TreeSum, Unconverted, in_turn
from gee_agb.models.settings import TrainSettings

# A model file names one of these, and never a module or code of its own.
CONVERTIBLE = {
    "DecisionTreeRegressor": "sklearn.tree",
    "ExtraTreeRegressor": "sklearn.tree",
    "ExtraTreesRegressor": "sklearn.ensemble",
    "GradientBoostingRegressor": "sklearn.ensemble",
    "HistGradientBoostingRegressor": "sklearn.ensemble",
    "LGBMRegressor": "lightgbm",
    "RandomForestRegressor": "sklearn.ensemble",
    "XGBRegressor": "xgboost",
}
PROBES = 200


class Template(str):
    """An estimator's name, which is all that is stored, with the estimator attached."""

    estimator: Any


def may_convert(estimator: Any) -> bool:
    """Whether it is one of the known classes, or a search over one. A subclass may differ."""
    kind = type(estimator.estimator if _is_search(estimator) else estimator)
    library = kind.__module__.partition(".")[0]
    return CONVERTIBLE.get(kind.__name__, "").partition(".")[0] == library


def tune_estimator(rows: Rows, settings: TrainSettings) -> Tuned:
    """Nothing is tuned, unless the estimator is a search."""
    estimator = _seeded(getattr(settings, "estimator", None), rows.seed)
    if _is_search(estimator) and may_convert(estimator):
        estimator = _fitted(estimator, rows).best_estimator_
    parameters = _parameters(estimator)
    if len(settings.model) > 1 or settings.transform != "none" or settings.match_distribution:
        return across_folds(rows, fit_estimator, parameters)
    return Tuned(parameters, np.full(len(rows), rows.y.mean()))  # nothing reads these


def fit_estimator(rows: Rows, parameters: Parameters) -> TreeSum | Unconverted:
    template = parameters["estimator"]
    known = template.estimator if isinstance(template, Template) else _rebuilt(parameters)
    fitted = _fitted(known, rows)
    # Plots, and mixtures of them, which show differences between fits that agree at the plots.
    plots = rows.at_most(PROBES).pixels
    probes = np.hstack([plots, np.random.default_rng(0).permuted(plots, axis=1)])
    own = Unconverted(name=str(template), columns=_names(known, rows), estimator=fitted)
    predicted = own.predict(probes, rows.place)
    if may_convert(fitted) and parameters.get("is_plain", True) and (ensemble := _trees(fitted)):
        converted = TreeSum.of(ensemble)
        # XGBoost adds its leaves up in single precision.
        tolerance = 1e-4 * np.abs(rows.y).max()
        if np.abs(converted.predict(probes, rows.place) - predicted).max() <= tolerance:
            return converted
    fingerprint = hashlib.sha256(predicted.astype(np.float32).tobytes()).hexdigest()
    return own.model_copy(update={"fingerprint": fingerprint})


def _is_search(estimator: Any) -> bool:
    is_sklearns = type(estimator).__module__.startswith("sklearn.model_selection")
    return is_sklearns and bool(getattr(estimator, "refit", False))


def _seeded(estimator: Any, seed: int) -> Any:
    """A copy in which the step's seed settles every random choice that was left open."""
    from sklearn.base import clone

    copy = clone(estimator)
    given = copy.get_params(deep=True)
    unset = [key for key in given if key.endswith("random_state") and given[key] is None]
    return copy.set_params(**dict.fromkeys(unset, seed))


def _names(estimator: Any, rows: Rows) -> tuple[str, ...]:
    """A pipeline may choose columns by name. The boosting libraries refuse some names."""
    inner = estimator.estimator if _is_search(estimator) else estimator
    is_boosting = type(inner).__module__.startswith(("lightgbm", "xgboost"))
    return tuple(f"column_{at}" for at in range(rows.width)) if is_boosting else rows.names


def _fitted(estimator: Any, rows: Rows) -> Any:
    from sklearn.base import clone

    try:
        copy = clone(estimator)
        with in_turn(copy):
            copy.fit(pd.DataFrame(rows.x, columns=list(_names(estimator, rows))), rows.y)
    except Exception as error:
        raise ModelError(f"Your {type(estimator).__name__} could not be fitted: {error}") from error
    return copy


def _parameters(estimator: Any) -> Parameters:
    """Its name, and those of its settings that are plain values and not its defaults."""
    template = Template(_described(estimator))
    template.estimator = estimator
    if not may_convert(estimator):
        return {"estimator": template}
    defaults, changed = type(estimator)().get_params(), {}
    for key, value in estimator.get_params(deep=False).items():
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if key not in defaults or repr(value) != repr(defaults[key]):
            changed[key] = list(value) if isinstance(value, tuple) else value
    plain = {key: value for key, value in changed.items() if _is_plain(key, value, defaults)}
    # The bootstrap of a saved model must be able to fit the very same estimator again.
    return {"estimator": template} | plain | ({} if plain == changed else {"is_plain": False})


def _described(estimator: Any) -> str:
    """Its class and those that it wraps, since a name such as Pipeline says nothing of a method."""
    name = type(estimator).__name__
    if may_convert(estimator):
        return name
    own = estimator.get_params(deep=False)
    parts = [one[1] for key in ("steps", "estimators") for one in own.get(key) or ()]
    parts += [own.get(key) for key in ("estimator", "regressor", "final_estimator")]
    names = [_described(one) for one in parts if hasattr(one, "get_params")]
    return f"{name} of {' and '.join(names)}" if names else name


def _is_plain(key: str, value: Any, named: dict[str, Any]) -> bool:
    """Text only for the class's own parameters: LightGBM's others can name files and hosts."""
    if isinstance(value, list):
        return all(_is_plain(key, one, named) for one in value)
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return value is None or is_number or (isinstance(value, str) and key in named)


def _rebuilt(parameters: Parameters) -> Any:
    """The estimator of a model that was opened from its file."""
    settings = dict(parameters)
    if (name := settings.pop("estimator")) not in CONVERTIBLE:
        raise ModelError(f"The model cannot be fitted again, since '{name}' is not known.")
    kind = getattr(import_module(CONVERTIBLE[name]), name)
    named = kind().get_params()
    return kind(**{key: one for key, one in settings.items() if _is_plain(key, one, named)})


def _trees(fitted: Any) -> trees.TreeEnsemble | None:
    name = type(fitted).__name__
    try:
        if name == "LGBMRegressor":
            return trees.from_lightgbm(fitted.booster_)
        if name == "XGBRegressor":
            return trees.from_xgboost(fitted.get_booster())
        if name == "HistGradientBoostingRegressor":
            return trees.from_histogram_boosting(fitted)
        if name == "GradientBoostingRegressor":
            rounds = fitted.estimators_[:, 0]
            summed = trees.from_sklearn(rounds).scaled(len(rounds) * fitted.learning_rate)
            start = 0 if fitted.init_ == "zero" else np.ravel(fitted.init_.constant_)[0]
            return replace(summed, intercept=float(start))
        return trees.from_sklearn(getattr(fitted, "estimators_", [fitted]))
    except (AttributeError, ModelError):  # another objective, or a start that is no constant
        return None
