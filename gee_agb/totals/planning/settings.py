"""Settings of `plan`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting

MOST_PLOTS = 100_000


@dataclass(frozen=True)
class PlanSettings:
    precision: float | None = setting(
        None, "The wanted half-width of the total's interval.", metavar="PERCENT", gt=0, le=100
    )
    count: int | None = setting(None, "Or the number of plots to draw.", ge=2, le=MOST_PLOTS)
    confidence: float = setting(
        95.0, "The level of that interval.", metavar="PERCENT", ge=50, lt=100
    )
    assurance: float = setting(
        80.0, "The chance that the survey reaches that precision.", metavar="PERCENT", ge=50, lt=100
    )
    rmse: float | None = setting(
        None, "The map's error at a plot, if there is no --plots or --model to show it.", gt=0
    )
    population: Literal["forest", "land"] = setting(
        "forest", "Draw plots in the mask's forest, or in all land, to count what the mask misses."
    )
    map_strata: int = setting(4, "Strata of equal area, by the map's value.", ge=1, le=20)
    breaks: tuple[float, ...] = setting((), "Or the map's values at which the strata part.")
    allocation: Literal["proportional", "optimal"] = setting(
        "proportional",
        "Share the plots among the strata by their areas, or also by the map's error in each.",
    )
    reserves: float = setting(
        20.0,
        "Spare plots for each stratum, as a share of its plots.",
        metavar="PERCENT",
        ge=0,
        le=200,
    )
    seed: int = setting(0, "The same seed draws the same plots.", ge=0)
