"""Groups of features: known by their names, kept or dropped, and blended narrow with wide."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from gee_agb.features.indices import INDICES
from gee_agb.features.sensors import DATASETS, OPTICAL_BANDS
from gee_agb.models.blending import narrow_share
from gee_agb.models.feature_groups import CHEAP_BLEND, feature_groups
from gee_agb.models.model import load_model
from gee_agb.models.predictors import Blend, Linear
from gee_agb.models.screening import screen
from gee_agb.models.settings import TrainSettings
from gee_agb.models.summary import summarise
from tests.models.simulated import curved_rows, quick, rows_of

NAMES = {
    "optical": [*OPTICAL_BANDS, *INDICES, "B8A", "SR_B4", "NBR", "ndvi_median"],
    "terrain": ["elevation", "slope", "northness", "eastness", "aspect", "DEM", "Elev (m)"],
    "statistics over time": ["ndvi_p10", "swir1_p90", "ndvi_sd", "nir_narrow_max", "winter_nir"],
    "window means": ["nir_mean_5", "elevation_mean_7"],
    "textures": ["nir_glcm_mean_5", "hh_glcm_contrast_3"],
    "embeddings": ["embedding_00", "embedding_63", "A07"],
    "radar": ["hh", "hv", "VV", "hv_dn", "hv_mean_5"],
    "climate": ["bio1", "bio_12", "precipitation"],
    "forest history": ["years_since_loss"],
    "height and biomass layers": ["canopy_height", "canopyHeight_meta", "biomass_cci"],
    "land cover and soil": ["landcover", "forest_type", "soil_texture"],
    "pc*": ["PC1", "PC2", "pc_3", "PC4"],
    "other": ["distance_to_road", "x1", "x2", "reddish", "海拔"],
}


def test_groups_are_known_by_their_names():
    expected = {name: group for group, names in NAMES.items() for name in names}
    assert feature_groups(expected) == expected


def test_every_layer_that_we_offer_has_a_group():
    assert [name for name in DATASETS if feature_groups([name])[name] == "other"] == []


def test_unknown_names_make_few_groups():
    names = [f"{stem}z_{number}" for stem in "cdefghijklmnop" for number in range(4)]
    assert len(set(feature_groups(names).values())) == 7


def table(count=120, terrain=12, seed=0):
    """Biomass rises with `nir` and `elevation`. The 30 columns `extra_*` say nothing."""
    random = np.random.default_rng(seed)
    names = [*(f"extra_{number}" for number in range(30)), "elevation", "red", "nir"]
    frame = pd.DataFrame(random.normal(size=(count, len(names))), columns=names)
    signal = 30 * frame["nir"] + terrain * frame["elevation"]
    return frame.assign(y=200 + signal + random.normal(0, 20, count))


def trained(frame, features="*", **settings):
    return quick(frame, target="y", features=features, **settings)


@pytest.fixture(scope="module")
def model():
    return trained(table())


def test_a_useless_group_is_dropped_and_a_useful_one_kept(model):
    assert model.features == ("elevation", "red", "nir")
    groups = {one["group"]: one for one in model.diagnostics["groups"]}
    assert [(name, one["kept"]) for name, one in groups.items()] == [
        ("optical", True),
        ("terrain", True),
        ("extra*", False),
    ]
    # The truth: from sqrt(20² + 12²) to 20 is a fall of 14%.
    assert groups["terrain"]["gain_percent"] == pytest.approx(14, abs=7)
    lines = [line.split() for line in summarise(model).splitlines()]
    assert ["extra*", "30", f"{groups['extra*']['gain_percent']:.1f}", "no", "0"] in lines


def test_a_dropped_group_leaves_the_model_as_it_would_be_without(model):
    without = trained(table(), "elevation,red,nir")
    new = table(seed=1)[list(model.features)].to_numpy().T
    np.testing.assert_allclose(model.predict_pixels(new), without.predict_pixels(new), rtol=1e-6)


@pytest.mark.parametrize("settings", [{"blend": {"groups": False}}, {"select": "none"}])
def test_every_feature_stays_if_asked(settings):
    assert len(trained(table(40), **settings).features) == 33


def test_wide_groups_of_noise_seldom_pass():
    kept = 0
    for seed in range(20):
        rows = curved_rows(40, 34, seed)
        verdicts, _ = screen(rows, ["optical"] * 2 + ["noise"] * 32, TrainSettings())
        kept += verdicts[1].kept
    assert kept <= 1


def test_with_no_optical_features_the_best_group_comes_first():
    rows = curved_rows().keep(np.arange(5)[::-1])
    verdicts, _ = screen(rows, ["climate"] * 3 + ["radar"] * 2, TrainSettings())
    assert [one.group for one in verdicts] == ["radar", "climate"] and verdicts[0].kept


def test_a_wide_group_with_a_clear_gain_needs_no_straight_line():
    x = np.random.default_rng(0).normal(size=(100, 11))
    x = np.vstack([x, -x])  # so nothing correlates with a square
    verdicts, _ = screen(rows_of(x, x[:, 5] ** 2), ["optical"] + ["other"] * 10, TrainSettings())
    assert verdicts[1].kept


def test_the_narrow_models_share_follows_the_evidence():
    rows = curved_rows(400)
    one, other = rows.y + np.random.default_rng(0).normal(size=(2, 400))
    assert narrow_share(rows, one, one) == pytest.approx(0.3)
    assert narrow_share(rows, one, other) == pytest.approx(0.5, abs=0.07)
    assert narrow_share(rows, one + 9, other) == 0
    assert narrow_share(rows, one, other + 9) == 1


@pytest.fixture(scope="module")
def two_sided():
    model = trained(table(60, terrain=8), "elevation,red,nir")
    assert 0 < model.parameters["narrow"]["share"] < 1
    return model


def test_a_blend_of_both_is_the_weighted_sum_of_its_members(two_sided, tmp_path):
    blend, values = two_sided.fitted.pooled.predictor, two_sided.values
    assert blend.reads == (None,) * 6 + ((1, 2),) * 6
    assert blend.weights.sum() == pytest.approx(1)
    members = [
        one.predict(values[1:] if at >= 6 else values, None) for at, one in enumerate(blend.members)
    ]
    two_sided.save(tmp_path / "model.agb")
    predicted = load_model(tmp_path / "model.agb").predict_pixels(values)
    np.testing.assert_allclose(predicted, blend.weights @ members, rtol=1e-6)
    assert sum(len(blend.members[at].ensemble.roots) for at in (0, 6)) == 12  # as was asked


def test_refitting_both_to_the_same_rows_gives_the_same_model(two_sided):
    again, values = two_sided.refit(np.arange(60)), two_sided.values
    np.testing.assert_allclose(again.predict_pixels(values), two_sided.predict_pixels(values))


@pytest.mark.parametrize("reads", [(None, (2,)), (None, (-1,)), (None, (0, 1)), (None,), ()])
def test_a_blend_that_reads_columns_which_it_lacks_is_refused(reads):
    members = tuple(Linear(intercept=0, slopes=np.ones(width)) for width in (2, 1))
    with pytest.raises(ValidationError, match="does not fit together"):
        Blend(members=members, weights=np.ones(2), reads=reads)


def test_the_cheap_model_scores_as_it_does_when_trained_alone():
    frame = table(60).rename(columns={"red": "embedding_00", "extra_0": "embedding_01"})
    both = trained(frame, "nir,elevation,embedding_*")
    alone = trained(frame, "elevation,embedding_*")
    scores = {one.model: one.scores.rmse for one in both.comparison}
    assert scores[CHEAP_BLEND] == pytest.approx(alone.validation.rmse)
    assert CHEAP_BLEND not in [one.model for one in alone.comparison]
