"""Gaps in the layers that nobody asked for, which must not cost a plot."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from gee_agb.errors import SourceError, listing
from gee_agb.features.default import TERRAIN, advice_to_do_without, group_of
from gee_agb.features.stack import Stack
from gee_agb.sampling.cover import Floats, PlotValues
from gee_agb.sources.resolve import narrowed
from gee_agb.tables.status import OK
from gee_agb.text import counted

log = logging.getLogger(__name__)

LEAST_SHARE = 0.5  # of the plots' ground; a layer that covers less is mostly one made-up value
MOST_FILLED = 0.1  # how much larger a share of a map than of its plots may be filled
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
        log.warning(
            "Left out, because most plots have no data for it: %s (%s).", group, listing(names, 4)
        )
    for group, count in patched.items():
        if count:
            log.info(
                "Gaps in the %s at %s were filled with the median of the plots.",
                group,
                counted(count, "plot"),
            )
    stack = narrowed(stack, list(features)) if empty else stack
    return stack.with_recipe(fills=fills), replace(values, features=features, gaps={})


def is_filled(stack: Stack, name: str, pixels: np.ndarray) -> np.ndarray:
    """Which pixels of a default layer hold the value of its gaps."""
    return np.asarray(pixels == np.float32(stack.recipe.fills[name]))


def refuse_wide_gaps(stack: Stack, pixels: pd.DataFrame, at_plots: np.ndarray) -> None:
    """A layer may cover the plots and not the map, which the model's scores would not show.

    `pixels` are a random sample of the region. `at_plots` has a row for each feature.
    """
    is_mapped = pixels[list(stack.features)].notna().all(axis=1) & (pixels.get("in_forest", 1) == 1)
    if not is_mapped.any():
        return
    on_map, in_table = defaultdict(list), defaultdict(list)
    for name, trained in zip(stack.features, at_plots, strict=True):
        fill = stack.recipe.fills.get(name)
        is_flat = name in TERRAIN and fill == 0  # as true values then are
        if fill is not None and not is_flat:
            group = str(group_of(name))
            on_map[group].append(is_filled(stack, name, pixels[name][is_mapped].to_numpy()))
            in_table[group].append(is_filled(stack, name, trained))
    for group, flags in on_map.items():
        share, usual = (np.all(one, axis=0).mean() for one in (flags, in_table[group]))
        if share > usual + MOST_FILLED:
            raise SourceError(
                f"The model uses {group}, but about {share:.0%} of the map has no data for it. "
                "Give a layer that covers the map, or a smaller --region. "
                + advice_to_do_without(group)
            )
