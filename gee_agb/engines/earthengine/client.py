"""Start Google's `ee` client, or share the one that the user has started.

The client keeps its account, project and connection in one `EEState` for the whole process. Our
requests run under a state of their own, which only the thread that sends them sees. So a dry run,
another project or our way of repeating requests never changes the user's session.
"""

import copy
import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from importlib import resources
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import ee
import httplib2
import requests
from ee import _state
from ee._state import EEState

from gee_agb.engines.base import NoReply

WORKLOAD_TAG = "gee-agb"

CONNECT_TIMEOUT_S = 10

DRY_RUN_URL = "http://dry-run.invalid"
# What the client must be told of each method that we call: verb, path and path parameter.
_METHODS = {
    "algorithms.list": ("GET", "{+parent}/algorithms", "parent"),
    "assets.get": ("GET", "{+name}", "name"),
    "value.compute": ("POST", "{+project}/value:compute", "project"),
    "table.computeFeatures": ("POST", "{+project}/table:computeFeatures", "project"),
    "table.export": ("POST", "{+project}/table:export", "project"),
    "image.computePixels": ("POST", "{+project}/image:computePixels", "project"),
    "image.export": ("POST", "{+project}/image:export", "project"),
}

_own_state = ContextVar[EEState | None]("ee state", default=None)
_process_state = _state.get_state
_state.get_state = lambda: _own_state.get() or _process_state()

_started: dict[object, EEState] = {}


@contextmanager
def using(state: EEState) -> Iterator[None]:
    token = _own_state.set(state)
    try:
        yield
    finally:
        _own_state.reset(token)


def users_state() -> EEState | None:
    """That of the session which the user began with `ee.Initialize`, if there is one."""
    state = _process_state()
    return state if state.initialized and not isinstance(state.http_transport, Transport) else None


def project_of(state: EEState) -> str | None:
    project = state.cloud_api_user_project
    return None if project == _state.DEFAULT_CLOUD_API_USER_PROJECT else str(project)


def borrowed(state: EEState, project: str) -> EEState:
    """A state for our requests, with the connection and credentials of another."""
    tag = copy.copy(state.workload_tag)
    tag.set(tag.get() or WORKLOAD_TAG)
    # The throttle does the repeating.
    return replace(state, cloud_api_user_project=project, max_retries=0, workload_tag=tag)


def started(
    credentials: Any, url: str | None, project: str, send: Callable[[Callable[[], None]], object]
) -> EEState:
    """Our own client, started once for a process and account. `send` makes its first requests."""
    if not ee.ApiFunction._api:  # after `ee.Reset`
        _started.clear()
    names = ("refresh_token", "service_account_email", "info")
    account = type(credentials), repr([getattr(credentials, name, None) for name in names])
    key = os.getpid(), url, project, account  # a child process must not share our sockets
    if key not in _started:
        state = EEState(max_retries=0)
        transport = Recorder() if url == DRY_RUN_URL else Transport()

        def start() -> None:
            with using(state):
                if ee.ApiFunction._api:  # its classes are built, and may be in the user's hands
                    ee.data.initialize(
                        credentials,
                        tile_base_url=url,
                        cloud_api_base_url=url,
                        project=project,
                        http_transport=transport,
                    )
                    return
                # Else the client fetches a list of deprecated assets, with no time limit.
                nothing = ee.deprecation.DeprecatedAsset("", None, None, None)
                ee.deprecation.deprecated_assets[""] = nothing
                ee.Initialize(credentials, url=url, http_transport=transport, project=project)

        send(start)
        _started[key] = state
    return _started[key]


def lend(state: EEState) -> None:
    """Let the user go on with `ee` in our account, unless they have begun a session themselves."""
    if not users_state():
        usual = EEState()
        _state._state = replace(
            state, max_retries=usual.max_retries, workload_tag=usual.workload_tag
        )


class Transport:
    """HTTP with time limits from the very first request, which the client's own lacks."""

    start_up_timeout_s: float = 15
    reply_timeout_s: float = 330  # the service gives up on a request after five minutes

    def __init__(self) -> None:
        self.restricted_at = -math.inf  # when a reply last said that the quota is spent
        self._http = requests.Session()
        self._http.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=40))

    def request(
        self, uri: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any
    ) -> tuple[httplib2.Response, bytes]:
        is_start_up = urlsplit(uri).path.endswith(("/rest", "/algorithms", "/token"))
        limit = self.start_up_timeout_s if is_start_up else self.reply_timeout_s
        reply = self._http.request(
            method, uri, data=body, headers=headers, timeout=(CONNECT_TIMEOUT_S, limit)
        )
        # Taken out, or the client would give a raw warning of its own.
        if "parallelism_restricted=true" in reply.headers.pop("X-Earth-Engine-Quota-Status", ""):
            self.restricted_at = monotonic()
        return httplib2.Response({**reply.headers, "status": reply.status_code}), reply.content


class Unsent(NoReply):
    """Carries the request that a dry run would have sent."""

    def __init__(self, method: str, body: dict[str, Any]) -> None:
        self.request = {"method": method, "body": body}


class Recorder:
    """A transport that lets the client start with no socket, and sends nothing."""

    def request(
        self, uri: str, method: str = "GET", body: str | None = None, **_: Any
    ) -> tuple[httplib2.Response, bytes]:
        path = urlsplit(uri).path
        if path.endswith("/rest"):
            return httplib2.Response({}), json.dumps(_discovery()).encode()
        if path.endswith("/algorithms"):
            listed = resources.files("ee") / "tests/algorithms.json"
            return httplib2.Response({}), listed.read_bytes()
        if body:
            raise Unsent(path.rpartition("/")[2], json.loads(body))
        raise Unsent("assets:get", {"name": path})


def _discovery() -> dict[str, Any]:
    groups: dict[str, Any] = {}
    for name, (verb, path, parameter) in _METHODS.items():
        group, method = name.split(".")
        groups.setdefault(group, {"methods": {}})["methods"][method] = {
            "id": f"earthengine.projects.{name}",
            "httpMethod": verb,
            "path": f"v1/{path}",
            "parameters": {parameter: {"location": "path", "type": "string"}},
            "response": {"$ref": "Any"},
        } | ({"request": {"$ref": "Any"}} if verb == "POST" else {})
    return {
        "rootUrl": f"{DRY_RUN_URL}/",
        "servicePath": "",
        "parameters": {"prettyPrint": {"location": "query", "type": "boolean"}},
        "schemas": {"Any": {"id": "Any", "type": "object", "properties": {}}},
        "resources": {"projects": {"resources": groups}},
    }
