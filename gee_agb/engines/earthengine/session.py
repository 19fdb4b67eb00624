"""The connection to Earth Engine. Every request goes through `Session.call`."""

import json
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar
from urllib.parse import urlsplit

import ee
import googleapiclient.errors
import httplib2
import requests
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials

from gee_agb.engines.earthengine.account import (
    EMULATOR_VARIABLE,
    SIGN_IN,
    emulator,
    find_credentials,
    remembered,
)
from gee_agb.engines.earthengine.faults import ATTEMPTS, classify, unreachable, with_retries
from gee_agb.errors import ServiceError

URL = "http://dry-run.invalid"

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

T = TypeVar("T")

WORKLOAD_TAG = "gee-agb"

PAGE_ROWS = 2000

CONNECT_TIMEOUT_S = 10
START_UP_TIMEOUT_S, START_UP_ATTEMPTS = 15, 3
REPLY_TIMEOUT_S = 330  # the service gives up on a request after five minutes


class NotSent(Exception):
    """Ends a call whose request has been noted, since there is no reply to give."""


class Recorder:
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
        raise NotSent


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
        "rootUrl": f"{URL}/",
        "servicePath": "",
        "parameters": {"prettyPrint": {"location": "query", "type": "boolean"}},
        "schemas": {"Any": {"id": "Any", "type": "object", "properties": {}}},
        "resources": {"projects": {"resources": groups}},
    }


class Session:
    """Starts the client. With `dry_run`, requests are noted in `planned` and never sent."""

    def __init__(self, project: str | None = None, *, dry_run: bool = False) -> None:
        self.dry_run = dry_run
        self.planned: list[dict[str, Any]] = []
        url = URL if dry_run else emulator(EMULATOR_VARIABLE)
        project = project or remembered().project or ("demo-project" if url else None)
        credentials = AnonymousCredentials() if url else find_credentials(project)
        project = (
            project or getattr(credentials, "project_id", None) or credentials.quota_project_id
        )
        if not project:
            raise ServiceError(f"Earth Engine needs a Cloud project. {SIGN_IN}")
        self.project: str = project
        transport: Any = Recorder() if dry_run else _Transport()
        if dry_run:
            self.planned = transport.requests

        def start() -> None:
            ee.Reset()
            # Else the client fetches a list of deprecated assets, with no time limit.
            ee.deprecation.deprecated_assets[""] = ee.deprecation.DeprecatedAsset(
                "", None, None, None
            )
            ee.data.setMaxRetries(0)  # `call` does the repeating
            ee.Initialize(credentials, url=url, http_transport=transport, project=project)

        self.call(start, attempts=START_UP_ATTEMPTS)
        transport.timeout_s = REPLY_TIMEOUT_S
        ee.data.setDefaultWorkloadTag(WORKLOAD_TAG)

    def call(self, request: Callable[[], T], attempts: int = ATTEMPTS) -> T | None:
        """Make a request, repeating it while its faults are passing ones. None in a dry run."""
        try:
            return with_retries(lambda: _translated(request), attempts)
        except NotSent:
            return None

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
