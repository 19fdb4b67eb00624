"""Each tree's biomass or volume, by an equation from `equations.toml` or from the user."""

import logging
import math
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing, suggest
from gee_agb.formula import Formula
from gee_agb.plots.settings import TreeSettings
from gee_agb.tables import cells
from gee_agb.tables.cells import as_text, is_filled, numbers
from gee_agb.tables.columns import plain, split_list
from gee_agb.tables.read import find_column, given_or_found, matching_columns, read_table
from gee_agb.tables.status import measurements, rows_text, summary_rows
from gee_agb.tables.units import Unit, parse_unit
from gee_agb.text import unit_text

ANY = "*"
STUDY_SETS = ("hunan", "bamboo")  # what is used when no equation is named

# The left side of a formula as papers print it: `V = ...` or `ln(W) = ...`.
_RESULT = re.compile(r"(?:(ln|log10|lg) ?)?\(?(?:[vwbmy]|agb|volume|biomass)\)?")
_LARGEST_SEE = 2  # a larger standard error of estimate cannot be in logarithms
_SYMBOLS = {
    **dict.fromkeys(("D", "d", "DBH", "dbh"), "the diameter in cm"),
    **dict.fromkeys(("H", "h"), "the height in m"),
    **dict.fromkeys(("WD", "wd", "rho"), "the wood density in g/cm³"),
    "A": "the age",
}

BREAST_HEIGHT_M = 1.3
_MOST_BEYOND = 0.05  # of a plot's value, from trees outside the range of a default equation
_LEAST_TREES = 5
_LEAST_FOR_SPECIES = 20
# The height curve is scaled to each plot's measured trees. In that scaling, the unscaled curve
# has the weight of this many trees.
_PRIOR_TREES = 2

log = logging.getLogger(__name__)


class LogFit(NamedTuple):
    """An equation as a straight line of ln(value) on the logarithm of a tree's size."""

    coefficients: Sequence[float]  # the intercept and the slope
    covariance: Sequence[Sequence[float]]
    scatter: float  # the standard deviation of trees about the line


@dataclass(frozen=True)
class Equation:
    name: str
    formula: Formula
    unit: Unit
    correction: float = 1.0
    fit: LogFit | None = field(default=None, compare=False)
    source: str = field(default="", compare=False)  # in words, for a report
    is_own: bool = False

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """One tree's Mg or m³. `values` holds the formula's names."""
        return self.unit.convert(self.correction * self.formula.evaluate(values))


@dataclass(frozen=True)
class Allometry:
    """Tables from species to equation, in the order in which they are tried."""

    tables: tuple[dict[str, Equation], ...]
    is_default: bool = False
    has_default_sets: bool = False  # though some species may borrow another's equation

    def choose(self, species: str) -> Equation | None:
        for keys in (species_keys(species), [ANY]):
            for table in self.tables:
                if found := next((table[key] for key in keys if key in table), None):
                    return found
        return None


def equations_for(species: pd.Series, allometry: Allometry) -> dict[str, Equation]:
    """The equation of each species that is present. All must have one, of one quantity."""
    counts = species.value_counts()
    choices = {name: allometry.choose(name) for name in counts.index[counts > 0]}
    if unknown := [name for name, equation in choices.items() if equation is None]:
        named = (
            f"{n} ({counts[n]:,}, first in row {(species == n).idxmax()})" for n in unknown[:30]
        )
        more = f" and {len(unknown) - 30:,} more" * (len(unknown) > 30)
        raise PlotError(
            f"No equation covers these trees: {listing(named, 30)}{more}. Give each species the "
            f'equation of another species, or a formula, as in --equation "{unknown[0]}=Quercus". '
            'To give them all one equation, use --equation "*=Quercus". You can also choose a set '
            f"of equations ({listing(set_names())}) with --equation. If a column has each tree's "
            "value, name it with --target."
        )
    chosen = {name: equation for name, equation in choices.items() if equation}
    by_quantity = {equation.unit.target: name for name, equation in chosen.items()}
    if len(by_quantity) > 1:
        first, second = by_quantity.values()
        raise PlotError(
            f"The equations for {first} and {second} give volume and biomass, which cannot be "
            "added. Choose equations of one kind with --equation, or leave out some trees with "
            "--exclude."
        )
    return chosen


def described(equations: Mapping[str, Equation]) -> str:
    """The equation of each species, as the methods of a report cite them."""
    species: dict[str, list[str]] = {}
    for name, one in equations.items():
        species.setdefault(one.source, []).append(name)
    cited = [
        source + f" for {listing(names, 6)}" * (len(species) > 1)
        for source, names in sorted(species.items())
    ]
    own = variables_of(one for one in equations.values() if one.is_own)
    meanings = [f"{name} is {_SYMBOLS[name]}" for name in sorted(own) if name in _SYMBOLS]
    return ", and with ".join(cited) + f". Here {' and '.join(meanings)}" * bool(meanings)


def variables_of(equations: Iterable[Equation]) -> set[str]:
    return {name for equation in equations for name in equation.formula.names}


def tree_values(
    table: pd.DataFrame,
    trees: pd.DataFrame,
    equations: dict[str, Equation],
    settings: TreeSettings,
    is_default: bool,
) -> pd.DataFrame:
    """`value` in Mg or m³, and `height_m` with the gaps filled if an equation needs them.

    `trees` has `plot_id`, `species`, `dbh_cm`, `height_m` and, if needed, `wood_density`, for the
    rows of `table` that count. With `is_default`, the user did not choose the set of equations.
    """
    names = variables_of(equations.values())
    tall = [s for s, equation in equations.items() if {"H", "h"} & set(equation.formula.names)]
    if (gaps := trees["height_m"].isna() & trees["species"].isin(tall)).any():
        estimates = estimate_heights(
            *(trees[n] for n in ("dbh_cm", "height_m", "species", "plot_id"))
        )
        trees = trees.assign(height_m=trees["height_m"].mask(gaps, estimates))
        log.info(
            "%s missing heights are estimated from a height-diameter curve.", f"{gaps.sum():,}"
        )
    variables = {name: _variable(name, table, trees, settings).to_numpy() for name in names}

    values, beyond = np.full(len(trees), np.nan), {}
    for equation in dict.fromkeys(equations.values()):
        its = [species for species, chosen in equations.items() if chosen is equation]
        rows = np.flatnonzero(trees["species"].isin(its))
        given = {name: variables[name][rows] for name in equation.formula.names}
        values[rows] = equation.evaluate(given)
        log.info("%s: %s trees of %s.", equation.name, f"{len(rows):,}", listing(its, 4))
        if "H" in given:
            falling = equation.evaluate(given | {"H": given["H"] + 0.01}) < values[rows]
            if falling.any():
                beyond[equation.name] = rows[falling]
    for name, rows in beyond.items():
        _check_range(name, trees, values, rows, is_default)
    return trees.assign(value=values, height_estimated=gaps)


def _check_range(
    name: str, trees: pd.DataFrame, values: np.ndarray, rows: np.ndarray, is_default: bool
) -> None:
    """`rows` are the trees for which an equation gives less as they grow taller."""
    fault = (
        f"The equation {name} is outside its range for the trees in {rows_text(trees.index[rows])}."
        " It gives less as their height increases, so their values are too low."
    )
    plots, _ = pd.factorize(trees["plot_id"])
    whole = np.bincount(plots, np.nan_to_num(values))
    if (
        is_default
        and (np.bincount(plots[rows], values[rows], len(whole)) > _MOST_BEYOND * whole).any()
    ):
        raise PlotError(
            f"{fault} Give this species another equation, as in --equation "
            f'"{trees["species"].iloc[rows[0]]}=Pinus massoniana". To keep these values, give '
            "--equation hunan."
        )
    log.warning("%s", fault)


def _variable(
    name: str, table: pd.DataFrame, trees: pd.DataFrame, settings: TreeSettings
) -> pd.Series:
    match name.upper():
        case "D" | "DBH":
            return trees["dbh_cm"]
        case "H":
            return trees["height_m"]
        case "WD" | "RHO":
            return trees["wood_density"]
        case "A" if name == "A":  # `a` is more likely a coefficient left unfilled
            ages = _column_or_number(table, settings.age, "age", "--age")
            return ages.where(ages > 0)[trees.index]
    if not matching_columns(table, name):
        raise PlotError(
            f"The formula uses '{name}', which is not D, H, WD, A or a column of the tree list. "
            "Write each coefficient as a number."
        )
    return measurements(table[find_column(table, name, "--equation")])[trees.index]


def _column_or_number(table: pd.DataFrame, given: str | None, role: str, flag: str) -> pd.Series:
    if given and (number := cells.readings(given)) and not matching_columns(table, given):
        return pd.Series(min(number.values()), index=table.index)
    column = given_or_found(table, given, role, flag)
    if column is None:
        what = role.replace("_", " ")
        raise PlotError(
            f"The equation needs each tree's {what}. Give a column or a number with {flag}."
        )
    return measurements(table[column])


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
        raise PlotError(
            "--see corrects a formula of your own, but --equation has no formula. Give one, or "
            "leave out --see."
        )
    is_default = not (named or own)
    sets = tuple(map(built_in, STUDY_SETS if is_default else named))
    for species, which in borrowed:
        own |= dict.fromkeys(_keys_of(species), _borrow(which, (own, *sets)))
    return Allometry((own, *sets), is_default and not borrowed, is_default)


def sprugel(see: float, base: float = math.e) -> float:
    """The factor that undoes the low bias of a fit on logarithms (Sprugel 1983)."""
    return math.exp((see * math.log(base)) ** 2 / 2)


@cache
def built_in(name: str) -> dict[str, Equation]:
    """A set's equations, by species and by `set:name`."""
    entry = _data()["sets"][name]
    table: dict[str, Equation] = {}
    fit = LogFit(**entry["fit"]) if "fit" in entry else None
    for short, given in entry["equations"].items():
        equation = Equation(
            f"{name}:{short}",
            Formula(given["formula"]),
            parse_unit(entry["unit"]),
            fit=fit,
            source=entry["source"],
        )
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


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(
        files("gee_agb.plots.tree_lists").joinpath("equations.toml").read_text("utf-8")
    )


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
            f"The formula '{text}' needs the unit of its result for one tree. Give --unit kg, g, "
            "t, m3 or dm3, or add a `unit` column to the file of --equations."
        )
    if see is not None and not 0 <= see <= _LARGEST_SEE:
        raise PlotError(
            f"A standard error of {see:g} is too large for a fit on logarithms. Give `see` on the "
            "logarithmic scale."
        )
    correction = sprugel(see or 0, base)
    times = f", multiplied by {correction:.3f} after Sprugel 1983" * bool(see)
    source = f"the equation {text.strip()} (in {unit_text(unit)}{times})"
    return Equation(text.strip(), formula, parsed, correction, source=source, is_own=True)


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
        f"--equation '{which.strip()}' is not a formula, a known species or the name of an "
        f"equation.{suggest(which.strip(), [*known, *set_names()])} The sets are "
        f"{listing(set_names())}. Single equations are {examples}."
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


@dataclass(frozen=True)
class HeightCurve:
    """Näslund's curve, H = 1.3 + (D / (a + b D))², which levels off and so extrapolates safely."""

    a: float
    b: float

    def __call__(self, dbh: np.ndarray) -> np.ndarray:
        return BREAST_HEIGHT_M + (dbh / (self.a + self.b * dbh)) ** 2


def fit_curve(dbh: np.ndarray, height: np.ndarray) -> HeightCurve:
    """Least squares on the heights themselves: a fit on transformed ones is biased low."""
    from scipy.optimize import least_squares

    # The mean of each millimetre class, weighted by its trees, gives the same fit far sooner.
    classes = np.rint(dbh * 10).astype(int)
    counts = np.bincount(classes)
    used = counts > 0
    d, h = (np.bincount(classes, values)[used] / counts[used] for values in (dbh, height))
    weight = np.sqrt(counts[used])
    b = 1 / np.sqrt(h.max())
    fit = least_squares(
        lambda ab: weight * (HeightCurve(*ab)(d) - h), [b * d.mean() / 4, b], bounds=(0, np.inf)
    )
    return HeightCurve(*fit.x)


def estimate_heights(
    dbh: pd.Series, height: pd.Series, species: pd.Series, plot: pd.Series
) -> pd.Series:
    """Every tree's height by its species' curve, or the common one, scaled to its plot's trees."""
    d, h = dbh.to_numpy(), height.to_numpy()
    measured = np.isfinite(h) & (d > 0)
    if measured.sum() < _LEAST_TREES:
        raise PlotError(
            f"The equations need heights, but only {measured.sum()} trees have one. A "
            f"height-diameter curve needs {_LEAST_TREES} trees. Name the column of heights with "
            "--height, or use an equation that needs only D."
        )
    fitted = fit_curve(d[measured], h[measured])(d)
    for rows in species.groupby(species, observed=True).indices.values():
        own = rows[measured[rows]]
        if len(own) >= _LEAST_FOR_SPECIES:
            fitted[rows] = fit_curve(d[own], h[own])(d[rows])

    codes, _ = pd.factorize(plot)
    trees, observed, expected = (
        np.bincount(codes[measured], weights, minlength=codes.max() + 1)
        for weights in (None, h[measured], fitted[measured])
    )
    ratio = np.divide(observed, expected, out=np.ones(len(trees)), where=trees > 0)
    scale = 1 + (ratio - 1) * trees / (trees + _PRIOR_TREES)
    return pd.Series(np.maximum(fitted * scale[codes], BREAST_HEIGHT_M), index=dbh.index)
