"""Planetary Computer's token service, and the check that Azure's storage makes of a token."""

import math
import secrets
import time
from dataclasses import dataclass
from email.utils import formatdate
from urllib.parse import urlencode, urlsplit

from tests.catalog_standin.messages import json_reply, not_found, storage_error, too_many_requests

CONTAINERS = {
    "sentinel-2-l2a": "sentinel2l2a01/sentinel2-l2",
    "landsat-c2-l2": "landsateuwest/landsat-c2",
    "hls2-s30": "hls2euwest/hls2",
    "hls2-l30": "hls2euwest/hls2",
    "cop-dem-glo-30": "elevationeuwest/copernicus-dem",
    "nasadem": "nasademeuwest/nasadem-cog",
    "esa-worldcover": "ai4edataeuwest/esa-worldcover",
    "alos-palsar-mosaic": "pceo/palsar",
    "alos-fnf-mosaic": "pceo/palsar",
    "sentinel-1-rtc": "sentinel1euwestrtc/sentinel1-grd-rtc",
}
DAY = 86400


def container_of(collection):
    """The path on the stand-in that this collection's token opens."""
    return f"blob/{CONTAINERS[collection]}"


def container_in(path):
    return "/".join(path.split("/")[1:3])


def _stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@dataclass
class Token:
    container: str
    fields: dict
    issued: float
    expiry: float
    uses: int = 0


class Tokens:
    def __init__(self):
        self.issued = {}

    def answer(self, request, route, settings):
        href = request.parameters.get("href", "")
        if route == "sign" and urlsplit(href).path.startswith("/blob/"):
            container = container_in(urlsplit(href).path[1:])
        elif route.startswith("token/"):
            name = route.removeprefix("token/")
            container = name if name.count("/") == 1 else CONTAINERS.get(name)
        else:
            container = None
        if not container:
            return not_found()
        now = time.time()
        if settings.token_limit:
            most, seconds = settings.token_limit
            recent = [t.issued for t in self.issued.values() if t.issued > now - seconds]
            if len(recent) >= most:
                return too_many_requests(math.ceil(min(recent, default=now) + seconds - now))
        expiry = math.ceil(now + settings.token_life)
        secret = secrets.token_hex(20)
        # A real signature is base64, so a client that quotes it twice must fail here too.
        fields = {"st": _stamp(now - DAY), "se": _stamp(expiry), "sp": "rl", "sv": "2021-06-08"}
        fields |= {"sr": "c", "sig": f"{secret}+/A="}
        self.issued[secret] = Token(container, fields, now, expiry)
        query = urlencode(fields)
        signed = {"href": f"{href}?{query}"} if route == "sign" else {"token": query}
        return json_reply({"msft:expiry": fields["se"], **signed})

    def refusal(self, request, settings):
        """Azure's error for this request, or None if its token is good."""
        given = request.parameters
        if "sig" not in given:
            message = "Public access is not permitted on this storage account."
            return storage_error(409, "PublicAccessNotPermitted", message)
        token = self.issued.get(given["sig"].removesuffix("+/A="))
        if (
            not token
            or token.container != container_in(request.path)
            or not token.fields.items() <= given.items()
        ):
            return _not_authenticated("Signature did not match.")
        token.uses += 1
        now = time.time()
        if now >= token.expiry or (
            settings.token_uses is not None and token.uses > settings.token_uses
        ):
            start, end, current = (
                formatdate(t, usegmt=True)
                for t in (token.issued - DAY, min(token.expiry, now), now)
            )
            return _not_authenticated(
                "Signature not valid in the specified time frame: "
                f"Start [{start}] - Expiry [{end}] - Current [{current}]"
            )
        return None

    def expire(self):
        for token in self.issued.values():
            token.expiry = min(token.expiry, time.time())


def _not_authenticated(detail):
    reply = storage_error(403, "AuthenticationFailed", "Server failed to authenticate the request.")
    ending = f"<AuthenticationErrorDetail>{detail}</AuthenticationErrorDetail></Error>"
    reply.body = reply.body.replace(b"</Error>", ending.encode())
    return reply
