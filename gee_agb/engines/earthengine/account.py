"""Who is asking. Keys stay in their own files; only their paths are remembered."""

import io
import json
import os
import sys
import tomllib
import urllib.request
import warnings
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from gee_agb.errors import ServiceError, SettingError
from gee_agb.files import home, staged
from gee_agb.throttle import unreachable

EMULATOR_VARIABLE = "EARTHENGINE_EMULATOR_HOST"
SIGN_IN_TIMEOUT_S = 30
SIGN_IN = (
    "Run `gee-agb auth --project YOUR-PROJECT`. If you have no account, add --catalog planetary to "
    "read open imagery. Or use your own files, with --scenes or --raster."
)


@dataclass(frozen=True)
class Account:
    project: str | None = None
    key: str | None = None  # the path of a service account's key

    def remember(self) -> None:
        lines = [
            f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
            for name, value in asdict(self).items()
            if value
        ]
        with staged(settings_path()) as temporary:
            temporary.write_text("".join(lines), encoding="utf-8")


def settings_path() -> Path:
    return home() / "settings.toml"


def remembered() -> Account:
    path = settings_path()
    if not path.exists():
        return Account()
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SettingError(f"{path} cannot be read ({error}). Run `gee-agb auth` again.") from None
    return Account(**{f.name: str(stored[f.name]) for f in fields(Account) if f.name in stored})


def emulator(variable: str) -> str | None:
    """The URL of a stand-in for a service, if the environment names one."""
    host = os.environ.get(variable, "").strip().rstrip("/")
    return (host if "://" in host else f"http://{host}") if host else None


def find_credentials(project: str | None = None) -> Any:
    """The credentials, with `project` as the one whose quota they spend."""
    from gee_agb.engines.earthengine.client import users_state

    theirs = users_state()
    found = theirs.credentials if theirs and theirs.credentials else _stored_credentials()
    # A project kept with a sign-in would otherwise override ours in every request's header.
    return found.with_quota_project(project) if project and found.quota_project_id else found


def _stored_credentials() -> Any:
    """A remembered key, the environment's, the user's sign-in, or Google's default credentials.

    Those are last, since Google's search ends by probing for a Compute Engine host, which is slow.
    """
    import ee
    import google.auth
    from google.oauth2.credentials import Credentials

    if key := remembered().key or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return credentials_from(Path(key))
    try:
        stored = ee.oauth.get_credentials_arguments()
    except (OSError, ValueError):
        stored = {}
    if stored.get("refresh_token"):
        return Credentials(None, **stored)
    try:
        # With no scopes named, as in Earth Engine's own client: Colab's sign-in has its own.
        return _scoped(google.auth.default()[0])
    except google.auth.exceptions.GoogleAuthError:
        raise ServiceError(f"You are not signed in to Earth Engine. {SIGN_IN}") from None


def credentials_from(key: Path) -> Any:
    """Those of a file of any kind that Google's tools write: a key, a workload identity, ..."""
    import google.auth

    try:
        stored = json.loads(key.expanduser().read_bytes())
        with warnings.catch_warnings():
            # It warns against files from strangers, and this one is the user's own.
            warnings.simplefilter("ignore", DeprecationWarning)
            return _scoped(google.auth.load_credentials_from_dict(stored)[0])
    except OSError as error:
        raise ServiceError(f"Cannot read the key {key}: {error.strerror}. {SIGN_IN}") from None
    except (ValueError, KeyError, TypeError, google.auth.exceptions.GoogleAuthError):
        # Not chained or quoted: the parser's message could hold part of the key.
        raise ServiceError(
            f"{key} is not a service account's JSON key, or any other Google credentials file. "
            "Create a key in the Cloud console."
        ) from None


def _scoped(credentials: Any) -> Any:
    import ee
    from google.auth import compute_engine
    from google.auth.credentials import with_scopes_if_required

    if isinstance(credentials, compute_engine.Credentials):  # its machine settles the scopes
        return credentials
    return with_scopes_if_required(credentials, ee.oauth.SCOPES)


def sign_in_as_user() -> None:
    """Open Google's consent page. The client stores the resulting token in its own folder."""
    is_in_colab = "google.colab" in sys.modules  # in the notebook itself, and not in its shell
    import ee
    import requests

    # Left to choose, the client runs gcloud wherever there is no display, installed or not.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ee.oauth.DISPLAY_VARIABLES))
    mode = "colab" if is_in_colab else "localhost:0" if has_display else "notebook"
    opener = urllib.request.OpenerDirector()
    opener.add_handler(_ThroughRequests())
    urllib.request.install_opener(opener)
    try:
        ee.Authenticate(force=True, auth_mode=mode)
    except requests.RequestException as error:
        raise unreachable("Google's sign-in", error) from None
    except ee.EEException as error:
        raise ServiceError(f"Signing in failed: {error}") from None
    finally:
        urllib.request.install_opener(None)


class _ThroughRequests(urllib.request.BaseHandler):
    """The client signs in with urllib, which as it uses it has no time limit and no SOCKS."""

    def default_open(self, request: urllib.request.Request) -> io.BytesIO:
        import requests

        form = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = requests.post(
            request.full_url,
            request.data,
            headers=form | dict(request.header_items()),
            timeout=SIGN_IN_TIMEOUT_S,
        )
        if not reply.ok:
            raise ServiceError(
                f"Google did not accept the code (status {reply.status_code}). Run `gee-agb auth` "
                "again, and paste the complete new code."
            )
        return io.BytesIO(reply.content)
