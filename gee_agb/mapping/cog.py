"""Build a Cloud Optimized GeoTIFF from tiles that are compressed as they are made.

A tile is cut along the file's blocks, together with its share of each overview. A piece that fills
its block is already what the file will hold, so joining the tiles is mostly copying. Only blocks
that several tiles share are unpacked and packed again. Tifffile writes the structure.

Each band has its own blocks, so that a total or a viewer unpacks only the bands that it needs.
"""

import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import tifffile
from isal import isal_zlib

from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import Grid, Indices, Pixels, Window
from gee_agb.mapping.job import Tile
from gee_agb.mapping.manifest import Band
from gee_agb.parallel import on_threads
from gee_agb.progress import progress

BLOCK = 512
SMALLEST_OVERVIEW = 512  # pixels along the longer side
LARGEST_CLASSIC_TIFF = 3 << 30  # bytes of tiles; the format ends at 4 GB
BLOCKS_AT_ONCE = 32
PRIVATE_TAGS, GDAL_NODATA_TAG = 32768, 42113  # GeoTIFF's tags and GDAL's are all private

# By this note at the start of the file, GDAL knows a COG and can save requests when it reads one.
_PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
GDAL_LAYOUT = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%b" % (len(_PROMISES), _PROMISES)


class Level(NamedTuple):
    """The rows and columns of the grid that an overview shows.

    Each of its pixels is the one at its centre, since a mean would invent statuses and classes.
    """

    rows: Indices
    cols: Indices

    @property
    def window(self) -> Window:
        return Window(0, 0, len(self.rows), len(self.cols))

    def share_of(self, tile: Window) -> Window:
        top, bottom = np.searchsorted(self.rows, [tile.row, tile.row + tile.height]).tolist()
        left, right = np.searchsorted(self.cols, [tile.col, tile.col + tile.width]).tolist()
        return Window(top, left, bottom - top, right - left)

    def pick(self, tile: Window, pixels: Pixels) -> Pixels:
        top, left, height, width = self.share_of(tile)
        rows, cols = self.rows[top : top + height], self.cols[left : left + width]
        return pixels.take(rows - tile.row, axis=1).take(cols - tile.col, axis=2)


class Piece(NamedTuple):
    """The pixels that one tile has in one block, and where they lie in the tile's file."""

    level: int
    window: Window
    path: Path
    starts: Sequence[int]  # of each band, and then the end of the last

    def read(self, band: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.starts[band])
            return file.read(self.starts[band + 1] - self.starts[band])


class Part(NamedTuple):
    """A finished tile, as it is kept until the join."""

    counts: dict[str, int]
    sample: tuple[Indices, Pixels] | None
    pieces: list[Piece]


@dataclass(frozen=True)
class CogLayout:
    """Plain data, so that another process can pack tiles for the same file."""

    grid: Grid
    bands: tuple[Band, ...]
    background: tuple[float, ...]  # each band's value where no tile is made
    tags: tuple[tuple[str, str], ...] = ()

    @cached_property
    def levels(self) -> list[Level]:
        return list(_levels(*self.grid.window.shape))

    def pack(self, window: Window, tile: Tile) -> bytes:
        """The file of a tile: its pieces, then what `read_part` gives, then a checksum."""
        pixels, pieces, index, start = _with_nodata(tile.pixels), [], [], 0
        for number, level in enumerate(self.levels):
            share = level.share_of(window)
            values = level.pick(window, pixels) if number else pixels
            for block in self._blocks(share):
                place = share.overlap(block)
                assert place is not None
                is_final = place == block.overlap(level.window)
                shape = block.shape if is_final else place.shape
                planes = zip(values[:, *place.within(share)], self.background, strict=True)
                packed = [_deflate(_padded(plane, shape, fill)) for plane, fill in planes]
                starts = list(accumulate(map(len, packed), initial=start))
                index.append([number, place, starts])
                pieces += packed
                start = starts[-1]
        sample = tile.sample and [one.tolist() for one in tile.sample]
        about = json.dumps([tile.counts, sample, index]).encode()
        pieces += [about, len(about).to_bytes(8)]
        checksum = reduce(lambda so_far, piece: isal_zlib.crc32(piece, so_far), pieces, 0)
        return b"".join([*pieces, checksum.to_bytes(4)])

    def join(self, parts: Sequence[Part], path: Path, threads: int) -> None:
        pieces: dict[tuple[int, int, int], list[Piece]] = defaultdict(list)
        for piece in (piece for part in parts for piece in part.pieces):
            row, col = piece.window.row // BLOCK, piece.window.col // BLOCK
            pieces[piece.level, row * BLOCK, col * BLOCK].append(piece)
        size = sum(piece.starts[-1] - piece.starts[0] for part in parts for piece in part.pieces)
        header = self._header(is_big=size > LARGEST_CLASSIC_TIFF)
        # The smallest overview comes first, so that a viewer needs only the start of the file.
        blocks = [
            (number, band, block)
            for number, level in reversed(list(enumerate(self.levels)))
            for band in range(len(self.bands))
            for block in self._blocks(level.window)
        ]
        places: dict[int, list[tuple[int, int]]] = defaultdict(list)

        def content(item: tuple[int, int, Window]) -> bytes:
            number, band, block = item
            return self._block_content(number, band, block, pieces.get((number, *block[:2]), []))

        with path.open("wb") as file, progress("Joining the tiles", len(blocks)) as advance:
            file.write(header.getbuffer())
            for first in range(0, len(blocks), BLOCKS_AT_ONCE):
                batch = blocks[first : first + BLOCKS_AT_ONCE]
                for (number, _, _), data in zip(
                    batch, on_threads(batch, content, threads), strict=True
                ):
                    places[number].append((file.tell() + 4, len(data)))
                    # GDAL_LAYOUT promises a block's size before it, and its last bytes after it.
                    file.writelines([len(data).to_bytes(4, "little"), data, data[-4:]])
                advance(len(batch))
            file.seek(0)
            file.write(_with_places(header, places).getbuffer())

    def _blocks(self, window: Window) -> list[Window]:
        """The blocks that a window touches, row by row."""
        rows, cols = (range(start // BLOCK * BLOCK, end, BLOCK) for start, end in window.ranges)
        return [Window(row, col, BLOCK, BLOCK) for row in rows for col in cols if window.size]

    def _block_content(self, level: int, band: int, block: Window, pieces: list[Piece]) -> bytes:
        within = block.overlap(self.levels[level].window)
        assert within is not None
        if len(pieces) == 1 and pieces[0].window == within:
            return pieces[0].read(band)
        if not pieces:
            return _block_of(self.background[band])
        values = np.full(block.shape, self.background[band], "<f4")
        for piece in pieces:
            own = np.frombuffer(isal_zlib.decompress(piece.read(band)), "<f4")
            values[piece.window.within(block)] = own.reshape(piece.window.shape)
        return _deflate(values)

    def _header(self, is_big: bool) -> io.BytesIO:
        """All of the file but its pixels: a directory of empty blocks for each level."""
        header, tags, count = io.BytesIO(), self._geotiff_tags(), len(self.bands)
        with tifffile.TiffWriter(header, bigtiff=is_big, byteorder="<") as tiff:
            tiff.filehandle.write(GDAL_LAYOUT)
            for number, level in enumerate(self.levels):
                tiff.write(
                    iter([b""] * count * len(self._blocks(level.window))),
                    shape=(count, *level.window.shape)[count == 1 :],
                    dtype="<f4",
                    photometric="minisblack",
                    planarconfig="separate" if count > 1 else None,
                    tile=(BLOCK, BLOCK),
                    compression="adobe_deflate",
                    subfiletype=int(number > 0),  # 1 marks an overview
                    extratags=[tag for tag in tags if number == 0 or tag[0] == GDAL_NODATA_TAG],
                    metadata=None,
                    software=False,
                )
        return header

    def _geotiff_tags(self) -> list[Any]:
        """The place, band names, units, tags and nodata, as GDAL writes them for one pixel."""
        size = {"width": 1, "height": 1, "count": len(self.bands), "dtype": "float32"}
        place = {"crs": self.grid.crs, "transform": self.grid.affine, "endianness": "little"}
        with rasterio.MemoryFile() as memory:
            with memory.open(driver="GTiff", nodata=NODATA, **size, **place) as file:
                file.descriptions = [band.name for band in self.bands]
                file.units = [band.unit for band in self.bands]
                file.update_tags(**dict(self.tags))
            with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
                tags = [tag.astuple() for tag in tiff.pages.first.tags if tag.code >= PRIVATE_TAGS]
        # GDAL may end a text with a spare null, and warns of that when it reads it.
        return [
            (code, kind, count, value.rstrip(b"\0") if kind == tifffile.DATATYPE.ASCII else value)
            for code, kind, count, value, _ in tags
        ]


def read_part(path: Path, verify: bool = False) -> Part | None:
    """None for a tile that has yet to be made or, with `verify`, that a power cut has damaged."""
    try:
        if verify:
            content = memoryview(path.read_bytes())
            if len(content) < 12 or content[-4:] != isal_zlib.crc32(content[:-4]).to_bytes(4):
                return None
        with path.open("rb") as file:
            file.seek(-12, io.SEEK_END)
            length = int.from_bytes(file.read(8))
            file.seek(-12 - length, io.SEEK_END)
            counts, sample, index = json.loads(file.read(length))
    except FileNotFoundError:
        return None
    share = sample and (np.array(sample[0], np.int64), np.array(sample[1], np.float32))
    pieces = [Piece(level, Window(*window), path, starts) for level, window, starts in index]
    return Part(counts, share, pieces)


def _with_nodata(pixels: Pixels) -> Pixels:
    for plane in pixels:
        if np.fmin.reduce(plane, axis=None) < NODATA:
            np.copyto(plane, NODATA, where=np.isnan(plane))
        else:  # the same result, without a branch at every edge of the forest
            np.fmax(plane, NODATA, out=plane)
    return pixels


def _padded(plane: Pixels, shape: tuple[int, int], fill: float) -> Pixels:
    if shape == plane.shape:
        return np.ascontiguousarray(plane, "<f4")
    values = np.full(shape, fill, "<f4")
    values[: plane.shape[0], : plane.shape[1]] = plane
    return values


@cache
def _block_of(value: float) -> bytes:
    return _deflate(np.full((BLOCK, BLOCK), value, "<f4"))


def _deflate(values: Pixels) -> bytes:
    """Ordinary deflate, which every GIS reads. ISA-L packs floats far faster than GDAL does."""
    content, stream = values.data.cast("B"), isal_zlib.compressobj(1)
    # ISA-L starts a long stream by hashing its own address, so that the same pixels would now and
    # then give other bytes. It does not if a few bytes have gone before.
    start = stream.compress(content[:4]), stream.flush(isal_zlib.Z_SYNC_FLUSH)
    return b"".join([*start, stream.compress(content[4:]), stream.flush()])


def _with_places(header: io.BytesIO, places: dict[int, list[tuple[int, int]]]) -> io.BytesIO:
    """The header, told where each level's blocks lie and how long they are."""
    header.seek(0)
    with tifffile.TiffFile(header, mode="r+") as tiff:
        for number, page in enumerate(tiff.pages):
            assert isinstance(page, tifffile.TiffPage)
            offsets, lengths = zip(*places[number], strict=True)
            page.tags["TileOffsets"].overwrite(offsets)
            page.tags["TileByteCounts"].overwrite(lengths)
    return header


def _levels(height: int, width: int) -> Iterator[Level]:
    """The whole grid, then each overview at half the size of the last."""
    shape = np.array([height, width])
    while True:
        yield Level(_centres(shape[0], height), _centres(shape[1], width))
        if shape.max() <= SMALLEST_OVERVIEW:
            return
        shape = np.maximum(shape // 2, 1)


def _centres(count: int, length: int) -> Indices:
    return (2 * np.arange(count) + 1) * length // (2 * count)
