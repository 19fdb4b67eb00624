"""Requests, replies and settings, as all the services see them."""

import json
from dataclasses import dataclass, field
from email.message import Message
from typing import BinaryIO
from urllib.parse import parse_qsl


@dataclass(frozen=True)
class Settings:
    latency: float = 0
    fault_rate: float = 0
    seed: int = 0
    faults: tuple = ("500", "503", "429", "drop", "cut")
    faults_on: str = ""
    retry_after: int = 1
    stall: float = 30
    most_at_once: int | None = None
    token_life: float = 2700
    token_uses: int | None = None
    token_limit: tuple | None = None
    ranges: bool = True
    etags: bool = True
    requester_pays: tuple = ("usgs-landsat", "sentinel-s2-l1c", "sentinel-s1-l1c")
    page_size: int | None = None
    largest_page: int = 266


@dataclass
class Request:
    method: str
    path: str  # unquoted, with no leading slash
    query: str
    headers: Message
    body: bytes

    @property
    def parameters(self):
        return dict(parse_qsl(self.query))


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    file: BinaryIO | None = None  # sent in place of the body
    span: range = range(0)  # of the file

    @property
    def length(self):
        return len(self.span) if self.file else len(self.body)


def json_reply(content, status=200, kind="application/json"):
    return Reply(status, json.dumps(content).encode(), {"Content-Type": kind})


def storage_error(status, code, message):
    """Azure and S3 give their errors the same XML."""
    body = (
        '<?xml version="1.0" encoding="utf-8"?>'
        f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    )
    return Reply(status, body.encode(), {"Content-Type": "application/xml"})


def too_many_requests(seconds):
    message = f"Rate limit is exceeded. Try again in {seconds} seconds."
    reply = json_reply({"statusCode": 429, "message": message}, 429)
    reply.headers["Retry-After"] = str(seconds)
    return reply


def not_found():
    return json_reply({"code": "NotFound", "description": "Not Found"}, 404)
