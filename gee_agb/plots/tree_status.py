"""Which rows of a tree list count, which rightly do not, and which are faulty."""

import logging
import re

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells
from gee_agb.plots.checks import OK, all_ok, check_cells, first_reason, flag, is_fill, rows_text
from gee_agb.plots.clipping import distances_from_centre
from gee_agb.plots.headers import candidates, plain, split_list
from gee_agb.plots.reading import find_column
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.sites import Sites, for_trees
from gee_agb.plots.tree_sizes import NO_SPECIES, TreeColumns

log = logging.getLogger(__name__)

# Rows that rightly add nothing. Any other reason is a fault, and costs the plot its value.
NO_TREE, DEAD, EXCLUDED = "no tree", "dead", "excluded"
THIN, OUTSIDE = "below the minimum diameter", "outside the square"
NOT_COUNTED = (NO_TREE, DEAD, EXCLUDED, THIN, OUTSIDE)

_DEAD = re.compile(
    r"(standing )?dead( standing| tree)?|snag|stump|muerto|(枯[立死倒]?|死亡?|倒|采伐)[木树]?|伐桩"
)
_LIVE = re.compile(
    r"a?live( standing| tree)?|living|healthy|[la]|viv[oa]|vivant|"
    r"(活立?|保留|进界|漏测)[木树]?|存活|正常|健康"
)
_TREELESS = re.compile(r"no trees?|treeless|empty|无立木|无林木|无树木?")


def tree_status(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    sites: Sites,
    options: TreeSettings,
) -> pd.Series:
    """First why a row does not count, since such a row's faults do no harm; then its faults."""
    status = flag(
        all_ok(table.index), _is_placeholder(table, trees, columns, given, options), NO_TREE
    )
    conditions = candidates(table.columns, "condition")
    for name in conditions:
        status = flag(status, _matches(table[name], _DEAD), DEAD)
    rules = [_exclusion(table, rule) for rule in options.exclude]
    for _, excluded in rules:
        status = flag(status, excluded, EXCLUDED)

    dbh = trees["dbh_cm"]
    status = flag(status, (dbh > 0) & (dbh < options.min_dbh), THIN)
    if options.clip_square:
        pairs = [*sites.as_written, (sites.places.lon, sites.places.lat)]
        centres = [(for_trees(x, trees), for_trees(y, trees)) for x, y in pairs]
        distances = distances_from_centre(table, options, centres)
        status = flag(status, distances > options.clip_square / 2, OUTSIDE)
        status = flag(status, distances.isna(), "no position")
    if columns.dbh and (not given or options.min_dbh):
        status = first_reason(status, check_cells(table[columns.dbh], dbh, "diameter"))
        status = flag(status, (dbh <= 0) | (dbh > options.max_dbh), "implausible diameter")
    status = flag(status, ~(trees["stems"] >= 0) | is_fill(trees["stems"]), "no number of stems")
    _check_counted_once(table, trees, status == OK, options)
    for name in conditions:
        if name not in dict(rules):
            _refuse_unknown_conditions(table[name][status == OK])
    return status


def _exclusion(table: pd.DataFrame, rule: str) -> tuple[str, pd.Series]:
    """The column that a rule of --exclude names, and the trees that it leaves out."""
    name, equals, values = rule.partition("=")
    if not equals:
        raise PlotError(f"--exclude takes COLUMN=VALUE, such as status=dead, not '{rule}'.")
    column = find_column(table, name, "--exclude")
    pattern = "|".join(re.escape(plain(value)) for value in split_list(values))
    excluded = _matches(table[column], re.compile(pattern))
    if values and not excluded.any():
        log.warning("--exclude %s matches no tree.", rule)
    return column, excluded


def _refuse_unknown_conditions(column: pd.Series) -> None:
    """A code that marks only some trees, such as D or 2, may mean dead. Only the user knows."""
    marks = cells.as_text(column.drop_duplicates())
    marks = marks.where(cells.is_filled(marks)).drop_duplicates()
    unknown = marks[marks.notna() & ~_matches(marks, _LIVE)]
    if len(marks) > 1 and len(unknown):
        raise PlotError(
            f"Some trees are marked {listing(unknown)} in '{column.name}', as in row "
            f'{unknown.index[0]}. Name the marks of dead ones with --exclude "{column.name}=MARK", '
            f'or count all with --exclude "{column.name}=".'
        )


def _check_counted_once(
    table: pd.DataFrame, trees: pd.DataFrame, counts: pd.Series, options: TreeSettings
) -> None:
    """Look for trees that were measured in two surveys, or entered twice."""
    plots = trees["plot_id"][counts]
    for name in candidates(table.columns, "survey"):
        if (surveys := table[name][counts].groupby(plots, observed=True).nunique()).max() > 1:
            raise PlotError(
                f"Plot {surveys.idxmax()} has trees of {surveys.max()} surveys in '{name}', which "
                f"must not be added up. Keep them apart with --id PLOT,{name}, or leave the others "
                f"out with --exclude {name}=VALUE."
            )
    for name in candidates(table.columns, "tree_number")[:1]:
        keys = pd.concat([trees["plot_id"], *subplots_of(table, options), table[name]], axis=1)
        if (repeats := keys[counts].duplicated() & cells.is_filled(table[name][counts])).any():
            log.warning(
                "Tree numbers in '%s' repeat within a plot, and count as further stems: %s.",
                *(name, rows_text(repeats)),
            )


def _is_placeholder(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    columns: TreeColumns,
    given: str | None,
    options: TreeSettings,
) -> pd.Series:
    """The one row of a treeless plot or subplot. A tree that lacks its size is no such row."""
    sizes = [table[name] for name in (columns.dbh, given) if name]
    is_zero = np.any([cells.numbers(size) == 0 for size in sizes], axis=0)
    is_blank = ~np.any([cells.is_filled(size) for size in sizes], axis=0)
    if not (is_zero | is_blank).any():
        return pd.Series(False, index=table.index)
    keys = [trees["plot_id"], *subplots_of(table, options)]
    is_alone = trees.groupby(keys, observed=True, dropna=False)["stems"].transform("size") == 1
    is_unnamed = (trees["species"] == NO_SPECIES) & bool(columns.species or columns.height)
    says_so = _matches(trees["species"], _TREELESS) | (trees["stems"] == 0)
    has_no_size = ~(trees["dbh_cm"] > 0) & trees["height_m"].isna()
    return has_no_size & ((is_zero & is_alone) | (is_blank & (says_so | (is_unnamed & is_alone))))


def subplots_of(table: pd.DataFrame, options: TreeSettings) -> list[pd.Series]:
    return [table[find_column(table, options.subplot, "--subplot")]] if options.subplot else []


def _matches(column: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    return cells.passes(column, lambda cell: pattern.fullmatch(plain(cells.cell_text(cell))))
