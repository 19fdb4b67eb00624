"""Time every step on a simulated landscape, and again with ten times the pixels, scenes or plots.

Prints CPU seconds through the Python API, warm, and through the command line, start-up included.
With GEE_AGB_DATA set, it also times textures and terrain on real rasters.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import timed

import gee_agb
from gee_agb.steps.simulation import Landscape

FEATURES = "*,slope,nir_glcm_*_7"
FAMILIES = "rf lightgbm xgboost svr knn ann linear gwr cokriging blend".split()  # noqa: SIM905
STEPS = {
    "plots": gee_agb.clean_plots,
    "composite": gee_agb.composite,
    "features": gee_agb.make_features,
    "sample": gee_agb.sample,
    "train": gee_agb.train,
    "predict": gee_agb.predict,
    "map": gee_agb.make_map,
    "totals": gee_agb.make_totals,
    "report": gee_agb.make_report,
}


def step(
    label: str, command: str, *inputs: object, by_program: bool = True, **settings: object
) -> None:
    in_python, _ = timed(lambda: STEPS[command](*inputs, **settings), repeats=1)
    flags = [
        word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
    words = [sys.executable, "-m", "gee_agb", command, *map(str, [*inputs, *flags])]
    program = (
        f"{timed(lambda: subprocess.run(words, check=True, capture_output=True), 1)[0]:.1f}"
        if by_program
        else ""
    )
    print(f"| `{command}` | {label} | {in_python:.2f} | {program} |", flush=True)


def landscape(name: str, side: int, scenes: int, plots: int) -> dict[str, object]:
    Landscape.simulate(side, seed=7, reach=0.5).write(Path(name), plots, scenes)
    return {"scenes": f"{name}/scenes", "raster": f"{name}/elevation.tif", "features": FEATURES}


def main() -> None:
    gee_agb.demo("warm")
    print("| Command | Input | Python, CPU s | Program, CPU s |\n|---|---|--:|--:|")
    mask = {"mask_values": "1,2,3", "out": "map.tif"}
    for name, side in (("small", 500), ("wide", 1581)):
        source, size = landscape(name, side, 6, 300), f"{side**2 / 1e6:.2f}M pixels"
        step(f"{size}, 6 scenes", "composite", scenes=source["scenes"], out="composite.tif")
        step(f"{size}, 23 features", "features", **source, out="features.tif")
        step(f"{size}, 300 plots", "sample", f"{name}/plots.csv", **source, out="table.csv")
        step("300 plots, blend", "train", "table.csv", out="model.agb")
        step(f"{size}, blend", "map", "model.agb", mask=f"{name}/forest_type.tif", **mask)
        step(size, "totals", "map.tif", model="model.agb", design="random")
        step(size, "report", "map.tif", model="model.agb", design="random")
    step(
        "0.25M pixels, 60 scenes",
        "composite",
        scenes=landscape("deep", 500, 60, 300)["scenes"],
        out="composite.tif",
    )
    source = landscape("many", 500, 6, 3000)
    step("3,000 plots", "plots", "many/plots.csv", out="plots.csv")
    step("0.25M pixels, 3,000 plots", "sample", "plots.csv", **source, out="table.csv")
    step("3,000 plots, blend", "train", "table.csv", out="model.agb")
    step("3,000 plots", "predict", "model.agb", "table.csv", out="predictions.csv")
    gee_agb.make_features(**source | {"scenes": "small/scenes"}, out="features.tif")
    table = gee_agb.sample("small/plots.csv", raster="features.tif")
    for family in FAMILIES:
        gee_agb.train(table, model=family, folds=2, out="model.agb")
        step(
            f"0.25M pixels of ready features, {family}",
            "map",
            "model.agb",
            out="map.tif",
            by_program=False,
        )
    if data := os.environ.get("GEE_AGB_DATA"):
        scene, heights = (
            Path(data, "texture_scene", "*.tif"),
            Path(data, "topo_pennsylvania/dem.tif"),
        )
        step(
            "real, 1.44M pixels, 48 textures",
            "features",
            raster=scene,
            features="B4_glcm_*",
            out="features.tif",
        )
        step(
            "real, 0.09M pixels, terrain",
            "features",
            raster=heights,
            features="slope,aspect",
            out="features.tif",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
