"""Made-up tree lists, written as real inventories write theirs."""

import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from gee_agb.errors import PlotError
from gee_agb.steps.plots import clean_plots

ACRE_HA = 0.40468564224
# A tree of 20 cm weighs 40 kg, so two of them on a plot come to 8 Mg/ha.
USUAL = {"equation": "0.1*D^2", "unit": "kg", "plot_area": "100m2"}


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def summed(text, **settings):
    result = clean_plots(frame(text), **USUAL | settings)
    return result.frame[result.plots.target].round(2).tolist()


def advice(text, **settings):
    """The flags that a question offers, each as keywords."""
    with pytest.raises(PlotError) as asked:
        summed(text, **settings)
    offers = re.findall(r'[Gg]ive ((?:--[a-z-]+ (?:"[^"]*"|[\w=]+) ?)+)', str(asked.value))
    return [
        {
            flag[2:].replace("-", "_"): value
            for flag, value in zip(words[::2], words[1::2], strict=True)
        }
        for words in map(shlex.split, offers)
    ]


def marked(name, living, other):
    return (
        f"plot,dbh,{name}\nA,20,{living}\nA,20,{living}\nA,40,{other}\nB,20,{living}\nB,20,{living}"
    )


@pytest.mark.parametrize(
    ("name", "living", "other"),
    [
        ("etat", "VIVANT", "MORT"),
        ("État de l'arbre", "vivant", "mort sur pied"),
        ("dead", "False", "True"),
        ("isDead", "0", "1"),
        ("Morta", "", "x"),
        ("TREE_ALIVE", "1", "0"),
        ("Vivo", "sí", "no"),
        ("是否存活", "是", "否"),
        ("Status_2024", "live", "dead"),
        ("STATUSCD", "1", "2"),
        ("STATUSCD", "1", "3"),
        ("Estado", "vivo", "muerto en pie"),
        ("Situação", "viva", "cortada"),
        ("Zustand", "lebend", "abgestorben"),
        ("Kondisi Pohon", "Hidup", "Mati"),
        ("检尺类型", "11", "14"),
        ("检尺类型", "11 保留木", "13 枯立木"),
        ("harvested", "no", "yes"),
        ("Keterangan", "", "mati"),
        ("Nome comum", "Ipê", "Morta"),
        ("plantStatus", '"Live, leaning"', '"Dead, broken bole"'),
        ("anything", "healthy", "snag"),
    ],
)
def test_a_plain_mark_is_obeyed_in_any_language(name, living, other):
    assert summed(marked(name, living, other)) == [8, 8]


@pytest.mark.parametrize(
    ("name", "living", "other"),
    [
        ("Pk", "1", "5"),
        ("vitality", "1", "4"),
        ("decay class", "", "3"),
        ("year of death", "", "2019"),
        ("tree status code", "A", "X"),
        ("code", "V", "M"),
        ("notes", "", "probably dead"),
        ("mark", "leave", "cut"),
        ("crown class", "dominant", "dead"),
        ("include", "1", "0"),
        ("alive", "x", ""),
        ("status", "live", "missing"),
    ],
)
def test_a_doubtful_mark_is_a_question_whose_advice_works(name, living, other):
    text = marked(name, living, other)
    with pytest.raises(PlotError, match=rf"in '{name}' \(rows? \d.*--exclude"):
        summed(text)
    assert summed(text, exclude=f"{name}={other or 'blank'}") == [8, 8]
    assert summed(text, exclude=f"{name}=") == [24, 8]


@pytest.mark.parametrize(
    ("name", "living", "other"),
    [("notes", "", "dead top"), ("live crown ratio", "1", "0"), ("PREV_STATUS", "live", "dead")],
)
def test_what_does_not_mean_dead(name, living, other):
    assert summed(marked(name, living, other)) == [24, 8]


def test_what_is_said_of_a_whole_plot_does_not_drop_its_trees():
    text = "plot,dbh,Estado,treatment\nA,20,Pará,logged\nA,20,Pará,logged\nB,20,Acre,\nB,20,Acre,"
    assert summed(text) == [8, 8]


def test_of_two_surveys_conditions_the_user_chooses():
    text = "plot,dbh,status 2019,status 2024\nA,20,live,live\nA,40,live,dead"
    with pytest.raises(PlotError, match='--exclude "status 2024=dead"'):
        summed(text)
    assert summed(text, exclude="status 2024=dead") == [4]
    assert summed(text, exclude="status 2019=dead") == [20]


@pytest.mark.parametrize(
    "name", ["CAP", "GBH (cm)", "Circonférence", "Umfang", "Keliling (cm)", "胸围", "perímetro"]
)
def test_a_girth_is_never_a_diameter(name):
    text = f"Parcela,{name}\nA,62.832\nA,62.832"
    assert summed(text) == [8]
    assert summed(text, **advice(text, dbh=name)[0]) == [8]


def test_a_formula_may_use_any_column():
    assert summed("plot,CAP\nA,62.832\nA,62.832", equation="0.1*(CAP/3.14159)^2") == [8]
    assert summed("plot,size\nA,20\nA,20", equation="2*size") == [8]


def test_a_stand_that_no_forest_has_stops_the_run():
    girths = "plot,size" + "\nA,62.832" * 6
    with pytest.raises(PlotError, match=r"basal area is 186 m2/ha in plot A.*--girth") as stop:
        summed(girths, dbh="size")
    assert summed(girths, girth="size") == [24]
    assert summed(girths, dbh="size", max_basal_area=str(stop.value)[-4:-1]) == [236.87]
    with pytest.raises(PlotError, match="60,000 stems per hectare"):
        summed("plot,dbh,count\nA,2,500\nA,3,100")
    with pytest.raises(PlotError, match="stems per hectare on 25 ha"):
        summed("plot,dbh,area (ha)\nA,20,25\nA,20,25", plot_area=None)
    with pytest.raises(PlotError, match=r"8,000 Mg a hectare.*plots A"):
        summed("plot,dbh" + "\nA,50" * 320)


@pytest.mark.parametrize(
    "area", [{"plot_area": "0.1acre"}, {"plot_area": "0.1", "area_unit": "acre"}]
)
def test_sizes_with_no_unit_beside_acres_are_a_question(area):
    text = "plot,dbh\nA,10\nA,10"
    assert summed(text, **area, **advice(text, **area)[0]) == [round(0.129032 / ACRE_HA * 10, 2)]


def test_sizes_with_no_unit_beside_feet_are_a_question():
    assert advice("plot,dbh,height_ft\nA,10,30\nA,10,30") == [{"dbh_unit": "in"}]
    assert advice("plot,dbh_in,height\nA,20,50\nA,20,50") == [{"height_unit": "ft"}]


@pytest.mark.parametrize("name", ["Nombre", "Anzahl", "Jumlah pohon", "Nº de árboles", "qtd"])
def test_a_count_of_stems_in_any_language(name):
    assert summed(f"Placette,DHPcm,{name}\nA,20,3\nA,20,1\nB,20,2\nB,20,1") == [16, 12]


@pytest.mark.parametrize(("name", "counts"), [("N", (3, 1, 1)), ("count", (5, 5, 5))])
def test_what_may_be_a_count_is_a_question(name, counts):
    text = f"plot,dbh,{name}" + "".join(f"\nA,20,{count}" for count in counts)
    tally, single = advice(text)
    assert (summed(text, **tally), summed(text, **single)) == ([4 * sum(counts)], [12])


def test_names_and_tree_numbers_are_not_counts():
    assert summed("Parcela,N,Nombre,DAP\nA,1,pino,20\nA,2,encino,20") == [8]


def test_trees_a_hectare_are_each_tree_s_share_or_a_question():
    assert summed("plot,dbh,N_ha\nA,20,100\nA,40,25", plot_area=None) == [8]
    whole = "plot,dbh,N_ha\nA,20,200\nA,20,200\nB,20,100"
    assert summed(whole) == [8, 4]
    assert advice(whole, plot_area=None) == [{"expansion": "N_ha"}, {"expansion": "none"}]
    nested = "plot,dbh,expansion\nA,20,100\nA,40,25"
    assert [summed(nested, **flags) for flags in advice(nested)] == [[8], [20]]


def test_angle_counts_and_circles():
    text, kg_a_m2 = "plot,dbh\nA,20\nA,40", 0.1 * 200**2 / np.pi
    assert summed(text, plot_area=None, basal_area_factor=4) == [round(8 * kg_a_m2 / 1000, 2)]
    expected = (40 / 5**2 + 160 / 10**2) / np.pi * 10
    assert summed(text, plot_area=None, nested="7=5m,30=10m") == [round(expected, 2)]


def test_a_plot_in_parts_is_a_question():
    stages = "Plot,Tingkat,Diameter\nP1,Pohon,40\nP1,Tiang,10"
    assert summed(stages, **advice(stages)[0]) == [17]
    assert summed(stages, nested="10=100m2,20=0.04ha") == [5]
    subplots = "plot,subplot,subplot area (m2),dbh\nA,1,100,20\nA,2,100,20"
    flags = advice(subplots, plot_area=None)
    assert [summed(subplots, plot_area=None, **one) for one in flags] == [[4], [8]]


def test_further_stems_in_columns_of_their_own_are_a_question():
    text = "plot,DBH,DBH2,DBH3\nA,20,20,20\nA,20,,"
    assert [summed(text, **flags) for flags in advice(text)] == [[16], [8]]
    assert summed(text, **advice(text, dbh="DBH,DBH2,DBH3")[0]) == [16]


def test_a_total_is_not_german_dead_wood():
    assert summed("plot,dbh,vol_tot,AC\nA,20,1,5\nA,20,2,6") == [8]
    plots = frame("lon,lat,AGB tot (t/ha),BGB (t/ha)\n1,2,100,20")
    assert clean_plots(plots).plots.target == "agb_mg_ha"
    assert clean_plots(plots, target="BGB").plots.target == "belowground_biomass_mg_ha"


def test_plots_numbered_anew_in_each_site_are_not_added_up():
    text = "Talhão,Parcela,DAP\n1,1,20\n1,1,20\n2,1,20"
    assert [summed(text, **flags) for flags in advice(text)] == [[8, 4], [12]]


FIA_TREES = """CN,PLT_CN,PREV_TRE_CN,INVYR,STATECD,PLOT,SUBP,TREE,CONDID,PREV_STATUS_CD,STATUSCD,\
SPCD,DIA,DIAHTCD,HT,ACTUALHT,TREECLCD,MORTYR,STANDING_DEAD_CD,DECAYCD,TPA_UNADJ,DRYBIO_AG,CARBON_AG
901,247064102010661,,2012,44,7,1,1,1,1,1,316,10.0,1,60,60,2,,,,6.018046,600,300
902,247064102010661,,2012,44,7,1,2,1,,1,129,2.0,1,,,2,,,,74.965282,10,5
903,247064102010661,,2012,44,7,2,1,1,1,2,833,14.0,1,50,30,4,2010,1,2,6.018046,900,450
904,247064102010661,,2012,44,7,2,2,1,1,2,833,,,,,,2009,0,,,,
905,247064102010661,,2012,44,7,2,3,1,1,0,833,,,,,,,,,,,
906,247064102010661,,2012,44,7,3,1,1,,1,802,12.0,1,,,,,,,,,
907,1064102010661000123,901,2017,44,7,1,1,1,1,3,316,,,,,,,,,,,
"""
FIA_PLOTS = """CN,PREV_PLT_CN,INVYR,STATECD,PLOT,PLOT_STATUS_CD,MEASYEAR,LAT,LON,ELEV
247064102010661,,2012,44,7,1,2013,41.71,-71.62,300
1064102010661000123,247064102010661,2017,44,7,1,2017,41.71,-71.62,300
247064103010661,,2012,44,8,2,2012,41.52,-71.43,20
247064104010661,,2012,44,9,3,2012,41.83,-71.74,410
"""


def test_the_us_inventory_as_shipped(here, cli):
    (here / "RI_TREE.csv").write_text(FIA_TREES)
    (here / "RI_PLOT.csv").write_text(FIA_PLOTS)
    both = ["plots", "RI_TREE.csv", "--plot-table", "RI_PLOT.csv", "--out", "p.csv"]
    with pytest.raises(PlotError, match="--cond-table none"):
        clean_plots("RI_TREE.csv", equation="jenkins2003")
    both += ["--cond-table", "none"]
    ran = cli(*both, "--equation", "jenkins2003")
    plots = pd.read_csv("p.csv", dtype={"plot_id": str})
    maple, pine = np.exp(-1.9123) * 25.4**2.3651, np.exp(-2.5356) * 5.08**2.4349
    expected = (maple * 6.018046 + pine * 74.965282) / ACRE_HA / 1000
    assert plots["agb_mg_ha"].tolist() == pytest.approx([expected, 0, 0, np.nan], nan_ok=True)
    assert plots["status"].tolist() == ["ok", "ok", "ok", "not surveyed"]
    assert plots["survey_year"].tolist() == [2013, 2017, 2012, 2012]
    assert (plots["plot_id"][1], plots["lon"][1]) == ("1064102010661000123", -71.62)
    assert plots["mean_height_m"][0] == pytest.approx(18.288)
    for said in (
        "DIA [in, as in the US",
        "TPA_UNADJ [trees an acre]",
        "plot key: CN",
        "DIAHTCD [1]",
    ):
        assert said in ran.out
    with pytest.raises(PlotError, match="--equation"):
        clean_plots(frame(FIA_TREES).drop(columns="CARBON_AG"))
    cli(*both, "--target", "CARBON_AG")
    pounds = (300 * 6.018046 + 5 * 74.965282) / ACRE_HA
    assert pd.read_csv("p.csv")["carbon_mg_ha"][0] == pytest.approx(pounds * 0.45359237e-3)


def test_a_partly_sampled_us_plot_is_divided_by_its_sampled_share(here):
    (here / "COND.csv").write_text(
        "PLT_CN,CONDID,COND_STATUS_CD,CONDPROP_UNADJ,MICRPROP_UNADJ,SUBPPROP_UNADJ,MACRPROP_UNADJ\n"
        "247064102010661,1,1,0.5,0.5,0.5,\n"
        "247064102010661,2,2,0.1,0.25,0.1,\n"  # not forest, and so truly treeless
        "247064102010661,3,5,0.4,0.25,0.4,\n"
        "1064102010661000123,1,1,1,1,1,\n"
    )
    given = {"target": "CARBON_AG", "cond_table": "COND.csv"}
    pounds = (300 * 6.018046 / 0.6 + 5 * 74.965282 / 0.75) / ACRE_HA
    found = clean_plots(frame(FIA_TREES), plot_table=frame(FIA_PLOTS), **given).frame
    assert found["carbon_mg_ha"][:3].tolist() == pytest.approx([pounds * 0.45359237e-3, 0, 0])
    with pytest.raises(PlotError, match="not in --cond-table: 1064102010661000124"):
        clean_plots(frame(FIA_TREES.replace("000123", "000124")), **given)


def test_the_french_inventory_as_shipped(here):
    (here / "ARBRE.csv").write_text(
        "CAMPAGNE;IDP;A;ESPAR;VEGET;VEGET5;DATEMORT;C13;HTOT;V;W;MORTB;\n"
        "2018;1300;1;09;0;;;0.62832;18;0.3;88.4;1;\n2018;1300;2;61;5;;1;1.2;;1.1;14.1;;\n"
        "2023;1300;1;;;0;;0.7;;;;;\n"
    )
    places = frame(
        "CAMPAGNE,VISITE,IDP,XL,YL\n2018,1,1300,700000,6600000\n2023,2,1300,700000,6600000"
    )
    plots = clean_plots(
        "ARBRE.csv", plot_table=places, crs=2154, equation="0.1*D^2", unit="kg"
    ).frame
    assert plots.loc[1, ["agb_mg_ha", "lon", "lat"]].tolist() == pytest.approx(
        [3.536, 3, 46.5], 1e-4
    )
    assert plots["status"][2] == "tree in row 4: no expansion factor"  # a revisit has no weights
    assert clean_plots("ARBRE.csv", target="V").frame["volume_m3_ha"][1] == pytest.approx(26.52)


def test_the_spanish_inventory_as_shipped():
    text = (
        "Estadillo,Cla,Subclase,nArbol,OrdenIf3,OrdenIf2,Especie,Dn1,Dn2,Ht,Calidad\n"
        "0001,A,1,1,001,001,021,195,205,12,2\n0001,A,1,2,002,000,021,100,100,8,2\n"
        "0001,A,1,3,888,002,021,300,300,15,2\n0001,A,1,4,000,003,021,,,,\n"
        "0001,A,1,5,003,004,021,300,300,15,6"
    )
    assert summed(text, plot_area=None) == [round(0.04 * 31.83099 + 0.01 * 127.324, 2)]


def test_the_german_inventory_s_corners_are_its_plots():
    text = (
        "Tnr,Enr,Bnr,Ba,M_Bhd,M_Hoe,N_ha\n5,1,1,10,200,180,127.3\n5,1,2,10,400,,31.8\n"
        "5,2,1,100,400,250,31.8"
    )
    assert summed(text, plot_area=None) == [10.18, 5.09]


@pytest.mark.parametrize(
    "header",
    [
        "No. Plot,Nama Jenis,Diameter (cm),Tinggi Total (m),Luas Plot (m2),Tahun",
        "Probefläche,Baumart,BHD [cm],Höhe [m],Fläche (m²),Jahr",
        "Nº da parcela,Nome científico,DAP (cm),Altura total (m),Área da parcela (m²),Ano",
        "ID_Parcela,Especie,Diámetro normal,Altura,Superficie (m2),Año",
        "N° placette,Essence,Diamètre (cm),Hauteur totale,Surface (m²),Année",
        "样地编号,树种名称,胸径/cm,树高/m,样地面积/m²,调查年度",
    ],
)
def test_columns_are_found_in_each_language(header):
    trees = frame(header + "\nA,Pinus,20,10,100,2019" * 2)
    result = clean_plots(trees, equation="0.01*D^2*H", unit="kg")
    assert result.frame.loc[1, ["agb_mg_ha", "survey_year"]].tolist() == pytest.approx([8, 2019])
    assert not result.plots.reading.unused


YEARS = "plot,year,tag,dbh\nA,2010,1,20\nA,2015,1,40\nB,2010,1,20\nB,,2,20"


def test_a_plot_is_summed_once_a_year():
    def rows(**settings):
        plots = clean_plots(frame(YEARS), **USUAL | settings).frame
        return plots[["plot_id", "survey_year", "agb_mg_ha"]].round(6).to_numpy().tolist()

    assert rows() == [["A", 2010, 4], ["A", 2015, 16], ["B", 2010, 8]]
    assert rows(exclude="year=2015") == [["A", 2010, 4], ["B", 2010, 8]]
    assert rows(plot_table=frame("plot,lon,lat\nA,1,2\nB,1,3")) == rows()
    visits = frame("plot,year\nA,2010\nA,2015\nB,2010\nB,2015")
    assert rows(plot_table=visits) == [*rows(), ["B", 2015, 0]]


def test_surveys_are_never_added_up():
    with pytest.raises(PlotError, match="--id PLOT,year"):
        summed("plot,year,dbh\nA,1,20\nA,2,40")
    twice = "plot,date,tag,dbh\nA,1/5/10,1,20\nA,1/5/15,1,40"
    with pytest.raises(PlotError, match="--id PLOT,date"):
        summed(twice)
    assert summed(twice, id="plot,date") == [4, 16]


@pytest.mark.parametrize("date", ["2019-06-30", "30.06.2019", "20190630", "43646", "2019年6月30日"])
def test_the_year_of_a_date(date):
    plots = clean_plots(frame(f"lon,lat,agb_t_ha,Date\n1,2,100,{date}")).frame
    assert plots["survey_year"].tolist() == [2019]


def test_a_survey_over_new_year_is_not_two():
    text = "plot,date,dbh\nA,2019-12-31,20\nA,2020-01-02,20"
    assert summed(text, **advice(text)[0]) == [4, 4]
    assert summed(text, survey_year=2019) == [8]


def test_a_plot_table_is_joined_on_the_values():
    text = "plot,dbh\n1,20\n1,20\n2,20"
    table = frame(
        "OBJECTID,station,lon,lat,note\n1,002,5,50,\n2,001,6,50,\n3,003,7,50,inaccessible"
    )
    plots = clean_plots(frame(text), plot_table=table, **USUAL).frame
    assert plots[["plot_id", "lon", "status"]].to_numpy().tolist() == [
        ["2", 5, "ok"],
        ["1", 6, "ok"],
        ["003", 7, "not surveyed"],
    ]
    table = table.rename(columns={"OBJECTID": "crew"})
    with pytest.raises(PlotError, match=r"crew, station .* --plot-key"):
        summed(text, plot_table=table)
    assert summed(text, plot_table=table, plot_key="station")[:2] == [4, 8]


@pytest.mark.parametrize(
    "table",
    [
        "family,genus,species,wood density\nFabaceae,Inga,alba,0.5\nFabaceae,Inga,alba,0.7\n"
        "Fabaceae,Inga,edulis,0.4\nFabaceae,Dipteryx,odorata,0.9",
        "Família,Espécie,Densidade (kg/m3)\nFabaceae,Inga alba,600\nFabaceae,Inga edulis L.,400\n"
        "Fabaceae,Dipteryx odorata,900",
    ],
)
def test_wood_density_falls_back_to_genus_family_and_plot(table, here):
    (here / "wd.csv").write_text(table, "utf-8")
    trees = frame(
        "plot,family,species,dbh\nA,Fabaceae,Inga alba (Sw.) Willd.,10\nA,Fabaceae,Inga sp.,10\n"
        "A,Fabaceae,Swartzia polyphylla,10\nA,,indet,10\nA,,Dipteryx,10"
    )
    result = clean_plots(trees, **USUAL | {"equation": "D*WD", "wood_density": "wd.csv"})
    assert result.trees["wood_density"].tolist() == pytest.approx([0.6, 0.5, 0.7, 0.675, 0.9])
    assert result.trees["wood_density_level"].tolist() == [
        "species",
        "genus",
        "family",
        "plot",
        "genus",
    ]
    assert "1 by species, 2 by genus, 1 by family, 1 by plot" in str(result.plots.reading)


def test_the_reading_is_shown():
    trees = frame("Placette,DHPcm,H,Nombre,origine\nA,20,15,3,semis\nA,20,15,1,rejet")
    assert str(clean_plots(trees, **USUAL).plots.reading) == (
        "Columns read as id: Placette; dbh: DHPcm [cm, by its name]; height: H [m, assumed]; "
        "stems: Nombre; area: 100 m2, as given.\nNot used: origine [rejet, semis]."
    )
    wide = clean_plots(trees.assign(**{f"note {n}": "a" for n in range(9)}), **USUAL).plots.reading
    assert wide.briefly().endswith("note 4 [a] and 4 more. `gee-agb plots` lists them.")
    assert str(wide).endswith("note 8 [a].")


def test_no_usable_plot_names_the_rows_and_the_cause():
    with pytest.raises(PlotError, match=r"plots A, B.*no diameter \(rows 2, 4\)"):
        summed("plot,dbh,species\nA,20,x\nA,,x\nB,20,x\nB,,x")


def test_the_column_behind_the_survey_year_is_not_called_unused(here):
    (here / "visits.csv").write_text(
        "plot_id,lon,lat,year,agb\na,112.1,27.1,2019,50\nb,112.2,27.2,2023,60\n"
    )
    clean_plots("visits.csv", out="clean.csv")
    assert "year" in pd.read_csv("clean.csv")
    assert "Not used" not in str(clean_plots("clean.csv").plots.reading)
