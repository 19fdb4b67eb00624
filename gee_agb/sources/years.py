"""Any source, asked once for each year in which plots were measured."""

import calendar
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from gee_agb.errors import NoImagery, NoLayer, SettingError, SourceError, listing
from gee_agb.features import dates
from gee_agb.features.open_data import open_layer
from gee_agb.features.published import refuse_fixed_dates
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import MatchedYears, Stack, YearData
from gee_agb.files import YEAR_MARK, matching
from gee_agb.settings import fields
from gee_agb.sources.base import Source
from gee_agb.sources.request import Request
from gee_agb.web import address, is_url

log = logging.getLogger(__name__)

DATE_KEYS = ("start", "end", "months", "season")
_NOT_KEPT = ("year", "refresh")


class YearlySource:
    """Makes one Stack of several years, which share a sensor, a recipe and grey levels.

    The Stack itself is of `--year`, or else of the last year. A map shows that year unless it is
    told another.
    """

    def __init__(self, source: Source, years: Iterable[int]) -> None:
        self._source, self._years = source, sorted(years)
        self._requests: dict[int, Request] = {}
        self._lacking: dict[int, NoImagery] = {}

    def offer(self, request: Request) -> Stack:
        settings, stacks = _with_one_season(request.settings), dict[int, Stack]()
        # The first year chooses the sensor, since a newer one may not reach back to it.
        for year in sorted({*self._years, *filter(None, [settings.year])}):
            own = replace(request, settings=in_year(settings, year))
            own = _like(own, stacks[min(stacks)]) if stacks else own
            with self._unless_lacking(year):
                stacks[year], self._requests[year] = self._source.offer(own), own
        stack = self._joined(stacks, settings)
        for year, other in stacks.items():
            if odd := other.rasters.keys() ^ stack.rasters.keys():
                raise SourceError(
                    f"The rasters of {year} and {stack.year} differ in their bands: "
                    f"{listing(sorted(odd), 6)}. Give each band the same name in all years, as in "
                    f"--raster ndvi=ndvi_{YEAR_MARK}.tif."
                )
            if other.recipe.cloud_mask != stack.recipe.cloud_mask:
                raise SourceError(
                    f"The scenes of {year} allow the cloud mask {other.recipe.cloud_mask}, but "
                    f"those of {stack.year} allow {stack.recipe.cloud_mask}. All years need the "
                    "same mask. Add the missing cloud bands, or choose one mask with --cloud-mask."
                )
        return stack

    def freeze(self, stack: Stack, request: Request) -> Stack:
        if len(stack.matched_years) > 1:
            refuse_fixed_dates(stack)
        frozen, recipe = dict[int, Stack](), stack.recipe
        for year in dict.fromkeys([stack.year or 0, *reversed(stack.matched_years)]):
            own = stack.in_year(year).changed(recipe=recipe)
            with self._unless_lacking(year):
                frozen[year] = self._source.freeze(own, self._requests[year])
                recipe = frozen[year].recipe  # the first year's grey levels serve for all
        stack = self._joined(frozen, _with_one_season(request.settings))
        _check_years_differ(stack, request.settings)
        for year, error in sorted(self._lacking.items()):
            log.warning("The plots of %d get no values. %s", year, error)
        return stack

    @contextmanager
    def _unless_lacking(self, year: int) -> Iterator[None]:
        """A year with no imagery costs its own plots, and not the whole table."""
        try:
            yield
        except NoImagery as error:
            self._lacking[year] = error
        except NoLayer:
            raise
        except SourceError as error:
            raise SourceError(f"For {year}: {error}") from None

    def _joined(self, stacks: dict[int, Stack], settings: SourceSettings) -> Stack:
        if settings.year in self._lacking:
            raise self._lacking[settings.year]
        if not (years := [year for year in self._years if year in stacks]):
            raise SourceError(
                "There is no imagery for any of the plots' years. "
                f"{self._lacking[self._years[-1]]} Check --survey-year, or leave out "
                "--match-years."
            )
        data = {year: YearData.of(stacks[year]) for year in years}
        matched = MatchedYears(years=data, settings=_to_keep(settings))
        return stacks[settings.year or years[-1]].changed(matched=matched)


def in_year(settings: SourceSettings, year: int) -> SourceSettings:
    """The settings for one year. `--start` and `--end` move to it by whole years."""
    if not (settings.start and settings.end):
        return replace(settings, year=year)
    first, last = dates.span(settings.start, "--start")[0], dates.span(settings.end, "--end")[1]
    by = year - dates.middle_year([(first, last)])
    if len(settings.start) == len(settings.end) == len("2020"):  # which keeps a study's months
        return replace(settings, year=year, start=None, end=None)
    return replace(settings, year=year, start=_moved(first, by), end=_moved(last, by))


def for_map(trained_on: Stack, settings: SourceSettings) -> tuple[Stack, SourceSettings]:
    """For a model of several years: the year of its Stack that is most like the map, and the
    settings that then ask for the map's year as `sample` asked for its own."""
    if trained_on.matched is None:
        return trained_on, settings
    year, kept = settings.year, trained_on.matched.settings
    own = trained_on.in_year(year)
    if year is None or settings.start or settings.end:
        return own, settings
    only_year = SourceSettings(year=year, nodata=settings.nodata)
    if own.year == year and settings == only_year:
        return own, replace(settings, year=None)
    # The model's own files, unless the settings name others. Earth Engine needs no telling.
    is_told = trained_on.is_on_server or replace(settings, region=None) != only_year
    more: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in kept.items()
        if not getattr(settings, key, True) and (key in DATE_KEYS or not is_told)
        if not (settings.months and key in ("start", "end"))
    }
    return own, in_year(replace(settings, **more), year)


def _with_one_season(settings: SourceSettings) -> SourceSettings:
    """Dates within twelve months are a season. Over several years they say no more than those."""
    if settings.start and settings.end:
        first, last = dates.span(settings.start, "--start")[0], dates.span(settings.end, "--end")[1]
        if (last - first).days < 366:
            return settings
    if any(len(text or "") > len("2020") for text in (settings.start, settings.end)):
        raise SettingError(
            "With --match-years each plot is read from its own year. Give the season with "
            "--months, or give --start and --end within twelve months of each other."
        )
    return replace(settings, start=None, end=None)


def _moved(day: date, years: int) -> str:
    is_last = day.day == calendar.monthrange(day.year, day.month)[1]
    last = calendar.monthrange(day.year + years, day.month)[1]
    return str(date(day.year + years, day.month, last if is_last else min(day.day, last)))


def _like(request: Request, first: Stack) -> Request:
    """The request, held to the sensor, cloud mask and pixel size of the first year."""
    settings, sensor = request.settings, first.recipe.sensor or ""
    if settings.sensor and sensor.startswith("s2"):  # plain "s2" is L1C or L2A, by the date
        settings = replace(settings, sensor=sensor)
    return replace(request, settings=settings, recipe=first.recipe, trained_grid=first.grid)


def _check_years_differ(stack: Stack, settings: SourceSettings) -> None:
    """A Stack of files that have no year would only seem to match."""
    if stack.series or any(YEAR_MARK in item for item in settings.raster):
        return
    is_yearly = any(layer.years for n in stack.rasters if (layer := open_layer(n, stack)))
    if not (is_yearly or any(getattr(band, "period", None) for band in stack.rasters.values())):
        raise SettingError(
            "--match-years needs imagery or a layer that changes from year to year. For your own "
            f"rasters, write {YEAR_MARK} in the name, as in --raster ndvi=ndvi_{YEAR_MARK}.tif."
        )


def _to_keep(settings: SourceSettings) -> dict[str, Any]:
    """The settings that were given, with paths that hold in any folder."""
    kept = {}
    for key, field in fields(SourceSettings):
        value, kind = getattr(settings, key), field.metadata["path"]
        if value != field.default and key not in _NOT_KEPT:
            many = isinstance(value, tuple)
            items = [_absolute(one, kind) if kind else one for one in (value if many else [value])]
            kept[key] = items if many else items[0]
    return kept


def _absolute(item: str, kind: str) -> str:
    path = item if matching(item) else item.partition("=")[2] or item
    if is_url(item) or is_url(path):
        url = item if is_url(item) else path
        return item.removesuffix(url) + address(url)
    if kind == "file or name" and not Path(path).is_file():
        return item
    return f"{item.removesuffix(path)}{Path(path).expanduser().absolute()}"
