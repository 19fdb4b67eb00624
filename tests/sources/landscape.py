"""One small simulated landscape, and ways to store it as users do."""

import re
import shlex

import numpy as np
import pandas as pd
import rasterio

from tests import rasters

SIDE = 48
ROWS, COLS = np.mgrid[:SIDE, :SIDE]
NOISE = np.random.default_rng(1).random((4, SIDE, SIDE))
# Reflectance in steps of 0.0011, which every usual scaling holds exactly.
REFLECTANCE = {
    name: 0.0011 * np.round(first + span * noise) + 0.0002
    for name, first, span, noise in zip(
        ("blue", "green", "red", "nir"), (20, 40, 20, 230), (15, 15, 25, 110), NOISE, strict=True
    )
}
NDVI = (REFLECTANCE["nir"] - REFLECTANCE["red"]) / (REFLECTANCE["nir"] + REFLECTANCE["red"])
S2_NAMES = {"blue": "B2", "green": "B3", "red": "B4", "nir": "B8"}
AT = np.s_[2::5, 2::5]
PLOTS = rasters.plots_at(
    ROWS[AT].ravel() + 0.5, COLS[AT].ravel() + 0.5, agb_mg_ha=900 * NDVI[AT].ravel() - 550
)
PIXEL_HA = 0.0625 / 0.9996**2 / (1 + (60 / 6371) ** 2)  # UTM's scale, 60 km off its meridian


def stored(scale=1e-4, offset=0.0, dtype="uint16", names=None):
    bands = {name: (values - offset) / scale for name, values in REFLECTANCE.items()}
    whole = np.dtype(dtype).kind != "f"
    return {
        (names or {}).get(name, name): (one.round() if whole else one).astype(dtype)
        for name, one in bands.items()
    }


def tagged(path, scale=None, offset=None, unit=None):
    with rasterio.open(path, "r+") as file:
        for key, value in {"scales": scale, "offsets": offset, "units": unit}.items():
            if value is not None:
                setattr(file, key, [value] * file.count)
    return path


def write_tiles(pattern, bands, side, overlap=0, **options):
    """`pattern` takes the first row and column of each tile."""
    height, width = next(iter(bands.values())).shape if isinstance(bands, dict) else bands.shape
    whole, paths = options.pop("transform", rasters.north_up()), []
    for row in range(0, height, side):
        for col in range(0, width, side):
            part = np.s_[row : row + side + overlap, col : col + side + overlap]
            cut = {n: b[part] for n, b in bands.items()} if isinstance(bands, dict) else bands[part]
            place = whole * rasterio.Affine.translation(col, row)
            paths.append(rasters.write(pattern.format(row, col), cut, place, **options))
    return paths


def advice(message):
    """Each run of flags with their values that a message offers, as arguments."""
    runs = re.findall(r"(?:--[a-z-]+ (?:'[^']*'|[^\s]+) ?)+", " ".join(message.split()))
    return [shlex.split(run.rstrip(" .,;")) for run in runs]


def sampled(cli, *flags, fails=False):
    """The table that `sample` writes or, with `fails`, its message."""
    PLOTS.to_csv("plots.csv", index=False)
    ran = cli("sample", "plots.csv", *flags, fails=fails)
    return ran.err if fails else pd.read_csv("table.csv")
