"""A finished export's files: find them, check them and read them."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gee_agb.errors import OutputError, SourceError, listing
from gee_agb.geo.bands import NODATA, BandFile
from gee_agb.geo.grid import EDGE_TOLERANCE, Pixels, Window, same_crs
from gee_agb.geo.rasters import OpenFiles, grid_of, open_raster, reading
from gee_agb.mapping.export import Export, has_smaller_blocks
from gee_agb.parallel import run_tasks

DOWNLOADS = 4
FETCH_TILE = 1024, 1024
# Drive keeps files of one name side by side, and numbers them when they are downloaded.
_DRIVE_FILE = re.compile(r"gee-agb-([0-9a-f]{10})-(.+?)(?: ?\(\d+\))?(\.tif|\.csv)")


class Reader(NamedTuple):
    """A finished export's pixels, and the tiles in which they are best read."""

    read: Callable[[Window], Pixels]
    tiles: Iterable[Window]
    threads: int


def drive_files(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of each export in a folder or below it, by the names that a bucket would use."""
    exports: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.rglob("gee-agb-*"), key=lambda path: path.stat().st_mtime_ns):
        if found := _DRIVE_FILE.fullmatch(path.name):
            exports.setdefault(found[1], {})[found[2] + found[3]] = path  # the newest copy stays
    return exports


def finished_files(
    export: Export, files: Collection[str], noun: str = "file", place: object = "", advice: str = ""
) -> dict[str, Window]:
    """The pixels of each of a finished export's files. An unfinished export is refused."""
    windows: dict[str, Window] = {}
    for block in export.blocks(lambda block: has_smaller_blocks(block, files)):
        windows |= export.shards(block, files) if noun == "file" else {f"{block.name}.tif": block}
    if missing := [name for name in windows if name not in files]:
        names = missing if noun == "file" else [name.removesuffix(".tif") for name in missing]
        advice = advice or (
            "`gee-agb tasks` shows whether they are still being made, and `gee-agb tasks --retry` "
            "makes them again."
        )
        raise OutputError(
            f"{place or export.url} lacks {len(missing)} of its {len(windows)} {noun}s: "
            f"{listing(names, most=6)}. {advice}"
        )
    return windows


class Shards:
    """An export's GeoTIFF files, each brought to this machine and checked against the grid."""

    def __init__(
        self,
        export: Export,
        windows: dict[str, Window],
        bring: Callable[[str], Path],
        error: Callable[[str, str], OutputError],
    ) -> None:
        self._export, self._windows, self._error = export, windows, error
        self._paths: dict[str, Path] = {}
        self._files = OpenFiles()

        def fetch(name: str) -> None:
            self._paths[name] = bring(name)
            try:
                fault = self._fault(name)
            except SourceError:
                fault = "is damaged or cut short"
            if fault:
                raise error(name, fault)

        run_tasks("Gathering the files", list(windows), fetch, DOWNLOADS)

    def tiles(self) -> Iterable[Window]:
        return self._export.manifest.stack.grid.window.tiles(*FETCH_TILE)

    def read(self, window: Window) -> Pixels:
        pixels = np.full((len(self._export.manifest.bands), *window.shape), np.nan, np.float32)
        for name, shard in self._windows.items():
            if part := shard.overlap(window):
                area = tuple((span.start, span.stop) for span in part.within(shard))
                dataset = self._files[BandFile(path=str(self._paths[name]))].dataset
                try:
                    with reading(dataset):
                        dataset.read(window=area, out=pixels[:, *part.within(window)])
                except SourceError:
                    raise self._error(name, "is damaged or cut short") from None
        for plane in pixels:
            if not NODATA < np.fmin.reduce(plane, None) <= np.fmax.reduce(plane, None) < np.inf:
                plane[(plane == NODATA) | np.isinf(plane)] = np.nan
        return pixels

    def _fault(self, name: str) -> str | None:
        manifest = self._export.manifest
        grid = manifest.stack.grid.part(self._windows[name])
        with open_raster(str(self._paths[name])) as dataset:
            own, bands = grid_of(dataset), dataset.count
        found, wanted = np.array(own.transform), np.array(grid.transform)
        # An error in the pixel's size adds up across the shard.
        reach = np.array([grid.width, grid.height, 1] * 2)
        drift = np.abs((found - wanted) * reach).max() / grid.pixel_width
        if not same_crs(own.crs, grid.crs) or drift > 10 * EDGE_TOLERANCE:
            return "is off the grid"
        if own.window != grid.window:
            return f"has {own.width} x {own.height} pixels, not {grid.width} x {grid.height}"
        if bands != len(manifest.bands):
            return f"has {bands} bands, not {len(manifest.bands)}"
        return None
