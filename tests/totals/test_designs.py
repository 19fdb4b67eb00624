"""The survey's design belongs to its plots, whatever scored the model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb import make_totals, sample, train
from gee_agb.api.results import as_made
from gee_agb.errors import AgbError, PlotError, SettingError
from gee_agb.models.design import tracts
from gee_agb.models.model import load_model
from tests import rasters
from tests.totals.study import SIDE, box, write_zones

SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def flat(xy):
    return np.column_stack([xy, np.zeros(len(xy))])


def tract_plots(study, count=20):
    """Tracts of 2 by 2 pixels in the forest, each with an error of its own."""
    random = np.random.default_rng(0)
    corners = np.mgrid[1:SIDE:7, 1 : SIDE - 1 : 7].reshape(2, -1).T
    pixels = (corners[:, None] + SQUARE).transpose(2, 0, 1)
    is_clear = np.isfinite(rasters.read(study.map)["prediction"])[*pixels].all(axis=1)
    rows, cols = pixels[:, random.choice(np.flatnonzero(is_clear), count, False)].reshape(2, -1)
    values = study.agb[rows, cols] * np.repeat(random.uniform(0.7, 1.3, count), 4)
    names = np.repeat([f"Farm {n}" for n in range(count)], 4)
    return rasters.plots_at(rows + 0.5, cols + 0.5, agb_mg_ha=values, tract=names)


@given(st.integers(0, 10_000), st.integers(15, 150), st.sampled_from([25, 100, 250]))
def test_tracts_are_found_despite_gps_error_and_lost_plots(seed, count, side):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60 * side * count**0.5, (count, 2))
    xy = (corners[:, None] + side * SQUARE).reshape(-1, 2) + random.normal(0, 3, (4 * count, 2))
    kept = random.random(4 * count) > 0.1
    found = tracts(flat(xy[kept]))
    assert pd.Series(found).groupby(np.flatnonzero(kept) // 4).nunique().mean() < 1.05
    assert len(set(found)) > 0.75 * count


@pytest.mark.parametrize("count", [20, 60, 200])
def test_plots_that_were_drawn_one_by_one_are_seldom_taken_for_tracts(count):
    random = np.random.default_rng(0)
    draws = (random.uniform(0, 3000, (count, 2)) for _ in range(200))
    assert np.mean([len(set(tracts(flat(xy)))) < count for xy in draws]) <= 0.01


@pytest.mark.parametrize("spacing", [(100, 100), (100, 200), (4000, 8000)])
def test_a_grid_has_no_tracts(spacing):
    assert len(set(tracts(flat(np.mgrid[:12, :12].reshape(2, -1).T * spacing)))) == 144


def test_tracts_give_one_interval_under_every_scheme(study, tmp_path):
    plots, found = tract_plots(study), []
    schemes = [{"validation": one} for one in ("auto", "kfold", "holdout", "spatial")]
    for at, scheme in enumerate([*schemes, {"group": "tract"}]):
        model = study.train(plots, model="linear", features="signal", **scheme)
        totals = make_totals(
            study.map_of(model, tmp_path / f"{at}.tif"), model=model, design="random"
        )
        assert (totals.plots, totals.inference.clusters) == (80, 20)
        found.append((totals.total, totals.standard_error))
    np.testing.assert_allclose(found, [found[0]] * 5, rtol=1e-6)
    apart = make_totals(totals.map, model=model, design="random", group="none")
    assert apart.inference.clusters == 80 and apart.standard_error < 0.8 * totals.standard_error


def test_clusters_that_train_was_not_told_of_get_folds_of_their_own(study, tmp_path):
    plots = study.plots_in(study.types > 0, 90).assign(crew=np.resize(list("abcdefghi"), 90))
    plots["agb_mg_ha"] += np.resize(np.arange(9) * 10, 90)
    study.train(plots).save(tmp_path / "m.agb")
    model = load_model(tmp_path / "m.agb")
    path = study.map_of(model, tmp_path / "map.tif")
    found = make_totals(path, model=model, design="random", group="Crew")
    assert (found.inference.clusters, found.inference.clustered_by) == (9, "crew")
    assert any("refitted to random folds" in note for note in found.notes)
    assert (
        found.standard_error > 1.5 * make_totals(path, model=model, design="random").standard_error
    )
    with pytest.raises(SettingError, match="did not keep a column 'team'"):
        make_totals(path, model=model, design="random", group="team")


def test_a_model_keeps_no_text_of_other_columns(study):
    model = study.train(tract_plots(study), model="linear")
    assert "tract" in model.design.labels
    assert b"Farm" not in as_made(model).model_dump_json(context=[]).encode()


def test_blocks_stored_by_the_first_release_are_not_taken_for_clusters(study, tmp_path):
    model = study.train(study.plots_in(study.types > 0, 100), validation="spatial")
    new = make_totals(study.map_of(model, tmp_path / "new.tif"), model=model, design="random")
    model = as_made(model).model_copy(update={"design": None})
    old = make_totals(study.map_of(model, tmp_path / "old.tif"), model=model, design="random")
    assert old.inference.clusters == old.plots
    assert (old.total, old.lower) == pytest.approx((new.total, new.lower), rel=0.005)


def test_weights_travel_from_sample_to_the_total(study, tmp_path, cli):
    west, forest = np.broadcast_to(np.arange(SIDE) < 16, (SIDE, SIDE)), study.types > 0
    parts = [
        study.plots_in(forest & side, count).assign(
            half=name, stands_for=study.areas[forest & side].sum() / count
        )
        for name, side, count in (("west", west, 90), ("east", ~west, 30))
    ]
    sample(pd.concat(parts), raster=study.features, weight="stands_for", out=tmp_path / "t.csv")
    model = train(tmp_path / "t.csv", model="linear")
    path = study.map_of(model, tmp_path / "map.tif")
    found = make_totals(path, model=model, design="stratified", design_strata="half")
    weights = pd.concat(parts).set_index("plot_id")["stands_for"][list(model.plot_ids)]
    errors = model.plots["y"] - found.at_plots
    assert found.correction == pytest.approx(found.area_ha * np.average(errors, weights=weights))
    assert (found.inference.strata, found.inference.is_weighted) == (2, True)
    zones = write_zones(tmp_path / "z.gpkg", [box(0, 0, 32, SIDE), box(32, 0, SIDE, SIDE)])
    assert (
        "unequal weights"
        in make_totals(path, model=model, design="random", zones=zones).small_areas.ruled_out
    )


def test_targeted_plots_train_the_model_and_leave_the_interval_alone(study, tmp_path):
    drawn = study.plots_in(study.types > 0, 80).assign(origin="random")
    rich = study.plots_in(study.agb > 160, 30, seed=1).assign(origin="Targeted")
    model = study.train(drawn, rich, training_only="origin=targeted")
    found = make_totals(study.map_of(model, tmp_path / "map.tif"), model=model, design="random")
    is_drawn = np.isin(model.plot_ids, drawn["plot_id"])
    assert found.plots == is_drawn.sum() < len(is_drawn)
    assert found.inference.left_out == {"training only": (~is_drawn).sum()}
    assert found.inference.plots_only.mean == pytest.approx(model.plots["y"][is_drawn].mean())


def test_auto_validation_compares_the_plots_with_the_forest(study, tmp_path):
    forest = np.broadcast_to(np.arange(SIDE) < 28, (SIDE, SIDE))
    mask, plots = (
        rasters.write(tmp_path / "mask.tif", np.uint8(forest)),
        study.plots_in(forest, 200),
    )
    assert study.train(plots, model="linear").validation.scheme == "clustered"
    model = study.train(plots, model="linear", mask=mask)
    assert (model.validation.scheme, model.settings["mask"]) == ("random", ["mask.tif"])


def test_footprints_that_read_low_or_high_move_neither_the_total_nor_its_error(study, tmp_path):
    plots = study.plots_in(study.types > 0, 40).assign(kind="plot")
    plots["agb_mg_ha"] *= np.random.default_rng(0).uniform(0.6, 1.4, 40)
    shots = study.plots_in(study.types > 0, 800, seed=1).assign(kind="footprint")
    models = [study.train(plots)] + [
        study.train(plots, shots.assign(agb_mg_ha=shots["agb_mg_ha"] * scale))
        for scale in (1, 0.75, 1.25)
    ]
    alone, true, *biased = (
        make_totals(study.map_of(model, tmp_path / f"{at}.tif"), model=model, bootstrap=30)
        for at, model in enumerate(models)
    )
    assert models[2].footprint_factor == pytest.approx(models[1].footprint_factor / 0.75)
    for found in biased:
        assert found.total == pytest.approx(true.total, 1e-3)
        assert found.precision.standard_error > 0.7 * alone.precision.standard_error


@pytest.mark.parametrize(
    ("columns", "settings", "error", "message"),
    [
        ({"weight": [1, 2]}, {}, SettingError, "--weight weight"),
        ({"w": [1, -2]}, {"weight": "w"}, PlotError, "0 or more"),
        ({"w": [1, None]}, {"weight": "w"}, PlotError, "have no weight"),
        ({"s": "ab"}, {"design": "stratified", "design_strata": "s"}, AgbError, "give --weight"),
        ({"s": "ab"}, {"training_only": "s"}, PlotError, "s=VALUE"),
        ({"s": "ab"}, {"training_only": "s=c"}, PlotError, "matches no row"),
        ({"s": "aa"}, {"group": "s"}, AgbError, "No stratum has two"),
        ({"w": [1, 2]}, {"weight": "w", "design": "purposive"}, SettingError, "--design"),
    ],
)
def test_a_design_that_is_unclear_is_asked_about(study, columns, settings, error, message):
    plots = study.land.survey(40, seed=3)
    plots = plots.assign(**{name: list(values) * 20 for name, values in columns.items()})
    with pytest.raises(error, match=message):
        make_totals(study.map, plots=plots, **{"design": "random"} | settings)
