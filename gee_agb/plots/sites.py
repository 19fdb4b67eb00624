"""What a tree list, or the table beside it, says of the plots themselves: place, area, type."""

import logging
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells
from gee_agb.plots.checks import OK, all_ok, flag, rows_text, summary_rows
from gee_agb.plots.coordinate_columns import coordinate_columns
from gee_agb.plots.coordinates import locate
from gee_agb.plots.headers import candidates, plain
from gee_agb.plots.locations import NO_COORDINATES, Locations, nowhere
from gee_agb.plots.plots import areas_ha, id_columns_of, id_names, plot_ids
from gee_agb.plots.reading import Table, matching_columns, read_table
from gee_agb.plots.settings import PlotSettings, TableSettings

log = logging.getLogger(__name__)

_LEAST_LONE_TREES = 5  # more plots than this are never all of one tree
_WIDEST_DEGREES = 0.02  # of one plot or cluster, about 2 km


@dataclass(frozen=True)
class Sites:
    """Everything is indexed by plot id."""

    places: Locations
    as_written: list[tuple[pd.Series, pd.Series]]  # the coordinates before any conversion
    areas_ha: pd.Series | None
    attributes: pd.DataFrame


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
    if len(alike := names[names.map(_key).duplicated(keep=False)]):
        raise PlotError(
            f"Column '{columns[0]}' has plots that differ only in case or leading zeros: "
            f"{listing(sorted(alike, key=_key))}. Spell each plot one way."
        )
    return pd.Series(pd.Categorical.from_codes(codes, names), index=table.index), columns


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
    rows = table[~table[axes].assign(_plot=plots).duplicated()]
    found = locate(rows, settings, within)
    if found is None:
        return Sites(nowhere(index), [], None, constant_columns(table, plots))

    def by_plot(values: pd.Series) -> "pd.core.groupby.SeriesGroupBy":
        return values.groupby(plots[rows.index], observed=False)

    lon, lat = (by_plot(axis).mean().set_axis(index) for axis in (found.lon, found.lat))
    reasons = by_plot(found.status.where(found.status != NO_COORDINATES)).first()
    status = flag(all_ok(index), lon.isna(), reasons.set_axis(index).fillna(NO_COORDINATES))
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
    table = read_table(source, TableSettings(sheet=sheet), text=id_names(settings))
    table = table[~summary_rows(table)]
    if settings.id and not any(matching_columns(table, name) for name in id_names(settings)):
        settings = replace(settings, id=None)
    columns = id_columns_of(table, settings)
    if not columns:
        raise PlotError(
            "No column of --plot-table names its plots. Call it plot_id, or as in the tree list."
        )
    listed = plot_ids(table, columns)
    keys = listed.map(_key, na_action="ignore")
    if (faulty := keys.isna() | keys.duplicated(keep=False)).any():
        raise PlotError(f"--plot-table has missing or repeated plot ids in {rows_text(faulty)}.")
    spelling = dict(zip(ids.map(_key), ids, strict=True))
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


def _key(plot_id: str) -> str:
    """An id as it is compared between files, one of which may have lost its leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", plain(plot_id))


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
        first = np.full(len(plots.cat.categories), -1)
        first[codes[filled]] = values[filled]
        if filled.any() and (first[codes[filled]] == values[filled]).all():
            kept[name] = pd.Series(distinct).reindex(first).set_axis(plots.cat.categories)
    return pd.DataFrame(kept, index=plots.cat.categories)
