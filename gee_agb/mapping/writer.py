"""Write a Cloud Optimized GeoTIFF tile by tile. Finished tiles survive an interruption.

A part holds its tile and, below it, the tile's share of each overview. Picking those out while
the tile is in memory halves the time that GDAL would take to make the finished file.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from gee_agb import __version__
from gee_agb.errors import OutputError, SourceError
from gee_agb.files import (
    PathLike,
    check_spelling,
    not_ours,
    refuse_others_picture,
    refuse_overwrite,
    staged,
    work_folder,
)
from gee_agb.geo.bands import NODATA, BandFile
from gee_agb.geo.grid import Grid, Indices, Pixels, Window
from gee_agb.geo.rasters import files_behind, gdal_cache
from gee_agb.mapping.job import Share, Tile
from gee_agb.mapping.manifest import Band, Manifest, manifest_path, sample_path
from gee_agb.parallel import checkpoint, digest, run_tasks, run_watched

SMALLEST_OVERVIEW = 512  # pixels along the longer side
BLOCK = 256
COUNT = "count_"  # the start of the tags that hold a tile's counts

log = logging.getLogger(__name__)

COG = {
    "driver": "COG",
    "compress": "deflate",  # the one that every GIS reads
    "level": 1,  # and no predictor, which costs half as much again and enlarges composites
    "overview_resampling": "nearest",  # as in the parts
    "bigtiff": "if_safer",
}


class Level(NamedTuple):
    """The rows and columns of the grid that an overview shows.

    Each of its pixels is the one at its centre, since a mean would invent statuses and classes.
    """

    rows: Indices
    cols: Indices

    def share_of(self, tile: Window) -> Window:
        top, bottom = np.searchsorted(self.rows, [tile.row, tile.row + tile.height]).tolist()
        left, right = np.searchsorted(self.cols, [tile.col, tile.col + tile.width]).tolist()
        return Window(top, left, bottom - top, right - left)

    def pick(self, tile: Window, pixels: Pixels) -> Pixels:
        top, left, height, width = self.share_of(tile)
        rows, cols = self.rows[top : top + height], self.cols[left : left + width]
        return pixels.take(rows - tile.row, axis=1).take(cols - tile.col, axis=2)


class Parts:
    def __init__(self, folder: Path, grid: Grid, bands: Sequence[Band]) -> None:
        self._folder, self._grid, self._bands = folder, grid, bands
        self._levels = list(_levels(*grid.window.shape))

    def path(self, tile: Window) -> Path:
        return self._folder / f"{tile.name}.tif"

    def store(self, tile: Window, pixels: Pixels, counts: dict[str, int]) -> None:
        """`pixels` hold NODATA where they have none."""
        stacked = self._stacked(tile)
        with rasterio.MemoryFile() as memory:
            with memory.open(
                driver="GTiff",
                dtype="float32",
                count=len(pixels),
                height=sum(share.height for _, share in stacked),
                width=tile.width,
                transform=self._grid.part(tile).affine,
                interleave="band",
                tiled=True,
                blockxsize=BLOCK,
                blockysize=min(BLOCK, -(-tile.height // 16) * 16),
                sparse_ok=True,
                compress="zstd",
                zstd_level=1,
            ) as part:
                part.write(pixels, window=((0, tile.height), (0, tile.width)))
                for level, (top, share) in zip(self._levels[1:], stacked[1:], strict=True):
                    if share.size:
                        below = (top, top + share.height), (0, share.width)
                        part.write(level.pick(tile, pixels), window=below)
                part.update_tags(**{COUNT + name: n for name, n in counts.items()})
            # Python writes the bytes, since GDAL can close a file on a full disk without a word.
            with staged(self.path(tile)) as temporary:
                content = bytes(memory.getbuffer())
                temporary.write_bytes(content + _checksum(content))  # GDAL ignores what follows

    def counts(self, tile: Window) -> dict[str, int] | None:
        """Those stored with a tile, or None if it has yet to be made or is damaged."""
        try:
            content = self.path(tile).read_bytes()
            if content[-4:] != _checksum(content[:-4]):  # as after a power cut
                return None
            with rasterio.open(self.path(tile)) as part:
                tags = part.tags()
        except (OSError, RasterioError):
            return None
        return {key.removeprefix(COUNT): int(n) for key, n in tags.items() if key.startswith(COUNT)}

    def mosaic(self, tiles: Sequence[Window]) -> Path:
        """Write the virtual raster of these tiles, with its overviews."""
        paths = [self._folder / f"level{number}.vrt" for number in range(len(self._levels))]
        stacked = {tile: self._stacked(tile) for tile in tiles}
        for number, level in enumerate(self._levels):
            root = self._level(level, {tile: places[number] for tile, places in stacked.items()})
            if number == 0:
                self._describe(root, paths[1:])
            paths[number].write_bytes(tostring(root, encoding="utf-8"))
        return paths[0]

    def _stacked(self, tile: Window) -> list[tuple[int, Window]]:
        """For each level, the row of the part at which the tile's share starts, and that share."""
        shares = [level.share_of(tile) for level in self._levels]
        tops = np.cumsum([0, *(share.height for share in shares[:-1])]).tolist()
        return list(zip(tops, shares, strict=True))

    def _level(self, level: Level, places: dict[Window, tuple[int, Window]]) -> Element:
        size = {"rasterXSize": str(len(level.cols)), "rasterYSize": str(len(level.rows))}
        root = Element("VRTDataset", size)
        for index in range(1, len(self._bands) + 1):
            band = SubElement(root, "VRTRasterBand", dataType="Float32", band=str(index))
            SubElement(band, "NoDataValue").text = str(NODATA)
            for tile, (top, share) in places.items():
                if share.size:
                    source = _source(band, "SimpleSource", self.path(tile), index)
                    size = {"xSize": str(share.width), "ySize": str(share.height)}
                    SubElement(source, "SrcRect", size, xOff="0", yOff=str(top))
                    SubElement(source, "DstRect", size, xOff=str(share.col), yOff=str(share.row))
        return root

    def _describe(self, root: Element, overviews: Sequence[Path]) -> None:
        for index, (band, element) in enumerate(zip(self._bands, root, strict=True), start=1):
            SubElement(element, "Description").text = band.name
            SubElement(element, "UnitType").text = band.unit
            for path in overviews:
                _source(element, "Overview", path, index)
        SubElement(root, "SRS").text = self._grid.crs
        transform = self._grid.affine.to_gdal()
        SubElement(root, "GeoTransform").text = ", ".join(map(repr, transform))


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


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


def _source(band: Element, tag: str, path: Path, index: int) -> Element:
    source = SubElement(band, tag)
    SubElement(source, "SourceFilename", relativeToVRT="1").text = path.name
    SubElement(source, "SourceBand").text = str(index)
    return source


def check_raster_name(out: PathLike) -> None:
    if Path(out).suffix.lower() not in (".tif", ".tiff") or Path(out).is_dir():
        raise OutputError(f"Rasters are written as GeoTIFF, so give {out} the ending .tif.")
    check_spelling(out)


class RasterWriter:
    def __init__(self, out: Path, manifest: Manifest, folder: Path) -> None:
        self.folder = folder
        self._out, self._manifest = out, manifest
        self._parts = Parts(folder, manifest.stack.grid, manifest.bands)
        self._tiles: list[Window] = []
        self._counts = Counter[str]()

    def fill(
        self, shape: tuple[int, int], make: Callable[[Window], Tile], threads: int
    ) -> list[Share]:
        """Make each tile that an earlier run has not. Returns their shares of the job's sample."""
        self._tiles = list(self._manifest.stack.grid.window.tiles(*shape))
        kept = {t: counts for t in self._tiles if (counts := self._parts.counts(t)) is not None}
        if kept:
            log.info("Resuming: %d of %d tiles were already made.", len(kept), len(self._tiles))
        label = f"Making {self._out.name}"
        to_do = [tile for tile in self._tiles if tile not in kept]
        with gdal_cache(threads):
            made = run_tasks(label, to_do, lambda t: self._store(t, make(t)), threads, len(kept))
        for counts in (*kept.values(), *(tile.counts for tile in made)):
            self._counts.update(counts)
        return [tile.sample for tile in made if tile.sample]

    def finish(self, threads: int, sidecars: Callable[[Path], None]) -> Manifest:
        """Join the tiles. `sidecars` writes other files beside the raster's temporary path."""
        manifest = self._manifest.model_copy(update={"pixels": dict(sorted(self._counts.items()))})
        if manifest.map and not self._counts["predicted"]:
            self.discard()
            is_bare = manifest.status_index is not None and not self._counts["no_prediction"]
            raise SourceError(
                "The mask leaves no forest in the region. Check --mask and --mask-values."
                if is_bare
                else "No forest pixel has all of the model's features, so there is nothing to map. "
                "Check that the imagery, the mask and the region overlap."
            )
        with staged(self._out, self.folder) as temporary, _writing(self._out):
            self._join(temporary, threads)
            manifest.save_beside(temporary)
            sidecars(temporary)
        return manifest

    def discard(self) -> None:
        """Drop the tiles, which no later run should resume from."""
        for tile in self._tiles:
            self._parts.path(tile).unlink()

    def _store(self, window: Window, tile: Tile) -> Tile:
        """Returns the tile without its pixels."""
        np.copyto(tile.pixels, NODATA, where=np.isnan(tile.pixels))
        self._parts.store(window, tile.pixels, tile.counts)
        return tile._replace(pixels=np.empty(0, np.float32))

    def _join(self, path: Path, threads: int) -> None:
        mosaic = self._parts.mosaic(self._tiles)

        # A block holds every band, and a reader must unpack it whole.
        bands = len(self._manifest.bands)
        block = 512 if bands <= 8 else 256 if bands <= 32 else 128

        def copy() -> None:
            with gdal_cache(1):
                rasterio.shutil.copy(mosaic, path, blocksize=block, num_threads=threads, **COG)
                _check_whole(path)

        # The finished file is about as large as its parts.
        expected = sum(self._parts.path(tile).stat().st_size for tile in self._tiles)
        run_watched(
            "Joining the tiles",
            copy,
            lambda: path.stat().st_size / expected if path.exists() else 0,
        )


@contextmanager
def raster_writer(out: PathLike, manifest: Manifest) -> Iterator[RasterWriter]:
    with checkpoint(work_folder(out), digest(manifest.digest(), __version__)) as folder:
        yield RasterWriter(Path(out), manifest, folder)


def _check_whole(path: Path) -> None:
    """GDAL can close a COG on a full disk without a word. Its last block is written last."""
    with rasterio.open(path) as made:
        (row, col), window = list(made.block_windows(1))[-1]
        made.block_size(1, row, col)  # raises if it was never written
        made.read(window=window)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise OutputError(
            f"Cannot write {out}; is the disk full? The tiles are kept for the next run. "
            f"GDAL says: {error}"
        ) from None


def protect_files(out: PathLike, manifest: Manifest, has_picture: bool = True) -> None:
    """Refuse to write a raster or its sidecars over an input, or over a file that is not ours."""
    mask = manifest.map.mask.source if manifest.map and manifest.map.mask else None
    bands = [*manifest.stack.files(), *([mask] if isinstance(mask, BandFile) else [])]
    if Path(out).exists():
        paths = {tile.path for band in bands for tile in band.tiles()}
        refuse_overwrite(out, *(file for path in paths for file in files_behind(path)))
    if has_picture:
        refuse_others_picture(Path(out).with_suffix(".png"), out)
    if manifest_path(out).exists():
        return
    if manifest.map and sample_path(out).exists() and not Path(out).exists():
        raise not_ours(sample_path(out))
    with suppress(RasterioError), rasterio.open(out) as old:
        if old.crs and not (old.nodata == NODATA and all(old.descriptions)):
            raise not_ours(out)
