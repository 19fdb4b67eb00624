"""Who is asking. Keys stay in their own files; only their paths are remembered."""

import json
import os
import sys
import tomllib
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from gee_agb.errors import ServiceError, SettingError
from gee_agb.files import home, staged

EMULATOR_VARIABLE = "EARTHENGINE_EMULATOR_HOST"
SIGN_IN = (
    "Run `gee-agb auth --project YOUR-PROJECT`, or work from local files with --scenes or --raster."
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
    """A remembered key, the environment's, or the user's sign-in.

    Google's own search ends by probing for a Compute Engine host, which stalls on a laptop.
    """
    import ee
    from google.oauth2.credentials import Credentials

    if key := remembered().key or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return credentials_from(Path(key))
    try:
        stored = ee.oauth.get_credentials_arguments()
    except (OSError, ValueError):
        stored = {}
    if stored.get("refresh_token"):
        return Credentials(None, **stored)
    for folder in (Path.home() / ".config", Path(os.environ.get("APPDATA", Path.home()))):
        if (gcloud := folder / "gcloud" / "application_default_credentials.json").exists():
            return credentials_from(gcloud)
    raise ServiceError(f"You are not signed in to Earth Engine. {SIGN_IN}")


def credentials_from(key: Path) -> Any:
    import ee
    from google.oauth2 import credentials, service_account

    try:
        stored = json.loads(key.expanduser().read_bytes())
        if stored["type"] == "authorized_user":
            return credentials.Credentials.from_authorized_user_info(stored)
        return service_account.Credentials.from_service_account_info(stored, scopes=ee.oauth.SCOPES)
    except OSError as error:
        raise ServiceError(f"Cannot read the key {key}: {error.strerror}. {SIGN_IN}") from None
    except (ValueError, KeyError, TypeError):
        # Not chained or quoted: the parser's message could hold part of the key.
        raise ServiceError(
            f"{key} is not a service account's JSON key. Create one in the Cloud console."
        ) from None


def sign_in_as_user() -> None:
    """Open Google's consent page. The client stores the resulting token in its own folder."""
    import ee

    # Left to choose, the client runs gcloud wherever there is no display, installed or not, and
    # in Colab it stores no token.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ee.oauth.DISPLAY_VARIABLES))
    is_local = has_display and not ee.oauth.in_colab_shell()
    try:
        ee.Authenticate(force=True, auth_mode="localhost:0" if is_local else "notebook")
    except ee.EEException as error:
        raise ServiceError(f"Signing in failed: {error}") from None
