"""Where an export's blocks go: a bucket, an Earth Engine asset or Google Drive.

Each keeps the export's record beside its blocks, so that any machine can fetch them.
"""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import assets, tasks
from gee_agb.engines.earthengine.asset_ids import RECORD
from gee_agb.engines.earthengine.storage import Location, Missing
from gee_agb.errors import OutputError, SourceError, listing
from gee_agb.features.layers import Stored
from gee_agb.features.stack import StoredFeatures
from gee_agb.geo.bands import NODATA, BandFile
from gee_agb.geo.grid import EDGE_TOLERANCE, Pixels, Window, same_crs
from gee_agb.geo.rasters import OpenFiles, grid_of, open_raster, reading
from gee_agb.mapping.export import DRIVE, Destination, Export, has_smaller_blocks
from gee_agb.parallel import digest, run_tasks

DOWNLOADS = 4
FETCH_TILE = 1024, 1024
COLAB_DRIVE = Path("/content/drive/MyDrive")

# Drive keeps files of one name side by side, and numbers them when they are downloaded.
_DRIVE_FILE = re.compile(r"gee-agb-([0-9a-f]{10})-(.+?)(?: ?\(\d+\))?(\.tif|\.csv)")


class Reader(NamedTuple):
    """A finished export's pixels, and the tiles in which they are best read."""

    read: Callable[[Window], Pixels]
    tiles: Iterable[Window]
    threads: int


def destination_of(
    export: Export, access: Access, on_disk: Path | None = None
) -> "Bucket | Asset | Drive":
    """`on_disk` is where the user has put a copy of a Drive folder."""
    if export.url.startswith(DRIVE):
        return Drive(export, access, on_disk)
    return Bucket(export, access) if export.url.startswith("gs://") else Asset(export, access)


class Bucket(Destination):
    def __init__(self, export: Export, access: Access) -> None:
        self._export, self._access = export, access
        self._folder = Location.parse(export.url)

    def target(self, block: Window) -> Location:
        return self._folder / block.name

    def files(self) -> Collection[str]:
        return {} if self._access.settings.dry_run else self._access.storage.files(self._folder)

    def is_new(self) -> bool:
        return RECORD not in self.files()

    def prepare(self, record: Callable[[], list[Path]]) -> None:
        for path in record() if self.is_new() else ():
            self._access.storage.upload(path, self._folder / path.name)

    def companion(self, name: str, to: Path) -> None:
        with suppress(Missing):
            self._access.storage.download(self._folder / name, to)

    def reader(self, scratch: Path) -> Reader:
        storage = self._access.storage
        stored = storage.files(self._folder)

        def download(name: str) -> Path:
            # A shard that was made again must not be taken for the copy of its earlier self.
            path = scratch / f"shard-{digest(stored[name])}-{name}"
            if not path.exists():
                storage.download(self._folder / name, path)
            return path

        def error(name: str, fault: str) -> OutputError:
            return OutputError(
                f"{self._folder / name} {fault}. Delete it from the bucket, then run "
                "`gee-agb tasks --retry` to make it again."
            )

        shards = Shards(self._export, _complete(self._export, stored), download, error)
        return Reader(shards.read, shards.tiles(), self._access.cores)


class Asset(Destination):
    """An image collection, with an image for each block."""

    def __init__(self, export: Export, access: Access) -> None:
        self._export, self._access, self._asset = export, access, export.url

    def target(self, block: Window) -> tasks.ToAsset:
        manifest = self._export.manifest
        bands = tasks.valid_names(manifest.band_names)
        classes = ("status",) if manifest.map else manifest.stack.classes
        return tasks.ToAsset(
            f"{self._asset}/{block.name}", tuple(bands[name] for name in classes if name in bands)
        )

    def files(self) -> Collection[str]:
        """Each block's image, under the name that its one file would have."""
        if self._access.settings.dry_run or self.is_new():
            return ()
        return [f"{b.name}.tif" for b in assets.blocks_in(self._access.session, self._asset)]

    def is_new(self) -> bool:
        found = assets.about(self._access.session, self._asset)
        if found and assets.export_in(found) != self._export.id:
            raise OutputError(
                f"The asset {self._asset} holds something other than export {self._export.id}, so "
                "it was not changed. Delete it, or give --to-asset another name."
            )
        return not found

    def prepare(self, record: Callable[[], list[Path]]) -> None:
        session, table = self._access.session, assets.record_of(self._asset)
        if is_new := self.is_new():
            self._clear(table)
        files = _texts(record()) if is_new or not assets.about(session, table) else None
        assets.make(
            session, self._asset, "IMAGE_COLLECTION", {assets.EXPORT_PROPERTY: self._export.id}
        )
        name = self._export.record_task
        last = tasks.latest_tasks(session).get(name, tasks.Task())
        if files and not last.is_active and not assets.about(session, table):
            to = tasks.ToAsset(table)
            tasks.start_table(session, assets.packed(files), tasks.next_id(name, last), to)

    def _clear(self, table: str) -> None:
        """Remove the record of an export whose collection has been deleted, and nothing else."""
        session = self._access.session
        if assets.about(session, table):
            try:
                assets.read_record(session, self._asset)[RECORD]
            except (KeyError, TypeError, ValueError, zlib.error):
                raise OutputError(
                    f"The export needs the name {table}, which is already in use. Give --to-asset "
                    "another name."
                ) from None
            assets.delete(session, table)

    def companion(self, name: str, to: Path) -> None:
        if text := assets.read_record(self._access.session, self._asset).get(name):
            to.write_bytes(text.encode())

    def reader(self, scratch: Path) -> Reader:
        export = self._export
        _complete(export, self.files(), "block")
        bands = tasks.valid_names(export.manifest.band_names)
        stored = StoredFeatures(asset=self._asset, export=export.id, bands=bands)
        engine = self._access.engine(
            export.manifest.stack.changed(stored=stored), [Stored(name) for name in bands]
        )
        return Reader(engine.read, engine.tiles(), engine.threads)


class Drive(Destination):
    """A folder that we cannot look into, until the user has downloaded or mounted it."""

    def __init__(self, export: Export, access: Access, on_disk: Path | None) -> None:
        self._export, self._access = export, access
        self._folder = export.url.removeprefix(DRIVE)
        usual = (Path(self._folder), COLAB_DRIVE / self._folder)
        self._on_disk = on_disk or next((path for path in usual if path.is_dir()), None)

    def target(self, block: Window) -> tasks.ToDrive:
        return tasks.ToDrive(self._folder, self._export.task_name(block))

    def files(self) -> None:
        return None

    def downloaded(self) -> dict[str, Path]:
        if self._on_disk is None:
            raise OutputError(
                f"Export {self._export.id} goes to the folder '{self._folder}' in Google Drive. "
                "When `gee-agb tasks` says that it is done, download and unzip that folder. Then "
                "run `gee-agb fetch FOLDER --out FILE.tif`."
            )
        return drive_files(self._on_disk).get(self._export.id, {})

    def is_new(self) -> bool:
        return self._record_task() == tasks.Task()

    def prepare(self, record: Callable[[], list[Path]]) -> None:
        last = self._record_task()
        if not (last.is_active or last.state == "done"):
            name = self._export.record_task
            table, to = assets.packed(_texts(record())), tasks.ToDrive(self._folder, name)
            tasks.start_table(self._access.session, table, tasks.next_id(name, last), to)

    def companion(self, name: str, to: Path) -> None:
        if text := drive_record(self.downloaded()).get(name):
            to.write_bytes(text.encode())

    def reader(self, scratch: Path) -> Reader:
        paths = self.downloaded()
        again = f"`gee-agb tasks {self._export.id} --drive {self._on_disk} --retry`"

        def error(name: str, fault: str) -> OutputError:
            return OutputError(
                f"{paths[name]} {fault}. Download it again. If that does not help, delete it here "
                f"and in Drive, and run {again} to make it again."
            )

        advice = (
            "If `gee-agb tasks` says that they are done, download the folder again and unzip all "
            f"its parts. If they are also missing in Drive, run {again} to make them again."
        )
        windows = _complete(self._export, paths, place=self._on_disk, advice=advice)
        shards = Shards(self._export, windows, paths.__getitem__, error)
        return Reader(shards.read, shards.tiles(), self._access.cores)

    def _record_task(self) -> tasks.Task:
        return tasks.latest_tasks(self._access.session).get(self._export.record_task, tasks.Task())


def drive_files(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of each export in a folder or below it, by the names that a bucket would use."""
    exports: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.rglob("gee-agb-*"), key=lambda path: path.stat().st_mtime_ns):
        if found := _DRIVE_FILE.fullmatch(path.name):
            exports.setdefault(found[1], {})[found[2] + found[3]] = path  # the newest copy stays
    return exports


def drive_record(files: Mapping[str, Path]) -> dict[str, str]:
    """The files that an export left beside its blocks. None, if their table is not here."""
    if not (path := files.get("record.csv")):
        return {}
    try:
        return assets.unpacked(pd.read_csv(path, dtype=str).to_dict("records"))
    except (KeyError, TypeError, ValueError, zlib.error):
        raise OutputError(f"{path} is damaged or cut short. Download it again.") from None


def _texts(paths: list[Path]) -> dict[str, str]:
    return {path.name: path.read_bytes().decode() for path in paths}


def _complete(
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
                        pixels[:, *part.within(window)] = dataset.read(window=area)
                except SourceError:
                    raise self._error(name, "is damaged or cut short") from None
        pixels[(pixels == NODATA) | np.isinf(pixels)] = np.nan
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
