"""Cloud Storage: a folder in a bucket, read and written with checksums."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gee_agb.engines.earthengine.account import emulator, find_credentials, remembered
from gee_agb.engines.earthengine.faults import NO_BILLING
from gee_agb.errors import ServiceError, SettingError
from gee_agb.files import PathLike, stack_path, staged
from gee_agb.throttle import Throttle, TransientError, unreachable

T = TypeVar("T")

EMULATOR_VARIABLE = "STORAGE_EMULATOR_HOST"
PATIENCE_S = 120  # the client repeats a request, and resumes a download, for this long


class Location(NamedTuple):
    bucket: str
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Location":
        bucket, _, path = text.strip().removeprefix("gs://").partition("/")
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", bucket):
            raise SettingError(
                f"'{text}' does not name a bucket. A bucket's name has only lower-case letters, "
                "digits, dashes, dots and underscores."
            )
        return cls(bucket, path.strip("/"))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.bucket, f"{self.path}/{name}".lstrip("/"))

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.path}".rstrip("/")


class Stored(NamedTuple):
    size: int
    checksum: str


class Missing(ServiceError):
    """No such object or bucket."""


class Storage:
    def __init__(self, project: str | None = None) -> None:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        url, project = emulator(EMULATOR_VARIABLE), project or remembered().project
        self._client = storage.Client(
            project=project,
            credentials=AnonymousCredentials() if url else find_credentials(project),
            client_options={"api_endpoint": url},
        )
        self._retry = storage.retry.DEFAULT_RETRY.with_timeout(PATIENCE_S)

    def files(self, folder: Location) -> dict[str, Stored]:
        """The objects in a folder, by their names within it."""
        prefix = (folder / "").path

        def listed() -> dict[str, Stored]:
            blobs = self._client.list_blobs(folder.bucket, prefix=prefix, retry=self._retry)
            return {b.name.removeprefix(prefix): Stored(b.size, b.crc32c) for b in blobs}

        return _call(listed, folder)

    def upload(self, path: Path, to: Location) -> None:
        blob = self._blob(to)
        _call(
            lambda: blob.upload_from_filename(str(path), checksum="crc32c", retry=self._retry), to
        )

    def download(self, source: Location, path: Path) -> None:
        from google.api_core.exceptions import GoogleAPIError
        from urllib3.exceptions import HTTPError

        def request() -> None:
            get = partial(self._blob(source).download_to_filename, str(part), checksum="crc32c")
            try:
                get(single_shot_download=True, retry=None)
            except (GoogleAPIError, HTTPError, OSError):
                get(retry=self._retry)  # in pieces of 8 kB, which is slower but can resume

        with staged(path) as part:
            _call(request, source)

    def delete(self, location: Location) -> None:
        _call(lambda: self._blob(location).delete(retry=self._retry), location)

    def _blob(self, location: Location) -> Any:
        return self._client.bucket(location.bucket).blob(location.path)


def _call(request: Callable[[], T], location: Location) -> T:
    import requests
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage.exceptions import DataCorruption

    def attempt() -> T:
        try:
            return request()
        except DataCorruption:
            raise TransientError(
                f"{location} was damaged in the transfer, because its checksum differs. Run the "
                "command again."
            ) from None
        except exceptions.NotFound:
            raise Missing(f"{location} was not found. Check that the bucket exists.") from None
        except (exceptions.Forbidden, exceptions.Unauthorized, GoogleAuthError) as error:
            if "billing account" in str(error).lower():
                raise ServiceError(f"{location} cannot be used. {NO_BILLING}") from None
            raise ServiceError(
                f"No access to {location}. Sign in with `gee-agb auth`, as an account that is "
                "a Storage Object Admin of the bucket."
            ) from None
        except (exceptions.RetryError, requests.RequestException) as error:
            raise ServiceError(str(unreachable("Cloud Storage", error))) from None
        except exceptions.GoogleAPIError as error:
            raise ServiceError(f"Cloud Storage reports an error for {location}: {error}") from None

    return Throttle().call(attempt, attempts=3)


@contextmanager
def local_copy(source: PathLike) -> Iterator[PathLike]:
    """Yield a path to a gs:// table, with any Stack of its own beside it; or a path as it is."""
    if not (isinstance(source, str) and source.startswith("gs://")):
        yield source
        return
    table, storage = Location.parse(source), Storage()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, Path(table.path).name or "table.csv")
        storage.download(table, path)
        with suppress(Missing):
            stack = Location(table.bucket, stack_path(table.path).as_posix())
            storage.download(stack, stack_path(path))
        yield path


def upload(storage: Storage, bucket: str, main: Path, *companions: Path) -> str:
    """Upload an output, after the companions that it has. Returns its URL."""
    folder = Location.parse(bucket)
    for path in (*companions, main):
        if path.exists():
            storage.upload(path, folder / path.name)
    return str(folder / main.name)
