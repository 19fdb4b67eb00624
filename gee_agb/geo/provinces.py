"""A province by its name, and its outline from geoBoundaries for work without Earth Engine."""

import json
import logging
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import shapely

from gee_agb import web
from gee_agb.errors import ServiceError, SourceError, listing, suggest
from gee_agb.files import home, staged
from gee_agb.geo.grid import WGS84
from gee_agb.geo.regions import CHINESE_NAMES, Region, find_region

log = logging.getLogger(__name__)

OUTLINE_ERROR_DEGREES = 0.0002  # about 20 m

# Provinces that tables name in Pinyin or in English.
_ALIASES = ({"nei", "nei mongol", "neimenggu", "inner mongolia"}, {"xizang", "tibet"})
_MISNAMED = {("CHN", "Guangzhou Province"): "Guangdong Province"}  # in geoBoundaries
_OTHERWISE = "You can also give --region as a vector file, or as a box W,S,E,N."


def outlined(region: Region) -> Region:
    """The region, with a province's outline looked up."""
    if not region.province:
        return region
    province, _, country = (part.strip() for part in region.province.partition(","))
    try:
        land = _country(_country_code(province, country))
    except ServiceError as error:
        raise ServiceError(
            f"geoBoundaries gave no outline of {province}. {error} {_OTHERWISE}"
        ) from None
    name, _ = match_province(province, [(one, land["name"]) for one in land["provinces"]])
    log.info("The outline of %s is from %s. It is not official.", name, land["credit"])
    shape, credit = shapely.from_wkb(land["provinces"][name]), f"{land['credit']}; not official"
    return Region.of(region.name, shape, crs=WGS84, study=region.study, credit=credit)


def region_outline(region: str) -> shapely.Geometry:
    """A region's outline in WGS84, with no account. For a published study's, its box serves."""
    area = find_region(region)
    return (area if area.outline else outlined(area)).shape_in(WGS84)


def match_province(typed: str, known: list[tuple[str, str]]) -> tuple[str, str]:
    """Which of these provinces and their countries "Province" or "Province, Country" means."""
    province, _, country = map(_plain, typed.partition(","))
    spellings = next((names for names in _ALIASES if province in names), {province})
    # Tables add "Province", "Sheng" and the like to many names.
    found = [
        pair
        for pair in known
        if f"{_plain(pair[0])} ".startswith(tuple(f"{name} " for name in spellings))
        and _plain(pair[1]).startswith(country)
    ]
    found = [pair for pair in found if _plain(pair[0]) == province] or found
    if len(found) == 1:
        return found[0]
    if found:
        options = listing(f"'{name}, {land}'" for name, land in found)
        raise SourceError(f"--region '{typed}' could be {options}. Give one of those.")
    names = [re.sub(r" (Province|Sheng)$", "", name) for name, _ in known]
    raise SourceError(
        f"No province is called '{typed}', and it is not a file.{suggest(province, names)} "
        "--region also takes a vector file or a box W,S,E,N."
    )


def about_provinces(code: str) -> Any:
    """What geoBoundaries says of a country's provinces. For "ALL", a list of that."""
    return web.get_json(f"{web.endpoint('GEE_AGB_BOUNDARIES_URL')}/gbOpen/{code}/ADM1/")


def _country_code(province: str, country: str) -> str:
    chinese = {*map(_plain, CHINESE_NAMES.values())}.union(*_ALIASES)
    if _plain(country) in ("china", "中国") or (not country and _plain(province) in chinese):
        return "CHN"
    if not country:
        raise SourceError(
            f"'{province}' is not a file. For a province, add its country, as in "
            f'--region "{province}, Brazil". {_OTHERWISE}'
        )
    names = _kept(
        "countries", lambda: {c["boundaryISO"]: c["boundaryName"] for c in about_provinces("ALL")}
    )
    typed = _plain(country)
    found = [code for code, name in names.items() if typed in (code.lower(), _plain(name))]
    found = found or [code for code, name in names.items() if f" {typed}" in f" {_plain(name)}"]
    if len(found) == 1:
        return str(found[0])
    options = listing(f"{names[code]} ({code})" for code in found)
    raise SourceError(
        f"'{country}' could be {options}. Give its code."
        if found
        else f"geoBoundaries has no country '{country}'.{suggest(country, names.values())} Give "
        f"its English name or its code, such as BRA. {_OTHERWISE}"
    )


def _country(code: str) -> dict[str, Any]:
    def download() -> dict[str, Any]:
        about = about_provinces(code)
        log.info("Downloading the provinces of %s from geoBoundaries.", about["boundaryName"])
        parts: dict[str, list[shapely.Geometry]] = {}
        for feature in web.get_json(about["gjDownloadURL"])["features"]:
            if (name := feature["properties"].get("shapeName")) and feature["geometry"]:
                shape = shapely.force_2d(shapely.geometry.shape(feature["geometry"]))
                valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
                parts.setdefault(_MISNAMED.get((code, name), name), []).append(valid)
        facts = (about.get(f"boundary{key}") for key in ("Source", "YearRepresented", "License"))
        return {
            "name": about["boundaryName"],
            "credit": f"geoBoundaries ({listing(filter(None, facts))})",
            "provinces": {
                name: shapely.union_all(shapes).simplify(OUTLINE_ERROR_DEGREES).wkb_hex
                for name, shapes in parts.items()
            },
        }

    return _kept(code, download)


def _kept(name: str, download: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """It is downloaded once, so that a province stays the same from one study to the next."""
    path = home() / "boundaries" / f"{re.sub(r'[^A-Za-z]', '', name)}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    try:
        answer = download()
    except (KeyError, TypeError, AttributeError, shapely.errors.ShapelyError):
        raise ServiceError("Its answer could not be read.") from None
    with staged(path) as temporary:
        temporary.write_text(json.dumps(answer), encoding="utf-8")
    return answer


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.casefold())
    words = re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c)))
    return " ".join(words).removesuffix(" province").removesuffix(" sheng")
