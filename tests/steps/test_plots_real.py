"""Real plot files and tree lists, as their authors saved them."""

import numpy as np
import pandas as pd
import pytest

from gee_agb.errors import PlotError
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.steps.plots import clean_plots

WORKBOOK = "spanish_workbook/Datos resumidos.xlsx"


@pytest.fixture
def users(data):
    return data / "user_plot_files"


def test_mozambique(users):
    path = users / "mozambique/SampleUnformattedPlots.csv"
    truth, result = pd.read_csv(path, encoding="cp1252"), clean_plots(path)
    ours = result.plots.kept[["lon", "lat", "agb_mg_ha"]]
    np.testing.assert_array_equal(ours, truth[["Xcoordinate", "Ycoordinate", " AGB (ton/ha) "]])
    assert result.statistics["n"].tolist() == [1888, 717, 395, 272, 3272]
    assert clean_plots(path, target="Vt").plots.target == "volume_m3_ha"


def test_nepal(users):
    plots = clean_plots(users / "nepal_shapefile/Plot.shp").plots
    assert len(plots.kept) == len(plots.polygons) == 47
    first = plots.frame.loc[1, ["lon", "lat", "agb_mg_ha"]].tolist()
    assert first == pytest.approx([80.17707, 28.88822, 97.77414], abs=1e-5)


def test_michigan(users):
    (path,) = (users / "michigan_degrees_minutes").iterdir()
    plots = clean_plots(path).plots
    assert plots.frame.loc[2, ["lon", "lat"]].tolist() == pytest.approx([-86.1779, 44.2642])
    assert (len(plots.frame), len(plots.kept), plots.target) == (82, 74, None)


def test_spanish_trees_sum_to_their_authors_plot_sheet(users):
    sheet = {"sheet": "Resumen por parcela", "target": "BIOMASA_ANHIDRA", "coordinates": False}
    plots = clean_plots(users / WORKBOOK, **sheet).plots.kept
    assert len(plots) == 9
    for path, settings in (
        (users / "spanish_workbook/datos.csv", {"target": "Biomasa.ha"}),
        (users / WORKBOOK, {"sheet": "Base de datos", "target": "Biomasa_anh_esc"}),
    ):
        parts = clean_plots(path, unit="kg/ha", **settings).frame  # plot 1 is in parts 1A and 1B
        sums = parts.groupby(parts["plot_id"].str[0])["agb_mg_ha"].sum()
        np.testing.assert_allclose(sums, plots["agb_mg_ha"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "counts"),
    [
        ("lysdata-appendix.csv", {"equation": "落叶松=马尾松"}, (4538, 53)),
        ("case-12.1-test.csv", {"equation": "*=Quercus"}, (483, 6)),
        (
            "exercise-chap13-data.csv",
            {"dbh": "D0", "equation": "0.1*D^2.4", "unit": "kg"},
            (800, 8),
        ),
    ],
)
def test_chinese_tree_lists(users, name, settings, counts):
    result = clean_plots(users / "china_gbk" / name, plot_area="900m2", **settings)
    assert tuple(account.kept for account in result.accounts) == counts
    assert result.frame["lon"].isna().all()
    assert not result.frame["dominant_species"].map(str.isascii).any()


@pytest.mark.parametrize(
    ("name", "settings", "flag"),
    [
        ("china_gbk/lysdata-appendix.csv", {}, "落叶松.*--equation"),
        ("china_gbk/case-12.1-test.csv", {}, "红松.*--equation"),
        ("china_gbk/case-12.1-test.csv", {"equation": "*=oak"}, "--plot-area"),
        ("china_gbk/exercise-chap13-data.csv", {}, "--tree-list"),
        ("china_gbk/exercise-chap13-data.csv", {"tree_list": True}, "--dbh"),
        ("spanish_workbook/datos.csv", {}, "--target"),
        ("spanish_workbook/datos.csv", {"target": "Biomasa"}, "--unit"),
        (WORKBOOK, {}, "--sheet"),
        (WORKBOOK, {"sheet": "2"}, "--target"),
        (WORKBOOK, {"sheet": "3"}, "--target"),
    ],
)
def test_the_rest_name_their_flag(users, name, settings, flag):
    with pytest.raises(PlotError, match=flag):
        clean_plots(users / name, **settings)


def test_alaska_gives_its_authors_sums(data):
    folder = data / "trees_alaska"
    truth = pd.read_csv(folder / "trees.csv").groupby("Plot no")["Biomass_Mg/ha"].sum()
    for plot_table in (None, folder / "plots.geojson"):
        result = clean_plots(
            folder / "trees.csv", target="Biomass", unit="g", plot_table=plot_table
        )
        ours = result.plots.kept.set_index("plot_id")["agb_mg_ha"]
        np.testing.assert_allclose(ours[truth.index.astype(str)], truth, rtol=1e-12)
    assert result.frame["lat"].between(64, 65.5).all()


def test_nouragues_runs_with_its_missing_heights(data):
    path = data / "trees_nouragues/trees.csv"
    settings = {"equation": "chave2014", "wood_density": 0.65, "plot_area": "1ha"}
    result = clean_plots(path, **settings)
    assert (result.accounts[0].kept, result.trees["height_estimated"].sum()) == (1051, 163)
    # Hiding half of the measured heights barely moves the plots.
    trees = pd.read_csv(path)
    trees.loc[::2, "H"] = np.nan
    np.testing.assert_allclose(
        clean_plots(trees, **settings).frame["agb_mg_ha"], result.frame["agb_mg_ha"], 0.02
    )


@pytest.mark.parametrize("unit", [None, "kg/ha"])
def test_bartlett(data, unit):
    settings = PlotSettings(target="ALLBIO02_KGH", x="XUTM", y="YUTM", crs="EPSG:5070", unit=unit)
    kept = read_plots(data / "bartlett/plots.csv", settings).kept
    assert (len(kept), (kept["agb_mg_ha"] == 0).sum()) == (437, 22)
    assert kept[["lon", "lat"]].mean().tolist() == pytest.approx([-71.29, 44.05], abs=0.02)


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("orivesi/Orivesi_field+RS_data.csv", "volume", 659),
        ("oaxaca/plots.csv", "agb_plot_ha", 284),
        ("oregon_fia/plots.csv", "DRYBIO_AG_TPA_live_ADJ", 1494),
        ("moscow_mt/plots.csv", "Total_BA", 165),
        ("tallylake/plots.csv", "LnVolDF", 847),
        ("gwr_georgia/GData_utm.csv", "PctBach", 159),
        ("meuse/meuse.csv", "zinc", 155),
    ],
)
def test_tables_from_elsewhere_keep_their_target(data, name, target, rows):
    plots = read_plots(data / name, PlotSettings(target=target), need_location=False)
    assert (plots.target, plots.unit, len(plots.kept)) == (target, None, rows)
    np.testing.assert_array_equal(plots.frame[target], pd.read_csv(data / name)[target])


def test_gedi_files(data):
    field = pd.DataFrame({"lon": [10.4], "lat": [51.1], "agb_mg_ha": [200]})
    cells = data / "hainich_gedi/gedi_cells.csv"
    assert len(read_plots(cells, PlotSettings(target="agbd")).kept) == 14_402
    result = clean_plots(field, gedi=cells, dem=data / "hainich_gedi/resampled100_DEM.tif")
    assert result.accounts[1].kept > 14_000
    with pytest.raises(PlotError, match="L4A"):
        clean_plots(field, gedi=data / "gedi_l2_cerrado/footprints.csv")
    with pytest.raises(PlotError, match="extent"):
        clean_plots(field, glas=data / "glas_western_us/GLAH14_first5000.csv")
