"""Each plot's values from the imagery and layers of its own year."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from gee_agb.engines.base import NoReply
from gee_agb.errors import SourceError
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import BandFile
from gee_agb.sampling.cover import Floats, PlotValues

NO_YEAR = "no survey year"
# A forest's years differ by less, and other units by 100 or 10,000.
GROSS, FEWEST_TO_COMPARE = 20, 5


def values_by_year(
    stack: Stack, years: Floats, read: Callable[[Stack, np.ndarray], PlotValues]
) -> PlotValues:
    """`read` gives the values of one year's Stack, at the plots that are flagged."""
    status = [NO_YEAR if np.isnan(year) else f"no imagery of {year:g}" for year in years]
    features = {name: np.full(len(years), np.nan, np.float32) for name in stack.features}
    values = PlotValues(features, np.zeros(len(years)), np.array(status, object))
    is_dry_run = False
    for year in stack.matched_years:
        try:
            own = read(stack.in_year(year), rows := years == year)
        except NoReply:  # the other years' requests are recorded too
            is_dry_run = True
            continue
        values.status[rows], values.valid_fraction[rows] = (
            own.status[rows],
            own.valid_fraction[rows],
        )
        for name, column in features.items():
            column[rows] = own.features[name][rows]
        for name, gap in own.gaps.items():
            values.gaps.setdefault(name, np.ones(len(years)))[rows] = gap[rows]
    if is_dry_run:
        raise NoReply
    _check_one_unit(stack, years, values)
    return values


def _check_one_unit(stack: Stack, years: Floats, values: PlotValues) -> None:
    for name, column in values.features.items():
        if name in stack.classes or not isinstance(stack.rasters.get(name), BandFile):
            continue
        sizes = {
            year: float(np.median(np.abs(own)))
            for year in stack.matched_years
            if len(own := column[(years == year) & (np.abs(column) > 0)]) >= FEWEST_TO_COMPARE
        }
        for (one, size), (other, theirs) in combinations(sizes.items(), 2):
            is_yearly = stack.in_year(one).rasters[name] != stack.in_year(other).rasters[name]
            if is_yearly and max(size, theirs) > GROSS * min(size, theirs):
                raise SourceError(
                    f"At the plots, '{name}' is about {size:.4g} in {one}, but {theirs:.4g} in "
                    f"{other}. The files of all years need the same unit and scale."
                )
