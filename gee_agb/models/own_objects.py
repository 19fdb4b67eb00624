"""A regressor and a splitter of scikit-learn's, which a Python caller may give to training."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.errors import ArgumentError, ModelError, SettingError
from gee_agb.geo.grid import Indices
from gee_agb.models.data import TrainingData
from gee_agb.models.folds import NEVER_TESTED
from gee_agb.models.scheme import FEWEST_TO_TRAIN, Scheme
from gee_agb.models.settings import TrainSettings
from gee_agb.settings import read

log = logging.getLogger(__name__)

ESTIMATOR = "estimator"  # its family
MOST_SPLITS = 2000


@dataclass(frozen=True)
class OwnSettings(TrainSettings):
    estimator: Any = None
    splitter: Any = None


def read_training(given: Mapping[str, Any]) -> tuple[OwnSettings, dict[str, Any]]:
    """The settings, and those that were given with a description in place of each object."""
    asked = given.get("model")
    models = list(asked) if isinstance(asked, list | tuple) else [asked]
    estimators = [one for one in models if hasattr(one, "fit")]
    names = [one for one in models if not hasattr(one, "fit")]
    splitter = None if isinstance(given.get("validation"), str) else given.get("validation")
    plain, described = dict(given), dict(given)
    if estimators:
        _check_estimators(estimators)
        plain["model"], described["model"] = names, [*names, type(estimators[0]).__name__]
    if splitter is not None:
        if clash := [key for key in ("folds", "repeats", "test_share") if given.get(key)]:
            raise SettingError(f"Your splitter decides the folds. Leave {clash[0]}= out.")
        plain["validation"], described["validation"] = None, type(splitter).__name__
    settings = OwnSettings(**vars(read(TrainSettings, plain)), splitter=splitter)
    if estimators:
        families: Any = (*settings.model, ESTIMATOR)
        settings = replace(settings, model=families, estimator=estimators[0], server=None)
    return settings, described


def _check_estimators(estimators: list[Any]) -> None:
    from sklearn.base import is_classifier

    first, *others = estimators
    if others:
        raise ArgumentError(
            "model= takes only one estimator of your own. You may list built-in families with it."
        )
    if isinstance(first, type):
        raise ArgumentError(f"model= takes an estimator, not its class. Write {first.__name__}().")
    is_estimator = hasattr(first, "predict") and hasattr(first, "get_params")
    if not is_estimator or (hasattr(first, "__sklearn_tags__") and is_classifier(first)):
        raise ArgumentError(
            f"model= takes a scikit-learn regressor, and this {type(first).__name__} is not one."
        )


def with_splitter(
    scheme: Scheme, settings: TrainSettings, data: TrainingData, rows: pd.DataFrame, table: pd.Index
) -> Scheme:
    """The scheme with the folds of the user's splitter, if there is one.

    `rows` are those of `data`, and `table` is the index of all rows, usable or not.
    """
    if (splitter := getattr(settings, "splitter", None)) is None:
        return scheme
    name, plots = type(splitter).__name__, np.flatnonzero(data.is_plot)
    columns = {**data.features, "lon": rows["lon"].to_numpy(), "lat": rows["lat"].to_numpy()}
    frame = pd.DataFrame(columns, rows.index).iloc[plots]
    folds: list[Indices] = []
    trains: dict[tuple[int, int], Indices] = {}
    leaks = 0
    for train, test in _splits(splitter, frame, data.y[plots], scheme.groups[plots], table):
        train, test = plots[train], plots[test]
        if len(trains) == MOST_SPLITS:
            raise SettingError(f"Your {name} makes more than {MOST_SPLITS:,} splits.")
        if len(train) < FEWEST_TO_TRAIN or np.isin(test, train).any():
            raise ModelError(
                f"A split of your {name} tests plots that it trains on, or has fewer than "
                f"{FEWEST_TO_TRAIN} plots to train on."
            )
        if not folds or (folds[-1][test] != NEVER_TESTED).any():  # it starts another repeat
            folds.append(np.full(len(data), NEVER_TESTED))
        folds[-1][test] = number = folds[-1].max() + 1
        footprints = ~data.is_plot & ~np.isin(scheme.groups, scheme.groups[test])
        trains[len(folds) - 1, number] = np.union1d(train, np.flatnonzero(footprints))
        leaks = max(leaks, np.isin(scheme.groups[test], scheme.groups[train]).mean())
    if not trains:
        raise ModelError(f"Your {name} holds out no plot.")
    if leaks > 0.1:
        log.warning(
            "Your %s tests plots whose near neighbours are in the training set, so the scores may "
            "be too good. To keep such plots together, use a splitter that takes groups, such as "
            "GroupKFold.",
            name,
        )
    text = f"{len(trains)} split{'s' * (len(trains) > 1)} of {name}"
    return Scheme("splitter", text, scheme.groups, np.array(folds), trains)


def _splits(
    splitter: Any, frame: pd.DataFrame, y: np.ndarray, groups: Indices, table: pd.Index
) -> Any:
    """The positions in `frame` to train on and to test."""
    name, position = type(splitter).__name__, np.arange(len(frame))
    if (fixed := getattr(splitter, "test_fold", None)) is not None:
        # A PredefinedSplit numbers the table's rows, and some of those may have been left out.
        if len(fixed) != len(table):
            raise SettingError(f"Your {name} has {len(fixed)} rows; the table has {len(table)}.")
        splitter = type(splitter)(np.asarray(fixed)[table.get_indexer(frame.index)])
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            found = islice(splitter.split(frame, y, groups), MOST_SPLITS + 1)
            return [(position[train], position[test]) for train, test in found if len(test)]
    except Exception as error:
        raise ModelError(f"Your {name} could not split the plots: {error}") from error
