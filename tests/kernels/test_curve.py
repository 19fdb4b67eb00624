"""Interpolation in a table, against NumPy's."""

import numpy as np
import pytest

from gee_agb.kernels.curve import FEWEST_VALUES, interpolate


@pytest.mark.parametrize("points", [2, 3, 4, 5, 12, 16, 17, 300])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_every_value_is_numpys_to_the_last_bit(points, kind):
    random = np.random.default_rng(points)
    x = np.sort(random.normal(size=points)).astype(kind)
    y, odd = random.normal(size=points), [np.nan, np.inf, -np.inf]
    values = np.concatenate([x, odd, 2 * random.normal(size=FEWEST_VALUES)]).astype(kind)
    for given in (values, np.tile(values, (2, 1))[:, ::-1], values[:9], values[0]):
        np.testing.assert_array_equal(interpolate(given, x, y), np.interp(given, x, y))
