"""How often the 95% interval of `totals` holds the known total of a simulated landscape.

Every survey draws new plots, measures them with error, and goes through `train` and `totals`.
The stratified design puts as many plots in each forest type, whatever its area.
"""

import argparse
import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import pixel_areas_ha
from gee_agb.mapping.manifest import Status
from gee_agb.models.model import Model
from gee_agb.progress import progress
from gee_agb.steps.models import train
from gee_agb.steps.rasters import composite
from gee_agb.steps.simulation import Landscape
from gee_agb.steps.totals import make_totals

BANDS = ["green", "red", "nir", "swir1", "swir2"]
UNTUNED = {"min_leaf": 3, "features_per_split": 2}  # tuning would take most of the time
MEASUREMENT_ERROR = 0.1
HEADINGS = (
    *("Design", "Mean R²", "Surveys", "Covered", "Forest types covered", "Bias"),
    *("Variance, estimated / true", "Variance / plots-only"),
)


def forest_pixels(land: Landscape, folder: Path) -> pd.DataFrame:
    """One row for each forest pixel: its place, area, type, true biomass and reflectance."""
    land.write(folder, plots=10, scenes=12)
    composite(scenes=folder / "scenes", out=folder / "composite.tif")
    rows, cols = np.nonzero(land.forest_type)
    lon, lat = land.grid.lonlat(rows + 0.5, cols + 0.5)
    with rasterio.open(folder / "composite.tif") as file:
        bands = dict(zip(file.descriptions, file.read(masked=True).filled(np.nan), strict=True))
    known = {"type": land.forest_type, "truth": land.agb_mg_ha} | {n: bands[n] for n in BANDS}
    known["area_ha"] = pixel_areas_ha(land.grid, land.grid.window)
    columns = {name: values[rows, cols] for name, values in known.items()}
    return pd.DataFrame({"lon": lon, "lat": lat} | columns)


def with_unseen_variation(pixels: pd.DataFrame, spread: float) -> pd.DataFrame:
    """Stands differ in ways that leave no trace in the imagery, and by a skewed amount."""
    factors = np.random.default_rng(0).lognormal(-(spread**2) / 2, spread, len(pixels))
    return pixels.assign(truth=pixels["truth"] * factors)


def draw_plots(pixels: pd.DataFrame, design: str, count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng([seed, len(design)])
    if design == "stratified":
        each = count // pixels["type"].nunique()
        plots = pixels.groupby("type").sample(each, random_state=random)
    else:
        plots = pixels.sample(count, random_state=random)
    measured = plots["truth"] * random.normal(1, MEASUREMENT_ERROR, len(plots))
    return plots[["lon", "lat", *BANDS]].assign(agb_mg_ha=measured)


def write_map(land: Landscape, pixels: pd.DataFrame, model: Model, path: Path) -> None:
    is_forest, seen = land.forest_type > 0, pixels[BANDS].notna().all(axis=1).to_numpy()
    predicted = np.full(len(pixels), np.nan, np.float32)
    predicted[seen] = model.predict_pixels(pixels.loc[seen, list(model.features)].to_numpy().T)
    prediction = np.full(is_forest.shape, np.nan, np.float32)
    prediction[is_forest] = predicted
    status = np.float32(Status.NON_FOREST + is_forest + ~np.isnan(prediction))
    land.write_raster(path, {"prediction": np.nan_to_num(prediction, nan=NODATA), "status": status})
    with rasterio.open(path, "r+") as file:
        file.nodata = NODATA


def one_survey(
    land: Landscape, pixels: pd.DataFrame, folder: Path, design: str, seed: int, options
) -> dict[str, float]:
    table = draw_plots(pixels, design, options.plots, seed)
    forest = UNTUNED | {"trees": options.trees}
    model = train(table, features=BANDS, model=options.model, rf=forest, seed=seed, threads=1)
    write_map(land, pixels, model, folder / "map.tif")
    types = folder / "forest_type.tif"
    found = make_totals(
        folder / "map.tif",
        model=model,
        map_unit="Mg/ha",
        design=design,
        design_strata=types if design == "stratified" else None,
        zones=types,
    )
    truths = (pixels["truth"] * pixels["area_ha"]).groupby(pixels["type"]).sum()
    zones = [zone for zone in found.zones if zone.lower is not None]
    return {
        "r2": model.validation.r2,
        "error": found.total / truths.sum() - 1,
        "covered": found.lower <= truths.sum() <= found.upper,
        "zones": len(zones),
        "zones_covered": sum(one.lower <= truths[int(one.name)] <= one.upper for one in zones),
        "variance": (found.standard_error / truths.sum()) ** 2,
        "plots_only_variance": (found.inference.plots_only.standard_error / truths.sum()) ** 2,
    }


def summary(design: str, surveys: pd.DataFrame) -> list[str]:
    """A cell for each of `HEADINGS`."""
    mean = surveys.mean()
    return [
        design,
        f"{mean.r2:.2f}",
        f"{len(surveys):,}",
        f"{mean.covered:.1%}",
        f"{mean.zones_covered / mean.zones:.1%}",
        f"{mean.error:+.2%}",
        f"{mean.variance / surveys.error.var():.2f}",
        f"{mean.variance / mean.plots_only_variance:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=1000)
    parser.add_argument("--plots", type=int, default=150)
    parser.add_argument("--model", default="rf")
    # Far fewer trees add noise of their own to the total, and the usual 300 take twice as long.
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--designs", nargs="+", default=["random", "stratified"])
    parser.add_argument(
        "--unseen",
        nargs="+",
        type=float,
        default=[0.4, 0],
        help="The spread of log biomass that the imagery does not show. More lowers R².",
    )
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gee_agb.progress").setLevel(logging.INFO)

    land = Landscape.simulate(side=160, reach=0.4)
    print(f"| {' | '.join(HEADINGS)} |\n|---{'|--:' * (len(HEADINGS) - 1)}|")
    with tempfile.TemporaryDirectory() as scratch:
        seen = forest_pixels(land, Path(scratch))
        for spread, design in itertools.product(options.unseen, options.designs):
            pixels, results = with_unseen_variation(seen, spread), []
            with progress(f"Simulating {design} surveys", options.surveys) as advance:
                for seed in range(options.surveys):
                    results.append(one_survey(land, pixels, Path(scratch), design, seed, options))
                    advance(1)
            print(f"| {' | '.join(summary(design, pd.DataFrame(results)))} |", flush=True)


if __name__ == "__main__":
    main()
