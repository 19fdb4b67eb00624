"""A STAC catalogue as the source of every step, against stand-ins on loopback."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.enums import Resampling

import gee_agb
from gee_agb import AgbError
from gee_agb.geo import remote_files
from tests import rasters
from tests.catalog_standin import items, rustac_serve
from tests.sources import open_imagery as imagery
from tests.sources.open_imagery import DAYS, SIDE, add_scene, add_season, flags, pixels, source

pytestmark = pytest.mark.usefixtures("here")


def composite(**settings):
    return rasters.read(gee_agb.composite(out="composite.tif", picture=False, **settings))


def mean_at_20m(values):
    return values.reshape(SIDE // 2, 2, SIDE // 2, 2).mean(axis=(1, 3)) / 1e4


@pytest.mark.parametrize("provider", ["planetary", "earth-search"])
@pytest.mark.parametrize("grid", [{}, {"scale": 10}, {"scale": 25, "grid_crs": "EPSG:32650"}])
def test_a_composite_is_that_of_the_same_files_in_a_folder(open_web, provider, grid):
    settings = add_season(open_web, provider)
    remote = gee_agb.composite(out="remote.tif", picture=False, tile_size=48, **settings, **grid)
    local = composite(scenes="downloads", region="region.gpkg", grid_like=remote)
    rasters.same(rasters.read(remote), local)
    assert list(local) == ["red", "nir", "swir1", "n_clear"] and np.nanmax(local["n_clear"]) == 3


def test_layers_have_their_names_and_the_default_mask_is_the_nearest_year(open_web, cli):
    settings, layers = add_season(open_web), imagery.add_layers(open_web)
    names = "ndvi,elevation,slope,hh,hv,landcover,nir_glcm_contrast_3"
    table = gee_agb.sample(imagery.plots(), features=names, out="table.csv", **settings)
    own = {"scenes": "downloads", "raster": [*layers.values()], "classes": "landcover"}
    local = gee_agb.sample(imagery.plots(), features=names, region="region.gpkg", scale=20, **own)
    pd.testing.assert_frame_equal(table.frame, local.frame)
    assert "landcover" in table.stack.classes and table.frame["slope"].std() > 1

    gee_agb.train("table.csv", model="linear", folds=2, out="model.agb")
    assert cli("map", "model.agb", "--out", "map.tif", "--json").json["mask"] == "worldcover 2021"
    status = rasters.read("map.tif")["status"]
    assert (status[:, :90] > 1).all() and (status[:, 90:] == 1).all()
    page = gee_agb.make_report("map.tif", model="model.agb", bootstrap=0).path.read_text("utf-8")
    for credit in (
        "Planetary Computer",
        "Sentinel data 2021",
        "NASA JPL",
        "© JAXA",
        "project 2021",
    ):
        assert credit in page
    status = rasters.read(gee_agb.make_map("model.agb", mask="fnf4", out="map.tif"))["status"]
    assert (status[:40] > 1).all() and (status[40:] == 1).all()
    gee_agb.make_map("model.agb", out="cover.tif")
    with pytest.raises(AgbError, match=r"different methods.* --mask worldcover@2021\."):
        gee_agb.make_change("cover.tif", "map.tif")
    found = gee_agb.make_change("cover.tif", "map.tif", blank="gap")
    assert (found.total, found.became_forest.area_ha, found.left_forest.area_ha) == (0, 0, 0)
    assert gee_agb.make_change("cover.tif", "map.tif", blank="zero").became_forest.area_ha > 0
    gee_agb.make_map("model.agb", mask="worldcover@2021", out="map.tif")
    assert gee_agb.make_change("cover.tif", "map.tif").total == 0
    with pytest.raises(AgbError, match="nearest choice here is --mask fnf4"):
        gee_agb.make_map("model.agb", mask="fnf", out="map.tif")


def test_a_model_asks_its_own_catalogue_for_another_year(open_web):
    settings = add_season(open_web, "earth-search") | {"max_scenes": 2}
    for seed, day in enumerate(DAYS):
        add_scene(open_web, day.replace("2021", "2020"), pixels(seed + 7), "earth-search")
    table = gee_agb.sample(imagery.plots(), features="red,nir", **settings)
    model = gee_agb.train(table, model="linear", folds=2)
    with pytest.raises(AgbError, match=r'Earth Search has no forest mask.*mask="none"'):
        gee_agb.make_map(model, year=2020, out="map.tif")
    stack = gee_agb.make_map(model, year=2020, mask="none", out="map.tif").manifest.stack
    assert [scene.day.year for scene in stack.series["optical"].scenes] == [2020, 2020]
    assert stack.grid == table.stack.grid


def test_each_plot_is_read_from_its_own_year(open_web):
    for seed, year in enumerate((2020, 2021)):
        add_scene(open_web, f"{year}-07-01", pixels(seed, cloudy=[]))
    plots = imagery.plots(10).assign(year=[2020, 2021] * 5)
    settings = source(year=None, features="red")
    matched = gee_agb.sample(plots, match_years=True, **settings).frame["red"]
    for first, year in enumerate((2020, 2021)):
        alone = gee_agb.sample(plots, **settings | {"year": year}).frame["red"]
        assert matched[first::2].tolist() == alone[first::2].tolist()


def test_a_study_file_names_a_catalogue_and_a_province(open_web):
    add_season(open_web), imagery.add_layers(open_web)
    box = map(float, rasters.box_of("outline.tif", 0.02).split(","))
    open_web.add_country("CHN", "China", {"Jiangxi Province": tuple(box)})
    imagery.plots().to_csv("plots.csv", index=False)
    lines = ['plots = "plots.csv"', 'catalog = "planetary"', 'region = "江西"', "year = 2021"]
    lines += ['features = "ndvi,elevation"', 'model = "linear"', "folds = 2"]
    Path("study.toml").write_text("\n".join(lines), encoding="utf-8")
    result = gee_agb.run("study.toml")
    page = result.report.read_text("utf-8")
    for credit in ("not official", "Planetary Computer", "NASADEM courtesy", "ESA WorldCover"):
        assert credit in page
    assert result.totals["total"] > 0
    assert gee_agb.run("study.toml").ran == []


@pytest.mark.parametrize(
    ("provider", "offset", "about"),
    [
        ("planetary", 0, {"baseline": "03.01"}),
        ("planetary", 1000, {"baseline": "05.00"}),  # an old scene that was processed again
        ("earth-search", 1000, {"collection": "sentinel-2-c1-l2a"}),
        ("earth-search", 0, {"baseline": "05.09", "offset_applied": True}),
        ("earth-search", 1000, {"baseline": "04.00", "offset_applied": False}),
        ("earth-search", 0, {"baseline": "04.00", "offset_applied": False}),  # a wrong flag
    ],
)
def test_the_offset_is_taken_off_once(open_web, provider, offset, about):
    bands = pixels(0, cloudy=[])
    bands["B04"][:2, :2] = 0  # no data, though the files declare none
    add_scene(open_web, DAYS[0], bands, provider, offset, **about)
    expected = np.where(bands["B04"] > 0, bands["B04"] / 1e4, np.nan)
    np.testing.assert_allclose(composite(**source(provider, scale=10))["red"], expected, rtol=1e-6)


@pytest.mark.parametrize("provider", ["planetary", "earth-search"])
def test_copies_count_once_and_both_halves_of_a_pass_are_read(open_web, provider):
    whole, old = pixels(0, cloudy=[]), pixels(1, cloudy=[])
    north, south = ({n: v.copy() for n, v in whole.items()} for _ in range(2))
    for name, values in whole.items():
        north[name][len(values) * 5 // 8 :], south[name][: len(values) // 2] = 0, 0
    later = {"processed": "2023-01-01T00:00", "offset": 1000}
    later |= {"collection": "sentinel-2-c1-l2a"} if provider == "earth-search" else {}
    stale = add_scene(open_web, DAYS[0], old, provider, datastrip=f"{DAYS[0]}T03:04:01")
    add_scene(open_web, DAYS[0], north, provider, **later)
    later |= {"processed": "2023-01-01T01:00", "datastrip": f"{DAYS[0]}T03:09"}
    add_scene(open_web, DAYS[0], south, provider, **later)
    made = composite(**source(provider))
    np.testing.assert_allclose(made["red"], mean_at_20m(whole["B04"]), rtol=1e-6)
    assert (made["n_clear"] == 1).all()
    assert {one["href"] for one in stale["assets"].values()}.isdisjoint(open_web.requests("file"))


@pytest.mark.parametrize("provider", ["planetary", "earth-search"])
def test_every_page_is_read_and_we_do_the_filtering(open_web, provider):
    paths = imagery.files(Path("one").resolve(), DAYS[0], pixels(0))
    clouds = {f"2021-{month:02}-05": 9.0 * month for month in range(1, 12)}
    found = [items.sentinel2(open_web, provider, paths, d, cloud=c) for d, c in clouds.items()]
    open_web.add_items(provider, found)
    open_web.set(page_size=3)

    def months(**more):
        stack = rasters.offered(**source(provider, **more))
        return [scene.day.month for scene in stack.series["optical"].scenes]

    assert months() == [*range(1, 11)]
    assert months(max_cloud=40) == [1, 2, 3, 4]
    assert months(months="3-4,9-10", max_scenes=3) == [3, 4, 9]
    for seen in open_web.log("search"):
        assert {*(seen.body or ())} <= {"collections", "bbox", "datetime", "limit", "token", "next"}


def test_a_region_across_the_antimeridian(open_web):
    """In Fiji, where 180 degrees runs through the middle scene, and one lies on either side."""
    for number in range(3):
        transform = rasters.north_up(20, 815_400 + 2560 * number, 8_120_000)
        bands = {"B04": np.full((128, 128), 300 + number, "uint16")}
        bands["SCL"] = np.full((128, 128), 4, "uint8")
        paths = {
            name: imagery.cog(Path(f"{number}{name}.tif").resolve(), v, transform, crs="EPSG:32760")
            for name, v in bands.items()
        }
        item = items.sentinel2(
            open_web, "planetary", paths, DAYS[0], baseline="03.00", tile=f"60KY{'ABC'[number]}"
        )
        assert (item["bbox"][0] < 180 < item["bbox"][2]) == (number == 1)
        open_web.add_items("planetary", [item])
    made = composite(catalog="planetary", region="179.97,-16.995,-179.975,-16.985", year=2021)
    red = made["red"][~np.isnan(made["n_clear"])]
    assert not np.isnan(red).any() and {300, 301, 302} <= set((red * 1e4).round().tolist())


def test_landsat_is_tier_1_and_hls_has_its_own_band_numbers(open_web):
    def band(name, value, dtype="uint16"):
        values = np.full((90, 90), value, dtype)
        return imagery.cog(Path(f"{name}.tif").resolve(), values, rasters.north_up(30))

    found = []
    for tier, value in (("T1", 10000), ("T2", 20000)):
        paths = {"nir08": band(tier, value), "qa_pixel": band("qa", 21824)}
        found.append(items.landsat(open_web, "planetary", paths, DAYS[value > 1e4], tier=tier))
    clear, near, broad = band("f", 64, "uint8"), band("n", 3000, "int16"), band("b", 9, "int16")
    hls = {"S30": {"B8A": near, "B08": broad, "B05": broad}, "L30": {"B05": near}}
    found += [items.hls(open_web, n, paths | {"Fmask": clear}, DAYS[0]) for n, paths in hls.items()]
    open_web.add_items("planetary", found)
    for sensor, nir, count in (("landsat", 0.075, 1), ("hls", 0.3, 2)):
        made = composite(**source(sensor=sensor))
        assert (made["nir"][9, 9], made["n_clear"][9, 9]) == (pytest.approx(nir), count)


def test_cloudy_blocks_are_not_downloaded_and_the_plan_tells_the_rest(open_web, cli):
    cloudy = np.ones((SIDE // 2,) * 2, bool)
    cloudy[:32, :32] = False  # one block of the sixteen at 10 m
    clear, patchy, hidden = (
        add_scene(open_web, day, pixels(0, cloud))["assets"]["B08"]["href"]
        for day, cloud in zip(DAYS, ([], cloudy, ...), strict=True)
    )
    settings = source(end=DAYS[0], start=DAYS[0], year=None)
    plan = cli("composite", *flags({k: v for k, v in settings.items() if v}), "--dry-run", "--json")
    assert max(seen.bytes for seen in open_web.log("file")) <= remote_files.HEAD
    on_disk = sum(path.stat().st_size for path in Path("scene0").iterdir())
    assert plan.json["download_bytes"] == pytest.approx(on_disk, rel=0.1)

    open_web.clear_log()
    composite(**source())
    sent = open_web.bytes("file")
    assert sent[hidden] == 0 and sent[patchy] < sent[clear] / 3
    remote_files.forget(), open_web.clear_log()
    composite(**source())  # from the disk cache
    assert {seen.range for seen in open_web.log("file")} == {f"bytes=0-{remote_files.HEAD - 1}"}


def test_plots_cost_only_their_own_blocks(open_web, cli):
    red = add_scene(open_web, DAYS[0], pixels(0, cloudy=[]))["assets"]["B04"]["href"]
    rasters.plots_at([70.5, 71.5, 127.5], [5.5, 9.5, 127.5], imagery.TWENTY).to_csv("plots.csv")
    command = "sample", "plots.csv", *flags(source(features="red"))
    assert "to download" in cli(*command, "--dry-run").out
    cli(*command)
    block = Path(f"scene0/S2_L2A_{DAYS[0]}_B04.tif").stat().st_size / 16
    assert open_web.bytes("file")[red] - remote_files.HEAD == pytest.approx(2 * block, rel=0.1)


@pytest.mark.parametrize("composite", ["median", "medoid"])
def test_too_many_scenes_for_memory_change_nothing(open_web, monkeypatch, composite):
    settings = add_season(open_web) | {"composite": composite, "picture": False}
    settings["features"] = "red,nir,red_p90,ndvi_sd,n_clear"
    whole = rasters.read(gee_agb.make_features(out="whole.tif", **settings))
    monkeypatch.setattr("gee_agb.engines.local.compositor.TILE_BYTES", 4 * 3 * 128 * 64)
    rasters.same(rasters.read(gee_agb.make_features(out="parts.tif", **settings)), whole)


def test_a_tiles_scenes_are_fetched_together(open_web):
    settings = add_season(open_web)
    open_web.set(latency=0.1)
    composite(threads=1, **settings)
    assert open_web.peak() >= 4


@pytest.mark.parametrize(
    ("method", "more", "is_used"),
    [
        ("average", {}, True),
        ("nearest", {}, False),
        ("average", {"scale": 25}, False),
        ("average", {"overviews": False}, False),
    ],
)
def test_an_overview_is_read_only_where_it_holds_the_means(open_web, method, more, is_used):
    bands = pixels(0, cloudy=[])
    paths = imagery.files(Path("one").resolve(), DAYS[0], bands, nodata=0)
    with rasterio.open(paths["B04"], "r+") as file:
        file.build_overviews([2], Resampling[method])
        file.update_tags(OVR_RESAMPLING_ALG=method.upper())
    item = items.sentinel2(open_web, "earth-search", paths, DAYS[0], baseline="03.00")
    open_web.add_items("earth-search", [item])
    made = gee_agb.composite(out="a.tif", picture=False, **source("earth-search", **more))
    local = composite(scenes="one", region="region.gpkg", grid_like=made)
    rasters.same(rasters.read(made), local, atol=0.51e-4 * is_used)
    sent = open_web.bytes("file")[item["assets"]["red"]["href"]]
    assert (sent < 0.6 * paths["B04"].stat().st_size) == is_used


def test_files_packed_at_15_bits(open_web):
    bands = pixels(0, cloudy=[])
    paths = imagery.files(Path("one").resolve(), DAYS[0], {"B04": bands["B04"]}, 1000, nbits=15)
    paths |= imagery.files(Path("one").resolve(), DAYS[0], {"SCL": bands["SCL"]})
    open_web.add_items("planetary", [items.sentinel2(open_web, "planetary", paths, DAYS[0])])
    np.testing.assert_allclose(composite(**source())["red"], mean_at_20m(bands["B04"]), rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"sensor": "s2-l1c"}, "no Sentinel-2 L1C .* nearest choice is --sensor s2-l2a"),
        ({"catalog": "earth-search", "sensor": "landsat"}, "Use --catalog planetary"),
        ({"catalog": "earth-search", "features": "hh"}, "but --catalog planetary does"),
        ({"features": "bio1"}, "but Earth Engine does"),
        ({"features": "hh", "year": 2023, "start": 2021, "end": 2021}, "It has 2015 to 2021"),
        ({"features": "slope"}, "no tile of nasadem .*elevation_model=glo30"),
        ({"cloud_mask": "cloud-score"}, "They allow scl, none"),
        ({"year": 2017, "sensor": "s2"}, "no s2-l2a scene .* try --sensor landsat"),
        ({"collection": "sentinel2-l2a"}, "Did you mean 'sentinel-2-l2a'"),
        ({"catalog": "planetry"}, "Did you mean 'planetary'"),
        ({"catalog": None, "max_scenes": 3}, "Give its --catalog"),
        ({"region": None}, "needs a --region"),
        ({"catalog": "http://127.0.0.1:1/stac"}, "Cannot reach 127.0.0.1:1"),
    ],
)
def test_what_a_catalogue_lacks_is_said(open_web, settings, said):
    for provider in ("planetary", "earth-search"):
        add_scene(open_web, DAYS[0], pixels(0), provider)
    with pytest.raises(AgbError, match=said):
        gee_agb.make_features(out="features.tif", **source() | settings)


def test_an_address_that_is_no_catalogue(open_web):
    for content in (b"<html>Sign in</html>", json.dumps({"a": 1}).encode()):
        with pytest.raises(AgbError, match="STAC API"):
            composite(**source(open_web.serve(content, f"files/page{len(content)}")))


def test_with_no_account_the_error_offers_a_catalogue_and_doctor_checks_it(open_web, cli):
    add_season(open_web), open_web.add_country("CHN", "China", {"Hunan": (109, 25, 114, 30)})
    said = cli("composite", "--region", "region.gpkg", "--year", 2021, fails=True).err
    assert "--catalog planetary" in " ".join(said.split())
    checks = cli("doctor", "--catalog", "planetary", "--json").json["checks"]
    assert [one["check"] for one in checks[1:4]] == ["catalogue", "search", "files"]
    remote_files.forget(), open_web.fail(400, times=None, on="token")
    assert "Cannot get a token" in cli("doctor", "--catalog", "planetary", fails=True).out


def test_the_real_romanian_scenes_from_a_real_server(data, open_web):
    """Its files hold several bands each, and its collection is not one that we know."""
    folder, found = data / "s2_romania_stack/10m", []
    for path in sorted(folder.glob("*.tif")):
        day = f"{pd.Timestamp(path.name[7:15]):%Y-%m-%d}"
        item = items.sentinel2(open_web, "planetary", {"B04": path}, day, baseline="02.11")
        bands = [{"name": name} for name in ("B02", "B03", "B04", "B08", "SCL")]
        asset = {"href": open_web.serve(path), "eo:bands": bands}
        found.append(item | {"collection": "romania", "assets": {"data": asset}})
    place = {"region": imagery.region_of(path), "grid_like": path, "start": 2018, "end": 2019}
    with rustac_serve(found) as url:
        made = composite(catalog=url, **place)
    rasters.same(made, composite(scenes=folder))
    assert len(found) == 66 and made["n_clear"].min() > 20


def test_the_real_landsat_scenes_from_a_real_server(data, open_web):
    scenes, found = sorted((data / "landsat_c2_l2").iterdir()), []
    for scene in scenes:
        satellite, day = int(scene.name[3]), f"{pd.Timestamp(scene.name[17:25]):%Y-%m-%d}"
        numbers = items.OLI_BANDS if satellite == 8 else items.TM_BANDS
        parts = {name: f"SR_B{n}" for name, n in numbers.items()}
        parts |= {name: name.upper() for name in ("qa_pixel", "qa_radsat")}
        paths = {name: scene / f"{scene.name}_{part}.TIF" for name, part in parts.items()}
        item = items.landsat(open_web, "planetary", paths, day, satellite=satellite)
        for name, path in paths.items():
            item["assets"][name]["href"] = open_web.serve(path)
        found.append((item, paths["red"], day))
    with rustac_serve([item for item, _, _ in found]) as url:
        for scene, (_, red, day) in zip(scenes, found, strict=True):
            place = {"region": imagery.region_of(red), "grid_like": red, "start": day, "end": day}
            made = composite(catalog=url, **place)
            rasters.same(made, composite(scenes=scene))
            assert 0 < made["n_clear"].mean() < 1
