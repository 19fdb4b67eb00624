"""Whether Earth Engine still has the scenes and assets that a Stack was frozen with."""

from typing import TypeVar

from gee_agb.engines.access import Access
from gee_agb.errors import SourceError, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import Layer, OverScenes, Raster, walk
from gee_agb.features.sensors import DATASETS, is_built_in
from gee_agb.features.stack import AssetBand, ForestMask, Stack

Step = TypeVar("Step", bound=Layer)


def check_unchanged(stack: Stack, mask: ForestMask | None, access: Access) -> None:
    """Refuse to add blocks to an export whose other blocks were made of other data."""
    change = what_changed(stack, access)
    if mask and isinstance(mask.source, AssetBand) and not change:
        change = what_changed(only_mask(stack, mask.source), access)
    if change:
        raise SourceError(
            f"{change} New blocks would not match the finished ones. Run the command that started "
            "the export again. It will start a new export."
        )


def only_mask(stack: Stack, source: AssetBand) -> Stack:
    name = ("mask",)
    return stack.changed(features=name, classes=name, rasters={"mask": source}, stored=None)


def what_changed(stack: Stack, access: Access) -> str | None:
    return withdrawn_scenes(stack, access) or replaced_assets(stack, with_versions(stack, access))


def steps_of(stack: Stack, kind: type[Step]) -> list[Step]:
    """Those that the features really take, which stored ones do not."""
    return [one for one in walk(Catalogue(stack).layers(stack.features)) if isinstance(one, kind)]


def withdrawn_scenes(stack: Stack, access: Access) -> str | None:
    from gee_agb.engines.earthengine.catalog import scene_ids

    for name in sorted({step.series for step in steps_of(stack, OverScenes)}):
        if scenes := stack.series[name].scenes:
            there = scene_ids(access.session, stack.series[name], stack.grid)
            if gone := [scene.id for scene in scenes if scene.id not in there]:
                return (
                    f"Earth Engine has withdrawn {len(gone):,} of the {len(scenes):,} scenes that "
                    f"were listed earlier: {listing(gone, 3)}."
                )
    return None


def with_versions(stack: Stack, access: Access) -> Stack:
    """The Stack with the user's own layers as they are now."""
    from gee_agb.engines.earthengine.assets import described

    rasters, known = dict(stack.rasters), {}
    for name in (layer.name for layer in steps_of(stack, Raster)):
        band = rasters[name]
        assert isinstance(band, AssetBand)
        if not (is_built_in(band.asset) and (name in DATASETS or band.collection)):
            if band.asset not in known:
                known[band.asset] = described(access.session, band, stack.grid)
            rasters[name] = band.model_copy(update=known[band.asset])
    return stack.changed(rasters=rasters)


def replaced_assets(before: Stack, now: Stack) -> str | None:
    pairs = ((band, now.rasters.get(name)) for name, band in before.rasters.items())
    changed = {
        old.asset
        for old, new in pairs
        if isinstance(old, AssetBand) and isinstance(new, AssetBand)
        if old.asset == new.asset and old.version not in ("", new.version)
    }
    return (
        f"{listing(sorted(changed), 3)} has changed since it was first read." if changed else None
    )


def unversioned(stack: Stack) -> Stack:
    plain = {name: band.model_copy(update={"version": ""}) for name, band in stack.rasters.items()}
    return stack.changed(rasters=plain)
