"""Tables and results that live in Cloud Storage."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gee_agb.engines.earthengine.storage import Location, Missing, Storage
from gee_agb.files import PathLike, stack_path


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
