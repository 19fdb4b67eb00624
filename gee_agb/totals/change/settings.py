"""Settings of `change`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.errors import SettingError
from gee_agb.settings import setting
from gee_agb.totals.settings import (
    CarbonSettings,
    DesignSettings,
    GapSettings,
    MapFileSettings,
    ZoneSettings,
)

# The settings of `totals` that a change has too.
SUMMING = (DesignSettings, ZoneSettings, CarbonSettings, MapFileSettings, GapSettings)


@dataclass(frozen=True)
class ChangeSettings:
    years: tuple[int, ...] = setting(
        (),
        "The years of the two maps. Default: the years of their imagery, or of the plots. In a "
        "study, these years are mapped and compared.",
        metavar="A,B",
    )
    blank: Literal["zero", "gap"] | None = setting(
        None,
        "How to count a pixel that is blank in only one of two maps from elsewhere, or of two maps "
        "whose masks are different products. zero means land with no forest, and gap means "
        "missing data, such as a cloud.",
    )


def checked_years(given: tuple[int, ...]) -> tuple[int, int]:
    if len(given) != 2 or not 1900 <= given[0] < given[1] <= 2100:
        raise SettingError("--years takes two years, the earlier first, as in 2018,2023.")
    return given[0], given[1]
