"""Plots' places, in the forms that field crews bring."""

import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

import gee_agb
from gee_agb.errors import PlotError
from gee_agb.plots.angles import ask_if_packed, unpacked
from gee_agb.steps.plots import clean_plots
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")


def projected(points, codes):
    xy = [
        Transformer.from_crs(4326, code, always_xy=True).transform(*one)
        for one, code in zip(points, codes, strict=True)
    ]
    return pd.DataFrame(xy, columns=["easting", "northing"]).assign(agb_t_ha=100)


def places(table, **settings):
    return clean_plots(table, **settings).plots.kept[["lon", "lat"]].to_numpy()


@pytest.mark.parametrize(
    ("name", "zones", "lat", "crs"),
    [
        ("utmZone", ["49N", "50N"], 27.5, 32649),
        ("Zona", ["49 S", "50 S"], -2.5, 32749),
        ("grid", ["49M", "50M"], -2.5, 32749),
        ("Fuso", [49, 50], -2.5, 32749),
        ("utm_zone", ["49S", "50S"], 35.0, 32649),
        ("EPSG", [32649, 32650], 27.5, 32649),
    ],
)
def test_a_column_of_zones(name, zones, lat, crs):
    points = [(113.9, lat), (114.1, lat)]
    table = projected(points, [crs, crs + 1]).assign(**{name: zones})
    with pytest.raises(PlotError, match=f'--crs-zone "{name}".*--crs-zone none'):
        clean_plots(table, crs=crs)
    np.testing.assert_allclose(places(table, crs=crs, crs_zone=name), points, atol=1e-7)
    assert places(table, crs=crs, crs_zone="none")[1, 0] == pytest.approx(108.1)


def test_zones_need_no_crs_unless_the_hemisphere_is_open():
    points = [(113.9, -2.5), (114.1, 1.0)]
    table = projected(points, [32749, 32650])
    np.testing.assert_allclose(places(table.assign(z=["49S", "50N"]), crs_zone="z"), points)
    with pytest.raises(PlotError, match="north or south"):
        places(table.assign(z=[49, 50]), crs_zone="z")


def test_management_zones_are_not_utm_zones():
    assert len(places(projected([(111, 27)] * 2, [32649] * 2).assign(zone=[1, 2]), crs=32649)) == 2


@pytest.mark.parametrize("crs", [31467, 31468])
def test_german_eastings_name_their_own_zone(crs):
    points = [(9.9, 51.4), (10.7, 51.4), (7.0, 50.5)]
    table = projected(points, [31467, 31468, 31466]).set_axis(["RW", "HW", "agb_t_ha"], axis=1)
    np.testing.assert_allclose(places(table, crs=crs), points, atol=2e-5)


def test_odk_geopoints_and_geoshapes():
    table = pd.DataFrame({"gps": ["-3.11 37.21 1200.0 4.5", "-3.12 37.22 0 3"], "agb_t_ha": 90})
    expected = [(37.21, -3.11), (37.22, -3.12)]
    np.testing.assert_allclose(places(table), expected)
    np.testing.assert_allclose(places(table, x="gps", y="gps"), expected)
    pairs = table.assign(gps=["-3.11, 37.21", "-3.12, 37.22"])
    with pytest.raises(PlotError, match="give it to both"):
        places(pairs)
    np.testing.assert_allclose(places(pairs, x="gps", y="gps"), expected)
    square = "1.0 2.0 0 3;1.0 2.2 0 3;1.2 2.2 0 3;1.2 2.0 0 3;1.0 2.0 0 3;"
    np.testing.assert_allclose(places(table.assign(gps=square)[:1]), [(2.1, 1.1)])
    trees = table.iloc[[0, 0, 1, 1], :1].assign(plot=list("AABB"), dbh=20)
    np.testing.assert_allclose(places(trees, equation="D", unit="kg", plot_area="1ha"), expected)


RING = [(111.01, 27.1), (111.0102, 27.1), (111.0102, 27.1002), (111.01, 27.1002), (111.01, 27.1)]
KML = f"""<kml xmlns="http://www.opengis.net/kml/2.2"><Document>
<Folder><name>east</name><Placemark id="a"><name>P2</name><MultiGeometry>
<Point><coordinates>111,27</coordinates></Point><Polygon><outerBoundaryIs><LinearRing><coordinates>
{" ".join(f"{x},{y}" for x, y in RING)}
</coordinates></LinearRing></outerBoundaryIs></Polygon></MultiGeometry></Placemark></Folder>
<Folder><name>west</name><Placemark id="b"><name>P1</name>
<Point><coordinates>111,27.1,0</coordinates></Point></Placemark></Folder></Document></kml>"""
GPX = '<gpx version="1.1" creator="x" xmlns="http://www.topografix.com/GPX/1/1">{}</gpx>'


@pytest.mark.parametrize("name", ["places.kml", "places.kmz", "places.gpx"])
def test_places_from_google_earth_and_a_gps(here, name):
    (here / "places.kml").write_text(KML)
    with zipfile.ZipFile("places.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    point = '<wpt lat="{}" lon="{}"><name>{}</name></wpt>'.format
    (here / "places.gpx").write_text(
        GPX.format(point(27.1001, 111.0101, "P2") + point(27.1, 111, "P1"))
    )
    trees = pd.DataFrame({"plot": ["P1", "P1", "P2"], "dbh": 20})
    plots = clean_plots(trees, plot_table=name, plot_area="100m2", equation="2*D", unit="kg").frame
    np.testing.assert_allclose(
        plots[["lon", "lat", "agb_mg_ha"]], [(111.0101, 27.1001, 4), (111, 27.1, 8)]
    )
    assert clean_plots(name).frame["plot_id"].tolist() == ["P2", "P1"]


def test_a_walk_round_a_plot_is_its_outline(here):
    points = "".join(f'<trkpt lat="{y}" lon="{x}"/>' for x, y in RING)
    (here / "walk.gpx").write_text(
        GPX.format(f"<trk><name>P2</name><trkseg>{points}</trkseg></trk>")
    )
    assert clean_plots("walk.gpx").plots.polygons[0].area == pytest.approx(0.0002**2)


def test_packed_angles_are_a_question():
    parts = np.random.default_rng(0).integers(0, 60, (2, 2, 8))
    lon, lat = np.array([[111], [27]]) + parts[:, 0] / 100 + parts[:, 1] / 1e4
    table = pd.DataFrame({"lon": lon, "lat": lat, "agb_t_ha": 100})
    with pytest.raises(PlotError, match=r"row 1 means 111°.*--angles dms.*--angles decimal"):
        clean_plots(table)
    true = np.array([[111], [27]]) + parts[:, 0] / 60 + parts[:, 1] / 3600
    np.testing.assert_allclose(places(table, angles="dms"), true.T)
    np.testing.assert_allclose(places(clean_plots(table, angles="decimal")), np.c_[lon, lat])


def test_decimal_degrees_are_seldom_taken_for_packed_ones():
    random, asked = np.random.default_rng(0), 0
    for count, spread in zip(
        random.integers(2, 40, 300), 10 ** random.uniform(-3, 0.5, 300), strict=True
    ):
        x, y = (pd.Series(random.uniform(0, 60) + random.uniform(0, spread, count)) for _ in "xy")
        try:
            ask_if_packed(x.round(5), y.round(5), "They")
        except PlotError:
            asked += 1
    assert asked <= 1


@given(st.integers(-179, 179), st.integers(0, 59), st.integers(0, 5999))
def test_unpacking(degrees, minutes, hundredths):
    packed = pd.Series([float(f"{degrees}.{minutes:02}{hundredths:04}")])
    size = abs(degrees) + minutes / 60 + hundredths / 360_000
    assert unpacked(packed, "dms")[0] == pytest.approx(np.copysign(size, degrees))


def test_no_coordinates_asks_for_no_crs():
    table = projected([(111, 27)] * 2, [32649] * 2)
    assert len(clean_plots(table, coordinates=False).plots.kept) == 2
    trees = table.drop(columns="agb_t_ha").assign(plot=1, dbh=20)
    assert len(places(trees, coordinates=False, equation="D", unit="kg", plot_area="1ha")) == 1


def test_a_region_treats_plots_alike_in_plots_and_sample():
    transform = rasters.north_up(100, *rasters.CORNER)
    rasters.write("v.tif", np.arange(100.0).reshape(10, 10), transform, rasters.UTM)
    rows, cols = np.mgrid[:10, :10].reshape(2, -1)
    plots = rasters.plots_at(rows + 0.5, cols + 0.5, transform, rasters.UTM)[["lon", "lat"]]
    plots["agb_t_ha"] = np.where((rows == 0) & (cols == 9), np.nan, 100)
    west, south, east, north = *plots.min()[:2] - 1e-3, *plots.max()[:2] + 1e-3
    corners = [[west, south], [east, south], [west, north], [west, south]]
    region = {"type": "Polygon", "coordinates": [corners]}
    cleaned = clean_plots(plots, region=region)
    assert set(cleaned.frame["status"]) == {"ok", "outside the region"}
    for source in (plots, cleaned):
        sampled = gee_agb.sample(source, raster="v.tif", region=region).frame
        assert sampled["status"].tolist() == cleaned.frame["status"].tolist()


def granule(path, lon, first_shot):
    """Every other shot is good, and one beam missed the area."""
    good = np.arange(len(lon)) % 2 == 0
    with h5py.File(path, "w") as file:
        file.create_group("METADATA"), file.create_group("BEAM0000")
        beam = file.create_group("BEAM0101")
        beam["shot_number"] = np.arange(len(lon), dtype="uint64") + np.uint64(first_shot)
        beam["lon_lowestmode"], beam["lat_lowestmode"] = lon, np.full(len(lon), 27.1)
        beam["agbd"] = np.where(good, 120, -9999).astype("float32")
        beam["agbd_se"] = np.where(good, 10, -9999).astype("float32")
        beam["l4_quality_flag"] = good.astype("uint8")
        beam["degrade_flag"] = np.zeros(len(lon), "uint8")
        beam["sensitivity"] = np.full(len(lon), 0.97, "float32")
        beam["delta_time"] = np.full(len(lon), 2.5 * 365 * 86400)


def test_gedi_granules(here):
    field = pd.DataFrame({"lon": [111.0], "lat": [27.1], "agb_t_ha": [100]})
    (here / "l4a").mkdir()
    granule("l4a/a.h5", 111 + np.arange(10) / 100, 84_480_500_200_057_001)
    granule("l4a/b.h5", 130 + np.arange(30) / 100, 94_480_500_200_057_001)
    kept = clean_plots(field, gedi="l4a/a.h5").plots.kept
    assert kept["agb_mg_ha"].tolist() == [100] + [120] * 5
    assert kept.iloc[1][["plot_id", "survey_year"]].tolist() == ["gedi-84480500200057001", 2020]
    with pytest.raises(PlotError, match=r"30 of the 40 .* --region"):
        clean_plots(field, gedi="l4a")
    assert len(clean_plots(field, gedi="l4a", region="110,27,112,28").plots.kept) == 6
    assert len(clean_plots(field, gedi="l4a", region="110,27,140,28", gedi_limit=8).plots.kept) == 9
    (here / "l4a/b.h5").write_bytes((here / "l4a/b.h5").read_bytes()[:900])
    with pytest.raises(PlotError, match=r"b\.h5 is damaged"):
        clean_plots(field, gedi="l4a")
    with pytest.raises(PlotError, match=r"HDF5.*--gedi"):
        clean_plots("l4a/a.h5")
