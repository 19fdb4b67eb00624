"""Sum a tree list to plots."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells, china
from gee_agb.plots.allometry import read_allometry, set_names
from gee_agb.plots.checks import OK, SUMMARY, check_cells, first_reason, flag, summary_rows
from gee_agb.plots.clipping import position_columns
from gee_agb.plots.headers import candidates
from gee_agb.plots.ids import id_columns_of, plot_ids, plots_of_trees
from gee_agb.plots.plots import Plots, assemble
from gee_agb.plots.reading import Table, find_column
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.sites import Sites, constant_columns, sites_from_table, sites_from_trees
from gee_agb.plots.stands import per_hectare, search_areas_ha
from gee_agb.plots.targets import Target, check_magnitudes, stated_unit, target_candidates
from gee_agb.plots.tree_sizes import TreeColumns, measure_trees, tree_columns
from gee_agb.plots.tree_status import NOT_COUNTED, tree_status
from gee_agb.plots.tree_values import equations_for, tree_values
from gee_agb.plots.units import UNITS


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
