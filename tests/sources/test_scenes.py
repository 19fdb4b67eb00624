"""Scenes as users download and keep them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer

import gee_agb
from gee_agb.errors import AgbError, SourceError
from tests import rasters
from tests.sources.landscape import PLOTS, stored, tagged

pytestmark = pytest.mark.usefixtures("here")


def flat(value, side=8):
    return np.full((side, side), value, "uint16")


def composite(scenes="scenes", **settings):
    gee_agb.composite(scenes=scenes, out="composite.tif", picture=False, **settings)
    return rasters.read("composite.tif")


def landsat(name, red_dn, qa=1 << 6, transform=None, crs=rasters.UTM, side=8, radsat=0):
    red = "SR_B3" if name[3] in "57" else "SR_B4"
    parts = {f"SR_B{n}": flat(20_000, side) for n in "1234567"} | {red: flat(red_dn, side)}
    for part, values in (
        parts | {"QA_PIXEL": flat(qa, side), "QA_RADSAT": flat(radsat, side)}
    ).items():
        rasters.write(
            f"scenes/{name}/{name}_{part}.TIF", values, transform or rasters.north_up(30), crs
        )
    Path(f"scenes/{name}/{name}_MTL.txt").write_text(
        "  SUN_AZIMUTH = 127.1\n  SUN_ELEVATION = 66.8\n"
    )
    return Path("scenes", name)


def product(sensor="LC08", day="20200601", path=122):
    return f"{sensor}_L2SP_{path}035_{day}_20200820_02_T1"


def test_landsats_share_a_composite_by_band_meaning_and_every_flag_masks():
    landsat(product("LE07"), 10_000)
    landsat(product("LC08", "20200609"), 12_000)
    for bit in range(6):
        landsat(product("LC09", f"2022060{bit + 1}"), 40_000, qa=1 << 6 | 1 << bit)
    landsat(product("LC09", "20220701"), 40_000, radsat=8)
    found = composite()
    assert "coastal" not in found
    assert (found["red"][0, 0], found["n_clear"][0, 0]) == (pytest.approx(0.1025), 2)
    assert composite(sensor="Landsat 7")["red"][0, 0] == pytest.approx(0.075)


def test_a_landsat_bundle_is_read_packed_and_counted_once_if_also_unpacked():
    folder = landsat(product(), 10_000)
    shutil.make_archive(str(folder), "tar", folder)
    assert composite()["n_clear"].max() == 1
    shutil.rmtree(folder)
    made = gee_agb.composite(scenes="scenes", out="composite.tif")
    assert rasters.read("composite.tif")["red"][0, 0] == pytest.approx(0.075)
    assert made.manifest.stack.series["optical"].scenes[0].values["sun_zenith"] == pytest.approx(
        23.2
    )


def test_scenes_join_across_their_edges_and_utm_zones():
    x, y = Transformer.from_crs(4326, 32649, always_xy=True).transform(113.99, 28.0)
    first = rasters.north_up(30, round(x), round(y))
    other = Transformer.from_crs(32649, 32650, always_xy=True).transform(x + 1200, y)
    landsat(product(), 10_000, transform=first, side=60)
    landsat(product(day="20200617"), 10_000, transform=first, side=60)
    landsat(
        product(path=121), 14_000, transform=rasters.north_up(30, *other), crs="EPSG:32650", side=60
    )
    found = composite()
    row = found["red"].shape[0] // 2
    assert found["red"].shape[1] in (101, 102, 103, 104)
    assert found["n_clear"][row, [10, 50, 90]].tolist() == [2, 3, 1]
    assert found["red"][row, [10, 50, 90]] == pytest.approx([0.075, 0.075, 0.185])
    assert np.isfinite(found["red"][row, :98]).all()
    rasters.same(composite(tile_size=17, threads=1), found)


def safe(day, level="2A", offset=-1000, red=400, cloudy_corner=False):
    name = f"S2A_MSIL{level}_{day}T030541_N0509_R075_T49REL_{day}T070000.SAFE"
    root = Path("scenes", name)
    granule = root / "GRANULE" / f"L{level}_T49REL_A000001_{day}T031000"

    def image(path, values, size):
        options = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
        rasters.write(granule / path, values, rasters.north_up(size), **options)

    for band, sizes in {
        "B01": [60],
        "B02": [10, 20],
        "B04": [10, 20],
        "B08": [10],
        "B11": [20],
    }.items():
        for size in sizes if level == "2A" else sizes[:1]:
            # The coarser copies differ, to show which was read.
            values = flat(
                {"B04": red}.get(band, 900) - offset + 77 * (size != sizes[0]), 120 // size
            )
            tail = (
                f"R{size}m/T49REL_{day}T030541_{band}_{size}m"
                if level == "2A"
                else f"T49REL_{day}T030541_{band}"
            )
            image(f"IMG_DATA/{tail}.jp2", values, size)
    if level == "2A":
        classes = flat(4, 6).astype("uint8")
        classes[0, 0] = 9 if cloudy_corner else 4
        image(f"IMG_DATA/R20m/T49REL_{day}T030541_SCL_20m.jp2", classes, 20)
    else:
        flags = np.zeros((3, 2, 2), "uint8")
        flags[1, 0, 0] = cloudy_corner
        image("QI_DATA/MSK_CLASSI_B00.jp2", dict(zip("abc", flags, strict=True)), 60)
    tag = "BOA_ADD_OFFSET" if level == "2A" else "RADIO_ADD_OFFSET"
    offsets = "".join(f'<{tag} band_id="{n}">{offset}</{tag}>' for n in range(13)) if offset else ""
    (root / f"MTD_MSIL{level}.xml").write_text(
        f'<n1:Product xmlns:n1="urn:x"><List>{offsets}</List></n1:Product>'
    )
    angles = (
        '<ZENITH_ANGLE unit="deg">21.5</ZENITH_ANGLE><AZIMUTH_ANGLE unit="deg">110</AZIMUTH_ANGLE>'
    )
    (granule / "MTD_TL.xml").write_text(f"<Tile><Mean_Sun_Angle>{angles}</Mean_Sun_Angle></Tile>")
    return root


@pytest.mark.parametrize(("level", "hidden"), [("2A", 2), ("1C", 6)])
def test_safe_products_lose_their_offset_once_by_metadata_not_date(level, hidden):
    safe("20190601", level, offset=-1000, red=400)  # reprocessed
    safe("20190611", level, offset=0, red=500)
    packed = safe("20230601", level, offset=-1000, red=900, cloudy_corner=True)
    shutil.make_archive(str(packed), "zip", "scenes", packed.name)
    shutil.rmtree(packed)
    found = composite()
    assert found["red"].shape == (12, 12) and found["swir1"][11, 11] == pytest.approx(0.09)
    assert (found["red"][0, 0], found["red"][11, 11]) == pytest.approx((0.045, 0.05))
    assert (found["n_clear"] == 2).sum() == hidden**2


def s2(path, red=400, scl=4, side=32, **more):
    rasters.write(
        f"scenes/{path}",
        {"B4": flat(red, side), "B8": flat(red + 2600, side), "SCL": flat(scl, side)},
        **more,
    )


@pytest.mark.parametrize(
    "name",
    [
        "a_2019-07-01.tif",
        "2019_07_01.TIF",
        "T49REL_20190701T030541.tiff",
        "20190701/影像.tif",
        "2019.07.01 copy.tif",
    ],
)
def test_a_geotiffs_date_is_found_in_its_name_or_folder(name):
    s2(name)
    Path("scenes/._junk.tif").write_text("what macOS leaves on a memory stick")
    assert composite(start="2019-07-01", end="2019-07-01")["red"][0, 0] == pytest.approx(0.04)


def test_one_file_a_band_and_floats_that_are_already_reflectance():
    for band, value in (("B04", 0.04), ("B08", 0.3)):
        rasters.write(f"scenes/S2_L2A_20190701_{band}.tif", np.full((8, 8), value, "float32"))
    rasters.write("scenes/S2_L2A_20190701_SCL.tif", flat(4))
    found = composite()
    assert (found["red"][0, 0], found["nir"][0, 0]) == pytest.approx((0.04, 0.3))


def test_geotiffs_that_hold_esas_offset_are_not_taken_at_face_value():
    s2("20210701.tif", red=400)
    s2("20210711.tif", red=7000, scl=9)
    s2("20230701.tif", red=1500)
    s2("20230711.tif", red=1600, scl=5)
    with pytest.raises(SourceError, match=r"2 scene.*20230701.*--reflectance-offset -0\.1"):
        composite()
    assert composite(reflectance_offset=-0.1)["red"][0, 0] == pytest.approx(0.05)
    assert composite(reflectance_offset=0)["red"][0, 0] == pytest.approx(0.15)


def test_a_coarse_pixel_takes_in_no_cloud():
    bands = {"B4": flat(400), "SCL": flat(4)}
    bands["B4"][0, 0], bands["SCL"][0, 0] = 9000, 9
    rasters.write("scenes/20190701.tif", bands)
    rasters.write("scenes/20190711.tif", {"B4": flat(500), "SCL": flat(4)})
    np.testing.assert_allclose(
        composite(scale=100)["red"], [[0.05, 0.045], [0.045, 0.045]], rtol=1e-6
    )


def test_qa60_goes_with_the_hunan_thresholds_and_not_with_its_empty_years():
    bands = {"B1": flat(1499), "B2": flat(2500), "B4": flat(400), "QA60": flat(0)}
    bands["B1"][0, 0], bands["B2"][0, 1], bands["QA60"][0, 2:4] = 1500, 2501, (1 << 10, 1 << 11)
    rasters.write("scenes/L1C_20170701.tif", bands)
    assert composite()["n_clear"][0].tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    rasters.write("scenes/L1C_20230701.tif", bands)
    with pytest.raises(SourceError, match="QA60 is empty from 2022-01-25 to 2024-02-28"):
        composite()


@pytest.mark.parametrize(
    ("make", "settings", "said"),
    [
        (lambda: None, {}, "does not exist"),
        (lambda: Path("scenes").mkdir(), {}, "has no scenes"),
        (lambda: s2("undated.tif"), {}, "has no date"),
        (lambda: s2("20190701.tif"), {"start": "2020"}, "date range is empty.*from 2019-07-01"),
        (lambda: [s2("20190701.tif"), s2("20190901.tif")], {"months": "8"}, "No scene.*2019-08-01"),
        (lambda: rasters.write("scenes/20190701.tif", {"B4": flat(9)}), {}, "--sensor"),
        (
            lambda: rasters.write("scenes/L2A_20190701.tif", {"B4": flat(9)}),
            {},
            "--cloud-mask none",
        ),
        (
            lambda: rasters.write("scenes/L2A_20190701.tif", {"a": flat(9), "b": flat(9)}),
            {},
            "called a, b",
        ),
        (
            lambda: rasters.write("scenes/LC08_20190701.tif", {"B4": flat(9)}),
            {},
            "--reflectance-scale",
        ),
        (lambda: s2("20190701.tif"), {"cloud_mask": "cloud-score"}, "They allow scl, none"),
        (lambda: s2("20190701.tif"), {"topographic": "c", "raster": "dem.tif"}, "sun's angles"),
        (lambda: [s2("20190701.tif"), landsat(product(), 9)], {}, "mixes landsat8, s2-l2a"),
        (lambda: landsat(product().replace("L2SP", "L1TP"), 9), {}, "not Collection 2 Level-2"),
        (lambda: [s2("20190701.tif"), Path("scenes/x.zip").write_text("PK")], {}, "cut short"),
    ],
)
def test_what_cannot_be_read_says_why(make, settings, said):
    rasters.write("dem.tif", flat(5))
    make()
    with pytest.raises(AgbError, match=said):
        composite(**settings)


def keep_half(path, east):
    """Blank one half of a file, as in a product that holds only part of a pass."""
    with rasterio.open(path) as file:
        values, profile = file.read(), file.profile
    is_kept = (np.arange(values.shape[2]) >= values.shape[2] // 2) == east
    options = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
    rasters.write(path, values[0] * is_kept.astype(values.dtype), profile["transform"], **options)


def test_both_halves_of_a_split_pass_count_and_a_second_processing_does_not():
    for ending, red, east in (
        ("T071111", 400, False),
        ("T072222", 600, True),
        ("T070101", 900, None),
    ):
        root = safe("20230601", red=red)
        for image in root.rglob("*.jp2") if east is not None else ():
            keep_half(image, east)
        root.rename(str(root).replace("T070000", ending))
    found = composite()
    assert found["red"][0, [0, 11]] == pytest.approx([0.04, 0.06]) and (found["n_clear"] == 1).all()


@pytest.mark.parametrize("one_file_a_band", [False, True])
def test_both_halves_of_a_split_pass_count_as_geotiffs(one_file_a_band):
    for part, is_kept in enumerate((np.arange(8) < 5, np.arange(8) > 2)):
        bands = {name: flat(dn) * is_kept for name, dn in (("B04", 400), ("B08", 3000), ("SCL", 4))}
        for name, values in bands.items() if one_file_a_band else [("all", bands)]:
            rasters.write(f"scenes/S2A_49REL_20190701_{part}_L2A/{name}.tif", values)
    found = composite()
    assert np.allclose(found["red"], 0.04) and (found["n_clear"] == 1).all()


def test_linked_folders_and_packed_bundles_are_read():
    folder = landsat(product(), 10_000)
    shutil.make_archive(str(folder), "gztar", folder)
    shutil.rmtree(folder)
    elsewhere = Path(shutil.move(landsat(product(day="20200617"), 12_000), "elsewhere"))
    Path("scenes/link").symlink_to(elsewhere.resolve())
    (elsewhere / "back").symlink_to(Path("scenes").resolve())
    found = composite()
    assert (found["red"][0, 0], found["n_clear"][0, 0]) == (pytest.approx(0.1025), 2)
    shutil.rmtree(elsewhere)
    with pytest.raises(SourceError, match="link to a file or folder that does not exist"):
        composite()


def test_a_safe_with_no_metadata_goes_by_the_baseline_in_its_name():
    (safe("20230601", red=400) / "MTD_MSIL2A.xml").unlink()
    assert composite()["red"][0, 0] == pytest.approx(0.04)


def test_what_is_left_out_is_named(cli):
    landsat(product(), 10_000)
    next(landsat(product(day="20200617"), 10_000).glob("*SR_B5*")).unlink()
    Path("scenes/more.7z").touch()
    said = " ".join(cli("composite", "--scenes", "scenes", "--out", "out.tif").err.split())
    assert (
        f"nir is left out, because it is missing in {product(day='20200617')}" in said
        and "more.7z" in said
    )
    with pytest.raises(SourceError, match=f"lack it: {product(day='20200617')}"):
        gee_agb.make_features(scenes="scenes", features="ndvi", out="out.tif")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_older_l1c_product_has_its_clouds_as_polygons(is_zipped):
    (west, north), roots = rasters.CORNER, [safe(day, "1C", 0) for day in ("20190601", "20190611")]
    ring = shapely.box(west, north - 60, west + 60, north).exterior.coords
    cloud = (
        "<e:maskMembers><e:MaskFeature><e:maskType>CIRRUS</e:maskType><e:extentOf><g:Polygon>"
        '<g:exterior><g:LinearRing><g:posList srsDimension="2">'
        f"{' '.join(map(str, np.ravel(ring)))}"
        "</g:posList></g:LinearRing></g:exterior></g:Polygon></e:extentOf></e:MaskFeature>"
        "</e:maskMembers>"
    )
    for root, members in zip(roots, (cloud, ""), strict=True):
        (newer := next(root.rglob("MSK_CLASSI*.jp2"))).unlink()
        text = f'<e:Mask xmlns:e="urn:e" xmlns:g="urn:g">{members}</e:Mask>'
        newer.with_name("MSK_CLOUDS_B00.gml").write_text(text)
        if is_zipped:
            shutil.make_archive(str(root), "zip", "scenes", root.name)
            shutil.rmtree(root)
    clear = composite()["n_clear"]
    assert (clear[:6, :6] == 1).all() and (clear == 2).sum() == 108


def test_hls_has_its_own_band_numbers_and_fmask():
    cloudy = np.full((8, 8), 64, "uint8")
    cloudy[0, :5] |= np.uint8([2, 4, 8, 16, 32])  # the last is water, which is clear
    for name, bands in {
        "L30.T49REL.2022165": {"B04": 300, "B05": 3000},
        "S30.T49REL.2022166": {"B04": 300, "B05": 900, "B08": 2500, "B8A": 3000},
    }.items():
        for part, values in (
            {n: flat(dn).astype("int16") for n, dn in bands.items()} | {"Fmask": cloudy}
        ).items():
            rasters.write(f"scenes/HLS.{name}T030027.v2.0.{part}.tif", values)
    found = composite(start="2022-06-14", end="2022-06-15")
    assert found["n_clear"][0].tolist() == [0, 0, 0, 0, 2, 2, 2, 2]
    assert found["nir"][5, 5] == composite(sensor="landsat8")["nir"][5, 5] == pytest.approx(0.3)


@pytest.mark.parametrize(("dtype", "one"), [("uint16", 65535), ("float32", 1), ("uint8", 255)])
def test_copernicus_browser_downloads(dtype, one):
    for band, value in (("B04", 8 / 255), ("B08", 0.4)):
        name = f"2023-07-15-00_00_2023-07-15-23_59_Sentinel-2_L2A_{band}_(Raw).tiff"
        rasters.write(f"scenes/{name}", np.full((8, 8), value * one).round(6).astype(dtype))
    found = composite(cloud_mask="none")
    assert (found["red"][0, 0], found["nir"][0, 0]) == pytest.approx((8 / 255, 0.4), 1e-4)


def test_scenes_with_no_cloud_band_of_which_only_some_have_the_offset():
    for day, added in (("20230701", 1000), ("20230711", 1000), ("20230721", 0)):
        rasters.write(f"scenes/L2A_{day}.tif", {"B4": flat(460 + added), "B8": flat(3000 + added)})
    with pytest.raises(SourceError, match=r"2 scene.*--reflectance-offset -0\.1"):
        composite(cloud_mask="none")
    found = composite(cloud_mask="none", reflectance_offset=-0.1)
    assert (found["red"][0, 0], found["nir"][0, 0]) == pytest.approx((0.046, 0.3))


def test_scenes_whose_tags_take_the_offset_off_a_second_time():
    for day, red in (("20230701", 400), ("20230711", 1400)):
        s2(f"{day}.tif", red=red)
        tagged(f"scenes/{day}.tif", 1e-4, -0.1)
    with pytest.raises(SourceError, match=r"20230701.*subtracted already"):
        composite()
    assert composite(reflectance_offset=-0.1)["red"][0, 0] == pytest.approx(0.04)


def test_a_map_from_another_landsat_is_checked_and_says_so(cli):
    def scene(name, shift=0):
        shutil.rmtree("scenes", ignore_errors=True)
        bands = stored(2.75e-5, -0.2 - shift)
        numbers = {"red": 3, "nir": 4} if "LT05" in name else {"red": 4, "nir": 5}
        parts = {f"SR_B{n}": bands[band] for band, n in numbers.items()}
        for part, values in (parts | {"QA_PIXEL": flat(64, 48)}).items():
            rasters.write(f"scenes/{name}_{part}.TIF", values)

    scene(product("LT05", "20100601"))
    gee_agb.train(
        gee_agb.sample(PLOTS, scenes="scenes", features="red,nir"),
        model="linear",
        folds=2,
        out="m.agb",
    )
    command = "map", "m.agb", "--scenes", "scenes", "--out", "map.tif"
    scene(product(), shift=0.02)
    assert "red is about" in cli(*command, fails=True).err
    scene(product())
    cli(*command)
    assert "trained on landsat5, and this map uses landsat8" in str(
        gee_agb.make_totals("map.tif").notes
    )
