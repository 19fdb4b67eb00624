"""Before a model maps a source, check that its table has the values that the source gives."""

import logging
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.base import NoReply
from gee_agb.errors import ModelError, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import BandFile
from gee_agb.models.feature_checks import GROSS, check_offset, check_order, check_scale
from gee_agb.models.model import Model
from gee_agb.plots.years import YEAR
from gee_agb.sampling.cover import plot_values
from gee_agb.sampling.gaps import is_filled
from gee_agb.sources.checks import Inputs
from gee_agb.sources.resolve import source_of

log = logging.getLogger(__name__)

MOST_PLOTS, OWN_SOURCE_PLOTS, FEWEST_PAIRS, SCALE_PIXELS = 500, 30, 10, 500

# Wide enough for two engines' ways of resampling, and too narrow for another unit or band.
MOST_SHIFT = 1.0  # standard deviations of the plots
MOST_STRETCH = 2.0
LEAST_CORRELATION = 0.5
SWAPPED = 0.5  # two bands have traded places if that would leave less than this of their misfit


class Pair(NamedTuple):
    """One feature at some plots."""

    trained: np.ndarray
    here: np.ndarray
    spread: float  # over all the plots

    @property
    def shift(self) -> float:
        return abs(float(np.median(self.here - self.trained)))

    @property
    def is_same(self) -> bool:
        gap = np.abs(self.here - self.trained).max()
        return bool(gap <= 0.1 * self.spread + 1e-6 * np.abs(self.trained).max())


def check_source(model: Model, stack: Stack, access: Access) -> None:
    """Refuse a source whose values are not those of the model's table."""
    trained_on, is_new_sensor = model.stack, other_sensors(model.stack, stack)
    # Of a model of several years, only the plots of the map's year can have the map's values.
    trained_on = trained_on and trained_on.in_year(stack.year)
    with suppress(NoReply):
        if trained_on and trained_on.footprint.polygons:  # a model does not keep their outlines
            _check_pixels(model, stack, access)
        elif is_new_sensor and (pairs := _at_plots(model, stack, access, of_any_year=True)):
            is_matched = bool(model.stack and model.stack.matched)
            _compare(model, pairs, not is_matched and _is_same_time(trained_on, stack))
        elif trained_on and source_of(stack, access).is_same_data(stack, trained_on):
            _refuse_edited_table(model, _at_plots(model, stack, access, OWN_SOURCE_PLOTS))
        elif _is_same_time(trained_on, stack) and (pairs := _at_plots(model, stack, access)):
            _compare(model, pairs)
            log.info("This source matches the model's table at its plots.")
        else:
            _check_pixels(model, stack, access)


def other_sensors(trained_on: Stack | None, stack: Stack) -> str:
    """A sentence that names the sensors in a map's scenes that its model never saw, or ""."""
    old, new = (
        {
            scene.product
            for year in (one.each_year() if one else ())
            for series in year.series.values()
            for scene in series.scenes or ()
        }
        for one in (trained_on, stack)
    )
    old, new = ({name for name in one if name.startswith("landsat")} for one in (old, new))
    if not (old and new - old):
        return ""
    return (
        f"The model was trained on {listing(sorted(old))}, and this map uses "
        f"{listing(sorted(new - old))}. Their bands differ slightly, which can bias the total."
    )


def _check_pixels(model: Model, stack: Stack, access: Access) -> None:
    catalogue, pixels = Catalogue(stack), stack.region_mask().sample(SCALE_PIXELS)
    layers, inputs = catalogue.layers(stack.features), Inputs(catalogue, access)
    values = access.read_pixels("Checking the source", stack, [*layers, *inputs.layers], pixels)
    features = dict(zip(model.features, values, strict=False))
    for name in features.keys() & stack.recipe.fills.keys():  # a filled gap says nothing of scale
        features[name] = np.where(is_filled(stack, name, features[name]), np.nan, features[name])
    files = [name for name, band in stack.rasters.items() if isinstance(band, BandFile)]
    bands = {name: features[name] for name in files if name in features}
    check_order(model, bands)
    inputs.check_reflectance(values[len(layers) :])
    check_scale(model, features, "This source")
    check_offset(model, bands)


def _is_same_time(trained: Stack | None, stack: Stack) -> bool:
    """Forest changes, so plots are compared pair by pair only within their own year."""
    if trained is None:
        return True
    if trained.year is None:
        return stack.year is None or bool(stack.series)  # a raster's year is known only if given
    return stack.year in (None, trained.year)


def _at_plots(
    model: Model, stack: Stack, access: Access, most: int = MOST_PLOTS, of_any_year: bool = False
) -> dict[str, Pair]:
    """Each feature sampled again at some plots. Empty if too few lie in the source to tell."""
    lon, lat = model.plots["lon"], model.plots["lat"]
    is_wanted = stack.grid.window.holds(*stack.grid.locate(lon, lat))
    if model.stack and model.stack.matched and not of_any_year:
        is_wanted &= _survey_years(model) == stack.year
    inside = np.flatnonzero(is_wanted)
    if len(inside) < FEWEST_PAIRS:
        return {}
    chosen = inside[:: -(-len(inside) // most)]
    access.note_plots_sent(stack, len(chosen))
    footprint = model.stack.footprint if model.stack else stack.footprint
    found = plot_values(stack.changed(footprint=footprint), lon[chosen], lat[chosen], access)
    trained = model.values.astype(float)
    here = np.array([*found.features.values()], float)
    known = ~np.isnan(here).any(axis=0)
    if known.sum() < FEWEST_PAIRS:
        return {}
    return {
        name: Pair(all_[chosen][known], again[known], all_.std())
        for name, all_, again in zip(model.features, trained, here, strict=True)
    }


def _survey_years(model: Model) -> np.ndarray:
    numbers = model.design.numbers if model.design else {}
    return numbers.get(YEAR, np.full(len(model.plot_ids), np.nan))


def _refuse_edited_table(model: Model, pairs: dict[str, Pair]) -> None:
    """Only gross changes count, since the plots may have been moved for secrecy."""
    edited = [
        f"{name} is about {np.median(pair.here):.4g}, not {np.median(pair.trained):.4g}"
        for name, pair in pairs.items()
        if name not in model.classes and not pair.is_same
        if pair.shift > MOST_SHIFT * pair.spread
        or pair.here.std() > GROSS * pair.spread
        or 0 < pair.here.std() * GROSS < pair.trained.std()
    ]
    if edited:
        raise ModelError(
            f"The model's table was changed after sampling. At its plots, {listing(edited, 3)}. A "
            "map cannot repeat such changes. Train on the values as they were sampled, and compute "
            "new features with --formula. If you meant to change the table, give --set "
            "check_source=false."
        )


def _compare(model: Model, pairs: dict[str, Pair], is_same_time: bool = True) -> None:
    faults = [
        f"{name} {fault}"
        for name, pair in pairs.items()
        if (fault := _difference(pair, name in model.classes, is_same_time))
    ]
    changed = [name for name, pair in pairs.items() if not pair.is_same]
    faults += [
        f"{one} and {other} are swapped"
        for one, other in combinations(changed, 2)
        if _is_nearer(pairs[one], pairs[other]) and _is_nearer(pairs[other], pairs[one])
    ]
    if faults:
        raise ModelError(
            "At the model's own plots, this source differs from the data that trained the model: "
            f"{listing(faults, 3)}. Check the order and scale of the bands. Or sample this source, "
            "and train again."
            + " If it shows another year, give that year with --year."
            * is_same_time
        )


def _is_nearer(own: Pair, other: Pair) -> bool:
    """Whether a feature here is much more like another's trained values than its own."""
    misfits = [np.abs(own.here - pair.trained).mean() for pair in (other, own)]
    return bool(misfits[0] < SWAPPED * misfits[1])


def _difference(pair: Pair, is_class: bool, is_same_time: bool) -> str | None:
    trained, here, spread = pair
    if is_class:
        agreeing = np.mean(trained == here)
        return f"has the same class at only {agreeing:.0%} of the plots" if agreeing < 0.5 else None
    if pair.is_same:
        return None
    if pair.shift > MOST_SHIFT * spread:
        return f"is about {np.median(here):.4g}, not {np.median(trained):.4g}"
    if not is_same_time:  # the forest has changed plot by plot, but hardly as a whole
        return None
    if not trained.std() / MOST_STRETCH <= here.std() <= trained.std() * MOST_STRETCH:
        return f"has a standard deviation of {here.std():.3g}, not {trained.std():.3g}"
    correlation = np.corrcoef(trained, here)[0, 1]
    return (
        f"has a correlation of only {correlation:.2f}" if correlation < LEAST_CORRELATION else None
    )
