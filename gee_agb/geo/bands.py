"""What the numbers in one band of a raster file mean. The meaning is settled once, and stored."""

import re
import tomllib
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any, Literal

from pydantic import Field

from gee_agb.geo.grid import Grid
from gee_agb.stored import Frozen, added
from gee_agb.web import is_url

# How a source on another grid is read: the area mean, a smooth surface, or one whole pixel.
Resampling = Literal["mean", "bilinear", "nearest"]
NODATA = -9999.0  # what a masked pixel is in our files and on the wire
HUGE = 1e30  # a float beyond this stands for no data
# A catalogue has too many files to ask each for its version. Their stamp is this word and the
# time of the search, and a file has changed if it is newer.
LISTED = "listed "
NO_TAGS = 1.0, 0.0, ""
TERMS = tomllib.loads(
    resources.files("gee_agb.geo").joinpath("raster_terms.toml").read_text("utf-8")
)


class Optical(Frozen):
    """What is known of a band that holds reflectance."""

    band: str  # our name for it, such as "red"
    scaling: tuple[float, float] | None = None  # from the band's values to reflectance, if known
    is_offset_known: bool = False  # from the user or the file, so bright land is not asked about
    second_name_of: str = ""  # "B4", where this is the same band offered as "red"


class BandFile(Frozen):
    """One band of a raster, in one file or in tiles. Formulas see `value * scale + offset`."""

    path: str
    index: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    witnesses: tuple[int, ...] = ()  # the file's optical bands; 0 or -1 in them all is no data
    stamp: str = ""  # size and time of change, so that a changed file makes a changed Stack
    # What else is no data, beside `nodata`:
    # - "usual": the value that the file declares, and the usual fill values;
    # - "declared": the same, but 65535 only if the file declares nothing. Any other value that
    #   looks like a fill value is asked about;
    # - "listed": nothing. The user has said so.
    nodata_rule: Literal["usual", "declared", "listed"] = added("usual")
    unit: str = added("")  # "m" if the band is known to be in metres after scaling
    # The file's own scale, offset and unit when it was opened, to tell if it was saved another way.
    tags: tuple[float, float, str] = added(NO_TAGS)
    optical: Optical | None = added(None)
    grid: Grid | None = added(None)  # of one tile, so that finding a window's tiles opens no file
    # Where tiles overlap, the first with data counts, and 0 gives way to another value.
    more_tiles: tuple["BandFile", ...] = added(())
    token_url: str = added("")  # gives the token that a catalogue's file needs
    may_use_overview: bool = added(False)  # in place of means that the overview already holds
    overview: int = Field(default=0, exclude=True)  # the one that is being read; 1 is the first

    @property
    def is_checked(self) -> bool:
        """Whether its values are checked. An agency's product and a format 1 band are not."""
        return self.nodata_rule != "usual"

    @property
    def is_remote(self) -> bool:
        """Whether any of its tiles is at a URL."""
        return any(is_url(tile.path) for tile in self.tiles())

    @property
    def is_listed(self) -> bool:
        """Whether it is a catalogue's file."""
        return self.stamp.startswith(LISTED)

    @property
    def is_second_name(self) -> bool:
        return bool(self.optical and self.optical.second_name_of)

    def tiles(self) -> Iterator["BandFile"]:
        yield self
        yield from self.more_tiles

    def with_each(self, change: Callable[["BandFile"], dict[str, Any]]) -> "BandFile":
        """The band with some fields of every tile changed."""
        others = tuple(tile.model_copy(update=change(tile)) for tile in self.more_tiles)
        return self.model_copy(update=change(self) | {"more_tiles": others})


def is_named(name: str, kind: str) -> bool:
    """Whether a band's name holds one of the words for a kind of band, such as "elevation"."""
    return not set(re.findall("[a-z]+", name.lower())).isdisjoint(TERMS["words"][kind])
