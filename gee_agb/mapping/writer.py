"""Write a raster tile by tile, here or on a cluster. Finished tiles survive an interruption."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import rasterio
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
from gee_agb.geo.grid import Window
from gee_agb.geo.rasters import files_behind, gdal_cache
from gee_agb.mapping.cog import CogLayout, Part, read_part
from gee_agb.mapping.job import Share, Tile
from gee_agb.mapping.manifest import Manifest, Status, manifest_path, sample_path
from gee_agb.parallel import checkpoint, digest, run_tasks

if TYPE_CHECKING:
    from gee_agb.engines.cluster import Cluster, Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredTile:
    """A worker's task: make a tile, and put it in the store."""

    make: Callable[[Window], Tile]
    layout: CogLayout
    store: "Store"

    def __call__(self, window: Window) -> None:
        self.store.put(_name(window), self.layout.pack(window, self.make(window)))


class RasterWriter:
    def __init__(self, out: Path, manifest: Manifest, folder: Path) -> None:
        self.folder = folder
        self._out, self._manifest = out, manifest
        background = [NODATA] * len(manifest.bands)
        if manifest.status_index is not None:
            background[manifest.status_index] = Status.OUTSIDE
        tags = tuple(manifest.map.tags().items()) if manifest.map else ()
        self._layout = CogLayout(manifest.stack.grid, manifest.bands, tuple(background), tags)
        self._parts: dict[Window, Part] = {}
        self._store: Store | None = None

    def fill(
        self,
        tiles: Iterable[Window],
        make: Callable[[Window], Tile],
        threads: int,
        cluster: "Cluster | None" = None,
    ) -> list[Share]:
        """Make each tile that an earlier run has not. Returns their shares of the job's sample."""
        stack = self._manifest.stack
        tiles = list(filter(stack.region_mask().touches, tiles))
        kept = {tile: part for tile in tiles if (part := read_part(self._path(tile), verify=True))}
        in_store: set[str] = set()
        if cluster:
            self._store = cluster.store(self.folder.name)
            in_store = self._store.names()
            task = StoredTile(make, self._layout, self._store)
            make_there, threads = cluster.caller(task, stack.files()), cluster.tasks_at_once

        def make_here(tile: Window) -> Part | None:
            return self._keep(tile, self._layout.pack(tile, make(tile)))

        def take_from_store(tile: Window) -> Part | None:
            assert self._store is not None
            if _name(tile) in in_store and (part := self._keep(tile, self._store.get(_name(tile)))):
                return part
            make_there(tile)
            return self._keep(tile, self._store.get(_name(tile)))

        if done := sum(tile in kept or _name(tile) in in_store for tile in tiles):
            log.info("Resuming: %d of %d tiles were already made.", done, len(tiles))
        to_do, label = [tile for tile in tiles if tile not in kept], f"Making {self._out.name}"
        with gdal_cache(threads):
            made = run_tasks(
                label, to_do, take_from_store if cluster else make_here, threads, len(kept)
            )
        self._parts = kept | {tile: part for tile, part in zip(to_do, made, strict=True) if part}
        if len(self._parts) < len(tiles):
            raise OutputError(
                "A tile was damaged while it was copied from the store. Run the command again."
            )
        return [part.sample for part in self._parts.values() if part.sample]

    def finish(self, threads: int, sidecars: Callable[[Path], None]) -> Manifest:
        """Join the tiles. `sidecars` writes other files beside the raster's temporary path."""
        manifest, counts = self._manifest, Counter[str]()
        for part in self._parts.values():
            counts.update(part.counts)
        if manifest.status_index is not None:  # tiles that lie wholly outside were never made
            counts["outside"] += manifest.stack.grid.window.size - counts.total()
        manifest = manifest.model_copy(update={"pixels": dict(sorted(counts.items()))})
        if manifest.map and not counts["predicted"]:
            self.discard()
            is_bare = manifest.status_index is not None and not counts["no_prediction"]
            raise SourceError(
                "The mask leaves no forest in the region. Check --mask and --mask-values."
                if is_bare
                else "No forest pixel has all of the model's features, so there is nothing to map. "
                "Check that the imagery, the mask and the region overlap."
            )
        with staged(self._out, self.folder) as temporary:
            self._layout.join(list(self._parts.values()), temporary, threads)
            manifest.save_beside(temporary)
            sidecars(temporary)
        if self._store:
            self._store.clear()
        return manifest

    def discard(self) -> None:
        """Drop the tiles, which no later run should resume from."""
        for tile in self._parts:
            self._path(tile).unlink()
        if self._store:
            self._store.clear()

    def _path(self, tile: Window) -> Path:
        return self.folder / _name(tile)

    def _keep(self, tile: Window, content: bytes) -> Part | None:
        with staged(self._path(tile)) as temporary:
            temporary.write_bytes(content)
        return read_part(self._path(tile), verify=self._store is not None)


def _name(tile: Window) -> str:
    return f"{tile.name}.tile"


def check_raster_name(out: PathLike) -> None:
    if Path(out).suffix.lower() not in (".tif", ".tiff") or Path(out).is_dir():
        raise OutputError(f"Rasters are written as GeoTIFF, so {out} must end in .tif.")
    check_spelling(out)


@contextmanager
def raster_writer(out: PathLike, manifest: Manifest) -> Iterator[RasterWriter]:
    with checkpoint(work_folder(out), digest(manifest.digest(), __version__)) as folder:
        yield RasterWriter(Path(out), manifest, folder)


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
