"""Check what a Python caller gave, and turn it into what the steps take."""

import datetime
import inspect
import numbers
import os
import reprlib
import sys
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field
from typing import Any

from gee_agb.api import signatures
from gee_agb.api.results import as_made, model_behind, stack_in
from gee_agb.errors import ArgumentError, SettingError, suggest
from gee_agb.settings import are_shapes, base_type, fields_by_key

_PLAIN = (str, os.PathLike, numbers.Number, datetime.date)


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that loads no library: nobody holds an object of one that is not loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, one) for one in names))


def is_raster(value: object) -> bool:
    return is_instance(value, "xarray", "DataArray", "Dataset") or is_instance(
        value, "rasterio._base", "DatasetBase"
    )


def bind(step: signatures.Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All that was given, by name."""
    try:
        given = inspect.signature(step).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise ArgumentError(
            f"{step.__name__}(): {error}. `help(gee_agb.{step.__name__})` lists what it takes."
        ) from None
    settings = given.pop("settings", {})
    return given | settings


def for_step(step: signatures.Step, given: dict[str, Any]) -> dict[str, Any]:
    own = {one.name: one for one in signatures.own_parameters(step)}
    groups = signatures.groups_of(step)
    fields, given = fields_by_key(*groups), _from_earlier_steps(dict(given), own)
    names = [*own, *(one.name for one in signatures.keywords(step))]
    taken = {}
    for name, value in given.items():
        key = name.strip().replace("-", "_")
        if key in own:
            taken[key] = _parameter(value, own[key], step.__name__)
        elif key in fields:
            taken[key] = _setting(value, key, fields[key])
        elif key.partition(".")[0] in names:
            taken[key] = _family(value, key, fields)
        elif value is not None:
            raise ArgumentError(
                f"'{name}' is not a setting of {step.__name__}().{suggest(name, names)}"
            )
    return taken


def _from_earlier_steps(given: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Take from each result the part that this step needs."""
    if "totals" in own and is_instance(given.get("map"), "gee_agb.totals.result", "Totals"):
        given["totals"] = given.pop("map")
    if "model" in own and given.get("model") is None and given.get("plots") is None:
        # A sum alone needs no model, and with one it takes far longer.
        if given.get("totals") is not None:
            given["model"] = model_behind(given["totals"])
        elif "totals" in own or given.get("design") not in (None, "purposive"):
            given["model"] = model_behind(given.get("map"))
    if is_instance(given.get("export"), "gee_agb.mapping.result", "RasterResult"):
        if not given["export"].export:
            raise SettingError(f"This {given['export'].manifest.kind} was not made by an export.")
        given["export"] = given["export"].export
    if given.get("stack") is not None:
        given["stack"] = stack_in(given["stack"])
    if "table" in list(own)[:2] and (stack := given.pop("stack", None)):
        given["table"] = _with_stack(given["table"], stack)
    return given


def _with_stack(table: Any, stack: Any) -> Any:
    from gee_agb.sampling.table import SampleTable

    frame = getattr(table, "frame", table)
    if not is_instance(frame, "pandas", "DataFrame"):
        raise ArgumentError(
            "Give stack= only with a DataFrame. For a file, the Stack is read from the file beside "
            "it."
        )
    return SampleTable(frame.copy(), stack)


def _parameter(value: Any, parameter: inspect.Parameter, step: str) -> Any:
    name = parameter.name

    def item(one: Any, number: int = 0) -> Any:
        if name in signatures.RASTER_PARAMETERS and is_raster(one):
            from gee_agb.api.maps import map_file

            return map_file(one, name, number, is_to_look_at=step == "explore")
        return one.item() if is_instance(one, "numpy", "generic") else as_made(one)

    is_list = isinstance(value, list | tuple)
    taken = [item(one, at) for at, one in enumerate(value, 1)] if is_list else item(value)
    is_on_server = name in signatures.PLOT_PARAMETERS and hasattr(type(value), "getInfo")
    if not (is_on_server or _fits(taken, parameter.annotation)):
        raise _wrong_type(name, value, signatures.parameter_type(parameter))
    return taken


def _fits(value: Any, annotation: Any) -> bool:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(one, parts[0]) for one in value)
    kind = origin or annotation
    if kind is Any or not isinstance(kind, type):
        return True
    if kind.__name__ == "DataFrame" and not isinstance(value, kind):
        value = getattr(value, "frame", value)  # what `clean_plots` or `sample` gave
    return isinstance(value, kind) or (kind in (bool, float) and isinstance(value, int))


def _family(value: Any, key: str, fields: Mapping[str, Field[Any]]) -> Any:
    """The settings of one family of models, as in `rf={"trees": 100}`."""
    if value is None or "." in key:
        return value
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        first = next(name for name in fields if name.startswith(f"{key}.")).partition(".")[2]
        raise _wrong_type(key, value, f'a dict, such as {{"{first}": ...}}')
    return {
        name: _setting(one, dotted, fields[dotted]) if dotted in fields else one
        for name, one in value.items()
        for dotted in [f"{key}.{name}"]
    }


def _setting(value: Any, key: str, field: Field[Any]) -> Any:
    kind = base_type(field)
    is_list = typing.get_origin(kind) is tuple

    def items(one: Any) -> list[Any]:
        """One for each plain value, and for each file that a raster becomes."""
        one = one.item() if is_instance(one, "numpy", "generic") else one
        if is_raster(one) and key in signatures.RASTER_SETTINGS:
            from gee_agb.api.rasters import one_file, raster_files

            return raster_files(one, key) if key in ("raster", "scenes") else [one_file(one, key)]
        if isinstance(one, _PLAIN) and (kind is bool or not isinstance(one, bool)):
            return [one]
        if _is_taken_whole(one, key, field):
            return [one]
        is_many = isinstance(one, Iterable) and getattr(one, "ndim", 1) == 1 and not is_raster(one)
        if is_many and not isinstance(one, Mapping | bytes) and (is_list or kind is str):
            return [each for part in one for each in items(part)]
        raise _wrong_type(key, one, signatures.setting_type(field))

    if value is None or _is_taken_whole(value, key, field):
        return value
    if isinstance(value, Mapping) and is_list and not is_raster(value):
        if key == "asset":  # the step names each `ee.Image`
            return value
        named = {label: items(one) for label, one in value.items()}
        if field.metadata["repeat"] and not field.metadata["path"]:
            named = {label: [",".join(map(_text, parts))] for label, parts in named.items()}
        return [f"{label}={_text(one)}" for label, parts in named.items() for one in parts]
    found = items(value)
    if key == "asset":
        return found
    if len(found) > 1 and any(map(are_shapes, found)):
        raise ArgumentError(f"{key}= takes one frame of shapes. Join yours with `pandas.concat`.")
    is_one = isinstance(value, _PLAIN) or not is_list or any(map(are_shapes, found))
    return found[0] if is_one and len(found) == 1 else found


def _is_taken_whole(value: Any, key: str, field: Field[Any]) -> bool:
    """Whether it is one of the objects that the steps know for this setting."""
    if is_raster(value):
        return False
    if key in signatures.OBJECT_SETTINGS and not isinstance(value, _PLAIN):
        return hasattr(value, "fit" if key == "model" else "split")
    return (
        bool(field.metadata["path"] and are_shapes(value))
        or (key in signatures.TABLE_SETTINGS and is_instance(value, "pandas", "DataFrame"))
        or (key == "asset" and hasattr(type(value), "getInfo"))
        or (key == "scheduler" and hasattr(value, "scheduler_info"))
        or (key.endswith("crs") and type(value).__name__ == "CRS")
    )


def _text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _wrong_type(name: str, value: Any, wanted: str) -> ArgumentError:
    kind = type(value).__name__
    shown = f"{reprlib.repr(value)} ({kind})" if isinstance(value, (*_PLAIN, list)) else kind
    shown = "None" if value is None else shown
    shown = f"the class {value.__name__}" if isinstance(value, type) else shown
    wanted = wanted.removesuffix(" | None").replace("PathLike", "a path")
    return ArgumentError(f"{name}= cannot be {shown}. It takes {wanted}.")
