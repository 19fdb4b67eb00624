"""How much of each FIA plot was sampled, from the inventory's COND table.

TPA_UNADJ assumes the whole plot, but a crew may be denied a part of it. The adjustment here is the
one for single plots in the Forest Service's FIESTA package.
"""

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.settings import TreeSettings
from gee_agb.tables import cells
from gee_agb.tables.columns import plain
from gee_agb.tables.read import find_column, matching_columns, read_table

_NOT_SAMPLED = 5  # COND_STATUS_CD. Non-forest land and water are sampled, and have no trees.
# A tree on a microplot stands for 75 trees an acre, one on a subplot for 6, on a macroplot for 1.
_MICROPLOT_ABOVE, _MACROPLOT_BELOW = 50, 5


def sampled_shares(per_acre: pd.Series, plots: pd.Series, options: TreeSettings) -> pd.Series:
    """For each tree, the sampled share of the area on which trees of its size were sought."""
    if not options.cond_table:
        raise PlotError(
            f"{per_acre.name} assumes that the whole plot was sampled, so a partly sampled plot "
            "would be too low. Give FIA's COND table with --cond-table FILE. If every plot was "
            "fully sampled, give --cond-table none."
        )
    if plain(options.cond_table) == "none":
        return pd.Series(1.0, per_acre.index)
    table = read_table(options.cond_table, text=["PLT_CN"])
    ids, status, whole = (
        table[find_column(table, name, "--cond-table")]
        for name in ("PLT_CN", "COND_STATUS_CD", "CONDPROP_UNADJ")
    )
    ids, is_sampled = cells.as_text(ids), cells.numbers(status) != _NOT_SAMPLED
    if (absent := plots[~plots.isin(ids)]).size:
        raise PlotError(
            f"These plots have trees but are not in --cond-table: {listing(absent.unique())}. "
            "Give the COND table of the same state and download."
        )

    def share(column: pd.Series) -> pd.Series:
        by_plot = cells.numbers(column)[is_sampled].groupby(ids).sum()
        return plots.map(by_plot.where(by_plot > 0)).astype(float)

    shares, factors = share(whole), cells.numbers(per_acre)
    size = np.select(
        [factors > _MICROPLOT_ABOVE, factors < _MACROPLOT_BELOW], ["MICR", "MACR"], "SUBP"
    )
    for name in ("MICR", "SUBP", "MACR"):
        for column in matching_columns(table, f"{name}PROP_UNADJ"):  # empty in the older designs
            shares = share(table[column]).where(size == name).fillna(shares)
    return shares
