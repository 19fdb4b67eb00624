"""Run a step only if something that it depends on has changed."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gee_agb import __version__
from gee_agb.files import staged
from gee_agb.pieces import digest
from gee_agb.study.file import files_named
from gee_agb.workflow.groups import GROUPS

log = logging.getLogger(__name__)


class Steps:
    """Remembers, in the results' folder, what each step was last run on and what it left."""

    def __init__(self, folder: Path) -> None:
        self.ran: list[str] = []
        self.skipped: list[str] = []
        self._path = folder / ".steps.json"
        try:
            self._done: dict[str, list[str]] = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            self._done = {}

    def run(
        self,
        name: str,
        work: Callable[[], object],
        *,
        settings: Mapping[str, Any],
        given: Sequence[Path] = (),
        makes: Sequence[Path],
    ) -> None:
        """`given` are earlier steps' results. They count by content, so an edit that leaves one as
        it was goes no further. The user's files, which may be huge, count by size and time."""
        files = files_named(settings, GROUPS)
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in given]
        inputs = digest(__version__, sorted(settings.items()), _stamps(files), contents)
        if self._done.get(name) == [inputs, _stamps(makes)]:
            log.info("%s: unchanged.", name)
            self.skipped.append(name)
            return
        log.info("%s:", name)
        work()
        self.ran.append(name)
        self._done[name] = [inputs, _stamps(makes)]
        with staged(self._path) as temporary:
            temporary.write_text(json.dumps(self._done), encoding="utf-8")


def _stamps(paths: Sequence[Path]) -> str:
    found = [(path.name, path.stat()) for path in paths if path.exists()]
    return digest([(name, status.st_size, status.st_mtime_ns) for name, status in found])
