"""Which trees of a list are dead, cut or absent, by any column that says so or seems to."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError, listing
from gee_agb.plots.reading import few_values
from gee_agb.plots.tree_lists.inventories import Inventory
from gee_agb.tables import cells
from gee_agb.tables.columns import (
    fits,
    mentions,
    plain,
    says,
    split_list,
    vocabulary,
    without,
    words,
)
from gee_agb.tables.read import find_column
from gee_agb.tables.status import flag, rows_text

log = logging.getLogger(__name__)

ALIVE, DEAD, CUT, ABSENT = "alive", "dead", "cut", "absent"
EXCLUDED, NOT_IN_SAMPLE = "excluded", "not in the sample"
_STATUSES = {DEAD: DEAD, CUT: CUT, ABSENT: NOT_IN_SAMPLE}

_BLANK = "blank"  # what --exclude calls an empty cell
_MOST_CODES = 30  # a column with more numbers than this is a measurement
_MOST_TEXTS = 20_000  # and one with more texts holds ids
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Marks:
    """A column, as the few things that its cells say. An empty cell says ""."""

    name: str
    texts: list[str]
    codes: np.ndarray  # of each row, into `texts`
    plots: np.ndarray  # the number of each row's plot

    def rows(self, texts: Collection[str]) -> np.ndarray:
        return np.array([text in texts for text in self.texts])[self.codes]

    def among(self, rows: np.ndarray) -> list[str]:
        present = np.flatnonzero(np.bincount(self.codes[rows], minlength=len(self.texts)))
        return list(dict.fromkeys(self.texts[at] for at in present))

    @cached_property
    def is_of_plots(self) -> bool:
        """Whether it describes plots and not trees: no plot's rows differ, though some are many."""
        one = np.zeros(self.plots.max() + 1, int)
        one[self.plots] = self.codes
        return bool((one[self.plots] == self.codes).all() and len(one) < len(self.codes))


@dataclass(frozen=True)
class Verdict:
    """What a column says of the trees."""

    marks: Marks
    meanings: dict[str, str]  # the marks that are plain: alive, dead, cut or absent
    doubtful: Collection[str] = ()  # those to ask about
    is_slight: bool = False  # or only to warn of

    @property
    def left_out(self) -> list[str]:
        return [text for text, meaning in self.meanings.items() if meaning != ALIVE]


@dataclass(frozen=True)
class Conditions:
    verdicts: list[Verdict]
    rules: list[tuple[str, pd.Series]]  # the column of each --exclude, and the trees it names

    @property
    def columns(self) -> tuple[str, ...]:
        obeyed = [one.marks.name for one in self.verdicts if one.meanings]
        return tuple(dict.fromkeys([*obeyed, *(name for name, _ in self.rules)]))

    @property
    def note(self) -> str:
        marks = dict.fromkeys(text for one in self.verdicts for text in one.left_out)
        return f"leaving out {listing(marks, 6)}" if marks else ""

    def apply(self, status: pd.Series) -> pd.Series:
        for one in self.verdicts:
            for meaning, reason in _STATUSES.items():
                if texts := [text for text, said in one.meanings.items() if said == meaning]:
                    status = flag(status, one.marks.rows(texts), reason)
        for _, excluded in self.rules:
            status = flag(status, excluded, EXCLUDED)
        return status

    def ask_about_the_rest(self, counts: pd.Series) -> None:
        """A mark that sets some of the counted trees apart may mean dead. Only the user knows."""
        for one in self.verdicts:
            name = one.marks.name
            if not one.doubtful or name in dict(self.rules):
                continue
            present = one.marks.among(counts.to_numpy())
            unknown = sorted(text for text in present if text in one.doubtful)
            if not unknown or (len(present) == 1 and not mentions(unknown[0], "dead")):
                continue
            rows = rows_text(counts & one.marks.rows(unknown))
            shown = listing(text or _BLANK for text in unknown)
            said = f"Some trees are marked {shown} in '{name}' ({rows})"
            if one.is_slight:
                log.warning(
                    '%s, and are counted. If they are dead or cut, give --exclude "%s=MARK".',
                    said,
                    name,
                )
                continue
            raise PlotError(
                f"{said}. This may mean that they are dead, cut or outside the plot. Name the "
                f'marks to leave out with --exclude "{name}=MARK,MARK". Or count these trees with '
                f'--exclude "{name}=".'
            )


def read_conditions(
    table: pd.DataFrame,
    plots: pd.Series,
    exclude: Collection[str],
    inventory: Inventory,
    species: Collection[str],
    others: Collection[str],
) -> Conditions:
    """`species` are the columns of species, and `others` those that have another role."""
    rules = [_exclusion(table, rule) for rule in exclude]
    named = {name: excluded.any() for name, excluded in rules}
    verdicts = []
    for name in inventory.conditions or [name for name in table if name not in others]:
        is_condition = fits(name, "condition") or bool(inventory.conditions)
        is_waived = named.get(name) is not None and not named[name] and not is_condition
        if is_waived or mentions(name, "earlier"):
            continue
        if marks := _marks(table[name], plots, is_condition):
            codes = inventory.codes.get(plain(name)) or vocabulary()["codes"].get(plain(name), {})
            verdicts.append(_verdict(marks, codes, is_condition, name in species, name in named))
    return Conditions(_of_one_survey(verdicts, named), rules)


def _exclusion(table: pd.DataFrame, rule: str) -> tuple[str, pd.Series]:
    """The column that a rule of --exclude names, and the trees that it leaves out."""
    name, equals, values = rule.partition("=")
    if not equals:
        raise PlotError(f"--exclude takes COLUMN=VALUE, such as status=dead, not '{rule}'.")
    column = find_column(table, name, "--exclude")
    wanted = {_comparable(value) for value in (values, *split_list(values))}
    excluded = cells.passes(table[column], lambda cell: _comparable(cell) in wanted)
    if _BLANK in wanted:
        excluded |= ~cells.is_filled(table[column])
    if values and not excluded.any():
        log.warning("--exclude %s matches no tree.", rule)
    return column, excluded


def _comparable(cell: Any) -> str:
    text = plain(cells.cell_text(cell))
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _marks(column: pd.Series, plots: pd.Series, is_condition: bool) -> Marks | None:
    """None for a column of measurements, ids or shapes."""
    name = str(column.name)
    if column.dtype.name in ("geometry", "object"):
        return None
    is_numbers = column.dtype.kind in "iuf" and not is_condition
    if is_numbers:
        few = _suspicion(name) and few_values(column, _MOST_CODES)
        if not (few and all(text.isdecimal() for text in few)):
            return None
    codes, distinct = pd.factorize(column)
    if len(distinct) > _MOST_TEXTS and not fits(name, "remarks"):
        return None
    # In a column of sizes "missing" is an empty cell, but as a condition it is said of the tree.
    blank = cells.MISSING - {"missing"} if is_condition else cells.MISSING
    texts = ["" if t.casefold() in blank else t for t in map(cells.cell_text, distinct.tolist())]
    codes = np.where(codes < 0, len(texts), codes)
    return Marks(name, [*texts, ""], codes, plots.cat.codes.to_numpy())


def _suspicion(name: str) -> str | None:
    """What a column's name suggests: one of the yes-or-no roles, "health", "hint" or "trace"."""
    for role in (ALIVE, DEAD, CUT, "health"):
        if fits(name, role):
            return role
    if mentions(name, "tree_part"):
        return None
    if any(mentions(name, what) for what in ("dead", "alive", "gone", "selection")):
        return "hint"
    if any(fits(word, "condition") and not fits(word, "province") for word in words(name).split()):
        return "hint"
    return "trace" if re.search("dead|mort|muert", words(name)) else None


def _verdict(
    marks: Marks, codes: dict[str, Any], is_condition: bool, is_species: bool, has_rule: bool
) -> Verdict:
    filled = [text for text in dict.fromkeys(marks.texts) if text]
    suspicion = None if is_condition else _suspicion(marks.name)
    if suspicion in (ALIVE, DEAD, CUT) and filled and all(map(_is_yes_or_no, filled)):
        return Verdict(marks, {}) if has_rule else _yes_or_no(marks, suspicion, filled)
    meanings = {text: one for text in filled if (one := _meaning(text, codes))}
    unknown = [text for text in filled if text not in meanings]
    said = set(meanings.values())
    if is_condition:
        is_place = fits(marks.name, "province") and marks.is_of_plots and not said - {ALIVE}
        return Verdict(marks, {}) if is_place else Verdict(marks, meanings, unknown)

    gone = {text: meaning for text, meaning in meanings.items() if meaning != ALIVE}
    if suspicion:
        if suspicion in ("hint", "trace") and marks.is_of_plots and DEAD not in said:
            return Verdict(marks, {})
        is_slight = suspicion == "trace" or _is_spelt_out(meanings, unknown)
        return Verdict(marks, gone, unknown, is_slight)
    # A stand that was logged still has its trees, and a dead crown may be that of a living tree.
    if marks.is_of_plots or mentions(marks.name, "tree_part"):
        return Verdict(marks, {}, [text for text in gone if gone[text] == DEAD])
    if set(map(plain, filled)) in map(set, vocabulary()["initials"]["pairs"]):
        return Verdict(marks, {}, filled)
    # Beside words for living trees, among species or as a remark, "dead" can mean only one thing.
    # "Cut" may still be what is planned.
    is_plain = ALIVE in said or is_species or fits(marks.name, "remarks")
    obeyed = {text: meaning for text, meaning in gone.items() if is_plain and meaning != CUT}
    return Verdict(
        marks, obeyed, {t for t in filled if t in gone or _may_be_gone(t)} - obeyed.keys()
    )


def _is_spelt_out(meanings: dict[str, str], unknown: list[str]) -> bool:
    """Whether a scale has whole words for the living, and so would have one for the dead."""

    def is_initial(text: str) -> bool:
        return len(text) == 1 and text.isascii() and text.isalpha()

    has_words = any(said == ALIVE and not is_initial(text) for text, said in meanings.items())
    return has_words and not any(_may_be_gone(text) or is_initial(text) for text in unknown)


def _meaning(text: str, codes: dict[str, Any]) -> str | None:
    for meaning in (DEAD, CUT, ABSENT, ALIVE):
        if _comparable(text) in map(str, codes.get(meaning, ())):
            return meaning
    if codes.get(ALIVE) == "others":
        return ALIVE
    text = re.sub(r"^\d+\W*(?=\w)(?!\d)", "", text)  # a code before its word, as in "13 枯立木"
    first, *more = re.split(r"[,;:(（，]| - ", text, maxsplit=1)  # as in "live, leaning"
    said = next((one for one in (DEAD, CUT, ABSENT, ALIVE) if says(first, one)), None)
    is_taken_back = more and (_may_be_gone(more[0]) if said == ALIVE else _is_of_a_part(more[0]))
    return None if is_taken_back else said


def _may_be_gone(text: str) -> bool:
    is_marked = mentions(text, "dead") or mentions(text, "gone") or "†" in text
    return is_marked and not _is_of_a_part(text)


def _is_of_a_part(text: str) -> bool:
    return mentions(without(text, "lost_part"), "tree_part")


def _is_yes_or_no(text: str) -> bool:
    return says(text, "yes") or says(text, "no")


def _yes_or_no(marks: Marks, role: str, filled: list[str]) -> Verdict:
    """A column such as `dead` or `alive`, which holds yes and no."""
    yes = [text for text in filled if says(text, "yes")]
    if role == ALIVE:
        if yes == filled:  # ticks for the living, and so perhaps nothing for the dead
            return Verdict(marks, {}, [""])
        return Verdict(marks, {text: ALIVE if text in yes else DEAD for text in filled})
    if role == CUT and marks.rows(yes).mean() > _NEARLY_ALL:  # so it means something else
        return Verdict(marks, {}, yes, is_slight=True)
    if role == CUT and marks.is_of_plots:
        return Verdict(marks, {}, yes)
    return Verdict(marks, {text: role if text in yes else ALIVE for text in filled})


def _of_one_survey(verdicts: list[Verdict], named: Collection[str]) -> list[Verdict]:
    """Of columns such as `status 2019` and `status 2024`, only one goes with the diameters."""
    by_stem: dict[str, list[Verdict]] = {}
    for one in verdicts:
        by_stem.setdefault(re.sub(r"[\d ]", "", words(one.marks.name)), []).append(one)
    kept = []
    for group in by_stem.values():
        group = [one for one in group if one.marks.name in named] or group
        first, *rest = (one.marks.rows(one.left_out) for one in group)
        if any((first != other).any() for other in rest) and group[0].marks.name not in named:
            last = group[-1]
            raise PlotError(
                f"Columns {listing(one.marks.name for one in group)} disagree on which trees are "
                "dead. Name the column from the same survey as the diameters, as in --exclude "
                f'"{last.marks.name}={",".join(last.left_out)}".'
            )
        kept += group
    return kept
