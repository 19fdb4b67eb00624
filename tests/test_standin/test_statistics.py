"""Reducers over a collection, and composites that choose one image."""

import ee
import numpy as np
import pytest

from tests.standin import Switches

from .helpers import MASKED, fetch, refused, row, upload, upload_scenes


def at_origin(image):
    table = fetch(image.unmask(MASKED, False), 1)
    return dict(zip(table.dtype.names, table[0, 0].tolist(), strict=True))


@pytest.mark.parametrize("rule", ["averaged_inverted_cdf", "linear", "hazen"])
def test_percentiles_are_numpys_under_each_rule(service, rule):
    service.switches = Switches(percentile_rule=rule)
    values = np.random.default_rng(0).random((10, 10))
    # The first pixel has one view, and the last has ten.
    scenes = upload_scenes(service, np.where(np.tri(10).T, values, MASKED), "float64")
    table = fetch(scenes.reduce(ee.Reducer.percentile([0, 10, 25, 50, 90, 100])), 10)
    for percent in (0, 10, 25, 50, 90, 100):
        expected = [np.percentile(values[: n + 1, n], percent, method=rule) for n in range(10)]
        np.testing.assert_allclose(table[f"b_p{percent}"][0], expected)


def test_combined_reducers_name_their_outputs(service):
    values = [1, 2, 2, 7]
    scenes = upload_scenes(service, [[x] for x in [*values, MASKED]])
    reducer = ee.Reducer.median()
    for other in (ee.Reducer.count(), ee.Reducer.stdDev(), ee.Reducer.minMax(), ee.Reducer.mode()):
        reducer = reducer.combine(other, sharedInputs=True)
    reducer = reducer.combine(ee.Reducer.sampleStdDev(), "sample_", True)
    expected = {"b_median": 2, "b_count": 4, "b_stdDev": np.std(values), "b_min": 1, "b_max": 7}
    expected |= {"b_mode": 2, "b_sample_stdDev": np.std(values, ddof=1)}
    assert at_origin(scenes.reduce(reducer)) == pytest.approx(expected)
    assert at_origin(scenes.mean()) == {"b": 3}
    with refused("Duplicate output"):
        at_origin(scenes.reduce(reducer.combine(ee.Reducer.count(), sharedInputs=True)))


def test_a_weighted_sum_of_bands(service):
    terms = upload(service, [2]).multiply(ee.Image.constant([1, 10, 100]))
    assert at_origin(terms.reduce(ee.Reducer.sum().unweighted())) == {"sum": 222}


@pytest.mark.parametrize(("winner", "day"), [("first", 1), ("last", 2)])
def test_the_best_image_gives_every_band(service, winner, day):
    service.switches = Switches(tie_winner=winner)
    scenes = upload_scenes(service, [[1], [5], [5], [MASKED]])
    scenes = scenes.map(lambda x: x.addBands(ee.Image.constant(x.get("day")).toInt().rename("day")))
    assert at_origin(scenes.qualityMosaic("b")) == {"b": 5, "day": day}
    assert at_origin(scenes.reduce(ee.Reducer.max(2))) == {"max": 5, "max1": day}
    assert at_origin(scenes.reduce(ee.Reducer.min(2).setOutputs(["x", "y"]))) == {"x": 1, "y": 0}


@pytest.mark.parametrize(("setting", "value"), [("next_best", 1), ("masked", MASKED)])
def test_a_band_that_the_best_image_lacks(service, setting, value):
    service.switches = Switches(quality_masked_band=setting)
    scenes = upload_scenes(service, [[1], [5]]).map(lambda x: x.addBands(x.updateMask(x.lt(5))))
    assert row(scenes.qualityMosaic("b").select(1)) == [value]


def test_a_collection_as_bands(service):
    assert at_origin(upload_scenes(service, [[1], [5]]).toBands()) == {"s000_b": 1, "s001_b": 5}
