"""The bytes of a file at a URL: fetched in the background, once, and kept in the disk cache."""

import hashlib
import os
import re
import threading
import uuid
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import Any

from gee_agb import web
from gee_agb.errors import ServiceError, SourceError
from gee_agb.files import staged
from gee_agb.geo.bands import LISTED
from gee_agb.geo.disk_cache import DiskCache, Span, cache_folder
from gee_agb.parallel import digest

HEAD = 1 << 14  # holds the header of most Cloud Optimized GeoTIFFs
LONGEST_REQUEST, WIDEST_GAP = 4 << 20, 1 << 12  # blocks so near each other come in one request
WHOLE_FILE = 64 << 20  # the most that is taken from a server that cannot send parts

LIST_AGAIN = "To search the catalogue again, add --set refresh=true."


def listed_stamp(time: datetime) -> str:
    return f"{LISTED}{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class RemoteFile:
    """One version of a file. Threads may share it."""

    def __init__(self, url: str, stamp: str, token_url: str, process: "_Process") -> None:
        self.url, self._stamp, self._token_url, self._process = url, stamp, token_url, process
        self.size, self.version, self._key = 0, "", ""  # once it is open
        self._lock = threading.Lock()
        self._opening: Future[None] | None = None
        self._spans: list[Span] = []  # on disk or on their way, in order of both their ends
        self._coming: dict[Span, Future[bytes]] = {}

    def open_soon(self) -> Future[None]:
        with self._lock:
            if self._opening is None or (self._opening.done() and self._opening.exception()):
                self._opening = self._process.submit(self._open)
            return self._opening

    def open(self) -> "RemoteFile":
        self.open_soon().result()
        return self

    def fetch(self, wanted: Iterable[Span]) -> None:
        """Start to download what is not here yet."""
        with self._lock:
            requests: list[Span] = []
            for start, end in sorted(set(wanted)):
                last = requests[-1] if requests else (0, -WIDEST_GAP - 1)
                if start - last[1] <= WIDEST_GAP and end - last[0] <= LONGEST_REQUEST:
                    requests[-1] = last[0], max(end, last[1])
                elif self._gaps(start, end):
                    requests.append((start, end))
            for start, end in requests:
                for gap in self._gaps(start, end):
                    self._ask_for(gap)

    def read(self, start: int, end: int) -> bytes:
        parts, end = [], min(end, self.size)
        while start < end:
            with self._lock:
                if not (span := self._holding(start)):
                    self._ask_for(span := self._gaps(start, max(end, start + HEAD))[0])
                coming, stop = self._coming.get(span), min(end, span[1])
            if coming:
                part: bytes | None = coming.result()[start - span[0] : stop - span[0]]
            else:
                part = self._process.cache.read(self._key, span, start, stop)
            if part is None:
                self._forget(span)
            else:
                parts.append(part)
                start = stop
        return b"".join(parts)

    def discard(self) -> None:
        """Drop what is kept of a file that could not be decoded, in case the disk is at fault."""
        self._process.cache.drop(self._key)

    def _holding(self, position: int) -> Span | None:
        before = bisect_right(self._spans, position, key=lambda span: span[0]) - 1
        return self._spans[before] if before >= 0 and self._spans[before][1] > position else None

    def _gaps(self, start: int, end: int) -> list[Span]:
        gaps, end = [], min(end, self.size)
        while start < end:
            if span := self._holding(start):
                start = span[1]
                continue
            after = bisect_right(self._spans, start, key=lambda span: span[0])
            following = self._spans[after][0] if after < len(self._spans) else end
            gaps.append((start, min(end, following, start + LONGEST_REQUEST)))
            start = gaps[-1][1]
        return gaps

    def _ask_for(self, span: Span) -> None:
        insort(self._spans, span)
        self._coming[span] = self._process.submit(
            partial(self._download, span), given_up=partial(self._forget, span)
        )

    def _forget(self, span: Span) -> None:
        with self._lock, suppress(ValueError):
            self._coming.pop(span, None)
            self._spans.remove(span)

    def _open(self) -> None:
        _, content = self._get((0, HEAD))
        # With no version to go by, what another run has kept may be stale.
        has_version = not self.version.endswith("@")
        self._key = digest(self.url, self.version if has_version else uuid.uuid4())
        cache, head = self._process.cache, (0, len(content))
        if head not in (kept := cache.spans(self._key)):
            cache.write(self._key, 0, content)
        for span in sorted({head, *kept}, key=lambda span: (span[0], -span[1])):
            if not self._spans or span[1] > self._spans[-1][1]:
                self._spans.append(span)

    def _download(self, span: Span) -> bytes:
        start, content = self._get(span)
        content = content[span[0] - start : span[1] - start]
        self._process.cache.write(self._key, span[0], content)
        with self._lock:
            self._coming.pop(span, None)
        return content

    def _get(self, span: Span) -> tuple[int, bytes]:
        """Bytes that include the span, and where they start."""
        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}", "Accept-Encoding": "identity"}
        try:
            reply = web.request(
                self.url, headers=headers, token_url=self._token_url, most_bytes=WHOLE_FILE
            )
        except web.Refused as error:
            raise refusal(self.url, error.status, self._stamp, self._token_url) from None
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        start, size = map(int, part.groups()) if part else (0, len(reply.body))
        if not part and (reply.status == 206 or not reply.body):
            raise SourceError(
                f"{self.url} is empty, or its server cannot send a part of it. Download the file, "
                "and give its path."
            )
        self._check_version(size, reply.headers)
        if start > span[0] or start + len(reply.body) < min(span[1], size):
            raise ServiceError(
                f"{self.url} was downloaded only in part. Run the same command again."
            )
        return start, reply.body

    def _check_version(self, size: int, headers: Any) -> None:
        changed_at = headers.get("Last-Modified", "")
        version = f"{size}@" + (headers.get("ETag") or changed_at).removeprefix("W/").strip('"')
        is_changed = version != (self.version or version)
        if self._stamp.startswith(LISTED):
            with suppress(ValueError):
                is_changed |= listed_stamp(parsedate_to_datetime(changed_at)) > self._stamp
            if is_changed:
                raise SourceError(f"{self.url} has changed since it was listed. {LIST_AGAIN}")
        elif is_changed or version != (self._stamp or version):
            raise SourceError(
                f"{self.url} changed while it was being read, so nothing was written. "
                "Run the command again."
            )
        self.size, self.version = size, version


def refusal(url: str, status: int, stamp: str = "", token_url: str = "") -> SourceError:
    is_listed = stamp.startswith(LISTED)
    if status in (404, 410):
        gone = "no longer exists" if stamp else "does not exist"
        return SourceError(f"{url} {gone}.{f' {LIST_AGAIN}' * is_listed}")
    if status == 416:
        return SourceError(f"{url} is empty, or has become shorter.{f' {LIST_AGAIN}' * is_listed}")
    advice = (
        "It must be public or signed. A signature is never stored, so give the signed address to "
        "each command."
    )
    if is_listed:
        advice = (
            "Run the command again later."
            if token_url
            else "The catalogue's files seem to need an account. Try --catalog planetary."
        )
    return SourceError(f"Access to {url} was refused (status {status}). {advice}")


class _Process:
    """What all of a process's threads share."""

    def __init__(self) -> None:
        self.cache = DiskCache()
        self.files: dict[tuple[str, str], RemoteFile] = {}
        self._waiting = deque[tuple[Callable[[], Any], Callable[[], None], Future[Any]]]()
        self._threads, self._lock = 0, threading.Lock()

    def submit(
        self, work: Callable[[], Any], given_up: Callable[[], None] = lambda: None
    ) -> Future[Any]:
        future = Future[Any]()
        with self._lock:
            self._waiting.append((work, given_up, future))
            if self._threads < web.CONNECTIONS:
                self._threads += 1
                # Not a ThreadPoolExecutor, whose threads would make Ctrl-C wait for their retries.
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                work, _, future = task = self._waiting.popleft()
            try:
                future.set_result(work())
            except Exception as error:  # raised again in the thread that wants the bytes
                failed = [task]
                if isinstance(error, ServiceError):  # each of the rest would wait out the outage
                    with self._lock:
                        failed += self._waiting
                        self._waiting.clear()
                for _, given_up, future in failed:
                    given_up()
                    future.set_exception(error)


_process: _Process | None = None
_lock = threading.Lock()


def remote_file(url: str, stamp: str = "", token_url: str = "") -> RemoteFile:
    """The file as it was when it got its stamp. With no stamp, it is the file as it is now."""
    global _process
    with _lock:
        process = _process = _process or _Process()
        file = process.files.get((url, stamp)) or RemoteFile(url, stamp, token_url, process)
        return process.files.setdefault((url, stamp), file) if stamp else file


def local_copy(url: str) -> Path:
    """A small file, whole. The copy is written again only when the file has changed."""
    try:
        content = web.request(url).body
    except web.Refused as error:
        raise refusal(url, error.status) from None
    version = hashlib.sha256(content).hexdigest()
    name = re.sub(r"[^\w. -]", "_", web.file_name(url))
    if not (path := cache_folder() / "copies" / digest(version) / name).exists():
        with staged(path) as temporary:
            temporary.write_bytes(content)
    return path


def forget() -> None:
    """Start as a new process would. What is on disk stays."""
    global _process
    _process = None
    web.forget()


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads or connections
    os.register_at_fork(after_in_child=forget)
