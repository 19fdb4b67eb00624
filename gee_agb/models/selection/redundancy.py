"""The Hunan study's selection for its regression: Hmisc's `redun`, then VIF and significance."""

import numpy as np

from gee_agb.models.regression import least_squares
from gee_agb.models.rows import Rows, standardised
from gee_agb.models.selection.elimination import ranked
from gee_agb.models.selection.significance import ROWS_PER_TERM, correlations
from gee_agb.models.settings import SelectionSettings
from gee_agb.models.stored import Floats, Indices


def redundancy(rows: Rows, settings: SelectionSettings) -> Indices:
    # With nearly as many terms as rows, any column would be predicted by the others.
    strongest = ranked(np.abs(correlations(rows)))
    kept = np.sort(strongest[: max(2, len(rows) // ROWS_PER_TERM)])
    kept = kept[not_redundant(rows.x[:, kept], settings.max_r2)]
    while len(kept):
        fitted = least_squares(rows.x[:, kept], rows.y)
        kept, p = kept[fitted.used], fitted.p_values[1:]
        if (fitted.vif > settings.max_vif).any():
            kept = np.delete(kept, fitted.vif.argmax())
        elif (p >= settings.enter).any():
            kept = np.delete(kept, p.argmax())
        else:
            break
    return kept


def not_redundant(x: Floats, max_r2: float) -> Indices:
    """Drop the column that splines of the others predict best, for as long as it and all those
    dropped before are predicted with an R² of `max_r2`."""
    width = x.shape[1]
    basis = standardised(np.column_stack([x, *map(_bend, x.T)]))
    products = basis.T @ basis / len(x) + 1e-10 * np.eye(2 * width)
    kept = np.flatnonzero(np.ptp(x, axis=0) > 0)
    dropped: list[int] = []

    def block(columns: Indices) -> tuple[Indices, Floats]:
        terms = np.append(columns, columns + width)
        return terms, products[np.ix_(terms, terms)]

    while len(kept) > 1:
        # The inverse of a column's 2 x 2 block of the precision is what the others leave of it.
        precision, count = np.linalg.inv(block(kept)[1]), len(kept)
        straight, bent = np.split(precision.diagonal(), 2)
        unexplained = 1 / (straight - precision.diagonal(count) ** 2 / bent)
        worst = int(unexplained.argmin())
        rest, gone = np.delete(kept, worst), [*dropped, kept[worst]]
        terms, among = block(rest)
        across = products[np.ix_(terms, np.array(gone))]
        if (across * np.linalg.solve(among, across)).sum(axis=0).min() < max_r2:
            break
        kept, dropped = rest, gone
    return kept


def _bend(x: Floats) -> Floats:
    """The non-linear term of a restricted cubic spline with three knots; 0 if they coincide."""
    a, b, c = np.quantile(x, [0.1, 0.5, 0.9])
    if not a < b < c or len(np.unique(x)) < 3:
        return np.zeros(len(x))
    past_a, past_b, past_c = (np.maximum(x - knot, 0) ** 3 for knot in (a, b, c))
    return past_a - (past_b * (c - a) - past_c * (b - a)) / (c - b)
