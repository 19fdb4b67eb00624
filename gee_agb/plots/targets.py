"""Find the column of biomass, volume or carbon, and bring it to Mg/ha or m³/ha."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.geo.vectors import areas_m2
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables.cells import numbers
from gee_agb.tables.columns import mentions, plain, words
from gee_agb.tables.read import find_column, given_or_found, matching_columns
from gee_agb.tables.status import FILL, OK, check_cells, flag, is_fill, rows_text
from gee_agb.tables.units import (
    BIOMASS,
    CARBON,
    CO2E,
    OWN_COLUMNS,
    UNITS,
    VOLUME,
    Unit,
    area_unit_in,
    hectares,
    is_multiple,
    parse_size,
    parse_unit,
    unit_in_name,
    unit_spelling,
)

log = logging.getLogger(__name__)

# The vocabulary's word for each. The first that fits holds, since "biomass carbon" is carbon.
_QUANTITIES = {CO2E: "co2e", CARBON: "carbon", BIOMASS: "biomass", VOLUME: "volume"}
_OTHER_POOLS = ("belowground", "soil", "litter", "dead")
# Signs of a unit that is not known, and so is not the usual one: another area, or another amount.
_OTHER_BASES = (
    r"亩|(?<![a-z])(mu|acres?|km2|rai|per.plot|kg|lbs?|dt|kt|gg)(?![a-z])|[(\[] ?\w[^)\]]*/ ?ha"
)
# Per hectare, a survey's largest value is above this. Per plot, mu or m², it is mostly below.
_LEAST_TOP = {BIOMASS: 10, VOLUME: 20}
_MOST_FOR_A_PLOT = 25  # a median below this, beside a column of areas, may be for the whole plot

_SMALLEST_PLOT_M2 = 20  # a bare number below this is more likely hectares or mu
_MOST_NEGATIVE = 0.05  # a larger share of negative values is no slip of the pen


class Areas(NamedTuple):
    hectares: pd.Series  # NaN where unusable
    column: str | None
    note: str  # how they were read


@dataclass(frozen=True)
class Target:
    name: str  # of the column in `Plots.frame`
    unit: str | None
    values: pd.Series
    status: pd.Series
    signed: bool = False
    note: str = ""  # how its unit was read
    areas: Areas | None = None  # that it was divided by


def target_candidates(table: pd.DataFrame) -> list[str]:
    """The columns that could be the target: ours, else named as one, else with a fitting unit."""
    first, named = list(table.columns[:5]), _by_name(table)
    is_ours = first[:3] + first[4:] == ["plot_id", "lon", "lat", "status"]  # as gee-agb writes them
    if is_ours and (first[3] in OWN_COLUMNS or table[first[3]].dtype.kind in "if"):
        return [first[3]]
    return named


def _by_name(table: pd.DataFrame) -> list[str]:
    names = [name for name in table if not (mentions(words(name), "statistic") or _pool(name))]
    named = {name: quantity_in_name(name) for name in names}
    rates = [name for name in names if (unit := unit_in_name(name)) and unit.per_area]
    return (
        [name for name in names if plain(name) in (BIOMASS, VOLUME)]
        or [name for name in names if plain(name) in OWN_COLUMNS]
        or [name for name in names if named[name] in (BIOMASS, VOLUME)]
        or [name for name in rates if not named[name]]
        or rates
    )


def quantity_in_name(name: str) -> str | None:
    """What a name says that its column holds, in its words or in its unit."""
    unit = unit_in_name(name)
    if unit and unit.target in (CARBON, CO2E):
        return unit.target
    # A lone C is carbon only beside a mass: it is also a plot's letter, or degrees Celsius.
    if unit and unit.target == BIOMASS and "c" in words(name).split():
        return CARBON
    return next((key for key, word in _QUANTITIES.items() if mentions(name, word)), None)


def _pool(name: str) -> str | None:
    """The pool that a name speaks of, if that is not the living trees above ground."""
    found = (pool for pool in _OTHER_POOLS if mentions(name, pool))
    return None if mentions(name, "alive") or mentions(name, "aboveground") else next(found, None)


def column_name(name: str, unit: Unit, signed: bool = False) -> str:
    """What a column is called once it is in our unit. Roots and dead wood are not called AGB."""
    own, pool = unit.column(signed), _pool(name)
    return f"{pool}_{own.replace('agb', 'biomass')}" if pool else own


def unit_note(name: str, settings: PlotSettings) -> str:
    """The unit that a column is read in, and who said so."""
    if settings.unit:
        return "kept as it is" if plain(settings.unit) == "none" else f"{settings.unit}, as given"
    quantity = quantity_in_name(name)
    of_what = {CARBON: " of carbon", CO2E: " of CO2e"}.get(quantity or "", "")
    return f"{unit_spelling(name)}{of_what}, by its name"


def find_target(table: pd.DataFrame, settings: PlotSettings, needed: bool) -> str | None:
    if settings.target:
        return find_column(table, settings.target, "--target")
    found = target_candidates(table)
    if len(found) > 1 and settings.unit and plain(settings.unit) != "none":
        wanted = parse_unit(settings.unit).target
        found = [name for name in found if quantity_in_name(name) in (wanted, None)] or found
    if len(found) == 1:
        return found[0]
    if not needed:
        return None
    if found:
        raise PlotError(f"The target could be {listing(found)}. Choose one with --target.")
    raise PlotError(
        "No column name suggests biomass or volume. Choose a column with --target. The columns are "
        f"{listing(table.columns, 20)}."
    )


def stated_unit(name: str, settings: PlotSettings) -> Unit | None:
    """The unit from --unit, else from the column's name. A mass is of what the name says."""
    unit, quantity = _written_unit(name, settings), quantity_in_name(name)
    if unit and unit.target == BIOMASS and quantity in (CARBON, CO2E):
        return replace(unit, target=quantity)
    return unit


def _written_unit(name: str, settings: PlotSettings) -> Unit | None:
    in_name = unit_in_name(name)
    if settings.unit is None:
        if in_name and is_multiple(name):
            raise PlotError(
                f"The unit of column '{name}' has a factor, such as 0.1 or 1000. Give an equal "
                "unit with --unit, such as t/ha for 1000 kg/ha. If there is none, convert the "
                "values first."
            )
        return in_name
    if plain(settings.unit) == "none":
        return None
    unit = parse_unit(settings.unit)
    if in_name and (in_name.factor, in_name.per_area) != (unit.factor, unit.per_area):
        log.warning(
            "The name of column '%s' has another unit, but --unit %s is used.", name, settings.unit
        )
    return unit


def read_target(
    column: pd.Series,
    settings: PlotSettings,
    find_areas: Callable[[], Areas | None],
    *,
    assume_unit: bool,
    has_areas: bool,
) -> Target:
    """With `assume_unit`, biomass or volume of no stated unit is per hectare, if plausible so."""
    name, values = str(column.name), numbers(column)
    status = check_cells(column, values, "value")
    if values.isna().all() and (status != "no value").any():
        sample = column[status != "no value"]
        raise PlotError(
            f"Column '{name}' holds no numbers. For example, row {sample.index[0]} has "
            f"'{sample.iloc[0]}'. Choose another column with --target, or remove the units from "
            "the cells."
        )
    values = values.where(status == OK)
    unit = stated_unit(name, settings)
    signed = _is_signed(name, unit, settings)
    note, areas = unit_note(name, settings), None
    if unit is None and settings.unit is None:
        if assume_unit:
            unit = _assumed_unit(name, values.abs() if signed else values, settings, has_areas)
        note = f"{unit.label}, assumed" if unit else "no unit, kept as it is"
    if unit is None:
        return Target(name, None, values, status, signed, note)
    if not signed and settings.signed is None:
        _ask_about_negatives(name, values)

    is_nines = values.isin((999, 999.9, 999.99))  # a fill value only if far above the rest
    rivals = values.between(800, settings.max_value) & ~is_nines
    status = flag(status, is_nines & (values.median() < 800 and not rivals.any()), FILL)
    values = unit.convert(values)
    if not unit.per_area:
        areas = find_areas()
        if areas is None:
            raise PlotError(
                f"Column '{name}' holds values for a whole plot. Give --plot-area, as a column or "
                "a size such as 400m2. If the values are per hectare, give --unit, such as Mg/ha "
                "or m3/ha."
            )
        status = flag(status, areas.hectares.isna(), "no plot area")
        values = values / areas.hectares
    label = unit.label
    most = settings.max_value * (2 if unit.target == CO2E else 1)  # 1 Mg of wood holds 1.7 of CO₂
    if (typical := values[(status == OK) & (values > 0)].median()) > most:
        raise PlotError(
            f"Column '{name}' gives {typical:,.0f} {label} on a typical plot, which is more than a "
            f"forest holds. Give its true --unit{'' if unit.per_area else ' and --plot-area'}."
        )
    sizes = values.abs() if signed else values
    status = check_magnitudes(status, sizes, replace(settings, max_value=most))
    note += ", with losses" * signed
    values = values.where(status == OK)
    return Target(column_name(name, unit, signed), label, values, status, signed, note, areas)


def _is_signed(name: str, unit: Unit | None, settings: PlotSettings) -> bool:
    if settings.signed is not None:
        return settings.signed
    return bool((unit and unit.yearly) or mentions(name, "change"))


def _ask_about_negatives(name: str, values: pd.Series) -> None:
    negative = values < 0
    if negative.sum() > max(1, _MOST_NEGATIVE * values.count()):
        raise PlotError(
            f"Column '{name}' is negative in {negative.sum():,} of {values.count():,} plots: "
            f"{rows_text(negative)}. If it is a change, give --signed to keep these losses. If "
            "they are mistakes or codes, give --no-signed to leave those plots out."
        )


def check_magnitudes(status: pd.Series, values: pd.Series, settings: PlotSettings) -> pd.Series:
    status = flag(status, values < 0, "negative value")
    return flag(status, values > settings.max_value, "implausibly large value")


def _assumed_unit(
    name: str, values: pd.Series, settings: PlotSettings, has_areas: bool
) -> Unit | None:
    quantity = quantity_in_name(name)
    if quantity is None or quantity not in _LEAST_TOP:  # carbon may be a share, or a flux
        log.info(
            "Column '%s' has no unit, so its name and values are kept. You can give a unit with "
            "--unit.",
            name,
        )
        return None
    label, positive = UNITS[quantity], values[values > 0]
    if re.search(rf"/(?!ha)|{_OTHER_BASES}", plain(name)):
        raise PlotError(f"Cannot tell the unit of column '{name}' from its name. Give --unit.")
    if settings.plot_area or (has_areas and positive.median() < _MOST_FOR_A_PLOT):
        raise PlotError(
            f"Column '{name}' has no unit, and may be for the whole plot. Give its unit with "
            f"--unit. Use kg, t or m3 for the whole plot, or {label} for values per hectare."
        )
    if positive.median() > settings.max_value * 0.4 or positive.max() < _LEAST_TOP[quantity]:
        raise PlotError(
            f"Column '{name}' has no unit, and its values ({positive.min():,.6g} to "
            f"{positive.max():,.6g}) are not plausible as {label}. Give --unit, such as kg/ha, "
            "m3/mu or Mg/ha. For values of whole plots, give kg, t or m3, and also --plot-area."
        )
    log.info(
        "Column '%s' has no unit, and is read as %s. If that is wrong, give --unit.", name, label
    )
    return parse_unit(label)


def stated_areas(table: pd.DataFrame, settings: PlotSettings) -> Areas | None:
    """Each row's plot area, or None if no area is given."""
    given, column = settings.plot_area, None
    if given and (size := parse_size(given)) and not matching_columns(table, given):
        number, unit = size
        areas = pd.Series(numbers(pd.Series([number], name="--plot-area"))[0], table.index)
        unit, label = unit or settings.area_unit, f"--plot-area {given}"
        advice = f"Add it, as in {number}ha, {number}mu or {number}m2."
        note = f"{number} {unit}, as given" if unit else f"{number} m2, assumed"
    elif column := given_or_found(table, given, "area", "--plot-area"):
        areas = numbers(table[column])
        unit, label = settings.area_unit or area_unit_in(column), f"Column '{column}'"
        advice = "Give --area-unit ha, mu, acre or m2."
        note = (
            f"{unit}, {'as given' if settings.area_unit else 'by its name'}"
            if unit
            else "m2, assumed"
        )
    else:
        return None
    areas = areas.where((areas > 0) & ~is_fill(areas))
    if unit is None and areas.median() < _SMALLEST_PLOT_M2:
        raise PlotError(f"{label} gives an area without its unit. {advice}")
    return Areas(areas * hectares(unit or "m2"), column, note)


def plot_areas(
    table: pd.DataFrame, settings: PlotSettings, polygons: np.ndarray | None
) -> Areas | None:
    """The areas that are stated, else those of the polygons."""
    areas = stated_areas(table, settings)
    if areas is not None or polygons is None:
        return areas
    hectares = pd.Series(areas_m2(polygons), table.index) / 1e4
    return Areas(hectares, None, "measured from the polygons")
