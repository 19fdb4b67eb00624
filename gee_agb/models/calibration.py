"""Bring lidar footprints to the level of the field plots.

A footprint's biomass is itself a model's, and can be a quarter off in a region. Footprints far
outnumber plots, so left as they are they would set the level of the map.
"""

from dataclasses import replace

import numpy as np

from gee_agb.models.data import TrainingData
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.settings import TrainSettings

FEWEST_TO_FIT = 20
MOST_TO_FIT = 3000


def footprint_factor(data: TrainingData) -> float:
    """The plots' mean, over what a model of the footprints alone predicts at those plots."""
    shots, plots = (data.take(np.flatnonzero(rows)) for rows in (~data.is_plot, data.is_plot))
    if not (len(shots) and len(plots)):
        return 1.0
    expected = shots.y.mean()
    if len(shots) >= FEWEST_TO_FIT:
        columns, family = shots.columns(), FAMILIES["ridge"]
        rows = replace(shots, is_plot=~shots.is_plot).rows(columns, shots.y, 0).at_most(MOST_TO_FIT)
        predictor = family.fit(rows, family.tune(rows, TrainSettings()).parameters)
        predicted = predictor.predict(plots.rows(columns, plots.y, 0).pixels, plots.place)
        expected = np.clip(predicted, shots.y.min(), shots.y.max()).mean()
    return float(plots.y.mean() / expected) if min(expected, plots.y.mean()) > 0 else 1.0


def calibrated(data: TrainingData) -> TrainingData:
    if data.is_plot.all():
        return data
    return replace(data, y=np.where(data.is_plot, data.y, data.y * footprint_factor(data)))
