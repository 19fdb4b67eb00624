"""The user's own regressors and splitters. scikit-learn gives the answers to check against."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import gee_agb
from tests import rasters

random = np.random.default_rng(0)
X = pd.DataFrame(random.uniform(1, 9, (60, 2)).astype("float32").astype(float), columns=["a", "b"])
Y = 50 + 20 * X.a + X.b**2 + random.normal(0, 9, 60)
TABLE = X.assign(agb_mg_ha=Y)
FEW = {"n_estimators": 5, "random_state": 1}


def train(model, table=TABLE, **settings):
    settings = settings if "validation" in settings else {"folds": 2} | settings
    return gee_agb.train(table, features="a,b", model=model, **settings)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(**FEW, max_features="sqrt"),
        ensemble.GradientBoostingRegressor(**FEW),
        ensemble.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5),
        splitters.GridSearchCV(DecisionTreeRegressor(random_state=1), {"max_depth": [1, 3]}, cv=2),
        LGBMRegressor(**FEW, min_child_samples=5, verbose=-1, n_jobs=1),
        XGBRegressor(**FEW, n_jobs=1),
    ],
    ids=lambda one: type(one).__name__,
)
def test_trees_are_saved_as_arrays_and_predict_as_their_library(estimator, tmp_path):
    train(estimator, out=tmp_path / "m.agb")
    assert all(
        n.endswith((".json", ".npy")) for n in zipfile.ZipFile(tmp_path / "m.agb").namelist()
    )
    loaded, expected = gee_agb.load_model(tmp_path / "m.agb"), clone(estimator).fit(X, Y).predict(X)
    assert loaded.runs_on_server
    for model in (loaded, loaded.refit(np.arange(60))):
        np.testing.assert_allclose(model.predict(X).prediction, expected, rtol=1e-5)


def test_another_estimator_refuses_only_to_be_saved(tmp_path):
    logs = make_column_transformer((FunctionTransformer(lambda v: np.log(v)), ["a", "b"]))
    own = make_pipeline(logs, LinearRegression())
    model = train(own)
    np.testing.assert_allclose(model.predict(X).prediction, own.fit(X, Y).predict(X), rtol=1e-5)
    assert np.isnan(model.predict_pixels([[2, np.nan], [3, 3]])).tolist() == [False, True]
    assert train(own).digest() == model.digest() != model.refit(np.arange(30)).digest()
    assert model.parameters["estimator"] == "Pipeline of ColumnTransformer and LinearRegression"
    for saving in (lambda: model.save(tmp_path / "m.agb"), lambda: train(own, out="m.agb")):
        with pytest.raises(gee_agb.ModelError, match=r"Pipeline.* cannot be saved"):
            saving()
    assert not list(tmp_path.iterdir())


def test_validation_map_and_total_equal_those_of_our_own_family(world):
    layers = world.folder / "layers"
    table = gee_agb.sample(world.plots, raster=layers / "h?_dn.tif", features="hh_dn,hv_dn")
    models = [gee_agb.train(table, model=one, folds=2) for one in ("linear", LinearRegression())]
    assert models[0].validation.rmse == pytest.approx(models[1].validation.rmse)
    maps = [gee_agb.make_map(model) for model in models]
    rasters.same(*map(rasters.read, maps), rtol=1e-4, atol=1e-3)
    ours, theirs = (gee_agb.make_totals(made, design="random", population="land") for made in maps)
    assert (theirs.total, theirs.lower) == pytest.approx((ours.total, ours.lower), rel=1e-5)


def test_converted_trees_run_on_earth_engine(world):
    table = gee_agb.sample(world.plots, **world.server, features="red,nir")
    model = gee_agb.train(table, model=ensemble.ExtraTreesRegressor(**FEW), folds=2)
    pushed = gee_agb.make_map(model, mask="none", out="map.tif")
    assert pushed.manifest.map.route == "trees"
    found, expected = rasters.at_plots("map.tif", table.frame), model.predict(table)
    np.testing.assert_allclose(found["prediction"], expected.prediction, rtol=1e-4)


@pytest.mark.parametrize(
    "splitter",
    [
        splitters.KFold(3, shuffle=True, random_state=0),
        splitters.TimeSeriesSplit(3),  # which trains on fewer than all the other rows
        splitters.ShuffleSplit(3, test_size=10, train_size=20, random_state=0),
    ],
    ids=lambda one: type(one).__name__,
)
def test_a_splitter_decides_what_trains_and_what_is_tested(splitter):
    model = train(LinearRegression(), validation=splitter)
    known, unknown = next(splitter.split(X))
    expected = LinearRegression().fit(X.iloc[known], Y[known]).predict(X.iloc[unknown])
    np.testing.assert_allclose(model.training.held_out[unknown], expected, rtol=1e-6)
    assert model.validation.description == f"3 splits of {type(splitter).__name__}"


def test_predefined_folds_stay_with_their_rows_when_some_are_left_out():
    table, fold = TABLE.assign(a=X.a.mask(X.index == 0)), np.arange(60) // 20
    model = train("linear", table, validation=splitters.PredefinedSplit(fold))
    assert model.training.fold.tolist() == fold[1:].tolist()


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (LinearRegression, r"Write LinearRegression\(\)"),
        (LogisticRegression(), "is not one"),
        (ensemble.RandomForestRegressor(max_depth=-1), "could not be fitted.*max_depth"),
    ],
)
def test_an_estimator_that_cannot_serve_is_named(model, said):
    with pytest.raises(gee_agb.AgbError, match=said):
        train(model)
