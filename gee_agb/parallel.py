"""Run a long job as pieces: on threads, with progress, and resumable after any interruption."""

import hashlib
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from gee_agb.errors import OutputError
from gee_agb.files import STAGING, staged
from gee_agb.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    label: str,
    pieces: Sequence[Task],
    work: Callable[[Task], Result],
    threads: int,
    done_before: int = 0,
) -> list[Result]:
    """Each piece's result, in order. The first error stops new pieces from starting."""
    with progress(label, len(pieces) + done_before, done_before) as advance:
        return on_threads(pieces, work, threads, advance)


def on_threads(
    pieces: Sequence[Task],
    work: Callable[[Task], Result],
    threads: int,
    report: Callable[[int], None] = lambda finished: None,
) -> list[Result]:
    """`report` is told how many more pieces have finished, at least once a second."""
    waiting = deque((piece, Future[Result]()) for piece in pieces)
    futures = [future for _, future in waiting]

    def take_pieces() -> None:
        with suppress(IndexError):  # raised when none are left
            while True:
                piece, future = waiting.popleft()
                try:
                    future.set_result(work(piece))
                except BaseException as error:  # raised again in the caller's thread
                    waiting.clear()
                    future.set_exception(error)

    # Not a ThreadPoolExecutor: its threads are joined at exit, so Ctrl-C would have to wait out
    # every request in flight, each for up to five minutes.
    workers = [Thread(target=take_pieces, daemon=True) for _ in range(min(threads, len(pieces)))]
    try:
        for worker in workers:
            worker.start()
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, timeout=1, return_when=FIRST_COMPLETED)
            for future in finished:
                future.result()
            report(len(finished))
    finally:
        waiting.clear()
        for worker in filter(Thread.is_alive, workers):  # Ctrl-C may come before all have started
            worker.join(timeout=2 / len(workers))
    return [future.result() for future in futures]


def usable_cores() -> int:
    """Those that this process may run on, which can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def digest(*parts: Any) -> str:
    """Names a job by everything that decides its result."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextmanager
def checkpoint(folder: Path, job: str) -> Iterator[Path]:
    """Yield the folder that holds a job's finished pieces. It is removed once the job is done.

    `folder` serves one job at a time: pieces of any other job are stale, and are deleted.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", timeout=0):
            for other in folder.iterdir():
                if other.is_dir() and other.name != job:
                    shutil.rmtree(other)
            (folder / job).mkdir(exist_ok=True)
            for half_written in (folder / job).glob(f"{STAGING}*"):  # by a run that was killed
                shutil.rmtree(half_written)
            try:
                yield folder / job
                shutil.rmtree(folder / job)
            finally:
                with suppress(OSError):
                    (folder / job).rmdir()  # only if it holds nothing worth keeping
    except Timeout:
        raise OutputError(
            f"Another run is making the same output (see {folder}). Wait for it to finish, "
            "or choose another --out."
        ) from None
    except OSError as error:
        raise OutputError(f"Cannot write in {folder.parent}: {error.strerror or error}.") from error
    finally:
        if folder.is_dir() and not any(entry.is_dir() for entry in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)


def checkpointed(
    folder: Path | None, name: object, make: Callable[[], NDArray[Any]]
) -> NDArray[Any]:
    """The array that an earlier run left in a journal's folder, or else one made and left there."""
    if folder is None:
        return make()
    path = folder / f"{digest(name)}.npz"
    # The file has a checksum, so one that a power cut has damaged is made again.
    with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile), np.load(path) as kept:
        return kept["values"]
    values = make()
    with staged(path) as temporary:
        np.savez(temporary, values=values)
    return values
