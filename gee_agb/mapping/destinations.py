"""Where an export's blocks go: a bucket, an Earth Engine asset or Google Drive.

Each keeps the export's record beside its blocks, so that any machine can fetch them.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.asset_ids import RECORD
from gee_agb.engines.earthengine.storage import Location, Missing
from gee_agb.errors import OutputError
from gee_agb.geo.grid import Window
from gee_agb.mapping.export import DRIVE, Destination, Export
from gee_agb.mapping.shards import Reader, Shards, finished_files
from gee_agb.parallel import digest

if TYPE_CHECKING:
    from gee_agb.mapping.asset_and_drive import Asset, Drive


def destination_of(
    export: Export, access: Access, on_disk: Path | None = None
) -> "Bucket | Asset | Drive":
    """`on_disk` is where the user has put a copy of a Drive folder."""
    if export.url.startswith("gs://"):
        return Bucket(export, access)
    # These need Earth Engine's client, which takes longer to load than a small export to fetch.
    from gee_agb.mapping.asset_and_drive import Asset, Drive

    return Drive(export, access, on_disk) if export.url.startswith(DRIVE) else Asset(export, access)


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

        shards = Shards(self._export, finished_files(self._export, stored), download, error)
        return Reader(shards.read, shards.tiles(), self._access.cores)
