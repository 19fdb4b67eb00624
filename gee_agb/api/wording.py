"""Messages are written with the flags of a shell. In Python they are shown with keywords."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field
from functools import cache
from typing import Any

from gee_agb.errors import AgbError
from gee_agb.settings import base_type, choices, fields_by_key
from gee_agb.steps.settings import GROUPS
from gee_agb.totals.planning.settings import PlanSettings

Fields = Mapping[str, Field[Any]]

# The commands whose functions have other names.
FUNCTIONS = {
    "change": "make_change",
    "features": "make_features",
    "map": "make_map",
    "plan": "plan_survey",
    "plots": "clean_plots",
    "report": "make_report",
    "totals": "make_totals",
}
# Flags that are parameters of a step, and not settings.
SWITCHES = {"cancel", "change", "follow", "live", "retry"}
PARAMETERS = {"key", "preset", "report", "table"}

_COMMAND = re.compile(r"`gee-agb ([a-z]+)((?: [^`]*)?)`")
_SET = re.compile(r"--set ([a-z_.]+)=([^\s`]*[^\s`.,;])")
_FLAG = re.compile(
    r"""(?<![^\s(`])--(?P<name>[a-z][a-z0-9-]*)(?![\w/\\]|\.\w)
    (?:[ ](?!--)(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<word>[^\s(`]*[^\s`.,;:)])))?""",
    re.VERBOSE,
)
# The folder of a copy of the caller's array or shapes, which the caller has never seen.
_COPIES = re.compile(r"[^\s'\"(]*gee-agb-\w+[/\\](?:rasters|shapes)[/\\][0-9a-f]{16}[/\\]")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e-?\d+)?")
# A plain word after a flag is its value if the clause ends there, unless it is one of these.
_PROSE = {"again", "alone", "also", "and", "does", "file", "folder", "give", "gives", "here"}
_PROSE |= {"hold", "holds", "instead", "it", "means", "names", "needs", "or", "out", "say", "says"}
_PROSE |= {"stored", "table", "together", "too"}
_VALUES = {"auto", "none", "earthengine", "acre", "ha", "counties", "landsat"}


@cache
def _every_setting() -> Fields:
    return fields_by_key(*GROUPS, PlanSettings)


def in_python(text: str, own: Fields | None = None) -> str:
    """`--plot-side 25` as `plot_side=25`. `own` are the settings of the step that spoke."""
    fields = {**_every_setting(), **(own or {})}

    def command(found: re.Match[str]) -> str:
        name, flags = FUNCTIONS.get(found[1], found[1]), found[2].strip()
        if flags == "--list":
            return "`gee_agb.list_features()`"
        if flags and not flags.startswith("--"):  # an export's id
            first, _, flags = flags.partition(" ")
            flags = f'"{first}"' + f", {flags}" * bool(flags)
        return "`help()`" if name == "settings" else f"`gee_agb.{name}({flags})`"

    text = _SET.sub(_assignment, _COMMAND.sub(command, _COPIES.sub("", text)))
    return _FLAG.sub(lambda found: _keyword(found, fields), text)


def _assignment(found: re.Match[str]) -> str:
    family, _, key = found[1].rpartition(".")
    value = {"true": "True", "false": "False"}.get(found[2]) or _literal(found[2])
    return f'{family}={{"{key}": {value}}}' if family else f"{key}={value}"


def _keyword(found: re.Match[str], fields: Fields) -> str:
    key = found["name"].replace("-", "_")
    rest, after = found.string[found.end("name") : found.end()], found.string[found.end() :]
    for name, value in ((key, True), (key.removeprefix("no_"), False)):
        if name in SWITCHES or (name in fields and base_type(fields[name]) is bool):
            return f"{name}={value}{rest}" + "," * (not rest and after.startswith(" --"))
    if key not in fields and key not in PARAMETERS:
        return found[0]
    quoted = found["single"] if found["double"] is None else found["double"]
    if quoted is None and not (found["word"] and _is_value(found["word"], after, fields.get(key))):
        return f"{key}={rest}"
    text = _literal(found["word"]) if quoted is None else json.dumps(quoted, ensure_ascii=False)
    return f"{key}={text}" + "," * after.startswith(" --")


def _is_value(word: str, after: str, field: Field[Any] | None) -> bool:
    if not re.fullmatch("[a-z]+", word) or word in _VALUES:
        return True
    if word == "all":
        return field is not None and field.name.endswith("values")
    if field and (choices(field) or base_type(field) in (int, float)):
        # "Give --dbh-unit in the table" is prose, though `in` is a unit.
        return word in choices(field) and (word != "in" or not re.match(" [a-z]", after))
    return word not in _PROSE and bool(re.match(r"$|[.,;`)]", after))


def _literal(word: str) -> str:
    return word if _NUMBER.fullmatch(word) else json.dumps(word, ensure_ascii=False)


def reword(error: AgbError, own: Fields) -> None:
    error.args = (in_python(str(error), own),)


class _Rewording(logging.Handler):
    """Stands before all other handlers, and changes each record for them."""

    def __init__(self, own: Fields) -> None:
        super().__init__()
        self._own = own

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = in_python(record.getMessage(), self._own), ()
        # Python shows warnings only while there is no handler at all, and this is one.
        handlers = [*logging.getLogger("gee_agb").handlers, *logging.getLogger().handlers]
        is_alone = all(isinstance(one, _Rewording) for one in handlers) and handlers[:1] == [self]
        if is_alone and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)


@contextmanager
def speaking_python(own: Fields) -> Iterator[None]:
    """Reword the errors and the log of all that runs inside, on any thread."""
    logger, handler = logging.getLogger("gee_agb"), _Rewording(own)
    logger.handlers = [handler, *logger.handlers]
    try:
        yield
    except AgbError as error:
        reword(error, own)
        raise
    finally:
        logger.removeHandler(handler)
