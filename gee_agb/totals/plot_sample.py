"""A survey as a probability sample of one map: which plots count, and whether it can be one."""

from dataclasses import dataclass, field

import numpy as np

from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.geo.grid import Indices
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Flags, Floats
from gee_agb.text import counted
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.estimator import SurveyDesign
from gee_agb.totals.sums import Sums, ZoneSums
from gee_agb.totals.survey import ANOTHER_VISIT, Survey, kept_rows

# A true probability sample is this far from its population less than once in a million surveys.
IMPLAUSIBLE_ERRORS = 5
SLIGHT_SHIFT = 0.2  # standard deviations, which lost plots alone could explain
FEWEST_PIXELS = 1000  # of the preview, for it to stand for the region
MISSED_CLUSTERS = 10  # if so many should have fallen on bare land and none did, they avoid it

FEWEST_PLOTS = 10
UNSTRATIFIED_SHARE = 0.01  # slivers between the strata and the region's edge
OUTSIDE_MASK = "outside the forest mask"


@dataclass(frozen=True, eq=False)
class PlotSample:
    rows: Indices  # of the survey; the other arrays have one item for each
    design: SurveyDesign
    is_non_forest: Flags
    # Neither the map nor the plot has any stock. Its residual of 0 says nothing of the forest's.
    is_treeless: Flags
    left_out: dict[str, int]
    # The survey's rows that each reason leaves out. A row's first reason applies.
    reasons: dict[str, Flags] = field(default_factory=dict)

    def in_zone(self, by_zone: ZoneSums, key: int) -> Indices:
        """The places in this sample of the plots that lie in a zone."""
        points = np.array(by_zone.points.get(key, []), int)
        at = np.searchsorted(self.rows, points).clip(max=len(self.rows) - 1)
        return np.sort(at[self.rows[at] == points])


def plot_sample(
    survey: Survey,
    sums: Sums,
    strata: ZoneSums | None,
    accounting: Accounting,
    year: float | None = None,
    other_visits: Flags | None = None,
) -> PlotSample:
    """The survey's rows are the first of the points of `sums`.

    Of a plot's several visits, the one nearest to `year` counts, unless `other_visits` says which
    do not.
    """
    count = len(survey.observed)
    under = sums.at_points[:count]
    other_visits = survey.other_visits(year) if other_visits is None else other_visits
    reasons = survey.outside_sample() | {ANOTHER_VISIT: other_visits}
    reasons["outside the region"] = ~(under.status >= Status.NON_FOREST)
    if not accounting.is_masked:
        reasons["no value on the map"] = ~under.is_mapped
    elif not accounting.counts_non_forest:
        reasons[OUTSIDE_MASK] = under.is_non_forest
    stratum, areas = (
        _strata(strata, count, accounting, sums) if strata else (np.zeros(count, int), {})
    )
    reasons["in no stratum"] = stratum < 0
    rows, left_out = kept_rows(reasons)

    is_non_forest = under.is_non_forest[rows]
    is_treeless = is_non_forest & (survey.observed[rows] == 0)
    _check_enough(is_treeless, left_out)
    if strata:
        _check_strata(stratum[rows], survey.cluster[rows], list(areas))
        design = survey.design(rows, stratum[rows], np.array(list(areas.values())))
    else:
        design = survey.design(rows)
    if design.clusters_by_stratum.max() < 2:
        raise ModelError(
            "No stratum has two clusters of plots, so the variance cannot be estimated. Check "
            "--group and --design-strata."
        )
    check_plausible(design, rows, sums, accounting.counts_non_forest)
    return PlotSample(rows, design, is_non_forest, is_treeless, left_out, reasons)


def _check_enough(is_treeless: Flags, left_out: dict[str, int]) -> None:
    if (usable := int((~is_treeless).sum())) < FEWEST_PLOTS:
        others = left_out | {"treeless": len(is_treeless) - usable}
        why = listing(f"{count:,} {reason}" for reason, count in others.items() if count)
        raise ModelError(
            f"Only {usable} plots lie on this map{f' ({why})' if why else ''}, and an interval "
            f"needs {FEWEST_PLOTS}. For a total with no interval, leave out --design."
        )


def _check_strata(stratum: Indices, cluster: Indices, names: list[str]) -> None:
    for number, name in enumerate(names):
        if (drawn := len(np.unique(cluster[stratum == number]))) < 2:
            raise ModelError(
                f"'{name}' has {counted(drawn, 'plot')}, if a cluster counts as one plot. A "
                "variance needs two. Merge it with a similar stratum, or leave out --design."
            )


def _strata(
    strata: ZoneSums, count: int, accounting: Accounting, sums: Sums
) -> tuple[Indices, dict[str, float]]:
    """Each plot's stratum, -1 if it has none, and the strata's areas."""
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
    design: SurveyDesign, plots: Indices, sums: Sums, counts_non_forest: bool
) -> None:
    """The design's `plots`, among the points of `sums`, must average about what the map does."""
    preview, at_plots = sums.preview, sums.at_points[plots]
    population = preview.is_mapped | (preview.is_non_forest & counts_non_forest)
    if population.sum() < FEWEST_PIXELS:
        return
    everywhere = np.nan_to_num(preview.values[population])
    values = np.nan_to_num(at_plots.values, nan=everywhere.mean()).astype(float)
    values[at_plots.is_non_forest] = 0
    bare = float(np.mean(everywhere == 0))
    fewest_by_share = design.weights.sum() / design.weights.max() * design.clusters() / len(plots)
    if values.all() and bare * fewest_by_share > MISSED_CLUSTERS:
        raise _refusal(
            f"{bare:.0%} of the map is 0, and no plot lies there. If the plots are only in forest, "
            "give a forest mask with --mask"
        )
    if _is_far(design, values, everywhere):
        raise _refusal(
            f"the map's mean is {design.mean(values).value:.4g} at the plots, but "
            f"{everywhere.mean():.4g} overall"
        )
    for of_points, of_preview in zip(sums.points, np.nonzero(population), strict=True):
        if _is_far(design, of_points[plots], of_preview * sums.preview_step):  # rows, then columns
            raise _refusal("they lie mostly on one side of the map")


def _is_far(design: SurveyDesign, at_plots: np.ndarray, in_region: np.ndarray) -> bool:
    mean, spread = design.mean(at_plots.astype(float)), in_region.std(dtype=float)
    error = max(mean.standard_error, spread / design.clusters() ** 0.5)
    gap = abs(mean.value - in_region.mean(dtype=float))
    is_flat = spread <= 1e-6 * abs(mean.value)
    return bool(not is_flat and gap > max(IMPLAUSIBLE_ERRORS * error, SLIGHT_SHIFT * spread))


def _refusal(fault: str) -> SettingError:
    return SettingError(
        f"These plots cannot be such a sample of this map: {fault}. Check --design, "
        "--design-strata, --weight, --population and --training-only."
    )
