"""Short cuts to a file's stored numbers, for the two layouts in which most imagery comes.

Each gives exactly what GDAL's `read` gives. GDAL still opens the file, and says what it means.
"""

import logging
import shutil
import struct
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import IO, Any

import numpy as np
from isal import igzip_lib
from numpy.typing import NDArray

from gee_agb.geo.grid import Window

THREAD_BYTES = 64 << 20  # every band of one tile, for files that store their bands together
SMALLEST_INFLATED = 128 * 128  # pixels in a block; GDAL goes through smaller ones sooner
KINDS = ("uint8", "uint16", "int16")
MOST_KEPT = 16 << 30  # bytes, and never more than a quarter of the free disk

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it warns of tags that GDAL reads


def blocks_under(window: Window, shape: tuple[int, int]) -> Iterator[tuple[int, int, Window]]:
    """The row, the column and the pixels of each block that a window touches."""
    (height, width), ((top, bottom), (left, right)) = shape, window.ranges
    rows, cols = (
        range(top // height, -(-bottom // height)),
        range(left // width, -(-right // width)),
    )
    for row, col in product(rows, cols):
        yield row, col, Window(row * height, col * width, height, width)


class Inflated:
    """The blocks that one thread has inflated from the file that it read last."""

    def __init__(self) -> None:
        self.file: object = None
        self.blocks = OrderedDict[int, NDArray[Any]]()


class DeflatedTiff:
    """A tiled GeoTIFF of whole numbers with deflate, as catalogues and agencies serve scenes.

    GDAL copies each pixel three times on its way out. It is also ten times slower for the
    Sentinel-2 files that have 15 bits a pixel.
    """

    def __init__(self, page: Any, stream: Callable[[], Any], inflated: Inflated) -> None:
        self._stream, self._inflated = stream, inflated
        self._spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        self._shape: tuple[int, int] = page.tilelength, page.tilewidth
        self._counts = (
            -(-page.imagelength // page.tilelength),
            -(-page.imagewidth // page.tilewidth),
        )
        self._dtype, self._bits, self._is_differenced = (
            page.dtype,
            page.bitspersample,
            page.predictor == 2,
        )
        self._samples = page.samplesperpixel if page.planarconfig == 1 else 1
        self._row_bytes = -(-page.tilewidth * self._samples * self._bits // 8)

    @classmethod
    def of(
        cls, dataset: Any, level: int, stream: Callable[[], Any], inflated: Inflated
    ) -> "DeflatedTiff | None":
        """None for any other layout. `level` counts overviews, and is 0 for the file itself."""
        import tifffile

        height, width = dataset.block_shapes[0]
        if dataset.driver != "GTiff" or height * width < SMALLEST_INFLATED:
            return None
        odd_header = suppress(tifffile.TiffFileError, struct.error, ValueError, IndexError)
        with odd_header, stream() as file, tifffile.TiffFile(file) as tiff:
            page: Any = tiff.pages[level]
            is_whole_bytes = page.dtype in KINDS and page.bitspersample == 8 * page.dtype.itemsize
            is_packed = page.dtype == "uint16" and page.predictor == dataset.count == 1
            if (
                page.offset == int(dataset.get_tag_item("IFD_OFFSET", "TIFF", 1) or 0)
                and page.tile == (height, width)
                and page.compression in (8, 32946)  # the two codes for deflate
                and tiff.byteorder == "<"
                and page.dtype == dataset.dtypes[0]
                and page.samplesperpixel == dataset.count
                and (is_packed or (is_whole_bytes and page.predictor in (1, 2)))
            ):
                return cls(page, stream, inflated)
        return None

    def read(self, index: int, window: Window) -> NDArray[Any] | None:
        """None if a block is empty or damaged. GDAL then fills it, or says what is wrong."""
        from gee_agb.kernels.scene_pixels import copy_bits, copy_samples

        out = np.empty(window.shape, f"u{self._dtype.itemsize}")
        plane, sample = divmod(index - 1, self._samples)
        with self._stream() as file:
            for row, col, pixels in blocks_under(window, self._shape):
                number = (plane * self._counts[0] + row) * self._counts[1] + col
                block = self._block(file, number)
                if block is None or (part := pixels.overlap(window)) is None:
                    return None
                place = tuple(span.start for one in (pixels, window) for span in part.within(one))
                if self._bits % 8:
                    copy_bits(block, self._bits, place, part.shape, out)
                else:
                    numbers = block.view(out.dtype).reshape(*self._shape, self._samples)
                    copy_samples(numbers, sample, self._is_differenced, place, part.shape, out)
                if self._samples == 1 and part == pixels:  # it will not be asked for again
                    self._inflated.blocks.pop(number, None)
        return out.view(self._dtype)

    def _block(self, file: IO[bytes], number: int) -> NDArray[np.uint8] | None:
        blocks, size = self._inflated.blocks, self._shape[0] * self._row_bytes
        if self._inflated.file is not self:
            self._inflated.file = self
            blocks.clear()
        if number not in blocks and number < len(self._spans):
            file.seek(self._spans[number][0])
            stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
            with suppress(igzip_lib.IsalError):  # type: ignore[arg-type]
                content = stream.decompress(file.read(self._spans[number][1]), size + 1)
                if stream.eof and len(content) == size:  # and so its checksum was right
                    blocks[number] = np.frombuffer(content, np.uint8).reshape(-1, self._row_bytes)
            if len(blocks) > max(THREAD_BYTES // size, 1):
                blocks.popitem(last=False)
        return blocks.get(number)


class KeptBlocks:
    """Blocks of JPEG 2000, which takes fifty times as long to unpack as deflate does.

    Several tiles of a job need each block. So it is unpacked once, and kept in a temporary file
    that all threads share. When that is full, the newest blocks overwrite the oldest.
    """

    def __init__(self) -> None:
        self._starts: dict[Hashable, int] = {}  # counted in all the bytes ever written
        self._written = 0
        self._lock, self._unpacking = threading.Lock(), dict[Hashable, threading.Lock]()

    def read(self, dataset: Any, index: int, window: Window) -> NDArray[Any]:
        out, whole = np.empty(window.shape, dataset.dtypes[0]), Window(0, 0, *dataset.shape)
        for _, _, pixels in blocks_under(window, dataset.block_shapes[0]):
            block, part = pixels.overlap(whole), pixels.overlap(window)
            assert block is not None and part is not None
            key, (rows, cols) = (dataset.name, index, block), part.within(block)
            with self._unpacking.setdefault(key, threading.Lock()):
                lines = np.empty((part.height, block.width), out.dtype)
                if not self._take(key, rows.start * lines[0].nbytes, lines):
                    self._keep(key, values := dataset.read(index, window=block.ranges))
                    lines = values[rows]
            out[part.within(window)] = lines[:, cols]
        return out

    @cached_property
    def _room(self) -> int:
        return min(MOST_KEPT, shutil.disk_usage(tempfile.gettempdir()).free // 4)

    @cached_property
    def _file(self) -> Any:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _take(self, key: Hashable, skip: int, lines: NDArray[Any]) -> bool:
        with self._lock:
            if key not in self._starts or self._starts[key] < self._written - self._room:
                return False
            self._file.seek(self._starts[key] % self._room + skip)
            return bool(self._file.readinto(lines) == lines.nbytes)

    def _keep(self, key: Hashable, values: NDArray[Any]) -> None:
        with self._lock:
            if values.nbytes <= self._room:
                if (left := self._room - self._written % self._room) < values.nbytes:
                    self._written += left
                self._file.seek(self._written % self._room)
                self._file.write(values)
                self._starts[key] = self._written
                self._written += values.nbytes
