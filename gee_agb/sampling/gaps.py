"""Gaps in the layers that nobody asked for, which must not cost a plot."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from gee_agb.errors import listing
from gee_agb.features.default import group_of
from gee_agb.features.stack import Stack
from gee_agb.sampling.cover import Floats, PlotValues
from gee_agb.sources.resolve import narrowed
from gee_agb.tables.status import OK
from gee_agb.text import counted

log = logging.getLogger(__name__)

LEAST_SHARE = 0.5  # of the plots' ground; a layer that covers less is mostly one made-up value
FEWEST_OF_A_YEAR = 5  # plots, for the layer to be judged in that year by itself


def with_gaps_filled(
    stack: Stack, values: PlotValues, years: Floats | None = None
) -> tuple[Stack, PlotValues]:
    """Each gap gets its layer's median at the plots, which the Stack keeps for every map.

    A layer that most plots lack, or most plots of one of the `years`, is left out.
    """
    if not (is_ok := values.status == OK).any():
        return stack, values
    parts = [is_ok, *(is_ok & (years == year) for year in stack.matched_years)]
    parts = [is_ok, *(part for part in parts[1:] if part.sum() >= FEWEST_OF_A_YEAR)]
    features, fills = dict(values.features), dict(stack.recipe.fills)
    empty, patched = defaultdict(list), Counter[str | None]()
    for name, gap in values.gaps.items():
        own = features[name]
        if any(gap[part].mean() > 1 - LEAST_SHARE for part in parts):
            empty[group_of(name)].append(name)
            del features[name]
            continue
        fills[name] = fill = float(np.nanmedian(own[is_ok]))
        # The same as the mean of the filled pixels.
        mixed = np.where(gap > 0, np.nan_to_num(own.astype(float)) * (1 - gap) + fill * gap, own)
        features[name] = np.where(is_ok | (gap < 1), mixed, np.nan).astype(np.float32)
        patched[group_of(name)] = max(patched[group_of(name)], int((gap[is_ok] > 0).sum()))
    for group, names in empty.items():
        log.warning("Left out, since most plots have none: %s (%s).", group, listing(names, 4))
    for group, count in patched.items():
        if count:
            log.info("Gaps in the %s at %s got the plots' median.", group, counted(count, "plot"))
    stack = narrowed(stack, list(features)) if empty else stack
    return stack.with_recipe(fills=fills), replace(values, features=features, gaps={})
