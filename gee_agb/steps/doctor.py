"""The `auth` and `doctor` steps."""

import platform
import tempfile
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import account
from gee_agb.engines.earthengine import catalog as probes
from gee_agb.engines.earthengine.faults import RESTRICTED_MODE
from gee_agb.engines.earthengine.session import Session
from gee_agb.engines.earthengine.storage import Location
from gee_agb.engines.settings import RunSettings
from gee_agb.errors import AgbError, SettingError
from gee_agb.files import PathLike
from gee_agb.parallel import run_tasks

CHECKS_AT_ONCE = 6


class Finding(NamedTuple):
    check: str
    passed: bool
    detail: str


def auth(project: str | None = None, *, key: PathLike | None = None) -> account.Account:
    """Sign in as yourself, or with a service account's key, and remember the project."""
    path = Path(key).expanduser().resolve() if key else None
    own_project = getattr(account.credentials_from(path), "project_id", None) if path else None
    project = project or own_project or account.remembered().project
    if not project:
        raise SettingError(
            "Give the Cloud project that is registered for Earth Engine, with --project ID."
        )
    if not path and not account.emulator(account.EMULATOR_VARIABLE):
        account.sign_in_as_user()
    chosen = account.Account(project, str(path) if path else None)
    chosen.remember()
    probes.registration(Session(project))
    return chosen


def doctor(
    project: str | None = None,
    *,
    bucket: str | None = None,
    live: bool = False,
    catalog: str | None = None,
) -> list[Finding]:
    """Check what a job needs, stopping at a failure that makes the rest pointless.

    `live` adds known-answer checks of the service, and tiny exports to an asset, to Drive and to
    any `bucket`. With a `catalog`, that route is checked in place of Earth Engine.
    """
    access = Access(RunSettings(project=project, bucket=bucket))
    libraries = ("gee-agb", "earthengine-api", "rasterio", "numba")
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    findings = [
        Finding(
            "versions", True, f"{versions}, Python {platform.python_version()}, {platform.system()}"
        )
    ]
    steps: dict[str, Callable[[], str]] = {
        "network": probes.reach,
        "credentials": _credentials,
        "project": lambda: access.session.project,
        "registration": lambda: _registration(access.session),
    }
    if catalog:
        from gee_agb.sources.stac.probes import probes as catalog_probes

        steps, live = catalog_probes(catalog), False
    if bucket:
        steps["bucket"] = lambda: _bucket(access, Location.parse(bucket))
    for step in steps.items():
        findings.append(_finding(step))
        if not findings[-1].passed:
            return findings
    if live:
        from gee_agb.steps.live_checks import live_checks

        findings += run_tasks("Checking", list(live_checks(access)), _finding, CHECKS_AT_ONCE)
    return findings


def _finding(step: tuple[str, Callable[[], str]]) -> Finding:
    name, check = step
    try:
        return Finding(name, True, check())
    except AgbError as error:
        return Finding(name, False, str(error))


def _registration(session: Session) -> str:
    state = probes.registration(session)
    return f"{state}. {RESTRICTED_MODE}" if session.is_restricted else state


def _credentials() -> str:
    if account.emulator(account.EMULATOR_VARIABLE):
        return f"none needed, since {account.EMULATOR_VARIABLE} is set"
    is_robot = getattr(account.find_credentials(), "service_account_email", None)
    return "a service account" if is_robot else "your own sign-in"


def _bucket(access: Access, folder: Location) -> str:
    place = folder / f"gee-agb-check-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as scratch:
        (sent := Path(scratch, "sent")).write_text("gee-agb")
        access.storage.upload(sent, place)
        access.storage.download(place, Path(scratch, "received"))
    access.storage.delete(place)
    return "can write, read and delete"
