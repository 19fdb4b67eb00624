"""A study of two years, from plots to the report of its change."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from gee_agb import make_change, make_map, run
from gee_agb.errors import AgbError
from gee_agb.steps.demo import STUDY
from gee_agb.steps.simulation import Landscape
from tests import rasters


def test_the_demo_of_a_change(here, cli, monkeypatch):
    monkeypatch.setattr(Landscape, "simulate", partial(Landscape.simulate, 64, reach=0.2))
    quick = STUDY.replace('"rf"', '"ridge"').replace(
        "*,slope,nir_glcm_contrast_5", "red,nir,elevation"
    )
    monkeypatch.setattr("gee_agb.steps.demo.STUDY", quick)
    found = cli("demo", "--change", "--json").json
    # Most of the error is that of measuring the plots, which the simulation lets us take out.
    old, new = (one for _, one in pd.read_csv("demo/simulated/plots.csv").groupby("survey_year"))
    true = rasters.at_plots("demo/simulated/true_change.tif", old)["truth"]
    mismeasured = np.mean(new["agb_mg_ha"].to_numpy() - old["agb_mg_ha"] - true) * found["area_ha"]
    assert found["lower"] < found["true_total"] + mismeasured < found["upper"]
    assert found["years"] == [2017, 2021] and found["visits"]["remeasured"] > 280
    assert "Net change" in (here / "demo/results/report.html").read_text("utf-8")
    assert run("demo", root_ratio=0.2).ran == ["change"]
    with pytest.raises(AgbError, match="official_total"):
        run("demo", official_total=1000)
    assert "another kind of demo" in cli("demo", fails=True).err

    # The plots give the model's errors, and the maps give the dates.
    for scene in (here / "demo/simulated/scenes").glob("*2021*"):
        (scene.parent / scene.name.replace("2021", "2020")).write_bytes(scene.read_bytes())
    model, mask = "demo/results/model.agb", "demo/simulated/forest_type.tif"
    make_map(model, year=2020, mask=mask, mask_values="1,2,3", out="2020.tif")
    sooner = make_change("demo/results/map_2017.tif", "2020.tif", model=model, design="random")
    assert sooner.per_year.total == pytest.approx(found["total"] / 3, rel=1e-3)
    assert any("other years" in note for note in sooner.notes)
    with pytest.raises(AgbError, match="earlier map first"):
        make_change("2020.tif", "demo/results/map_2017.tif")
