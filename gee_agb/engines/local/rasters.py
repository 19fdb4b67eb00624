"""The user's own rasters, as `--raster [NAME=]FILE` names them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rasterio.enums import ColorInterp

from gee_agb.engines.local.files import JOIN_TILES, existing_files, frame_of, open_raster, stamp
from gee_agb.engines.local.fills import border_fills, hole_witnesses
from gee_agb.errors import SettingError, SourceError, listing
from gee_agb.features.stack import BandFile
from gee_agb.files import matching

# A sample table has these columns already.
RESERVED = {"plot_id", "lon", "lat", "status", "agb_mg_ha", "volume_m3_ha", "valid_fraction"}

Fills = tuple[float, ...]


def find_rasters(
    given: Sequence[str], nodata: Sequence[str] = ()
) -> tuple[dict[str, BandFile], list[str]]:
    """Every band by name, and the names of those that have a colour table, and so hold classes."""
    bands: dict[str, BandFile] = {}
    classes = []
    stated = dict(map(_stated_fill, nodata))
    for item in given:
        label, equals, pattern = item.partition("=")
        if not equals or matching(item):
            label, pattern = "", item
        for path in existing_files(pattern):
            with open_raster(str(path)) as dataset:
                frame_of(dataset)
                kinds = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
                indexes = [index for index, kind in kinds.items() if kind != ColorInterp.alpha]
                described = [(dataset.descriptions[index - 1] or "").strip() for index in indexes]
                names = dict(zip(indexes, _names(label.strip(), described, path), strict=True))
                gaps = _gaps(dataset, names, stated)
            for index, name in names.items():
                _check_name(name, path, bands)
                bands[name] = BandFile(
                    path=str(path), index=index, stamp=stamp(str(path)), **gaps[index]
                )
                if kinds[index] == ColorInterp.palette:
                    classes.append(name)
    if unknown := stated.keys() - {"", *map(str.casefold, bands)}:
        raise SettingError(f"--nodata names {listing(unknown)}; the bands are {listing(bands)}.")
    return bands, classes


def _stated_fill(text: str) -> tuple[str, Fills]:
    name, _, value = (part.strip().casefold() for part in text.rpartition("="))
    try:
        return name, () if value == "none" else (float(value),)
    except ValueError:
        raise SettingError(f"--nodata takes a number or none, as in dem=0, not '{text}'.") from None


def _gaps(
    dataset: Any, names: dict[int, str], stated: dict[str, Fills]
) -> dict[int, dict[str, Any]]:
    """How each band marks no data. What the user says goes before what the file shows."""
    said = {index: stated.get(name.casefold(), stated.get("")) for index, name in names.items()}
    gaps: dict[int, dict[str, Any]] = {index: {"nodata": one} for index, one in said.items()}
    if unsaid := {index: name for index, name in names.items() if said[index] is None}:
        border = border_fills(dataset, unsaid)
        is_settled = border == dict.fromkeys(unsaid, 0)
        witnesses = () if is_settled else hole_witnesses(dataset, unsaid)
        for index in unsaid:
            gaps[index] = {
                "nodata": (border[index],) if index in border else (),
                "witnesses": witnesses,
            }
    return gaps


def _names(label: str, described: list[str], path: Path) -> list[str]:
    given = [name.strip() for name in label.split(",")] if label else []
    if not label and described[:1] == ["prediction"]:
        raise SourceError(
            f"{path} is a map of predictions, which would give its own plots' values away. "
            "Leave it out of --raster or, if it is meant, name it: --raster earlier=FILE."
        )
    if len(given) == len(described):
        return given
    if len(given) > 1:
        raise SourceError(f"{path} has {len(described)} bands, and {len(given)} names were given.")
    if label:  # one name for many bands is a prefix
        return [f"{label}_{text or n}" for n, text in enumerate(described, start=1)]
    if len(described) == 1:
        return [described[0] or path.stem]
    return [text or f"{path.stem}_{n}" for n, text in enumerate(described, start=1)]


def _check_name(name: str, path: Path, taken: dict[str, BandFile]) -> None:
    remedy = "Name its bands, as in --raster NAME=FILE or --raster NAME1,NAME2=FILE."
    if not name or name.casefold() in RESERVED:
        raise SourceError(f"{path}: a band cannot be called '{name}'. {remedy}")
    for other, band in taken.items():
        if other.casefold() == name.casefold():
            raise SourceError(
                f"{path} and {band.path} both have a band called '{name}'. {remedy} {JOIN_TILES}"
            )
