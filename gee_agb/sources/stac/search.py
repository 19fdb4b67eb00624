"""Ask a STAC API for items. Only collections, place and dates are sent, since servers ignore
other filters without a word."""

import json
import logging
import shutil
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin

import shapely

from gee_agb import web
from gee_agb.errors import AgbError, ServiceError, SettingError, SourceError, listing, suggest
from gee_agb.features.open_data import PROVIDERS, title_of
from gee_agb.features.stack import Period
from gee_agb.files import staged
from gee_agb.geo.disk_cache import cache_folder
from gee_agb.geo.grid import Bounds, near_longitude
from gee_agb.geo.remote_files import listed_stamp
from gee_agb.parallel import digest, run_tasks

log = logging.getLogger(__name__)

Item = dict[str, Any]

PAGE = 100  # Earth Search fails on a page of about 270 items
MAX_ITEMS, SEARCHES_AT_ONCE = 50_000, 4
KEPT_DAYS = 14  # so that a command that is run again makes the very same job, and resumes
SCENE_DEGREES = 3  # no scene is wider

# What is kept of an item's assets. The rest is titles and descriptions.
_ASSET_KEYS = ("href", "roles", "bands", "eo:bands", "raster:", "proj:", "storage:requester_pays")


class Found(NamedTuple):
    items: list[Item]
    stamp: str  # for their files


def catalog_name(typed: str) -> str:
    """A provider's name, or else the address of another catalogue."""
    if not web.is_url(typed):
        name = "-".join(typed.lower().replace("_", " ").split()).removesuffix("-computer")
        if (name := name.replace("earthsearch", "earth-search")) in PROVIDERS:
            return name
        raise SettingError(
            f"--catalog takes {listing(PROVIDERS)} or the address of a STAC API, not '{typed}'."
            + suggest(typed, PROVIDERS)
        )
    url = web.address(typed).rstrip("/").removesuffix("/search")
    return next((name for name, one in PROVIDERS.items() if web.endpoint(one.variable) == url), url)


class Api:
    def __init__(self, name: str) -> None:
        self.name, self.title, self._provider = name, title_of(name), PROVIDERS.get(name)
        self.url = web.endpoint(self._provider.variable) if self._provider else name
        self._kept = cache_folder() / "searches" / digest(self.url)

    def token_url(self, collection: str) -> str:
        variable = self._provider.token_variable if self._provider else ""
        return variable and f"{web.endpoint(variable)}/{collection}"

    @cached_property
    def collections(self) -> tuple[str, ...]:
        """For a provider, only those that need no account."""
        if self._provider:
            return self._provider.collections
        kept = self._remembered(["collections"], self.ask_collections)
        return tuple(kept["answer"])

    def ask_collections(self) -> list[str]:
        with self._translated():
            client = self._client
            link = client.get_single_link("data")
            url = link.absolute_href if link else f"{self.url}/collections"
            pages = _until_repeated(client._stac_io.get_pages(url), "collections")
            return [collection["id"] for collection in pages]

    def search(
        self,
        collections: Sequence[str],
        area: shapely.Geometry,
        periods: Sequence[Period | None] = (None,),
    ) -> Found:
        """The items that may touch an area, which is in degrees and may reach beyond 180."""
        boxes = search_boxes(area.bounds)
        parts = [(box, period) for period in periods for box in boxes]

        def ask() -> list[Item]:
            found = run_tasks(
                f"Searching {self.title}",
                parts,
                lambda part: list(self.ask_items(collections, *part)),
                SEARCHES_AT_ONCE,
            )
            unique = {(item["collection"], item["id"]): item for part in found for item in part}
            return [unique[key] for key in sorted(unique)]

        kept = self._remembered([collections, parts], ask)
        return Found(kept["answer"], kept["stamp"])

    def ask_items(
        self,
        collections: Sequence[str],
        box: Bounds | None,
        period: Period | None,
        page: int = PAGE,
    ) -> Iterator[Item]:
        when = period and f"{period[0]}T00:00:00Z/{period[1]}T23:59:59Z"
        with self._translated():
            with warnings.catch_warnings(action="ignore"):
                search = self._client.search(
                    collections=list(collections), bbox=box, datetime=when, limit=page
                )
            for count, item in enumerate(_until_repeated(search.pages_as_dicts(), "features")):
                if count == MAX_ITEMS:
                    raise SourceError(
                        f"{self.title} has over {MAX_ITEMS:,} scenes of this region and these "
                        "dates, which is the limit. Choose fewer months or a smaller region."
                    )
                yield _trimmed(item, collections[0])

    def forget_searches(self) -> None:
        shutil.rmtree(self._kept, ignore_errors=True)

    def _remembered(self, question: list[Any], ask: Any) -> dict[str, Any]:
        path = self._kept / f"{digest(json.dumps(question, default=str))}.json"
        for old in self._kept.glob("*.json"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > KEPT_DAYS * 86400:
                    old.unlink()
        with suppress(OSError, ValueError):
            return dict(json.loads(path.read_bytes()))
        kept = {"answer": ask(), "stamp": listed_stamp(datetime.now(UTC))}
        assets = (a for one in kept["answer"] if "assets" in one for a in one["assets"].values())
        # Signatures that came with the items are not stored, so those must be asked for again.
        if kept["answer"] and not any(web.was_signed(asset["href"]) for asset in assets):
            with staged(path) as temporary:
                temporary.write_text(json.dumps(kept), encoding="utf-8")
        return kept

    @cached_property
    def _client(self) -> Any:
        from pystac_client import Client
        from pystac_client.stac_api_io import StacApiIO

        class Requests(StacApiIO):
            """With our retries and limit, in place of the client's own."""

            def request(
                self, href: str, method: Any = None, headers: Any = None, parameters: Any = None
            ) -> str:
                if (method or "GET").upper() != "GET":
                    reply = web.request(href, method.upper(), headers=headers, body=parameters)
                else:
                    query = f"{'&' if '?' in href else '?'}{urlencode(parameters or {})}"
                    reply = web.request(href + query * bool(parameters), headers=headers)
                return reply.body.decode()

        with warnings.catch_warnings(action="ignore"):
            client = Client.open(self.url, stac_io=Requests())
        if not (client.get_search_link() or client.conforms_to("ITEM_SEARCH")):
            raise SourceError(f"{self.title} cannot be searched. --catalog takes a STAC API.")
        return client

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except web.Refused as error:
            advice = (
                "It seems to need an account, and gee-agb cannot sign in to it."
                if error.status in (401, 403)
                else "Check that --catalog is the address of a STAC API's first page."
            )
            raise ServiceError(f"{self.title} refused a search: {error} {advice}") from None
        except AgbError:
            raise
        except Exception as error:  # the client has no base class for what a reply can cause
            log.debug("The catalogue's reply could not be used.", exc_info=True)
            raise ServiceError(
                f"{self.title} did not answer like a STAC API ({type(error).__name__}). Check that "
                "--catalog is the address of its first page."
            ) from None


def search_boxes(bounds: Bounds) -> list[Bounds]:
    """A box as servers take it: within 180 degrees east and west, and so maybe as two.

    A scene across the antimeridian may be filed under either side, so near it both are searched.
    """
    west, south, east, north = (round(value, 4) for value in bounds)
    turn = float(near_longitude(west, 0)) - west
    west, east, edge = west + turn, east + turn, 180 - SCENE_DEGREES
    if east > edge:
        spans = [(min(west, 179.99), 180.0), (-180.0, max(east - 360, -179.99))]
    elif west < -edge:
        spans = [(-180.0, east), (179.99, 180.0)]
    else:
        spans = [(west, east)]
    return [(one, max(south, -90), other, min(north, 90)) for one, other in spans]


def _until_repeated(pages: Iterator[dict[str, Any]], key: str) -> Iterator[Item]:
    seen: set[tuple[str, ...]] = set()
    for page in pages:
        if (ids := tuple(f"{one.get('collection')}/{one['id']}" for one in page[key])) in seen:
            raise ServiceError(
                "The catalogue sends the same page again and again. Try again later."
            )
        seen.add(ids)
        yield from page[key]


def _trimmed(item: Item, collection: str) -> Item:
    links = {link.get("rel"): link.get("href", "") for link in item.get("links") or ()}
    assets = {}
    for name, asset in item["assets"].items():
        href = (
            asset["href"]
            if "://" in asset["href"]
            else urljoin(links.get("self", ""), asset["href"])
        )
        if web.is_url(href):  # and never a path on this machine
            kept = {key: value for key, value in asset.items() if key.startswith(_ASSET_KEYS)}
            assets[name] = kept | {"href": web.address(href)}
    return {
        "id": item["id"],
        "collection": item.get("collection") or collection,
        "geometry": item.get("geometry"),
        "properties": item["properties"],
        "assets": assets,
    }
