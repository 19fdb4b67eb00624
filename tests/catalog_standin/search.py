"""The STAC APIs of Earth Search and Planetary Computer."""

import json
import operator
from datetime import UTC, datetime
from urllib.parse import urlencode

import shapely
from shapely.geometry import shape

from tests.catalog_standin.messages import json_reply, not_found
from tests.catalog_standin.tokens import CONTAINERS

GEOJSON = "application/geo+json"
CLASSES = ("core", "collections", "ogcapi-features", "item-search", "item-search#query")
COMPARISONS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "in": lambda value, values: value in values,
}


def _instant(text):
    instant = datetime.fromisoformat(text)
    if not instant.tzinfo:
        raise ValueError(f"{text} is not an RFC 3339 date and time")
    return instant


def _period(item):
    given = item["properties"]
    return [_instant(given.get(f"{end}_datetime") or given["datetime"]) for end in ("start", "end")]


def _place(search):
    if "intersects" in search:
        if "bbox" in search:
            raise ValueError("Expected bbox OR intersects, not both")
        return shape(search["intersects"])
    if "bbox" not in search:
        return None
    west, south, east, north = search["bbox"]
    if max(abs(west), abs(east)) > 180 or not -90 <= south <= north <= 90:
        raise ValueError("Bounding box must be within (-180, -90, 180, 90)")
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return shapely.MultiPolygon([shapely.box(a, south, b, north) for a, b in spans])


def _matching(items, search):
    place = _place(search)
    ends = search.get("datetime", "../..").split("/")
    start, end = (
        limit.replace(tzinfo=UTC) if text in ("", "..") else _instant(text)
        for text, limit in ((ends[0], datetime.min), (ends[-1], datetime.max))
    )
    for item in items:
        first, last = _period(item)
        given = item["properties"]
        if (
            item["collection"] in search.get("collections", [item["collection"]])
            and item["id"] in search.get("ids", [item["id"]])
            and first <= end
            and last >= start
            and (place is None or place.intersects(shape(item["geometry"])))
            and all(
                name in given and COMPARISONS[how](given[name], value)
                for name, tests in search.get("query", {}).items()
                for how, value in tests.items()
            )
        ):
            yield item


def _search_in(request):
    if request.method == "POST":
        return {k: v for k, v in json.loads(request.body).items() if v is not None}
    readers = dict.fromkeys(("collections", "ids"), lambda text: text.split(","))
    readers |= {"intersects": json.loads, "query": json.loads, "limit": int}
    readers["bbox"] = lambda text: [float(number) for number in text.split(",")]
    return {name: readers.get(name, str)(text) for name, text in request.parameters.items()}


def _link(rel, href, kind="application/json", **more):
    return {"rel": rel, "type": kind, "href": href, **more}


class Catalog:
    """What the two providers share."""

    name: str
    known: tuple  # collections that exist even with no items
    cursor: str  # the parameter that names the last item of the page before
    not_simulated = ("sortby",)

    def __init__(self, url):
        self.url = url
        self.items = {}

    def add(self, items):
        for item in items:
            self.items[item["collection"], item["id"]] = item

    def answer(self, request, route, settings):
        names = sorted({*self.known, *(collection for collection, _ in self.items)})
        conforms = {"conformsTo": [f"https://api.stacspec.org/v1.0.0/{c}" for c in CLASSES]}
        match request.method, route.split("/"):
            case "GET", [""]:
                return json_reply(self._root() | conforms)
            case "GET", ["conformance"]:
                return json_reply(conforms)
            case _, ["search"]:
                return self._search(request, route, settings)
            case "GET", ["collections"]:
                return json_reply({"collections": list(map(self._collection, names)), "links": []})
            case "GET", ["collections", name] if name in names:
                return json_reply(self._collection(name))
            case "GET", ["collections", name, "items"] if name in names:
                return self._search(request, route, settings, collections=[name])
            case "GET", ["collections", name, "items", key] if (name, key) in self.items:
                return json_reply(self.items[name, key], kind=GEOJSON)
        return not_found()

    def _root(self):
        links = [_link("self", self.url), _link("root", self.url)]
        links += [_link("data", f"{self.url}/collections")]
        links += [_link("search", f"{self.url}/search", GEOJSON, method=m) for m in ("GET", "POST")]
        about = {"id": self.name, "description": "A simulated catalogue"}
        return {"type": "Catalog", "stac_version": "1.0.0", **about, "links": links}

    def _collection(self, name):
        url = f"{self.url}/collections/{name}"
        return {
            "type": "Collection",
            "stac_version": "1.0.0",
            "id": name,
            "description": "A simulated collection",
            "license": "proprietary",
            "extent": {
                "spatial": {"bbox": [[-180, -90, 180, 90]]},
                "temporal": {"interval": [["1982-01-01T00:00:00Z", None]]},
            },
            "links": [
                _link("self", url),
                _link("root", self.url),
                _link("items", f"{url}/items", GEOJSON),
            ],
        }

    def _search(self, request, route, settings, **fixed):
        try:
            search = _search_in(request) | fixed
            if refused := [name for name in self.not_simulated if name in search]:
                raise ValueError(f"The stand-in does not simulate {refused}")
            limit = search.get("limit", 10)
            if error := self._limit_error(limit, settings):
                return error
            if limit < 1:
                raise ValueError("limit must be at least 1")
            found = list(_matching(self.items.values(), search))
            found.sort(key=lambda i: (_period(i)[0], i["id"], i["collection"]), reverse=True)
            marks = [self._mark(item) for item in found]
            start = marks.index(search[self.cursor]) + 1 if self.cursor in search else 0
        except (ValueError, TypeError, KeyError, shapely.errors.ShapelyError) as error:
            return json_reply({"code": "BadRequest", "description": str(error)}, 400)
        page = found[start : start + min(limit, settings.page_size or limit)]
        links = [_link("root", self.url)]
        if self._goes_on(page, len(found) - start - len(page)):
            onward, href = {self.cursor: self._mark(page[-1])}, f"{self.url}/{route}"
            if request.method == "POST":
                body = {k: v for k, v in search.items() if not k.startswith("filter")} | onward
                links.append(_link("next", href, GEOJSON, method="POST", merge=False, body=body))
            else:
                href += "?" + urlencode(request.parameters | onward, safe=":,")
                links.append(_link("next", href, GEOJSON, method="GET"))
        content = {"type": "FeatureCollection", "features": page, "links": links}
        return json_reply(content | self._counts(limit, found, page), kind=GEOJSON)


class EarthSearch(Catalog):
    name = "earth-search-aws"
    cursor = "next"
    known = (
        *(f"sentinel-2-{kind}" for kind in ("l2a", "c1-l2a", "pre-c1-l2a", "l1c")),
        *("cop-dem-glo-30", "cop-dem-glo-90", "landsat-c2-l2", "naip", "sentinel-1-grd"),
    )

    def add(self, items):
        super().add(i for i in items if -180.01 <= i["bbox"][0] <= i["bbox"][2] <= 180.01)

    def _limit_error(self, limit, settings):
        too_large = limit > settings.largest_page
        return json_reply({"message": "Internal server error"}, 500) if too_large else None

    def _mark(self, item):
        return f"{item['properties']['datetime']},{item['id']},{item['collection']}"

    def _goes_on(self, page, left):
        return bool(page)

    def _counts(self, limit, found, page):
        context = {"limit": limit, "matched": len(found), "returned": len(page)}
        return {"context": context, "numberMatched": len(found), "numberReturned": len(page)}


class Planetary(Catalog):
    name = "microsoft-pc"
    cursor = "token"
    known = tuple(CONTAINERS)
    not_simulated = ("sortby", "filter")

    def _collection(self, name):
        collection = super()._collection(name)
        if name in CONTAINERS:
            account, container = CONTAINERS[name].split("/")
            collection |= {"msft:storage_account": account, "msft:container": container}
        return collection

    def _limit_error(self, limit, settings):
        return json_reply({"description": "limit is above 1000"}, 400) if limit > 1000 else None

    def _mark(self, item):
        return f"next:{item['collection']}:{item['id']}"

    def _goes_on(self, page, left):
        return left > 0

    def _counts(self, limit, found, page):
        return {}
