"""Turn a function and its groups of settings into a command."""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from gee_agb.errors import SettingError
from gee_agb.files import as_json
from gee_agb.settings import base_type, check_keys, choices, fields_by_key


class Output(NamedTuple):
    """What a command prints: `data` with `--json`, else `text`."""

    data: dict[str, Any]
    text: str
    failed: bool = False


def command(*groups: type) -> Callable[[Callable[..., Output]], Callable[..., None]]:
    """Give a function a flag for each setting of the groups, and `--set` and `--json`.

    The function's own parameters are typer's. Its `settings` parameter gets what the user set.
    """

    def decorate(function: Callable[..., Output]) -> Callable[..., None]:
        flags = {
            key: field
            for key, field in fields_by_key(*groups).items()
            if field.metadata["flag"] and "." not in key
        }

        def run(json_: bool, set_: list[str] | None = None, **arguments: Any) -> None:
            given = {key: value for key in flags if (value := arguments.pop(key)) not in (None, [])}
            if groups:
                assigned = _assignments(set_ or [])
                # A key such as `out` would clash with the step's own parameter of that name.
                check_keys(assigned, *groups)
                arguments["settings"] = assigned | given
            output = function(**arguments)
            print(as_json(output.data) if json_ else output.text)
            if output.failed:
                raise typer.Exit(1)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for parameter in inspect.signature(function).parameters.values()
            if parameter.name != "settings"
        ]
        parameters += [_flag(key, field) for key, field in flags.items()]
        if groups:
            about = "Any setting by its key; `gee-agb settings` lists them. May be repeated."
            option = typer.Option("--set", metavar="KEY=VALUE", help=about)
            parameters.append(_parameter("set_", Annotated[list[str] | None, option], None))
        option = typer.Option("--json", help="Print one JSON object and nothing else.")
        parameters.append(_parameter("json_", Annotated[bool, option], False))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__name__, run.__doc__ = function.__name__, function.__doc__
        return run

    return decorate


def describe(field: dataclasses.Field[Any]) -> str:
    """A setting's help, with its choices and default."""
    text: str = field.metadata["help"]
    if words := choices(field):
        text += f" Choices: {', '.join(words)}."
    default = field.default
    if default is not None and default is not False and default != ():
        text += f" Default: {','.join(map(str, default)) if type(default) is tuple else default}."
    return text


def _flag(key: str, field: dataclasses.Field[Any]) -> inspect.Parameter:
    # Values stay text here: `settings.read` converts them, as it does for every other way in.
    name, kind = key.replace("_", "-"), base_type(field)
    if kind is bool:
        option = typer.Option(f"--{name}/--no-{name}", help=describe(field), show_default=False)
        return _parameter(key, Annotated[bool | None, option], None)
    usual = "LIST" if typing.get_origin(kind) is tuple else "N" if kind in (int, float) else "NAME"
    metavar = field.metadata["metavar"] or usual
    option = typer.Option(f"--{name}", metavar=metavar, help=describe(field))
    if field.metadata["repeat"]:
        return _parameter(key, Annotated[list[str] | None, option], None)
    return _parameter(key, Annotated[str | None, option], None)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def _assignments(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise SettingError(f"--set takes KEY=VALUE, such as rf.trees=257, but got '{pair}'.")
    return {key.strip(): value for key, value in (pair.split("=", 1) for pair in pairs)}
