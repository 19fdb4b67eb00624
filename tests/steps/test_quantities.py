"""A target keeps its quantity, its sign and its date, from the plot file to the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.errors import PlotError
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")

RAMP = np.arange(100.0).reshape(10, 10)
QUICK = {"model": "linear", "folds": 2, "validation": "kfold", "transform": "none"}


def plots_with(column, values):
    """A plot on each pixel of v.tif."""
    transform = rasters.north_up(100, *rasters.CORNER)
    rasters.write("v.tif", RAMP, transform, rasters.UTM)
    rows, cols = np.mgrid[:10, :10].reshape(2, -1)
    plots = rasters.plots_at(rows + 0.5, cols + 0.5, transform, rasters.UTM)[["lon", "lat"]]
    return plots.assign(**{column: values})


def totals_of(plots, **flags):
    gee_agb.sample(plots, raster="v.tif", out="t.csv", **flags)
    gee_agb.train("t.csv", out="m.agb", **QUICK)
    gee_agb.make_map("m.agb", out="map.tif")
    return gee_agb.make_totals("map.tif")


@pytest.mark.parametrize(
    ("column", "flags", "unit", "carbon"),
    [
        ("carbon (t/ha)", {"target": "carbon (t/ha)"}, "Mg C/ha", 1),
        ("AGB (Mg C/ha)", {}, "Mg C/ha", 1),
        ("stock", {"target": "stock", "unit": "tCO2e/ha"}, "Mg CO2e/ha", 12 / 44),
    ],
)
def test_carbon_is_not_converted_again(column, flags, unit, carbon):
    totals = totals_of(plots_with(column, RAMP.ravel() + 10), **flags)
    assert (totals.unit, totals.mean) == (unit, pytest.approx(59.5, rel=1e-3))
    assert totals.carbon_mg == pytest.approx(totals.total * carbon)
    assert "fraction" not in str(totals)


def test_a_report_of_carbon_does_not_call_it_biomass():
    totals_of(plots_with("carbono (t/ha)", RAMP.ravel() + 10))
    gee_agb.make_report("map.tif", model="m.agb", out="report.html")
    page = Path("report.html").read_text("utf-8")
    assert "t C/ha" in page
    assert "biomass" not in page.lower()


@pytest.mark.parametrize(
    ("column", "flags", "unit"),
    [
        ("agb change (t/ha)", {}, "Mg/ha"),
        ("agb (t/ha/yr)", {}, "Mg/ha/yr"),
        ("agb (t/ha)", {"signed": True}, "Mg/ha"),
        ("agb (t/ha)", {"unit": "none"}, None),
    ],
)
def test_a_change_keeps_its_losses_and_train_needs_no_flags(column, flags, unit):
    totals = totals_of(plots_with(column, RAMP.ravel() - 60), **flags)
    assert (totals.unit, totals.mean) == (unit, pytest.approx(-10.5, rel=1e-3))


def test_many_negative_values_are_a_question():
    plots = plots_with("agb (t/ha)", RAMP.ravel() - 20)
    with pytest.raises(PlotError, match=r"negative in 20 of 100 .*--signed.*--no-signed"):
        gee_agb.clean_plots(plots)
    assert len(gee_agb.clean_plots(plots, signed=False).plots.kept) == 80
    gee_agb.clean_plots(plots, signed=True, out="clean.csv")
    assert len(gee_agb.clean_plots("clean.csv").plots.kept) == 100


def test_a_plot_may_appear_once_a_year():
    once = plots_with("agb (t/ha)", RAMP.ravel() + 10).assign(plot=range(100))
    years = [once.assign(date=f"30/06/{year}") for year in (2010, 2015, 2020, 2020)]
    table = gee_agb.sample(pd.concat(years), raster="v.tif", out="t.csv")
    kept = table.frame[table.frame.status == "ok"]
    assert kept.survey_year.value_counts().to_dict() == {2010: 100, 2015: 100, 2020: 100}
    assert (kept.plot_id.value_counts() == 3).all()
    model = gee_agb.train("t.csv", features="*", **QUICK)
    assert (len(model.plot_ids), model.features) == (300, ("v",))
    assert set(gee_agb.clean_plots(once, survey_year=2019).frame.survey_year) == {2019}
    assert "survey_year" not in gee_agb.clean_plots(once).frame
