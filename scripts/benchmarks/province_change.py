"""Time `change`, `validate` and `plan` beside `totals`, on two simulated maps of a province.

    python scripts/benchmarks/province_change.py OUTLINE.geojson FOLDER

The outline should be Hunan's. The folder needs about 6 GB. Linux and macOS only.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import simulated_fields
from province import BLOCK, FOREST_PIXELS, measured

import gee_agb
from gee_agb.features.stack import AssetBand, ForestMask
from gee_agb.geo.grid import Window
from gee_agb.geo.regions import Region, find_region
from gee_agb.mapping.job import Tile
from gee_agb.mapping.manifest import Band, Manifest, MapFacts, Status
from gee_agb.mapping.writer import raster_writer
from gee_agb.parallel import usable_cores

YEARS = (2018, 2023)
POINTS = 2400  # of which about 1,000 are in forest


def simulate(outline_file: str, folder: Path) -> None:
    """Maps with the usual four bands, each a simulated square repeated, and remeasured plots."""
    stack = gee_agb.composite(region="hunan", dry_run=True).manifest.stack
    shape = find_region(outline_file).shape_in(stack.grid.crs)
    stack = stack.changed(region=Region(name="hunan", outline=shape.wkt), series={})
    outline, random = stack.region_mask(), np.random.default_rng(0)
    patches = simulated_fields(1, BLOCK // 8, BLOCK // 8)[0].repeat(8, 0).repeat(8, 1)
    forest = patches < np.quantile(patches, FOREST_PIXELS / outline.in_pixels.area)
    stands, growth = simulated_fields(2, BLOCK, BLOCK, seed=1)
    stocks = [100 * np.exp(0.3 * stands), 100 * np.exp(0.3 * stands + 0.05 * growth + 0.08)]
    mask = ForestMask(name="simulated", source=AssetBand(asset="simulated", band=""))
    facts = MapFacts(
        model="",
        family="rf",
        target="agb_mg_ha",
        unit="Mg/ha",
        route="tiles",
        mask=mask,
        validation={"rmse": 20.0},
    )
    bands = (
        *(Band(name=n, unit="Mg/ha") for n in ("prediction", "lower", "upper")),
        Band(name="status"),
    )
    rows, cols = outline.sample(POINTS)
    lon, lat = stack.grid.lonlat(rows + 0.5, cols + 0.5)
    for year, stock in zip(YEARS, stocks, strict=True):

        def make(tile: Window, stock: np.ndarray = stock) -> Tile:
            inside, part = outline.inside(tile), np.s_[: tile.height, : tile.width]
            is_forest = inside & forest[part]
            values = np.where(is_forest, stock[part], np.nan)
            status = np.where(is_forest, Status.PREDICTED, inside * Status.NON_FOREST)
            counts = {
                "predicted": int(is_forest.sum()),
                "non_forest": int((inside & ~is_forest).sum()),
            }
            return Tile(np.array([values, 0.7 * values, 1.3 * values, status], np.float32), counts)

        manifest = Manifest(kind="map", bands=bands, map=facts, stack=stack.changed(year=year))
        with raster_writer(folder / f"{year}.tif", manifest) as writer:
            writer.fill(stack.grid.window.tiles(BLOCK, BLOCK), make, usable_cores())
            writer.finish(usable_cores(), lambda raster: None)
        values = stock[rows % BLOCK, cols % BLOCK] * random.lognormal(0, 0.25, len(rows))
        plots = pd.DataFrame({"lon": lon, "lat": lat, "agb_mg_ha": values})
        plots[forest[rows % BLOCK, cols % BLOCK]].to_csv(
            folder / f"{year}.csv", index_label="plot_id"
        )


def main(outline_file: str, scratch: str) -> None:
    folder = Path(scratch)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / f"{YEARS[1]}.csv").exists():
        subprocess.run([sys.executable, __file__, outline_file, scratch, "simulate"], check=True)
    for command in (
        "totals 2018.tif --plots 2018.csv --design random",
        "change 2018.tif 2023.tif --plots 2018.csv --plots 2023.csv --design random",
        "validate 2018.tif 2023.tif --plots 2018.csv",
        "plan 2018.tif --count 1000",
    ):
        measured(command, command.split(), folder)


if __name__ == "__main__":
    if sys.argv[3:] == ["simulate"]:  # apart, or its memory would count as the commands'
        simulate(sys.argv[1], Path(sys.argv[2]))
    elif len(sys.argv) == 3:
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
