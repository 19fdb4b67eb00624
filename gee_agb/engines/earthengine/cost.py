"""What a job may cost in EECU-hours: roughly, until the user's own exports have said.

The rates rest on one profile that a user of the service made, of a year of ten Sentinel-2 bands
with Cloud Score+. What that profile did not cover is marked as assumed.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gee_agb.errors import AgbError, OutputError
from gee_agb.features import layers as p
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.sensors import OPTICAL_BANDS
from gee_agb.features.stack import Stack
from gee_agb.files import home, staged
from gee_agb.progress import confirm

FREE_HOURS = 150  # a month, in the Community tier
LARGE_HOURS = FREE_HOURS / 10

# EECU-seconds for a km² of a year of imagery, read at 40 m. Radar is assumed to cost as optical.
SENTINEL_S, LANDSAT_S = 3.5, 1.0
FINER_LEVELS = ((20, 2.0), (40, 1.4))  # Sentinel's factor under so many metres; the first assumed
REQUEST_S = 15  # to open a year of Sentinel-2 scenes
PLACE_S = REQUEST_S / 3  # for a scattered pixel, which costs a request's opening at worst
PLACE_SIDE = 256  # pixels
READY_PIXEL_S = 3e-6  # for a band that needs no compositing; assumed
# The share of scenes that a limit on cloud keeps. A quarter have 80% or more; the rest is assumed.
LIMITS, SHARES_KEPT = (0, 80, 100), (0.3, 0.75, 1.0)

SPREAD, OWN_SPREAD = 3.0, 1.5  # the factor by which an estimate may be wrong


@dataclass(frozen=True)
class Cost:
    hours: float
    low: float
    high: float
    basis: str

    @property
    def is_large(self) -> bool:
        return self.hours >= LARGE_HOURS

    def as_dict(self) -> dict[str, Any]:
        return {
            "eecu_hours": self.hours,
            "eecu_hours_range": [self.low, self.high],
            "eecu_hours_basis": self.basis,
            "free_eecu_hours": FREE_HOURS,
        }

    @property
    def amount(self) -> str:
        hours, low, high = map(_rounded, (self.hours, self.low, self.high))
        amount = f"about {hours} EECU-hours ({low} to {high})"
        return amount if self.high >= 0.1 else "under 0.1 EECU-hours"

    def __str__(self) -> str:
        free = f"the free tier has {FREE_HOURS} a month"
        return f"Cost:    {self.amount}; {free}\n         {self.basis}"

    def ask_first(self) -> None:
        """Let someone at a terminal stop a large job."""
        question = f"This may cost {_rounded(self.hours)} EECU-hours. Start it?"
        if self.is_large and not confirm(question, unattended=True):
            raise AgbError(
                "The job was not started. To lower its cost, choose a smaller region or fewer "
                "dates."
            )


def _rounded(hours: float) -> str:
    return np.format_float_positional(hours, precision=2, fractional=False, trim="-")


class Work:
    """What computing a Stack's features reads."""

    def __init__(self, stack: Stack) -> None:
        steps = p.walk(Catalogue(stack).layers(stack.features))
        statistics = [step for step in steps if isinstance(step, p.OverScenes)]
        pixel_m = stack.grid.ground_size_m()[1]
        finer = next((factor for metres, factor in FINER_LEVELS if pixel_m < metres), 1.0)
        self._is_provisional, self._area_km2 = (
            stack.provisional,
            stack.region_mask().area_ha() / 100,
        )
        ready = sum(isinstance(step, p.Raster | p.Stored) for step in steps)
        self._seconds_a_km2 = ready * READY_PIXEL_S * 1e6 / pixel_m**2
        self._openings, sensors = 0.0, set()  # in years of Sentinel-2
        for name in sorted({step.series for step in statistics}):
            series = stack.series[name]
            inputs = p.walk(step for step in statistics if step.series == name)
            bands = {step.name for step in inputs if isinstance(step, p.SceneBand)}
            years = sum((last - first).days + 1 for first, last in series.periods) / 365
            if bands & {*OPTICAL_BANDS} and stack.recipe.max_cloud is not None:
                years *= float(np.interp(stack.recipe.max_cloud, LIMITS, SHARES_KEPT))
            is_landsat = series.sensor.startswith("landsat")
            rate = LANDSAT_S if is_landsat else SENTINEL_S
            # Half of the cost is assumed to go by the scene, and half by its bands.
            share = (1 + min(len(bands), 10) / 10) / 2
            self._seconds_a_km2 += years * rate * share * (1 if is_landsat else finer)
            self._openings += years * rate / SENTINEL_S
            sensors.add(series.sensor)
        self._kind = " and ".join(sorted(sensors)) or "ready layers"

    def of_raster(self, requests: int, places: int = 0, export: str | None = None) -> Cost:
        """The whole region in so many requests, and so many scattered pixels besides."""
        own = self._own_rate(export)
        seconds = self._seconds_a_km2 * self._area_km2 * (own or 1)
        basis = (
            f"This is based on the cost of your earlier exports of {self._kind}."
            if own
            else self._basis
        )
        if self._is_provisional:
            basis += (
                " It uses the area of the region's bounding box, because the outline is not yet "
                "known."
            )
        # An export's own rate already holds the opening of its scenes.
        opened = REQUEST_S * requests * (not (own and export)) + PLACE_S * places
        return _cost(seconds + self._openings * opened, OWN_SPREAD if own else SPREAD, basis)

    def of_sample(self, rows: np.ndarray, cols: np.ndarray) -> Cost:
        """These pixels. Those in one tile of the server's share its cost."""
        places = np.unique(np.array([rows, cols]) // PLACE_SIDE, axis=1).shape[1]
        ready = self._seconds_a_km2 * (not self._openings)  # as if a km² were read at each
        return _cost(places * (self._openings * PLACE_S + ready), SPREAD, self._basis)

    def remember(self, export: str, hours_in_all: float, share_done: float) -> None:
        """Keep what an export's finished blocks say that the whole of it costs."""
        expected = self._seconds_a_km2 * self._area_km2 * share_done
        noted = {"kind": self._kind, "reported": 3600 * hours_in_all * share_done}
        with suppress(OutputError), staged(cost_path(export)) as temporary:
            temporary.write_text(json.dumps(noted | {"expected": expected}), encoding="utf-8")

    @property
    def _basis(self) -> str:
        if not self._openings:
            return (
                "This is based on an assumed rate for ready-made layers. Textures and the model "
                "are not counted."
            )
        return "This is based on one user's measurements. Textures and the model are not counted."

    def _own_rate(self, export: str | None) -> float | None:
        """What the user's exports have cost, over what our rates expected of them."""
        is_known = export and cost_path(export).exists()
        paths = [cost_path(export)] if export and is_known else cost_path("*").parent.glob("*.json")
        reported = expected = 0.0
        for path in paths:
            with suppress(OSError, ValueError, KeyError):
                if (noted := json.loads(path.read_bytes()))["kind"] == self._kind:
                    reported, expected = reported + noted["reported"], expected + noted["expected"]
        return reported / expected if reported and expected else None


def cost_path(export: str) -> Path:
    return home() / "costs" / f"{export}.json"


def _cost(seconds: float, spread: float, basis: str) -> Cost:
    hours = seconds / 3600
    return Cost(hours, hours / spread, hours * spread, basis)
