"""Progress of long work, always on stderr."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich import progress as bars
from rich.console import Console
from rich.prompt import Confirm

from gee_agb import notebook_status

log = logging.getLogger(__name__)

LOG_EVERY_S = 10

# Only the `gee-agb` program sets it. A library must not stop its caller with a question.
MAY_ASK = ContextVar("may ask", default=False)


@contextmanager
def progress(label: str, total: float, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work finished.

    A terminal gets a bar, a notebook a line that changes, and a log file a line every few seconds.
    `done` is work that an earlier run finished, which does not count towards the speed.
    """
    if notebook_status.is_shown():
        with notebook_status.task(label, total, done) as advance:
            yield advance
        return
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _logged(label, total, done)
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total, completed=int(done))
        yield lambda amount: bar.advance(task, amount)


def confirm(question: str, unattended: bool = False) -> bool:
    """Ask someone at a terminal. With no one there, the answer is `unattended`."""
    console = Console(stderr=True)
    is_attended = MAY_ASK.get() and console.is_terminal and sys.stdin.isatty()
    return Confirm.ask(question, console=console) if is_attended else unattended


def _logged(label: str, total: float, done_before: float) -> Callable[[float], None]:
    started = last_line = time.monotonic()
    done = done_before

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if now - last_line >= LOG_EVERY_S and done > done_before:
            last_line = now
            left = timedelta(seconds=round((now - started) * (total - done) / (done - done_before)))
            log.info("%s: %.0f%%, about %s left", label, 100 * done / total, left)

    return advance


def in_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
