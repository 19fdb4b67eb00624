"""Questions to Earth Engine's data catalog: outlines, scene lists, layers and GEDI footprints."""

import logging
from collections import Counter
from datetime import UTC, datetime

import ee
import geopandas as gpd
import numpy as np
import requests
import shapely

from gee_agb.engines.earthengine import graph as sources
from gee_agb.engines.earthengine.account import EMULATOR_VARIABLE, emulator
from gee_agb.engines.earthengine.client import CONNECT_TIMEOUT_S, users_state
from gee_agb.engines.earthengine.faults import NotFound, TooBig
from gee_agb.engines.earthengine.graph import ALGORITHMS, in_periods, rectangle
from gee_agb.engines.earthengine.session import Session
from gee_agb.engines.earthengine.statistics import MAX_RAW
from gee_agb.errors import NoLayer, ServiceError, SourceError, listing
from gee_agb.features.optical import products_in
from gee_agb.features.sensors import CLOUD_SCORE_ASSET, SENSORS
from gee_agb.features.stack import AssetBand, Period, Scene, Series
from gee_agb.geo.grid import WGS84, Bounds, Grid, transform_bounds
from gee_agb.geo.provinces import match_province
from gee_agb.throttle import unreachable

log = logging.getLogger(__name__)

PROVINCES = "FAO/GAUL/2025/level1"
PROVINCES_CREDIT = "FAO GAUL 2025 (CC BY 4.0); not official"
OUTLINE_ERROR_M = 25
MAX_SCENES = 50_000
SCENE_REACH = 3  # degrees; no scene is wider
SCORE_REACH_M = 20_000

COUNTIES = "FAO/GAUL/2025/level2"
MAX_COUNTIES = 5000
EQUAL_AREA = "EPSG:6933"
_KEYS = ("GAUL2_NAME", "GAUL1_NAME", "GAUL2_CODE")

ASSET = "LARSE/GEDI/GEDI04_A_002_MONTHLY"
BANDS = ["agbd", "agbd_se", "l4_quality_flag", "degrade_flag", "sensitivity"]
PLACE_BANDS = {"lon_lowestmode": "lon", "lat_lowestmode": "lat"}
FOOTPRINT_M = 25
SMALLEST_DEGREES = 0.01


def province_outline(session: Session, name: str) -> shapely.Geometry | None:
    """The outline in WGS84 of "Province" or "Province, Country". None in a dry run."""
    table = ee.FeatureCollection(PROVINCES)
    keys = ["GAUL1_NAME", "GAUL0_NAME"]
    named = table.filter(ee.Filter.notNull(keys))  # a column's list leaves out its blanks
    columns = ee.List([named.aggregate_array(key) for key in keys])
    if (known := session.call(columns.getInfo)) is None:
        return None
    province, country = match_province(name, sorted(set(zip(*known, strict=True))))
    chosen = table.filter(ee.Filter.eq("GAUL1_NAME", province))
    chosen = chosen.filter(ee.Filter.eq("GAUL0_NAME", country))
    rows = session.rows(chosen.map(lambda f: ee.Feature(f.geometry().simplify(OUTLINE_ERROR_M))))
    shapes = [shapely.geometry.shape(row["geometry"]) for row in rows or []]
    # An outline can come as a collection that also holds stray lines and points.
    parts = shapely.get_parts(shapely.make_valid(shapes, method="structure", keep_collapsed=False))
    return shapely.union_all([part for part in parts if part.area > 0])


def list_scenes(
    session: Session, series: Series, grid: Grid, max_cloud: float | None = None
) -> tuple[Scene, ...] | None:
    """The series' scenes that touch the grid, with their sun. None in a dry run."""
    sensor = SENSORS[series.sensor]
    sun = [key for key in (sensor.sun_azimuth, sensor.sun_zenith, sensor.sun_elevation) if key]

    def summary(image: ee.Image) -> ee.Feature:
        about = {"id": image.get("system:index"), "time": image.get("system:time_start")}
        return ee.Feature(
            image.geometry().bounds(100), about | {key: image.get(key) for key in sun}
        )

    scenes, is_answered = [], True
    area = sources.rectangle(grid.bounds(), grid.crs)
    # Some footprints wrap round the world, where the grid's CRS has no coordinates.
    near = shapely.box(*transform_bounds(grid.bounds(), grid.crs, WGS84)).buffer(SCENE_REACH)
    lowest, highest = near.bounds[:2] * 2, near.bounds[2:] * 2
    for product in products_in(series):
        found = sources.candidates(product, series.periods, area, max_cloud).limit(MAX_SCENES + 1)
        rows = session.rows(ee.FeatureCollection(found.map(summary)))
        is_answered, rows = rows is not None, rows or []
        if len(rows) > MAX_SCENES:
            raise SourceError(
                f"This region and these dates have more than {MAX_SCENES:,} scenes. Choose a "
                "smaller region or fewer dates."
            )
        for row in rows:
            about = row["properties"]
            values = {}
            if sun and all(about.get(key) is not None for key in sun):
                zenith = about[sensor.sun_zenith] if sensor.sun_zenith else 90 - about[sun[1]]
                values = {"sun_azimuth": about[sensor.sun_azimuth], "sun_zenith": zenith}
            footprint = shapely.geometry.shape(row["geometry"]).bounds
            west, south, east, north = np.clip(footprint, lowest, highest).tolist()
            margin = 0.01  # degrees; a footprint is only a rough outline of a scene's pixels
            box = west - margin, south - margin, east + margin, north + margin
            scenes.append(
                Scene(
                    id=about["id"],
                    product=product,
                    day=datetime.fromtimestamp(about["time"] / 1000, UTC).date(),
                    bounds=transform_bounds(box, WGS84, grid.crs),
                    values=values,
                )
            )
    return tuple(sorted(scenes, key=lambda s: (s.day, s.id))) if is_answered else None


def scene_ids(session: Session, series: Series, grid: Grid) -> set[str]:
    """Those that the catalogue has now, of a series' dates."""
    area = rectangle(grid.bounds(), grid.crs)
    found = (sources.candidates(one, series.periods, area) for one in products_in(series))
    ids = ee.List([scenes.aggregate_array("system:index") for scenes in found]).flatten()
    return set(session.call(ids.getInfo) or [])


def scored_ids(session: Session, periods: tuple[Period, ...], grid: Grid) -> set[str]:
    """The scenes that Cloud Score+ has. Its outlines of them need not be Sentinel-2's own."""
    wider = grid.window.padded(int(SCORE_REACH_M / grid.ground_size_m()[1]))
    scores = ee.ImageCollection(CLOUD_SCORE_ASSET).filter(in_periods(periods))
    near = scores.filterBounds(rectangle(grid.bounds(wider), grid.crs))
    return set(session.call(near.aggregate_array("system:index").getInfo) or [])


def check_layer(session: Session, name: str, source: AssetBand) -> None:
    """Refuse a layer that is not there, in a way that lets the default features do without it."""
    try:
        _check_year(session, name, source)
        if name == "elevation":
            session.call(lambda: ee.data.getAsset(source.asset))
    except NotFound as error:
        raise NoLayer(f"The layer '{name}' cannot be read. {error}", name) from None


def _check_year(session: Session, name: str, source: AssetBand) -> None:
    """Refuse a yearly layer whose edition for this year is not there, naming those that are."""
    if not source.period or session.call(sources.members(source).size().getInfo) != 0:
        return
    times = ee.ImageCollection(source.asset).aggregate_array("system:time_start").distinct()
    years = {datetime.fromtimestamp(t / 1000, UTC).year for t in session.call(times.getInfo) or []}
    raise NoLayer(
        f"The layer '{name}' has no data for {source.period[0].year}. It has "
        f"{listing(sorted(years), most=40) or 'none'}. Choose one of these years with --year.",
        name,
        source.period[0].year,
    )


def counties_in(session: Session, bounds: Bounds, crs: str) -> gpd.GeoDataFrame:
    """Those that touch a box, in WGS84, with a `name` that no other county has."""

    def outline(county: ee.Feature) -> ee.Feature:
        about = {key: county.get(key) for key in _KEYS}
        return ee.Feature(county.geometry().simplify(OUTLINE_ERROR_M), about)

    near = ee.FeatureCollection(COUNTIES).filterBounds(sources.rectangle(bounds, crs))
    rows = session.rows(near.limit(MAX_COUNTIES + 1).map(outline)) or []
    if not 0 < len(rows) <= MAX_COUNTIES:
        found = f"over {MAX_COUNTIES:,}" if rows else "no"
        raise SourceError(
            f"{COUNTIES} has {found} counties on this map. Give a file of your zones with --zones."
        )
    keys = [tuple(str(row["properties"].get(key)) for key in _KEYS) for row in rows]
    shared = Counter(key[:length] for key in set(keys) for length in (1, 2, 3))
    names = [", ".join(next(key[:n] for n in (1, 2, 3) if shared[key[:n]] == 1)) for key in keys]
    shapes = [shapely.geometry.shape(row["geometry"]) for row in rows]
    table = gpd.GeoDataFrame({"name": names}, geometry=shapes, crs=WGS84).sort_values("name")
    log.info("%s", county_level(table))
    return table


def county_level(table: gpd.GeoDataFrame) -> str:
    """Says what was found, since a country's second level need not be its counties."""
    area_km2 = table.to_crs(EQUAL_AREA).area.median() / 1e6
    return (
        "The zones are level 2 of FAO GAUL, which is the level below provinces. This map has "
        f"{len(table):,} of them, such as {listing(table['name'], 3)}. Their median area is "
        f"{area_km2:,.0f} km². In China these may be prefectures, and not counties. If so, give a "
        "file of counties with --zones."
    )


def footprints(session: Session, box: Bounds, period: Period) -> list[dict[str, float]]:
    """Every footprint in a small WGS84 box that has the quality flag, at its own place.

    That is up to 18 m from its pixel's centre, and the same in two zones' images that both hold it.
    """
    area = rectangle(box, WGS84)

    def of_month(image: ee.Image) -> ee.FeatureCollection:
        good = image.select([*BANDS, *PLACE_BANDS]).updateMask(
            image.select(["l4_quality_flag"]).eq(1)
        )
        # Each month's image keeps its own grid, so that no footprint is counted twice or lost.
        return good.sample(area, FOOTPRINT_M, image.select(["agbd"]).projection())

    months = ee.ImageCollection(ASSET).filter(in_periods((period,))).filterBounds(area)
    try:
        can_halve = box[3] - box[1] >= SMALLEST_DEGREES
        rows = session.rows(ee.FeatureCollection(months.map(of_month)).flatten(), can_halve) or []
    except TooBig:
        west, south, east, north = box
        if north - south < SMALLEST_DEGREES:
            raise
        middle = (south + north) / 2
        halves = (west, south, east, middle), (west, middle, east, north)
        return [row for half in halves for row in footprints(session, half, period)]
    return [
        {PLACE_BANDS.get(band, band): value for band, value in row["properties"].items()}
        for row in rows
    ]


def reach() -> str:
    """The address that answered, with whatever status."""
    own = theirs.cloud_api_base_url if (theirs := users_state()) else None
    url = emulator(EMULATOR_VARIABLE) or own or ee.data.DEFAULT_CLOUD_API_BASE_URL
    try:
        requests.get(
            f"{url}/$discovery/rest?version=v1", timeout=CONNECT_TIMEOUT_S, stream=True
        ).close()
    except requests.RequestException as error:
        raise unreachable("Earth Engine", error) from None
    return url


def registration(session: Session) -> str:
    state = str((session.call(ee.data.getProjectConfig) or {}).get("registrationState", "unknown"))
    if state == "NOT_REGISTERED":
        raise ServiceError(
            f"Register {session.project} at https://code.earthengine.google.com/register."
        )
    return state.lower().replace("_", " ")


def absent_algorithms(session: Session) -> list[str]:
    return sorted(ALGORITHMS - (session.call(ee.data.getAlgorithms) or {}).keys())


def median_of(session: Session, values: list[float]) -> float:
    images = ee.ImageCollection([ee.Image.constant(value).toFloat() for value in values])
    median = images.reduce(ee.Reducer.median(maxRaw=MAX_RAW)).rename(["median"])
    point = ee.FeatureCollection([ee.Feature(ee.Geometry.Point([0.5, 0.5]))])
    rows = session.rows(median.sampleRegions(point, scale=1000)) or []
    return float(rows[0]["properties"]["median"])


def computed_images(source: AssetBand) -> list[AssetBand]:
    """Twice a band, by `ee.Image.expression`, and a mosaic of it, as a user might give them."""
    image = ee.Image(source.asset).select([source.band]).toDouble()
    images = image.expression("h * 2", {"h": image}), ee.ImageCollection([image]).mosaic()
    return [AssetBand(asset="computed", band="", expression=one.serialize()) for one in images]
