"""Settings for how work is run, which never change its result."""

from dataclasses import dataclass

from gee_agb.settings import setting


@dataclass(frozen=True)
class AccountSettings:
    project: str | None = setting(
        None, "The Cloud project for Earth Engine, if not the remembered one.", metavar="ID"
    )


@dataclass(frozen=True)
class WorkSettings(AccountSettings):
    threads: int | None = setting(
        None,
        "The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.",
        ge=1,
        le=256,
    )


@dataclass(frozen=True)
class RunSettings(WorkSettings):
    bucket: str | None = setting(
        None,
        "Put the result in this Cloud Storage bucket, which needs a billing account.",
        metavar="BUCKET[/FOLDER]",
    )
    scheduler: str | None = setting(
        None, "Do the work on the Dask cluster with this scheduler.", metavar="ADDRESS"
    )
    store: str | None = setting(
        None,
        "Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.",
        metavar="FOLDER|URL",
        path="file or name",
    )
    dry_run: bool = setting(
        False,
        "Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs "
        "a connection.",
    )
    yes: bool = setting(False, "Start a costly job on Earth Engine without asking first.")


@dataclass(frozen=True)
class RasterSettings(RunSettings):
    to_asset: str | None = setting(
        None, "Export to this new Earth Engine asset: a name, or a full id.", metavar="ID"
    )
    drive: str | None = setting(None, "Export to this folder of Google Drive.", metavar="FOLDER")
    trial: bool = setting(False, "Export one block only, and estimate the whole job's cost.")
    picture: bool = setting(True, "Also write a PNG picture of the raster.", flag=False)
    tile_size: int | None = setting(None, "Side of a tile in pixels.", flag=False, ge=8, le=8192)
    block_size: int = setting(
        4096, "Side of an export block in pixels.", flag=False, ge=16, le=32768
    )

    @property
    def destinations(self) -> list[str]:
        """The flags, of those given, that send the result away from this machine."""
        given = {"--bucket": self.bucket, "--to-asset": self.to_asset, "--drive": self.drive}
        return [flag for flag, value in given.items() if value]
