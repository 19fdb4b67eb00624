"""A GeoTIFF at a URL as a rasterio dataset. GDAL decodes it, but never makes a request itself."""

import atexit
import contextvars
import io
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from rasterio._path import _UnparsedPath
from rasterio._vsiopener import _opener_registration
from rasterio.abc import FileContainer
from rasterio.env import env_ctx_if_needed
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from gee_agb.errors import SourceError
from gee_agb.geo.disk_cache import Span
from gee_agb.geo.remote_files import HEAD, RemoteFile


class _Stream(io.RawIOBase):
    """An error cannot pass through GDAL, so it is put in `faults`, and GDAL gets no bytes."""

    def __init__(self, file: RemoteFile, faults: list[BaseException]) -> None:
        self._file, self._faults, self._position = file, faults, 0
        self._head = b""  # GDAL reads a header a few bytes at a time

    def readinto(self, buffer: Any) -> int:
        content = self.read((view := memoryview(buffer).cast("B")).nbytes)
        view[: len(content)] = content
        return len(content)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._position + size
        try:
            if self._faults:
                return b""
            if end <= HEAD:
                self._head = self._head or self._file.read(0, HEAD)
            content = self._head[start:end] if end <= HEAD else self._file.read(start, end)
        except BaseException as error:
            self._faults.append(error)
            return b""
        self._position += len(content)
        return content


class _Files(FileContainer):
    """One file system for all URLs. `rasterio.open(opener=...)` would add one to GDAL for each
    file, which is not safe while other threads open theirs."""

    def __init__(self) -> None:
        self.opening: dict[str, tuple[RemoteFile, list[BaseException]]] = {}
        self.context = contextvars.Context()  # in which alone rasterio knows the file system
        self._registration = _opener_registration("files/none", self)
        self.prefix = self.context.run(self._registration.__enter__).removesuffix("files/none")

    def open(self, path: str, mode: str = "r", **_: Any) -> _Stream:
        if path not in self.opening:
            raise FileNotFoundError(path)
        return _Stream(*self.opening[path])

    def size(self, path: str) -> int:
        return self.opening[path][0].size if path in self.opening else 0

    def isfile(self, path: str) -> bool:
        return path in self.opening

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return ["file.tif"]  # so that GDAL looks for no files beside it

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


_files = _Files()
_numbers = itertools.count()
_open: "weakref.WeakSet[UrlDataset]" = weakref.WeakSet()
_lock = threading.Lock()


class UrlDataset(DatasetReader):
    def __init__(self, file: RemoteFile, overview: int = 0) -> None:
        """`overview` is 0 for the file's own pixels, and 1 for its first overview."""
        self.file, self._context, self._faults = file, _files.context.copy(), list[BaseException]()
        self._spans: dict[tuple[int, int, int], Span] = {}
        self._busy = threading.Lock()
        name = f"{next(_numbers)}/file.tif"
        _files.opening[name] = file.open(), self._faults
        # Only GeoTIFF: a format such as VRT could send GDAL to any other address or local file.
        how = {"driver": "GTiff"} | ({"overview_level": overview - 1} if overview else {})
        path, start = _UnparsedPath(_files.prefix + name), super().__init__
        try:
            with env_ctx_if_needed():
                self._checked(self._context.run, start, path, sharing=False, **how)
        except RasterioError:
            file.discard()
            raise SourceError(
                f"{file.url} is damaged or is not a GeoTIFF. Only GeoTIFFs can be read "
                "from an address. Download it, and give its path."
            ) from None
        finally:
            del _files.opening[name]
        with _lock:
            _open.add(self)

    @property
    def name(self) -> str:
        return self.file.url

    def read(self, *what: Any, **how: Any) -> Any:
        return self._checked(super().read, *what, **how)

    def read_masks(self, *what: Any, **how: Any) -> Any:
        return self._checked(super().read_masks, *what, **how)

    def stream(self) -> _Stream:
        """The file's bytes. After a fault it gives none, and the dataset raises that fault."""
        return _Stream(self.file, self._faults)

    def block_span(self, index: int, row: int, col: int) -> Span:
        """Where a block of a band is in the file. An empty block may take no bytes."""
        if (key := (index, row, col)) not in self._spans:
            start, size = (
                int(self._checked(self.get_tag_item, f"BLOCK_{n}_{col}_{row}", "TIFF", index) or 0)
                for n in ("OFFSET", "SIZE")
            )
            self._spans[key] = start, start + size
        return self._spans[key]

    def fetch(self, index: int, blocks: Iterable[tuple[int, int]]) -> None:
        """Start to download some blocks of a band, which are given by row and column."""
        self.file.fetch([self.block_span(index, row, col) for row, col in blocks])

    @property
    def has_failed(self) -> bool:
        return bool(self._faults)

    def raise_fault(self) -> None:
        """GDAL goes on without a header or a block that it could not get. It must not be trusted
        after that, so the fault stays."""
        if self._faults:
            raise self._faults[0]

    def _checked(self, call: Callable[..., Any], *what: Any, **how: Any) -> Any:
        try:
            with self._busy:
                result = call(*what, **how)
        except RasterioError:
            self.raise_fault()
            self.file.discard()
            raise
        self.raise_fault()
        return result

    def close(self) -> None:
        self._faults.append(SourceError(f"{self.file.url} is closed."))
        if self._busy.acquire(timeout=2):  # at exit, an abandoned thread may still be reading
            try:
                if not self.closed:
                    self._context.run(super().close)
            finally:
                self._busy.release()

    def __exit__(self, kind: Any, *_: Any) -> None:
        try:
            if kind is None or issubclass(kind, SourceError):  # such as "has no coordinate system"
                self.raise_fault()
        finally:
            self.close()

    def __del__(self) -> None:
        self.close()


@atexit.register
def _close_all() -> None:
    """GDAL would otherwise close them itself, by calling a Python that has already ended."""
    for dataset in list(_open):
        dataset.close()
