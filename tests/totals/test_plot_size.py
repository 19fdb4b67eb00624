"""Plots that are larger than a pixel, on a simulated forest whose pixels are noisy."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import gee_agb
from tests import rasters

SIDE = 100


@pytest.fixture
def forest(here):
    """The true biomass, with a bare strip, and a model from 2,500 plots of 2 x 2 pixels."""
    random = np.random.default_rng(0)
    field = gaussian_filter(random.normal(size=(SIDE, SIDE)), 4, mode="wrap")
    agb = 110 * np.exp(0.4 * field / field.std())
    agb[:, 40:60] = 0
    signal = np.float32(np.sqrt(agb) + 2.5 * random.normal(size=agb.shape))
    rasters.write("signal.tif", {"signal": signal})
    rasters.write("later.tif", {"signal": signal + 1})
    rasters.write("mask.tif", (agb > 0).astype("uint8"))
    rows, cols = np.mgrid[1:SIDE:2, 1:SIDE:2].reshape(2, -1)  # so they cover every pixel once
    means = agb.reshape(SIDE // 2, 2, -1, 2).mean(axis=(1, 3)).ravel()
    table = gee_agb.sample(
        rasters.plots_at(rows, cols, agb_mg_ha=means), raster="signal.tif", plot_side=50
    )
    rf = {"trees": 40, "min_leaf": 30, "features_per_split": 1}
    how = {"model": "rf", "rf": rf, "validation": "kfold", "folds": 5}
    return agb, gee_agb.train(table, group="none", **how)


def test_a_census_gives_the_true_total_although_the_map_does_not(forest):
    agb, model = forest
    made = gee_agb.make_map(model, mask="mask.tif", picture=False)
    for population, true_mean in (("forest", agb[agb > 0].mean()), ("land", agb.mean())):
        found = gee_agb.make_totals(made, model=model, design="random", population=population)
        assert found.mean == pytest.approx(true_mean, rel=0.003)
        assert found.mapped_total != pytest.approx(found.total, rel=0.01)


def test_growth_in_other_imagery_is_not_taken_for_the_effect_of_pixels(forest):
    _, model = forest
    first, later = (
        gee_agb.make_totals(
            gee_agb.make_map(model, raster=name, mask="mask.tif", picture=False),
            model=model,
            design="random",
        )
        for name in ("signal.tif", "later.tif")
    )
    assert later.total - first.total >= later.mapped_total - first.mapped_total > 0
