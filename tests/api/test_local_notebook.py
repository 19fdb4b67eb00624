import shutil
import sys

import nbformat
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from tests import rasters
from tests.manual import ROOT


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_notebook_runs_with_no_account_and_shows_its_results(_world, here, monkeypatch):
    data = here / "demo" / "simulated"  # a smaller landscape stands in for the demo's
    shutil.copytree(_world.folder / "scenes", data / "scenes")
    shutil.copy(_world.folder / "plots.csv", data)
    rasters.write(data / "forest_type.tif", np.ones((40, 40), "uint8"), _world.transform)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell, shown = InteractiveShell(), []
    for cell in nbformat.read(ROOT / "docs" / "local.ipynb", 4).cells:
        if cell.cell_type == "code":
            with capture_output():
                ran = shell.run_cell(cell.source)
            ran.raise_error()
            shown.append(getattr(ran.result, "_repr_html_", str)())
    _, plots, table, model, view, _, totals = shown
    assert "80 of 80 plots" in plots and "ndvi" in table and "ExtraTreesRegressor" in model
    assert "imageOverlay" in view and "95% interval" in totals
