"""The errors of trees' values, by first-order propagation, for equations that publish theirs."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots.design import EQUATION_ERROR, PLOT_ERROR, equation_columns
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.tree_lists.allometry import Equation
from gee_agb.tables.cells import readings
from gee_agb.tables.read import find_column, matching_columns
from gee_agb.tables.status import measurements, rows_text

OWN_ERROR = "own_error"  # a tree's, which no other tree shares
STEP = 1e-4
# For each variable of a formula: its column of the trees, and the setting that gives its error.
MEASURED = {
    "D": ("dbh_cm", "dbh_error"),
    "H": ("height_m", "height_error"),
    "WD": ("wood_density", "wood_density_error"),
}


def error_columns(table: pd.DataFrame, options: TreeSettings) -> tuple[str, ...]:
    typed = filter(None, (getattr(options, key) for _, key in MEASURED.values()))
    return tuple(name for one in typed for name in matching_columns(table, one))


def tree_errors(
    table: pd.DataFrame, trees: pd.DataFrame, equations: Collection[Equation], options: TreeSettings
) -> dict[str, pd.Series]:
    """Standard errors of the `value` of these trees: each one's own, and those that all share.

    There are none unless one equation with a published covariance covers every tree. The error of
    only some trees would pass for that of all.
    """
    equation = next(iter(equations))
    given = {name: pair for name, pair in MEASURED.items() if getattr(options, pair[1])}
    if equation.fit is None or any(one is not equation for one in equations):
        if given:
            raise PlotError(
                "Measurement errors can be used only with chave2014, because only that equation "
                "has a published error to add them to. Leave them out, and give the whole error "
                "with --equation-error."
            )
        return {}
    (intercept, slope), covariance, scatter = equation.fit
    value = trees["value"]
    size = (np.log(value.where(value > 0) / equation.unit.factor) - intercept) / slope
    # With a root of the covariance, each row is the effect of one independent error.
    shared = np.linalg.cholesky(covariance).T @ [value, value * size.fillna(0)]
    variance = value**2 * np.expm1(scatter**2)
    values = {name: trees[MEASURED[name][0]] for name in equation.formula.names}
    for name, (_, key) in given.items():
        rise = (equation.evaluate(values | {name: values[name] + STEP}) - value) / STEP
        variance += (rise * _errors(table.loc[trees.index], getattr(options, key), key)) ** 2
    errors = {
        f"{EQUATION_ERROR}_{n}": pd.Series(one, trees.index) for n, one in enumerate(shared, 1)
    }
    return {OWN_ERROR: variance**0.5} | errors


def plot_errors(
    trees: pd.DataFrame, stems_ha: pd.Series, total: Callable[[pd.Series], pd.Series]
) -> dict[str, pd.Series]:
    """Shared errors add up over a plot's trees, and their own add in squares."""
    if OWN_ERROR not in trees:
        return {}
    shared = {name: total(trees[name] * stems_ha) for name in equation_columns(trees)}
    own = total(((trees[OWN_ERROR] * stems_ha) ** 2 / trees["stems"]).fillna(0))
    return {PLOT_ERROR: (own + sum(one**2 for one in shared.values())) ** 0.5} | shared


def _errors(table: pd.DataFrame, typed: str, key: str) -> pd.Series:
    flag = f"--{key.replace('_', '-')}"
    if (number := readings(typed)) and not matching_columns(table, typed):
        errors = pd.Series(min(number.values()), table.index)
    else:
        errors = measurements(table[find_column(table, typed, flag)])
    if (faulty := ~(errors >= 0)).any():
        raise PlotError(f"{flag} must be a number of 0 or more. Correct {rows_text(faulty)}.")
    return errors
