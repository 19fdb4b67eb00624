"""What the reader is told, and how. Most of these pages have blank pictures."""

import ast
from datetime import date
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.features.optical import MASKS
from gee_agb.features.sensors import DATASETS, DEMS, FOREST_MAPS, PRODUCTS, SENSORS
from gee_agb.features.settings import Topographic
from gee_agb.features.stack import Series
from gee_agb.mapping.manifest import MapFacts
from gee_agb.models.settings import FamilyName, Method
from gee_agb.report import methods, words
from gee_agb.report.credits import credits_of, dataset_of
from gee_agb.report.digits import Digits
from gee_agb.report.notes import for_reader
from gee_agb.report.raster_picture import map_title
from gee_agb.report.settings import ReportSettings
from gee_agb.report.style import wrapped
from gee_agb.report.table import Table
from gee_agb.report.words import place_name
from tests import rasters
from tests.report.pages import codes_in, read


def test_every_code_has_its_words():
    assert set(get_args(FamilyName)) <= words.FAMILY_NAMES.keys()
    assert set(get_args(Method)) - {"none"} <= words.SELECTION_NAMES.keys()
    assert {*SENSORS, *PRODUCTS} <= words.SENSOR_NAMES.keys()
    assert FOREST_MAPS.keys() <= words.FOREST_MAP_NAMES.keys()
    assert MASKS.keys() - {"none"} <= methods.CLOUD_MASKS.keys()
    assert set(get_args(Topographic)) - {"none"} <= methods.TOPOGRAPHIC.keys()
    assert set(get_args(MapFacts.model_fields["route"].annotation)) <= methods.ROUTES.keys()


def test_every_built_in_data_set_has_a_credit(study):
    lists = [*DATASETS.values(), DEMS.values(), *(one.editions for one in FOREST_MAPS.values())]
    assert not {one.asset for editions in lists for one in editions if not dataset_of(one.asset)}
    series = Series(sensor="s2-l2a", periods=[(date(2019, 5, 1), date(2020, 9, 1))])
    stack = study.model.stack.changed(series={"optical": series})
    sentinel, cover = credits_of([stack], ["ESA/WorldCover/v200", "users/me/mask"])
    assert sentinel == "Contains modified Copernicus Sentinel data 2019 to 2020."
    assert cover.startswith("© ESA WorldCover project 2021")


@pytest.mark.parametrize(
    "module", ["totals/notes.py", "totals/change/notes.py", "totals/change/maps.py"]
)
def test_no_note_loses_its_facts_with_its_advice(module):
    def text(node):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        return "".join(one.value if isinstance(one, ast.Constant) else "1" for one in parts)

    tree = ast.parse((Path(gee_agb.__file__).parent / module).read_text("utf-8"))
    said = [node.value for node in ast.walk(tree) if isinstance(node, ast.Yield)]
    notes = [text(node) for node in said if isinstance(node, ast.Constant | ast.JoinedStr)]
    assert len(notes) > 2
    for note in notes:
        shown = for_reader(note)
        assert shown and note.startswith(shown[:20]) and "--" not in shown, note


def test_a_note_is_put_in_the_readers_words_and_names_are_left_alone():
    note = "It is -3.512 Mg/ha on landsat5 (--design). If so, give --group none. See landsat8.tif."
    assert for_reader(note) == "It is −3.51 t/ha on Landsat 5. See landsat8.tif."
    assert for_reader("Lost (masked in nir, B_9).") == "Lost (no data for near infrared, B_9)."
    assert for_reader("Masked: masked in red and 1 more.").endswith("red and 1 more predictor.")
    assert for_reader("It is off by -9.5%. --growth mends that.") == "It is off by −9.5%."
    assert for_reader("The total is wrong with --group none.").startswith("The total is wrong")
    assert for_reader("Only part of Mg, Nord--ost.") == "Only part of Mg, Nord--ost."


def test_a_map_with_many_caveats_has_no_code(study, here):
    plots = study.plots_in(np.ones_like(study.types, bool), 120)
    model = study.train(plots.assign(survey_year=2019), model="rf,knn", folds=2, **{"rf.trees": 5})
    how = {"design": "random", "zones": "forest_type", "small_areas": "none", "root_ratio": 0.2}
    how |= {"growth": 2, "map_year": 2020}
    made = gee_agb.make_report(
        study.map_of(model, "map.tif"), model=model, carbon_fraction_error=0.02, place="湘西", **how
    )
    assert any('population="land"' in note for note in made.totals.notes)
    assert not codes_in(made.path)
    page = read(made.path).words
    assert page[0] == "Aboveground biomass in 湘西, 2020"
    assert "Not included. Growth was added to the plots, but its error was not given." in page
    assert "Carbon with roots (t)" in page and "湘西" in page  # the row of the whole region
    assert map_title("agb_mg_ha", model.stack.changed(year=2020)) == "Aboveground biomass, 2020"
    assert any(text.endswith("plots outside the mask did not count.") for text in page)
    assert any(text.endswith("leaves out the error of the root ratio.") for text in page)
    said = Path("report_files/methods.txt").read_text("utf-8")
    for fact in ("field plots, measured in 2019", "2-fold", "difference estimator", "of 0.2."):
        assert fact in said


def test_a_map_that_says_nothing_of_itself_has_no_code(here):
    rasters.write("mine.tif", np.float32(np.indices((20, 20))[0] // 3))
    made = gee_agb.make_report("mine.tif")
    assert not codes_in(made.path)
    title = read(made.path).words[0]
    assert title.startswith("Values of mine.tif near 27.6") and title.endswith("date not recorded")


def test_a_change_of_carbon_keeps_its_sign_and_its_unit(study, here):
    plots = study.plots_in(study.types > 0, 60)
    plots = plots.assign(carbon_change_mg_ha=20 - plots.pop("agb_mg_ha") / 2, survey_year=2020)
    model = study.train(plots, model="linear", folds=2)
    made = gee_agb.make_report(study.map_of(model, "map.tif"), model=model, design="random")
    page = read(made.path).words
    assert page[0].startswith("Change in carbon near") and not codes_in(made.path)
    at = page.index("Net change")
    assert page[at + 1].startswith("−") and page[at + 2] == "t C"
    assert not any("of the mean" in text or "saturates" in text for text in page)
    assert -float(page[at + 1][1:].replace(",", "")) == pytest.approx(made.totals.total, 1e-3)


def test_the_equations_of_a_tree_list_reach_the_methods(study, here):
    plots = study.plots_in(study.types > 0, 30).drop(columns="agb_mg_ha")
    trees = pd.concat([plots] * 20).assign(species="Quercus", dbh_cm=np.linspace(10, 40, 600))
    gee_agb.clean_plots(trees, equation="jenkins2003", plot_area="0.1 ha", out="plots.csv")
    table = gee_agb.sample("plots.csv", raster=study.features)
    gee_agb.make_report(model=gee_agb.train(table, model="linear", folds=2))
    assert "equations of Jenkins et al. (2003)" in Path("report_files/methods.txt").read_text(
        "utf-8"
    )


def test_a_formula_is_given_with_its_species_its_unit_and_its_symbols():
    trees = pd.DataFrame({"plot": "a", "species": ["Quercus", "Eucalyptus"] * 10})
    trees = trees.assign(dbh_cm=np.arange(5.0, 25), height_m=[*np.linspace(6, 18, 18), None, None])
    how = {"unit": "kg", "plot_area": "0.1 ha", "min_dbh": 7, "coordinates": False}
    plots = gee_agb.clean_plots(trees, equation=["jenkins2003", "Eucalyptus=0.03*D^2*H"], **how)
    assert plots.frame["allometry"].item() == (
        "the equation 0.03*D^2*H (in kg) for Eucalyptus, and with the equations of Jenkins et al. "
        "(2003) for Quercus. Here D is the diameter in cm and H is the height in m. Trees with a "
        "diameter under 7 cm were left out. The heights of 1 of the 18 trees were estimated with "
        "Näslund's height-diameter curve"
    )


def test_footprints_are_named_and_credited_and_only_glas_qualifies_the_scores(study):
    def with_footprints(*names):
        ids = (*names, *study.model.plot_ids[len(names) :])
        plots = study.model.plots | {"is_plot": np.arange(len(ids)) >= len(names)}
        model = study.model.model_copy(update={"plot_ids": ids, "plots": plots})
        section = methods.methods_section(model, None, ReportSettings())
        return {one.lead: one.text for one in section.blocks}

    gedi, glas = with_footprints("gedi-1", "gedi-2", "mine-1"), with_footprints("glas-1")
    assert "2 GEDI footprints and 1 lidar footprint." in gedi["Lidar"]
    assert "GEDI" in gedi["Data credits"] and "too good" not in gedi["Validation"]
    assert "two stages" in glas["Lidar"] and "too good" in glas["Validation"]
    assert "Lidar" not in with_footprints()


def test_a_region_names_a_place_unless_its_file_has_a_plain_name():
    names = ["hunan", "Forêt_d'Écouves", "study_area", "AOI2", "Whole map", None]
    assert list(map(place_name, names)) == ["Hunan", "Forêt d'Écouves", *[None] * 4]


def test_figures_that_are_compared_have_the_same_decimals():
    assert Digits.of_mean("Mg/ha", 99.96, 103.2).span(96.72, 103.2) == "96.7 to 103.2 t/ha"
    assert Digits.of_total("m3", 1.02e7).span(9.876e6, 1.0524e7) == "9.88 to 10.52 million m³"
    assert Digits.of_total("Mg", 258_326).amount(603.4) == "600 t"
    frame = pd.DataFrame({"rmse": [71.24, 103.0], "bias": [-0.0015, -12.0], "n": [5, 1200]})
    rows = Table("scores", frame, dict.fromkeys(frame, "")).rows
    assert rows == [["71.2", "0.0", "5"], ["103.0", "−12.0", "1,200"]]
    frame = pd.DataFrame({"plots": [0.08123, 391.26], "map": [0.1034, 98.0]})
    rows = Table("means", frame, dict.fromkeys(frame, ""), has_mixed_units=True).rows
    assert rows == [["0.081", "0.103"], ["391.3", "98.0"]]


def test_a_table_that_would_be_cut_on_half_a_page_takes_the_whole():
    def is_wide(value):
        frame = pd.DataFrame({"zone": ["a"], **{key: [value] for key in "xyz"}})
        return Table("zones", frame, dict.fromkeys(frame, "")).takes_whole_width

    assert is_wide(539_846_444.0) and not is_wide(539.8)


def test_a_long_word_breaks_at_its_hyphen():
    assert wrapped("Nearest-neighbour regression", 15) == "Nearest-\nneighbour\nregression"
