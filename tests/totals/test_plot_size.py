"""Plots that are larger than a pixel, on a simulated forest whose pixels are noisy."""

import geopandas
import numpy as np
import pytest
import shapely
from scipy.ndimage import gaussian_filter, uniform_filter

import gee_agb
from gee_agb.features.stack import Footprint
from gee_agb.sampling.cover import with_polygons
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
    assert [any("could not be measured" in one for one in x.notes) for x in (first, later)] == [
        0,
        1,
    ]


@pytest.mark.parametrize("as_polygons", [False, True])
def test_plots_at_the_edge_stand_for_their_forest(here, as_polygons):
    """A plot of 3 x 3 pixels lies on every pixel of some strips of forest."""
    random = np.random.default_rng(1)
    field = gaussian_filter(random.normal(size=(66, 66)), 4, mode="wrap")
    is_forest = np.pad(np.tile(np.arange(64) % 8 < 5, (64, 1)), 1)
    agb = 110 * np.exp(0.4 * field / field.std()) * is_forest
    rasters.write("signal.tif", {"signal": np.float32(agb**0.5 + random.normal(size=agb.shape))})
    rasters.write("mask.tif", is_forest.astype("uint8"))
    share = uniform_filter(is_forest * 1.0, 3)[is_forest]
    values = uniform_filter(agb, 3)[is_forest] / share
    plots, size = (
        rasters.plots_at(*np.argwhere(is_forest).T + 0.5, agb_mg_ha=values),
        {"plot_side": 75},
    )
    if as_polygons:
        points = geopandas.GeoSeries.from_xy(plots.pop("lon"), plots.pop("lat"), crs=4326)
        squares = points.to_crs(rasters.UTM).buffer(37.5, cap_style="square")
        plots, size = geopandas.GeoDataFrame(plots, geometry=squares), {}
    table = gee_agb.sample(plots, raster="signal.tif", **size)
    assert table.stack.footprint.area_m2 == pytest.approx(75**2, rel=0.002)
    model = gee_agb.train(table, model="linear", validation="kfold", folds=5, group="none")
    made = gee_agb.make_map(model, mask="mask.tif", picture=False)
    found = gee_agb.make_totals(made, model=model, design="random")
    assert found.mapped_total > 1.05 * found.total
    assert found.mean == pytest.approx(agb[is_forest].mean(), rel=0.005)
    assert found.plot_size.treeless == pytest.approx(np.mean(values * (1 / share - 1)), rel=0.15)
    assert any("per hectare of forest" in note for note in found.notes)


def test_earth_engines_own_forest_is_measured_too(world):
    table = gee_agb.sample(world.plots, features="red,nir", plot_side=75, **world.server)
    model = gee_agb.train(table, model="rf", rf={"trees": 30}, validation="kfold", folds=3)
    maps = [
        gee_agb.make_map(model, via=via, out=f"{via}.tif", mask="none", picture=False)
        for via in ("tiles", "smile")
    ]
    own, refitted = (
        gee_agb.make_totals(one, model=model, design="random", population="land") for one in maps
    )
    assert own.plot_size and refitted.plot_size
    assert refitted.total == pytest.approx(own.total, abs=own.standard_error)


def test_a_plots_parts_add_up_whichever_way_they_were_drawn():
    parts = [
        shapely.box(x, 27, x + 0.001, 27.001, ccw=ccw) for x, ccw in ((112, True), (113, False))
    ]
    plots = np.array([shapely.MultiPolygon(parts), None])
    # At 27° N, a thousandth of a degree is 99.25 m by 110.80 m.
    assert with_polygons(Footprint(), plots).area_m2 == pytest.approx(2 * 99.25 * 110.8, rel=1e-3)
