"""How often the 95% intervals of `totals` hold the known total of a simulated landscape.

Every survey draws new plots, measures them with error and fits a new model. To be quick it runs in
memory, through the code that `train` and `totals` use for clusters, folds, fits, estimators, the
budget and zones. It is not told which plots form a tract.
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from gee_agb.geo.grid import pixel_areas_ha
from gee_agb.kernels.run_sums import COLUMNS, NON_FOREST_HA, PREDICTED_HA, TOTAL
from gee_agb.mapping.manifest import Status
from gee_agb.models import procedure
from gee_agb.models.arrays import place_of
from gee_agb.models.data import TrainingData
from gee_agb.models.scheme import random_folds
from gee_agb.models.settings import ForestSettings, TrainSettings
from gee_agb.plots.design import WEIGHT, with_design
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.years import YEAR
from gee_agb.progress import progress
from gee_agb.steps.simulation import Landscape
from gee_agb.tables.units import BIOMASS, quantity_in
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.correction import budget_of, inferred
from gee_agb.totals.dates import growth_factors
from gee_agb.totals.estimator import difference, regression
from gee_agb.totals.forest_area import area_from_points
from gee_agb.totals.plot_sample import PlotSample
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues
from gee_agb.totals.survey import survey_of
from gee_agb.totals.zone_figures import Corrected, corrected_zones

SIDE, PLOTS = 240, 150
FEATURES = ("greenness", "radar", "elevation", "noise")
MEASUREMENT_ERROR = 0.1
TRACT = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])  # in pixels
MAP_YEAR, PLOT_YEAR = 2020, 2016
SHARED = TotalsSettings(design="random", growth=2, growth_error=0.5, carbon_fraction_error=0.02)
EQUATION_ERROR = 4  # per cent

Random = np.random.Generator


def forest_pixels(patchiness: float = 0.2) -> pd.DataFrame:
    """A row for each pixel of forest.

    Stands differ in ways that the imagery does not show, and by a skewed amount. `patchiness` is
    the part of that which neighbours share.
    """
    land, random = Landscape.simulate(SIDE, reach=0.6), np.random.default_rng(0)
    agb, white = land.agb_mg_ha, random.normal(size=(5, SIDE, SIDE))
    patches = gaussian_filter(white[0], 5, mode="wrap")
    unseen = patchiness * patches / patches.std() + (0.31**2 - patchiness**2) ** 0.5 * white[1]
    rows, cols = np.indices(agb.shape)
    lon, lat = land.grid.lonlat(rows + 0.5, cols + 0.5)
    layers = {
        "greenness": np.float32(1 - np.exp(-agb / 110) + 0.07 * white[2]),
        "radar": np.float32(np.sqrt(agb) + 2.5 * white[3]),
        "elevation": np.float32(land.elevation),
        "noise": np.float32(white[4]),
        "truth": agb * np.exp(unseen),
        "area_ha": pixel_areas_ha(land.grid, land.grid.window),
        "type": land.forest_type.astype(int) - 1,
        "zone": rows * 4 // SIDE * 4 + cols * 4 // SIDE,
        "row": rows,
        "col": cols,
        "lon": lon,
        "lat": lat,
    }
    return pd.DataFrame({name: one[land.forest_type > 0] for name, one in layers.items()})


def simple(pixels: pd.DataFrame, random: Random) -> pd.DataFrame:
    return pixels.sample(PLOTS, random_state=random)


def equal_in_each_type(pixels: pd.DataFrame, random: Random) -> pd.DataFrame:
    return pixels.groupby("type").sample(PLOTS // 3, random_state=random)


def in_tracts(pixels: pd.DataFrame, random: Random) -> pd.DataFrame:
    """Tracts fall anywhere, and those of their plots that lie in forest are measured."""
    number = np.full((SIDE + 4, SIDE + 4), -1)
    number[pixels["row"] + 2, pixels["col"] + 2] = np.arange(len(pixels))
    corners = random.integers(SIDE + 2, size=(round(PLOTS / 4 * SIDE**2 / len(pixels)), 1, 2))
    drawn = number[*(corners + TRACT).reshape(-1, 2).T]
    return pixels.iloc[drawn[drawn >= 0]]


def denser_where_rich(pixels: pd.DataFrame, random: Random) -> pd.DataFrame:
    """The richest 30% of the forest is three times as likely to be drawn."""
    chance = np.where(pixels["truth"] > pixels["truth"].quantile(0.7), 3.0, 1.0)
    drawn = random.choice(len(pixels), PLOTS, p=chance / chance.sum())
    return pixels.iloc[drawn].assign(**{WEIGHT: 1 / chance[drawn]})


def measured(plots: pd.DataFrame, random: Random, error: float = MEASUREMENT_ERROR) -> pd.DataFrame:
    values = plots["truth"] * random.normal(1, error, len(plots)).clip(0)
    return plots.assign(plot_id=np.arange(len(plots)).astype(str), **{BIOMASS: values})


@dataclass(frozen=True, eq=False)
class Trial:
    """One kind of survey of one forest."""

    pixels: pd.DataFrame
    draw: Callable[[pd.DataFrame, Random], pd.DataFrame] = simple
    strata: str | None = None
    other_map: np.ndarray | None = None  # else a model is fitted to each survey
    has_zones: bool = False
    has_shared_errors: bool = False
    model: str = "linear"

    @cached_property
    def _features(self) -> dict[str, np.ndarray]:
        return {name: self.pixels[name].to_numpy() for name in FEATURES}

    def fitted(self, data: TrainingData) -> procedure.Fitted:
        forest = ForestSettings(trees=100, min_leaf=3, features_per_split=2)
        candidate = procedure.Candidate(self.model, self.model)
        return procedure.run(data, [candidate], TrainSettings(rf=forest), []).fits[self.model]

    def map_of(self, data: TrainingData) -> np.ndarray:
        return self.fitted(data).predict(self._features, np.empty((len(self.pixels), 0)))

    def held_out(self, data: TrainingData) -> np.ndarray:
        fold, predicted = random_folds(data, 5, 0).folds[0], np.empty(len(data))
        for number in np.unique(fold):
            train, test = (
                data.take(np.flatnonzero(one)) for one in (fold != number, fold == number)
            )
            predicted[fold == number] = self.fitted(train).predict(test.features, test.place)
        return predicted

    def sums(self, values: np.ndarray, label: np.ndarray) -> np.ndarray:
        """A row of sums for each label, as a pass over a map gives them."""
        area, sums = self.pixels["area_ha"].to_numpy(), np.zeros((label.max() + 1, COLUMNS))
        sums[:, PREDICTED_HA] = np.bincount(label, area)
        sums[:, TOTAL] = np.bincount(label, area * values)
        return sums

    def survey(self, random: Random) -> dict[str, float]:
        plots, settings = measured(self.draw(self.pixels, random), random), SHARED
        whole = np.zeros(len(self.pixels), int)
        true_total = self.sums(self.pixels["truth"].to_numpy(), whole)[0, TOTAL]
        area, rest_ha, mask_ha = None, 0.0, self.pixels["area_ha"].sum()
        if self.has_shared_errors:
            plots, area, rest_ha, true_total = with_shared_errors(
                plots, mask_ha, true_total, random
            )
        else:
            settings = TotalsSettings(design="random")

        survey = survey_of(plots, plots[BIOMASS].to_numpy(), BIOMASS, "Mg/ha", settings)
        rows = np.arange(len(plots))
        design = survey.design(rows)
        if self.strata:
            areas = np.bincount(self.pixels[self.strata], self.pixels["area_ha"])
            design = survey.design(rows, plots[self.strata].to_numpy(), areas)
        observed = survey.observed * growth_factors(survey.years, (MAP_YEAR,) * 2, settings)
        if self.other_map is None:
            data = training_data(plots, survey.cluster)
            values, assisted = self.map_of(data), difference(design, observed, self.held_out(data))
        else:
            values = self.other_map
            assisted = regression(design, observed, values[plots.index])

        sums = self.sums(values, whole)[0]
        sums[NON_FOREST_HA] = rest_ha
        rules = Accounting(quantity_in("Mg/ha"), settings, True, 0.0, float(values.mean()))
        budget = budget_of(survey, rows, design.weights, area, (MAP_YEAR,) * 2, rules)
        rules = replace(rules, budget=budget, area_factor=area.area_ha / mask_ha if area else 1)
        of_map = rules.of_map("All", sums)
        found, about, sampled = inferred(of_map, assisted, "difference", survey, {}, rules)
        fraction = random.normal(settings.carbon_fraction, settings.carbon_fraction_error or 0)
        result = {
            "total": found.total,
            "r2": 1 - assisted.residuals.var() / observed.var(),
            "plots": len(plots),
            "clusters": about.clusters,
            "error": found.total / true_total - 1,
            "variance": (found.standard_error / true_total) ** 2,
            "covered": found.lower <= true_total <= found.upper,
            "by_sampling": abs(found.total - true_total) <= sampled.half_width() * found.area_ha,
            "carbon": found.carbon_lower <= true_total * fraction <= found.carbon_upper,
        }
        if self.has_zones:
            nowhere = np.zeros(len(plots), bool)
            region = Corrected(found, PlotSample(rows, design, nowhere, nowhere, {}), assisted)
            result |= self._zones(plots, values, region, rules)
        return result

    def _zones(
        self, plots: pd.DataFrame, values: np.ndarray, region: Corrected, rules: Accounting
    ) -> dict[str, float]:
        label = self.pixels["zone"].to_numpy()
        bare = [rules.of_map("", sums) for sums in self.sums(values, label)]
        members = [np.flatnonzero(plots["zone"] == zone) for zone in range(len(bare))]
        zones, _ = corrected_zones(bare, members, region, rules)
        truths = self.sums(self.pixels["truth"].to_numpy(), label)[:, TOTAL]

        def squared_error(rows: list) -> float:
            return float(np.mean((np.array([row.total for row in rows]) / truths - 1) ** 2))

        covered = {
            f"zone {at}": zone.lower is not None and zone.lower <= truth <= zone.upper
            for at, (zone, truth) in enumerate(zip(zones, truths, strict=True))
        }
        return covered | {"ours": squared_error(zones), "bare": squared_error(bare)}


def training_data(
    rows: pd.DataFrame, clusters: np.ndarray, plots: int | None = None
) -> TrainingData:
    """Rows after the first so many `plots` are footprints."""
    features = {name: rows[name].to_numpy() for name in FEATURES}
    place, is_plot = place_of(rows["lon"], rows["lat"]), np.arange(len(rows)) < (plots or len(rows))
    return TrainingData(features, FEATURES, rows[BIOMASS].to_numpy(), place, clusters, is_plot)


def with_shared_errors(plots: pd.DataFrame, mask_ha: float, true_total: float, random: Random):
    """Plots that are four years old and were worked out by an equation with an error of its own.

    A tenth of the mask is not forest, and a twentieth of the other land is. Neither can be seen in
    the imagery. The equation's error and the rate of growth are drawn anew for each survey.
    """
    rate = random.normal(SHARED.growth, SHARED.growth_error) / 100
    factor = random.normal(1, EQUATION_ERROR / 100) / (1 + rate) ** (MAP_YEAR - PLOT_YEAR)
    plots = plots.assign(**{BIOMASS: plots[BIOMASS] * factor, YEAR: PLOT_YEAR})
    plots = with_design(plots, BIOMASS, PlotSettings(equation_error=EQUATION_ERROR))
    is_in, rest_ha = np.arange(400) < 250, mask_ha / 4
    status = np.float32(np.where(is_in, Status.PREDICTED, Status.NON_FOREST))
    is_forest = random.random(len(is_in)) < np.where(is_in, 0.9, 0.05)
    area = area_from_points(is_forest, MapValues(status, status, status, True), mask_ha, rest_ha)
    return plots, area, rest_ha, true_total * (0.9 + 0.05 * rest_ha / mask_ha)


def trials(model: str) -> dict[str, Trial]:
    pixels = forest_pixels()
    part = pixels[pixels["col"] < pixels["col"].quantile(0.45 * SIDE**2 / len(pixels))]
    saturating = (10 + 190 * pixels["greenness"].clip(0) * 0.8).to_numpy(float)
    found = {
        "Simple random": Trial(pixels, has_zones=True),
        "Stratified": Trial(pixels, equal_in_each_type, strata="type"),
        "Tracts of four": Trial(pixels, in_tracts),
        "Unequal weights": Trial(pixels, denser_where_rich),
        "Forest in 45% of the grid": Trial(part),
        "A biased map from elsewhere": Trial(pixels, other_map=saturating, has_zones=True),
        "The full budget": Trial(pixels, has_shared_errors=True),
        "Simple random, errors with no pattern": Trial(forest_pixels(0), has_zones=True),
        "Two zones": Trial(pixels.assign(zone=pixels["zone"] // 8), has_zones=True),
        "Four zones": Trial(pixels.assign(zone=pixels["zone"] // 4), has_zones=True),
    }
    return {name: replace(trial, model=model) for name, trial in found.items()}


def repeated(name: str, count: int, work: Callable[[Random], dict[str, float]]) -> pd.DataFrame:
    results = []
    with progress(name, count) as advance:
        for seed in range(count):
            results.append(work(np.random.default_rng([seed, *name.encode()])))
            advance(1)
    return pd.DataFrame(results).astype(float)


def with_footprints(trial: Trial, random: Random) -> dict[str, float]:
    """How far 2,000 footprints move the map's sum from that of 60 plots alone."""
    plots = measured(trial.pixels.sample(60, random_state=random), random)
    shots = measured(trial.pixels.sample(2000, random_state=random), random, error=0.3)
    alone, moved = trial.map_of(training_data(plots, np.arange(60))).mean(), {}
    for scale in (0.75, 1, 1.25):
        rows = pd.concat([plots, shots.assign(**{BIOMASS: shots[BIOMASS] * scale})])
        pooled = trial.map_of(training_data(rows, np.arange(len(rows)), len(plots))).mean()
        moved[f"{scale - 1:+.0%}"] = pooled / alone - 1
    return moved


def print_table(rows: list[dict[str, str]]) -> None:
    print(f"| {' | '.join(rows[0])} |\n|---{'|--:' * (len(rows[0]) - 1)}|")
    print("".join(f"| {' | '.join(row.values())} |\n" for row in rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=1000)
    parser.add_argument("--model", default="linear")
    parser.add_argument("--only", default="", help="Run the trials whose name holds this text.")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gee_agb.progress").setLevel(logging.INFO)

    every, totals, zones = trials(options.model), [], []
    for name, trial in every.items():
        if options.only not in name:
            continue
        surveys = repeated(name, options.surveys, trial.survey)
        mean = surveys.mean()
        totals.append(
            {
                "Survey": name,
                "R²": f"{mean.r2:.2f}",
                "Plots": f"{mean.plots:.0f}",
                "Clusters": f"{mean.clusters:.0f}",
                "Covered": f"{mean.covered:.1%}",
                "Bias": f"{mean.error:+.2%}",
                "Variance, estimated / true": f"{mean.variance / surveys.error.var():.2f}",
            }
        )
        if trial.has_shared_errors:
            print(f"{name}: carbon {mean.carbon:.1%}, sampling alone {mean.by_sampling:.1%}.\n")
        if trial.has_zones:
            covered = mean.filter(like="zone ")
            zones.append(
                {
                    "Survey": name,
                    "Zones covered": f"{covered.mean():.1%}",
                    "The worst zone": f"{covered.min():.1%}",
                    "RMSE": f"{mean.ours**0.5:.2%}",
                    "RMSE of the bare map": f"{mean.bare**0.5:.2%}",
                }
            )
    for rows in filter(None, (totals, zones)):
        print_table(rows)
    if options.only in "Footprints":
        trial = every["Simple random"]
        moved = repeated(
            "Footprints", max(options.surveys // 5, 2), lambda one: with_footprints(trial, one)
        )
        print_table(
            [
                {
                    "Footprints read": name,
                    "The sum moves, on average": f"{shifts.mean():+.2%}",
                    "In either direction": f"{shifts.abs().mean():.2%}",
                }
                for name, shifts in moved.items()
            ]
        )


if __name__ == "__main__":
    main()
