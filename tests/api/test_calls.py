"""What the public layer adds to every step."""

import ast
import inspect
import logging
import pickle
import pydoc
import queue
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import geopandas
import numpy as np
import pandas as pd
import pydantic
import pytest

import gee_agb
from gee_agb import notebook_status, progress
from gee_agb.api.wording import in_python
from gee_agb.errors import AgbError
from tests import rasters
from tests.manual import ROOT

FUNCTIONS = [name for name in gee_agb.__all__ if name.islower()]


@pytest.fixture(scope="module")
def table(_world):
    layers = _world.folder / "layers"
    given = {"elevation": layers / "elevation.tif", "hh": layers / "hh_dn.tif"}
    return gee_agb.sample(_world.plots, raster=given, features="elevation,hh", plot_side=40)


@pytest.fixture(scope="module")
def model(table):
    return gee_agb.train(table, model="linear", folds=2)


def test_keywords_show_with_their_types_and_meanings():
    side = inspect.signature(gee_agb.sample).parameters["plot_side"]
    assert str(side) == "plot_side: float | None = None"
    assert inspect.signature(gee_agb.train).parameters["folds"].default == 5
    page = pydoc.render_doc(gee_agb.train, renderer=pydoc.plaintext)
    assert "folds: The number of folds in cross-validation." in page and '"trees": Trees' in page
    assert not re.search(r"\s--[a-z]", page)


def test_the_stub_for_editors_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "api_stub.py"))
    text = script["STUB"].read_text(encoding="utf-8")
    assert text == script["stub"](), "run: python scripts/api_stub.py"


def test_every_result_type_is_exported():
    results = {str(inspect.signature(getattr(gee_agb, n)).return_annotation) for n in FUNCTIONS}
    names = set(re.findall(r"[A-Z]\w+", " ".join(results))) - {"Any", "DataFrame", "Path"}
    assert len(names) > 10 and names <= set(gee_agb.__all__)


@pytest.mark.parametrize(
    ("shell", "python"),
    [
        ("Give --plot-radius or --plot-side, not both.", "Give plot_radius= or plot_side=, not"),
        ("Give --reflectance-offset -0.1; or not", "Give reflectance_offset=-0.1; or not"),
        ("Give --nodata z0=none,z1=none.", 'Give nodata="z0=none,z1=none".'),
        ('Give --exclude "status 2024=dead".', 'Give exclude="status 2024=dead".'),
        ("Give --signed, or --no-signed.", "Give signed=True, or signed=False."),
        ("--dbh-unit in --height-unit ft.", 'dbh_unit="in", height_unit="ft".'),
        ("Use --via tiles. Leave --growth out.", 'Use via="tiles". Leave growth= out.'),
        ("Give --weight area.", 'Give weight="area".'),
        ("Give --set rf.trees=257.", 'Give rf={"trees": 257}.'),
        ("`gee-agb tasks a1 --retry --follow`", '`gee_agb.tasks("a1", retry=True, follow=True)`'),
        ("a--x.csv, data/--x and --x.csv are absent", "a--x.csv, data/--x and --x.csv are absent"),
    ],
)
def test_flags_become_keywords(shell, python):
    assert in_python(shell).startswith(python)


def test_every_flag_in_a_message_has_a_keyword():
    left = set()
    for path in (ROOT / "gee_agb").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if path.parent.name not in ("cli", "api") and "--" in text:
            for raised in (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Raise)):
                left |= set(re.findall(r"(?<= )--[a-z-]+(?=[ ,.])", ast.unparse(raised)))
    assert len(left) > 80
    assert {flag for flag in left - {"--set"} if "--" in in_python(flag)} == set()


def test_errors_warnings_and_notes_speak_as_the_caller_does(table, model, world, cli, caplog):
    with pytest.raises(gee_agb.SettingError) as stop:
        gee_agb.sample(world.plots, plot_side=20, plot_radius=9)
    assert str(stop.value) == "Give plot_radius= or plot_side=, not both."
    flags = "--plot-side", 20, "--plot-radius", 9
    assert "--plot-radius or --plot-side" in cli("sample", "p.csv", *flags, fails=True).err

    with caplog.at_level(logging.WARNING):
        gee_agb.sample(world.plots[["lon", "lat"]], stack=table)
    assert "choose a column with target=." in caplog.text
    totals = gee_agb.make_totals(gee_agb.make_map(model, mask="none"))
    assert "model=" in str(totals) and " --" not in str(totals) + totals._repr_html_()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: gee_agb.sample(5), "plots= cannot be 5"),
        (lambda: gee_agb.sample(), "missing a required argument: 'plots'"),
        (lambda: gee_agb.sample("p.csv", plot_side=True), "plot_side= cannot be True"),
        (lambda: gee_agb.sample("p.csv", plot_side=[1]), "plot_side= cannot be"),
        (lambda: gee_agb.sample("p.csv", plotside=2), "Did you mean 'plot_side'"),
        (lambda: gee_agb.sample("p.csv", raster=object()), "raster= cannot be object"),
        (lambda: gee_agb.sample("p.csv", raster=np.ones((3, 3))), "raster= cannot be ndarray"),
        (lambda: gee_agb.sample("p.csv", target=pd.DataFrame()), "target= cannot be DataFrame"),
        (lambda: gee_agb.sample("p.csv", stack="stack"), "stack= cannot be str"),
        (lambda: gee_agb.train("t.csv", rf=100), 'a dict, such as {"trees"'),
        (lambda: gee_agb.train("t.csv", out=3), "out= cannot be 3"),
        (lambda: gee_agb.make_map(pd.DataFrame()), "model= cannot be DataFrame"),
        (lambda: gee_agb.make_totals(None), "map= cannot be None"),
        (lambda: gee_agb.load_model([]), "path= cannot be"),
    ],
)
def test_a_wrong_type_is_our_error(call, said):
    with pytest.raises(gee_agb.ArgumentError, match=re.escape(said)):
        call()


def test_a_model_predicts_a_frame_and_hides_its_record(table, model):
    rows = model.predict(table.frame)
    pd.testing.assert_frame_equal(rows, gee_agb.predict(model, table))
    assert isinstance(model, gee_agb.Model) and not isinstance(model, pydantic.BaseModel)
    assert not [name for name in dir(model) if name.startswith("model_")]
    assert all(hasattr(model, name) for name in dir(model)) and not hasattr(model, "model_dump")
    assert pickle.loads(pickle.dumps(model)).digest() == model.digest()
    assert "RMSE" in model._repr_html_()


def test_a_stack_gives_the_same_pixels_again(table, model, world):
    again = gee_agb.sample(world.plots[:9], stack=model)
    pd.testing.assert_frame_equal(again.frame[["hh"]], table.frame[["hh"]][:9])
    merged = table.frame.merge(pd.DataFrame({"plot_id": table.frame.plot_id, "crew": 1}))
    assert gee_agb.train(merged, stack=table, model="linear", folds=2).stack == table.stack
    slope = gee_agb.make_features(stack=table, features="slope,hh,elevation")
    made = [rasters.read(gee_agb.make_map(model, stack=one)) for one in (slope, None)]
    rasters.same(*made)
    with pytest.raises(AgbError, match="Leave out year="):
        gee_agb.sample(world.plots, stack=table, year=2020)


def test_steps_chain_and_write_only_what_is_asked(model, world, here, own_home):
    forest = geopandas.GeoSeries([world.outline.centroid.buffer(450)], crs=rasters.UTM)
    made = gee_agb.make_map(model, mask=forest)
    totals = gee_agb.make_totals(made, design="random", bootstrap=0)
    assert totals.model == model.digest() and totals.lower < totals.total < totals.upper
    looked_at = gee_agb.composite(**world.server)
    assert looked_at.picture.exists() and "The composite was not made." in repr(looked_at)
    assert not list(here.iterdir()) and not list(own_home.glob("[!.]*/**/*.gpkg"))
    assert not Path(own_home, "sampling").exists()


def test_a_library_call_asks_nothing_even_at_a_terminal(monkeypatch):
    monkeypatch.setattr("rich.console.Console.is_terminal", True)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr(progress.Confirm, "ask", lambda *_, **__: "asked")
    assert progress.confirm("Go on?") is False
    token = progress.MAY_ASK.set(True)
    assert progress.confirm("Go on?") == "asked"
    progress.MAY_ASK.reset(token)


def test_a_notebook_sees_a_long_call_between_its_tasks_too(monkeypatch):
    shown = queue.Queue()
    line = SimpleNamespace(update=lambda data, raw: shown.put(data.get("text/plain")))
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: line)
    monkeypatch.setattr(notebook_status, "EVERY_S", 0.01)
    with notebook_status.showing("train"):
        assert shown.get(timeout=5).startswith("train has run for 0:00:0")
        with progress.progress("Training", 4) as advance:
            advance(1)
            while not shown.get(timeout=5).endswith(". Training: 25%"):
                pass
    assert shown.queue[-1] is None and not notebook_status.is_shown()
