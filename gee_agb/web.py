"""Requests to open services: catalogues, boundaries and the storage that holds their files.

An address that is stored or shown never holds a signature. It is added as each request is sent.
"""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from gee_agb.errors import ServiceError, SettingError
from gee_agb.throttle import Throttle, TooManyRequests, TransientError, unreachable

# Each may be replaced by the environment variable of its name, for a mirror or a stand-in.
ENDPOINTS = {
    "GEE_AGB_PLANETARY_URL": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "GEE_AGB_PLANETARY_TOKEN_URL": "https://planetarycomputer.microsoft.com/api/sas/v1/token",
    "GEE_AGB_EARTH_SEARCH_URL": "https://earth-search.aws.element84.com/v1",
    "GEE_AGB_BOUNDARIES_URL": "https://www.geoboundaries.org/api/current",
    "GEE_AGB_S3_URL": "https://{bucket}.s3.amazonaws.com",
    "GEE_AGB_GS_URL": "https://storage.googleapis.com",
}

CONNECTIONS = 24
TIMEOUTS_S = 15, 60  # to connect, and for each part of a reply
FIRST_CONTACTS = 5  # a host that has never answered is more likely mistyped or blocked than busy
RENEWALS, RENEW_BEFORE_S = 3, 300

_URL = re.compile(r"(?:/vsicurl/)?((?:https?|s3|gs)://.*)", re.IGNORECASE | re.DOTALL)
_SECRET = re.compile(r"(x-\w+-)?sig(nature)?|(\w+[-_])?token|(api[-_]?)?key|password", re.I)
# The rest of a signature by Azure, S3, Cloud Storage or CloudFront, which changes with it.
_WITH_SECRET = re.compile(r"x-\w+-.*|s[a-z]{1,4}|expires|policy|key-pair-id|\w*access\w*id", re.I)

_signed: dict[str, str] = {}  # addresses as the user gave them, by their unsigned form
_hosts: dict[tuple[str, ...], "_Host"] = {}
_tokens: dict[str, "_Token"] = {}
_lock = threading.Lock()


class Refused(ServiceError):
    """A status that says that asking again is no use."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def endpoint(variable: str) -> str:
    return (os.environ.get(variable, "").strip() or ENDPOINTS[variable]).rstrip("/")


def is_url(text: object) -> bool:
    return isinstance(text, str) and "://" in text and bool(_URL.fullmatch(text.strip()))


def address(typed: str) -> str:
    """The HTTP address that is stored for a URL. Only this process remembers any signature."""
    found = _URL.fullmatch(typed.strip())
    try:
        parts = urlsplit(found[1] if found else "")
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        shown = re.sub(r"\?.*|(?<=//)[^/]*@", "", typed)
        raise SettingError(
            f"{shown} is not a complete address. Give one such as https://host/a.tif."
        ) from None
    if parts.scheme in ("s3", "gs"):
        root = endpoint(f"GEE_AGB_{parts.scheme.upper()}_URL")
        root = root if "{bucket}" in root else root + "/{bucket}"
        return root.replace("{bucket}", parts.hostname) + quote(parts.path, safe="/{}")
    pairs = {pair: pair.partition("=")[0] for pair in parts.query.split("&")}
    if any(map(_SECRET.fullmatch, pairs.values())):
        pairs = {
            p: k
            for p, k in pairs.items()
            if not (_SECRET.fullmatch(k) or _WITH_SECRET.fullmatch(k))
        }
    whole = parts._replace(fragment="")
    plain = whole._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(pairs)).geturl()
    if plain != whole.geturl():
        _signed[plain] = whole.geturl()
    return plain


def beside(url: str, suffix: str) -> str:
    """The address of a file that differs from another only in its ending."""

    def changed(one: str) -> str:
        parts = urlsplit(one)
        return parts._replace(path=re.sub(r"\.[^./]*$", "", parts.path) + suffix).geturl()

    return address(changed(_signed.get(url, url)))


class UrlPath(type(Path())):  # type: ignore[misc]
    """A URL where a file's path is expected, for its name and for messages."""

    def __str__(self) -> str:
        return re.sub("^(https?):/", r"\1://", super().__str__().replace("\\", "/"))


def was_signed(url: str) -> bool:
    return url in _signed


def file_name(path: str) -> str:
    """The last part of a path or a URL."""
    return os.path.basename(unquote(urlsplit(path).path) if is_url(path) else path.rstrip("/\\"))  # noqa: PTH119


def request(
    url: str,
    method: str = "GET",
    *,
    headers: Mapping[str, str] | None = None,
    body: Any = None,
    token_url: str = "",
    most_bytes: float = float("inf"),
) -> Reply:
    """Send a request within its host's limit, and again after any passing fault.

    `token_url` gives the token that the address needs. A body beyond `most_bytes` is left unread.
    """
    with _lock:
        if (origin := urlsplit(url)[:2]) not in _hosts:
            _hosts[origin] = _Host(*origin)
        if token_url and token_url not in _tokens:
            _tokens[token_url] = _Token(token_url)
        host, token = _hosts[origin], _tokens.get(token_url)
    return host.send(_signed.get(url, url), method, headers or {}, body, token, most_bytes)


def get_json(url: str) -> Any:
    return as_json(request(url), url)


def as_json(reply: Reply, url: str) -> Any:
    try:
        return json.loads(reply.body)
    except ValueError:
        raise ServiceError(
            f"{url.partition('?')[0]} did not answer with JSON. Check the address. Your "
            "network may also need you to sign in first."
        ) from None


def forget() -> None:
    """Drop this process's connections, limits and tokens."""
    for kept in (_hosts, _tokens, _signed):
        kept.clear()


class _Host:
    def __init__(self, scheme: str, netloc: str) -> None:
        import requests

        self._name, self._throttle = netloc.rpartition("@")[2], Throttle()
        self._session = session = requests.Session()
        session.mount(f"{scheme}://", requests.adapters.HTTPAdapter(pool_maxsize=2 * CONNECTIONS))
        # Reading the environment takes longer than a request, so it is done once.
        self._settings = session.merge_environment_settings(
            f"{scheme}://{netloc}", {}, True, None, None
        )
        session.trust_env = False
        self._failed_contacts: float = 0

    def send(
        self,
        url: str,
        method: str,
        headers: Mapping[str, str],
        body: Any,
        token: "_Token | None",
        most_bytes: float,
    ) -> Reply:
        def once(refused: str | None = None, renewals: int = RENEWALS) -> Reply:
            # It is signed only now, since it may have waited for longer than a token lasts.
            query = token.query(refused) if token else ""
            signed = f"{url}{'&' if '?' in url else '?'}{query}" if query else url
            try:
                return self._send(signed, method, headers, body, most_bytes)
            except Refused as error:
                if not (token and renewals and error.status in (401, 403)):
                    raise
            return once(query, renewals - 1)

        return self._throttle.call(once)

    def _send(
        self, url: str, method: str, headers: Mapping[str, str], body: Any, most_bytes: float
    ) -> Reply:
        import requests
        import urllib3

        try:
            prepared = requests.Request(
                method, url, {"User-Agent": "gee-agb", **headers}, json=body
            )
            sent = self._session.send(prepared.prepare(), timeout=TIMEOUTS_S, **self._settings)
            with sent as response:
                self._failed_contacts = -float("inf")
                is_wanted = int(response.headers.get("Content-Length") or 0) <= most_bytes
                content = response.raw.read(decode_content=True) if is_wanted else b""
        except (requests.RequestException, urllib3.exceptions.HTTPError, OSError) as error:
            self._failed_contacts += not _was_dropped(error)
            # It is not chained to `error`, which quotes the signature.
            fault = unreachable(self._name, error, "doctor --catalog NAME")
            if self._failed_contacts >= FIRST_CONTACTS:
                self._failed_contacts = 0
                raise ServiceError(str(fault)) from None
            raise fault from None
        if (status := response.status_code) < 300:
            return Reply(status, response.headers, content)
        said = f"{self._name} answered {status} for {urlsplit(url).path}."
        if status == 429 or b"ServerBusy" in content or b"SlowDown" in content:
            raise TooManyRequests(f"{said} The server is busy. Run the same command again later.")
        if status in (408, 500, 502, 503, 504):
            raise TransientError(f"{said} Run the same command again later, and it will resume.")
        raise Refused(said, status)


def _was_dropped(error: BaseException) -> bool:
    """Whether the host took the connection and then closed it, which shows that it is there."""
    return any(type(cause).__name__ == "ProtocolError" for cause in error.args)


class _Token:
    """Planetary Computer's: a query for every file of a collection, which lasts about an hour."""

    def __init__(self, url: str) -> None:
        # A limit of its own, since the request that needs the token already holds a place.
        self._url, self._host = url, _Host(*urlsplit(url)[:2])
        self._query, self._renew_at, self._lock = "", 0.0, threading.Lock()

    def query(self, refused: str | None = None) -> str:
        with self._lock:
            if self._query == refused or time.time() >= self._renew_at:
                try:
                    reply = self._host.send(self._url, "GET", {}, None, None, float("inf"))
                    answer = as_json(reply, self._url)
                    left = datetime.fromisoformat(answer["msft:expiry"]).timestamp() - time.time()
                    self._query = answer["token"]
                except (KeyError, TypeError, ValueError):
                    raise ServiceError(f"{self._url} did not answer with a token.") from None
                except ServiceError as error:  # which must not pass for a fault of the file
                    raise ServiceError(f"Cannot get a token for the files. {error}") from None
                # If this machine's clock is fast, the token serves until it is refused.
                lasts = max(left - RENEW_BEFORE_S, left / 2) if left > 0 else RENEW_BEFORE_S
                self._renew_at = time.time() + lasts
            return self._query


def _without_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = re.sub(r"\?\S+", "?...", record.getMessage()), ()
    return True


# urllib3 logs whole addresses, for anyone who turns its messages on.
for _name in ("connection", "connectionpool", "poolmanager"):
    logging.getLogger(f"urllib3.{_name}").addFilter(_without_queries)
