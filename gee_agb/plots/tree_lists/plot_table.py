"""What a tree list, or its --plot-table, says of the plots themselves: place, area, type."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots.coordinates import (
    NO_COORDINATES,
    Locations,
    coordinate_columns,
    geopoint_column,
    locate,
    nowhere,
)
from gee_agb.plots.crs import NoSystemError
from gee_agb.plots.plots import comparable_id, id_names, plot_ids
from gee_agb.plots.settings import PlotSettings, TreeSettings
from gee_agb.plots.targets import Areas, plot_areas
from gee_agb.plots.tree_lists.visits import Visits
from gee_agb.plots.years import YEAR, survey_years
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, fits, split_list, words
from gee_agb.tables.read import Table, find_columns, matching_columns, read_table
from gee_agb.tables.settings import TableSettings
from gee_agb.tables.status import OK, all_ok, flag, flag_unsurveyed, rows_text, summary_rows

log = logging.getLogger(__name__)

_WIDEST_DEGREES = 0.02  # of one plot or cluster, about 2 km
_A_SURVEY = 10  # so many plots of one year are not all treeless by chance


@dataclass(frozen=True)
class Sites:
    """Everything is indexed by the keys of `Visits`."""

    places: Locations
    as_written: list[tuple[pd.Series, pd.Series]]  # the coordinates before any conversion
    areas: Areas | None
    attributes: pd.DataFrame
    status: pd.Series  # of a plot that has no trees, but is no zero
    columns: dict[str, tuple[str, ...]]  # by role, beside those of the places


def sites_from_trees(
    table: pd.DataFrame,
    plots: pd.Series,
    settings: PlotSettings,
    within: shapely.Geometry | None,
    need_location: bool,
) -> Sites:
    """From the columns of a tree list that do not describe single trees."""
    index = plots.cat.categories
    pair = coordinate_columns(table, settings)
    if pair and not (settings.x or settings.crs) and _is_stem_map(table, pair, plots):
        log.info(
            "Columns '%s' and '%s' are read as the positions of trees within their plots.",
            pair[0][0],
            pair[1][0],
        )
        table = table.drop(columns=pair[0] + pair[1])
    # Rows of a plot mostly repeat its coordinates, so each distinct row is converted once.
    axes = [n for role in ("lon", "lat", "x", "y", "geometry") for n in candidates(table, role)]
    axes = list(dict.fromkeys(axes + [n for axis in pair or () for n in axis if n in table]))
    if pair is None and not axes:
        axes = list(filter(None, [geopoint_column(table, settings)]))
    keys = pd.DataFrame(table[axes]).assign(_plot=plots.cat.codes)
    keys = keys[keys.ne(keys.shift()).any(axis=1)]  # quicker, for a list in plot order
    rows = table.loc[keys.drop_duplicates().index]
    found = _located(rows, settings, within, need_location)
    if found is None:
        return Sites(nowhere(index), [], None, constant_columns(table, plots), all_ok(index), {})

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
        lon.where(status == OK),
        lat.where(status == OK),
        status,
        polygons,
        found.columns,
        found.note,
    )
    written = [
        (by_plot(x).mean().set_axis(index), by_plot(y).mean().set_axis(index))
        for x, y in _as_written(rows, found)
    ]
    others = table.drop(columns=found.column_names)
    return Sites(places, written, None, constant_columns(others, plots), all_ok(index), {})


def sites_from_table(
    source: Table,
    visits: Visits,
    settings: PlotSettings,
    options: TreeSettings,
    within: shapely.Geometry | None,
    need_location: bool,
) -> tuple[Sites, Visits]:
    """From a table with a row a plot, or a row a plot and year. Its other plots are treeless."""
    keys = split_list(options.plot_key or "")
    how = TableSettings(options.plot_sheet, decimal=settings.decimal)
    table = read_table(source, how, text=[*id_names(settings), *keys])
    table = table[~summary_rows(table)]
    given = settings.survey_year
    years, year_column = None, None
    if not given or matching_columns(table, given) or visits.years is None:
        years, year_column = survey_years(table, settings)
    columns = _key_columns(table, visits, options.plot_key)
    same = matching_columns(table, visits.year_column) if visits.year_column else []
    if same and plot_ids(table, columns).duplicated().any():  # both files then count years alike
        years, year_column = survey_years(table, replace(settings, survey_year=same[0]))
    rows, joined = _join(table, columns, years, visits)
    index, is_treeless = joined.ids.index, ~joined.ids.index.isin(visits.ids.index)
    table = table.iloc[rows].set_axis(index)
    places = _located(table, settings, within, need_location) or nowhere(index)
    has_area = not settings.plot_area or matching_columns(table, settings.plot_area)
    areas = plot_areas(table, settings, places.polygons) if has_area else None
    attributes = pd.DataFrame(table).drop(columns=columns + places.column_names)
    read = {"plot_key": tuple(columns)} | ({YEAR: (year_column,)} if year_column else {})
    status = _unsurveyed(attributes, is_treeless, joined.years)
    if treeless := (is_treeless & (status == OK)).sum():
        log.info("Plots of --plot-table that have no trees count as 0: %s.", f"{treeless:,}")
    return Sites(places, _as_written(table, places), areas, attributes, status, read), joined


def _located(
    table: pd.DataFrame, settings: PlotSettings, within: shapely.Geometry | None, needed: bool
) -> Locations | None:
    try:
        return locate(table, settings, within)
    except NoSystemError:
        if needed:
            raise
        return None


def _keys(ids: pd.Series) -> pd.Series:
    """Ids as they are compared between files, part by part."""
    return cells.map_distinct(ids, lambda one: "-".join(map(comparable_id, one.split("-"))), "str")


def _key_columns(table: pd.DataFrame, visits: Visits, given: str | None) -> list[str]:
    """The plot table's columns that hold the tree list's ids, whatever they are called."""
    if given:
        return find_columns(table, given, "--plot-key")
    wanted = pd.Index(_keys(visits.ids).unique())

    def share(columns: list[str]) -> float:
        return float(wanted.isin(_keys(plot_ids(table, columns))).mean())

    same = [found for name in visits.id_columns for found in matching_columns(table, name)[:1]]
    named = [[name] for name in candidates(table.columns, "id") if words(name) != "id"]
    # A column that is named for the job holds, even with a mistyped id, or others would stand in.
    for columns in [same] * (len(same) == len(visits.id_columns)) + named:
        if share(columns) >= 0.5:
            return columns
    possible = [
        name
        for name, column in table.items()
        if column.dtype.name not in ("geometry", "object")
        and not fits(name, "counter")
        and column.nunique() >= len(wanted) / 2
    ]
    shares = {name: share([name]) for name in possible}
    best = [name for name in possible if shares[name] == max(shares.values()) > 0]
    best = [name for name in best if fits(name, "id") or fits(name, "label")] or best
    if best and all(
        _keys(plot_ids(table, [n])).equals(_keys(plot_ids(table, best[:1]))) for n in best
    ):
        return best[:1]
    raise PlotError(
        (
            f"Columns {listing(best)} of --plot-table all hold"
            if best
            else "No column of --plot-table holds"
        )
        + f" the tree list's plots, such as {listing(visits.ids.unique(), 3)}. Choose the plot "
        "table's column of ids with --plot-key, or the tree list's column with --id. The plot "
        f"table has {listing(table.columns, 20)}."
    )


def _join(
    table: pd.DataFrame, columns: list[str], years: pd.Series | None, visits: Visits
) -> tuple[np.ndarray, Visits]:
    """The table's row for each visit, and the visits with those of its treeless plots."""
    listed = plot_ids(table, columns)
    theirs, ours, own_years = _keys(listed), _keys(visits.ids), visits.years
    by_year = theirs.duplicated().any() and years is not None and own_years is not None
    if by_year:
        theirs, ours = (
            keys + " in " + cells.as_text(when).fillna("no year")
            for keys, when in ((theirs, years), (ours, own_years))
        )
    if (faulty := theirs.isna() | theirs.duplicated(keep=False)).any():
        raise PlotError(
            f"--plot-table has missing or repeated plot ids in {listing(columns)}: "
            f"{rows_text(faulty)}. A plot may have a row for each year only if both files have a "
            "column of years (--survey-year). If several columns together identify a plot, give "
            "them all to --id and --plot-key."
        )
    rows = pd.Index(theirs).get_indexer(ours)
    if (rows < 0).any():
        # Going on would turn a mistyped plot into a treeless one.
        absent = (ours if by_year else visits.ids)[rows < 0]
        raise PlotError(
            f"These plots have trees but are not in --plot-table: {listing(sorted(set(absent)))}. "
            f"Its column '{columns[0]}' has {listing(listed, 5)}. Use the same ids in both files, "
            "or choose another column with --plot-key."
        )
    spare = np.setdiff1d(np.arange(len(table)), rows)
    spelling = dict(zip(_keys(visits.ids), visits.ids, strict=True))
    spare_ids = _keys(listed).map(spelling).fillna(listed).iloc[spare]
    spare_keys = theirs.iloc[spare] + " (no trees)" if by_year else spare_ids
    rows = np.concatenate([rows, spare])
    ids = pd.concat([visits.ids, spare_ids.set_axis(spare_keys)]).rename_axis(None)
    when = None if own_years is None else own_years.reindex(ids.index)
    if years is not None:  # the plot's own date is nearer the truth than the year of its campaign
        dated = years.iloc[rows].set_axis(ids.index)
        when = (
            dated
            if when is None
            else dated.fillna(when)
            if visits.ids.is_unique
            else when.fillna(dated)
        )
    elif when is not None and when.nunique() == 1:
        when = when.fillna(when.max())
    order = np.argsort(rows, kind="stable")
    ids, when = ids.iloc[order], None if when is None else when.iloc[order]
    of_trees = visits.of_trees.cat.set_categories(ids.index)
    return rows[order], replace(visits, of_trees=of_trees, ids=ids, years=when)


def _unsurveyed(table: pd.DataFrame, is_treeless: np.ndarray, years: pd.Series | None) -> pd.Series:
    """A plot with no trees is no zero if nobody looked, or if the list leaves out its year."""
    status = all_ok(table.index)
    if not is_treeless.any():
        return status
    status = flag_unsurveyed(status, table[is_treeless])
    if years is not None:
        of_year = pd.Series(is_treeless, table.index).groupby(years)
        is_unlisted = (of_year.transform("mean") == 1) & (of_year.transform("size") >= _A_SURVEY)
        status = flag(status, is_unlisted, "no trees listed for its year")
    return status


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
