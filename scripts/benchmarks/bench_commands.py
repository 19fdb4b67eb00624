"""Whole commands, files in and files out, against the script that a user would otherwise write.

Our side is the installed program in a process of its own, so its start-up, its checks, its picture
and its manifest are all counted. The scripts run in this process, with their imports not counted.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
from forests import fitted_forest, simulated_pixels, simulated_plots
from harness import COG, Row, agree, peer_module, simulated_fields, timed

import gee_agb
from gee_agb.api.results import as_made
from gee_agb.kernels.trees import from_sklearn
from gee_agb.models.predictors import TreeSum

SIDE = 4096
PLACE = {"crs": "EPSG:32649", "transform": rasterio.Affine(25, 0, 500_000, 0, -25, 3_100_000)}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield _help()
        yield _map(Path(scratch))
        yield from _composite(Path(scratch))
        yield _sample(Path(scratch))


def program(*arguments: object) -> None:
    command = [sys.executable, "-m", "gee_agb", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def write(path: Path, bands: dict[str, np.ndarray], **options: object) -> None:
    first = next(iter(bands.values()))
    shape = {"height": first.shape[0], "width": first.shape[1], "count": len(bands)}
    layout = {"tiled": True} | options
    with rasterio.open(path, "w", dtype=first.dtype, **shape, **PLACE, **layout) as file:
        file.write(np.array(list(bands.values())))
        file.descriptions = tuple(bands)


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(masked=True).filled(np.nan)


def as_cog(path: Path) -> None:
    """With the compression that ours has."""
    rasterio.shutil.copy(path, path.with_suffix(".cog.tif"), **COG)


def _help() -> Row:
    bare = partial(subprocess.run, [sys.executable, "-c", "import typer"], check=True)

    def ten_times(work):
        return timed(lambda: [work() for _ in range(10)])[0] / 10

    return Row(
        "`--help`", "`import typer`", ten_times(bare), ten_times(lambda: program("--help")), 0.5, ""
    )


def _map(folder: Path) -> Row:
    values, target = simulated_plots(321, 8)
    names = [f"b{n}" for n in range(8)]
    write(
        folder / "bands.tif",
        dict(zip(names, simulated_pixels(8, SIDE, 2).reshape(8, SIDE, SIDE), strict=True)),
    )
    table = pd.DataFrame(values, columns=names).assign(agb_mg_ha=target)
    forest = fitted_forest(321, 8)
    model = gee_agb.train(table, target="agb_mg_ha", features=names, model="rf", rf={"trees": 5})
    # The very trees that the script uses, so that the two maps can be compared.
    pooled = model.fitted.pooled.model_copy(update={"predictor": TreeSum.of(from_sklearn(forest))})
    fitted = model.fitted.model_copy(update={"pooled": pooled})
    as_made(model).model_copy(update={"fitted": fitted}).save(folder / "m.agb")

    def predict() -> np.ndarray:
        """In pieces that stay in the processor's cache, which is faster than `n_jobs`."""
        with ThreadPoolExecutor(2) as pool:
            return np.concatenate([*pool.map(forest.predict, np.array_split(pixels, 32))])

    # The peer takes the same time for every piece, so it gets an eighth and is scaled up.
    pixels = read(folder / "bands.tif").reshape(8, -1).T[: SIDE**2 // 8].copy()
    words = "map", folder / "m.agb", "--raster", folder / "bands.tif", "--out", folder / "map.tif"
    ours, _ = timed(partial(program, *words, "--threads", 2), 2, time.perf_counter)
    theirs, predicted = timed(predict, 1, time.perf_counter)
    answers = agree(read(folder / "map.tif")[0].ravel()[: len(pixels)], predicted, 1e-6)
    work = f"`map`, {SIDE**2:,} pixels x 8, 257 trees, four bands; wall time on two cores"
    return Row(work, "scikit-learn's `predict` alone, scaled", 8 * theirs, ours, 12, answers)


def _composite(folder: Path, side: int = 2048, dates: int = 40) -> Iterator[Row]:
    bottleneck = peer_module("bottleneck", "pip install bottleneck")
    (scenes := folder / "scenes").mkdir()
    ground = simulated_fields(4, side, side)
    for day in range(dates):
        noise = simulated_fields(1, side, side, day + 1)[0]
        cloud = (
            simulated_fields(1, side // 32, side // 32, day)[0].repeat(32, 0).repeat(32, 1) > 0.25
        )
        bands = {
            name: (700 + 120 * g + 40 * noise).clip(1).astype("uint16")
            for name, g in zip(("B2", "B3", "B4", "B8"), ground, strict=True)
        }
        name = f"L2A_{np.datetime64('2020-05-01') + day}.tif"
        write(
            scenes / name,
            bands | {"SCL": np.where(cloud, 9, 4).astype("uint16")},
            compress="deflate",
        )

    def script() -> None:
        files = [rasterio.open(path) for path in sorted(scenes.iterdir())]
        profile = files[0].profile | {
            "dtype": "float32",
            "compress": None,
            "blockxsize": 512,
            "blockysize": 512,
        }
        with rasterio.open(folder / "script.tif", "w", **profile) as out:
            for _, window in out.block_windows():
                cube = np.array([file.read(window=window) for file in files])
                clear = np.isin(cube[:, 4:], (2, 4, 5, 6, 7))
                medians = bottleneck.nanmedian(
                    np.where(clear, cube[:, :4], np.float32("nan")), axis=0
                )
                out.write(np.concatenate([medians / 1e4, clear.sum(axis=0)]), window=window)
        as_cog(folder / "script.tif")

    ours, _ = timed(
        partial(
            program, "composite", "--scenes", scenes, "--threads", 1, "--out", folder / "c.tif"
        ),
        2,
    )
    theirs, _ = timed(script, 2)
    answers = agree(read(folder / "c.tif")[:4], read(folder / "script.tif")[:4], 1e-6)
    work = f"`composite`, {dates} dates x 4 bands, {side**2:,} pixels"
    yield Row(work, "rasterio + bottleneck", theirs, ours, 2, answers)
    bare = partial(gee_agb.composite, scenes=scenes, threads=1, picture=False, out=folder / "c.tif")
    work = "the same from Python, with no picture"
    yield Row(work, "rasterio + bottleneck", theirs, timed(bare, 2)[0], 2, answers)


def _sample(folder: Path, count: int = 20_000, radius: float = 18.0) -> Row:
    exactextract = peer_module("exactextract", "pip install exactextract")
    import geopandas

    x, y = np.random.default_rng(0).uniform(100, 25 * SIDE - 100, (2, count))
    points = geopandas.GeoSeries.from_xy(500_000 + x, 3_100_000 - y, crs=PLACE["crs"])
    degrees = points.to_crs(4326)
    pd.DataFrame({"lon": degrees.x, "lat": degrees.y, "agb_mg_ha": 100.0 + x % 50}).to_csv(
        folder / "plots.csv", index=False
    )

    def script() -> np.ndarray:
        plots = pd.read_csv(folder / "plots.csv")
        places = geopandas.GeoSeries.from_xy(plots.lon, plots.lat, crs=4326).to_crs(PLACE["crs"])
        circles = geopandas.GeoDataFrame(geometry=places.buffer(radius))
        with warnings.catch_warnings(action="ignore"):
            means = exactextract.exact_extract(
                folder / "bands.tif", circles, "mean", output="pandas", strategy="raster-sequential"
            )
        means.to_csv(folder / "theirs.csv")
        return means.to_numpy()

    words = (
        "sample",
        folder / "plots.csv",
        "--raster",
        folder / "bands.tif",
        "--plot-radius",
        radius,
    )
    ours, _ = timed(partial(program, *words, "--threads", 1, "--out", folder / "table.csv"), 2)
    theirs, means = timed(script, 1)
    answers = agree(pd.read_csv(folder / "table.csv").filter(regex=r"^b\d$"), means, 1e-3)
    return Row(
        f"`sample`, {count:,} circular plots x 8 bands", "exactextract", theirs, ours, 2, answers
    )
