"""Make a step a public function."""

import functools
from typing import Any

from gee_agb.api import arguments, signatures
from gee_agb.api.results import for_caller
from gee_agb.api.wording import speaking_python
from gee_agb.files import library_call, scratch_folder
from gee_agb.notebook_status import showing
from gee_agb.settings import fields_by_key

# With these settings, and in a study, work goes on after the call or on other machines.
LASTING = ("bucket", "drive", "to_asset", "scheduler")


def public(step: signatures.Step) -> signatures.Step:
    fields = fields_by_key(*signatures.groups_of(step))

    @functools.wraps(step)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = arguments.bind(step, args, kwargs)
        lasts = step.__name__ == "run" or any(given.get(key) is not None for key in LASTING)
        with speaking_python(fields), library_call(lasts), showing(step.__name__):
            taken = arguments.for_step(step, given)
            if _is_raster_to_look_at(step, taken):
                taken["out"] = scratch_folder() / f"{step.__name__.removeprefix('make_')}.tif"
            result = step(**taken)
        has_model = "model" not in fields  # else it is the name of a family
        return for_caller(result, fields, taken.get("model") if has_model else None)

    signature = signatures.signature_of(step)
    vars(call).update(__signature__=signature)
    call.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    call.__annotations__["return"] = signature.return_annotation
    call.__doc__, call.__module__ = signatures.docstring_of(step), "gee_agb"
    return call


def _is_raster_to_look_at(step: signatures.Step, taken: dict[str, Any]) -> bool:
    """A raster of local data needs no `out`. On Earth Engine, a slip would spend the quota."""
    if step.__name__ not in ("composite", "make_features", "make_map"):
        return False
    if any(taken.get(key) for key in ("out", "dry_run", *LASTING)):
        return False
    if taken.get("raster") or taken.get("scenes"):
        return True
    stack = taken.get("stack") or getattr(taken.get("model"), "stack", None)
    return bool(stack and not stack.is_on_server and taken.get("region") is None)
