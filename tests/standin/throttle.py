"""The limit on a project's requests in flight."""

import threading
import time
from contextlib import contextmanager

from .errors import TOO_MANY_REQUESTS, ServiceError

# Users report 2 to 5.
RESTRICTED_LIMIT = 2
_RESTRICTED = (
    "Too Many Requests: Exceeded Earth Engine concurrency limit. "
    "Your project is in Restricted Mode."
)


class Throttle:
    def __init__(self):
        self.refusals = self.peak = self._in_flight = 0
        self._lock = threading.Lock()

    @contextmanager
    def slot(self, limit: int | None, restricted: bool, latency: float):
        """Hold a slot for at least `latency` seconds. With none free, refuse: nothing queues."""
        if limit is None and restricted:
            limit = RESTRICTED_LIMIT
        with self._lock:
            if limit is not None and self._in_flight >= limit:
                self.refusals += 1
                raise ServiceError(_RESTRICTED if restricted else TOO_MANY_REQUESTS, 429)
            self._in_flight += 1
            self.peak = max(self.peak, self._in_flight)
        end = time.monotonic() + latency
        try:
            yield
        finally:
            if (left := end - time.monotonic()) > 0:
                time.sleep(left)
            with self._lock:
                self._in_flight -= 1
