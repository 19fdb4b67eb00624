"""STAC items in each provider's shape, for local GeoTIFFs.

Each builder serves its files on the stand-in `web`, at paths like the provider's, and returns an
item for `web.add_items` or `rustac_serve`. Grids and outlines come from the files' headers, and
pixels are served as they are. `when` is a date or an ISO time in UTC. Every builder also takes
`properties={...}`, which has the last word, and `proj_code=True` for `proj:code`.

    sentinel2(web, provider, {"B04": path, "SCL": path}, when, ...)
    landsat(web, provider, {"red": path, "qa_pixel": path}, when, ...)
    hls(web, "S30" or "L30", {"B04": path, "Fmask": path}, when, ...)
    copernicus_dem(web, provider, path), nasadem(web, path), worldcover(web, path, year)
    palsar(web, {"HH": path, "HV": path, "mask": path}, year), forest_map(web, path, year)

Sentinel-2's files must hold the +1000 just when `holds_offset(item)` says so, unless the test is
of Earth Search's wrong flag. A duplicate is a second call with a later `processed` (and, on Earth
Search, `sequence=1`); the other half of a split pass also has another `datastrip`.

DEM, WorldCover and PALSAR tiles are named by the whole degrees south-west of their centre. For two
small tiles in one degree give each its own `corner=("N27", "E111")`, or one replaces the other.

Items of HLS, NASADEM, WorldCover and PALSAR follow their collections' templates: no recorded item
of theirs was at hand, so their ids and lesser properties may differ from the real ones.
"""

import math
from datetime import UTC, datetime, timedelta

from tests.catalog_standin.tokens import container_of

COG = "image/tiff; application=geotiff; profile=cloud-optimized"
EARTH_SEARCH_BANDS = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "nir09",
    "B11": "swir16",
    "B12": "swir22",
    "SCL": "scl",
}
OLI_BANDS = {"coastal": 1, "blue": 2, "green": 3, "red": 4, "nir08": 5, "swir16": 6, "swir22": 7}
TM_BANDS = {"blue": 1, "green": 2, "red": 3, "nir08": 4, "swir16": 5, "swir22": 7}
COMPACT = "%Y%m%dT%H%M%S"


def sentinel2(
    web,
    provider,
    files,
    when,
    *,
    tile="49RFM",
    baseline="05.10",
    cloud=0.0,
    satellite="A",
    orbit=75,
    processed=None,
    datastrip=None,
    collection="sentinel-2-l2a",
    offset_applied=None,
    sequence=0,
    **options,
):
    """An L2A item. `datastrip` is the time at which its datastrip starts.

    The last three are Earth Search's. Its "sentinel-2-c1-l2a" and "sentinel-2-pre-c1-l2a" have
    no flag; in "sentinel-2-l2a" `offset_applied` is true by default from baseline 04.00.
    """
    sensed = _time(when)
    made = _time(processed) if processed else sensed + timedelta(hours=5)
    strip = _time(datastrip) if datastrip else sensed + timedelta(minutes=4)
    take, built, start = (t.strftime(COMPACT) for t in (sensed, made, strip))
    unit, shifted = f"S2{satellite}", baseline >= "04.00"
    product = f"{unit}_MSIL2A_{take}_N{baseline.replace('.', '')}_R{orbit:03}_T{tile}_{built}.SAFE"
    revolution = f"{int(sensed.timestamp()) // 6042 % 100000:06}"
    granule = f"{unit}_OPER_MSI_L2A_TL_2APS_{built}_A{revolution}_T{tile}_N{baseline}"
    common = {
        "instruments": ["msi"],
        "eo:cloud_cover": cloud,
        "s2:product_type": "S2MSI2A",
        "s2:processing_baseline": baseline,
        "s2:product_uri": product,
        "s2:generation_time": _stamp(made),
        "s2:datatake_id": f"G{unit}_{take}_{revolution}_N{baseline}",
        "s2:datastrip_id": f"{unit}_OPER_MSI_L2A_DS_2APS_{built}_S{start}_N{baseline}",
    }
    square = f"{tile[:2]}/{tile[2]}/{tile[3:]}"
    assets = {}
    if _is_planetary(provider):
        name = f"{unit}_MSIL2A_{take}_R{orbit:03}_T{tile}_{built}"
        common |= {
            "datetime": _stamp(sensed),
            "platform": f"Sentinel-2{satellite}",
            "constellation": "Sentinel 2",
            "s2:mgrs_tile": tile,
            "s2:granule_id": granule,
            "sat:relative_orbit": orbit,
        }
        folder = f"{container_of(collection)}/{square}/{sensed:%Y/%m/%d}/{product}/GRANULE"
        folder += f"/L2A_T{tile}_A{revolution}_{start}/IMG_DATA"
        for band, path in files.items():
            size = _nominal_size(band)
            at = f"{folder}/R{size}m/T{tile}_{take}_{band}_{size}m.tif"
            assets[band] = _asset(web, path, at, gsd=size, **_grid(path))
        return _item(collection, name, files, common, assets, grid_on_item=False, **options)

    # Earth Search's time is the granule's, so it differs between the halves of a split pass.
    common |= {
        "datetime": _stamp(strip + timedelta(seconds=5)),
        "platform": f"sentinel-2{satellite.lower()}",
        "constellation": "sentinel-2",
        "grid:code": f"MGRS-{tile}",
        "mgrs:utm_zone": int(tile[:2]),
        "mgrs:latitude_band": tile[2],
        "mgrs:grid_square": tile[3:],
    }
    if collection == "sentinel-2-l2a":
        name = f"{unit}_{tile}_{sensed:%Y%m%d}_{sequence}_L2A"
        folder = "s3/sentinel-cogs/sentinel-s2-l2a-cogs"
        applied = shifted if offset_applied is None else offset_applied
        common |= {"s2:granule_id": granule, "s2:sequence": str(sequence)}
        common["earthsearch:boa_offset_applied"] = applied
    else:
        name = f"{unit}_T{tile}_{start}_L2A"
        folder = f"s3/e84-earth-search-sentinel-data/{collection}"
        common["s2:tile_id"] = granule
    for band, path in files.items():
        size = _nominal_size(band)
        raster = {"nodata": 0, "data_type": "uint8", "spatial_resolution": size}
        if band != "SCL":
            # It says -0.1 even where the offset has been taken out of the pixels.
            raster |= {"data_type": "uint16", "scale": 0.0001, "offset": -0.1 if shifted else 0}
        at = f"{folder}/{square}/{sensed.year}/{sensed.month}/{name}/{band}.tif"
        assets[EARTH_SEARCH_BANDS[band]] = _asset(web, path, at, raster, gsd=size, **_grid(path))
    return _item(collection, name, files, common, assets, grid_on_item=False, **options)


def holds_offset(item):
    """Whether the files of a truthful Sentinel-2 item hold the +1000."""
    given = item["properties"]
    removed = given.get("earthsearch:boa_offset_applied", False)
    return given["s2:processing_baseline"] >= "04.00" and not removed


def landsat(
    web, provider, files, when, *, satellite=8, path=123, row=40, tier="T1", cloud=0.0, **options
):
    """A Collection 2 Level-2 item. Earth Search's files are in a requester-pays bucket."""
    sensed = _time(when)
    letter, sensor = {4: ("T", "tm"), 5: ("T", "tm"), 7: ("E", "etm")}.get(
        satellite, ("C", "oli-tirs")
    )
    numbers = OLI_BANDS if letter == "C" else TM_BANDS
    scene = f"L{letter}{satellite:02}_L2SP_{path:03}{row:03}_{sensed:%Y%m%d}"
    product = f"{scene}_{sensed + timedelta(days=9):%Y%m%d}_02_{tier}"
    free = _is_planetary(provider)
    folder = container_of("landsat-c2-l2") if free else "s3/usgs-landsat/collection02"
    folder += f"/level-2/standard/{sensor}/{sensed.year}/{path:03}/{row:03}/{product}"
    assets = {}
    for band, file in files.items():
        raster = {"data_type": "uint16", "spatial_resolution": 30}
        if band.startswith("qa_"):
            suffix = band.upper()
            raster |= {"unit": "bit index"} | ({"nodata": 1} if band == "qa_pixel" else {})
        else:
            suffix = f"SR_B{numbers[band]}"
            raster |= {"nodata": 0, "scale": 2.75e-05, "offset": -0.2}
        paid = {} if free else {"storage:requester_pays": True}
        assets[band] = _asset(web, file, f"{folder}/{product}_{suffix}.TIF", raster, **paid)
    common = {
        "datetime": _stamp(sensed),
        "platform": f"landsat-{satellite}",
        "instruments": sensor.replace("etm", "etm+").split("-"),
        "gsd": 30,
        "eo:cloud_cover": cloud,
        "landsat:cloud_cover_land": cloud,
        "landsat:wrs_path": f"{path:03}",
        "landsat:wrs_row": f"{row:03}",
        "landsat:scene_id": f"L{letter}{satellite}{path:03}{row:03}{sensed:%Y%j}LGN00",
        "landsat:correction": "L2SP",
        "landsat:collection_number": "02",
        "landsat:collection_category": tier,
    }
    return _item("landsat-c2-l2", f"{scene}_02_{tier}", files, common, assets, **options)


def hls(web, product, files, when, *, tile="49RFM", cloud=0.0, **options):
    """Planetary Computer gives no scale and no nodata for these bands."""
    sensed, collection = _time(when), f"hls2-{product.lower()}"
    name = f"HLS.{product}.T{tile}.{sensed:%Y%jT%H%M%S}.v2.0"
    folder = f"{container_of(collection)}/{product}/{tile[:2]}/{tile[2]}/{tile[3:]}"
    folder += f"/{sensed:%Y/%m/%d}/{name}"
    assets = {
        band: _asset(web, path, f"{folder}/{name}.{band}.tif") for band, path in files.items()
    }
    platform = {"S30": "sentinel-2a", "L30": "landsat-8"}[product]
    common = {"datetime": _stamp(sensed), "platform": platform, "eo:cloud_cover": cloud}
    return _item(collection, name, files, common, assets, **options)


def copernicus_dem(web, provider, path, corner=None, **options):
    """Earth Search's real href is s3://copernicus-dem-30m/KEY; here it is that key on loopback."""
    north, east = corner or _corner(path)
    name = f"Copernicus_DSM_COG_10_{north}_00_{east}_00_DEM"
    common = {"datetime": "2021-04-22T00:00:00Z", "gsd": 30, "platform": "TanDEM-X"}
    if _is_planetary(provider):
        asset = _asset(web, path, f"{container_of('cop-dem-glo-30')}/COP30_hh/{name}.tif")
    else:
        raster = {"sampling": "point", "data_type": "float32", "unit": "meter"}
        asset = _asset(web, path, f"s3/copernicus-dem-30m/{name}/{name}.tif", raster)
        common |= {"platform": "tandem-x", "storage:region": "eu-central-1"}
        common["storage:requester_pays"] = False
    return _item("cop-dem-glo-30", name, {"data": path}, common, {"data": asset}, **options)


def nasadem(web, path, corner=None, **options):
    name = "NASADEM_HGT_" + "".join(corner or _corner(path)).lower()
    assets = {"elevation": _asset(web, path, f"{container_of('nasadem')}/v001/{name}.tif")}
    common = {"datetime": "2000-02-20T00:00:00Z"}
    return _item("nasadem", name, {"elevation": path}, common, assets, **options)


def worldcover(web, path, year=2021, corner=None, **options):
    version, tile = {2020: 1, 2021: 2}[year], "".join(corner or _corner(path))
    name = f"ESA_WorldCover_10m_{year}_v{version}00_{tile}"
    at = f"{container_of('esa-worldcover')}/v{version}00/{year}/map/{name}_Map.tif"
    assets = {"map": _asset(web, path, at, {"nodata": 0, "data_type": "uint8"})}
    common = _whole_year(year) | {"esa_worldcover:product_version": f"{version}.0.0"}
    common |= {"datetime": None, "esa_worldcover:product_tile": tile}
    return _item("esa-worldcover", name, {"map": path}, common, assets, **options)


def palsar(web, files, year=2020, corner=None, **options):
    return _alos(web, "alos-palsar-mosaic", "F02DAR_MOS", files, year, corner, options)


def forest_map(web, path, year=2020, corner=None, **options):
    """Its classes are 1 and 2 for forest, 3 for other land, 4 for water and 0 for no data."""
    return _alos(web, "alos-fnf-mosaic", "FNF", {"C": path}, year, corner, options)


def _alos(web, collection, kind, files, year, corner, options):
    tile = "".join(corner or _corner(next(iter(files.values()))))
    name = f"{tile}_{year % 100}_{kind}"
    folder = f"{container_of(collection)}/v200/{collection.replace('-', '_')}/{year}"
    classes = {"nodata": 0, "data_type": "uint8"}
    assets = {
        band: _asset(web, path, f"{folder}/{name}_{band}.tif", band in ("mask", "C") and classes)
        for band, path in files.items()
    }
    common = _whole_year(year) | {"platform": "ALOS-2", "instruments": ["PALSAR-2"], "gsd": 25}
    return _item(collection, name, files, common, assets, **options)


def _is_planetary(provider):
    return {"planetary": True, "earth-search": False}[provider]


def _nominal_size(band):
    return 10 if band in ("B02", "B03", "B04", "B08") else 60 if band in ("B01", "B09") else 20


def _time(when):
    text = str(when)
    return datetime.fromisoformat(text if len(text) > 10 else f"{text}T03:00").replace(tzinfo=UTC)


def _stamp(instant):
    return instant.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _whole_year(year):
    start, end = f"{year}-01-01T00:00:00Z", f"{year}-12-31T23:59:59Z"
    return {"datetime": start, "start_datetime": start, "end_datetime": end}


def _open(path):
    import rasterio  # here, so that the server's own process starts without it

    return rasterio.open(path)


def _grid(path):
    with _open(path) as file:
        return {"proj:shape": list(file.shape), "proj:transform": list(file.transform)[:6]}


def _footprint(path):
    """The EPSG code and the corners. Across the antimeridian, longitudes go on past 180."""
    from rasterio.warp import transform

    with _open(path) as file:
        crs, (left, bottom, right, top) = file.crs, file.bounds
    lons, lats = transform(crs, "EPSG:4326", [left, right, right, left], [bottom, bottom, top, top])
    if max(lons) - min(lons) > 180:
        lons = [lon % 360 for lon in lons]
    return crs.to_epsg(), lons, lats


def _corner(path):
    """The whole degrees south-west of the file's centre, such as ("N27", "E111")."""
    _, lons, lats = _footprint(path)
    lon, lat = math.floor(sum(lons) / 4), math.floor(sum(lats) / 4)
    return f"{'NS'[lat < 0]}{abs(lat):02}", f"{'EW'[lon < 0]}{abs(lon):03}"


def _asset(web, path, at, raster=None, **more):
    asset = {"href": web.serve(path, at), "type": COG, "roles": ["data"], **more}
    return asset | ({"raster:bands": [dict(raster)]} if raster else {})


def _item(
    collection, name, files, common, assets, grid_on_item=True, properties=None, proj_code=False
):
    first = next(iter(files.values()))
    epsg, lons, lats = _footprint(first)
    ring = [list(corner) for corner in zip(lons, lats, strict=True)]
    projection = {"proj:code": f"EPSG:{epsg}"} if proj_code else {"proj:epsg": epsg}
    if grid_on_item:
        projection |= _grid(first)
    extensions = [f"projection/v{'2.0.0' if proj_code else '1.1.0'}", "raster/v1.1.0", "eo/v1.1.0"]
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [
            f"https://stac-extensions.github.io/{e}/schema.json" for e in extensions
        ],
        "id": name,
        "collection": collection,
        "bbox": [min(lons), min(lats), max(lons), max(lats)],
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
        "properties": common | projection | (properties or {}),
        "assets": assets,
        "links": [],
    }
