"""The `change` step."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import AgbError, ModelError, SettingError
from gee_agb.files import PathLike, check_writable, refuse_overwrite
from gee_agb.geo.rasters import one_pass_cache
from gee_agb.mapping.manifest import manifest_beside
from gee_agb.mapping.writer import check_raster_name, protect_files, raster_writer
from gee_agb.models.model import Model, as_model
from gee_agb.parallel import run_tasks
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.settings import ReportSettings
from gee_agb.sampling.table import TableSource
from gee_agb.settings import check_keys, read
from gee_agb.steps import totals as summing
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.totals.change.estimate import estimate_change, plot_pixels
from gee_agb.totals.change.maps import MapPair, Subtraction
from gee_agb.totals.change.result import Change
from gee_agb.totals.change.settings import SUMMING, ChangeSettings
from gee_agb.totals.change.visits import Dated, by_year, joined, read_dates
from gee_agb.totals.dates import is_matched, is_of_other_years
from gee_agb.totals.estimate import check_request, match_units
from gee_agb.totals.independence import refuse_marked
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import inverse_matching, read_pixel_sample
from gee_agb.totals.residuals import HeldOut, scored_predictions, survey_predictions
from gee_agb.totals.settings import (
    ClipSettings,
    TotalsSettings,
)

Map = PathLike | Sequence[PathLike]

GROUPS = (ChangeSettings, *SUMMING, ClipSettings, PlotSettings, ReportSettings, WorkSettings)


def make_change(
    before: Map,
    after: Map,
    *,
    model: Model | PathLike | Sequence[Model | PathLike] | None = None,
    plots: TableSource | Sequence[TableSource] | None = None,
    out: PathLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    **settings: Any,
) -> Change:
    """The later map less the earlier, over one fixed area, whole and by zone.

    `out` gets the raster of the change, with a picture beside it; `table` the figures, as .csv or
    .gpkg; and `report` a web page. The plots of both dates are `plots`, or those of the maps'
    `model`. Either may be a list with one item for each date. If `design` says that they are a
    probability sample, the change is corrected by them and gets a confidence interval.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    how, access = read(TotalsSettings, settings), Access(read(RunSettings, settings))
    files, given_models = _one_or_two(plots, "--plots"), _one_or_two(model, "--model")
    maps = [
        summing.open_map(one, how, read(ClipSettings, settings), access) for one in (before, after)
    ]
    pair = MapPair(maps[0], maps[1], read(ChangeSettings, settings))
    pair.check_masks(has_sample=how.design != "purposive")
    _check_outputs(pair, how, [*files, *given_models], out, table, report)
    models = [as_model(one) for one in given_models]
    for source, own in zip(maps, _for_each_date(models), strict=True):
        check_request(source, own, bool(files), how)
        if own and not source.is_refitted:
            source.unstretch = inverse_matching(own, read_pixel_sample(source))

    dates, caveats = _dates(pair, models, files, settings, access.cores)
    visits = dates and joined(dates, pair.years)
    if visits and files:
        survey = visits.survey
        # Plots with no unit are taken to be in that of the maps' files.
        observed = survey.observed * (1 if survey.unit else maps[0].quantity.factor)
        visits = replace(visits, survey=replace(survey, observed=observed))
        for source in maps:
            match_units(source, survey, how)
            if how.design != "purposive":
                refuse_marked(source, survey)
    if visits and models and pair.years:
        made_by = zip(maps, _for_each_date(models), strict=True)
        if any(is_matched(one) or is_of_other_years(source, one) for source, one in made_by):
            visits = replace(visits, is_of_maps_years=True)
    zones = summing.zones_on_map(how, pair.base, access, table)
    strata = summing.strata_on_map(visits.survey if visits else None, how, pair.base, access)
    points, under = plot_pixels(pair, visits, how)
    subtraction = Subtraction(pair, [one for one in (zones, strata) if one], points)

    def estimated() -> Change:
        # Tiles that an interrupted run has already written are left too.
        with one_pass_cache():
            run_tasks("Subtracting", subtraction.tiles_left, subtraction.sum_only, access.cores)
        sums = subtraction.finish(has_sample=how.design != "purposive")
        found = estimate_change(pair, sums, visits, under, zones, strata, how)
        digest = models[-1].digest() if models else None
        return replace(found, model=digest, notes=(*found.notes, *caveats))

    if out is None:
        change = estimated()
    else:
        with raster_writer(out, manifest := pair.manifest()) as writer:
            tiles = manifest.stack.grid.window.tiles(*pair.tile_shape)
            writer.fill(tiles, subtraction, access.cores)
            try:
                change = replace(estimated(), path=Path(out), picture=Path(out).with_suffix(".png"))
            except AgbError:
                writer.discard()
                raise
            writer.finish(access.cores, lambda raster: _draw(change, raster.with_suffix(".png")))
    if table is not None:
        summing.write_figures(change, table)
    if report is not None:
        from gee_agb.report.change_page import change_page
        from gee_agb.report.page import write_page

        change = replace(change, report=Path(report))
        write_page(change_page(change, models, read(ReportSettings, settings)), Path(report))
    return change


def _one_or_two(given: object, flag: str) -> list[Any]:
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(items) > 2:
        raise SettingError(f"Give {flag} once, or once for each date.")
    return [item for item in items if item is not None]


def _for_each_date(models: Sequence[Model]) -> tuple[Model | None, Model | None]:
    return (models[0], models[-1]) if models else (None, None)


def _dates(
    pair: MapPair,
    models: Sequence[Model],
    files: Sequence[TableSource],
    settings: dict[str, Any],
    threads: int,
) -> tuple[tuple[Dated, Dated] | None, list[str]]:
    """The plots of each date, and any notes on them."""
    how, caveats = read(TotalsSettings, settings), list[str]()
    if files and not models:
        return read_dates(files, read(PlotSettings, settings), how, pair.years), caveats

    def plots_of(model: Model | None, source: MapFile) -> Dated | None:
        survey = summing.open_survey(model, files[0] if files else None, settings, how)
        if survey is None or model is None:
            return None
        found = HeldOut(scored_predictions(model, source.manifest))
        if how.design != "purposive":
            found = survey_predictions(model, source.manifest, survey.cluster, threads)
        caveats.extend(filter(None, {found.caveat} - set(caveats)))
        return Dated(
            survey, source.unstretch(found.predicted) if source.unstretch else found.predicted
        )

    first, second = _for_each_date(models)
    if (old := plots_of(first, pair.maps[0])) is None or first is None or second is None:
        return None, caveats
    if first.digest() != second.digest() and (new := plots_of(second, pair.maps[1])):
        return (old, new), caveats
    if is_matched(first) and (dates := by_year(old, pair.years)):
        return dates, caveats
    fault = (
        "The model cannot check the change. That needs plots of both dates, each read from the "
        "imagery of its own year. Sample such plots with --match-years, or give other --plots."
    )
    if how.design != "purposive":
        raise ModelError(fault)
    return None, [fault]


def _check_outputs(
    pair: MapPair,
    how: TotalsSettings,
    inputs: Sequence[object],
    out: PathLike | None,
    table: PathLike | None,
    report: PathLike | None,
) -> None:
    if out is not None:
        check_raster_name(out)
        check_writable(out)
        masks = [band.path for one in pair.maps for band in one.files()]
        refuse_overwrite(out, *masks, *how.zones, how.design_strata)
        protect_files(out, pair.manifest())
        if (earlier := manifest_beside(out)) and not earlier.change:
            raise SettingError(
                f"{out} is a {earlier.kind} raster, and would be overwritten. Choose another --out."
            )
    if table is not None:
        for source in pair.maps:
            summing.check_figures_file(table, source, how, *inputs)
    if report is not None:
        from gee_agb.report.page import check_page_name

        check_page_name(Path(report))
        check_writable(report)


def _draw(change: Change, picture: Path) -> None:
    from gee_agb.report.change_pictures import change_figure
    from gee_agb.report.style import save_figure

    save_figure(change_figure(change), picture, dpi=120)
