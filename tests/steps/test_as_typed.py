"""What a plot file or a tree list says beside its numbers is not passed over."""

import io

import numpy as np
import pandas as pd
import pytest

from gee_agb import AgbError, clean_plots

SIZES = (20, 30, 25)


def read(text, **settings):
    return clean_plots(pd.read_csv(io.StringIO(text), sep=";"), **settings).frame


def plots(header, *rows, **settings):
    lines = (f"{n};111.{n}77;27.{n}81;{row}" for n, row in enumerate(rows, start=1))
    return read("\n".join([f"plot;lon;lat;{header}", *lines]), **settings)


def stand(header, *rows):
    """The sum of the diameters, since that is what the equation makes of them."""
    lines = (f"1;111.177;27.181;{row}" for row in rows)
    text = "\n".join([f"plot;lon;lat;{header}", *lines])
    return read(text, equation="*=D", unit="t", plot_area="1ha", min_stems=0)["agb_mg_ha"].item()


def test_a_column_of_units():
    with pytest.raises(AgbError, match='--unit "kg/m2"'):
        plots("AGB;unit", "12;kg/m2", "15;kg/m2")
    assert plots("AGB;unit", "12;kg/m2", "15;kg/m2", unit="kg/m2")["agb_mg_ha"].tolist() == [
        120,
        150,
    ]
    assert plots("AGB;unit", "120;t/ha", "150;Mg/ha")["agb_mg_ha"].tolist() == [120, 150]
    with pytest.raises(AgbError, match="several units"):
        plots("AGB;unit", "120;t/ha", "15;kg/m2", unit="t/ha")


@pytest.mark.parametrize("name", ["AGB [dt/ha]", "AGB_Mg_km2", "volume (cords/ha)"])
def test_an_unknown_unit_is_not_taken_for_the_usual_one(name):
    with pytest.raises(AgbError, match="Cannot tell the unit"):
        plots(name, "120", "150")


def test_a_plot_that_nobody_saw_is_no_zero():
    found = plots("AGB;remarks", "120;", "0;inaccessible", "0;clear-cut")
    assert found["status"].tolist() == ["ok", "not surveyed", "ok"]


def test_a_column_that_names_an_old_datum():
    with pytest.raises(AgbError, match="ED50"):
        plots("AGB;geodeticDatum", "120;ED50", "150;ED50")
    assert plots("AGB;geodeticDatum", "120;WGS84", "150;WGS84")["lon"].iloc[0] == 111.177


@pytest.mark.parametrize(
    ("header", "cells", "lon"),
    [
        ("longitud", "60°30' O", -60.5),
        ("Längengrad", "60°30' O", 60.5),
        ("longitud;E/O", "60.5;O", -60.5),
        ("lon;lon_hem", "60.5;Oeste", -60.5),
        ("lon", "60°30' O", None),
    ],
)
def test_o_for_west_or_east(header, cells, lon):
    text = f"plot;lat;{header};agb\n1;3.5;{cells};100"
    if lon is None:
        with pytest.raises(AgbError, match="Write W or E"):
            read(text)
    else:
        assert read(text)["lon"].item() == lon


@pytest.mark.parametrize("name", ["DAP (pulg)", "DBH''", "BHD (Zoll)"])
def test_inches_in_other_words(name):
    assert stand(f"species;{name}", *(f"Pinus;{d}" for d in SIZES)) == pytest.approx(75 * 2.54)


@pytest.mark.parametrize("last", ["Pinus;40;DEAD - broken top", "Pinus;40;dürr", "Total;75;"])
def test_rows_that_are_no_living_tree(last):
    assert stand("species;dbh;notes", *(f"Pinus;{d};" for d in SIZES), last) == 75


@pytest.mark.parametrize("remark", ["outside plot", "†", "snag with broken top"])
def test_remarks_that_are_asked_about(remark):
    with pytest.raises(AgbError, match="--exclude"):
        stand("species;dbh;notes", *(f"Pinus;{d};" for d in SIZES), f"Pinus;40;{remark}")


def test_a_plot_that_was_pasted_twice():
    rows = [f"{n};Pinus;{d}" for n, d in enumerate(SIZES)]
    with pytest.raises(AgbError, match="listed twice"):
        stand("tree no;species;dbh", *rows, *rows)
    assert stand("tree no;species;dbh", *rows, rows[0]) == 95


def test_a_second_survey_with_no_date():
    sizes = np.array([12, 31, 18, 25, 40, 15, 22, 35])

    def twice(again):
        rows = [f"{n};Pinus;{d}" for survey in (sizes, again) for n, d in enumerate(survey)]
        return stand("tree no;species;dbh", *rows)

    with pytest.raises(AgbError, match="measured twice"):
        twice(sizes + 2)
    assert twice(sizes[::-1]) == 2 * sizes.sum()  # other stems, as in a subplot with no column
