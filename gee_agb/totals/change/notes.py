"""What a reader must know before quoting a change."""

import math
from collections.abc import Iterator

from gee_agb.errors import listing
from gee_agb.plots.years import MOST_YEARS_APART
from gee_agb.text import amount, counted, percent
from gee_agb.totals.change.maps import MapPair
from gee_agb.totals.change.result import Change
from gee_agb.totals.change.visits import FARTHEST_M, Visits
from gee_agb.totals.notes import on_the_sample, on_the_zones
from gee_agb.totals.survey import ANOTHER_VISIT
from gee_agb.totals.zones import Zones

ONE_MASK = "To avoid that, both years can be mapped with the mask of the first year."


def notes_on(
    change: Change, pair: MapPair, visits: Visits | None, zones: Zones | None
) -> tuple[str, ...]:
    notes = [*_on_the_maps(change, pair), *(_on_the_plots(change, visits) if visits else ())]
    return tuple(dict.fromkeys([*notes, *(on_the_zones(change, zones) if zones else ())]))


def _on_the_masks_years(change: Change, pair: MapPair) -> Iterator[str]:
    """A built-in mask has only some years, and knows nothing of the forest before or after them."""
    if not (pair.mask_years and pair.years):
        return
    first, last = sorted(pair.mask_years)
    start, end = math.ceil(pair.years[0]), math.floor(pair.years[1])
    masks = f"mask is of {first}" if first == last else f"masks are of {first} and {last}"
    shown = "{:g} and {:g}".format(*pair.years)
    unseen = [f"appeared after {last}"] * (last < end)
    unseen += [f"was cleared before {first}"] * (first > start)
    if unseen:
        fact = (
            f"The forest {masks}, but the maps show {shown}. Forest that {' or '.join(unseen)} is "
            "not counted"
        )
        if change.inference and change.covers == "land":
            yield f"{fact} in the maps. Only the plots outside the mask add it to the net change."
        else:
            yield (
                f"{fact}. To count it, each map needs a forest mask of its own year, or the plots "
                "must be a probability sample of all land. Make each map with --mask FILE, or give "
                "such plots with --design and --population land."
            )
    has_parts = change.left_forest.area_ha or change.became_forest.area_ha
    if has_parts and (unseen or first < int(pair.years[0]) or last > math.ceil(pair.years[1])):
        yield (
            "The land that is forest in only one mask does not measure the deforestation or the "
            f"new forest between {shown}, because the {masks}."
        )


def _on_the_maps(change: Change, pair: MapPair) -> Iterator[str]:
    yield from _on_the_masks_years(change, pair)
    yield from pair.differences()
    if change.unit is None:
        yield (
            "The maps state no unit. The total is the mean change times the area in hectares. This "
            "is valid only if the values are per hectare. Give the unit with --map-unit."
        )
    if not pair.is_masked:
        yield "The maps have no forest mask, so the change is for all land that has a value."
    if gap := change.ledger.no_prediction_ha:
        is_unsaid = not (pair.blank or all(one.knows_blanks for one in pair.maps))
        unsaid = (
            " If that land was cleared or planted, the maps miss that change. If it had no forest "
            "at that date, the change should be calculated again with that land as 0. To do that, "
            "give --blank zero."
        )
        yield (
            f"{amount(gap, 'ha')} ({percent(gap / change.area_ha)}) has no value in one map or in "
            "both. It is given the mean change of the other land."
            f"{' Plots on that land still count in the correction.' * bool(change.inference)}"
            f"{unsaid * is_unsaid}"
        )
    if pair.masks_differ:
        counts = "as change" if pair.blank == "zero" else "as having no value"
        yield (
            f"{pair.on_masks} Land that is forest in only one of them counts {counts}. "
            f"{ONE_MASK} {pair.mask_advice}"
        )
    elif change.left_forest.area_ha or change.became_forest.area_ha:
        advice = f" {pair.mask_advice}" if pair.masks else ""
        yield (
            "Land that is forest in only one map counts as 0 in the other. So errors in the masks "
            f"appear as change in the pixels. {ONE_MASK}{advice}"
        )
    for source in pair.maps:
        yield from (f"{source.path.name}: {note}" for note in source.notes)
        if source.unstretch:
            yield (
                "A map's values were stretched to match the spread of the plots. The stretch was "
                "removed before the change was computed."
            )


def _on_the_plots(change: Change, visits: Visits) -> Iterator[str]:
    if visits.moved:
        yield (
            f"For {counted(visits.moved, 'plot')}, the same id is used at both dates for places "
            f"over {FARTHEST_M} m apart. They are treated as different plots."
        )
    if visits.is_of_maps_years:
        if change.inference and not set(visits.survey.years) <= set(change.years or ()):
            yield (
                "Some plots were measured in other years than the maps show. The interval assumes "
                "that the model's errors are the same in those years. These plots cannot check "
                "that."
            )
    elif far := change.dates.far_plots:
        yield (
            f"{counted(len(far), 'plot')} had a visit more than {MOST_YEARS_APART} years from the "
            "year of its map. The plots measure the change between their own dates."
        )
    if not change.inference:
        return
    if change.lower is not None and change.upper is not None and change.lower < 0 < change.upper:
        yield "The interval includes 0, so these plots show neither a net gain nor a net loss."
    if change.inference.slope != 1:
        yield (
            "The maps' change is noisy, so it was scaled down. The estimate then depends on how "
            "many plots were cleared. In simulated surveys with about three cleared plots, the 95% "
            "interval held the truth 92% of the time."
        )
    left_out = dict(change.inference.left_out)
    if spare := left_out.pop(ANOTHER_VISIT, 0):
        yield (
            "Each plot counts once at each date, with its nearest visit. That leaves out "
            f"{counted(spare, 'other visit')}."
        )
    if left_out:
        yield f"Plots that were not used: {listing(f'{n:,} {why}' for why, n in left_out.items())}."
    yield "The result assumes that cleared plots are in the survey, with the value 0."
    yield from on_the_sample(change, change.inference, visits.survey, visits.held_out is None)
