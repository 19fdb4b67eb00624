"""Each tree's wood density: its own, or that of its species, genus, family or plot."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.tables import cells
from gee_agb.tables.columns import candidates, column_for, plain
from gee_agb.tables.read import Table, given_or_found, matching_columns, read_table
from gee_agb.tables.status import measurements, rows_text, summary_rows

log = logging.getLogger(__name__)

_POSSIBLE = (0.08, 1.39)  # g/cm³
_NO_EPITHET = ("sp", "spp", "indet", "cf", "aff")


class Densities(NamedTuple):
    values: pd.Series  # g/cm³
    levels: pd.Series  # where each came from
    columns: tuple[str, ...]  # of the tree list
    note: str


def wood_densities(table: pd.DataFrame, trees: pd.DataFrame, given: Table | None) -> Densities:
    """For the `trees` that count. `given` is a column, a number, or a table of species."""
    lookup, number = None, None
    if not isinstance(given, str | None):
        lookup = given
    elif given and not matching_columns(table, given):
        if found := cells.readings(given):
            number = min(found.values())
        elif Path(given).suffix:
            lookup = given
    is_elsewhere = lookup is not None or number is not None
    named = None if is_elsewhere else str(given or "")
    column = None if number else given_or_found(table, named, "wood_density", "--wood-density")
    if not (column or is_elsewhere):
        raise PlotError(
            "The equation needs each tree's wood density. Give --wood-density, as a column, a "
            "number, or a file with the density of each species."
        )
    choices, family = {}, None
    if number is not None:
        choices["all"] = _in_g_cm3(pd.Series(number, trees.index), "--wood-density")
    elif column and (table[column].notna().any() or not is_elsewhere):
        choices["tree"] = _in_g_cm3(measurements(table[column])[trees.index], f"column '{column}'")
    if lookup is not None:
        family = next(iter(candidates(table.columns, "family")), None)
        families = cells.as_text(table[family][trees.index]) if family else None
        choices |= _from_table(lookup, trees["species"], families)

    values, levels = pd.Series(np.nan, trees.index), pd.Series(None, trees.index, dtype="str")
    for level, offered in choices.items():
        levels = levels.mask(values.isna() & offered.notna(), level)
        values = values.fillna(offered)
    if values.isna().all():
        raise PlotError(
            "The table of wood densities has none of the trees' species or genera, such as "
            f"{listing(trees['species'].unique(), 5)}. Use the same names in both files, or choose "
            "the column with --species."
        )
    if (gaps := values.isna()).any():
        log.warning(
            "Missing or impossible wood densities are replaced by their plot's mean: %s.",
            rows_text(gaps),
        )
        values = values.fillna(values.groupby(trees["plot_id"], observed=True).transform("mean"))
        levels = levels.mask(gaps & values.notna(), "plot")
    counts = levels.value_counts()
    note = listing(
        f"{counts[level]:,} by {level}" for level in (*choices, "plot") if level in counts
    )
    note = f"{values.iloc[0]:g} g/cm3 for all" if number else f"g/cm3, {note}"
    return Densities(values, levels, tuple(filter(None, (column, family))), note)


def _in_g_cm3(values: pd.Series, label: str) -> pd.Series:
    """NaN for what no wood has."""
    if values.median() > 50:
        log.info("Wood densities in %s are read as kg/m3.", label)
        values = values / 1000
    values = values.where(values.between(*_POSSIBLE))
    if values.isna().all():
        raise PlotError(
            f"No wood density in {label} lies between 0.08 and 1.39 g/cm3. Check --wood-density."
        )
    return values


def _from_table(
    source: Table, species: pd.Series, families: pd.Series | None
) -> dict[str, pd.Series]:
    """By level. A genus has the mean of its species, and a family that of its genera."""
    rows = _read(source)
    by_species = rows.groupby(["genus", "name"])["density"].mean()
    by_genus = by_species.groupby("genus").mean()
    family_of = rows.dropna(subset=["family", "genus"]).groupby("genus")["family"].first()
    by_family = by_genus.groupby(family_of).mean()
    by_family = by_family.combine_first(rows.groupby("family")["density"].mean())
    whole = rows.groupby("whole")["density"].mean()  # for varieties, and names that are not Latin

    def by_name(pick: Callable[[tuple[str, str, str]], Any], dtype: Any = float) -> pd.Series:
        return cells.map_distinct(species, lambda name: pick(_taxon(name)), dtype)

    family = by_name(lambda taxon: family_of.get(taxon[2], taxon[2]), "str")  # or "Fabaceae sp."
    if families is not None:
        family = cells.map_distinct(families, plain, "str").fillna(family)
    species_means = by_species.droplevel("genus")
    return {
        "species": by_name(
            lambda taxon: (
                np.nan
                if _is_genus(taxon, by_species)
                else whole.get(taxon[0], species_means.get(taxon[1], np.nan))
            )
        ),
        "genus": by_name(lambda taxon: by_genus.get(taxon[2], np.nan)),
        "family": family.map(by_family).astype(float),
    }


def _is_genus(taxon: tuple[str, str, str], by_species: pd.Series) -> bool:
    """Whether a name is of a genus alone, as opposed to a common name or a code of one word."""
    whole, name, genus = taxon
    return name == genus and (
        whole != genus or (genus in by_species and len(by_species[genus]) > 1)
    )


def _taxon(name: str) -> tuple[str, str, str]:
    """A name without its code, its first two words without the author, and its genus."""
    whole = " ".join(re.sub(r"\(.*?\)|[_.]", " ", plain(name)).split()) or plain(name)
    genus, *rest = whole.split() or [""]
    return whole, " ".join([genus, *(word for word in rest[:1] if word not in _NO_EPITHET)]), genus


def _read(source: Table) -> pd.DataFrame:
    table = read_table(source)
    table = table[~summary_rows(table)]
    found = {
        role: next(iter(candidates(table.columns, role)), None)
        for role in ("family", "genus", "species")
    }
    density = column_for(table.columns, "wood_density", "one such column") or column_for(
        table.columns, "density", "one such column"
    )
    if not (density and any(found.values())):
        raise PlotError(
            "The file of --wood-density needs a column named species and one named wood density. "
            "Columns for genus and family are optional. Its columns are "
            f"{listing(table.columns, 20)}."
        )
    family, genus, epithet = (
        cells.as_text(table[name]).where(cells.is_filled(table[name])).fillna("")
        if name
        else [""] * len(table)
        for name in found.values()
    )
    names = [
        e if plain(e).startswith(plain(g)) else f"{g} {e}"
        for g, e in zip(genus, epithet, strict=True)
    ]
    rows = pd.DataFrame(map(_taxon, names), table.index, ["whole", "name", "genus"])
    rows["family"] = [plain(name) for name in family]
    rows["density"] = _in_g_cm3(measurements(table[density]), f"column '{density}' of its table")
    if (faulty := rows["density"].isna() & cells.is_filled(table[density])).any():
        log.warning("The table of wood densities has impossible values in %s.", rows_text(faulty))
    return rows.dropna(subset="density").replace("", np.nan)
