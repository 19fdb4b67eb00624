"""From trees to a hectare: the area on which each tree was sought, and the sums of each plot."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.targets import Areas, stated_areas
from gee_agb.plots.tree_lists.errors import plot_errors
from gee_agb.plots.tree_lists.inventories import Inventory
from gee_agb.plots.tree_lists.plot_table import Sites, for_trees
from gee_agb.plots.tree_lists.positions import square_area_ha
from gee_agb.plots.tree_lists.sizes import NO_SPECIES
from gee_agb.plots.tree_lists.trees import subplots_of
from gee_agb.tables.columns import candidates, column_for, mentions, plain
from gee_agb.tables.read import find_column, is_none, matching_columns
from gee_agb.tables.status import OK, measurements
from gee_agb.tables.units import hectares

_WIDEST_PLOT_HA = 2  # a few trees on a larger area suggest the area of the stand, or a wrong unit
_ONE_PLOT = 4  # times the limit of a typical plot: one small plot may hold a giant


@dataclass(frozen=True)
class Design:
    """How each tree comes to stand for part of a hectare."""

    areas: Areas  # on which each tree was sought
    role: str = "area"
    missing: str = "no plot area"  # the status of a tree that has none
    is_of_subplots: bool = True  # with --subplot, each area is the size of a subplot


def expansion_column(
    table: pd.DataFrame, options: TreeSettings, inventory: Inventory
) -> str | None:
    """The column that is given or named as the trees a hectare that a row stands for."""
    if options.expansion:
        named = options.expansion
        return None if is_none(table, named) else find_column(table, named, "--expansion")
    numeric = [name for name in table if table[name].dtype.kind in "if" and table[name].count()]
    return (
        inventory.column("expansion")
        or column_for(numeric, "expansion", "--expansion")
        or column_for(numeric, "per_hectare", "--expansion")
    )


def design_of(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    sites: Sites,
    settings: PlotSettings,
    options: TreeSettings,
    inventory: Inventory,
    stems: str | None,
    imperial: str | None,
    per_area: bool,
) -> Design:
    """What the flags say, then what the inventory does, then what the columns are named.

    With `per_area`, each tree's value is its share of a hectare already.
    """
    if options.clip_square and (per_area or subplots_of(table, options)):
        raise PlotError(
            "--clip-square needs each tree's own value. It cannot be used with values per hectare, "
            "or with subplots."
        )
    if per_area:
        return Design(Areas(pd.Series(1.0, table.index), None, ""))
    column = expansion_column(table, options, inventory)
    column = None if column == stems else column
    nested = [one for one in options.nested if plain(one) != "none"]
    chosen = {
        "--clip-square": options.clip_square,
        "--nested": nested,
        "--basal-area-factor": options.basal_area_factor,
        "--expansion": options.expansion and column,
    }
    if len(flags := [flag for flag, value in chosen.items() if value]) > 1:
        raise PlotError(f"{listing(flags)} each set the area of the plots. Give only one of them.")
    if options.clip_square:
        area = square_area_ha(options.clip_square, options.surveyed_radius)
        return Design(Areas(pd.Series(area, table.index), None, f"{area * 1e4:.0f} m2, the square"))
    if nested:
        return _nested(trees["dbh_cm"], nested)
    if factor := options.basal_area_factor:
        areas = np.pi * (trees["dbh_cm"] / 200) ** 2 / factor
        return Design(
            Areas(areas, None, f"angle count, {factor:g} m2/ha per tree"), is_of_subplots=False
        )
    if column and (options.expansion or (inventory.column("expansion") and not settings.plot_area)):
        return _expansion(table[column], settings, imperial)
    if inventory.nested and not settings.plot_area:
        return _nested(trees["dbh_cm"], inventory.nested)
    stated = _plot_areas(table, trees, sites, settings, options)
    if column:
        design = _expansion(table[column], settings, imperial)
        _ask_about_expansion(design.areas, stated, trees, stems)
        if stated is None:
            return design
    if stated is None:
        raise PlotError(
            "A tree list needs the area of its plots. Give --plot-area, as a column or a size such "
            "as 400m2, 0.04ha or 1mu. For other plot designs, use --expansion, --nested or "
            "--basal-area-factor."
        )
    _ask_about_parts(table, trees["plot_id"], stated, options)
    return Design(stated)


def _plot_areas(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    sites: Sites,
    settings: PlotSettings,
    options: TreeSettings,
) -> Areas | None:
    named = settings.plot_area
    if sites.areas is not None and not (
        matching_columns(table, named) if named else candidates(table.columns, "area")
    ):
        return sites.areas._replace(hectares=for_trees(sites.areas.hectares, trees))
    stated = stated_areas(table, settings)
    if stated is None or not (areas := stated.hectares).hasnans:
        return stated
    # It is written once for the plot, or in merged cells.
    by_plot = areas.groupby([trees["plot_id"], *subplots_of(table, options)], observed=True)
    shared = by_plot.transform("max").where(by_plot.transform("nunique") == 1)
    return stated._replace(hectares=areas.fillna(shared))


def _expansion(column: pd.Series, settings: PlotSettings, imperial: str | None) -> Design:
    name = str(column.name)
    if mentions(name, "imperial"):
        unit = "acre"
    elif mentions(name, "hectare") or not (imperial or settings.area_unit):
        unit = "ha"
    elif (unit := settings.area_unit or "") not in ("ha", "acre"):
        raise PlotError(
            f"Column '{name}' may be trees per acre or trees per hectare. Give --area-unit acre "
            "or --area-unit ha."
        )
    factors = measurements(column)
    areas = hectares(unit) / factors.where(factors >= 0)
    note = "trees an acre" if unit == "acre" else "trees a hectare"
    return Design(Areas(areas, name, note), "expansion", "no expansion factor", False)


def _ask_about_expansion(
    own: Areas, stated: Areas | None, trees: pd.DataFrame, stems: str | None
) -> None:
    """A column such as N/ha is each tree's share of a hectare, or else the whole stand's."""
    areas = own.hectares
    varies = areas.groupby(trees["plot_id"], observed=True).nunique().max() > 1
    if stated is not None:
        is_plain = not varies or any(
            np.allclose((share / stated.hectares).dropna(), 1, rtol=0.01)
            for share in (areas, areas * trees["stems"])
        )
    else:
        is_named = bool(candidates([str(own.column)], "expansion"))
        is_plain = (varies or is_named or areas.nunique() == 1) and not stems
    if not is_plain:
        raise PlotError(
            f"Column '{own.column}' may be the {own.note} that each row represents. If it is, give "
            f'--expansion "{own.column}"'
            + f", and --stems none if it includes '{stems}' already" * bool(stems)
            + ". If it is not, give --expansion none with the --plot-area."
        )


def _nested(dbh: pd.Series, given: Sequence[str]) -> Design:
    """Plots within plots, each for the trees from some diameter up."""
    least, sizes = np.array(sorted(map(_nest, given))).T
    areas = sizes[np.maximum(np.searchsorted(least, dbh, "right") - 1, 0)]
    note = listing(f"{ha * 1e4:.0f} m2 from {cm:g} cm" for cm, ha in zip(least, sizes, strict=True))
    areas = pd.Series(areas, dbh.index).where(dbh.notna())
    return Design(Areas(areas, None, note), missing="no diameter", is_of_subplots=False)


def _nest(text: str) -> tuple[float, float]:
    """The least diameter and the hectares of `20=400m2`, or of `20=12.6m`, which is a radius."""
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?= ?(0*[1-9][\d.]*|0?\.\d+) ?(\w+)", text):
        with suppress(ValueError, StopIteration):  # not a number, or not a unit
            size, unit = float(found[2]), plain(found[3])
            return float(found[1]), np.pi * size**2 / 1e4 if unit == "m" else size * hectares(unit)
    raise PlotError(
        f"--nested cannot be '{text}'. Give each subplot's minimum diameter in cm, and its area or "
        "its radius. Examples are 5=100m2,20=400m2 and 7.5=5m,12.5=10m."
    )


def _ask_about_parts(
    table: pd.DataFrame, plots: pd.Series, areas: Areas, options: TreeSettings
) -> None:
    """One area for all of a plot's trees is wrong if they were sought on different parts of it."""

    def varies(column: pd.Series) -> bool:
        return bool(column.groupby(plots, observed=True).nunique().max() > 1)

    nests = [] if options.nested else candidates(table.columns, "nest")
    is_subplot_s = areas.column and "sub" in plain(areas.column) and not options.subplot
    subplots = candidates(table.columns, "subplot") if is_subplot_s else []
    name = next((name for name in (*nests, *subplots) if varies(table[name])), None)
    if name is None or varies(areas.hectares):
        return
    if name in nests:
        raise PlotError(
            f"Column '{name}' suggests a nested plot, with the small trees on a smaller area. If "
            "so, give each subplot's minimum diameter and area, as in --nested 10=100m2,20=400m2. "
            "If all trees were measured on the whole plot, give --nested none."
        )
    raise PlotError(
        f"Column '{areas.column}' seems to be the area of one subplot of '{name}'. If it is, give "
        f'--subplot "{name}". If it is the area of the whole plot, give --subplot none.'
    )


def check_stands(stand: pd.DataFrame, areas: pd.Series, options: TreeSettings) -> None:
    """Stop at a density that no forest has. `stand` has the figures of the usable plots."""
    stand = stand[stand["trees"] > 0]
    limits = {
        "basal_area_m2_ha": ("basal area", "m2/ha", "max_basal_area", options.max_basal_area),
        "stems_ha": ("density", "stems per hectare", "max_stems", options.max_stems),
    }
    for name, (what, unit, key, most) in limits.items():
        values = stand.get(name, pd.Series(dtype=float))
        over = values[values > (most if values.median() > most else most * _ONE_PLOT)]
        if len(over):
            raise PlotError(
                f"The {what} is {over.median():,.0f} {unit} in plot{'s' * (len(over) > 1)} "
                f"{listing(over.index, 5)}, which is more than a forest has. Check --plot-area and "
                "--dbh-unit. If the diameters are girths, use --girth. If the numbers of stems are "
                "per hectare, use --expansion. If the value is true, give --set "
                f"{key}={over.max() + 1:.0f}."
            )
    sparse = stand["stems_ha"].median() if "stems_ha" in stand else np.nan
    if sparse < options.min_stems and areas.median() > _WIDEST_PLOT_HA:
        raise PlotError(
            f"A typical plot has {sparse:.2g} stems per hectare on {areas.median():,.4g} ha, which "
            "is fewer than a forest has. Check that --plot-area is the area of the plot, and not "
            "of the stand. Check its unit too (--area-unit). If the value is true, give --set "
            "min_stems=0."
        )


def per_hectare(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    design: Design,
    options: TreeSettings,
    per_area: bool,
) -> tuple[pd.Series, pd.DataFrame]:
    """Each plot's value, and the figures of its stand."""
    areas = design.areas.hectares
    stems_ha = trees["stems"] / areas
    if subplots_of(table, options):
        if not design.is_of_subplots:
            areas = pd.Series(1.0, table.index)  # such subplots are all alike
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
    return total(values), pd.DataFrame(stand | plot_errors(counted, stems_ha, total))


def _subplot_shares(
    table: pd.DataFrame, plots: pd.Series, areas: pd.Series, options: TreeSettings
) -> pd.Series:
    """The share of its plot's area that each tree's subplot has."""
    (subplots,) = subplots_of(table, options)
    if subplots.isna().any():
        raise PlotError(
            f"Column '{subplots.name}' names no subplot in row {subplots.isna().idxmax()}. Fill in "
            "that cell."
        )
    groups = areas.groupby([plots, subplots], observed=True)
    own, is_first = groups.transform("max"), groups.cumcount() == 0
    by_plot = own.where(is_first).groupby(plots, observed=True)
    listed = is_first.groupby(plots, observed=True).transform("sum")
    if options.subplots is None and listed.nunique() > 1:
        raise PlotError(
            f"The plots in the list have {listed.min()} to {listed.max()} subplots. If the missing "
            "subplots were treeless, give the full number with --subplots. If they were not "
            "surveyed, give --subplots 1. Then only the listed subplots count."
        )
    absent = ((options.subplots or 1) - listed).clip(lower=0)
    return own / (by_plot.transform("sum") + absent * by_plot.transform("mean"))
