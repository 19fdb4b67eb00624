"""Ordinary accidents give the right result or name their cause, and destroy nothing."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from _thread import interrupt_main
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from filelock import FileLock

import gee_agb
from gee_agb import AgbError
from gee_agb.files import staged, work_folder
from gee_agb.steps.study import read_study
from tests import rasters

# Odd input must not break a picture either.
pytestmark = pytest.mark.usefixtures("pictures")

ROWS, COLS = np.mgrid[:40, :40]
BORDER = abs(ROWS - 19.5) + abs(COLS - 19.5) > 24  # around a scene turned by 45 degrees
HOLE = np.hypot(ROWS - 20, COLS - 20) < 8
NOISE = np.random.default_rng(0).random((3, 40, 40)).astype("float32")
BANDS = {
    "red": 0.03 + 0.03 * NOISE[0],
    "nir": 0.3 + 0.1 * NOISE[1],
    "swir1": 0.12 + 0.05 * NOISE[2],
}
AT = np.s_[1::4, 1::4]
PLOTS = rasters.plots_at(
    ROWS[AT].ravel() + 0.5, COLS[AT].ravel() + 0.5, agb_mg_ha=50 + 200 * NOISE[1][AT].ravel()
)


def bordered(values, fill=0):
    return np.where(BORDER, fill, values).astype(values.dtype)


@pytest.fixture
def project(here):
    folder = here / "项目 一"
    image = rasters.write(folder / "影像" / "a b.tif", BANDS)
    gee_agb.sample(PLOTS, raster=image, out=folder / "table.csv")
    gee_agb.train(folder / "table.csv", model="linear", out=folder / "results" / "model.agb")
    return folder


@pytest.mark.parametrize(
    ("bands", "settings"),
    [
        ({name: bordered(band) for name, band in BANDS.items()}, {}),
        ({"T49REL_B04_10m": bordered(BANDS["red"])}, {}),
        ({"rain": bordered(900 * NOISE[0], -999)}, {"nodata": -999}),
        ({"dem": bordered(300 + 900 * NOISE[0])}, {"nodata": "DEM=0"}),
        ({"dem": bordered(300 + 900 * NOISE[0], 7)}, {"nodata": 7}),
    ],
)
def test_an_undeclared_border_is_no_data(here, bands, settings):
    table = gee_agb.sample(PLOTS, raster=rasters.write("in.tif", bands), **settings)
    for name, band in bands.items():
        np.testing.assert_array_equal(table.frame[name], np.where(BORDER, np.nan, band)[AT].ravel())


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (bordered((NOISE[0] * 120 - 20).clip(0).astype("uint8")), {}),  # tree cover
        (bordered((NOISE[0] * 4 + 1).astype("uint8")), {}),  # classes
        (bordered(5 + 20 * NOISE[0]), {"nodata": "none"}),
    ],
)
def test_a_true_zero_stays(here, values, settings):
    table = gee_agb.sample(PLOTS, raster=rasters.write("own.tif", values), **settings)
    np.testing.assert_array_equal(table.frame["own"], values[AT].ravel())


@pytest.mark.parametrize(
    ("bands", "fill"),
    [
        ({f"pc{n}": bordered(band - 0.5) for n, band in enumerate(NOISE)}, 0),
        ({f"rgb{n}": bordered((200 * b).astype("uint8"), 255) for n, b in enumerate(NOISE)}, 255),
        ({"rain": bordered(900 * NOISE[0], -999)}, -999),
    ],
)
def test_an_undeclared_border_of_other_layers_is_asked_about(here, bands, fill):
    path = rasters.write("in.tif", bands)
    with pytest.raises(AgbError, match=f"--nodata {next(iter(bands))}={fill}"):
        gee_agb.sample(PLOTS, raster=path)
    table = gee_agb.sample(PLOTS, raster=path, nodata=fill)
    for name, band in bands.items():
        np.testing.assert_array_equal(table.frame[name], np.where(BORDER, np.nan, band)[AT].ravel())


@pytest.mark.parametrize("fill", [0, -1])
@pytest.mark.parametrize("names", [[*BANDS], [*BANDS, "ndvi"], ["B04"]])
def test_an_undeclared_hole_in_an_image_is_no_data(here, names, fill):
    images = [np.where(HOLE, fill, 1e4 * band).astype("int16") for band in BANDS.values()] * 2
    declared = 32767 if "ndvi" in names else None
    path = rasters.write("in.tif", dict(zip(names, images, strict=False)), nodata=declared)
    table = gee_agb.sample(PLOTS, raster=path).frame
    assert all(table[name].isna().tolist() == HOLE[AT].ravel().tolist() for name in names)
    assert gee_agb.sample(PLOTS, raster=path, nodata="none").frame[names[0]].notna().all()


def test_what_may_be_a_cloud_or_a_clear_cut_is_asked_about(here):
    heights = {f"z{n}": np.where(HOLE, 0, 12 + 9 * band) for n, band in enumerate(NOISE)}
    path = rasters.write("lidar.tif", heights)
    with pytest.raises(AgbError, match=r"many pixels of 0.*--nodata z0=none,z1=none"):
        gee_agb.sample(PLOTS, raster=path)
    kept = gee_agb.sample(PLOTS, raster=path, nodata="none").frame["z0"]
    assert (kept == 0).tolist() == HOLE[AT].ravel().tolist()


def test_deep_shade_is_not_a_hole(here):
    shaded = BANDS | {"red": np.where(ROWS == 5, 0, BANDS["red"])}
    table = gee_agb.sample(PLOTS, raster=rasters.write("in.tif", shaded)).frame
    np.testing.assert_array_equal(table["red"], shaded["red"][AT].ravel())


def test_zero_stays_in_layers_that_run_down_to_it(here):
    layers = {"dem": 500 + 90 * NOISE[0], "rain": 900 + 50 * NOISE[1], "slope": NOISE[2].round(2)}
    layers["slope"][5, 5] = 0
    for path in (rasters.write("a.tif", layers), rasters.write("b.tif", {"b1": layers["slope"]})):
        assert (gee_agb.sample(PLOTS, raster=path).frame["status"] == "ok").all()


def test_a_border_in_doubt_is_asked_about(here):
    path = rasters.write("height.tif", bordered(5 + 20 * NOISE[0]))
    with pytest.raises(AgbError, match=r"--nodata height=0 .* --nodata height=none"):
        gee_agb.sample(PLOTS, raster=path)
    with pytest.raises(AgbError, match="names hieght, but the bands are height"):
        gee_agb.sample(PLOTS, raster=path, nodata="0,hieght=0")


def test_a_border_is_not_mapped(project):
    later = rasters.write("later.tif", {name: bordered(band) for name, band in BANDS.items()})
    made = gee_agb.make_map(project / "results/model.agb", raster=later, year=2024, out="map.tif")
    np.testing.assert_array_equal(np.isnan(rasters.read(made)["prediction"]), BORDER)


def test_bands_in_another_order_in_another_year(project):
    model = project / "results/model.agb"
    rasters.write("later.tif", dict(zip("abc", BANDS.values(), strict=True)))
    with pytest.raises(AgbError, match="other way round"):
        gee_agb.make_map(model, raster="nir,red,swir1=later.tif", year=2024, out="map.tif")
    rasters.write("bright.tif", {name: 2 * band for name, band in BANDS.items()})
    made = gee_agb.make_map(model, raster="bright.tif", year=2024, out="map.tif")
    assert made.manifest.pixels["predicted"] == 1600


def test_bands_of_like_size_that_have_traded_places(here):
    bands = {"blue": 0.05 + 0.02 * NOISE[1], "red": 0.05 + 0.015 * NOISE[1] + 0.008 * NOISE[0]}
    table = gee_agb.sample(PLOTS, raster=rasters.write("in.tif", bands))
    model = gee_agb.train(table, model="linear")
    with pytest.raises(AgbError, match="blue and red are swapped"):
        gee_agb.make_map(model, raster={"red,blue": "in.tif"}, out="map.tif")


@pytest.mark.parametrize(
    "edit", [lambda x: x * 1e4, lambda x: x * 2, np.log, lambda x: (x - x.mean()) / x.std()]
)
def test_a_table_whose_features_were_rescaled_makes_no_map(here, edit):
    frame = gee_agb.sample(PLOTS, raster=rasters.write("in.tif", BANDS)).frame
    model = gee_agb.train(frame.assign(nir=edit(frame["nir"])), model="linear")
    with pytest.raises(AgbError, match=r"changed after sampling\. At its plots, nir"):
        gee_agb.make_map(model, out="map.tif")


def test_plots_that_were_moved_for_secrecy_still_make_a_map(here):
    frame = gee_agb.sample(PLOTS, raster=rasters.write("in.tif", BANDS)).frame
    model = gee_agb.train(frame.assign(lon=frame["lon"] + 0.001), model="linear")
    assert (
        gee_agb.make_map(model, picture=False, out="map.tif").manifest.pixels["predicted"] == 1600
    )


def test_textures_of_polygon_plots_make_a_map(here):
    west, north = rasters.CORNER
    corners = [(west + x, north - y) for x in range(0, 1000, 125) for y in range(125, 1000, 125)]
    stands = [shapely.box(x, y, x + 125, y + 125) for x, y in corners]
    plots = gpd.GeoDataFrame({"agb_mg_ha": range(56)}, geometry=stands, crs=rasters.UTM)
    source = {"raster": rasters.write("in.tif", BANDS), "features": "nir_glcm_*_3"}
    model = gee_agb.train(gee_agb.sample(plots, **source), model="ridge")
    assert model.stack.footprint.polygons
    assert gee_agb.make_map(model, picture=False, out="map.tif").manifest.pixels["predicted"] > 1400


@pytest.mark.parametrize("shift", [None, "0,0,0"])
@pytest.mark.parametrize(
    ("crs", "west", "north"), [(23030, 440_000, 4_470_000), (26710, 571_000, 5_872_000)]
)
def test_plots_and_rasters_of_one_old_datum_stay_together(here, crs, west, north, shift):
    path = rasters.write("in.tif", BANDS, rasters.north_up(25, west, north), f"EPSG:{crs}")
    east, up = west + 25 * COLS[AT].ravel() + 12.5, north - 25 * ROWS[AT].ravel() - 12.5
    plots = pd.DataFrame({"e": east, "n": up, "agb_mg_ha": 90})
    table = gee_agb.sample(plots, x="e", y="n", crs=f"EPSG:{crs}", datum_shift=shift, raster=path)
    np.testing.assert_array_equal(table.frame["nir"], BANDS["nir"][AT].ravel())


def test_a_studys_patterns_start_from_its_own_folder(here):
    names = ",".join(f"band{n}" for n in range(60))
    rasters.write("st [1]/img/a.tif", {f"x{n}": NOISE[0] for n in range(60)})
    rasters.write("img/b.tif", BANDS)
    Path("st [1]/study.toml").write_text(f'raster = ["{names}=img/*"]\ncrs = "+proj=utm +zone=49"')
    given = read_study(Path("st [1]/study.toml"))
    assert given["crs"] == "+proj=utm +zone=49"
    assert list(gee_agb.list_features(raster=given["raster"]))[:60] == names.split(",")
    shutil.rmtree("st [1]/img")
    with pytest.raises(AgbError, match="does not exist"):
        gee_agb.list_features(raster=read_study(Path("st [1]/study.toml"))["raster"])


def test_a_shapefile_cut_short(project):
    west, north = rasters.CORNER
    strips = [shapely.box(west + x, north - 900, west + x + 300, north) for x in (0, 300, 600)]
    gpd.GeoSeries(strips, crs=rasters.UTM).to_file("counties.shp")
    os.truncate("counties.shp", 300)
    with zipfile.ZipFile("zipped.zip", "w") as archive:
        for part in Path().glob("counties.*"):
            archive.write(part)
    for mask in ("counties.shp", "zipped.zip"):
        with pytest.raises(AgbError, match=f"{mask} is cut short"):
            gee_agb.make_map(project / "results/model.agb", mask=mask, out="map.tif")


@pytest.mark.parametrize("missing", ["plots.csv", "in.tif"])
def test_a_study_never_borrows_a_file_from_the_current_folder(here, missing):
    rasters.write("2025/in.tif", BANDS)
    PLOTS.to_csv("2025/plots.csv", index=False)
    Path("2025/study.toml").write_text('plots = "plots.csv"\n[raster]\nimage = "in.tif"')
    shutil.move(f"2025/{missing}", missing)
    with pytest.raises(AgbError, match=rf"2025.{missing} does not exist"):
        gee_agb.run("2025/study.toml")


def test_ctrl_c_in_the_join_stops_at_once_and_keeps_the_tiles(here, cli, monkeypatch, request):
    # A process that was started in the background ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    command = "features", "--raster", rasters.write("in.tif", BANDS), "--out", "out.tif"
    released = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(
            "gee_agb.mapping.cog.CogLayout._block_content",
            lambda *_, **__: interrupt_main() or released.wait(60),
        )
        ran = cli(*command, fails=True)
    released.set()
    assert ran.code == 130 and "Stopped" in ran.err and not Path("out.tif").exists()
    (left := next(work_folder("out.tif").glob("*/")) / ".gee-agb-killed").mkdir()
    assert "Resuming: 1 of 1" in cli(*command).err and not left.exists()


def test_a_pattern_that_has_come_to_match_the_map(project):
    gee_agb.make_map(project / "results/model.agb", bands="prediction", out=project / "影像/m.tif")
    with pytest.raises(AgbError, match=r"m\.tif is a map of predictions"):
        gee_agb.sample(PLOTS, raster=project / "影像/*.tif")


def test_a_moved_project_finds_its_files(project, here):
    before = rasters.read(gee_agb.make_map(project / "results/model.agb", out="before.tif"))
    moved = shutil.move(project, here / "elsewhere" / "renamed")
    after = gee_agb.make_map(moved / "results/model.agb", out="after.tif")
    rasters.same(rasters.read(after), before)

    rasters.write(moved / "影像" / "a b.tif", BANDS["red"])  # only its name is the same
    with pytest.raises(AgbError, match="no longer exists"):
        gee_agb.make_map(moved / "results/model.agb", out="after.tif")


def test_places_with_no_target_are_sampled_and_predicted(project, cli):
    PLOTS.drop(columns="agb_mg_ha").to_csv("places.csv", index=False)
    ran = cli("sample", "places.csv", "--raster", project / "影像/a b.tif", "--out", "new.csv")
    assert "--target" in ran.err
    rows = gee_agb.predict(project / "results/model.agb", "new.csv")
    np.testing.assert_allclose(rows.prediction, PLOTS.agb_mg_ha, 1e-3)
    assert "--target" in cli("train", "new.csv", fails=True).err


def test_a_table_saved_under_another_name_or_cut_short(project):
    table = project / "table.csv"
    with pytest.raises(AgbError, match=r"NAME\.stack\.json"):
        gee_agb.train(shutil.copy(table, "table (2).csv"))
    lines = table.read_bytes().splitlines(keepends=True)
    table.write_bytes(b"".join(lines[:50]) + lines[50][:30])
    with pytest.raises(AgbError, match="cut short"):
        gee_agb.train(table)
    table.write_bytes(b"".join(lines[:51]).rstrip())
    assert gee_agb.train(table, model="linear").validation.n == 50


def test_a_table_edited_in_a_spreadsheet(project):
    table = project / "table.csv"
    rows = pd.read_csv(table)
    rows.loc[:3, "status"] = ["Ok", "ＯＫ", "ok.", "砍伐"]
    rows.loc[len(rows)] = {"plot_id": "Total", **rows[["agb_mg_ha", *BANDS]].sum()}
    rows.to_csv(table, sep=";", decimal=",", index=False, encoding="gbk", lineterminator="\r\n")
    model = gee_agb.train(table, model="linear", encoding="gbk")
    assert model.validation.n == 99
    predicted = gee_agb.predict(model, table, encoding="gbk")
    np.testing.assert_allclose(predicted.prediction, [*PLOTS.agb_mg_ha, np.nan], 1e-3)


def test_an_output_never_replaces_a_file_of_another_kind(project, cli):
    kept = Path("plots.csv"), Path("old.agb")
    for path in kept:
        path.write_text("a season's work")
    table = project / "table.csv"
    assert ".agb" in cli("train", table, "--out", "plots.csv", fails=True).err
    assert ".csv" in cli("compare", table, "--out", "old.agb", fails=True).err
    assert {path.read_text() for path in kept} == {"a season's work"}


def test_a_read_only_folder_is_refused_before_the_work(project, cli, monkeypatch):
    access = os.access  # permissions do not bind root, who may be running the tests
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    ran = cli("train", project / "table.csv", "--out", "new/model.agb", fails=True)
    assert "is read-only" in ran.err
    assert "Training" not in ran.err


def test_a_full_disk_names_the_output_and_keeps_the_old_one(here):
    def fill(path):
        with staged(path):
            raise OSError(28, "No space left on device")

    Path("map.tif").write_text("old")
    with pytest.raises(AgbError, match=r"write map\.tif: No space"):
        fill(work_folder("map.tif") / "job" / "tile.tif")
    with pytest.raises(AgbError, match=r"write map\.tif: No space"), staged("map.tif") as inner:
        fill(inner)
    assert Path("map.tif").read_text() == "old"


def test_two_runs_of_one_study(here):
    PLOTS.to_csv("plots.csv", index=False)
    Path("study.toml").write_text('plots = "plots.csv"')
    Path("results").mkdir()
    with FileLock("results/.lock"), pytest.raises(AgbError, match="Another run"):
        gee_agb.run("study.toml")
    assert not Path("results/plots.csv").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are always Unicode")
def test_a_locale_that_cannot_spell_a_name(project):
    narrow = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "gee_agb", "map", project / "results/model.agb"]
    ran = subprocess.run([*command, "--out", "m.tif"], env=narrow, capture_output=True, check=False)
    assert ran.stderr.startswith(b"Error: The name")
    assert b"PYTHONUTF8=1" in ran.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are always Unicode")
def test_a_name_in_gbk_is_refused_before_the_work(here):
    name = os.fsdecode("林".encode("gbk"))
    for work in (
        lambda: gee_agb.fetch(out=f"{name}.tif"),
        lambda: gee_agb.make_features(raster="in.tif", out=f"{name}.tif"),
    ):
        with pytest.raises(AgbError, match="English letters only"):
            work()


def test_units_in_a_narrow_locale(here):
    narrow = os.environ | {"PYTHONIOENCODING": "gbk"}
    command = [sys.executable, "-m", "gee_agb", "features", "--dry-run", "--raster"]
    ran = subprocess.run(
        [*command, rasters.write("in.tif", BANDS)], env=narrow, capture_output=True
    )
    assert b" km2" in ran.stdout


def test_shapes_from_python(project):
    west, north = rasters.CORNER
    half = gpd.GeoSeries([shapely.box(west, north - 500, west + 1000, north)], crs=rasters.UTM)
    source = {"raster": project / "影像/a b.tif", "dry_run": True}
    degrees = half.to_crs(4326)
    geojson = (degrees.__geo_interface__, degrees[0].__geo_interface__)
    for region in (half, half.to_frame("outline"), degrees[0], *geojson):
        plan = gee_agb.make_features(region=region, **source).plan
        assert plan.area_ha == pytest.approx(50, 0.002)
    with pytest.raises(AgbError, match="set_crs"):
        gee_agb.make_features(region=gpd.GeoSeries(list(half)), **source)


def test_rasters_in_an_old_datum_are_not_taken_to_lie_true(project):
    xian = "EPSG:2382"  # its central meridian is that of the other rasters
    old = rasters.write("old.tif", {"old": BANDS["nir"]}, crs=xian)
    image, model = project / "影像/a b.tif", project / "results/model.agb"
    with pytest.raises(AgbError, match=r"Xian 1980.*--datum-shift 0,0,0"):
        gee_agb.sample(PLOTS, raster=old)
    with pytest.raises(AgbError, match="different datums"):
        gee_agb.sample(PLOTS, raster=[image, old])
    gpd.GeoSeries([shapely.box(5e5, 3e6, 6e5, 4e6)], crs=xian).to_file("old.gpkg")
    for mask in ("old.tif", "old.gpkg"):
        with pytest.raises(AgbError, match="different datums"):
            gee_agb.make_map(model, mask=mask, out="map.tif")

    west, north = rasters.CORNER
    surveyed = pd.DataFrame({"e": [west + 80.0], "n": [north - 130.0], "agb_mg_ha": 90})
    table = gee_agb.sample(surveyed, x="e", y="n", crs=xian, datum_shift="0,0,0", raster=old)
    assert table.frame["old"][0] == pytest.approx(BANDS["nir"][5, 3])
    cleaned = table.frame[["plot_id", "lon", "lat", "agb_mg_ha"]]
    again = gee_agb.sample(cleaned, datum_shift="0,0,0", raster=old)
    assert again.frame["old"][0] == table.frame["old"][0]
