"""Each tree's biomass or volume, from its measurements and its species' equation."""

import logging

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells
from gee_agb.plots.allometry import Allometry, Equation, set_names
from gee_agb.plots.checks import measurements, rows_text
from gee_agb.plots.heights import estimate_heights
from gee_agb.plots.reading import find_column, given_or_found, matching_columns
from gee_agb.plots.settings import TreeSettings

log = logging.getLogger(__name__)

_WOOD_DENSITIES = (0.08, 1.39)


def equations_for(species: pd.Series, allometry: Allometry) -> dict[str, Equation]:
    """The equation of each species that is present. All must have one, of one quantity."""
    counts = species.value_counts()
    choices = {name: allometry.choose(name) for name in counts.index[counts > 0]}
    if unknown := [name for name, equation in choices.items() if equation is None]:
        named = (
            f"{n} ({counts[n]:,}, first in row {(species == n).idxmax()})" for n in unknown[:30]
        )
        more = f" and {len(unknown) - 30:,} more" * (len(unknown) > 30)
        raise PlotError(
            f"No equation covers these trees: {listing(named, 30)}{more}. Give each another "
            f'species\' equation or a formula, as in --equation "{unknown[0]}=Quercus", or all '
            f'of them one, as in --equation "*=Quercus"; or choose a set with --equation '
            f"{listing(set_names())}; or name a column of each tree's value with --target."
        )
    chosen = {name: equation for name, equation in choices.items() if equation}
    by_quantity = {equation.unit.target: name for name, equation in chosen.items()}
    if len(by_quantity) > 1:
        first, second = by_quantity.values()
        raise PlotError(
            f"The equations for {first} and {second} give volume and biomass, which cannot be "
            "added. Choose equations of one kind with --equation, or --exclude some trees."
        )
    return chosen


def tree_values(
    table: pd.DataFrame, trees: pd.DataFrame, equations: dict[str, Equation], settings: TreeSettings
) -> pd.DataFrame:
    """`value` in Mg or m³, and `height_m` with the gaps filled if an equation needs them.

    `trees` has `plot_id`, `species`, `dbh_cm` and `height_m` for the rows of `table` that count.
    """
    names = {name for equation in equations.values() for name in equation.formula.names}
    tall = [s for s, equation in equations.items() if {"H", "h"} & set(equation.formula.names)]
    if (gaps := trees["height_m"].isna() & trees["species"].isin(tall)).any():
        estimates = estimate_heights(
            *(trees[n] for n in ("dbh_cm", "height_m", "species", "plot_id"))
        )
        trees = trees.assign(height_m=trees["height_m"].mask(gaps, estimates))
        log.info("%s missing heights come from a height-diameter curve.", f"{gaps.sum():,}")
    variables = {name: _variable(name, table, trees, settings).to_numpy() for name in names}

    values = np.full(len(trees), np.nan)
    for equation in dict.fromkeys(equations.values()):
        its = [species for species, chosen in equations.items() if chosen is equation]
        rows = np.flatnonzero(trees["species"].isin(its))
        given = {name: variables[name][rows] for name in equation.formula.names}
        values[rows] = equation.evaluate(given)
        log.info("%s: %s trees of %s.", equation.name, f"{len(rows):,}", listing(its, 4))
        if "H" in given:
            falling = equation.evaluate(given | {"H": given["H"] + 0.01}) < values[rows]
            if falling.any():
                log.warning(
                    "%s falls as height grows, so it is outside its range for %s.",
                    *(equation.name, rows_text(trees.index[rows[falling]])),
                )
    return trees.assign(value=values, height_estimated=gaps)


def _variable(
    name: str, table: pd.DataFrame, trees: pd.DataFrame, settings: TreeSettings
) -> pd.Series:
    match name.upper():
        case "D" | "DBH":
            return trees["dbh_cm"]
        case "H":
            return trees["height_m"]
        case "WD" | "RHO":
            return _wood_densities(table, trees["plot_id"], settings)
        case "A" if name == "A":  # `a` is more likely a coefficient left unfilled
            ages = _column_or_number(table, settings.age, "age", "--age")
            return ages.where(ages > 0)[trees.index]
    if not matching_columns(table, name):
        raise PlotError(
            f"The formula uses '{name}', which is not D, H, WD, A or a column of the tree list. "
            "Write each coefficient as a number."
        )
    return measurements(table[find_column(table, name, "--equation")])[trees.index]


def _wood_densities(table: pd.DataFrame, plots: pd.Series, settings: TreeSettings) -> pd.Series:
    values = _column_or_number(table, settings.wood_density, "wood_density", "--wood-density")
    values = values[plots.index]
    if values.median() > 50:
        log.info("Wood densities are read as kg/m3.")
        values = values / 1000
    values = values.where(values.between(*_WOOD_DENSITIES))
    if values.isna().all():
        raise PlotError("No wood density lies between 0.08 and 1.39 g/cm3. Check --wood-density.")
    if (gaps := values.isna()).any():
        log.warning(
            "Missing or impossible wood densities take their plot's mean: %s.", rows_text(gaps)
        )
    return values.fillna(values.groupby(plots, observed=True).transform("mean"))


def _column_or_number(table: pd.DataFrame, given: str | None, role: str, flag: str) -> pd.Series:
    if given and (number := cells.readings(given)) and not matching_columns(table, given):
        return pd.Series(min(number.values()), index=table.index)
    column = given_or_found(table, given, role, flag)
    if column is None:
        what = role.replace("_", " ")
        raise PlotError(f"The equation needs each tree's {what}. Give {flag} a column or a number.")
    return measurements(table[column])
