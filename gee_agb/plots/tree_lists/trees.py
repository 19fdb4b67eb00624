"""Which rows of a tree list count, and what is wrong with those that should."""

import logging

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.tree_lists.conditions import CUT, DEAD, EXCLUDED, NOT_IN_SAMPLE, Conditions
from gee_agb.plots.tree_lists.plot_table import Sites, for_trees
from gee_agb.plots.tree_lists.positions import distances_from_centre
from gee_agb.plots.tree_lists.sizes import NO_SPECIES, TreeColumns
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, says
from gee_agb.tables.read import find_column, is_none
from gee_agb.tables.status import OK, all_ok, check_cells, first_reason, flag, is_fill, rows_text

log = logging.getLogger(__name__)

# Rows with these statuses add nothing to their plot. Any other fault leaves it without a value.
NO_TREE, THIN, OUTSIDE = "no tree", "below the minimum diameter", "outside the square"
NOT_COUNTED = (NO_TREE, DEAD, CUT, NOT_IN_SAMPLE, EXCLUDED, THIN, OUTSIDE)

_FEWEST_COPIES = 3
# So many pairs of other stems are this alike in under one plot of 5,000.
_FEWEST_PAIRS, _LEAST_CORRELATION = 8, 0.95


def tree_status(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    conditions: Conditions,
    unsampled: pd.Series,
    surveys_in: list[str],
    sites: Sites,
    options: TreeSettings,
) -> pd.Series:
    """First why a row does not count, since such a row's faults do no harm; then its faults.

    `surveys_in` are columns that tell surveys apart, though not by their years.
    """
    status = conditions.apply(all_ok(table.index))
    status = flag(status, _is_placeholder(table, trees, columns, given, options), NO_TREE)
    status = flag(status, unsampled, NOT_IN_SAMPLE)
    dbh = trees["dbh_cm"]
    status = flag(status, (dbh > 0) & (dbh < options.min_dbh), THIN)
    if options.clip_square:
        pairs = [*sites.as_written, (sites.places.lon, sites.places.lat)]
        centres = [(for_trees(x, trees), for_trees(y, trees)) for x, y in pairs]
        distances = distances_from_centre(table, options, centres)
        status = flag(status, distances > options.clip_square / 2, OUTSIDE)
        status = flag(status, distances.isna(), "no position")
    # Before the sizes, since a tree that lacks its size may be a dead one.
    conditions.ask_about_the_rest(status == OK)
    if columns.diameters and (not given or options.min_dbh):
        what = "girth" if columns.is_girth else "diameter"
        cell = table[columns.diameters[0]]
        status = first_reason(
            status, check_cells(dbh if columns.diameters[1:] else cell, dbh, what)
        )
        status = flag(status, (dbh <= 0) | (dbh > options.max_dbh), f"implausible {what}")
    status = flag(status, ~(trees["stems"] >= 0) | is_fill(trees["stems"]), "no number of stems")
    _check_counted_once(table, trees, status == OK, surveys_in, options)
    return status


def _check_counted_once(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    counts: pd.Series,
    surveys_in: list[str],
    options: TreeSettings,
) -> None:
    """Look for trees that were measured in two surveys, or entered twice."""
    plots = trees["plot_id"][counts]
    for name in surveys_in:
        if (surveys := table[name][counts].groupby(plots, observed=True).nunique()).max() > 1:
            raise PlotError(
                f"Plot {surveys.idxmax()} has trees of {surveys.max()} surveys in '{name}', which "
                f"must not be added up. To keep the surveys separate, give --id PLOT,{name}. Or "
                f"leave out the other surveys with --exclude {name}=VALUE."
            )
    for name in candidates(table.columns, "tree_number")[:1]:
        keys = pd.concat([trees["plot_id"], *subplots_of(table, options), table[name]], axis=1)
        if (repeats := keys[counts].duplicated() & cells.is_filled(table[name][counts])).any():
            for date in candidates(table.columns, "date")[:1]:
                if keys.assign(_date=table[date])[counts].duplicated().sum() < repeats.sum() / 2:
                    raise PlotError(
                        f"Trees were measured again on another '{date}', in {rows_text(repeats)}. "
                        "The surveys must not be added up. To keep them separate, give --id "
                        f"PLOT,{date}. Or leave out the other surveys with --exclude {date}=VALUE."
                    )
            _refuse_copied_plots(table[counts], plots)
            _refuse_remeasured_plots(keys[counts], trees["dbh_cm"][counts], repeats)
            log.warning(
                "Tree numbers in '%s' repeat within a plot, and count as further stems: %s.",
                *(name, rows_text(repeats)),
            )


def _refuse_copied_plots(table: pd.DataFrame, plots: pd.Series) -> None:
    """Two stems of one tree may be alike in every cell, but not all the trees of a plot."""
    is_copy = table.assign(_plot=plots).duplicated()
    by_plot = is_copy.groupby(plots, observed=True)
    is_copied = (by_plot.transform("mean") >= 0.5) & (by_plot.transform("sum") >= _FEWEST_COPIES)
    if (copies := is_copy & is_copied).any():
        raise PlotError(
            f"The trees of plot {plots[copies].iloc[0]} are listed twice, with the same numbers "
            f"and sizes: {rows_text(copies)}. Delete the copies. If they are other stems, give "
            "them their own numbers."
        )


def _refuse_remeasured_plots(keys: pd.DataFrame, dbh: pd.Series, repeats: pd.Series) -> None:
    """A second survey with no date: most of a plot's numbers come again, with much the same sizes.

    `keys` are the plot, any subplots and the tree's number.
    """
    columns = [keys.iloc[:, at] for at in range(keys.shape[1])]
    first = dbh.groupby(columns, observed=True, dropna=False).transform("first")
    pairs = pd.DataFrame({"first": first, "again": dbh})[repeats].dropna()
    plots = columns[0]
    needed = np.maximum(plots.groupby(plots, observed=True).transform("size") / 3, _FEWEST_PAIRS)
    found = pairs["again"].groupby(plots, observed=True).transform("size")
    for plot, own in pairs[found >= needed[pairs.index]].groupby(plots, observed=True):
        is_near = (own["again"] / own["first"]).between(2 / 3, 3 / 2).mean() >= 0.8
        if is_near and own.corr().to_numpy()[0, 1] > _LEAST_CORRELATION:
            rows = rows_text(pd.Series(keys.index.isin(own.index), keys.index))
            raise PlotError(
                f"The trees of plot {plot} seem to be measured twice. Their numbers come again "
                f"with nearly the same diameters: {rows}. Two surveys must not be added up. Add a "
                "column 'year' with the year of each survey, or delete one survey. If these are "
                "other stems, give them their own numbers."
            )


def _is_placeholder(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    options: TreeSettings,
) -> pd.Series:
    """The one row of a treeless plot or subplot. A tree that lacks its size is no such row."""
    sizes = [table[name] for name in (*columns.diameters, given) if name]
    if not sizes:
        return pd.Series(False, index=table.index)
    is_zero = np.any([cells.numbers(size) == 0 for size in sizes], axis=0)
    is_blank = ~np.any([cells.is_filled(size) for size in sizes], axis=0)
    if not (is_zero | is_blank).any():
        return pd.Series(False, index=table.index)
    keys = [trees["plot_id"], *subplots_of(table, options)]
    is_alone = trees.groupby(keys, observed=True, dropna=False)["stems"].transform("size") == 1
    is_unnamed = (trees["species"] == NO_SPECIES) & bool(columns.species or columns.height)
    says_so = cells.passes(trees["species"], lambda name: says(name, "treeless")) | (
        trees["stems"] == 0
    )
    has_no_size = ~(trees["dbh_cm"] > 0) & trees["height_m"].isna()
    return has_no_size & ((is_zero & is_alone) | (is_blank & (says_so | (is_unnamed & is_alone))))


def subplots_of(table: pd.DataFrame, options: TreeSettings) -> list[pd.Series]:
    if not options.subplot or is_none(table, options.subplot):
        return []
    return [table[find_column(table, options.subplot, "--subplot")]]
