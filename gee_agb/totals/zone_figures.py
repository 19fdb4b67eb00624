"""Each zone's figures: by the small-area model where it holds, and by the zone's own plots."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gee_agb.errors import SourceError
from gee_agb.geo.grid import Indices
from gee_agb.kernels.run_sums import IN_REGION
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.estimator import Assisted, Mean
from gee_agb.totals.plot_sample import PlotSample
from gee_agb.totals.result import Figures, SmallAreas
from gee_agb.totals.small_areas import add_up_to, fit_nested_error
from gee_agb.totals.sums import ZoneSums

MOSTLY_ALONE = 0.9  # of the plots are clusters of their own; the rest may be repeats
NEARLY_EQUAL = 1.25  # the largest weight in a zone, over the least
SLIVERS = 0.005  # of the area may lie in no zone, or in two, and the zones still part the region
FEWEST_TO_FIT = 5
MANY_PLOTS = 30  # a zone with so many needs no help from the others
FEW_ZONES = 4  # so few cannot show how much zones differ, and the model's errors are then too wide


class Corrected(NamedTuple):
    """A region's figures, and what corrected them."""

    figures: Figures
    sample: PlotSample
    assisted: Assisted


def map_figures(by_zone: ZoneSums, accounting: Accounting) -> dict[int, Figures]:
    """The map's own figures for each zone, by its key."""
    zones, found = by_zone.zones, {}
    for key, sums in sorted(by_zone.sums.items()):
        # A class with no forest, such as a type raster's background, is no zone worth a row.
        if sums[IN_REGION] and (zones.shapes is not None or accounting.area_ha(sums)):
            figures = accounting.of_map(zones.name(key), sums)
            found[key] = replace(figures, share_on_map=zones.share_of(key, sums[IN_REGION]))
    if not found:
        raise SourceError(
            f"No zone of {zones.label} contains a pixel of the map. Check the zones' coordinate "
            "system."
        )
    return found


def corrected_zones(
    zones: list[Figures], members: list[Indices], region: Corrected, accounting: Accounting
) -> tuple[list[Figures], SmallAreas]:
    """`members` are each zone's plots, as places in the sample."""
    zones = [replace(zone, plots=len(own)) for zone, own in zip(zones, members, strict=True)]
    found = [_by_own_plots(*pair, region, accounting) for pair in zip(zones, members, strict=True)]
    owner = np.full(len(region.sample.rows), -1)  # plots in no zone are one zone more
    for at in np.argsort([-zone.area_ha for zone in zones]):  # of two, the smaller zone
        owner[members[at]] = at
    if reason := _ruled_out(owner, members, region, accounting):
        return found, SmallAreas(ruled_out=reason)

    stocked = [at for at, zone in enumerate(zones) if zone.area_ha]
    own, about = _modelled([(zones[at], members[at]) for at in stocked], owner, region, accounting)
    is_direct = _needs_no_model(found, members, region, accounting)
    for place, at in enumerate(stocked):
        if is_direct[at]:
            mean = region.assisted.mean(zones[at].mean or 0, members[at])
            own[place] = mean.times(zones[at].area_ha)
    totals, whole = own, region.figures
    in_zones = sum(map(len, members))
    parts_region = abs(sum(zone.area_ha for zone in zones) / whole.area_ha - 1) < SLIVERS
    parts_region &= in_zones - int(np.count_nonzero(owner >= 0)) <= SLIVERS * in_zones
    floor = accounting.floor(region.assisted.observed)
    if parts_region:
        totals = add_up_to((whole.mean or 0) * whole.area_ha, own, floor)
    for at, total, before in zip(stocked, totals, own, strict=True):
        zone, direct = zones[at], found[at]
        method = whole.method if is_direct[at] else "small area"
        found[at] = replace(
            accounting.corrected(zone, total.times(1 / zone.area_ha), floor, method),
            model_mean=before.value / zone.area_ha,
            model_mean_error=before.standard_error / zone.area_ha,
            **{key: value for key, value in vars(direct).items() if key.startswith("design_")},
        )
    return found, replace(about, adds_up=parts_region)


def _needs_no_model(
    zones: list[Figures], members: list[Indices], region: Corrected, accounting: Accounting
) -> list[bool]:
    """Which zones keep the estimate from their own plots.

    Only counts decide. A choice of the narrower interval would make intervals too narrow.
    """
    if accounting.settings.small_areas != "adjusted":
        return [False] * len(zones)
    sample = region.sample
    counts = [sample.design.clusters(own[~sample.is_treeless[own]]) for own in members]
    are_few = np.count_nonzero(counts) <= FEW_ZONES
    return [
        zone.design_mean is not None and bool(are_few or count >= MANY_PLOTS)
        for zone, count in zip(zones, counts, strict=True)
    ]


def _by_own_plots(
    zone: Figures, plots: Indices, region: Corrected, accounting: Accounting
) -> Figures:
    sample, assisted = region.sample, region.assisted
    clusters = sample.design.clusters(plots[~sample.is_treeless[plots]])
    if clusters < accounting.settings.min_zone_plots or not zone.area_ha:
        return zone
    floor = accounting.floor(assisted.observed)
    own = accounting.corrected(
        zone, assisted.mean(zone.mean or 0, plots), floor, region.figures.method
    )
    names = ("mean", "total", "lower", "upper", "standard_error")
    return replace(own, **{f"design_{name}": getattr(own, name) for name in names})


def _ruled_out(
    owner: Indices, members: list[Indices], region: Corrected, accounting: Accounting
) -> str | None:
    """Why the model, which takes a zone's plots as independent and equally likely, cannot hold."""
    design = region.sample.design
    if accounting.settings.small_areas == "none":
        return "it was switched off"
    if design.clusters() < MOSTLY_ALONE * len(owner):
        return "the plots lie in clusters"
    weights = (design.weights[own] for own in members if len(own))
    if any(own.max() > NEARLY_EQUAL * own.min() for own in weights):
        return "the plots in a zone have unequal weights"
    if len(np.unique(owner[~region.sample.is_non_forest])) < 2:
        return "all the plots lie in one zone"
    return None


def _modelled(
    zones: list[tuple[Figures, Indices]], owner: Indices, region: Corrected, accounting: Accounting
) -> tuple[list[Mean], SmallAreas]:
    """Each zone's total. Land outside the mask has a model of its own: it varies far less."""
    observed, mapped = region.assisted.observed, region.assisted.mapped
    adjusted, is_out = accounting.settings.small_areas == "adjusted", region.sample.is_non_forest

    def totals_of(
        part: np.ndarray, sizes: list[tuple[float, float]]
    ) -> tuple[list[Mean], SmallAreas]:
        fit = fit_nested_error(observed[part], mapped[part], owner[part], adjusted)
        place = np.cumsum(part) - 1
        totals = [
            fit.mean(map_total / (area or 1), place[own[part[own]]]).times(area)
            for (_, own), (area, map_total) in zip(zones, sizes, strict=True)
        ]
        intercept, slope = fit.coefficients.tolist()
        return totals, SmallAreas(None, intercept, slope, fit.zone_variance, fit.plot_variance)

    rest = [zone.ledger.outside_mask_ha * accounting.counts_non_forest for zone, _ in zones]
    sizes = [
        (zone.area_ha - area, zone.area_ha * (zone.mean or 0))
        for (zone, _), area in zip(zones, rest, strict=True)
    ]
    totals, about = totals_of(~is_out, sizes)
    if is_out.sum() >= FEWEST_TO_FIT and observed[is_out].any():
        missed, _ = totals_of(is_out, [(area, 0.0) for area in rest])
        totals = [one.plus(more) for one, more in zip(totals, missed, strict=True)]
    return totals, about
