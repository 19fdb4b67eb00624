"""Sum a tree list to plots."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots import crs as china
from gee_agb.plots.plots import Plots, assemble, id_columns_of, plot_ids, plots_of_trees
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.targets import (
    Target,
    check_magnitudes,
    stated_areas_ha,
    stated_unit,
    target_candidates,
)
from gee_agb.plots.tree_lists.allometry import equations_for, read_allometry, set_names, tree_values
from gee_agb.plots.tree_lists.plot_table import (
    Sites,
    constant_columns,
    for_trees,
    sites_from_table,
    sites_from_trees,
)
from gee_agb.plots.tree_lists.trees import (
    NO_SPECIES,
    NOT_COUNTED,
    TreeColumns,
    measure_trees,
    position_columns,
    square_area_ha,
    subplots_of,
    tree_columns,
    tree_status,
)
from gee_agb.plots.years import survey_years
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates
from gee_agb.tables.read import Table, find_column, matching_columns
from gee_agb.tables.status import OK, SUMMARY, check_cells, first_reason, flag, summary_rows
from gee_agb.tables.units import UNITS


@dataclass(frozen=True)
class TreeSums:
    """`trees` has each row's plot, species, size, `value` in Mg or m³, and `status`."""

    plots: Plots
    trees: pd.DataFrame


def is_tree_list(table: pd.DataFrame, settings: PlotSettings, trees: TreeSettings) -> bool:
    if trees.tree_list is not None:
        return trees.tree_list
    if trees != TreeSettings():
        return True
    if not candidates(table.columns, "dbh"):
        return False
    ids = plot_ids(table, id_columns_of(table, settings)).unique().dropna()
    return len(ids) <= len(table) / 2 and (len(ids) > 0 or not target_candidates(table))


def sum_trees(
    table: pd.DataFrame,
    settings: PlotSettings,
    options: TreeSettings,
    within: shapely.Geometry | None = None,
    plot_table: Table | None = None,
) -> TreeSums:
    """Plots from a table that `read_table` has read, and perhaps a second with a row a plot."""
    is_summary = summary_rows(table)
    all_rows, table = table.index, table[~is_summary] if is_summary.any() else table
    plots, id_columns = plots_of_trees(table, settings)
    columns = tree_columns(table, plots, options)
    given = find_column(table, settings.target, "--target") if settings.target else None
    _check_choice(table, columns, given, options)
    trees = measure_trees(table, plots, columns, options)

    of_trees = [given, columns.dbh, columns.height, columns.stems, *columns.species]
    of_trees += position_columns(table, options)
    if len(id_columns) == 1:  # several that make up an id are often groups too, so they stay
        of_trees += id_columns
    rest = table.drop(columns=[name for name in of_trees if name])
    if plot_table is None:
        sites = sites_from_trees(rest, plots, settings, within)
    else:
        sites = sites_from_table(
            plot_table, options.plot_sheet, plots.cat.categories, settings, within
        )
        trees["plot_id"] = plots = plots.cat.set_categories(sites.attributes.index)
        more = constant_columns(rest.drop(columns=sites.attributes.columns, errors="ignore"), plots)
        sites = replace(sites, attributes=sites.attributes.join(more))

    trees["status"] = tree_status(table, trees, columns, given, sites, options)
    if given:
        target, per_area = _use_given_values(table[given], trees, settings)
    else:
        target, per_area = _use_equations(table, trees, sites, settings, options), False
    areas = search_areas_ha(table, trees, sites, settings, options, per_area)
    trees["status"] = flag(trees["status"], areas.isna(), "no plot area")

    values, stand = per_hectare(table, trees, areas, options, per_area)
    status = _plot_status(trees, values, settings)
    values = values.where(status == OK)
    if sites.places.columns:  # a plot with no place keeps its value
        status = first_reason(status, sites.places.status)
    attributes = sites.attributes.drop(columns=[name for name in stand if name in sites.attributes])
    frame = assemble(
        values.index.to_series(),
        sites.places,
        Target(target, UNITS[target], values, status),
        status,
        survey_years(attributes, settings)[0],
        pd.concat([stand, attributes], axis=1),
    )
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    read = _source_columns(id_columns, sites, columns, given)
    trees["value"] = trees["value"].where(trees["status"] == OK)
    if is_summary.any():
        trees = trees.reindex(all_rows)
        trees["status"] = flag(trees["status"].fillna(OK), is_summary, SUMMARY)
    return TreeSums(Plots(frame, target, UNITS[target], sites.places.polygons, read), trees)


def _check_choice(
    table: pd.DataFrame, columns: TreeColumns, given: str | None, options: TreeSettings
) -> None:
    """Tree values come from a column or from equations, and the user says which."""
    has_equations = bool(options.equation or options.equations)
    if given and has_equations:
        raise PlotError("Give --target for a column of tree values or --equation, but not both.")
    if not given and not has_equations and (found := target_candidates(table)):
        raise PlotError(
            f"This tree list has values of its own in {listing(found)}. Sum one with --target, "
            f"or compute them with --equation ({listing(set_names())} or a formula)."
        )
    if columns.dbh is None and (not given or options.min_dbh):
        raise PlotError(
            "No column is named as a diameter. Choose it with --dbh. "
            f"The columns are {listing(table.columns, 20)}."
        )


def _source_columns(
    id_columns: list[str], sites: Sites, columns: TreeColumns, given: str | None
) -> dict[str, tuple[str, ...]]:
    read = {"id": tuple(id_columns), **sites.places.columns}
    if columns.species:
        read["species"] = tuple(columns.species)
    single = {"dbh": columns.dbh, "height": columns.height, "target": given}
    return read | {role: (name,) for role, name in single.items() if name}


def _use_given_values(
    column: pd.Series, trees: pd.DataFrame, settings: PlotSettings
) -> tuple[str, bool]:
    """Give `trees` the column's values. Returns the target, and whether they are for a hectare."""
    unit = stated_unit(str(column.name), settings)
    if unit is None:
        raise PlotError(
            f"Column '{column.name}' has no unit. Give --unit g, kg, t or m3 for each tree's own "
            "value, or a unit such as kg/ha for its share of a hectare."
        )
    values = cells.numbers(column)
    status = first_reason(trees["status"], check_cells(column, values, "value"))
    trees["status"] = flag(status, values < 0, "negative value")
    trees["value"] = unit.convert(values)
    return unit.target, unit.per_area


def _use_equations(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    sites: Sites,
    settings: PlotSettings,
    options: TreeSettings,
) -> str:
    """Give `trees` the equations' values, and the heights that those took. Returns the target."""
    allometry = read_allometry(options, settings.unit, trees["species"].cat.categories)
    lon, lat = sites.places.lon.dropna(), sites.places.lat.dropna()
    if allometry.is_default and len(lon) and not china.in_china(lon, lat).any():
        raise PlotError(
            "The default equations are for China, and these plots lie elsewhere. Choose with "
            f"--equation: {listing(set_names())} or a formula."
        )
    counted = trees[trees["status"] == OK]
    if counted.empty:
        reasons = listing(trees["status"].unique())
        raise PlotError(f"No tree counts ({reasons}). Check --dbh, --min-dbh and --exclude.")
    equations = equations_for(counted["species"], allometry)
    computed = tree_values(table, counted, equations, options)
    trees["value"] = computed["value"]
    trees["height_m"] = computed["height_m"].reindex(trees.index).fillna(trees["height_m"])
    trees["height_estimated"] = computed["height_estimated"].reindex(trees.index, fill_value=False)
    is_usable = (trees["value"] >= 0) & np.isfinite(trees["value"])
    trees["status"] = flag(trees["status"], ~is_usable, "no value from the equation")
    return next(iter(equations.values())).unit.target


def _plot_status(trees: pd.DataFrame, values: pd.Series, settings: PlotSettings) -> pd.Series:
    """A plot's first faulty tree, or else what is wrong with its sum."""
    status = pd.Series(OK, index=values.index, dtype="str")
    faulty = trees[~trees["status"].isin([OK, *NOT_COUNTED])].drop_duplicates("plot_id")
    reasons = "tree in row " + faulty.index.astype(str) + ": " + faulty["status"].astype(str)
    status[faulty["plot_id"].astype(str)] = reasons.to_numpy()
    if (typical := values[values > 0].median()) > settings.max_value:
        raise PlotError(
            f"The trees come to {typical:,.0f} a hectare on a typical plot, more than a forest "
            "holds. Check --unit, --plot-area and --dbh-unit."
        )
    return check_magnitudes(status, values, settings)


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
