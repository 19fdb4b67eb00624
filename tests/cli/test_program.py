"""The program as a whole: its start-up, its help, its settings and its wheel."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gee_agb
from gee_agb.cli.app import COMMANDS
from gee_agb.settings import fields
from gee_agb.steps.settings import GROUPS
from tests import rasters

ROOT = Path(__file__).parents[2]

LOADED = """
import sys
from gee_agb.cli.app import main
try:
    main(sys.argv[1:])
except SystemExit:
    print(*sys.modules, file=sys.stderr)
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
        **options,
    )


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(command):
    ran = python("-c", LOADED, *command.split(), "--help")
    assert ran.stdout.startswith("Usage: gee-agb")
    assert not {"numpy", "pandas", "ee", "rasterio", "rich"} & set(ran.stderr.split())


def test_a_composite_and_its_picture_load_nothing_for_tables(_world, here):
    ran = python("-c", LOADED, "composite", "--scenes", _world.local["scenes"], "--out", "a.tif")
    assert Path("a.png").exists() and "pandas" not in ran.stderr.split()


def test_a_local_map_loads_no_fitting_library_and_nothing_of_googles(_world, here):
    gee_agb.train(
        gee_agb.sample(_world.plots, scenes=_world.local["scenes"], features="*"),
        model="lightgbm",
        folds=2,
        out="model.agb",
    )
    ran = python("-c", LOADED, "map", "model.agb", "--out", "map.tif")
    assert "Wrote map.tif" in ran.stdout
    assert not {"sklearn", "lightgbm", "xgboost", "ee", "geemap", "google.cloud.storage"} & set(
        ran.stderr.split()
    )


def test_every_public_name_can_be_had():
    for name in dir(gee_agb):
        assert getattr(gee_agb, name).__name__ == name and getattr(gee_agb, name).__doc__


def test_a_key_that_several_steps_share_has_one_type():
    types = {}
    for group in GROUPS:
        for key, field in fields(group):
            assert types.setdefault(key, field.type) == field.type, key


def test_flags_win_over_set_and_a_shells_pattern_may_follow_raster(here, cli):
    for name in "ab":
        rasters.write(f"{name}.tif", np.ones((8, 8)))
    made = cli(
        "features",
        "--raster",
        "a.tif",
        "b.tif",
        "--set",
        "scale=100",
        "--scale",
        "50",
        "--out",
        "f.tif",
        "--json",
    )
    assert (made.json["pixel_m"], made.json["bands"]) == (50, ["a", "b"])
    assert "KEY=VALUE" in cli("features", "--set", "scale", fails=True).err
    assert "rf.min_leaf" in cli("settings").out


def test_chinese_names_survive_a_narrow_locale(here):
    rasters.write("海拔.tif", np.ones((8, 8)))
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    python(
        "-m",
        "gee_agb",
        "features",
        "--raster",
        "海拔.tif",
        "--out",
        "结果.tif",
        env=narrow,
        encoding="cp1252",
    )
    assert list(rasters.read("结果.tif")) == ["海拔"]


def test_the_demo_runs_from_a_wheel_outside_the_checkout(here):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", here, cwd=ROOT)
    with zipfile.ZipFile(next(here.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    # The checkout's machine code saves half a minute. Numba trusts it by the sources' dates.
    shutil.copytree(ROOT / "gee_agb/kernels/__pycache__", "site/gee_agb/kernels/__pycache__")
    for kernel in Path("site/gee_agb/kernels").glob("*.py"):
        shutil.copystat(ROOT / "gee_agb/kernels" / kernel.name, kernel)
    alone = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(here / "site"), os.environ["PYTHONPATH"]])
    }
    assert str(here) in python("-c", "import gee_agb; print(gee_agb.__file__)", env=alone).stdout
    assert "simulated, not real" in python("-m", "gee_agb", "demo", env=alone).stdout
    python("-m", "gee_agb", "init", "--preset", "hunan", env=alone)
    assert Path("demo/results/report.html").exists() and Path("study.toml").exists()
