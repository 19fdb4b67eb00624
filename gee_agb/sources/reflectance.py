"""How the numbers in a user's optical bands become reflectance, and whether that can be right."""

import logging
import re
from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np

from gee_agb.errors import SourceError
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS, SENSORS
from gee_agb.features.settings import SourceSettings
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import TERMS, BandFile
from gee_agb.geo.grid import Grid
from gee_agb.geo.headers import Header
from gee_agb.geo.rasters import patches
from gee_agb.parallel import run_tasks, usable_cores
from gee_agb.text import counted
from gee_agb.web import CONNECTIONS

log = logging.getLogger(__name__)

Scaling = tuple[float, float]  # reflectance = value * scale + offset
AS_STORED: Scaling = 1.0, 0.0
TIMES_10000: Scaling = 1e-4, 0.0
LANDSAT: Scaling = SENSORS["landsat"].scale, SENSORS["landsat"].offset
ESA_OFFSET, ADDED_SINCE = -0.1, date(2022, 1, 25)
# The ways in which reflectance is stored, with the most common first.
USUAL_SCALINGS: tuple[Scaling, ...] = (
    *(AS_STORED, (1.0, ESA_OFFSET), TIMES_10000, (1e-4, ESA_OFFSET), LANDSAT),
    *((1 / 65535, 0.0), (1 / 255, 0.0), (0.01, 0.0), (0.001, 0.0)),
)
DARK = 0.08  # forest is far darker than this in red, and ESA's offset lifts all pixels above it
# Some land is always brighter than this, and little land is ten times as bright. The band that
# tells most clearly comes first.
DARKEST_LAND = {
    **dict.fromkeys(("nir", "nir_narrow", "rededge3", "rededge2"), 0.06),
    **{"swir1": 0.035, "rededge1": 0.02, "swir2": 0.015, "green": 0.012, "red": 0.01},
}
LARGEST_REFLECTANCE = 5  # larger floats are digital numbers
SCL_VEGETATION = 4


def band_name(label: str, product: str = "") -> str | None:
    """Our name for a band that is labelled `red`, `swir16` or, in a known product, `B04`."""
    plain = re.sub(r"^(?:sr_)?b0?(?=\d)", "b", label.partition(",")[0].strip().lower())
    names = {name: name for name in OPTICAL_BANDS} | TERMS["band_names"]
    names["nir08"] = "nir_narrow" if product.startswith("s2") else "nir"
    for name, band in PRODUCTS[product].bands.items() if product else ():
        names |= {name: name, band.lower().removeprefix("sr_"): name}
    return (names | {"cs_cdf": "cs_cdf"}).get(plain)


def scaling_of(
    header: Header, index: int, settings: SourceSettings, convention: Scaling | None
) -> Scaling | None:
    """By the user's flags, else the file's tags, else its product's `convention`. Either flag
    may be given alone. None if nothing says how the band is scaled."""
    tags = header.scales[index - 1], header.offsets[index - 1]
    known = tags if tags != AS_STORED else _untagged(header, index, convention)
    scale, offset = settings.reflectance_scale, settings.reflectance_offset
    if not (scale or known):
        if not offset or header.dtype == "uint8":
            return None
        return (LANDSAT[0] if offset == LANDSAT[1] else TIMES_10000[0]), offset
    own_scale, own_offset = known or AS_STORED
    if offset is None:
        offset = own_offset if known == tags or scale in (None, own_scale) else 0.0
    return scale or own_scale, offset


def _untagged(header: Header, index: int, convention: Scaling | None) -> Scaling | None:
    if header.dtype.startswith("float"):
        filled = (one[one > 0] for one in patches(header.band(index), across=5))
        seen = next((one for one in filled if len(one)), np.zeros(1))
        return AS_STORED if np.median(seen) <= LARGEST_REFLECTANCE else convention
    if "(raw)" in header.stem.lower():  # the Copernicus Browser stretches 0 to 1 over the type
        return 1 / np.iinfo(header.dtype).max, 0.0
    return None if header.dtype == "uint8" else convention


def fault_in(
    bands: Mapping[str, np.ndarray], is_offset_known: bool, ask_if_bright: bool
) -> str | None:
    """Why this cannot be the reflectance of land with trees. The bands go by our names."""
    for name, values in bands.items():
        middle = np.median(values)
        if middle < (-0.02 if name in ("coastal", "blue") else -0.005):
            return f"{name} is mostly negative ({middle:.3g})"
        if middle > (1.2 if is_offset_known else 0.9):
            return f"{name} is near or above 1 ({middle:.3g})"
        if name == "nir" and np.quantile(values, 0.9) < 0.005:
            return f"nir is nearly 0 ({middle:.3g})"
    telling = next((name for name in DARKEST_LAND if name in bands), None)
    high = np.quantile(bands[telling], 0.9) if telling else np.inf
    if telling and not is_offset_known and high < DARKEST_LAND[telling]:
        return f"{telling} is too dark for land (mostly under {high:.2g})"
    red = bands.get("red")
    if ask_if_bright and red is not None and np.quantile(red, 0.01) > DARK:
        return f"nothing is as dark as forest in red (the darkest is {red.min():.3g})"
    return None


def likely_flags(stored: Mapping[str, np.ndarray], dtype: str) -> str | None:
    """The flags of the first usual scaling that makes these stored values look like forest."""
    for scale, offset in USUAL_SCALINGS:
        if scale == 1 / 255 and dtype.startswith("float"):  # small floats are percentages
            continue
        bands = {name: values * scale + offset for name, values in stored.items()}
        brightest = max(np.median(values) for values in bands.values())
        if not fault_in(bands, False, True) and brightest > (0.08 if "nir" in bands else 0.01):
            return f"--reflectance-scale {scale:.6g} --reflectance-offset {offset:g}"
    return None


def with_esa_offset(scenes: list[Scene], stated: float | None) -> list[Scene]:
    """Settle which Sentinel-2 GeoTIFFs still hold the 1000 that ESA adds to every value.

    Their date does not tell, since some providers take it off and reprocessed older scenes have
    it, and one folder may hold both kinds. But a scene with dark pixels cannot have it.
    """
    if stated not in (None, ESA_OFFSET):
        return scenes
    chosen = [s for s in scenes if s.product.startswith("s2") and "red" in s.files]
    threads = CONNECTIONS if any(s.files["red"].is_remote for s in chosen) else usable_cores()
    looks = run_tasks("Looking at the scenes", [s.files for s in chosen], _look, threads)
    seen = dict(zip((scene.id for scene in chosen), looks, strict=True))
    tagged = {scene.id for scene in chosen if scene.files["red"].offset}
    with_offset = {name for name in tagged if seen[name] != "dark"}
    for is_recent in (False, True):
        era = {s.id: seen[s.id] for s in chosen if (s.day >= ADDED_SINCE) == is_recent}
        era = {name: look for name, look in era.items() if name not in tagged}
        # A cloudy scene shows nothing either way, so it goes with the others of its time.
        if "bright plants" in era.values() or "dark" not in era.values():
            with_offset |= {name for name, look in era.items() if look.startswith("bright")}
    if stated is None:
        _ask_about_offset(with_offset - tagged, tagged - with_offset)
        return scenes
    log.info(
        "Applying the offset to the %d of %d scenes that show it.", len(with_offset), len(scenes)
    )
    without = seen.keys() - with_offset
    return [
        _with_offset(s, s.id not in without) if s.product.startswith("s2") else s for s in scenes
    ]


def _ask_about_offset(untagged: set[str], wrongly_tagged: set[str]) -> None:
    if wrongly_tagged:
        raise SourceError(
            f"The offset in the tags of {counted(len(wrongly_tagged), 'scene')}, such as "
            f"{min(wrongly_tagged)}, would make the reflectance negative. So it seems to have been "
            "subtracted already. Add --reflectance-offset -0.1. It is applied only to the scenes "
            "that still have the offset."
        )
    if untagged:
        raise SourceError(
            f"In {counted(len(untagged), 'scene')}, such as {min(untagged)}, nothing is as dark as "
            "forest in the red band. The values seem to include the offset of 1000 that ESA adds "
            "to Sentinel-2. If so, add --reflectance-offset -0.1. If the land really is that "
            "bright, add --reflectance-offset 0."
        )


def tiles_without_esa_offset(
    red: BandFile, nir: BandFile | None, stated: float | None
) -> set[Grid]:
    """The tiles that a stated offset must spare. Tiles of one raster may come from products of
    several years, and a check of all the pixels together sees only the darkest tile.

    The bands hold reflectance, with no offset of their own.
    """

    def as_numbers(tile: BandFile) -> BandFile:
        return tile.model_copy(update={"scale": tile.scale / TIMES_10000[0]})

    beside = {tile.grid: {"nir": as_numbers(tile)} for tile in nir.tiles()} if nir else {}
    files = [{"red": as_numbers(tile)} | beside.get(tile.grid, {}) for tile in red.tiles()]
    looks = run_tasks("Looking at the tiles", files, _look, usable_cores())
    if not {"dark", "bright plants"} <= set(looks):
        return set()
    if stated is None:
        raise SourceError(
            f"{files[looks.index('bright plants')]['red'].path} has nothing as dark as forest in "
            "the red band, unlike other tiles. Its values seem to include the offset of 1000 that "
            "ESA adds to Sentinel-2. If so, add --reflectance-offset -0.1, which is applied only "
            "to such tiles. If the land really is that bright, add --reflectance-offset 0."
        )
    log.info(
        "The offset is not applied to the tiles that have dark pixels (%d).", looks.count("dark")
    )
    dark = (tile.grid for tile, look in zip(red.tiles(), looks, strict=True) if look == "dark")
    return set(filter(None, dark))


def _look(files: Mapping[str, BandFile]) -> str:
    """Whether a scene is "dark", "bright", "bright plants" or "empty" in red, before any offset."""

    def squares(name: str, across: int) -> Iterator[np.ndarray]:
        band = files[name].model_copy(update={"offset": 0.0})
        return (one * TIMES_10000[0] for one in patches(band, across))

    def is_dark(red: np.ndarray, share: float) -> bool:
        return bool(np.count_nonzero(red < DARK) > share * np.count_nonzero(~np.isnan(red)))

    if any(is_dark(one, 0.02) for one in squares("red", 3)):  # most scenes show it at once
        return "dark"
    red = np.concatenate(list(squares("red", 8)))
    if np.isnan(red).all() or is_dark(red, 0.005):
        return "empty" if np.isnan(red).all() else "dark"
    if "scl" in files:
        is_plant = np.concatenate(list(patches(files["scl"], 8))) == SCL_VEGETATION
    elif "nir" in files and len(nir := np.concatenate(list(squares("nir", 8)))) == len(red):
        is_plant = nir - red > 0.15  # cloud and snow are equally bright in both
    else:
        return "bright"
    return "bright plants" if is_plant.mean() > 0.02 else "bright"


def _with_offset(scene: Scene, has_offset: bool) -> Scene:
    change = {"offset": round(ESA_OFFSET / TIMES_10000[0], 6) if has_offset else 0.0}
    files = {
        name: band.model_copy(update=change) if name in OPTICAL_BANDS else band
        for name, band in scene.files.items()
    }
    return scene.model_copy(update={"files": files})
