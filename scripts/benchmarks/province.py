"""Map and sum a province-sized grid of simulated values, killing the map halfway and resuming it.

    python scripts/benchmarks/province.py OUTLINE.geojson FOLDER

The outline should be Hunan's. The folder needs about 10 GB. Linux and macOS only.
With GEE_AGB_RELEASE set to the first release's `gee-agb`, that program makes the same map too.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from forests import simulated_pixels, simulated_plots
from harness import simulated_fields

import gee_agb
from gee_agb.geo.regions import Region, find_region
from gee_agb.parallel import run_tasks

FOREST_PIXELS, BLOCK = 143e6, 1024
TENTH = "111,27,112.5,28.3"  # a box inside Hunan
NAMES = [f"b{n}" for n in range(8)]
OURS = sys.executable, "-m", "gee_agb"


def simulate(outline_file: str, folder: Path) -> None:
    """Eight bands and a mask, each a simulated square repeated over the province."""
    stack = gee_agb.composite(region="hunan", dry_run=True).manifest.stack
    grid, shape = stack.grid, find_region(outline_file).shape_in(stack.grid.crs)
    outline = stack.changed(region=Region(name="hunan", outline=shape.wkt)).region_mask()
    values = (simulated_pixels(8, BLOCK, 2).reshape(8, BLOCK, BLOCK) * 1e4).clip(1).astype("uint16")
    patches = simulated_fields(1, BLOCK // 8, BLOCK // 8)[0].repeat(8, 0).repeat(8, 1)
    forest = patches < np.quantile(patches, FOREST_PIXELS / outline.in_pixels.area)
    layout = {
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
        "sparse_ok": True,
        "bigtiff": "yes",
    }
    layout |= {"compress": "zstd", "zstd_level": 1, "width": grid.width, "height": grid.height}
    layout |= {"crs": grid.crs, "transform": rasterio.Affine(*grid.transform)}
    tiles = [tile for tile in grid.window.tiles(BLOCK, BLOCK) if outline.touches(tile)]
    with (
        rasterio.open(
            folder / "bands.tif", "w", count=8, dtype="uint16", nodata=0, **layout
        ) as bands,
        rasterio.open(folder / "forest.tif", "w", count=1, dtype="uint8", **layout) as mask,
    ):
        bands.descriptions = NAMES

        def write(tile) -> None:
            window = rasterio.windows.Window(tile.col, tile.row, tile.width, tile.height)
            bands.write(values[:, : tile.height, : tile.width], window=window)
            mask.write(forest[: tile.height, : tile.width].astype("uint8"), 1, window=window)

        run_tasks("Simulating", tiles, write, threads=1)
    train(folder, OURS, "model.agb")


def train(folder: Path, program: Sequence[str], out: str) -> None:
    plots, volume = simulated_plots(321, 8)
    table = pd.DataFrame(plots * 1e4, columns=NAMES).assign(volume_m3_ha=volume.clip(0))
    table.to_csv(folder / "table.csv", index=False)
    forest = "--model", "rf", "--set", "rf.trees=257", "--set", "rf.min_leaf=1"
    columns = "--target", "volume_m3_ha", "--features", ",".join(NAMES)
    words = "train", "table.csv", *forest, *columns, "--out", out
    subprocess.run([*program, *words], cwd=folder, check=True, capture_output=True)


def measured(label: str, words: list[str], folder: Path, stop=lambda: False, program=OURS) -> None:
    started = time.monotonic()
    process = subprocess.Popen([*program, *words], cwd=folder)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if stop():
            os.kill(process.pid, 9)
        time.sleep(0.2)
    usage = ended[2]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = f"{time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s"
    print(f"== {label}: {seconds}, {megabytes:.0f} MB at most, status {ended[1]}", flush=True)


def main(outline_file: str, scratch: str) -> None:
    folder = Path(scratch)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.agb").exists():
        subprocess.run([sys.executable, __file__, outline_file, scratch, "simulate"], check=True)
    source = ["--raster", "bands.tif", "--region", str(Path(outline_file).resolve())]
    command = ["map", "model.agb", *source, "--mask", "forest.tif", "--out", "map.tif"]

    def is_halfway() -> bool:
        return len(list(folder.glob(".map.tif.parts/*/r*.tile"))) > 180

    tenth = [*command[:4], "--region", TENTH, *command[6:-1], "tenth.tif"]
    measured("map of a tenth of the area", tenth, folder)
    measured("map", command, folder)
    if release := os.environ.get("GEE_AGB_RELEASE"):
        train(folder, [release], "release.agb")
        same = ["map", "release.agb", *command[2:-1], "release.tif"]
        measured("map by the first release", same, folder, program=[release])
    measured("map, killed halfway", command, folder, is_halfway)
    measured("map, resumed", command, folder)
    measured("totals", ["totals", "map.tif", "--model", "model.agb"], folder)


if __name__ == "__main__":
    if sys.argv[3:] == ["simulate"]:  # apart, or its memory would count as the commands'
        simulate(sys.argv[1], Path(sys.argv[2]))
    elif len(sys.argv) == 3:
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
