"""The whole job on real plots and real scenes."""

from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import gee_agb
from tests import rasters
from tests.standin import Band

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")

QUICK_FOREST = ("--model", "rf", "--set", "rf.trees=40", "--set", "rf.min_leaf=3")
ROMANIA = {"blue": "B2", "green": "B3", "red": "B4", "nir": "B8"}


def test_bartlett_plots_go_through_sample_train_and_map(data, cli, here):
    plots, predictors = data / "bartlett/plots.csv", data / "bartlett/predictors.tif"
    place = ("--x", "XUTM", "--y", "YUTM", "--crs", "EPSG:5070")
    cli(
        "sample",
        plots,
        "--target",
        "ALLBIO02_KGH",
        "--unit",
        "kg/ha",
        *place,
        "--raster",
        predictors,
        "--features",
        "*",
    )
    table, published = pd.read_csv("table.csv"), pd.read_csv(plots)
    bands = list(rasters.read(predictors))
    assert (len(table), len(bands), set(table.status)) == (437, 11, {"ok"})
    np.testing.assert_array_equal(table[bands], published[bands])
    np.testing.assert_allclose(table.agb_mg_ha, published.ALLBIO02_KGH / 1000)

    trained = cli("train", "table.csv", *QUICK_FOREST, "--validation", "kfold", "--json").json
    assert (trained["features"], trained["n"]) == (bands, 437)
    assert 0.1 < trained["validation"]["r2"] < 0.4  # the file's other columns would give near 1

    cli("predict", "model.agb", "table.csv", "--out", "predicted.csv")
    cli("map", "model.agb", "--out", "map.tif")
    predicted = pd.read_csv("predicted.csv")
    with rasterio.open("map.tif") as file:  # some plots lie on edges, so not by way of degrees
        pixels = rasterio.transform.rowcol(file.transform, published.XUTM, published.YUTM)
    mapped = {name: band[pixels] for name, band in rasters.read("map.tif").items()}
    for band in ("prediction", "lower", "upper"):
        np.testing.assert_array_equal(mapped[band], predicted[band].astype("float32"))

    cli("map", "model.agb", "--region", data / "bartlett/boundary.geojson", "--out", "forest.tif")
    status = rasters.read("forest.tif")["status"]
    area_m2 = geopandas.read_file(data / "bartlett/boundary.geojson").area.sum()
    assert (status == 3).sum() * 900 == pytest.approx(area_m2, rel=0.005)
    assert set(np.unique(status)) == {0, 3}


def test_hainich_south_up_downloads_are_mapped_within_tree_cover(data, cli, here):
    folder = data / "hainich_gedi"
    names = ["B2", "B4", "B5", "B8", "B11", "VV", "VH", "DEM"]
    files = [word for n in names for word in ("--raster", f"{n}={folder}/resampled100_{n}.tif")]
    cli("sample", folder / "gedi_cells.csv", "--target", "agbd", *files)
    table = pd.read_csv("table.csv")
    assert (len(table), set(table.status)) == (14402, {"ok"})
    for name in names:
        under = rasters.at_plots(folder / f"resampled100_{name}.tif", table)[None]
        np.testing.assert_array_equal(table[name].astype("float32"), under)

    cli("train", "table.csv", "--model", "lightgbm", "--set", "lightgbm.trees=30", "--folds", 2)
    cover = folder / "resampled100_Map.tif"
    assert (
        "--mask-values 10"
        in cli("map", "model.agb", "--mask", cover, "--out", "map.tif", fails=True).err
    )
    cli("map", "model.agb", "--mask", f"worldcover={cover}", "--out", "map.tif")
    is_tree = rasters.read(cover)[None][::-1] == 10
    np.testing.assert_array_equal(rasters.read("map.tif")["status"], np.where(is_tree, 3, 1))
    mapped = rasters.at_plots("map.tif", table)
    predicted = gee_agb.predict("model.agb", "table.csv").prediction
    np.testing.assert_array_equal(mapped["prediction"], predicted.where(mapped["status"] == 3))
    assert (mapped["status"] == 3).sum() == 4340


def clear_observations(files, band):
    scenes = [rasters.read(file) for file in files]
    unclear = (0, 1, 3, 8, 9, 10, 11)
    return np.array(
        [np.where(np.isin(np.nan_to_num(s["SCL"]), unclear), np.nan, s[band]) for s in scenes]
    )


@pytest.mark.parametrize(
    ("dates", "kept"),
    [
        ((), lambda day: True),
        (
            ("--start", "2019-06-11", "--end", "2019/7/1"),
            lambda day: "20190611" <= day <= "20190701",
        ),
        (("--months", "5-10"), lambda day: "05" <= day[4:6] <= "10"),
    ],
)
def test_romania_composite_is_numpys_median(data, cli, here, dates, kept):
    folder = data / "s2_romania_stack/10m"
    files = [file for file in sorted(folder.glob("*.tif")) if kept(file.name[7:15])]
    made = cli("composite", "--scenes", folder, *dates, "--out", "composite.tif", "--json").json
    assert made["scenes"] == len(files)
    expected = {
        n: np.nanmedian(clear_observations(files, b), axis=0) / 1e4 for n, b in ROMANIA.items()
    }
    expected["n_clear"] = np.isfinite(clear_observations(files, "B4")).sum(axis=0)
    rasters.same(rasters.read("composite.tif"), expected, rtol=2e-7)


def test_files_of_one_date_at_two_resolutions_are_one_scene(data, cli, here):
    folder = data / "s2_romania_stack"
    assert cli("composite", "--scenes", folder, "--out", "both.tif", "--json").json["scenes"] == 66
    fine, coarse = (sorted((folder / name).glob("*.tif")) for name in ("10m", "20m"))
    swir1 = np.array([rasters.read(file)["B11"] for file in coarse]).repeat(2, 1).repeat(2, 2)
    clear = np.isfinite(clear_observations(fine, "SCL"))
    expected = np.nanmedian(np.where(clear, swir1, np.nan), axis=0) / 1e4
    np.testing.assert_allclose(rasters.read("both.tif")["swir1"], expected, rtol=2e-7)


def landsat_bands(scene):
    numbers = "123457" if scene.name.startswith("LT05") else "1234567"
    names = ("coastal", "blue", "green", "red", "nir", "swir1", "swir2")[-len(numbers) :]
    return {name: f"SR_B{n}" for name, n in zip(names, numbers, strict=True)}


def test_landsat_composites_are_scaled_and_masked_as_numpy_has_them(data, cli, here):
    scenes = sorted((data / "landsat_c2_l2").iterdir())
    assert len(scenes) == 3
    for scene in scenes:

        def band(name, scene=scene):
            with rasterio.open(scene / f"{scene.name}_{name}.TIF") as file:
                return file.read(1)

        clear = (band("QA_PIXEL") & 0b111111 == 0) & (band("QA_RADSAT") == 0)
        expected = {
            name: np.where(clear & (band(own) > 0), band(own) * 2.75e-5 - 0.2, np.nan)
            for name, own in landsat_bands(scene).items()
        }
        cli("composite", "--scenes", scene, "--out", "composite.tif")
        expected["n_clear"] = np.isfinite(expected["red"])
        assert 0 < expected["n_clear"].mean() < 1
        rasters.same(rasters.read("composite.tif"), expected, atol=1e-7)


def as_band(file, index=1, discrete=False):
    with rasterio.open(file) as raster:
        place = raster.crs.to_string(), tuple(raster.transform)[:6]
        return Band(raster.read(index), *place, raster.nodata, discrete)


def outline_of(file, path):
    with rasterio.open(file) as raster:
        geopandas.GeoSeries([shapely.box(*raster.bounds)], crs=raster.crs).to_file(path)
    return path


@pytest.fixture
def romania(data, service, here):
    """The real scenes in the stand-in, and plots whose biomass is simulated from them."""
    files = sorted((data / "s2_romania_stack/10m").glob("*.tif"))
    for file in files:
        bands = {
            n: as_band(file, i, n == "SCL") for i, n in enumerate([*ROMANIA.values(), "SCL"], 1)
        }
        # The files have four of the product's bands; the rest are stand-ins that nothing compares.
        bands |= dict.fromkeys(["B1", "B5", "B6", "B7", "B8A", "B9", "B11", "B12"], bands["B2"])
        service.add_scene(
            "COPERNICUS/S2_SR_HARMONIZED", file.stem, date.fromisoformat(file.name[7:15]), bands
        )
    random = np.random.default_rng(0)
    rows, cols = random.uniform(6, 94, (2, 120))
    nir = np.nanmedian(clear_observations(files, "B8"), axis=0)[rows.astype(int), cols.astype(int)]
    with rasterio.open(files[0]) as file:
        agb = (nir / 15 + random.normal(0, 8, 120)).clip(0)
        rasters.plots_at(rows, cols, file.transform, file.crs, agb_mg_ha=agb).to_csv(
            "plots.csv", index=False
        )
    dates = {"start": "2018", "end": "2019", "cloud_mask": "scl", "sensor": "s2-l2a"}
    return files[0], dates | {"region": outline_of(files[0], "square.gpkg")}


FEATURES = "blue,green,red,nir,ndvi,evi,savi,n_clear,nir_mean_3,nir_glcm_contrast_5"


def test_engines_agree_on_the_real_scenes_own_grid(romania):
    first, source = romania
    gee_agb.composite(scenes=first.parent, out="local.tif")
    gee_agb.composite(**source, grid_like=first, out="server.tif")
    local, server = rasters.read("local.tif"), rasters.read("server.tif")
    rasters.same(local, {name: server[name] for name in local}, atol=1e-5)
    how = {"features": FEATURES, "plot_radius": 12}
    local = gee_agb.sample("plots.csv", scenes=first.parent, **how)
    server = gee_agb.sample("plots.csv", **source, grid_like=first, **how)
    assert set(local.frame.status) == {"ok"}
    pd.testing.assert_frame_equal(local.frame, server.frame, rtol=1e-5, atol=1e-5)


def test_engines_agree_on_real_landsat(data, service, here):
    for scene in sorted((data / "landsat_c2_l2").iterdir())[1:]:
        files = {file.stem[41:]: file for file in scene.glob("*.TIF")}
        day = date.fromisoformat(scene.name[17:25])
        bands = {name: as_band(file, discrete="QA" in name) for name, file in files.items()}
        service.add_scene(f"LANDSAT/{scene.name[:4]}/C02/T1_L2", scene.name, day, bands)
        region = outline_of(files["SR_B4"], f"{scene.name}.gpkg")
        source = {"sensor": scene.name[:4], "start": day, "end": day, "grid_like": files["SR_B4"]}
        gee_agb.composite(region=region, **source, out="server.tif")
        gee_agb.composite(scenes=scene, out="local.tif")
        rasters.same(rasters.read("server.tif"), rasters.read("local.tif"), atol=1e-5)


@pytest.mark.parametrize("engine", ["local", "earthengine"])
@pytest.mark.parametrize("crs", ["EPSG:3035", "EPSG:32634"])
def test_on_an_offset_25_m_grid_samples_equal_the_maps_pixels(romania, engine, crs):
    first, source = romania
    if engine == "local":
        source = {"scenes": first.parent}
    with rasterio.open(first) as file:
        west, _, _, north = rasterio.warp.transform_bounds(file.crs, crs, *file.bounds)
    rasters.write(
        "grid.tif", np.zeros((42, 42), "uint8"), rasters.north_up(25, west + 7, north - 3), crs
    )
    source |= {"grid_like": "grid.tif", "features": FEATURES}
    table = gee_agb.sample("plots.csv", **source)
    gee_agb.make_features(**source, out="features.tif", tile_size=32)
    rasters.same(
        dict(table.frame[FEATURES.split(",")]), rasters.at_plots("features.tif", table.frame)
    )

    model = gee_agb.train(table, model="rf", rf={"trees": 30, "min_leaf": 2})
    predicted = gee_agb.predict(model, table).prediction
    assert predicted.notna().all()
    for via in ("tiles", "trees") if engine == "earthengine" else ("tiles",):
        gee_agb.make_map(model, via=via, mask="none", out=f"{via}.tif")
        mapped = rasters.at_plots(f"{via}.tif", table.frame)["prediction"]
        np.testing.assert_allclose(mapped, predicted, rtol=0 if via == "tiles" else 2.5e-7)


def test_c_correction_removes_illumination_in_november(data, here):
    folder = data / "topo_pennsylvania"
    source = {"scenes": here / "scenes", "raster": folder / "dem.tif", "sensor": "landsat7"}
    (here / "scenes").mkdir()
    (here / "scenes/etm_20021125.tif").write_bytes((folder / "etm_20021125.tif").read_bytes())
    source |= {"reflectance_scale": 1 / 255, "cloud_mask": "none"}
    heights = rasters.read(folder / "dem.tif")["elevation_m"]
    south, east = np.gradient(heights, 30)
    slope, aspect = np.arctan(np.hypot(east, south)), np.arctan2(-east, south)
    zenith, azimuth = np.radians([90 - 26.2, 159.5])
    light = np.cos(zenith) * np.cos(slope) + np.sin(zenith) * np.sin(slope) * np.cos(
        azimuth - aspect
    )

    def correlations(method):
        gee_agb.composite(**source, topographic=method, out="composite.tif")
        bands = [band for name, band in rasters.read("composite.tif").items() if name != "n_clear"]
        assert len(bands) == 6 and np.isfinite(bands).mean() > 0.98
        return [np.ma.corrcoef(np.ma.masked_invalid(b.ravel()), light.ravel())[0, 1] for b in bands]

    np.testing.assert_allclose(
        correlations("none"), [0.32, 0.38, 0.54, 0.43, 0.73, 0.69], atol=0.02
    )
    assert np.abs(correlations("c")).max() < 0.1
    assert np.abs(correlations("scs+c")).max() < 0.1


@pytest.mark.parametrize("window", [3, 5, 7, 9, 11, 13])
def test_real_textures_match_scikit_image_at_seams_and_beside_holes(data, here, window):
    from skimage.feature import graycomatrix, graycoprops

    with rasterio.open(next((data / "texture_scene").glob("*.tif"))) as file:
        red = file.read(3, window=((500, 548), (600, 648)))
    red[20:23, 13:18] = 0
    rasters.write("band.tif", red, nodata=0)
    how = {"features": f"band_glcm_*_{window}", "levels": 32, "range": "6000,9000", "tile_size": 16}
    gee_agb.make_features(raster="band.tif", **how, out="textures.tif")
    made = rasters.read("textures.tif")
    grey = np.where(red == 0, 32, np.floor((red - 6000.0) / 3000 * 32).clip(0, 31)).astype("uint8")
    reach = window // 2
    for row, col in [(15, 15), (16, 16), (19, 15), (23, 16), (21, 18), (31, 32), (0, 0), (47, 16)]:
        patch = grey[max(row - reach, 0) : row + reach + 1, max(col - reach, 0) : col + reach + 1]
        pairs = graycomatrix(patch, [1], np.arange(4) * np.pi / 4, 33, symmetric=True)[:32, :32]
        for name, band in made.items():
            measure = name.split("_")[2].replace("asm", "ASM")
            assert band[row, col] == pytest.approx(
                graycoprops(pairs, measure).mean(), rel=1e-5, abs=1e-6
            )
    assert all(np.isnan(band[21, 15]) for band in made.values())
