"""Run tiles and batches of plots on a Dask cluster, with a store for finished tiles.

Each task is one future. Dask runs it again if its worker is lost, and the store outlives them all.
"""

import logging
import pickle
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from gee_agb import __version__
from gee_agb.errors import AgbError, OutputError, ServiceError, SettingError, SourceError
from gee_agb.geo.bands import BandFile
from gee_agb.geo.rasters import stamp
from gee_agb.settings import CLIENTS
from gee_agb.web import was_signed

try:
    import distributed
    import obstore
except ImportError:
    raise SettingError(
        'A cluster needs Dask. Install gee-agb with its extra: pip install ".[cluster]"'
    ) from None

log = logging.getLogger(__name__)
Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_S, FIRST_WORKER_S = 10, 300
MOST_TASKS_AT_ONCE = 512


@dataclass(frozen=True)
class Store:
    """One job's folder in a bucket or on a shared disk. Each machine uses its own credentials."""

    url: str

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url,)

    @cached_property
    def _objects(self) -> Any:
        if "://" in self.url:
            return obstore.store.from_url(self.url)
        return obstore.store.LocalStore(self.url, mkdir=True)

    def put(self, name: str, content: bytes) -> None:
        with self._errors():
            obstore.put(self._objects, name, content)

    def get(self, name: str) -> bytes:
        with self._errors():
            return bytes(obstore.get(self._objects, name).bytes())

    def names(self) -> set[str]:
        with self._errors():
            return {item["path"] for item in obstore.list(self._objects).collect()}

    def clear(self) -> None:
        with self._errors():
            obstore.delete(self._objects, sorted(self.names()))
        with suppress(OSError):
            Path(self.url).rmdir()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (obstore.exceptions.BaseError, OSError) as error:
            raise OutputError(
                f"Cannot use the store {self.url}: {str(error).splitlines()[0]} Every worker and "
                "this machine must be able to read and write there."
            ) from None


class Cluster:
    def __init__(self, address: str, store: str | None) -> None:
        self._store = store
        try:
            own = CLIENTS.get(address)
            self._client = own or distributed.Client(
                address, timeout=CONNECT_S, set_as_default=False
            )
            if own is None:
                weakref.finalize(self, self._client.close)
            if not self._client.nthreads():
                log.info("Waiting for the cluster's first worker.")
                self._client.wait_for_workers(1, timeout=FIRST_WORKER_S)
        except (OSError, ValueError, TimeoutError):
            raise ServiceError(
                f"No Dask scheduler with a worker answers at {address}. Check --scheduler."
            ) from None
        # A second task for each thread waits at the worker, so that none stands idle.
        self.tasks_at_once = min(2 * sum(self._client.nthreads().values()), MOST_TASKS_AT_ONCE)

    def store(self, job: str) -> Store:
        """The job's folder in the store, once it is known that the workers see the same one."""
        if not self._store:
            raise SettingError(
                "--scheduler needs --store: a folder or a bucket's URL that all workers can reach."
            )
        place = (
            self._store if "://" in self._store else str(Path(self._store).expanduser().resolve())
        )
        store, token = Store(f"{place.rstrip('/')}/gee-agb-{job}"), uuid.uuid4().hex.encode()
        store.put("probe", token)
        if set(self._on_every_worker(store.get, "probe")) != {token}:
            raise OutputError(
                f"The workers and this machine do not see the same folder at {place}. Give --store "
                "a shared folder."
            )
        return store

    def caller(
        self, work: Callable[[Task], Result], files: Sequence[BandFile]
    ) -> Callable[[Task], Result]:
        """A function that runs `work` on a worker and waits for it. `files` are its inputs."""
        stamps = {tile.path: tile.stamp for band in files for tile in band.tiles()}
        if signed := [path for path in stamps if was_signed(path)]:
            raise SettingError(
                f"{signed[0]} needs its signature, and signatures are not sent to a cluster. "
                "Download the file to a folder that the workers share, or leave out --scheduler."
            )
        payload = pickle.dumps((__version__, stamps, pickle.dumps(work)))
        self._on_every_worker(_check, __version__, stamps)
        # As a task's result, and not scattered data, it survives the loss of any worker.
        with warnings.catch_warnings(action="ignore"):  # of its size, which is paid only once
            shared = self._client.submit(bytes, payload, pure=False)

        def call(task: Task) -> Result:
            with _translated():
                return self._client.submit(_run, shared, task, pure=False).result()

        return call

    def _on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        with _translated():
            return list(self._client.run(function, *arguments).values())


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise ServiceError(
            "Several workers crashed on the same tile, probably because they ran out of memory. "
            "Give each worker thread 1 GB, or use --set tile_size=512. Finished tiles are kept."
        ) from None
    except (ImportError, AttributeError) as error:
        raise ServiceError(
            f"A worker cannot run this job ({error}). Install gee-agb {__version__} on each worker."
        ) from None
    except (OSError, CancelledError) as error:
        raise ServiceError(
            f"The connection to the cluster was lost ({type(error).__name__}). Run the command "
            "again to resume."
        ) from None


def _check(version: str, stamps: dict[str, str]) -> None:
    """On a worker. Its copy of a file may be newer, so only the sizes are compared."""
    if version != __version__:
        raise ServiceError(
            f"A worker has gee-agb {__version__}, not {version}. Install the same version on every "
            "machine."
        )
    for path, expected in stamps.items():
        try:
            is_same = "://" in path or stamp(path).partition("@")[0] == expected.partition("@")[0]
        except AgbError:
            is_same = False
        if not is_same:
            raise SourceError(
                f"A worker does not have {path}, or has another file of that name. Every worker "
                "must see the inputs under the same paths."
            )


@lru_cache(maxsize=2)
def _unpacked(payload: bytes) -> Callable[[Any], Any]:
    """Once for each worker, including any that joins later, so that its open files are reused."""
    version, stamps, work = pickle.loads(payload)
    _check(version, stamps)
    return pickle.loads(work)


def _run(payload: bytes, task: Any) -> Any:
    return _unpacked(payload)(task)
