import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from gee_agb.kernels.median import masked_median, masked_percentiles
from gee_agb.kernels.over_time import masked_sd, nearest_date

PERCENTS = [0, 7, 10, 50, 90, 100]


def assert_is_numpys(cube):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        percentiles = np.nanpercentile(cube.astype(float), PERCENTS, axis=0)
        spreads = np.nanstd(cube.astype(float), axis=0)
    np.testing.assert_allclose(masked_percentiles(cube, PERCENTS), percentiles, 1e-12, 1e-9)
    np.testing.assert_allclose(masked_sd(cube), spreads, 1e-9, 1e-9)


@pytest.mark.parametrize("dates", [1, 2, 3, 11, 32, 65, 300])
def test_from_clear_to_fully_masked(dates):
    random = np.random.default_rng(0)
    cube = random.normal(5000, 0.01, size=(dates, 3, 50)).astype(np.float32)
    cube[random.random(cube.shape) < np.linspace(0, 1, 50)] = np.nan
    assert_is_numpys(cube)


VALUES = st.floats(-1e4, 1e4, width=32) | st.just(np.nan)


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=VALUES))
def test_any_values(cube):
    assert_is_numpys(cube)


def test_no_dates():
    nothing = np.empty((0, 2, 3), np.float32)
    assert np.isnan([masked_sd(nothing), *masked_percentiles(nothing, [10])]).all()


def test_the_nearest_date_has_every_band_and_is_the_first_in_a_tie():
    random = np.random.default_rng(0)
    cube = random.integers(0, 4, (3, 6, 50, 50)).astype(np.float32)
    cube[random.random(cube.shape) < 0.4] = np.nan
    medians = [masked_median(band[:5]) for band in cube[::2]]
    distances = ((cube[::2, :5] - np.array(medians)[:, None]) ** 2).sum(axis=0)
    expected = np.nan_to_num(distances, nan=np.inf).argmin(axis=0)
    expected[np.isnan(distances).all(axis=0)] = -1
    assert (expected < 0).any()
    np.testing.assert_array_equal(nearest_date(cube, [0, 2], 5, medians), expected)
