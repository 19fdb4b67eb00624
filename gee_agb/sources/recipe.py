"""Read the settings that make up a Stack's recipe and dates."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from gee_agb.errors import SettingError
from gee_agb.features import dates
from gee_agb.features.sensors import OPTICAL_BANDS
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import OPTICAL, RADAR, Period, Recipe, Stack
from gee_agb.formula import Formula
from gee_agb.geo.regions import BuiltIn


def make_recipe(source: SourceSettings, features: FeatureSettings, like: Stack | None) -> Recipe:
    """All but the sensor and cloud mask, which depend on the scenes. A model's cannot change."""
    given: dict[str, Any] = {
        "cloud_score": source.cloud_score,
        "topographic": source.topographic,
        "indices": features.indices,
        "levels": features.levels,
        "lee_window": features.lee_window,
        "lee_looks": features.lee_looks,
        "formulas": assignments(features.formula, "--formula") or None,
    }
    given = {key: value for key, value in given.items() if value is not None}
    for name, text in given.get("formulas", {}).items():
        Formula(text)
        if name.lower() in OPTICAL_BANDS:
            raise SettingError(f"--formula {name}=...: that is a band's name. Choose another.")
    if given.get("lee_window", 1) % 2 == 0:
        raise SettingError("lee_window must be odd, so that the window has a middle pixel.")
    recipe = like.recipe if like else Recipe(**given)
    for key, value in given.items():
        if value != getattr(recipe, key):
            raise SettingError(
                f"The model was trained with {key} = {getattr(recipe, key)}, so its map cannot "
                f"use {value}. To change that, sample and train again."
            )
    if source.raster and not source.scenes and source.reflectance_scale:
        scaling = source.reflectance_scale, source.reflectance_offset or 0.0
        recipe = recipe.model_copy(update={"raster_reflectance": scaling})
    return recipe


def grey_ranges(given: Sequence[str]) -> dict[str, tuple[float, float]]:
    """`--range` by feature name, with "" for all the rest."""
    ranges = {}
    for item in given:
        name, _, numbers = item.rpartition("=")
        try:
            low, high = map(float, numbers.split(","))
        except ValueError:
            low = high = 0.0
        if not -1e30 < low < high < 1e30:
            raise SettingError(f"--range '{item}': give a low and a high value, such as 0,0.6.")
        ranges[name.strip().casefold()] = low, high
    return ranges


def periods_by_season(
    source: SourceSettings, like: Stack | None, study: BuiltIn | None, days: Sequence[date] = ()
) -> dict[str, tuple[Period, ...]]:
    """The dates of the main composite and of each season; none if nothing says what they are.

    `days` are those of local scenes. What the settings leave out comes from the model's own
    Stack, else from the built-in region's study, else from those days.
    """
    old = _trained_periods(like)
    start, end = source.start, source.end
    if source.year and not (start or end):
        start = end = str(source.year)
    sees_old = bool(old) and (not days or any(a <= d <= b for d in days for a, b in old[OPTICAL]))
    if sees_old and not (start or end or source.months or source.season):
        return old
    if sees_old:
        days = [day for run in old[OPTICAL] for day in run]
    elif study and not (start or end):
        start, end = study.start, study.end
    if not (start or end or days):
        return {}
    if not days and not (start and end):
        raise SettingError("Give both --start and --end, or --year for one whole year.")
    first = dates.span(start, "--start")[0] if start else min(days)
    last = dates.span(end, "--end")[1] if end else max(days)
    months = dates.months(source.months)
    if not months and all(len(text or "") <= len("2020") for text in (source.start, source.end)):
        # Other years, in the season that the model or the study knows.
        months = _months_of(old[OPTICAL]) if old else dates.months(study.months if study else ())
        if days and not sees_old and not months & {day.month for day in days}:
            months = set()
    seasons = {name: _months_of(runs) for name, runs in old.items()} | {OPTICAL: months}
    return {
        name: dates.periods(first, last, chosen)
        for name, chosen in (seasons | _seasons(source.season)).items()
    }


def _trained_periods(like: Stack | None) -> dict[str, tuple[Period, ...]]:
    """A model that kept only radar or seasonal features has no main composite, so one is made."""
    series = like.series if like else {}
    runs = {run for one in series.values() for run in one.periods}
    own = {name: one.periods for name, one in series.items() if name != RADAR}
    return (
        {OPTICAL: series[RADAR].periods if RADAR in series else tuple(sorted(runs))} | own
        if runs
        else {}
    )


def _seasons(given: Sequence[str]) -> dict[str, set[int]]:
    seasons = {name.lower(): text for name, text in assignments(given, "--season").items()}
    for name in seasons:
        if not re.fullmatch("[a-z][a-z0-9]*", name) or name in (OPTICAL, RADAR, *OPTICAL_BANDS):
            raise SettingError(f"--season {name}=...: name it with a word such as summer.")
    return {name: dates.months(text.split(",")) for name, text in seasons.items()}


def assignments(items: Sequence[str], flag: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not (name.isidentifier() and value):
            raise SettingError(f"{flag} '{item}': write a one-word name, then =, then its value.")
        pairs[name] = value
    return pairs


def _months_of(runs: Sequence[Period]) -> set[int]:
    return {
        number % 12 + 1
        for start, end in runs
        for number in range(start.year * 12 + start.month - 1, end.year * 12 + end.month)
    }
