"""Simulated plots for the tests of models."""

import numpy as np
import pandas as pd

from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Grid
from gee_agb.models.data import Rows
from gee_agb.sampling.table import SampleTable
from gee_agb.steps.models import train

FEATURES = ("nir", "red", "elevation", "cover")
GRID = Grid(
    crs="EPSG:4326", west=110, north=28, pixel_width=0.01, pixel_height=0.01, width=100, height=100
)
QUICK = {
    "folds": 2,
    "rf": {"trees": 12},
    "extratrees": {"trees": 12, "min_leaf": 3},
    "lightgbm": {"trees": 30, "depth": 2, "learning_rate": 0.2},
    "xgboost": {"trees": 20, "depth": 2, "learning_rate": 0.2},
    "ann": {"neurons": 3, "decay": 1.0, "activation": "tanh"},
    "svr": {"epsilon": 0.2, "gamma": 0.1},
    "selection": {"trees": 30},
}


def plots(count=150, seed=0):
    """Biomass rises with `nir` and `elevation`, differs by `cover`, and ignores `red`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "plot_id": [f"p{number}" for number in range(count)],
            "lon": random.uniform(110, 111, count),
            "lat": random.uniform(27, 28, count),
            "status": "ok",
            "nir": random.uniform(0.2, 0.5, count),
            "red": random.uniform(0.02, 0.1, count),
            "elevation": random.uniform(100, 1500, count),
            "cover": random.choice([10, 20, 30], count, p=[0.48, 0.44, 0.08]),
        }
    )
    mean = 500 * (frame["nir"] - 0.18) + frame["elevation"] / 40 + 45 * (frame["cover"] == 20)
    frame.insert(3, "agb_mg_ha", mean * random.gamma(40, 1 / 40, count))
    return frame


def sampled(frame=None, engine="local", **more):
    stack = Stack(engine=engine, features=FEATURES, classes=("cover",), grid=GRID, **more)
    return SampleTable(plots() if frame is None else frame, stack)


def quick(table=None, **settings):
    return train(sampled() if table is None else table, **(QUICK | settings))


def values_for(model, frame):
    return frame[list(model.features)].to_numpy(np.float32).T


def rows_of(x, y, xy=None, groups=None):
    """`xy` is metres on a plane."""
    x, count = np.asarray(x, np.float64), len(y)
    return Rows(
        x=x,
        y=np.asarray(y, np.float64),
        names=tuple(f"x{number}" for number in range(x.shape[1])),
        place=np.zeros((count, 3)) if xy is None else on_plane(xy),
        groups=np.arange(count) if groups is None else groups,
        is_plot=np.ones(count, bool),
        seed=0,
    )


def on_plane(xy):
    return np.column_stack([np.asarray(xy, np.float64), np.zeros(len(xy))])


def curved_rows(count=120, width=5, seed=0):
    """The first two columns matter."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width)).astype(np.float32)
    y = 100 + 30 * x[:, 0] + 25 * np.tanh(2 * x[:, 1]) + random.normal(0, 6, count)
    return rows_of(x * np.float32(8) + np.float32(50), y)
