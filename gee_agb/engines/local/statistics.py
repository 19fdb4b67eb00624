"""Statistics over time, from the scenes that the compositor has read once for them all."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from gee_agb.features import layers as p
from gee_agb.features.layers import Array


def over_scenes(
    statistics: Sequence[p.OverScenes], layers: list[p.Layer], cube: Array, dates: int
) -> dict[p.Layer, Array]:
    """`cube` is (layers, scenes, rows, columns), and its first `dates` scenes are filled."""
    from gee_agb.kernels.median import masked_median, masked_percentiles
    from gee_agb.kernels.over_time import masked_sd, nearest_date

    def planes(layer: p.Layer) -> Array:
        return cube[layers.index(layer), :dates]

    @cache
    def ranked(layer: p.Layer) -> dict[float, Array]:
        """The layer's median and all its percentiles, from one sort."""
        asked = {s.percent for s in statistics if isinstance(s, p.Percentile) and s.layer is layer}
        if asked <= {50}:
            return {50: masked_median(planes(layer))}
        percents = sorted(asked | {50})
        return dict(zip(percents, masked_percentiles(planes(layer), percents), strict=True))

    @cache
    def medoid_date(bands: tuple[p.Layer, ...]) -> Array:
        medians = [ranked(band)[50] for band in bands]
        return nearest_date(cube, [layers.index(band) for band in bands], dates, medians)

    def statistic(one: p.OverScenes) -> Array:
        if isinstance(one, p.Medoid) and dates:
            date = medoid_date(one.bands)
            return np.where(
                date < 0, np.nan, np.take_along_axis(planes(one.layer), date[None], 0)[0]
            )
        if one.statistic == "sd":
            return masked_sd(planes(one.layer))
        if one.statistic != "count":
            return ranked(one.layer)[one.percent if isinstance(one, p.Percentile) else 50]
        count = np.full(cube.shape[2:], dates, dtype=np.float32)
        for plane in planes(one.layer):
            count -= np.isnan(plane)
        return count

    return {one: statistic(one) for one in statistics}
