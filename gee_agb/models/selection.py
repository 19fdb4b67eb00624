"""Variable selection. Each method takes rows and settings, and gives the columns to keep.

A new method is a function, a row of `METHODS` at the end, and its name in `settings.Method`. The
studies named here are those that docs/models.md lists.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gee_agb.geo.grid import Indices
from gee_agb.kernels.trees import LEAF
from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows, standardised, target_scale
from gee_agb.models.families.boosting import fit_xgboost
from gee_agb.models.families.forests import OutOfBagForest
from gee_agb.models.families.nonlinear import SVR_MAX_ITERATIONS, SVR_TUNING_ROWS
from gee_agb.models.families.tuning import across_folds
from gee_agb.models.regression import least_squares, p_value
from gee_agb.models.settings import SelectionSettings

ONE_BY_ONE = 30  # from this many columns down, elimination drops one at a time

ROWS_PER_TERM = 5  # the fewest that a regression may have

RANKING_FORESTS = 20
JUDGING_FORESTS = 10
MOST_PRUNINGS = 12

XGB_PARAMETERS = {"trees": 30, "depth": 3, "learning_rate": 0.15, "min_leaf": 5}
XGB_TOLERANCE = 1.02  # of the least squared error so far; a smaller rise is noise
XGB_PATIENCE = 3  # rounds in a row, since one may be worse by chance


def subset_sizes(width: int, keep: int | None = None) -> list[int]:
    """From `width` down to `keep` or 1: a tenth fewer each time while large, then one fewer."""
    steps = [width]
    while steps[-1] > (keep or 1):
        fewer = steps[-1] // 10 if steps[-1] > ONE_BY_ONE else 1
        steps.append(max(steps[-1] - fewer, keep or 1))
    return steps


def ranked(importance: Floats) -> Indices:
    """The columns in order, most important first."""
    return np.argsort(-importance, kind="stable")


def eliminate(
    width: int, keep: int | None, assess: Callable[[Indices], tuple[float, Floats]]
) -> Indices:
    """Drop the least important columns in turn, and return the set of least error.

    `assess` gives the error of some columns, and the importance of each.
    """
    best = columns = np.arange(width)
    least = np.inf
    for size in subset_sizes(width, keep):
        columns = columns[:size]
        error, importance = assess(columns)
        if error <= least or keep:
            best, least = columns, error
        columns = columns[ranked(importance)]
    return best


def correlations(rows: Rows) -> Floats:
    """Of each column with the target."""
    return standardised(rows.y[:, None])[:, 0] @ standardised(rows.x) / len(rows)


def correlation_tests(rows: Rows) -> tuple[Floats, Floats]:
    """Pearson's r of each column with the target, and its two-sided p."""
    r, freedom = correlations(rows), len(rows) - 2
    return r, p_value(r * np.sqrt(freedom / np.maximum(1 - r**2, 1e-12)), freedom)


def screen(rows: Rows, settings: SelectionSettings) -> Indices:
    """The Zhejiang study's screening: significant correlates, the strongest of any similar."""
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


def redundancy(rows: Rows, settings: SelectionSettings) -> Indices:
    # With nearly as many terms as rows, any column would be predicted by the others.
    """The Hunan study's selection for its regression: Hmisc's `redun`, then VIF and p."""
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
    basis = standardised(np.column_stack([x, *map(_spline_term, x.T)]))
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


def _spline_term(x: Floats) -> Floats:
    """The non-linear term of a restricted cubic spline with three knots; 0 if they coincide."""
    a, b, c = np.quantile(x, [0.1, 0.5, 0.9])
    if not a < b < c or len(np.unique(x)) < 3:
        return np.zeros(len(x))
    past_a, past_b, past_c = (np.maximum(x - knot, 0) ** 3 for knot in (a, b, c))
    return past_a - (past_b * (c - a) - past_c * (b - a)) / (c - b)


def rf_backward(rows: Rows, settings: SelectionSettings) -> Indices:
    """Eliminate by a random forest's permutation importance, measured after each removal."""
    forest = OutOfBagForest(rows)

    def assess(columns: Indices) -> tuple[float, Floats]:
        grown = forest.grow(settings.trees, columns, permute=True)
        return grown.error, grown.importance

    return eliminate(rows.width, settings.keep, assess)


def rf_permutation(rows: Rows, settings: SelectionSettings) -> Indices:
    """Rank columns once by a large forest's permutation importance, and keep the best few."""
    forest = OutOfBagForest(rows)
    order = ranked(forest.grow(4 * settings.trees, permute=True).importance)
    if settings.keep:
        return order[: settings.keep]
    errors = {
        size: forest.grow(settings.trees, order[:size]).error for size in subset_sizes(rows.width)
    }
    return order[: min(reversed(errors), key=errors.__getitem__)]


def vsurf(rows: Rows, settings: SelectionSettings) -> Indices:
    """VSURF (Genuer, Poggi and Tuleau-Malot 2015), with the defaults of the R package's 1.2."""
    forest = OutOfBagForest(rows)
    trees = settings.trees if len(rows) <= 2000 else max(25, settings.trees // 5)

    def errors(columns: Indices) -> Floats:
        runs = range(JUDGING_FORESTS)
        return np.array([forest.grow(max(10, trees // 5), columns, run=run).error for run in runs])

    # Thresholding: drop what is no more important than the noise in a useless column's importance.
    runs = [forest.grow(trees, permute=True, run=run).importance for run in range(RANKING_FORESTS)]
    importance = np.mean(runs, axis=0)
    order = ranked(importance)
    noise = _vsurf_threshold(np.std(runs, axis=0, ddof=1)[order])
    order = order[: max(1, np.count_nonzero(importance >= noise))]

    # Interpretation: the fewest leading columns that come within one SD of the least error.
    counts = subset_sizes(len(order))[::-1]
    nested = np.array([errors(order[:count]) for count in counts])
    means = nested.mean(axis=1)
    chosen = int(np.argmax(means <= means.min() + nested[means.argmin()].std(ddof=1)))
    if chosen == len(counts) - 1:
        return order

    # Prediction: of those, each must lower the error by more than a rejected column changes it.
    jump = np.abs(np.diff(means[chosen:])).mean()
    kept, error = order[:1], means[0]
    for column in order[1 : counts[chosen]]:
        if error - (lower := errors(np.append(kept, column)).mean()) > jump:
            kept, error = np.append(kept, column), lower
    return kept


def _vsurf_threshold(spreads: Floats) -> float:
    """The least value of a regression tree of `spreads` on rank, pruned by cross-validation."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    rank = np.arange(len(spreads), dtype=np.float32)[:, None]
    scale = spreads.max() or 1.0
    values, fold = spreads / scale, np.arange(len(spreads)) % 10

    def fitted(pruning: float, train: np.ndarray) -> Floats:
        return (
            DecisionTreeRegressor(ccp_alpha=pruning).fit(rank[train], values[train]).predict(rank)
        )

    def error(pruning: float) -> float:
        misses = [(fitted(pruning, fold != one) - values)[fold == one] for one in np.unique(fold)]
        return float(np.sum(np.concatenate(misses) ** 2))

    with config_context(skip_parameter_validation=True):
        path = DecisionTreeRegressor().cost_complexity_pruning_path(rank, values).ccp_alphas
        prunings = np.unique(np.quantile(path.clip(0), np.linspace(0, 1, MOST_PRUNINGS) ** 0.5))
        return float(fitted(min(prunings[::-1], key=error), fold >= 0).min() * scale)


XGB_PARAMETERS |= {
    "row_share": 1,
    "column_share": 1,
}  # so that chance adds nothing to a round's error


def split_frequency(rows: Rows, settings: SelectionSettings) -> Indices:
    """The Qilian study's elimination of the columns that XGBoost splits on least often.

    The last tenth is dropped, round after round, until the cross-validated error rises.
    """
    kept = columns = np.arange(rows.width)
    least, worse = np.inf, 0
    while True:
        offered = rows.keep(columns)
        if not settings.keep:
            error = rows.loss(across_folds(offered, fit_xgboost, XGB_PARAMETERS).held_out)
            worse = worse + 1 if error > XGB_TOLERANCE * least else 0
            least = min(least, error)
        kept = kept if worse else columns
        if worse == XGB_PATIENCE or len(columns) <= (settings.keep or 1):
            return kept
        tested = fit_xgboost(offered, XGB_PARAMETERS).ensemble.feature
        order = ranked(np.bincount(tested[tested != LEAF], minlength=len(columns)).astype(float))
        columns = np.sort(columns[order[: max(after_one_round(len(columns)), settings.keep or 1)]])


def after_one_round(count: int) -> int:
    """A tenth fewer, rounded half up, which gives the study's 34, 31, 28, 25, 22."""
    return count - max(1, (count + 5) // 10)


def svm_rfe(rows: Rows, settings: SelectionSettings) -> Indices:
    """SVM-RFE (Guyon et al. 2002), as the Mount Tai study applies it to regression.

    It drops the column of least squared weight in a linear SVR on columns scaled to 0..1.
    """
    from sklearn.svm import SVR

    rows = rows.at_most(SVR_TUNING_ROWS)
    span = np.ptp(rows.x, axis=0)
    x = (rows.x - rows.x.min(axis=0)) / np.where(span > 0, span, 1)
    mean, spread = target_scale(rows.y)
    y = (rows.y - mean) / spread

    def fitted(table: Floats, targets: Floats) -> SVR:
        return SVR(kernel="linear", C=1.0, epsilon=0.1, max_iter=SVR_MAX_ITERATIONS).fit(
            table, targets
        )

    def assess(columns: Indices) -> tuple[float, Floats]:
        offered, held_out = x[:, columns], np.zeros(len(rows))
        for train, test in [] if settings.keep else rows.folds:
            machine = fitted(offered[train], y[train])
            held_out[test] = offered[test] @ machine.coef_[0] + machine.intercept_[0]
        return rows.loss(mean + spread * held_out), fitted(offered, y).coef_[0] ** 2

    return eliminate(rows.width, settings.keep, assess)


class SelectionMethod(NamedTuple):
    choose: Callable[[Rows, SelectionSettings], Indices]  # gives the columns to keep
    library: str | None = None  # what it imports when it runs


# The keys are the names in `settings.Method`.
METHODS = {
    "correlation": SelectionMethod(screen),
    "stepwise": SelectionMethod(stepwise),
    "redundancy": SelectionMethod(redundancy),
    "vsurf": SelectionMethod(vsurf, "sklearn.tree"),
    "rf-backward": SelectionMethod(rf_backward),
    "rf-permutation": SelectionMethod(rf_permutation),
    "xgb-frequency": SelectionMethod(split_frequency, "xgboost"),
    "svm-rfe": SelectionMethod(svm_rfe, "sklearn.svm"),
}


def select(rows: Rows, names: Sequence[str], settings: SelectionSettings) -> Indices:
    """Run the methods in turn. One that keeps nothing leaves the best-correlated column."""
    kept = np.arange(rows.width)
    for name in names:
        if len(kept) > 1:
            offered = rows.keep(kept)
            chosen = np.sort(METHODS[name].choose(offered, settings))
            kept = kept[chosen if len(chosen) else [np.abs(correlations(offered)).argmax()]]
    return kept
