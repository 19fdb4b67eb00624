"""The implemented algorithms, and calls to them checked against the client's signatures."""

import inspect
import json
from collections.abc import Callable
from functools import cache
from importlib import resources

from .errors import ArgumentError, ServiceError, unimplemented
from .geometry import Geometry
from .grids import Projection
from .model import Collection, Element, Feature, Image

IMPLEMENTATIONS: dict[str, Callable] = {}

_CLASSES = {
    "Boolean": (bool, int, float),
    "Dictionary": dict,
    "Element": Element,
    "FeatureCollection": Collection,
    "Float": (int, float),
    "Geometry": Geometry,
    "Image": Image,
    "ImageCollection": Collection,
    "Integer": int,
    "List": list,
    "Long": int,
    "Number": (int, float),
    "Projection": Projection,
    "String": str,
}


@cache
def algorithms_json() -> bytes:
    """The client's own list, without the help text that it would copy and wrap at each start."""
    text = (resources.files("ee") / "tests" / "algorithms.json").read_bytes()
    listed = json.loads(text, object_hook=lambda x: {k: x[k] for k in x if k != "description"})
    return json.dumps(listed).encode()


@cache
def _signatures() -> dict[str, dict[str, dict]]:
    return {
        entry["name"].removeprefix("algorithms/"): {
            argument["argumentName"]: argument for argument in entry.get("arguments", [])
        }
        for entry in json.loads(algorithms_json())["algorithms"]
    }


def algorithm(*names: str):
    """Register a function under wire names.

    It is given the arguments by position, in the service's order, with the service's defaults.
    It may leave out trailing ones, which are then refused unless they have their default.
    """

    def register(function):
        IMPLEMENTATIONS.update(dict.fromkeys(names, function))
        return function

    return register


@cache
def _arity(function: Callable) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)


def _coerce(name: str, declared: str, value):
    expected, _, inner = declared.partition("<")
    if expected in ("Integer", "Long") and isinstance(value, float) and value.is_integer():
        return int(value)
    if expected == "Projection" and isinstance(value, str):
        return Projection(value)
    if expected == "Geometry" and isinstance(value, Feature | Image):
        return value.geometry
    if expected == "Element" and isinstance(value, Geometry):
        return Feature(value)
    if not isinstance(value, _CLASSES.get(expected, object)):
        raise ArgumentError(
            f"Invalid type for argument '{name}'. "
            f"Expected type: {declared}. Actual type: {type(value).__name__}."
        )
    if expected == "List" and not inner.startswith("Object"):
        return [_coerce(name, inner[:-1], item) for item in value]
    return value


def _bind(name: str, given: dict) -> list:
    signature, arity = _signatures()[name], _arity(IMPLEMENTATIONS[name])
    if unknown := given.keys() - signature.keys():
        raise ArgumentError(f"Unrecognized arguments: {sorted(unknown)}.")
    bound = []
    for position, (key, declared) in enumerate(signature.items()):
        value, default = given.get(key), declared.get("defaultValue")
        if value is None and not declared.get("optional"):
            raise ArgumentError(f"Parameter '{key}' is required and may not be null.")
        if position >= arity:
            if value is not None and value != default:
                raise unimplemented(f"the argument '{key}' of {name}")
            continue
        # Defaults that are objects come as JSON; the functions supply those themselves.
        if value is None and not isinstance(default, dict):
            value = default
        bound.append(None if value is None else _coerce(key, declared["type"], value))
    return bound


def call(name: str, arguments: dict):
    if name not in _signatures():
        raise ServiceError(f"Unknown algorithm: '{name}'.")
    if name not in IMPLEMENTATIONS:
        raise unimplemented(f"the algorithm {name}")
    try:
        return IMPLEMENTATIONS[name](*_bind(name, arguments))
    except ArgumentError as error:
        raise ServiceError(f"{name}: {error.message}") from None
