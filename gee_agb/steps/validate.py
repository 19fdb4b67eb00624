"""The `validate` step, and the scores that `predict` prints."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import ModelError, PlotError, SettingError, SourceError, listing
from gee_agb.files import PathLike, staged
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.model import Model, as_model
from gee_agb.plots.plots import plots_in
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.years import far_from, far_plots_text
from gee_agb.sampling.table import TableSource, check_output
from gee_agb.settings import check_keys, read
from gee_agb.steps.models import ADDED
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.steps.totals import open_map
from gee_agb.tables.read import matching_columns
from gee_agb.tables.status import OK
from gee_agb.tables.write import check_table_name, write_table
from gee_agb.text import counted
from gee_agb.totals.correction import check_unseen
from gee_agb.totals.estimate import match_units
from gee_agb.totals.estimator import SurveyDesign, difference
from gee_agb.totals.independence import model_beside, refuse_marked, trained
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.settings import ClipSettings, DesignSettings, MapFileSettings, TotalsSettings
from gee_agb.totals.survey import Survey, read_survey
from gee_agb.totals.validation import (
    MapScore,
    MapValidation,
    Score,
    counts_text,
    paired_tests,
    read_at_plots,
    score_map,
    score_of,
)

GROUPS = (DesignSettings, MapFileSettings, ClipSettings, PlotSettings, WorkSettings)
MOST_MAPS = 12
TO_LEAVE_OUT = (
    "Give other plots. Or give the map's --model, so that its training plots are left out."
)


def validate(
    maps: PathLike | Sequence[PathLike],
    plots: TableSource,
    *,
    model: Model | PathLike | Sequence[Model | PathLike] | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> MapValidation:
    """Score one or several maps at plots that did not train them, over each plot's ground.

    The plots of each `model` are left out. A map's own model is also sought in its folder.
    `out` gets a table of the scores. Beside it go a picture, and each map's value at each plot.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    how, access = read(TotalsSettings, settings), Access(read(RunSettings, settings))
    paths = [maps] if isinstance(maps, str | os.PathLike) else list(maps)
    if not 1 <= len(paths) <= MOST_MAPS:
        raise SettingError(
            f"Give from 1 to {MOST_MAPS} maps. For one map in tiles, give its folder, or a "
            "pattern in quotes."
        )
    if out is not None:
        check_table_name(out)
        for path in (out, _plots_path(out)):
            check_output(path, plots)
    sources = [open_map(path, how, read(ClipSettings, settings), access) for path in paths]
    survey = _survey(plots, sources, read(PlotSettings, settings), how)
    is_trained, unchecked = _trained(sources, survey, model)

    level, names, scores, mapped = how.confidence / 100, _names(sources), [], []
    for name, source in zip(names, sources, strict=True):
        values, left_out = read_at_plots(source, survey, is_trained, how, access.cores)
        if source in unchecked:
            rows = np.flatnonzero(np.isfinite(values))
            as_mapped = difference(survey.design(rows), survey.observed[rows], values[rows])
            check_unseen(as_mapped, source, TO_LEAVE_OUT)
        scores.append(score_map(name, source.path, survey, values, left_out, level))
        mapped.append(values)
    found = MapValidation(
        maps=tuple(scores),
        pairs=paired_tests(names, survey, np.array(mapped), level),
        unit=survey.unit or sources[0].quantity.unit,
        confidence=how.confidence,
        notes=tuple(_notes(sources, scores, survey, mapped, how)),
        observed=survey.observed,
        mapped=np.array(mapped),
        plot_ids=survey.frame["plot_id"].tolist(),
    )
    if out is not None:
        _write(found, out)
    return found


def _survey(
    plots: TableSource, sources: Sequence[MapFile], reading: PlotSettings, how: TotalsSettings
) -> Survey:
    if how.plot_radius and how.plot_side:
        raise SettingError("Give --plot-radius or --plot-side, not both.")
    if len(units := {one.quantity.unit for one in sources} - {None}) > 1:
        raise SourceError(
            f"The maps are of different quantities: {listing(sorted(map(str, units)))}."
        )
    survey = read_survey(plots, reading, how)
    if how.design_strata and not survey.strata_column:
        raise SettingError(
            "`validate` takes strata only from a column of the plots, with their weights. Give "
            "--design-strata COL and --weight COL."
        )
    for source in sources:
        match_units(source, survey, replace(how, design="purposive"))
    # Plots with no unit are taken to be in that of the first map's file.
    factor = 1 if survey.unit else sources[0].quantity.factor
    return replace(survey, observed=survey.observed * factor)


def _trained(
    sources: Sequence[MapFile],
    survey: Survey,
    given: Model | PathLike | Sequence[Model | PathLike] | None,
) -> tuple[Flags, list[MapFile]]:
    """The plots that trained any of the maps, and those of our maps whose model is not known."""
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    models = {one.digest(): one for one in map(as_model, filter(None, listed))}
    ours = {source.facts.model: source for source in sources if source.facts}
    if models.keys() - ours.keys() and all(source.facts for source in sources):
        raise ModelError("No map here was made with this --model. Give the model that made it.")
    for digest, source in ours.items():
        if digest not in models and (beside := model_beside(source)):
            models[digest] = beside
    is_trained = np.zeros(len(survey.observed), bool)
    for model in models.values():
        is_trained |= trained(model, survey.frame, survey.observed)
    unchecked = [one for one in sources if one.facts and one.facts.model not in models]
    for source in sources:
        refuse_marked(source, survey, TO_LEAVE_OUT, models.values())
    return is_trained, unchecked


def _names(sources: Sequence[MapFile]) -> list[str]:
    for names in ([one.path.name for one in sources], [str(one.path) for one in sources]):
        if len(set(names)) == len(names):
            return names
    raise SettingError("The same map is given twice.")


def _notes(
    sources: Sequence[MapFile],
    scores: Sequence[MapScore],
    survey: Survey,
    mapped: Sequence[Floats],
    how: DesignSettings,
) -> Iterator[str]:
    if how.design == "purposive":
        yield (
            "The plots are not declared a probability sample (--design). So the scores and their "
            "intervals describe only places like these plots, and not the whole map."
        )
    if foreign := [one.path.name for one in sources if not one.plot_marks]:
        yield f"Make sure that these plots were not used to make {listing(foreign)}."
    for source, score, values in zip(sources, scores, mapped, strict=True):
        if score.left_out:
            yield f"Left out for {score.name}: {counts_text(score.left_out)}."
        if source.quantity.unit is None and survey.unit:
            yield f"{score.name} states no unit, so the unit of the plots is assumed."
        imagery = source.manifest.stack.imagery_years if source.manifest else None
        is_far = far_from(survey.years, imagery) & np.isfinite(values)
        if is_far.any():
            yield far_plots_text(survey.frame["plot_id"][is_far].tolist(), imagery)
    if len({np.isfinite(values).tobytes() for values in mapped}) > 1:
        yield "The maps have values at different plots, so compare them by the paired test."
    if (clusters := len(np.unique(survey.cluster))) < 0.9 * survey.frame["plot_id"].nunique():
        yield f"The intervals count the plots as {counted(clusters, 'cluster')} (--group)."
    yield (
        "Even a good map seems too high at the lowest plots, and too low at the highest. You can "
        "correct only a bias that depends on the map's own value."
    )


def _plots_path(out: PathLike) -> Path:
    return Path(out).with_suffix(".plots.csv")


def _write(found: MapValidation, out: PathLike) -> None:
    from gee_agb.report.style import save_figure
    from gee_agb.report.survey_pictures import validation_figure

    with staged(out) as temporary:
        write_table(found.table, temporary)
        write_table(found.plots, _plots_path(temporary))
        save_figure(validation_figure(found), temporary.with_suffix(".png"), dpi=120)


def prediction_scores(
    model: Model, predicted: pd.DataFrame, **settings: Any
) -> tuple[Score, int] | None:
    """The scores of `predict`'s rows, if they have the target, and how many trained the model.

    Those are left out, unless they are all that there is.
    """
    reading, table = read(PlotSettings, settings), predicted.drop(columns=list(ADDED))
    if not reading.target and matching_columns(table, model.target):
        reading = replace(reading, target=model.target, unit=reading.unit or model.unit or "none")
    try:
        plots = plots_in(table, reading, False, True, None, assume_unit=bool(model.unit))
    except PlotError:
        if settings.get("target"):
            raise
        return None
    if plots.unit != model.unit or not (reading.target or plots.target == model.target):
        return None
    observed, mapped = plots.frame[plots.target].to_numpy(float), predicted["prediction"].to_numpy()
    is_scored = (plots.frame["status"] == OK).to_numpy() & np.isfinite(observed + mapped)
    is_own = trained(model, plots.frame, observed) & is_scored
    if not len(
        rows := np.flatnonzero(is_own if (is_own == is_scored).all() else is_scored & ~is_own)
    ):
        return None
    one_by_one = SurveyDesign(np.zeros(len(rows), int), rows)
    name = "training" if is_own[rows[0]] else "new"
    return score_of(name, one_by_one, observed[rows], mapped[rows], 0.95), int(is_own.sum())
