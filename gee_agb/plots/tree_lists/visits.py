"""Which plot each tree is in, and in which year: a plot may be measured once a year."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots.plots import id_columns_of, plots_of_trees
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.tree_lists.inventories import Inventory
from gee_agb.plots.years import survey_years, with_years
from gee_agb.tables.columns import candidates, fits
from gee_agb.tables.read import matching_columns


@dataclass(frozen=True)
class Visits:
    """Each measurement of a plot has a key, which is the plot's id if no plot has two."""

    of_trees: pd.Series  # the keys, as categories
    ids: pd.Series  # by key
    years: pd.Series | None  # by key
    id_columns: list[str]
    year_column: str | None


def visits_of(
    table: pd.DataFrame, settings: PlotSettings, options: TreeSettings, inventory: Inventory
) -> Visits:
    named = settings.id
    if not named and (own := inventory.columns.get("id")):
        parents = [name for name in inventory.parents if _varies(table[name], table[own[0]])]
        settings = replace(settings, id=",".join([*own, *parents]))
    elif not named and options.plot_table and (found := id_columns_of(table, settings)):
        settings = replace(settings, id=found[0])  # the plot table will show if they name trees
    plots, columns = plots_of_trees(table, settings)
    if not (named or inventory.name):
        _ask_about_sites(table, plots, columns[0], options)
    names = plots.cat.categories
    years, column = survey_years(table, settings)
    if years is None:
        return Visits(plots, names.to_series(), None, columns, None)

    if years.hasnans:  # written once for the plot, or in merged cells
        years = years.groupby(plots, observed=True).ffill().groupby(plots, observed=True).bfill()
    codes, pairs = pd.factorize(plots.cat.codes.to_numpy(np.int64) * 10_000 + years.fillna(0))
    ids = pd.Series(names[(pairs // 10_000).astype(int)])
    of_visits = pd.Series(pairs % 10_000).replace(0, np.nan)
    keys = pd.Index(ids if ids.is_unique else with_years(ids, of_visits))
    visits = Visits(
        pd.Series(pd.Categorical.from_codes(codes, keys), table.index),
        ids.set_axis(keys),
        of_visits.set_axis(keys),
        columns,
        column,
    )
    if column and not ids.is_unique and not (settings.survey_year or inventory.name):
        _ask_about_years(table, plots, visits, column, options)
    return visits


def _varies(column: pd.Series, within: pd.Series) -> bool:
    return bool(column.groupby(within, observed=True).nunique().max() > 1)


def _ask_about_sites(
    table: pd.DataFrame, plots: pd.Series, column: str, options: TreeSettings
) -> None:
    """Where every site has a plot 1, those plots must not be added up."""
    subplots = matching_columns(table, options.subplot) if options.subplot else []
    for name in table:
        if fits(name, "site") and name not in (column, *subplots) and _varies(table[name], plots):
            counts = table[name].groupby(plots, observed=True).nunique()
            raise PlotError(
                f"The trees of plot {counts.idxmax()} have {counts.max()} different values of "
                f"'{name}'. If each of these has its own plot {counts.idxmax()}, give --id "
                f'"{name},{column}". If they are parts of one plot, give --id "{column}".'
            )


def _ask_about_years(
    table: pd.DataFrame, plots: pd.Series, visits: Visits, column: str, options: TreeSettings
) -> None:
    """Years that part one survey's trees, as a New Year or years of planting do, are no visits."""
    assert visits.years is not None
    if any(rule.partition("=")[0].strip().lower() == column.lower() for rule in options.exclude):
        return
    gaps = visits.years.sort_values().groupby(visits.ids).diff()
    if numbers := candidates(table.columns, "tree_number")[:1]:
        trees = pd.concat([plots.rename("_plot"), table[numbers[0]]], axis=1)
        is_plain = len(trees.drop_duplicates()) < len(
            trees.assign(_visit=visits.of_trees).drop_duplicates()
        )
    else:
        is_plain = not (gaps == 1).any()
    if not is_plain:
        plot = visits.ids[gaps.idxmin()]
        years = " and ".join(f"{year:.0f}" for year in sorted(visits.years[visits.ids == plot])[:2])
        raise PlotError(
            f"Plot {plot} has trees of {years} in '{column}', but no tree seems to be measured "
            f'twice. If these are separate surveys, give --survey-year "{column}". If they are one '
            "survey, give its year, as in --survey-year 2019, or --survey-year none."
        )
