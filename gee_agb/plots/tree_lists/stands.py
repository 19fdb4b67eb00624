"""Sum a tree list to plots."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots import crs as china
from gee_agb.plots.design import ALLOMETRY
from gee_agb.plots.plots import Plots, assemble, id_columns_of, plot_ids
from gee_agb.plots.reading import Reading, unused_columns
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.targets import (
    Target,
    check_magnitudes,
    column_name,
    stated_unit,
    target_candidates,
    unit_note,
)
from gee_agb.plots.tree_lists.allometry import (
    described,
    equations_for,
    read_allometry,
    set_names,
    tree_values,
    variables_of,
)
from gee_agb.plots.tree_lists.conditions import Conditions, read_conditions
from gee_agb.plots.tree_lists.errors import error_columns, tree_errors
from gee_agb.plots.tree_lists.expansion import (
    check_stands,
    design_of,
    expansion_column,
    per_hectare,
)
from gee_agb.plots.tree_lists.inventories import Inventory, inventory_of
from gee_agb.plots.tree_lists.plot_table import (
    Sites,
    constant_columns,
    for_trees,
    sites_from_table,
    sites_from_trees,
)
from gee_agb.plots.tree_lists.positions import position_columns
from gee_agb.plots.tree_lists.sampled_shares import sampled_shares
from gee_agb.plots.tree_lists.sizes import TreeColumns, imperial_sign, measure_trees, tree_columns
from gee_agb.plots.tree_lists.trees import NOT_COUNTED, subplots_of, tree_status
from gee_agb.plots.tree_lists.visits import Visits, visits_of
from gee_agb.plots.tree_lists.wood_density import wood_densities
from gee_agb.plots.years import YEAR, survey_years, with_years
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, is_summary_label
from gee_agb.tables.read import Table, find_column, matching_columns
from gee_agb.tables.status import (
    OK,
    SUMMARY,
    check_cells,
    first_reason,
    flag,
    rows_text,
    summary_rows,
)
from gee_agb.tables.units import Unit

_NO_DIAMETER = (
    "No column name suggests a diameter. Choose the column with --dbh, or a column of girths with "
    "--girth."
)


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
    inventory = inventory_of(table)
    if any(role in inventory.columns for role in ("dbh", "girth")):
        return True
    if not (candidates(table.columns, "dbh") or candidates(table.columns, "girth")):
        return False
    ids = plot_ids(table, id_columns_of(table, settings))
    if has_target := bool(target_candidates(table)):  # perhaps a mean diameter, each year
        ids = with_years(ids, survey_years(table, settings)[0])
    count = ids.nunique()
    return count <= len(table) / 2 and (count > 0 or not has_target)


def sum_trees(
    table: pd.DataFrame,
    settings: PlotSettings,
    options: TreeSettings,
    within: shapely.Geometry | None = None,
    plot_table: Table | None = None,
    densities: Table | None = None,
    need_location: bool = True,
) -> TreeSums:
    """Plots from a table that `read_table` has read, and perhaps a second with a row a plot.

    `densities` is what was given as the wood density: a column, a number or a table.
    """
    is_summary = summary_rows(table) | _subtotals(table)
    table = table[~is_summary] if is_summary.any() else table
    inventory = inventory_of(table)
    dated, year = settings, settings.survey_year
    if plot_table is not None and year and not matching_columns(table, year):
        dated = replace(settings, survey_year="none")  # the plot table has that column
    visits = visits_of(table, dated, options, inventory)
    columns = tree_columns(table, visits.of_trees, options, inventory)
    given = find_column(table, settings.target, "--target") if settings.target else None
    _check_choice(table, columns, given, options)
    if inventory.name and not (given or options.equation or options.equations):
        raise PlotError(
            f"The default equations are for China, but this list is from {inventory.name}. Give "
            f"--equation with a formula, or with one of {listing(set_names())}."
        )

    reading = Reading({"id": tuple(visits.id_columns), **columns.by_role})
    reading.add("target", given)
    reading.add("position", *position_columns(table, options))
    # Several columns that make up an id are often groups too, so they stay.
    stay = visits.id_columns if len(visits.id_columns) > 1 else []
    rest = table.drop(columns=[n for ns in reading.columns.values() for n in ns if n not in stay])
    reading.add("subplot", *(str(one.name) for one in subplots_of(table, options)))
    reading.add(YEAR, visits.year_column)
    if plot_table is None:
        sites = sites_from_trees(rest, visits.of_trees, settings, within, need_location)
        attributes = sites.attributes
    else:
        sites, visits = sites_from_table(
            plot_table, visits, settings, options, within, need_location
        )
        rest = rest.drop(columns=sites.attributes.columns, errors="ignore")
        attributes = sites.attributes.join(constant_columns(rest, visits.of_trees))
    for role, names in (sites.places.columns | sites.columns).items():
        reading.add(role, *dict.fromkeys([*names, *reading.columns.get(role, ())]))

    plots = visits.of_trees
    imperial = imperial_sign([*table.columns, *sites.attributes.columns], settings, options)
    trees, units = measure_trees(table, plots, columns, options, inventory, imperial)
    reading.notes.update(units)
    others = {n for role, names in reading.columns.items() if role != "species" for n in names}
    conditions = read_conditions(table, plots, options.exclude, inventory, columns.species, others)
    reading.add("condition", *conditions.columns, note=conditions.note)
    surveys_in = candidates(table, "survey")
    if not (visits.year_column or year):  # it may number the years 1, 2, 3
        surveys_in += candidates(table, "year")
    unsampled = _unsampled(table, visits, options, inventory)
    trees["status"] = tree_status(
        table, trees, columns, given, conditions, unsampled, surveys_in, sites, options
    )
    allometry = None
    if given:
        unit = _use_given_values(table[given], trees, settings, inventory, reading)
    else:
        unit, allometry = _use_equations(table, trees, sites, settings, options, densities, reading)
    design = design_of(
        table, trees, sites, settings, options, inventory, columns.stems, imperial, unit.per_area
    )
    if design.areas.column and design.areas.column == inventory.unadjusted_expansion:
        shares = sampled_shares(table[design.areas.column], for_trees(visits.ids, trees), options)
        design = replace(
            design, areas=design.areas._replace(hectares=design.areas.hectares * shares)
        )
    reading.add(design.role, design.areas.column, note=design.areas.note)
    reading.add("coordinates", note=sites.places.note)
    trees["status"] = flag(trees["status"], design.areas.hectares.isna(), design.missing)

    values, stand = per_hectare(table, trees, design, options, unit.per_area)
    status = first_reason(_plot_status(trees, values, unit, settings), sites.status)
    check_stands(stand[status == OK], design.areas.hectares, options)
    target = Target(column_name(given or "", unit), unit.label, values.where(status == OK), status)
    if sites.places.columns and need_location:  # a plot with no place keeps its value
        status = first_reason(status, sites.places.status)
    attributes = attributes.drop(columns=[name for name in (*stand, YEAR) if name in attributes])
    attributes = pd.concat([stand, attributes], axis=1)
    if allometry and ALLOMETRY not in attributes:
        attributes[ALLOMETRY] = allometry
    frame = assemble(visits.ids, sites.places, target, status, visits.years, attributes)
    is_kept = ~_years_left_out(visits, conditions)
    frame = frame[is_kept].set_axis(pd.RangeIndex(1, is_kept.sum() + 1, name="row"))
    polygons = None if sites.places.polygons is None else sites.places.polygons[is_kept]

    reading.unused.update(unused_columns(table, reading.columns))
    if plot_table is not None:
        reading.unused.update(unused_columns(sites.attributes, reading.columns, "{} (plot table)"))
    summed = Plots(frame, target.name, target.unit, polygons, reading)
    return TreeSums(summed, _for_output(trees, visits, is_summary))


def _subtotals(table: pd.DataFrame) -> pd.Series:
    """Rows that name their plot, and then say "total" or "mean" in place of a tree."""
    found = pd.Series(False, table.index)
    for name in (*candidates(table.columns, "species"), *candidates(table.columns, "tree_number")):
        if table[name].dtype == "str":
            is_label = cells.passes(table[name], is_summary_label)
            if name in candidates(table.columns, "species"):  # where SUM may be a species' code
                is_label &= cells.passes(
                    table[name], lambda t: len(t) > 4 or not t.isascii() or t.istitle()
                )
            found |= is_label
    return found


def why_none_is_usable(trees: pd.DataFrame) -> list[str]:
    """Each fault of the trees that cost their plots a value, with its rows."""
    status = trees["status"][~trees["status"].isin([OK, SUMMARY, *NOT_COUNTED])]
    return [
        f"{why} ({rows_text(rows.index)})" for why, rows in status.groupby(status, observed=True)
    ]


def _check_choice(
    table: pd.DataFrame, columns: TreeColumns, given: str | None, options: TreeSettings
) -> None:
    """Tree values come from a column or from equations, and the user says which."""
    has_equations = bool(options.equation or options.equations)
    if given and has_equations:
        raise PlotError("Give --target for a column of tree values or --equation, but not both.")
    if not given and not has_equations and (found := target_candidates(table)):
        raise PlotError(
            f"This tree list already has tree values in {listing(found)}. To sum such a column, "
            f"give --target. To compute new values, give --equation ({listing(set_names())} or a "
            "formula)."
        )
    if not columns.diameters and (options.min_dbh or not (given or has_equations)):
        raise PlotError(f"{_NO_DIAMETER} The columns are {listing(table.columns, 20)}.")


def _unsampled(
    table: pd.DataFrame, visits: Visits, options: TreeSettings, inventory: Inventory
) -> pd.Series:
    """Trees that an inventory records beside its sample, and gives no share of a hectare."""
    column = inventory.blank_expansion_is_unsampled and expansion_column(table, options, inventory)
    if not column:
        return pd.Series(False, table.index)
    is_blank = ~cells.is_filled(table[column])
    return is_blank & ~is_blank.groupby(visits.of_trees, observed=True).transform("all")


def _years_left_out(visits: Visits, conditions: Conditions) -> np.ndarray:
    """The visits whose year --exclude names. They were not treeless, so they get no row."""
    left_out = np.zeros(len(visits.ids), bool)
    for column, excluded in conditions.rules:
        if column == visits.year_column:
            left_out |= excluded.groupby(visits.of_trees, observed=False).mean().to_numpy() == 1
    return left_out


def _for_output(trees: pd.DataFrame, visits: Visits, is_summary: pd.Series) -> pd.DataFrame:
    trees["value"] = trees["value"].where(trees["status"] == OK)
    if not visits.ids.is_unique and visits.years is not None:
        trees.insert(1, YEAR, for_trees(visits.years, trees))
        trees["plot_id"] = for_trees(visits.ids, trees)
    if is_summary.any():
        trees = trees.reindex(is_summary.index)
        trees["status"] = flag(trees["status"].fillna(OK), is_summary, SUMMARY)
    return trees


def _use_given_values(
    column: pd.Series,
    trees: pd.DataFrame,
    settings: PlotSettings,
    inventory: Inventory,
    reading: Reading,
) -> Unit:
    """Give `trees` the column's values. Returns the unit that they had."""
    name = str(column.name)
    reading.add("target", note=unit_note(name, settings))
    if not settings.unit and (published := inventory.units.get(name)):
        settings = replace(settings, unit=published)
        reading.add("target", note=f"{published}, as in {inventory.name}")
    unit = stated_unit(name, settings)
    if unit is None:
        raise PlotError(
            f"Column '{column.name}' has no unit. If it holds each tree's own value, give --unit "
            "g, kg, t or m3. If the values are already per hectare, give a unit such as kg/ha."
        )
    values = cells.numbers(column)
    status = first_reason(trees["status"], check_cells(column, values, "value"))
    trees["status"] = flag(status, values < 0, "negative value")
    trees["value"] = unit.convert(values)
    return unit


def _use_equations(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    sites: Sites,
    settings: PlotSettings,
    options: TreeSettings,
    densities: Table | None,
    reading: Reading,
) -> tuple[Unit, str]:
    """Give `trees` the equations' values, and the heights and wood densities that those took.

    Returns the equations' unit, and what they are in words.
    """
    allometry = read_allometry(options, settings.unit, trees["species"].cat.categories)
    lon, lat = sites.places.lon.dropna(), sites.places.lat.dropna()
    if allometry.is_default and len(lon) and not china.in_china(lon, lat).any():
        raise PlotError(
            "The default equations are for China, but these plots lie elsewhere. Give --equation "
            f"with a formula, or with one of {listing(set_names())}."
        )
    counted = trees[trees["status"] == OK]
    if counted.empty:
        by_reason = trees["status"].groupby(trees["status"], observed=True)
        reasons = "; ".join(f"{why}: {rows_text(rows.index)}" for why, rows in by_reason)
        raise PlotError(
            f"Every tree was left out ({reasons}). Check --dbh, --min-dbh and --exclude."
        )
    equations = equations_for(counted["species"], allometry)
    names = variables_of(equations.values())
    symbols = {name.upper() for name in names}
    if symbols & {"D", "DBH"} and trees["dbh_cm"].isna().all():
        raise PlotError(f"{_NO_DIAMETER} The columns are {listing(table.columns, 20)}.")
    own = sorted(n for n in names - {"A"} if n.upper() not in ("D", "DBH", "H", "WD", "RHO"))
    reading.add("formula", *(found for name in own for found in matching_columns(table, name)))
    if "A" in names:
        reading.add(
            "age",
            *(matching_columns(table, options.age) if options.age else candidates(table, "age")),
        )
    if symbols & {"WD", "RHO"}:
        found = wood_densities(table, counted, densities)
        trees["wood_density"], trees["wood_density_level"] = found.values, found.levels
        reading.add("wood_density", *found.columns, note=found.note)
        trees["status"] = flag(trees["status"], trees["wood_density"].isna(), "no wood density")
        counted = counted.assign(wood_density=found.values)
    computed = tree_values(table, counted, equations, options, allometry.has_default_sets)
    trees["value"] = computed["value"]
    for name, errors in tree_errors(table, computed, equations.values(), options).items():
        trees[name] = errors
    reading.add("errors", *error_columns(table, options))
    trees["height_m"] = computed["height_m"].reindex(trees.index).fillna(trees["height_m"])
    trees["height_estimated"] = computed["height_estimated"].reindex(trees.index, fill_value=False)
    is_usable = (trees["value"] >= 0) & np.isfinite(trees["value"])
    trees["status"] = flag(trees["status"], ~is_usable, "no value from the equation")
    said = [described(equations)]
    if options.min_dbh:
        said.append(f"Trees with a diameter under {options.min_dbh:g} cm were left out")
    if estimated := int(computed["height_estimated"].sum()):
        said.append(
            f"The heights of {estimated:,} of the {len(counted):,} trees were estimated with "
            "Näslund's height-diameter curve"
        )
    return next(iter(equations.values())).unit, ". ".join(said)


def _plot_status(
    trees: pd.DataFrame, values: pd.Series, unit: Unit, settings: PlotSettings
) -> pd.Series:
    """A plot's first faulty tree, or else what is wrong with its sum."""
    status = pd.Series(OK, index=values.index, dtype="str")
    faulty = trees[~trees["status"].isin([OK, *NOT_COUNTED])].drop_duplicates("plot_id")
    reasons = "tree in row " + faulty.index.astype(str) + ": " + faulty["status"].astype(str)
    status[faulty["plot_id"].astype(str)] = reasons.to_numpy()
    if (typical := values[values > 0].median()) > settings.max_value:
        amount = f"{typical:,.0f} {unit.label.replace('/ha', ' a hectare')}"
        raise PlotError(
            f"The trees add up to {amount} on a typical plot, which is more than a forest holds. "
            f"See plots {listing(values.index[values > settings.max_value], 5)}. Check --unit, "
            "--plot-area and --dbh-unit. If the diameters are girths, use --girth."
        )
    return check_magnitudes(status, values, settings)
