"""Settings of `plan`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting

MOST_PLOTS = 100_000


@dataclass(frozen=True)
class PlanSettings:
    precision: float | None = setting(
        None,
        "The half-width that you want for the total's confidence interval, in per cent of the "
        "total.",
        metavar="PERCENT",
        gt=0,
        le=100,
    )
    count: int | None = setting(
        None, "The number of plots to draw, in place of --precision.", ge=2, le=MOST_PLOTS
    )
    confidence: float = setting(
        95.0, "The confidence level of the total's interval.", metavar="PERCENT", ge=50, lt=100
    )
    assurance: float = setting(
        80.0,
        "The chance that the survey reaches the wanted precision.",
        metavar="PERCENT",
        ge=50,
        lt=100,
    )
    rmse: float | None = setting(
        None, "The map's RMSE at a plot, if you give no --plots or --model.", gt=0
    )
    population: Literal["forest", "land"] = setting(
        "forest",
        "Draw plots only inside the forest mask, or on all land to count trees outside it.",
    )
    map_strata: int = setting(
        4, "The number of equal-area strata, by the map's value.", ge=1, le=20
    )
    breaks: tuple[float, ...] = setting((), "Your own limits between the strata, as map values.")
    allocation: Literal["proportional", "optimal"] = setting(
        "proportional",
        "Allocate plots to strata by area (proportional), or also by the map's error (optimal).",
    )
    reserves: float = setting(
        20.0,
        "Spare plots for each stratum, as a share of its plots.",
        metavar="PERCENT",
        ge=0,
        le=200,
    )
    seed: int = setting(0, "The random seed. The same seed draws the same plots.", ge=0)
