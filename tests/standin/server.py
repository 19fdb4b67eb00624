"""The HTTP server, and the handle that tests hold on it."""

import datetime as dt
import json
import re
import shutil
import socket
import sys
import tempfile
import threading
import traceback
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from . import datasets
from .catalog import Asset, milliseconds
from .context import Context
from .destinations import Storage
from .discovery import identify
from .errors import NO_BILLING, ServiceError
from .faults import COMPUTING, EXPORTS, TRANSIENT_KINDS, Faults, error_of
from .model import INDEX
from .routes import Routes
from .stored import Band
from .switches import Switches
from .throttle import Throttle

MAX_REQUEST_BYTES = 10 * 2**20
_DEFAULT_SWITCHES = Switches()
_CLOUD_STORAGE = re.compile(r"(/upload|/download)?/storage/v1/")


@dataclass
class Request:
    """One entry of the log, made on arrival. `status` stays None if no reply is sent."""

    method: str
    body: dict = field(repr=False)
    size: int
    status: int | None = None
    reply_size: int = 0
    fault: str | None = None


def _setting(part: str, name: str) -> property:
    """An attribute of `StandIn` that a part of the service keeps."""
    return property(
        lambda self: getattr(getattr(self._routes, part), name),
        lambda self, value: setattr(getattr(self._routes, part), name, value),
    )


class StandIn:
    """Earth Engine on a free port of 127.0.0.1, for the length of a `with` block.

    These attributes may be set between requests, and `reset` restores them:

    - `switches`: the reading of each uncertain behaviour. See `Switches`, whose
      `refused_start_uses_id` makes a refused start use up its request id.
    - `max_pixels`: interactive requests for more pixels or points meet `size_error`, which is
      "memory", "memory_capacity" (a 503), "object_too_large" or "timeout".
    - `max_concurrent`: a computing request beyond this many in flight gets a 429 at once.
    - `latency`: the seconds for which each computing request, at least, stays in flight.
    - `restricted`: restricted mode. The 429 names it, the limit is 2 unless `max_concurrent` is
      set, and every reply has the header that makes the client warn.
    - `stall_seconds`: how long a "stall" keeps silent before it drops the connection.
    - `hold_tasks`: while true, polling does not move tasks on.
    - `max_queued`: a start is refused while this many tasks are unfinished.
    - `caller`: any name. Listing operations gives only the tasks started under the present one.
    - `shard_size`: the side of an export's files, unless it gives `fileDimensions`.
    - `drive`: the folder that stands for Drive; a temporary one unless set. Exports write
      FOLDER/PREFIX.tif, FOLDER/PREFIX-ROW-COL.tif or FOLDER/PREFIX.csv. Drive has no paths, so a
      slash in either name becomes "_".
    - `has_asset_root`: while false, no asset can be stored. Creating the folder
      "projects/P/assets/" makes it true.
    - `billing`: while false, exports to a bucket fail, and `url` answers every Cloud Storage
      call with the 403 of a project without billing. Point STORAGE_EMULATOR_HOST at `url` for it.

    These tell what has happened since `reset`:

    - `requests`, `operations` and `algorithms_used`.
    - `refusals` and `peak_in_flight`: the 429s of the limit, and the most requests served at once.
    - `scene_band_reads`: a Counter by (scene's asset id, band); use `.total()` and `.clear()`.
      A request or task adds one for each band of each scene (`add_scene`) that it reads pixels of.
      A task's `batchEecuUsageSeconds` is 0.001 a pixel or row, and 0.0035 for each such read and
      each square kilometre of its grid. A table counts as one square kilometre.

    `fail_next` takes any of `FAULT_KINDS`, among them the size errors and "not_signed_up".

    Adding an asset again replaces it, with a later `updateTime` and `system:version`, and
    `withdraw` removes one. Bands are averaged in pyramids, classes too, unless `Band` or the
    export says otherwise. An image exported to an asset keeps its band names, types, masks, and
    those properties that are numbers or strings. Its folder or collection must exist, and only a
    collection loads as one. The client's createAsset, getAsset, listAssets, listImages,
    updateAsset and deleteAsset work.

    Graphs may use percentiles (see the switch `percentile_rule`), combined reducers, qualityMosaic,
    toBands, array images with their matrix products, and `Image.expression`, and may come through
    `ee.deserializer`. What the stand-in lacks, it refuses and says so.
    """

    hold_tasks = _setting("tasks", "held")
    max_queued = _setting("tasks", "max_queued")
    caller = _setting("tasks", "caller")
    has_asset_root = _setting("catalog", "has_root")

    def __init__(self, storage_url: str | None = None, switches: Switches = _DEFAULT_SWITCHES):
        if storage_url and urlsplit(storage_url).hostname not in ("127.0.0.1", "localhost", "::1"):
            raise ValueError(f"storage_url must be on loopback, not {storage_url}")
        self._storage_url, self._first_switches = storage_url, switches
        self._end_stalls = threading.Event()
        self._scratch = tempfile.TemporaryDirectory(prefix="standin-")
        self._counting = threading.Lock()
        self.reset()

    def __enter__(self):
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._end_stalls.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()
        self._scratch.cleanup()

    def reset(self) -> None:
        """Forget assets, tasks, faults, the log and the settings. The port stays."""
        self._end_stalls.set()
        self._end_stalls = threading.Event()
        self._routes, self._faults, self._throttle = Routes(), Faults(), Throttle()
        self.requests: list[Request] = []
        self.algorithms_used: set[str] = set()
        self.switches = self._first_switches
        self.max_pixels: int | None = None
        self.shard_size = 32768
        self.stall_seconds = 30.0
        self.size_error = "memory"
        self.max_concurrent: int | None = None
        self.latency = 0.0
        self.restricted = False
        self.billing = True
        self.scene_band_reads: Counter[tuple[str, str]] = Counter()
        self.drive = Path(self._scratch.name, "drive")
        shutil.rmtree(self.drive, ignore_errors=True)
        self.drive.mkdir(exist_ok=True)

    def add_image(self, asset_id: str, bands: dict[str, Band], properties=None) -> None:
        self._routes.catalog.add_image(asset_id, bands, properties or {})

    def add_collection(self, asset_id: str) -> None:
        if asset_id not in self._routes.catalog:
            self._routes.catalog.put(asset_id, Asset("IMAGE_COLLECTION"))

    def add_scene(
        self,
        collection: str,
        index: str,
        date: dt.date,
        bands: dict[str, Band],
        properties=None,
        cloud: float = 0.0,
    ) -> None:
        """Add an image to a collection, which need not exist yet. A naive date is in UTC.

        `cloud` is the CLOUDY_PIXEL_PERCENTAGE of Sentinel-2 or the CLOUD_COVER of Landsat, unless
        `properties` has that. A property that is None is left out.
        """
        self.add_collection(collection)
        system = {INDEX: index, "system:time_start": milliseconds(date)}
        properties = datasets.cloud_property(collection, cloud) | (properties or {}) | system
        self._routes.catalog.add_image(f"{collection}/{index}", bands, properties, is_scene=True)

    def add_gedi(
        self, collection: str, index: str, date: dt.date, shots: list[dict], crs: str
    ) -> None:
        """Add a month of shots, each with `lon`, `lat` and its bands, in cells of 25 m of `crs`.

        The true places become `lon_lowestmode` and `lat_lowestmode`, or in GEDI02_A, which lacks
        those, `lon_highestreturn` and `lat_highestreturn`. For the overlap of two zones, add the
        same shots again with another index and CRS.
        """
        self.add_scene(collection, index, date, datasets.gedi_bands(collection, shots, crs))

    def add_gaul(self, counties) -> None:
        """Add levels 1 and 2 of GAUL 2015 and 2025.

        Each county is (shape, country, province, prefecture, county). Level 2 holds what the
        switch `gaul_level2` says at this call.
        """
        for asset_id, rows in datasets.gaul_tables(counties, self.switches.gaul_level2).items():
            self.add_table(asset_id, rows)

    def withdraw(self, asset_id: str) -> None:
        """Remove an asset, or the scene "COLLECTION/INDEX", as its provider might."""
        self._routes.catalog.remove(asset_id)

    def add_table(self, asset_id: str, rows) -> None:
        """Add (shapely geometry in longitude and latitude, properties) pairs."""
        self._routes.catalog.add_table(asset_id, rows)

    @property
    def operations(self) -> dict[str, dict]:
        """Every task by name, oldest first. Looking does not move them on."""
        return self._routes.tasks.operations

    @property
    def refusals(self) -> int:
        return self._throttle.refusals

    @property
    def peak_in_flight(self) -> int:
        return self._throttle.peak

    def fail_task(self, message: str, matching: str = "", times: int = 1) -> None:
        """Make the next tasks to finish whose description contains `matching` fail."""
        self._routes.tasks.fail(message, matching, times)

    def fail_next(self, kind: str, times: int = 1, method: str | None = None) -> None:
        """Fail the next requests that could meet this fault.

        Unless `method` names them, the client's start-up requests meet only refusals of access.
        """
        self._faults.plan(kind, times, method)

    def fail_randomly(self, rate: float, seed: int, kinds=TRANSIENT_KINDS) -> None:
        self._faults.randomise(rate, seed, kinds)

    def _count_reads(self, scene_bands: set) -> None:
        with self._counting:
            self.scene_band_reads.update(scene_bands)

    def _slot(self, method: str):
        computing = method in COMPUTING
        limited = self.restricted or self.max_concurrent is not None
        if computing or (limited and self.switches.throttled_requests == "all"):
            latency = self.latency if computing else 0
            return self._throttle.slot(self.max_concurrent, self.restricted, latency)
        return nullcontext()

    def _answer(self, routes: Routes, request: Request, name: str, query: dict):
        storage = Storage(self._storage_url, Path(self.drive), self.shard_size, self.billing)
        limits = self.max_pixels, self.size_error
        context = Context(
            routes.catalog, self.switches, self.algorithms_used, *limits, self._count_reads
        )
        with context.active(), self._slot(request.method):
            if error := error_of(request.fault, name):
                if request.method in EXPORTS:
                    routes.tasks.note_refusal(request.body)
                raise error
            call = request.method, name, query, request.body
            return routes.answer(*call, url=self.url, storage=storage)

    def _serve(self, verb: str, target: str, raw: bytes) -> tuple[Request, bytes | None]:
        """Log and answer a request; None means that the connection is to be dropped."""
        url, routes, end_stalls = urlsplit(target), self._routes, self._end_stalls
        request = Request(url.path, {}, len(raw))
        try:
            try:
                if not self.billing and _CLOUD_STORAGE.match(url.path):
                    raise ServiceError(NO_BILLING, 403)
                request.method, name = identify(verb, unquote(url.path))
                request.body = _parse(raw)
            finally:
                self.requests.append(request)
            request.fault = self._faults.draw(request.method)
            if request.fault == "stall":
                end_stalls.wait(self.stall_seconds)
            if request.fault in ("stall", "dropped_connection"):
                return request, None
            status, reply = 200, self._answer(routes, request, name, dict(parse_qsl(url.query)))
        except ServiceError as error:
            status, reply = error.code, error.payload()
        except Exception:
            # Not a 500, which the client would retry for half a minute.
            error = ServiceError(f"The stand-in failed:\n{traceback.format_exc()}")
            status, reply = error.code, error.payload()
        if request.fault == "lost_reply":
            return request, None
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        request.status, request.reply_size = status, len(content)
        return request, content


def _parse(raw: bytes) -> dict:
    def refuse(token):
        raise ValueError(f"Unexpected token {token}.")

    if len(raw) > MAX_REQUEST_BYTES:
        raise ServiceError(f"Request payload size exceeds the limit: {MAX_REQUEST_BYTES} bytes.")
    try:
        return json.loads(raw or b"{}", parse_constant=refuse)
    except ValueError as error:
        raise ServiceError(f"Invalid JSON payload received. {error}") from None


def _content_type(content: bytes) -> str:
    if content.startswith(b"\x89PNG"):
        return "image/png"
    return "application/json" if content.startswith(b"{") else "application/octet-stream"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _respond(self):
        length = int(self.headers.get("Content-Length", 0))
        raw, content = self.rfile.read(length), None
        # A short body means that the client died while sending.
        if len(raw) == length:
            request, content = self.server.standin._serve(self.command, self.path, raw)
        if content is None:
            self.close_connection = True
            return
        self.send_response(request.status)
        self.send_header("Content-Type", _content_type(content))
        self.send_header("Content-Length", str(len(content)))
        if self.server.standin.restricted:
            self.send_header("X-Earth-Engine-Quota-Status", "parallelism_restricted=true")
        self.end_headers()
        if request.fault == "truncated_reply":
            content, self.close_connection = content[: len(content) // 2], True
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _respond

    def log_message(self, *_):
        """Keep quiet: `StandIn.requests` is the log."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, standin: StandIn):
        self.standin = standin
        self._connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self):
        # The base class looks up the host's name, which tests that guard the network forbid.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self._connections.discard(request)
        super().shutdown_request(request)

    def server_close(self):
        # Kept-alive connections would otherwise go on being served.
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        super().server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)
