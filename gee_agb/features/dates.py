"""Dates as people type them, and the periods that a composite covers."""

import calendar
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta

from gee_agb.errors import SettingError
from gee_agb.features.stack import Period

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年 ](\d\d?)(?:[-/.月 ](\d\d?)日?|月)?|年|(\d\d)(\d\d))?")


def span(text: str, flag: str) -> Period:
    """The first and last day of a year, a month or a day."""
    found = _YEAR_FIRST.fullmatch(unicodedata.normalize("NFKC", text).strip())
    if not found:
        raise SettingError(
            f"{flag} '{text}' is ambiguous. Please write the year first, as in 2018-05-01, 2018-05 "
            "or 2018."
        )
    year, month, day = int(found[1]), found[2] or found[4], found[3] or found[5]
    if not 1900 <= year <= 2200:
        raise SettingError(f"{flag} '{text}': the year must be from 1900 to 2200.")
    try:
        first = date(year, int(month or 1), int(day or 1))
    except ValueError:
        raise SettingError(f"{flag} '{text}' is not a valid date.") from None
    return first, first if day else _month_end(year, int(month or 12))


def months(items: Sequence[str]) -> set[int]:
    """Month numbers from items such as `5`, `5-10`, `may-oct` or, across New Year, `11-2`."""
    chosen: set[int] = set()
    for item in items:
        ends = [_month(part, item) for part in re.split(r"[-–~:]", item, maxsplit=1)]
        first, last = ends[0], ends[-1]
        chosen |= {(first + step - 1) % 12 + 1 for step in range((last - first) % 12 + 1)}
    return chosen


def periods(first: date, last: date, in_months: set[int]) -> tuple[Period, ...]:
    """The runs of days from `first` to `last` that fall in these months; in any, if none."""
    if last < first:
        raise SettingError(f"The date range is empty: it starts on {first} and ends on {last}.")
    if not in_months:
        return ((first, last),)
    runs: list[Period] = []
    day = first
    while day <= last:
        end = min(_month_end(day.year, day.month), last)
        if day.month in in_months:
            joined = runs and runs[-1][1] + timedelta(days=1) == day
            runs.append((runs.pop()[0] if joined else day, end))
        day = end + timedelta(days=1)
    if not runs:
        raise SettingError(
            f"The date range is empty. None of the months that you chose is between {first} and "
            f"{last}."
        )
    return tuple(runs)


def describe(runs: Sequence[Period]) -> str:
    if len(runs) > 3:
        return f"{len(runs)} periods from {runs[0][0]} to {runs[-1][1]}"
    return " and ".join(f"{start} to {end}" for start, end in runs)


def middle_year(runs: Sequence[Period]) -> int:
    first, last = min(start for start, _ in runs), max(end for _, end in runs)
    return (first + (last - first) / 2).year


def _month(text: str, item: str) -> int:
    text = text.strip().lower().removesuffix("月")
    if text[:3] in _MONTH_NAMES:
        return _MONTH_NAMES.index(text[:3]) + 1
    if text.isdecimal() and 1 <= int(text) <= 12:
        return int(text)
    raise SettingError(f"'{item}' is not a month or a range of months, such as 5-10.")


def _month_end(year: int, month: int) -> date:
    return date(year, month, calendar.monthrange(year, month)[1])
