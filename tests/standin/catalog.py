"""Every asset, and the rules for storing one."""

from __future__ import annotations

import datetime as dt
import re
import threading
import time
from dataclasses import dataclass, field, replace

import numpy as np

from .context import current
from .errors import ArgumentError, ServiceError, unimplemented
from .geometry import Geometry
from .model import INDEX, Feature, Image
from .stored import Band, StoredImage


@dataclass(frozen=True)
class Asset:
    type: str
    content: StoredImage | list[Feature] | None = None
    properties: dict = field(default_factory=dict)
    # The time of the last change in microseconds, which the catalog sets.
    version: int = 0

    def loaded_properties(self, name: str) -> dict:
        return self.properties | {"system:id": asset_id_of(name), "system:version": self.version}

    def image(self, name: str) -> Image:
        return self.content.load(self.loaded_properties(name))


def is_root(name: str) -> bool:
    return bool(re.fullmatch(r"projects/[^/]+/assets/?", name))


def asset_id_of(name: str) -> str:
    return re.sub(r"^projects/earthengine-(public|legacy)/assets/", "", name).rstrip("/")


def milliseconds(date: dt.date) -> int:
    if not isinstance(date, dt.datetime):
        date = dt.datetime.combine(date, dt.time())
    return round(date.replace(tzinfo=date.tzinfo or dt.UTC).timestamp() * 1000)


class Catalog:
    """Every asset, by id."""

    def __init__(self):
        self._assets: dict[str, Asset] = {}
        # When a child of each parent last changed.
        self._changed: dict[str, int] = {}
        self._first_seen: dict[str, int] = {}
        self._lock = threading.RLock()
        self._clock = 0
        self.has_root = True

    def __contains__(self, asset_id: str) -> bool:
        return asset_id in self._assets

    def _tick(self, asset_id: str) -> int:
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        self._changed[asset_id.rpartition("/")[0]] = self._clock
        return self._clock

    def put(self, asset_id: str, asset: Asset) -> None:
        with self._lock:
            self._assets[asset_id] = replace(asset, version=self._tick(asset_id))

    def remove(self, asset_id: str) -> None:
        with self._lock:
            del self._assets[asset_id]
            self._tick(asset_id)

    def add_image(
        self, asset_id: str, bands: dict[str, Band], properties: dict, is_scene: bool = False
    ) -> None:
        plain = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in properties.items()
            if value is not None
        }
        self.put(asset_id, Asset("IMAGE", StoredImage(bands, is_scene), plain))

    def add_table(self, asset_id: str, rows) -> None:
        features = [
            Feature(
                None if shape is None else Geometry(shape),
                properties={INDEX: f"{number:020x}"} | dict(properties),
            )
            for number, (shape, properties) in enumerate(rows)
        ]
        self.put(asset_id, Asset("TABLE", features))

    def load(self, name: str, expected: str, label: str) -> Asset:
        """An asset for an algorithm, whose errors read differently from the asset routes'."""
        asset = self._assets.get(asset_id_of(name))
        if asset is None:
            raise ArgumentError(
                f"{label} asset '{name}' not found (does not exist or caller does not have access)."
            )
        if asset.type != expected:
            article = "an" if label.startswith("I") else "a"
            raise ArgumentError(f"Asset '{name}' is not {article} {label}.")
        return self.get(name)

    def children(self, name: str) -> dict[str, Asset]:
        parent = asset_id_of(name)
        with self._lock:
            found = [item for item in self._assets.items() if item[0].rpartition("/")[0] == parent]
        return dict(sorted(found))

    def count_below(self, name: str) -> int:
        with self._lock:
            return sum(each.startswith(f"{asset_id_of(name)}/") for each in self._assets)

    def get(self, name: str) -> Asset:
        asset_id = asset_id_of(name)
        if is_root(name):
            name, asset = name.rstrip("/"), Asset("FOLDER") if self.has_root else None
        else:
            asset = self._assets.get(asset_id)
        if asset is None:
            message = f"Asset '{name}' does not exist or doesn't allow this operation."
            raise ServiceError(message, 404)
        if asset.type != "IMAGE_COLLECTION":
            return asset
        # Only a change since the first look can be seen, so only that consults the switch.
        changed = self._changed.get(asset_id, 0)
        moved = changed != self._first_seen.setdefault(asset_id, changed)
        if moved and current().switches.collection_version == "follows":
            return replace(asset, version=max(asset.version, changed))
        return asset

    def check_place(self, name: str, kind: str, overwrite: bool) -> None:
        """Refuse a name that the user cannot store an asset of this type under."""
        parent, _, leaf = name.rpartition("/")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", leaf):
            raise ServiceError(f"Invalid asset id: '{name}'.")
        if not self.has_root and (root := re.match(r"projects/[^/]+/assets", name)):
            self.get(root[0])
        holder = self.get(parent).type
        if holder != "FOLDER" and (holder, kind) != ("IMAGE_COLLECTION", "IMAGE"):
            raise ServiceError(f"Asset '{parent}' cannot hold an asset of type {kind}.")
        old = self._assets.get(asset_id_of(name))
        if old and not (overwrite and old.type == kind):
            raise ServiceError(f"Cannot overwrite asset '{name}'.")

    def create(self, name: str, asset: Asset, overwrite: bool = False) -> None:
        with self._lock:
            if not is_root(name):
                self.check_place(name, asset.type, overwrite)
                self.put(asset_id_of(name), asset)
            elif self.has_root or asset.type != "FOLDER":
                raise ServiceError(f"Cannot overwrite asset '{name}'.")
            else:
                self.has_root = True

    def set_properties(self, name: str, properties: dict) -> None:
        with self._lock:
            self.put(asset_id_of(name), replace(self.get(name), properties=properties))

    def delete(self, name: str) -> None:
        with self._lock:
            self.get(name)
            if is_root(name):
                raise unimplemented("deleting an asset root")
            if self.children(name):
                raise ServiceError(f"Must delete the children of '{name}' before deleting it.")
            self.remove(asset_id_of(name))
