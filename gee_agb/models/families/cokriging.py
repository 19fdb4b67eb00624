"""Ordinary cokriging, with the features as covariates at the plots and at the pixel itself."""

from typing import Any

import numpy as np

from gee_agb.models import variograms
from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.families.search import across_folds, best_of
from gee_agb.models.predictors import Cokriging
from gee_agb.models.regression import independent
from gee_agb.models.rows import Rows, standard, target_scale
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats

VARIOGRAM_ROWS = 2000
# Of a factor's sill. It keeps smooth models and repeated locations solvable, and stops a factor
# that is all but certain from outweighing the rest.
LEAST_NUGGET = 0.05


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.cokriging
    sample = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(sample.place, sample.y[:, None])
    trials, table = [], []
    for name in [given.variogram] if given.variogram else variograms.MODELS:
        curve = variograms.fit_variogram(name, lags)
        parameters = {"variogram": name, "range_m": curve.range_m, "neighbours": given.neighbours}
        held_out = fit(rows, parameters).predict(rows.pixels, rows.place, rows.units)
        trials.append(Tuned(parameters, held_out))
        ratio = 1 - curve.nugget / curve.sill if curve.sill else 0.0
        scores = {"structural_ratio": ratio, "rmse": rows.loss(held_out) ** 0.5}
        scores["r2"] = 1 - rows.loss(held_out) / target_scale(rows.y[rows.scored])[1] ** 2
        table.append({"model": name} | curve._asdict() | scores)
    # Those trials fitted the covariances to every row, which would flatter this family.
    return across_folds(rows, fit, best_of(rows, trials).parameters | {"variograms": table})


def fit(rows: Rows, parameters: Parameters) -> Cokriging:
    values = np.column_stack([rows.y, rows.x])
    whitening = _whitening(rows)
    sample = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(sample.place, np.column_stack([sample.y, sample.x]) @ whitening.T)

    # Whitened, the sills are the identity, so each lag is I - structure * correlation. Clipping
    # the eigenvalues of the least-squares answer gives the best structure that is a valid one.
    shape = variograms.correlation(parameters["variogram"], lags.distance / parameters["range_m"])
    covariance = np.eye(len(whitening)) - lags.semivariance
    structure = np.tensordot(lags.weights * shape, covariance, 1)
    sills, axes = np.linalg.eigh(structure / (lags.weights @ shape**2 + 1e-300))
    nuggets = np.clip(1 - sills, LEAST_NUGGET, 1)
    return from_factors(values, rows.place, axes.T @ whitening, nuggets, parameters)


def from_factors(
    values: Floats, place: Floats, unmixing: Floats, nuggets: Floats, parameters: Parameters
) -> Cokriging:
    """`unmixing` turns the target and columns in `values` into independent factors of sill 1."""
    centre = values.mean(axis=0)
    return Cokriging(
        centre=centre,
        unmixing=unmixing,
        nuggets=nuggets,
        factors=unmixing @ (values - centre).T,
        places=place.T,
        range_m=parameters["range_m"],
        correlation=variograms.table(parameters["variogram"]),
        neighbours=min(parameters["neighbours"], len(values)),
    )


def describe(rows: Rows, parameters: Parameters, predictor: Cokriging) -> dict[str, Any]:
    sample = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(sample.place, sample.y[:, None])
    return {
        "lags": {
            "distance_m": lags.distance.tolist(),
            "pairs": lags.pairs.tolist(),
            "semivariance": lags.semivariance[:, 0, 0].tolist(),
        }
    }


def _whitening(rows: Rows) -> Floats:
    """Turns the target and the columns that are not redundant into uncorrelated variables."""
    used = np.append(0, 1 + independent(rows.x))
    values = np.column_stack([rows.y, rows.x])[:, used]
    centre, scale = standard(values)
    scale[0] = scale[0] or 1.0
    z = (values - centre) * scale
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    whitening = np.zeros((len(used), rows.width + 1))
    whitening[:, used] = axes.T / np.sqrt(np.maximum(variances, 1e-10))[:, None] * scale
    return whitening
