"""The API's methods: one table gives both the discovery document and the URL matching."""

import re
from typing import NamedTuple

from .errors import ServiceError

_PROJECT = "projects/[^/]+"
_PAGED = ("pageSize", "pageToken", "filter", "view")


class Method(NamedTuple):
    name: str
    verb: str
    # Below /v1/. The first group is the resource that the call is about.
    pattern: str
    # Where the client finds the method, under `projects`, and its path template there.
    client_name: str | None = None
    template: str = ""
    query: tuple[str, ...] = ()


def _action(name: str) -> Method:
    pattern = f"({_PROJECT})/{name}"
    return Method(name, "POST", pattern, name.replace(":", "."), f"{{+project}}/{name}")


def _create(name: str, resource: str, *query: str) -> Method:
    pattern = f"({_PROJECT})/{resource}"
    return Method(name, "POST", pattern, f"{resource}.create", f"{{+parent}}/{resource}", query)


_ASSET, _OPERATION = f"({_PROJECT}/assets/.*)", f"({_PROJECT}/operations/[^/:]+)"
METHODS = (
    Method(
        "algorithms", "GET", f"({_PROJECT})/algorithms", "algorithms.list", "{+parent}/algorithms"
    ),
    Method("config", "GET", f"({_PROJECT}/config)", "getConfig", "{+name}"),
    _action("value:compute"),
    _action("table:computeFeatures"),
    _action("table:export"),
    _action("image:computePixels"),
    _action("image:export"),
    _create("maps", "maps", "workloadTag"),
    _create("thumbnails", "thumbnails", "workloadTag"),
    Method("maps:tile", "GET", rf"({_PROJECT}/maps/[^/]+/tiles/\d+/\d+/\d+)"),
    Method("thumbnails:getPixels", "GET", f"({_PROJECT}/thumbnails/[^/]+):getPixels"),
    Method("operations:get", "GET", _OPERATION, "operations.get", "{+name}"),
    Method(
        "operations:list",
        "GET",
        f"({_PROJECT})/operations",
        "operations.list",
        "{+name}/operations",
        _PAGED,
    ),
    Method(
        "operations:cancel", "POST", f"{_OPERATION}:cancel", "operations.cancel", "{+name}:cancel"
    ),
    _create("assets:create", "assets", "assetId"),
    Method(
        "assets:list",
        "GET",
        f"({_PROJECT}):listAssets",
        "listAssets",
        "{+parent}:listAssets",
        _PAGED,
    ),
    Method(
        "assets:list",
        "GET",
        f"{_ASSET}:listAssets",
        "assets.listAssets",
        "{+parent}:listAssets",
        _PAGED,
    ),
    Method("assets:get", "GET", _ASSET, "assets.get", "{+name}"),
    Method("assets:update", "PATCH", _ASSET, "assets.patch", "{+name}"),
    Method("assets:delete", "DELETE", _ASSET, "assets.delete", "{+name}"),
)


def identify(verb: str, path: str) -> tuple[str, str]:
    """The name of the method that a URL calls, and the resource that it calls it on."""
    if path == "/$discovery/rest":
        return "discovery", ""
    for method in METHODS:
        if method.verb == verb and (found := re.fullmatch(f"/v1/{method.pattern}", path)):
            return method.name, found[1]
    raise ServiceError(f"The stand-in has no method at {verb} {path}.", 404)


def _entry(method: Method) -> dict:
    resource = re.search(r"\{\+(\w+)", method.template)[1]
    parameters = {name: {"type": "string", "location": "query"} for name in method.query}
    parameters[resource] = {"type": "string", "location": "path", "required": True}
    message = {"$ref": "Message"}
    return {
        "id": f"earthengine.projects.{method.client_name}",
        "httpMethod": method.verb,
        "path": f"v1/{method.template}",
        "parameters": parameters,
        "response": message,
    } | ({"request": message} if method.verb in ("POST", "PATCH") else {})


def document(url: str) -> dict:
    projects = {"methods": {}, "resources": {}}
    for method in METHODS:
        if method.client_name:
            group, _, name = method.client_name.rpartition(".")
            owner = projects["resources"].setdefault(group, {"methods": {}}) if group else projects
            owner["methods"][name] = _entry(method)
    # The client can page only through replies whose schema has a token.
    message = {
        "id": "Message",
        "type": "object",
        "properties": {"nextPageToken": {"type": "string"}},
    }
    return {
        "name": "earthengine",
        "version": "v1",
        "rootUrl": f"{url}/",
        "servicePath": "",
        "parameters": {
            "fields": {"type": "string", "location": "query"},
            "prettyPrint": {"type": "boolean", "location": "query"},
        },
        "schemas": {"Message": message},
        "resources": {"projects": projects},
    }
