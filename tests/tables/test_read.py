import re
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest

from gee_agb.errors import PlotError
from gee_agb.geo.vectors import read_vector
from gee_agb.tables import parse
from gee_agb.tables.cells import numbers
from gee_agb.tables.read import find_column, read_table
from gee_agb.tables.settings import TableSettings

CLEAN = "plot_id,lon,lat,agb,type\n007,111.25,27.5,1200.5,fir\n008,111.75,-27.125,0,oak\n"
EXPECTED = {
    "plot_id": ["007", "008"],
    "lon": [111.25, 111.75],
    "lat": [27.5, -27.125],
    "agb": [1200.5, 0],
    "type": ["fir", "oak"],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
CHINESE = "样地号,经度,纬度,蓄积量,森林类型\n1,111.5,27.5,120,杉木林\n2,111.6,27.6,80,针阔混交林\n"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SEMICOLONS, id="decimal commas"),
        pytest.param(SEMICOLONS.replace("1200", "1.200"), id="thousands points"),
        pytest.param(SEMICOLONS.replace("1200", "1\xa0200"), id="thousands spaces"),
        pytest.param(CLEAN.replace("1200.5", '"1,200.5"'), id="thousands commas"),
        pytest.param(re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN), id="quoted decimal commas"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", "   "), id="spaces"),
        pytest.param(CLEAN.replace(",", " , "), id="padding"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="Windows"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old Mac"),
        pytest.param(CLEAN.replace("\n", "\r\r\n"), id="Windows twice"),
        pytest.param(CLEAN + "\x1a", id="DOS"),
        pytest.param("\ufeff" + CLEAN.replace("plot_id", '"plot_id"'), id="a mark, then a quote"),
        pytest.param(CLEAN.replace("-27.125", "(27.125)"), id="accountants' negatives"),
        pytest.param(CLEAN.replace("-27.125", "27.125-"), id="a minus behind"),
        pytest.param(SEMICOLONS.replace("-27,125", "（27,125）"), id="those in full width"),
        pytest.param(CLEAN.replace("007", "(1),(2),(3),(4),(5)\n007"), id="numbered columns"),
        pytest.param("Survey of 2018, spring\nTeam:,Li\n\n" + CLEAN, id="titles"),
        pytest.param("sep=;\n" + SEMICOLONS, id="Excel's hint"),
        pytest.param(CLEAN.replace("\n", ",,\n,,,,,,\n"), id="empty rows and columns"),
        pytest.param(CLEAN.replace("oak", "oak,,,"), id="one row's trailing commas"),
        pytest.param(CLEAN.replace("\n008", "\n-,-,-,-,-\n008"), id="a row of dashes"),
        pytest.param(CLEAN.replace("008", "plot_id,lon,lat,agb,type\n008"), id="header twice"),
        pytest.param(CLEAN.replace("-", "−").replace("111.25", "１１１．２５"), id="typography"),
    ],
)
def test_untidy_text_reads_as_clean(file, text):
    assert read_table(file(text)).to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "gb18030"])
def test_chinese_in_each_encoding_and_in_the_path(file, encoding):
    table = read_table(file(CHINESE, "湖南 样地.csv", encoding))
    assert table["森林类型"].tolist() == ["杉木林", "针阔混交林"]
    assert table["样地号"].tolist() == ["1", "2"]


def test_a_few_symbols_do_not_pass_for_cp1252(file):
    rows = [(-71.48818, 44.54959, 400.0), (-71.04954, 44.02756, 1000.5)] * 2
    text = "".join(f"P0{at},{lon},{lat},{area}\n" for at, (lon, lat, area) in enumerate(rows))
    table = read_table(file("plot_id,lon,lat,area (m2)\n" + text.replace("-", "−")))
    assert table["lon"].tolist() == [row[0] for row in rows]


def test_a_long_file_that_starts_as_ascii(file):
    text = "id,h,note\n" + "a,1.5,\n" * 50_000 + "b,2.5,针阔混交林\n"
    assert read_table(file(text))["note"].iloc[-1] == "针阔混交林"


@pytest.mark.parametrize("rows", [0, 3, 300])
def test_utf_8_with_a_single_accent(file, rows):
    text = "id,site\n1,Guë\n" + "2,aB_cD<>\n" * rows
    assert read_table(file(text))["site"][2] == "Guë"


@pytest.mark.parametrize("word", ["Año", "Höhe", "Área", "Ação"])
def test_cp1252_with_a_single_word_is_not_chinese(file, word):
    assert word in read_table(file(f"plot,agb,{word}\n1,50,2019\n", encoding="cp1252"))


def test_cp1252_and_a_declared_encoding(file):
    text = "id,Província,agb\n1,Zambézia,3.5\n2,Manica,4\n"
    assert read_table(file(text, encoding="cp1252"))["Província"][2] == "Zambézia"
    russian = file("id,лес\n1,ель\n2,сосна\n", encoding="cp1251")
    assert read_table(russian, TableSettings(encoding="cp1251"))["лес"][3] == "сосна"
    with pytest.raises(PlotError, match="--encoding"):
        read_table(russian, TableSettings(encoding="utf-8"))


def test_the_index_is_the_row_that_a_spreadsheet_shows(file):
    table = read_table(file('Title\n\nid,agb,note\n1,5,"two\nlines"\n\n2,6,\n'))
    assert table.index.tolist() == [4, 6]


def test_ids_and_codes_stay_text(file):
    text = "shot_number,county,plot,n\n19640119100108615,043,7,1\n19640119100108616,110,,2\n"
    table = read_table(file(text))
    assert table.loc[2].tolist() == ["19640119100108615", "043", "7", 1]


def test_marks_for_missing_are_missing_only_among_numbers(file):
    table = read_table(file("id,h,code\nNA,NA,EU\n2,3.5,NA\n3,#DIV/0!,AS\n4,无,AS\n"))
    assert table["h"].isna().tolist() == [True, False, True, True]
    assert table["id"][2] == table["code"][3] == "NA"


def test_text_far_down_a_column_of_numbers_loses_no_number(file):
    column = read_table(file("id,h\n" + "a,1.50\n" * 300 + "b,broken\n"))["h"]
    assert numbers(column).sum() == 450
    assert column.iloc[-1] == "broken"


def test_only_an_unsigned_number_in_brackets_is_negative(file):
    texts = ['"(1,234.5)"', "( 2 )", "(-3)", "(4", "()", "(5) (6)"]
    column = read_table(file("id,v\n" + "".join(f"a,{text}\n" for text in texts)))["v"]
    np.testing.assert_array_equal(numbers(column), [-1234.5, -2, *[np.nan] * 4])


@pytest.mark.parametrize("zero", ["-0", "-00", '"-0"', " -0 "])
def test_minus_zero_keeps_its_sign_in_any_column(file, zero):
    table = read_table(file(f"a,id,b,c\n1,x,1,0\n{zero},-0,{zero},{zero}"))
    assert np.signbit(table[["a", "b", "c"]]).to_numpy().tolist() == [[False] * 3, [True] * 3]
    assert table["id"][3] == "-0"


def test_units_below_the_names_or_in_the_cells_join_the_names(file):
    table = read_table(file("plot,坐标,,agb\n,X,Y,kg/ha\n1,3012345,19512345,5\n"))
    assert table.columns.tolist() == ["plot", "坐标 X", "Y", "agb (kg/ha)"]
    table = read_table(file("plot,dbh\n1,125 mm\n1,90mm\n1,\n"))
    assert table["dbh (mm)"].tolist()[:2] == [125, 90]


def test_names_that_are_numbers_or_blank(file):
    assert read_table(file("id,agb,1,2,3\na,5,6,7,8\n")).columns.tolist() == ["id", "agb", *"123"]
    table = read_table(file(",a,b,c\nx,NA,NA,1\ny,1,2,3\nz,1,2,3\n"))
    assert table.columns.tolist() == ["column_1", "a", "b", "c"]
    assert len(table) == 3


def test_an_ambiguous_number_asks_for_its_mark(file):
    path = file("id\tagb\n1\t1,234\n2\t56\n3\tlost\n")
    with pytest.raises(PlotError, match=r"Row 2.*1,234 could be 1234 or 1.234.*--decimal"):
        numbers(read_table(path)["agb"])
    for mark, value in (("point", 1234), ("comma", 1.234)):
        assert numbers(read_table(path, TableSettings(decimal=mark))["agb"])[2] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,agb\n", "no rows"),
        ("1,111.5,27.5\n2,111.6,27.6\n", "no row of column names"),
        ("id,agb\n1,12.5\n2,13,5\n", "row 3 has more cells"),
        ("id,agb\n" + "1,12.5\n" * 200 + "2,13,5\n", "row 202 has more cells"),
        ('id,agb\n1,2\n"2,3\n', "quotation mark"),
        ("PK\x03\x04 cut short", "damaged"),
    ],
)
def test_broken_files_say_what_is_wrong(file, text, message):
    with pytest.raises(PlotError, match=message):
        read_table(file(text))


def test_find_column(file):
    table = read_table(file("id, AGB (t/ha) ,h,h\n1,2,3,4\n"))
    assert find_column(table, "agb", "--target") == "AGB (t/ha)"
    with pytest.raises(PlotError, match=r"--target.*Did you mean 'AGB \(t/ha\)'"):
        find_column(table, "ABG (t/ha)", "--target")
    with pytest.raises(PlotError, match=r"could be h \[3\], h \[4\]"):
        find_column(table, "h", "--height")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_with_titles_notes_and_typed_numbers(tmp_path):
    rows = [["Survey"], [], [None, "plot", "agb"], [None, 7, 1.234], [None, "007", "12,5"]]
    table = read_table(workbook(tmp_path / "a.xlsx", notes=[["By Li"]], data=rows))
    assert table.to_dict("index") == {
        4: {"plot": "7", "agb": 1.234},
        5: {"plot": "007", "agb": 12.5},
    }


def test_two_sheets_with_tables_ask_which(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[["id", "v"], [1, 2]], new=[["id", "v"], [1, 3]])
    with pytest.raises(PlotError, match=r"'old', 'new'.*--sheet"):
        read_table(path)
    assert [read_table(path, TableSettings(sheet=s))["v"][2] for s in ("NEW", "1")] == [3, 2]


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(parse, "MAX_BYTES", 2**20)
    path = tmp_path / "big.xlsx"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 2**21)
    assert path.stat().st_size < 10_000
    with pytest.raises(PlotError, match="unpacks to"):
        read_table(path)


def test_a_stray_value_in_the_far_corner_is_refused_but_formatting_is_not(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["id", "v"], [1, 2]])
    book = openpyxl.load_workbook(path)
    book["data"]["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert len(read_table(path)) == 1
    book["data"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(PlotError, match="values far from the table"):
        read_table(path)


def test_a_frame_is_tidied_and_left_unchanged():
    frame = pd.DataFrame({" Plot ": [1.0, 2.0], "agb": ["1,5", "NA"], "n": pd.array([1, None])})
    before = frame.copy()
    table = read_table(frame.set_index(" Plot "))
    assert table.loc[1].tolist() == ["1", 1.5, 1]
    pd.testing.assert_frame_equal(frame, before)


@pytest.fixture
def points():
    attributes = {"样地号": ["007", "008"], "森林类型": ["杉木林", "针阔混交林"]}
    return gpd.GeoDataFrame(attributes, geometry=gpd.points_from_xy([111, 112], [27, 28]), crs=4326)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_shapefile_without_its_cpg(tmp_path, points, encoding):
    points.rename(columns={"森林类型": "类型"}).to_file(tmp_path / "a.shp", encoding=encoding)
    (tmp_path / "a.cpg").unlink(missing_ok=True)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, part.name)
    for name in ("a.shp", "a.dbf", "all.zip"):
        for settings in (TableSettings(), TableSettings(encoding=encoding)):
            assert read_table(tmp_path / name, settings)["类型"].tolist() == [
                "杉木林",
                "针阔混交林",
            ]


def test_a_plain_shapefile_without_its_cpg(tmp_path, points):
    points[["geometry"]].assign(type=["fir", "oak"]).to_file(tmp_path / "a.shp")
    (tmp_path / "a.cpg").unlink()
    assert read_table(tmp_path / "a.shp")["type"].tolist() == ["fir", "oak"]


def test_vector_files_that_cannot_be_used(tmp_path, points, file):
    points[["geometry"]].to_file(tmp_path / "a.shp")
    (tmp_path / "a.prj").unlink()
    with pytest.raises(PlotError, match="does not state its coordinate system"):
        read_vector(tmp_path / "a.shp")
    (tmp_path / "a.shx").unlink()
    with pytest.raises(PlotError, match=r"\.shx"):
        read_vector(tmp_path / "a.shp")
    with pytest.raises(PlotError, match="as a vector file"):
        read_vector(file(points.to_json()[:-30], "cut.geojson"))
    with pytest.raises(PlotError, match="Only 1 of the 2 features"):
        read_vector(file(points.to_json().replace('"Feature"', '"feature"', 1), "typo.geojson"))
    with pytest.raises(PlotError, match="not longitudes"):
        read_vector(points.to_crs(32649).set_crs(4326, allow_override=True))


def test_geopackage_layers(tmp_path, points):
    points.to_file(tmp_path / "a.gpkg", layer="plots")
    points.head(1).to_file(tmp_path / "a.gpkg", layer="pilot")
    with pytest.raises(PlotError, match="--sheet"):
        read_table(tmp_path / "a.gpkg")
    table = read_table(tmp_path / "a.gpkg", TableSettings(sheet="plots"))
    assert table["样地号"].tolist() == ["007", "008"]
    assert np.array_equal(table.geometry.x, [111, 112])
