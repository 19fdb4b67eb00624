"""The `plots` command on plot files."""

import pandas as pd
import pytest
from matplotlib.text import Text

from gee_agb.errors import OutputError, PlotError, SettingError
from gee_agb.report.style import new_figure, save_figure
from gee_agb.steps.plots import clean_plots

TEXT = (  # GBK has no ³, so Excel writes m?
    "样地号,经度,纬度,蓄积量(m?/亩),森林类型\n"
    "1,111.5,27.5,8,杉木林\n2,111.6,27.6,10,杉木林\n3,111.7,27.7,0,$\\灌木$\n"
    "4,111.8,27.8,-9999,杉木林\n5,120.1,30.2,6,杉木林\n"
)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "样地.csv").write_text(TEXT, encoding="gbk")
    return tmp_path / "样地.csv"


@pytest.mark.usefixtures("pictures")
def test_the_account_statistics_and_picture(cli, path, tmp_path):
    text = cli("plots", path, "--region", "hunan", "--out", tmp_path / "out.csv").out
    assert "Kept 3 of 5 plots." in text
    assert "fill value: row 5" in text
    assert "outside the region: row 6" in text
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    again = cli("plots", tmp_path / "out.csv", "--json").json
    assert again["accounts"][0]["dropped"] == {"fill value": [5], "outside the region": [6]}
    means = {row["type"]: (row["n"], row["mean"]) for row in again["statistics"]}
    assert means == {"杉木林": (2, 135), "$\\灌木$": (1, 0), "all plots": (3, 90)}


def test_a_failure_destroys_nothing(path, tmp_path):
    with pytest.raises(OutputError, match="is an input"):
        clean_plots(path, out=path)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(PlotError, match="No plot lies in qilian"):
        clean_plots(path, out=tmp_path / "out.csv", region="qilian")
    with pytest.raises(SettingError, match="Did you mean 'target'"):
        clean_plots(path, out=tmp_path / "out.csv", tagret="x")
    assert (path.read_text("gbk"), (tmp_path / "out.csv").read_text()) == (TEXT, "earlier")


def test_plots_without_coordinates_must_be_asked_for():
    plots = pd.DataFrame({"plot": [1, 2], "agb": [50, 70]})
    with pytest.raises(PlotError, match=r"--x and --y.*--no-coordinates"):
        clean_plots(plots)
    result = clean_plots(plots, coordinates=False)
    assert result.statistics["mean"].tolist() == [60]
    assert len(result.picture().axes) == 1


def test_no_usable_plot_is_an_error():
    with pytest.raises(PlotError, match=r"No plot is usable: fill value \(row 1\)"):
        clean_plots(pd.DataFrame({"lon": [111], "lat": [27], "agb_mg_ha": [-9999]}))


@pytest.mark.usefixtures("pictures")
def test_labels_are_never_formulas(tmp_path):
    figure, axes = new_figure()
    axes.bar([r"$\notacommand$", "杉木"], [1, 1000])
    axes.set(yscale="log", title=r"$\neither$")
    save_figure(figure, tmp_path / "figure.png")
    labels = {text.get_text() for text in figure.findobj(Text)}
    assert {r"$\notacommand$", "100"} <= labels
