"""Find the scenes in a folder.

Plain files carry no record of it, and their date does not tell: some providers take it off, and
reprocessed older scenes have it. But forest is far darker than 1000 in red, so the values do.
"""

import contextlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePosixPath

import numpy as np

from gee_agb.errors import SourceError, listing
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS, SENSORS, sensor_name
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Bounds, Grid
from gee_agb.geo.rasters import grid_at, grid_of, open_raster, peek, stamp
from gee_agb.sources.downloads import (
    LANDSAT_FILE,
    NO_BOUNDS,
    Entry,
    entries,
    landsat_scenes,
    safe_scenes,
)

_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.:/年]?(\d\d)[-_.:/月]?(\d\d)(?!\d{1,5}(?!\d))")
_DAY_TAGS = ("ACQUISITION_DATE", "DATE_ACQUIRED", "SENSING_TIME")
_BAND_IN_NAME = re.compile(r"(?:^|[_.-])((?:SR_)?B\d[\dA]?|SCL|QA60|QA_PIXEL|QA_RADSAT)(?=[_.-]|$)")
_LANDSAT_IN_NAME = re.compile(r"(?:^|[^A-Z])(?:L[CTE]0|LANDSAT[-_ ]?|L)([5789])(?!\d)")
_STAC_NAMES = {"swir16": "swir1", "swir22": "swir2", "nir09": "water_vapour"}

log = logging.getLogger(__name__)

ADDED_SINCE = date(2022, 1, 25)
DARK = 800  # with the offset, this would be a reflectance of -0.02
SCL_VEGETATION, ENOUGH_VEGETATION = 4, 500


@dataclass
class _File:
    path: str
    day: date
    grid: Grid
    labels: list[str]
    tags: dict[str, str]
    dtype: str
    scaling: tuple[float, float]


def geotiff_scenes(files: list[Entry], settings: SourceSettings) -> Iterator[Scene]:
    groups: dict[tuple[date, str, Bounds], list[_File]] = {}
    for file in map(_describe, (entry.path for entry in files)):
        # Files of one date and place are one scene, whatever their pixel sizes.
        size = file.grid.bounds()[2] - file.grid.bounds()[0]
        for (day, crs, bounds), group in groups.items():
            if (day, crs) == (file.day, file.grid.crs) and np.allclose(
                bounds,
                file.grid.bounds(),
                rtol=0,
                atol=size / 20,
            ):
                group.append(file)
                break
        else:
            groups[file.day, file.grid.crs, file.grid.bounds()] = [file]
    for group in groups.values():
        yield _scene(group, settings)


def day_in(text: str) -> date | None:
    for year, month, day in _DAY.findall(text):
        with contextlib.suppress(ValueError):
            return date(int(year), int(month), int(day))
    return None


def _describe(path: str) -> _File:
    name = PurePosixPath(path)
    with open_raster(path) as dataset:
        tags = {key.upper(): value for key, value in dataset.tags().items()}
        labels = [(text or "").strip() for text in dataset.descriptions]
        in_name = _BAND_IN_NAME.findall(name.stem.upper())
        if dataset.count == 1 and in_name:
            labels = in_name[-1:]
        elif dataset.count == 1 and not labels[0]:
            labels = [re.split(r"[-_.]", name.stem)[-1]]
        dated = [*(tags.get(tag, "") for tag in _DAY_TAGS), name.name, name.parent.name]
        day = next(filter(None, map(day_in, dated)), None)
        if day is None:
            raise SourceError(
                f"{path} has no date. Put it in the file's name, as in scene_2019-07-01.tif, "
                "or move the file out of the --scenes folder."
            )
        scaling = dataset.scales[0], dataset.offsets[0]
        return _File(path, day, grid_of(dataset), labels, tags, dataset.dtypes[0], scaling)


def _scene(group: list[_File], settings: SourceSettings) -> Scene:
    first = group[0]
    product = _product(group, settings)
    names = _band_names(product)
    files = {}
    for file in sorted(group, key=lambda file: -abs(file.grid.pixel_width)):  # finest last
        found = {
            name: index
            for index, label in enumerate(file.labels, start=1)
            if (name := names.get(re.sub(r"^b0", "b", label.lower())))
        }
        optical = [index for name, index in found.items() if name in OPTICAL_BANDS]
        scale, offset = _to_dn(file, optical[0], product, settings) if optical else (1.0, 0.0)
        for name, index in found.items():
            band = BandFile(path=file.path, index=index, stamp=stamp(file.path))
            radiometry = {"scale": scale, "offset": offset, "nodata": (0.0,)}
            files[name] = band.model_copy(update=radiometry) if name in OPTICAL_BANDS else band
    if not files.keys() & set(OPTICAL_BANDS):
        raise SourceError(
            f"{first.path} has no band that {product} has; its bands are called "
            f"{listing(label or '(no name)' for label in first.labels)}. Give them descriptions "
            "such as B4, SR_B4 or red, or use --raster NAME1,NAME2=FILE."
        )
    values = {}
    with contextlib.suppress(KeyError, ValueError):
        zenith = first.tags.get("SUN_ZENITH") or 90 - float(first.tags["SUN_ELEVATION"])
        values = {"sun_zenith": float(zenith), "sun_azimuth": float(first.tags["SUN_AZIMUTH"])}
    return Scene(
        id=first.path, product=product, day=first.day, bounds=NO_BOUNDS, values=values, files=files
    )


def _band_names(product: str) -> dict[str, str]:
    """Our name for each way, in lower case, that a band of the product may be labelled."""
    names = dict(_STAC_NAMES, nir08="nir_narrow" if product.startswith("s2") else "nir")
    for name, band in PRODUCTS[product].bands.items():
        names |= {name: name, band.lower(): name, band.lower().removeprefix("sr_"): name}
    return names | {"cs_cdf": "cs_cdf"}


def _product(group: list[_File], settings: SourceSettings) -> str:
    labels = {label.upper() for file in group for label in file.labels}
    name = "/".join(PurePosixPath(group[0].path).parts[-2:]).upper()
    landsat = _LANDSAT_IN_NAME.findall(name)
    asked = sensor_name(settings.sensor, None) if settings.sensor else ""
    if "SCL" in labels or "L2A" in name:
        return "s2-l2a"
    if "L1C" in name or ("B10" in labels and labels & {"QA60", "B8A"}):
        return "s2-l1c"
    if landsat:
        return f"landsat{landsat[-1]}"
    if asked in PRODUCTS:
        return asked
    raise SourceError(
        f"Cannot tell which sensor took {group[0].path}, and band numbers differ among them. "
        "Say which, such as --sensor s2-l2a or --sensor landsat8."
    )


def _to_dn(file: _File, index: int, product: str, settings: SourceSettings) -> tuple[float, float]:
    """The scale and offset that turn a file's values into the product's digital numbers."""
    sensor = SENSORS[product]
    scale, offset = file.scaling
    if settings.reflectance_scale:
        scale, offset = settings.reflectance_scale, settings.reflectance_offset or 0.0
    elif file.scaling == (1, 0):
        seen = peek(BandFile(path=file.path, index=index, nodata=(0,)))
        if not file.dtype.startswith("float") or (np.abs(seen) > 5).any():
            is_collection2 = any(label.upper().startswith(("SR_", "QA_")) for label in file.labels)
            if file.dtype == "uint8" or not (product.startswith("s2") or is_collection2):
                raise SourceError(
                    f"Cannot tell how the values of {file.path} are scaled. Say what makes them "
                    "reflectance from 0 to 1, with --reflectance-scale and --reflectance-offset."
                )
            scale, offset = sensor.scale, sensor.offset
    return round(scale / sensor.scale, 9), round((offset - sensor.offset) / sensor.scale, 9)


def without_offset(scenes: list[Scene], declared: float | None) -> list[Scene]:
    """Take the declared offset off the scenes that have one; refuse them if none is declared."""
    if declared == 0:
        return scenes
    suspects = _suspects(
        [
            s
            for s in scenes
            if s.product.startswith("s2") and "red" in s.files and not s.files["red"].offset
        ]
    )
    if not suspects:
        return scenes
    if declared is None:
        raise SourceError(
            f"{len(suspects)} scene(s), such as {min(suspects)}, have nothing as dark as forest "
            "in red, so they seem to hold the 1000 that ESA adds to Sentinel-2 values. "
            "If so add --reflectance-offset -0.1; if the land is that bright, "
            "--reflectance-offset 0."
        )
    log.info("Applying the offset to the %d of %d scenes that show it.", len(suspects), len(scenes))
    return [_shifted(s, round(declared * 1e4, 6)) if s.id in suspects else s for s in scenes]


def _suspects(scenes: list[Scene]) -> set[str]:
    suspects = set()
    for is_recent in (False, True):
        era = {s.id: _darkness(s) for s in scenes if (s.day >= ADDED_SINCE) == is_recent}
        # A cloudy scene shows nothing either way, so it goes with the others of its era.
        any_dark = "dark" in era.values()
        suspects |= {
            name
            for name, seen in era.items()
            if seen == "bright plants" or (seen == "bright" and not any_dark)
        }
    return suspects


def _darkness(scene: Scene) -> str:
    red = peek(scene.files["red"])
    if np.isnan(red).all():
        return "empty"
    if np.nanpercentile(red, 1) < DARK:
        return "dark"
    scl = scene.files.get("scl")
    has_plants = scl and (peek(scl) == SCL_VEGETATION).sum() >= ENOUGH_VEGETATION
    return "bright plants" if has_plants else "bright"


def _shifted(scene: Scene, offset: float) -> Scene:
    files = {
        name: band.model_copy(update={"offset": offset}) if name in OPTICAL_BANDS else band
        for name, band in scene.files.items()
    }
    return scene.model_copy(update={"files": files})


def find_scenes(settings: SourceSettings) -> tuple[str, list[Scene]]:
    """The sensor, and its scenes in order of date. Their bounds are not yet set."""
    folder = Path(str(settings.scenes)).expanduser().resolve()
    if not folder.exists():
        raise SourceError(f"The --scenes folder {settings.scenes} does not exist.")
    files = list(entries(folder))
    plain = [
        entry
        for entry in files
        if entry.name.lower().endswith((".tif", ".tiff")) and not LANDSAT_FILE.fullmatch(entry.name)
    ]
    found = [*landsat_scenes(files), *safe_scenes(files)]
    found += without_offset(list(geotiff_scenes(plain, settings)), settings.reflectance_offset)
    if not found:
        raise SourceError(
            f"{folder} has no scenes. It should hold Landsat Collection 2 or Sentinel-2 SAFE "
            "downloads, or one GeoTIFF a date."
        )
    # A download may be there twice: packed and unpacked. The unpacked one reads faster.
    found.sort(key=lambda scene: not any(f.path.startswith("/vsi") for f in scene.files.values()))
    scenes = sorted({scene.id: scene for scene in found}.values(), key=lambda s: (s.day, s.id))
    for scene in scenes:
        if not scene.files.keys() & set(OPTICAL_BANDS):
            raise SourceError(f"The scene {scene.id} in {folder} has no reflectance bands.")
    if settings.sensor:
        wanted = SENSORS[sensor_name(settings.sensor, scenes[0].day)].products
        if not any(scene.product in wanted for scene in scenes):
            has = listing(sorted({scene.product for scene in scenes}))
            raise SourceError(f"{folder} has no {settings.sensor} scenes, only {has}.")
        scenes = [scene for scene in scenes if scene.product in wanted]
    products = {scene.product for scene in scenes}
    for name in (*products, "landsat"):
        if products <= set(SENSORS[name].products):
            return name, scenes
    raise SourceError(
        f"{folder} mixes {listing(sorted(products))}, which cannot share a composite. "
        "Choose one with --sensor."
    )


def finest_grid(scene: Scene) -> Grid:
    """The grid of the scene's sharpest band: red or near infrared, for every sensor here."""
    name = next(band for band in ("red", "nir", *OPTICAL_BANDS) if band in scene.files)
    return grid_at(scene.files[name].path)
