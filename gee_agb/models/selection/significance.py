"""Selection by tests of linear association: the Zhejiang study's screening and stepwise."""

import numpy as np

from gee_agb.models.regression import p_value
from gee_agb.models.rows import Rows, standardised
from gee_agb.models.selection.elimination import ranked
from gee_agb.models.settings import SelectionSettings
from gee_agb.models.stored import Floats, Indices

ROWS_PER_TERM = 5


def correlations(rows: Rows) -> Floats:
    """Of each column with the target."""
    return standardised(rows.y[:, None])[:, 0] @ standardised(rows.x) / len(rows)


def correlation_tests(rows: Rows) -> tuple[Floats, Floats]:
    """Pearson's r of each column with the target, and its two-sided p."""
    r, freedom = correlations(rows), len(rows) - 2
    return r, p_value(r * np.sqrt(freedom / np.maximum(1 - r**2, 1e-12)), freedom)


def screen(rows: Rows, settings: SelectionSettings) -> Indices:
    """Keep significant correlates of the target and, of any that are alike, the strongest."""
    r, p = correlation_tests(rows)
    z = standardised(rows.x).T
    kept: list[int] = []
    for column in ranked(np.abs(r)):
        alike = np.abs(z[kept] @ z[column]) / len(rows) > settings.max_correlation
        if p[column] < settings.enter and not alike.any():
            kept.append(column)
    return np.array(kept, np.intp)


def stepwise(rows: Rows, settings: SelectionSettings) -> Indices:
    """Add the most significant column, drop any that is no longer so, and repeat.

    The correlation matrix is swept (Goodnight 1979), so no step refits anything.
    """
    z = standardised(np.column_stack([rows.x, rows.y]))
    swept = z.T @ z / len(rows)
    inside = np.zeros(rows.width, bool)
    for _ in range(4 * rows.width):  # a bound, in case `remove` is under `enter`
        pivots, unexplained = np.abs(swept.diagonal()[:-1]), max(swept[-1, -1], 1e-12)
        change = swept[:-1, -1] ** 2 / np.maximum(pivots, 1e-12)
        freedom = len(rows) - 1 - int(inside.sum())
        column = int(np.where(inside, change, np.inf).argmin())
        p = p_value(np.sqrt(change[column] * freedom / unexplained), freedom)
        if not inside.any() or p <= settings.remove:
            change[inside | (pivots < 1 / settings.max_vif)] = 0
            column = int(change.argmax())
            left = max(unexplained - change[column], 1e-12)
            p = p_value(np.sqrt(change[column] * (freedom - 1) / left), freedom - 1)
            if not p < settings.enter or inside.sum() >= len(rows) / ROWS_PER_TERM:
                break
        _sweep(swept, column, back=inside[column])
        inside[column] ^= True
    return np.flatnonzero(inside)


def _sweep(matrix: Floats, column: int, back: bool) -> None:
    pivot, edge = matrix[column, column], matrix[column].copy()
    matrix -= np.outer(edge, edge / pivot)
    matrix[column] = matrix[:, column] = (-edge if back else edge) / pivot
    matrix[column, column] = -1 / pivot
