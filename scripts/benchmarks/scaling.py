"""Time every step at a usual size, and again with ten times the pixels, scenes, plots or zones.

    python scripts/benchmarks/scaling.py [PART ...]

Prints CPU seconds through the Python API, warm, and through the command line, start-up included.
All the data are simulated. The part `products` needs 6 GB of disk, and takes about ten minutes.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import geopandas
import numpy as np
import products
import rasterio
import shapely
from bench_totals import write_zones
from harness import timed

import gee_agb
from gee_agb.geo import remote_files
from gee_agb.steps.simulation import Landscape

sys.path.append(str(Path(__file__).parents[2]))
from tests.catalog_standin import CatalogStandIn, items

SIDE, WIDE, SCENES, PLOTS = 700, 2214, 6, 300
FAMILIES = "rf lightgbm xgboost svr knn ann linear gwr cokriging blend".split()  # noqa: SIM905
STEPS = {
    "composite": gee_agb.composite,
    "features": gee_agb.make_features,
    "sample": gee_agb.sample,
    "train": gee_agb.train,
    "map": gee_agb.make_map,
    "totals": gee_agb.make_totals,
    "change": gee_agb.make_change,
    "validate": gee_agb.validate,
    "plan": gee_agb.plan_survey,
    "report": gee_agb.make_report,
}


def step(label: str, command: str, *inputs: object, ways: str = "both", **settings: object) -> None:
    flags = [
        word
        for key, value in settings.items()
        for one in (value if isinstance(value, list) else [value])
        for word in (f"--{key.replace('_', '-')}", one)
    ]
    words = [sys.executable, "-m", "gee_agb", command, *map(str, [*inputs, *flags])]
    runs: dict[str, Callable[[], object]] = {
        "python": lambda: STEPS[command](*inputs, **settings),
        "program": lambda: subprocess.run(words, check=True, capture_output=True),
    }
    times = []
    for way, run in runs.items():
        os.environ["GEE_AGB_CACHE"] = tempfile.mkdtemp(dir=".")
        remote_files.forget()
        times.append(f"{timed(run, 1)[0]:.1f}" if ways in (way, "both") else "")
    print(f"| `{command}` | {label} | {' | '.join(times)} |", flush=True)


@cache
def land(side: int = SIDE) -> Landscape:
    return Landscape.simulate(side, seed=7, reach=0.5)


@cache
def files(side: int = SIDE, scenes: int = SCENES) -> dict[str, str]:
    land(side).write(folder := Path(f"{side}-{scenes}"), PLOTS, scenes)
    return {"scenes": f"{folder}/scenes", "raster": f"{folder}/elevation.tif"}


@cache
def plots(side: int = SIDE, count: int = PLOTS, years: int = 0) -> str:
    then = land(side).later(years) if years else land(side)
    survey = then.survey(count).assign(survey_year=then.year)
    survey.to_csv(name := f"plots-{side}-{count}-{years}.csv", index=False)
    return name


def imagery() -> None:
    for label, side, scenes in (
        ("usual", SIDE, SCENES),
        ("pixels", WIDE, SCENES),
        ("scenes", SIDE, 10 * SCENES),
    ):
        source, mask = files(side, scenes), f"{side}-{scenes}/forest_type.tif"
        step(label, "composite", scenes=source["scenes"], out="c.tif")
        step(
            f"{label}, medoid",
            "composite",
            scenes=source["scenes"],
            composite="medoid",
            out="c.tif",
        )
        step(f"{label}, default", "features", **source, features="default", out="features.tif")
        step(label, "sample", plots(side), **source, out="table.csv")
        step(
            label,
            "train",
            "table.csv",
            out="model.agb",
            ways="both" if label == "usual" else "python",
        )
        step(label, "map", "model.agb", mask=mask, mask_values="1,2,3", out="map.tif")
        step(label, "report", "map.tif", model="model.agb", design="random")
    step("plots", "sample", plots(SIDE, 10 * PLOTS), **files(), out="table.csv")
    step("plots", "train", "table.csv", out="model.agb")


def families() -> None:
    gee_agb.make_features(**files(), features="default", out="features.tif")
    table = gee_agb.sample(plots(), raster="features.tif")
    for family in FAMILIES:
        gee_agb.train(table, model=family, folds=2, out="model.agb")
        step(f"ready features, {family}", "map", "model.agb", out="map.tif", ways="python")


def mosaics() -> None:
    """One raster of 4.9M pixels, cut into more and more files."""
    heights, grid = land(WIDE).elevation.astype("float32"), land(WIDE).grid
    for across in (6, 19):
        (folder := Path(f"mosaic{across}")).mkdir()
        for tile in grid.window.tiles(*(-(-WIDE // across),) * 2):
            shape = {"height": tile.height, "width": tile.width, "count": 1, "dtype": "float32"}
            place = {"crs": grid.crs, "transform": grid.part(tile).affine}
            with rasterio.open(folder / f"{tile.name}.tif", "w", **shape, **place) as file:
                file.write(heights[tile.within(grid.window)], 1)
        source = {"raster": f"elevation={folder}", "features": "elevation,slope"}
        step(f"{across**2} tiles", "features", **source, out="features.tif")
        step(f"{across**2} tiles", "sample", plots(WIDE), **source, out="table.csv")


def surveys() -> None:
    """Maps from elsewhere, a fifth too low, and the plots that correct them."""
    budget = {"equation_error": 5, "carbon_fraction": 0.47, "carbon_fraction_error": 0.02}
    for label, side, count, zones in (
        ("usual", WIDE, PLOTS, 30),
        ("pixels", round(WIDE * 10**0.5), PLOTS, 30),
        ("plots", WIDE, 10 * PLOTS, 30),
        ("zones", WIDE, 10 * PLOTS, 300),
    ):
        maps = [Path(f"agb-{side}-{years}.tif") for years in (0, 5)]
        for path, then in zip(maps, (land(side), land(side).later(5)), strict=True):
            noise = np.random.default_rng(then.year).lognormal(0, 0.3, then.agb_mg_ha.shape)
            values = np.where(then.forest_type > 0, 0.8 * then.agb_mg_ha * noise, np.nan)
            then.write_raster(path, {"agb_mg_ha": values.astype("float32")})
        write_zones(Path("zones.gpkg"), maps[0], zones)
        visits = [plots(side, count, years) for years in (0, 5)]
        survey = {"design": "random", "zones": "zones.gpkg"}
        step(
            f"{label}, small areas and budget",
            "totals",
            maps[0],
            plots=visits[0],
            **survey,
            **budget,
        )
        step(label, "change", *maps, plots=visits, years="2020,2025", **survey)
        if label != "zones":
            step(label, "validate", maps[0], plots=visits[0])
            step(label, "plan", maps[0], count=count)


def catalogue() -> None:
    """Ten bands over loopback, at the default 20 m, from an empty cache."""
    for label, side, dates, count in (
        ("usual", 1400, SCENES, PLOTS),
        ("pixels", 4428, SCENES, PLOTS),
        ("scenes", 1400, 10 * SCENES, PLOTS),
    ):
        products.write_products(folder := Path(f"stac-{label}").resolve(), side, dates, "tif")
        products.write_plots(Path("plots.csv"), side, count)
        with CatalogStandIn(process=True) as web:
            for day in sorted({path.name[11:19] for path in folder.iterdir()}):
                bands = {path.stem[-3:]: path for path in folder.glob(f"*_{day}T*")}
                when = f"{day[:4]}-{day[4:6]}-{day[6:]}"
                item = items.sentinel2(web, "earth-search", bands, when, baseline="03.00")
                web.add_items("earth-search", [item])
            source = {"catalog": web.earth_search_url, "region": _square(side), "year": 2021}
            step(f"{label}, catalogue", "composite", **source, out="c.tif")
            step(f"{label}, catalogue", "sample", "plots.csv", **source, out="table.csv")


def whole_products() -> None:
    """Five full-size products in JPEG 2000, mapped with the default blend at their own 10 m."""
    products.write_products(Path("safe"), products.FULL_SIZE, 5)
    for label, side in (("a tenth", 3472), ("whole", products.FULL_SIZE)):
        products.write_plots(Path("plots.csv"), side, PLOTS)
        source = {"scenes": "safe", "region": _square(side)}
        ways = "program" if label == "whole" else "both"
        step(f"{label}, JPEG 2000", "sample", "plots.csv", **source, out="table.csv", ways=ways)
        gee_agb.train("table.csv", out="model.agb")
        step(f"{label}, JPEG 2000", "map", "model.agb", out="map.tif", ways=ways)


def _square(side: int) -> str:
    west, north = products.WEST, products.NORTH
    box = shapely.box(west, north - 10 * side, west + 10 * side, north)
    geopandas.GeoSeries([box], crs=products.CRS).to_file(name := f"square{side}.gpkg")
    return name


PARTS = {
    "imagery": imagery,
    "families": families,
    "mosaics": mosaics,
    "surveys": surveys,
    "catalogue": catalogue,
    "products": whole_products,
}

if __name__ == "__main__":
    if not set(chosen := sys.argv[1:] or PARTS) <= PARTS.keys():
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(GEE_AGB_HOME=scratch, NO_GCE_CHECK="true", no_proxy="127.0.0.1")
        gee_agb.demo("warm")
        print("| Command | Input | Python, CPU s | Program, CPU s |\n|---|---|--:|--:|")
        for part in chosen:
            PARTS[part]()
