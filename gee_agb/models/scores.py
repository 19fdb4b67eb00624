"""Scores of held-out predictions."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.stored import Frozen


class Scores(Frozen):
    """A score that is undefined, such as R² where every plot is alike, is None."""

    n: int
    r2: float | None
    adjusted_r2: float | None
    rmse: float
    relative_rmse: float | None  # per cent of the plots' mean
    normalised_rmse: float | None  # per cent of their range
    mae: float
    bias: float  # predicted less observed


class Validation(Scores):
    scheme: str
    description: str
    baseline: Scores  # of predicting each fold with the mean of the others
    has_skill: bool
    coverage: float | None  # of the 90% interval, each fold's made from the other folds
    by: dict[str, dict[str, Scores]]  # by column, then by class or band


class Compared(Frozen):
    model: str
    runs_on_server: bool
    eligible: bool
    chosen_share: float  # of the folds
    scores: Scores


def score(y: Floats, held_out: Floats, terms: int) -> Scores:
    """`held_out` has one row a repeat, with NaN where a plot was not tested. Errors are pooled."""
    tested = np.isfinite(held_out)
    observed = np.broadcast_to(y, held_out.shape)[tested]
    errors, count = held_out[tested] - observed, int(tested.any(axis=0).sum())
    rmse, span = math.sqrt(np.mean(errors**2)), np.ptp(observed)
    r2 = 1 - rmse**2 / observed.var() if span else None
    spare = count - terms - 1
    return Scores(
        n=count,
        r2=r2,
        adjusted_r2=1 - (1 - r2) * (count - 1) / spare if r2 is not None and spare > 0 else None,
        rmse=rmse,
        relative_rmse=100 * rmse / observed.mean() if observed.mean() > 0 else None,
        normalised_rmse=100 * rmse / span if span else None,
        mae=np.abs(errors).mean(),
        bias=errors.mean(),
    )


def score_groups(
    y: Floats, held_out: Floats, terms: int, groups: dict[str, dict[str, Indices]]
) -> dict[str, dict[str, Scores]]:
    """Scores for each column's named sets of rows."""
    return {
        column: {
            name: score(y[rows], held_out[:, rows], terms)
            for name, rows in named.items()
            if np.isfinite(held_out[:, rows]).any()
        }
        for column, named in groups.items()
    }


def round_breaks(values: Floats) -> list[float]:
    """Round numbers near the quartiles."""
    quartiles = np.quantile(values, [0.25, 0.5, 0.75])
    spread = quartiles[2] - quartiles[0] or np.ptp(values) or 1
    rounded = np.round(quartiles, -math.floor(math.log10(spread / 3)))
    return [limit for limit in np.unique(rounded).tolist() if values.min() < limit <= values.max()]


def band_names(breaks: Sequence[float]) -> list[str]:
    if not breaks:
        return ["all"]
    between = [f"{low:.7g} to {high:.7g}" for low, high in pairwise(breaks)]
    return [f"under {breaks[0]:.7g}", *between, f"{breaks[-1]:.7g} and over"]
