"""The two destinations of an export that need no bucket, and so no billing account."""

import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import pandas as pd

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import assets, tasks
from gee_agb.engines.earthengine.asset_ids import RECORD
from gee_agb.errors import OutputError
from gee_agb.features.layers import Stored
from gee_agb.features.stack import StoredFeatures
from gee_agb.geo.grid import Window
from gee_agb.mapping.export import DRIVE, Destination, Export
from gee_agb.mapping.shards import Reader, Shards, drive_files, finished_files

COLAB_DRIVE = Path("/content/drive/MyDrive")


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
        finished_files(export, self.files(), "block")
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
        windows = finished_files(self._export, paths, place=self._on_disk, advice=advice)
        shards = Shards(self._export, windows, paths.__getitem__, error)
        return Reader(shards.read, shards.tiles(), self._access.cores)

    def _record_task(self) -> tasks.Task:
        return tasks.latest_tasks(self._access.session).get(self._export.record_task, tasks.Task())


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
