"""The HTTP server that holds all the services, with its controls and its log."""

import contextlib
import http.client
import json
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import quote, unquote, urlsplit

from tests.catalog_standin import hrefs
from tests.catalog_standin.boundaries import Boundaries
from tests.catalog_standin.faults import Faults, Planned, checked, error_reply
from tests.catalog_standin.files import Files
from tests.catalog_standin.messages import Reply, Request, Settings, storage_error
from tests.catalog_standin.search import EarthSearch, Planetary
from tests.catalog_standin.tokens import Tokens

SERVICES = {
    hrefs.PLANETARY: "search",
    hrefs.EARTH_SEARCH: "search",
    "proxy": "search",
    hrefs.SAS: "token",
    "geoboundaries": "boundaries",
    "": "file",
}


@dataclass
class Seen:
    service: str
    method: str
    path: str
    query: str
    url: str
    range: str | None
    body: object
    status: int = 0
    bytes: int = 0
    fault: str | None = None

    def concerns(self, on):
        if on in SERVICES.values():
            return on == self.service
        return (urlsplit(on).path if "://" in on else on) in self.path


class Services:
    """Its public methods are the controls that the package's docstring lists."""

    def __init__(self, url):
        self.url = url
        self._lock = threading.RLock()
        self._healed = threading.Event()
        self._in_flight = set()
        self.reset(everything=True)

    def reset(self, everything=False):
        with self._lock:
            self._settings, self._tokens = Settings(), Tokens()
            self.heal()
            self.clear_log()
            if everything:
                self._files, self._upstreams = Files(), []
                self._boundaries = Boundaries(f"{self.url}/geoboundaries")
                self._catalogs = {
                    "planetary": Planetary(f"{self.url}/{hrefs.PLANETARY}"),
                    "earth-search": EarthSearch(f"{self.url}/{hrefs.EARTH_SEARCH}"),
                }

    def set(self, **settings):
        for kind in settings.get("faults", ()):
            checked(kind)
        self._settings = replace(self._settings, **settings)

    def fail(self, kind, times=1, after=0, on=""):
        self._faults.planned.append(Planned(checked(kind), times, after, on))

    def heal(self):
        with self._lock:
            self._faults = Faults()
            self.set(fault_rate=0)
            self._healed.set()
            self._healed = threading.Event()
            self._in_flight -= {key for key in self._in_flight if key[1] == "stall"}

    def expire_tokens(self):
        with self._lock:
            self._tokens.expire()

    def serve(self, source, at=None):
        path = self._path(at or f"files/{Path(source).name}")
        self.replace(path, source)
        return f"{self.url}/{quote(path)}"

    def replace(self, url, source, after=0):
        if not isinstance(source, bytes | None):
            source = Path(source).resolve(strict=True)
        with self._lock:
            self._files.put(self._path(url), source, after)

    def remove(self, url, after=0):
        self.replace(url, None, after)

    def redirect(self, at, url):
        hrefs.require_loopback(url)
        self._files.redirects[self._path(at)] = url
        return f"{self.url}/{quote(self._path(at))}"

    def add_items(self, provider, items, s3_hrefs=False):
        items = json.loads(json.dumps(list(items)))
        addresses = hrefs.hrefs_in(items)
        hrefs.require_loopback(*(a for a in addresses if not (s3_hrefs and a.startswith("s3://"))))
        with self._lock:
            self._catalogs[provider].add(items)

    def proxy(self, url):
        hrefs.require_loopback(url)
        with self._lock:
            self._upstreams.append(url.rstrip("/"))
            return f"{self.url}/proxy/{len(self._upstreams) - 1}"

    def add_country(self, iso3, name, provinces, **metadata):
        with self._lock:
            self._boundaries.add(iso3, name, provinces, metadata)

    def log(self, on=""):
        with self._lock:
            return [seen for seen in self._log if seen.concerns(on)]

    def requests(self, on=""):
        return Counter(self.url + seen.path for seen in self.log(on))

    def bytes(self, on=""):
        sent = Counter()
        for seen in self.log(on):
            sent[self.url + seen.path] += seen.bytes
        return sent

    def peak(self):
        return self._peak

    def secrets(self):
        with self._lock:
            return list(self._tokens.issued)

    def clear_log(self):
        with self._lock:
            self._log, self._peak = [], 0

    def _path(self, at):
        if "://" not in at:
            return at.strip("/")
        if not at.startswith(f"{self.url}/"):
            raise ValueError(f"{at} is not on this stand-in")
        return unquote(urlsplit(at).path).strip("/")

    def _exchange(self, method, target, headers, body):
        """The reply, or None to drop the connection, and its entry in the log."""
        path, _, query = target.partition("?")
        request = Request(method, unquote(path)[1:], query, headers, body)
        prefix = next(p for p in SERVICES if f"{request.path}/".startswith(p and f"{p}/"))
        with contextlib.suppress(ValueError):
            body = json.loads(body or "null")
        seen = Seen(
            SERVICES[prefix], method, path, query, self.url + target, headers["Range"], body
        )
        with self._lock:
            settings, healed = self._settings, self._healed
            self._log.append(seen)
            if settings.most_at_once is not None and len(self._in_flight) >= settings.most_at_once:
                seen.fault = "503" if path.startswith(("/blob/", "/s3/")) else "429"
            else:
                seen.fault = self._faults.choose(seen, settings)
            key = (id(seen), seen.fault)
            self._in_flight.add(key)
            self._peak = max(self._peak, len(self._in_flight))
        # A request leaves the count before its reply is sent. Were it to leave after, the
        # client's next request could arrive first, and a client within its limit would exceed it.
        try:
            if settings.latency:
                time.sleep(settings.latency)
            if seen.fault == "stall":
                healed.wait(settings.stall)
            if seen.fault in ("stall", "drop") or (seen.fault == "cut" and method == "HEAD"):
                return None, seen
            if seen.fault and seen.fault.isdigit():
                reply = error_reply(int(seen.fault), seen, settings)
            elif prefix == "proxy":
                reply = self._forward(request)
            else:
                with self._lock:
                    reply = self._answer(request, prefix, settings)
        finally:
            with self._lock:
                self._in_flight.discard(key)
        seen.status = reply.status
        if method != "HEAD":
            seen.bytes = reply.length // 2 if seen.fault == "cut" else reply.length
        return reply, seen

    def _answer(self, request, prefix, settings):
        route = request.path.removeprefix(prefix).strip("/")
        if SERVICES[prefix] == "search":
            return self._catalogs[prefix.split("/")[0]].answer(request, route, settings)
        if request.method == "POST":
            return storage_error(405, "MethodNotAllowed", "This address takes no POST.")
        if prefix == hrefs.SAS:
            return self._tokens.answer(request, route, settings)
        if prefix:
            return self._boundaries.answer(route)
        refusal = request.path.startswith("blob/") and self._tokens.refusal(request, settings)
        return refusal or self._files.answer(request, settings)

    def _forward(self, request):
        _, number, *route = request.path.split("/")
        upstream = self._upstreams[int(number)]
        parts = urlsplit(upstream)
        target = f"{parts.path}/{quote('/'.join(route))}?{request.query}".rstrip("?")
        with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
            kind = {"Content-Type": request.headers.get("Content-Type", "application/json")}
            connection.request(request.method, target, request.body, kind)
            answer = connection.getresponse()
            body = answer.read().replace(upstream.encode(), f"{self.url}/proxy/{number}".encode())
        return Reply(answer.status, body, {"Content-Type": answer.getheader("Content-Type", "")})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            with contextlib.suppress(ConnectionError):  # tests kill their clients
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply, seen = self.server.services._exchange(self.command, self.path, self.headers, body)
        if seen.fault in ("drop", "cut", "stall"):
            self.close_connection = True
        if not reply:
            return
        with reply.file or contextlib.nullcontext():
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            if reply.status != 304:
                self.send_header("Content-Length", str(reply.length))
            self.end_headers()
            if reply.file and seen.bytes:
                self.connection.sendfile(reply.file, reply.span.start, seen.bytes)
            elif seen.bytes:
                self.wfile.write(reply.body[: seen.bytes])

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.connections = set()
        self.services = Services(f"http://127.0.0.1:{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        self.services.heal()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
