"""The plots as a probability sample of a map: which of them count, and the means that they give.

The difference estimator is the map's mean plus the sample's mean held-out residual, so its error
is that of the mean residual. There is no finite-population correction: plots are measured with
error, and are a vanishing share of a region.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.geo.grid import Indices
from gee_agb.mapping.manifest import Manifest, Status
from gee_agb.models.arrays import Flags, Floats
from gee_agb.models.model import Model
from gee_agb.text import counted
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.sums import Sums, ZoneSums

CONFIDENCE = 0.95
EVERY_PLOT = slice(None)

# A true probability sample is this far from its population less than once in a million surveys.
IMPLAUSIBLE_ERRORS = 5
SLIGHT_SHIFT = 0.2  # standard deviations, which lost plots alone could explain
FEWEST_PIXELS = 1000  # of the preview, for it to stand for the region

FEWEST_PLOTS = 10
UNSTRATIFIED_SHARE = 0.01  # slivers between the strata and the region's edge
OUTSIDE_MASK = "outside the forest mask"


class Mean(NamedTuple):
    value: float
    standard_error: float
    freedom: float  # degrees of freedom

    def half_width(self, confidence: float = CONFIDENCE) -> float:
        return float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.standard_error


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """One item of `stratum` and of `cluster` for each plot.

    Every stratum has at least two clusters. A cluster that lies in two strata counts as two.
    """

    stratum: Indices  # from 0
    cluster: Indices
    stratum_areas: Floats

    @cached_property
    def weights(self) -> Floats:
        """The area that each plot stands for."""
        return (self.stratum_areas / np.bincount(self.stratum))[self.stratum]

    @cached_property
    def _numbered_clusters(self) -> tuple[Indices, Indices]:
        """The stratum of each cluster, and the cluster of each plot, numbered from 0."""
        pairs, cluster = np.unique([self.stratum, self.cluster], axis=1, return_inverse=True)
        return pairs[0], cluster

    def clusters(self, plots: Indices | slice = EVERY_PLOT) -> int:
        return len(np.unique(self._numbered_clusters[1][plots]))

    def mean(self, values: Floats, plots: Indices | slice = EVERY_PLOT) -> Mean:
        """The population's mean or, given the `plots` that fell in a zone, that zone's."""
        shares = self.weights[plots] / self.weights[plots].sum()
        mean = float(shares @ values[plots])
        influence = np.zeros(len(values))  # each plot's, on the linearised ratio
        influence[plots] = shares * (values[plots] - mean)

        stratum_of_cluster, cluster = self._numbered_clusters
        own = np.bincount(stratum_of_cluster[np.unique(cluster[plots])])
        strata = np.flatnonzero(own)
        own, drawn = own[strata], np.bincount(stratum_of_cluster)[strata]
        variances = self._variances(influence)[strata]
        # Estimating a zone's mean uses up one of its own few clusters, not one of all those drawn.
        variances *= (1 - 1 / drawn.sum()) / (1 - 1 / own.sum())
        return Mean(mean, float(variances.sum()) ** 0.5, _freedom(variances, own))

    def _variances(self, influence: Floats) -> Floats:
        """What each stratum adds to the variance, from the spread of its clusters' sums."""
        stratum_of_cluster, cluster = self._numbered_clusters
        # Plots are centred before they are summed. Centring the sums would count the gaps between
        # the strata's means as error wherever clusters differ in size.
        centres = np.bincount(self.stratum, influence) / np.bincount(self.stratum)
        sums = np.bincount(cluster, influence - centres[self.stratum])
        drawn = np.bincount(stratum_of_cluster)
        return np.asarray(np.bincount(stratum_of_cluster, sums**2) * drawn / (drawn - 1))


@dataclass(frozen=True, eq=False)
class PlotSample:
    rows: Indices  # of the model; the other arrays have one item for each
    survey: SurveyDesign
    observed: Floats
    residuals: Floats
    # Neither the map nor the plot has any stock. Its residual of 0 says nothing of the forest's.
    is_treeless: Flags
    left_out: dict[str, int]

    @property
    def floor(self) -> float:
        """The least that a mean can be."""
        return 0.0 if self.observed.min() >= 0 else -np.inf


def plot_sample(
    model: Model, source: MapFile, sums: Sums, strata: ZoneSums | None, accounting: Accounting
) -> PlotSample:
    """The model's rows are the first of the points of `sums`."""
    if not accounting.is_masked and accounting.settings.population != "land":
        raise SettingError(
            "This map has no forest mask, so plots in forest alone are no sample of it. Map it "
            "with --mask or, if the plots sample all that it covers, give --population land."
        )
    plots, count = model.plots, len(model.plot_ids)
    under = sums.at_points[:count]
    stratum, areas = _strata(strata, count, accounting, sums)
    reasons = {
        "lidar footprint": ~plots["is_plot"],
        "no location": np.isnan(plots["lon"]),
        "outside the region": ~(under.status >= Status.NON_FOREST),
    }
    if not accounting.counts_non_forest:
        reason = OUTSIDE_MASK if accounting.is_masked else "no value on the map"
        reasons[reason] = under.is_non_forest
    rows, left_out = _kept_rows(reasons | {"in no stratum": stratum < 0})

    predicted = held_out(model, source.manifest)
    predicted = source.unstretch(predicted) if source.unstretch else predicted
    predicted = np.where(under.is_non_forest, 0, predicted)[rows] * source.quantity.factor
    observed = plots["y"][rows] * source.quantity.factor
    is_treeless = under.is_non_forest[rows] & (observed == 0)
    _check_enough(is_treeless, left_out)
    survey = SurveyDesign(stratum[rows], plots["group"][rows], np.array(list(areas.values())))
    _check_strata(survey, list(areas))
    check_plausible(survey, rows, sums, accounting.counts_non_forest)
    return PlotSample(rows, survey, observed, observed - predicted, is_treeless, left_out)


def held_out(model: Model, manifest: Manifest | None) -> Floats:
    """Held-out predictions by the model that made the map, which Earth Engine may have fitted."""
    own = manifest.map.held_out if manifest and manifest.map else None
    return np.array(own, float) if own else model.plots["held_out"]


def _kept_rows(reasons: dict[str, Flags]) -> tuple[Indices, dict[str, int]]:
    """The rows that no reason applies to, and a count of the others by their first reason."""
    fails = np.array(list(reasons.values()))
    is_lost = fails.any(axis=0)
    counts = np.bincount(fails.argmax(axis=0)[is_lost], minlength=len(reasons)).tolist()
    left_out = {reason: count for reason, count in zip(reasons, counts, strict=True) if count}
    return np.flatnonzero(~is_lost), left_out


def _check_enough(is_treeless: Flags, left_out: dict[str, int]) -> None:
    if (usable := int((~is_treeless).sum())) < FEWEST_PLOTS:
        others = left_out | {"treeless": len(is_treeless) - usable}
        why = listing(f"{count:,} {reason}" for reason, count in others.items() if count)
        raise ModelError(
            f"Only {usable} plots lie on this map ({why}), and an interval needs {FEWEST_PLOTS}. "
            "Drop --design."
        )


def _check_strata(survey: SurveyDesign, names: list[str]) -> None:
    for number, name in enumerate(names):
        if (drawn := survey.clusters(np.flatnonzero(survey.stratum == number))) < 2:
            raise ModelError(
                f"'{name}' has {counted(drawn, 'plot')}, counting a cluster as one, and a variance "
                "needs two. Merge it with a stratum like it, or drop --design."
            )


def _strata(
    strata: ZoneSums | None, count: int, accounting: Accounting, sums: Sums
) -> tuple[Indices, dict[str, float]]:
    """Each plot's stratum, -1 if it has none, and the strata's areas."""
    if strata is None:
        return np.zeros(count, int), {"The region": accounting.area_ha(sums.region)}
    stratum, areas = np.full(count, -1), dict[str, float]()
    for key in sorted(strata.sums):
        if area := accounting.area_ha(strata.sums[key]):
            stratum[[point for point in strata.points.get(key, []) if point < count]] = len(areas)
            areas[strata.zones.name(key)] = area

    def without_gaps_ha(sums: Floats) -> float:  # a class feature is missing where a prediction is
        return accounting.area_ha(sums) - accounting.gap_ha(sums)

    share = sum(map(without_gaps_ha, strata.sums.values())) / without_gaps_ha(sums.region)
    if abs(share - 1) > UNSTRATIFIED_SHARE:
        raise SettingError(
            f"The strata in {strata.zones.label} add up to {share:.1%} of the area to be summed. "
            "They must cover it all, and not overlap."
        )
    return stratum, areas


def check_plausible(
    survey: SurveyDesign, plots: Indices, sums: Sums, counts_non_forest: bool
) -> None:
    """The survey's `plots`, among the points of `sums`, must average about what the map does."""
    preview, at_plots = sums.preview, sums.at_points[plots]
    population = preview.is_mapped | (preview.is_non_forest & counts_non_forest)
    if population.sum() < FEWEST_PIXELS:
        return
    everywhere = np.nan_to_num(preview.values[population])
    values = np.nan_to_num(at_plots.values, nan=everywhere.mean()).astype(float)
    values[at_plots.is_non_forest] = 0
    if _is_far(survey, values, everywhere):
        raise _refusal(
            f"the map averages {survey.mean(values).value:.4g} at them and "
            f"{everywhere.mean():.4g} overall"
        )
    for of_points, of_preview in zip(sums.points, np.nonzero(population), strict=True):
        if _is_far(survey, of_points[plots], of_preview * sums.preview_step):  # rows, then columns
            raise _refusal("they crowd to one side of the map")


def _freedom(variances: Floats, clusters: Indices) -> float:
    """Satterthwaite's: plots in a stratum that adds little of the variance do not firm it up."""
    each = np.maximum(clusters - 1, 1)
    most = min(each.sum(), clusters.sum() - 1)
    if not variances.any():
        return float(most)
    shares = variances / variances.sum()
    return float(min(1 / (shares**2 / each).sum(), most))


def _is_far(survey: SurveyDesign, at_plots: np.ndarray, in_region: np.ndarray) -> bool:
    mean, spread = survey.mean(at_plots.astype(float)), in_region.std(dtype=float)
    error = max(mean.standard_error, spread / survey.clusters() ** 0.5)
    gap = abs(mean.value - in_region.mean(dtype=float))
    return bool(spread and gap > max(IMPLAUSIBLE_ERRORS * error, SLIGHT_SHIFT * spread))


def _refusal(fault: str) -> SettingError:
    return SettingError(
        f"These plots cannot be such a sample of this map: {fault}. Check --design, "
        "--design-strata and --population."
    )
