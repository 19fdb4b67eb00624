"""Sums by zone against exactextract and rasterstats, and applicability against scikit-learn.

The map is simulated, and is stored as `map` stores one. The peers are asked for less than we give:
a plain sum and count, with no true areas, ledger or regional total.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from bench_commands import program
from harness import Row, agree, peer_module, simulated_fields, timed

from gee_agb.geo.bands import NODATA
from gee_agb.kernels.nearest_distance import Leaves
from gee_agb.steps.totals import make_totals

SIDE, PIXEL_M, CRS = 4096, 25, "EPSG:6933"  # equal-area, so the sums can agree


def write_map(path: Path, bands: list[str]) -> None:
    level, cover = simulated_fields(2, SIDE, SIDE)
    is_forest = cover > -0.4
    value = 110 * np.exp(0.4 * level)
    layers = {"prediction": value, "lower": 0.6 * value, "upper": 1.5 * value}
    layers = {name: np.where(is_forest, one, NODATA) for name, one in layers.items()}
    layers["status"] = np.where(is_forest, 3, 1)
    place = rasterio.Affine(PIXEL_M, 0, 10_700_000, 0, -PIXEL_M, 3_400_000)
    profile = {"width": SIDE, "height": SIDE, "count": len(bands), "dtype": "float32"}
    profile |= {
        "crs": CRS,
        "transform": place,
        "nodata": NODATA,
        "compress": "deflate",
        "zlevel": 1,
    }
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "interleave": "band"}
    with rasterio.open(path, "w", **profile, **layout) as file:
        file.write(np.array([layers[name] for name in bands], np.float32))
        file.descriptions = bands


def write_zones(path: Path, raster: Path, count: int) -> None:
    """Zones that tile the map, with a bend every 200 m."""
    with rasterio.open(raster) as file:
        box, crs = shapely.box(*file.bounds), file.crs
    centres = np.random.default_rng(0).uniform(box.bounds[:2], box.bounds[2:], (count, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=box))
    cells = shapely.segmentize(shapely.intersection(cells, box), 200)
    cells = shapely.transform(cells, lambda xy: xy + 40 * np.sin(xy[:, ::-1] / 300))
    gpd.GeoDataFrame({"name": [f"z{n}" for n in range(count)]}, geometry=cells, crs=crs).to_file(
        path
    )


def zone_rows(folder: Path, bands: list[str], count: int) -> Iterator[Row]:
    exactextract = peer_module("exactextract", "pip install exactextract")
    rasterstats = peer_module("rasterstats", "pip install rasterstats")
    raster, zones = folder / f"{len(bands)}.tif", folder / f"{count}.gpkg"
    if not raster.exists():
        write_map(raster, bands)
    if not zones.exists():
        write_zones(zones, raster, count)

    def by_exactextract(strategy: str) -> list[float]:
        from exactextract.raster import RasterioRasterSource

        with rasterio.open(raster) as file:
            found = exactextract.exact_extract(
                RasterioRasterSource(file, 1),
                gpd.read_file(zones),
                ["sum", "count"],
                strategy=strategy,
            )
        return [one["properties"]["sum"] for one in found]

    def by_rasterstats() -> list[float]:
        found = rasterstats.zonal_stats(gpd.read_file(zones), raster, stats=["sum", "count"])
        return [one["sum"] or 0 for one in found]

    peers = {
        "exactextract, by feature": timed(lambda: by_exactextract("feature-sequential"), 2),
        "exactextract, by raster": timed(lambda: by_exactextract("raster-sequential"), 2),
        "rasterstats": timed(by_rasterstats, 1),
    }
    seconds, found = timed(lambda: make_totals(raster, zones=zones, threads=1))
    ours = [zone.mapped_total for zone in found.zones]
    # Like us, rasterstats takes a pixel by its centre. It adds in single precision.
    agreement = agree(ours, np.array(peers["rasterstats"][1]) * PIXEL_M**2 / 1e4, 1e-4)
    fastest = min(peers, key=lambda name: peers[name][0])
    work = f"totals of {count:,} zones, 17M pixels, {len(bands)} band{'s' * (len(bands) > 1)}"
    yield Row(work, fastest, peers[fastest][0], seconds, 3, agreement)
    if count == 30 and len(bands) > 1:
        seconds, _ = timed(lambda: program("totals", raster, "--zones", zones, "--threads", 1))
        yield Row("the same as a command", fastest, peers[fastest][0], seconds, 3, agreement)


def applicability_row(plots: int, features: int) -> Row:
    from sklearn.neighbors import NearestNeighbors

    random = np.random.default_rng(0)
    # Correlated as bands are, and weighted as importances fall off.
    mixing = random.normal(size=(features, features)) / np.arange(1, features + 1)[:, None]
    values = random.normal(size=(plots + 200_000, features)) @ mixing
    values = (values / values.std(axis=0) / np.arange(1, features + 1)).astype(np.float32)
    points, pixels = values[:plots], values[plots:]
    peers = {
        f"scikit-learn, {way}": timed(
            lambda way=way: (
                NearestNeighbors(n_neighbors=1, algorithm=way).fit(points).kneighbors(pixels)
            ),
            1,
        )
        for way in ("brute", "kd_tree")
    }
    seconds, ours = timed(lambda: Leaves.of(points).distances(pixels.T))
    fastest = min(peers, key=lambda name: peers[name][0])
    agreement = agree(ours, peers["scikit-learn, kd_tree"][1][0][:, 0], 1e-5)
    work = f"nearest of {plots:,} plots x {features} features, 200k pixels"
    return Row(work, fastest, peers[fastest][0], seconds, 2, agreement)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        for bands in (["prediction", "lower", "upper", "status"], ["prediction"]):
            for count in (30, 3000):
                yield from zone_rows(Path(scratch), bands, count)
    yield applicability_row(321, 8)
    yield applicability_row(3000, 22)
