"""The picture beside each kind of raster."""

import numpy as np
import pytest
from matplotlib.image import imread

import gee_agb

pytestmark = pytest.mark.usefixtures("pictures")


def is_drawn(path):
    """Axes and labels are grey, so colour comes only from a raster's values."""
    return (np.ptp(imread(path)[..., :3], axis=-1) > 0.05).mean() > 0.05


def test_a_composite_is_drawn(_world, here):
    assert is_drawn(gee_agb.composite(scenes=_world.local["scenes"], out="out.tif").picture)


@pytest.mark.parametrize("features", ["nir", "nir,red,ndvi,slope", "bio*"])
def test_any_number_of_features_is_drawn(_world, here, features):
    assert is_drawn(gee_agb.make_features(**_world.local, features=features, out="out.tif").picture)


def test_a_fetched_map_is_drawn(world):
    table = gee_agb.sample(world.plots, **world.server, features="nir,red")
    model = gee_agb.train(table, model="linear", folds=2)
    assert is_drawn(gee_agb.make_map(model, bucket="forest", out="out.tif").picture)
