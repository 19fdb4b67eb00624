"""Rasters, masks and maps at URLs, and provinces from geoBoundaries."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gee_agb
from gee_agb import AgbError, web
from gee_agb.geo import remote_files
from gee_agb.geo.provinces import outlined
from gee_agb.geo.regions import find_region
from tests import rasters
from tests.catalog_standin import container_of
from tests.sources import open_imagery as imagery
from tests.sources.open_imagery import TWENTY, cog


@pytest.fixture
def height(here):
    values = np.random.default_rng(0).uniform(5, 30, (128, 128)).astype("float32")
    return cog(here / "height.tif", values, TWENTY)


def features(raster):
    return rasters.read(gee_agb.make_features(raster=raster, out="out.tif", picture=False))


def test_a_raster_a_mask_and_a_map_at_urls(open_web, height, here, cli):
    mask = cog(here / "forest.tif", (np.indices((128, 128))[0] < 80).astype("uint8"), TWENTY)
    totals = []
    for at in (str, open_web.serve):
        table = gee_agb.sample(imagery.plots(), raster=at(height))
        gee_agb.train(table, model="linear", folds=2, out="model.agb")
        gee_agb.make_map("model.agb", mask=at(mask), out=here / "made/map.tif")
        map = f"{at(here / 'made')}/map.tif"
        totals.append(cli("totals", map, "--model", "model.agb", "--json").json)
        del totals[-1]["model"]  # its digest, which covers the address
        assert totals[-1].pop("map") == map and table.stack.features == ("height",)
        totals.append(cli("totals", at(height), "--mask", at(mask), "--json").json)
        del totals[-1]["map"]
    for local, remote in zip(totals[:2], totals[2:], strict=True):
        assert {key: (local[key], remote[key]) for key in local if local[key] != remote[key]} == {}
        assert local["total"] > 0
    gee_agb.make_report(map, model="model.agb")


def test_a_study_runs_again_when_a_file_at_a_url_changes(open_web, height):
    imagery.plots().to_csv("plots.csv", index=False)
    lines = (
        f'plots = "plots.csv"\nraster = "h={open_web.serve(height)}"\nmodel = "linear"\nfolds = 2'
    )
    Path("study.toml").write_text(lines)
    assert "sample" in gee_agb.run("study.toml").ran and not gee_agb.run("study.toml").ran
    cog(height, rasters.read(height)[None] * 2, TWENTY)
    assert "sample" in gee_agb.run("study.toml").ran


def test_polygons_at_a_url(open_web, height, here):
    imagery.region_of(cog("part.tif", np.ones((64, 128), "uint8"), TWENTY))
    given = (here / "region.gpkg", open_web.serve(here / "region.gpkg"))
    local, remote = (gee_agb.make_totals(height, mask=one).total for one in given)
    assert remote == local < 0.6 * gee_agb.make_totals(height).total


def test_other_layouts_servers_and_addresses(open_web, height, here):
    expected = rasters.read(height)[None]
    strips = rasters.write(here / "strips.tif", {"a": expected, "b": -expected}, TWENTY)
    np.testing.assert_array_equal(features(open_web.serve(strips))["b"], -expected)
    url = open_web.serve(height, "s3/forest/height.tif")
    for typed in ("s3://forest/height.tif", f"{url}?v=2", open_web.redirect("x/height.tif", url)):
        np.testing.assert_array_equal(features(typed)["height"], expected)
    for change in ({"ranges": False}, {"etags": False}):
        shutil.rmtree(remote_files.cache_folder()), remote_files.forget(), open_web.set(**change)
        np.testing.assert_array_equal(features(f"h={url}")["h"], expected)


def test_a_users_signature_is_used_and_never_kept(open_web, height, cli):
    url = open_web.serve(height, f"{container_of('nasadem')}/height.tif")
    token = requests.get(f"{open_web.sas_url}/token/nasadem", timeout=10).json()["token"]
    imagery.plots().to_csv("plots.csv")
    ran = cli("sample", "plots.csv", "--raster", f"{url}?{token}")
    stored = Path("table.stack.json").read_text()
    assert f'"{url}"' in stored and open_web.secrets()[0] not in stored + ran.out + ran.err
    gee_agb.train("table.csv", model="linear", folds=2, out="model.agb")
    remote_files.forget()
    with pytest.raises(AgbError, match="give the signed address"):
        gee_agb.make_map("model.agb", out="map.tif")
    gee_agb.make_map("model.agb", raster=f"{url}?{token}", out="map.tif")


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("http://localhost/a.tif?X-Amz-Date=1&X-Amz-Signature=s", "http://localhost/a.tif"),
        ("http://localhost/get?id=5&access_token=s", "http://localhost/get?id=5"),
        ("http://me:secret@localhost/a.tif", "http://localhost/a.tif"),
        (
            "/vsicurl/http://localhost/get?size=2&files=a.tif",
            "http://localhost/get?size=2&files=a.tif",
        ),
    ],
)
def test_what_is_stored_of_an_address(typed, stored):
    assert web.address(typed) == stored


def test_what_is_not_a_geotiff_is_refused(open_web, height):
    vrt = f'<VRTDataset rasterXSize="9" rasterYSize="9"><!-- {height} --></VRTDataset>'
    for url, said in {
        open_web.serve(vrt.encode(), "files/a.vrt"): "not a GeoTIFF",
        open_web.serve(b"<html>", "files/page.tif"): "not a GeoTIFF",
        open_web.serve(b"", "files/empty.tif"): "is empty",
        open_web.serve(height.read_bytes()[:30000], "files/cut.tif"): "is damaged",
        f"{open_web.url}/files/absent.tif": "does not exist",
        "https://": "not a complete address",
    }.items():
        with pytest.raises(AgbError, match=said) as error:
            features(url)
        assert url in str(error.value)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 210_000), st.integers(1, 50_000), st.booleans())))
def test_any_reads_give_the_files_bytes(open_web, reads):
    content = np.random.default_rng(0).bytes(200_000)
    file = remote_files.remote_file(open_web.serve(content, "files/bytes")).open()
    for start, size, is_fetched in reads:
        if is_fetched:
            file.fetch([(start + size // 2, start + 2 * size)])
        assert file.read(start, start + size) == content[start : start + size]
    file.read(0, len(content)), file.discard()


def test_a_province_clips_local_files_and_is_fetched_once(open_web, height, cli):
    box = tuple(map(float, rasters.box_of(height, 0.25).split(",")))
    open_web.add_country("CHN", "China", {"Hunan Province": box, "Hubei Province": (1, 1, 2, 2)})
    ran = cli("features", "--raster", height, "--region", "hunan", "--out", "out.tif")
    assert "geoBoundaries" in ran.err and "not official" in " ".join(ran.err.split())
    inside = rasters.read("out.tif")["height"]
    assert np.isfinite(inside).sum() == pytest.approx(64 * 64, rel=0.05)
    open_web.clear_log()
    totals = gee_agb.make_totals(height, region="湖南省")
    assert totals.total == pytest.approx(np.nansum(inside) * 0.04, rel=0.01)
    assert "geoBoundaries" in str(totals) and not open_web.log()


def test_provinces_by_name(open_web):
    open_web.add_country(
        "BRA", "Brazil", {"Pará": (-59, -9, -46, 2), "Paraná": (-54, -26, -48, -22)}
    )
    china = {"Guangzhou Province": (110, 20, 117, 25), "Tibet Autonomous Region": (78, 27, 99, 36)}
    open_web.add_country("CHN", "China", china)
    for typed, west in {"para, brazil": -59, "Paraná, BRA": -54, "广东": 110, "Xizang": 78}.items():
        assert outlined(find_region(typed)).shape_in("EPSG:4326").bounds[0] == west
    for typed, said in {
        "Para": "add its country",
        "Parna, Brazil": "Did you mean",
        "Para, Brasil": "Did you mean 'Brazil'",
    }.items():
        with pytest.raises(AgbError, match=said):
            outlined(find_region(typed))
