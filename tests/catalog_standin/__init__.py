"""Stand-ins on 127.0.0.1 for open STAC catalogues, their storage, and geoBoundaries.

They were written from the services' documents and recorded replies, not against a live service.

    with CatalogStandIn() as web:    # process=True: a process of its own, with the same controls
        item = items.sentinel2(web, "planetary", {"B04": red, "SCL": scl}, "2023-07-01")
        web.add_items("planetary", [item])
        web.set(latency=0.05, fault_rate=0.2)
        ...                          # search web.planetary_url
        web.reset()

Addresses
    planetary_url, earth_search_url   STAC APIs: /, /search, /collections, /collections/ID[/items]
    sas_url          /token/COLLECTION, /token/ACCOUNT/CONTAINER and /sign?href=
    s3_url           /BUCKET/KEY
    boundaries_url   /gbOpen/ISO3/ADM1/ and /gbOpen/ALL/ADM1/

Files: GET and HEAD, one Range, ETag, Last-Modified, If-Match and the other conditions
    serve(source, at=None) -> URL    A file, a folder or bytes. `at` is the path on the server:
        "files/..."                      open to all (the default is files/NAME)
        "s3/BUCKET/..."                  open, but 403 in a bucket that is `requester_pays`
        "blob/ACCOUNT/CONTAINER/..."     409 with no token; 403 if it is wrong, expired or another
                                         container's. `container_of(collection)` gives this prefix.
        Files are read at each request, so one that is rewritten on disk gets a new ETag.
    replace(url, source, after=0)    Other content, after so many more requests for that file.
    remove(url, after=0)             404 from then on.
    redirect(at, url) -> URL         302 to a loopback URL.

Catalogues
    add_items(provider, items)       "planetary" or "earth-search". Every href must be on
        loopback; s3_hrefs=True lets s3:// pass, for a client whose S3 endpoint is `s3_url`.
        Both search by collections, ids, bbox, intersects, datetime and query, newest first, and
        compare outlines in the plane. A longitude beyond 180 in a bbox is a 400, as is whatever
        is not simulated (sortby; filter on Planetary Computer).
        Earth Search ignores `filter`, links to a next page after its last item, answers 500 to a
        limit above `largest_page`, and leaves out items that cross the antimeridian.
        Planetary Computer pages by `token`, in the body of a POST or the query of a GET.
    proxy(url) -> URL                A loopback server such as rustac, behind these faults and logs.
    add_country(iso3, name, {province: GeoJSON geometry or (west, south, east, north)}, **metadata)
        Simulated outlines, behind a redirect. A list of GeoJSON features is served as it is.

set(name=value, ...), with the defaults
    latency=0           seconds before each reply
    fault_rate=0        share of requests that fail; seed=0 decides which, whatever their order
    faults=("500", "503", "429", "drop", "cut")    the mix; "stall" is a sixth kind
    faults_on=""        see `on` below
    retry_after=1       seconds, in each 429's Retry-After
    stall=30            seconds for which a stall is silent before it drops the connection
    most_at_once=None   more requests in flight than this get a 429 (503 from blob/ and s3/)
    token_life=2700     seconds, rounded up to a whole second of the clock
    token_uses=None     requests after which a token gets 403, whatever its stated expiry
    token_limit=None    (tokens, seconds): the token service answers 429 beyond this rate
    ranges=True         False answers 200 with the whole file
    etags=True          False sends no ETag
    requester_pays=("usgs-landsat", "sentinel-s2-l1c", "sentinel-s1-l1c")
    page_size=None      the most items on a page, whatever limit was asked for
    largest_page=266    the real limit is on a page's bytes; here the `limit` alone decides

Faults on demand. `on` is a service ("file", "search", "token", "boundaries") or a part of a path.
    fail(kind, times=1, after=0, on="")    Let `after` requests pass, then fail `times` of them
        (None: all). `kind` is one of the six above, or any HTTP status.
    expire_tokens()     every token issued so far now gets 403
    heal()              no more faults; stalled requests are dropped

What was seen
    log(on="") -> [Seen]    service, method, path, query, url, range, body, status, bytes, fault.
                            A dropped or stalled request has status 0.
    requests(on=""), bytes(on="") -> Counter by URL without its query; .total() sums it
    peak() -> int           the most requests that were waiting for their reply at once
    secrets() -> [str]      each token's signature, the same whether URL-quoted or not
    clear_log()             forget the requests and the peak
    reset()                 default settings, no faults, tokens or log; everything=True also
                            forgets files, items and countries

Beside the server
    items        builders of each provider's items for local GeoTIFFs: see its docstring
    with rustac_serve(items) as url    the real `rustac serve`, in memory. Search it by POST.
    recorded(name, web.url)            a reply from $GEE_AGB_DATA/stac_recorded, on loopback
    to_loopback(reply, web.url)        a copy with every href rewritten. To put a file behind
                                       one, call serve(file, at=href).
"""

from tests.catalog_standin import items
from tests.catalog_standin.hrefs import recorded, to_loopback
from tests.catalog_standin.launch import CatalogStandIn, rustac_serve
from tests.catalog_standin.tokens import container_of

__all__ = ["CatalogStandIn", "container_of", "items", "recorded", "rustac_serve", "to_loopback"]
