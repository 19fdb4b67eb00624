"""Tell the service's errors apart: wait and repeat, split the work, or stop with the remedy."""

import logging
import re
from collections.abc import Callable
from typing import TypeVar

import stamina

from gee_agb.errors import ServiceError

log = logging.getLogger(__name__)

T = TypeVar("T")

# Waits double up to a minute, so an outage of about five minutes is ridden out.
ATTEMPTS = 12
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 60.0


class TransientError(ServiceError):
    """The same request may succeed later."""


class TooBig(ServiceError):
    """The request must be split, since it would fail the same way again."""


class NotFound(ServiceError):
    """No such asset, or no right to read it."""


class AlreadyStarted(ServiceError):
    """An earlier request with this id did start its task."""


_TOO_BIG = (
    "memory limit exceeded",
    "out of memory",
    "computation timed out",
    "computed value is too large",
    "computation is too large",
    "pixel grid dimensions",
    "total request size",
)
_TRANSIENT = (
    "too many concurrent",
    "too many requests",
    "too many tasks",
    "internal error",
    "capacity exceeded",
)

_REMEDIES = {
    "not registered to use earth engine": (
        "Register the project at https://code.earthengine.google.com/register."
    ),
    "has not been used in project": "Enable the Earth Engine API in the project's Cloud console.",
    "does not have required permission": (
        "The account needs the roles Earth Engine Resource Writer and Service Usage Consumer "
        "in the project."
    ),
    "projection could not be parsed": (
        "It lacks some CRSs. Leave out --grid-crs and --grid-like, or name a UTM zone."
    ),
    "payload size exceeds": "Ask for fewer features, or give a simpler region.",
    "bucket": "Check that the bucket exists and that the account is a Storage Object Admin of it.",
}


def is_too_big(message: str) -> bool:
    return any(text in message.lower() for text in _TOO_BIG)


def classify(message: str, status: int | None = None) -> ServiceError:
    plain = message.lower()
    said = f"Earth Engine says: {message.rstrip('.')}."
    if is_too_big(message):
        return TooBig(f"{said} Use fewer features or a shorter date range.")
    if "already started with the given request_id" in plain:
        return AlreadyStarted(said)
    if status in (408, 429, 500, 502, 503, 504) or any(text in plain for text in _TRANSIENT):
        return TransientError(f"{said} Run the same command later; finished work is kept.")
    for text, remedy in _REMEDIES.items():
        if text in plain:
            return ServiceError(f"{said} {remedy}")
    if status == 404 or re.search("not found|does not exist", plain):
        return NotFound(said)
    if status == 401:
        return ServiceError(f"{said} Sign in again with `gee-agb auth`.")
    return ServiceError(said)


def unreachable(service: str, error: Exception) -> TransientError:
    # Only the kind of fault is shown: its text can hold a proxy's password.
    return TransientError(
        f"Cannot reach {service} ({type(error).__name__}). Check the connection, set HTTPS_PROXY "
        "if you need a proxy, and run the same command again; `gee-agb doctor` tests each step."
    )


def with_retries(request: Callable[[], T], attempts: int = ATTEMPTS) -> T:
    """The one policy for repeating requests, Cloud Storage's too."""
    stamina.instrumentation.set_on_retry_hooks([_note_retry])
    repeat = stamina.RetryingCaller(
        attempts=attempts,
        timeout=None,
        wait_initial=FIRST_WAIT_S,
        wait_max=LONGEST_WAIT_S,
        wait_jitter=FIRST_WAIT_S,
    )
    return repeat(TransientError, request)


def _note_retry(details: stamina.instrumentation.RetryDetails) -> None:
    if details.wait_for > 5:
        cause = str(details.caused_by).split(". ")[0]
        log.info("%s. Trying again in %.0f s.", cause, details.wait_for)
