"""Find the scenes in a folder: the agencies' products, and plain GeoTIFFs that bear a date."""

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from gee_agb.errors import SourceError, listing
from gee_agb.features.sensors import CLOUD_SCORE_BAND, OPTICAL_BANDS, PRODUCTS, SENSORS, sensor_name
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import Optical
from gee_agb.geo.grid import Grid
from gee_agb.geo.headers import Header, read_headers
from gee_agb.geo.rasters import grid_at
from gee_agb.sources.downloads import (
    HLS_FILE,
    LANDSAT_FILE,
    NO_BOUNDS,
    entries,
    hls_scenes,
    landsat_scenes,
    safe_products,
    safe_scenes,
)
from gee_agb.sources.rasters import LANDSAT_IN_NAME
from gee_agb.sources.reflectance import ESA_OFFSET, Scaling, band_name, scaling_of, with_esa_offset

log = logging.getLogger(__name__)

_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.:/年]?(\d\d)[-_.:/月]?(\d\d)(?!\d{1,5}(?!\d))")
_DAY_OF_YEAR = re.compile(r"doy((?:19|20)\d\d)([0-3]\d\d)")  # as NASA's AppEEARS names files
_DAY_TAGS = ("ACQUISITION_DATE", "DATE_ACQUIRED", "SENSING_TIME")
_BAND_IN_NAME = re.compile(r"(?:^|[_.-])((?:SR_)?B\d[\dA]?|SCL|QA60|QA_PIXEL|QA_RADSAT)(?=[_.-]|$)")
_SIZE_IN_NAME = re.compile(r"R?\d0M\b|_\d0M(?=_)")
_PLAIN_SUFFIXES = (".tif", ".tiff", ".jp2")
# Files that may well hold imagery, in forms that --scenes does not read.
_UNREAD_SUFFIXES = (
    ".7z",
    ".rar",
    ".gz",
    ".bz2",
    ".zip",
    ".tar",
    ".hdf",
    ".h5",
    ".nc",
    ".img",
    ".dat",
    ".vrt",
    ".part",
    ".crdownload",
)


class _File(NamedTuple):
    header: Header
    day: date
    labels: list[str]


def find_scenes(settings: SourceSettings) -> tuple[str, list[Scene]]:
    """The sensor, and its scenes in order of date. Their bounds are not yet set."""
    folder = Path(str(settings.scenes)).expanduser().resolve()
    if not folder.exists():
        raise SourceError(f"The --scenes folder {settings.scenes} does not exist.")
    files = list(entries(folder))
    products = safe_products(files)
    in_products = {entry.path for members in products.values() for entry in members}
    # A download may be there twice: packed and unpacked. The unpacked one is last, and so is used.
    loose = sorted(
        (e for e in files if e.path not in in_products), key=lambda e: e.path[:4] != "/vsi"
    )
    plain = [
        entry.path
        for entry in loose
        if entry.name.lower().endswith(_PLAIN_SUFFIXES)
        and not (LANDSAT_FILE.fullmatch(entry.name) or HLS_FILE.fullmatch(entry.name))
    ]
    if unread := [entry.name for entry in loose if entry.name.lower().endswith(_UNREAD_SUFFIXES)]:
        log.warning(
            "These files were not read as scenes: %s. Unpack them, or convert them to GeoTIFF.",
            listing(unread, 6),
        )
    found = [*landsat_scenes(loose), *hls_scenes(loose), *safe_scenes(products)]
    found += with_esa_offset(list(_plain_scenes(plain, settings)), settings.reflectance_offset)
    if not found:
        raise SourceError(
            f"{folder} has no scenes. It should hold Landsat Collection 2, Sentinel-2 SAFE or HLS "
            "downloads, or one GeoTIFF for each date."
        )
    scenes = sorted(found, key=lambda scene: (scene.day, scene.part_of or scene.id, scene.id))
    for scene in scenes:
        if not scene.files.keys() & set(OPTICAL_BANDS):
            raise SourceError(f"The scene {scene.id} in {folder} has no reflectance bands.")
    if settings.sensor:
        scenes = _of_sensor(scenes, settings.sensor, folder)
    kinds = {scene.product for scene in scenes}
    for name in (*sorted(kinds & SENSORS.keys()), "landsat", "hls"):
        if kinds <= set(SENSORS[name].products):
            return name, scenes
    raise SourceError(
        f"{folder} mixes {listing(sorted(kinds))}, which cannot share a composite. "
        "Choose one with --sensor."
    )


def _of_sensor(scenes: list[Scene], typed: str, folder: Path) -> list[Scene]:
    sensor = sensor_name(typed, scenes[0].day)
    in_hls = "hls-s30" if sensor.startswith("s2") else "hls-l30" * (sensor[-1] not in "57")
    chosen = [scene for scene in scenes if scene.product in SENSORS[sensor].products]
    chosen = chosen or [scene for scene in scenes if scene.product == in_hls]
    others = sorted({scene.product for scene in scenes} - {scene.product for scene in chosen})
    if not chosen:
        raise SourceError(f"{folder} has no {typed} scenes, only {listing(others)}.")
    if others:
        count = len(scenes) - len(chosen)
        log.info(
            "--sensor %s leaves out the scenes of other sensors (%d of %s).",
            typed,
            count,
            listing(others),
        )
    return chosen


def _plain_scenes(paths: list[str], settings: SourceSettings) -> Iterator[Scene]:
    """Files of one date and place are one scene, whatever their pixel sizes."""
    places: dict[tuple[date, str], list[list[_File]]] = defaultdict(list)
    for file in map(_describe, read_headers(paths)):
        bounds = file.header.grid.bounds()
        groups, slack = places[file.day, file.header.grid.crs], (bounds[2] - bounds[0]) / 20
        for group in groups:
            if np.allclose(group[0].header.grid.bounds(), bounds, rtol=0, atol=slack):
                group.append(file)
                break
        else:
            groups.append([file])
    for group in (group for groups in places.values() for group in groups):
        first: dict[str, str] = {}  # the id of each product's first scene
        for part in _parts(group):
            scene = _scene(part, settings)
            other = first.setdefault(scene.product, scene.id)
            yield scene if other == scene.id else scene.model_copy(update={"part_of": other})


def _parts(group: list[_File]) -> list[list[_File]]:
    """Where a band is there twice at one pixel size, the files are of two products, such as the
    halves of a split pass. A product's files then differ only in their band and pixel size."""
    bands = [(label, f.header.grid.width) for f in group for label in f.labels if label]
    if len(set(bands)) == len(bands):
        return [group]
    parts = defaultdict(list)
    for file in group:
        name = _SIZE_IN_NAME.sub("", file.header.path.upper())
        if len(file.labels) == 1:
            name = re.sub(rf"{re.escape(file.labels[0].upper())}(?=[^/]*$)", "", name)
        parts[name].append(file)
    return list(parts.values())


def _describe(header: Header) -> _File:
    path, labels = PurePosixPath(header.path), header.descriptions
    in_name = _BAND_IN_NAME.findall(path.stem.upper())
    if len(labels) == 1 and in_name:
        labels = in_name[-1:]
    elif labels == [""]:
        labels = [re.split(r"[-_.]", path.stem)[-1]]
    dated = [*(header.tags.get(tag, "") for tag in _DAY_TAGS), path.name, path.parent.name]
    day = next(filter(None, map(day_in, dated)), None)
    if day is None:
        raise SourceError(
            f"{path} has no date. Put it in the file's name, as in scene_2019-07-01.tif, "
            "or move the file out of the --scenes folder."
        )
    return _File(header, day, labels)


def _scene(group: list[_File], settings: SourceSettings) -> Scene:
    first, product = group[0], _product(group, settings)
    files, unknown = {}, []
    for file in sorted(group, key=lambda file: file.header.grid.width):  # finest last
        scalings: dict[Scaling, dict[str, Any]] = {}  # by the tags, which most bands share
        for index, label in enumerate(file.labels, start=1):
            band, name = file.header.band(index), band_name(label, product)
            if name is None:
                unknown.append(f"{label or index} of {PurePosixPath(file.header.path).name}")
            elif name not in OPTICAL_BANDS:  # codes are never scaled, whatever the tags say
                as_codes = {} if name == CLOUD_SCORE_BAND else {"scale": 1.0, "offset": 0.0}
                files[name] = band.model_copy(update=as_codes)
            else:
                tags = band.scale, band.offset
                scalings[tags] = scalings.get(tags) or _to_dn(file, index, product, settings)
                is_known = settings.reflectance_offset is not None or bool(band.offset)
                optical = Optical(band=name, is_offset_known=is_known)
                files[name] = band.model_copy(update=scalings[tags] | {"optical": optical})
    if not files.keys() & set(OPTICAL_BANDS):
        raise SourceError(
            f"{first.header.path} has no band that {product} has. Its bands are called "
            f"{listing(label or '(no name)' for label in first.labels)}. Give them descriptions "
            "such as B4, SR_B4 or red, or use --raster NAME1,NAME2=FILE."
        )
    if unknown:
        log.info(
            "These are not bands of %s, so they are not used: %s.", product, listing(unknown, 4)
        )
    values, tags_of_first = {}, first.header.tags
    with contextlib.suppress(KeyError, ValueError):
        zenith = tags_of_first.get("SUN_ZENITH") or 90 - float(tags_of_first["SUN_ELEVATION"])
        values = {"sun_zenith": float(zenith), "sun_azimuth": float(tags_of_first["SUN_AZIMUTH"])}
    return Scene(
        id=first.header.path,
        product=product,
        day=first.day,
        bounds=NO_BOUNDS,
        values=values,
        files=files,
    )


def _product(group: list[_File], settings: SourceSettings) -> str:
    labels = {label.upper() for file in group for label in file.labels}
    name = "/".join(PurePosixPath(group[0].header.path).parts[-2:]).upper()
    landsat = LANDSAT_IN_NAME.findall(name)
    asked = sensor_name(settings.sensor, None) if settings.sensor else ""
    if "SCL" in labels or "L2A" in name:
        return "s2-l2a"
    if "L1C" in name or ("B10" in labels and labels & {"QA60", "B8A"}):
        return "s2-l1c"
    if "FMASK" in labels and (kind := re.search("[LS]30", name)):
        return f"hls-{kind[0].lower()}"
    if landsat:
        return f"landsat{landsat[-1]}"
    if asked in PRODUCTS:
        return asked
    raise SourceError(
        f"Cannot tell which sensor took {group[0].header.path}. Each sensor numbers its bands "
        "differently. Give the sensor, as in --sensor s2-l2a or --sensor landsat8."
    )


def _to_dn(file: _File, index: int, product: str, settings: SourceSettings) -> dict[str, Any]:
    """The fields of a band that turn its values into the product's digital numbers."""
    sensor = SENSORS["hls" if product.startswith("hls") else product]
    is_collection2 = any(label.upper().startswith(("SR_", "QA_")) for label in file.labels)
    is_certain = settings.sensor or is_collection2 or not product.startswith("landsat")
    convention = (sensor.scale, sensor.offset) if is_certain else None
    if product.startswith("s2") and settings.reflectance_offset == ESA_OFFSET:
        settings = replace(settings, reflectance_offset=None)  # it is settled scene by scene
    if (scaling := scaling_of(file.header, index, settings, convention)) is None:
        raise SourceError(
            f"Cannot tell how the values of {file.header.path} are scaled. Give the "
            "--reflectance-scale and --reflectance-offset that convert them to reflectance from 0 "
            "to 1."
        )
    scale, offset = scaling[0] / sensor.scale, (scaling[1] - sensor.offset) / sensor.scale
    return {"scale": round(scale, 9), "offset": round(offset, 6), "nodata": (0.0,)}


def finest_grid(scene: Scene) -> Grid:
    """The grid of the scene's sharpest band: red or near infrared, for every sensor here."""
    name = next(band for band in ("red", "nir", *OPTICAL_BANDS) if band in scene.files)
    return grid_at(scene.files[name].path)


def day_in(text: str) -> date | None:
    for year, month, day in _DAY.findall(text):
        with contextlib.suppress(ValueError):
            return date(int(year), int(month), int(day))
    if found := _DAY_OF_YEAR.search(text):
        return date(int(found[1]), 1, 1) + timedelta(int(found[2]) - 1)
    return None
