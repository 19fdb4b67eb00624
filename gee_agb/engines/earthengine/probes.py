"""Single questions to the service, for `doctor`."""

import ee
import requests

from gee_agb.engines.earthengine.account import EMULATOR_VARIABLE, emulator
from gee_agb.engines.earthengine.algorithms import ALGORITHMS
from gee_agb.engines.earthengine.faults import unreachable
from gee_agb.engines.earthengine.lowering import MAX_RAW
from gee_agb.engines.earthengine.session import CONNECT_TIMEOUT_S, Session
from gee_agb.errors import ServiceError


def reach() -> str:
    """The address that answered, with whatever status."""
    url = emulator(EMULATOR_VARIABLE) or ee.data.DEFAULT_CLOUD_API_BASE_URL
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


def first_image(asset: str, is_collection: bool) -> ee.Image:
    return ee.Image(ee.ImageCollection(asset).first() if is_collection else asset)


def band_names(session: Session, asset: str, is_collection: bool) -> list[str]:
    return session.call(first_image(asset, is_collection).bandNames().getInfo) or []


def median_of(session: Session, values: list[float]) -> float:
    images = ee.ImageCollection([ee.Image.constant(value).toFloat() for value in values])
    median = images.reduce(ee.Reducer.median(maxRaw=MAX_RAW)).rename(["median"])
    point = ee.FeatureCollection([ee.Feature(ee.Geometry.Point([0.5, 0.5]))])
    rows = session.rows(median.sampleRegions(point, scale=1000)) or []
    return float(rows[0]["properties"]["median"])
