"""Records that are stored as JSON: in tables' Stacks, models, manifests and exports."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Frozen(BaseModel):
    """Plain data that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def added(default: Any) -> Any:
    """Declare a field that format 1 does not have.

    The default must mean what older files meant. It is left out of the JSON, so a record that was
    stored before the field existed is written, and hashed, exactly as it was then.
    """
    return Field(default=default, exclude_if=lambda value: value == default)
