"""A survey's plan: its strata, its size, and its plots with their weights."""

import dataclasses
import math
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.display import displayed
from gee_agb.errors import SettingError
from gee_agb.geo.grid import Grid, Window, pixel_areas_ha
from gee_agb.geo.rasters import one_pass_cache
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Floats
from gee_agb.models.scores import band_names
from gee_agb.parallel import run_tasks
from gee_agb.text import aligned, amount, counted, number, unit_text
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.planning import draw, size
from gee_agb.totals.planning.settings import MOST_PLOTS, PlanSettings
from gee_agb.totals.plot_sample import FEWEST_PLOTS
from gee_agb.totals.sums import MapValues

USUAL_IN_STRATUM = 5  # with fewer plots than this for each, there are fewer strata
NOT_FOREST = "not forest"


@dataclass(frozen=True)
class Stratum:
    stratum: int  # from 1
    map_values: str
    area_ha: float
    plots: int
    weight: float  # the hectares that each of them stands for
    reserves: int


@dataclass(frozen=True)
class Size:
    count: int  # to draw
    precision: float | None  # in per cent: that asked for, or else that expected
    with_map: int | None  # plots that it needs, by the pilot's spreads as they are
    without_map: int | None


@displayed("Survey plan")
@dataclass(frozen=True, kw_only=True)
class SurveyPlan:
    count: int
    precision: float | None  # in per cent: that asked for, or else that expected
    confidence: float
    plots_with_map: int | None  # that this precision needs, with no allowance for chance
    plots_without_map: int | None
    mean: float | None  # of the forest, as expected
    map_error: float | None  # the standard deviation of plots about the map
    plot_spread: float | None  # and about their own mean
    error_from: str | None
    unit: str | None
    area_ha: float
    strata: tuple[Stratum, ...]
    settings: PlanSettings
    map: Path
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    plots: pd.DataFrame = field(repr=False, compare=False)
    reserves: pd.DataFrame = field(repr=False, compare=False)
    preview: MapValues = field(repr=False, compare=False)
    grid: Grid = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self) if one.repr}

    def __str__(self) -> str:
        lines, goal = [], f"±{self.precision or 0:.3g}% at {self.confidence:g}% confidence"
        if self.settings.precision:
            lines += [
                f"A total within {goal} needs {counted(self.plots_with_map or 0, 'plot')} with the "
                f"map, and {self.plots_without_map:,} without it.",
                "That number would reach the precision only about half the time. So "
                f"{self.count:,} plots are drawn, which gives a chance of "
                f"{self.settings.assurance:g}% (--assurance).",
            ][: 1 + (self.count > (self.plots_with_map or 0))]
        elif self.precision:
            lines.append(
                f"{self.count:,} plots should give a total within about {goal}. Without the map, "
                f"that needs {self.plots_without_map:,}."
            )
        if self.error_from:
            lines.append(
                f"From {self.error_from}, the mean is {amount(self.mean, self.unit)}. The plots' "
                f"standard deviation is {number(self.plot_spread)}. The standard deviation of "
                f"their differences from the map is {number(self.map_error)}."
            )
        rows = [["stratum", unit_text(self.unit) or "map", "ha", "plots", "ha a plot", "reserves"]]
        for one in self.strata:
            rows.append([str(one.stratum), one.map_values, number(one.area_ha), f"{one.plots:,}"])
            rows[-1] += [number(one.weight), f"{one.reserves:,}"]
        notes = "\n".join(f"Note: {note}" for note in self.notes)
        return "\n\n".join(
            filter(None, ["\n".join(lines), "\n".join(aligned(rows, (0, 1))), notes])
        )


def survey_size(pilot: size.Pilot | None, forest_share: float, settings: PlanSettings) -> Size:
    """`forest_share` is that of the land to be sampled, and `pilot` is of the forest."""
    if pilot is None or not pilot.mean:
        if settings.count is None:
            raise SettingError(
                "--precision needs the map's error, and a mean that is not 0. Give earlier "
                "--plots, the map's --model or its --rmse. Or give the number of plots with "
                "--count."
            )
        return Size(settings.count, None, None, None)
    share, level = forest_share, settings.confidence / 100
    error = pilot.error * (share + size.OUTSIDE_MASK * (1 - share))
    spread = (share * pilot.spread**2 + share * (1 - share) * pilot.mean**2) ** 0.5
    mean = abs(pilot.mean) * share
    if settings.count:
        wanted = size.half_width(error, settings.count, level)
        without = size.plots_needed(spread, wanted, level)
        return Size(settings.count, 100 * wanted / mean, settings.count, without)
    wanted = (settings.precision or 0) / 100 * mean
    assured = size.plots_needed(error, wanted, level, settings.assurance / 100, pilot.freedom)
    if assured > MOST_PLOTS:
        raise SettingError(
            f"±{settings.precision:g}% needs about {assured:,} plots, but the limit is "
            f"{MOST_PLOTS:,}. --precision is in per cent, so ±10% is --precision 10."
        )
    with_map, without = (size.plots_needed(one, wanted, level) for one in (error, spread))
    return Size(max(assured, FEWEST_PLOTS), settings.precision, with_map, without)


def strata_breaks(values: np.ndarray, count: int, settings: PlanSettings) -> Floats:
    """`values` are pixels from all over the map, and `count` is the number of plots."""
    if settings.breaks:
        return np.unique(settings.breaks)
    strata = min(settings.map_strata, max(count // USUAL_IN_STRATUM, 1))
    return draw.equal_area_breaks(values, strata)


def most_drawn(count: int, settings: PlanSettings) -> int:
    """The plots and reserves of a stratum that has so many plots."""
    return count + math.ceil(count * settings.reserves / 100)


def draw_pixels(
    source: MapFile,
    breaks: Floats,
    gap_value: float,
    most: int,
    settings: PlanSettings,
    threads: int,
) -> list[draw.Candidates]:
    """Each range of the map's value, and last the land outside the mask.

    Forest with no prediction is drawn as if it had `gap_value`, at which a total counts it.
    """
    strata, lock = len(breaks) + 2, threading.Lock()
    nobody = draw.Candidates(0.0, np.empty(0), np.empty(0, int), np.empty(0, int))
    drawn, areas = [nobody] * strata, dict[Window, list[float]]()
    has_gaps = source.has_status and not (source.facts and not source.mask)

    def draw_in(tile: Window) -> None:
        values, status = source.read(tile)
        pixels = MapValues(values, values, status, source.has_status)
        stratum = pixels.is_mapped.astype(np.int8) - 1
        for limit in breaks:
            stratum += values >= limit
        if has_gaps:
            is_gap = (status == Status.NO_PREDICTION) & ~pixels.is_mapped
            stratum[is_gap] = np.digitize(gap_value, breaks)
        if settings.population == "land" and (source.has_status or source.mask):
            stratum[pixels.is_non_forest] = strata - 1
        sizes = pixel_areas_ha(source.grid, tile)
        found = draw.candidates(stratum, sizes, tile, strata, most, settings.seed)
        areas[tile] = [one.area_ha for one in found]
        with lock:
            drawn[:] = [draw.merged(pair, most) for pair in zip(drawn, found, strict=True)]

    with one_pass_cache():
        run_tasks("Drawing the plots", source.tiles(), draw_in, threads)
    # Summed in a fixed order, so that no weight depends on the threads.
    totals = np.sum([areas[tile] for tile in sorted(areas)], axis=0).tolist()
    return [one._replace(area_ha=area) for one, area in zip(drawn, totals, strict=True)]


def share_out(
    drawn: list[draw.Candidates],
    breaks: Floats,
    count: int,
    pilot: size.Pilot | None,
    settings: PlanSettings,
) -> list[tuple[Stratum, draw.Candidates]]:
    """`drawn` is as `draw_pixels` gives it. Strata with no area are dropped."""
    errors = np.ones(len(breaks) + 1)
    if settings.allocation == "optimal" and pilot and pilot.error:
        errors = pilot.errors_by(breaks) / pilot.error
    names = [*band_names([float(f"{one:.4g}") for one in breaks]), NOT_FOREST]
    areas = np.array([one.area_ha for one in drawn])
    kept = np.flatnonzero(areas)
    if count < (fewest := size.FEWEST_IN_STRATUM * len(kept)):
        raise SettingError(f"{len(kept)} strata need at least {fewest} plots. Raise --count.")
    counts = size.allocate(count, (areas * np.append(errors, size.OUTSIDE_MASK))[kept]).tolist()
    strata = []
    for label, (at, plots) in enumerate(zip(kept, counts, strict=True), start=1):
        own = drawn[at]
        if len(own.keys) < plots:
            raise SettingError(
                f"The stratum '{names[at]}' has only {counted(len(own.keys), 'pixel')} for its "
                f"{plots:,} plots. Ask for fewer plots, or give other --breaks."
            )
        reserves = min(most_drawn(plots, settings), len(own.keys)) - plots
        strata.append(
            (Stratum(label, names[at], own.area_ha, plots, own.area_ha / plots, reserves), own)
        )
    return strata


def plot_tables(
    strata: list[tuple[Stratum, draw.Candidates]], grid: Grid
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The plots, and their reserves in the order of their use. Each lies at a pixel's centre."""
    tables: tuple[list[pd.DataFrame], list[pd.DataFrame]] = [], []
    digits = len(str(max(stratum.plots for stratum, _ in strata)))
    for stratum, pixels in strata:
        parts = slice(stratum.plots), slice(stratum.plots, stratum.plots + stratum.reserves)
        for table, part, letter in zip(tables, parts, "PR", strict=True):
            lon, lat = grid.lonlat(pixels.rows[part] + 0.5, pixels.cols[part] + 0.5)
            ids = [f"{letter}{stratum.stratum}_{n + 1:0{digits}}" for n in range(len(lon))]
            place = {"lon": ((lon + 180) % 360 - 180).round(7), "lat": lat.round(7)}
            design = {"stratum": stratum.stratum, "weight": stratum.weight}
            table.append(pd.DataFrame({"plot_id": pd.array(ids, "str")} | place | design))
    return pd.concat(tables[0], ignore_index=True), pd.concat(tables[1], ignore_index=True)
