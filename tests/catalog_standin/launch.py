"""Start and stop the servers."""

import contextlib
import json
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from tests.catalog_standin import hrefs
from tests.catalog_standin.server import Server, Services


class CatalogStandIn:
    """The server, in a thread or a process. The package's docstring lists its controls."""

    def __init__(self, process=False):
        self._server = self._child = None
        if process:
            self._lock = threading.Lock()
            root = Path(__file__).parents[2]
            code = (
                f"import sys; sys.path.insert(0, {str(root)!r}); import {__name__} as m; m.obey()"
            )
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._child = subprocess.Popen([sys.executable, "-c", code], **pipes)
            self.url = pickle.load(self._child.stdout)
        else:
            self._server = Server()
            self.url = self._server.services.url
        self.planetary_url = f"{self.url}/{hrefs.PLANETARY}"
        self.earth_search_url = f"{self.url}/{hrefs.EARTH_SEARCH}"
        self.sas_url = f"{self.url}/{hrefs.SAS}"
        self.s3_url = f"{self.url}/s3"
        self.boundaries_url = f"{self.url}/{hrefs.BOUNDARIES}"

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(Services, name):
            raise AttributeError(name)
        return getattr(self._server.services, name) if self._server else partial(self._ask, name)

    def __setattr__(self, name, value):
        if not name.startswith("_") and not name.endswith("url"):
            raise AttributeError(f"Use set({name}=...)")
        super().__setattr__(name, value)

    def _ask(self, name, *arguments, **options):
        # The child keeps the folder in which it started, and the caller may have left it.
        message = pickle.dumps((Path.cwd(), name, arguments, options))
        with self._lock:
            self._child.stdin.write(message)
            self._child.stdin.flush()
            answer = pickle.load(self._child.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self):
        if self._server:
            self._server.stop()
        else:
            with self._child:
                self._child.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def obey():
    """Serve, and take controls from the parent process until it ends."""
    services = Server().services
    answer = services.url
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        try:
            folder, name, arguments, options = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            with contextlib.chdir(folder):
                answer = getattr(services, name)(*arguments, **options)
        except Exception as error:
            answer = error


@contextlib.contextmanager
def rustac_serve(items):
    """Give the URL of a real STAC server that holds these items."""
    items = list(items)
    hrefs.require_loopback(*hrefs.hrefs_in(items))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        listing, output = Path(folder, "items.json"), Path(folder, "output.txt")
        listing.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
        # Its own script may not be on the PATH, and it cannot be run with -m or -c.
        script = Path(folder, "start.py")
        script.write_text("import sys, rustac; sys.exit(rustac.main())")
        command = [sys.executable, str(script), "serve"]
        # DuckDB would download its extensions, unseen by the guard of the tests.
        command += ["--addr", f"127.0.0.1:{port}", "--use-duckdb", "false"]
        command += ["--create-collections", str(listing)]
        with (
            output.open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as child,
        ):
            try:
                deadline = time.monotonic() + 60
                while not _listens(port):
                    if child.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"rustac did not start: {output.read_text()}")
                    time.sleep(0.02)
                yield f"http://127.0.0.1:{port}"
            finally:
                child.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
