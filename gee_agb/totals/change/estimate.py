"""From the sums of two maps, and any plots of both dates, to the figures of the change."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gee_agb.errors import ModelError, PlotError, SettingError
from gee_agb.features.stack import Footprint
from gee_agb.geo.grid import Indices
from gee_agb.kernels import two_dates
from gee_agb.kernels.run_sums import COLUMNS, PREDICTED_HA, TOTAL
from gee_agb.models.arrays import Floats
from gee_agb.plots.years import far_from
from gee_agb.sampling.cover import Cover, cover
from gee_agb.totals import correction
from gee_agb.totals.accounting import Accounting
from gee_agb.totals.at_plots import over_plots
from gee_agb.totals.budget import Budget, Shared
from gee_agb.totals.change.estimator import between, both_surveys, remeasured
from gee_agb.totals.change.maps import MapPair, PairSums, Years
from gee_agb.totals.change.notes import notes_on
from gee_agb.totals.change.result import Change, MappedStock, Part, PlotCounts
from gee_agb.totals.change.visits import Visits
from gee_agb.totals.dates import Dates
from gee_agb.totals.estimate import north_up
from gee_agb.totals.estimator import Assisted, Mean, SurveyDesign, difference, regression
from gee_agb.totals.plot_sample import PlotSample, plot_sample
from gee_agb.totals.result import Figures, Inference, Method, SmallAreas
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.sums import MapValues, Sums, ZoneSums
from gee_agb.totals.survey import ANOTHER_VISIT
from gee_agb.totals.zone_figures import Corrected, corrected_zones, map_figures
from gee_agb.totals.zones import Zones

NOT_REMEASURED = "many plots have a usable visit at only one date"
UNPAIRED = "with no usable visit at the other date"
# With this share of each date's plots remeasured, the rest are losses, as to cloud, and no design.
MOSTLY_REMEASURED = 0.9


class Estimate(NamedTuple):
    region: Figures
    zones: list[Figures]
    inference: Inference | None = None
    sampled: Mean | None = None
    small_areas: SmallAreas | None = None


def plot_pixels(
    pair: MapPair, visits: Visits | None, settings: TotalsSettings
) -> tuple[tuple[Indices, Indices], Cover]:
    """The pixels to read: each visit's centre, then the entries of the plots' cover."""
    survey, none = visits and visits.survey, np.empty(0)
    lon, lat = (survey.lon, survey.lat) if survey else (none, none)
    footprint = Footprint(radius_m=settings.plot_radius, side_m=settings.plot_side)
    under = cover(pair.grid, lon, lat, footprint, survey.polygons if survey else None)
    rows, cols = pair.base.pixels_at(lon, lat)
    return (np.r_[rows, under.row], np.r_[cols, under.col]), under


@dataclass(frozen=True, eq=False)
class _Compared:
    """The visits that count. `first` and `second` are the rows of the remeasured plots."""

    visits: Visits
    mapped: Floats  # for each visit, its own date's map
    rows: tuple[Indices, Indices]  # of each date
    first: Indices
    second: Indices
    samples: tuple[PlotSample, PlotSample] | None  # if they are a probability sample
    unpaired: int = 0  # visits that were left out, so that all the plots are remeasured

    @property
    def is_paired(self) -> bool:
        return len(self.first) == len(self.rows[0]) == len(self.rows[1])

    @property
    def changes(self) -> Floats:
        """Each remeasured plot's change, and the maps' there."""
        both = np.array([self.visits.survey.observed, self.mapped])
        return np.asarray(both[:, self.second] - both[:, self.first])

    @property
    def paired_design(self) -> SurveyDesign:
        if self.samples and self.is_paired:
            return self.samples[0].design
        return SurveyDesign(np.zeros(len(self.first), int), self.visits.survey.cluster[self.first])

    @property
    def years(self) -> Years | None:
        """The mean year of each date's sample."""
        if not self.samples:
            return None
        old, new = (
            round(
                float(np.average(self.visits.survey.years[one.rows], None, one.design.weights)), 6
            )
            for one in self.samples
        )
        return (old, new) if old < new else None


def estimate_change(
    pair: MapPair,
    sums: PairSums,
    visits: Visits | None,
    under: Cover,
    zones: Zones | None,
    strata: Zones | None,
    settings: TotalsSettings,
) -> Change:
    dates = sums.before, sums.after
    books = [_accounting(pair, one, settings) for one in dates]
    compared = _compare(pair, dates, books, visits, under, bool(strata)) if visits else None
    samples, budget = compared and compared.samples, _budget(compared, books[0])
    years = pair.years
    if compared and samples and not compared.visits.is_of_maps_years:
        years = compared.years

    def estimated(span: float | None = None) -> Estimate:
        """The change or, given the `span` of years, that of one year."""
        change = _less(*dates, span or 1)
        accounting = replace(_accounting(pair, change, settings), budget=budget, is_change=True)
        of_zones = map_figures(change.by_zone[0], accounting) if zones else {}
        of_maps = accounting.of_map(pair.name, change.region)
        if not (compared and samples):
            return Estimate(of_maps, list(of_zones.values()))
        if compared.is_paired:
            return _paired(of_maps, of_zones, change, compared, accounting, span)
        return _unpaired(of_maps, of_zones, dates, books, compared, accounting, span or 1)

    net, yearly = estimated(), estimated(years[1] - years[0]) if years else None
    sampling = Shared(None, "it needs a probability sample of plots at both dates (--design)")
    if net.sampled:
        share = net.sampled.standard_error / abs(net.sampled.value) if net.sampled.value else 0.0
        sampling = Shared(share, "it includes the maps' errors and random errors of measurement")
    stocks = [
        MappedStock(source.path, figures.mean, figures.total)
        for source, book, one in zip(pair.maps, books, dates, strict=True)
        for figures in [book.of_map("", one.region)]
    ]
    parts = [Part(area, books[0].total(total)) for area, total in sums.parts.tolist()]
    changes, bias, counts = np.empty((2, 0)), None, None
    if compared:
        changes, again = compared.changes, len(compared.first)
        level = settings.confidence / 100 if samples and compared.is_paired else None
        bias = correction.map_bias(compared.paired_design, changes[0], changes[1], level)
        counts = PlotCounts(again, *(len(rows) - again for rows in compared.rows))
    source, count = pair.maps[0], len(visits.plot) if visits else 0
    keys = list(map_figures(dates[0].by_zone[0], books[0])) if zones else []
    change = Change(
        **vars(net.region),
        unit=source.quantity.unit,
        total_unit=source.quantity.total_unit,
        covers="forest" if pair.is_masked and settings.population == "forest" else "land",
        mask=" and ".join(dict.fromkeys(one.mask.name for one in pair.maps if one.mask)) or None,
        confidence=settings.confidence,
        budget=budget.rows(sampling, net.region.total),
        dates=_dates(compared, pair.years, years),
        inference=net.inference,
        bias=bias,
        small_areas=net.small_areas,
        zones=tuple(net.zones),
        settings=settings,
        map=pair.maps[1].path,
        model=None,
        manifest=pair.manifest(),
        preview=north_up(_less(*dates).preview, pair.base),
        grid=pair.grid,
        on_map=dates[0].at_points[:count].is_mapped,
        survey=visits.survey if visits else None,
        at_plots=compared.mapped if compared else np.empty(0),
        zone_shapes=None if zones is None or zones.shapes is None else zones.shapes[keys],
        years=years,
        per_year=yearly.region if yearly else None,
        zones_per_year=tuple(yearly.zones) if yearly else (),
        before=stocks[0],
        after=stocks[1],
        gain=parts[two_dates.GAIN],
        loss=parts[two_dates.LOSS],
        left_forest=parts[two_dates.LEFT],
        became_forest=parts[two_dates.ENTERED],
        mask_years=pair.mask_years,
        visits=counts,
        plot_changes=changes,
        visit_rows=compared.rows if compared else (),
    )
    return replace(change, notes=notes_on(change, pair, visits, zones))


def _accounting(pair: MapPair, sums: Sums, settings: TotalsSettings) -> Accounting:
    """The fixed area serves as a mask, so a pixel that only one map shows is a gap in it."""
    mean = float(sums.region[TOTAL] / sums.region[PREDICTED_HA])
    return Accounting(pair.maps[0].quantity, settings, True, 1.0, mean)


def _less(before: Sums, after: Sums, span: float = 1) -> Sums:
    """The sums of the change, divided by `span`."""

    def less(old: Floats, new: Floats) -> Floats:
        return np.where(np.arange(COLUMNS) == TOTAL, (new - old) / span, new)

    by_zone = [
        ZoneSums(
            new.zones, {key: less(old.sums[key], new.sums[key]) for key in new.sums}, new.points
        )
        for old, new in zip(before.by_zone, after.by_zone, strict=True)
    ]
    values = (after.preview.values - before.preview.values) / np.float32(span)
    preview = MapValues(values, values, after.preview.status, True)
    return replace(
        after, region=less(before.region, after.region), by_zone=by_zone, preview=preview
    )


def _compare(
    pair: MapPair,
    dates: tuple[Sums, Sums],
    books: list[Accounting],
    visits: Visits,
    under: Cover,
    has_strata: bool,
) -> _Compared:
    """A few lost visits must not cost all the plots the methods for remeasured plots.

    Their plots are left out, which assumes no more than the loss of the visits did: that it has
    nothing to do with the forest.
    """
    found = _compare_visits(pair, dates, books, visits, under, has_strata)
    is_mostly = len(found.first) >= MOSTLY_REMEASURED * max(map(len, found.rows))
    if found.samples and is_mostly and not found.is_paired:
        lone = np.setdiff1d(np.concatenate(found.rows), np.r_[found.first, found.second])
        is_spare = visits.is_spare | np.isin(np.arange(len(visits.plot)), lone)
        with suppress(ModelError):  # too few plots would be left in a stratum
            paired = replace(visits, is_spare=is_spare)
            again = _compare_visits(pair, dates, books, paired, under, has_strata)
            return replace(again, unpaired=len(lone))
    return found


def _compare_visits(
    pair: MapPair,
    dates: tuple[Sums, Sums],
    books: list[Accounting],
    visits: Visits,
    under: Cover,
    has_strata: bool,
) -> _Compared:
    survey, settings, count = visits.survey, books[0].settings, len(visits.plot)
    is_drawn = settings.design != "purposive"
    is_ours = any(one.facts for one in pair.maps)
    if is_drawn and is_ours and not (pair.is_masked or settings.population == "land"):
        raise SettingError(
            "These maps have no forest mask, so they include non-forest land. If the plots are "
            "only in forest, give a --mask. If they sample all the land, give --population land."
        )
    mapped, rows, samples = np.full(count, np.nan), [], []
    for sums, book, is_own in zip(dates, books, (~visits.is_later, visits.is_later), strict=True):
        centres = sums.at_points[:count]
        if visits.held_out is None:
            over = over_plots(under, sums.at_points[count:])
            values = over.with_non_forest_as_zero if book.counts_non_forest else over.values
            values = np.where(np.isnan(values), book.region_mean, values)
        else:
            values = np.where(centres.is_non_forest | (centres.values == 0), 0, visits.held_out)
            # A residual must be from what the sums count there, which in a gap is the mean.
            values = np.where(correction.in_gap(centres), book.region_mean, values)
        mapped[is_own] = values[is_own]
        is_usable = is_own & ~visits.is_spare & ~survey.outside_sample()["lidar footprint"]
        if is_drawn:
            strata = sums.by_zone[-1] if has_strata else None
            samples.append(plot_sample(survey, sums, strata, book, other_visits=~is_usable))
            correction.check_gaps(samples[-1], sums, book)
            rows.append(own := samples[-1].rows)
            if visits.held_out is None:
                fit = regression(samples[-1].design, survey.observed[own], mapped[own])
                correction.check_unseen(fit, pair.maps[len(rows) - 1])
        else:
            rows.append(np.flatnonzero(is_usable & centres.is_mapped & np.isfinite(values)))
    if visits.held_out is None and not any(map(len, rows)):
        raise PlotError(
            "No plot lies where both maps have a value. Check --crs, and that --x and --y are not "
            "swapped."
        )
    old, new = (visits.plot[one] for one in rows)
    _, first, second = np.intersect1d(old, new, return_indices=True)
    both = (samples[0], samples[1]) if samples else None
    return _Compared(visits, mapped, (rows[0], rows[1]), rows[0][first], rows[1][second], both)


def _left_out(compared: _Compared) -> dict[str, int]:
    """Plots, by reason. A plot counts once, though it is left out at both dates."""
    assert compared.samples
    visits = compared.visits
    old, new = (
        np.select(list(one.reasons.values()), list(one.reasons), "") for one in compared.samples
    )
    why = np.where(visits.is_later, new, old)
    by_plot = dict(zip(visits.plot[why != ""].tolist(), why[why != ""].tolist(), strict=True))
    counts = Counter(by_plot.values())
    counts.update({ANOTHER_VISIT: -compared.unpaired, UNPAIRED: compared.unpaired})
    return dict(+counts)


def _paired(
    of_maps: Figures,
    of_zones: dict[int, Figures],
    change: Sums,
    compared: _Compared,
    accounting: Accounting,
    span: float | None,
) -> Estimate:
    assert compared.samples
    survey, sample, (observed, mapped) = (
        compared.visits.survey,
        compared.samples[0],
        compared.changes,
    )
    if span:  # each plot has its own interval
        intervals = survey.years[compared.second] - survey.years[compared.first]
        is_own = (intervals > 0) & (not compared.visits.is_of_maps_years)
        observed, mapped = observed / np.where(is_own, intervals, span), mapped / span
    preview = change.preview
    in_area = preview.is_mapped | (preview.is_non_forest & accounting.counts_non_forest)
    variance = float(np.nan_to_num(preview.values[in_area]).var()) if in_area.any() else 0.0
    assisted = remeasured(sample.design, observed, mapped, variance)
    method: Method = "difference" if assisted.slope == 1 else "regression"
    figures, inference, sampled = correction.inferred(
        of_maps, assisted, method, survey, _left_out(compared), accounting
    )
    if not of_zones:
        return Estimate(figures, [], inference, sampled)
    members = [sample.in_zone(change.by_zone[0], key) for key in of_zones]
    whole = Corrected(figures, sample, assisted)
    zones, small_areas = corrected_zones(list(of_zones.values()), members, whole, accounting)
    return Estimate(figures, zones, inference, sampled, small_areas)


def _unpaired(
    of_maps: Figures,
    of_zones: dict[int, Figures],
    dates: tuple[Sums, Sums],
    books: list[Accounting],
    compared: _Compared,
    accounting: Accounting,
    span: float,
) -> Estimate:
    """Each date is corrected by its own plots, as `totals` would do it."""
    assert compared.samples
    survey, samples = compared.visits.survey, compared.samples
    method: Method = "regression" if compared.visits.held_out is None else "difference"
    estimator = regression if method == "regression" else difference
    old, new = (
        estimator(one.design, survey.observed[one.rows], compared.mapped[one.rows])
        for one in samples
    )

    def map_means(before: Floats, after: Floats) -> tuple[float, float]:
        return books[0].of_map("", before).mean or 0, books[1].of_map("", after).mean or 0

    sampled = between(old, new, map_means(dates[0].region, dates[1].region))
    no_map = [Assisted(one.design, one.observed, one.mapped, slope=0) for one in (old, new)]
    means = sampled.times(1 / span), between(no_map[0], no_map[1], (0, 0)).times(1 / span)
    rows = np.concatenate(compared.rows)
    every_visit = difference(
        both_surveys(old.design, new.design), survey.observed[rows], compared.mapped[rows]
    )
    figures, inference, _ = correction.inferred(
        of_maps, every_visit, method, survey, _left_out(compared), accounting, means
    )
    figures, zones = replace(figures, plots=len(np.unique(compared.visits.plot[rows]))), []
    for key, zone in of_zones.items():
        by_zone = [one.by_zone[0] for one in dates]
        plots = samples[0].in_zone(by_zone[0], key), samples[1].in_zone(by_zone[1], key)
        own = list(zip(samples, plots, strict=True))
        visited = np.concatenate([compared.visits.plot[one.rows[at]] for one, at in own])
        zones.append(replace(zone, plots=len(np.unique(visited))))
        fewest = min(one.design.clusters(at[~one.is_treeless[at]]) for one, at in own)
        if zone.area_ha and fewest >= accounting.settings.min_zone_plots:
            mean = between(old, new, map_means(by_zone[0].sums[key], by_zone[1].sums[key]), plots)
            zones[-1] = accounting.corrected(zones[-1], mean.times(1 / span), -np.inf, method)
    return Estimate(
        figures, zones, inference, means[0], SmallAreas(NOT_REMEASURED) if zones else None
    )


def _budget(compared: _Compared | None, accounting: Accounting) -> Budget:
    """The shares are those of a stock. They scale the change, since both stocks share them."""
    survey, rows = (
        (compared.visits.survey, compared.rows[1]) if compared else (None, np.empty(0, int))
    )
    weights = compared.samples[1].design.weights if compared and compared.samples else None
    weights = np.ones(len(rows)) if weights is None else weights
    budget = correction.budget_of(survey, rows, weights, None, None, accounting)
    if not accounting.counts_non_forest:
        budget = replace(budget, area=Shared(None, "the area is taken as true"))
    return replace(budget, dates=Shared(None, "no growth is added to reach other dates"))


def _dates(compared: _Compared | None, of_maps: Years | None, years: Years | None) -> Dates:
    imagery = (round(of_maps[0]), round(of_maps[1])) if of_maps else None
    year = years[1] if years else None
    if compared is None:
        return Dates(year, None, None, imagery, ())
    survey, far = compared.visits.survey, []
    for rows, shown in zip(compared.rows, imagery or (), strict=False):
        far += (
            survey.frame["plot_id"]
            .iloc[rows[far_from(survey.years[rows], (shown, shown))]]
            .tolist()
        )
    own = survey.years[np.concatenate(compared.rows)]
    first, last = (
        (int(own.min()), int(own.max())) if len(own) and np.isfinite(own).all() else (None, None)
    )
    return Dates(year, first, last, imagery, tuple(dict.fromkeys(far)))
