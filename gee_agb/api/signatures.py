"""A step's keywords, with their types and meanings, from the declarations of its settings."""

import dataclasses
import inspect
import os
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from gee_agb.api.wording import in_python
from gee_agb.settings import base_type, choices, fields, fields_by_key

Step = Callable[..., Any]

RASTER_PARAMETERS = {"map", "maps", "before", "after"}
RASTER_SETTINGS = {"raster", "scenes", "grid_like", "dem", "mask", "second_mask", "zones"}
RASTER_SETTINGS |= {"design_strata"}
PLOT_PARAMETERS = {"plots", "source"}
SHAPE_SETTINGS = {"region", "mask", "second_mask", "zones", "design_strata"}
TABLE_SETTINGS = {"plot_table", "wood_density", "gedi", "glas"}
# Text that is often a number, such as a year, a class code or a size in place of a column.
NUMBER_SETTINGS = {"start", "end", "months", "survey_year", "sheet", "mask_values", "nodata"}
NUMBER_SETTINGS |= {"map_nodata", "plot_area", "wood_density", "expansion", "map_band"}
# What `train` and `compare` also take from scikit-learn.
OBJECT_SETTINGS = {"model": "Regressor", "validation": "Splitter"}
# The results of earlier steps that a parameter takes, beside what its annotation names.
EARLIER = {"export": "RasterResult", "stack": "SampleTable | Model | RasterResult"}

STACK_HELP = "The Stack of a table, model or raster that you made before."


class Keyword(NamedTuple):
    name: str
    type: str
    default: Any
    help: str


def groups_of(step: Step) -> tuple[type, ...]:
    """The groups of settings that it `takes`, which by default are its module's `GROUPS`."""
    if "settings" not in inspect.signature(step).parameters:
        return ()
    return getattr(step, "groups", None) or sys.modules[step.__module__].GROUPS


def own_parameters(step: Step) -> list[inspect.Parameter]:
    parameters = inspect.signature(step).parameters.values()
    return [one for one in parameters if one.kind is not one.VAR_KEYWORD]


def keywords(step: Step) -> list[Keyword]:
    """Those that are not parameters of the step itself."""
    own, groups = [one.name for one in own_parameters(step)], groups_of(step)
    found = {one.name: one for group in groups for one in _keywords_of(group)}
    if "table" in own[:2]:
        found["stack"] = Keyword("stack", f"Stack | {EARLIER['stack']} | None", None, STACK_HELP)
    known = fields_by_key(*groups)
    return [
        one._replace(help=in_python(one.help, known))
        for one in found.values()
        if one.name not in own
    ]


def _keywords_of(group: type) -> Iterator[Keyword]:
    for field in dataclasses.fields(group):
        if dataclasses.is_dataclass(field.type):
            parts = " ".join(f'"{key}": {_help(one)}' for key, one in fields(field.type))
            yield Keyword(field.name, "Mapping[str, Any] | None", None, f"A dict of: {parts}")
        else:
            default = None if field.default == () else field.default
            yield Keyword(field.name, setting_type(field), default, _help(field))


def _help(field: dataclasses.Field[Any]) -> str:
    text: str = field.metadata["help"].replace("May be repeated.", "May be a list.")
    if "=" in (form := field.metadata["metavar"] or ""):
        text += f" Write {form}, or give a dict."
    return text + (f" Choices: {', '.join(words)}." if (words := choices(field)) else "")


def setting_type(field: dataclasses.Field[Any]) -> str:
    kind, name = base_type(field), field.name
    is_list = typing.get_origin(kind) is tuple
    item = typing.get_args(kind)[0] if is_list else kind
    if is_list and choices(field):
        kinds = ["str"]  # which may hold several, with commas
    elif item is str:
        kinds = ["PathLike" if field.metadata["path"] else "str"]
        kinds += ["float"] * (name in NUMBER_SETTINGS or name.endswith("crs"))
    else:
        kinds = [spell(item)]
    kinds += ["Raster"] * (name in RASTER_SETTINGS) + ["Shapes"] * (name in SHAPE_SETTINGS)
    kinds += ["DataFrame"] * (name in TABLE_SETTINGS) + ["CRS"] * name.endswith("crs")
    kinds += ["EarthEngineObject"] * (name == "asset")
    kinds += [OBJECT_SETTINGS[name]] if name in OBJECT_SETTINGS else []
    if is_list:
        kinds += [f"Sequence[{' | '.join(kinds)}]", "str"]
        kinds += ["Mapping[Any, Any]"] * ("=" in (field.metadata["metavar"] or ""))
    elif "," in (field.metadata["metavar"] or ""):
        kinds.append("Sequence[str | float]")
    return " | ".join(dict.fromkeys([*kinds, "None"]))


def spell(annotation: Any) -> str:
    """A type as the manual writes it, with no module in any name."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        names = list(map(spell, parts))
        return " | ".join(one for one in names if one != "str" or "PathLike" not in names)
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin is os.PathLike:
        return "PathLike"
    if origin:
        return f"{origin.__name__}[{', '.join(map(spell, parts))}]"
    if annotation in (None, types.NoneType, ...):
        return "..." if annotation is ... else "None"
    if isinstance(annotation, typing.ForwardRef | str):
        return str(getattr(annotation, "__forward_arg__", annotation)).rpartition(".")[2]
    return str(annotation.__name__)


def parameter_type(parameter: inspect.Parameter) -> str:
    text, name = spell(parameter.annotation), parameter.name
    more = ["Raster"] * (name in RASTER_PARAMETERS) + ["CleanPlots"] * ("DataFrame" in text)
    more += ["EarthEngineObject"] * (name in PLOT_PARAMETERS)
    more += [EARLIER[name]] if name in EARLIER else []
    if name in RASTER_PARAMETERS:
        text = text.replace("Sequence[PathLike]", "Sequence[PathLike | Raster]")
    optional = ["None"] * text.endswith(" | None")
    return " | ".join([text.removesuffix(" | None"), *more, *optional])


class _Unquoted(str):
    """A type's name. The type itself may be from a library that is slow to load, or absent."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(step: Step) -> inspect.Signature:
    own = [one.replace(annotation=_Unquoted(parameter_type(one))) for one in own_parameters(step)]
    kind = inspect.Parameter.KEYWORD_ONLY
    settings = [
        inspect.Parameter(one.name, kind, default=one.default, annotation=_Unquoted(one.type))
        for one in keywords(step)
    ]
    result = _Unquoted(spell(inspect.signature(step).return_annotation))
    return inspect.Signature([*own, *settings], return_annotation=result)


def docstring_of(step: Step) -> str:
    """In Google's style, from which editors show the meaning of the keyword under the cursor."""
    lines = [f"    {one.name}: {one.help}" for one in keywords(step)]
    if any(one.name == "stack" for one in own_parameters(step)):
        lines.insert(0, f"    stack: {STACK_HELP}")
    about = inspect.getdoc(step) or ""
    return "\n".join([about, "", "Args:", *lines]) if lines else about
