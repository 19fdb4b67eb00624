"""Choose an equation for each species: from `equations.toml`, or the user's own."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from gee_agb.errors import PlotError, listing, suggest
from gee_agb.formula import Formula
from gee_agb.plots.cells import as_text, is_filled, numbers
from gee_agb.plots.checks import summary_rows
from gee_agb.plots.headers import plain, split_list
from gee_agb.plots.reading import find_column, matching_columns, read_table
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.units import Unit, parse_unit

ANY = "*"
STUDY_SETS = ("hunan", "bamboo")  # what is used when no equation is named

# The left side of a formula as papers print it: `V = ...` or `ln(W) = ...`.
_RESULT = re.compile(r"(?:(ln|log10|lg) ?)?\(?(?:[vwbmy]|agb|volume|biomass)\)?")
_LARGEST_SEE = 2  # beyond this it is in the tree's units, not in logarithms


@dataclass(frozen=True)
class Equation:
    name: str
    formula: Formula
    unit: Unit
    correction: float = 1.0

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """One tree's Mg or m³. `values` holds the formula's names."""
        return self.unit.convert(self.correction * self.formula.evaluate(values))


@dataclass(frozen=True)
class Allometry:
    """Tables from species to equation, in the order in which they are tried."""

    tables: tuple[dict[str, Equation], ...]
    is_default: bool = False

    def choose(self, species: str) -> Equation | None:
        for keys in (species_keys(species), [ANY]):
            for table in self.tables:
                if found := next((table[key] for key in keys if key in table), None):
                    return found
        return None


def sprugel(see: float, base: float = math.e) -> float:
    """The factor that undoes the low bias of a fit on logarithms (Sprugel 1983)."""
    return math.exp((see * math.log(base)) ** 2 / 2)


@cache
def built_in(name: str) -> dict[str, Equation]:
    """A set's equations, by species and by `set:name`."""
    entry = _data()["sets"][name]
    table: dict[str, Equation] = {}
    for short, given in entry["equations"].items():
        equation = Equation(f"{name}:{short}", Formula(given["formula"]), parse_unit(entry["unit"]))
        table |= dict.fromkeys([equation.name, *map(plain, given["species"])], equation)
    return table


def set_names() -> list[str]:
    return list(_data()["sets"])


def species_keys(species: str) -> list[str]:
    """What a name may be listed under, the narrowest first: itself, its binomial, its genus."""
    text = _spelling(species)
    keys = [text]
    for part in filter(None, map(str.strip, re.split(r"[()]", text))):
        compact = part if part.isascii() else part.replace(" ", "")
        for name in (part, _other_names().get(compact, part)):
            latin = name.split()
            keys += [name, _other_names().get(" ".join(latin[:2]), " ".join(latin[:2])), latin[0]]
    return list(dict.fromkeys(keys))


def read_allometry(
    settings: TreeSettings, unit: str | None, present: Collection[str] = ()
) -> Allometry:
    """The user's own choices first, then the sets named. `unit` is that of their formulas.

    In `W=...`, W is a species if it is among those `present`, and otherwise the formula's result.
    """
    named = [name for text in settings.equation if (name := _set_name(text))]
    rows = _file_rows(settings.equations, unit) if settings.equations else []
    for text in settings.equation:
        if not _set_name(text):
            species, equals, which = text.replace("＝", "=").partition("=")
            if not equals or (_RESULT.fullmatch(plain(species)) and species.strip() not in present):
                species, which = ANY, text
            rows.append((species, which, unit, settings.see))

    own: dict[str, Equation] = {}
    borrowed = []
    for species, which, its_unit, see in rows:
        if _is_formula(which, rows):
            own |= dict.fromkeys(_keys_of(species), _own_equation(which, its_unit, see))
        else:
            borrowed.append((species, which))
    if settings.see is not None and not own:
        raise PlotError("--see corrects a formula of your own, and --equation gives none.")
    is_default = not (named or own)
    sets = tuple(map(built_in, STUDY_SETS if is_default else named))
    for species, which in borrowed:
        own |= dict.fromkeys(_keys_of(species), _borrow(which, (own, *sets)))
    return Allometry((own, *sets), is_default and not borrowed)


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(files("gee_agb.plots").joinpath("equations.toml").read_text("utf-8"))


@cache
def _other_names() -> dict[str, str]:
    names = _data()["names"].items()
    return {plain(other): plain(latin) for latin, others in names for other in others}


def _spelling(name: str) -> str:
    return plain(name).replace("_", " ").rstrip(".。")


def _set_name(text: str) -> str | None:
    key = re.sub(r"[ _-]", "", plain(text))
    return next((name for name in set_names() if key in (name, name.rstrip("0123456789"))), None)


def _keys_of(species: str) -> list[str]:
    """The keys of a choice. 杉木 also covers its Latin name, but 麻栎 is not every oak."""
    keys = []
    for name in split_list(species):
        name = re.sub(r" spp?$", "", _spelling(name))
        latin = _other_names().get(name, "")
        keys += [name, latin] if " " in latin else [name]
    return keys


def _is_formula(which: str, rows: list[Any]) -> bool:
    if any(plain(which) in _keys_of(species) for species, *_ in rows if species != ANY):
        return False
    is_name = re.fullmatch(
        r"[^\W\d]+\d*(:[\w-]+|([ .'_-]+[^\W\d]+)*\.?)( ?\([^\d]*\))?", plain(which)
    )
    return not is_name or bool(re.search(r"(^|\()(d|dbh|h)($|\))", plain(which)))


def _own_equation(text: str, unit: str | None, see: float | None) -> Equation:
    left, _, right = text.replace("＝", "=").rpartition("=")
    result = _RESULT.fullmatch(plain(left))
    if left and not result:
        raise PlotError(f"Cannot read '{left.strip()}' in '{text}'. Write V =, W = or ln(W) =.")
    logarithm = result and result[1]
    formula = Formula(right.strip())
    if logarithm:
        formula = Formula(f"{'exp' if logarithm == 'ln' else '10^'}({right.strip()})")
    base = 10 if re.search(r"(?<![\d.])10 ?(\^|\*\*) ?\(.*log10", plain(formula.text)) else math.e
    if logarithm in ("log10", "lg"):
        base = 10
    if unit is None or (parsed := parse_unit(unit)).per_area:
        raise PlotError(
            f"Say what the formula '{text}' gives for one tree: --unit kg, g, t, m3 or dm3, "
            "or a `unit` column in --equations."
        )
    if see is not None and not 0 <= see <= _LARGEST_SEE:
        raise PlotError(f"A standard error of {see:g} is not in logarithms. Check `see`.")
    return Equation(text.strip(), formula, parsed, sprugel(see or 0, base))


def _borrow(which: str, chosen: tuple[dict[str, Equation], ...]) -> Equation:
    """Another species' equation, or one by its name, from the sets in use before the others."""
    name = _set_name(which)
    tables = (built_in(name),) if name else (*chosen, *map(built_in, set_names()))
    if name and len({equation.name for equation in tables[0].values()}) == 1:
        return next(iter(tables[0].values()))
    for table in tables:
        short = {key.partition(":")[2]: equation for key, equation in table.items() if ":" in key}
        for key in species_keys(which):
            if found := table.get(key) or short.get(key):
                return found
    known = [key for table in tables for key in table]
    examples = listing((key for key in known if ":" in key), 8)
    raise PlotError(
        f"--equation '{which.strip()}' is not a formula, a known species or one equation."
        f"{suggest(which.strip(), [*known, *set_names()])} The sets are {listing(set_names())}; "
        f"single equations are {examples}."
    )


def _file_rows(path: str, unit: str | None) -> list[tuple[str, str, str | None, float | None]]:
    table = read_table(path, text=["species", "树种"])

    def column(*names: str) -> str | None:
        return next((found[0] for name in names if (found := matching_columns(table, name))), None)

    species = column("树种") or find_column(table, "species", "--equations")
    formula = column("equation", "公式", "方程") or find_column(table, "formula", "--equations")
    table = table[~summary_rows(table)]
    units, errors = column("unit", "单位"), column("see")
    texts = table[[species, formula]].apply(as_text)
    if (faulty := texts.isna().any(axis=1) | texts[species].duplicated()).any():
        raise PlotError(
            f"{path}, row {faulty.idxmax()} lacks a species or a formula, or repeats a species."
        )
    stated = as_text(table[units]).dropna() if units else {}
    sees = numbers(table[errors]).dropna() if errors else {}
    if errors and (faulty := is_filled(table[errors]) & ~table.index.isin(sees.keys())).any():
        raise PlotError(f"{path}, row {faulty.idxmax()}: '{errors}' must be a number or empty.")
    return [
        (name, which, stated.get(row, unit), sees.get(row))
        for row, name, which in texts.itertuples()
    ]
