"""How requests to any service are sent: so many at once, and again after a passing fault."""

import logging
import math
import random
import threading
from collections import deque
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from gee_agb.errors import ServiceError

log = logging.getLogger(__name__)

T = TypeVar("T")

# Waits double up to a minute, so an outage of about five minutes is ridden out.
ATTEMPTS = 12
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 60.0

# Replies to wait for before trying one more request at once. Each refusal of that doubles them.
FEWEST_REPLIES, MOST_REPLIES = 4, 64


class TransientError(ServiceError):
    """The same request may succeed later."""


class TooManyRequests(TransientError):
    """The service wants fewer requests at once: its status 429."""


class Throttle:
    """One limit on the requests in flight, for all the threads that use one service.

    There is no limit until the service refuses a request. Each refusal then takes one place away,
    and a run of replies gives one back. Threads take the free places in the order that they came.
    """

    def __init__(self) -> None:
        self.limit: float = math.inf
        self._in_flight = 0
        self._replies = 0  # in all
        self._replies_at_limit, self._patience, self._has_grown = 0, FEWEST_REPLIES, False
        self._queue = deque[object]()
        self._changed = threading.Condition()

    def call(self, request: Callable[[], T], attempts: int = ATTEMPTS) -> T:
        """Make a request, and repeat it while it raises a `TransientError`.

        It is given up only after `attempts` tries during which no other request got a reply.
        """
        failures, pause, replies_before = 0, FIRST_WAIT_S, self._replies
        while True:
            company = self._enter()
            try:
                reply = request()
                self._note_reply()
                return reply
            except TransientError as error:
                if isinstance(error, TooManyRequests) and self._shrink(company):
                    continue  # waiting for a place is pause enough
                failures = failures + 1 if self._replies == replies_before else 1
                replies_before = self._replies
                if failures >= attempts:
                    raise
                if pause > 5:
                    log.info("%s. Trying again in %.0f s.", str(error).split(". ")[0], pause)
            finally:
                self._leave()
            sleep(pause + random.uniform(0, FIRST_WAIT_S))
            pause = min(2 * pause, LONGEST_WAIT_S)

    def _enter(self) -> int:
        """Wait for a place. Returns how many are then taken."""
        with self._changed:
            self._queue.append(turn := object())
            try:
                self._changed.wait_for(
                    lambda: self._queue[0] is turn and self._in_flight < self.limit
                )
                self._in_flight += 1
                return self._in_flight
            finally:
                self._queue.remove(turn)
                self._changed.notify_all()

    def _leave(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()

    def _note_reply(self) -> None:
        with self._changed:
            self._replies += 1
            self._replies_at_limit += bool(self._queue)  # else the limit is not being tested
            if self._replies_at_limit >= self._patience:
                if self._has_grown:  # and was not refused, so the service has room again
                    self._patience = FEWEST_REPLIES
                self.limit, self._replies_at_limit, self._has_grown = self.limit + 1, 0, True

    def _shrink(self, company: int) -> bool:
        """Take a place away. False if the request was alone, so that only time can help."""
        with self._changed:
            too_many = min(self.limit, max(company, self._in_flight))
            if self._has_grown:
                self._patience = min(2 * self._patience, MOST_REPLIES)
            self.limit, self._replies_at_limit, self._has_grown = max(too_many - 1, 1), 0, False
            return too_many > 1


def unreachable(service: str, error: Exception, check: str = "doctor") -> TransientError:
    # Only the kind of fault is shown: its text can hold a proxy's password.
    return TransientError(
        f"Cannot reach {service} ({type(error).__name__}). Check the connection, and run the same "
        "command again. If you need a proxy, set HTTPS_PROXY. To find the cause, run `gee-agb "
        f"{check}`."
        + " If Google is blocked on your network, try --catalog planetary."
        * (service == "Earth Engine")
    )
