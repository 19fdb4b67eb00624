"""Read a file of plots: one row for each of its rows, each either usable or saying why not."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots.angles import PackedAnglesError
from gee_agb.plots.coordinates import (
    OUTSIDE_REGION,
    POLYGON_COLUMN,
    SWAPPED,
    Locations,
    NoCoordinatesError,
    locate,
    nowhere,
)
from gee_agb.plots.crs import NoSystemError, is_gcj02
from gee_agb.plots.design import ALLOMETRY, design_columns, with_design
from gee_agb.plots.lidar.quality import field, gedi_quality
from gee_agb.plots.reading import Reading, unused_columns
from gee_agb.plots.settings import LidarSettings, PlotSettings
from gee_agb.plots.targets import (
    Target,
    find_target,
    plot_areas,
    quantity_in_name,
    read_target,
    stated_unit,
)
from gee_agb.plots.years import YEAR, survey_years, with_years
from gee_agb.tables import cells
from gee_agb.tables import status as checks
from gee_agb.tables.cells import as_text
from gee_agb.tables.columns import candidates, plain, split_list
from gee_agb.tables.read import Table, find_columns, making_room, matching_columns, read_table
from gee_agb.tables.status import OK, REPEAT, first_reason, flag, rows_text
from gee_agb.tables.units import OWN_COLUMNS, UNITS, unit_in_name

log = logging.getLogger(__name__)

_MOST_ONE_TREE_PLOTS = 5  # with more rows than this, ids that all differ name trees

PLOT, FOOTPRINT = "plot", "footprint"


ALL = "all plots"


@dataclass(frozen=True)
class Plots:
    """`frame` has `plot_id`, `lon`, `lat`, the target, `status`, then the rest.

    The rest start with `kind` if there are footprints, and `survey_year` if it is known.

    Its index is the row number in the file. Polygons are also in its column `polygon_wkt`, so that
    they survive a CSV file.
    """

    frame: pd.DataFrame
    target: str | None
    unit: str | None
    polygons: np.ndarray | None  # in WGS84; None for each row that is a point or has no place
    reading: Reading
    signed: bool = False  # the target is a change, and its negative values are losses

    @property
    def source_columns(self) -> dict[str, tuple[str, ...]]:
        """The file's columns that were read as "id", "x", "y", "geometry", "target" and so on."""
        return self.reading.columns

    @property
    def kept(self) -> pd.DataFrame:
        """The rows that may reach a model."""
        return self.frame[self.frame["status"] == OK]


def read_plots(
    source: Table,
    settings: PlotSettings,
    *,
    need_location: bool = True,
    need_target: bool = True,
    within: shapely.Geometry | None = None,
) -> Plots:
    """Read and check plots. What is not needed may be absent, and costs no row its "ok".

    `within`, in WGS84, settles the order of the axes; rows outside it are left to the caller.
    """
    table = read_table(source, settings, text=id_names(settings))
    return checked_plots(table, settings, need_location, need_target, within)


def checked_plots(
    table: pd.DataFrame,
    settings: PlotSettings,
    need_location: bool = True,
    need_target: bool = True,
    within: shapely.Geometry | None = None,
) -> Plots:
    """`plots_in`, with a warning for each reason that rows are left out."""
    plots = plots_in(table, settings, need_location, need_target, within)
    stored = _stored_status(table)
    status = plots.frame["status"]
    if stored is not None:
        status = status[stored == OK]
    for reason, rows in status[status != OK].groupby(status, sort=False):
        log.warning("Left out, %s: %s.", reason, rows_text(rows.index))
    return in_survey(plots, settings)


def in_survey(plots: Plots, settings: PlotSettings) -> Plots:
    """The plots with the columns of their survey's design."""
    frame = with_design(plots.frame, plots.target, settings)
    typed = (one.partition("=")[0] for one in (settings.weight, settings.training_only) if one)
    named = [name for one in typed for name in matching_columns(frame, one.removeprefix("1/"))]
    used = tuple(
        name for name in (*named, *design_columns(frame), ALLOMETRY) if name in plots.reading.unused
    )
    columns = plots.reading.columns | ({"design": used} if used else {})
    return replace(
        plots, frame=frame, reading=replace(plots.reading.besides(used), columns=columns)
    )


def plots_in(
    table: pd.DataFrame,
    settings: PlotSettings,
    need_location: bool,
    need_target: bool,
    within: shapely.Geometry | None,
    assume_unit: bool | None = None,
) -> Plots:
    """`read_plots` for a table that `read_table` has read, without its warnings.

    `assume_unit` is as in `read_target`, and by default follows `need_location`.
    """
    stored = _stored_status(table)
    status = checks.all_ok(table.index) if stored is None else stored
    status = flag(status, checks.summary_rows(table), checks.SUMMARY)
    years, year_column = survey_years(table[status != checks.SUMMARY], settings)
    years = None if years is None else years.reindex(table.index)
    id_columns = unique_id_columns(table[status == OK], years, settings, need_location)
    ids = plot_ids(table, id_columns)
    # A row number stands in for a missing id, and must not be taken for another row's id.
    ids = ids.fillna(table.index.to_series().map("row {}".format if id_columns else str))

    name = find_target(table, settings, need_target)
    if stored is not None:  # any question about its angles has been answered
        settings = replace(settings, angles=settings.angles or "decimal")
    places = _places(table.drop(columns=name or []), settings, need_location, within)
    if stored is not None and places.columns.get("x") == ("lon",):
        _refuse_second_shift(settings)
    if need_location:
        status = first_reason(status, places.status)
    reading = Reading()
    reading.add("id", *id_columns)
    reading.columns.update(places.columns)
    reading.add("coordinates", note=places.note)
    if years is not None:
        reading.add(YEAR, year_column, note="" if year_column else f"{years.max():.0f}, as given")

    target = None
    if name:
        if stored is not None and name in OWN_COLUMNS and settings.unit:
            _refuse_second_conversion(name, settings.unit)
        if stored is None:
            _check_column_of_units(table[status == OK], name, settings)
        target = read_target(
            table[name].mask(status == checks.SUMMARY),
            settings,
            lambda: plot_areas(table, settings, places.polygons),
            assume_unit=need_location if assume_unit is None else assume_unit,
            has_areas=bool(candidates(table.columns, "area")),
        )
        reading.add("target", name, note=target.note)
        if target.areas:
            reading.add("area", target.areas.column, note=target.areas.note)
        if need_target:
            status = first_reason(status, target.status)
            if stored is None:
                status = checks.flag_unsurveyed(status, table[target.values == 0])
            if plain(name) == "agbd" and field(table, "l4_quality_flag") is not None:
                status = first_reason(status, gedi_quality(table, target.values, LidarSettings()))

    facts = {"lon": places.lon, "lat": places.lat, "value": target and target.values}
    facts["id"] = with_years(ids, years)
    repeats = check_repeats(pd.DataFrame(facts), status)
    status = first_reason(status, repeats)
    if target:
        target = replace(target, values=target.values.where(repeats == OK))
    read = [*places.column_names, *reading.columns.get("target", ())]
    read += [YEAR] * (year_column == YEAR)
    if len(id_columns) == 1:  # several that make up an id are often groups too, so they stay
        read += id_columns
    others = pd.DataFrame(table).drop(columns=read + ["status"] * (stored is not None))
    others = others.drop(columns=others.columns[others.dtypes.astype(str) == "geometry"])
    frame = assemble(ids, places, target, status, years, without_nodata(others))
    name, unit = (target.name, target.unit) if target else (None, None)
    ours: tuple[str, ...] = ("status", "kind", "valid_fraction") if stored is not None else ()
    if years is not None and year_column == YEAR:  # `plots` keeps the column that it came from
        ours += tuple(name for name in table if table[name].equals(table[YEAR]))
    reading.unused.update(unused_columns(table, reading.columns | {"ours": ours}))
    return Plots(frame, name, unit, places.polygons, reading, bool(target and target.signed))


def assemble(
    ids: pd.Series,
    places: Locations,
    target: Target | None,
    status: pd.Series,
    years: pd.Series | None,
    others: pd.DataFrame,
) -> pd.DataFrame:
    """The frame of `Plots`. A user's column that has one of our names is renamed, not lost."""
    ours = {"plot_id": ids.astype("str"), "lon": places.lon, "lat": places.lat}
    if target:
        ours[target.name] = target.values
    ours["status"] = status.astype("str")
    if "kind" in others and others["kind"].isin((PLOT, FOOTPRINT)).all():
        kind = others.pop("kind")
        if (kind == FOOTPRINT).any():
            ours["kind"] = kind
    if years is not None:
        ours[YEAR] = years if years.hasnans else years.astype(int)
    last = {}
    if places.polygons is not None:
        texts = shapely.to_wkt(places.polygons, rounding_precision=-1)
        last[POLYGON_COLUMN] = pd.Series(texts, index=ids.index, dtype="str")
    # An empty `lon` is our own, from a table that had no coordinates.
    empty = [name for name in ("lon", "lat") if name in others and others[name].isna().all()]
    taken = {*ours, *last, "kind", YEAR}
    others = making_room(others.drop(columns=empty), taken)
    return pd.concat([pd.DataFrame(ours), others, pd.DataFrame(last, index=ids.index)], axis=1)


def _stored_status(table: pd.DataFrame) -> pd.Series | None:
    """The `status` column, if gee-agb wrote it. A user's own may say live or dead.

    `plots` writes no table without an "ok" row, and `sample` always adds `valid_fraction`.
    """
    if not {"plot_id", "lon", "lat", "status"} <= set(table.columns):
        return None
    status = cells.as_text(table["status"]).fillna(OK)
    typed = [word for word in status.unique() if plain(word).rstrip(".。") == OK]
    status = status.replace(typed, OK)  # as a spreadsheet capitalises it, or a person types it
    is_ours = (status[table["status"].notna()] == OK).any() or "valid_fraction" in table
    return status.astype(object) if is_ours else None


def _check_column_of_units(table: pd.DataFrame, name: str, settings: PlotSettings) -> None:
    """A target with no unit in its name may have it in a column, which is not passed over."""
    for column in candidates(table.columns, "unit") if unit_in_name(name) is None else ():
        texts = as_text(table[column]).dropna().unique()
        units = {unit: text for text in texts if (unit := unit_in_name(f"in {text}"))}
        if len(units) < len(texts) and not any(unit.per_area for unit in units):
            continue  # the forest's units of management, of which one may be called T or G
        if len(units) > 1:
            raise PlotError(
                f"Column '{column}' gives several units: {listing(units.values())}. Convert all "
                f"values of '{name}' to one unit."
            )
        for unit, text in units.items() if settings.unit is None else ():
            if (unit.label, unit.factor, unit.per_area) != (
                UNITS.get(quantity_in_name(name) or ""),
                1,
                True,
            ):
                raise PlotError(
                    f"Column '{column}' says {text}. If that is the unit of '{name}', give --unit "
                    f'"{text}". If it is not, give the true unit with --unit.'
                )


def _refuse_second_conversion(name: str, unit: str) -> None:
    own, _ = OWN_COLUMNS[name]
    if plain(unit) != "none" and stated_unit(name, PlotSettings(unit=unit)) != own:
        raise PlotError(f"This table's '{name}' is already in {own.label}. Leave --unit out.")


def _refuse_second_shift(settings: PlotSettings) -> None:
    if is_gcj02(settings) or any(settings.datum_shift):
        raise PlotError(
            "This table's lon and lat are already in WGS84. Leave out --crs and --datum-shift. "
            "Give them only with the original plot file."
        )


def _places(
    table: pd.DataFrame, settings: PlotSettings, needed: bool, within: shapely.Geometry | None
) -> Locations:
    try:
        places = locate(table, settings, within)
    except PlotError as error:
        is_meant = settings.crs or settings.x or isinstance(error, PackedAnglesError)
        if needed or (is_meant and (settings.crs or not isinstance(error, NoSystemError))):
            raise
        places = None
    if places and not (needed or settings.x or settings.crs):
        # Small numbers in a bare x and y may be metres, or features.
        return nowhere(table.index) if candidates(places.columns.get("x", ()), "x") else places
    if places is None and needed:
        if getattr(table, "active_geometry_name", None):
            raise NoCoordinatesError(
                "The shapes are all missing or malformed. Export them again, or choose columns of "
                "coordinates with --x and --y."
            )
        raise NoCoordinatesError(
            f"None of the columns ({listing(table.columns, 20)}) has the name of a coordinate. "
            "Choose them with --x and --y. If one column holds a latitude and then a longitude, "
            "give it to both flags."
        )
    return places or nowhere(table.index)


def without_nodata(others: pd.DataFrame) -> pd.DataFrame:
    """Any other column may become a feature, so its fill values must not pass as data."""
    for name, column in others.items():
        if column.dtype.kind in "if":
            values = column.to_numpy()
            if ((values <= max(checks.NODATA)) | (values > checks.HUGE)).any():  # a quick test
                fills = column.isin(checks.NODATA) | (column.abs() > checks.HUGE)
                if fills.any():
                    log.warning(
                        "Codes for no data in '%s' count as missing values: %s.",
                        name,
                        rows_text(fills),
                    )
                    others[name] = column.mask(fills)
    return others


def id_names(settings: PlotSettings) -> list[str]:
    """The columns that --id may mean, so that they are read as text."""
    return [settings.id, *split_list(settings.id)] if settings.id else []


def id_columns_of(table: pd.DataFrame, settings: PlotSettings) -> list[str]:
    if settings.id:
        return find_columns(table, settings.id, "--id")
    found = [name for name in candidates(table.columns, "id") if table[name].notna().any()]
    if not found and hasattr(table, "geometry"):  # placemarks and waypoints have only a name
        found = [name for name in candidates(table.columns, "label") if table[name].is_unique]
    return found[:1]


def plot_ids(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """The columns joined as text; missing where any of them is."""
    if not columns:
        return pd.Series(None, index=table.index, dtype="str")
    parts = (table[name] for name in columns)
    first, *rest = (part if part.dtype == "str" else cells.as_text(part) for part in parts)
    return first.str.cat(rest, sep="-") if rest else first


def unique_id_columns(
    table: pd.DataFrame, years: pd.Series | None, settings: PlotSettings, is_strict: bool
) -> list[str]:
    """The id's columns. A column whose values mostly repeat does not name the rows."""
    columns = id_columns_of(table, settings)
    ids = with_years(plot_ids(table, columns), None if years is None else years[table.index])
    if ids.count() < 4 or ids.nunique() > ids.count() * 0.5:
        return columns
    if len(table.astype(str).drop_duplicates()) == ids.nunique():  # a table pasted in twice
        return columns
    if not (is_strict or settings.id):
        return []
    raise PlotError(
        f"Column {listing(columns)} has only {ids.nunique():,} different ids in {len(ids):,} rows. "
        "If the rows are trees, sum them with `gee-agb plots --tree-list`. If they are plots, name "
        "the columns that identify a plot, as in --id site,plot. If they are visits in different "
        "years, name the column of years with --survey-year."
    )


def check_repeats(facts: pd.DataFrame, status: pd.Series) -> pd.Series:
    """A plot entered twice counts once. Rows that share an id but disagree cannot be trusted."""
    result = checks.all_ok(facts.index)
    # A repeat that an earlier step left out has no value, so it would seem to disagree.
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
    if len(names) == len(ids) > _MOST_ONE_TREE_PLOTS and not settings.id:
        raise PlotError(
            f"Column '{columns[0]}' differs in every row, so it identifies trees and not plots. "
            "Choose the column of plots with --id."
        )
    if (codes < 0).any():
        # Merged cells name a plot only in its first row. Otherwise, a blank between two
        # different plots could belong to either.
        above, below = ids.ffill(), ids.bfill()
        is_merged = ids.count() == len(names)
        if (doubtful := above.isna() | ((above != below) & ids.isna() & (not is_merged))).any():
            raise PlotError(
                f"Column '{columns[0]}' has no plot id in {rows_text(doubtful)}. Fill in those "
                "cells."
            )
        log.info("Rows with no plot id in '%s' are counted in the plot above them.", columns[0])
        codes, names = pd.factorize(above)
    if len(alike := names[names.map(comparable_id).duplicated(keep=False)]):
        raise PlotError(
            f"Column '{columns[0]}' has plot ids that differ only in capital letters or leading "
            f"zeros: {listing(sorted(alike, key=comparable_id))}. Write each id in the same way in "
            "all its rows."
        )
    return pd.Series(pd.Categorical.from_codes(codes, names), index=table.index), columns


def comparable_id(plot_id: str) -> str:
    """An id as it is compared between files, one of which may have made 007 a number."""
    text = plain(plot_id).removesuffix(".0")
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def within_region(plots: Plots, outline: shapely.Geometry, region: str) -> Plots:
    """The plots, with those outside marked so, whatever else is wrong with them.

    Such a plot is no part of the survey, so it is never one that was lost.
    """
    frame = plots.frame
    lon, lat = frame["lon"], frame["lat"]
    outside = lon.notna() & ~shapely.intersects_xy(outline, lon, lat)
    if lon.notna().any() and outside.sum() == lon.count():
        raise PlotError(
            f"No plot lies in {region}. The plots are near longitude {lon.median():.1f}, latitude "
            f"{lat.median():.1f}. Check --crs and --region. West and south must be negative."
        )
    swapped = outside & shapely.intersects_xy(outline, lat, lon)
    status = frame["status"].mask(outside, OUTSIDE_REGION).mask(swapped, SWAPPED)
    return replace(plots, frame=frame.assign(status=status))


@dataclass(frozen=True)
class RowCounts:
    """How many rows were read and kept. Every other row is under one reason in `dropped`."""

    of: str  # plots, trees, GEDI footprints or GLAS footprints
    rows: int
    kept: int
    dropped: dict[str, list[int | str]]  # row numbers; ids for plots summed from trees


def count_rows(of: str, status: pd.Series) -> RowCounts:
    lost = status[status != OK]
    reasons = lost.astype("str").str.replace(r"^tree in row .*", "a faulty tree", regex=True)
    dropped = {reason: rows.index.tolist() for reason, rows in lost.groupby(reasons, sort=False)}
    return RowCounts(of, len(status), len(status) - len(lost), dropped)


def statistics(plots: Plots, forest_type: str | None) -> pd.DataFrame:
    """Count, mean, standard deviation, minimum, median and maximum, by type and for all."""
    kept = plots.kept
    values = kept[plots.target] if plots.target else pd.Series(float("nan"), index=kept.index)
    is_footprint = kept.get("kind", pd.Series(index=kept.index)) == FOOTPRINT
    groups = {}
    if forest_type:
        types = as_text(kept[forest_type]).fillna("no type")[~is_footprint]
        by_type = values[~is_footprint].groupby(types)
        groups = dict(sorted(by_type, key=lambda group: -len(group[1])))
    rows = [*groups.items(), (ALL, values[~is_footprint])]
    if is_footprint.any():
        rows.append(("footprints", values[is_footprint]))
    return pd.DataFrame(
        [(name, len(v), v.mean(), v.std(), v.min(), v.median(), v.max()) for name, v in rows],
        columns=["type", "n", "mean", "sd", "min", "median", "max"],
    )
