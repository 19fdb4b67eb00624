"""Numbers, names and tables as plain text."""

import math
import re
from collections.abc import Container, Sequence

from rich.cells import cell_len

from gee_agb.geo.regions import Region
from gee_agb.tables.units import BIOMASS, CARBON, CO2E, OWN_COLUMNS, VOLUME

_STOCKS = {BIOMASS: "aboveground biomass", VOLUME: "stock volume", CARBON: "carbon", CO2E: "CO₂e"}
# As they are written within a sentence.
TARGET_NAMES = {
    name: "change in " * signed + _STOCKS[unit.target]
    for name, (unit, signed) in OWN_COLUMNS.items()
}


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """The lines of a table. Columns numbered in `left` are aligned left, and the rest right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, text: str) -> str:
        gap = " " * (widths[column] - cell_len(text))
        return text + gap if column in left else gap + text

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def number(value: float | None, digits: int = 4) -> str:
    """A value to so many significant digits. Digits before the decimal point are all kept."""
    if value is None or not math.isfinite(value):
        return "-"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}" if decimals < 9 else f"{value:.2g}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def unit_text(unit: str | None) -> str:
    return (unit or "").replace("m3", "m³").replace("m2", "m²").replace("CO2", "CO₂")


def amount(value: float | None, unit: str | None) -> str:
    return f"{number(value)} {unit_text(unit)}".strip()


def with_unit(label: str, unit: str | None) -> str:
    """A heading or an axis label."""
    return f"{label} ({unit_text(unit)})" if unit else label


def in_millions(value: float) -> tuple[float, str]:
    """What to divide a large value by, and the word for that."""
    words = ((1e9, "billion"), (1e6, "million"))
    return next((pair for pair in words if abs(value) >= pair[0]), (1.0, ""))


def target_name(target: str) -> str:
    name = TARGET_NAMES.get(target)
    return name[0].upper() + name[1:] if name else target


WHOLE_MAP = "Whole map"  # in place of the name of a region


def region_name(region: Region | None) -> str | None:
    """None for a region that was given as bounds, or not at all."""
    return printable(region.name) if region and region.name != "box" else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A name with a space for each control character, which a terminal would obey."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]", " ", text
    ).strip()
