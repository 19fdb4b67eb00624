"""Failures on demand, each only where the service could give it."""

import random
import threading
from dataclasses import dataclass
from typing import NamedTuple

from .discovery import METHODS
from .errors import OUT_OF_MEMORY, TOO_MANY_REQUESTS, ServiceError

_SIGNED_IN = frozenset(method.name for method in METHODS)
_ANY = _SIGNED_IN | {"discovery"}
_START_UP = frozenset({"discovery", "algorithms"})
EXPORTS = frozenset({"image:export", "table:export"})
COMPUTING = frozenset(
    {"value:compute", "table:computeFeatures", "image:computePixels"}
    | {"maps:tile", "thumbnails:getPixels"}
)


class Fault(NamedTuple):
    methods: frozenset[str]
    # Faults without a code happen to the connection, and the server acts them out.
    code: int | None = None
    message: str = ""


_FAULTS = {
    "rate_limit": Fault(_SIGNED_IN, 429, TOO_MANY_REQUESTS),
    "too_many_aggregations": Fault(COMPUTING, 429, "Too many concurrent aggregations."),
    "server_error": Fault(_ANY, 500, "An internal error has occurred."),
    "unavailable": Fault(_ANY, 503, "The service is currently unavailable."),
    "memory": Fault(COMPUTING, 400, OUT_OF_MEMORY),
    "memory_capacity": Fault(COMPUTING, 503, "Earth Engine memory capacity exceeded."),
    "object_too_large": Fault(COMPUTING, 400, "Object too large (134217728 bytes)."),
    "timeout": Fault(COMPUTING, 400, "Computation timed out."),
    "dropped_connection": Fault(_ANY),
    "truncated_reply": Fault(_ANY),
    "lost_reply": Fault(_ANY),
    "stall": Fault(_ANY),
    "queue_full": Fault(EXPORTS, 400, "Too many tasks already in the queue (3000, limit 3000)."),
    "not_registered": Fault(
        _SIGNED_IN, 403, "Project {project} is not registered to use Earth Engine."
    ),
    "not_signed_up": Fault(
        _SIGNED_IN, 403, "Not signed up for Earth Engine or project is not registered."
    ),
    "api_disabled": Fault(
        _SIGNED_IN,
        403,
        "Google Earth Engine API has not been used in project {project} before or it is disabled.",
    ),
    "permission": Fault(
        _SIGNED_IN, 403, "Caller does not have required permission to use project {project}."
    ),
}
FAULT_KINDS = tuple(_FAULTS)
# Those that sending the same request again cures.
TRANSIENT_KINDS = (
    "rate_limit",
    "too_many_aggregations",
    "server_error",
    "unavailable",
    "dropped_connection",
    "truncated_reply",
    "lost_reply",
)


def error_of(kind: str | None, resource: str) -> ServiceError | None:
    if kind is None or _FAULTS[kind].code is None:
        return None
    project = resource.removeprefix("projects/").partition("/")[0]
    return ServiceError(_FAULTS[kind].message.format(project=project), _FAULTS[kind].code)


def _methods(kind: str, method: str | None = None) -> frozenset[str]:
    if kind not in _FAULTS:
        raise ValueError(f"Unknown fault {kind!r}; choose from {FAULT_KINDS}")
    fault = _FAULTS[kind]
    if method is None:
        # Signing in would use up faults meant for the work; but that is where access is refused.
        return fault.methods if fault.code == 403 else fault.methods - _START_UP
    if method not in fault.methods:
        raise ValueError(f"{kind!r} cannot happen to {method!r}, only to {sorted(fault.methods)}")
    return frozenset({method})


@dataclass
class _Planned:
    kind: str
    methods: frozenset[str]
    times: int


class Faults:
    def __init__(self):
        self._planned: list[_Planned] = []
        self._rate, self._random, self._kinds = 0.0, random.Random(0), {}
        self._lock = threading.Lock()

    def plan(self, kind: str, times: int, method: str | None) -> None:
        with self._lock:
            self._planned.append(_Planned(kind, _methods(kind, method), times))

    def randomise(self, rate: float, seed: int, kinds) -> None:
        with self._lock:
            self._kinds = {kind: _methods(kind) for kind in kinds}
            self._rate, self._random = rate, random.Random(seed)

    def draw(self, method: str) -> str | None:
        """The fault, if any, that the next request to a method meets."""
        with self._lock:
            for planned in self._planned:
                if planned.times > 0 and method in planned.methods:
                    planned.times -= 1
                    return planned.kind
            possible = [kind for kind, methods in self._kinds.items() if method in methods]
            if possible and self._random.random() < self._rate:
                return self._random.choice(possible)
        return None
