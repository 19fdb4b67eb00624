"""The task queue. Time does not move a task on; each poll does, by one state."""

import copy
import datetime as dt
import re
import threading
import traceback
from collections.abc import Callable

from .context import current
from .errors import ServiceError

EECU_SECONDS_PER_PIXEL = 1e-3
# A year of Sentinel-2, about a thousand scene bands, costs 3 to 4 seconds a square kilometre.
EECU_SECONDS_PER_SCENE_BAND_KM2 = 3.5e-3
_METADATA = "type.googleapis.com/google.earthengine.v1.OperationMetadata"
# Does an export, and gives where it went and its cost in EECU-seconds.
Work = Callable[[], tuple[str, float]]


def _now() -> str:
    return dt.datetime.now(dt.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _check_names(description: str, request_id: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9.,:;_-]{0,100}", description):
        raise ServiceError(
            'The description must contain only the following characters: a..z, A..Z, 0..9, ".", '
            '",", ":", ";", "_" or "-". The description must be at most 100 characters long.'
        )
    if not re.fullmatch(r"[A-Za-z0-9-]{0,60}", request_id):
        raise ServiceError(
            'The request_id must be at most 60 characters long, from a..z, A..Z, 0..9 and "-".'
        )


class Tasks:
    def __init__(self):
        self.operations: dict[str, dict] = {}
        self.held = False
        self.max_queued = 3000
        self.caller = "user"
        self._owners: dict[str, str] = {}
        self._work: dict[str, Work] = {}
        # None stands for an id that a refused start used up.
        self._by_request_id: dict[str, str | None] = {}
        self._failures: list[tuple[str, str]] = []
        self._lock = threading.RLock()

    def fail(self, message: str, matching: str, times: int) -> None:
        with self._lock:
            self._failures += [(matching, message)] * times

    def note_refusal(self, body: dict) -> None:
        if body.get("requestId") and current().switches.refused_start_uses_id:
            with self._lock:
                self._by_request_id.setdefault(body["requestId"], None)

    def start(self, project: str, kind: str, body: dict, work: Work) -> dict:
        description, request_id = body.get("description", ""), body.get("requestId", "")
        _check_names(description, request_id)
        with self._lock:
            if request_id in self._by_request_id:
                earlier = self._by_request_id[request_id]
                if earlier is None or current().switches.duplicate_request == "raise":
                    raise ServiceError(
                        "A different Operation was already started with the given request_id."
                    )
                return self.get(earlier)
            queued = sum(not each.get("done") for each in self.operations.values())
            if queued >= self.max_queued:
                self.note_refusal(body)
                raise ServiceError(
                    f"Too many tasks already in the queue ({queued}, limit {self.max_queued})."
                )
            name = f"{project}/operations/TASK{len(self.operations):020d}"
            metadata = {"@type": _METADATA, "type": kind, "description": description}
            self.operations[name] = {"name": name, "metadata": metadata}
            self._update(name, state="PENDING", createTime=_now())
            self._work[name], self._owners[name] = work, self.caller
            if request_id:
                self._by_request_id[request_id] = name
            return self.get(name)

    def get(self, name: str) -> dict:
        with self._lock:
            if name not in self.operations:
                raise ServiceError(f"Operation '{name}' not found.", 404)
            return copy.deepcopy(self.operations[name])

    def names(self, project: str) -> list[str]:
        """The caller's own, newest first."""
        with self._lock:
            own = (
                name
                for name in reversed(self.operations)
                if self._owners.get(name, self.caller) == self.caller
            )
            return [name for name in own if name.startswith(f"{project}/")]

    def cancel(self, name: str) -> None:
        with self._lock:
            state = self.get(name)["metadata"]["state"]
            if state == "PENDING":
                self._finish(name, "CANCELLED", "Cancelled.")
            elif state == "RUNNING":
                self._update(name, state="CANCELLING")

    def poll(self, name: str) -> dict:
        work = None
        with self._lock:
            metadata = self.get(name)["metadata"]
            match metadata["state"]:
                case "CANCELLING":
                    self._finish(name, "CANCELLED", "Cancelled.")
                case "PENDING" if not self.held:
                    self._update(name, state="RUNNING", startTime=_now(), attempt=1, progress=0.5)
                case "RUNNING" if not self.held and name in self._work:
                    # Taken under the lock, so that of two polls only one runs it.
                    work = self._work.pop(name)
                    if message := self._planned_failure(metadata["description"]):
                        self._finish(name, "FAILED", message)
                        work = None
        if work:
            self._run(name, work)
        return self.get(name)

    def _planned_failure(self, description: str) -> str | None:
        for position, (matching, _) in enumerate(self._failures):
            if matching in description:
                return self._failures.pop(position)[1]
        return None

    def _run(self, name: str, work: Work) -> None:
        try:
            uri, cost = work()
        except ServiceError as error:
            self._finish(name, "FAILED", error.message)
        except Exception:
            self._finish(name, "FAILED", f"The stand-in failed:\n{traceback.format_exc()}")
        else:
            self._update(name, progress=1.0, destinationUris=[uri], batchEecuUsageSeconds=cost)
            self._finish(name, "SUCCEEDED")

    def _update(self, name: str, **metadata) -> None:
        with self._lock:
            self.operations[name]["metadata"] |= metadata | {"updateTime": _now()}

    def _finish(self, name: str, state: str, message: str | None = None) -> None:
        with self._lock:
            operation = self.operations[name]
            # It may have been cancelled while its work ran.
            if operation.get("done"):
                return
            self._update(name, state=state, endTime=_now())
            operation["done"] = True
            if message is None:
                operation["response"] = {"@type": "type.googleapis.com/google.protobuf.Empty"}
            else:
                operation["error"] = {"code": 1 if state == "CANCELLED" else 3, "message": message}
