"""What the sample of pixels beside a map tells: other masks, applicability and balance."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gee_agb.errors import OutputError
from gee_agb.mapping.manifest import sample_path
from gee_agb.models.model import Model
from gee_agb.models.stored import Flags, Floats, Pixels
from gee_agb.plots.writing import unguard
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.result import FeatureBalance, Figures, OtherMask, Outside
from gee_agb.totals.sums import MapValues

OTHER_MASK = "in_forest by "
FEWEST_PIXELS = 20


def read_sample(source: MapFile) -> pd.DataFrame | None:
    path = sample_path(source.path)
    if source.manifest is None or not path.exists():
        return None
    try:
        frame = pd.read_csv(path, dtype=float).rename(columns=unguard)
    except ValueError:
        raise _damaged(path) from None
    needed = {"lon", "lat", *source.manifest.stack.features}
    if (
        frame.empty
        or needed - set(frame)
        or (source.facts and source.facts.mask and "in_forest" not in frame)
    ):
        raise _damaged(path)
    return frame


def _damaged(path: Path) -> OutputError:
    return OutputError(f"{path} is damaged, or is another map's. Delete it, or make the map again.")


@dataclass(frozen=True, eq=False)
class RegionSample:
    """Every pixel had the same chance, so each is weighted by its true area."""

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
        area, total = accounting.stocked_ha(sums), of_map.area_ha * (of_map.mean or 0)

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

    def outside(self, model: Model, adds_up: bool) -> Outside:
        from gee_agb.models.applicability import Applicability

        area = Applicability(model)
        beyond = area.index(self.features[:, self.usable]) > area.threshold
        weights = self.weights[self.usable]
        amounts = weights * self.pixels.values[self.usable]
        has_share = adds_up and amounts.min() >= 0 and amounts.any()
        return Outside(
            threshold=area.threshold,
            pixels=len(beyond),
            area_share=float(np.average(beyond, weights=weights)),
            total_share=float(np.average(beyond, weights=amounts)) if has_share else None,
        )

    def balance(self, model: Model, compared: Flags) -> tuple[FeatureBalance, ...]:
        """The `compared` training rows beside the map, the most important feature first."""
        weights, rows = self.weights[self.usable], []

        def compare(name: str, plots: Floats, region: Floats) -> None:
            mean, own = np.average(region, weights=weights), plots[compared].mean()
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
