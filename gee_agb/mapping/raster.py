"""Write a Cloud Optimized GeoTIFF tile by tile. Finished tiles survive an interruption."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from gee_agb.engines.engine import NODATA, Pixels
from gee_agb.engines.local.cache import gdal_cache
from gee_agb.errors import OutputError, SourceError
from gee_agb.features.grid import Window
from gee_agb.files import PathLike, check_spelling, staged, work_folder
from gee_agb.mapping.manifest import Manifest, Status
from gee_agb.mapping.parts import Parts
from gee_agb.pieces import journal, run_pieces, run_watched

log = logging.getLogger(__name__)

COG = {
    "driver": "COG",
    "compress": "deflate",  # the one that every GIS reads
    "level": 1,  # and no predictor, which costs half as much again and enlarges composites
    "overview_resampling": "nearest",  # as in the parts
    "bigtiff": "if_safer",
}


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

    def fill(self, shape: tuple[int, int], make: Callable[[Window], Pixels], threads: int) -> None:
        """Make each tile that an earlier run has not."""
        self._tiles = list(self._manifest.stack.grid.window.tiles(*shape))
        kept = {t: counts for t in self._tiles if (counts := self._parts.counts(t)) is not None}
        if kept:
            log.info("Resuming: %d of %d tiles were already made.", len(kept), len(self._tiles))
        label = f"Making {self._out.name}"
        to_do = [tile for tile in self._tiles if tile not in kept]
        with gdal_cache(threads):
            made = run_pieces(label, to_do, lambda t: self._store(t, make(t)), threads, len(kept))
        for counts in (*kept.values(), *made):
            self._counts.update(counts)

    def finish(self, threads: int, companions: Callable[[Path], None]) -> Manifest:
        """Join the tiles. `companions` writes other files beside the raster's temporary path."""
        manifest = self._manifest.model_copy(update={"pixels": dict(sorted(self._counts.items()))})
        if manifest.map and not self._counts["predicted"]:
            for tile in self._tiles:
                self._parts.path(tile).unlink()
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
            companions(temporary)
        return manifest

    def _store(self, tile: Window, pixels: Pixels) -> dict[str, int]:
        counts = self._count(pixels)
        np.copyto(pixels, NODATA, where=np.isnan(pixels))
        self._parts.store(tile, pixels, counts)
        return counts

    def _count(self, pixels: Pixels) -> dict[str, int]:
        if (status := self._manifest.status_index) is not None:
            return {
                s.name.lower(): int(np.count_nonzero(pixels[status] == s.value)) for s in Status
            }
        name = "predicted" if self._manifest.map else "with_data"
        return {name: int(np.count_nonzero(~np.isnan(pixels[0])))}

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
    with journal(work_folder(out), manifest.digest()) as folder:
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
