"""Read a file of plots: one row for each of its rows, each either usable or saying why not."""

import logging
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.plots import cells, checks
from gee_agb.plots.areas import areas_ha
from gee_agb.plots.checks import OK, first_reason, flag, rows_text
from gee_agb.plots.coordinates import NoCoordinatesError, locate
from gee_agb.plots.headers import candidates, plain
from gee_agb.plots.ids import check_repeats, id_names, plot_ids, unique_id_columns
from gee_agb.plots.locations import POLYGON_COLUMN, Locations, nowhere
from gee_agb.plots.projections import NoSystemError, is_gcj02
from gee_agb.plots.quality import field, gedi_quality
from gee_agb.plots.reading import Table, read_table
from gee_agb.plots.settings import LidarSettings, PlotSettings
from gee_agb.plots.targets import Target, find_target, read_target
from gee_agb.plots.units import UNITS, parse_unit

log = logging.getLogger(__name__)

PLOT, FOOTPRINT = "plot", "footprint"

# How the reasons that any step writes begin, for a table in which no row is "ok".
_REASON = re.compile(
    r"(no|not|outside|masked|fill|unreadable|negative|implausibl[ey]|impossible|swapped|duplicate"
    r"|repeats|total|trees?|missing)\b"
)


@dataclass(frozen=True)
class Plots:
    """`frame` has `plot_id`, `lon`, `lat`, the target, `status`, perhaps `kind`, then the rest.

    Its index is the row number in the file. Polygons are also in its column `polygon_wkt`, so that
    they survive a CSV file. `source_columns` maps "id", "x", "y", "geometry" and "target" to the
    file's columns that were read as such.
    """

    frame: pd.DataFrame
    target: str | None
    unit: str | None
    polygons: np.ndarray | None  # in WGS84; None for each row that is a point or has no place
    source_columns: dict[str, tuple[str, ...]]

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
    return plots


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
    id_columns = unique_id_columns(table[status == OK], settings, need_location)
    ids = plot_ids(table, id_columns)
    # A row number stands in for a missing id, and must not be taken for another row's id.
    ids = ids.fillna(table.index.to_series().map("row {}".format if id_columns else str))

    name = find_target(table, settings, need_target)
    places = _places(table.drop(columns=name or []), settings, need_location, within)
    if stored is not None and places.columns.get("x") == ("lon",):
        _refuse_second_shift(settings)
    if need_location:
        status = first_reason(status, places.status)
    used = {"id": tuple(id_columns)} if id_columns else {}
    used |= places.columns

    target = None
    if name:
        if stored is not None and name in UNITS and settings.unit:
            _refuse_second_conversion(name, settings.unit)
        target = read_target(
            table[name].mask(status == checks.SUMMARY),
            settings,
            lambda: areas_ha(table, settings, places.polygons),
            assume_unit=need_location if assume_unit is None else assume_unit,
            has_areas=bool(candidates(table.columns, "area")),
        )
        used["target"] = (name,)
        if need_target:
            status = first_reason(status, target.status)
            if plain(name) == "agbd" and field(table, "l4_quality_flag") is not None:
                status = first_reason(status, gedi_quality(table, target.values, LidarSettings()))

    facts = {"id": ids, "lon": places.lon, "lat": places.lat, "value": target and target.values}
    repeats = check_repeats(pd.DataFrame(facts), status)
    status = first_reason(status, repeats)
    if target:
        target = replace(target, values=target.values.where(repeats == OK))
    read = [*places.column_names, *used.get("target", ())]
    if len(id_columns) == 1:  # several that make up an id are often groups too, so they stay
        read += id_columns
    others = pd.DataFrame(table).drop(columns=read + ["status"] * (stored is not None))
    others = others.drop(columns=others.columns[others.dtypes.astype(str) == "geometry"])
    frame = assemble(ids, places, target, status, _without_nodata(others))
    name, unit = (target.name, target.unit) if target else (None, None)
    return Plots(frame, name, unit, places.polygons, used)


def assemble(
    ids: pd.Series,
    places: Locations,
    target: Target | None,
    status: pd.Series,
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
    last = {}
    if places.polygons is not None:
        texts = shapely.to_wkt(places.polygons, rounding_precision=-1)
        last[POLYGON_COLUMN] = pd.Series(texts, index=ids.index, dtype="str")
    # An empty `lon` is our own, from a table that had no coordinates.
    empty = [name for name in ("lon", "lat") if name in others and others[name].isna().all()]
    taken = {*ours, *last, "kind"}
    others = others.drop(columns=empty).rename(columns={name: f"{name}_in_file" for name in taken})
    return pd.concat([pd.DataFrame(ours), others, pd.DataFrame(last, index=ids.index)], axis=1)


def _stored_status(table: pd.DataFrame) -> pd.Series | None:
    """The `status` column if we wrote it; a user's own may say live or dead."""
    if not {"plot_id", "lon", "lat", "status"} <= set(table.columns):
        return None
    status = cells.as_text(table["status"]).fillna(OK)
    typed = [word for word in status.unique() if plain(word).rstrip(".。") == OK]
    status = status.replace(typed, OK)  # as a spreadsheet capitalises it, or a person types it
    said = set(status[table["status"].notna()])
    is_ours = OK in said or all(map(_REASON.match, said))
    return status.astype(object) if said and is_ours else None


def _refuse_second_conversion(name: str, unit: str) -> None:
    if plain(unit) != "none" and parse_unit(unit) != parse_unit(UNITS[name]):
        raise PlotError(f"This table's '{name}' is already in {UNITS[name]}. Leave --unit out.")


def _refuse_second_shift(settings: PlotSettings) -> None:
    if is_gcj02(settings) or any(settings.datum_shift):
        raise PlotError(
            "This table's lon and lat are already in WGS84. Leave --crs and --datum-shift out, "
            "or give them with the file that it was made from."
        )


def _places(
    table: pd.DataFrame, settings: PlotSettings, needed: bool, within: shapely.Geometry | None
) -> Locations:
    try:
        places = locate(table, settings, within)
    except PlotError as error:
        if needed or settings.crs or (settings.x and not isinstance(error, NoSystemError)):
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
            f"None of the columns ({listing(table.columns, 20)}) is named as a coordinate. "
            "Choose them with --x and --y."
        )
    return places or nowhere(table.index)


def _without_nodata(others: pd.DataFrame) -> pd.DataFrame:
    """Any other column may become a feature, so its fill values must not pass as data."""
    for name, column in others.items():
        if column.dtype.kind in "if":
            values = column.to_numpy()
            if ((values <= max(checks.NODATA)) | (values > checks.HUGE)).any():  # a quick test
                fills = column.isin(checks.NODATA) | (column.abs() > checks.HUGE)
                if fills.any():
                    log.warning("Fill values in '%s' count as missing: %s.", name, rows_text(fills))
                    others[name] = column.mask(fills)
    return others
