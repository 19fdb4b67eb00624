"""The plots of two dates: from two files, two columns, rows with years, or the maps' models."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, SettingError, listing
from gee_agb.geo.grid import Indices
from gee_agb.models.arrays import Flags, Floats, place_of
from gee_agb.models.design import clusters_of
from gee_agb.models.folds import join_labels, label_equal_rows
from gee_agb.plots.plots import comparable_id
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.targets import target_candidates
from gee_agb.plots.years import YEAR
from gee_agb.sampling.table import TableSource, open_table
from gee_agb.tables.columns import split_list
from gee_agb.tables.read import find_columns
from gee_agb.tables.units import OWN_COLUMNS
from gee_agb.totals.change.maps import Years
from gee_agb.totals.settings import DesignSettings
from gee_agb.totals.survey import Survey, read_survey

FARTHEST_M = 250  # that two fixes of one plot may lie apart
NEITHER_YEAR = "no year, or one midway between the two"
_YEAR_IN_NAME = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


class Dated(NamedTuple):
    """The plots of one date."""

    survey: Survey
    held_out: Floats | None = None  # the predictions of the map's model, if it was fitted to them


@dataclass(frozen=True, eq=False)
class Visits:
    """The rows of the first date, then those of the second."""

    survey: Survey
    is_later: Flags
    is_spare: Flags  # the plot has another visit that is nearer to this date
    plot: Indices  # the same for the two visits of a remeasured plot
    held_out: Floats | None
    moved: int  # plots that have one id at both dates, but lie too far apart to be the same
    # Each visit was predicted from its own year's imagery, so the plots give the model's errors
    # and the maps give the dates.
    is_of_maps_years: bool = False


def read_dates(
    sources: Sequence[TableSource],
    reading: PlotSettings,
    settings: DesignSettings,
    years: Years | None,
) -> tuple[Dated, Dated]:
    def read(source: TableSource, target: str | None, **more: str) -> Survey:
        return read_survey(source, replace(reading, target=target, **more), settings)  # type: ignore[arg-type]

    if len(sources) == 2:
        named = split_list(reading.target or "")
        old, new = named if len(named) == 2 else [reading.target] * 2
        return Dated(read(sources[0], old)), Dated(read(sources[1], new))
    if len(columns := _targets(sources[0], reading)) == 2:
        found = [(_YEAR_IN_NAME.findall(name) or ["none"])[0] for name in columns]
        first, second = (
            Dated(read(sources[0], name, survey_year=year))
            for name, year in zip(columns, found, strict=True)
        )
        return first, second
    survey = read(sources[0], reading.target)
    if reading.signed or OWN_COLUMNS.get(survey.target, (None, False))[1]:  # a column of changes
        survey = replace(survey, frame=survey.frame.drop(columns=YEAR, errors="ignore"))
        return Dated(replace(survey, observed=0 * survey.observed, dropped=None)), Dated(survey)
    if dates := by_year(Dated(survey), years):
        return dates
    raise PlotError(
        "These plots are not of both dates. Give a file with a row for each visit, and name its "
        "column of years with --survey-year. Or name a column for each date, as in --target "
        "agb_2018,agb_2023. Or give --plots once for each date."
    )


def _targets(source: TableSource, reading: PlotSettings) -> list[str]:
    """The file's columns of the target, the earlier first."""
    table, _ = open_table(source, reading)
    if reading.target:
        found = find_columns(table, reading.target, "--target")
        if len(found) > 2:
            raise SettingError("--target takes one column, or two: the earlier and the later.")
        return found
    found = target_candidates(table)
    by_year = {tuple(_YEAR_IN_NAME.findall(name)): name for name in found}
    if len(found) == len(by_year) == 2 and all(by_year):
        return [by_year[year] for year in sorted(by_year)]
    if len(found) > 1:
        raise PlotError(
            f"The target could be {listing(found)}. Choose one with --target. If each date has its "
            "own column, give both, as in --target BEFORE,AFTER."
        )
    return found


def by_year(plots: Dated, years: Years | None) -> tuple[Dated, Dated] | None:
    """Each row goes to the nearer of the two years. None if one of them then has no rows."""
    own = plots.survey.years
    if len(distinct := np.unique(own[np.isfinite(own)])) < 2:
        return None
    if years is None and len(distinct) > 2:
        raise SettingError(
            f"The plots are from {listing(f'{year:g}' for year in distinct)}. Give the years of "
            "the two maps with --years. Each visit then counts for the nearer year."
        )
    middle = np.mean(years or distinct)
    if not distinct[0] < middle < distinct[-1]:
        return None
    dropped = Counter(plots.survey.dropped or {})
    dropped += Counter({NEITHER_YEAR: int((np.isnan(own) | (own == middle)).sum())})
    return _rows(plots, own < middle, dropped), _rows(plots, own > middle, Counter())


def _rows(plots: Dated, kept: Flags, dropped: Counter[str]) -> Dated:
    survey, frame = plots.survey, plots.survey.frame[kept]
    # Fixes that differ between visits can hide the tracts that each date shows by itself.
    own = clusters_of(frame, place_of(frame["lon"], frame["lat"]), survey.group)
    part = replace(
        survey,
        frame=frame,
        observed=survey.observed[kept],
        cluster=join_labels([survey.cluster[kept], own]),
        polygons=None if survey.polygons is None else survey.polygons[kept],
        dropped=dropped,
    )
    return Dated(part, None if plots.held_out is None else plots.held_out[kept])


def joined(dates: tuple[Dated, Dated], years: Years | None) -> Visits:
    """A remeasured plot keeps its first place at both dates, so that it meets the same pixels."""
    old, new = surveys = [date.survey for date in dates]
    if old.unit != new.unit:
        raise PlotError(
            f"The earlier plots are in {old.unit or 'no unit'} and the later in "
            f"{new.unit or 'no unit'}. Choose columns of one quantity with --target."
        )
    strata = old.strata_column or new.strata_column
    frames, spare = [], []
    for survey, year in zip(surveys, years or (None, None), strict=True):
        dated = np.where(np.isnan(survey.years), year or np.nan, survey.years)
        frame = survey.frame.rename(columns={survey.strata_column or "": strata})
        frames.append(frame.assign(**{YEAR: dated}))
        spare.append(survey.other_visits(year))
    if frames[0][YEAR].mean() > frames[1][YEAR].mean():
        raise PlotError("The first plots were measured after the second. Give the earlier first.")
    frame, is_spare = pd.concat(frames, ignore_index=True), np.concatenate(spare)
    is_later = np.arange(len(frame)) >= len(old.frame)
    plot, moved = _first_visits(frame, is_later, is_spare)
    polygons = np.concatenate(
        [np.full(len(one.frame), None) if one.polygons is None else one.polygons for one in surveys]
    )
    both = replace(
        old,
        frame=frame.assign(**{axis: frame[axis].to_numpy()[plot] for axis in ("lon", "lat")}),
        observed=np.r_[old.observed, new.observed],
        cluster=join_labels([np.r_[old.cluster, new.cluster + old.cluster.max() + 1], plot]),
        strata_column=strata,
        polygons=None if old.polygons is None and new.polygons is None else polygons[plot],
        dropped=Counter(old.dropped or {}) + Counter(new.dropped or {}),
    )
    predicted = [date.held_out for date in dates if date.held_out is not None]
    held_out = np.concatenate(predicted) if predicted else None
    return Visits(both, is_later, is_spare, plot, held_out, moved)


def _first_visits(frame: pd.DataFrame, is_later: Flags, is_spare: Flags) -> tuple[Indices, int]:
    """For each row, the row of its plot's first visit; and how many plots seem to have moved.

    Places come before ids, since two independent surveys may each number their plots from 1.
    """
    first, place = np.arange(len(frame)), place_of(frame["lon"], frame["lat"])

    def matches(keys: np.ndarray) -> tuple[Indices, Indices]:
        """The rows, not yet paired, whose key occurs once at each date."""
        is_free = ~is_spare & (np.bincount(first, minlength=len(first)) == 1)
        rows = pd.DataFrame({"key": keys, "row": np.arange(len(keys))})
        sides = (rows[is_free & side] for side in (~is_later, is_later))
        pairs = pd.merge(*(side.drop_duplicates("key", keep=False) for side in sides), on="key")
        return pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()

    old, new = matches(label_equal_rows(place.round()))
    first[new] = old
    old, new = matches(frame["plot_id"].map(comparable_id).to_numpy())
    is_near = np.linalg.norm(place[old] - place[new], axis=1) <= FARTHEST_M
    if is_near.sum() > len(old) / 2:
        first[new[is_near]] = old[is_near]
        return first, int((~is_near).sum())
    return first, len(old)
