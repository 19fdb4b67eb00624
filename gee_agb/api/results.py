"""Results as a Python caller gets them, and as the next step takes them back."""

import copy
import dataclasses
import sys
from typing import Any

from gee_agb.api.wording import Fields, in_python
from gee_agb.display import REWORD
from gee_agb.errors import ArgumentError

_TEXTS = ("notes", "summary", "detail")  # the fields of results that hold sentences


def for_caller(result: Any, own: Fields, model: Any = None) -> Any:
    """With keywords in place of flags, and each model as a public `Model`.

    The result remembers the `model` that made it, so that the next step need not be told.
    """
    if _is_record(result):
        from gee_agb.api.model import Model

        return Model(result)
    if isinstance(result, list) and result and hasattr(result[0], "detail"):
        return [one._replace(detail=in_python(one.detail, own)) for one in result]
    if not dataclasses.is_dataclass(result):
        return result
    changes = {"_model": model, REWORD: in_python}
    for field in dataclasses.fields(result):
        value = getattr(result, field.name)
        if field.name in _TEXTS and isinstance(value, str):
            changes[field.name] = in_python(value, own)
        elif field.name in _TEXTS and isinstance(value, tuple):
            changes[field.name] = tuple(in_python(one, own) for one in value)
        elif _is_record(value) or hasattr(type(value), "notes"):
            changes[field.name] = for_caller(value, own, model)
    shown = copy.copy(result)
    vars(shown).update(changes, _as_made=result)  # past the guard of a frozen dataclass
    return shown


def as_made(value: Any) -> Any:
    """What the step gave, of which the caller got a view. Anything else is left as it is."""
    return getattr(value, "__dict__", {}).get("_as_made", value)


def model_behind(result: Any) -> Any:
    return getattr(result, "__dict__", {}).get("_model")


def stack_in(value: Any) -> Any:
    """The Stack of a table, a model or a raster, or the Stack itself."""
    from gee_agb.features.stack import Stack

    stack = getattr(getattr(value, "manifest", value), "stack", value)
    if stack is None:
        raise ArgumentError("This model has no Stack, since `sample` did not make its table.")
    if not isinstance(stack, Stack):
        raise ArgumentError(
            f"stack= cannot be {type(value).__name__}. It takes a Stack, or the result of "
            "`sample`, `train`, `composite`, `make_features` or `make_map`."
        )
    return stack


def _is_record(value: Any) -> bool:
    models = sys.modules.get("gee_agb.models.model")
    return models is not None and isinstance(value, models.Model)
