"""Where exported files go: a bucket in a Cloud Storage emulator, or a folder for Drive."""

import http.client
import itertools
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from .context import current
from .errors import NO_BILLING, ServiceError


@dataclass(frozen=True)
class Storage:
    """The settings that an export was started under."""

    url: str | None
    drive: Path
    shard_size: int
    billing: bool

    def destination(self, body: dict):
        options = body["fileExportOptions"]
        if "driveDestination" in options:
            place = options["driveDestination"]
            prefix = place.get("filenamePrefix") or body.get("description", "")
            return Drive(self.drive, place.get("folder", ""), prefix)
        place = options["cloudStorageDestination"]
        return Bucket(self, place["bucket"], place.get("filenamePrefix", ""))


@dataclass(frozen=True)
class Bucket:
    storage: Storage
    name: str
    prefix: str

    @property
    def separator(self) -> str:
        return current().switches.export_separator

    @property
    def uri(self) -> str:
        folder = self.prefix[: self.prefix.rfind("/") + 1]
        return f"https://console.developers.google.com/storage/browser/{self.name}/{folder}"

    def upload(self, suffix: str, content: bytes, content_type: str) -> None:
        if not self.storage.billing:
            raise ServiceError(f"Unable to write to bucket {self.name} ({NO_BILLING}).")
        if self.storage.url is None:
            raise ServiceError("The stand-in was started without a storage_url.")
        name = quote(self.prefix + suffix, safe="")
        path = f"/upload/storage/v1/b/{quote(self.name, safe='')}/o?uploadType=media&name={name}"
        # http.client, unlike urllib, never follows a proxy setting off this machine.
        connection = http.client.HTTPConnection(urlsplit(self.storage.url).netloc, timeout=60)
        try:
            connection.request("POST", path, content, {"Content-Type": content_type})
            reply = connection.getresponse()
            reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise ServiceError(
                f"Unable to write to bucket {self.name} (it does not exist, or permission denied)."
            )


def _on_disk(name: str) -> str:
    """Drive has no paths: a slash is part of a name, which a disk has to spell otherwise."""
    return name.replace(".", "_") if name in (".", "..") else name.replace("/", "_")


@dataclass(frozen=True)
class Drive:
    root: Path
    folder: str
    prefix: str
    separator = "-"
    uri = "https://drive.google.com/#folders/standin"

    def upload(self, suffix: str, content: bytes, _content_type: str) -> None:
        first = self.root / _on_disk(self.folder) / _on_disk(self.prefix + suffix)
        first.parent.mkdir(parents=True, exist_ok=True)
        path = first
        if path.exists() and current().switches.drive_same_name == "both":
            copies = (first.with_stem(f"{first.stem} ({n})") for n in itertools.count(1))
            path = next(copy for copy in copies if not copy.exists())
        path.write_bytes(content)
