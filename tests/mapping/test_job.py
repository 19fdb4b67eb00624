"""A raster job is plain data."""

import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import gee_agb
from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings
from gee_agb.geo.grid import Window
from gee_agb.mapping.job import RasterJob

WINDOW = Window(3, 5, 30, 28)


@pytest.fixture
def jobs(world):
    disc = world.write_region("disc.gpkg", world.outline.centroid.buffer(400))
    how, models = {"model": "rf", "rf": {"trees": 10}, "folds": 2}, []
    for source in (world.local, world.server):
        table = gee_agb.sample(world.plots, features="red,nir,nir_glcm_mean_3", **source)
        models.append(gee_agb.train(table, **how))
    quietly = {"out": "out.tif", "picture": False}
    bands = "prediction,lower,upper,status,applicability"
    made = [
        (gee_agb.composite(**world.local, **quietly), None),
        (gee_agb.make_map(models[0], mask=disc, bands=bands, **quietly), models[0]),
        (gee_agb.make_map(models[1], via="trees", **quietly), models[1]),
        (gee_agb.make_map(models[1], via="tiles", **quietly), models[1]),
    ]
    return [RasterJob(result.manifest, model, Access(RunSettings())) for result, model in made]


def test_a_worker_process_makes_the_same_tile(jobs):
    tiles = [job(WINDOW) for job in jobs]  # which leaves files and a session open here
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        remote = list(worker.map(operator.call, jobs, [WINDOW] * len(jobs)))
    for job, here, there in zip(jobs, tiles, remote, strict=True):
        assert np.isfinite(here.pixels[0]).sum() > 100
        np.testing.assert_equal(there._asdict(), here._asdict())
        assert list(job.layers()) == job.manifest.band_names
        # Making a tile changes nothing in the job.
        np.testing.assert_equal(job(WINDOW)._asdict(), here._asdict())
        assert pickle.loads(pickle.dumps(job)).manifest == job.manifest
    numbers, features = tiles[1].sample
    np.testing.assert_array_equal(jobs[1].sample().iloc[numbers, 2:5].T, features)


def test_a_tile_is_the_same_in_any_batches(jobs, monkeypatch):
    whole = [job(WINDOW).pixels for job in jobs]
    for at_once in (7, 200):
        monkeypatch.setattr("gee_agb.mapping.job.PIXELS_AT_ONCE", at_once)
        np.testing.assert_equal([job(WINDOW).pixels for job in jobs], whole)
