"""Other people's maps of the forest as predictors: canopy height, biomass and forest loss."""

from gee_agb.errors import SourceError, listing
from gee_agb.features.layers import Constant, Filled, Layer, apply, where
from gee_agb.features.stack import Stack

# The first and last year that each layer of one fixed date shows.
FIXED_DATES = {
    "canopy_height_eth": (2020, 2020),
    "canopy_height_meta": (2018, 2020),  # most of its images
    "canopy_height_glad": (2019, 2019),
    "canopy_height_gedi": (2023, 2023),
    "biomass_gedi": (2023, 2023),
    "biomass_gedi_1km": (2019, 2021),
}
MOST_YEARS_AWAY = 2

# The greatest true value of each. Codes for water, ice and no data lie above it, or below 0.
GREATEST = {
    **dict.fromkeys(("canopy_height_eth", "canopy_height_meta", "canopy_height_gedi"), 254),
    "canopy_height_glad": 100,
    **dict.fromkeys(("biomass_gedi", "biomass_gedi_1km", "biomass_cci", "biomass_ctrees"), 9998),
}

PUBLISHED = (*GREATEST, "lossyear", "years_since_loss")  # taken only when they are named

NO_LOSS_YEARS = 30  # longer than the record of loss, and the same in every year


def without_codes(name: str, layer: Layer) -> Layer:
    return layer.only_where((layer >= 0) & (layer <= GREATEST[name])) if name in GREATEST else layer


def check_date(name: str, year: int | None) -> None:
    """Far from its date, a layer would keep felled stands tall and young ones bare."""
    if name in FIXED_DATES and year:
        first, last = FIXED_DATES[name]
        earliest, latest = first - MOST_YEARS_AWAY, last + MOST_YEARS_AWAY
        if not earliest <= year <= latest:
            raise SourceError(
                f"The layer '{name}' shows the forest of {_dates(name)}. It can be used from "
                f"{earliest} to {latest}, and not for {year}. Sample without it."
            )


def refuse_fixed_dates(stack: Stack) -> None:
    """For a Stack that is to show a change."""
    if fixed := [f"{name} ({_dates(name)})" for name in stack.rasters if name in FIXED_DATES]:
        raise SourceError(
            f"The model has layers of one fixed date: {listing(fixed)}. They would hide a part of "
            "the change between years. Sample without them."
        )


def years_since_loss(lossyear: Layer, year: int) -> Layer:
    """From the year of loss, given as 2015 or as 15. A later loss had not yet happened."""
    lost = Filled(lossyear, Constant(0.0))
    since = year - (lost + 2000 * (lost < 100))
    return where((lost > 0) & (since >= 0), apply("minimum", since, NO_LOSS_YEARS), NO_LOSS_YEARS)


def _dates(name: str) -> str:
    return " to ".join(map(str, dict.fromkeys(FIXED_DATES[name])))
