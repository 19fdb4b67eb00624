"""Plots with their survey's design: clusters, strata, weights and dates. No map is involved."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError, SettingError, listing
from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Flags, Floats, place_of
from gee_agb.models.design import (
    OF_FOOTPRINT,
    clusters_of,
    codes_of,
    count_reasons,
    is_footprint,
    is_training_only,
)
from gee_agb.models.folds import join_labels
from gee_agb.models.model import Model
from gee_agb.plots.design import WEIGHT, equation_columns, is_none, with_design
from gee_agb.plots.plots import FOOTPRINT, PLOT
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.years import YEAR, survey_years
from gee_agb.sampling.table import TableSource, open_plots
from gee_agb.tables.columns import candidates, fits
from gee_agb.tables.read import find_column, matching_columns
from gee_agb.tables.status import OK
from gee_agb.totals.estimator import SurveyDesign
from gee_agb.totals.residuals import has_random_folds
from gee_agb.totals.settings import DesignSettings

# Rows of a table that were never plots of the region's sample.
_NOT_LOST = re.compile(f"outside|repeats|duplicate|total or note|{OF_FOOTPRINT}")
ANOTHER_VISIT = "a visit in another year"


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array has one item for each row of `frame`, which are a file's or a model's rows."""

    frame: pd.DataFrame  # `plot_id`, `lon`, `lat`, and any other columns
    observed: Floats
    target: str
    unit: str | None
    cluster: Indices
    group: str | None  # the column that the clusters came from; else they are tracts
    strata_column: str | None = None  # whose strata have no map, so that weights give their areas
    polygons: np.ndarray | None = None
    dropped: Mapping[str, int] | None = None  # rows that never came this far, by reason

    @property
    def lon(self) -> Floats:
        return self.frame["lon"].to_numpy(float)

    @property
    def lat(self) -> Floats:
        return self.frame["lat"].to_numpy(float)

    @property
    def weights(self) -> Floats | None:
        return self.frame[WEIGHT].to_numpy(float) if WEIGHT in self.frame else None

    @property
    def years(self) -> Floats:
        """NaN where a plot has no year."""
        return np.asarray(self.frame.get(YEAR, np.full(len(self.frame), np.nan)), float)

    @property
    def equation_errors(self) -> Floats:
        """(errors, rows): each of the standard errors that all plots share. There may be none."""
        return np.asarray(self.frame[equation_columns(self.frame)].to_numpy(float).T)

    @property
    def lost(self) -> dict[str, int]:
        """Plots of the sample that were dropped, such as for cloud or for a faulty value."""
        return {why: n for why, n in (self.dropped or {}).items() if not _NOT_LOST.match(why)}

    def outside_sample(self) -> dict[str, Flags]:
        """The rows that are no part of the probability sample, by reason."""
        return {
            "lidar footprint": is_footprint(self.frame),
            "training only": is_training_only(self.frame),
            "no location": np.isnan(self.lon),
        }

    def other_visits(self, year: float | None) -> Flags:
        """Rows of plots that have another visit nearer to the year or, with no year, later."""
        gaps = np.abs(self.years - (year or 9999))
        order = np.lexsort((-self.years, gaps))
        repeats = np.empty(len(order), bool)
        repeats[order] = self.frame["plot_id"].iloc[order].duplicated()
        return repeats

    def design(
        self, rows: Indices, stratum: Indices | None = None, areas: Floats | None = None
    ) -> SurveyDesign:
        """The design of these rows. `stratum`, for each of them, and `areas` come from a map."""
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None:
            self._require(rows, np.isfinite(weights), "weight")
        if stratum is None and self.strata_column:
            codes = codes_of(self.frame[self.strata_column])[rows]
            self._require(rows, codes >= 0, f"stratum in '{self.strata_column}'")
            stratum = np.unique(codes, return_inverse=True)[1]
        stratum = np.zeros(len(rows), int) if stratum is None else stratum
        return SurveyDesign(stratum, self.cluster[rows], areas, weights)

    def _require(self, rows: Indices, is_known: Flags, what: str) -> None:
        if not is_known.all():
            ids = listing(self.frame["plot_id"].iloc[rows[~is_known]])
            raise PlotError(
                f"These plots have no {what}: {ids}. Fill in those cells. If the plots are not "
                "part of the sample, mark them with --training-only."
            )


def kept_rows(reasons: Mapping[str, Flags]) -> tuple[Indices, dict[str, int]]:
    """The rows that no reason applies to, and a count of the others by their first reason."""
    fails = np.array(list(reasons.values()))
    is_lost = fails.any(axis=0)
    counts = np.bincount(fails.argmax(axis=0)[is_lost], minlength=len(reasons)).tolist()
    left_out = {reason: count for reason, count in zip(reasons, counts, strict=True) if count}
    return np.flatnonzero(~is_lost), left_out


def read_survey(source: TableSource, reading: PlotSettings, settings: DesignSettings) -> Survey:
    """A plot file, a sample table or a frame, as a survey."""
    plots, _ = open_plots(source, reading, need_location=True)
    status = plots.frame["status"]
    is_ok = (status == OK).to_numpy()
    if not is_ok.any():
        raise PlotError(f"No plot is usable: {listing(status.unique())}.")
    frame, target = plots.frame[is_ok], str(plots.target)
    survey = survey_of(frame, frame[target].to_numpy(float), target, plots.unit, settings)
    polygons = plots.polygons[is_ok] if plots.polygons is not None else None
    if polygons is not None and shapely.is_missing(polygons).all():
        polygons = None
    return replace(survey, polygons=polygons, dropped=count_reasons(status[~is_ok], plots.frame))


def survey_of_model(model: Model, reading: PlotSettings, settings: DesignSettings) -> Survey:
    """The model's rows, with the design that `train` was told unless the settings give another."""
    plots, group = model.plots, model.settings.get("group")
    columns = model.design.columns() if model.design else {}
    if model.design:
        group = model.design.group
    elif group and model.validation.scheme != "spatial":
        columns[group] = plots["group"]  # the first release kept no column, but these are its rows
    elif group and not settings.group and settings.design != "purposive":
        raise SettingError(
            f"This model did not keep its clusters, '{group}'. Train it again. If the plots were "
            "drawn one by one, you can give --group none instead."
        )
    else:
        group = None
    kind = np.where(plots["is_plot"], PLOT, FOOTPRINT)
    ours = {"plot_id": model.plot_ids, "lon": plots["lon"], "lat": plots["lat"], "kind": kind}
    frame = pd.DataFrame(columns | ours)
    _check_kept(model, frame, reading, settings)
    if reading.survey_year:
        frame[YEAR] = survey_years(frame, reading)[0]
    frame = with_design(frame.assign(observed=plots["y"]), "observed", reading)
    settings = replace(settings, group=settings.group or group)
    survey = survey_of(frame, plots["y"], model.target, model.unit, settings)
    if not (model.design or settings.group) and has_random_folds(model, survey.cluster):
        # These folds had no blocks. They joined a few plots that all but touch, as the totals that
        # were published from this model did.
        survey = replace(survey, cluster=join_labels([survey.cluster, plots["group"]]))
    return replace(survey, dropped=model.left_out)


def survey_of(
    frame: pd.DataFrame, observed: Floats, target: str, unit: str | None, settings: DesignSettings
) -> Survey:
    """`frame` has `plot_id`, `lon`, `lat` and the columns of `plots.design`."""
    group = settings.group and ("plot_id" if is_none(settings.group) else settings.group)
    group = group and find_column(frame, group, "--group")
    cluster = clusters_of(frame, place_of(frame["lon"], frame["lat"]), group)
    strata = None
    if settings.design != "purposive":
        frame, strata = _with_strata(frame, settings)
        if not group:
            _ask_about_clusters(frame, cluster)
    return Survey(frame, observed, target, unit, cluster, group, strata)


def _ask_about_clusters(frame: pd.DataFrame, found: Indices) -> None:
    """Clusters that lie close together are not found as tracts, which narrows the interval."""
    for name in candidates(frame.columns, "cluster"):
        parts = pd.Series(found, frame.index).groupby(frame[name]).nunique()
        if len(parts) > 1 and (parts > 1).mean() > 0.5:
            raise SettingError(
                f"The plots have a column '{name}'. If they were drawn in those groups, give "
                f'--group "{name}". If they were drawn one by one, give --group none.'
            )


def _with_strata(frame: pd.DataFrame, settings: DesignSettings) -> tuple[pd.DataFrame, str | None]:
    """The frame with its weights, and its column of strata if the strata are not on a map."""
    typed, plain_weight = settings.design_strata, matching_columns(frame, "weight")
    named = [
        n for role in ("design_weight", "probability") for n in candidates(frame.columns, role)
    ]
    found = plain_weight or [name for name in named if frame[name].nunique() > 1]
    usual = matching_columns(frame, "stratum")
    names_column = bool(typed and not Path(typed).exists() and matching_columns(frame, typed))
    if WEIGHT not in frame and found and (names_column or not typed):
        answer = shlex.quote("1/" * fits(found[0], "probability") + found[0])
        if (
            plain_weight and usual and frame.groupby(usual[0])[found[0]].nunique().max() == 1
        ):  # a planned survey
            frame = with_design(frame, None, PlotSettings(weight=found[0]))
        elif frame[found[0]].nunique() > 1:
            raise SettingError(
                f"The plots have a column '{found[0]}'. If it holds their design weights, give "
                f"--weight {answer}. If every plot had the same probability, give --weight none."
            )
    if typed:
        is_column = names_column and WEIGHT in frame
        return frame, find_column(frame, typed, "--design-strata") if is_column else None
    if settings.design != "stratified":
        return frame, None
    if usual and WEIGHT in frame:
        return frame, usual[0]
    raise SettingError(
        "--design stratified needs --design-strata: polygons, a raster of classes, or a column of "
        "the plots together with --weight."
    )


def _check_kept(
    model: Model, frame: pd.DataFrame, reading: PlotSettings, settings: DesignSettings
) -> None:
    """A model keeps only some of its table's columns, and of most only which rows are alike."""
    numbers = frame[list(model.design.numbers) if model.design else []]
    year = reading.survey_year
    asked = {
        "--group": (settings.group, frame),
        "--weight": (reading.weight, numbers),
        "--training-only": (reading.training_only, numbers),
        "--survey-year": (None if year and year.strip().isdecimal() else year, numbers),
    }
    for flag, (name, kept) in asked.items():
        if name and not is_none(name) and not matching_columns(kept, name):
            raise SettingError(
                f"The model did not keep a column '{name}' for {flag}. Give {flag} to `train`, and "
                "make the map again with the new model."
            )
