"""Maps that are scored at independent plots, and the scores of `predict`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score

from gee_agb import sample, validate
from gee_agb.errors import AgbError
from tests import rasters
from tests.totals.study import SIDE


def test_two_maps_and_their_paired_test(two, here, cli, pictures):
    pixels = two.pixels(120)
    two.visit(0, pixels).to_csv("plots.csv", sep=";", decimal=",", index=False)
    found = cli("validate", *two.maps, "--plots", "plots.csv", "--json").json
    observed, mapped = two.truth[0][pixels], two.mapped[:, *pixels].astype(float)
    for score, values in zip(found["maps"], mapped, strict=True):
        errors = values - observed
        expected = 120, errors.mean(), np.sqrt(np.mean(errors**2)), r2_score(observed, values)
        assert [score[key] for key in ("n", "bias", "rmse", "r2")] == pytest.approx(expected)
        bounds = stats.ttest_1samp(errors, 0).confidence_interval()
        assert (score["bias_lower"], score["bias_upper"]) == pytest.approx(tuple(bounds))
        for by in ("by_map_value", "by_plot_value"):
            assert sum(one["n"] * one["bias"] for one in score[by]) == pytest.approx(errors.sum())
    assert found["pairs"][0]["p"] == pytest.approx(
        stats.ttest_rel(*(mapped - observed) ** 2).pvalue
    )
    assert found["pairs"][0]["upper"] < 0 and (here / "map_scores.png").stat().st_size > 10_000
    assert pd.read_csv("map_scores.plots.csv")["after.tif"].tolist() == pytest.approx(mapped[1])
    assert "before.tif is better" in str(validate(two.maps, "plots.csv"))


def test_footprints_weights_and_clusters(two):
    plots = two.visit(0, two.pixels(120), w=np.resize([1.0, 3], 120), tract=np.arange(120) // 4)
    under = sample(plots, raster=two.maps[0], plot_radius=30).frame["agb"].to_numpy(float)
    found = validate(two.maps[0], plots, plot_radius=30, weight="w", group="tract")
    np.testing.assert_allclose(found.mapped[0], under, rtol=1e-5)
    errors, is_scored = under - plots["agb_mg_ha"], ~np.isnan(under)
    bias = np.average(errors[is_scored], weights=plots["w"][is_scored])
    assert found.maps[0].bias == pytest.approx(bias, rel=1e-4)
    assert any("30 clusters" in note for note in found.notes)


def test_plots_that_trained_the_map_are_not_independent(study, here):
    own, new = study.land.survey(150), study.plots_in(study.types > 0, 60, seed=3)
    with pytest.raises(AgbError, match="not independent"):
        validate(study.map, own.assign(agb_mg_ha=own["agb_mg_ha"] * 1.1))
    alone = study.copy_map(here)  # with no model beside it
    for plots in (own, pd.concat([own[:20], new])):
        with pytest.raises(AgbError, match=r"not independent.*--model"):
            validate(alone, plots.assign(plot_id=range(len(plots))))
    mixed = validate(alone, pd.concat([own[:20], new]), model=study.model).maps[0]
    assert mixed.n == validate(study.map, new).maps[0].n > 50
    assert validate(alone, new).maps[0].n >= mixed.n


def test_all_land_counts_the_mask_as_zero(study):
    plots = study.plots_in(np.ones((SIDE, SIDE)), 100, seed=4)
    forest, land = (
        validate(study.map, plots, population=one).maps[0] for one in ("forest", "land")
    )
    assert land.n == forest.n + forest.left_out["outside the forest mask"]


def test_what_is_refused(two, here):
    plots = two.visit(0, two.pixels(50))
    coded = two.write("coded.tif", np.where(two.mapped[0] > 130, -88, two.mapped[0]))
    for maps, table, message in [
        (two.write("volume.tif", two.mapped[0], "m3/ha"), plots, "m3/ha"),
        (two.maps[0], plots.assign(lon=plots["lon"] + 1), "50 outside the map"),
        (coded, plots, "--map-nodata -88"),
    ]:
        with pytest.raises(AgbError, match=message):
            validate(maps, table)
    assert validate(two.maps[0], plots[:2]).maps[0].bias_lower is None


def test_predict_scores_a_table_that_has_the_target(study, here, cli):
    def predicted(plots, change=lambda table: table):
        table = sample(plots, raster=[study.features, study.mask], classes="forest_type").frame
        change(table).to_csv("table.csv", index=False)
        return cli("predict", study.folder / "model.agb", "table.csv", "--json").json["scores"]

    new = study.plots_in((study.types > 0) & np.isfinite(rasters.read(study.map)["lower"]), 200)
    new = new[~new["lon"].round(7).isin(study.model.plots["lon"].round(7))]
    scores, rows = predicted(new), pd.read_csv("predictions.csv")
    assert scores["r2"] == pytest.approx(r2_score(rows["agb_mg_ha"], rows["prediction"]), 1e-5)
    in_kg = predicted(new, lambda t: t.assign(agb_kg_ha=t.pop("agb_mg_ha") * 1000))
    assert in_kg["rmse"] == pytest.approx(scores["rmse"])
    assert predicted(new, lambda table: table.drop(columns="agb_mg_ha")) is None
    assert predicted(study.land.survey(150))["name"] == "training"
    assert "too good" in cli("predict", study.folder / "model.agb", "table.csv").out
