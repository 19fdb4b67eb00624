"""Files as Azure and S3 serve them: one range at a time, and RFC 9110's conditions."""

import hashlib
import io
import os
import re
import time
from email.utils import formatdate, parsedate_to_datetime
from pathlib import Path, PurePosixPath

from tests.catalog_standin.messages import Reply, storage_error


class Files:
    def __init__(self):
        self.sources = {}  # by path: a Path, (bytes, time), or None for a file that has gone
        self.changes = {}  # by path: (requests still to pass, source)
        self.redirects = {}

    def put(self, path, source, after=0):
        if after:
            self.changes[path] = (after, source)
        else:
            self.changes.pop(path, None)
            self.sources[path] = (source, time.time()) if isinstance(source, bytes) else source

    def _source(self, path):
        if path in self.sources:
            return self.sources[path]
        name = PurePosixPath(path)
        for parent in name.parents:
            if isinstance(folder := self.sources.get(str(parent)), Path) and ".." not in name.parts:
                return folder / name.relative_to(parent)
        return None

    def _open(self, path):
        """The open file, its size, its time, and what tells its versions apart."""
        source = self._source(path)
        if path in self.changes:
            left, later = self.changes[path]
            self.put(path, later, left - 1)
        if isinstance(source, tuple):
            return io.BytesIO(source[0]), len(source[0]), source[1], source[1]
        if source and source.is_file():
            file = source.open("rb")
            stat = os.fstat(file.fileno())
            return file, stat.st_size, stat.st_mtime, (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        return None

    def answer(self, request, settings):
        path, azure = request.path, request.path.startswith("blob/")
        if path in self.redirects:
            return Reply(302, headers={"Location": self.redirects[path]})
        if any(path.startswith(f"s3/{bucket}/") for bucket in settings.requester_pays):
            message = "Anonymous users cannot invoke requests against Requester Pays buckets."
            return storage_error(403, "AccessDenied", message)
        if not (opened := self._open(path)):
            code, thing = ("BlobNotFound", "blob") if azure else ("NoSuchKey", "key")
            return storage_error(404, code, f"The specified {thing} does not exist.")
        file, size, modified, version = opened
        headers = {"Last-Modified": formatdate(modified, usegmt=True)}
        if settings.etags:
            headers["ETag"] = f'"{hashlib.sha256(repr(version).encode()).hexdigest()[:32]}"'
        reply = _unmet_condition(request.headers, headers, azure) or _part(
            request, settings, file, size, headers
        )
        if not reply.file:
            file.close()
        return reply


def _lists(header, etag):
    return bool({"*", etag} & {tag.strip() for tag in header.split(",")})


def _unmet_condition(asked, headers, azure):
    def changed_since(name):
        return parsedate_to_datetime(headers["Last-Modified"]) > parsedate_to_datetime(asked[name])

    if "If-Match" in asked:
        failed = not _lists(asked["If-Match"], headers.get("ETag"))
    else:
        failed = "If-Unmodified-Since" in asked and changed_since("If-Unmodified-Since")
    if failed:
        code = "ConditionNotMet" if azure else "PreconditionFailed"
        return storage_error(412, code, "A condition in the request's headers is not met.")
    if "If-None-Match" in asked:
        same = _lists(asked["If-None-Match"], headers.get("ETag"))
    else:
        same = "If-Modified-Since" in asked and not changed_since("If-Modified-Since")
    return Reply(304, headers=headers) if same else None


def _part(request, settings, file, size, headers):
    current = request.headers.get("If-Range") in (None, *headers.values())
    tiff = request.path.lower().endswith((".tif", ".tiff"))
    headers["Content-Type"] = "image/tiff" if tiff else "application/octet-stream"
    whole = Reply(200, headers=headers, file=file, span=range(size))
    if not settings.ranges:
        return whole
    headers["Accept-Ranges"] = "bytes"
    # Neither service takes several ranges in a request, and Azure takes none from the end.
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))
    if not match or not current or request.method == "HEAD":
        return whole
    first, last = match.groups()
    if first and not (last and int(last) < int(first)):
        span = range(int(first), min(int(last) + 1, size) if last else size)
    elif last and not first and not request.path.startswith("blob/"):
        span = range(max(size - int(last), 0), size)
    else:
        return whole
    if not span:
        reply = storage_error(416, "InvalidRange", "The range is outside the file.")
        reply.headers["Content-Range"] = f"bytes */{size}"
        return reply
    headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
    return Reply(206, headers=headers, file=file, span=span)
