"""What an export is: its record, its blocks and their files."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from gee_agb.engines.earthengine.storage import Location
from gee_agb.geo.grid import Window
from gee_agb.mapping.manifest import Manifest
from gee_agb.parallel import digest
from gee_agb.stored import Frozen

if TYPE_CHECKING:
    from gee_agb.engines.earthengine.tasks import Target

DRIVE = "drive:"  # begins the URL of an export to Google Drive
SHARD_BYTES = 128 << 20  # before compression; a broken download repeats one shard at most

_SHARD = re.compile(r"r(\d+)-c(\d+)-(\d+)x(\d+?)(?:-?\d{10}-\d{10})?\.tif")


class Export(Frozen):
    """Stored beside the blocks, so any machine can fetch them."""

    format: Literal[1] = 1
    id: str
    url: str  # a gs:// folder, an asset's id, or DRIVE and a folder's name
    project: str
    block_size: int
    manifest: Manifest

    @classmethod
    def of(cls, manifest: Manifest, bucket: str, block_size: int, project: str) -> "Export":
        place = Location.parse(bucket)
        job = digest(manifest.digest(), place, block_size)[:10]
        region = manifest.stack.region.name if manifest.stack.region else ""
        name = "-".join([manifest.kind, *re.findall(r"[a-z0-9]+", region.lower())[:3], job])
        folder = place / name if place.path else place / "gee-agb" / name
        return cls(
            id=job, url=str(folder), project=project, block_size=block_size, manifest=manifest
        )

    @classmethod
    def at(cls, manifest: Manifest, url: str, block_size: int, project: str) -> "Export":
        """An export to an asset or to Drive, where the user's name for it is the whole address."""
        job = digest(manifest.digest(), url, block_size)[:10]
        return cls(id=job, url=url, project=project, block_size=block_size, manifest=manifest)

    @property
    def shard_side(self) -> int:
        side = 4096
        while side > 256 and 4 * side * side * len(self.manifest.bands) > SHARD_BYTES:
            side //= 2
        return side

    @property
    def record_task(self) -> str:
        """The name of the task that takes the record to an asset or to Drive."""
        return f"gee-agb-{self.id}-record"

    def task_name(self, block: Window) -> str:
        return f"gee-agb-{self.id}-{block.name}"

    def blocks(self, was_split: Callable[[Window], bool] = lambda block: False) -> list[Window]:
        """The blocks that touch the region, with halves in the place of any that proved too big."""
        outline = self.manifest.stack.region_mask()

        def leaves(block: Window) -> Iterator[Window]:
            if not outline.touches(block):
                return
            if block.size > 1 and was_split(block):
                for half in block.halves():
                    yield from leaves(half)
            else:
                yield block

        whole = self.manifest.stack.grid.window.tiles(self.block_size, self.block_size)
        return [leaf for block in whole for leaf in leaves(block)]

    def splits(self, block: Window) -> int:
        """How many halvings made this block."""
        side = self.block_size
        square = Window(block.row // side * side, block.col // side * side, side, side)
        whole = self.manifest.stack.grid.window.overlap(square) or block
        return round(math.log2(whole.size / block.size))

    def shards(self, block: Window, files: Collection[str]) -> dict[str, Window]:
        """The files that a finished block has, and the pixels of each."""
        tiles = list(block.tiles(self.shard_side, self.shard_side))
        single = {f"{block.name}.tif": block}
        # The guide puts a dash before the offsets, but real files in buckets lack it.
        joined, dashed = (
            {f"{prefix}{t.row - block.row:010}-{t.col - block.col:010}.tif": t for t in tiles}
            for prefix in (block.name, f"{block.name}-")
        )
        found = (names for names in (single, joined, dashed) if any(n in files for n in names))
        return next(found, single if len(tiles) == 1 else joined)


def has_smaller_blocks(block: Window, files: Collection[str]) -> bool:
    """Whether files show that a block was exported in parts."""
    found = (Window(*map(int, m.groups())) for name in files if (m := _SHARD.fullmatch(name)))
    return any(part != block and part.overlap(block) == part for part in found)


class Destination(Protocol):
    def target(self, block: Window) -> "Target":
        """Where a block's task writes."""

    def files(self) -> Collection[str] | None:
        """The names of the finished files, or None if they cannot be listed."""

    def is_new(self) -> bool:
        """Whether the export has yet to be begun."""

    def prepare(self, record: Callable[[], list[Path]]) -> None:
        """Make room for the blocks, and leave the files of `record` there if they are not yet."""
