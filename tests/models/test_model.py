"""What maps rely on: the same answer by every route, and a file that can be trusted."""

import io
import json
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb.errors import ModelError
from gee_agb.features.layers import Raster, evaluate
from gee_agb.models import archive
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.model import load_model
from gee_agb.models.selection import METHODS
from gee_agb.models.settings import FamilyName, Member, Method
from gee_agb.report.model_pictures import save_model_pictures
from tests.models.simulated import plots, quick, sampled, values_for

NEW = plots(700, seed=1)


@cache
def trained(family):
    return quick(model=family)


def predicted(model, frame=NEW):
    return model.predict_pixels(values_for(model, frame), frame["lon"], frame["lat"])


@pytest.mark.filterwarnings("ignore:lbfgs")
@pytest.mark.parametrize("family", get_args(FamilyName))
def test_each_family_learns_and_predicts_alike_in_any_batch_and_from_its_file(family, tmp_path):
    model = trained(family)
    whole = predicted(model)
    assert whole.dtype == np.float32 and np.corrcoef(whole, NEW["agb_mg_ha"])[0, 1] > 0.8
    assert model.validation.has_skill and max(model.importance, key=model.importance.get) == "nir"
    assert model.runs_on_server == (
        family in {"rf", "extratrees", "lightgbm", "xgboost", "linear", "ridge", "gam"}
    )

    model.save(tmp_path / "model.agb")
    loaded = load_model(tmp_path / "model.agb")
    assert loaded.digest() == model.digest() and loaded.training.equals(model.training)
    batches = np.split(np.random.default_rng(0).permutation(len(NEW)), [0, 1, 4, 133, 300])
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda rows: predicted(loaded, NEW.iloc[rows]), batches)
    for rows, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, whole[rows])

    refitted = predicted(loaded.refit(np.arange(150)))
    np.testing.assert_allclose(refitted, whole, rtol=1e-5)
    resampled = predicted(loaded.refit(np.random.default_rng(0).integers(150, size=150)))
    assert 0 < np.abs(resampled - whole).mean() < 25


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "xgboost", "transform": "log"},
        {"model": "linear"},
        {"model": "linear", "strata": "cover", "transform": "boxcox"},
        {"model": "rf", "strata": "elevation", "strata_breaks": "600.1,1400"},
        {"model": "lightgbm", "match_distribution": True},
        {"server": True, "strata": "cover"},
    ],
)
def test_layers_equal_the_local_prediction(settings):
    model = quick(**settings)
    frame = NEW.copy()
    frame.loc[:9, "cover"] = 99  # a class that no plot had
    frame.loc[10:19, "nir"] = -0.5  # which a line takes below zero
    frame.loc[20:29, "elevation"] = 600.1 + np.linspace(-1e-4, 1e-4, 10)
    rasters = {name: Raster(name) for name in model.features}
    layers = model.as_layers(rasters)
    known = {layer: frame[name].to_numpy(float) for name, layer in rasters.items()}
    local = predicted(model, frame)
    assert list(layers) == ["prediction", "lower", "upper"] and local.min() >= 0
    on_server = evaluate(list(layers.values()), known)
    np.testing.assert_allclose(on_server, [local, *model.bounds(local)], rtol=1e-5, atol=1e-4)


def test_strata_get_their_own_models_and_thin_ones_the_pooled_model():
    frame = plots()
    frame["agb_mg_ha"] = np.where(frame["cover"] == 10, frame["nir"], 0.7 - frame["nir"]) * 400
    model, pooled = (quick(sampled(frame), model="linear", strata=by) for by in ("cover", None))
    assert [stratum.name for stratum in model.fitted.by_stratum] == ["10", "20"]
    thin = (frame["cover"] == 30).to_numpy()
    np.testing.assert_allclose(predicted(model, frame)[~thin], frame["agb_mg_ha"][~thin], rtol=1e-5)
    np.testing.assert_array_equal(predicted(model, frame)[thin], predicted(pooled, frame)[thin])


def test_coefficient_maps_make_up_the_prediction():
    model = quick(model="gwr", features="nir,elevation", gwr={"bandwidth": 60})
    assert model.coefficient_names == ("intercept", "nir", "elevation") and model.needs_location
    intercept, *slopes = model.coefficients(NEW["lon"], NEW["lat"])
    total = intercept + (slopes * values_for(model, NEW)).sum(axis=0)
    np.testing.assert_allclose(total.clip(0), predicted(model), atol=1e-3)
    assert trained("rf").coefficient_names == ()
    with pytest.raises(ModelError, match="longitude"):
        model.predict_pixels(values_for(model, NEW))


@pytest.mark.parametrize("family", ["blend", "xgboost,ann"])
def test_the_same_seed_gives_the_same_bytes_on_any_number_of_threads(family, tmp_path):
    for name, (seed, threads) in {"a": (1, 1), "b": (1, 3), "c": (2, 1)}.items():
        quick(model=family, seed=seed, threads=threads, out=tmp_path / f"{name}.agb")
    a, b, c = ((tmp_path / f"{name}.agb").read_bytes() for name in "abc")
    assert a == b != c


def test_predicting_imports_no_fitting_library(tmp_path):
    trained("blend").save(tmp_path / "model.agb")
    script = (
        "import sys; from gee_agb.models.model import load_model;"
        "load_model(sys.argv[1]).predict_pixels([[0.3], [0.05], [500], [10]]);"
        "print({'sklearn', 'lightgbm', 'xgboost'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.agb"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


def rewritten(path, family, changes):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in (
            dict(archive.members(archive.dump(trained(family)))) | changes
        ).items():
            file.writestr(name, content)
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("family", ["rf", "svr", "knn", "gwr", "cokriging"])
def test_any_array_cut_short_is_refused(family, tmp_path):
    for name, content in list(dict(archive.members(archive.dump(trained(family)))).items())[1:]:
        if (array := np.load(io.BytesIO(content))).ndim:
            with pytest.raises(ModelError, match="damaged"):
                load_model(rewritten(tmp_path / "m.agb", family, {name: npy(array[:-1])}))


def test_files_that_are_not_sound_models_are_named(tmp_path, monkeypatch):
    path = tmp_path / "m.agb"
    record = json.loads(dict(archive.members(archive.dump(trained("linear"))))["model.json"])
    for changes, message in [
        ({"model.json": json.dumps(record | {"format": 2})}, "newer gee-agb"),
        ({"model.json": json.dumps(record | {"features": ["nir"]})}, "features are missing"),
        ({"model.json": "[" * 100_000}, "damaged"),
        ({"arrays/0.npy": npy(np.array([{}], object))}, "plain numbers"),
        ({"arrays/0.npy": npy(np.zeros(6)).replace(b"(6,), }    ", b"(99999,), }")}, "cut"),
    ]:
        with pytest.raises(ModelError, match=message):
            load_model(rewritten(path, "linear", changes))
    with pytest.raises(ModelError, match="no model file"):
        load_model(tmp_path / "absent.agb")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(ModelError, match="MB when unpacked"):
        load_model(rewritten(path, "linear", {}))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_a_changed_or_cut_file_is_refused_or_unharmed(where, flip, cut):
    with tempfile.TemporaryDirectory() as folder:
        trained("linear").save(path := Path(folder, "m.agb"))
        content = bytearray(path.read_bytes())
        content[at := int(where * len(content))] ^= flip
        path.write_bytes(content[:at] if cut else content)
        try:
            assert load_model(path).digest() == trained("linear").digest()
        except ModelError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(
    "family, own", [("linear", "residuals"), ("cokriging", "variograms"), ("gwr", "bandwidth")]
)
@pytest.mark.usefixtures("pictures")
def test_pictures(family, own, tmp_path):
    paths = save_model_pictures(trained(family), tmp_path)
    assert [path.stem for path in paths] == ["observed-predicted", "importance", own]
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)


def test_the_tables_hold_the_names_that_the_settings_offer():
    assert set(FAMILIES) == {*get_args(Member), "estimator"}
    assert {"none", *METHODS} == set(get_args(Method))


def test_a_forest_trains_without_any_learning_library():
    script = (
        "import sys; from tests.models.simulated import quick;"
        "loaded = lambda: sorted({'sklearn', 'lightgbm', 'xgboost'} & set(sys.modules));"
        "before = loaded(); quick(model='rf'); print(before, loaded())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[] []"
