"""Ordinary least squares and its tests."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import stdtr

from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Floats
from gee_agb.models.data import standard, standardised

# A column counts as a linear combination of earlier ones if they explain all but this share of its
# spread. Exact ones, such as the tasseled cap, leave a little because columns are float32.
ALIASED = 1e-4


class LeastSquares(NamedTuple):
    used: Indices  # the columns that are not constant, or sums of earlier ones
    estimates: Floats  # the intercept, then one for each used column
    errors: Floats
    vif: Floats
    residuals: Floats
    leverage: Floats
    freedom: int

    @property
    def t_values(self) -> Floats:
        return self.estimates / np.maximum(self.errors, 1e-300)

    @property
    def p_values(self) -> Floats:
        return p_value(self.t_values, self.freedom)

    def slopes(self, width: int) -> Floats:
        """One for every column, with 0 for those not used."""
        return np.bincount(self.used, self.estimates[1:], width).astype(np.float64)


def p_value(t: Floats | float, freedom: int) -> Floats:
    return 2 * stdtr(freedom, -np.abs(t))


def independent(x: Floats) -> Indices:
    """The columns that add something to those before them, leaving one degree of freedom."""
    basis = np.empty((min(x.shape), len(x)))
    used: list[int] = []
    for index, column in enumerate(standardised(x).T / np.sqrt(len(x))):
        known = basis[: len(used)]
        rest = column - (known @ column) @ known
        if (length := np.linalg.norm(rest)) > ALIASED and len(used) < len(x) - 2:
            basis[len(used)] = rest / length
            used.append(index)
    return np.array(used, np.intp)


def least_squares(x: Floats, y: Floats) -> LeastSquares:
    used, count = independent(x), len(y)
    centre, scale = standard(x[:, used])
    q, r = np.linalg.qr((x[:, used] - centre) * scale)
    inverse = solve_triangular(r, np.eye(len(used)))
    effects = q.T @ (y - y.mean())
    slopes = inverse @ effects * scale
    residuals = y - y.mean() - q @ effects
    freedom = max(count - len(used) - 1, 1)
    spread = (inverse**2).sum(axis=1)
    of_intercept = 1 / count + (((centre * scale) @ inverse) ** 2).sum()
    return LeastSquares(
        used=used,
        estimates=np.append(y.mean() - slopes @ centre, slopes),
        errors=np.sqrt(np.append(of_intercept, spread * scale**2) * (residuals**2).sum() / freedom),
        vif=spread * count,
        residuals=residuals,
        leverage=1 / count + (q**2).sum(axis=1),
        freedom=freedom,
    )
