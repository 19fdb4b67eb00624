import pytest
import rasterio
import requests
from pystac_client import Client

from tests.catalog_standin import items, recorded, rustac_serve, to_loopback
from tests.catalog_standin.hrefs import hrefs_in


def scenes(web, provider, band):
    made = [
        items.sentinel2(web, provider, {"B04": band}, f"2023-07-0{day}", cloud=10 * day)
        for day in range(1, 6)
    ]
    web.add_items(provider, made)
    return made


def ids(url, **search):
    return [item["id"] for item in Client.open(url).search(**search).items_as_dicts()]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(("provider", "pages"), [("planetary", 2), ("earth-search", 3)])
def test_the_real_client_pages_through_a_search(web, tiff, provider, pages, method):
    made = scenes(web, provider, tiff())
    url = web.planetary_url if provider == "planetary" else web.earth_search_url
    search = {"method": method, "limit": 2, "datetime": "2023-07-02/2023-07-04"}
    assert ids(url, bbox=made[0]["bbox"], **search) == [item["id"] for item in made[3:0:-1]]
    assert web.requests("/search").total() == pages
    assert ids(url, bbox=[0, 0, 1, 1], **search) == []


def test_earth_search_ignores_a_filter_and_fails_on_a_large_page(web, tiff):
    scenes(web, "earth-search", tiff())
    url = f"{web.earth_search_url}/search"
    clear = {"op": "<=", "args": [{"property": "eo:cloud_cover"}, 20]}
    assert requests.post(url, json={"filter": clear}).json()["numberReturned"] == 5
    query = {"eo:cloud_cover": {"lte": 20}}
    assert requests.post(url, json={"query": query}).json()["numberReturned"] == 2
    assert requests.post(url, json={"limit": 300}).status_code == 500
    assert requests.post(url, json={"datetime": "2023-07-01"}).status_code == 400


def test_only_planetary_has_scenes_on_the_antimeridian(web, tiff):
    band = tiff(crs="EPSG:32760", left=780000, top=8200000, size=6000)
    assert scenes(web, "planetary", band)[0]["bbox"][2] > 180
    scenes(web, "earth-search", band)
    assert len(ids(web.planetary_url, bbox=[179, -18, 180, -16])) == 5
    assert ids(web.earth_search_url, bbox=[179, -18, 180, -16]) == []


def every_item(web, band):
    return [
        items.sentinel2(web, "planetary", {"B04": band, "SCL": band}, "2021-07-01"),
        items.landsat(web, "planetary", {"red": band, "qa_pixel": band}, "2021-07-01"),
        items.hls(web, "L30", {"B04": band}, "2021-07-01", proj_code=True),
        items.copernicus_dem(web, "planetary", band),
        items.nasadem(web, band),
        items.worldcover(web, band),
        items.palsar(web, {"HH": band, "mask": band}),
        items.forest_map(web, band),
    ]


def test_gdal_reads_every_kind_of_item_with_its_token(web, tiff):
    web.add_items("planetary", every_item(web, tiff()))
    found = list(Client.open(web.planetary_url).search().items())
    assert len(found) == 8
    for item in found:
        token = requests.get(f"{web.sas_url}/token/{item.collection_id}").json()["token"]
        href = next(iter(item.assets.values())).href
        with (
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
            rasterio.open(f"/vsicurl/{href}?{token}") as file,
        ):
            assert file.read(1)[15, 15] == 255


def test_rustac_serves_the_items_also_through_the_proxy(web, tiff):
    made = every_item(web, tiff())
    with rustac_serve(made) as url:
        assert ids(url, collections=["nasadem"]) == ["NASADEM_HGT_n28e112"]
        assert sorted(ids(web.proxy(url), limit=3)) == sorted(item["id"] for item in made)
        assert web.requests("/search").total() >= 3
    with pytest.raises(requests.ConnectionError):
        requests.get(url)


def test_duplicates_halves_and_neighbours_stay_apart(web, tiff):
    band = tiff()
    again = {"processed": "2024-01-01", "sequence": 1}
    half = {"processed": "2023-07-01T09:00", "sequence": 2, "datastrip": "2023-07-01T03:09"}
    for provider in ("planetary", "earth-search"):
        made = [
            items.sentinel2(web, provider, {"B04": band}, "2023-07-01", **options)
            for options in ({}, again, half)
        ]
        starts = [item["properties"]["s2:datastrip_id"].split("_")[-2] for item in made]
        assert starts[0] == starts[1] != starts[2]
        made += [items.copernicus_dem(web, provider, band, ("N28", e)) for e in ("E111", "E112")]
        assert len({item["id"] for item in made}) == len(set(hrefs_in(made))) == 5


def test_an_outside_href_is_refused(web):
    item = {"assets": {"data": {"href": "https://example.invalid/a.tif"}}}
    with pytest.raises(ValueError, match="not on loopback"):
        web.add_items("planetary", [item])
    with pytest.raises(ValueError, match="not on loopback"), rustac_serve([item]):
        pass
    assert list(hrefs_in(to_loopback(item, web.url))) == [
        f"{web.url}/elsewhere/example.invalid/a.tif"
    ]


def test_every_recorded_href_is_rewritten(web, data):
    replies = [recorded(path.name, web.url) for path in (data / "stac_recorded").glob("*.json")]
    addresses = list(hrefs_in(replies))
    assert len(addresses) > 1000
    assert all(href.startswith(f"{web.url}/") for href in addresses)


@pytest.mark.parametrize(
    ("name", "provider", "when", "options", "offset"),
    [
        ("planetary-s2-2024", "planetary", "2024-08-25T17:39:09", {}, True),
        ("earth-search-s2-landsat", "earth-search", "2023-10-08T17:52:31", {}, False),
        (
            "earth-search-s2-c1",
            "earth-search",
            "2024-04-22T17:39:11",
            {"collection": "sentinel-2-c1-l2a"},
            True,
        ),
    ],
)
def test_sentinel2_items_match_recorded_ones(
    web, tiff, data, name, provider, when, options, offset
):
    real = recorded(name, web.url)["features"][0]
    given = real["properties"]
    made = items.sentinel2(
        web,
        provider,
        {"B04": tiff()},
        when,
        tile="13TDE",
        satellite=real["id"][2],
        orbit=int(given["s2:product_uri"].split("_")[4][1:]),
        baseline=given["s2:processing_baseline"],
        processed=given["s2:generation_time"],
        datastrip=given["s2:datastrip_id"].split("_")[-2][1:],
        **options,
    )
    assert made["id"] == real["id"]
    assert made["properties"].keys() <= given.keys()
    assert made["properties"]["s2:product_uri"] == given["s2:product_uri"]
    assert items.holds_offset(made) == items.holds_offset(real) == offset
    [(key, asset)] = made["assets"].items()
    assert asset.keys() <= real["assets"][key].keys()
    for ours, theirs in zip(
        asset.get("raster:bands", []), real["assets"][key].get("raster:bands", []), strict=True
    ):
        assert ours.items() <= theirs.items()


def test_a_landsat_item_matches_a_recorded_one(web, tiff, data):
    real = recorded("earth-search-s2-landsat", web.url)["features"][1]
    files = dict.fromkeys(("red", "qa_pixel"), tiff())
    made = items.landsat(web, "earth-search", files, "2023-10-08", path=33, row=32)
    assert made["id"] == real["id"]
    assert made["properties"].keys() <= real["properties"].keys()
    for key, asset in made["assets"].items():
        for field in ("href", "raster:bands", "storage:requester_pays"):
            assert asset[field] == real["assets"][key][field]


def test_geoboundaries(web):
    web.add_country("CHN", "China", {"Hunan Province": (109, 25, 114, 30)}, boundaryLicense="ODbL")
    country = requests.get(f"{web.boundaries_url}/gbOpen/CHN/ADM1/").json()
    assert country["boundaryLicense"] == "ODbL"
    assert requests.get(f"{web.boundaries_url}/gbOpen/ALL/ADM1/").json() == [country]
    assert requests.get(f"{web.boundaries_url}/gbOpen/XXX/ADM1/").status_code == 404
    reply = requests.get(country["gjDownloadURL"])
    assert reply.history
    assert reply.json()["features"][0]["properties"]["shapeName"] == "Hunan Province"
