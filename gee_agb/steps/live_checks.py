"""Known-answer checks of every behaviour and asset of Earth Engine's that gee-agb relies on.

Most send a made-up image through a real job's code, and expect the local engine's answer.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import catalog as gedi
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
from gee_agb.errors import ServiceError, listing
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
from gee_agb.features.stack import OPTICAL, AssetBand, Recipe, Series, Stack
from gee_agb.features.terrain import Terrain
from gee_agb.geo.grid import WGS84, Grid, transform_bounds
from gee_agb.kernels.trees import LEAF, TreeEnsemble
from gee_agb.mapping.export import Export, Exporter, Shards
from gee_agb.mapping.job import Graph
from gee_agb.mapping.manifest import Band, Manifest

Check = tuple[str, Callable[[], str]]

# Forest on Mount Yuelu in Hunan, on a grid that is off every source's own.
GRID = Grid(
    crs="EPSG:32649",
    west=689_012.5,
    north=3_119_512.5,
    pixel_width=25,
    pixel_height=25,
    width=16,
    height=12,
)
STACK = Stack(engine="earthengine", features=(), grid=GRID)


def live_checks(access: Access) -> Iterator[Check]:
    yield "algorithms", partial(_algorithms, access)
    for name, layers in _made_up_layers().items():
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
    if access.settings.bucket:
        trees = _made_up_layers()["pushed trees"]
        yield (
            "trees stored as an asset",
            partial(_same_as_local, access, trees, REPEATED_TEXT_BYTES),
        )
        yield "export and fetch", partial(_export, access)


def _made_up_layers() -> dict[str, list[p.Layer]]:
    x, y = p.Position("x"), p.Position("y")
    waves = p.apply("sin", x * y / 3) + p.apply("cos", x)
    holed = waves.only_where(p.apply("sin", x * 7 + y * 3) < 0.8)
    grey = p.apply("floor", holed * 2.3 + 5.1)
    stripes = p.apply("floor", x / 8).clip(0, 3).only_where((y < 6) | (x < 3) | y.equals(9.5))
    terrain = Terrain(waves * 20, GRID)
    return {
        "pixel positions": [x, y],
        "masks": [holed, p.Filled(holed, x), holed.has_data(), p.where(holed > 0, x, y)],
        "arithmetic": [
            waves**1.5,
            (x > 3) / 2,
            p.apply("bitwise_and", x * 2, 6),
            p.apply("exp", waves),
        ],
        "undefined results": [y / (x - 4.5), p.apply("log", x - 4.5), p.apply("sqrt", waves)],
        "window means": [p.FocalMean(holed, 3), p.FocalMean(holed, 7)],
        "slope and aspect": [terrain.slope, terrain.northness, terrain.aspect],
        "textures": [p.Glcm(grey, 10, w, measure) for w in (3, 7) for measure in p.GLCM_MEASURES],
        "flat and sparse textures": [p.Glcm(stripes, 4, 3, measure) for measure in p.GLCM_MEASURES],
        "look-up curves": [p.Curve(holed, (-1.0, 0.0, 1.5), (3.0, 4.0, -2.0))],
        "pushed trees": [p.Trees(_two_trees(), (x / 10, holed))],
    }


def _two_trees() -> TreeEnsemble:
    """Some pixels lie exactly on the first threshold, and the second tree is a single leaf."""
    return TreeEnsemble(
        roots=np.array([0, 5], np.int32),
        feature=np.array([0, LEAF, 1, LEAF, LEAF, LEAF], np.int32),
        threshold=np.array([0.35, 0, -1e-5, 0, 0, 0], np.float32),
        left=np.array([1, LEAF, 3, LEAF, LEAF, LEAF], np.int32),
        right=np.array([2, LEAF, 4, LEAF, LEAF, LEAF], np.int32),
        value=np.array([0, 12.5, 0, -3.25, 140.125, 7e-5]),
        intercept=50.0,
        n_features=2,
    )


def _same_as_local(access: Access, layers: list[p.Layer], requests: int = 2) -> str:
    ensembles = [step.ensemble for step in p.walk(layers) if isinstance(step, p.Trees)]
    engine = access.engine(STACK, layers, push_trees(access.session, ensembles, requests))
    expected = LocalEngine(STACK, layers).read(GRID.window)
    rows, cols = np.divmod(np.arange(0, GRID.window.size, 7), GRID.width)
    _compare(engine.read(GRID.window), expected, "tile")
    _compare(engine.read_pixels(rows, cols), expected[:, rows, cols], "sample")
    return "as computed here"


def _compare(found: np.ndarray, expected: np.ndarray, what: str) -> None:
    wrong = ~np.isclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=True)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise ServiceError(
            f"{wrong.sum()} of the {what}'s {wrong.size} values differ; "
            f"at {first} it has {found[first]:.7g}, not {expected[first]:.7g}"
        )


def _expect(holds: object, found: str) -> str:
    if not holds:
        raise ServiceError(found)
    return found


def _algorithms(access: Access) -> str:
    absent = probes.absent_algorithms(access.session)
    return _expect(
        not absent, f"lacks {listing(absent)}" if absent else "all that we use are there"
    )


def _median(access: Access) -> str:
    found = probes.median_of(access.session, [float(n * n) for n in range(200)])
    return _expect(found == (99**2 + 100**2) / 2, f"{found:g}")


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
    return _expect(error < 6, f"mean held-out error {error:.2f} on a straight line")


def _province(access: Access) -> str:
    for name in ("Inner Mongolia", "Tibet", "Guangxi"):  # whose names vary most among tables
        province_outline(access.session, f"{name}, China")
    outline = province_outline(access.session, "Hunan, China")
    area = outline.area if outline else 0
    return _expect(17 < area < 22, f"Hunan covers {area:.1f} square degrees")


def _counties(access: Access) -> str:
    names = counties_in(access.session, GRID.bounds(), GRID.crs)["name"].tolist()
    return _expect("None" not in names, listing(names))


def _gedi(access: Access) -> str:
    box = transform_bounds(GRID.bounds(GRID.window.padded(120)), GRID.crs, WGS84)
    found = gedi.footprints(access.session, box, (span("2019", "")[0], span("2022", "")[1]))
    is_whole = all({"lon", "lat", *gedi.BANDS} <= row.keys() for row in found)
    return _expect(found and is_whole, f"{len(found)} footprints")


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
    return _expect(
        single / 4 < tiled < 4 * single, f"slope {tiled:.1f}° in GLO-30, {single:.1f}° in NASADEM"
    )


def _composite(access: Access, sensor: str, mask: str) -> str:
    series = Series(sensor=sensor, periods=((span("2021-05", "")[0], span("2021-10", "")[1]),))
    scenes = list_scenes(access.session, series, GRID) or ()
    _expect(scenes and all(len(scene.values) == 2 for scene in scenes), "no scenes with sun angles")
    series = series.model_copy(update={"scenes": scenes})
    stack = STACK.changed(recipe=Recipe(sensor=sensor, cloud_mask=mask), series={OPTICAL: series})
    sun = p.OverScenes("median", OPTICAL, p.SceneValue("sun_zenith"))  # as corrections read it
    engine = access.engine(stack, [*Catalogue(stack).layers(["ndvi", "n_clear"]), sun])
    tile, diagonal = engine.read(GRID.window), np.arange(GRID.height)
    _compare(engine.read_pixels(diagonal, diagonal), tile[:, diagonal, diagonal], "sample")
    ndvi, clear, zenith = np.nanmedian(tile, axis=(1, 2))
    expected = np.median([scene.values["sun_zenith"] for scene in scenes])
    _expect(abs(zenith - expected) < 5, f"the sun's zenith is {zenith:g}, not {expected:g}")
    return _expect(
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
    bands[gedi.ASSET, True] = set(gedi.BANDS)
    bands[CLOUD_SCORE_ASSET, True] = {CLOUD_SCORE_BAND}
    lists = [*DATASETS.values(), DEMS.values(), *(layer.editions for layer in FOREST_MAPS.values())]
    for edition in (edition for editions in lists for edition in editions):
        bands.setdefault((edition.asset, edition.kind != "image"), set()).add(edition.band)
    return bands


def _has_bands(access: Access, asset: str, is_collection: bool, wanted: set[str]) -> str:
    absent = sorted(wanted - set(probes.band_names(access.session, asset, is_collection)))
    return _expect(
        not absent, f"lacks {listing(absent)}" if absent else "has the bands that we read"
    )


def _export(access: Access) -> str:
    """A thin strip: one block of two files, and one of a single file."""
    stack = STACK.changed(grid=GRID.model_copy(update={"width": 8200, "height": 3}))
    layers = dict(
        zip(("x", "holed"), [p.Position("x"), _made_up_layers()["masks"][0]], strict=True)
    )
    manifest = Manifest(
        kind="features", bands=tuple(Band(name=name) for name in layers), stack=stack
    )
    export = Export.of(manifest, str(access.settings.bucket), 8192, access.session.project)
    exporter = Exporter(
        access.session, access.storage, export, lambda: Graph(stack, layers, {}, [])
    )
    exporter.start()
    exporter.follow()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, rasterio.Env():
        shards = Shards(access.storage, export)
        shards.download(Path(folder))
        found = shards.read(stack.grid.window)
    for name in access.storage.files(export.folder):
        access.storage.delete(export.folder / name)
    _compare(found, LocalEngine(stack, list(layers.values())).read(stack.grid.window), "export")
    return "on the grid, with its mask"
