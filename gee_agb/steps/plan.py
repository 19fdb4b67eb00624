"""The `plan` step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import PlotError, SettingError
from gee_agb.files import PathLike, refuse_others_picture, staged
from gee_agb.kernels.run_sums import BLANK_HA, NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.models.model import Model, as_model
from gee_agb.plots.settings import PlotSettings
from gee_agb.sampling.table import TableSource
from gee_agb.settings import check_keys, read
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.steps.totals import open_map, open_survey
from gee_agb.text import counted
from gee_agb.totals import correction
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.estimate import check_request, match_units, north_up
from gee_agb.totals.estimator import difference, regression
from gee_agb.totals.independence import refuse_marked
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.planning import field_files
from gee_agb.totals.planning import plan as planning
from gee_agb.totals.planning.plan import SurveyPlan
from gee_agb.totals.planning.settings import PlanSettings
from gee_agb.totals.planning.size import Pilot
from gee_agb.totals.plot_sample import FEWEST_PLOTS
from gee_agb.totals.settings import ClipSettings, FootprintSettings, MapFileSettings, TotalsSettings
from gee_agb.totals.sums import Sums, sum_map
from gee_agb.totals.survey import Survey, kept_rows

GROUPS = (
    PlanSettings,
    FootprintSettings,
    MapFileSettings,
    ClipSettings,
    PlotSettings,
    WorkSettings,
)


def plan_survey(
    map: PathLike | Sequence[PathLike],
    *,
    model: Model | PathLike | None = None,
    plots: TableSource | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> SurveyPlan:
    """Say how many plots a `precision` needs, or take their `count`, and draw them from a map.

    The map's error comes from earlier `plots`, from its `model`, from `rmse`, or else from the
    manifest of one of our maps. `out` is a .csv, .gpkg or .gpx file. The reserves and a picture go
    beside it.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    asked, access = read(PlanSettings, settings), Access(read(RunSettings, settings))
    _check(asked, model is not None or plots is not None)
    if out is not None:
        field_files.check_field_files(out)
        refuse_others_picture(field_files.field_paths(out)["plots"].with_suffix(".png"), out)
    how = replace(read(TotalsSettings, settings), population="forest")
    source = open_map(map, how, read(ClipSettings, settings), access)
    model = None if model is None else as_model(model)
    if model:
        check_request(source, model, False, how)
    # Earlier plots need not be a probability sample, but they may have weights.
    survey = open_survey(model, plots, settings, replace(how, design="random"))
    if survey and not model:
        refuse_marked(source, survey)
        match_units(source, survey, replace(how, design="random"))
    place = (survey.lon, survey.lat) if survey else (np.empty(0), np.empty(0))
    sums = sum_map(source, [], source.pixels_at(*place), access.cores)
    mean = float(sums.region[TOTAL] / sums.region[PREDICTED_HA])
    values = sums.preview.values[sums.preview.is_mapped].astype(float)
    values = values if len(values) else np.array([mean])
    pilot, basis = _stated_pilot(source, mean, float(values.std()), asked)
    if survey:
        pilot, basis = _pilot(source, survey, model, sums, mean, how, access.cores)

    forest = sums.region[PREDICTED_HA] + sums.region[BLANK_HA] * source.has_status
    rest = sums.region[NON_FOREST_HA if source.has_status else BLANK_HA]
    is_land = asked.population == "land" and (source.has_status or bool(source.mask))
    size = planning.survey_size(pilot, float(forest / (forest + rest * is_land)), asked)
    breaks = planning.strata_breaks(values, size.count, asked)
    most = planning.most_drawn(size.count, asked)
    drawn = planning.draw_pixels(source, breaks, mean, most, asked, access.cores)
    strata = planning.share_out(drawn, breaks, size.count, pilot, asked)
    chosen, reserves = planning.plot_tables(strata, source.grid)
    plan = SurveyPlan(
        count=size.count,
        precision=size.precision,
        confidence=asked.confidence,
        plots_with_map=size.with_map,
        plots_without_map=size.without_map,
        mean=pilot.mean if pilot else None,
        map_error=pilot.error if pilot else None,
        plot_spread=pilot.spread if pilot else None,
        error_from=basis,
        unit=source.quantity.unit,
        area_ha=sum(stratum.area_ha for stratum, _ in strata),
        strata=tuple(stratum for stratum, _ in strata),
        settings=asked,
        map=source.path,
        notes=tuple(_notes(source, asked, size.count)),
        plots=chosen,
        reserves=reserves,
        preview=north_up(sums.preview, source),
        grid=source.grid,
    )
    return plan if out is None else _write(plan, out)


def _check(asked: PlanSettings, has_plots: bool) -> None:
    if (asked.precision is None) == (asked.count is None):
        raise SettingError("Give either --precision, in per cent of the total, or --count.")
    if asked.rmse and has_plots:
        raise SettingError("The map's error is estimated from the plots, so leave out --rmse.")
    if asked.allocation == "optimal" and not has_plots:
        raise SettingError("--allocation optimal needs earlier --plots, or the map's --model.")


def _pilot(
    source: MapFile,
    survey: Survey,
    model: Model | None,
    sums: Sums,
    mean: float,
    how: TotalsSettings,
    threads: int,
) -> tuple[Pilot, str]:
    if model:
        pairs = correction.own_pairs(model, survey, source, sums, None, threads)
    else:
        accounting = Accounting(source.quantity, how, False, 1.0, mean)
        filling = correction.gap_filling(len(survey.observed), None, accounting)
        pairs = correction.other_pairs(survey, source, filling, accounting, threads)
    is_off = ~(sums.at_points.is_mapped & np.isfinite(pairs.mapped))
    rows, _ = kept_rows(
        survey.outside_sample() | {"off": is_off, "again": survey.other_visits(None)}
    )
    if len(rows) < FEWEST_PLOTS:
        raise PlotError(
            f"The map {source.path} has only {counted(len(rows), 'plot')}, and estimating its "
            f"error needs {FEWEST_PLOTS}. Check --crs, or give --rmse instead of plots."
        )
    estimator = difference if model else regression
    assisted = estimator(survey.design(rows), pairs.observed[rows], pairs.mapped[rows])
    return Pilot.of(assisted, mean), f"{len(rows):,} {'held-out' if model else 'earlier'} plots"


def _stated_pilot(
    source: MapFile, mean: float, map_spread: float, asked: PlanSettings
) -> tuple[Pilot | None, str | None]:
    """Plots vary by the map's own spread and by its error, which are taken as independent."""
    error, basis = asked.rmse, "the map and its --rmse"
    if error is None and source.facts and isinstance(own := source.facts.validation["rmse"], float):
        error, basis = own, "the map and its model's held-out RMSE"
    if error is None:
        return None, None
    return Pilot(mean, error, float(np.hypot(map_spread, error))), basis


def _notes(source: MapFile, asked: PlanSettings, count: int) -> Iterator[str]:
    is_unmasked = bool(source.facts and not source.mask)
    land = " --population land" * (asked.population == "land" or is_unmasked)
    yield (
        "After the field work, add a column of the measurements to the file. Then run `gee-agb "
        f"totals MAP --plots FILE --design stratified{land}`. If you gave --region or --mask here, "
        "give them there too."
    )
    yield (
        "A plot with no trees counts as 0. Replace a plot only if you cannot reach it. Then take "
        "the next reserve plot of the same stratum."
    )
    if is_unmasked:
        yield "The map has no forest mask, so the plots are spread over all its land."
    if count < FEWEST_PLOTS:
        yield f"`totals` needs at least {FEWEST_PLOTS} plots to give an interval."
    yield from source.notes


def _write(plan: SurveyPlan, out: PathLike) -> SurveyPlan:
    from gee_agb.report.style import save_figure
    from gee_agb.report.survey_pictures import plan_figure

    with staged(out) as temporary:
        for kind, path in field_files.field_paths(temporary).items():
            field_files.write_plots(plan.reserves if kind == "reserves" else plan.plots, path)
        save_figure(plan_figure(plan), temporary.with_suffix(".png"), dpi=120)
    paths = field_files.field_paths(out)
    return replace(plan, files=(*paths.values(), paths["plots"].with_suffix(".png")))
