"""Study files, presets and the demo."""

import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.errors import OutputError, SettingError
from gee_agb.geo import regions
from gee_agb.steps.study import preset_text
from tests import rasters
from tests.models.simulated import QUICK, plots, sampled

STEPS = ["plots", "sample", "train", "map", "report"]


@pytest.fixture
def study(_world, here):
    folder = here / "研究 one"
    shutil.copytree(_world.folder / "scenes", folder / "scenes")
    _world.plots.to_csv(folder / "field.csv", index=False)
    rasters.write(folder / "forest.tif", (_world.land.forest_type > 0).astype("uint8"))
    lines = ['plots = "field.csv"', 'scenes = "scenes"', 'mask = "forest.tif"', "bootstrap = 0"]
    (folder / "study.toml").write_text("\n".join([*lines, 'model = "linear"', "[rf]", "trees = 9"]))
    return folder / "study.toml"


def test_a_star_among_the_features_is_no_pattern_of_files(study, monkeypatch):
    monkeypatch.chdir(study.parent)
    assert gee_agb.run(".", features=["*"]).ran == STEPS
    assert gee_agb.run(".", features=["*"]).ran == []


def test_run_redoes_only_what_an_edit_affects(study, cli, _world):
    def redone(*words):
        return cli("run", study, *words, "--json").json["ran"]

    assert redone() == STEPS
    assert redone("--threads", 1) == []
    assert redone("--title", "New") == ["report"]
    assert redone("--title", "New", "--mask", "") == ["train", "map", "report"]
    assert redone("--model", "rf") == ["train", "map", "report"]
    assert gee_agb.load_model(study.parent / "results/model.agb").parameters["trees"] == 9
    (study.parent / "results/map.tif").unlink()
    assert redone("--model", "rf") == ["map"]
    _world.plots.to_csv(study.parent / "field.csv", index=False, sep=";")  # the same plots
    assert redone("--model", "rf") == ["plots"]
    min((study.parent / "scenes").iterdir()).unlink()
    assert redone("--model", "rf") == STEPS[1:]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('modle = "rf"', "line 2: 'modle' is not a setting. Did you mean 'model'"),
        (
            "[rf]\nmin_laef = 2",
            "line 3: 'rf.min_laef' is not a setting. Did you mean 'rf.min_leaf'",
        ),
        ('[rf]\nmask = "none"', "line 3: .*Move 'mask' above"),
        ('folds = "many"', "line 2: Setting 'folds' cannot be 'many'"),
        ("model = rf", "line 2.*in quotes"),
        ('scenes = "C:\\Users\\me"', "single quotes"),
        ('out = "."', "plots.csv is an input"),
    ],
)
def test_a_mistake_in_the_file_names_its_line(here, line, said):
    Path("plots.csv").write_text("lon,lat,agb\n")
    Path("study.toml").write_text(f'plots = "plots.csv"\n{line}\n', encoding="utf-8-sig")
    with pytest.raises((SettingError, OutputError), match=said):
        gee_agb.run("study.toml")


def test_init_never_replaces_a_study(here, cli):
    cli("init", "one", "--preset", "Mount Tai")
    assert "already exists" in cli("init", "one", fails=True).err
    assert "Did you mean 'hunan'" in cli("init", "--preset", "hunnan", fails=True).err


# How many variables each study had, and the year of its imagery.
PRESETS = {
    "hunan": (24, 2017),
    "zhejiang": (231, 2010),
    "qilian": (34, 2018),
    "bamboo": (353, 2014),
    "mount-tai": (70, 2013),
    "default": (29, 2023),  # 13 optical, 4 of terrain, 6 over time and 6 window means
}

# What the tables of each study set side by side.
COMPARED = {
    "hunan": {"selection": {"vsurf", "none", "redundancy"}},
    "zhejiang": {
        "source": {"landsat", "palsar", "all"},
        "group": {"40 to 120", "120 to 160", "160 and over", "conifer"},
    },
    "qilian": {"model": {"lightgbm", "xgboost", "rf", "svr"}, "group": {"150 and over"}},
    "bamboo": {"model": {"gwr", "cokriging", "linear"}},
    "mount-tai": {"selection": {"stepwise", "svm-rfe", "stepwise,svm-rfe"}},
    "default": {},
}


def local_files(world, preset, year):
    """The world's scenes, saved as that study's sensor would be."""
    for day, (bands, sun) in world.scenes.items():
        if preset == "hunan":
            bands = {n: v for n, v in bands.items() if n != "SCL"} | {
                "QA60": (bands["SCL"] == 9).astype("uint16") << 10
            }
        elif preset != "default":
            bands = world.as_landsat(bands)
        if preset == "zhejiang":
            bands = {
                f"SR_B{to}": bands[f"SR_B{of}"] for to, of in zip("123457", "234567", strict=True)
            } | {"QA_PIXEL": bands["QA_PIXEL"]}
        rasters.write(f"scenes/{day.replace(year=year)}.tif", bands, tags=sun)
    layers = [
        world.folder / "layers" / name
        for name in ("elevation.tif", "h?_dn.tif", "bio[0-9]*.tif", "soil*.tif")
    ]
    return {
        "scenes": "scenes",
        "raster": layers[:1] if preset == "default" else layers,
        "region": world.region,
        "mask": "bamboo.tif",
    }


@pytest.mark.parametrize("engine", ["local", "earthengine"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_runs_from_plots_to_report(_world, service, here, monkeypatch, preset, engine):
    variables, year = PRESETS[preset]
    study = gee_agb.init(preset=preset)
    _world.land.survey(70).rename(columns={"type": "forest_type"}).to_csv("plots.csv", index=False)
    rasters.write("bamboo.tif", (_world.land.forest_type > 0).astype("uint8"))
    if engine == "local":
        source = local_files(_world, preset, year)
    else:
        _world.load(service, year)
        # Each built-in region is moved to where the simulated world is.
        outline = regions.reproject(_world.outline, rasters.UTM, "EPSG:4326")
        for name, built_in in regions.BUILT_IN.items():
            monkeypatch.setitem(
                regions.BUILT_IN, name, replace(built_in, box=outline.bounds, crs=rasters.UTM)
            )
        names = [
            {"GAUL1_NAME": f"{name} Province", "GAUL0_NAME": "China"}
            for name in ("Hunan", "Zhejiang")
        ]
        service.add_table("FAO/GAUL/2025/level1", [(outline, name) for name in names])
        source = {"source": []}  # a comparison reads only the table, so one engine is enough
    # Smaller forests and less tuning only make the test quicker.
    quicker = {"selection": {"trees": 40}, "rf": {"trees": 40}, "bootstrap": 10}
    result = gee_agb.run(study, **source, **quicker, ann=QUICK["ann"], svr=QUICK["svr"])
    model = gee_agb.load_model("results/model.agb")
    assert len([name for name in model.stack.features if name != "forest_type"]) == variables
    assert model.stack.engine == engine
    assert result.totals["total"] == pytest.approx(_world.land.total_mg, rel=0.15)
    assert "<html" in result.report.read_text(encoding="utf-8")
    assert model.stack.recipe.indices == ("scene" if preset == "hunan" else "composite")
    for column, wanted in COMPARED[preset].items() if engine == "local" else ():
        assert set(pd.read_csv("results/comparison.csv")[column]) >= wanted


def test_mount_tais_types_have_their_own_models_in_the_folds_too():
    """With the study's 23 or 24 plots a type."""
    preset = tomllib.loads(preset_text("mount-tai"))
    frame = plots(70).assign(cover=np.resize([10, 20, 30], 70))
    frame["agb_mg_ha"] += np.resize([0, 100, 400], 70)
    how = {key: preset[key] for key in ("min_stratum", "validation")}
    scores = gee_agb.compare(sampled(frame), model="linear", features="nir", strata="cover", **how)
    rmse = scores.query("by == 'cover' and model == 'linear'").pivot(
        index="group", columns="stratified", values="rmse"
    )
    assert len(rmse) == 3 and (rmse[True] < 0.9 * rmse[False]).all()


@pytest.mark.usefixtures("pictures")
def test_the_demo_says_it_is_simulated_and_its_interval_holds_the_truth(here, cli):
    found = cli("demo", "--json").json
    assert found["simulated"] and found["lower"] < found["true_total"] < found["upper"]
    assert found["upper"] - found["lower"] < 0.1 * found["total"]
    assert "None of this is real data" in Path(found["report"]).read_text(encoding="utf-8")
    assert Path("demo/demo.png").stat().st_size > 100_000
    assert cli("run", "demo", "--json").json["ran"] == []
    assert "holds other files" in cli("demo", "--out", ".", fails=True).err
