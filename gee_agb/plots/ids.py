"""Which plot each row is of."""

import logging

import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells, checks
from gee_agb.plots.checks import REPEAT, flag, rows_text
from gee_agb.plots.headers import candidates, plain, split_list
from gee_agb.plots.reading import find_columns
from gee_agb.plots.settings import PlotSettings

log = logging.getLogger(__name__)

_LEAST_LONE_TREES = 5  # more plots than this are never all of one tree


def id_names(settings: PlotSettings) -> list[str]:
    """The columns that --id may mean, so that they are read as text."""
    return [settings.id, *split_list(settings.id)] if settings.id else []


def id_columns_of(table: pd.DataFrame, settings: PlotSettings) -> list[str]:
    if settings.id:
        return find_columns(table, settings.id, "--id")
    return [name for name in candidates(table.columns, "id") if table[name].notna().any()][:1]


def plot_ids(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """The columns joined as text; missing where any of them is."""
    if not columns:
        return pd.Series(None, index=table.index, dtype="str")
    parts = (table[name] for name in columns)
    first, *rest = (part if part.dtype == "str" else cells.as_text(part) for part in parts)
    return first.str.cat(rest, sep="-") if rest else first


def unique_id_columns(table: pd.DataFrame, settings: PlotSettings, is_strict: bool) -> list[str]:
    """The id's columns. Ids that mostly repeat are no slip: they name something else."""
    columns = id_columns_of(table, settings)
    ids = plot_ids(table, columns)
    if ids.count() < 4 or ids.nunique() > ids.count() * 0.5:
        return columns
    if len(table.astype(str).drop_duplicates()) == ids.nunique():  # a table pasted in twice
        return columns
    if not (is_strict or settings.id):
        return []
    raise PlotError(
        f"Column {listing(columns)} has only {ids.nunique():,} different ids in {len(ids):,} rows. "
        "If the rows are trees, sum them with `gee-agb plots --tree-list`. If they are plots, name "
        "the columns that tell them apart, as in --id site,plot."
    )


def check_repeats(facts: pd.DataFrame, status: pd.Series) -> pd.Series:
    """A plot entered twice counts once. Rows that share an id but disagree cannot be trusted."""
    result = checks.all_ok(facts.index)
    # A copy that an earlier step set aside has lost its value, and must not clash for that.
    facts = facts[~status.isin((checks.SUMMARY, REPEAT))]
    facts = facts[facts["id"].duplicated(keep=False)]
    is_copy = facts.duplicated()
    clashes = facts["id"].isin(facts["id"][~is_copy & facts["id"].duplicated()])
    result = flag(result, result.index.isin(facts.index[clashes]), "duplicate id")
    return flag(result, result.index.isin(facts.index[is_copy]), REPEAT)


def plots_of_trees(table: pd.DataFrame, settings: PlotSettings) -> tuple[pd.Series, list[str]]:
    """Each tree's plot, as categories in the order met, and the columns that say so."""
    columns = id_columns_of(table, settings)
    if not columns:
        raise PlotError(
            "No column says which plot each tree is in. Choose it with --id. "
            f"The columns are {listing(table.columns, 20)}."
        )
    ids = plot_ids(table, columns)
    codes, names = pd.factorize(ids)
    if len(names) == len(ids) > _LEAST_LONE_TREES and not settings.id:
        raise PlotError(
            f"Column '{columns[0]}' differs in every row, so it names trees and not plots. "
            "Choose the column of plots with --id."
        )
    if (codes < 0).any():
        # Merged cells name a plot only in its first row. A lone blank between two plots is a doubt.
        above, below = ids.ffill(), ids.bfill()
        is_merged = ids.count() == len(names)
        if (doubtful := above.isna() | ((above != below) & ids.isna() & (not is_merged))).any():
            raise PlotError(f"Column '{columns[0]}' names no plot in {rows_text(doubtful)}.")
        log.info("Rows with no plot in '%s' belong to the plot above them.", columns[0])
        codes, names = pd.factorize(above)
    if len(alike := names[names.map(comparable_id).duplicated(keep=False)]):
        raise PlotError(
            f"Column '{columns[0]}' has plots that differ only in case or leading zeros: "
            f"{listing(sorted(alike, key=comparable_id))}. Spell each plot one way."
        )
    return pd.Series(pd.Categorical.from_codes(codes, names), index=table.index), columns


def comparable_id(plot_id: str) -> str:
    """An id as it is compared between files, one of which may have made 007 a number."""
    text = plain(plot_id).removesuffix(".0")
    return (text.lstrip("0") or "0") if text.isdecimal() else text
