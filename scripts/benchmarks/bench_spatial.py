"""GWR against mgwr, and cokriging against R's gstat, on simulated plots."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, agree, peer_module, peer_program, simulated_fields, timed
from scipy.linalg import eigh

from gee_agb.models.data import Rows
from gee_agb.models.families.spatial import (
    cokriging_from_factors,
    fit_gwr,
    gwr_criteria,
    search_bandwidth,
)

SIDE_M = 300_000
KERNEL = {"kernel": "bisquare", "adaptive": True}
NUGGET, PARTIAL_SILL = np.array([[0.3, 0.1], [0.1, 0.2]]), np.array([[0.7, 0.4], [0.4, 0.8]])
CHECKED = 20

# gstat is timed on the lighter task, without the covariate at each pixel, which it can take only
# one pixel to a call. That slow way gives the answers that are compared.
GSTAT = """
suppressMessages(library(gstat)); a = commandArgs(TRUE); n = as.numeric(a[2])
plots = read.csv(file.path(a[1], "plots.csv")); cells = read.csv(file.path(a[1], "cells.csv"))
system = function(covariate, more) {
  g = gstat(NULL, "z", z ~ 1, ~x + y, plots, model = vgm(0.7, "Sph", 8e4, 0.3), nmax = n)
  g = gstat(g, "s", s ~ 1, ~x + y, covariate, model = vgm(0.8, "Sph", 8e4, 0.2), nmax = n + more)
  gstat(g, c("z", "s"), model = vgm(0.4, "Sph", 8e4, 0.1))
}
seconds = system.time(predict(system(plots, 0), cells, debug.level = 0))
answers = sapply(seq_len(as.numeric(a[3])), function(i) predict(
  system(rbind(plots[names(cells)], cells[i, ]), 1), cells[i, ], debug.level = 0)$z.pred)
cat(format(c(sum(seconds[1:2]), answers), digits = 15))
"""


def run() -> Iterator[Row]:
    yield bandwidth_search()
    yield gwr_prediction()
    yield from cokriging_prediction()


def simulated_rows(count: int, width: int) -> Rows:
    random = np.random.default_rng(0)
    place = random.uniform(0, SIDE_M, (count, 3)) * [1, 1, 0]
    x = random.normal(size=(count, width)).astype(np.float32).astype(np.float64)
    slopes = np.sin(place[:, :2] @ random.normal(size=(2, width)) * 3 / SIDE_M)
    y = (slopes * x).sum(axis=1) + random.normal(size=count)
    return Rows(x, y, ("x",) * width, place, np.arange(count), np.ones(count, bool), 0)


def simulated_pixels(width: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A coarse grid over all the plots, so neighbours change far more often than on a real map."""
    y, x = (np.indices((side, side)).reshape(2, -1) + 0.5) * SIDE_M / side
    return simulated_fields(width, side, side).reshape(width, -1), np.column_stack([x, y, 0 * x])


def bandwidth_search() -> Row:
    search = peer_module("mgwr.sel_bw", "pip install mgwr").Sel_BW
    rows = simulated_rows(3000, 6)
    peer_seconds, theirs = timed(
        lambda: search(rows.place[:, :2], rows.y[:, None], rows.x, n_jobs=1).search(), 1
    )
    our_seconds, ours = timed(lambda: search_bandwidth(rows, KERNEL, "aicc")["bandwidth"])
    aicc = [
        gwr_criteria(fit_gwr(rows, KERNEL | {"bandwidth": one}), rows, False)["aicc"]
        for one in (ours, theirs)
    ]
    answers = f"{ours} and {theirs:.0f} neighbours, AICc {agree(*aicc, 1e-3)}"
    work = "GWR bandwidth search, 3,000 plots x 6"
    return Row(work, "mgwr", peer_seconds, our_seconds, 5, answers)


def gwr_prediction() -> Row:
    peer = peer_module("mgwr.gwr", "pip install mgwr").GWR
    rows, (values, place) = simulated_rows(208, 6), simulated_pixels(6, 150)

    def built():
        return peer(rows.place[:, :2], rows.y[:, None], rows.x, 156, n_jobs=1)

    fitted = built().fit()

    def theirs() -> np.ndarray:
        # mgwr fails when given more points than it has plots.
        chunks = [slice(start, start + len(rows)) for start in range(0, len(place), len(rows))]
        known = (fitted.scale, fitted.resid_response)
        parts = [built().predict(place[one, :2], values.T[one], *known) for one in chunks]
        return np.concatenate([part.predictions[:, 0] for part in parts])

    model = fit_gwr(rows, KERNEL | {"bandwidth": 156})
    peer_seconds, expected = timed(theirs, 2)
    our_seconds, ours = timed(lambda: model.predict(values, place))
    work = "GWR, 208 plots x 6, 156 neighbours, 22,500 pixels"
    return Row(work, "mgwr", peer_seconds, our_seconds, 30, agree(ours, expected, 1e-6))


def cokriging_prediction() -> Iterator[Row]:
    rscript = peer_program("Rscript", "install R and its package gstat (conda-forge: r-gstat)")
    rows = simulated_rows(208, 1)
    table = np.column_stack([rows.y, rows.x])
    nuggets, axes = eigh(NUGGET, NUGGET + PARTIAL_SILL)
    for neighbours, side in ((32, 300), (208, 150)):
        values, place = simulated_pixels(1, side)
        with tempfile.TemporaryDirectory() as folder:
            for name, header, columns in (
                ("plots", "x,y,z,s", [rows.place[:, :2], table]),
                ("cells", "x,y,s", [place[:, :2], values.T]),
            ):
                path = Path(folder, f"{name}.csv")
                np.savetxt(path, np.hstack(columns), delimiter=",", header=header, comments="")
            nearest = "Inf" if neighbours == len(rows) else str(neighbours)
            command = [rscript, "-e", GSTAT, folder, nearest, str(CHECKED)]
            said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peer_seconds, *expected = map(float, said.split())
        parameters = {"variogram": "spherical", "range_m": 8e4, "neighbours": neighbours}
        model = cokriging_from_factors(table, rows.place, axes.T, nuggets, parameters)
        our_seconds, ours = timed(partial(model.predict, values, place))
        work = f"cokriging, 208 plots x 2, nearest {neighbours}, {side**2:,} pixels"
        yield Row(
            work, "gstat", peer_seconds, our_seconds, 10, agree(ours[:CHECKED], expected, 1e-6)
        )
