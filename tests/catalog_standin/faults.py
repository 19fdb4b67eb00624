"""Which requests fail, and how."""

import random
from collections import Counter
from dataclasses import dataclass

from tests.catalog_standin.messages import json_reply, storage_error, too_many_requests

BROKEN_CONNECTIONS = ("drop", "cut", "stall")


def checked(kind):
    if str(kind) not in BROKEN_CONNECTIONS and not str(kind).isdigit():
        raise ValueError(f"A fault is an HTTP status or one of {BROKEN_CONNECTIONS}, not {kind!r}")
    return str(kind)


@dataclass
class Planned:
    kind: str
    times: int | None
    after: int
    on: str


class Faults:
    def __init__(self):
        self.planned = []
        self.attempts = Counter()

    def choose(self, seen, settings):
        for plan in self.planned:
            if plan.times == 0 or not seen.concerns(plan.on):
                continue
            if plan.after:
                plan.after -= 1
                continue
            if plan.times:
                plan.times -= 1
            return plan.kind
        if not settings.fault_rate or not seen.concerns(settings.faults_on):
            return None
        # Each attempt at a request has its own draw, so the order of threads changes nothing.
        key = (seen.method, seen.path, seen.range, repr(seen.body))
        self.attempts[key] += 1
        draw = random.Random(repr((settings.seed, key, self.attempts[key])))
        return str(draw.choice(settings.faults)) if draw.random() < settings.fault_rate else None


def error_reply(status, seen, settings):
    if status == 429:
        return too_many_requests(settings.retry_after)
    if seen.service != "file":
        return json_reply({"message": "A simulated fault"}, status)
    if status == 503 and seen.path.startswith("/s3/"):
        return storage_error(503, "SlowDown", "Please reduce your request rate.")
    if status == 503:
        return storage_error(503, "ServerBusy", "Egress is over the account limit.")
    return storage_error(status, "InternalError" if status == 500 else "Error", "A simulated fault")
