"""Tell the service's errors apart: wait and repeat, split the work, or stop with the remedy."""

import re

from gee_agb.errors import ServiceError
from gee_agb.throttle import TooManyRequests, TransientError

TRIES_WHEN_OVERLOADED = 2

RESTRICTED_MODE = (
    "The project has used this month's free EECU-hours, so it is in restricted mode. Until the "
    "month ends, Earth Engine accepts only a few requests at once. To remove this limit, get a "
    "higher tier: https://developers.google.com/earth-engine/guides/noncommercial_tiers."
)
NO_BILLING = (
    "A bucket works only in a project that has a billing account. Turn billing on, or export with "
    "--to-asset or --drive. These need no billing account."
)


class Restricted(TooManyRequests):
    """The project is past its monthly quota."""


class Overloaded(TransientError):
    """The servers had no memory for the request. That may pass, or it may be the request's size."""


class QueueFull(ServiceError):
    """No task can start until others have finished."""


class TooBig(ServiceError):
    """The request must be split, since it would fail the same way again."""


class NotFound(ServiceError):
    """No such asset, or no right to read it."""


class AlreadyStarted(ServiceError):
    """An earlier request had this id. It may have started its task, or been refused."""


_TOO_BIG = (
    "memory limit exceeded",
    "out of memory",
    "computation timed out",
    "computed value is too large",
    "computation is too large",
    "pixel grid dimensions",
    "total request size",
    "object too large",
    "reprojection output too large",
)
_TOO_MANY = ("too many concurrent", "too many requests", "concurrency limit")
_TRANSIENT = ("internal error", "capacity exceeded")

_REGISTER = "Register the project at https://code.earthengine.google.com/register."
_REMEDIES = {
    "not registered": _REGISTER,
    "not signed up": _REGISTER,
    "billing account": NO_BILLING,
    "asset quota": "Delete assets that you no longer need, or export with --drive.",
    "space in google drive": "Make room in Google Drive, or export with --to-asset.",
    "has not been used in project": "Enable the Earth Engine API in the project's Cloud console.",
    "does not have required permission": (
        "The account needs the roles Earth Engine Resource Writer and Service Usage Consumer "
        "in the project."
    ),
    "projection could not be parsed": (
        "Earth Engine does not know some coordinate systems. Leave out --grid-crs and --grid-like, "
        "or give a UTM zone."
    ),
    "payload size exceeds": "Ask for fewer features, or give a simpler region.",
    "bucket": "Check that the bucket exists and that the account is a Storage Object Admin of it.",
}


def is_too_big(message: str) -> bool:
    return any(text in message.lower() for text in _TOO_BIG)


def classify(message: str, status: int | None = None) -> ServiceError:
    plain = message.lower()
    said = f"Earth Engine says: {message.rstrip('.')}."
    later = "Run the same command again later. Finished work is kept."
    if is_too_big(message):
        return TooBig(f"{said} Use fewer features or a shorter date range.")
    if "already started with the given request_id" in plain:
        return AlreadyStarted(said)
    if "restricted mode" in plain:
        return Restricted(f"{said} {RESTRICTED_MODE} {later}")
    if "too many tasks" in plain:
        return QueueFull(f"{said} {later}")
    if "memory capacity exceeded" in plain:
        return Overloaded(f"{said} {later}")
    if status in (408, 500, 502, 503, 504) or any(text in plain for text in _TRANSIENT):
        return TransientError(f"{said} {later}")
    if status == 429 or any(text in plain for text in _TOO_MANY):
        return TooManyRequests(f"{said} {later}")
    for text, remedy in _REMEDIES.items():
        if text in plain:
            return ServiceError(f"{said} {remedy}")
    if status == 404 or re.search("not found|does not exist", plain):
        return NotFound(said)
    if status == 401:
        return ServiceError(f"{said} Sign in again with `gee-agb auth`.")
    return ServiceError(said)
