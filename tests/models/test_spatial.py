"""GWR against GWR4, and kriging against pykrige and gstat."""

import re

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy.linalg import eigh

from gee_agb.models import variograms
from gee_agb.models.arrays import place_of
from gee_agb.models.families.spatial import (
    cokriging_from_factors,
    describe_gwr,
    fit_gwr,
    gwr_criteria,
    search_bandwidth,
    tune_cokriging,
    tune_gwr,
)
from gee_agb.models.settings import CokrigingSettings, GwrSettings, TrainSettings
from tests.models.simulated import on_plane, rows_of

GEORGIA = ["PctRural", "PctPov", "PctBlack"]
MEUSE_CELLS = [0, 499, 999, 1499, 1999, 2999]


def drifting(count=200, seed=0):
    """The slope of the first column rises from 0 in the west to 10 in the east."""
    random = np.random.default_rng(seed)
    xy, x = random.uniform(0, 1e5, (count, 2)), random.normal(size=(count, 2)).astype(np.float32)
    return rows_of(x, 50 + xy[:, 0] / 1e4 * x[:, 0] + 3 * x[:, 1] + random.normal(size=count), xy)


def test_places_give_ground_distances():
    lon, lat = [179.5, -179.0], [60.0, 61.0]
    chord = np.linalg.norm(np.diff(place_of(lon, lat), axis=0))
    assert chord == pytest.approx(Geod(ellps="WGS84").line_length(lon, lat), rel=1e-4)


@pytest.mark.parametrize("run", ["BS_F", "BS_NN", "GS_F", "GS_NN"])
def test_gwr_reproduces_gwr4(data, run):
    folder = data / "gwr_georgia"
    counties = pd.read_csv(folder / "GData_utm.csv")
    expected = pd.read_csv(folder / f"georgia_{run}_listwise.csv", skipinitialspace=True)
    summary = (folder / f"georgia_{run}_summary.txt").read_text()

    def stated(label):
        return float(re.findall(f"{label}: +([0-9.]+)", summary)[-1])

    rows = rows_of(counties[GEORGIA], counties["PctBach"], counties[["X", "Y"]])
    kernel = {"kernel": "gaussian" if "GS" in run else "bisquare", "adaptive": "NN" in run}
    model = fit_gwr(rows, kernel | {"bandwidth": stated("Bandwidth size")})
    estimates = expected[[f"est_{name}" for name in ["Intercept", *GEORGIA]]]
    np.testing.assert_allclose(model.coefficients(rows.place).T, estimates, atol=1e-5, rtol=0)
    np.testing.assert_allclose(model.predict(rows.pixels, rows.place), expected["yhat"], atol=1e-5)
    found = gwr_criteria(model, rows, cross_validate=False)
    for ours, theirs in {"aicc": "AICc", "aic": "Classic AIC", "bic": "BIC/MDL"}.items():
        assert found[ours] == pytest.approx(stated(theirs), abs=1e-4)

    best = fit_gwr(rows, kernel | search_bandwidth(rows, kernel, "aicc"))
    assert gwr_criteria(best, rows, cross_validate=False)["aicc"] < stated("AICc") + 0.1
    if "NN" not in run:
        assert gwr_criteria(model, rows, True)["cv"] == pytest.approx(stated("CV"), abs=1e-5)


@pytest.mark.parametrize("criterion", ["aicc", "aic", "bic", "cv"])
def test_gwr_recovers_a_drifting_slope_at_more_points_than_plots(criterion):
    rows, new = drifting(), drifting(1000, seed=1)
    tuned = tune_gwr(rows, TrainSettings(gwr=GwrSettings(criterion=criterion)))
    slopes = fit_gwr(rows, tuned.parameters).coefficients(new.place)[1]
    assert np.abs(slopes - new.place[:, 0] / 1e4).mean() < 2.5 / 4  # one slope misses by 2.5


@pytest.mark.parametrize("kernel", ["bisquare", "gaussian"])
@pytest.mark.parametrize("adaptive, bandwidth", [(True, 3), (True, 40), (False, 156)])
def test_gwr_survives_shared_places_and_locally_constant_columns(kernel, adaptive, bandwidth):
    rows = drifting()
    xy = np.repeat(rows.place[:20, :2], 10, axis=0)
    rows = rows_of(np.column_stack([rows.x, xy[:, 0] > 5e4, rows.x[:, 0]]), rows.y, xy)
    parameters = {"kernel": kernel, "adaptive": adaptive, "bandwidth": bandwidth}
    model = fit_gwr(rows, parameters)
    far = on_plane(np.full((len(rows), 2), 5e6))
    for place in (rows.place, drifting(seed=2).place, far):
        assert np.abs(model.predict(rows.pixels, place) - 50).max() < 100
    assert adaptive or describe_gwr(rows, parameters, model)["fallbacks"] == len(rows)


@pytest.fixture(scope="module")
def meuse(data):
    soil = pd.read_csv(data / "meuse" / "meuse.csv")
    cells = pd.read_csv(data / "meuse" / "meuse_grid.csv").iloc[MEUSE_CELLS]
    values = np.column_stack([np.log(soil["zinc"]), np.sqrt(soil["dist"])])
    pixels = np.sqrt(cells[["dist"]].to_numpy().T)
    return values, on_plane(soil[["x", "y"]]), pixels, on_plane(cells[["x", "y"]])


def with_model(values, place, nugget, partial_sill, variogram="spherical", neighbours=155):
    nuggets, axes = eigh(nugget, np.add(nugget, partial_sill))
    parameters = {"variogram": variogram, "range_m": 900, "neighbours": neighbours}
    return cokriging_from_factors(values, place, axes.T, nuggets, parameters)


# pykrige 1.7.3: OrdinaryKriging of log(zinc), with psill 0.55, range 900 and nugget 0.06.
PYKRIGE = {
    "spherical": (
        [6.49476468, 6.45101341, 5.596061938, 4.959631689, 6.612998342, 5.992799271],
        [0.313956114, 0.142127449, 0.168245064, 0.193981607, 0.168031832, 0.16439817],
    ),
    "exponential": (
        [6.398310817, 6.472177817, 5.565070029, 4.907305394, 6.571235592, 5.983844496],
        [0.426103323, 0.20352857, 0.253707694, 0.297339663, 0.24357895, 0.244078324],
    ),
}


@pytest.mark.parametrize("variogram", PYKRIGE)
def test_kriging_matches_pykrige(meuse, variogram):
    values, place, pixels, cells = meuse
    model = with_model(values[:, :1], place, [[0.06]], [[0.55]], variogram)
    means, variances = PYKRIGE[variogram]
    np.testing.assert_allclose(model.predict(pixels[:0], cells), means, atol=1e-6)
    np.testing.assert_allclose(0.61 * model.krige(cells)[1][0], variances, atol=1e-6)


# gstat 2.1: log(zinc) with sqrt(dist), under these nuggets and spherical sills of range 900.
NUGGET, PARTIAL_SILL = [[0.06, -0.002], [-0.002, 0.003]], [[0.55, -0.13], [-0.13, 0.045]]
GSTAT_FROM_PLOTS = [6.5584567949, 6.3746733769, 5.6475806302, 4.9187964306, 6.6294328939, 5.9864787]
GSTAT_VARIANCE = [0.3109877718, 0.139203746, 0.1662206306, 0.1921181972, 0.1648200574, 0.1622552142]
# With each cell added to the covariate's data, from all plots and from the nearest 16.
GSTAT_COLLOCATED = {
    155: [7.0823917743, 6.3047556345, 5.6509329858, 4.882960514, 6.7442905328, 5.9482623401],
    16: [7.087958321, 6.3237131786, 5.6447746866, 4.8494126525, 6.7678127092, 5.9422598128],
}


@pytest.mark.parametrize("neighbours", GSTAT_COLLOCATED)
def test_cokriging_matches_gstat(meuse, neighbours):
    values, place, pixels, cells = meuse
    model = with_model(values, place, NUGGET, PARTIAL_SILL, neighbours=neighbours)
    np.testing.assert_allclose(
        model.predict(pixels, cells), GSTAT_COLLOCATED[neighbours], atol=1e-6
    )


def test_cokriging_from_the_plots_alone_matches_gstat(meuse):
    values, place, _, cells = meuse
    model = with_model(values, place, NUGGET, PARTIAL_SILL)
    means, variances = model.krige(cells)
    mixing = np.linalg.inv(model.unmixing)[0]
    np.testing.assert_allclose(model.centre[0] + mixing @ means, GSTAT_FROM_PLOTS, atol=1e-6)
    np.testing.assert_allclose(mixing**2 @ variances, GSTAT_VARIANCE, atol=1e-6)


def test_the_variogram_of_meuse_is_gstats(meuse):
    values, place, _, _ = meuse
    lags = variograms.empirical(place, values)
    assert lags.pairs[[0, 1, 14]].tolist() == [57, 299, 415]
    expected = [0.12344793, 0.21621849, 0.57482273]
    np.testing.assert_allclose(lags.semivariance[[0, 1, 14], 0, 0], expected, atol=1e-8)
    curve = variograms.fit_variogram("spherical", lags)
    assert curve == pytest.approx((0.06, 0.64, 900), rel=0.1, abs=0.02)


def test_all_seven_models_are_tabled_and_beat_the_covariate_alone(meuse):
    values, place, _, _ = meuse
    tuned = tune_cokriging(rows_of(values[:, 1:], values[:, 0], place[:, :2]), TrainSettings())
    table = pd.DataFrame(tuned.parameters["variograms"])
    assert table["model"].tolist() == list(variograms.MODELS) and len(table) == 7
    assert (table["nugget"] < table["sill"]).all() and (table["range_m"] > 300).all()
    assert table["r2"].min() > np.corrcoef(values.T)[0, 1] ** 2


@pytest.mark.parametrize("name", variograms.MODELS)
def test_each_model_is_a_valid_covariance_and_survives_shared_places(name):
    rows = drifting(60)
    apart = np.linalg.norm(rows.place[:, None] - rows.place, axis=2)
    assert np.linalg.eigvalsh(variograms.correlation(name, apart / 3e4)).min() > -1e-9
    assert variograms.correlation(name, np.array([0, 1])) == pytest.approx([1, 0], abs=0.051)
    twins = rows_of(rows.x[:, [0, 1, 1]], rows.y, np.repeat(rows.place[:30, :2], 2, axis=0))
    tuned = tune_cokriging(twins, TrainSettings(cokriging=CokrigingSettings(name)))
    assert twins.loss(tuned.held_out) < rows.y.var()
