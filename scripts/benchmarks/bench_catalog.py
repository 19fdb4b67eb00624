"""A composite and a sample of plots from a STAC catalogue, against odc-stac.

The catalogue and its simulated scenes are the tests' stand-in, in a process of its own on loopback,
with 50 ms before each reply. Both sides search it, and ours starts with an empty cache. Both use
threads, since they must wait for the network. A composite ends as a Cloud Optimized GeoTIFF.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas as pd
import pystac_client
import rasterio
import shapely
from harness import Row, agree, cpu_seconds, peer_module, simulated_fields
from pyproj import Transformer

import gee_agb
from gee_agb.features.optical import CLEAR_SCENE_CLASSES
from gee_agb.geo import remote_files

sys.path.append(str(Path(__file__).parents[2]))
from tests.catalog_standin import CatalogStandIn, items

INSTALL = "pip install odc-stac bottleneck"
CRS, WEST, NORTH = "EPSG:32649", 399_960, 3_100_020
BLOCK, TILE, PEER_THREADS = 1024, 10_980, 16
BANDS = {"B02": "blue", "B03": "green", "B04": "red", "B08": "nir"}


class Run(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    answer: np.ndarray


def run() -> Iterator[Row]:
    peer_module("odc.stac", INSTALL).configure_rio(cloud_defaults=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        CatalogStandIn(process=True) as web,
    ):
        os.environ.update(GEE_AGB_HOME=scratch, no_proxy="127.0.0.1")
        for compare in (_composite, _plots):
            web.reset(everything=True)
            web.set(latency=0.05)
            yield from compare(web)


def _composite(web: Any, dates: int = 12, side: int = 2048) -> Iterator[Row]:
    bottleneck, fields = peer_module("bottleneck", INSTALL), simulated_fields(4, side, side)
    for date in range(dates):
        files = {
            band: _write(f"{date}{band}", _numbers(np.roll(field, 37 * date, 1)), 10)
            for band, field in zip(BANDS, fields, strict=True)
        }
        files["SCL"] = _write(f"{date}SCL", _classes(side // 2, date), 20)
        _add(web, files, f"2021-{date + 1:02}-15", "49RCM")
    # Users' regions seldom start at a block's corner, so both cases are timed.
    for label, inset in (("on the files' blocks", 0), ("off them", 300)):
        box = WEST + 10 * inset, NORTH - 10 * side, WEST + 10 * side, NORTH - 10 * inset

        def ours(box: Any = box) -> Path:
            return Path(gee_agb.composite(**_source(web, box), out="ours.tif", picture=False))

        def theirs(box: Any = box) -> Path:
            cube = _load(_search(web), [*BANDS.values()], box, chunks={"x": 2048, "y": 2048})
            clear = cube.scl.isin(CLEAR_SCENE_CLASSES)
            medians = [
                cube[name]
                .astype("float32")
                .where(clear & (cube[name] > 0))
                .data.rechunk({0: -1})
                .map_blocks(bottleneck.nanmedian, axis=0, drop_axis=0, dtype="float32")
                / 10_000
                for name in BANDS.values()
            ]
            layers = [*medians, clear.sum("time").astype("float32").data]
            pixels = np.array(
                peer_module("dask", INSTALL).compute(*layers, num_workers=PEER_THREADS)
            )
            place = rasterio.Affine(10, 0, box[0], 0, -10, box[3])
            _save("theirs.tif", pixels, place, driver="COG", level=1, overview_resampling="nearest")
            return Path("theirs.tif")

        work = f"`composite`: {dates} dates x 4 bands, {(side - inset) ** 2:,} pixels {label}"
        yield _row(web, work, "odc-stac + bottleneck", theirs, ours, 2.5, repeats=5)


def _plots(web: Any, count: int = 500, dates: int = 3) -> Iterator[Row]:
    """Over four whole tiles. A tile's bands and dates are one file under several addresses."""
    pattern = _numbers(simulated_fields(1, 1500, 1500)[0])
    numbers = np.tile(pattern, (8, 8))[:TILE, :TILE]
    for number, (down, across) in enumerate(np.ndindex(2, 2)):
        corner = WEST + 10 * TILE * across, NORTH - 10 * TILE * down
        band = _write(f"tile{number}", numbers, 10, corner)
        for date in range(dates):
            classes = _write(
                f"tile{number}-{date}", _classes(TILE // 2, 9 * number + date), 20, corner
            )
            files = {"B04": band, "B08": band, "SCL": classes}
            # Not the composite's days, since GDAL remembers what it read at an address.
            _add(web, files, f"2021-{date + 6:02}-20", f"49R{'CD'[across]}{'ML'[down]}")
    rows, cols = np.random.default_rng(0).integers(0, 2 * TILE, (2, count))
    x, y = WEST + 10 * cols + 5, NORTH - 10 * rows - 5
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(x, y)
    plots = pd.DataFrame({"plot_id": range(count), "lon": lon, "lat": lat})
    plots["agb_mg_ha"] = 100.0 + rows % 90

    def ours() -> np.ndarray:
        box = WEST, NORTH - 20 * TILE, WEST + 20 * TILE, NORTH
        table = gee_agb.sample(plots, **_source(web, box), features="red,nir")
        return table.frame[["red", "nir"]].to_numpy(float)

    def theirs() -> np.ndarray:
        """A load for each plot, which takes about half the time of one chunked cube."""
        found = _search(web)
        outlines = [shapely.geometry.shape(item.geometry).buffer(0.02) for item in found]

        def at(n: int) -> np.ndarray:
            near = np.flatnonzero(shapely.contains_xy(outlines, lon[n], lat[n]))
            box = x[n] - 5, y[n] - 5, x[n] + 5, y[n] + 5
            cube = _load([found[one] for one in near], ["red", "nir"], box)
            clear = np.isin(cube.scl.values, CLEAR_SCENE_CLASSES)
            return np.array([np.median(cube[name].values[clear]) for name in ("red", "nir")]) / 1e4

        with ThreadPoolExecutor(PEER_THREADS) as pool, warnings.catch_warnings(action="ignore"):
            return np.array(list(pool.map(at, range(count))))

    work = f"`sample`: {count} plots over 4 tiles, {dates} dates x 2 bands"
    yield _row(web, work, "odc-stac, a load a plot", theirs, ours, 3.5, repeats=1)


def _row(
    web: Any, work: str, peer: str, theirs: Callable, ours: Callable, target: float, repeats: int
) -> Row:
    def measured(method: Callable[[], Any]) -> Run:
        with tempfile.TemporaryDirectory(dir=".") as cache:
            os.environ["GEE_AGB_CACHE"] = cache
            remote_files.forget()
            web.clear_log()
            cpu, wall = cpu_seconds(), time.monotonic()
            answer = method()
            cpu, wall = cpu_seconds() - cpu, time.monotonic() - wall
            answer = _read(answer)[:4] if isinstance(answer, Path) else answer
            return Run(cpu, wall, web.bytes("file").total() / 1e6, answer)

    # The first run of each side pays for its imports.
    our, their = (
        min((measured(one) for _ in range(times)), key=lambda run: run.cpu)
        for one, times in ((ours, max(repeats, 2)), (theirs, repeats))
    )
    answers = (
        f"{agree(our.answer, their.answer, 1e-6)}; wall {their.wall:.1f} and {our.wall:.1f} s; "
        f"{their.megabytes:,.0f} and {our.megabytes:,.0f} MB"
    )
    return Row(work, peer, their.cpu, our.cpu, target, answers)


def _source(web: Any, box: tuple[float, ...]) -> dict[str, Any]:
    region = geopandas.GeoSeries([shapely.box(*box)], crs=CRS)
    return {
        "catalog": web.earth_search_url,
        "region": region,
        "year": 2021,
        "scale": 10,
        "grid_crs": CRS,
    }


def _search(web: Any) -> list[Any]:
    client = pystac_client.Client.open(web.earth_search_url)
    return list(client.search(collections=["sentinel-2-l2a"], datetime="2021", limit=100).items())


def _load(found: list[Any], bands: list[str], box: tuple[float, ...], **how: Any) -> Any:
    geobox = peer_module("odc.geo.geobox", INSTALL).GeoBox.from_bbox(box, CRS, resolution=10)
    load = peer_module("odc.stac", INSTALL).load
    return load(found, bands=[*bands, "scl"], geobox=geobox, groupby="time", **how)


def _numbers(field: np.ndarray) -> np.ndarray:
    """They pack to about 1.5 bytes a pixel, as real bands do."""
    return (2500 + 500 * field).clip(1).astype("uint16")


def _classes(side: int, seed: int) -> np.ndarray:
    """Cloud in patches of some kilometres, over a share that differs from scene to scene."""
    field = simulated_fields(1, *(side // 64 + 1,) * 2, seed=seed)[0]
    share = (0.05, 0.4, 0.75)[seed % 3]
    classes = np.where(field < np.quantile(field, share), 9, 4).astype("uint8")
    return classes.repeat(64, 0).repeat(64, 1)[:side, :side]


def _write(name: str, values: np.ndarray, size: int, corner: Any = (WEST, NORTH)) -> Path:
    place, block = rasterio.Affine(size, 0, corner[0], 0, -size, corner[1]), BLOCK * 10 // size
    layout = {"tiled": True, "blockxsize": block, "blockysize": block, "predictor": 2, "zlevel": 1}
    _save(f"{name}.tif", values[None], place, driver="GTiff", nodata=0, **layout)
    return Path(f"{name}.tif").resolve()


def _save(path: str, pixels: np.ndarray, transform: Any, **how: Any) -> None:
    shape = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
    place = {"crs": CRS, "transform": transform, "dtype": pixels.dtype}
    with rasterio.open(path, "w", compress="deflate", **shape, **place, **how) as file:
        file.write(pixels)


def _read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(masked=True).filled(np.nan)


def _add(web: Any, files: dict[str, Path], day: str, tile: str) -> None:
    item = items.sentinel2(web, "earth-search", files, day, tile=tile, baseline="03.00")
    web.add_items("earth-search", [item])
