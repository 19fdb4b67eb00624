import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_agb.errors import OutputError
from gee_agb.tables.read import read_table
from gee_agb.tables.write import write_table


def cells_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_doubles_read_back_exactly_and_singles_are_shortest(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-30, 30, 20_000)
    values[:6] = [0.1, 0, np.nan, np.inf, 1e-3, 123456.7]
    frame = pd.DataFrame({"id": "a", "double": values, "single": values.astype("float32")})
    write_table(frame, tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(table["double"], frame["double"])
    np.testing.assert_array_equal(table["single"].astype("float32"), frame["single"])
    np.testing.assert_array_equal(
        table["single"], frame["single"].to_numpy().astype(str).astype(float)
    )
    assert cells_of(tmp_path / "t.csv")[1] == ["a", "0.1", "0.1"]


@given(st.lists(st.text("ab杉=+-@',;\"\n 07.", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_text_reads_back_and_is_never_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("text") / "t.csv"
    write_table(pd.DataFrame({"plot_id": texts, "=x": -1.5, "n": -2}), path)
    header, *rows = cells_of(path)
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows)
    assert (header[1], rows[0][1:]) == ("'=x", ["-1.5", "-2"])
    table = read_table(path)
    assert table["plot_id"].tolist() == texts
    assert (table["=x"] == -1.5).all()


def test_chinese_has_the_mark_that_excel_needs(tmp_path):
    write_table(pd.DataFrame({"type": ["杉木"], "n": [1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(tmp_path / "t.csv")["type"][0] == "杉木"


@pytest.mark.parametrize("name", ["plots.shp", "plots.xlsx"])
def test_csv_is_not_written_under_another_format_s_name(tmp_path, name):
    with pytest.raises(OutputError, match=r"\.csv"):
        write_table(pd.DataFrame({"n": [1]}), tmp_path / name)
