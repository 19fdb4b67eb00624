import math
import re
from itertools import product

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer

from gee_agb.errors import PlotError
from gee_agb.geo.grid import WGS84_ELLIPSOID
from gee_agb.plots import crs as china
from gee_agb.plots.angles import parse_angle
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings

HUNAN = shapely.box(108.8, 24.6, 114.3, 30.2)
PLACES = [(110.2, 27.5), (112.9, 26.1), (114.2, 28.3)]


def table(header, rows):
    return f"{header},agb_mg_ha\n" + "".join(f"{a},{b},100\n" for a, b in rows)


def projected(crs, places=PLACES):
    return [Transformer.from_crs(4326, crs, always_xy=True).transform(*place) for place in places]


def assert_at(plots, places, tolerance=1e-8):
    np.testing.assert_allclose(plots.frame[["lon", "lat"]], places, rtol=0, atol=tolerance)


FORMS = [
    "{d}°{m}'{s}\"{h}",
    "{d}° {m:02}′ {s}″ {h}",
    "{h} {d} {m} {s}",
    "{sign}{d}:{m}:{s}",
    "{sign}{d}º{m}’{s}’’",
    "{word}{d}度{m}分{s}秒",
    "{d}d{m}m{s}s{h}",
    "{sign}{d}-{m}-{s}",
]


@given(
    *(st.sampled_from(FORMS), st.sampled_from("NSEW")),
    *(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999)),
)
def test_any_written_angle_reads_back(form, letter, degrees, minutes, hundredths):
    word = {"N": "北纬", "S": "南纬", "E": "东经", "W": "西经"}[letter]
    sign = "-" * (letter in "SW")
    text = form.format(d=degrees, m=minutes, s=hundredths / 100, h=letter, word=word, sign=sign)
    size = degrees + minutes / 60 + hundredths / 360_000
    assert parse_angle(text)[0] == pytest.approx(-size if sign else size, abs=1e-12)


@given(
    st.text("0123456789 .,°'\"′度分NSEWdms:-+x²", max_size=14)
    # Random text is seldom an angle, so these are drawn too.
    | st.from_regex(r"[1-9][0-9]?(\.[0-9]|[°:-][1-5][0-9])?", fullmatch=True)
)
def test_any_text_is_an_angle_of_the_right_sign_or_nothing(middle):
    for before, sign, after in product(["", *"NSEW"], ["", *"+-"], ["", *"NSEW"]):
        text = before + sign + middle + after
        value, letter = parse_angle(text)
        if math.isnan(value):
            continue
        assert "x" not in text
        # A small s is south, unless it marks the seconds of 27d30m15s.
        written = re.findall("[NSEW]", re.sub(r"(m ?[\d.]+)s", r"\1", text).upper())
        assert letter == "".join(written), text
        signs = re.match(r"\D*", text)[0] + letter
        says_negative, says_positive = (bool(set(signs) & set(marks)) for marks in ("-SW", "+NE"))
        assert not (says_negative and says_positive), text
        assert value <= 0 if says_negative else value >= 0, text


@pytest.mark.parametrize(
    "text", ["plot 12", "27°61'", "27°30'60\"", "27.5°30'", "-27°30'N", "N27°30'S", "1 2 3 4", ""]
)
def test_what_is_no_angle(text):
    assert math.isnan(parse_angle(text)[0])


@given(st.floats(75, 134), st.floats(18, 53), st.sampled_from([3, 6]), st.booleans())
def test_gauss_kruger_in_any_zone_and_order_agrees_with_epsg(lon, lat, width, northing_first):
    zone = round(lon / 3) if width == 3 else int(lon // 6) + 1
    ((east, north),) = projected((4488 if width == 3 else 4478) + zone, [(lon, lat)])
    pair = np.array([[north], [east]] if northing_first else [[east], [north]])
    *place, said = china.from_gauss_kruger(*pair, CRS.from_epsg(4490), None)
    assert np.ravel(place) == pytest.approx([lon, lat], abs=1e-8)
    assert said == northing_first


@given(st.floats(75, 134), st.floats(18, 53))
def test_gcj02_inverts_to_a_millimetre(lon, lat):
    back = china.from_gcj02(*china.to_gcj02(np.array([lon]), np.array([lat])))
    assert np.ravel(back) == pytest.approx([lon, lat], abs=1e-8)


def test_gcj02_is_converted_only_when_declared(plots):
    text = table("lon,lat", [(116.41024449916938, 39.91640428150164)])  # coordtransform's example
    assert_at(plots(text, crs="GCJ-02"), [(116.404, 39.915)])
    assert_at(plots(text), [(116.41024449916938, 39.91640428150164)], 0)


@pytest.mark.parametrize("crs", ["cgcs2000", "EPSG:4490", "4525", "EPSG:4546"])
def test_one_gauss_kruger_table_spans_zones_with_x_as_northing(plots, crs):
    rows = [
        *projected(4525, PLACES[:1]),
        *projected(4526, PLACES[1:2]),
        *projected(4498, PLACES[2:]),
    ]
    assert_at(plots(table("X,Y", [row[::-1] for row in rows]), crs=crs), PLACES)


def test_gauss_kruger_needs_its_datum_and_without_a_zone_its_meridian(plots):
    with pytest.raises(PlotError, match="--crs cgcs2000, --crs xian80 or --crs beijing54"):
        plots(table("纵坐标,横坐标", [row[::-1] for row in projected(4497)]))
    text = table("X,Y", [row[::-1] for row in projected(4546)])
    with pytest.raises(PlotError, match="--meridian"):
        plots(text, crs="cgcs2000")
    assert_at(plots(text, crs="cgcs2000", meridian=111), PLACES)
    assert_at(plots(text, crs="EPSG:4546"), PLACES)


def test_a_given_datum_shift_is_applied(plots):
    text = table("X,Y", [(3043000, 19500000)])
    bare, shifted = (plots(text, crs="xian80", datum_shift=(dx, 0, 0)).frame for dx in (0, 100))
    assert bare.lon[2] == pytest.approx(111, abs=1e-9)
    metres = WGS84_ELLIPSOID.inv(bare.lon[2], bare.lat[2], shifted.lon[2], shifted.lat[2])[2]
    lon, lat = np.radians([111, bare.lat[2]])
    assert metres == pytest.approx(100 * np.hypot(np.sin(lon), np.sin(lat) * np.cos(lon)), abs=0.5)
    with pytest.raises(PlotError, match="needs the datum of your coordinates"):
        plots(table("lon,lat", PLACES), datum_shift=(100, 0, 0))


ORDOS = (108.5, 37.0)  # one of the few places where Beijing 1954 has a published shift


@pytest.mark.parametrize(
    ("crs", "rows"),
    [
        ("xian80", [(3043000, 19500000)]),
        ("EPSG:2382", [(500000, 3043000)]),
        ("beijing54", PLACES),
        ("beijing54", [ORDOS, ORDOS, PLACES[0]]),
        ("EPSG:4555", PLACES),  # New Beijing
        ("+proj=tmerc +lon_0=111 +x_0=500000 +ellps=krass", [(500000, 3043000)]),
        ("EPSG:4209", [(34.0, -13.0)]),  # Arc 1950 in Malawi, whose shift is too rough
    ],
)
def test_a_datum_with_no_fit_shift_is_refused(plots, crs, rows):
    with pytest.raises(PlotError, match=r"no published shift.*--datum-shift"):
        plots(table("x,y", rows), crs=crs)
    assert len(plots(table("x,y", rows), crs=crs, datum_shift=(0, 0, 0)).kept) == len(rows)


def test_the_datum_that_a_file_states_is_held_to_the_same_rule(tmp_path, cli):
    point = gpd.GeoDataFrame({"agb": [50]}, geometry=[shapely.Point(500000, 3043000)], crs=2382)
    point.to_file(tmp_path / "a.shp")
    with pytest.raises(PlotError, match="--datum-shift"):
        read_plots(tmp_path / "a.shp", PlotSettings())
    assert "Kept 1 of 1" in cli("plots", tmp_path / "a.shp", "--datum-shift", "-90,5,60").out


@pytest.mark.parametrize(
    ("crs", "place", "metres"),
    [
        ("beijing54", ORDOS, (30, 80)),
        ("EPSG:4267", (-122.5, 45.0), (80, 110)),  # NAD27
        ("+proj=longlat +ellps=krass +towgs84=100,0,0", (90.0, 30.0), (99, 101)),
        ("+proj=longlat +R=6371007.181", (111.0, 27.0), (0, 0)),
    ],
)
def test_a_fit_or_stated_shift_needs_no_flag(plots, crs, place, metres):
    frame = plots(table("lon,lat", [place]), crs=crs).frame
    assert metres[0] <= WGS84_ELLIPSOID.inv(*place, frame.lon[2], frame.lat[2])[2] <= metres[1]


def test_our_own_output_is_not_shifted_again(plots):
    text = plots(table("lon,lat", PLACES), crs="gcj02").frame.to_csv(index=False)
    for settings in ({"crs": "gcj02"}, {"crs": "xian80", "datum_shift": (100, 0, 0)}):
        with pytest.raises(PlotError, match="already in WGS84"):
            plots(text, **settings)


@pytest.mark.parametrize("code", [32649, 4546])
def test_esri_prj_file(plots, file, code):
    prj = file(CRS.from_epsg(code).to_wkt("WKT1_ESRI"), "plots.prj")
    assert_at(plots(table("x,y", [row[::-1] for row in projected(code)]), crs=str(prj)), PLACES)


def test_projected_numbers_need_a_fitting_crs(plots):
    text = table("x,y", projected(32649))
    assert_at(plots(text, crs="epsg:32649"), PLACES)
    for crs in (None, "EPSG:4326"):
        with pytest.raises(PlotError, match=r"not degrees.*--crs"):
            plots(text, crs=crs)
    with pytest.raises(PlotError, match="outside the area"):
        plots(text, crs="EPSG:28992")
    with pytest.raises(PlotError, match="look like degrees"):
        plots(table("x,y", PLACES), crs="EPSG:32649")
    with pytest.raises(PlotError, match="not a coordinate system"):
        plots(text, crs="utm")


def test_the_only_possible_order_is_taken_and_said(plots, caplog):
    assert_at(plots(table("lon,lat", [place[::-1] for place in PLACES])), PLACES)
    assert "read swapped" in caplog.text
    assert_at(plots(table("x,y", [(51, 10.3)]), within=shapely.box(9, 50, 12, 52)), [(10.3, 51)])
    assert_at(plots(table("x,y", [("27°30'N", "11°15'W")])), [(-11.25, 27.5)])


def test_two_possible_orders_are_a_question(plots):
    text, egypt = table("x,y", [(30.5, 26.5), (31, 27)]), shapely.box(25, 22, 35, 32)
    with pytest.raises(PlotError, match=r"either order.*--x"):
        plots(text, within=egypt)
    assert_at(plots(text, within=egypt, x="y", y="x"), [(26.5, 30.5), (27, 31)])


def test_each_bad_coordinate_is_named(plots):
    bad = [(27.5, 111), (0, 0), (-9999, 27), ("", 27), ("east", 27), (111, 400)]
    frame = plots(table("lon,lat", PLACES * 2 + bad), within=HUNAN).frame.iloc[6:]
    assert frame["status"].tolist() == [
        "swapped coordinates",
        *["fill value for coordinates"] * 2,
        "no coordinates",
        "unreadable coordinates",
        "impossible coordinates",
    ]
    assert frame[["lon", "lat"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("header", "row", "place"),
    [
        ("lon deg (W),lon min,lat deg,lat min", "86,30,44,15", (-86.5, 44.25)),
        ("lon_d,lon_m,lon_s,lat_d,lat_m,lat_s", "-86,30,36,-0,15,00", (-86.51, -0.25)),
        (
            "经度(度),经度(分),经度(秒),纬度(度),纬度(分),纬度(秒)",
            "111,30,36,27,15,0",
            (111.51, 27.25),
        ),
        ("Longitude,E/W,Latitude,N/S", "86.5,W,44.25,S", (-86.5, -44.25)),
        ("西经,南纬", "86.5,44.25", (-86.5, -44.25)),
        ("lon,lat,lon_min,lat_min", "86.5,44.25,30,15", (86.5, 44.25)),
        ("lon,lat", "273.5,44.25", (-86.5, 44.25)),
    ],
)
def test_angles_over_several_columns_and_signs_in_names(plots, header, row, place):
    assert_at(plots(f"{header},agb_mg_ha\n{row},100\n"), [place])
