"""`sample` against itself: its cost should follow the work, however a file is laid out.

The easier file stands in the peer's column, so a ratio of 1/3 is three times the cost.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from bench_commands import PLACE, program, write
from harness import Row, agree, simulated_fields, timed


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        many = _bands(900, 512, 512)
        _write_plots(folder, 500, 512, 512)
        few_seconds, few = _sample(folder, dict(list(many.items())[:300]))
        seconds, table = _sample(folder, many)
        answers = agree(table[:, :300], few)
        yield Row(
            "`sample`, 500 plots x 900 bands", "300 bands", few_seconds, seconds, 1 / 3, answers
        )

        wide = _bands(12, 1024, 16_384)
        _write_plots(folder, 5000, 1024, 16_384)
        tiled_seconds, tiled = _sample(folder, wide)
        seconds, table = _sample(folder, wide, tiled=False)
        work = "`sample`, 5,000 plots x 12 bands in strips of 16,384 pixels"
        yield Row(work, "the same in tiles", tiled_seconds, seconds, 1 / 1.5, agree(table, tiled))


def _bands(count: int, height: int, width: int) -> dict[str, np.ndarray]:
    square = (1000 + 100 * simulated_fields(12, 512, 512)).astype("int16")
    repeats = height // 512, width // 512
    return {f"layer{n}": np.tile(square[n % 12] + n, repeats) for n in range(count)}


def _write_plots(folder: Path, count: int, height: int, width: int) -> None:
    cols, rows = np.random.default_rng(0).uniform(4, [width - 4, height - 4], (count, 2)).T
    places = geopandas.GeoSeries.from_xy(*PLACE["transform"] * (cols, rows), crs=PLACE["crs"])
    degrees = places.to_crs(4326)
    table = pd.DataFrame({"lon": degrees.x, "lat": degrees.y, "agb_mg_ha": 100 + rows % 50})
    table.to_csv(folder / "plots.csv", index=False)


def _sample(
    folder: Path, bands: dict[str, np.ndarray], **layout: object
) -> tuple[float, np.ndarray]:
    raster, table = folder / "bands.tif", folder / "table.csv"
    write(raster, bands, compress="deflate", zlevel=1, **layout)
    words = "sample", folder / "plots.csv", "--raster", raster, "--plot-side", 25, "--out", table
    seconds, _ = timed(partial(program, *words, "--threads", 1), 2)
    return seconds, pd.read_csv(table)[list(bands)].to_numpy()
