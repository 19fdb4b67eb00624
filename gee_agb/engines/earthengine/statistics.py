"""Spread, percentiles and the medoid over a collection, written so that nothing rests on a rule
that the service leaves undocumented."""

from collections.abc import Mapping, Sequence
from functools import cache

import ee

from gee_agb.features import layers as p

# The service's median is exact up to this many values. No pixel has as many scenes.
MAX_RAW = 10_000
EARLINESS = "earliness"  # a band of each scene for the medoid: its time, negated


def spreads(
    scenes: ee.ImageCollection, bands: Mapping[p.Layer, str], wanted: Sequence[p.OverScenes]
) -> dict[p.Layer, ee.Image]:
    """Standard deviations and percentiles. `bands` names each layer in the scenes."""
    # A weighted reducer would count a scene for less at its edge.
    deviations = scenes.reduce(ee.Reducer.stdDev().unweighted()).toDouble()

    @cache
    def ordered(band: str) -> ee.Image:
        values = scenes.select([band]).toArray()
        return values.updateMask(values.arrayLength(0).gt(0)).arrayProject([0]).arraySort()

    return {
        one: _percentile(ordered(bands[one.layer]), one.percent)
        if isinstance(one, p.Percentile)
        else deviations.select([f"{bands[one.layer]}_stdDev"])
        for one in wanted
    }


def _percentile(ordered: ee.Image, percent: float) -> ee.Image:
    """`Reducer.percentile` does not say what it gives between two values."""
    last = ordered.arrayLength(0).toDouble().subtract(1)
    place = last.multiply(percent / 100)
    below = place.floor()
    low, high = (
        ordered.arrayGet(at.toInt32()).toDouble() for at in (below, below.add(1).min(last))
    )
    return low.add(high.subtract(low).multiply(place.subtract(below)))


def medoids(
    scenes: ee.ImageCollection, bands: Mapping[p.Layer, str], wanted: Sequence[p.OverScenes]
) -> dict[p.Layer, ee.Image]:
    """The scenes are in double precision, in which two are exactly as far from their median."""
    first = wanted[0]
    assert isinstance(first, p.Medoid)
    land = [bands[layer] for layer in first.bands]
    medians = scenes.select(land).reduce(ee.Reducer.median(maxRaw=MAX_RAW)).toDouble()

    def with_distance(scene: ee.Image) -> ee.Image:
        steps = scene.select(land).subtract(medians)
        squares = steps.multiply(steps)
        total = squares.select([0])
        for number in range(1, len(land)):  # which masks a scene that lacks any of them
            total = total.add(squares.select([number]))
        return scene.addBands(total.toDouble().rename(["distance"]))

    measured = scenes.map(with_distance)
    least = measured.select(["distance"]).reduce(ee.Reducer.min())
    # Which of two equal scenes a mosaic takes is not documented, so their times decide.
    nearest = measured.map(lambda one: one.updateMask(one.select(["distance"]).eq(least)))
    chosen = nearest.qualityMosaic(EARLINESS)
    return {one: chosen.select([bands[one.layer]]) for one in wanted}
