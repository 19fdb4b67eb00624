"""From trees to the figures of a hectare of their stand."""

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.plots.areas import stated_areas_ha
from gee_agb.plots.checks import OK
from gee_agb.plots.clipping import square_area_ha
from gee_agb.plots.headers import candidates
from gee_agb.plots.reading import matching_columns
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.sites import Sites, for_trees
from gee_agb.plots.tree_sizes import NO_SPECIES
from gee_agb.plots.tree_status import subplots_of


def search_areas_ha(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    sites: Sites,
    settings: PlotSettings,
    options: TreeSettings,
    per_area: bool,
) -> pd.Series:
    """The hectares on which each tree was sought. In nested plots that depends on its size."""
    if options.clip_square:
        if per_area or options.subplot:
            raise PlotError("--clip-square needs each tree's own value, and plots of one piece.")
        area = square_area_ha(options.clip_square, options.surveyed_radius)
        return pd.Series(area, index=table.index)
    if per_area:
        return pd.Series(1.0, index=table.index)
    named = settings.plot_area
    if sites.areas_ha is not None and not (
        matching_columns(table, named) if named else candidates(table.columns, "area")
    ):
        return for_trees(sites.areas_ha, trees)
    areas = stated_areas_ha(table, settings)
    if areas is None:
        raise PlotError(
            "A tree list needs the area of its plots. Give --plot-area a column or a size, such as "
            "400m2, 0.04ha or 1mu."
        )
    if areas.isna().any():  # written once for the plot, or in merged cells
        by_plot = areas.groupby([trees["plot_id"], *subplots_of(table, options)], observed=True)
        areas = areas.fillna(by_plot.transform("max").where(by_plot.transform("nunique") == 1))
    return areas


def per_hectare(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    areas: pd.Series,
    options: TreeSettings,
    per_area: bool,
) -> tuple[pd.Series, pd.DataFrame]:
    """Each plot's value, and the figures of its stand."""
    stems_ha = trees["stems"] / areas
    if options.subplot:
        stems_ha *= _subplot_shares(table, trees["plot_id"], areas, options)
    is_counted = trees["status"] == OK
    counted, stems_ha = trees[is_counted], stems_ha[is_counted]
    plots, dbh, height = counted["plot_id"], counted["dbh_cm"], counted["height_m"]
    index, codes = plots.cat.categories, plots.cat.codes.to_numpy(np.intp)

    def total(values: pd.Series) -> pd.Series:
        return pd.Series(np.bincount(codes, values, minlength=len(index)), index, dtype=float)

    values = counted["value"] * stems_ha
    stand = {"trees": total(counted["stems"]).round().astype(int)}
    if not per_area:
        stand["stems_ha"] = total(stems_ha)
        if dbh.between(0, options.max_dbh).all():
            stand["basal_area_m2_ha"] = total(stems_ha * np.pi * (dbh / 200) ** 2)
    if height.notna().any():
        measured = stems_ha * height.notna()
        stand["mean_height_m"] = total(measured * height.fillna(0)) / total(measured)
    if (trees["species"] != NO_SPECIES).any():
        shares = values.groupby([plots, counted["species"]], observed=True).sum()
        ranked = shares.sort_values(kind="stable").index.to_frame(index=False)
        leaders = ranked.groupby("plot_id", observed=False)["species"].last()
        stand["dominant_species"] = leaders.astype("str").set_axis(index)
    return total(values), pd.DataFrame(stand)


def _subplot_shares(
    table: pd.DataFrame, plots: pd.Series, areas: pd.Series, options: TreeSettings
) -> pd.Series:
    """The share of its plot's area that each tree's subplot has."""
    (subplots,) = subplots_of(table, options)
    if subplots.isna().any():
        raise PlotError(
            f"Column '{subplots.name}' names no subplot in row {subplots.isna().idxmax()}."
        )
    groups = areas.groupby([plots, subplots], observed=True)
    own, is_first = groups.transform("max"), groups.cumcount() == 0
    by_plot = own.where(is_first).groupby(plots, observed=True)
    listed = is_first.groupby(plots, observed=True).transform("sum")
    if options.subplots is None and listed.nunique() > 1:
        raise PlotError(
            f"Plots have {listed.min()} to {listed.max()} subplots in the list. If the others were "
            "treeless, give their full number with --subplots. If they were not surveyed, give "
            "--subplots 1, which counts only those listed."
        )
    absent = ((options.subplots or 1) - listed).clip(lower=0)
    return own / (by_plot.transform("sum") + absent * by_plot.transform("mean"))
