"""What a map's model and its sample of pixels say about the total."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gee_agb.errors import OutputError, SettingError
from gee_agb.geo.grid import Indices, Pixels
from gee_agb.mapping.manifest import SAMPLE_PIXELS, UNLIKE_PLOTS, sample_path, to_read
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.fitted import Submodel
from gee_agb.models.model import Model
from gee_agb.models.predictors import Lookup
from gee_agb.parallel import run_tasks
from gee_agb.tables.write import unguard
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.result import FeatureBalance, Figures, OtherMask, Outside
from gee_agb.totals.sums import MapValues

OTHER_MASK = "in_forest by "
MOST_UNLIKE = 0.15  # of an unmasked map's sum; a random sample of plots leaves a few per cent
FEWEST_PIXELS = 20

DRAWS, FEWER_DRAWS, MANY_ROWS = 200, 50, 2000
# A forest's mean over a region settles with far fewer trees than its pixels do. What is left of
# its noise can only widen the error.
FOREST_TREES = 16
FORESTS = ("rf", "extratrees")


def read_pixel_sample(source: MapFile) -> pd.DataFrame | None:
    if source.manifest is None or not (path := to_read(source.path, sample_path)).exists():
        return None
    try:
        frame = pd.read_csv(path, dtype=float).rename(columns=unguard)
    except ValueError:
        raise _damaged(path) from None
    needed = {"lon", "lat", *source.manifest.stack.features}
    if (
        len(frame) != len(source.manifest.stack.region_mask().sample(SAMPLE_PIXELS, seed=1)[0])
        or frame[["lon", "lat"]].isna().any(axis=None)
        or not path.read_bytes().endswith(b"\n")
        or needed - set(frame)
        or (source.facts and source.facts.mask and "in_forest" not in frame)
    ):
        raise _damaged(path)
    return frame


def _damaged(path: Path) -> OutputError:
    return OutputError(
        f"{path} is damaged, or belongs to another map. Delete it, or make the map again."
    )


@dataclass(frozen=True, eq=False)
class PixelSample:
    """A map's random sample of pixels. Each had the same chance, so its weight is its area."""

    frame: pd.DataFrame
    pixels: MapValues
    weights: Floats
    model: Model | None  # which predicts what totals count, without distribution matching

    @cached_property
    def features(self) -> Pixels:
        assert self.model
        return self.frame[list(self.model.features)].to_numpy(np.float32).T

    @cached_property
    def usable(self) -> Flags:
        """Pixels of the map that have all their features."""
        return self.pixels.is_mapped & np.isfinite(self.features).all(axis=0)

    def predict(self, model: Model, which: Flags) -> Pixels:
        place = self.frame.loc[which, ["lon", "lat"]].to_numpy().T
        return model.predict_pixels(self.features[:, which], *place)

    def gap_share(self) -> float:
        """How much of what is blank in a map with no status band is forest."""
        blank = self.pixels.is_non_forest
        forest = self._inside("in_forest")
        return float(np.average(forest[blank], weights=self.weights[blank])) if blank.any() else 0.0

    def refuse_unmasked(self) -> None:
        """A model of forest plots gives fields and towns a forest's stock."""
        mapped = self.pixels.is_mapped
        if UNLIKE_PLOTS not in self.frame or mapped.sum() < FEWEST_PIXELS:
            return
        amounts = np.abs(self.weights * self.pixels.values)[mapped]
        unlike = amounts[self._inside(UNLIKE_PLOTS)[mapped]].sum()
        if unlike > MOST_UNLIKE * amounts.sum():
            raise SettingError(
                f"This map has no forest mask, and {unlike / amounts.sum():.0%} of its sum lies on "
                "land that is unlike any plot. If that land is not forest, the total would be too "
                "high. Give a forest mask with --mask FILE. To sum all the land, give --mask none."
            )

    def other_masks(
        self, sums: Floats, of_map: Figures, accounting: Accounting
    ) -> tuple[OtherMask, ...]:
        """The map's own area and total, plus those of the pixels on which the masks differ."""
        names = [name for name in self.frame if name.startswith(OTHER_MASK)]
        if not names:
            return ()
        in_own = self._inside("in_forest") if accounting.is_masked else self.pixels.is_mapped
        values = self.pixels.values.astype(float)
        if self.model:
            unmapped = ~self.pixels.is_mapped & np.isfinite(self.features).all(axis=0)
            values[unmapped] = self.predict(self.model, unmapped) * accounting.quantity.factor
        values = np.nan_to_num(values, nan=accounting.region_mean)
        region_ha, shares = of_map.ledger.region_ha, self.weights / self.weights.sum()
        area, total = accounting.stocked_ha(sums), accounting.area_ha(sums) * (of_map.mean or 0)

        def over_region(per_ha: Floats) -> tuple[float, float]:
            """A sum over the region, and its standard error."""
            mean = shares @ per_ha
            error = np.linalg.norm(shares * (per_ha - mean))
            return float(region_ha * mean), float(region_ha * error)

        masks = []
        for name in names:
            change = self._inside(name).astype(float) - in_own
            (more_area, area_error), (more, error) = map(over_region, (change, change * values))
            other = max(total + more, 0.0) if total > 0 else total + more
            masks.append(
                OtherMask(
                    name=name.removeprefix(OTHER_MASK),
                    area_ha=max(area + more_area, 0.0),
                    area_standard_error=area_error,
                    total=accounting.total(other),
                    standard_error=accounting.total(error),
                    ratio=accounting.total(other / total) if total else None,
                )
            )
        return tuple(masks)

    def outside(self, model: Model, adds_up: bool) -> tuple[Outside, pd.DataFrame]:
        """The shares outside the area of applicability, and whether each pixel is."""
        from gee_agb.models.applicability import Applicability

        area = Applicability(model)
        beyond = area.index(self.features[:, self.usable]) > area.threshold
        weights = self.weights[self.usable]
        amounts = weights * self.pixels.values[self.usable]
        has_share = adds_up and amounts.min() >= 0 and amounts.any()
        shares = Outside(
            threshold=area.threshold,
            pixels=len(beyond),
            area_share=float(np.average(beyond, weights=weights)),
            total_share=float(np.average(beyond, weights=amounts)) if has_share else None,
        )
        return shares, self.frame.loc[self.usable, ["lon", "lat"]].assign(is_outside=beyond)

    def balance(self, model: Model, plot_weights: Floats) -> tuple[FeatureBalance, ...]:
        """Each feature's mean in the training rows and on the map, most important first."""
        weights, rows = self.weights[self.usable], []

        def compare(name: str, plots: Floats, region: Floats) -> None:
            mean, own = np.average(region, weights=weights), np.average(plots, weights=plot_weights)
            spread = np.average((region - mean) ** 2, weights=weights) ** 0.5 or plots.std()
            beyond = np.average((region < plots.min()) | (region > plots.max()), weights=weights)
            shift = (own - mean) / spread if spread else 0.0
            rows.append(FeatureBalance(name, *map(float, (own, mean, shift, beyond))))

        for name in sorted(model.features, key=lambda name: -model.importance.get(name, 0)):
            at = model.features.index(name)
            plots, region = (
                model.values[at].astype(float),
                self.features[at, self.usable].astype(float),
            )
            if name not in model.classes:
                compare(name, plots, region)
                continue
            for code in np.union1d(plots, region):
                compare(f"{name}={code:g}", 1.0 * (plots == code), 1.0 * (region == code))
        return tuple(rows)

    def _inside(self, mask: str) -> Flags:
        return np.asarray(self.frame[mask] > 0)


def usual_draws(model: Model) -> int:
    return DRAWS if len(model.plot_ids) <= MANY_ROWS else FEWER_DRAWS


def mean_standard_error(
    model: Model, cluster: Indices, region: PixelSample, draws: int, threads: int
) -> float:
    """The bootstrap error of the map's mean. The rows of one cluster are drawn together.

    Footprints are calibrated again in each draw, so they cannot hide how few the plots are.
    """
    _, group = np.unique(cluster, return_inverse=True)
    seed, has_plots = int(model.settings.get("seed", 0)), np.bincount(group, model.plots["is_plot"])
    pools = [pool for pool in map(np.flatnonzero, (has_plots, has_plots == 0)) if len(pool)]
    light, weights = _with_small_forests(model), region.weights[region.usable]
    light = light.model_copy(update={"footprint_factor": model.footprint_factor or 1.0})

    def mean_of_draw(draw: int) -> float:
        random = np.random.default_rng([seed, draw])
        drawn = np.concatenate([random.choice(pool, len(pool)) for pool in pools])
        rows = np.repeat(np.arange(len(group)), np.bincount(drawn, minlength=len(has_plots))[group])
        predicted = region.predict(light.refit(rows, draw), region.usable)
        return float(np.average(predicted, weights=weights))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "lbfgs failed to converge|Solver terminated early")
        first = mean_of_draw(0)  # loads the libraries, whose thread pools can then be limited
        with threadpool_limits(1):
            rest = run_tasks("Refitting to resampled plots", range(1, draws), mean_of_draw, threads)
    return float(np.std([first, *rest], ddof=1))


def _with_small_forests(model: Model) -> Model:
    def smaller(family: str, parameters: Any) -> Any:
        if family in ("blend", "narrow"):
            return {name: smaller(name, own) for name, own in parameters.items()}
        if family in FORESTS:
            return parameters | {"trees": min(parameters["trees"], FOREST_TREES)}
        return parameters

    def lighter(part: Submodel) -> Submodel:
        return part.model_copy(update={"parameters": smaller(model.family, part.parameters)})

    fitted = model.fitted
    own = tuple(
        one.model_copy(update={"submodel": lighter(one.submodel)}) for one in fitted.by_stratum
    )
    fitted = fitted.model_copy(update={"pooled": lighter(fitted.pooled), "by_stratum": own})
    return model.model_copy(update={"fitted": fitted})


def without_matching(model: Model) -> Model:
    if model.fitted.matching is None:
        return model
    return model.model_copy(update={"fitted": model.fitted.model_copy(update={"matching": None})})


def inverse_matching(model: Model, pixels: pd.DataFrame | None) -> Lookup | None:
    """The curve that undoes the model's distribution matching, if it has any.

    The matching curve is flat beyond the plots' range, so only the sample of pixels can tell
    what those at either end had been, on average.
    """
    matching, features = model.fitted.matching, list(model.features)
    if matching is None:
        return None
    if pixels is not None:
        pixels = pixels[pixels["in_forest"] > 0] if "in_forest" in pixels else pixels
        pixels = pixels.dropna(subset=features)
    if pixels is None or len(pixels) < FEWEST_PIXELS:
        return Lookup.through(matching.y, matching.x)
    place = pixels["lon"], pixels["lat"]
    plain = without_matching(model).predict_pixels(pixels[features].to_numpy().T, *place)
    return Lookup.through(matching(plain), plain.astype(float))
