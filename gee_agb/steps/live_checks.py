"""Known-answer checks of every behaviour and asset of Earth Engine's that gee-agb relies on.

Most send a made-up image through a real job's code, and expect the local engine's answer.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import shapely

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import assets
from gee_agb.engines.earthengine import catalog as probes
from gee_agb.engines.earthengine.catalog import (
    COUNTIES,
    PROVINCES,
    counties_in,
    list_scenes,
    province_outline,
)
from gee_agb.engines.earthengine.classifiers import REPEATED_TEXT_BYTES, SmileForest, push_trees
from gee_agb.engines.local.engine import LocalEngine
from gee_agb.errors import listing
from gee_agb.features import layers as p
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.dates import span
from gee_agb.features.sensors import (
    CLOUD_SCORE_ASSET,
    CLOUD_SCORE_BAND,
    DATASETS,
    DEMS,
    FOREST_MAPS,
    PRODUCTS,
)
from gee_agb.features.stack import OPTICAL, AssetBand, Recipe, Series
from gee_agb.features.terrain import Terrain
from gee_agb.geo.grid import WGS84, transform_bounds
from gee_agb.steps import export_checks
from gee_agb.steps.known_answers import GRID, STACK, compare, expect, made_up_layers

Check = tuple[str, Callable[[], str]]


def live_checks(access: Access) -> Iterator[Check]:
    yield "algorithms", partial(_algorithms, access)
    for name, layers in made_up_layers().items():
        yield name, partial(_same_as_local, access, layers)
    yield "median of an even count", partial(_median, access)
    yield "forest fitted on the server", partial(_smile, access)
    yield PROVINCES, partial(_province, access)
    yield COUNTIES, partial(_counties, access)
    yield "GEDI footprints", partial(_gedi, access)
    yield "mosaic of tiles", partial(_mosaic, access)
    for sensor, mask in (("s2-l1c", "cloud-score"), ("s2-l2a", "scl"), ("landsat8", "qa-pixel")):
        yield f"{sensor} composite, {mask}", partial(_composite, access, sensor, mask)
    for (asset, is_collection), bands in _bands_by_asset().items():
        yield asset, partial(_has_bands, access, asset, is_collection, bands)
    yield "limit on a scene's cloud", partial(_cloud_limit, access)
    yield "Cloud Score+ in 2017 and 2018", partial(_cloud_scores, access)
    yield "your own ee.Image", partial(_computed_image, access)
    yield "trees stored as an asset", partial(_stored_trees, access)
    yield "a repeated start", partial(export_checks.repeated_start, access)
    yield "export to an asset", partial(export_checks.asset_export, access)
    yield "export to Drive", partial(export_checks.drive_export, access)
    if access.settings.bucket:
        yield "export to the bucket", partial(export_checks.bucket_export, access)


def _stored_trees(access: Access) -> str:
    return _same_as_local(access, made_up_layers()["pushed trees"], REPEATED_TEXT_BYTES)


def _cloud_limit(access: Access) -> str:
    found = []
    for sensor in ("s2-l2a", "landsat8"):
        series = Series(sensor=sensor, periods=(span("2021", ""),))
        every, kept = (list_scenes(access.session, series, GRID, n) or () for n in (None, 50))
        found.append(f"{len(kept)} of {len(every)} {sensor} scenes have 50% or less")
        expect(0 < len(kept) < len(every), found[-1])
        is_listed = {scene.id for scene in every} <= probes.scene_ids(access.session, series, GRID)
        expect(is_listed, "scenes that are there would count as withdrawn")
    return "; ".join(found)


def _cloud_scores(access: Access) -> str:
    """Gaps are only reported, since a job leaves such scenes out and says so."""
    series = Series(sensor="s2-l1c", periods=((span("2017", "")[0], span("2018", "")[1]),))
    scenes = probes.scene_ids(access.session, series, GRID)
    scored = scenes & probes.scored_ids(access.session, series.periods, GRID)
    return expect(scored, f"has {len(scored)} of {len(scenes)} scenes")


def _computed_image(access: Access) -> str:
    """An image with pixels of its own and one without, as they come back from their text."""
    plain = DEMS["nasadem"].for_year(None)
    doubled, mosaic = probes.computed_images(plain)
    has_grids = [assets.has_grid(access.session, one) for one in (doubled, mosaic)]
    expect(has_grids == [True, False], "a mosaic cannot be told from an image with pixels")
    stack = STACK.changed(rasters={"plain": plain, "doubled": doubled})
    layers = [p.Raster("plain") * 2, p.Raster("doubled")]
    expected, found = access.engine(stack, layers).read(GRID.window)
    compare(found, expected, "image")
    return "as the asset that it was made of"


def _same_as_local(access: Access, layers: list[p.Layer], requests: int = 2) -> str:
    ensembles = [step.ensemble for step in p.walk(layers) if isinstance(step, p.Trees)]
    engine = access.engine(STACK, layers, push_trees(access.session, ensembles, requests))
    expected = LocalEngine(STACK, layers).read(GRID.window)
    rows, cols = np.divmod(np.arange(0, GRID.window.size, 7), GRID.width)
    compare(engine.read(GRID.window), expected, "tile")
    compare(engine.read_pixels(rows, cols), expected[:, rows, cols], "sample")
    return "as computed here"


def _algorithms(access: Access) -> str:
    absent = probes.absent_algorithms(access.session)
    return expect(not absent, f"lacks {listing(absent)}" if absent else "all that we use are there")


def _median(access: Access) -> str:
    found = probes.median_of(access.session, [float(n * n) for n in range(200)])
    return expect(found == (99**2 + 100**2) / 2, f"{found:g}")


def _smile(access: Access) -> str:
    x = np.arange(60, dtype=np.float32)
    forest = SmileForest(
        access.session,
        {"x": x},
        2.5 * x.astype(float),
        (),
        trees=30,
        min_leaf=1,
        features_per_split=1,
    )
    error = np.abs(forest.held_out(np.arange(60) % 2) - 2.5 * x).mean()
    return expect(error < 6, f"mean held-out error {error:.2f} on a straight line")


def _province(access: Access) -> str:
    for name in ("Inner Mongolia", "Tibet", "Guangxi"):  # whose names vary most among tables
        province_outline(access.session, f"{name}, China")
    outline = province_outline(access.session, "Hunan, China")
    area = outline.area if outline else 0
    return expect(17 < area < 22, f"Hunan covers {area:.1f} square degrees")


def _counties(access: Access) -> str:
    table = counties_in(access.session, GRID.bounds(), GRID.crs)
    return expect("None" not in table["name"].tolist(), probes.county_level(table))


def _gedi(access: Access) -> str:
    box = transform_bounds(GRID.bounds(GRID.window.padded(120)), GRID.crs, WGS84)
    found = probes.footprints(access.session, box, (span("2019", "")[0], span("2022", "")[1]))
    is_whole = all({"lon", "lat", *probes.BANDS} <= row.keys() for row in found)
    expect(found and is_whole, f"{len(found)} footprints")
    near = shapely.box(*box).buffer(0.001)
    is_placed = all(shapely.contains_xy(near, row["lon"], row["lat"]) for row in found)
    return expect(
        is_placed, f"{len(found)} footprints, {'' if is_placed else 'not '}at their places"
    )


def _mosaic(access: Access) -> str:
    """A mosaic that had lost its tiles' pixels would be flat, or far from the single image."""
    rasters = {
        name: AssetBand(asset=dem.asset, band=dem.band, collection=dem.kind != "image")
        for name in ("glo30", "nasadem")
        for dem in [DEMS[name]]
    }
    heights = [p.Raster(name, "bilinear") for name in rasters]
    engine = access.engine(
        STACK.changed(rasters=rasters), [Terrain(h, GRID).slope for h in heights]
    )
    tiled, single = np.median(engine.read(GRID.window), axis=(1, 2))
    return expect(
        single / 4 < tiled < 4 * single, f"slope {tiled:.1f}° in GLO-30, {single:.1f}° in NASADEM"
    )


def _composite(access: Access, sensor: str, mask: str) -> str:
    series = Series(sensor=sensor, periods=((span("2021-05", "")[0], span("2021-10", "")[1]),))
    scenes = list_scenes(access.session, series, GRID) or ()
    expect(scenes and all(len(scene.values) == 2 for scene in scenes), "no scenes with sun angles")
    series = series.model_copy(update={"scenes": scenes})
    stack = STACK.changed(recipe=Recipe(sensor=sensor, cloud_mask=mask), series={OPTICAL: series})
    sun = p.OverScenes("median", OPTICAL, p.SceneValue("sun_zenith"))  # as corrections read it
    engine = access.engine(stack, [*Catalogue(stack).layers(["ndvi", "n_clear"]), sun])
    tile, diagonal = engine.read(GRID.window), np.arange(GRID.height)
    compare(engine.read_pixels(diagonal, diagonal), tile[:, diagonal, diagonal], "sample")
    ndvi, clear, zenith = np.nanmedian(tile, axis=(1, 2))
    expected = np.median([scene.values["sun_zenith"] for scene in scenes])
    expect(abs(zenith - expected) < 5, f"the sun's zenith is {zenith:g}, not {expected:g}")
    return expect(
        0 < ndvi < 1 and 0 < clear <= len(scenes),
        f"NDVI {ndvi:.2f} from {clear:g} of {len(scenes)} scenes",
    )


def _bands_by_asset() -> dict[tuple[str, bool], set[str]]:
    """The bands that we read, by asset and whether it is a collection."""
    # Sentinel-1's bands differ from scene to scene, so only the collection itself is checked.
    bands = {
        (one.asset, True): set() if one.lists else set(one.bands.values())
        for one in PRODUCTS.values()
        if one.asset
    }
    bands[probes.ASSET, True] = {*probes.BANDS, *probes.PLACE_BANDS}
    bands[CLOUD_SCORE_ASSET, True] = {CLOUD_SCORE_BAND}
    lists = [*DATASETS.values(), DEMS.values(), *(layer.editions for layer in FOREST_MAPS.values())]
    for edition in (edition for editions in lists for edition in editions):
        bands.setdefault((edition.asset, edition.kind != "image"), set()).add(edition.band)
    return bands


def _has_bands(access: Access, asset: str, is_collection: bool, wanted: set[str]) -> str:
    source = AssetBand(asset=asset, band="", collection=is_collection)
    names = assets.band_names(access.session, source) or ()
    absent = sorted(name or "any band" for name in wanted - {*names, *([""] if names else [])})
    return expect(
        not absent, f"lacks {listing(absent)}" if absent else "has the bands that we read"
    )
