"""Extremely randomised trees (Geurts et al. 2006), which are smoother than a random forest."""

from sklearn.tree import ExtraTreeRegressor

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.forest import fit_forest, tune_forest
from gee_agb.models.predictors import TreeSum
from gee_agb.models.rows import Rows
from gee_agb.models.settings import TrainSettings


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    return tune_forest(rows, settings.extratrees, extra=True, alone="extratrees" in settings.model)


def fit(rows: Rows, parameters: Parameters) -> TreeSum:
    return fit_forest(rows, parameters, ExtraTreeRegressor, bootstrap=False)
