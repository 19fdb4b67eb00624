"""Changed inputs are noticed, no one's file is overwritten, and absurd input is refused."""

import json
import os
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio.shutil
import shapely

import gee_agb
from gee_agb import AgbError
from gee_agb.files import work_folder
from gee_agb.mapping.job import RasterJob
from tests import rasters
from tests.sources.landscape import NOISE, PLOTS, stored


@pytest.fixture
def model(here):
    rasterio.shutil.copy(rasters.write("image.tif", stored()), "image.vrt", driver="VRT")
    table = gee_agb.sample(PLOTS, raster="image.vrt", features="ndvi")
    gee_agb.train(table, model="linear", folds=2, out="model.agb")
    return "model.agb"


def edit_image():
    rasters.write("image.tif", {name: band + 1 for name, band in stored().items()})
    os.utime("image.tif", ns=(1, Path("image.tif").stat().st_mtime_ns + 10**9))


def test_a_study_notices_a_changed_file_behind_a_vrt(model, monkeypatch):
    monkeypatch.setattr(
        "gee_agb.steps.study._Study._sum_and_report",
        lambda study: Path("results/totals.json").write_text('{"summary": ""}'),
    )
    PLOTS.to_csv("plots.csv", index=False)
    Path("study.toml").write_text('plots = "plots.csv"\nraster = "image.vrt"\nmodel = "linear"')
    gee_agb.run("study.toml")
    assert "sample" in gee_agb.run("study.toml").skipped
    edit_image()
    assert {"sample", "map"} <= set(gee_agb.run("study.toml").ran)


def test_a_file_that_changes_during_a_map_gives_no_map(model, monkeypatch):
    make_tile = RasterJob.__call__

    def make_and_edit(job, window):
        tile = make_tile(job, window)
        if (window.row, window.col) == (24, 24):
            edit_image()
        return tile

    with monkeypatch.context() as patch, pytest.raises(AgbError, match="changed while"):
        patch.setattr(RasterJob, "__call__", make_and_edit)
        gee_agb.make_map(model, out="map.tif", tile_size=24, threads=1)
    assert not list(Path().glob("*map*"))


def test_a_damaged_tile_is_made_again(model, monkeypatch):
    clean = rasters.read(gee_agb.make_map(model, out="clean.tif"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RasterJob, "check", lambda *_: 1 / 0)
        gee_agb.make_map(model, out="map.tif", tile_size=24)
    tile = next(work_folder("map.tif").glob("*/*.tile"))
    content = tile.read_bytes()
    tile.write_bytes(content[:100] + bytes(500) + content[600:])
    rasters.same(rasters.read(gee_agb.make_map(model, out="map.tif", tile_size=24)), clean)


def test_no_output_replaces_an_input_or_a_strangers_file(model):
    rasters.write("like.tif", NOISE[0])
    rasters.write("other.tif", NOISE[0])
    Path("site.png").write_bytes(b"\x89PNG a photograph")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for settings, said in [
        ({"out": "image.tif"}, "is an input"),
        ({"out": "like.tif", "raster": "image.vrt", "grid_like": "like.tif"}, "is an input"),
        ({"out": "other.tif"}, "did not write it"),
        ({"out": "site.tif"}, r"site\.png already exists"),
    ]:
        with pytest.raises(AgbError, match=said):
            gee_agb.make_map(model, **settings)
    with pytest.raises(AgbError, match=r"site\.png already exists"):
        gee_agb.clean_plots(PLOTS, out="site.csv")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_our_own_outputs_are_replaced(model, pictures):
    for _ in range(2):
        gee_agb.make_map(model, out="map.tif")
        Path("map.tif").unlink()
    assert Path("map.png").stat().st_size > 1000


def test_a_killed_report_blocks_no_rerun(model):
    Path("report_files/.gee-agb-killed").mkdir(parents=True)
    assert gee_agb.make_report(model=model).path.exists()
    assert not Path("report_files/.gee-agb-killed").exists()


def test_half_of_a_maps_sample_is_refused(model):
    gee_agb.make_map(model, out="map.tif")
    lines = Path("map.sample.csv").read_text().splitlines(keepends=True)
    Path("map.sample.csv").write_text("".join(lines[:1000]))
    with pytest.raises(AgbError, match=r"map\.sample\.csv is damaged"):
        gee_agb.make_totals("map.tif", model=model)


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record.update(unit="kg/ha"),
        lambda record: record["stack"]["grid"].update(pixel_width=0),
        lambda record: record["stack"]["grid"].update(crs="EPSG:99999"),
    ],
)
def test_a_model_with_impossible_contents_is_refused(model, change):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile("edited.agb", "w") as new:
        change(record := json.loads(old.read("model.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(record) if name == "model.json" else old.read(name))
    with pytest.raises(AgbError, match="is damaged"):
        gee_agb.load_model("edited.agb")


CHAIN = {"f0": "nir"} | {f"f{n}": f"f{n - 1} + 1" for n in range(1, 400)}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"scale": "inf"}, "must be a number"),
        ({"scale": 0.04}, "is in metres"),
        ({"grid_crs": "EPSG:5703"}, "not a map's coordinate system"),
        ({"formula": CHAIN, "features": "f399"}, "chain of more than"),
        ({"formula": CHAIN}, "chain of more than"),
        ({"raster": None, "region": "hunan", "start": "0001", "end": "9999"}, "the year must be"),
    ],
)
def test_absurd_settings_are_refused(here, settings, said):
    with pytest.raises(AgbError, match=said):
        gee_agb.make_features(
            **{"raster": rasters.write("in.tif", stored())} | settings, dry_run=True
        )


def test_a_control_character_in_a_zones_name_goes_no_further(here):
    whole = shapely.box(*np.add(rasters.CORNER, (0, -1200)), *np.add(rasters.CORNER, (1200, 0)))
    zones = gpd.GeoDataFrame({"name": ["a\x1b[2Jb\x07"]}, geometry=[whole], crs=rasters.UTM)
    assert (
        gee_agb.make_totals(rasters.write("m.tif", NOISE[0]), zones=zones).zones[0].name == "a [2Jb"
    )
