"""What was read as what, and what was not used, so that a user can see a misreading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from gee_agb.errors import listing
from gee_agb.tables import cells

FEW_VALUES = 8
_MOST_SHOWN = 40  # columns that were not used; a national inventory has 200
_SHOWN_BRIEFLY = 6
_LONGEST_VALUE = 24

Unused = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Reading:
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by role, such as "dbh"
    notes: dict[str, str] = field(default_factory=dict)  # by role: the unit, and who said so
    unused: Unused = field(default_factory=dict)  # each with its values, if they are few

    def add(self, role: str, *columns: str | None, note: str = "") -> None:
        """Record the columns that have a role, if any have, and how they were read."""
        if names := tuple(filter(None, columns)):
            self.columns[role] = names
        if note:
            self.notes[role] = note

    def besides(self, used: Collection[str]) -> "Reading":
        """For a step that has a use for further columns."""
        unused = {name: values for name, values in self.unused.items() if name not in used}
        return replace(self, unused=unused)

    def briefly(self) -> str:
        """For the steps after `plots`, which need not repeat a long list."""
        return self._text(_SHOWN_BRIEFLY, "`gee-agb plots` lists them.")

    def __str__(self) -> str:
        return self._text(_MOST_SHOWN, "`gee-agb plots --json` lists them all.")

    def _text(self, most: int, on_the_rest: str) -> str:
        roles = []
        for role in dict.fromkeys([*self.columns, *self.notes]):
            names, note = ", ".join(self.columns.get(role, ())), self.notes.get(role)
            said = f"{names} [{note}]" if names and note else names or note
            roles.append(f"{role.replace('_', ' ')}: {said}")
        lines = [f"Columns read as {'; '.join(roles)}."] if roles else []
        if self.unused:
            shown = (
                f"{name} [{', '.join(values)}]" if values else name
                for name, values in self.unused.items()
            )
            rest = f" {on_the_rest}" * (len(self.unused) > most)
            lines.append(f"Not used: {listing(shown, most)}.{rest}")
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def unused_columns(
    table: pd.DataFrame, used: Mapping[str, Collection[str]], label: str = "{}"
) -> Unused:
    """The columns that hold something and have no role, with their values where those are few."""
    taken = {name for names in used.values() for name in names}
    found = {}
    for name, column in table.items():
        if name in taken or column.dtype.name in ("geometry", "object"):
            continue
        if (values := few_values(column)) != []:
            found[label.format(name)] = tuple(text[:_LONGEST_VALUE] for text in values or ())
    return found


def few_values(column: pd.Series, most: int = FEW_VALUES) -> list[str] | None:
    """What a column's cells say, or None if that is many different things."""
    if len(column.iloc[:1000].unique()) > most + 1:  # spares a pass over a long column
        return None
    distinct = pd.Series(column.unique()).dropna()
    return sorted(set(map(cells.cell_text, distinct.tolist()))) if len(distinct) <= most else None
