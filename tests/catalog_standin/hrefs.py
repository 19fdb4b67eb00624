"""Keep every address that a test could open on loopback."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

PLANETARY = "planetary/api/stac/v1"
SAS = "planetary/api/sas/v1"
EARTH_SEARCH = "earth-search/v1"
BOUNDARIES = "geoboundaries/api/current"

# The first pattern that matches the start of an address gives its path on the stand-in.
MOVES = (
    (r"https?://planetarycomputer\.microsoft\.com", "planetary"),
    (r"https?://earth-search\.aws\.element84\.com", "earth-search"),
    (r"https?://(\w+)\.blob\.core\.windows\.net", r"blob/\1"),
    (r"https?://([\w.-]+)\.s3[\w.-]*\.amazonaws\.com", r"s3/\1"),
    (r"s3://", "s3/"),
    (r"\w+://", "elsewhere/"),
)


def on_loopback(href):
    parts = urlsplit(href)
    return parts.scheme == "http" and parts.hostname == "127.0.0.1"


def require_loopback(*addresses):
    for href in addresses:
        if not on_loopback(href):
            raise ValueError(f"{href} is not on loopback: rewrite it with to_loopback")


def hrefs_in(content):
    if isinstance(content, dict):
        for key, value in content.items():
            yield from [value] if key == "href" else hrefs_in(value)
    elif isinstance(content, list):
        for value in content:
            yield from hrefs_in(value)


def to_loopback(content, url):
    """A copy in which every address points at the stand-in at `url`.

    Schemas and conformance classes stay, because clients compare them as names.
    """
    require_loopback(url)
    if isinstance(content, dict):
        return {
            key: value
            if key in ("stac_extensions", "conformsTo", "rel")
            else to_loopback(value, url)
            for key, value in content.items()
        }
    if isinstance(content, list):
        return [to_loopback(value, url) for value in content]
    if isinstance(content, str) and not on_loopback(content):
        for pattern, path in MOVES:
            if match := re.match(pattern, content):
                return f"{url}/{match.expand(path)}{content[match.end() :]}"
    return content


def recorded(name, url):
    path = Path(os.environ["GEE_AGB_DATA"], "stac_recorded", name).with_suffix(".json")
    return to_loopback(json.loads(path.read_bytes()), url)
