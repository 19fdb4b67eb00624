import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gee_agb.errors import AgbError, ModelError, OutputError
from gee_agb.mapping.manifest import manifest_path
from gee_agb.report.charts import zone_bars
from gee_agb.report.map_frame import in_km
from gee_agb.report.maps import zone_map
from gee_agb.steps.models import train
from gee_agb.steps.report import make_report
from gee_agb.steps.totals import make_totals
from tests.report.pages import Read, codes_in, read, workbook
from tests.totals.study import SIDE, box, write_zones

pytestmark = pytest.mark.usefixtures("pictures")

MARKUP = "<b id=x>$a_1$ & co"
NAMES = ["安化县", MARKUP, "=1+1"]
LONG_NAMES = [
    "湖南省湘西土家族苗族自治州永顺县小溪国家级自然保护区",
    "Forêt domaniale de Saint-Étienne-du-Rouvray",
]


@pytest.fixture(scope="module")
def made(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    shapes = [box(0, 0, SIDE, 30), box(0, 30, SIDE, 60), box(0, 60, SIDE, SIDE)]
    zones = write_zones(folder / "zones.gpkg", shapes, name=NAMES)
    settings = {"zones": zones, "design": "random", "title": MARKUP, "official_total": 30_000}
    return make_report(study.map, model=study.model, out=folder / "报告.html", **settings)


def test_the_answer_comes_first(made, study):
    words = read(made.path).words
    at = words.index("Total")
    assert float(words[at + 1].replace(",", "")) == pytest.approx(made.totals.total, 1e-3)
    bounds = re.search(r"interval: ([\d,]+) to ([\d,]+)", words[at + 3]).groups()
    shown = [float(bound.replace(",", "")) for bound in bounds]
    assert shown == pytest.approx([made.totals.lower, made.totals.upper], 1e-3)
    assert at < words.index("Error at a plot (RMSE)") < words.index("The plots")
    assert {"By observed value", "By forest type", "By elevation"} <= set(read(made.path).labels)
    assert study.model.digest() in words


def test_users_text_stays_text_in_the_page_its_figures_and_its_tables(made):
    page = read(made.path)
    assert set(NAMES) <= set(page.words) & set(page.labels)
    assert ("id", "x") not in page.attributes
    table = pd.read_csv(made.path.with_name("报告_files") / "totals.csv")
    assert table["zone"].tolist()[1:] == ["安化县", MARKUP, "'=1+1"]


def test_every_table_is_in_the_workbook_where_text_stays_text(made):
    book = workbook(made.path)
    tables = {path.stem for path in made.files if path.suffix == ".csv"} - {"settings"}
    assert {name.lower().replace(" ", "-") for name in book.sheetnames} == {"summary", *tables}
    headings, *rows = list(book["Totals"].rows)[2:]
    assert [(row[0].value, row[0].data_type) for row in rows[1:]] == [(one, "s") for one in NAMES]
    at = [cell.value for cell in headings].index("Total (t)")
    assert [row[at].value for row in rows] == pytest.approx(made.totals.table["total"].tolist())
    assert all(sheet.sheet_properties.pageSetUpPr.fitToPage for sheet in book)
    notes = [row[1] for row in book["Summary"].rows if len(row[1].value or "") > 70]
    assert notes and all(book["Summary"].row_dimensions[one.row].height >= 30 for one in notes)
    means = [cell for row in list(book["Balance"].rows)[3:] for cell in row[1:3]]
    assert means and all(cell.number_format.startswith("#,##0") for cell in means)


def test_no_code_reaches_the_reader(made):
    assert not codes_in(made.path)
    assert {"uncertainty.svg", "extrapolation.svg"} <= {path.name for path in made.files}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_long_names_are_whole_or_else_numbered(study, tmp_path):
    shapes = [box(0, 0, SIDE, 60), box(0, 60, SIDE, SIDE)]
    totals = make_totals(study.map, zones=write_zones(tmp_path / "z.gpkg", shapes, name=LONG_NAMES))
    labels = [label.get_text() for label in zone_bars(totals).axes[0].get_yticklabels()]
    assert ["".join(one.split()) for one in labels] == ["".join(one.split()) for one in LONG_NAMES]
    on_map = zone_map(totals, totals.geodataframe, "mean").axes[0].texts[-2:]
    assert [text.get_text().replace("\n", "") for text in on_map] == [LONG_NAMES[0], "#2"]


def test_zones_are_mapped_and_saved_as_a_layer(made):
    files = {path.name: path for path in made.files}
    assert {"zone-means.svg", "zone-totals.svg"} <= files.keys()
    assert gpd.read_file(files["zones.gpkg"])["zone"].tolist() == NAMES


def test_each_zone_is_painted_in_its_place_and_holes_stay_empty(study, tmp_path):
    ring = box(0, 0, 32, SIDE) - box(4, 4, 12, 20)
    shapes = [box(32, 0, SIDE, 20), ring, box(32, 20, SIDE, SIDE)]
    totals = make_totals(study.map, zones=write_zones(tmp_path / "zones.gpkg", shapes))
    figure = zone_map(totals, totals.geodataframe, "total")
    axes, canvas = figure.axes[0], FigureCanvasAgg(figure)
    canvas.draw()
    image = np.asarray(canvas.buffer_rgba())

    def colour_at(row, col):
        x, y = axes.transData.transform(in_km(totals.grid, row, col))
        return image[-round(y), round(x)].tolist()

    assert figure.axes[1].get_ylabel() == "Total (thousand t)"
    for zone, place in zip(totals.zones, [(60, 4), (28, 60), (58, 58)], strict=True):
        expected = 255 * np.array(axes.collections[0].to_rgba(zone.total / 1000))
        assert colour_at(*place) == pytest.approx(expected, abs=1)
    assert min(colour_at(8, 12)) > 240


def test_the_page_needs_no_other_file_and_its_figures_are_files_too(made):
    attributes = read(made.path).attributes
    links = [value for name, value in attributes if name.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    ids = [value for name, value in attributes if name == "id"]
    assert len(ids) == len(set(ids))
    drawings = [path for path in made.files if path.suffix == ".svg"]
    assert len(drawings) == made.path.read_text(encoding="utf-8").count("<svg") > 7
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in drawings)
    assert {"map.png", "observed-predicted.png", "errors.csv"} <= {path.name for path in made.files}


def test_plots_are_anonymous_unless_asked_for_and_again_afterwards(study, tmp_path, cli):
    def gives_away(secret):
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        return any(secret.encode() in path.read_bytes() for path in files)

    secrets = [study.model.plot_ids[0], str(study.model.plots["lat"][0])[:8]]
    flags = ["--model", study.folder / "model.agb", "--out", tmp_path / "r.html", "--json"]
    cli("report", study.map, *flags, "--show-plots", "--bootstrap", 0)
    assert all(map(gives_away, secrets))
    assert not gives_away(str(study.folder))
    (tmp_path / "r_files" / "mine.txt").write_text("kept")
    assert cli("report", *flags).json["totals"] is None
    assert not any(map(gives_away, secrets))
    assert not (tmp_path / "r_files" / "map.png").exists()  # which showed the plots
    assert (tmp_path / "r_files" / "mine.txt").exists()


@pytest.mark.parametrize(
    ("family", "files"),
    [
        ("linear,knn", {"terms.csv", "residuals.svg", "comparison.svg"}),
        ("gwr", {"local-coefficients.csv", "bandwidth.svg"}),
        ("cokriging", {"variograms.csv", "variograms.svg"}),
    ],
)
def test_a_model_with_no_map_and_no_unit_shows_its_familys_diagnostics(
    study, tmp_path, family, files
):
    table = study.model.training[:80].rename(columns={"agb_mg_ha": "树高", "signal": MARKUP})
    about = {"target": "树高", "unit": "none", "features": [MARKUP, "elevation"], "folds": 2}
    made = make_report(model=train(table, model=family, **about), out=tmp_path / "model.html")
    assert files <= {path.name for path in made.files}
    assert MARKUP in read(made.path).labels and not codes_in(made.path)
    assert ("id", "x") not in read(made.path).attributes


def test_totals_that_are_given_are_used_if_they_are_the_models(study, tmp_path):
    path = study.copy_map(tmp_path)
    manifest_path(path).unlink()
    with pytest.raises(ModelError, match="not made with this model"):
        make_report(model=study.model, totals=make_totals(path), out=tmp_path / "r.html")
    given = make_totals(path, model=study.model, carbon_fraction=0.5)
    made = make_report(path, model=study.model, totals=given, out=tmp_path / "r.html")
    assert "dry biomass was 0.5." in " ".join(read(made.path).words)


def test_nothing_of_the_users_is_overwritten(study, here):
    (here / "notes_files").mkdir()
    (here / "notes_files" / "map.png").write_text("mine")
    with pytest.raises(OutputError, match="not a report's"):
        make_report(model=study.model, out="notes.html")
    with pytest.raises(OutputError, match=r"\.html"):
        make_report(study.map, model=study.model, out=study.map)
    with pytest.raises(AgbError, match="no map to sum"):
        make_report(model=study.model, design="random")


def test_a_browser_opens_the_page_with_no_network_and_no_console_errors(made, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def opened(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")  # away from its folder
        command = [chromium, *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        ran = subprocess.run(
            [*command, (tmp_path / "page.html").as_uri()],
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=True,
        )
        return Read(ran.stdout), [line for line in ran.stderr.splitlines() if ":CONSOLE" in line]

    html = made.path.read_text(encoding="utf-8")
    page, errors = opened(html)
    assert errors == []
    assert set(NAMES) <= set(page.labels)
    # The page forbids itself to fetch anything, so an attempt would have shown above.
    assert opened(html.replace("<main>", '<main><img src="beside.png">'))[1]
