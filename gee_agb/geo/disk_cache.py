"""Downloaded pieces of files, kept on disk up to a limit. Processes may share the folder."""

import os
import re
import threading
import uuid
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from gee_agb.errors import OutputError, SettingError

FOLDER_VARIABLE, LIMIT_VARIABLE, LIMIT_GB = "GEE_AGB_CACHE", "GEE_AGB_CACHE_GB", 10
SLACK = 0.1  # of the limit: so much is freed at once, and written before the next look

Span = tuple[int, int]  # the first byte, and the one after the last

_PIECE = re.compile(r"(\d+)-(\d+)(\.[0-9a-f]{32})?")  # with an ending until it is whole


def cache_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("gee-agb")).expanduser()


def cache_limit() -> float:
    """In bytes."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(LIMIT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise SettingError(
        f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 50, and not '{text}'."
    )


class DiskCache:
    """Each version of a file has a key. The pieces that were used longest ago go first."""

    def __init__(self) -> None:
        self._folder, self.limit = cache_folder() / "pieces", cache_limit()
        self._room, self._lock = 0.0, threading.Lock()

    def spans(self, key: str) -> list[Span]:
        names = os.listdir(folder) if (folder := self._folder / key).is_dir() else []  # noqa: PTH208
        found = (_PIECE.fullmatch(name) for name in names)
        return sorted((int(one[1]), int(one[2])) for one in found if one and not one[3])

    def read(self, key: str, span: Span, start: int, end: int) -> bytes | None:
        """Some bytes of a piece, or None if it is no longer there."""
        path = f"{self._folder}/{key}/{span[0]}-{span[1]}"
        with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
            file.seek(start - span[0])
            if len(content := file.read(end - start)) == end - start:
                os.utime(path)
                return content
        return None

    def write(self, key: str, start: int, content: bytes) -> None:
        if len(content) > self.limit:
            return
        path = self._folder / key / f"{start}-{start + len(content)}"
        temporary = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            self._make_room(len(content))
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # another process has just made room
                temporary.write_bytes(content)
                temporary.replace(path)
        except OSError as error:
            raise OutputError(
                f"Cannot keep downloads in {self._folder}: {error.strerror or error}. Set "
                f"{FOLDER_VARIABLE} to another folder, or {LIMIT_VARIABLE} to a smaller size."
            ) from None

    def drop(self, key: str) -> None:
        for start, end in self.spans(key):
            with suppress(OSError):
                (self._folder / key / f"{start}-{end}").unlink()

    def _make_room(self, size: int) -> None:
        with self._lock:
            if self._room < size:
                self._room = max(SLACK * self.limit, size)
                self._shrink_to(self.limit - self._room)
            self._room -= size

    def _shrink_to(self, most: float) -> None:
        pieces = []
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                if _PIECE.fullmatch(path.name):
                    pieces.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in pieces)
        for _, size, path in sorted(pieces):
            if total <= most:
                break
            total -= size
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # only if it is empty
