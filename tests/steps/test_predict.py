import numpy as np
import pandas as pd
import pytest

from gee_agb.errors import ModelError
from gee_agb.features.stack import Recipe
from gee_agb.steps.models import predict
from tests.models.simulated import plots, quick, sampled, values_for


@pytest.fixture(scope="module")
def model():
    return quick(model="rf")


def test_every_row_is_kept_with_a_prediction_or_a_reason(cli, model, tmp_path):
    frame = plots(20, seed=1).drop(columns="agb_mg_ha").iloc[:, ::-1].assign(prediction="mine")
    expected = model.predict_pixels(values_for(model, frame))
    frame.loc[[3, 5], "nir"] = np.nan, -9999
    frame.to_csv(tmp_path / "new.csv", index=False)
    model.save(tmp_path / "m.agb")
    ran = cli("predict", tmp_path / "m.agb", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    assert "18 of 20" in ran.out
    result = pd.read_csv(tmp_path / "p.csv")
    assert result["plot_id"].equals(frame["plot_id"])
    assert (result["prediction_in_file"] == "mine").all()
    assert result["prediction_status"][[3, 5]].tolist() == ["no value for nir"] * 2
    expected[[3, 5]] = np.nan
    numbers = result[["prediction", "lower", "upper"]].to_numpy(np.float32).T
    np.testing.assert_array_equal(numbers, [expected, *model.bounds(expected)])


def test_a_frame_keeps_its_index(model):
    frame = plots(20).iloc[::-2]
    assert predict(model, frame).index.equals(frame.index)


def test_labels_mean_what_they_meant_in_training(caplog):
    frame = plots().replace({"cover": {10: "pine", 20: "oak", 30: "fir"}})
    model = quick(frame, features="nir,cover", model="linear")
    new = pd.DataFrame({"nir": 0.3, "cover": ["pine", "oak", "palm"]})
    pine, oak, palm = predict(model, new)["prediction"]
    assert oak - pine == pytest.approx(45, abs=12) and pine - 15 < palm < oak
    assert "palm" in caplog.text


def test_a_spatial_model_needs_places():
    model, frame = quick(model="gwr"), plots(12, seed=1)
    expected = model.predict_pixels(values_for(model, frame), frame["lon"], frame["lat"])
    frame.loc[0, "lon"] = expected[0] = np.nan
    np.testing.assert_array_equal(predict(model, frame)["prediction"], expected)
    with pytest.raises(ModelError, match="location"):
        predict(model, frame.drop(columns=["lon", "lat"]))


def test_missing_features_are_listed(model):
    with pytest.raises(ModelError, match="lacks the model's nir, red"):
        predict(model, plots().drop(columns=["nir", "red"]))


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_gross_differences_of_scale_are_refused(model, rows, factor):
    frame = plots(rows, seed=1)
    with pytest.raises(ModelError, match=r"not on the scale.*nir"):
        predict(model, frame.assign(nir=frame["nir"] * factor))


def test_odd_but_real_pixels_are_predicted(model):
    water = pd.DataFrame({"nir": [0.01], "red": 0.3, "elevation": 0.0, "cover": 80})
    assert predict(model, water)["prediction"].notna().all()


def test_a_table_sampled_with_other_formulas_is_refused(model):
    with pytest.raises(ModelError, match="formula of nir"):
        predict(model, sampled(recipe=Recipe(formulas={"nir": "red * 5"})))
