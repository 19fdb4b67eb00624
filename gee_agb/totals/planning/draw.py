"""A stratified random sample of a map's pixels, drawn tile by tile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gee_agb.geo.grid import Indices, Pixels, Window
from gee_agb.models.arrays import Floats


class Candidates(NamedTuple):
    """Some pixels of one stratum, in the order in which they are taken."""

    area_ha: float  # of all the pixels that they were drawn from
    keys: Floats
    rows: Indices
    cols: Indices


def equal_area_breaks(values: Pixels, strata: int) -> Floats:
    """Fewer come back if many of the values are alike, so that no stratum is empty."""
    breaks = np.unique(np.quantile(values, np.arange(1, strata) / strata, method="higher"))
    return np.asarray(breaks[breaks > values.min()], float)


def candidates(
    stratum: np.ndarray, areas: Floats, tile: Window, strata: int, most: int, seed: int
) -> list[Candidates]:
    """The first pixels of each stratum in a tile. A `stratum` of -1 is no part of the population.

    Each pixel gets a random waiting time, whose rate is its area, and the shortest come first. So
    every hectare has the same chance, and any first few are a random sample (Efraimidis and
    Spirakis 2006).
    """
    random, found = np.random.default_rng([seed, tile.row, tile.col]), []
    for number in range(strata):
        pixels = np.flatnonzero(stratum == number)
        own = areas.ravel()[pixels]
        keys = random.standard_exponential(len(pixels)) / own
        first = np.argpartition(keys, most)[:most] if len(keys) > most else np.arange(len(keys))
        rows, cols = np.divmod(pixels[first], tile.width)
        found.append(Candidates(float(own.sum()), keys[first], rows + tile.row, cols + tile.col))
    return found


def merged(parts: Sequence[Candidates], most: int) -> Candidates:
    areas, *columns = zip(*parts, strict=True)
    keys, rows, cols = map(np.concatenate, columns)
    first = np.argsort(keys, kind="stable")[:most]
    return Candidates(sum(areas), keys[first], rows[first], cols[first])
