"""One line under a notebook's cell that says what a long call is doing. It needs no widgets.

It also runs between the tasks that count their work, so a call never seems to have stopped.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread

EVERY_S = 1.0


@dataclass(eq=False)
class _Task:
    label: str
    total: float = 0
    done: float = 0

    def __str__(self) -> str:
        return f"{self.label}: {self.done / self.total:.0%}" if self.total else self.label


_tasks: list[_Task] = []  # the call, then whatever runs inside it


def is_shown() -> bool:
    return bool(_tasks)


@contextmanager
def task(label: str, total: float = 0, done: float = 0) -> Iterator[Callable[[float], None]]:
    _tasks.append(own := _Task(label, total, done))

    def advance(amount: float) -> None:
        own.done += amount

    try:
        yield advance
    finally:
        _tasks.remove(own)


@contextmanager
def showing(call: str) -> Iterator[None]:
    """Outside a notebook, and for a call of under a second, nothing is shown."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if is_shown() or not hasattr(shell, "kernel"):
        yield
        return
    from IPython.display import display

    line = display({}, raw=True, display_id=True)  # made here, so that it is under this cell
    started, ended = time.monotonic(), Event()

    def update() -> None:
        while not ended.wait(EVERY_S):
            spent = timedelta(seconds=round(time.monotonic() - started))
            text = ". ".join([f"{call} has run for {spent}", *map(str, _tasks[1:][-1:])])
            line.update({"text/plain": text}, raw=True)

    with task(call):
        (clock := Thread(target=update, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            clock.join()
            line.update({}, raw=True)
