"""Scale, offset, unit and nodata: the right value, or a question whose advice works."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyproj import CRS

import gee_agb
from gee_agb import AgbError
from tests import rasters
from tests.sources.landscape import (
    AT,
    COLS,
    NDVI,
    NOISE,
    PIXEL_HA,
    PLOTS,
    REFLECTANCE,
    ROWS,
    S2_NAMES,
    advice,
    sampled,
    stored,
    tagged,
    write_tiles,
)

pytestmark = pytest.mark.usefixtures("here")
RED, NIR, BLUE = (REFLECTANCE[name] for name in ("red", "nir", "blue"))
EVI = 2.5 * (NIR - RED) / (NIR + 6 * RED - 7.5 * BLUE + 1)
LANDSAT_NAMES = {"blue": "SR_B2", "green": "SR_B3", "red": "SR_B4", "nir": "SR_B5"}
WEST = COLS < 20


def is_right(table, **expected):
    for name, values in (expected or {"ndvi": NDVI, "evi": EVI}).items():
        np.testing.assert_allclose(table[name], values[AT].ravel(), rtol=2e-3, err_msg=name)


def trained(features="red,nir,ndvi", **source):
    return gee_agb.train(
        gee_agb.sample(PLOTS, features=features, **source), model="linear", folds=2
    )


@pytest.mark.parametrize(
    ("bands", "tags", "flags"),
    [
        (stored(1e-4, -0.1), (1e-4, -0.1), ""),
        (stored(1e-4, -0.1), (1e-4, -0.1), "--reflectance-scale 0.0001"),
        (stored(1e-4, -0.1), (), "--reflectance-offset -0.1"),
        (stored(), (), "--reflectance-scale 0.0001"),
        (stored(2.75e-5, -0.2), (), "--reflectance-offset -0.2"),
        (stored(names=S2_NAMES), (), ""),
        (stored(names=S2_NAMES), (), "--sensor s2-l2a"),
        (stored(2.75e-5, -0.2, names=LANDSAT_NAMES), (), "--sensor landsat8"),
        (stored(1, 0, "float32", S2_NAMES), (), ""),
    ],
)
def test_tags_flags_and_known_products_give_reflectance(cli, bands, tags, flags):
    tagged(rasters.write("in.tif", bands), *tags)
    table = sampled(cli, "--raster", "in.tif", "--features", "red,ndvi,evi", *flags.split())
    is_right(table, red=RED, ndvi=NDVI, evi=EVI)


def test_numbered_bands_keep_their_names_and_values_by_default(cli):
    table = sampled(cli, "--raster", rasters.write("in.tif", bands := stored(names=S2_NAMES)))
    assert list(table.columns[5:9]) == [*bands] and "red" not in table
    is_right(table, B4=bands["B4"])


@pytest.mark.parametrize(
    ("bands", "tags", "flags", "cause"),
    [
        (stored(1e-4, -0.1), (), "--features ndvi", "nothing is as dark"),
        (stored(1e-4, -0.1, names=S2_NAMES), (), "", "nothing is as dark"),
        (stored(), (), "--features evi", "needs it from 0 to 1"),
        (stored(2.75e-5, -0.2), (), "--features ndvi --reflectance-scale 0.0001", "above 1"),
        (stored(1 / 65535), (), "--features ndvi", "above 1"),
        (stored(), (1e-4, -0.1), "--features ndvi", "mostly negative"),
        (stored(1, 0, "float32"), (), "--features ndvi --reflectance-scale 0.0001", "nearly 0"),
    ],
)
def test_impossible_reflectance_stops_and_the_advice_mends_it(cli, bands, tags, flags, cause):
    tagged(rasters.write("in.tif", bands), *tags)
    said = sampled(cli, "--raster", "in.tif", *flags.split(), fails=True)
    assert cause in said
    is_right(sampled(cli, "--raster", "in.tif", "--features", "ndvi,evi", *advice(said)[0]))


@pytest.mark.parametrize("band", ["red", "nir"])
def test_one_band_times_1000_is_not_read_as_times_10000(cli, band):
    true = np.random.default_rng(0).uniform(*{"red": (0.02, 0.09), "nir": (0.2, 0.4)}[band], (9, 9))
    path = rasters.write("one.tif", {band: (true * 1000).round().astype("uint16")})
    source = {"raster": path, "sensor": "s2-l2a", "features": band, "picture": False}
    with pytest.raises(AgbError, match=r"too dark for land.*reflectance_scale=0\.001,"):
        gee_agb.make_features(**source, out="out.tif")
    gee_agb.make_features(**source, reflectance_scale=0.001, reflectance_offset=0, out="out.tif")
    np.testing.assert_allclose(rasters.read("out.tif")[band], true, atol=6e-4)


def test_bright_land_is_taken_once_the_user_says_so(cli):
    rasters.write("in.tif", stored(1e-4, -0.1))
    said = sampled(cli, "--raster", "in.tif", fails=True)
    is_right(sampled(cli, "--raster", "in.tif", *advice(said)[-1]), red=1e4 * RED + 1000)


def test_bands_with_no_names_get_advice_that_names_them(cli):
    rasters.write("in.tif", dict(zip(["", " ", "  ", "   "], stored().values(), strict=True)))
    for typed in ("in.tif", "nir=in.tif"):
        said = sampled(cli, "--raster", typed, "--features", "ndvi", fails=True)
        assert "--raster blue,green,red,nir=FILE" in said
    is_right(sampled(cli, "--raster", "blue,green,red,nir=in.tif", "--features", "ndvi"), ndvi=NDVI)


@pytest.mark.parametrize("names", [None, S2_NAMES])
@pytest.mark.parametrize("scaled", [{}, {"reflectance_scale": 1e-4}])
def test_another_year_with_esas_offset_stops_and_then_gives_the_same_map(cli, names, scaled):
    features = "B4,B8" if names else "red,nir,ndvi"
    trained(features, raster=rasters.write("old.tif", stored(names=names)), **scaled).save("m.agb")
    rasters.write("new.tif", stored(1e-4, -0.1, names=names))
    cli("map", "m.agb", "--out", "old-map.tif")
    command = "map", "m.agb", "--raster", "new.tif", "--year", 2024, "--out", "new-map.tif"
    cli(*command, *advice(cli(*command, fails=True).err)[0])
    rasters.same(rasters.read("new-map.tif"), rasters.read("old-map.tif"), atol=0.01)


def test_the_offset_is_noticed_in_bands_of_any_name():
    names = {name: f"x{n}" for n, name in enumerate(REFLECTANCE)}
    model = trained("x2,x3", raster=rasters.write("old.tif", stored(names=names)))
    rasters.write("new.tif", stored(1e-4, -0.1, names=names))
    with pytest.raises(AgbError, match="by about 1000"):
        gee_agb.make_map(model, raster="new.tif", year=2024, out="map.tif")


RAMP = 1200 + 25 * COLS * np.tan(np.radians(10)) * 1.0004  # a slope of 10 degrees


@pytest.mark.parametrize(
    ("values", "tags", "flags"),
    [
        (RAMP / 0.3048, {"unit": "ft"}, {}),
        (RAMP / 0.3048, {"unit": "US survey foot"}, {}),
        (RAMP * 10, {"scale": 0.1}, {}),
        (RAMP * 100, {"unit": "cm"}, {}),
        (RAMP / 0.3048, {}, {"raster_unit": "dem=feet"}),
    ],
)
def test_slope_is_right_in_any_unit_of_height(values, tags, flags):
    tagged(rasters.write("dem.tif", values), **tags)
    table = gee_agb.sample(
        PLOTS[PLOTS.index % 10 < 9][:80], raster="dem.tif", features="slope", **flags
    )
    np.testing.assert_allclose(table.frame["slope"], 10, atol=0.02)


def test_heights_that_may_be_feet_are_asked_about(cli):
    command = "--raster", rasters.write("dem_ft.tif", RAMP / 0.3048), "--features", "slope"
    said = sampled(cli, *command, fails=True)
    assert sampled(cli, *command, *advice(said)[0])["slope"].median() == pytest.approx(10, 0.01)


@pytest.mark.parametrize(
    ("name", "values", "fill", "declared"),
    [
        ("dem", (1000 + 600 * NOISE[0]).astype("uint16"), 0, 65535),
        ("dem", (1000 + 600 * NOISE[0]).astype("uint16"), 0, 1),
        ("Sigma0_VV_db", (-12 + 13 * NOISE[0]).astype("float32"), 0, None),
        ("cover", (100 * NOISE[0]).astype("uint8"), 255, None),
        ("height", (30 * NOISE[0]).astype("float32"), -1, None),
        ("rain", (900 + 300 * NOISE[0]).astype("int16"), 7, None),
    ],
)
def test_a_value_far_from_the_rest_is_asked_about_and_both_answers_work(
    cli, name, values, fill, declared
):
    values = np.where(WEST, fill, values).astype(values.dtype)
    gaps = (ROWS == 2) & bool(declared)
    rasters.write(
        "in.tif",
        {name: np.where(gaps, declared or 0, values).astype(values.dtype)},
        nodata=declared,
    )
    as_gap, as_value = advice(sampled(cli, "--raster", "in.tif", fails=True))
    known = np.where(gaps, np.nan, values)
    is_right(sampled(cli, "--raster", "in.tif", *as_gap), **{name: np.where(WEST, np.nan, known)})
    is_right(sampled(cli, "--raster", "in.tif", *as_value), **{name: known})


def test_only_the_pixels_that_are_used_raise_the_question(cli):
    rasters.write("dem.tif", np.where(WEST, 0, 1000 + 600 * NOISE[0]))
    east = PLOTS[~WEST[AT].ravel()]
    gee_agb.train(gee_agb.sample(east, raster="dem.tif"), model="linear", folds=2, out="m.agb")
    cli(
        "map",
        "m.agb",
        "--mask",
        rasters.write("east.tif", (~WEST).astype("uint8")),
        "--out",
        "a.tif",
    )
    said = cli("map", "m.agb", "--out", "b.tif", fails=True).err
    assert not list(Path().glob("*b.tif*"))
    cli("map", "m.agb", "--out", "b.tif", *advice(said)[0])
    np.testing.assert_array_equal(np.isnan(rasters.read("b.tif")["prediction"]), WEST)


@pytest.mark.parametrize("declared", [None, -9999])
@pytest.mark.parametrize("names", [("h_p50", "h_p75", "h_p95"), ("b1", "b2", "b3")])
def test_a_clear_cut_in_a_corner_is_never_dropped(cli, declared, names):
    is_cut = (ROWS < 20) & WEST
    bands = {
        name: np.where(is_cut, 0, 12 + 9 * one) for name, one in zip(names, NOISE, strict=False)
    }
    command = "--raster", rasters.write("lidar.tif", bands, nodata=declared)
    is_believed = declared and names[0] != "b1"
    answer = [] if is_believed else advice(sampled(cli, *command, fails=True))[-1]
    is_right(sampled(cli, *command, *answer), **bands)


def test_none_means_none_and_a_declaration_is_believed():
    values = np.where(WEST, 65535, 65000 + 534 * NOISE[0]).astype("uint16")
    for declared, said in ((None, "none"), (0, ())):
        path = rasters.write("in.tif", {"v": values}, nodata=declared)
        is_right(gee_agb.sample(PLOTS, raster=path, nodata=said).frame, v=values)
    path = rasters.write("in.tif", {"v": WEST.astype("uint8")}, nodata=0)
    assert gee_agb.sample(PLOTS, raster=path, nodata="none").frame["v"].notna().all()


AGB = (40 + 160 * NOISE[0]).round()


@pytest.mark.parametrize(
    ("dtype", "codes"),
    [("uint8", [255]), ("int16", [-1, -88]), ("uint8", [254, 255]), ("float32", [-7])],
)
def test_codes_in_a_map_to_sum_are_asked_about(cli, dtype, codes):
    values = np.where(WEST, np.array(codes)[ROWS % len(codes)], AGB)
    rasters.write("agb.tif", values.astype(dtype))
    as_gaps, as_values = advice(cli("totals", "agb.tif", fails=True).err)
    found = cli("totals", "agb.tif", *as_gaps, "--json").json
    assert found["total"] == pytest.approx(AGB[~WEST].sum() * PIXEL_HA, 1e-4)
    assert cli("totals", "agb.tif", *as_values, "--json").json["mean"] == pytest.approx(
        values.mean(), 1e-4
    )


def test_negative_biomass_is_never_summed_in_silence():
    lone = AGB.copy()
    lone[7, 7] = -88
    with pytest.raises(AgbError, match="-88"):
        gee_agb.make_totals(rasters.write("lone.tif", lone))
    with pytest.raises(AgbError, match=r'a stock cannot be negative.*map_nodata="none"'):
        gee_agb.make_totals(rasters.write("low.tif", AGB - AGB.mean()))
    for name, flags in (("low.tif", {"map_nodata": "none"}), ("agb_change.tif", {})):
        found = gee_agb.make_totals(rasters.write(name, values := AGB - 100.5), **flags)
        assert found.mean == pytest.approx(values.mean(), 1e-4)
    values = np.where(np.quantile(AGB, 0.02) > AGB, -AGB / 100, AGB)  # the noise of a regression
    found = gee_agb.make_totals(rasters.write("line.tif", values))
    assert found.mean == pytest.approx(values.mean(), 1e-4)
    assert any(f"negative on {(values < 0).sum() * PIXEL_HA:.3g}" in note for note in found.notes)


def test_a_variable_of_a_netcdf_file(cli):
    rasterio.shutil.copy(
        rasters.write("two.tif", {"a": AGB, "b": AGB / 9}), "agb.nc", driver="netCDF"
    )
    assert "Band1, Band2. Choose one, as in" in cli("totals", "agb.nc", fails=True).err
    assert "Band1, Band2" in cli("totals", "agb.nc:agb", fails=True).err
    assert cli("totals", "agb.nc:Band1", "--json").json["mean"] == pytest.approx(AGB.mean(), 1e-4)
    is_right(sampled(cli, "--raster", "NETCDF:agb.nc:Band2"), Band2=AGB / 9)


HOLE = np.hypot(ROWS - 14, COLS - 30) < 7
# The same ground in a system whose false easting differs.
SHIFTED_UTM = CRS.from_proj4("+proj=tmerc +lon_0=111 +k=0.9996 +x_0=0 +datum=WGS84").to_wkt()
STORAGE = [
    (1e-4, 0, "uint16"),
    (1e-4, -0.1, "uint16"),
    (1e-4, 0, "int16"),
    (1e-4, 0, "float32"),
    (1, 0, "float32"),
    (1, -0.1, "float64"),
    (2.75e-5, -0.2, "uint16"),
]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The model and the total of the landscape as a plain file."""
    folder = tmp_path_factory.mktemp("plain")
    bands = {name: np.where(HOLE, np.nan, one) for name, one in REFLECTANCE.items()}
    model = trained("red,nir,evi", raster=rasters.write(folder / "plain.tif", bands))
    made = gee_agb.make_map(model, out=folder / "map.tif", picture=False)
    return model, gee_agb.make_totals(made).total


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    storage=st.sampled_from(STORAGE),
    told_by=st.sampled_from(["tags", "flags", "nothing"]),
    fill=st.sampled_from(["declared", "usual", "zero"]),
    tile=st.sampled_from([(48, 0), (48, 0), (20, 0), (25, 3)]),
    is_shifted=st.booleans(),
    order=st.permutations(list(REFLECTANCE)),
    is_numbered=st.booleans(),
    is_scene=st.booleans(),
)
def test_one_landscape_stored_in_any_way_gives_one_answer_or_stops(
    plain, tmp_path_factory, storage, told_by, fill, tile, is_shifted, order, is_numbered, is_scene
):
    (model, total), folder = plain, tmp_path_factory.mktemp("stored")
    scale, offset, dtype = storage
    code = {"declared": 31000, "zero": 0, "usual": 65535 if dtype == "uint16" else -9999}[fill]
    values = stored(*storage)
    bands = {
        S2_NAMES[name] if is_numbered else name: np.where(HOLE, code, values[name]).astype(dtype)
        for name in order
    }
    place = {"crs": SHIFTED_UTM, "transform": rasters.north_up(west=60_000)} if is_shifted else {}
    nodata = code if fill == "declared" else None
    for path in write_tiles(
        f"{folder}/in/L2A_20230701_{{}}_{{}}.tif", bands, *tile, nodata=nodata, **place
    ):
        tagged(path, *((scale, offset) if told_by == "tags" else ()))
    source = (
        {"scenes": folder / "in", "cloud_mask": "none"} if is_scene else {"raster": folder / "in"}
    )
    if told_by == "flags":
        source |= {"reflectance_scale": scale, "reflectance_offset": offset}
    try:
        table = gee_agb.sample(PLOTS, features="red,nir,evi", **source).frame
    except AgbError as error:
        assert told_by == "nothing" and (scale, offset) != (1, 0) and "reflectance_" in str(error)
        return
    is_right(table, **{n: np.where(HOLE, np.nan, v) for n, v in {"nir": NIR, "evi": EVI}.items()})
    made = gee_agb.make_map(model, out=folder / "map.tif", picture=False, **source)
    assert gee_agb.make_totals(made).total == pytest.approx(total, rel=1e-4)
