import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.catalog_standin import CatalogStandIn, container_of

CONTENT = bytes(range(100))


@pytest.fixture
def url(web, tmp_path):
    (tmp_path / "a b.tif").write_bytes(CONTENT)
    return web.serve(tmp_path, "files/folder") + "/a%20b.tif"


def status(url, **headers):
    return requests.get(
        url, headers={k.replace("_", "-"): v for k, v in headers.items()}
    ).status_code


def outcome(url):
    try:
        return requests.get(url, timeout=5).status_code
    except requests.RequestException as error:
        return type(error).__name__


@pytest.mark.parametrize(
    ("asked", "first", "last"), [("5-9", 5, 9), ("90-500", 90, 99), ("98-", 98, 99), ("-3", 97, 99)]
)
def test_a_range_is_clipped_and_counted(web, url, asked, first, last):
    for address in (url, web.serve(CONTENT, "files/bytes")):
        reply = requests.get(address, headers={"Range": f"bytes={asked}"})
        assert (reply.status_code, reply.content) == (206, CONTENT[first : last + 1])
        assert reply.headers["Content-Range"] == f"bytes {first}-{last}/100"
        assert (web.requests()[address], web.bytes()[address]) == (1, last - first + 1)


def test_other_answers_about_files(web, url):
    assert requests.head(url).headers["Content-Length"] == "100"
    assert web.bytes().total() == 0
    assert status(url, Range="bytes=100-") == 416
    assert status(url, Range="bytes=0-1,5-6") == 200
    assert status(url + "x") == 404
    assert status(web.serve(CONTENT, "s3/usgs-landsat/a.tif")) == 403
    assert requests.get(web.redirect("files/old", url)).content == CONTENT
    web.set(ranges=False, etags=False)
    reply = requests.get(url, headers={"Range": "bytes=0-1"})
    assert (reply.content, reply.headers.get("ETag")) == (CONTENT, None)


def test_a_file_changes_and_goes(web, url, tmp_path):
    etag = requests.head(url).headers["ETag"]
    assert (status(url, If_Match=etag), status(url, If_None_Match=etag)) == (200, 304)
    (tmp_path / "a b.tif").write_bytes(b"new")
    assert status(url, If_Match=etag) == 412
    assert status(url, If_Range=etag, Range="bytes=0-1") == 200
    web.remove(url, after=2)
    assert [status(url) for _ in range(3)] == [200, 200, 404]


def token(web, name="nasadem"):
    return requests.get(f"{web.sas_url}/token/{name}").json()["token"]


def test_a_token_opens_its_own_container_until_it_expires(web):
    url = web.serve(CONTENT, f"{container_of('nasadem')}/a.tif")
    signed = f"{url}?{token(web)}"
    assert web.secrets()[0] in signed
    assert (status(url), status(signed)) == (409, 200)
    assert status(signed.replace("%2B", "%252B")) == 403
    assert status(f"{url}?{token(web, 'landsat-c2-l2')}") == 403
    assert status(f"{url}?{token(web, 'nasademeuwest/nasadem-cog')}") == 200
    assert status(requests.get(f"{web.sas_url}/sign", {"href": url}).json()["href"]) == 200
    web.expire_tokens()
    assert "Signature not valid in the specified time frame" in requests.get(signed).text
    web.set(token_uses=2)
    signed = f"{url}?{token(web)}"
    assert [status(signed) for _ in range(3)] == [200, 200, 403]
    web.set(token_life=-1)
    assert status(f"{url}?{token(web)}") == 403


def test_the_token_service_limits_its_rate(web):
    web.set(token_limit=(1, 60))
    token(web)
    reply = requests.get(f"{web.sas_url}/token/nasadem")
    assert reply.status_code == 429
    assert 0 < int(reply.headers["Retry-After"]) <= 60


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (500, 500),
        (503, 503),
        (429, 429),
        ("drop", "ConnectionError"),
        ("stall", "ConnectionError"),
        ("cut", "ChunkedEncodingError"),
    ],
)
def test_each_fault(web, url, kind, expected):
    web.set(stall=0.01)
    web.fail(kind, after=1, on="file")
    token(web)
    assert [outcome(url) for _ in range(3)] == [200, expected, 200]


def test_seeded_faults_do_not_depend_on_order(web):
    urls = [web.serve(CONTENT, f"files/{number}") for number in range(100)]
    runs = []
    for order in (urls, urls[::-1]):
        web.reset()
        web.set(fault_rate=0.2, seed=1)
        runs.append({url: outcome(url) for url in order})
    assert runs[0] == runs[1]
    assert 10 <= sum(result != 200 for result in runs[0].values()) <= 30


def test_requests_beyond_the_limit_are_refused(web, url):
    web.set(most_at_once=2)
    web.fail("stall", times=2)
    with ThreadPoolExecutor(2) as pool:
        stalled = pool.map(outcome, [url, url])
        while web.peak() < 2:
            time.sleep(0.005)
        assert (outcome(url), web.peak()) == (429, 3)
        web.heal()
        assert list(stalled) == ["ConnectionError"] * 2
    assert outcome(url) == 200


def test_a_process_takes_the_same_controls():
    with CatalogStandIn(process=True) as web:
        url = web.serve(CONTENT, "files/a")
        web.set(latency=0.05)
        reply = requests.get(url)
        assert reply.content == CONTENT
        assert reply.elapsed.total_seconds() >= 0.05
        assert [(seen.url, seen.status, seen.bytes) for seen in web.log()] == [(url, 200, 100)]
        with pytest.raises(TypeError, match="latencey"):
            web.set(latencey=1)
    assert outcome(url) == "ConnectionError"
