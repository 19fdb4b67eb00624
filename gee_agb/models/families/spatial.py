"""The families that use the plots' locations: geographically weighted regression, and cokriging.

GWR has the kernels and criteria of GWR4. Cokriging is ordinary cokriging, with the features as
covariates at the plots and at the pixel itself.
"""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial import KDTree

from gee_agb.geo.grid import Indices
from gee_agb.models import variograms
from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows, standard, target_scale
from gee_agb.models.families.tuning import Parameters, Tuned, across_folds, best_of
from gee_agb.models.predictors import NO_GROUPS, Cokriging, Gwr
from gee_agb.models.regression import independent, least_squares
from gee_agb.models.settings import TrainSettings

SCAN_STEPS = 7  # bandwidths in the coarse scan
BANDWIDTH_ROWS = 4000  # a larger table's bandwidth is chosen on a subset

VARIOGRAM_ROWS = 2000
# Of a factor's sill. It keeps smooth models and repeated locations solvable, and stops a factor
# that is all but certain from outweighing the rest.
LEAST_NUGGET = 0.05


def tune_gwr(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.gwr
    parameters: Parameters = {"kernel": given.kernel, "adaptive": given.adaptive}
    if given.bandwidth is None:
        parameters |= {"criterion": given.criterion} | search_bandwidth(
            rows, parameters, given.criterion
        )
    else:
        parameters["bandwidth"] = given.bandwidth
    return Tuned(parameters, _gwr_at_plots(fit_gwr(rows, parameters), rows, rows.group_ids)[0])


def fit_gwr(rows: Rows, parameters: Parameters) -> Gwr:
    centre, scale = standard(rows.x)
    z = (rows.x - centre) * scale
    overall = least_squares(z, rows.y)
    # A column that adds nothing to the others is zeroed, so that no local fit takes it up.
    scale = scale * np.isin(np.arange(rows.width), overall.used)
    bandwidth = parameters["bandwidth"]
    return Gwr(
        centre=centre,
        scale=scale,
        overall=np.append(overall.estimates[0], overall.slopes(rows.width)),
        design=np.column_stack([np.ones(len(rows)), (rows.x - centre) * scale]),
        residuals=overall.residuals,
        places=rows.place.T,
        gaussian=parameters["kernel"] == "gaussian",
        adaptive=parameters["adaptive"],
        bandwidth=max(2, min(bandwidth, len(rows))) if parameters["adaptive"] else bandwidth,
    )


def search_bandwidth(rows: Rows, parameters: Parameters, criterion: str) -> Parameters:
    """The best bandwidth, whether it lies at a limit of the search, and all that were tried."""
    subset = rows.at_most(BANDWIDTH_ROWS)
    low, high = _bandwidth_limits(subset, parameters)
    widest = fit_gwr(subset, parameters | {"bandwidth": high})
    tried: dict[int, float] = {}

    def judge(logarithm: float) -> float:
        bandwidth = round(math.exp(logarithm))
        if bandwidth not in tried:
            model = widest.model_copy(update={"bandwidth": float(bandwidth)})
            tried[bandwidth] = gwr_criteria(model, subset, criterion == "cv")[criterion]
        return tried[bandwidth]

    # A coarse scan first, because the criterion often has more than one dip.
    scan = np.linspace(math.log(high), math.log(low), SCAN_STEPS)
    at = int(np.argmin([judge(step) for step in scan]))
    dip = scan[min(at + 1, SCAN_STEPS - 1)], scan[max(at - 1, 0)]
    with np.errstate(invalid="ignore"):  # AICc is infinite where the bandwidth is too narrow
        minimize_scalar(judge, bounds=dip, options={"xatol": 0.005})
    best = min(tried, key=lambda bandwidth: tried[bandwidth])
    grown = len(rows) / len(subset) if parameters["adaptive"] else 1
    return {
        "bandwidth": round(best * grown),
        "at_limit": "upper" if best == max(tried) else "lower" if best == min(tried) else None,
        "search": [
            [round(one * grown), tried[one]] for one in sorted(tried) if tried[one] < math.inf
        ],
    }


def gwr_criteria(model: Gwr, rows: Rows, cross_validate: bool) -> dict[str, float]:
    if cross_validate:
        errors = rows.y - _gwr_at_plots(model, rows, rows.group_ids)[0]
        return {"cv": float(np.mean(errors[rows.is_plot] ** 2))}
    fitted, leverage = _gwr_at_plots(model, rows)
    count, trace = len(rows), float(leverage.sum())
    variance = float(np.mean((rows.y - fitted) ** 2)) + 1e-300
    deviance = count * (math.log(2 * math.pi * variance) + 1)
    spare = count - trace - 2
    return {
        "effective_parameters": trace,
        "aic": deviance + 2 * (trace + 1),
        "aicc": deviance + 2 * (trace + 1) * count / spare if spare > 0 else math.inf,
        "bic": deviance + (trace + 1) * math.log(count),
    }


def describe_gwr(rows: Rows, parameters: Parameters, predictor: Gwr) -> dict[str, Any]:
    local = predictor.coefficients(rows.place)
    summaries: dict[str, Any] = {"min": np.min, "mean": np.mean, "max": np.max, "sd": np.std}
    return gwr_criteria(predictor, rows, cross_validate=False) | {
        "fallbacks": int(predictor.fit_at(rows.place).fell_back.sum()),
        "coefficients": [
            {"term": name} | {key: float(summary(values)) for key, summary in summaries.items()}
            for name, values in zip(("intercept", *rows.names), local, strict=True)
        ],
    }


def _gwr_at_plots(model: Gwr, rows: Rows, groups: Indices = NO_GROUPS) -> tuple[Floats, Floats]:
    """The prediction and the leverage at each plot."""
    local = model.fit_at(rows.place, own=True, groups=groups)
    # A plot that keeps the global fit has that fit's leverage, on average.
    leverage = np.where(local.leverage > 0, local.leverage, (rows.width + 1) / len(rows))
    return (model.design * local.coefficients.T).sum(axis=1), leverage


def _bandwidth_limits(rows: Rows, parameters: Parameters) -> tuple[float, float]:
    """From the smallest neighbourhood that can carry the coefficients to one that is global."""
    fewest = 2 * (rows.width + 1) + (20 if parameters["kernel"] == "bisquare" else 4)
    fewest = min(fewest, len(rows))
    if parameters["adaptive"]:
        return max(fewest, 2), max(len(rows), 2)
    reach = KDTree(rows.place).query(rows.place, [fewest])[0]
    span = float(np.linalg.norm(np.ptp(rows.place, axis=0)))
    low = max(float(np.median(reach)), span / 1000, 2)
    return low, max(2 * span, low)


def tune_cokriging(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.cokriging
    subset = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(subset.place, subset.y[:, None])
    trials, table = [], []
    for name in [given.variogram] if given.variogram else variograms.MODELS:
        curve = variograms.fit_variogram(name, lags)
        parameters = {"variogram": name, "range_m": curve.range_m, "neighbours": given.neighbours}
        held_out = fit_cokriging(rows, parameters).predict(rows.pixels, rows.place, rows.group_ids)
        trials.append(Tuned(parameters, held_out))
        ratio = 1 - curve.nugget / curve.sill if curve.sill else 0.0
        scores = {"structural_ratio": ratio, "rmse": rows.loss(held_out) ** 0.5}
        scores["r2"] = 1 - rows.loss(held_out) / target_scale(rows.y[rows.scored])[1] ** 2
        table.append({"model": name} | curve._asdict() | scores)
    # Those trials fitted the covariances to every row, so their held-out error is too low.
    return across_folds(
        rows, fit_cokriging, best_of(rows, trials).parameters | {"variograms": table}
    )


def fit_cokriging(rows: Rows, parameters: Parameters) -> Cokriging:
    values = np.column_stack([rows.y, rows.x])
    whitening = _whitening(rows)
    subset = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(subset.place, np.column_stack([subset.y, subset.x]) @ whitening.T)

    # Whitened, the sills are the identity, so each lag is I - structure * correlation. Clipping
    # the eigenvalues of the least-squares answer gives the best structure that is a valid one.
    shape = variograms.correlation(parameters["variogram"], lags.distance / parameters["range_m"])
    covariance = np.eye(len(whitening)) - lags.semivariance
    structure = np.tensordot(lags.weights * shape, covariance, 1)
    sills, axes = np.linalg.eigh(structure / (lags.weights @ shape**2 + 1e-300))
    nuggets = np.clip(1 - sills, LEAST_NUGGET, 1)
    return cokriging_from_factors(values, rows.place, axes.T @ whitening, nuggets, parameters)


def cokriging_from_factors(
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


def describe_cokriging(rows: Rows, parameters: Parameters, predictor: Cokriging) -> dict[str, Any]:
    subset = rows.at_most(VARIOGRAM_ROWS)
    lags = variograms.empirical(subset.place, subset.y[:, None])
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
