"""Features that `--to-asset` has stored, as a source that need not compute them again."""

import json
from dataclasses import replace
from typing import NamedTuple

from pydantic import ValidationError

from gee_agb.engines.earthengine import assets
from gee_agb.engines.earthengine.asset_ids import recent_records
from gee_agb.engines.earthengine.session import Session
from gee_agb.engines.earthengine.tasks import valid_names
from gee_agb.errors import SourceError, listing
from gee_agb.features import dates
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import outline
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import AssetBand, Stack, StoredFeatures
from gee_agb.geo.grid import EDGE_TOLERANCE, Window, same_crs
from gee_agb.sources.request import Request, inherit, make_request


class StoredAsset(NamedTuple):
    features: StoredFeatures
    stack: Stack  # the one that its export computed
    is_composite: bool

    def request_like(self, request: Request) -> Request:
        """The request, with all that it leaves open taken from the asset."""
        own, stored = request.recipe, self.stack.recipe
        base = inherit(make_request(SourceSettings(), FeatureSettings()), self.stack, {})
        given = own.model_dump(exclude_unset=True) if request.trained_grid is None else dict(own)
        given["formulas"] = stored.formulas | own.formulas
        given["limits"] = own.limits if request.features.range else stored.limits | own.limits
        given |= {"sensor": own.sensor or stored.sensor}
        if not own.sensor:  # no model has settled how imagery is read
            given |= {"cloud_mask": stored.cloud_mask, "max_cloud": None}
        limit = request.settings.max_cloud
        limit = stored.max_cloud if limit is None and not own.sensor else limit
        return replace(
            base,
            settings=replace(request.settings, max_cloud=limit),
            features=request.features,
            recipe=stored.model_copy(update=given),
            classes=(*base.classes, *request.classes),
            assets=base.assets | request.assets,
            scene_values=base.scene_values | request.scene_values,
        )

    def default_features(self, whole: Stack) -> tuple[str, ...]:
        """Its own, and any that were asked for beside it. A composite has the usual ones."""
        others = [name for name in whole.rasters if name not in self.stack.rasters]
        others += [name for name in whole.recipe.formulas if name not in self.stack.recipe.formulas]
        return () if self.is_composite else tuple(dict.fromkeys([*self.stack.features, *others]))

    def misfit(self, whole: Stack) -> str | None:
        """Why the asset's bands are not what this Stack would compute, if they are not."""
        own, grid = self.stack, whole.grid
        corner = own.grid.rowcol(grid.west, grid.north)
        if not (
            same_crs(own.grid.crs, grid.crs)
            and (own.grid.pixel_width, own.grid.pixel_height)
            == (grid.pixel_width, grid.pixel_height)
            and all(abs(edge - round(float(edge))) < EDGE_TOLERANCE for edge in corner)
        ):
            return f"lies on a grid of {own.grid.nominal_size_m()[1]:.3g} m in {own.grid.crs[:30]}"
        for name, series in own.series.items():
            asked = whole.series.get(name)
            if not asked or (asked.sensor, asked.periods) != (series.sensor, series.periods):
                return f"holds {series.sensor} imagery of {dates.describe(series.periods)}"
        if own.series and own.recipe.max_cloud != whole.recipe.max_cloud:
            return f"was made with --max-cloud {own.recipe.max_cloud or 100:g}"
        # With the asset's own grid, since the formulas of terrain depend on a grid's extent.
        made = Catalogue(own.changed(stored=None))
        wanted = Catalogue(whole.changed(grid=own.grid))
        differing = [
            name
            for name in own.features
            if not wanted.has(name) or outline([wanted.layer(name)]) != outline([made.layer(name)])
        ]
        differing += [
            name
            for name, band in wanted.rasters.items()
            if _place(band) != _place(own.rasters.get(name))
        ]
        return f"holds {listing(differing, 4)} made with other settings" if differing else None

    def covers(self, stack: Stack) -> bool:
        pixel = self.stack.grid.pixel_width
        return bool(self.stack.outline().buffer(pixel / 2).covers(stack.outline()))

    def with_its_scenes(self, stack: Stack) -> Stack:
        """The Stack with the scenes that the asset was made of, whatever the catalogue has now."""
        known = {name: one for name, one in self.stack.series.items() if name in stack.series}
        return stack.changed(series=stack.series | known)


def _place(band: object) -> object:
    return (band.asset, band.band, band.period) if isinstance(band, AssetBand) else None


def open_stored(session: Session, asset: str) -> StoredAsset | None:
    """None if the asset is not one of our exports. A dry run knows only this machine's."""
    if session.is_dry:
        records = (json.loads(path.read_bytes()) for path in recent_records())
        record = next((one for one in records if one["url"] == asset), None)
    elif export := assets.export_in(assets.about(session, asset)):
        record = json.loads(assets.export_record(session, asset, export))
    else:
        return None
    if record is None or (manifest := record["manifest"])["kind"] == "map":
        return None
    try:
        stack = Stack.model_validate(manifest["stack"])
    except ValidationError:
        raise SourceError(
            f"{asset} was made by a newer gee-agb. Upgrade gee-agb to read it."
        ) from None
    side = record["block_size"]
    if not (session.is_dry or _is_whole(set(assets.blocks_in(session, asset)), stack, side)):
        raise SourceError(
            f"Some blocks of {asset} are missing. To finish it, run `gee-agb tasks {asset} --retry "
            "--follow`."
        )
    features = StoredFeatures(asset=asset, export=record["id"], bands=valid_names(stack.features))
    return StoredAsset(features, stack, manifest["kind"] == "composite")


def _is_whole(blocks: set[Window], stack: Stack, side: int) -> bool:
    """Whether each block that touches the region is there, whole or in halves."""
    region = stack.region_mask()

    def is_there(block: Window) -> bool:
        if block in blocks or not region.touches(block):
            return True
        has_parts = any(block.overlap(part) == part for part in blocks)
        return has_parts and all(map(is_there, block.halves()))

    return all(map(is_there, stack.grid.window.tiles(side, side)))
