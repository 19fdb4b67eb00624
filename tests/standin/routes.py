"""What each method does, apart from HTTP."""

import re
import uuid
from dataclasses import replace
from functools import partial

from . import assets, discovery, exports, pixels
from .catalog import Catalog
from .context import current
from .describe import describe, describe_row
from .destinations import Storage
from .errors import ServiceError
from .graph import evaluate
from .registry import algorithms_json
from .tasks import EECU_SECONDS_PER_PIXEL, EECU_SECONDS_PER_SCENE_BAND_KM2, Tasks

_PICTURE = "expression fileFormat bandIds visualizationOptions"
_EXPORT = (
    "expression description requestId maxWorkers priority fileExportOptions assetExportOptions"
)
_FIELDS = {
    "value:compute": "expression",
    "table:computeFeatures": "expression pageSize pageToken",
    "image:computePixels": f"{_PICTURE} grid",
    "maps": _PICTURE,
    "thumbnails": f"{_PICTURE} grid filenamePrefix",
    "image:export": f"{_EXPORT} maxPixels",
    "table:export": f"{_EXPORT} selectors maxVertices",
}


def _check_fields(method: str, body: dict, query: dict) -> None:
    if method in _FIELDS and (unknown := body.keys() - {"workloadTag", *_FIELDS[method].split()}):
        raise ServiceError(f'Invalid JSON payload received. Unknown name "{min(unknown)}".')
    tag = body.get("workloadTag") or query.get("workloadTag")
    if tag and not re.fullmatch(r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?", tag):
        raise ServiceError(f"Invalid workload tag: '{tag}'.")


def _page(items: list, key: str, parameters: dict, label: str = "") -> dict:
    start = int((parameters.get("pageToken") or "0").rpartition(":")[2])
    end = start + int(parameters.get("pageSize") or 1000)
    # As in any protobuf reply, an empty list is left out.
    page = {key: items[start:end]} if items[start:end] else {}
    return page | ({"nextPageToken": f"{label}:{end}"} if end < len(items) else {})


class Routes:
    """The service's state, and the answer to each call: a dictionary, or the bytes of a file."""

    def __init__(self):
        self.catalog, self.tasks = Catalog(), Tasks()
        self._pictures: dict[str, dict] = {}
        self._tables: dict[str, list] = {}

    def answer(
        self, method: str, name: str, query: dict, body: dict, *, url: str, storage: Storage
    ):
        _check_fields(method, body, query)
        match method:
            case "discovery":
                return discovery.document(url)
            case "algorithms":
                return algorithms_json()
            case "config":
                return {"name": name, "registrationState": "REGISTERED_NOT_COMMERCIALLY"}
            case "value:compute":
                return {"result": describe(evaluate(body.get("expression")))}
            case "table:computeFeatures":
                return self._compute_features(body)
            case "image:computePixels":
                return pixels.compute_pixels(body)
            case "image:export":
                work = partial(exports.export_image, body, storage)
                return self._export(method, name, "EXPORT_IMAGE", body, work)
            case "table:export":
                work = partial(exports.export_table, body, storage)
                return self._export(method, name, "EXPORT_FEATURES", body, work)
        family, _, action = method.partition(":")
        if family == "operations":
            return self._operations(action, name, query)
        if family == "assets":
            return self._assets(action, name, query, body)
        return self._picture(family, action, name, body)

    def _compute_features(self, body: dict) -> dict:
        # Later pages come from the first page's result, which saves the tests time.
        label = (body.get("pageToken") or "").partition(":")[0]
        if label and label not in self._tables:
            raise ServiceError("Invalid page token.")
        rows = self._tables[label] if label else exports.requested_table(body).elements
        label = label or uuid.uuid4().hex
        page = _page(rows, "features", body, label)
        if "nextPageToken" in page:
            self._tables[label] = rows
        if "features" in page:
            page["features"] = [describe_row(row) for row in page["features"]]
        return {"type": "FeatureCollection"} | page

    def _export(self, method: str, project: str, kind: str, body: dict, work) -> dict:
        exports.check_options(method, body)
        # The service cuts an export into small tiles itself, so max_pixels does not apply.
        context = replace(current(), max_pixels=None, scene_bands=set())

        def run():
            with context.active():
                uri, size, square_km = work()
            reading = len(context.scene_bands) * square_km * EECU_SECONDS_PER_SCENE_BAND_KM2
            return uri, size * EECU_SECONDS_PER_PIXEL + reading

        return self.tasks.start(project, kind, body, run)

    def _operations(self, action: str, name: str, query: dict) -> dict:
        if action == "get":
            return self.tasks.poll(name)
        if action == "cancel":
            self.tasks.cancel(name)
            return {}
        page = _page(self.tasks.names(name), "operations", query)
        if "operations" in page:
            # Oldest first, as a queue would run them.
            page["operations"] = [self.tasks.poll(x) for x in page["operations"][::-1]][::-1]
        return page

    def _assets(self, action: str, name: str, query: dict, body: dict) -> dict:
        if action == "list":
            parent = name if "/assets/" in name else f"{name}/assets"
            return _page(assets.listing(self.catalog, parent, query), "assets", query)
        if action == "delete":
            self.catalog.delete(name)
            return {}
        if action == "create":
            return assets.create(self.catalog, name, query, body)
        if action == "update":
            return assets.update(self.catalog, name, body)
        return assets.get(self.catalog, name)

    def _picture(self, family: str, action: str, name: str, body: dict):
        if not action:
            pixels.requested_image(body)
            name = f"{name}/{family}/{uuid.uuid4().hex}"
            self._pictures[name] = body
            return {"name": name}
        name, _, tile = name.partition("/tiles/")
        if name not in self._pictures:
            raise ServiceError(f"'{name}' not found.", 404)
        if tile:
            return pixels.map_tile(self._pictures[name], *map(int, tile.split("/")))
        return pixels.compute_pixels(self._pictures[name])
