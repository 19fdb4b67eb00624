"""How often the 95% intervals of `change`, and of surveys drawn by `plan`, hold the truth.

The landscape and its maps are simulated once. Each survey then goes, in memory, through the code
that draws plots and estimates from them.
"""

import argparse
import itertools

import numpy as np

from gee_agb.geo.grid import Window
from gee_agb.steps.simulation import Landscape
from gee_agb.totals.change.estimator import between, remeasured
from gee_agb.totals.estimator import Assisted, Mean, SurveyDesign, regression
from gee_agb.totals.planning import draw
from gee_agb.totals.planning import plan as planning
from gee_agb.totals.planning.settings import PlanSettings
from gee_agb.totals.planning.size import Pilot

PLOTS = 150
MEASUREMENT_ERROR = 0.05
LASTING_ERROR = 25  # Mg/ha that the maps get wrong at a place in both years
SHARED = {"All remeasured": PLOTS, "Half remeasured": PLOTS // 2, "Independent": 0}


def saturating_maps(truth: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """A map for each row of `truth`. They see clearing well, and growth in dense forest poorly."""
    lasting = random.normal(0, LASTING_ERROR, truth.shape[1]) * (truth > 0)
    signal = 190 * (1 - np.exp(-truth / 120))
    return np.maximum(signal + lasting + random.normal(0, noise, truth.shape), 0)


def measured(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return truth * random.normal(1, MEASUREMENT_ERROR, truth.shape)


def simple(clusters: np.ndarray) -> SurveyDesign:
    return SurveyDesign(np.zeros(len(clusters), int), clusters)


def covered(estimates: list[Mean], truth: float) -> str:
    return f"{np.mean([abs(one.value - truth) <= one.half_width() for one in estimates]):.1%}"


def change_row(
    truth: np.ndarray, maps: np.ndarray, shared: int, surveys: int, random: np.random.Generator
) -> list[str]:
    means, variance = tuple(maps.mean(axis=1)), float(np.var(maps[1] - maps[0]))
    visits = np.array([np.arange(PLOTS), np.arange(PLOTS) + PLOTS - shared])
    designs, with_maps, alone = [simple(one) for one in visits], [], []
    for _ in range(surveys):
        pixels = random.choice(truth.shape[1], 2 * PLOTS, replace=False)[visits]
        y = measured(np.take_along_axis(truth, pixels, 1), random)
        x = np.take_along_axis(maps, pixels, 1)
        if shared == PLOTS:
            assisted = remeasured(designs[0], y[1] - y[0], x[1] - x[0], variance)
            with_maps.append(assisted.mean(means[1] - means[0]))
            alone.append(designs[0].mean(y[1] - y[0]))
        else:
            dates = list(zip(designs, y, x, strict=True))
            with_maps.append(between(*(regression(*date) for date in dates), means))
            alone.append(between(*(Assisted(*date, slope=0) for date in dates), means))
    true = float(np.mean(truth[1] - truth[0]))
    widths = [np.mean([one.half_width() for one in found]) for found in (with_maps, alone)]
    return [covered(with_maps, true), f"{widths[0]:.1f}", covered(alone, true), f"{widths[1]:.1f}"]


def plan_row(
    truth: np.ndarray, values: np.ndarray, pilots: int, settings: PlanSettings, surveys: int
) -> list[str]:
    random, estimates, counts = np.random.default_rng(pilots), [], []
    row, areas = Window(0, 0, 1, len(values)), np.ones(len(values))
    for seed in range(surveys):
        seen = random.choice(len(values), pilots, replace=False)
        fit = regression(simple(seen), measured(truth[seen], random), values[seen])
        pilot = Pilot.of(fit, values.mean())
        count = planning.survey_size(pilot, 1, settings).count
        breaks = planning.strata_breaks(values, count, settings)
        drawn = draw.candidates(
            np.digitize(values, breaks), areas, row, len(breaks) + 2, count, seed
        )
        strata = planning.share_out(drawn, breaks, count, pilot, settings)
        pixels = np.concatenate([own.cols[: stratum.plots] for stratum, own in strata])
        at = np.repeat(range(len(strata)), [stratum.plots for stratum, _ in strata])
        weights = np.array([stratum.weight for stratum, _ in strata])[at]
        design = SurveyDesign(at, pixels, None, weights)
        assisted = regression(design, measured(truth[pixels], random), values[pixels])
        estimates.append(assisted.mean(values.mean()))
        counts.append(count)
    reached = np.mean(
        [100 * one.half_width() / one.value <= settings.precision for one in estimates]
    )
    return [f"{np.median(counts):.0f}", covered(estimates, truth.mean()), f"{reached:.0%}"]


def show(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main(surveys: int) -> None:
    land, random = Landscape.simulate(240, seed=3, reach=0.6), np.random.default_rng(0)
    forest = land.forest_type > 0
    show("Plots", "Cleared", "Noise", "Covered", "Half-width", "Plots alone", "Half-width")
    for name, cleared, noise in itertools.product(SHARED, (0.02, 0.05), (8, 30)):
        truth = np.array([land.agb_mg_ha[forest], land.later(5, cleared).agb_mg_ha[forest]])
        maps = saturating_maps(truth, noise, random)
        show(name, f"{cleared:.0%}", noise, *change_row(truth, maps, SHARED[name], surveys, random))

    values = saturating_maps(truth, 8, random)[0]
    print(f"\nThe map's R² is {np.corrcoef(values, truth[0])[0, 1] ** 2:.2f}.\n")
    show("Precision", "Earlier plots", "Allocation", "Plots drawn", "Covered", "Reached it")
    for precision, pilots, how in itertools.product(
        (5, 10), (30, 150), ("proportional", "optimal")
    ):
        settings = PlanSettings(precision=precision, allocation=how)
        show(f"±{precision}%", pilots, how, *plan_row(truth[0], values, pilots, settings, surveys))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=1000)
    main(parser.parse_args().surveys)
