"""National inventories, whose tables are read by their published conventions."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd

from gee_agb.tables.columns import plain, vocabulary


@dataclass(frozen=True)
class Inventory:
    """An entry of the vocabulary, with columns spelt as the table spells them.

    A table that is no inventory's gets one that is empty.
    """

    name: str = ""
    columns: dict[str, list[str]] = field(default_factory=dict)  # by role
    units: dict[str, str] = field(default_factory=dict)  # by column
    conditions: list[str] | None = None
    codes: dict[str, dict[str, Any]] = field(default_factory=dict)
    parents: list[str] = field(default_factory=list)
    nested: Sequence[str] = ()
    blank_expansion_is_unsampled: bool = False
    unadjusted_expansion: str | None = None  # a column that assumes the whole plot was sampled

    def column(self, role: str) -> str | None:
        return next(iter(self.columns.get(role, ())), None)


def inventory_of(table: pd.DataFrame) -> Inventory:
    spelling = {plain(name): name for name in table}
    for name, entry in vocabulary()["inventories"].items():
        least, signs = entry.get("known_by", (0, ()))
        if set(entry["needs"]) <= spelling.keys() and len(spelling.keys() & signs) >= least:
            return _as_spelt(name, entry, spelling)
    return Inventory()


def _as_spelt(name: str, entry: dict[str, Any], spelling: dict[str, str]) -> Inventory:
    def present(keys: Sequence[str]) -> list[str]:
        return [spelling[key] for key in keys if key in spelling]

    conditions = [
        column
        for choice in entry.get("conditions", ())
        for column in present(choice.split("|"))[:1]
    ]
    return Inventory(
        name,
        {role: found for role, keys in entry["columns"].items() if (found := present(keys))},
        {
            column: unit
            for pattern, unit in entry["units"].items()
            for key, column in spelling.items()
            if re.fullmatch(pattern, key)
        },
        conditions or None,
        entry.get("codes", {}),
        present(entry.get("parents", ())),
        entry.get("nested", ()),
        entry.get("blank_expansion_is_unsampled", False),
        spelling.get(entry.get("unadjusted_expansion", "")),
    )


@cache
def species_by_code(which: str) -> dict[str, str]:
    """The Latin name of each of an inventory's species codes."""
    text = files("gee_agb.plots.tree_lists").joinpath("species_codes.toml").read_text("utf-8")
    return {
        code: f"{genus} {epithet}".strip()
        for genus, listed in tomllib.loads(text)[which].items()
        for item in listed.split(",")
        for code, _, epithet in [item.strip().partition(" ")]
    }
