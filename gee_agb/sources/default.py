"""What to do about the default layers that a source turns out to lack."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from gee_agb.errors import ModelError, NoLayer, listing
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.default import (
    DEFAULT,
    EMBEDDINGS,
    PALSAR,
    advice_to_do_without,
    group_of,
    may_have_gaps,
    without_spare,
)
from gee_agb.features.names import expand
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import is_named

log = logging.getLogger(__name__)


def unasked(names: Sequence[str], patterns: Sequence[str], whole: Stack) -> set[str]:
    """The features that only the default brought. A lone raster of heights was asked for."""
    if whole.stored:  # its features were named when it was made
        return set()
    named = expand([one for one in patterns if one.lower() != DEFAULT], Catalogue(whole))
    own = [name for name in whole.rasters if not is_named(name, "elevation")]
    asked = {*named, *own, *whole.classes, *whole.recipe.formulas}
    found = {name for name in names if group_of(name) and name not in asked}
    return found if len(found) < len(names) else found - whole.rasters.keys()


def frozen_for_plots(
    names: list[str], optional: set[str], freeze: Callable[[list[str]], Stack]
) -> Stack:
    """`freeze` makes the Stack of some features. It may do without the `optional`."""
    while True:
        try:
            return freeze(without_spare(names, optional))
        except NoLayer as error:
            if not (lacking := _made_of(error.layer, names, optional)):
                raise
            log.warning("Left out, since %s: %s.", error.reason, group_of(error.layer))
            names = [name for name in names if name not in lacking]


@contextmanager
def needing_default_layers(whole: Stack, names: Sequence[str]) -> Iterator[None]:
    """A map cannot do without a layer of its model. The user never asked for a default layer, so
    the error says how to train without it."""
    try:
        yield
    except NoLayer as error:
        if not _made_of(error.layer, names, whole.recipe.fills):
            raise
        group = str(group_of(error.layer))
        raise ModelError(
            f"The model uses {group}, but {error.reason}. {advice_to_do_without(group)}"
        ) from None


def say_taken(stack: Stack, optional: Collection[str], groups: Mapping[str, str]) -> None:
    """`optional` are the features that only the default brought. `groups` are those of `train`."""
    if not (added := [name for name in stack.features if name in optional]):
        return
    log.info(
        "Features taken, by group: %s. The default choice of features includes %s. "
        '--features "*" leaves those out.',
        listing(f"{group} ({count})" for group, count in Counter(groups.values()).items()),
        listing(added, 4),
    )
    if stack.is_on_server and stack.year and not {*optional} & {*EMBEDDINGS, *PALSAR}:
        years = listing(stack.matched_years or [stack.year])
        log.info("Neither satellite embeddings nor PALSAR radar cover %s.", years)


def _made_of(layer: str, names: Sequence[str], optional: Collection[str]) -> list[str]:
    """The optional features that cannot be had without a layer."""
    group = group_of(layer)
    return [n for n in names if n in optional and may_have_gaps(n) and group_of(n) == group]
