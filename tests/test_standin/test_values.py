"""The evaluator, plain values and geometries."""

import ee
import pyproj
import pytest

from tests.standin import ALGORITHMS, Switches, registry, stored, switch_variants

from .helpers import CRS, NORTH, WEST, box, projection, refused, row, upload


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: ee.List([3, 1, 3]).distinct().sort(), [1, 3]),
        (lambda: ee.List(["a", "b"]).sort([2, 1]).join("-"), "b-a"),
        (lambda: ee.List([1, 2, 3]).slice(1).zip(["a", "b", "c"]).flatten(), [2, "a", 3, "b"]),
        (lambda: ee.List([1, 2]).get(-1), 2),
        (lambda: ee.Dictionary.fromLists(["a"], [1]).get("a"), 1),
        (lambda: ee.Dictionary(["a", 1]).get("b", 2), 2),
        (lambda: ee.String("a#b#").replace("#", "\n", "g").cat("c"), "a\nb\nc"),
        (lambda: ee.String("a#b#").replace("(.)#", "$1$1"), "aab#"),
        (lambda: ee.String("a|b||").split("[|]"), ["a", "b"]),
        (lambda: ee.Number(90).subtract(30).multiply(2).divide(8), 15),
        (lambda: ee.Date("1970-01-02").millis(), 86_400_000),
        (lambda: ee.Feature(None, {"a": 1}).set("b", 2).toDictionary(), {"a": 1, "b": 2}),
    ],
)
def test_values(build, expected):
    assert build().getInfo() == expected


def test_nested_functions_see_the_outer_argument():
    numbers = ee.List([1, 2])
    table = numbers.map(lambda x: numbers.map(lambda y: ee.Number(x).multiply(10).add(y)))
    assert table.getInfo() == [[11, 12], [21, 22]]


def test_a_shared_subgraph_is_computed_once(service, monkeypatch):
    reads, read = [], stored.Pyramid.read
    monkeypatch.setattr(stored.Pyramid, "read", lambda *args: reads.append(1) or read(*args))
    image = upload(service, [1])
    for _ in range(10):
        image = image.add(image)
    assert row(image) == [1024]
    assert len(reads) == 1


def test_a_chain_as_long_as_the_client_can_send():
    image = ee.Image(0)
    for _ in range(280):
        image = image.add(1)
    assert row(image) == [280]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Image.invent", {}, "Unknown algorithm"),
        ("Image.random", {}, "does not implement the algorithm Image.random"),
        ("Image.constant", {}, "Parameter 'value' is required"),
        ("Image.constant", {"value": 1, "colour": 2}, "Unrecognized arguments"),
        ("Image.bandNames", {"image": 1}, "Invalid type for argument 'image'"),
        ("Date", {"value": 0, "timeZone": "CET"}, "does not implement the argument 'timeZone'"),
    ],
)
def test_calls_are_checked_against_the_signatures(name, arguments, message):
    function = ee.ApiFunction(name, {"args": [], "returns": "Object"})
    with refused(message):
        ee.ComputedObject(function, arguments).getInfo()


def test_every_implemented_algorithm_exists_and_takes_its_required_arguments():
    for name in ALGORITHMS:
        arguments = list(registry._signatures()[name].values())
        arity = registry._arity(registry.IMPLEMENTATIONS[name])
        assert arity <= len(arguments), name
        assert all(argument.get("optional") for argument in arguments[arity:]), name


def test_used_algorithms_are_recorded(service):
    ee.Image(1).add(2).getInfo()
    assert service.algorithms_used == {"Image.constant", "Image.add"}


def test_each_variant_changes_one_switch():
    variants = switch_variants()
    assert variants["geotiff_fill=zero"] == Switches(geotiff_fill="zero")
    assert len({Switches(), *variants.values()}) == len(variants) + 1
    assert list(switch_variants("geotiff")) == ["geotiff_fill=zero", "geotiff_fill=nan"]
    with pytest.raises(ValueError, match="geotiff_fill"):
        Switches(geotiff_fill="highest")


def test_geometries_move_between_projections():
    ring = box(0, 0, 2, 1).bounds(1, CRS).coordinates().get(0).getInfo()
    assert ring[0] == [WEST, NORTH - 10]
    assert ring[2] == [WEST + 20, NORTH]
    lon_lat = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(WEST + 10, NORTH - 5)
    assert box(0, 0, 2, 1).centroid(1).getInfo()["coordinates"] == pytest.approx(lon_lat)


def test_geodesic_edges_bow_towards_the_pole():
    def north(geodesic):
        return ee.Geometry.Rectangle([0, 50, 10, 60], None, geodesic).bounds().getInfo()

    assert north(False)["coordinates"][0][2] == [10, 60]
    assert north(True)["coordinates"][0][2][1] == pytest.approx(60.094, abs=0.001)


def test_simplify_works_in_metres():
    outline = ee.Geometry.Polygon(
        [[0, 0], [5, -1], [10, 0], [10, 10], [0, 10]], projection(), False
    )
    assert [len(outline.simplify(m).getInfo()["coordinates"][0]) for m in (5, 15)] == [6, 5]


def test_holes_and_computed_coordinates():
    rings = [[[0, 0], [3, 0], [3, 3], [0, 3]], [[1, 1], [2, 1], [2, 2], [1, 2]]]
    shape = ee.Geometry.MultiPolygon(ee.List([rings]).slice(0), projection(), False)
    assert row(ee.Image(1).clip(shape).unmask(0, False), 4, row=1) == [1, 0, 1, 0]


def test_projections_take_codes_and_wkt_only():
    wkt = pyproj.CRS(CRS).to_wkt("WKT1_GDAL")
    assert ee.Projection(wkt, [25, 0, 0, 0, -25, 0]).nominalScale().getInfo() == 25
    with refused("could not be parsed"):
        ee.Projection("+proj=utm +zone=49").getInfo()


def test_features_and_collections_have_geometry_operations():
    feature = ee.Feature(ee.Geometry.MultiPoint([[0, 0], [2, 4]]), {"a": 1})
    centre = feature.centroid().getInfo()
    assert (centre["geometry"]["coordinates"], centre["properties"]) == ([1, 2], {"a": 1})
    assert ee.FeatureCollection([feature]).bounds().getInfo()["coordinates"][0][2] == [2, 4]
