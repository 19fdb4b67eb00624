"""Tree lists, summed to plots."""

import io

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

from gee_agb.errors import PlotError
from gee_agb.steps.plots import clean_plots

FIR, PINE = 0.24352, 0.21562  # m³ at 20 cm and 15 m


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def summed(text, **settings):
    """Each plot's value. By default a tree is as many m³ as its diameter, on a hectare."""
    defaults = {"equation": "D", "unit": "m3", "plot_area": "1ha"}
    result = clean_plots(frame(text), **defaults | settings)
    return result.frame.set_index("plot_id")[result.plots.target].to_dict()


def test_a_gbk_list_in_gauss_kruger_to_stock_volume(tmp_path, cli):
    east, north = Transformer.from_crs(4490, 4497, always_xy=True).transform(111.5, 27.5)
    (tmp_path / "每木检尺.csv").write_text(
        "每木检尺记录表\n样地号,县,纵坐标,横坐标,树种,胸径(cm),树高(m),检尺类型,株数\n"
        f"007,会同县,{north},{east},杉木,20,15,保留木,4\n"
        ",,,,马尾松,20,15,保留木,4\n,,,,杉木,4.9,5,保留木,4\n,,,,檫木,30,20,枯立木,4\n"
        f"008,靖州县,{north + 900},{east},,,,,\n合计,,,,,74.9,,,\n",
        encoding="gbk",
    )
    flags = [
        "--crs",
        "cgcs2000",
        "--plot-area",
        "1亩",
        "--min-dbh",
        5,
        "--trees-out",
        tmp_path / "t.csv",
    ]
    ran = cli("plots", tmp_path / "每木检尺.csv", *flags, "--out", tmp_path / "p.csv", "--json")
    plots = pd.read_csv(tmp_path / "p.csv", dtype={"plot_id": str})
    assert plots["plot_id"].tolist() == ["007", "008"]
    assert plots["volume_m3_ha"].tolist() == pytest.approx([(FIR + PINE) * 15, 0], abs=1e-3)
    assert plots.loc[0, ["lon", "lat"]].tolist() == pytest.approx([111.5, 27.5], abs=1e-8)
    assert plots["县"].tolist() == ["会同县", "靖州县"]
    dropped = {"below the minimum diameter": [5], "dead": [6], "no tree": [7], "total or note": [8]}
    assert ran.json["accounts"][0] == {"of": "trees", "rows": 6, "kept": 2, "dropped": dropped}
    assert pd.read_csv(tmp_path / "t.csv")["row"].tolist() == [3, 4, 5, 6, 7, 8]


def test_an_unknown_species_is_named_until_it_is_assigned():
    trees = frame("plot,species,dbh,h\n1,杉木,20,15\n1,檫木,20,15\n1,檫木,20,15\n1,,20,15")
    with pytest.raises(PlotError, match=r"檫木 \(2, first in row 2\), unnamed \(1.*--equation"):
        clean_plots(trees, plot_area="1ha")
    result = clean_plots(trees, plot_area="1ha", equation=["檫木=马尾松", "unnamed=杉木"])
    assert result.frame["volume_m3_ha"][1] == pytest.approx(2 * FIR + 2 * PINE, abs=1e-4)


@pytest.mark.parametrize(
    ("dbh", "reason"),
    [
        ("", "no diameter"),
        ("-9999", "fill value for diameter"),
        ("2O", "unreadable diameter"),
        ("2000", "implausible diameter"),
        ("0", "implausible diameter"),
    ],
)
def test_a_missing_tree_value_is_not_zero(dbh, reason):
    trees = frame(f"plot,species,dbh\na,x,10\na,x,{dbh}\nb,x,20\nb,x,21")
    plots = clean_plots(trees, equation="D", unit="m3", plot_area="1ha").frame
    assert plots["status"].tolist() == [f"tree in row 2: {reason}", "ok"]
    assert np.isnan(plots["volume_m3_ha"][1])


def test_a_species_code_is_not_taken_for_a_formula_s_left_side():
    assert summed("plot,species,dbh\na,W,10\na,P,10", equation=["V = D", "W=3*D"]) == {"a": 40}


def test_one_tree_and_treeless_plots():
    values = summed("plot,species,dbh\na,x,10\nb,,\nc,x,0\nd,x,\ne,no trees,")
    assert values == pytest.approx({"a": 10, "b": 0, "c": 0, "d": np.nan, "e": 0}, nan_ok=True)


def test_a_plot_table_gives_places_areas_and_treeless_plots():
    sites = frame("Plot,lon,lat,area (ha),forest type\n007,111,27,0.5,fir\n008,112,28,1,gap")
    options = {"equation": "D", "unit": "m3", "plot_table": sites}
    result = clean_plots(frame("plot,dbh,county\n7,10,Huitong\n7,20,Huitong"), **options)
    assert result.frame["county"][1] == "Huitong"
    assert result.frame[["lon", "volume_m3_ha", "trees"]].to_numpy().tolist() == [
        [111, 60, 2],
        [112, 0, 0],
    ]
    assert result.statistics["type"].tolist() == ["fir", "gap", "all plots"]
    assert len(clean_plots(frame("plot,dbh\n7.0,10\n8.0,20"), **options).frame) == 2
    with pytest.raises(PlotError, match="not in --plot-table: 9"):
        clean_plots(frame("plot,dbh\n7,10\n9,20"), **options)


def test_nested_plots_tallies_and_exclusions():
    nested = "plot,dbh,area_m2,origin\na,30,1000,wild\na,6,100,wild\na,20,1000,planted"
    assert summed(nested, plot_area=None, exclude="origin=Planted") == {"a": 300 + 600}
    assert summed("plot,dbh,株数\na,10,3\na,12,2") == {"a": 54}
    assert summed("plot,dbh,株数\na,10,3\nb,12,2") == {"a": 30, "b": 24}
    assert summed("plot,dbh,株数\na,10,2\na,12,2") == {"a": 22}


def test_subplots_are_averaged_and_absent_ones_are_a_question():
    text = "plot,sub,dbh\na,1,10\na,1,10\na,2,40\nb,1,30"
    with pytest.raises(PlotError, match="--subplots"):
        summed(text, subplot="sub")
    assert summed(text, subplot="sub", subplots=1) == {"a": 30, "b": 30}
    assert summed(text, subplot="sub", subplots=4) == {"a": 15, "b": 7.5}


def test_units_of_diameter_and_height():
    assert summed("plot,DBH (mm),height_ft\na,200,50", equation="D*H") == {
        "a": pytest.approx(304.8)
    }
    with pytest.raises(PlotError, match="--dbh-unit"):
        summed("plot,dbh\na,200\na,180")
    assert summed("plot,dbh\na,200\na,180", dbh_unit="mm") == {"a": 38}


@pytest.mark.parametrize(
    ("dbh", "height"),
    [
        ("dbh.in", "Height.ft."),
        ("DBHin", "HtFt"),
        ("DBH (in.)", "H-feet"),
        ("Diameter at 4.5 ft (inches)", "height_ft_2018"),
        ("dbh in inches", "height in feet"),
    ],
)
def test_any_spelling_of_inches_and_feet(dbh, height):
    values = summed(f"plot,{dbh},{height}\na,10,25", equation="D*H", dbh=dbh, height=height)
    assert values == {"a": pytest.approx(25.4 * 7.62)}


@pytest.mark.parametrize("dbh", ["dbh in 2018", "D1.3m", "D (1.3 m)", "dbh in cm", "胸径（厘米）"])
def test_what_is_no_unit_of_a_diameter(dbh):
    assert summed(f"plot,{dbh}\na,10", dbh=dbh) == {"a": 10}


def test_unnamed_inches_and_feet_are_a_question():
    text = "plot,DIA,HT\na,9,55\na,11,60"
    with pytest.raises(PlotError, match="--dbh-unit in --height-unit ft"):
        summed(text)
    assert summed(text, dbh_unit="in", height_unit="ft") == {"a": pytest.approx(50.8)}


OFFSETS = np.array([(0, 0), (12.4, -12.4), (-12.6, 0), (3, 14)])


@pytest.mark.parametrize("form", ["offsets", "corner", "polar", "grid", "degrees"])
def test_clipping_to_the_25_m_square(form):
    centre = np.array([500_000, 3_000_000])
    to_degrees = Transformer.from_crs(32649, 4326, always_xy=True).transform
    a, b = {
        "offsets": OFFSETS.T,
        "corner": OFFSETS.T + 15,
        "polar": (np.degrees(np.arctan2(*OFFSETS.T)), np.hypot(*OFFSETS.T)),
        "grid": (OFFSETS + centre).T,
        "degrees": to_degrees(*(OFFSETS + centre).T),
    }[form]
    trees = pd.DataFrame(
        {"plot": 1, "x": centre[0], "y": centre[1], "dbh": [1, 2, 4, 8], "a": a, "b": b}
    )
    where = {"tree_polar": "a,b"} if form == "polar" else {"tree_x": "a", "tree_y": "b"}
    where["plot_centre"] = "15,15" if form == "corner" else None
    result = clean_plots(trees, crs=32649, equation="D", unit="m3", clip_square=25, **where)
    assert result.frame["volume_m3_ha"][1] == pytest.approx(3 / 0.0625)
    assert result.accounts[0].dropped == {"outside the square": [3, 4]}


def test_corners_that_were_not_surveyed_do_not_count_as_empty():
    east, north = np.meshgrid(*[np.linspace(-12.495, 12.495, 2500)] * 2)
    surveyed_ha = (np.hypot(east, north) <= 15).mean() * 0.0625
    clip = {"clip_square": 25, "tree_x": "a", "tree_y": "b", "surveyed_radius": 15}
    assert summed("plot,dbh,a,b\n1,10,1,-1", **clip)["1"] == pytest.approx(10 / surveyed_ha, 1e-4)
    a, b = np.random.default_rng(0).uniform(-15, 15, (2, 200))
    trees = pd.DataFrame({"plot": 1, "dbh": 1, "a": a, "b": b})
    clip |= {"equation": "D/100", "unit": "m3", "surveyed_radius": None}
    clean_plots(trees, **clip)
    with pytest.raises(PlotError, match=r"5% too low.*--surveyed-radius 15\."):
        clean_plots(trees[np.hypot(a, b) < 15], **clip)


def test_a_stem_map_is_not_taken_for_degrees():
    trees = frame("plot,dbh,x,y\na,10,2.4,4.2\na,12,16.5,2.5")
    assert clean_plots(trees, equation="D", unit="m3", plot_area="1ha").frame["lon"].isna().all()


def test_an_id_used_in_two_places_is_no_plot():
    trees = frame("plot,dbh,lon,lat\na,10,111,27\na,12,112,27\nb,10,111,28")
    plots = clean_plots(trees, equation="D", unit="m3", plot_area="1ha").frame
    assert plots["status"].tolist() == ["trees far apart", "ok"]


def test_slash_pine_warns_where_its_volume_falls_with_height(caplog):
    summed("plot,species,dbh,h\na,湿地松,10,13.5\na,湿地松,10,14.5", equation="hunan")
    assert "outside its range for the trees in row 2." in caplog.text
    slender = frame("plot,species,dbh,h\na,湿地松,10,18\na,湿地松,10,18")
    with pytest.raises(PlotError, match='"湿地松=Pinus massoniana"'):
        clean_plots(slender, plot_area="1ha")
    mended = clean_plots(slender, plot_area="1ha", equation="湿地松=Pinus massoniana").frame
    assert mended["volume_m3_ha"][1] == pytest.approx(
        2 * 6.2341803e-5 * 10**1.8551497 * 18**0.95682492
    )


def test_repeated_tree_numbers_are_named(caplog):
    text = "plot,tree no,dbh,status\na,1,10,L\na,1,10,进界木\na,2,10,枯立木\nb,1,10,"
    assert summed(text) == {"a": 20, "b": 10}
    assert "further stems: row 2." in caplog.text


@pytest.mark.parametrize(("usual", "other"), [("L", "D"), ("", "D"), ("1", "2"), ("L", "枯梢")])
def test_a_condition_that_may_mean_dead_is_a_question(usual, other):
    text = f"plot,dbh,status,origin\na,10,{usual},wild\na,20,{other},wild\na,40,{usual},planted"
    for exclude in (None, "origin=planted"):
        with pytest.raises(PlotError, match=rf"marked .*{other} in 'status'.*--exclude"):
            summed(text, exclude=exclude)
    assert summed(text, exclude=f"status={other}") == {"a": 50}
    assert summed(text, exclude="status=") == {"a": 70}


def test_wood_density_gaps_take_the_plot_s_mean():
    assert summed("plot,dbh,WD\na,10,400\na,10,600\na,10,", equation="D*WD") == {"a": 15}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("plot,species,dbh,h\n1,杉木,20,15\n1,毛竹,9,12", {}, "volume and biomass"),
        ("plot,species,dbh,h,lon,lat\n1,Quercus,20,15,-71,44", {"tree_list": True}, "for China"),
        ("plot,species,dbh\n1,杉木,20\n1,杉木,22", {}, "--height"),
        ("plot,dbh,h\n1,20,15", {"equation": "chave2014"}, "--wood-density"),
        ("plot,dbh\n1,20", {"equation": "a*D^b", "unit": "kg"}, "coefficient"),
        ("plot,dbh\n1,20", {"equation": "1000*D^2", "unit": "t"}, "more than a forest"),
        ("plot,dbh,agb\n1,20,90\n1,20,90", {}, "--target"),
        ("plot,dbh,agb\n1,20,90\n1,20,90", {"target": "agb"}, "--unit"),
        ("plot,dbh\n1,20\n1,20\n,20\n2,20", {"equation": "D", "unit": "kg"}, "no plot id in row 3"),
        ("plot,dbh\na,20\nA,20", {"equation": "D", "unit": "kg"}, "a, A"),
        ("id,dbh" + "".join(f"\n{n},20" for n in range(9)), {"equation": "D"}, "identifies trees"),
        ("plot,census,dbh\n1,1,20\n1,2,22", {"equation": "D"}, "--id PLOT,census"),
        ("plot,dbh\n1,20", {"equation": "D", "unit": "kg", "plot_area": None}, "--plot-area"),
    ],
)
def test_what_a_tree_list_leaves_open(text, settings, message):
    with pytest.raises(PlotError, match=message):
        clean_plots(frame(text), **{"plot_area": "1ha"} | settings)
