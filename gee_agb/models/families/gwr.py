"""Geographically weighted regression, with GWR4's kernels and criteria."""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial import KDTree

from gee_agb.models.families.base import Parameters, Tuned
from gee_agb.models.predictors import NO_UNITS, Gwr
from gee_agb.models.regression import least_squares
from gee_agb.models.rows import Rows, standard
from gee_agb.models.settings import TrainSettings
from gee_agb.models.stored import Floats, Indices

SCAN_STEPS = 7
JUDGED_ROWS = 4000  # a larger table's criteria come from a sample of its plots


def tune(rows: Rows, settings: TrainSettings) -> Tuned:
    given = settings.gwr
    parameters: Parameters = {"kernel": given.kernel, "adaptive": given.adaptive}
    if given.bandwidth is None:
        parameters |= {"criterion": given.criterion} | search(rows, parameters, given.criterion)
    else:
        parameters["bandwidth"] = given.bandwidth
    return Tuned(parameters, _at_plots(fit(rows, parameters), rows, rows.units)[0])


def fit(rows: Rows, parameters: Parameters) -> Gwr:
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


def search(rows: Rows, parameters: Parameters, criterion: str) -> Parameters:
    """The best bandwidth, whether it lies at a limit of the search, and all that were tried."""
    sample = rows.at_most(JUDGED_ROWS)
    low, high = _limits(sample, parameters)
    widest = fit(sample, parameters | {"bandwidth": high})
    tried: dict[int, float] = {}

    def judge(logarithm: float) -> float:
        bandwidth = round(math.exp(logarithm))
        if bandwidth not in tried:
            model = widest.model_copy(update={"bandwidth": float(bandwidth)})
            tried[bandwidth] = criteria(model, sample, criterion == "cv")[criterion]
        return tried[bandwidth]

    # A coarse scan first, because the criterion often has more than one dip.
    scan = np.linspace(math.log(high), math.log(low), SCAN_STEPS)
    at = int(np.argmin([judge(step) for step in scan]))
    dip = scan[min(at + 1, SCAN_STEPS - 1)], scan[max(at - 1, 0)]
    with np.errstate(invalid="ignore"):  # AICc is infinite where the bandwidth is too narrow
        minimize_scalar(judge, bounds=dip, options={"xatol": 0.005})
    best = min(tried, key=lambda bandwidth: tried[bandwidth])
    grown = len(rows) / len(sample) if parameters["adaptive"] else 1
    return {
        "bandwidth": round(best * grown),
        "at_limit": "upper" if best == max(tried) else "lower" if best == min(tried) else None,
        "search": [
            [round(one * grown), tried[one]] for one in sorted(tried) if tried[one] < math.inf
        ],
    }


def criteria(model: Gwr, rows: Rows, cross_validate: bool) -> dict[str, float]:
    if cross_validate:
        errors = rows.y - _at_plots(model, rows, rows.units)[0]
        return {"cv": float(np.mean(errors[rows.is_plot] ** 2))}
    fitted, leverage = _at_plots(model, rows)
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


def describe(rows: Rows, parameters: Parameters, predictor: Gwr) -> dict[str, Any]:
    local = predictor.coefficients(rows.place)
    summaries: dict[str, Any] = {"min": np.min, "mean": np.mean, "max": np.max, "sd": np.std}
    return criteria(predictor, rows, cross_validate=False) | {
        "fallbacks": int(predictor.fit_at(rows.place).fell_back.sum()),
        "coefficients": [
            {"term": name} | {key: float(summary(values)) for key, summary in summaries.items()}
            for name, values in zip(("intercept", *rows.names), local, strict=True)
        ],
    }


def _at_plots(model: Gwr, rows: Rows, units: Indices = NO_UNITS) -> tuple[Floats, Floats]:
    """The prediction and the leverage at each plot."""
    local = model.fit_at(rows.place, own=True, units=units)
    # A plot that keeps the global fit has that fit's leverage, on average.
    leverage = np.where(local.leverage > 0, local.leverage, (rows.width + 1) / len(rows))
    return (model.design * local.coefficients.T).sum(axis=1), leverage


def _limits(rows: Rows, parameters: Parameters) -> tuple[float, float]:
    """From the smallest neighbourhood that can carry the coefficients to one that is global."""
    fewest = 2 * (rows.width + 1) + (20 if parameters["kernel"] == "bisquare" else 4)
    fewest = min(fewest, len(rows))
    if parameters["adaptive"]:
        return max(fewest, 2), max(len(rows), 2)
    reach = KDTree(rows.place).query(rows.place, [fewest])[0]
    span = float(np.linalg.norm(np.ptp(rows.place, axis=0)))
    low = max(float(np.median(reach)), span / 1000, 2)
    return low, max(2 * span, low)
