"""What a tree list, or its --plot-table, says of the plots themselves: place, area, type."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots.coordinates import NO_COORDINATES, Locations, coordinate_columns, locate, nowhere
from gee_agb.plots.plots import comparable_id, id_columns_of, id_names, plot_ids
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.targets import areas_ha
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates
from gee_agb.tables.read import Table, matching_columns, read_table
from gee_agb.tables.settings import TableSettings
from gee_agb.tables.status import OK, flag, rows_text, summary_rows

log = logging.getLogger(__name__)

_WIDEST_DEGREES = 0.02  # of one plot or cluster, about 2 km


@dataclass(frozen=True)
class Sites:
    """Everything is indexed by plot id."""

    places: Locations
    as_written: list[tuple[pd.Series, pd.Series]]  # the coordinates before any conversion
    areas_ha: pd.Series | None
    attributes: pd.DataFrame


def sites_from_trees(
    table: pd.DataFrame, plots: pd.Series, settings: PlotSettings, within: shapely.Geometry | None
) -> Sites:
    """From the columns of a tree list that do not describe single trees."""
    index = plots.cat.categories
    pair = coordinate_columns(table, settings)
    if pair and not (settings.x or settings.crs) and _is_stem_map(table, pair, plots):
        log.info("Columns '%s' and '%s' are positions within plots.", pair[0][0], pair[1][0])
        table = table.drop(columns=pair[0] + pair[1])
    # Rows of a plot mostly repeat its coordinates, so each distinct row is converted once.
    axes = [n for role in ("lon", "lat", "x", "y", "geometry") for n in candidates(table, role)]
    axes = list(dict.fromkeys(axes + [n for axis in pair or () for n in axis if n in table]))
    keys = pd.DataFrame(table[axes]).assign(_plot=plots.cat.codes)
    keys = keys[keys.ne(keys.shift()).any(axis=1)]  # quicker, for a list in plot order
    rows = table.loc[keys.drop_duplicates().index]
    found = locate(rows, settings, within)
    if found is None:
        return Sites(nowhere(index), [], None, constant_columns(table, plots))

    def by_plot(values: pd.Series) -> "pd.core.groupby.SeriesGroupBy":
        return values.groupby(plots[rows.index], observed=False)

    lon, lat = (by_plot(axis).mean().set_axis(index) for axis in (found.lon, found.lat))
    reasons = by_plot(found.status.where(found.status != NO_COORDINATES)).first()
    status = reasons.set_axis(index).astype("str").fillna(NO_COORDINATES).where(lon.isna(), OK)
    for axis in (found.lon, found.lat):
        spread = (by_plot(axis).max() - by_plot(axis).min()).to_numpy()
        status = flag(status, spread > _WIDEST_DEGREES, "trees far apart")
    polygons = None
    if found.polygons is not None:
        polygons = by_plot(pd.Series(found.polygons, rows.index)).first().to_numpy()
    places = Locations(
        lon.where(status == OK), lat.where(status == OK), status, polygons, found.columns
    )
    written = [
        (by_plot(x).mean().set_axis(index), by_plot(y).mean().set_axis(index))
        for x, y in _as_written(rows, found)
    ]
    others = table.drop(columns=found.column_names)
    return Sites(places, written, None, constant_columns(others, plots))


def sites_from_table(
    source: Table,
    sheet: str | None,
    ids: pd.Index,
    settings: PlotSettings,
    within: shapely.Geometry | None,
) -> Sites:
    """From a table with a row a plot. It must list all of `ids`; its other plots are treeless."""
    table = read_table(
        source, TableSettings(sheet, decimal=settings.decimal), text=id_names(settings)
    )
    table = table[~summary_rows(table)]
    if settings.id and not any(matching_columns(table, name) for name in id_names(settings)):
        settings = replace(settings, id=None)
    columns = id_columns_of(table, settings)
    if not columns:
        raise PlotError(
            "No column of --plot-table names its plots. Call it plot_id, or as in the tree list."
        )
    listed = plot_ids(table, columns)
    keys = listed.map(comparable_id, na_action="ignore")
    if (faulty := keys.isna() | keys.duplicated(keep=False)).any():
        raise PlotError(f"--plot-table has missing or repeated plot ids in {rows_text(faulty)}.")
    spelling = dict(zip(ids.map(comparable_id), ids, strict=True))
    if absent := [spelling[key] for key in sorted(spelling.keys() - set(keys))]:
        # Going on would turn a mistyped plot into a treeless one.
        raise PlotError(
            f"These plots have trees but are not in --plot-table: {listing(absent)}. "
            f"Its column '{columns[0]}' has {listing(listed, 5)}. Make the two agree."
        )
    index = pd.Index(keys.map(spelling).fillna(listed), name=None)
    table = table.set_axis(index)
    places = locate(table, settings, within) or nowhere(index)
    has_area = not settings.plot_area or matching_columns(table, settings.plot_area)
    areas = areas_ha(table, settings, places.polygons) if has_area else None
    read = columns + places.column_names
    return Sites(places, _as_written(table, places), areas, pd.DataFrame(table).drop(columns=read))


def _as_written(table: pd.DataFrame, places: Locations) -> list[tuple[pd.Series, pd.Series]]:
    if "x" in places.columns:
        x, y = (cells.numbers(table[places.columns[axis][0]]) for axis in "xy")
    elif getattr(table, "active_geometry_name", None):
        centres = shapely.centroid(table.geometry.to_numpy())
        x, y = (pd.Series(get(centres), table.index) for get in (shapely.get_x, shapely.get_y))
    else:
        return []
    return [(x, y)] if x.abs().median() > 360 else []


def _is_stem_map(table: pd.DataFrame, pair: tuple[list[str], list[str]], plots: pd.Series) -> bool:
    """Small numbers in x and y that vary widely within plots are metres, not degrees."""
    if not candidates(pair[0], "x"):
        return False
    x = cells.numbers(table[pair[0][0]])
    by_plot = x.groupby(plots, observed=True)
    spread = (by_plot.max() - by_plot.min())[by_plot.count() > 1]
    return bool(x.abs().median() < 1000 and (spread > 10 * _WIDEST_DEGREES).mean() > 0.25)


def constant_columns(table: pd.DataFrame, plots: pd.Series) -> pd.DataFrame:
    """The columns that have one value a plot, blanks apart, such as its county or forest type."""
    codes, kept = plots.cat.codes.to_numpy(), {}
    for name, column in table.items():
        if column.dtype.name in ("geometry", "object"):
            continue
        values, distinct = pd.factorize(column)
        filled = values >= 0
        # Any one value of each plot, which all of its others must equal.
        one = np.full(len(plots.cat.categories), -1)
        one[codes[filled]] = values[filled]
        if filled.any() and (one[codes[filled]] == values[filled]).all():
            kept[name] = pd.Series(distinct).reindex(one).set_axis(plots.cat.categories)
    return pd.DataFrame(kept, index=plots.cat.categories)


def for_trees(by_plot: pd.Series, trees: pd.DataFrame) -> pd.Series:
    """Each tree's value from its plot's."""
    return pd.Series(by_plot.to_numpy()[trees["plot_id"].cat.codes], index=trees.index)
