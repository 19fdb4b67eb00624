"""What the benchmarks share: the row that they yield, the clock, and how to ask for a peer."""

import importlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter

T = TypeVar("T")

# How a peer's script writes a raster like ours: deflate at its fastest, with no predictor.
COG = {
    "driver": "COG",
    "compress": "deflate",
    "level": 1,
    "overview_resampling": "nearest",
    "bigtiff": "if_safer",
}


@dataclass(frozen=True)
class Row:
    """One piece of work, done by a peer and by us on the same data."""

    work: str
    peer: str
    peer_seconds: float
    our_seconds: float
    target: float  # the least that peer_seconds / our_seconds should be
    agreement: str  # how closely the answers agree, usually from `agree`

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.our_seconds


class MissingPeer(Exception):
    """A peer is not installed. The message says how to install it."""


class Disagreement(Exception):
    """Our answer is not the peer's, so the times mean nothing."""


def peer_module(name: str, install: str) -> ModuleType:
    """Import a peer, or name the command that installs it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise MissingPeer(f"{error.name} is missing: {install}") from error


def peer_program(name: str, install: str) -> str:
    """The path of a peer's program, or name the command that installs it."""
    path = shutil.which(name)
    if path is None:
        raise MissingPeer(f"{name} is missing: {install}")
    return path


def cpu_seconds() -> float:
    """CPU time of this process and its finished children, which other load barely changes."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(
    work: Callable[[], T], repeats: int = 3, clock: Callable[[], float] = cpu_seconds
) -> tuple[float, T]:
    """The least time of several runs, which leaves out compiling, and the answer."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        answer = work()
        seconds.append(clock() - start)
    return min(seconds), answer


def agree(ours: ArrayLike, theirs: ArrayLike, tolerance: float = 0.0) -> str:
    """Say how close two answers are, relative to the peer's largest, or raise `Disagreement`."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    if ours.shape != theirs.shape or not np.array_equal(np.isnan(ours), np.isnan(theirs)):
        raise Disagreement("the answers differ in shape, or in where they are missing")
    if np.array_equal(ours, theirs, equal_nan=True):
        return "identical"
    gap = np.nanmax(np.abs(ours - theirs)) / np.nanmax(np.abs(theirs))
    if not gap <= tolerance:
        raise Disagreement(f"the answers differ by {gap:.1e}, and {tolerance:.1e} is allowed")
    return f"within {gap:.0e}"


def simulated_fields(count: int, height: int, width: int, seed: int = 0) -> NDArray[np.float32]:
    """Layers of mean 0 and deviation 1 whose neighbours correlate at about 0.83, like imagery."""
    noise = np.random.default_rng(seed).standard_normal((count, height, width), np.float32)
    fields = gaussian_filter(noise, (0, 1.16, 1.16), mode="wrap")
    return fields / fields.std()
