"""Settings are declared once, as fields of frozen dataclasses called groups.

A field is at once a flag (`--plot-radius`), a `--set` key, a study-file key and a keyword of the
Python API (`plot_radius`). A field that is itself a group has dotted keys (`rf.trees`).
Modules that declare groups are on the path to `--help`, so they import nothing heavy.
"""

import dataclasses
import functools
import inspect
import os
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from gee_agb.errors import SettingError, suggest

Group = TypeVar("Group")
Step = TypeVar("Step", bound=Callable[..., Any])
# What a setting's value may name on disk. A "file or name" may also be a word such as `hunan`.
PathKind = Literal["file", "folder", "file or name"]

_GEOJSON_MEMBERS = ("coordinates", "geometry", "geometries", "features")

# Dask clients that were given from Python, by the address that stands for each in the settings.
CLIENTS: WeakValueDictionary[str, Any] = WeakValueDictionary()


def setting(
    default: Any,
    help: str,
    *,
    metavar: str | None = None,
    path: PathKind | None = None,
    flag: bool = True,
    repeat: bool = False,
    least_percent: float = 0,
    **limits: float,
) -> Any:
    """Declare a setting.

    With `flag=False` it is reached only by `--set`. A tuple is given as a comma-separated list,
    or with `repeat` by repeating the flag, for values that may hold commas.
    With `path`, a study file's value starts from that file's folder, and a study runs a step
    again when the files have changed. `limits` are pydantic's `gt`, `ge`, `lt` and `le`.
    A percentage nearer to 0 than `least_percent`, but not 0, is refused as a mistyped fraction.
    """
    about = {"help": help, "metavar": metavar, "path": path, "flag": flag, "repeat": repeat}
    return dataclasses.field(
        default=default, metadata=about | limits | {"least_percent": least_percent}
    )


def fields(group: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    """Every setting of a group, with its dotted key."""
    for field in dataclasses.fields(group):
        if dataclasses.is_dataclass(field.type):
            yield from fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def fields_by_key(*groups: type) -> dict[str, dataclasses.Field[Any]]:
    return {key: field for group in groups for key, field in fields(group)}


def base_type(field: dataclasses.Field[Any]) -> Any:
    """The field's type, less an optional `| None`."""
    if typing.get_origin(field.type) in (typing.Union, types.UnionType):
        return typing.get_args(field.type)[0]
    return field.type


def choices(field: dataclasses.Field[Any]) -> tuple[str, ...]:
    """The words that a setting, or each item of a list setting, is limited to."""
    kind = base_type(field)
    if typing.get_origin(kind) is tuple:
        kind = typing.get_args(kind)[0]
    return typing.get_args(kind) if typing.get_origin(kind) is Literal else ()


def flatten(given: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """The given settings under dotted keys, in place of nested tables.

    A value of None counts as not given. Shapes are written to a file, whose path is the value.
    A table that is given for one of the groups' NAME=VALUE settings becomes a list of those.
    """
    known = fields_by_key(*groups)
    repeated = {key for key, field in known.items() if field.metadata["repeat"]}

    def items(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            name = prefix + key.strip().replace("-", "_")
            if hasattr(type(value), "scheduler_info"):
                CLIENTS[value.scheduler.address] = value
                yield name, value.scheduler.address
            elif are_shapes(value):
                from gee_agb.shapes import shapes_file

                # Earth Engine's shapes cost a request, so skip those that no group here takes.
                yield name, shapes_file(value, name) if name in known else value
            elif isinstance(value, Mapping) and name in repeated:
                yield name, [f"{label}={_as_text(one)}" for label, one in value.items()]
            elif isinstance(value, Mapping):
                yield from items(value, f"{name}.")
            elif value is not None:
                yield name, value

    return dict(items(given, ""))


def are_shapes(value: object) -> bool:
    """Whether it holds shapes of geopandas, shapely or Earth Engine, or GeoJSON."""
    if isinstance(value, Mapping):
        return "type" in value and not value.keys().isdisjoint(_GEOJSON_MEMBERS)
    return hasattr(type(value), "__geo_interface__") or hasattr(type(value), "getInfo")


def check_keys(given: Mapping[str, Any], *groups: type) -> None:
    """Refuse a key that none of the groups has."""
    known = fields_by_key(*groups)
    for key in flatten(given, *groups):
        if key not in known:
            raise SettingError(f"'{key}' is not a setting of this step.{suggest(key, known)}")


def takes(*groups: type) -> Callable[[Step], Step]:
    """Declare and check the settings of a step, where they are not its module's `GROUPS`."""

    def decorate(step: Any) -> Any:
        own = inspect.signature(step).parameters

        @functools.wraps(step)
        def checked(*args: Any, **given: Any) -> Any:
            # Only the keys are looked at: reading shapes may cost a request.
            names = {
                key: value if isinstance(value, Mapping | None) and not are_shapes(value) else ""
                for key, value in given.items()
                if key not in own
            }
            check_keys(names, *groups)
            return step(*args, **given)

        vars(checked)["groups"] = groups
        return checked

    return decorate


def only(given: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """The given settings that belong to any of the groups."""
    known = fields_by_key(*groups)
    return {key: value for key, value in flatten(given, *groups).items() if key in known}


def read(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Build a group from the keys that belong to it, converting text as typed on a command line."""
    from pydantic import TypeAdapter, ValidationError

    flat = flatten(given, group)
    nested: dict[str, Any] = {}
    for key, field in fields(group):
        if key in flat:
            *parents, name = key.split(".")
            table = nested
            for parent in parents:
                table = table.setdefault(parent, {})
            table[name] = _tidy(flat[key], field)
    try:
        built = TypeAdapter(group).validate_python(nested)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        shown = flat.get(key, first["input"])
        raise SettingError(f"Setting '{key}' cannot be {shown!r}. {first['msg']}.") from None
    for key, field in fields(group):
        if least := field.metadata["least_percent"]:
            _refuse_fraction(key, attrgetter(key)(built), least)
    return built


def _refuse_fraction(key: str, percent: float | None, least: float) -> None:
    if percent and abs(percent) < least:
        raise SettingError(
            f"--{key.replace('_', '-')} is in per cent, and {percent:g}% is very small. If you "
            f"mean {100 * percent:g}%, give {100 * percent:g}. To leave it out, give 0."
        )


def _tidy(value: Any, field: dataclasses.Field[Any]) -> Any:
    kind = base_type(field)
    if typing.get_origin(kind) is not tuple:
        return _tidy_item(value, kind, field)
    if isinstance(value, str) and not field.metadata["repeat"]:
        value = [item.strip() for item in re.split("[,，]", value) if item.strip()]
    elif isinstance(value, str | os.PathLike | int | float):
        value = [value]
    return [_tidy_item(item, typing.get_args(kind)[0], field) for item in value]


def _tidy_item(value: Any, kind: Any, field: dataclasses.Field[Any]) -> Any:
    if kind is float and re.fullmatch(r"[-+]?(inf|infinity|nan)", str(value).strip().lower()):
        raise SettingError(f"Setting '{field.name}' cannot be {value!r}. It must be a number.")
    if choices(field):
        return str(value).strip().lower()
    url = isinstance(value, str) and re.fullmatch(r"([^:/]*=)?(https?://[^{]+)", value.strip())
    if url and field.metadata["path"]:
        from gee_agb.web import address

        return (url[1] or "") + address(url[2])  # so that no record of settings has a signature
    return _as_text(value) if kind is str else value


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
