"""The layers that `sample` adds to the bands and indices, unless it is told which to take.

Nobody asked for them by name, so none may cost a plot or a pixel. A gap in one gets the value in
`Recipe.fills`, and one that the plots' year lacks is left out.
"""

from gee_agb.features.catalogue import Catalogue
from gee_agb.features.stack import OPTICAL
from gee_agb.geo.bands import is_named

DEFAULT = "default"  # the word for all of it in --features

TERRAIN = ("elevation", "slope", "northness", "eastness")
OVER_TIME = tuple(f"{index}_{name}" for index in ("ndvi", "ndmi") for name in ("p10", "p90", "sd"))
WINDOW_MEANS = tuple(f"{band}_mean_{side}" for band in ("red", "nir", "swir1") for side in (3, 7))
EMBEDDINGS = tuple(f"embedding_{n:02}" for n in range(64))
PALSAR = ("hh_mean_5", "hv_mean_5")

FEWEST_DATES = 5  # with fewer, a percentile says no more than the median does

GROUPS = {
    "terrain": TERRAIN,
    "statistics over time": OVER_TIME,
    "window means": WINDOW_MEANS,
    "satellite embeddings": EMBEDDINGS,
    "PALSAR radar": PALSAR,
}


def added_layers(catalogue: Catalogue) -> list[str]:
    """Those that a source has. They include PALSAR, which `without_spare` may yet take out."""
    stack = catalogue.stack
    if stack.stored:  # it was made for the features that it holds
        return []
    series = stack.series.get(OPTICAL)
    has_dates = series and (
        series.scenes is None or len({scene.day for scene in series.scenes}) >= FEWEST_DATES
    )
    names = [*TERRAIN, *(OVER_TIME if has_dates else ()), *WINDOW_MEANS]
    names += [*EMBEDDINGS, *PALSAR] if stack.is_on_server or stack.catalog else []
    # A user's own raster of heights is a feature already, whatever it is called.
    own = {"elevation" if is_named(name, "elevation") else name.lower() for name in stack.rasters}
    return [name for name in names if name not in own and catalogue.has(name)]


def without_spare(names: list[str], unasked: set[str]) -> list[str]:
    """PALSAR stands in for the embeddings, and adds next to nothing beside them."""
    spare = unasked & set(PALSAR) if EMBEDDINGS[0] in names else set()
    return [name for name in names if name not in spare]


def group_of(name: str) -> str | None:
    """The group of a default feature, or of a layer that one is made of."""
    if name in ("hh_dn", "hv_dn", "palsar_qa"):
        return "PALSAR radar"
    found = (group for group, names in GROUPS.items() if name in names)
    return next(found, "terrain" if is_named(name, "elevation") else None)


def may_have_gaps(name: str) -> bool:
    """Whether it comes from other data than the bands, and so may be missing where they are not."""
    return name not in (*OVER_TIME, *WINDOW_MEANS)


def advice_to_do_without(group: str) -> str:
    """How to get a model that does not use a group of default layers."""
    features = "*" if group == "terrain" else "*,elevation,slope"
    return f'To map without {group}, sample again with --features "{features}", and train again.'
