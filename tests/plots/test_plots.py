import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.tables.write import write_table


def table(target, *values):
    rows = (f"P{at},111.{at + 1},27.5,{value}\n" for at, value in enumerate(values))
    return f"plot,lon,lat,{target}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "value", "settings", "name", "expected"),
    [
        ("AGB (t/ha)", 120, {}, "agb_mg_ha", 120),
        ("Biomass Mg ha⁻¹", 120, {}, "agb_mg_ha", 120),
        ("生物量（t·hm-2）", 120, {}, "agb_mg_ha", 120),
        ("biomass_kg_per_ha", 120_000, {}, "agb_mg_ha", 120),
        ("agb kg/m2", 12, {}, "agb_mg_ha", 120),
        ("agb", 120_000, {"unit": "kg/ha"}, "agb_mg_ha", 120),
        ("agb", 120, {}, "agb_mg_ha", 120),
        ("蓄积量", 120, {}, "volume_m3_ha", 120),
        ("蓄积量(m³/亩)", 8, {}, "volume_m3_ha", 120),
        ("每亩蓄积(立方米)", 8, {}, "volume_m3_ha", 120),
        ("公顷蓄积(m3)", 120, {}, "volume_m3_ha", 120),
        ("v", 8, {"unit": "m3/mu", "target": "V"}, "volume_m3_ha", 120),
        ("Vt (m^3/ha)", 120, {}, "volume_m3_ha", 120),
        ("样地蓄积/m3", 8, {"plot_area": "1亩"}, "volume_m3_ha", 120),
        ("agb (kg)", 4800, {"plot_area": "400"}, "agb_mg_ha", 120),
        ("agb_t,plot_area_ha", "4.8,0.04", {}, "agb_mg_ha", 120),
        ("agb_t,size", "4.8,0.04", {"plot_area": "size", "area_unit": "ha"}, "agb_mg_ha", 120),
        ("agb_t,plot area (sq ft)", "4.8,4305.5642", {}, "agb_mg_ha", 120),
        ("agb (10³ kg/ha)", 120, {"unit": "t/ha"}, "agb_mg_ha", 120),
        ("agb 2010 t/ha", 120, {}, "agb_mg_ha", 120),
        ("agb (kg)", 4800, {"plot_area": "400m2", "area_unit": "mu"}, "agb_mg_ha", 120),
        ("agb_se,agb", "3,120", {}, "agb_mg_ha", 120),
        ("agb", 0.5, {"unit": "none"}, "agb", 0.5),
    ],
)
def test_units(plots, header, value, settings, name, expected):
    read = plots(table(header, value), **settings)
    assert read.target == name
    assert read.frame[name][2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("header", "value", "settings", "flag"),
    [
        ("agb", 120_000, {}, "--unit"),
        ("agb", 4.8, {}, "--unit"),
        ("蓄积量", 12, {}, "--unit"),
        ("agb", 120, {"plot_area": "400m2"}, "--unit"),
        ("agb,plot area", "12,667", {}, "--unit"),
        ("亩蓄积", 12, {}, "--unit"),
        ("agb (10³ kg/ha)", 120, {}, "--unit"),
        ("agb (1000 kg/ha)", 120, {}, "--unit"),
        ("蓄积量(0.1立方米/公顷)", 1200, {}, "--unit"),
        ("agb (lb/rod)", 120, {}, "--unit"),
        ("agb (t/ha)", 120_000, {}, "--unit"),
        ("agb (kg)", 4800, {}, "--plot-area"),
        ("agb (kg),area", "4800,0.04", {}, "--area-unit"),
        ("agb (kg)", 4800, {"plot_area": "1"}, "1ha, 1mu"),
        ("agb,volume", "120,150", {}, "--target"),
        ("stuff", 120, {}, "--target"),
        ("agb", "high", {}, "holds no numbers"),
        ("agb", 120, {"unit": "bushels"}, "not a unit"),
    ],
)
def test_what_is_left_open_names_its_flag(plots, header, value, settings, flag):
    with pytest.raises(PlotError, match=flag):
        plots(table(header, value), **settings)


def test_bad_values_are_named_by_row_and_zero_is_kept(plots, caplog):
    values = [0, 80, 90, 100, -9999, 9999, 999, "inf", "", "12?", -3, 5000]
    frame = plots(table("agb (t/ha)", *values)).frame
    assert frame["status"].tolist() == [
        *["ok"] * 4,
        *["fill value"] * 4,
        *("no value", "unreadable value", "negative value", "implausibly large value"),
    ]
    assert frame["agb_mg_ha"].dropna().tolist() == [0, 80, 90, 100]
    assert "fill value: rows 6, 7, 8, 9" in caplog.text


def test_fill_values_in_other_columns_are_missing(plots):
    frame = plots(table("agb,nir", "50,-9999", "60,9999", "70,-3.4e38")).frame
    assert frame["nir"].isna().tolist() == [True, False, True]


REPEATS = table("agb", 50, 60, 70, 80) + "P0,111.1,27.5,50\nP1,111.2,27.5,65\nTotal,,,375\nBy: Li\n"


def test_repeats_count_once_and_clashing_ids_not_at_all(plots):
    frame = plots(REPEATS).frame
    assert frame["status"].tolist() == [
        *("ok", "duplicate id", "ok", "ok", "repeats an earlier row", "duplicate id"),
        *["total or note"] * 2,
    ]
    assert frame["agb_mg_ha"].dropna().tolist() == [50, 70, 80]


def test_ids_that_mostly_repeat_are_a_question(plots):
    rows = (f"{site},{plot},111.{site}{plot},27,50\n" for site in range(4) for plot in (1, 2))
    text = "site,plot,lon,lat,agb\n" + "".join(rows)
    with pytest.raises(PlotError, match="--id site,plot"):
        plots(text)
    frame = plots(text, id="site,plot").frame
    assert frame["plot_id"].tolist()[:3] == ["0-1", "0-2", "1-1"]
    assert "site" in frame
    assert len(plots(text, need_location=False).kept) == 8


@pytest.mark.parametrize("text", [REPEATS, table("agb,note", "50,=1+1", "-9999,杉木", "0,")])
def test_our_own_output_reads_back_unchanged(plots, tmp_path, text):
    first = plots(text).frame
    write_table(first, tmp_path / "clean.csv")
    pd.testing.assert_frame_equal(read_plots(tmp_path / "clean.csv", PlotSettings()).frame, first)
    with pytest.raises(PlotError, match="already in Mg/ha"):
        read_plots(tmp_path / "clean.csv", PlotSettings(unit="kg/ha"))


def test_our_status_is_kept_and_the_user_s_is_not_mistaken_for_it(plots):
    text = "plot_id,lon,lat,agb_mg_ha,status,kind\na,1,2,30,{},pine\nb,1,3,40,{},oak\n"
    statuses = ["ok", "outside the imagery"]
    assert plots(text.format(*statuses)).frame["status"].tolist() == statuses
    sampled = text.replace("kind", "valid_fraction").format(*["outside the region"] * 2)
    assert plots(sampled).kept.empty
    frame = plots(text.format("live", "dead")).frame
    assert frame["status"].tolist() == ["ok", "ok"]
    assert frame["status_in_file"].tolist() == ["live", "dead"]
    assert "kind" not in frame


def test_what_is_not_needed_costs_no_row(plots):
    read = plots("x,y,volume\n181072,333611,5\n181025,333558,6\n", False, target="volume")
    assert (read.target, read.unit) == ("volume", None)
    assert read.frame.columns.tolist() == ["plot_id", "lon", "lat", "volume", "status", "x", "y"]
    assert len(read.kept) == 2
    assert plots("x,y\n1,2\n3,4\n", False, target="y").frame["x"].tolist() == [1, 3]
    assert len(plots(table("agb_mg_ha", 50, ""), need_target=False).kept) == 2


def test_earth_engine_export(plots):
    geo = '"{""geodesic"":false,""type"":""Point"",""coordinates"":[111.5,27.25]}"'
    none = '"{""type"":""MultiPoint"",""coordinates"":[]}"'
    frame = plots(f"system:index,agbd,B4,.geo\n00_0,50,0.1,{geo}\n01_0,60,0.2,{none}\n").frame
    assert frame.loc[2].tolist() == ["00_0", 111.5, 27.25, 50, "ok", 0.1]
    assert frame["status"][3] == "no coordinates"


def test_a_raw_gedi_table_is_filtered_even_as_plots(plots):
    assert len(plots(table("agbd,l4_quality_flag", "50,1", "60,0")).kept) == 1


@pytest.mark.parametrize("name", ["plots.shp", "plots.gpkg", "plots.geojson"])
def test_polygons_give_their_area_and_survive_csv(tmp_path, name):
    squares = [shapely.box(500_000, y, 500_020, y + 20) for y in (3_000_000, 3_001_000)]
    gpd.GeoDataFrame({"agb_kg": [4000, 8000]}, geometry=squares, crs=32649).to_file(tmp_path / name)
    first = read_plots(tmp_path / name, PlotSettings())
    np.testing.assert_allclose(first.frame["agb_mg_ha"], np.array([100, 200]) * 0.9996**2, 1e-6)
    write_table(first.frame, tmp_path / "clean.csv")
    again = read_plots(tmp_path / "clean.csv", PlotSettings())
    assert shapely.equals_exact(again.polygons, first.polygons, 0).all()
    assert again.frame.to_dict("list") == first.frame.to_dict("list")
    assert shapely.contains_xy(again.polygons, again.frame["lon"], again.frame["lat"]).all()


def test_a_bow_tie_is_the_square_of_its_corners():
    tie = shapely.Polygon([(111, 27), (111.001, 27.001), (111.001, 27), (111, 27.001)])
    read = read_plots(gpd.GeoDataFrame({"agb": [50]}, geometry=[tie], crs=4326), PlotSettings())
    assert read.polygons[0].equals(shapely.box(111, 27, 111.001, 27.001))


def test_shapes_that_are_no_plots():
    shapes = [shapely.Point(111, 27), shapely.LineString([(111, 27), (112, 27)]), None]
    read = read_plots(
        gpd.GeoDataFrame({"agb": 50}, [0, 1, 2], geometry=shapes, crs=4326), PlotSettings()
    )
    assert read.frame["status"].tolist() == ["ok", "not a point or polygon", "no coordinates"]
    assert read.polygons is None


def test_shapes_that_are_all_malformed_are_named(file):
    point = '{"type": "Point", "coordinates": ["111", "27"]}'
    path = file(
        f'{{"type": "Feature", "properties": {{"agb": 50}}, "geometry": {point}}}', "a.json"
    )
    with pytest.raises(PlotError, match="shapes are all missing or malformed"):
        read_plots(path, PlotSettings())
