"""Random forest (Breiman 2001)."""

from typing import Any

from sklearn.tree import DecisionTreeRegressor

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.forest import SCOUT_TREES, fit_forest, tune_forest
from gee_agb.models.predictors import TreeSum
from gee_agb.models.rows import Rows
from gee_agb.models.scouts import Scouts
from gee_agb.models.settings import TrainSettings


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_forest(rows, settings.rf, extra=False, alone="rf" in settings.model)


def fit(rows: Rows, parameters: Parameters) -> TreeSum:
    return fit_forest(rows, parameters, DecisionTreeRegressor, bootstrap=True)


def describe(rows: Rows, parameters: Parameters, predictor: TreeSum) -> dict[str, Any]:
    leaf, tries = parameters["min_leaf"], parameters["features_per_split"]
    scouted = Scouts(rows).grow(SCOUT_TREES, tries=tries, min_leaf=leaf, permute=True)
    rise = 100 * scouted.importance / (scouted.error or 1)
    return {
        "out_of_bag_rmse": scouted.error**0.5,
        "mse_increase_percent": dict(zip(rows.names, rise.tolist(), strict=True)),
    }
