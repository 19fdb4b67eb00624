"""The limit on requests in flight, against a service that is only a counter."""

import threading
import time

import pytest

from gee_agb.parallel import on_threads
from gee_agb.throttle import ATTEMPTS, Throttle, TooManyRequests, TransientError


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("gee_agb.throttle.FIRST_WAIT_S", 0.0001)
    monkeypatch.setattr("gee_agb.throttle.LONGEST_WAIT_S", 0.001)


class Service:
    def __init__(self, places):
        self.places, self.taken, self.refused = places, 0, 0
        self._lock = threading.Lock()

    def answer(self):
        """Returns how many requests were in flight."""
        with self._lock:
            if self.taken >= self.places:
                self.refused += 1
                raise TooManyRequests("Busy.")
            taken = self.taken = self.taken + 1
        time.sleep(0.003)
        with self._lock:
            self.taken -= 1
        return taken


def test_the_limit_shrinks_to_what_the_service_allows_and_grows_back():
    service, throttle = Service(places=2), Throttle()
    assert max(on_threads(range(300), lambda _: throttle.call(service.answer), 8)) == 2
    assert throttle.limit in (2, 3) and service.refused < 30
    service.places = 40
    assert max(on_threads(range(300), lambda _: throttle.call(service.answer), 8)) >= 6


def test_a_request_is_not_given_up_while_others_succeed():
    throttle, tries, replied = Throttle(), [], threading.Semaphore(0)

    def other():
        throttle.call(lambda: None)
        replied.release()

    def unlucky():
        tries.append(1)
        if len(tries) <= 3 * ATTEMPTS:
            threading.Thread(target=other).start()
            replied.acquire()
        raise TransientError("Try later.")

    with pytest.raises(TransientError):
        throttle.call(unlucky)
    assert len(tries) == 4 * ATTEMPTS - 1


def test_a_service_that_refuses_everything_is_given_up():
    service, throttle = Service(places=0), Throttle()
    with pytest.raises(TooManyRequests):
        on_threads(range(8), lambda _: throttle.call(service.answer), 8)
    assert service.refused <= 8 * (ATTEMPTS + 1)
