"""Files that an earlier version wrote still open, and give the same numbers."""

import json
import re
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.models.settings import FamilyName
from tests import rasters

FOLDER = Path(__file__).parent / "fixtures" / "format1"
TABLE = FOLDER / "table.csv"


@pytest.fixture(scope="module")
def expected():
    return pd.read_csv(FOLDER / "expected.csv")


def close(found, expected):
    assert np.isfinite(expected).sum() > 70
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", [*get_args(FamilyName), "stratified"])
def test_a_stored_model_predicts_as_it_did(expected, name):
    rows = gee_agb.predict(FOLDER / f"{name}.agb", TABLE)
    for band in ("prediction", "lower", "upper"):
        close(rows[band], expected[f"{name} {band}"])


def test_a_stored_models_stack_still_means_the_same_pixels(world, expected):
    model = gee_agb.load_model(FOLDER / "stratified.agb")
    assert model.classes and model.fitted.by_stratum and model.fitted.pooled.transform
    gee_agb.make_map(model, via="tiles", mask="none", out="map.tif", picture=False)
    mapped = rasters.at_plots("map.tif", pd.read_csv(TABLE))
    close(mapped["prediction"], expected["stratified prediction"])


def test_a_stored_table_trains_with_its_stack(expected):
    model = gee_agb.train(TABLE, model="linear", features="red,nir,ndvi", folds=2)
    assert (model.stack.engine, model.stack.recipe.sensor) == ("earthengine", "s2-l2a")
    close(gee_agb.predict(model, TABLE).prediction, expected["linear prediction"])


def test_a_stored_study_gives_the_same_total(world, here):
    totals = gee_agb.run(FOLDER / "study.toml", out=here / "results").totals
    stored = json.loads((FOLDER / "study_totals.json").read_text())
    assert {key: totals[key] for key in stored} == pytest.approx(stored, rel=1e-4)


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_each_file_is_small_and_holds_no_machines_path(path):
    text = zipfile.Path(path, "model.json") if path.suffix == ".agb" else path
    assert not re.search(r'(^|[",\s])(/\w+/|[A-Z]:\\)', text.read_text(encoding="utf-8"))
    assert path.stat().st_size < 80_000
