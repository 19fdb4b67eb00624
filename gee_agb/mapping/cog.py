"""Build a Cloud Optimized GeoTIFF from tiles that are compressed as they are made.

A tile is cut along the file's blocks, together with its share of each overview. A piece that fills
its block is already what the file will hold, so joining the tiles is mostly copying. Only blocks
that several tiles share are unpacked and packed again. GDAL writes the file's structure.
"""

import io
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from isal import isal_zlib

from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import Grid, Indices, Pixels, Window
from gee_agb.mapping.job import Tile
from gee_agb.mapping.manifest import Band
from gee_agb.parallel import on_threads
from gee_agb.progress import progress

SMALLEST_OVERVIEW = 512  # pixels along the longer side
LARGEST_CLASSIC_TIFF = 3 << 30  # bytes of tiles; the format ends at 4 GB
BLOCKS_AT_ONCE = 32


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
    start: int
    length: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.length)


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

    @property
    def block(self) -> int:
        """A block holds every band, and a reader must unpack it whole."""
        return 512 if len(self.bands) <= 8 else 256 if len(self.bands) <= 32 else 128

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
                part = values[:, *place.within(share)]
                pieces.append(
                    _deflate(_interleaved(part, block.shape if is_final else place.shape))
                )
                index.append([number, place, start, len(pieces[-1])])
                start += len(pieces[-1])
        sample = tile.sample and [one.tolist() for one in tile.sample]
        about = json.dumps([tile.counts, sample, index]).encode()
        content = b"".join([*pieces, about, len(about).to_bytes(8)])
        return content + isal_zlib.crc32(content).to_bytes(4)

    def join(self, parts: Sequence[Part], path: Path, threads: int) -> None:
        pieces: dict[tuple[int, int, int], list[Piece]] = defaultdict(list)
        for piece in (piece for part in parts for piece in part.pieces):
            row, col = piece.window.row // self.block, piece.window.col // self.block
            pieces[piece.level, row * self.block, col * self.block].append(piece)
        size = sum(piece.length for part in parts for piece in part.pieces)
        header = self._header(path.parent, is_big=size > LARGEST_CLASSIC_TIFF)
        # The smallest overview comes first, so that a viewer needs only the start of the file.
        blocks = [
            (number, block)
            for number, level in reversed(list(enumerate(self.levels)))
            for block in self._blocks(level.window)
        ]
        places: dict[int, list[tuple[int, int]]] = defaultdict(list)

        def content(item: tuple[int, Window]) -> bytes:
            number, block = item
            return self._block_content(number, block, pieces.get((number, *block[:2]), []))

        with path.open("wb") as file, progress("Joining the tiles", len(blocks)) as advance:
            file.write(header.getbuffer())
            for first in range(0, len(blocks), BLOCKS_AT_ONCE):
                batch = blocks[first : first + BLOCKS_AT_ONCE]
                for (number, _), data in zip(
                    batch, on_threads(batch, content, threads), strict=True
                ):
                    places[number].append((file.tell() + 4, len(data)))
                    # GDAL's header promises a block's size before it, and its last bytes after it.
                    file.writelines([len(data).to_bytes(4, "little"), data, data[-4:]])
                advance(len(batch))
            file.seek(0)
            file.write(_with_places(header, places).getbuffer())

    def _blocks(self, window: Window) -> list[Window]:
        """The blocks that a window touches, row by row."""
        side = self.block
        rows, cols = (range(start // side * side, end, side) for start, end in window.ranges)
        return [Window(row, col, side, side) for row in rows for col in cols if window.size]

    def _block_content(self, level: int, block: Window, pieces: list[Piece]) -> bytes:
        within = block.overlap(self.levels[level].window)
        assert within is not None
        if len(pieces) == 1 and pieces[0].window == within:
            return pieces[0].read()
        if not pieces and within == block:
            return self._empty_block
        values = self._blank(within)
        for piece in pieces:
            own = np.frombuffer(isal_zlib.decompress(piece.read()), "<f4")
            values[piece.window.within(block)] = own.reshape(*piece.window.shape, -1)
        return _deflate(values)

    def _blank(self, within: Window) -> Pixels:
        values = np.full((self.block, self.block, len(self.bands)), NODATA, "<f4")
        for band, value in enumerate(self.background):
            if value != NODATA:
                values[: within.height, : within.width, band] = value
        return values

    @cached_property
    def _empty_block(self) -> bytes:
        return _deflate(self._blank(Window(0, 0, self.block, self.block)))

    def _header(self, scratch: Path, is_big: bool) -> io.BytesIO:
        """All of the file but its pixels, which is what GDAL writes for a sparse, empty raster."""
        with tempfile.TemporaryDirectory(dir=scratch) as folder, rasterio.MemoryFile() as memory:
            paths = [Path(folder, f"{number}.vrt") for number in range(len(self.levels))]
            for level, path in zip(self.levels, paths, strict=True):
                overviews = paths[1:] if path == paths[0] else []
                path.write_bytes(tostring(self._empty_raster(level, overviews), encoding="utf-8"))
            options = {"blocksize": self.block, "bigtiff": "yes" if is_big else "no"}
            # Given no overviews, GDAL would add its own to a raster of more than one block.
            options["overviews"] = "force_use_existing" if len(paths) > 1 else "none"
            rasterio.shutil.copy(
                paths[0], memory.name, driver="COG", compress="deflate", sparse_ok=True, **options
            )
            return io.BytesIO(memory.read())

    def _empty_raster(self, level: Level, overviews: Sequence[Path]) -> Element:
        size = {"rasterXSize": str(len(level.cols)), "rasterYSize": str(len(level.rows))}
        root = Element("VRTDataset", size)
        SubElement(root, "SRS").text = self.grid.crs
        SubElement(root, "GeoTransform").text = ", ".join(map(repr, self.grid.affine.to_gdal()))
        for index, band in enumerate(self.bands, start=1):
            element = SubElement(root, "VRTRasterBand", dataType="Float32", band=str(index))
            SubElement(element, "NoDataValue").text = str(NODATA)
            SubElement(element, "Description").text = band.name
            SubElement(element, "UnitType").text = band.unit
            for path in overviews:
                overview = SubElement(element, "Overview")
                SubElement(overview, "SourceFilename", relativeToVRT="1").text = path.name
                SubElement(overview, "SourceBand").text = str(index)
        return root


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
    pieces = [Piece(level, Window(*window), path, *place) for level, window, *place in index]
    return Part(counts, share, pieces)


def _with_nodata(pixels: Pixels) -> Pixels:
    for plane in pixels:
        if np.fmin.reduce(plane, axis=None) < NODATA:
            np.copyto(plane, NODATA, where=np.isnan(plane))
        else:  # the same result, without a branch at every edge of the forest
            np.fmax(plane, NODATA, out=plane)
    return pixels


def _interleaved(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """With each pixel's bands side by side, padded to a shape."""
    values = np.empty((*shape, len(pixels)), "<f4")
    if shape != pixels.shape[1:]:
        values.fill(NODATA)
    for band, plane in enumerate(pixels):
        values[: plane.shape[0], : plane.shape[1], band] = plane
    return values


def _deflate(values: Pixels) -> bytes:
    """Ordinary deflate, which every GIS reads. ISA-L packs floats far faster than GDAL does."""
    return isal_zlib.compress(values.data, 1)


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
