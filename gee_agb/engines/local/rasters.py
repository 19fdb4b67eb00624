"""The user's own rasters, as `--raster [NAME=]FILE` names them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rasterio.enums import ColorInterp

from gee_agb.engines.local.files import JOIN_TILES, existing_files, frame_of, open_raster, stamp
from gee_agb.engines.local.fills import border_fills, hole_values
from gee_agb.errors import SettingError, SourceError, listing
from gee_agb.features.stack import BandFile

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
        if not equals or Path(item).exists():
            label, pattern = "", item
        for path in existing_files(pattern):
            with open_raster(str(path)) as dataset:
                frame_of(dataset)
                kinds = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
                indexes = [index for index, kind in kinds.items() if kind != ColorInterp.alpha]
                described = [(dataset.descriptions[index - 1] or "").strip() for index in indexes]
                names = dict(zip(indexes, _names(label.strip(), described, path), strict=True))
                fills = _fills(dataset, names, stated)
            for index, name in names.items():
                _check_name(name, path, bands)
                nodata_values, holes = fills[index]
                bands[name] = BandFile(
                    path=str(path),
                    index=index,
                    nodata=nodata_values,
                    holes=holes,
                    stamp=stamp(str(path)),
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


def _fills(
    dataset: Any, names: dict[int, str], stated: dict[str, Fills]
) -> dict[int, tuple[Fills, Fills]]:
    """Each band's `nodata` and `holes`. What the user says goes before what the file shows."""
    said = {index: stated.get(name.casefold(), stated.get("")) for index, name in names.items()}
    fills: dict[int, tuple[Fills, Fills]] = {n: (one or (), ()) for n, one in said.items()}
    if unsaid := {index: name for index, name in names.items() if said[index] is None}:
        border, holes = border_fills(dataset, unsaid), hole_values(dataset, unsaid)
        fills |= {index: ((border[index],) if index in border else (), holes) for index in unsaid}
    return fills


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
