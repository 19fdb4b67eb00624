"""Even digits: figures that a reader will compare are rounded at the same place."""

import math
from dataclasses import dataclass

from gee_agb.report.words import unit_name
from gee_agb.text import in_millions

TOTAL_DIGITS = 4  # more would claim a precision that no survey has
MOST_DECIMALS = 8


def decimals_for(size: float) -> int:
    """Enough for three significant digits, and at least one for anything under 1,000."""
    if not 0 < abs(size) < 1000:
        return 0
    return min(max(1, 2 - math.floor(math.log10(abs(size)))), MOST_DECIMALS)


def fixed(value: float | None, decimals: int, is_signed: bool = False) -> str:
    """Negative `decimals` round to tens, hundreds and so on."""
    if value is None or not math.isfinite(value):
        return "–"
    value = round(float(value), decimals) + 0.0  # which makes -0 into 0
    sign = "−" if value < 0 else "+" * (is_signed and value > 0)
    return f"{sign}{abs(value):,.{max(decimals, 0)}f}"


def signed_percent(share: float) -> str:
    return f"{fixed(100 * share, 1, is_signed=True)}%"


@dataclass(frozen=True)
class Digits:
    """How one quantity is written, with its interval and whatever is compared with it."""

    decimals: int
    unit: str  # with any "million" in front
    scale: float = 1.0
    is_signed: bool = False

    @classmethod
    def of_mean(cls, unit: str | None, *values: float | None, is_signed: bool = False) -> "Digits":
        return cls(decimals_for(_largest(values)), unit_name(unit), 1.0, is_signed)

    @classmethod
    def of_total(cls, unit: str | None, *values: float | None, is_signed: bool = False) -> "Digits":
        size = _largest(values)
        scale, word = in_millions(size)
        decimals = TOTAL_DIGITS - 1 - math.floor(math.log10(size / scale)) if size else 0
        return cls(decimals, f"{word} {unit_name(unit)}".strip(), scale, is_signed)

    def number(self, value: float | None) -> str:
        return fixed(None if value is None else value / self.scale, self.decimals, self.is_signed)

    def amount(self, value: float | None) -> str:
        return f"{self.number(value)} {self.unit}".strip()

    def span(self, lower: float | None, upper: float | None) -> str:
        return f"{self.number(lower)} to {self.amount(upper)}"


def area_digits(area_ha: float) -> Digits:
    return (Digits.of_mean if area_ha < 1000 else Digits.of_total)("ha", area_ha)


def hectares(area_ha: float) -> str:
    return area_digits(area_ha).amount(area_ha)


def _largest(values: tuple[float | None, ...]) -> float:
    return max((abs(one) for one in values if one is not None and math.isfinite(one)), default=0)
