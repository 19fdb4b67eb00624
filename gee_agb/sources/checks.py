"""Hold the values of a user's files to what is possible, at the pixels that a step really used.

A check can stop the run and ask. It never changes a value.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyproj

from gee_agb.engines.access import Access
from gee_agb.errors import SourceError, listing
from gee_agb.features.catalogue import Catalogue, is_direction
from gee_agb.features.layers import Layer, Raster
from gee_agb.features.optical import CLEAR_SCENE_CLASSES
from gee_agb.features.sensors import OPTICAL_BANDS, SENSORS
from gee_agb.features.stack import OPTICAL
from gee_agb.formula import Formula
from gee_agb.geo.bands import TERMS, BandFile, Optical, is_named
from gee_agb.geo.grid import Pixels
from gee_agb.geo.headers import read_header
from gee_agb.geo.nodata import (
    LEAST_SHARE,
    as_stored,
    at_risk_from_none,
    repeats_zero,
    suspect_values,
)
from gee_agb.geo.rasters import grid_at, patches
from gee_agb.sources.reflectance import AS_STORED, TIMES_10000, fault_in, likely_flags
from gee_agb.text import counted

CONTEXT_PIXELS = 2000  # of the region, which show what the rest of a band's values are like
LAND_M = (-500, 9000)


class Inputs:
    """The bands of files that some features are made of."""

    def __init__(self, catalogue: Catalogue, access: Access) -> None:
        """`catalogue` has built the features. Their inputs are computed anyway, so an engine
        gives them at no further cost."""
        self._catalogue, self._stack, self._access = catalogue, catalogue.stack, access
        self._rasters = {
            name: band
            for name, band in catalogue.rasters.items()
            if isinstance(band, BandFile) and band.is_checked and not catalogue.is_class(name)
        }
        self._in_scenes: dict[str, BandFile] = {}  # as in the first scene
        for season, series in self._stack.series.items():
            files = series.scenes[0].files if series.scenes else {}
            names = {name if season == OPTICAL else f"{season}_{name}": name for name in files}
            used = [n for n, band in names.items() if files[band].optical and catalogue.built(n)]
            telling = [name for name in used if names[name] in ("red", "nir")] or used[:1]
            self._in_scenes |= {name: files[names[name]] for name in telling}
        self._names = [*self._rasters, *self._in_scenes]
        self.layers: list[Layer] = [catalogue.unfilled(name) for name in self._names]

    def check(self, values: Pixels) -> None:
        """`values` are those of `layers` at the pixels used, or at a random sample of them."""
        found = self._by_name(values)
        self._check_nodata({name: found[name] for name in self._rasters if name in found})
        self._check_reflectance(found)
        if "terrain" in vars(self._catalogue):
            for name in (name for name in self._rasters if name in found):
                self._check_elevation(name, found[name])

    def check_reflectance(self, values: Pixels) -> None:
        """The one check that also suits pixels which a mask may yet leave out."""
        self._check_reflectance(self._by_name(values))

    def _by_name(self, values: Pixels) -> dict[str, np.ndarray]:
        found = {name: one[~np.isnan(one)] for name, one in zip(self._names, values, strict=True)}
        return {name: one.astype(float) for name, one in found.items() if len(one)}

    def _check_nodata(self, found: Mapping[str, np.ndarray]) -> None:
        # A few plots cannot show a gap between values, and resampling blurs it. So a band is
        # judged on its own pixels over the region, if any that were used may be a fill value.
        used = {name: as_stored(self._rasters[name], one) for name, one in found.items()}
        doubted = [
            name
            for name, stored in used.items()
            if self._rasters[name].nodata_rule == "declared" and _may_hold_fill(stored)
            if not is_direction(name)
        ]
        answers: dict[str, list[float]] = {}
        for name, around in zip(
            doubted, self._over_region([Raster(n, "nearest") for n in doubted]), strict=True
        ):
            band, around = self._rasters[name], as_stored(self._rasters[name], around)
            codes = used[name][np.isin(used[name], TERMS["codes"]["doubtful"])]
            suspects = _suspects(name, band, np.concatenate([around, codes]))
            if suspects := [value for value in suspects if value in used[name]]:
                answers[name] = suspects
        if answers:
            raise self._question_of_nodata(answers)

    def _question_of_nodata(self, suspects: dict[str, list[float]]) -> SourceError:
        gaps, data = [], []
        for name, values in suspects.items():
            band = self._rasters[name]
            label = (band.optical and band.optical.second_name_of) or name
            kept = [*band.nodata, *at_risk_from_none(band)]
            gaps += [f"{label}={value:.10g}" for value in (*band.nodata, *values)]
            data += [*(f"{label}={value:.10g}" for value in kept), f"{label}=none"]
        name, values = next(iter(suspects.items()))
        others = f" The same is true of {counted(len(suspects) - 1, 'more band')}." * (
            len(suspects) > 1
        )
        return SourceError(
            f"The band '{name}' of {self._rasters[name].path} has many pixels of "
            f"{listing(f'{value:g}' for value in values)}, far from all its other "
            f"values.{others} Give {_flag(gaps)} if that means no data. Give {_flag(data)} if it "
            "is a true value, as in a clear-cut."
        )

    def _check_reflectance(self, found: Mapping[str, np.ndarray]) -> None:
        bands = self._rasters | self._in_scenes
        about = {name: o for name, band in bands.items() if (o := band.optical) and name in found}
        groups = [[name for name in about if name in self._rasters]]
        groups += [
            [n for n in about if n in self._in_scenes and n.removesuffix(about[n].band) == prefix]
            for prefix in {n.removesuffix(about[n].band) for n in about if n in self._in_scenes}
        ]
        for names in filter(None, groups):
            values = {name: found[name] for name in names}
            if self._fault(values, about):
                # A few plots may all lie on bright ground, or on water.
                around = self._over_region(self._catalogue.layers(names))
                values = {
                    n: np.append(values[n], one) for n, one in zip(names, around, strict=True)
                }
            if (fault := self._fault(values, about)) and not _is_all_cloud(bands[names[0]], fault):
                stored = {about[n].band or n: self._as_stored(n, one) for n, one in values.items()}
                likely = likely_flags(stored, read_header(bands[names[0]].path).dtype)
                advice = (
                    f"The flags {likely} fit these values."
                    if likely
                    else "Give --reflectance-scale and --reflectance-offset."
                )
                if np.median(stored.get("red", 0)) > 2 * np.median(stored.get("nir", np.inf)):
                    advice = "Red is far brighter than nir, so check the order of the bands."
                if fault.startswith("nothing"):
                    advice += " Give --reflectance-offset 0 if the land really is that bright."
                if "too dark" in fault:
                    advice += " Give --reflectance-offset 0 if the land really is that dark."
                raise SourceError(
                    f"The reflectance in {bands[names[0]].path} cannot be right: {fault}. {advice}"
                )

    def _fault(self, values: Mapping[str, np.ndarray], about: Mapping[str, Optical]) -> str | None:
        reflectance = {}
        for name, one in values.items():
            scaling = about[name].scaling or self._stack.recipe.raster_reflectance
            if name in self._rasters and not about[name].scaling and scaling == AS_STORED:
                if index := self._index_that_needs_scale(name):
                    return f"'{index}' needs it from 0 to 1, but {name} reaches {one.max():g}"
                if one.max() <= 255 or not about[name].band:
                    continue  # bytes of unknown scale are not reflectance, and cannot be judged
                scaling = TIMES_10000
            scale, offset = AS_STORED if name in self._in_scenes else scaling
            reflectance[about[name].band or name] = one * scale + offset
        is_known = all(about[name].is_offset_known for name in values)
        if set(values) <= self._in_scenes.keys():  # each scene's offset has been looked at
            return fault_in(reflectance, is_known, ask_if_bright=False)
        return fault_in(reflectance, is_known, ask_if_bright=not is_known)

    def _index_that_needs_scale(self, band: str) -> str | None:
        """An index such as EVI is wrong, with no sign of it, on bands scaled by 10,000."""
        for name, formula in self._catalogue.indices_of_rasters.items():
            is_ours = name not in self._stack.recipe.formulas
            if is_ours and band.casefold() in formula.names and _needs_unit_scale(formula):
                return name
        return None

    def _as_stored(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self._rasters:
            return as_stored(self._rasters[name], values)
        sensor = SENSORS[str(self._stack.recipe.sensor)]
        return as_stored(self._in_scenes[name], (values - sensor.offset) / sensor.scale)

    def _check_elevation(self, name: str, values: np.ndarray) -> None:
        """Slope is wrong unless heights are in metres."""
        band = self._rasters[name]
        if not is_named(name, "elevation"):
            return
        ask = f"Give --raster-unit {name}=ft for feet, or --raster-unit {name}=m for metres."
        if not LAND_M[0] < (middle := np.median(values)) < LAND_M[1]:
            ask += " You can also give dm or cm."
            raise SourceError(
                f"The elevations in {band.path} are about {middle:g}, which cannot be metres. {ask}"
            )
        axis = pyproj.CRS(grid_at(band.path).crs).axis_info[0]
        if not band.unit and (
            is_named(name, "feet")
            or is_named(Path(band.path).stem, "feet")
            or "foot" in axis.unit_name
        ):
            raise SourceError(f"{band.path} does not say whether its elevations are in feet. {ask}")

    def _over_region(self, layers: Sequence[Layer]) -> list[np.ndarray]:
        if not layers:
            return []
        pixels = self._stack.region_mask().sample(CONTEXT_PIXELS, seed=2)
        values = self._access.read_pixels("Checking the values", self._stack, layers, pixels)
        return [one[~np.isnan(one)].astype(float) for one in values]


def _is_all_cloud(band: BandFile, fault: str) -> bool:
    """Whether a raster is bright because it shows only cloud, as its own scene classes say."""
    header = read_header(band.path)
    labels = [label.upper() for label in header.descriptions]
    if "SCL" not in labels or not re.search("as dark as|above 1", fault):
        return False
    classes = np.concatenate(list(patches(BandFile(path=band.path, index=labels.index("SCL") + 1))))
    return bool(np.isin(classes, CLEAR_SCENE_CLASSES[:3]).mean() < 0.05)


def _suspects(name: str, band: BandFile, stored: np.ndarray) -> list[float]:
    declares = read_header(band.path).declared[band.index - 1] is not None
    # Deep shade is 0 in only some optical bands, and a clear-cut has no height or cover.
    if (band.optical and len(band.witnesses) > 1) or (declares and is_named(name, "vegetation")):
        return suspect_values(stored, zero_is_true=True)
    # Backscatter is never exactly 0, whereas the sea's height is.
    is_radar_gap = is_named(name, "radar") and np.mean(stored == 0) > LEAST_SHARE
    has_zeros = is_radar_gap or (repeats_zero(stored) and not is_named(name, "elevation"))
    return sorted({*suspect_values(stored), *([0.0] if has_zeros else [])})


def _may_hold_fill(stored: np.ndarray) -> bool:
    values, counts = np.unique(stored, return_counts=True)
    is_end = np.isin(np.arange(len(values)), [0, len(values) - 1])
    is_code = np.isin(values, TERMS["codes"]["doubtful"]) & (is_end | (values == 0))
    shares = counts / counts.sum()
    return bool(
        (
            (is_code & (shares >= LEAST_SHARE))
            | (is_end & (counts > 2) & (shares >= 0.05) & (values % 1 == 0))
        ).any()
    )


def _flag(items: list[str]) -> str:
    text = ",".join(dict.fromkeys(items))
    return f"--nodata {shlex.quote(text)}"


def _needs_unit_scale(formula: Formula) -> bool:
    """Whether scaling the bands does more than scale the result."""
    values = {name: 0.1 + 0.07 * n for n, name in enumerate(formula.names)}
    one, two, four = (
        formula.evaluate(
            {n: np.float64(v * k if n in OPTICAL_BANDS else v) for n, v in values.items()}
        )
        for k in (1, 2, 4)
    )
    return not np.isclose(one * four, two * two, rtol=1e-9)
