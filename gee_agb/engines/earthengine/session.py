"""The connection to Earth Engine. Every request goes through `Session.call`."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any, TypeVar
from urllib.parse import urlsplit

import ee
import googleapiclient.errors
import httplib2
import requests
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials

from gee_agb.engines.base import NoReply
from gee_agb.engines.earthengine.account import (
    EMULATOR_VARIABLE,
    SIGN_IN,
    emulator,
    find_credentials,
    remembered,
)
from gee_agb.engines.earthengine.faults import ATTEMPTS, classify, unreachable, with_retries
from gee_agb.errors import ServiceError

T = TypeVar("T")

WORKLOAD_TAG = "gee-agb"

PAGE_ROWS = 2000

CONNECT_TIMEOUT_S = 10
START_UP_TIMEOUT_S, START_UP_ATTEMPTS = 15, 3
REPLY_TIMEOUT_S = 330  # the service gives up on a request after five minutes


_DRY_RUN_URL = "http://dry-run.invalid"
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


class Session:
    """Starts the client, and sends its requests."""

    threads = 8  # requests at once, unless the user says how many

    def __init__(self, project: str | None = None) -> None:
        self.requests: list[dict[str, Any]] = []  # those that were noted and not sent
        transport = _Transport()
        self._start(project, emulator(EMULATOR_VARIABLE), transport)
        transport.timeout_s = REPLY_TIMEOUT_S

    def _start(self, project: str | None, url: str | None, transport: Any) -> None:
        project = project or remembered().project or ("demo-project" if url else None)
        credentials = AnonymousCredentials() if url else find_credentials(project)
        project = (
            project or getattr(credentials, "project_id", None) or credentials.quota_project_id
        )
        if not project:
            raise ServiceError(f"Earth Engine needs a Cloud project. {SIGN_IN}")
        self.project: str = project

        def start() -> None:
            ee.Reset()
            # Else the client fetches a list of deprecated assets, with no time limit.
            ee.deprecation.deprecated_assets[""] = ee.deprecation.DeprecatedAsset(
                "", None, None, None
            )
            ee.data.setMaxRetries(0)  # `call` does the repeating
            ee.Initialize(credentials, url=url, http_transport=transport, project=project)

        self.call(start, attempts=START_UP_ATTEMPTS)
        ee.data.setDefaultWorkloadTag(WORKLOAD_TAG)

    def call(self, request: Callable[[], T], attempts: int = ATTEMPTS) -> T | None:
        """Make a request, and repeat it while its faults are transient. None in a dry run."""
        return with_retries(lambda: _translated(request), attempts)

    def operations(self) -> list[dict[str, Any]]:
        """The project's batch tasks."""
        return self.call(ee.data.listOperations) or []

    def rows(self, table: ee.FeatureCollection) -> list[dict[str, Any]] | None:
        """A table's features as GeoJSON, fetched a page at a time."""
        rows: list[dict[str, Any]] = []
        request = {"expression": table, "pageSize": PAGE_ROWS}
        while (page := self.call(lambda: ee.data.computeFeatures(request))) is not None:
            rows += page.get("features", [])
            if not page.get("nextPageToken"):
                return rows
            request["pageToken"] = page["nextPageToken"]
        return None


def _translated(request: Callable[[], T]) -> T:
    try:
        return request()
    except ee.EEException as error:
        reply = getattr(error.__context__, "resp", None)
        raise classify(str(error), getattr(reply, "status", None)) from None
    except googleapiclient.errors.HttpError as error:  # while starting up
        raise classify(error.reason, error.resp.status) from None
    except (
        googleapiclient.errors.UnknownApiNameOrVersion,
        googleapiclient.errors.InvalidJsonError,
    ):
        raise ServiceError(
            "The address that answered is not Earth Engine. Check your proxy."
        ) from None
    except auth_errors.RefreshError:
        raise ServiceError("Google no longer accepts your sign-in. Run `gee-agb auth`.") from None
    except (requests.RequestException, auth_errors.TransportError) as error:
        raise unreachable("Earth Engine", error) from None


class _Transport:
    """HTTP with time limits from the very first request, which the client's own lacks."""

    def __init__(self) -> None:
        self.timeout_s: float = START_UP_TIMEOUT_S
        self._http = requests.Session()
        self._http.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=40))

    def request(
        self, uri: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any
    ) -> tuple[httplib2.Response, bytes]:
        reply = self._http.request(
            method, uri, data=body, headers=headers, timeout=(CONNECT_TIMEOUT_S, self.timeout_s)
        )
        return httplib2.Response({**reply.headers, "status": reply.status_code}), reply.content


class RecordingSession(Session):
    """The session of a dry run. It needs no account, and notes each request in place of sending."""

    threads = 1  # so that the requests are noted in order

    def __init__(self, project: str | None = None) -> None:
        recorder = _Recorder()
        self.requests = recorder.requests
        self._start(project, _DRY_RUN_URL, recorder)

    def call(self, request: Callable[[], T], attempts: int = ATTEMPTS) -> T | None:
        with suppress(NoReply):
            return super().call(request, attempts)
        return None

    def operations(self) -> list[dict[str, Any]]:
        return []


class _Recorder:
    """A transport that lets the client start with no socket."""

    def __init__(self) -> None:
        self.requests: list[dict[str, Any]] = []

    def request(
        self, uri: str, method: str = "GET", body: str | None = None, **_: Any
    ) -> tuple[httplib2.Response, bytes]:
        path = urlsplit(uri).path
        if path.endswith("/rest"):
            return httplib2.Response({}), json.dumps(_discovery()).encode()
        if path.endswith("/algorithms"):
            return httplib2.Response({}), (
                resources.files("ee") / "tests/algorithms.json"
            ).read_bytes()
        name = path.rpartition("/")[2] if body else "assets:get"
        self.requests.append({"method": name, "body": json.loads(body) if body else {"name": path}})
        raise NoReply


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
        "rootUrl": f"{_DRY_RUN_URL}/",
        "servicePath": "",
        "parameters": {"prettyPrint": {"location": "query", "type": "boolean"}},
        "schemas": {"Any": {"id": "Any", "type": "object", "properties": {}}},
        "resources": {"projects": {"resources": groups}},
    }
