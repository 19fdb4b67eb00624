"""The small-area model, and the simulation that measures the intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb import make_totals, train
from gee_agb.totals.estimator import Mean
from gee_agb.totals.small_areas import add_up_to, fit_nested_error
from scripts import coverage_of_totals as coverage
from tests import rasters


@given(
    st.lists(st.tuples(st.floats(0, 1e3), st.floats(0.1, 100)), min_size=1, max_size=8),
    st.floats(0, 5e3),
)
def test_zones_add_up_and_none_is_negative_or_surer_for_it(zones, total):
    moved = add_up_to(total, [Mean(value, error, 50) for value, error in zones], floor=0)
    assert sum(one.value for one in moved) == pytest.approx(total, abs=1e-6)
    assert all(
        one.value >= 0 and one.standard_error >= e for one, (_, e) in zip(moved, zones, strict=True)
    )


@pytest.mark.parametrize("zones", [2, 3, 16])
def test_intervals_hold_with_few_zones_or_many(zones):
    random, covered, zone = np.random.default_rng(0), [], np.arange(96) % zones
    for _ in range(100):
        effects, mapped = random.normal(0, 8, zones), random.uniform(40, 200, 96)
        observed = mapped + effects[zone] + random.normal(0, 0.3 * mapped)
        fit = fit_nested_error(observed, mapped, zone)
        assert fit.zone_variance > 1
        for at, effect in enumerate(effects):
            mean = fit.mean(120, np.flatnonzero(zone == at))
            covered.append(abs(mean.value - 120 - effect) < mean.half_width())
    assert np.mean(covered) > 0.92


def test_a_simulated_survey_gives_what_the_commands_give(here):
    trial = coverage.Trial(coverage.forest_pixels(), coverage.in_tracts)
    random, pixels = np.random.default_rng(0), trial.pixels
    plots = coverage.measured(trial.draw(pixels, random), random)
    columns = ["plot_id", "lon", "lat", "agb_mg_ha", *coverage.FEATURES]
    model = train(plots[columns], features=coverage.FEATURES, model="linear")
    band = np.full((coverage.SIDE,) * 2, np.nan, np.float32)
    band[pixels["row"], pixels["col"]] = model.predict_pixels(pixels[list(model.features)].T)
    path = rasters.write("map.tif", band)
    found = make_totals(path, model=model, design="random", population="land")
    simulated = trial.survey(np.random.default_rng(0))
    assert found.inference.clusters == simulated["clusters"] < found.plots / 3
    assert found.total == pytest.approx(simulated["total"], rel=1e-4)
