"""The `sample` step."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from gee_agb.engines.access import Access, open_access
from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.cost import Cost, Work
from gee_agb.engines.earthengine.storage import Location, upload
from gee_agb.engines.settings import RunSettings
from gee_agb.errors import PlotError, SettingError, SourceError, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.default import DEFAULT, may_have_gaps
from gee_agb.features.forest_type import fit_classes
from gee_agb.features.names import land_bands
from gee_agb.features.settings import FeatureSettings, SampleSettings, SourceSettings
from gee_agb.features.stack import Footprint, PlotFacts, Stack
from gee_agb.files import (
    PathLike,
    check_writable,
    copies_folder,
    home,
    refuse_overwrite,
    stack_path,
    work_folder,
)
from gee_agb.geo.datums import unlinked_datum
from gee_agb.geo.grid import WGS84, transform_bounds
from gee_agb.geo.regions import reproject
from gee_agb.models.feature_groups import feature_groups
from gee_agb.plots.coordinates import OUTSIDE_REGION
from gee_agb.plots.design import allometry_of
from gee_agb.plots.plots import Plots, checked_plots, id_names, within_region
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.targets import target_candidates
from gee_agb.plots.years import YEAR, far_from, far_plots_text, survey_years
from gee_agb.sampling.cover import OUTSIDE, PlotValues, plot_values, with_polygons
from gee_agb.sampling.gaps import with_gaps_filled
from gee_agb.sampling.table import SampleTable, refuse_our_names
from gee_agb.sampling.years import values_by_year
from gee_agb.settings import check_keys, read
from gee_agb.sources.base import Source
from gee_agb.sources.default import frozen_for_plots, say_taken, unasked
from gee_agb.sources.given import reused
from gee_agb.sources.request import Request, make_request
from gee_agb.sources.resolve import feature_names, narrowed, source_for
from gee_agb.sources.years import YearlySource
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates
from gee_agb.tables.read import Table, find_column, making_room, read_table
from gee_agb.tables.status import OK
from gee_agb.tables.units import parse_unit
from gee_agb.tables.write import check_table_name
from gee_agb.text import region_name

log = logging.getLogger(__name__)

GROUPS = (PlotSettings, SourceSettings, FeatureSettings, SampleSettings, RunSettings)


def sample(
    plots: Table, *, out: PathLike | None = None, stack: Stack | None = None, **settings: Any
) -> SampleTable:
    """Read features at the plots. Every plot keeps its row; `status` says why any has no values.

    `plots` is a file, a (Geo)DataFrame, a table on Earth Engine or what `clean_plots` gave. The
    settings are those of `gee-agb sample`.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    features = read(FeatureSettings, settings)
    features = replace(features, features=features.features or (() if stack else (DEFAULT,)))
    request = make_request(read(SourceSettings, settings), features)
    how, access = read(SampleSettings, settings), open_access(read(RunSettings, settings))
    if how.plot_radius and how.plot_side:
        raise SettingError("Give --plot-radius or --plot-side, not both.")
    if out is not None:
        check_table_name(out)
        check_writable(out)
        refuse_overwrite(out, plots)
    if bucket := access.settings.bucket:
        Location.parse(bucket)
    reading = read(PlotSettings, settings)
    source, whole, field = _offer(access, request, plots, reading, how.match_years, stack)
    names = list(whole.features) if stack else feature_names(whole, request)
    if stack and not (how.plot_radius or how.plot_side):
        how = replace(how, plot_radius=stack.footprint.radius_m, plot_side=stack.footprint.side_m)
    refuse_our_names(names, field)
    type_column = _type_column(field, how.type_column)
    type_bands = land_bands(Catalogue(whole)) if type_column else []
    optional = set() if stack else unasked(names, features.features, whole) - set(type_bands)
    needed = [name for name in (*names, *type_bands) if not (type_bands and name == "forest_type")]
    stack = frozen_for_plots(
        list(dict.fromkeys(needed)),
        optional,
        lambda kept: (
            source.freeze(narrowed(whole, kept), request) if source else narrowed(whole, kept)
        ),
    )
    names = [name for name in names if name in (*stack.features, "forest_type")]
    field = _in_region(field, stack)
    log.info("%s", field.reading.besides([type_column or ""]).briefly())
    footprint = Footprint(radius_m=how.plot_radius, side_m=how.plot_side)
    stack = stack.changed(footprint=with_polygons(footprint, field.polygons))
    # Requests to Earth Engine cost quota, so their answers are kept until all have come.
    kept_in = home() if stack.is_on_server else copies_folder()
    folder = work_folder(out) if out else kept_in / "sampling" / stack.digest()[:16]
    years = field.frame[YEAR].to_numpy(float) if stack.matched else None

    def values_of(stack: Stack) -> PlotValues:
        if years is not None:
            return values_by_year(stack, years, values_at)
        return values_at(stack, np.ones(len(field.frame), bool))

    def values_at(stack: Stack, rows: np.ndarray) -> PlotValues:
        wanted = rows & (field.frame["status"] != OUTSIDE_REGION)
        lon, lat = (field.frame[name].where(wanted).to_numpy(float) for name in ("lon", "lat"))
        return plot_values(
            stack,
            lon,
            lat,
            access,
            polygons=None
            if field.polygons is None
            else np.where(wanted, field.polygons, np.array(None)),
            min_valid=how.min_valid,
            optional=set(filter(may_have_gaps, optional)),
            work_folder=folder.with_suffix(f".{stack.year}.parts") if years is not None else folder,
        )

    cost = _cost(stack, field)
    if cost and not access.settings.dry_run:
        log.info("%s", cost)
        if not (access.settings.yes or folder.exists()):
            cost.ask_first()
    access.note_plots_sent(stack, len(field.frame))
    if type_column:
        with suppress(NoReply):
            bands = values_of(narrowed(stack, type_bands))
            stack = _with_forest_types(stack, field, type_column, bands)
            stack = narrowed(stack, list(dict.fromkeys([*names, "forest_type"])))
    try:
        values = values_of(stack)
    except NoReply:
        unread = field.frame.reset_index(drop=True).assign(**dict.fromkeys(stack.features, np.nan))
        planned = SampleTable(unread, stack, requests=access.recorded or [], cost=cost)
        return replace(planned, download_bytes=access.planned_bytes)
    stack, values = with_gaps_filled(stack, values, years)
    table = SampleTable(_frame(field, values), stack.changed(plots=_facts(field)), cost=cost)
    _check_any_sampled(table, values)
    say_taken(stack, optional, feature_groups(stack.features))
    _warn_of_dates(table)
    if out is not None:
        table.save(out)
    if bucket:
        with tempfile.TemporaryDirectory() as scratch:
            table.save(copy := Path(scratch, Path(out or "table.csv").name))
            table = replace(table, url=upload(access.storage, bucket, copy, stack_path(copy)))
    return table


def _offer(
    access: Access,
    request: Request,
    plots: Table,
    reading: PlotSettings,
    match_years: bool,
    given: Stack | None,
) -> tuple[Source | YearlySource | None, Stack, Plots]:
    """The source, all that it has, and the plots, whose axes it helps to put in order.

    A Stack that is `given` is frozen already, so it needs no source.
    """
    table = read_table(plots, reading, text=id_names(reading))
    if given:
        if match_years and not given.matched:
            raise SettingError(
                "This Stack is for only one date. Leave out the Stack, or leave out --match-years."
            )
        if given.matched:
            _years(survey_years(table, reading)[0])
        _check_datum(given, reading)
        return None, reused(given, request, access), _field_plots(table, reading, _box(given))
    source = source_for(request.settings, access)
    years = _years(survey_years(table, reading)[0]) if match_years else None
    asked = YearlySource(source, years) if years else source
    whole = asked.offer(request)
    _check_datum(whole, reading)
    field = _field_plots(table, reading, _box(whole))
    # The year of a row that has no place must not choose the sensor for all.
    if years and years != (placed := _years(field.frame[YEAR][field.frame["lon"].notna()])):
        asked = YearlySource(source, placed)
        whole = asked.offer(request)
    return asked, whole, field


def _years(column: pd.Series | None) -> set[int]:
    if column is None or not column.count():
        raise PlotError(
            "--match-years needs the year in which each plot was measured. Name its column with "
            "--survey-year."
        )
    return set(column.dropna().astype(int).tolist())


def _in_region(field: Plots, stack: Stack) -> Plots:
    if stack.region is None or stack.provisional:
        return field
    outline = reproject(stack.outline(), stack.grid.crs, WGS84)
    return within_region(field, outline, region_name(stack.region) or "--region")


def _facts(field: Plots) -> PlotFacts:
    quantity = parse_unit(field.unit).target if field.unit else None
    return PlotFacts(
        target=field.target,
        quantity=quantity,
        unit=field.unit,
        signed=field.signed,
        allometry=allometry_of(field.frame),
    )


def _cost(stack: Stack, field: Plots) -> Cost | None:
    if not stack.is_on_server:
        return None
    lon, lat = field.frame[["lon", "lat"]].dropna().to_numpy(float).T
    return Work(stack).of_sample(*stack.grid.locate(lon, lat))


def _check_datum(stack: Stack, settings: PlotSettings) -> None:
    """Rasters get no shift from an old datum, so only plots that had none will lie true on them."""
    datum = unlinked_datum(stack.grid.crs, *stack.grid.middle())
    if datum and not settings.accepts_datum_error:
        raise SourceError(
            f"The rasters are in {datum}, which has no published shift to WGS84. The plots could "
            "be misplaced by 100 m or more. If the plots were surveyed in the same datum, give "
            "--datum-shift 0,0,0. If not, reproject the rasters with your survey office's "
            "parameters."
        )


def _field_plots(
    table: pd.DataFrame, settings: PlotSettings, within: shapely.Geometry | None
) -> Plots:
    """Places that nobody has measured may be sampled too, to predict there."""
    has_target = bool(settings.target or target_candidates(table))
    if not has_target:
        log.warning(
            "No column name suggests biomass or volume, so you can use this table only for "
            "`predict`. To train on it, choose a column with --target."
        )
    return checked_plots(table, settings, need_target=has_target, within=within)


def _box(stack: Stack) -> shapely.Geometry | None:
    """Where plots should lie, which settles the order of their axes."""
    lonlat = transform_bounds(stack.grid.bounds(), stack.grid.crs, WGS84)
    return None if stack.provisional else shapely.box(*lonlat)


def _type_column(field: Plots, asked: str | None) -> str | None:
    if asked != "auto":
        return asked and find_column(field.frame, asked, "--type-column")
    if not (found := candidates(field.frame, "forest_type")):
        log.info("The plots have no column of forest types, so none are classified.")
    return next(iter(found), None)


def _with_forest_types(stack: Stack, field: Plots, column: str, bands: PlotValues) -> Stack:
    labels = cells.as_text(field.frame[column])
    usable = (bands.status == OK) & labels.notna().to_numpy()
    values = np.column_stack(list(bands.features.values()))[usable]
    model = fit_classes(values, labels[usable].tolist(), list(bands.features))
    codes = ", ".join(f"{code} {label}" for code, label in enumerate(model.labels, start=1))
    log.info("Forest types: %s.", codes)
    return stack.with_recipe(forest_type=model)


def _frame(field: Plots, values: PlotValues) -> pd.DataFrame:
    plots = field.frame.reset_index(drop=True)
    first = list(plots.columns[: plots.columns.get_loc("status") + 1])
    plots["status"] = plots["status"].where(plots["status"] != OK, values.status)
    sampled = pd.DataFrame(values.features | {"valid_fraction": values.valid_fraction})
    taken = {name.casefold() for name in sampled}
    rest = plots.drop(columns=first)
    rest = making_room(rest, {*sampled, *(name for name in rest if name.casefold() in taken)})
    return pd.concat([plots[first], sampled, rest], axis=1)


def _warn_of_dates(table: SampleTable) -> None:
    plots, imagery = table.frame[table.frame["status"] == OK], table.stack.imagery_years
    if years := table.stack.matched_years:
        log.info(
            "Each plot was read from its own year: %s. A map will show %d, unless you give --year.",
            listing(years),
            table.stack.year,
        )
    elif YEAR in plots and len(far := plots[far_from(plots[YEAR].to_numpy(float), imagery)]):
        advice = " To read each plot from its own year, give --match-years."
        log.warning("%s", far_plots_text(far["plot_id"].tolist(), imagery) + advice)


def _check_any_sampled(table: SampleTable, values: PlotValues) -> None:
    if (values.status == OK).any():
        return
    frame, grid = table.frame, table.stack.grid
    if (values.status == OUTSIDE).all():
        west, south, east, north = transform_bounds(grid.bounds(), grid.crs, WGS84)
        raise PlotError(
            f"All {len(frame):,} plots are outside the imagery. They lie around longitude "
            f"{frame['lon'].median():.3f}, latitude {frame['lat'].median():.3f}. The imagery "
            f"covers longitude {west:.3f} to {east:.3f}, latitude {south:.3f} to {north:.3f}. "
            "Check --crs, and that --x and --y are not swapped."
        )
    reason = pd.Series(values.status[values.status != OUTSIDE]).mode()[0]
    raise PlotError(
        f"No plot has a value for every feature. Most are {reason}. If clouds are the cause, "
        "choose a longer date range."
    )
