"""The connection to Earth Engine. Every request goes through `Session.call`."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, TypeVar

import ee
import googleapiclient.errors
import httplib2
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials

from gee_agb.engines.earthengine import client
from gee_agb.engines.earthengine.account import (
    EMULATOR_VARIABLE,
    SIGN_IN,
    emulator,
    find_credentials,
    remembered,
)
from gee_agb.engines.earthengine.faults import (
    RESTRICTED_MODE,
    TRIES_WHEN_OVERLOADED,
    Overloaded,
    Restricted,
    TooBig,
    classify,
)
from gee_agb.errors import ServiceError
from gee_agb.throttle import ATTEMPTS, Throttle, unreachable

log = logging.getLogger(__name__)

T = TypeVar("T")

PAGE_ROWS = 2000
START_UP_ATTEMPTS = 3


class Session:
    """Sends requests: through the user's own `ee` session if they have one, else through ours."""

    threads = 8  # requests at once, unless the user says how many
    is_dry = False

    def __init__(self, project: str | None = None) -> None:
        self.requests: list[dict[str, Any]] = []  # those that were noted and not sent
        self.throttle, self.opened_at = Throttle(), monotonic()
        self.is_restricted = False
        self._state = client.borrowed(self._connect(project), self.project)

    def _connect(self, project: str | None) -> client.EEState:
        url, theirs = emulator(EMULATOR_VARIABLE), client.users_state()
        if theirs and url in (None, theirs.cloud_api_base_url):
            self.project = _project(project or client.project_of(theirs), theirs.credentials)
            return theirs
        project = project or remembered().project or ("demo-project" if url else None)
        credentials = AnonymousCredentials() if url else find_credentials(project)
        self.project = _project(project, credentials)
        ours = client.started(credentials, url, self.project, self._start_up)
        client.lend(ours)
        return ours

    def _start_up(self, start: Callable[[], None]) -> None:
        self.throttle.call(lambda: translated(start), START_UP_ATTEMPTS)

    def call(
        self, request: Callable[[], T], attempts: int = ATTEMPTS, can_halve: bool = False
    ) -> T | None:
        """Make a request, and repeat it while its faults are transient. None in a dry run.

        With `can_halve`, one that the servers twice have no memory for counts as `TooBig`.
        """
        overloads = count(1)

        def send() -> T:
            try:
                with client.using(self._state):
                    return translated(request)
            except Overloaded as error:
                if can_halve and next(overloads) >= TRIES_WHEN_OVERLOADED:
                    raise TooBig(str(error)) from None
                raise
            except Restricted:
                self._note_restriction()
                raise

        reply = self.throttle.call(send, attempts)
        transport = self._state.http_transport
        if isinstance(transport, client.Transport) and transport.restricted_at >= self.opened_at:
            self._note_restriction()
        return reply

    def _note_restriction(self) -> None:
        was_known, self.is_restricted = self.is_restricted, True
        if not was_known:
            log.warning("%s The work continues, but more slowly.", RESTRICTED_MODE)

    def operations(self) -> list[dict[str, Any]]:
        """The caller's batch tasks in the project. The service does not list other people's."""
        return self.call(ee.data.listOperations) or []

    def rows(
        self, table: ee.FeatureCollection, can_halve: bool = False
    ) -> list[dict[str, Any]] | None:
        """A table's features as GeoJSON, fetched a page at a time."""
        rows: list[dict[str, Any]] = []
        request = {"expression": table, "pageSize": PAGE_ROWS}
        send = partial(ee.data.computeFeatures, request)
        while (page := self.call(send, can_halve=can_halve)) is not None:
            rows += page.get("features", [])
            if not page.get("nextPageToken"):
                return rows
            request["pageToken"] = page["nextPageToken"]
        return None


def translated(request: Callable[[], T]) -> T:
    """Make a request once, and raise our own kind of error for any of the client's."""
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
            "The server that answered is not Earth Engine. Check your proxy."
        ) from None
    except auth_errors.RefreshError:
        raise ServiceError("Google no longer accepts your sign-in. Run `gee-agb auth`.") from None
    except (OSError, httplib2.HttpLib2Error, auth_errors.TransportError) as error:
        raise unreachable("Earth Engine", error) from None


def _project(named: str | None, credentials: Any) -> str:
    own = (getattr(credentials, name, None) for name in ("project_id", "quota_project_id"))
    if not (project := named or remembered().project or next(filter(None, own), None)):
        raise ServiceError(f"Earth Engine needs a Cloud project. {SIGN_IN}")
    return project


class RecordingSession(Session):
    """The session of a dry run. It needs no account, and notes each request in place of sending."""

    threads = 1  # so that the requests are noted in order
    is_dry = True

    def _connect(self, project: str | None) -> client.EEState:
        theirs = client.users_state()
        project = project or (client.project_of(theirs) if theirs else None)
        self.project = project or remembered().project or "demo-project"
        nobody = AnonymousCredentials()
        return client.started(nobody, client.DRY_RUN_URL, self.project, self._start_up)

    def call(
        self, request: Callable[[], T], attempts: int = ATTEMPTS, can_halve: bool = False
    ) -> T | None:
        try:
            return super().call(request, attempts)
        except client.Unsent as unsent:
            self.requests.append(unsent.request)
        return None

    def operations(self) -> list[dict[str, Any]]:
        return []
