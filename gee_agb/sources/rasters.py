"""The user's own rasters, as `--raster [NAME=]FILE` names them.

Rotated scenes, rasters cut to a boundary and masked clouds often have 0 there. But 0 is also a
true tree cover or height, so it is taken for a gap only where it cannot be data, and in doubt the
user is asked.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from gee_agb.errors import SettingError, SourceError, listing
from gee_agb.features.sensors import OPTICAL_BANDS
from gee_agb.files import matching
from gee_agb.geo.bands import CODES, HOLES, BandFile
from gee_agb.geo.rasters import (
    JOIN_TILES,
    existing_files,
    grid_of,
    open_raster,
    peek_at,
    reading,
    stamp,
)

MOST_WITNESSES = 4  # enough to reach the near infrared
CORNER_PIXELS, ROWS = 3, 9
MOST_CLASSES = 32
BANDS_OF_AN_IMAGE = 3

# A sensor never measures exactly 0 over a patch of ground.
_IMAGERY = re.compile(
    rf"(.*[_ ])?({'|'.join(OPTICAL_BANDS)}|b\d\d?|b8a|[hv][hv](_dn)?)(_\d0m)?", re.IGNORECASE
)

# A sample table has these columns already.
RESERVED = {"plot_id", "lon", "lat", "status", "agb_mg_ha", "volume_m3_ha", "valid_fraction"}

Fills = tuple[float, ...]


def hole_witnesses(dataset: Any, names: dict[int, str]) -> tuple[int, ...]:
    """The bands that show a hole by all being 0 or -1 in it, since shade does that to only some."""
    # Earth Engine calls any uploaded band b1, and radar in decibels can be 0 or -1.
    optical = [
        index
        for index, name in names.items()
        if _IMAGERY.fullmatch(name) and not re.fullmatch(r"b1|.*[hv][hv]", name, re.IGNORECASE)
    ]
    if len(optical) >= BANDS_OF_AN_IMAGE or (optical and dataset.nodata is None):
        return tuple(optical[:MOST_WITNESSES])
    if dataset.nodata is None and len(names) >= BANDS_OF_AN_IMAGE:
        _ask_about_holes(dataset, list(names)[:MOST_WITNESSES])
    return ()


def _ask_about_holes(dataset: Any, indexes: list[int]) -> None:
    """Zeros far below all else are a masked cloud in an image, but a clear-cut in tree heights."""
    bands = np.array([peek_at(dataset, BandFile(path=dataset.name, index=n)) for n in indexes])
    for fill in HOLES:
        is_blank = (bands == fill).all(axis=0)
        rest = bands[:, ~is_blank]
        if not is_blank.any() or len(np.unique(rest)) <= MOST_CLASSES:
            continue
        if all(_stands_apart(fill, band) for band in rest):
            raise SourceError(
                f"{dataset.name} has patches of {fill:g} in every band, and does not say whether "
                f"that is a value or no data. Give --nodata {fill:g} if it is no data, as under a "
                "masked cloud, or else --nodata none."
            )


def border_fills(dataset: Any, names: dict[int, str]) -> dict[int, float]:
    """The fill of each band that has one in a corner. Bands go by their indexes."""
    with reading(dataset):
        fill = _corner_value(dataset, list(names))
        if fill is None:
            return {}
        if fill in CODES or (fill == 0 and all(map(_IMAGERY.fullmatch, names.values()))):
            return dict.fromkeys(names, fill)
        rows = np.unique(np.linspace(0, dataset.height - 1, ROWS + 2).astype(int)[1:-1])
        lines = [dataset.read(list(names), window=((r, r + 1), (0, dataset.width))) for r in rows]
    pixels = np.concatenate(lines, axis=1).astype(float)
    is_blank = (pixels == fill).all(axis=0)
    bands = pixels[:, ~is_blank]
    if len(np.unique(bands)) <= MOST_CLASSES:
        return {}
    if _is_scattered(is_blank) and not any(_stands_apart(fill, band) for band in bands):
        return {}
    if len(names) >= BANDS_OF_AN_IMAGE:
        return {index: fill for index, band in zip(names, bands, strict=True) if fill not in band}
    name = next(iter(names.values()))
    raise SourceError(
        f"{dataset.name} has {fill:g} in its corners, and does not say whether that is a value or "
        f"no data. Give --nodata {name}={fill:g} if it is no data, or else --nodata {name}=none."
    )


def _corner_value(dataset: Any, indexes: list[int]) -> float | None:
    side, height, width = CORNER_PIXELS, dataset.height, dataset.width
    if min(height, width) < 4 * side:
        return None
    usual = {0, *CODES, *([255] if dataset.dtypes[0] == "uint8" else [])} - {dataset.nodata}
    for rows in ((0, side), (height - side, height)):
        for cols in ((0, side), (width - side, width)):
            values = np.unique(dataset.read(indexes, window=(rows, cols))).tolist()
            if len(values) == 1 and values[0] in usual:
                return float(values[0])
    return None


def _is_scattered(is_blank: np.ndarray) -> bool:
    """Whether blank pixels also lie among the others, and not only at the ends of the rows."""
    from_left = np.logical_and.accumulate(is_blank, axis=1)
    from_right = np.logical_and.accumulate(is_blank[:, ::-1], axis=1)[:, ::-1]
    return bool((is_blank & ~from_left & ~from_right).any())


def _stands_apart(fill: float, band: np.ndarray) -> bool:
    others = band[np.isfinite(band) & (band != fill)]
    if len(others) == 0:
        return False
    low, high = np.quantile(others, [0.25, 0.75])
    return bool(np.abs(others - fill).min() > (high - low) / 4)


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
                grid_of(dataset)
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
