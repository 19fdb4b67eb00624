"""The user's own rasters, as `--raster [NAME=]FILE` gives them: their names, tiles and meaning."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp

from gee_agb.errors import SettingError, SourceError, listing
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS, SENSORS, sensor_name
from gee_agb.features.settings import SourceSettings
from gee_agb.files import matching
from gee_agb.geo.bands import NO_TAGS, BandFile, Optical, is_named
from gee_agb.geo.grid import Grid
from gee_agb.geo.headers import (
    AS_CODES,
    Header,
    NotTiles,
    Stated,
    in_metres,
    joined,
    read_header,
    read_headers,
)
from gee_agb.geo.mosaic import are_stacked
from gee_agb.geo.rasters import raster_paths, split_path
from gee_agb.sources.reflectance import (
    AS_STORED,
    ESA_OFFSET,
    LANDSAT,
    TIMES_10000,
    Scaling,
    band_name,
    scaling_of,
    tiles_without_esa_offset,
)
from gee_agb.sources.request import Request
from gee_agb.web import is_url

log = logging.getLogger(__name__)

# A sample table has these columns already.
RESERVED = {"plot_id", "lon", "lat", "status", "agb_mg_ha", "volume_m3_ha", "valid_fraction"}
NAME_THEM = "Name its bands, as in --raster NAME=FILE or --raster NAME1,NAME2=FILE."
BAND_NUMBER = re.compile(r"(?:^|[_. -])((?:SR_)?B(?:\d\d?|8A))(?=[_., -]|$)", re.IGNORECASE)
LANDSAT_IN_NAME = re.compile(r"(?:^|[^A-Z])(?:L[CTE]0|LANDSAT[-_ ]?|L)([5789])(?!\d)")
MOST_WITNESSES = 4  # enough to reach the near infrared


@dataclass
class _Band:
    name: str
    tiles: list[tuple[Header, int]]  # each file, and the band's index in it


def find_rasters(request: Request) -> tuple[dict[str, BandFile], list[str]]:
    """Every band by name, and the names of those that have a colour table, and so hold classes."""
    settings = request.settings
    bands = _bands(settings.raster)
    stated = stated_nodata(settings.nodata, [band.name for band in bands])
    declaring = [b.name for b in bands if all(h.declared[n - 1] is not None for h, n in b.tiles)]
    if len(declaring) < len(bands):
        # A bare "none" answers for the bands that declare nothing, and leaves the others alone.
        others = stated_nodata([one for one in settings.nodata if one.lower() != "none"], [*stated])
        stated |= {name: others[name] for name in declaring}
    units = _by_band(settings.raster_unit, [*stated], "--raster-unit")
    product = _product(bands, request)
    optical = _optical_names(bands, product, settings)
    witnesses = _witnesses(bands, optical)
    rasters: dict[str, BandFile] = {}
    for band in bands:
        unit = units[band.name][-1] if units[band.name] else None
        tiles = [_tile(band.name, h, n, stated[band.name], unit, request) for h, n in band.tiles]
        if not stated[band.name].is_all:
            tiles = [t.model_copy(update={"witnesses": witnesses.get(t.path, ())}) for t in tiles]
        rasters[band.name] = _joined(band, tiles)
    checked = [band for band in bands if band.name in optical and rasters[band.name].is_checked]
    spared = _spared_from_offset(checked, rasters, optical, product, request)
    for band in checked:
        rasters |= _as_reflectance(band, rasters, optical, product, request, spared)
    _say_reading(rasters)
    is_paletted = (b.tiles[0][0].colours[b.tiles[0][1] - 1] == ColorInterp.palette for b in bands)
    return rasters, [band.name for band, is_so in zip(bands, is_paletted, strict=True) if is_so]


def stated_nodata(items: Sequence[str], names: Sequence[str]) -> dict[str, Stated]:
    """`--nodata` for each band."""
    by_band = _by_band(items, names, "--nodata")
    return {name: Stated.parse(words, "--nodata") for name, words in by_band.items()}


def _by_band(items: Sequence[str], names: Sequence[str], flag: str) -> dict[str, list[str]]:
    """Each band's values from a list of [NAME=]VALUE. One with no name is for all other bands."""
    given = defaultdict(list)
    for name, _, value in (item.rpartition("=") for item in items):
        given[name.strip().casefold()].append(value.strip())
    if unknown := given.keys() - {"", *map(str.casefold, names)}:
        raise SettingError(f"{flag} names {listing(unknown)}, but the bands are {listing(names)}.")
    return {name: given.get(name.casefold(), given.get("", [])) for name in names}


def _bands(given: Sequence[str]) -> list[_Band]:
    """Files whose bands have the same names are the tiles of those bands."""
    items = []
    for item in given:
        label, equals, pattern = item.partition("=")
        is_labelled = equals and not (is_url(item) or matching(item))
        label, pattern = (label.strip(), pattern) if is_labelled else ("", item)
        items.append((label, read_headers(raster_paths(pattern))))
    unnamed = [[h for h in hs if not (label or all(h.descriptions))] for label, hs in items]
    singles = [headers[0] for headers in unnamed if len(headers) == 1]
    stems: dict[str, str] = {}
    for headers in (singles, *(headers for headers in unnamed if len(headers) > 1)):
        stems |= _layer_names(headers)
    bands: dict[str, _Band] = {}
    for label, headers in items:
        for header in headers:
            names = _names(label, header, stems.get(header.path, header.stem))
            for index, name in zip(header.indexes, names, strict=True):
                band = bands.setdefault(name.casefold(), _Band(name, []))
                if not name or name.casefold() in RESERVED:
                    raise SourceError(
                        f"{header.path}: a band cannot be called '{name}'. {NAME_THEM}"
                    )
                if any(other.path == header.path for other, _ in band.tiles):
                    raise SourceError(f"{header.path} has two bands called '{name}'. {NAME_THEM}")
                band.tiles.append((header, index))
    return list(bands.values())


def _layer_names(headers: list[Header]) -> dict[str, str]:
    """A name for each file whose bands have none, by its path. Tiles get the same one.

    Files that lie on each other are layers, and files that lie side by side are tiles. Of
    dem_west, dem_east, rain_west and rain_east, the word that tells dem_west from rain_west names
    its layer. Where there is only one layer, the words that all its tiles share do.
    """
    if len(headers) < 2:
        return {}
    stacked = are_stacked([header.grid for header in headers])
    is_tile = ~stacked.all(axis=1)
    words = [re.findall(r"[^\W_]+", header.stem) for header in headers]
    layers: dict[object, list[int]] = defaultdict(list)
    for number in np.flatnonzero(is_tile).tolist():
        others = [n for n in np.flatnonzero(stacked[number] & is_tile) if n != number]
        own = [word for word in words[number] if any(word not in words[n] for n in others)]
        header = headers[number]
        layers[len(header.indexes), np.dtype(header.dtype).kind == "f", *own].append(number)
    names: dict[str, str] = {}
    for members in (members for members in layers.values() if len(members) > 1):
        shared = [word for word in words[members[0]] if all(word in words[n] for n in members)]
        name = "_".join(shared) or Path(split_path(headers[members[0]].path)[1]).parent.name
        names |= {headers[number].path: name for number in members}
    return names


def _names(label: str, header: Header, stem: str) -> list[str]:
    path, described = header.path, [header.descriptions[n - 1] for n in header.indexes]
    given = [name.strip() for name in label.split(",")] if label else []
    if not label and described[:1] == ["prediction"]:
        raise SourceError(
            f"{path} is a map of predictions, so it already contains the values of its own plots. "
            "Leave it out of --raster. If you do want it as a feature, give it a name, as in "
            "--raster earlier=FILE."
        )
    if len(given) == len(described):
        return given
    if len(given) > 1:
        raise SourceError(
            f"{path} has {len(described)} bands, but you gave {len(given)} names. Give one name "
            "for each band."
        )
    if band_name(label):
        raise SourceError(
            f"{path} has {len(described)} bands, and they cannot all be {label}. Name each of its "
            "bands in order, as in --raster blue,green,red,nir=FILE."
        )
    if label:  # one name for many bands is a prefix
        return [f"{label}_{text or n}" for n, text in enumerate(described, start=1)]
    if len(described) == 1:
        return [described[0] or stem]
    return [text or f"{stem}_{n}" for n, text in enumerate(described, start=1)]


def _tile(
    name: str, header: Header, index: int, stated: Stated, unit: str | None, request: Request
) -> BandFile:
    band = header.band(index, stated)
    if _was_read_without_tags(request.trained_rasters.get(name)):
        return band.model_copy(update=AS_CODES | {"nodata_rule": "usual", "tags": NO_TAGS})
    if name.casefold() in map(str.casefold, request.settings.classes):
        return band.model_copy(update=AS_CODES)
    band = in_metres(
        band, unit or header.units[index - 1], bool(unit) or is_named(name, "elevation")
    )
    if unit and not band.unit:
        raise SettingError(f"--raster-unit takes a unit of length, such as m or ft, not '{unit}'.")
    return band


def _was_read_without_tags(trained: BandFile | None) -> bool:
    """A format 1 model took a raster's numbers as stored, so its new rasters are read so too."""
    if trained is None or trained.is_checked or not Path(trained.path).is_file():
        return False
    header = read_header(trained.path)
    if trained.index > len(header.units):
        return False
    tagged = in_metres(header.band(trained.index), header.units[trained.index - 1], True)
    return (tagged.scale, tagged.offset) != AS_STORED


def _joined(band: _Band, tiles: list[BandFile]) -> BandFile:
    grids = [header.grid for header, _ in band.tiles]
    try:
        return joined(list(zip(tiles, grids, strict=True)), f"the band '{band.name}'")
    except NotTiles as error:
        raise SourceError(
            f"{error} If they are two layers, name each one, as in --raster NAME=FILE."
        ) from None


def _number(name: str) -> str:
    """The band number in a name such as T49REL_B04_10m, or ""."""
    found = BAND_NUMBER.findall(name)
    return re.sub(r"B0(?=\d)", "B", found[-1].upper()) if found else ""


def _product(bands: list[_Band], request: Request) -> str:
    """The product whose band numbers these are: by --sensor, by the model's, or by the names."""
    numbers = {_number(band.name) for band in bands}
    path = Path(bands[0].tiles[0][0].path).name.upper() if bands else ""
    sensor = request.settings.sensor or request.recipe.sensor
    if sensor and (name := sensor_name(sensor, None)) in PRODUCTS:
        return name
    if (sensor or any(n.startswith("SR_") for n in numbers)) and (
        found := LANDSAT_IN_NAME.findall(path)
    ):
        return f"landsat{found[-1]}"
    if "SR_B6" in numbers or (sensor == "landsat" and "B6" in numbers):
        return "landsat8"  # in the older Landsats, band 6 is thermal
    # Landsat's band 8 is panchromatic, and is not kept beside band 4 without bands 5 to 7.
    is_capital = any(re.search(r"B0?8", band.name) for band in bands)
    is_four_band = is_capital and {"B4", "B8"} <= numbers and numbers.isdisjoint({"B5", "B6", "B7"})
    has_twelve = is_capital and {"B8", "B12"} <= numbers and "B13" not in numbers
    return "s2-l2a" if "B8A" in numbers or is_four_band or has_twelve else ""


def _optical_names(bands: list[_Band], product: str, settings: SourceSettings) -> dict[str, str]:
    """For each band that holds reflectance, our name for it; "" if only its number is known."""
    if settings.scenes or settings.has_catalog:
        return {}  # the composite has those names, and the reflectance flags are for its scenes
    found = {
        band.name: name
        for band in bands
        if (name := band_name(band.name, product) or band_name(_number(band.name), product))
        in OPTICAL_BANDS
    }
    has_flags = settings.reflectance_scale or settings.reflectance_offset
    # B04 and SR_B4 are a sensor's, but b4 is also what a GIS calls any fourth band.
    numbered = [
        band.name
        for band in bands
        if _number(band.name) and (has_flags or re.search(r"SR_B|B0\d", band.name))
    ]
    if has_flags and not (found or numbered):
        raise SettingError(
            "You gave a reflectance scale or offset, but no band is known to hold reflectance. "
            "Name the bands in order, as in --raster blue,green,red,nir=FILE."
        )
    return dict.fromkeys(numbered, "") | found


def _spared_from_offset(
    bands: list[_Band],
    rasters: dict[str, BandFile],
    optical: dict[str, str],
    product: str,
    request: Request,
) -> set[Grid]:
    """The tiles that do not hold ESA's offset, where others do."""
    stated = request.settings.reflectance_offset
    unstated = replace(request.settings, reflectance_offset=None)

    def tiles_of(role: str) -> BandFile | None:
        """As reflectance, if there are several and none states an offset."""
        band = next((one for one in bands if optical[one.name] == role and one.tiles[1:]), None)
        if band is None:
            return None
        convention = _convention(band.name, product, request) or TIMES_10000
        scalings = {h.path: scaling_of(h, n, unstated, convention) for h, n in band.tiles}
        scales = {path: one[0] for path, one in scalings.items() if one and not one[1]}
        if len(scales) < len(scalings):
            return None
        return rasters[band.name].with_each(lambda tile: {"scale": scales[tile.path]})

    if stated in (None, ESA_OFFSET) and (red := tiles_of("red")):
        return tiles_without_esa_offset(red, tiles_of("nir"), stated)
    return set()


def _as_reflectance(
    band: _Band,
    rasters: dict[str, BandFile],
    optical: dict[str, str],
    product: str,
    request: Request,
    spared: Collection[Grid],
) -> dict[str, BandFile]:
    """The band as one of reflectance and, if it has a number for a name, its second name too.

    A numbered band keeps its stored values unless a flag or a tag scales it. Under our name for
    it, a band holds reflectance wherever its scaling is known, as in a composite.
    """
    settings, role, trained = request.settings, optical[band.name], request.trained_rasters
    has_own_name = band.name.casefold() == role
    convention = _convention(band.name, product, request)
    if (
        (before := trained.get(band.name) or trained.get(role))
        and before.optical
        and (before.optical.scaling == AS_STORED != (before.scale, before.offset))
    ):
        convention = before.scale, before.offset  # as the model's own file was scaled
    own, second = [], []
    for (header, index), tile in zip(band.tiles, rasters[band.name].tiles(), strict=True):
        scaling = scaling_of(header, index, settings, convention)
        if scaling and header.grid in spared:
            scaling = scaling[0], 0.0
        is_offset_known = settings.reflectance_offset is not None or bool(tile.offset)
        about = Optical(band=role, scaling=scaling, is_offset_known=is_offset_known)
        as_stored = tile.model_copy(
            update={
                "optical": about,
                "more_tiles": (),
            }
        )
        scaled = (
            _scaled(as_stored, scaling, request.trained_scaling or AS_STORED)
            if scaling
            else as_stored
        )
        is_stated = is_offset_known or settings.reflectance_scale or tile.scale != 1
        own.append(scaled if has_own_name or is_stated else as_stored)
        plain = _scaled(as_stored, scaling, AS_STORED) if scaling else as_stored
        assert plain.optical is not None
        alias = plain.optical.model_copy(update={"second_name_of": band.name})
        second.append(plain.model_copy(update={"optical": alias}))
    is_taken = not role or role in map(str.casefold, rasters)
    found = {band.name: own} | ({} if is_taken else {role: second})
    return {
        name: first.model_copy(update={"more_tiles": tuple(rest)})
        for name, (first, *rest) in found.items()
    }


def _convention(name: str, product: str, request: Request) -> Scaling | None:
    sensor = request.settings.sensor or request.recipe.sensor
    if _number(name).startswith("SR_"):
        return LANDSAT
    if sensor:
        about = SENSORS[sensor_name(sensor, None)]
        return about.scale, about.offset
    return TIMES_10000 if product.startswith("s2") else None


def _scaled(band: BandFile, scaling: Scaling, unit: Scaling) -> BandFile:
    """The band with values that `unit` turns into reflectance."""
    assert band.optical is not None
    scale, offset = scaling[0] / unit[0], (scaling[1] - unit[1]) / unit[0]
    about = band.optical.model_copy(update={"scaling": unit})
    return band.model_copy(update={"scale": scale, "offset": round(offset, 9), "optical": about})


def _witnesses(bands: list[_Band], optical: Collection[str]) -> dict[str, tuple[int, ...]]:
    """By path, a file's optical bands. They are all 0 only where there is no image. Deep shade can
    be 0 in one or two, so a file with so few is trusted if it declares another nodata value."""
    found: dict[str, list[tuple[Header, int]]] = defaultdict(list)
    for header, index in (tile for band in bands if band.name in optical for tile in band.tiles):
        found[header.path].append((header, index))
    return {
        path: tuple(index for _, index in tiles[:MOST_WITNESSES])
        for path, tiles in found.items()
        if len(tiles) >= 3 or tiles[0][0].declared[0] is None
    }


def _say_reading(rasters: dict[str, BandFile]) -> None:
    """One line for each way of reading, with the bands that are read so."""
    ways = defaultdict(list)
    for name, band in rasters.items():
        first = band.optical.second_name_of if band.optical else ""
        sign = "+" if band.offset > 0 else "-"
        about = [
            f"{1 + len(band.more_tiles):,} tiles" * bool(band.more_tiles),
            f"stored value x {band.scale:.6g}" * (band.scale != 1 or band.offset != 0)
            + f" {sign} {abs(band.offset):g}" * (band.offset != 0),
            "in metres" * (band.unit == "m" and band.scale != 1),
            f"no data at {listing(f'{value:g}' for value in band.nodata)}" * bool(band.nodata),
        ]
        if way := ", ".join(filter(None, about)) or ("as stored" if first else ""):
            ways[way].append(f"{name} (from {first})" if first else name)
    for way, names in ways.items():
        log.info("Reading %s: %s.", listing(names, 6), way)
