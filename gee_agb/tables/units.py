"""Units of biomass, volume and area, as they are typed in flags and column names."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from gee_agb.errors import PlotError
from gee_agb.tables.columns import plain

if TYPE_CHECKING:  # a raster's picture needs units, and no table
    import pandas as pd

Value = TypeVar("Value")

BIOMASS, VOLUME = "agb_mg_ha", "volume_m3_ha"
CARBON, CO2E = "carbon_mg_ha", "co2e_mg_ha"
UNITS = {BIOMASS: "Mg/ha", VOLUME: "m3/ha", CARBON: "Mg C/ha", CO2E: "Mg CO2e/ha"}

# spelling: (target, Mg or m³ in one of it)
_AMOUNTS = {
    r"kg|千克|公斤": (BIOMASS, 1e-3),
    r"mg|toneladas?|tonnen|tonnes?|tons?|t|吨": (BIOMASS, 1.0),
    r"grams?|g|克": (BIOMASS, 1e-6),
    r"lbs?": (BIOMASS, 0.45359237e-3),
    r"m3|v?fm|立方米": (VOLUME, 1.0),
    r"dm3": (VOLUME, 1e-3),
    r"ft3|cuft": (VOLUME, 0.3048**3),
}
# spelling: hectares in one of it
_AREAS = {
    r"hectareas?|hectares?|hektar|ha|hm2|公顷": 1.0,
    r"mu|亩|667m2": 1 / 15,
    r"m2|sqm|qm|平方米": 1e-4,
    r"acres?|ac": 0.40468564224,
    r"ft2|sq[. _]*ft|square feet": 0.3048**2 / 1e4,
}
METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_LENGTH_SPELLINGS = {
    "mm": "mm|millimet(er|re)s?|毫米",
    "cm": "cm|centimet(er|re)s?|厘米",
    "dm": "dm|分米",
    "ft": "ft|feet|pieds",
    "m": "m|met(er|re)s?|米",
    "in": r"inch(es)?|pulg(adas)?|pol(egadas)?|pouces|zoll|inci|英寸"
    r"|in(?=[.)\]]*$|\.?[)\]])",  # but not the word in `dbh in 2018`
}
_AMOUNT, _AREA = "|".join(_AMOUNTS), "|".join(_AREAS)
_SUBSTANCE = (
    r"(?:of )?(?:(?P<co2>co2(?:[ _-]?e(?:q|quiv(?:alents?)?)?)?)|(?P<carbon>c|carbon|碳)|dm|ms|ts)"
)
_PER = r"[ _.·⋅*/]*(?:per|每)?[ _]*"
_UNIT = re.compile(
    rf"(?<![a-z])(?P<amount>{_AMOUNT})(?:[ _.·-]?{_SUBSTANCE})?"
    rf"(?:{_PER}(?:(?P<area>{_AREA})(?:-1)?|plot|tree|样地|株))?"
    rf"(?P<yearly>{_PER}(?:(?:years?|yr|an|ano|jahr|tahun|thn|年)(?:-1)?|[ay]-1)|/[ay])?(?![a-z])"
)
_SHORT_TON_MG = 0.90718474


@dataclass(frozen=True)
class Unit:
    target: str
    factor: float  # to Mg or m³, for each hectare if `per_area`
    per_area: bool
    yearly: bool = False  # a rate of change

    @property
    def label(self) -> str:
        """The unit of the values once they are converted and brought to a hectare."""
        return UNITS[self.target] + "/yr" * self.yearly

    def column(self, signed: bool = False) -> str:
        """The name of those values in a table of ours."""
        name = self.target.replace("_", "_change_", 1) if signed or self.yearly else self.target
        return name + "_yr" * self.yearly

    def convert(self, values: "pd.Series") -> "pd.Series":
        # Dividing by 1000 gives 208.23676 where multiplying by 0.001 gives 208.23676000000003.
        inverse = round(1 / self.factor)
        return values / inverse if abs(inverse * self.factor - 1) < 1e-12 else values * self.factor


# Our own names for a target: the unit of each, and whether it is a change.
OWN_COLUMNS = {
    unit.column(signed): (unit, signed)
    for target in UNITS
    for signed, yearly in ((False, False), (True, False), (True, True))
    for unit in [Unit(target, 1.0, True, yearly)]
}


def parse_unit(text: str) -> Unit:
    if found := _UNIT.fullmatch(_spelling(text).strip("()[] ")):
        return _unit(found)
    raise PlotError(
        f"'{text}' is not a unit that gee-agb knows. Use Mg/ha, t/ha, kg/ha, kg/m2, m3/ha or "
        "m3/mu. For carbon, use tC/ha or tCO2e/ha. For a whole plot or a tree, use g, kg, t or m3. "
        "For any other quantity, use none."
    )


def unit_in_name(name: str) -> Unit | None:
    """The unit that a column's name states, as in `AGB (t/ha)`, `vol_m3_ha` or `蓄积量/m³`."""
    text = _spelling(name)
    if text in OWN_COLUMNS:
        return OWN_COLUMNS[text][0]
    if text == "agbd":  # GEDI's name for it
        return parse_unit("Mg/ha")
    text = re.sub(r"(?<![a-z])kgh$", "kg/ha", text)
    matches = list(_UNIT.finditer(text))
    if rates := [found for found in matches if found["area"]]:
        return _unit(rates[-1])
    # A lone `t` or `g` counts only at the end or in brackets, and never as a whole name.
    ends = [m for m in matches if m.start() and re.fullmatch(r"[)\]】]?", text[m.end() :])]
    if not ends:
        return None
    unit = _unit(ends[0])
    if per := re.search(rf"(?:每|per[ _]|^)({_AREA})(?![a-z])", text):  # 每亩蓄积(m³)
        return replace(unit, factor=unit.factor / hectares(per[1]), per_area=True)
    return unit


def unit_spelling(name: str) -> str:
    """The unit in a column's name as it is written there, to show what was read."""
    unit = unit_in_name(name)
    if unit and unit.per_area and unit.factor == 1:
        return unit.label
    found = [match[0] for match in _UNIT.finditer(_spelling(name))]
    return found[-1] if found else "kg/ha"  # which `kgh` stands for


def is_multiple(name: str) -> bool:
    """Whether a column's name puts a power of ten before its unit: `0.1m³/ha`, `10³ kg`, `万t`."""
    power = r"(?<![\d.])(0\.0*1|10+|10-?\d)|[万百]"  # `_spelling` writes 10³ as 103
    return bool(re.search(rf"({power}) ?({_AMOUNT})(?![a-z])", _spelling(name)))


def parse_size(text: str) -> tuple[str, str | None] | None:
    """The number and the unit, if any, of an area such as `0.04 ha`."""
    from gee_agb.tables.cells import is_number

    size = re.fullmatch(rf"([\d.,]+) ?({_AREA})?", _spelling(text))
    return (size[1], size[2]) if size and is_number(size[1]) else None


def area_unit_in(name: str) -> str | None:
    stated = re.search(rf"(?<![a-z])({_AREA})(?![a-z])", _spelling(name))
    return stated[1] if stated else None


def hectares(area_unit: str) -> float:
    return _look_up(_AREAS, area_unit)


def length_unit_in(name: str) -> str | None:
    """The unit that a column's name states: `DBH (mm)`, `dbh.in`, `HtFt_2018` or `胸径厘米`."""
    text = plain(
        re.sub(r"(?i:(?<=dbh)|(?<=dap)|(?<=dhp)|(?<=bhd)|(?<=gbh))|(?<=[a-z])(?=[A-Z])", " ", name)
    )
    text = re.sub(r"1[.,]30? ?(m|米)|130 ?cm|4\.5 ?ft", " ", text)  # where a diameter is taken
    text = re.sub(r"""(["”]|''|′′)(?=\)?$)""", " inch", text)
    units = [
        unit
        for unit, spellings in _LENGTH_SPELLINGS.items()
        if re.search(rf"(?<![a-z厘毫分])({spellings})(?![a-z])", text)
    ]
    return units[0] if units else None


def _spelling(text: str) -> str:
    text = re.sub(r"[\^{}]", "", plain(text)).replace("−", "-").replace("–", "-")
    text = text.replace("hm?", "hm2").replace("m?", "m3")  # as Excel saves ² and ³ in GBK
    return re.sub(r"m ?-2", "m2", text).replace("ha -1", "ha-1")


def _look_up(table: dict[str, Value], spelling: str) -> Value:
    return next(value for pattern, value in table.items() if re.fullmatch(pattern, spelling))


def _unit(found: re.Match[str]) -> Unit:
    target, factor = _look_up(_AMOUNTS, found["amount"])
    if target == BIOMASS:
        target = CO2E if found["co2"] else CARBON if found["carbon"] else BIOMASS
    if not found["area"]:
        return Unit(target, factor, False, bool(found["yearly"]))
    if found["amount"] in ("ton", "tons") and found["area"].startswith("ac"):
        factor = _SHORT_TON_MG
    return Unit(target, factor / hectares(found["area"]), True, bool(found["yearly"]))


@dataclass(frozen=True)
class Quantity:
    unit: str | None  # of the values once multiplied by `factor`
    total_unit: str | None  # None if the unit is unknown, or is not for each hectare
    factor: float = 1.0
    target: str | None = None  # if it is a stock of biomass, volume, carbon or CO₂e, or its change

    @property
    def adds_up(self) -> bool:
        """A map with no unit may be per hectare. One of heights is not."""
        return self.unit is None or self.total_unit is not None


def quantity_in(unit: str | None) -> Quantity:
    if not unit or unit.strip().lower() == "none":
        return Quantity(None, None)
    try:
        known = parse_unit(unit)
    except PlotError:
        known = None
    if known and known.per_area:
        target = None if known.yearly else known.target
        return Quantity(known.label, known.label.replace("/ha", ""), known.factor, target)
    rate = re.fullmatch(
        r"(.+?)\s*(/\s*(ha|hm2|hm²|公顷)|[ ·]ha(-1|⁻¹)| per (ha|hectare))", unit, re.I
    )
    return Quantity(unit, rate[1] if rate else None)
