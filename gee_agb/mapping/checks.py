"""Before a model maps a source, check that its table has the values that the source gives."""

import logging
from collections.abc import Mapping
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
from gee_agb.models.model import Model
from gee_agb.sampling.cover import plot_values
from gee_agb.sources.resolve import source_of

# Other places differ by less, while other units differ by 100 or 10,000.
GROSS = 20
FEW_ROWS = 10  # so few may all be odd pixels, such as water, and must differ five times as much

log = logging.getLogger(__name__)

MOST_PLOTS, OWN_SOURCE_PLOTS, FEWEST_PAIRS, SCALE_PIXELS = 500, 30, 10, 500

# Wide enough for two engines' ways of resampling, and too narrow for another unit or band.
MOST_SHIFT = 1.0  # standard deviations of the plots
MOST_STRETCH = 2.0
LEAST_CORRELATION = 0.5
SWAPPED = 0.5  # two bands have traded places if that would leave less than this of their misfit


def check_scale(model: Model, features: Mapping[str, np.ndarray], source: str) -> None:
    """`features` may have NaN. `source` names them in the message."""
    faults = []
    for name, trained in zip(model.features, model.values, strict=True):
        given = features[name][np.isfinite(features[name])]
        if name in model.classes:
            is_gross = len(given) >= FEW_ROWS and not np.isin(given, trained).any()
            is_gross &= name not in model.labels and len(np.unique(given)) > 1
        else:
            is_gross = given.any() and trained.any() and _gross(np.abs(given), np.abs(trained))
        if is_gross:
            faults.append(
                f"{name} is {given.min():.4g} to {given.max():.4g} where the plots had "
                f"{trained.min():.4g} to {trained.max():.4g}"
            )
    if faults:
        raise ModelError(
            f"{source} is not on the scale that the model was trained on: {listing(faults, 3)}. "
            "Convert it (reflectance is often stored times 10,000), or train on such values."
        )


def check_order(model: Model, bands: Mapping[str, np.ndarray]) -> None:
    """Refuse bands that are each unlike their own at the plots, and just like another's."""
    trained = dict(zip(model.features, model.values, strict=True))
    middles = {
        name: np.nanmedian(given)
        for name, given in bands.items()
        if name not in model.classes and np.isfinite(given).sum() >= FEW_ROWS
    }

    def is_like(name: str, other: str, tail: float) -> bool:
        low, high = np.quantile(trained[other], [tail, 1 - tail])
        return bool(low <= middles[name] <= high)

    odd = [name for name in middles if not is_like(name, name, 0)]
    twins = {name: [other for other in odd if is_like(name, other, 0.1)] for name in odd}
    # Brighter land moves every band one way. Only a wrong order makes them trade places.
    for name in odd:
        for other in twins[name]:
            if name in twins[other]:
                raise ModelError(
                    f"In this source {name} is about {middles[name]:.4g} and {other} about "
                    f"{middles[other]:.4g}, the other way round from the plots. Check the bands' "
                    "order: --raster NAME1,NAME2=FILE names them as they lie in the file."
                )


def check_recipe(model: Model, stack: Stack, source: str) -> None:
    """Refuse a sample table whose features have the model's names but were made another way."""
    if model.stack is None:
        return
    # How a ready-made raster was made is not on record.
    computed = [name for name in model.features if name not in stack.rasters | model.stack.rasters]
    ours, theirs = model.stack.recipe, stack.recipe
    both_imaged = computed and ours.sensor and theirs.sensor
    textured = {name.partition("_glcm_")[0] for name in computed if "_glcm_" in name}
    differs = {
        "the sensor": both_imaged and ours.sensor != theirs.sensor,
        "the topographic correction": both_imaged and ours.topographic != theirs.topographic,
        "the number of grey levels": textured and ours.levels != theirs.levels,
    }
    differing = [what for what, does in differs.items() if does]
    differing += [
        f"the grey-level range of {name}"
        for name in sorted(textured)
        if ours.limits.get(name) != theirs.limits.get(name)
    ]
    differing += [
        f"the formula of {name}"
        for name in computed
        if ours.formulas.get(name) != theirs.formulas.get(name)
    ]
    if differing:
        raise ModelError(
            f"{source} was sampled differently from the model's plots: {listing(differing)}. "
            "Sample both with the same settings."
        )


def _gross(given: np.ndarray, trained: np.ndarray) -> bool:
    factor = GROSS if len(given) >= FEW_ROWS else 5 * GROSS
    too_large = np.median(given[given > 0]) > factor * np.quantile(trained[trained > 0], 0.95)
    if len(given) < FEW_ROWS:
        return bool(too_large or given.max() * factor < np.quantile(trained, 0.01))
    return bool(too_large or np.quantile(given[given > 0], 0.95) * factor < np.median(trained))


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
    trained_on = model.stack
    with suppress(NoReply):
        if trained_on and trained_on.footprint.polygons:  # a model does not keep their outlines
            _check_pixels(model, stack, access)
        elif trained_on and source_of(stack, access).is_same_data(stack, trained_on):
            _refuse_edited_table(model, _at_plots(model, stack, access, OWN_SOURCE_PLOTS))
        elif _is_same_time(trained_on, stack) and (pairs := _at_plots(model, stack, access)):
            _compare(model, pairs)
            log.info("This source matches the model's table at its plots.")
        else:
            _check_pixels(model, stack, access)


def _check_pixels(model: Model, stack: Stack, access: Access) -> None:
    layers, pixels = (
        Catalogue(stack).layers(stack.features),
        stack.region_mask().sample(SCALE_PIXELS),
    )
    values = access.read_pixels("Checking the source", stack, layers, pixels)
    features = dict(zip(model.features, values, strict=True))
    check_scale(model, features, "This source")
    files = [name for name, band in stack.rasters.items() if isinstance(band, BandFile)]
    check_order(model, {name: features[name] for name in files if name in features})


def _is_same_time(trained: Stack | None, stack: Stack) -> bool:
    """Forest changes, so plots are compared pair by pair only within their own year."""
    if trained is None:
        return True
    if trained.year is None:
        return stack.year is None or bool(stack.series)  # a raster's year is known only if given
    return stack.year in (None, trained.year)


def _at_plots(
    model: Model, stack: Stack, access: Access, most: int = MOST_PLOTS
) -> dict[str, Pair]:
    """Each feature sampled again at some plots. Empty if too few lie in the source to tell."""
    lon, lat = model.plots["lon"], model.plots["lat"]
    inside = np.flatnonzero(stack.grid.window.holds(*stack.grid.locate(lon, lat)))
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
            f"The model's table was changed after sampling: at its plots {listing(edited, 3)}. "
            "A map cannot repeat such edits. Train on the values as sampled, and derive any "
            "others with --formula. If the change was meant, give --set check_source=false."
        )


def _compare(model: Model, pairs: dict[str, Pair]) -> None:
    faults = [
        f"{name} {fault}"
        for name, pair in pairs.items()
        if (fault := _difference(pair, name in model.classes))
    ]
    changed = [name for name, pair in pairs.items() if not pair.is_same]
    faults += [
        f"{one} and {other} have traded places"
        for one, other in combinations(changed, 2)
        if _is_nearer(pairs[one], pairs[other]) and _is_nearer(pairs[other], pairs[one])
    ]
    if faults:
        raise ModelError(
            f"At the model's own plots this source differs from what it was trained on: "
            f"{listing(faults, 3)}. Check the bands' order and scale, or sample and train on this "
            "source. If it shows another year, say which with --year."
        )


def _is_nearer(own: Pair, other: Pair) -> bool:
    """Whether a feature here is much more like another's trained values than its own."""
    misfits = [np.abs(own.here - pair.trained).mean() for pair in (other, own)]
    return bool(misfits[0] < SWAPPED * misfits[1])


def _difference(pair: Pair, is_class: bool) -> str | None:
    trained, here, spread = pair
    if is_class:
        agreeing = np.mean(trained == here)
        return f"has the same class at only {agreeing:.0%} of them" if agreeing < 0.5 else None
    if pair.is_same:
        return None
    if pair.shift > MOST_SHIFT * spread:
        return f"is about {np.median(here):.4g}, not {np.median(trained):.4g}"
    if not trained.std() / MOST_STRETCH <= here.std() <= trained.std() * MOST_STRETCH:
        return f"varies by {here.std():.3g}, not {trained.std():.3g}"
    correlation = np.corrcoef(trained, here)[0, 1]
    return (
        f"has a correlation of only {correlation:.2f}" if correlation < LEAST_CORRELATION else None
    )
